//! Finds a pattern in one key's events, as Flink's CEP does.
//!
//! The [`Matcher`] knows events only by their numbers, which count from 0 in order of time. Whoever
//! calls it keeps the events and decides the conditions: SQL's `MATCH_RECOGNIZE`, or [`Matching`] for
//! users' own types.

mod found;
mod gaps;
mod logic;
mod matcher;
mod path;

pub use found::Match;
pub use logic::{Condition, Definition, Matching};
pub use matcher::{Paths, Test};
pub use path::Path;

/// A sequence of steps, of which at least one needs an event.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Matcher {
    /// In order.
    pub steps: Vec<Step>,
    /// A match's last event is less than so many milliseconds after its first.
    pub within: Option<i64>,
    /// Where the search goes on after a match.
    pub skip: Skip,
    /// Whether it is an error if `skip` would not move the search on, as in SQL.
    pub must_skip: bool,
    /// The most partial matches of one key.
    pub limit: usize,
}

/// Some events that meet one condition, or that must not come.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Step {
    /// How it follows the step before.
    pub link: Link,
    /// How its events follow each other.
    pub inner: Contiguity,
    /// The fewest events.
    pub min: u32,
    /// The most.
    pub max: u32,
    /// Whether it may also have none.
    pub is_optional: bool,
    /// An event that meets its condition never goes to a later step. There is no backtracking.
    pub is_greedy: bool,
    /// Whether a second condition ends it.
    pub has_until: bool,
}

impl Step {
    /// Exactly one event, or none if it is a negation.
    pub fn new(link: Link) -> Self {
        let (inner, min, max) = (Contiguity::Relaxed, 1, 1);
        Self { link, inner, min, max, is_optional: false, is_greedy: false, has_until: false }
    }

    /// Whether it takes no events.
    pub fn is_negation(&self) -> bool {
        !matches!(self.link, Link::Then(_))
    }

    /// Whether a match may go on to the next step, with so many events in this one.
    fn is_satisfied_by(&self, count: u32) -> bool {
        count >= self.min || count == 0 && self.is_optional
    }
}

/// How a step follows the one before.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Link {
    /// With its first event.
    Then(Contiguity),
    /// The very next event must not meet its condition.
    NotNext,
    /// No event may, until the next step has begun. As the last step, until the time is up.
    NotFollowedBy,
}

/// What may come between two events of a match.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Contiguity {
    /// Nothing.
    Strict,
    /// Events that do not meet the condition.
    Relaxed,
    /// Any events, so that each choice is a match of its own.
    Any,
}

/// The first event at which the next match may start.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Skip {
    /// Any: every match counts.
    Nothing,
    /// The one after the match's first.
    ToNext,
    /// The one after its last.
    PastLast,
    /// The first of this step.
    ToFirst(usize),
    /// The last of this step.
    ToLast(usize),
}
