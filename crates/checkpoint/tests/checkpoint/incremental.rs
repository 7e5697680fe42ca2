//! The shared files of a checkpoint directory.

use std::fs;
use std::path::{Path, PathBuf};

use chainring_checkpoint::*;
use tempfile::tempdir;

use crate::keyed::{self, Growing};
use crate::support::*;

fn writers(storage: &DirectoryStorage) -> Vec<u64> {
    keyed::writers(contents(storage.path().join("shared")).iter().map(String::as_str))
}

fn first_shared_file(storage: &DirectoryStorage) -> PathBuf {
    let shared = storage.path().join("shared");
    shared.join(&contents(&shared)[0])
}

#[test]
fn a_checkpoint_writes_only_new_files_also_after_a_restore() {
    let (directory, mut state) = (tempdir().unwrap(), Growing::default());
    let written = |state: &Growing, storage: &DirectoryStorage| {
        let mut pending = storage.begin(header(storage), &keyed::job()).unwrap();
        let bytes = state.write(&mut pending).unwrap();
        let manifest = pending.complete().unwrap().folder().unwrap().join(SNAPSHOT_FILE);
        assert!(manifest.metadata().unwrap().len() < 2000);
        storage.discard_older().unwrap();
        bytes / 100_000
    };
    let storage = DirectoryStorage::open(&directory, 1).unwrap();
    assert_eq!(written(state.grow_by(1000), &storage), 10);
    assert_eq!(written(state.grow(), &storage), 1);
    assert_eq!(written(&state, &storage), 0);
    drop(storage);

    let storage = DirectoryStorage::open(&directory, 1).unwrap();
    state.assert_is_in(&storage.latest().unwrap().unwrap());
    assert_eq!(written(state.restore(&open(&directory).unwrap()).grow(), &storage), 1);
    assert_eq!(writers(&storage), [1, 2, 101]);
    state.assert_is_in(&open(&directory).unwrap());
}

#[test]
fn a_shared_file_goes_with_the_last_checkpoint_that_names_it() {
    for (retained, left) in [(1, &[5, 6][..]), (3, &[3, 4, 5, 6])] {
        let (directory, mut state) = (tempdir().unwrap(), Growing::default());
        let storage = DirectoryStorage::open(&directory, retained).unwrap();
        state.grow().checkpoint(&storage).unwrap();
        state.grow().checkpoint(&storage).unwrap();
        (3..=6).for_each(|_| drop(state.shrink().grow().checkpoint(&storage).unwrap()));
        assert_eq!(writers(&storage), left);
        for id in 7 - retained..7 {
            open(directory.path().join(format!("chk-{id}"))).unwrap().verify().unwrap();
        }
    }
}

#[test]
fn a_dropped_checkpoint_takes_its_own_files_with_it() {
    let (directory, mut state) = (tempdir().unwrap(), Growing::default());
    let storage = DirectoryStorage::open(&directory, 1).unwrap();
    state.grow().checkpoint(&storage).unwrap();
    let mut pending = storage.begin(header(&storage), &keyed::job()).unwrap();
    state.grow_by(5000).write(&mut pending).unwrap();
    assert_eq!(writers(&storage), [1, 2]);
    drop(pending);
    assert_eq!(writers(&storage), [1]);
    state.assert_is_in(&state.checkpoint(&storage).unwrap());
}

#[test]
fn a_damaged_shared_file_is_named() {
    fn change(file: &Path, change: fn(&mut Vec<u8>)) {
        let mut bytes = fs::read(file).unwrap();
        change(&mut bytes);
        fs::write(file, bytes).unwrap();
    }
    let damages: [fn(&Path); 3] = [
        |file| fs::remove_file(file).unwrap(),
        |file| change(file, |bytes| _ = bytes.pop()),
        |file| change(file, |bytes| bytes[50_000] ^= 1),
    ];
    let reasons = ["is missing", "is cut short", "fails its checksum"];
    for (damage, reason) in damages.into_iter().zip(reasons) {
        let directory = tempdir().unwrap();
        let storage = DirectoryStorage::open(&directory, 1).unwrap();
        Growing::default().grow().checkpoint(&storage).unwrap();
        let file = first_shared_file(&storage);
        damage(&file);
        let (snapshot, name) =
            (open(&directory).unwrap(), file.file_name().unwrap().to_str().unwrap());
        for error in [snapshot.verify().unwrap_err(), json_lines(&snapshot, "sum").unwrap_err()] {
            assert_says(error, &[name, "is damaged", reason, "newest checkpoint"]);
        }
    }
}

#[test]
fn a_shared_file_that_goes_missing_is_written_again() {
    let (directory, mut state) = (tempdir().unwrap(), Growing::default());
    let storage = DirectoryStorage::open(&directory, 1).unwrap();
    state.grow().checkpoint(&storage).unwrap();
    fs::remove_file(first_shared_file(&storage)).unwrap();
    state.checkpoint(&storage).unwrap();
    state.assert_is_in(&open(&directory).unwrap());
}

#[test]
fn nothing_is_swept_while_a_retained_checkpoint_cannot_be_read() {
    let (directory, mut state) = (tempdir().unwrap(), Growing::default());
    let storage = DirectoryStorage::open(&directory, 2).unwrap();
    let first = state.grow().checkpoint(&storage).unwrap();
    fs::write(first.folder().unwrap().join(SNAPSHOT_FILE), "").unwrap();
    assert_says(state.shrink().grow().checkpoint(&storage).unwrap_err(), &["chk-1", "damaged"]);
    assert_eq!(writers(&storage), [1, 2]);
    state.checkpoint(&storage).unwrap();
    assert_eq!(writers(&storage), [2]);
}
