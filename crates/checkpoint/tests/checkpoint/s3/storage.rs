use std::fs;

use chainring_checkpoint::*;
use tempfile::tempdir;

use super::Place;
use crate::keyed::{self, Growing};
use crate::support::*;

#[test]
#[ignore = "needs MinIO"]
fn checkpoints_are_incremental_and_resume_under_the_same_job_id() {
    let (place, mut state) = (Place::new(), Growing::default());
    let storage = place.storage(1);
    assert_eq!(latest_id(&*storage), None);
    assert_says(place.s3.open(&place.url("")).unwrap_err(), &["no checkpoint has completed"]);
    let stale = header(&*storage);
    state.grow().checkpoint(&*storage).unwrap();
    state.grow_by(20_000).checkpoint(&*storage).unwrap();
    assert_says(storage.begin(stale, &[]).err().unwrap(), &["1 is not newer"]);
    assert_eq!(place.stored(), (vec![3], vec![2, 3]));

    let resumed = place.storage(1);
    assert_eq!(resumed.job_id(), storage.job_id());
    let newest = resumed.latest().unwrap().unwrap();
    state.assert_is_in(&newest);
    let id =
        state.restore(&newest).shrink().grow().checkpoint(&*resumed).unwrap().metadata().header.id;
    assert!(id > storage.next_id(0).unwrap());
    assert_eq!(place.stored(), (vec![id], vec![3, id]));
    state.assert_is_in(&place.newest());
    assert_eq!(resumed.next_id(5000).unwrap(), 5001);
    assert!(place.storage(1).next_id(0).unwrap() > 5001);
}

#[test]
#[ignore = "needs MinIO"]
fn retained_checkpoints_keep_their_files_and_other_objects_stay() {
    let (place, mut state) = (Place::new(), Growing::default());
    let storage = place.storage(3);
    state.grow();
    (1..=5).for_each(|_| drop(state.grow().shrink().checkpoint(&*storage).unwrap()));
    assert_eq!(place.stored(), (vec![3, 4, 5], vec![3, 4, 5]));
    place.s3.open(&place.url("chk-3")).unwrap().verify().unwrap();

    let foreign = ["notes", "chk-3/notes", "chk-03/snapshot.chainring", "shared/1-notes.state"];
    foreign.iter().for_each(|name| place.prefix.put(name, b"mine"));
    state.checkpoint(&*place.storage(1)).unwrap();
    assert!(foreign.iter().all(|name| place.prefix.get(name).is_some()));
    // The job file, the lease, and the last checkpoint with its one shared file.
    assert_eq!(place.prefix.names("").len(), foreign.len() + 4);
    let listings = place.proxy.take_seen().into_iter().filter(|it| it.is("GET", "list-type"));
    let is_narrow =
        Vec::from_iter(listings.map(|it| it.is("", "%2Fchk-") || it.is("", "%2Fshared%2F")));
    assert!(!is_narrow.is_empty() && !is_narrow.contains(&false));
}

#[test]
#[ignore = "needs MinIO"]
fn beginning_sends_nothing_and_a_restart_downloads_nothing() {
    let (place, mut state) = (Place::new(), Growing::default());
    let storage = place.storage(1);
    for _ in 0..3 {
        place.proxy.take_seen();
        (0..60).for_each(|_| drop(header(&*storage)));
        let pending = storage.begin(header(&*storage), &keyed::job()).unwrap();
        assert!(place.proxy.take_seen().is_empty());
        state.grow().complete(pending).unwrap();
    }
    let resumed = |storage: &dyn Storage| {
        place.proxy.take_seen();
        state.assert_is_in(&storage.latest().unwrap().unwrap());
        place.proxy.take_seen().iter().any(|it| !it.is("GET", "chainring-job.json"))
    };
    assert!(!resumed(&*storage));
    let second = place.storage(1);
    assert_eq!([resumed(&*second), resumed(&*second)], [true, false]);
}

#[test]
#[ignore = "needs MinIO"]
fn large_state_is_read_by_range_and_about_once() {
    let (place, mut state) = (Place::new(), Growing::default());
    state.grow_by(12_000).grow().checkpoint(&*place.storage(1)).unwrap();
    let ranges_read = |read: &dyn Fn(Snapshot)| {
        place.proxy.take_seen();
        read(place.newest());
        let reads = place.proxy.take_seen().into_iter().filter(|it| it.is("GET", ".state"));
        Vec::from_iter(reads.map(|read| {
            let (first, last) =
                read.header("range").unwrap()["bytes=".len()..].split_once('-').unwrap();
            last.parse::<u64>().unwrap() + 1 - first.parse::<u64>().unwrap()
        }))
    };
    assert!(ranges_read(&|snapshot| drop(snapshot.summary())).is_empty());
    let printed =
        ranges_read(&|it| assert_eq!(json_lines(&it, "sum").unwrap().lines().count(), 12_100));
    let restored = ranges_read(&|snapshot| drop(load(&snapshot, &keyed::job()).unwrap()));
    for ranges in [printed, restored] {
        assert!(ranges.len() < 30 && ranges.iter().all(|len| *len <= 1 << 20), "{ranges:?}");
        assert!((12_000_000..14_000_000).contains(&ranges.iter().sum::<u64>()), "{ranges:?}");
    }
}

