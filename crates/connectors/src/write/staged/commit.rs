//! The parts of one checkpoint, and how they become files.
//!
//! First each part is written, hidden if the store can rename. Then an empty *receipt* records
//! that, and then the parts are revealed. A restore that finds the receipt writes nothing again,
//! even if a consumer has taken the files away since.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use chainring_chain::Fallible;
use serde::{Deserialize, Serialize};

use super::Packing;
use super::log::{Place, SegmentReader, chunk_name};
use crate::message::{Cannot, printable};
use crate::store::Store;
use crate::write::fail_point;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct StagedCommit {
    /// An absolute path, or a URL.
    pub(super) output: PathBuf,
    /// What the names of its writer's hidden files start with.
    pub(super) prefix: String,
    /// Its place among that writer's commits.
    pub(super) number: u64,
    pub(super) files: FileForm,
    pub(super) parts: Vec<StagedPart>,
    /// Whether the writer has gone on with these parts.
    pub(super) is_unfinished: bool,
    /// The time folders that have committed parts and await their marker, with their ends.
    pub(super) unmarked: BTreeMap<String, i64>,
    /// Whether its receipt stays until a newer checkpoint is complete. All commits of a writer share
    /// this flag, since the final snapshot turns it off for those that were prepared earlier too.
    pub(super) keeps_receipt: Arc<AtomicBool>,
}

/// What all files of a writer have in common.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct FileForm {
    pub packing: Packing,
    pub extension: String,
    pub header: Vec<u8>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct StagedPart {
    /// With its folders, and without its extension.
    pub name: String,
    pub rows: u64,
    /// The chunk of its first segment.
    pub first_chunk: u64,
    pub last_segment: Place,
    pub time_folder: Option<TimeFolder>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct TimeFolder {
    /// How much of the part's name is the folder, with its `/`.
    pub length: usize,
    /// The last millisecond that belongs in it.
    pub end: i64,
}

impl StagedCommit {
    pub(super) fn receipt(&self) -> String {
        format!("{}{}.committed", self.prefix, self.number)
    }

    pub(super) fn keeps_receipt(&self) -> bool {
        self.keeps_receipt.load(Ordering::Relaxed)
    }

    /// A job that starts from a savepoint of this writer, with another output, leaves this file. It
    /// has committed the savepoint's parts here, while this writer may still be going on with them.
    pub(super) fn sharing_note(&self) -> String {
        format!("{}shared", self.prefix)
    }

    /// An unfinished part has its rows in its name, since a later snapshot has more of it.
    pub(super) fn name(&self, part: &StagedPart) -> String {
        match self.is_unfinished {
            true => format!("{}-{}{}", part.name, part.rows, self.files.extension),
            false => format!("{}{}", part.name, self.files.extension),
        }
    }

    /// How many of a part's rows are in files already, from this snapshot or from another.
    pub(super) fn published_rows(&self, part: &StagedPart, store: &mut dyn Store) -> Fallible<u64> {
        if store.exists(&self.name(part))? {
            return Ok(part.rows);
        }
        let rows = |name: &String| match name
            .strip_prefix(&part.name)?
            .strip_suffix(&self.files.extension)?
        {
            "" => Some(part.rows),
            end => end.strip_prefix('-')?.parse().ok(),
        };
        Ok(store.list(&part.name)?.iter().filter_map(rows).max().unwrap_or(0))
    }

    fn hidden_name(&self, index: usize) -> String {
        format!("{}{}-{index}.hidden", self.prefix, self.number)
    }

    pub(super) fn first_chunk(&self) -> Option<u64> {
        self.parts.iter().map(|part| part.first_chunk).min()
    }

    /// All that its parts may have segments in.
    pub(super) fn chunks(&self) -> impl Iterator<Item = String> {
        let end = self.parts.iter().map(|part| part.last_segment.chunk + 1).max().unwrap_or(0);
        (self.first_chunk().unwrap_or(0)..end).map(|number| chunk_name(&self.prefix, number))
    }

    pub(super) fn time_folders(&self) -> impl Iterator<Item = (String, i64)> {
        let of_parts = self.parts.iter().filter_map(|part| {
            part.time_folder.map(|folder| (part.name[..folder.length].to_owned(), folder.end))
        });
        of_parts.chain(self.unmarked.clone())
    }

    /// Writes the part at `index`, but for its first `published` rows. The inner error says which of
    /// its segments are missing.
    pub(super) fn write_part(
        &self,
        index: usize,
        published: u64,
        memory: usize,
        store: &mut dyn Store,
    ) -> Fallible<Result<(), String>> {
        let (part, FileForm { packing, header, .. }) = (&self.parts[index], &self.files);
        if published >= part.rows {
            return Ok(Ok(()));
        }
        fail_point("staged-before-part").cannot("commit to", store.path())?;
        let mut segments = match SegmentReader::open(
            &self.prefix,
            part.last_segment,
            part.rows - published,
            store,
        )? {
            Ok(segments) => segments,
            Err(missing) => return Ok(Err(missing)),
        };
        let name = self.name(part);
        let written = store.put_part(&name, &self.hidden_name(index), &mut |store, file| {
            packing.join(header, &mut std::iter::from_fn(|| segments.next(store)), memory, file)?;
            Ok(fail_point("staged-within-part")?)
        });
        written.map(Ok).map_err(|error| match error.is::<chainring_chain::Permanent>() {
            true => error,
            false => {
                format!("cannot commit {}: {error}", printable(store.path().join(name).display()))
                    .into()
            }
        })
    }

    /// Call it when all parts are written.
    pub(super) fn write_receipt(&self, store: &mut dyn Store) -> Fallible {
        store.sync()?;
        fail_point("staged-before-receipt").cannot("commit to", store.path())?;
        store.put(&self.receipt(), Vec::new()).and_then(|()| store.sync())
    }

    pub(super) fn reveal(&self, store: &mut dyn Store) -> Fallible {
        for (index, part) in self.parts.iter().enumerate() {
            fail_point("staged-before-reveal").cannot("commit to", store.path())?;
            store.reveal(&self.name(part), &self.hidden_name(index))?;
        }
        store.sync()?;
        fail_point("staged-after-commit").cannot("commit to", store.path())
    }
}
