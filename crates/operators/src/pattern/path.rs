//! Which events a match has taken so far.

use std::ops::Range;

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use super::gaps::Gaps;

/// A match, whole or partial. Its stored form is fixed for ever.
///
/// Its events have *positions* from 0. One without gaps takes no memory for each of them.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Path {
    /// The number of its first event.
    pub(super) first: u64,
    /// The time of that.
    pub(super) started: i64,
    /// How many events each step has, up to the one that it has reached.
    pub(super) counts: SmallVec<[u32; 4]>,
    #[serde(default)]
    pub(super) gaps: Gaps,
    /// Whether it has passed over an event for the step that it has reached. It then cannot leave
    /// that step without taking one, as another path has left it already.
    #[serde(default)]
    pub(super) is_waiting: bool,
    /// Whether the greedy step before the one that it has reached was ended by its `until`.
    #[serde(default)]
    pub(super) is_released: bool,
}

impl Path {
    /// One that would start with this event.
    pub(super) fn starting(first: u64, started: i64) -> Self {
        Self { first, started, counts: [0].into_iter().collect(), ..Self::default() }
    }

    /// The positions of the events of a step, or of all.
    pub fn positions(&self, step: Option<usize>) -> Range<u32> {
        let after = |steps| self.counts.iter().take(steps).sum::<u32>();
        step.map_or_else(|| 0..after(usize::MAX), |step| after(step)..after(step + 1))
    }

    /// The number of the event at a position.
    pub fn event(&self, position: u32) -> u64 {
        let (at, number) = self.gaps.last_by(position).unwrap_or((0, self.first));
        number + u64::from(position - at)
    }

    /// The numbers of the events of a step, or of all.
    pub fn events(
        &self,
        step: Option<usize>,
    ) -> impl DoubleEndedIterator<Item = u64> + ExactSizeIterator {
        self.positions(step).map(|position| self.event(position))
    }

    /// A copy with one more event in `step`, and none in later steps.
    pub fn with(&self, step: usize, event: u64) -> Self {
        let mut longer = self.clone();
        longer.counts.resize(step + 1, 0);
        let position = longer.positions(None).end;
        if longer.event(position) != event {
            longer.gaps.push((position, event));
        }
        longer.counts[step] += 1;
        (longer.is_waiting, longer.is_released) = (false, false);
        longer
    }

    /// A copy that passes over the event at hand.
    pub(super) fn waiting(&self) -> Self {
        Self { is_waiting: true, ..self.clone() }
    }

    /// What tells its events from those of another path, whatever step each has reached.
    pub(super) fn identity(&self) -> impl Ord {
        let steps = self.counts.iter().rposition(|count| *count > 0).map_or(0, |last| last + 1);
        (self.first, &self.gaps, &self.counts[..steps])
    }
}
