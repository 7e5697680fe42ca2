//! Finds a pattern in one key's events, as Flink's CEP does with strict contiguity.
//!
//! It knows events only by their numbers, which count from 0 in order of time. Whoever calls it keeps
//! the events, and decides the conditions.

use std::ops::Range;

use chainring_chain::{Fallible, Permanent};
use serde::{Deserialize, Serialize};

/// The most partial matches of one key.
const MAX_PARTIAL_MATCHES: usize = 100_000;

/// A sequence of steps. It must not match an empty one.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Pattern {
    /// In order.
    pub steps: Vec<Step>,
    /// A match's last event is less than so many milliseconds after its first.
    pub within: Option<i64>,
    /// Where the search goes on after a match.
    pub skip: Skip,
}

/// Some events in a row that meet one condition.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Step {
    /// The fewest.
    pub min: u32,
    /// The most.
    pub max: u32,
    /// An event that meets its condition never goes to a later step. There is no backtracking.
    pub is_greedy: bool,
}

/// The first event at which the next match may start.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Skip {
    /// The match's second.
    ToNext,
    /// The one after its last.
    PastLast,
    /// The first of this step.
    ToFirst(usize),
    /// The last of this step.
    ToLast(usize),
}

/// A match, whole or partial. Its stored form is fixed for ever.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Match {
    first: u64,
    started: i64,
    /// How many events each step has, up to the one that it has reached.
    counts: Vec<u32>,
}

impl Match {
    /// The events of a step, or all.
    pub fn events(&self, step: Option<usize>) -> Range<u64> {
        let after = |steps| {
            self.first + self.counts.iter().take(steps).map(|it| u64::from(*it)).sum::<u64>()
        };
        step.map_or(self.first..after(usize::MAX), |step| after(step)..after(step + 1))
    }
}

/// The search in one key's events. Both lists are in order of their first events.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Matches {
    partial: Vec<Match>,
    /// Those that wait for a partial match which started before them.
    whole: Vec<Match>,
    events: u64,
}

impl Matches {
    /// The number that the next event gets.
    pub fn next_event(&self) -> u64 {
        self.events
    }

    /// No event before this is needed any more.
    pub fn first_event(&self) -> u64 {
        self.partial
            .first()
            .into_iter()
            .chain(self.whole.first())
            .map(|it| it.first)
            .min()
            .unwrap_or(self.events)
    }
}

impl Pattern {
    /// Takes the next event. `holds` says whether it meets a step's condition, given a match in
    /// which it is that step's last.
    pub fn take(
        &self,
        matches: &mut Matches,
        time: i64,
        mut holds: impl FnMut(usize, &Match) -> Fallible<bool>,
    ) -> Fallible {
        let fresh = Match { first: matches.events, started: time, counts: vec![0] };
        matches.events += 1;
        for mut candidate in std::mem::take(&mut matches.partial).into_iter().chain([fresh]) {
            for (index, step) in self.steps.iter().enumerate().skip(candidate.counts.len() - 1) {
                candidate.counts.resize(index + 1, 0);
                let had = candidate.counts[index];
                candidate.counts[index] += 1;
                let is_met = (had < step.max || step.is_greedy) && holds(index, &candidate)?;
                if is_met && had < step.max {
                    self.keep(matches, &candidate);
                }
                if had < step.min || is_met && step.is_greedy {
                    break;
                }
                candidate.counts[index] = had;
            }
        }
        if matches.partial.len() > MAX_PARTIAL_MATCHES {
            let why = format!(
                "one key has over {MAX_PARTIAL_MATCHES} partial matches; bound the pattern in time or in length"
            );
            return Err(Permanent::new(why).into());
        }
        Ok(())
    }

    fn keep(&self, matches: &mut Matches, found: &Match) {
        let index = found.counts.len() - 1;
        let (step, count, later) =
            (self.steps[index], found.counts[index], &self.steps[index + 1..]);
        if count >= step.min && later.iter().all(|step| step.min == 0) {
            matches
                .whole
                .insert(matches.whole.partition_point(|it| it.first <= found.first), found.clone());
        }
        if count < step.max || !later.is_empty() {
            matches.partial.push(found.clone());
        }
    }

    /// When the oldest partial match runs out of time.
    pub fn next_timeout(&self, matches: &Matches) -> Option<i64> {
        Some(matches.partial.first()?.started.saturating_add(self.within?))
    }

    /// Drops the partial matches that an event of this time is too late for.
    pub fn time_out(&self, matches: &mut Matches, time: i64) {
        let Some(within) = self.within else { return };
        matches.partial.drain(
            ..matches.partial.partition_point(|it| it.started.saturating_add(within) <= time),
        );
    }

    /// Takes out the next match that nothing can displace, and drops those that it displaces.
    pub fn next_match(&self, matches: &mut Matches) -> Fallible<Option<Match>> {
        let Some(found) =
            matches.whole.first().filter(|it| it.first == matches.first_event()).cloned()
        else {
            return Ok(None);
        };
        let resumed = match self.skip {
            Skip::ToNext => Some(found.first + 1),
            Skip::PastLast => Some(found.events(None).end),
            Skip::ToFirst(step) => found.events(Some(step)).next(),
            Skip::ToLast(step) => found.events(Some(step)).next_back(),
        };
        let resumed = resumed.filter(|event| *event > found.first).ok_or_else(|| {
            Permanent::new("the search cannot go on after a match: the variable to skip to has no row, or has its first")
        })?;
        for list in [&mut matches.partial, &mut matches.whole] {
            list.drain(..list.partition_point(|it| it.first < resumed));
        }
        Ok(Some(found))
    }
}
