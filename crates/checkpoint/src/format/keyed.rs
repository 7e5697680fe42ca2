//! The record that describes a subtask's keyed state. These names are stored.

use chainring_store::{KeyedState, Run, Schema, Segment, Slice};
use serde::{Deserialize, Serialize};

use super::HeldFiles;
use crate::Error;

#[derive(Serialize, Deserialize)]
pub struct StoredKeys {
    /// For each group, from the record's on.
    pub keys: Vec<u64>,
    schema: Option<Schema>,
    runs: Vec<StoredRun>,
}

#[derive(Serialize, Deserialize)]
struct StoredRun {
    /// The id of each segment's file, and the first and last of its positions that count.
    slices: Vec<(u64, u64, u64)>,
    obsoletes: u64,
}

impl StoredKeys {
    pub fn of(state: &KeyedState) -> Self {
        let slice =
            |it: &Slice| (it.segment.file().id(), *it.positions.start(), *it.positions.end());
        let run = |it: &Run| StoredRun {
            slices: it.slices.iter().map(slice).collect(),
            obsoletes: it.obsoletes,
        };
        Self {
            keys: state.keys.clone(),
            schema: state.schema,
            runs: state.runs.iter().map(run).collect(),
        }
    }

    /// Reads the footers of its segments, and no rows. `unknown` is the error for a file that is not
    /// among `files`.
    pub fn open(
        self,
        (first_group, watermark): (u32, i64),
        files: &HeldFiles,
        unknown: impl Fn() -> Error,
    ) -> Result<KeyedState, Error> {
        let slice = |&(id, first, last): &(u64, u64, u64)| {
            let file = files.get(&id).ok_or_else(&unknown)?.clone();
            Ok(Slice { segment: Segment::open(file, files)?, positions: first..=last })
        };
        let runs = self.runs.iter().map(|run| {
            let slices = run.slices.iter().map(slice).collect::<Result<_, Error>>()?;
            Ok(Run { slices, obsoletes: run.obsoletes })
        });
        let runs = runs.collect::<Result<_, Error>>()?;
        Ok(KeyedState { first_group, keys: self.keys, watermark, schema: self.schema, runs })
    }
}
