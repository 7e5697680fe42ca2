use std::fs;

use chainring_checkpoint::*;
use tempfile::tempdir;

use crate::support::*;

/// Written by the first version, from `complete_sample`. Every later one must load it.
const FORMAT_1: &[u8] = include_bytes!("format-1.chainring");

fn open_bytes(bytes: &[u8]) -> Result<Snapshot, Error> {
    let folder = tempdir().unwrap();
    fs::write(folder.path().join(SNAPSHOT_FILE), bytes).unwrap();
    open(&folder)
}

#[test]
fn format_1_loads() {
    let (stored, fresh) = (open_bytes(FORMAT_1).unwrap(), checkpoint(&MemoryStorage::default()));
    assert_eq!(stored.metadata().operators, fresh.metadata().operators);
    let [stored, fresh] = [stored, fresh].map(|snapshot| {
        let mut states = load(&snapshot, &sample_job()).unwrap();
        // They were taken at different times.
        states.iter_mut().for_each(|state| state.enumerator_time_ms = None);
        states
    });
    assert_eq!(stored, fresh);
}

#[test]
fn damage_to_any_byte_is_found() {
    let check = |bytes: &[u8], at| {
        let result = open_bytes(bytes).and_then(|snapshot| snapshot.verify());
        assert!(matches!(result, Err(Error::Damaged { .. })), "at {at}: {result:?}");
    };
    for at in 0..FORMAT_1.len() {
        let mut bytes = FORMAT_1.to_vec();
        bytes[at] ^= 1 << (at % 8);
        check(&bytes, at);
        check(&FORMAT_1[..at], at);
    }
    check(&[FORMAT_1, b"\n"].concat(), FORMAT_1.len());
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
