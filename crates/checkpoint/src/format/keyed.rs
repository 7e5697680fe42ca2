//! The record that describes a subtask's keyed state. These names are stored.

use chainring_store::{KeyedState, Schema, StoredRun};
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

impl StoredKeys {
    pub fn of(state: &KeyedState) -> Self {
        Self {
            keys: state.keys.clone(),
            schema: state.schema,
            runs: state.runs.iter().map(StoredRun::of).collect(),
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
        let runs =
            self.runs.iter().map(|run| run.open(files, |_| unknown())).collect::<Result<_, _>>()?;
        Ok(KeyedState { first_group, keys: self.keys, watermark, schema: self.schema, runs })
    }
}
