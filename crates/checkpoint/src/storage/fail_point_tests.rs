//! Fail points are process-wide, so these are the only tests in the library's own test binary.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;
use std::sync::{Arc, Mutex};

use chainring_store::{KeyedState, PageWriter, Sorter, Times};
use fail::FailScenario;
use tempfile::{TempDir, tempdir};

use super::disk::names_in;
use crate::*;

/// Large enough for a shared file, and in no earlier checkpoint.
fn new_state() -> KeyedState {
    let mut sorter = Sorter::new(PageWriter::new(Spill::new(Vec::new(), usize::MAX)), usize::MAX);
    sorter.prepare((0, &[1]), Some((Times::default(), &[], &[7; 100_000]))).unwrap();
    sorter.add_prepared((0, &[1]), 0).unwrap();
    KeyedState { keys: vec![1], runs: sorter.finish().unwrap(), ..KeyedState::default() }
}

/// An `above` far ahead makes the storage reserve new ids too.
fn checkpoint(storage: &DirectoryStorage, above: u64) -> Result<(), Error> {
    let job = [Operator {
        id: "sink".into(),
        id_form: IdForm::Uid,
        name: "sink".into(),
        kind: "sink".into(),
        state_kind: Some("sink".into()),
        source_line: String::new(),
        parallelism: 1,
        key_groups: 128,
        marks: Default::default(),
    }];
    let header = Header::new(storage.next_id(above)?, Kind::Checkpoint, "job", storage.job_id());
    let mut pending = storage.begin(header, &job)?;
    pending.write_item(0, 0, &[7; 100_000])?;
    pending.write_keyed(0, 0, &new_state())?;
    pending.complete()?;
    storage.discard_older()
}

fn with_first_checkpoint() -> (TempDir, DirectoryStorage) {
    let directory = tempdir().unwrap();
    let storage = DirectoryStorage::open(&directory, 1).unwrap();
    checkpoint(&storage, 0).unwrap();
    (directory, storage)
}

/// Recovery finds the old checkpoint until the rename, the new one after it, and can go on.
/// Then no file of either is left.
fn assert_recovers(storage: &DirectoryStorage, point: &str) {
    let before_rename = FAIL_POINTS
        .iter()
        .skip_while(|name| **name != point)
        .any(|name| *name == "checkpoint.complete.rename");
    let latest = storage.latest().unwrap().unwrap();
    latest.verify().unwrap();
    assert_eq!(latest.metadata().header.id, if before_rename { 1 } else { 1001 }, "{point}");

    checkpoint(storage, 2000).unwrap();
    let expected = ["chainring-job.json", "chainring.lock", "chk-2001", "shared"];
    assert_eq!(names_in(storage.path()).unwrap(), expected, "{point}");
    assert_has_only_needed_files(storage, point);
}

fn assert_has_only_needed_files(storage: &DirectoryStorage, point: &str) {
    let checkpoints =
        names_in(storage.path()).unwrap().into_iter().map(|it| storage.path().join(it));
    let checkpoints = checkpoints.filter(|folder| folder.join(SNAPSHOT_FILE).exists());
    let files = checkpoints.flat_map(|folder| open(folder).unwrap().metadata().files.clone());
    let needed = Vec::from_iter(files.map(|file| file.shared.unwrap()));
    let found = names_in(&storage.path().join("shared")).unwrap();
    assert_eq!(BTreeSet::from_iter(found), BTreeSet::from_iter(needed), "{point}");
}

fn copy_tree(from: &Path, to: &Path) {
    fs::create_dir_all(to).unwrap();
    for name in names_in(from).unwrap() {
        match from.join(&name) {
            folder if folder.is_dir() => copy_tree(&folder, &to.join(name)),
            file => drop(fs::copy(file, to.join(name)).unwrap()),
        }
    }
}

#[test]
fn a_full_disk_at_any_step_fails_only_that_checkpoint() {
    let _scenario = FailScenario::setup();
    for point in FAIL_POINTS {
        let (_directory, storage) = with_first_checkpoint();
        fail::cfg(*point, "return").unwrap();
        let error = checkpoint(&storage, 1000).unwrap_err().to_string();
        fail::remove(point);
        assert!(error.contains("no space left") && error.contains(point), "{error}");
        assert_recovers(&storage, point);
    }
}

#[test]
fn a_crash_at_any_step_leaves_a_whole_checkpoint() {
    let _scenario = FailScenario::setup();
    for point in FAIL_POINTS {
        let (directory, storage) = with_first_checkpoint();
        // A copy made at the fail point is what a kill there would leave: no clean-up has run.
        let wrecks = Arc::new(Mutex::new(Vec::new()));
        let (source, sink) = (directory.path().to_owned(), Arc::clone(&wrecks));
        let take_copy = move || {
            let wreck = tempdir().unwrap();
            copy_tree(&source, wreck.path());
            sink.lock().unwrap().push(wreck);
        };
        fail::cfg_callback(*point, take_copy).unwrap();
        checkpoint(&storage, 1000).unwrap();
        fail::remove(point);

        let wrecks = wrecks.lock().unwrap();
        let wreck = DirectoryStorage::open(wrecks.first().expect(point), 1).unwrap();
        assert_eq!(wreck.job_id(), storage.job_id());
        assert_has_only_needed_files(&wreck, point);
        assert_recovers(&wreck, point);
    }
}

#[test]
fn a_failed_savepoint_leaves_nothing() {
    let _scenario = FailScenario::setup();
    let (_directory, storage) = with_first_checkpoint();
    let stored = storage.latest().unwrap().unwrap();
    fail::cfg("checkpoint.write", "return").unwrap();
    let savepoints = tempdir().unwrap();
    assert!(
        MemoryStorage::default()
            .copy_as_savepoint(&stored, savepoints.path(), &Arc::default())
            .is_err()
    );
    assert!(names_in(savepoints.path()).unwrap().is_empty());
}
