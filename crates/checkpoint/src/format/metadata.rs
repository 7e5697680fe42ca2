//! The JSON at the end of a snapshot file. These names are stored: a new field needs a default.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

use super::StoredFile;
use super::layout::{RecordHead, RecordKind};
use crate::{IdForm, Marks, Operator};

/// The description of a snapshot, stored at the end of its file.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Metadata {
    /// Which snapshot of which job this is.
    pub header: Header,
    /// The job's stateful operators, and the others that had records in flight.
    pub operators: Vec<StoredOperator>,
    /// The files of their keyed state.
    #[serde(default)]
    pub files: Vec<StoredFile>,
}

/// Which snapshot of which job this is.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Header {
    /// The checkpoint id.
    pub id: u64,
    /// Why it was taken.
    pub kind: Kind,
    /// Whether the job had run to its end.
    pub finished: bool,
    /// The name of the job.
    pub job_name: String,
    /// The id of the job.
    pub job_id: String,
    /// When it was begun, in milliseconds since the epoch.
    pub time_ms: i64,
    /// A random id that stays the same when the snapshot is copied or moved.
    pub identity: String,
    /// The identity of the savepoint that the job was originally started from.
    pub origin: Option<String>,
    /// Further values that the host stores for its own use.
    pub properties: BTreeMap<String, String>,
}

impl Header {
    /// The header of a snapshot that begins now, with a fresh identity and no origin.
    pub fn new(id: u64, kind: Kind, job_name: &str, job_id: &str) -> Self {
        Self {
            id,
            kind,
            finished: false,
            job_name: job_name.to_owned(),
            job_id: job_id.to_owned(),
            time_ms: jiff::Timestamp::now().as_millisecond(),
            identity: crate::random_id(),
            origin: None,
            properties: BTreeMap::new(),
        }
    }

    /// Whether this is `savepoint` itself, or comes from a run that was started from it.
    pub fn descends_from(&self, savepoint: &Header) -> bool {
        self.identity == savepoint.identity || self.origin.as_ref() == Some(&savepoint.identity)
    }
}

/// Why a snapshot was taken.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    /// For recovery.
    Checkpoint,
    /// On request, while the job ran on.
    Savepoint,
    /// As the job was stopped.
    Stop,
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Checkpoint => "checkpoint",
            Self::Savepoint => "savepoint",
            Self::Stop => "stop snapshot",
        })
    }
}

/// A stateful [`Operator`] as it was when the snapshot was taken.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct StoredOperator {
    /// The id that its state is stored under.
    pub id: String,
    /// Where the id came from.
    pub id_form: IdForm,
    /// The name to display.
    pub name: String,
    /// The kind of its state.
    pub state_kind: String,
    /// Where the job created it.
    pub source_line: String,
    /// Its max parallelism.
    pub key_groups: u32,
    /// Hashes that tell it apart from other operators of its kind.
    #[serde(default, skip_serializing_if = "Marks::is_empty")]
    pub marks: Marks,
    /// The size of its enumerator's state.
    pub enumerator: Size,
    /// The size of each subtask's state.
    pub subtasks: Vec<Size>,
}

impl StoredOperator {
    pub(super) fn new(operator: &Operator) -> Self {
        Self {
            id: operator.id.clone(),
            id_form: operator.id_form,
            name: operator.name.clone(),
            state_kind: operator.stored_kind().to_owned(),
            source_line: operator.source_line.clone(),
            key_groups: operator.key_groups,
            marks: operator.marks.clone(),
            enumerator: Size::default(),
            subtasks: vec![Size::default(); operator.parallelism as usize],
        }
    }

    /// Its number of subtasks.
    pub fn parallelism(&self) -> u32 {
        self.subtasks.len() as u32
    }

    /// The size of all its state.
    pub fn size(&self) -> Size {
        self.subtasks.iter().copied().chain([self.enumerator]).sum()
    }

    pub(super) fn has_place_for(&self, record: &RecordHead) -> bool {
        record.subtask < self.parallelism()
            && (!matches!(record.kind, RecordKind::Block | RecordKind::Keyed)
                || record.group < self.key_groups)
    }

    pub(super) fn count(&mut self, record: &RecordHead, more: Size) {
        let size = match record.kind {
            RecordKind::Enumerator => &mut self.enumerator,
            _ => &mut self.subtasks[record.subtask as usize],
        };
        *size = [*size, more].into_iter().sum();
    }
}

/// An amount of state.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Size {
    /// Records of keyed state, empty ones included.
    pub blocks: u64,
    /// Keys that have state.
    pub keys: u64,
    /// Values without a key: items, broadcast state, enumerator state and batches in flight.
    pub values: u64,
    /// The stored bytes of all of these, whichever checkpoint wrote them.
    pub bytes: u64,
}

impl Size {
    /// Whether there is nothing but, at most, the watermarks of empty key groups.
    pub fn is_empty(&self) -> bool {
        self.keys == 0 && self.values == 0
    }
}

impl std::iter::Sum for Size {
    fn sum<I: Iterator<Item = Self>>(sizes: I) -> Self {
        sizes.fold(Self::default(), |a, b| Self {
            blocks: a.blocks.saturating_add(b.blocks),
            keys: a.keys.saturating_add(b.keys),
            values: a.values.saturating_add(b.values),
            bytes: a.bytes.saturating_add(b.bytes),
        })
    }
}

impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.is_empty() {
            return f.write_str("empty");
        }
        let counts = [(self.keys, "key"), (self.values, "value"), (self.bytes, "byte")];
        let present = counts.iter().filter(|(count, _)| *count > 0);
        let words =
            present.map(|(n, noun)| format!("{n} {noun}{}", if *n == 1 { "" } else { "s" }));
        f.write_str(&words.collect::<Vec<_>>().join(", "))
    }
}
