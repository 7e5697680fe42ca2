//! Where an operator's keyed state lies, and how it has grown.

use serde::{Deserialize, Serialize};

/// The keyed state of an operator in one subtask, or in all.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct KeyedState {
    /// An estimate of the bytes in memory.
    pub memory_bytes: u64,
    /// The bytes of its files. Obsolete rows make that up to twice the live ones.
    pub disk_bytes: u64,
    /// Keys looked up.
    pub reads: u64,
    /// Those of them that had to be loaded from disk.
    pub disk_reads: u64,
    /// The part of the recent reads that needed no disk; absent when there were none.
    pub hit_rate: Option<f64>,
    /// It is over its share of the memory budget, and its type cannot be spilled.
    pub pinned: bool,
}

impl KeyedState {
    /// In memory and on disk. A key that is in both counts twice.
    pub fn bytes(&self) -> u64 {
        self.memory_bytes.saturating_add(self.disk_bytes)
    }
}

/// The least state that an operator had in a period, over all its subtasks.
///
/// Windows that fire and files that are merged make a saw-tooth, whose low points show the trend.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct StateFloor {
    /// The job's uptime when the period began.
    pub uptime_ms: u64,
    /// The records that the operator had taken in by then.
    pub records_in: u64,
    /// The fewest keys.
    pub keys: u64,
    /// The fewest bytes, in memory and on disk together.
    pub bytes: u64,
}

impl StateFloor {
    /// The floor of this period and a later one together.
    pub(crate) fn merged(self, later: Self) -> Self {
        Self { keys: self.keys.min(later.keys), bytes: self.bytes.min(later.bytes), ..self }
    }
}
