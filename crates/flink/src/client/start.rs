//! Decides what a job starts from, as far as the embedded host's snapshots are concerned.
//!
//! Snapshots that Flink wrote are left to `Resumption.java`, which can read all of the cluster's
//! file systems.

use std::fs;
use std::path::{Path, PathBuf};

use chainring_checkpoint::{self as checkpoint, DirectoryStorage, OperatorState, Snapshot};
use chainring_plan::{Settings, keys};

use super::config::uri;
use crate::{Error, Result};

/// The prefix of the folders in which `Submission.java` keeps its note files.
const NOTES_PREFIX: &str = "_chainring-";

/// What a job starts from, unless its checkpoints on Flink have superseded that.
pub struct Start {
    /// The place of the snapshot that the user has asked for.
    pub(super) origin: Option<String>,
    /// Its identity, if it is the embedded host's, to tell which checkpoints descend from it.
    pub(super) origin_identity: Option<String>,
    /// A savepoint that Flink wrote, and restores itself.
    pub(super) savepoint: Option<String>,
    /// The state from a snapshot of the embedded host, by index in the graph.
    pub(super) states: Option<Vec<OperatorState>>,
}

impl Start {
    /// Chooses as the embedded host does. `read` gives the state at a location, if it is that host's.
    pub fn find<E: std::fmt::Display>(
        settings: &Settings,
        read: impl FnOnce(&str) -> std::result::Result<Option<Vec<OperatorState>>, E>,
    ) -> Result<Self> {
        let named = settings.get(&keys::RECOVERY_PATH);
        // Any other location is the cluster's to read, with its own keys.
        let local = named.as_ref().and_then(|location| checkpoint::local_path(location).ok());
        let own = local.and_then(|path| checkpoint::open(path).ok());
        let own = own.as_ref().map(|snapshot| &snapshot.metadata().header);
        let supersedes = |newest: &Snapshot| {
            named.is_none() || own.is_some_and(|it| newest.metadata().header.descends_from(it))
        };
        let location = match newest_embedded(settings)? {
            Some(newest) if supersedes(&newest) => settings.get(&keys::CHECKPOINT_DIR),
            _ => named.clone(),
        };
        let states = location.as_deref().map(read).transpose();
        let states = states.map_err(|error| Error(error.to_string()))?.flatten();
        let named = named.as_deref().map(uri);
        Ok(Self {
            origin: named.clone(),
            origin_identity: own.map(|header| header.identity.clone()),
            savepoint: named.filter(|_| states.is_none()),
            states,
        })
    }
}

fn local_directory(settings: &Settings) -> Option<PathBuf> {
    let path = checkpoint::local_path(settings.get(&keys::CHECKPOINT_DIR)?).ok();
    path.filter(|path| path.exists())
}

/// The newest checkpoint of the embedded host in the job's directory, which must not be in use.
fn newest_embedded(settings: &Settings) -> Result<Option<Snapshot>> {
    let Some(directory) = local_directory(settings).filter(|it| !has_run_on_flink(it)) else {
        return Ok(None);
    };
    let newest = match checkpoint::open(&directory) {
        Err(checkpoint::Error::NoSnapshot { .. }) => return Ok(None),
        newest => DirectoryStorage::open(&directory, 1).and(newest),
    };
    newest.map(Some).map_err(|error| Error(error.to_string()))
}

/// Refuses to run a job embedded whose newest state is Flink's, as it would repeat its output.
pub fn check_not_on_flink(settings: &Settings) -> Result {
    match local_directory(settings).filter(|it| has_run_on_flink(it)) {
        None => Ok(()),
        Some(directory) => Err(Error(format!(
            "the job in {directory:?} has run on Flink, whose checkpoints the embedded host cannot \
             read; add --flink to go on there, or use another checkpoint directory to start afresh"
        ))),
    }
}

/// Whether some submission has got as far as a checkpoint.
fn has_run_on_flink(directory: &Path) -> bool {
    children(directory, "").iter().any(|job| {
        let submissions = children(job, NOTES_PREFIX);
        let has_checkpoint =
            || children(job, "chk-").iter().any(|it| it.join("_metadata").exists());
        submissions.iter().any(|notes| !children(notes, "committed").is_empty() || has_checkpoint())
    })
}

fn children(folder: &Path, prefix: &str) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let wanted = entries.filter(|entry| entry.file_name().to_string_lossy().starts_with(prefix));
    wanted.map(|entry| entry.path()).collect()
}
