//! Finds a source's splits and deals them to subtasks, as bytes that any host can carry.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use chainring_codec::RoundTrips;
use serde::{Deserialize, Serialize};

use super::{Discovery, Found, Source, SplitId};
use crate::halt::catch_panic;
use crate::state::{CHECKED_BYTES, Encoded, encode_checked, load_all};
use crate::{Fallible, NO_TIME, Permanent};

/// Makes a source's enumerator, from its stored state if there is one, and the fields that may be
/// dropped from that.
pub type EnumeratorFactory =
    Arc<dyn Fn(Option<&[u8]>, &[String]) -> Fallible<Box<dyn Enumerator>> + Send + Sync>;

/// The one place in a job that looks for a source's splits.
pub trait Enumerator: Send {
    /// Looks once. It may block. See [`Discovery::restored_from`].
    fn discover(
        &mut self,
        parallelism: usize,
        restored_from: Option<SystemTime>,
    ) -> Fallible<Discovered>;
}

/// The outcome of one look.
pub struct Discovered {
    /// The new splits of each subtask.
    pub splits: Vec<Vec<Vec<u8>>>,
    /// What to store with any checkpoint that the subtasks take after getting them.
    pub state: Encoded,
    /// When to look again, or none if these were the last.
    pub again: Option<Duration>,
}

/// Looks again and again until `report`, which also waits out each pause, answers false.
pub fn keep_looking(
    factory: &EnumeratorFactory,
    state: Option<&[u8]>,
    mut restored_from: Option<SystemTime>,
    droppable_fields: &[String],
    parallelism: usize,
    mut report: impl FnMut(Discovered) -> Fallible<bool>,
) -> Fallible {
    // Users' serde code runs here too, and a thread that died of it would be waited for in vain.
    catch_panic(|| {
        let mut enumerator = factory(state, droppable_fields)?;
        while report(enumerator.discover(parallelism, restored_from.take())?)? {}
        Ok(())
    })
    .flatten()
}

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
