//! Where a snapshot keeps the files of keyed state.
//!
//! A savepoint has them all inside its own file. A checkpoint puts them in the `shared` folder of its
//! directory, where later checkpoints name them instead of writing them again.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use chainring_store::{DataFile, Descriptor, Source};
use serde::{Deserialize, Serialize};

use crate::Error;

/// Files of keyed state by id, as the process that stored them has them.
pub type HeldFiles = BTreeMap<u64, Arc<DataFile>>;

/// Where a file of keyed state lies. These names are stored.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct StoredFile {
    /// Which it is.
    #[serde(flatten)]
    pub file: Descriptor,
    /// The name of the shared file that it is in. None if it is in the snapshot's own.
    pub shared: Option<String>,
    /// Where in that it begins.
    pub offset: u64,
}

/// The `shared` folder of a checkpoint directory, to read from.
pub(crate) trait SharedFiles: Send + Sync {
    /// The file of this name, which must have at least so many bytes.
    fn open(&self, name: &str, bytes: u64) -> Result<Arc<dyn Source>, Error>;
}

/// The id of the checkpoint that wrote the shared file of this name. None if it is not one of ours.
pub(crate) fn writer_of(name: &str) -> Option<u64> {
    let (checkpoint, file) = name.strip_suffix(".state")?.split_once('-')?;
    let (checkpoint, file) = (checkpoint.parse().ok()?, u64::from_str_radix(file, 16).ok()?);
    (shared_name(checkpoint, file) == name).then_some(checkpoint)
}

fn shared_name(checkpoint: u64, first_file: u64) -> String {
    format!("{checkpoint}-{first_file:016x}.state")
}

/// The contents of one shared file: files of keyed state, one after another.
pub struct Pack {
    name: String,
    files: Vec<Arc<DataFile>>,
    bytes: u64,
    abandoned: Arc<AtomicBool>,
}

impl Pack {
    pub(super) fn new(checkpoint: u64, first: &DataFile, abandoned: Arc<AtomicBool>) -> Self {
        Self { name: shared_name(checkpoint, first.id()), files: Vec::new(), bytes: 0, abandoned }
    }

    pub(super) fn add(&mut self, file: Arc<DataFile>) -> StoredFile {
        let stored =
            StoredFile { file: file.seal(), shared: Some(self.name.clone()), offset: self.bytes };
        self.bytes += stored.file.bytes;
        self.files.push(file);
        stored
    }

    /// Its name in the `shared` folder, which no other file has had.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Its length.
    pub fn bytes(&self) -> u64 {
        self.bytes
    }

    /// Gives `take` its bytes, piece by piece. It fails if they are damaged, or no longer wanted.
    pub fn copy(&self, mut take: impl FnMut(&[u8]) -> Result<(), Error>) -> Result<(), Error> {
        self.files.iter().try_for_each(|file| copy(file, &self.abandoned, &mut take))
    }
}

pub(super) fn copy(
    file: &DataFile,
    abandoned: &AtomicBool,
    take: &mut dyn FnMut(&[u8]) -> Result<(), Error>,
) -> Result<(), Error> {
    file.copy(|piece| if abandoned.load(Relaxed) { Err(Error::Abandoned) } else { take(piece) })
}
