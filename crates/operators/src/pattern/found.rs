//! A match as users see it.

use std::collections::VecDeque;
use std::fmt;
use std::ops::Index;

use super::Path;

/// The events that some match of a key has, each after its number.
pub(super) type Events<T> = VecDeque<(u64, T)>;

/// The events of a match, whole or partial, by the names of its steps.
///
/// `found["name"]` is a step's first event, and panics if it has none. Every method panics if the
/// pattern has no step of that name.
pub struct Match<'a, T> {
    pub(super) names: &'a [String],
    pub(super) path: &'a Path,
    pub(super) events: &'a Events<T>,
}

impl<'a, T> Match<'a, T> {
    /// The events of a step, in order of time.
    #[track_caller]
    pub fn events(
        &self,
        step: &str,
    ) -> impl DoubleEndedIterator<Item = &'a T> + ExactSizeIterator + use<'a, T> {
        let Some(index) = self.names.iter().position(|name| name == step) else {
            panic!("the pattern has no step `{step}`, but only {}", self.names.join(", "));
        };
        self.of(Some(index))
    }

    /// The first event of a step, if it has any.
    #[track_caller]
    pub fn first(&self, step: &str) -> Option<&'a T> {
        self.events(step).next()
    }

    /// The last.
    #[track_caller]
    pub fn last(&self, step: &str) -> Option<&'a T> {
        self.events(step).next_back()
    }

    /// The events of all steps, in order of time.
    pub fn all(&self) -> impl DoubleEndedIterator<Item = &'a T> + ExactSizeIterator + use<'a, T> {
        self.of(None)
    }

    fn of(
        &self,
        step: Option<usize>,
    ) -> impl DoubleEndedIterator<Item = &'a T> + ExactSizeIterator + use<'a, T> {
        let events = self.events;
        let find = move |number| &events[events.partition_point(|(it, _)| *it < number)].1;
        self.path.events(step).map(find)
    }
}

impl<T> Index<&str> for Match<'_, T> {
    type Output = T;

    #[track_caller]
    fn index(&self, step: &str) -> &T {
        match self.first(step) {
            Some(event) => event,
            None => panic!("the step `{step}` has no event in this match; `first` allows for that"),
        }
    }
}

impl<T: fmt::Debug> fmt::Debug for Match<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let steps = self.names.iter().map(|name| (name, Vec::from_iter(self.events(name))));
        f.debug_map().entries(steps).finish()
    }
}