#[test]
#[ignore = "needs MinIO"]
fn a_savepoint_moves_between_disk_and_s3() {
    let (place, mut state, directory) = (Place::new(), Growing::default(), tempdir().unwrap());
    state.grow_by(10_000).grow().checkpoint(&*place.storage(1)).unwrap();
    let on_disk = copy_as_savepoint(&place.newest(), &directory);
    state.assert_is_in(&on_disk);

    let bytes = fs::read(on_disk.folder().unwrap().join(SNAPSHOT_FILE)).unwrap();
    let mut draft = place.s3.savepoint_draft(&place.url("saved/savepoint-1-a")).unwrap();
    draft.append(&bytes).unwrap();
    let folder = draft.publish(HeldFiles::new()).unwrap().folder().unwrap().to_owned();
    assert_eq!(folder.to_str().unwrap(), place.prefix.url("saved/savepoint-1-a"));
    assert_eq!(place.prefix.names("saved/"), ["savepoint-1-a/snapshot.chainring"]);
    for name in ["saved//savepoint-1-a/", "saved/savepoint-1-a/snapshot.chainring"] {
        state.assert_is_in(&place.s3.open(&place.url(name)).unwrap());
    }

    place.prefix.put("flink/_metadata", b"");
    let wrong =
        [("saved", "such as \"savepoint-1-a\""), ("typo", "is not a"), ("flink", "Apache Flink")];
    for (name, phrase) in wrong {
        assert_says(place.s3.open(&place.url(name)).unwrap_err(), &[name, phrase]);
    }
}

#[test]
#[ignore = "needs MinIO"]
fn a_directory_that_is_copied_to_a_prefix_resumes_with_or_without_its_job_file() {
    let (directory, mut state) = (tempdir().unwrap(), Growing::default());
    let on_disk = DirectoryStorage::open(&directory, 1).unwrap();
    let stored = state.grow().checkpoint(&on_disk).unwrap();
    let shared = format!("shared/{}", stored.metadata().files[0].shared.as_ref().unwrap());
    let names = ["chk-1/snapshot.chainring", &shared, "chainring-job.json"];
    for (copied, place) in [2, 3].map(|count| (&names[..count], Place::new())) {
        for name in copied {
            place.prefix.put(name, &fs::read(directory.path().join(name)).unwrap());
        }
        state.assert_is_in(&place.newest());
        let storage = place.storage(1);
        assert_eq!(storage.job_id(), on_disk.job_id());
        state.assert_is_in(&storage.latest().unwrap().unwrap());
        assert!(storage.next_id(0).unwrap() > 100);
    }
}

#[test]
#[ignore = "needs MinIO"]
fn damage_is_named_and_the_user_can_fall_back() {
    let (place, mut state) = (Place::new(), Growing::default());
    let storage = place.storage(2);
    state.grow().checkpoint(&*storage).unwrap();
    state.grow().checkpoint(&*storage).unwrap();
    let shared = format!("shared/{}", place.prefix.names("shared/")[1]);
    let assert_refused = |name: &str, reason| {
        let error =
            place.storage(2).latest().and_then(|found| load(&found.unwrap(), &keyed::job()));
        assert_says(error.unwrap_err(), &[name, "is damaged", reason, "fall back to checkpoint 1"]);
    };
    let mut bytes = place.prefix.get(&shared).unwrap();
    bytes[50_000] ^= 1;
    place.prefix.put(&shared, &bytes);
    assert_refused(&shared, "fails its checksum");
    place.prefix.put(&shared, &bytes[1..]);
    assert_refused(&shared, "is cut short");
    for name in [&shared, "chk-2/snapshot.chainring"] {
        place.prefix.delete(name);
        assert_refused(name, "is missing");
    }

    let head = String::from_utf8(place.prefix.get("chainring-job.json").unwrap()).unwrap();
    place.prefix.put("chainring-job.json", head.replace("[1,2]", "[1]").as_bytes());
    assert_eq!(latest_id(&*place.storage(2)), Some(1));
}

#[test]
#[ignore = "needs MinIO"]
fn a_shared_file_that_has_expired_is_written_again() {
    let (place, mut state) = (Place::new(), Growing::default());
    let storage = place.storage(1);
    state.grow().checkpoint(&*storage).unwrap();
    place.prefix.delete(&format!("shared/{}", place.prefix.names("shared/")[0]));
    assert_says(state.checkpoint(&*storage).unwrap_err(), &["shared/1-", "is missing"]);
    state.checkpoint(&*storage).unwrap();
    state.assert_is_in(&place.newest());
}
