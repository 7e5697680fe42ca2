//! Keyed state, made without an operator.

use std::ops::Range;
use std::sync::Arc;

use chainring_checkpoint::*;
use chainring_codec::to_vec;
use chainring_store::{KeyedState, Page, PageWriter, Run, Scan, Sorter, Times, positions_of};
use serde::Serialize;

use crate::support::{header, load, operator};

/// One key's row.
pub struct Entry {
    pub group: u32,
    pub key: Vec<u8>,
    pub state: Vec<u8>,
    pub written: Option<i64>,
    pub pages: Vec<Page>,
}

impl Entry {
    pub fn new(group: u32, key: impl Serialize, state: impl Serialize) -> Self {
        let (key, state) = (to_vec(&key).unwrap(), to_vec(&state).unwrap());
        Self { group, key, state, written: None, pages: Vec::new() }
    }
}

/// Its files stay in memory.
pub fn spill() -> Arc<Spill> {
    Spill::new(Vec::new(), usize::MAX)
}

pub fn job() -> [Operator; 1] {
    [operator("reduce", "sum")]
}

/// The state of `groups`, of 128 in all. The keys of a group lie in the order given.
pub fn state(groups: Range<u32>, entries: impl IntoIterator<Item = Entry>) -> KeyedState {
    let (mut sorter, mut keys) =
        (Sorter::new(PageWriter::new(spill()), usize::MAX), vec![0; groups.len()]);
    for Entry { group, key, state, written, pages } in entries {
        let count = &mut keys[(group - groups.start) as usize];
        let place = (positions_of(&(group..group + 1), 128).start() + *count, &key[..]);
        sorter
            .prepare(place, Some((Times { written, ..Times::default() }, &pages, &state)))
            .unwrap();
        sorter.add_prepared(place, 0).unwrap();
        *count += 1;
    }
    let runs = sorter.finish().unwrap();
    KeyedState { first_group: groups.start, keys, runs, ..KeyedState::default() }
}

/// Each encoded key with its state.
pub fn rows(runs: &[Run]) -> Vec<(Vec<u8>, Vec<u8>)> {
    let (mut scan, mut rows) = (Scan::new(runs).unwrap(), Vec::new());
    while let Some((row, _)) = scan.next_row().unwrap() {
        rows.push((row.key.to_vec(), row.value().unwrap().state.to_vec()));
    }
    rows
}

/// The state of [`job`], with one file for each time that it has grown.
#[derive(Default)]
pub struct Growing {
    pub runs: Vec<Run>,
    files_made: u32,
}

impl Growing {
    /// By enough for a shared file.
    pub fn grow(&mut self) -> &mut Self {
        self.grow_by(100)
    }

    pub fn grow_by(&mut self, kilobytes: u32) -> &mut Self {
        let file = self.files_made;
        let entry = |n| Entry::new(file % 128, (file, n), format!("{file:4}{n:6}").repeat(100));
        self.runs.extend(state(0..128, (0..kilobytes).map(entry)).runs);
        self.files_made += 1;
        self
    }

    /// Lets go of the oldest file, as a merge does.
    pub fn shrink(&mut self) -> &mut Self {
        self.runs.remove(0);
        self
    }

    /// Gives the bytes that were not stored already.
    pub fn write(&self, pending: &mut Pending) -> Result<u64, Error> {
        let state =
            KeyedState { keys: vec![1; 128], runs: self.runs.clone(), ..KeyedState::default() };
        pending.write_keyed(0, 0, &state)
    }

    pub fn complete(&self, mut pending: Pending) -> Result<Snapshot, Error> {
        self.write(&mut pending)?;
        pending.complete()
    }

    pub fn checkpoint(&self, storage: &dyn Storage) -> Result<Snapshot, Error> {
        let snapshot = self.complete(storage.begin(header(storage), &job())?)?;
        storage.discard_older().map(|()| snapshot)
    }

    /// Takes the place of its files by those of `snapshot`, as a restore does.
    pub fn restore(&mut self, snapshot: &Snapshot) -> &mut Self {
        self.runs = KeyedState::joined_runs(&load(snapshot, &job()).unwrap()[0].subtasks[0].keyed);
        self
    }

    #[track_caller]
    pub fn assert_is_in(&self, snapshot: &Snapshot) {
        snapshot.verify().unwrap();
        assert!(rows(&Self::default().restore(snapshot).runs) == rows(&self.runs));
    }
}

/// The checkpoint that wrote each of these shared files.
pub fn writers<'a>(names: impl IntoIterator<Item = &'a str>) -> Vec<u64> {
    let writer = |name: &str| name.split_once('-').unwrap().0.parse().unwrap();
    let mut writers = Vec::from_iter(names.into_iter().map(writer));
    writers.sort();
    writers
}
