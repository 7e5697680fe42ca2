//! Writes `_SUCCESS` into a time folder when every subtask has committed all that belongs there.
//!
//! Subtasks cannot talk to each other on every host, so each publishes its [`Progress`] as a hidden
//! file. After each change it reads all of them, so the last to pass a folder marks it.
//!
//! A subtask resets its watermark there when it opens, and reads the others only at a commit. By then all have
//! opened, so no watermark is left from an earlier run.

use std::collections::BTreeMap;

use chainring_chain::{END_OF_TIME, Fallible, NO_TIME, Subtask};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use crate::message::Cannot;
use crate::store::Store;
use crate::write::fail_point;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Progress {
    /// All of the subtask's records up to this time are committed.
    watermark: i64,
    /// Whether all of its records are, and the others are not to wait for it.
    is_idle: bool,
    /// The folders in which it has committed parts and that it has not seen marked, with their ends.
    folders: BTreeMap<String, i64>,
}

impl Progress {
    /// `None` if it is missing or half-written.
    fn read(file: &str, store: &mut dyn Store) -> Fallible<Option<Self>> {
        Ok(store.get(file)?.and_then(|json| serde_json::from_slice(&json).ok()))
    }
}

pub(super) struct Markers {
    /// The files of all subtasks.
    files: Vec<String>,
    index: usize,
    own: Progress,
    published: Option<Progress>,
    /// The folders of other subtasks that end up to this time have been marked.
    pub marked: i64,
}

impl Markers {
    pub fn open(subtask: &Subtask, store: &mut dyn Store) -> Fallible<Self> {
        let prefix = format!(".progress-{:016x}-", xxh3_64(subtask.operator.as_bytes()));
        let file = |index| format!("{prefix}{index}-of-{}", subtask.parallelism);
        let mut markers = Self {
            files: (0..subtask.parallelism).map(file).collect(),
            index: subtask.index,
            own: Progress { watermark: NO_TIME, is_idle: false, folders: BTreeMap::new() },
            published: None,
            marked: NO_TIME,
        };
        let mut of_another_parallelism =
            if subtask.index == 0 { store.list(&prefix)? } else { Vec::new() };
        of_another_parallelism.retain(|name| !markers.files.contains(name));
        // On Flink, no checkpoint has the folders of a subtask that has ended.
        for file in of_another_parallelism.iter().chain([&markers.files[subtask.index]]) {
            markers
                .own
                .folders
                .extend(Progress::read(file, store)?.into_iter().flat_map(|it| it.folders));
        }
        markers.publish(store)?;
        store.remove(&of_another_parallelism).map(|()| markers)
    }

    pub fn unmarked(&self) -> &BTreeMap<String, i64> {
        &self.own.folders
    }

    /// These folders have committed parts.
    pub fn add(&mut self, folders: impl Iterator<Item = (String, i64)>) {
        self.own.folders.extend(folders);
    }

    /// The others must wait for this subtask again, before it has any new record.
    pub fn wake(&mut self, store: &mut dyn Store) -> Fallible {
        if std::mem::take(&mut self.own.is_idle) { self.publish(store) } else { Ok(()) }
    }

    pub fn committed(&mut self, watermark: i64, is_idle: bool, store: &mut dyn Store) -> Fallible {
        (self.own.watermark, self.own.is_idle) = (watermark, is_idle);
        if self.published.as_ref() == Some(&self.own) {
            return Ok(());
        }
        self.publish(store)?;
        let mut all = Vec::new();
        for file in &self.files {
            // One that is half-written will be followed by a look from its own subtask.
            match Progress::read(file, store)? {
                Some(progress) => all.push(progress),
                None => return Ok(()),
            }
        }
        let passed = passed(&all);
        let of_others =
            all.iter().flat_map(|it| it.folders.clone()).filter(|it| it.1 > self.marked);
        let mut due: BTreeMap<_, _> = of_others.filter(|(_, end)| *end <= passed).collect();
        due.extend(self.own.folders.extract_if(.., |_, end| *end <= passed));
        for marker in due.into_keys().map(|folder| folder + "_SUCCESS") {
            fail_point("staged-before-marker").cannot("commit to", store.path())?;
            if !store.exists(&marker)? {
                store.put(&marker, Vec::new())?;
            }
        }
        store.sync()?;
        (self.marked, self.published) = (self.marked.max(passed), Some(self.own.clone()));
        if all.iter().all(|it| it.watermark == END_OF_TIME) {
            store.remove(&self.files)
        } else {
            Ok(())
        }
    }

    fn publish(&mut self, store: &mut dyn Store) -> Fallible {
        store.put(&self.files[self.index], serde_json::to_vec(&self.own)?)?;
        self.published = Some(self.own.clone());
        store.sync()
    }
}

/// The watermark of the sink as a whole. As between operators, idle subtasks do not hold it.
fn passed(all: &[Progress]) -> i64 {
    let of_active = all.iter().filter(|it| !it.is_idle).map(|it| it.watermark).min();
    of_active.or_else(|| all.iter().map(|it| it.watermark).max()).unwrap_or(NO_TIME)
}
