//! Finds a source's splits and deals them to subtasks, as bytes that any host can carry.

use std::sync::Arc;
use std::time::SystemTime;

use chainring_chain::source::{Discovered, Enumerator, EnumeratorFactory};
use chainring_chain::state::{CHECKED_BYTES, encode_checked, load_all};
use chainring_chain::{Fallible, NO_TIME, Permanent, catch_panic};
use chainring_codec::RoundTrips;
use serde::{Deserialize, Serialize};

use super::{Discovery, Found, Source, SplitId};

/// A split as it is sent and stored.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Stored<S> {
    /// Its place in the order of discovery.
    pub number: usize,
    pub watermark: Option<i64>,
    pub split: S,
    /// Whether it is news of the split with this number.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub revises: bool,
}

impl<S> Stored<S> {
    pub fn at(number: usize, watermark: i64, split: S) -> Self {
        let watermark = Some(watermark).filter(|time| *time != NO_TIME);
        Self { number, watermark, split, revises: false }
    }
}

#[derive(Clone, Default, Serialize, Deserialize)]
struct State<Seen> {
    seen: Seen,
    dealt: usize,
    complete: bool,
}

struct Typed<S: Source> {
    source: Arc<S>,
    state: State<S::Seen>,
    checks: RoundTrips,
}

/// The enumerator of `source`.
pub fn enumerator_of<S: Source>(source: Arc<S>) -> EnumeratorFactory {
    Arc::new(move |stored, droppable_fields| {
        let state = load_all(stored, source.name(), droppable_fields)?.pop().unwrap_or_default();
        Ok(Box::new(Typed { source: source.clone(), state, checks: RoundTrips::default() }))
    })
}

impl<S: Source> Enumerator for Typed<S> {
    fn discover(
        &mut self,
        parallelism: usize,
        restored_from: Option<SystemTime>,
    ) -> Fallible<Discovered> {
        let state = &mut self.state;
        let (mut found, mut again) = (Discovery::after(state.dealt, parallelism), None);
        if let Some(time) = restored_from {
            found = found.restored(time);
        }
        if !state.complete || self.source.reopens() {
            found.was_complete = std::mem::take(&mut state.complete);
            match catch_panic(|| self.source.discover(&mut state.seen, &mut found)).flatten()? {
                Found::All => state.complete = true,
                Found::SoFar(pause) => again = Some(pause),
            }
        }
        let (mut splits, (added, revisions)) = (vec![Vec::new(); parallelism], found.into_parts());
        // A split reaches its reader as bytes, so no job can run with one that changes on the way.
        self.checks.check_next(usize::MAX);
        let mut encode = |number, split, revises| {
            let stored = Stored { number, watermark: None, split, revises };
            encode_checked(&stored, &mut self.checks).map_err(Permanent::new)
        };
        for split in added {
            splits[state.dealt % parallelism].push(encode(state.dealt, split, false)?);
            state.dealt += 1;
        }
        for (SplitId(number), split) in revisions {
            // A rescale may have moved the split to any subtask.
            let revision = encode(number, split, true)?;
            splits.iter_mut().for_each(|own| own.push(revision.clone()));
        }
        self.checks.check_next(CHECKED_BYTES);
        Ok(Discovered { splits, state: encode_checked(state, &mut self.checks), again })
    }
}
