//! The second phase: making a hidden part file visible.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use chainring_chain::Fallible;
use serde::{Deserialize, Serialize};

use crate::message::Cannot;
use crate::store::sync_directory;
use crate::write::fail_point;

/// The durable start of a part file, as a checkpoint stores it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PartCommit {
    /// Absolute, so that a restore from elsewhere, or with another output, finds the file.
    pub(super) directory: PathBuf,
    pub(super) hidden: String,
    /// Relative to `directory`.
    pub(super) visible: PathBuf,
    pub(super) length: u64,
    /// Whether its commit leaves a [receipt](super::receipts). All parts of a writer share this
    /// flag, since the final snapshot turns it off for parts that were prepared earlier too.
    #[serde(default)]
    pub(super) with_receipt: Arc<AtomicBool>,
}

/// What has become of a part.
pub(super) enum CommitOutcome {
    Committed,
    /// It is under neither name, and has no receipt.
    Gone,
    /// It lacks some of what was written.
    Short {
        path: PathBuf,
        found: u64,
    },
}

impl PartCommit {
    pub(super) fn hidden_path(&self) -> PathBuf {
        self.directory.join(&self.hidden)
    }

    /// Where a restore moves it before cutting it. A fenced process may still be running, and opens
    /// the hidden name for each append.
    fn claimed_path(&self) -> PathBuf {
        self.directory.join(format!("{}.claimed", self.hidden))
    }

    fn visible_path(&self) -> PathBuf {
        self.directory.join(&self.visible)
    }

    /// The name includes the length, since a restore from an earlier snapshot commits less of the
    /// part.
    pub(super) fn receipt_path(&self) -> PathBuf {
        self.directory.join(format!("{}.{}.committed", self.hidden, self.length))
    }

    pub(super) fn expects_receipt(&self) -> bool {
        self.with_receipt.load(Ordering::Relaxed)
    }

    pub(super) fn has_trace(&self) -> bool {
        let paths =
            [self.hidden_path(), self.claimed_path(), self.visible_path(), self.receipt_path()];
        paths.iter().any(|it| it.exists())
    }

    /// Cuts the file to `length` and renames it. After a crash at any step, it can be called again.
    /// `is_own` says that the caller has written it.
    pub(super) fn publish(&self, is_own: bool, with_receipt: bool) -> Fallible<CommitOutcome> {
        self.try_publish(is_own, with_receipt).cannot("commit", &self.hidden_path())
    }

    /// Gives the path that the file has now, if it is still hidden.
    fn claim(&self) -> io::Result<PathBuf> {
        let (hidden, claimed) = (self.hidden_path(), self.claimed_path());
        match length_of(&hidden)? {
            None => return Ok(claimed),
            Some(found) if found < self.length => return Ok(hidden),
            Some(_) => {}
        }
        // Its writer may be committing it just now.
        match fs::rename(&hidden, &claimed) {
            Err(error) if error.kind() != io::ErrorKind::NotFound => Err(error),
            _ => Ok(claimed),
        }
    }

    fn try_publish(&self, is_own: bool, with_receipt: bool) -> io::Result<CommitOutcome> {
        fail_point("file-sink-before-commit")?;
        let hidden = if is_own { self.hidden_path() } else { self.claim()? };
        let visible = self.visible_path();
        match (length_of(&hidden)?, length_of(&visible)?) {
            (Some(found), _) if found < self.length => {
                return Ok(CommitOutcome::Short { path: hidden, found });
            }
            (Some(found), _) => {
                self.cut(&hidden, found)?;
                fs::create_dir_all(visible.parent().unwrap_or(&self.directory))?;
                fail_point("file-sink-before-rename")?;
                fs::rename(&hidden, &visible)?;
                fail_point("file-sink-after-rename")?;
            }
            // Renamed before, but perhaps not yet durably.
            (None, Some(found)) if found >= self.length => {}
            _ if self.receipt_path().try_exists()? => return Ok(CommitOutcome::Committed),
            (None, Some(found)) => return Ok(CommitOutcome::Short { path: visible, found }),
            (None, None) => return Ok(CommitOutcome::Gone),
        }
        if with_receipt {
            File::create(self.receipt_path())?;
        }
        let folders = visible.ancestors().skip(1);
        folders.take(self.visible.components().count()).try_for_each(sync_directory)?;
        fail_point("file-sink-after-commit").map(|()| CommitOutcome::Committed)
    }

    /// Drops what was written after the checkpoint.
    fn cut(&self, path: &Path, found: u64) -> io::Result<()> {
        let file = File::options().write(true).open(path)?;
        if found > self.length {
            file.set_len(self.length)?;
        }
        // Also if the length is right: an earlier call may have crashed just after cutting it.
        file.sync_all()
    }
}

fn length_of(path: &Path) -> io::Result<Option<u64>> {
    match path.metadata() {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        found => Ok(Some(found?.len())),
    }
}
