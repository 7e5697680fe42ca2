//! Commits parts, and makes sure at a restore that none has been lost.
//!
//! A part that a snapshot lists may be under neither of its names, because whoever consumes the
//! output has taken it, or because it was removed before its commit. To tell these apart, a commit
//! leaves a *receipt*: an empty hidden file, which stays until a newer checkpoint is complete.
//!
//! A job's last snapshot asks for none, as nothing would remove them. Its commits follow at once.

use std::path::{Path, PathBuf};

use chainring_chain::{Fallible, notice};

use super::commit::{CommitOutcome, PartCommit};
use crate::message::{Cannot, printable};
use crate::store::remove_if_present;
use crate::write::names::{refuse_loss, waiver_of};

#[derive(Default)]
pub struct Committer {
    /// Where the sink writes now, which may not be where a restored part was written.
    directory: Option<PathBuf>,
    checkpointing: bool,
    /// Files that a restore from the newest checkpoint would look for.
    needed: Vec<PathBuf>,
    /// Files that are of no use once the snapshot in progress is complete.
    expiring: Vec<PathBuf>,
}

impl Committer {
    pub fn new(directory: &Path, checkpointing: bool) -> Self {
        Self { directory: Some(directory.to_owned()), checkpointing, ..Self::default() }
    }

    /// `is_own` says that this writer has prepared the part, and so that it is not committed yet.
    pub fn commit(&mut self, part: PartCommit, is_own: bool) -> Fallible {
        let part = self.find(part);
        let with_receipt = part.expects_receipt() && self.checkpointing;
        if with_receipt {
            self.needed.push(part.receipt_path());
        }
        let hidden = printable(part.hidden_path().display());
        let loss = match part.publish(is_own, with_receipt)? {
            CommitOutcome::Committed => return Ok(()),
            CommitOutcome::Gone if is_own => {
                return Err(format!("cannot commit {hidden}: something has removed it").into());
            }
            CommitOutcome::Gone if !part.expects_receipt() => {
                notice::warn(format_args!("{hidden} is gone, and is taken to have been committed"));
                return Ok(());
            }
            CommitOutcome::Gone => format!(
                "{hidden} is gone, and nothing shows that it was committed. Put it back, or give \
                 the directory that it is in now as the output"
            ),
            CommitOutcome::Short { path, found } => format!(
                "{} has {found} bytes, but {} were written. If a start from an earlier snapshot \
                 has cut it, go on from that one",
                printable(path.display()),
                part.length
            ),
        };
        self.go_on_without(&part, &loss)
    }

    pub fn prepared(&mut self) {
        self.expiring.append(&mut self.needed);
    }

    pub fn checkpoint_complete(&mut self) -> Fallible {
        self.expiring
            .drain(..)
            .try_for_each(|path| remove_if_present(&path).cannot("remove", &path))
    }

    /// Follows an output directory that has been moved or copied.
    fn find(&self, part: PartCommit) -> PartCommit {
        let directory = self.directory.clone().filter(|now| *now != part.directory);
        let moved = directory.map(|directory| PartCommit { directory, ..part.clone() });
        moved.filter(PartCommit::has_trace).unwrap_or(part)
    }

    /// Fails with the loss, unless the user has accepted it by creating the file that the error
    /// names.
    fn go_on_without(&mut self, part: &PartCommit, loss: &str) -> Fallible {
        let waiver =
            self.directory.as_ref().unwrap_or(&part.directory).join(waiver_of(&part.hidden));
        if !waiver.try_exists().cannot("look for", &waiver)? {
            return Err(refuse_loss(loss, &waiver));
        }
        let name = printable(part.visible.display());
        notice::warn(format_args!("the job goes on without what {name} lacks, as it was told to"));
        self.needed.push(waiver);
        Ok(())
    }
}
