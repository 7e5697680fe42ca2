//! The keyed state of a subtask at one moment.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::run::Space;
use crate::{DataFile, Page, Run, positions_of};

/// The state of some neighbouring key groups. A clone shares its files.
#[derive(Clone, Debug, Default)]
pub struct KeyedState {
    /// The first of its groups.
    pub first_group: u32,
    /// How many keys each of its groups has.
    pub keys: Vec<u64>,
    /// The operator's watermark.
    pub watermark: i64,
    /// None if it is so small that a restore may as well check all of it.
    pub schema: Option<Schema>,
    /// The oldest first.
    pub runs: Vec<Run>,
}

/// Hashes of what stored rows depend on. An operator with the same can use them unseen. These
/// names are stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Schema {
    /// Of the types of key and state. For a user's types, that includes the program.
    pub types: u64,
    /// Of the parameters that the rows' wakes were worked out from.
    pub timing: u64,
}

impl KeyedState {
    /// Its key groups.
    pub fn groups(&self) -> Range<u32> {
        self.first_group..self.first_group + self.keys.len() as u32
    }

    /// The part of it in `groups`, of so many in all, if it has any of them.
    pub fn within(&self, groups: &Range<u32>, key_groups: u32) -> Option<Self> {
        let own = self.groups();
        let both = Some(own.start.max(groups.start)..own.end.min(groups.end));
        let both = both.filter(|both| !both.is_empty())?;
        let positions = positions_of(&both, key_groups);
        Some(Self {
            first_group: both.start,
            keys: self.keys[(both.start - own.start) as usize..][..both.len()].to_vec(),
            runs: self.runs.iter().map(|run| run.within(&positions)).collect(),
            ..*self
        })
    }

    /// The runs of parts that have no group in common, as the runs of one store.
    pub fn joined_runs(parts: &[Self]) -> Vec<Run> {
        let mut parts = Vec::from_iter(parts);
        parts.sort_by_key(|part| part.first_group);
        let mut joined =
            vec![Run::default(); parts.iter().map(|it| it.runs.len()).max().unwrap_or(0)];
        for part in parts {
            for (all, run) in joined.iter_mut().zip(&part.runs) {
                all.slices.extend_from_slice(&run.slices);
                all.obsoletes += run.obsoletes;
            }
        }
        joined
    }

    /// Each of its files, once.
    pub fn files(&self) -> Vec<Arc<DataFile>> {
        let segments = self.runs.iter().flat_map(|run| &run.slices).map(|slice| &slice.segment);
        let files =
            segments.flat_map(|it| it.page_files().map(|(file, _)| file).chain([it.file()]));
        let by_id = BTreeMap::from_iter(files.map(|file| (file.id(), file.clone())));
        by_id.into_values().collect()
    }

    /// About its part of the bytes of those files.
    pub fn bytes(&self) -> u64 {
        Space::of(self.runs.iter()).held
    }
}

/// Some of the keys of one key group with their state, as format 1 has them.
///
/// A group has one or more blocks, also when it has no keys, as its watermark must be kept.
#[derive(Clone, Debug)]
pub struct KeyedBlock {
    /// The key group.
    pub group: u32,
    /// The operator's watermark.
    pub watermark: i64,
    /// How many entries it has.
    pub keys: u32,
    /// The wrapping sum of the keys' hashes, which differs once the key type has changed.
    pub fingerprint: u64,
    /// The encoded tuples `(key, state, last_written: Option<i64>)`, one after another.
    pub entries: Page,
}
