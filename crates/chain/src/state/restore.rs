//! Reads an operator's state back from a snapshot.

use std::ops::{Range, RangeInclusive};

use chainring_store::SubtaskState;

use super::Layout;
use super::loader::load_all;
use crate::{Data, Fallible, NO_TIME, Permanent};

/// One subtask's share of an operator's stored state. It is empty if there was none.
pub struct Restored {
    pub(crate) state: Option<SubtaskState>,
    /// The operator's name, for messages.
    pub(crate) operator: String,
    pub(crate) key_groups: u32,
    pub(crate) owned_groups: Range<u32>,
}

impl Restored {
    /// All of an operator's state, for reading it outside a job.
    pub fn whole(state: SubtaskState, operator: &str, key_groups: u32) -> Self {
        Self {
            state: Some(state),
            operator: operator.into(),
            key_groups,
            owned_groups: 0..key_groups,
        }
    }

    /// Whether the snapshot had this operator.
    pub fn exists(&self) -> bool {
        self.state.is_some()
    }

    /// Whether it was stored at another parallelism.
    pub fn is_rescaled(&self) -> bool {
        self.state.as_ref().is_some_and(|state| state.rescaled)
    }

    /// Decodes the list state.
    pub fn items<I: Data>(&self) -> Fallible<Vec<I>> {
        let Some(state) = &self.state else { return Ok(Vec::new()) };
        match &state.originals.items[..] {
            [] => {
                let stored = state.items.iter().map(Vec::as_slice);
                load_all(stored, &self.operator, &state.droppable_fields)
            }
            originals => Ok(originals.iter().map(|it| it.get::<I>().clone()).collect()),
        }
    }

    /// Decodes the state that is the same in all subtasks.
    pub fn broadcast<B: Data>(&self) -> Fallible<Option<B>> {
        let Some(state) = &self.state else { return Ok(None) };
        match &state.originals.broadcast {
            None => {
                let stored = state.broadcast.as_deref();
                Ok(load_all(stored, &self.operator, &state.droppable_fields)?.pop())
            }
            Some(original) => Ok(Some(original.get::<B>().clone())),
        }
    }

    /// Gives the layout that keyed state was stored with, and refuses one that `layout` would misread.
    pub fn layout(&self, layout: Option<Layout>) -> Fallible<Option<Layout>> {
        let Some(layout) = layout else { return Ok(None) };
        let Some(stored) = self.broadcast::<Layout>()? else { return Ok(None) };
        let (before, now) = (stored.description(), layout.description());
        if before == now {
            return Ok(Some(stored));
        }
        let why = format!(
            "its state is that of {before}, and it now has {now}; to start it afresh, give it a \
             new uid and set execution.state-recovery.ignore-unclaimed-state=true"
        );
        Err(Permanent::new(why).into())
    }

    /// The lowest and the highest watermark that its keyed state was stored at.
    pub fn watermarks(&self) -> RangeInclusive<i64> {
        let of_runs = self.state.iter().flat_map(|it| &it.keyed).map(|part| part.watermark);
        let of_blocks = self.state.iter().flat_map(|it| &it.blocks).map(|block| block.watermark);
        let all = of_runs.chain(of_blocks);
        all.clone().min().unwrap_or(NO_TIME)..=all.max().unwrap_or(NO_TIME)
    }
}
