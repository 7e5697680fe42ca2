//! Keyed state as copies of its files and a manifest, for a host that stores those itself.
//!
//! A manifest is an encoded [`Manifest`] and its XXH3-64. These bytes are in users' checkpoints, and
//! must never change.

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use crate::{DataFile, Descriptor, Error, KeyedState, PageFiles, Result, Schema, Spill, StoredRun};

/// How files make up one subtask's keyed state. These names are stored.
#[derive(Serialize, Deserialize)]
pub struct Manifest {
    /// How many key groups the operator has in all.
    pub key_groups: u32,
    first_group: u32,
    keys: Vec<u64>,
    watermark: i64,
    schema: Option<Schema>,
    files: Vec<Descriptor>,
    runs: Vec<StoredRun>,
}

fn damaged(file: impl Into<PathBuf>, reason: &str) -> Error {
    Error::Damaged { file: file.into(), reason: reason.into() }
}

impl Manifest {
    /// The encoded manifest of `state`, which is a part of so many `key_groups`.
    pub fn encode(state: &KeyedState, key_groups: u32) -> Vec<u8> {
        let manifest = Self {
            key_groups,
            first_group: state.first_group,
            keys: state.keys.clone(),
            watermark: state.watermark,
            schema: state.schema,
            files: state.files().iter().map(|file| file.seal()).collect(),
            runs: state.runs.iter().map(StoredRun::of).collect(),
        };
        let mut bytes = chainring_codec::to_vec(&manifest).expect("it has only numbers");
        bytes.extend(xxh3_64(&bytes).to_le_bytes());
        bytes
    }

    /// Checks and decodes one.
    pub fn decode(bytes: &[u8]) -> Result<Self> {
        let checked = bytes.split_last_chunk();
        let checked = checked.filter(|(bytes, sum)| xxh3_64(bytes) == u64::from_le_bytes(**sum));
        let manifest = checked.and_then(|(bytes, _)| chainring_codec::from_slice(bytes).ok());
        manifest.ok_or_else(|| damaged("the list of files", "it fails its checksum"))
    }

    /// The part of its state in `groups`, if it has any of them. Its files must be among `copies`.
    pub fn open(self, copies: &FileCopies, groups: &Range<u32>) -> Result<Option<KeyedState>> {
        let files = self.files.iter().map(|it| Ok((it.id, copies.checked(it)?)));
        let files: PageFiles = files.collect::<Result<_>>()?;
        let runs = self.runs.iter().map(|run| run.open(&files, missing)).collect::<Result<_>>()?;
        let Self { key_groups, first_group, keys, watermark, schema, .. } = self;
        Ok(KeyedState { first_group, keys, watermark, schema, runs }.within(groups, key_groups))
    }
}

fn missing(id: u64) -> Error {
    damaged(format!("{id:016x}"), "it is not in the checkpoint")
}

/// Files that come back from a host's storage, piece by piece. They keep their ids.
pub struct FileCopies {
    spill: Arc<Spill>,
    /// By id, with the name of the original.
    files: BTreeMap<u64, (Arc<DataFile>, PathBuf)>,
}

impl FileCopies {
    /// The copies go to `spill`.
    pub fn new(spill: Arc<Spill>) -> Self {
        Self { spill, files: BTreeMap::new() }
    }

    /// Begins the copy of a file, which messages call `name`.
    pub fn begin(&mut self, id: u64, name: PathBuf) {
        self.files.insert(id, (DataFile::create_as(id, &self.spill), name));
    }

    /// Adds its next piece.
    pub fn append(&self, id: u64, piece: &[u8]) -> Result {
        self.files.get(&id).ok_or_else(|| missing(id))?.0.append(piece).map(drop)
    }

    fn checked(&self, expected: &Descriptor) -> Result<Arc<DataFile>> {
        match self.files.get(&expected.id).ok_or_else(|| missing(expected.id))? {
            (file, _) if file.seal() == *expected => Ok(file.clone()),
            (_, name) => Err(damaged(name, "it fails its checksum")),
        }
    }
}
