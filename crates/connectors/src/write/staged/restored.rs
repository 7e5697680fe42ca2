//! Commits the parts of a restored snapshot, which may be committed already, wholly or in part.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use chainring_chain::{Fallible, Subtask, notice};

use super::StagedCommit;
use super::parts::buffer_limit;
use crate::message::printable;
use crate::store::{self, Store};
use crate::write::names::{refuse_loss, waiver_of};

pub struct Restored {
    /// Where the sink writes now, which may not be where the parts were staged.
    output: Option<PathBuf>,
    subtask: Subtask,
    /// The hidden files of the commits, by their output. Other subtasks need the same chunks until
    /// they have all started, and another restore needs the receipts until a checkpoint is complete.
    spent: BTreeMap<PathBuf, Vec<String>>,
}

impl Restored {
    pub fn new(output: Option<&Path>, subtask: &Subtask) -> Self {
        Self {
            output: output.map(Path::to_owned),
            subtask: subtask.clone(),
            spent: BTreeMap::new(),
        }
    }

    /// Returns whether the parts are in the sink's present output.
    pub fn commit(&mut self, commit: &StagedCommit) -> Fallible<bool> {
        let store = &mut *self.find(commit)?;
        let is_own_output = self.output.as_deref() == Some(store.path());
        if commit.parts.is_empty() {
            return Ok(is_own_output);
        }
        // The output itself may be gone, and with it any place for a note or a receipt.
        let (is_there, mut spent) = (!store.has_vanished(), vec![commit.receipt()]);
        if is_own_output {
            spent.extend(commit.chunks());
        } else if is_there && commit.is_unfinished {
            store.put(&commit.sharing_note(), Vec::new()).and_then(|()| store.sync())?;
        }
        if !store.exists(&commit.receipt())? {
            for index in 0..commit.parts.len() {
                spent.extend(self.write_part(commit, index, store)?);
            }
            if is_there {
                commit.write_receipt(store)?;
            }
        }
        commit.reveal(store)?;
        self.spent.entry(store.path().to_owned()).or_default().extend(spent);
        Ok(is_own_output)
    }

    pub fn prepared(&mut self) -> Fallible {
        if self.subtask.checkpointing { Ok(()) } else { self.checkpoint_complete() }
    }

    pub fn checkpoint_complete(&mut self) -> Fallible {
        while let Some((output, spent)) = self.spent.pop_first() {
            store::open(&output, &self.subtask)?.remove(&spent)?;
        }
        Ok(())
    }

    /// Follows an output that has been moved or copied.
    fn find(&self, commit: &StagedCommit) -> Fallible<Box<dyn Store>> {
        if let Some(output) = self.output.as_ref().filter(|now| **now != commit.output) {
            let mut moved = store::open(output, &self.subtask)?;
            for trace in commit.chunks().take(1).chain([commit.receipt()]) {
                if moved.exists(&trace)? {
                    return Ok(moved);
                }
            }
            if let Some(part) = commit.parts.first()
                && commit.published_rows(part, &mut *moved)? > 0
            {
                return Ok(moved);
            }
        }
        store::open(&commit.output, &self.subtask)
    }

    /// Writes a part unless it is there. If it is lost, it gives the file by which the user has
    /// accepted that.
    fn write_part(
        &self,
        commit: &StagedCommit,
        index: usize,
        store: &mut dyn Store,
    ) -> Fallible<Option<String>> {
        let part = &commit.parts[index];
        let (name, published) = (commit.name(part), commit.published_rows(part, store)?);
        if published < part.rows {
            store.abort_part(&name);
        }
        let written = commit.write_part(index, published, buffer_limit(&self.subtask), store)?;
        let Err(missing) = written else { return Ok(None) };
        // A fenced process may have committed it meanwhile.
        if commit.published_rows(part, store)? >= part.rows {
            return Ok(None);
        }
        let name = printable(&name);
        if !commit.keeps_receipt() {
            notice::warn(format_args!("{name} is gone, and is taken to have been committed"));
            return Ok(None);
        }
        let waiver = waiver_of(&commit.prefix);
        let output =
            &mut *store::open(self.output.as_deref().unwrap_or(store.path()), &self.subtask)?;
        if !output.exists(&waiver)? {
            let loss = format!(
                "{missing}, and nothing shows that {name} was committed. Put it back, or give the \
                 directory that it is in now as the output"
            );
            return Err(refuse_loss(&loss, &output.path().join(waiver)));
        }
        notice::warn(format_args!("the job goes on without {name}, as it was told to"));
        Ok(Some(waiver))
    }
}
