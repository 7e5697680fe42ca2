use std::fs;
use std::sync::Arc;

use chainring_checkpoint::*;
use tempfile::tempdir;

use crate::keyed::{self, Growing};
use crate::support::*;

#[test]
fn a_savepoint_can_be_moved_and_named_in_any_way() {
    let directory = tempdir().unwrap();
    let mut header = Header::new(7, Kind::Savepoint, "job", "abc");
    header.finished = true;
    header.properties.insert("plan".into(), "p=2".into());
    let written = complete_sample(
        MemoryStorage::default().begin_savepoint(directory.path(), header, &sample_job()).unwrap(),
    );
    let moved = directory.path().join("moved é");
    fs::rename(written.folder().unwrap(), &moved).unwrap();

    let root = directory.path().display();
    for location in [
        format!("{root}/moved é"),
        format!("{root}/moved é/{SNAPSHOT_FILE}"),
        format!("file:{root}/moved é/"),
        format!("file://{root}/moved%20%C3%A9"),
        format!("FILE://localhost{root}/moved%20é"),
    ] {
        let opened = open(location).unwrap();
        assert_eq!(opened.metadata(), written.metadata());
        opened.verify().unwrap();
    }
}

#[test]
fn a_savepoint_of_large_state_is_one_file_that_needs_no_checkpoint() {
    let (checkpoints, savepoints) = (tempdir().unwrap(), tempdir().unwrap());
    let (storage, mut state) =
        (DirectoryStorage::open(&checkpoints, 1).unwrap(), Growing::default());
    state.grow().checkpoint(&storage).unwrap();
    let copied = copy_as_savepoint(&state.grow().checkpoint(&storage).unwrap(), &savepoints);
    let pending = storage.begin_savepoint(savepoints.path(), header(&storage), &keyed::job());
    let written = state.complete(pending.unwrap()).unwrap();
    drop((storage, checkpoints));

    for savepoint in [copied, written] {
        let (folder, elsewhere) = (savepoint.folder().unwrap(), tempdir().unwrap());
        assert_eq!(contents(folder), [SNAPSHOT_FILE]);
        fs::rename(folder.join(SNAPSHOT_FILE), elsewhere.path().join("moved")).unwrap();
        state.assert_is_in(&open(elsewhere.path().join("moved")).unwrap());
    }
}

#[test]
fn an_abandoned_copy_leaves_nothing() {
    let (storage, savepoints) = (MemoryStorage::default(), tempdir().unwrap());
    let stored = Growing::default().grow().checkpoint(&storage).unwrap();
    let copy = storage.copy_as_savepoint(&stored, savepoints.path(), &Arc::new(true.into()));
    assert!(matches!(copy, Err(Error::Abandoned)) && contents(&savepoints).is_empty());
}

#[test]
fn wrong_locations_are_explained() {
    let directory = tempdir().unwrap();
    assert_says(open(directory.path().join("typo")).unwrap_err(), &["cannot open", "typo"]);
    assert_says(open(&directory).unwrap_err(), &["is not a savepoint or checkpoint"]);
    copy_as_savepoint(&checkpoint(&MemoryStorage::default()), &directory);
    assert_says(open(&directory).unwrap_err(), &["such as \"savepoint-1-"]);
    for remote in ["s3://bucket/savepoint", "file://host/savepoint"] {
        assert_says(local_path(remote).unwrap_err(), &[remote, "give a path"]);
    }
}

#[cfg(not(feature = "s3"))]
#[test]
fn s3_needs_its_feature() {
    let location = "s3://bucket/job";
    for error in [open(location).err(), open_storage(location, 1).err(), absolute(location).err()] {
        assert_says(error.unwrap(), &["the feature \"s3\""]);
    }
}

#[test]
fn a_stop_is_both_a_savepoint_and_the_newest_checkpoint() {
    let (checkpoints, savepoints) = (tempdir().unwrap(), tempdir().unwrap());
    let storage = DirectoryStorage::open(&checkpoints, 1).unwrap();
    let stop = checkpoint(&storage);
    let copies = [(); 2].map(|()| copy_as_savepoint(&stop, &savepoints));
    assert_ne!(copies[0].folder(), copies[1].folder());
    for copy in [&copies[0], &storage.latest().unwrap().unwrap()] {
        assert_eq!(copy.metadata().header, stop.metadata().header);
        assert_eq!(printed_sample(copy), printed_sample(&stop));
    }
    assert_eq!(storage.next_id(0).unwrap(), 2);
}

#[test]
fn a_checkpoint_knows_the_savepoint_that_it_descends_from() {
    let directory = tempdir().unwrap();
    let storage = DirectoryStorage::open(&directory, 1).unwrap();
    let [savepoint, other] = [(); 2].map(|()| Header::new(1, Kind::Savepoint, "job", "abc"));
    let header = Header { origin: Some(savepoint.identity.clone()), ..header(&storage) };
    complete_sample(storage.begin(header, &sample_job()).unwrap());
    let newest = open(&directory).unwrap().metadata().header.clone();
    assert!(newest.descends_from(&savepoint) && newest.descends_from(&newest));
    assert!(!newest.descends_from(&other));
}
