use std::fs;

use chainring_checkpoint::*;
use tempfile::tempdir;

use crate::support::*;

/// Written by the first version, with what `complete_sample` has. Every later one must load it.
const FORMAT_1: &[u8] = include_bytes!("format-1.chainring");

fn open_bytes(bytes: &[u8]) -> Result<Snapshot, Error> {
    let folder = tempdir().unwrap();
    fs::write(folder.path().join(SNAPSHOT_FILE), bytes).unwrap();
    open(&folder)
}

#[test]
fn format_1_loads() {
    let stored = open_bytes(FORMAT_1).unwrap();
    assert_eq!(printed_sample(&stored), printed_sample(&checkpoint(&MemoryStorage::default())));
    let states = load(&stored, &sample_job()).unwrap();
    let blocks = states[2].subtasks.iter().map(|subtask| {
        Vec::from_iter(
            subtask.blocks.iter().map(|it| (it.group, it.watermark, it.keys, it.fingerprint)),
        )
    });
    assert_eq!(Vec::from_iter(blocks), [[(3, 0, 0, 0)], [(70, -5, 2, 11)]]);
}

#[test]
fn damage_to_any_byte_is_found() {
    let directory = tempdir().unwrap();
    let fresh = checkpoint(&DirectoryStorage::open(&directory, 1).unwrap());
    let format_2 = fs::read(fresh.folder().unwrap().join(SNAPSHOT_FILE)).unwrap();
    let check = |bytes: &[u8], at| {
        let result = open_bytes(bytes).and_then(|snapshot| snapshot.verify());
        assert!(matches!(result, Err(Error::Damaged { .. })), "at {at}: {result:?}");
    };
    for whole in [FORMAT_1, &format_2] {
        for at in 0..whole.len() {
            let mut bytes = whole.to_vec();
            bytes[at] ^= 1 << (at % 8);
            check(&bytes, at);
            check(&whole[..at], at);
        }
        check(&[whole, b"\n"].concat(), whole.len());
    }
}

#[test]
fn a_newer_format_is_named() {
    let bytes = [&b"CHAINRNG"[..], &3u32.to_le_bytes(), &(!3u32).to_le_bytes()].concat();
    assert_says(open_bytes(&bytes).unwrap_err(), &["format 3", "up to 2"]);
}

#[test]
fn a_snapshot_of_flink_is_named() {
    let directory = tempdir().unwrap();
    let folder = directory.path().join("chk-3");
    fs::create_dir(&folder).unwrap();
    fs::write(folder.join("_metadata"), [0x49, 0x60, 0x67, 0x2d, 0, 0, 0, 4]).unwrap();
    for path in [directory.path(), &folder, &folder.join("_metadata")] {
        assert_says(open(path).unwrap_err(), &["written by Apache Flink"]);
    }
    assert_says(DirectoryStorage::open(&directory, 1).unwrap_err(), &["written by Apache Flink"]);
}
