//! Files that are written once, as they arrive.

use std::fs;
use std::time::Duration;

use chainring_chain::Rejected;
use chainring_connectors::{Avro, Parquet};
use chainring_operators::source::{Discovery, Source};

use crate::avro::{Id, ids, in_blocks};
use crate::driver::{Folder, run, stored};
use crate::rows::{files, write};

/// Looks for files, through a restore each time, and reads what it finds.
pub struct Follower<S: Source> {
    seen: S::Seen,
    pub rejected: Vec<Rejected>,
}

impl<S: Source> Follower<S> {
    pub fn new() -> Self {
        Self { seen: S::Seen::default(), rejected: Vec::new() }
    }

    pub fn look(&mut self, source: &S) -> Vec<S::Record> {
        let mut found = Discovery::new(1);
        source.discover(&mut self.seen, &mut found).unwrap();
        self.seen = stored(&self.seen);
        let read = run(source, found.into_splits(), false).unwrap();
        self.rejected.extend(read.rejected);
        read.records
    }
}

fn parquet(ids: std::ops::Range<i32>) -> Vec<u8> {
    let folder = Folder::new();
    write(Parquet::new(folder.path("")), ids.map(|id| Id { id }));
    fs::read(&files(&folder.path(""))[0]).unwrap()
}

#[test]
fn a_file_is_read_once_when_it_is_whole_wherever_it_is_moved() {
    let (folder, mut follower, bytes) = (Folder::new(), Follower::new(), parquet(0..2));
    let source = |name| Parquet::<Id>::new(folder.path(name)).follow(Duration::ZERO);
    folder.file("in/a.tmp", &bytes[..40]);
    folder.file("in/b", parquet(2..3));
    // The whole file waits a little for the other, which may have earlier records.
    assert_eq!(follower.look(&source("in")), []);
    folder.file("in/a.tmp", &bytes);
    assert_eq!(ids(&follower.look(&source("in"))), [0, 1, 2]);

    fs::rename(folder.path("in/a.tmp"), folder.path("in/renamed")).unwrap();
    folder.file("in/b", parquet(2..3));
    assert_eq!(follower.look(&source("in")), []);
    for name in ["renamed", "b"] {
        folder.file(&format!("copied/{name}"), fs::read(folder.path("in").join(name)).unwrap());
    }
    folder.file("copied/twin", parquet(2..3));
    assert_eq!(ids(&follower.look(&source("copied"))), [2]);
    assert_eq!(follower.rejected, []);
}

#[test]
fn a_file_that_is_replaced_is_reported_but_a_name_that_was_free_is_new() {
    let (folder, mut follower) = (Folder::new(), Follower::new());
    let source = Parquet::<Id>::new(folder.path("")).follow(Duration::ZERO);
    folder.file("a", parquet(0..1));
    assert_eq!(ids(&follower.look(&source)), [0]);
    folder.file("a", parquet(0..2));
    assert_eq!([follower.look(&source), follower.look(&source)], [[], []]);
    assert!(matches!(&follower.rejected[..], [it] if it.reason.contains("has replaced a file")));

    fs::remove_file(folder.path("a")).unwrap();
    assert_eq!(follower.look(&source), []);
    folder.file("a", parquet(5..6));
    assert_eq!(ids(&follower.look(&source)), [5]);
}

#[test]
fn a_name_that_a_rename_has_freed_can_be_taken_before_the_next_look() {
    let (folder, mut follower) = (Folder::new(), Follower::new());
    let source = Parquet::<Id>::new(folder.path("")).follow(Duration::ZERO);
    folder.file("current", parquet(0..1));
    assert_eq!(ids(&follower.look(&source)), [0]);
    fs::rename(folder.path("current"), folder.path("older")).unwrap();
    folder.file("current", parquet(1..2));
    assert_eq!(ids(&follower.look(&source)), [1]);
    assert_eq!(follower.rejected, []);
}

#[test]
fn the_same_bytes_in_the_folder_of_another_day_are_new() {
    let (folder, mut follower) = (Folder::new(), Follower::new());
    let source = Parquet::<Id>::new(folder.path("")).follow(Duration::ZERO);
    let old = folder.file("day=1/part", parquet(0..1));
    assert_eq!(ids(&follower.look(&source)), [0]);
    let new = folder.file("day=2/part", fs::read(&old).unwrap());
    fs::remove_file(old).unwrap();
    assert_eq!(ids(&follower.look(&source)), [0]);
    folder.file("day=2/part.done", fs::read(&new).unwrap());
    fs::remove_file(new).unwrap();
    assert_eq!(follower.look(&source), []);
}

#[test]
fn an_avro_file_is_read_on_as_it_grows_and_is_renamed() {
    let (folder, mut follower, bytes) = (Folder::new(), Follower::new(), in_blocks(0..9));
    let (source, mut read) = (Avro::<Id>::new(folder.path("")).follow(Duration::ZERO), Vec::new());
    for length in 0..bytes.len() {
        folder.file("a.tmp", &bytes[..length]);
        read.extend(follower.look(&source));
    }
    assert_eq!(ids(&read), Vec::from_iter(0..6));
    fs::rename(folder.file("a.tmp", &bytes), folder.path("a.avro")).unwrap();
    assert_eq!(ids(&follower.look(&source)), [6, 7, 8]);
    assert_eq!(follower.rejected, []);
}

#[test]
fn without_follow_a_restore_finds_no_more_and_with_it_goes_on() {
    let (folder, mut follower) = (Folder::new(), Follower::new());
    let source = || Parquet::<Id>::new(folder.path(""));
    folder.file("a", parquet(0..1));
    assert_eq!(ids(&follower.look(&source())), [0]);
    folder.file("b", parquet(1..2));
    assert_eq!(follower.look(&source()), []);
    assert_eq!(ids(&follower.look(&source().follow(Duration::ZERO))), [1]);
}
