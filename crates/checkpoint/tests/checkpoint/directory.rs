use std::fs;

use chainring_checkpoint::*;
use tempfile::tempdir;

use crate::support::*;

#[test]
fn both_storages_keep_the_contract() {
    let directory = tempdir().unwrap();
    let on_disk = DirectoryStorage::open(directory.path().join("a/b"), 1).unwrap();
    for storage in [&on_disk as &dyn Storage, &MemoryStorage::default()] {
        assert_eq!(latest_id(storage), None);
        let (stale, first) = (header(storage), checkpoint(storage));
        drop(storage.begin(header(storage), &sample_job()).unwrap());
        assert_eq!(latest_id(storage), Some(2));
        assert_says(storage.begin(stale, &[]).err().unwrap(), &["1 is not newer"]);
        assert_eq!(storage.next_id(500).unwrap(), 501);
        checkpoint(storage);
        assert_eq!(latest_id(storage), Some(502));
        first.verify().unwrap();
    }
    assert_eq!(contents(on_disk.path()), ["chk-502"]);
}

#[test]
fn a_snapshot_that_lost_a_write_cannot_be_completed() {
    let storage = MemoryStorage::default();
    for (operator, subtask) in [(1, 0), (0, 1), (3, 0)] {
        let mut pending = storage.begin(header(&storage), &sample_job()).unwrap();
        assert!(pending.write_item(operator, subtask, &[1]).is_err());
        assert_says(pending.complete().unwrap_err(), &["an earlier write failed"]);
    }
    assert_eq!(latest_id(&storage), None);
}

#[test]
fn the_job_id_lasts_and_checkpoint_ids_never_repeat() {
    let directory = tempdir().unwrap();
    let open = || DirectoryStorage::open(&directory, 1).unwrap();
    let job_id = open().job_id().to_owned();
    assert!(job_id.len() == 32 && job_id.chars().all(|c| c.is_ascii_alphanumeric()));
    let mut last = 0;
    for ids_in_this_run in [1, 100, 101, 1] {
        let storage = open();
        assert_eq!(storage.job_id(), job_id);
        for _ in 0..ids_in_this_run {
            let id = storage.next_id(0).unwrap();
            assert!(id > last);
            last = id;
        }
    }
}

#[test]
fn a_damaged_job_file_can_be_made_again() {
    let directory = tempdir().unwrap();
    let stored = checkpoint(&DirectoryStorage::open(&directory, 1).unwrap());
    let file = directory.path().join("chainring-job.json");
    fs::write(&file, r#"{"job_id":"../x","ids_reserved":1}"#).unwrap();
    assert_says(
        DirectoryStorage::open(&directory, 1).unwrap_err(),
        &["chainring-job.json", "delete it"],
    );
    fs::remove_file(file).unwrap();
    let storage = DirectoryStorage::open(&directory, 1).unwrap();
    assert_eq!(storage.job_id(), stored.metadata().header.job_id);
    assert_eq!(storage.next_id(0).unwrap(), 2);
}

#[test]
fn retention_counts_by_number() {
    let directory = tempdir().unwrap();
    let storage = DirectoryStorage::open(&directory, 3).unwrap();
    (0..11).for_each(|_| drop(checkpoint(&storage)));
    assert_eq!(contents(&directory), ["chk-10", "chk-11", "chk-9"]);
}

#[cfg(unix)]
#[test]
fn what_others_wrote_is_never_deleted() {
    let (directory, elsewhere) = (tempdir().unwrap(), tempdir().unwrap());
    let foreign = [
        "chk-1/notes",
        ".pending-chk-0/notes",
        "chk-01/snapshot.chainring",
        "chk-x/a",
        "shared/1-notes.state",
    ];
    let savepoint =
        copy_as_savepoint(&checkpoint(&DirectoryStorage::open(&directory, 1).unwrap()), &elsewhere);
    std::os::unix::fs::symlink(savepoint.folder().unwrap(), directory.path().join("chk-0"))
        .unwrap();
    let foreign = foreign.map(|file| directory.path().join(file));
    for file in &foreign {
        fs::create_dir_all(file.parent().unwrap()).unwrap();
        fs::write(file, "mine").unwrap();
    }
    checkpoint(&DirectoryStorage::open(&directory, 1).unwrap());
    assert!(foreign.iter().all(|file| file.exists()));
    assert_eq!(contents(directory.path().join("chk-1")), ["notes"]);
    open(savepoint.folder().unwrap()).unwrap();
}

#[test]
fn a_half_written_checkpoint_is_ignored_and_swept() {
    let directory = tempdir().unwrap();
    let storage = DirectoryStorage::open(&directory, 1).unwrap();
    let job = [Operator { parallelism: 4, ..operator("sink", "out") }];
    let mut pending = storage.begin(header(&storage), &job).unwrap();
    pending.write_item(0, 0, &[1; 100_000]).unwrap();
    std::mem::forget(pending);
    drop(storage);
    assert_eq!(contents(&directory), [".pending-chk-1"]);
    assert_says(open(&directory).unwrap_err(), &["no checkpoint has completed"]);

    let storage = DirectoryStorage::open(&directory, 1).unwrap();
    assert_eq!(latest_id(&storage), None);
    assert!(contents(&directory).is_empty());
}

#[test]
fn a_damaged_newest_checkpoint_is_refused_until_the_user_moves_it() {
    let damages: [fn(&std::path::Path); 3] = [
        |file| fs::remove_file(file).unwrap(),
        |file| fs::write(file, "").unwrap(),
        |file| {
            let mut bytes = fs::read(file).unwrap();
            bytes[60] ^= 1;
            fs::write(file, bytes).unwrap();
        },
    ];
    for damage in damages {
        let (directory, aside) = (tempdir().unwrap(), tempdir().unwrap());
        let storage = DirectoryStorage::open(&directory, 2).unwrap();
        checkpoint(&storage);
        let newest = checkpoint(&storage).folder().unwrap().to_owned();
        damage(&newest.join(SNAPSHOT_FILE));

        let error =
            storage.latest().and_then(|found| load(&found.unwrap(), &sample_job())).unwrap_err();
        assert_says(
            error,
            &["chk-2", SNAPSHOT_FILE, "damaged", "fall back to checkpoint 1", "repeat output"],
        );
        fs::rename(newest, aside.path().join("chk-2")).unwrap();
        assert_eq!(latest_id(&storage), Some(1));
    }
}

#[test]
fn a_second_user_of_the_directory_is_refused() {
    let directory = tempdir().unwrap();
    let first = DirectoryStorage::open(&directory, 1).unwrap();
    let pending = first.begin(header(&first), &sample_job()).unwrap();
    assert_says(DirectoryStorage::open(&directory, 1).unwrap_err(), &["in use"]);
    complete_sample(pending);
    drop(first);
    assert_eq!(latest_id(&DirectoryStorage::open(&directory, 1).unwrap()), Some(1));
}

#[test]
fn a_reader_needs_no_lock_beside_a_running_job() {
    let directory = tempdir().unwrap();
    let storage = DirectoryStorage::open(&directory, 1).unwrap();
    checkpoint(&storage);
    std::thread::scope(|scope| {
        let job = scope.spawn(|| (0..100).for_each(|_| drop(checkpoint(&storage))));
        while !job.is_finished() {
            open(&directory).unwrap().verify().unwrap();
        }
    });
}
