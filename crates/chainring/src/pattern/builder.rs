//! How a pattern is written.

use std::ops::{Bound, RangeBounds};
use std::sync::Arc;
use std::time::Duration;

use chainring_chain::millis_of;
use chainring_operators::pattern::{Contiguity, Definition, Link, Matcher, Skip, Step};

use super::Match;

const DEFAULT_LIMIT: usize = 10_000;

/// A sequence of named steps, each with a condition that its events meet.
///
/// Methods that add no step apply to the latest one, or say that they apply to the whole pattern.
#[must_use = "a pattern does nothing until a keyed stream looks for it"]
pub struct Pattern<T> {
    definition: Definition<T>,
    after_match: AfterMatch,
    mistake: Option<String>,
}

/// Which other matches a match rules out, by where they start.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum AfterMatch {
    /// None: every match is emitted, even where they share events. This is the default.
    #[default]
    NoSkip,
    /// Those that start with the same event.
    SkipToNext,
    /// Those that start by its last event, so that no two matches overlap.
    SkipPastLastEvent,
    /// Those that start before the first event of this step.
    SkipToFirst(&'static str),
    /// Those that start before the last event of this step.
    SkipToLast(&'static str),
}

/// The methods that add a step.
macro_rules! steps {
    ($($(#[$doc:meta])* $method:ident: $link:expr;)*) => {$(
        $(#[$doc])*
        pub fn $method(self, name: &str, condition: impl Fn(&T) -> bool + Send + Sync + 'static) -> Self {
            self.step($link, name, condition)
        }
    )*};
}

impl<T: 'static> Pattern<T> {
    /// Starts a match at each event that meets `condition`.
    pub fn begin(name: &str, condition: impl Fn(&T) -> bool + Send + Sync + 'static) -> Self {
        let (steps, skip) = (Vec::new(), Skip::Nothing);
        let matcher = Matcher { steps, within: None, skip, must_skip: false, limit: DEFAULT_LIMIT };
        let definition =
            Definition { matcher, names: Vec::new(), conditions: Vec::new(), untils: Vec::new() };
        Self { definition, after_match: AfterMatch::NoSkip, mistake: None }.next(name, condition)
    }

    steps! {
        /// The very next event must meet `condition`.
        next: Link::Then(Contiguity::Strict);
        /// Takes the first later event that meets `condition`.
        followed_by: Link::Then(Contiguity::Relaxed);
        /// Takes each later event that meets `condition`, in a match of its own.
        followed_by_any: Link::Then(Contiguity::Any);
        /// The very next event must not meet `condition`.
        not_next: Link::NotNext;
        /// No event may meet `condition` before the next step. As the last step it needs
        /// [`within`](Self::within), and the match is whole when that time is up.
        not_followed_by: Link::NotFollowedBy;
    }

    /// The step's events must also meet a condition that can look at the match so far.
    ///
    /// ```
    /// # use chainring::pattern::Pattern;
    /// let rising = Pattern::begin("rise", |_: &f64| true)
    ///     .and(|price, so_far| so_far.last("rise").is_none_or(|last| price > last))
    ///     .times(3)
    ///     .consecutive();
    /// ```
    pub fn and(
        mut self,
        condition: impl Fn(&T, &Match<'_, T>) -> bool + Send + Sync + 'static,
    ) -> Self {
        let earlier = self.definition.conditions.pop().expect("it has a step");
        let both = move |event: &T, so_far: &Match<'_, T>| {
            earlier(event, so_far) && condition(event, so_far)
        };
        self.definition.conditions.push(Arc::new(both));
        self
    }

    /// The step has exactly so many events. Others may come between them, unless it is
    /// [`consecutive`](Self::consecutive).
    pub fn times(self, count: u32) -> Self {
        self.times_in(count..=count)
    }

    /// The step has any number of events in a range, such as `2..=4` or `3..`. Each number gives a
    /// match of its own, unless it is [`greedy`](Self::greedy).
    pub fn times_in(self, counts: impl RangeBounds<u32>) -> Self {
        let min = match counts.start_bound() {
            Bound::Included(min) => *min,
            Bound::Excluded(min) => min.saturating_add(1),
            Bound::Unbounded => 0,
        };
        let max = match counts.end_bound() {
            Bound::Included(max) => *max,
            Bound::Excluded(max) => max.saturating_sub(1),
            Bound::Unbounded => u32::MAX,
        };
        self.change(|step| {
            (step.min, step.max) = (min.max(1), max);
            step.is_optional |= min == 0;
            (step.min > max).then_some("can never have so many events")
        })
    }

    /// The same as `times_in(1..)`.
    pub fn one_or_more(self) -> Self {
        self.times_in(1..)
    }

    /// The step may also have no event.
    pub fn optional(self) -> Self {
        self.change(|step| {
            step.is_optional = true;
            None
        })
    }

    /// An event that the step could take never goes to the next step. As in Flink, that has no
    /// effect on the last one.
    pub fn greedy(self) -> Self {
        self.change_repeated(|step| step.is_greedy = step.min != step.max)
    }

    /// No other event may come between the step's events.
    pub fn consecutive(self) -> Self {
        self.change_repeated(|step| step.inner = Contiguity::Strict)
    }

    /// The step may pass over events that it could take, so each choice gives a match of its own.
    pub fn allow_combinations(self) -> Self {
        self.change_repeated(|step| step.inner = Contiguity::Any)
    }

    /// The step takes no more events once one meets `condition`, and not that one.
    pub fn until(mut self, condition: impl Fn(&T) -> bool + Send + Sync + 'static) -> Self {
        self.definition.untils.pop();
        self.definition.untils.push(Some(Arc::new(move |event, _| condition(event))));
        self.change_repeated(|step| step.has_until = true)
    }

    /// For the whole pattern: a match's last event is less than this after its first. Without it, a
    /// partial match may wait for ever.
    pub fn within(mut self, time: Duration) -> Self {
        self.definition.matcher.within = Some(millis_of(time));
        self
    }

    /// For the whole pattern: which other matches a match rules out.
    ///
    /// With any but [`AfterMatch::NoSkip`], a match waits until all that started before it have ended.
    pub fn after_match(self, after_match: AfterMatch) -> Self {
        Self { after_match, ..self }
    }

    /// For the whole pattern: the job fails if one key has more partial matches than this, which is
    /// 10,000 by default. Each record of a key costs time for each of them.
    pub fn max_partial_matches(mut self, limit: usize) -> Self {
        self.definition.matcher.limit = limit;
        self
    }

    fn step(
        mut self,
        link: Link,
        name: &str,
        condition: impl Fn(&T) -> bool + Send + Sync + 'static,
    ) -> Self {
        let Definition { matcher, names, conditions, untils } = &mut self.definition;
        if names.iter().any(|other| other == name) {
            self.mistake.get_or_insert(format!("the pattern has two steps called `{name}`"));
        }
        matcher.steps.push(Step::new(link));
        names.push(name.to_owned());
        conditions.push(Arc::new(move |event, _| condition(event)));
        untils.push(None);
        self
    }

    /// `change` gives what is wrong with the latest step then, if anything.
    fn change(mut self, change: impl FnOnce(&mut Step) -> Option<&'static str>) -> Self {
        let Definition { matcher, names, .. } = &mut self.definition;
        let (step, name) = matcher.steps.last_mut().zip(names.last()).expect("it has a step");
        let why = if step.is_negation() {
            Some("is a negation, and has no events")
        } else {
            change(step)
        };
        self.mistake = self.mistake.or(why.map(|why| format!("the step `{name}` {why}")));
        self
    }

    fn change_repeated(self, change: impl FnOnce(&mut Step)) -> Self {
        self.change(|step| {
            change(step);
            (step.max == 1)
                .then_some("does not repeat; call `times`, `times_in` or `one_or_more` first")
        })
    }
}

impl<T> Pattern<T> {
    /// The pattern, and the first mistake in it.
    pub(super) fn finish(self) -> (Definition<T>, Option<String>) {
        let Self { mut definition, after_match, mut mistake } = self;
        let Definition { matcher, names, .. } = &mut definition;
        let mut step_called = |name| {
            let mut steps = names.iter().zip(&matcher.steps);
            steps.position(|(it, step)| it == name && !step.is_negation()).unwrap_or_else(|| {
                mistake.get_or_insert(format!(
                    "the pattern has no step `{name}` with events to skip to"
                ));
                0
            })
        };
        matcher.skip = match after_match {
            AfterMatch::NoSkip => Skip::Nothing,
            AfterMatch::SkipToNext => Skip::ToNext,
            AfterMatch::SkipPastLastEvent => Skip::PastLast,
            AfterMatch::SkipToFirst(name) => Skip::ToFirst(step_called(name)),
            AfterMatch::SkipToLast(name) => Skip::ToLast(step_called(name)),
        };
        let mistake = mistake.or(mistake_in(matcher).map(String::from));
        (definition, mistake)
    }
}

/// What Flink refuses too.
fn mistake_in(Matcher { steps, within, .. }: &Matcher) -> Option<&'static str> {
    let pairs = || steps.iter().zip(&steps[1..]);
    if *within == Some(0) {
        Some("a pattern's time must be at least a millisecond")
    } else if steps.iter().all(|step| step.is_optional || step.is_negation()) {
        Some("a pattern must need at least one event")
    } else if pairs().any(|(step, next)| step.is_optional && next.is_negation()) {
        Some("a negation cannot follow an optional step")
    } else if pairs().any(|(step, next)| step.is_greedy && next.is_optional) {
        Some("an optional step cannot follow a greedy one")
    } else if within.is_none() && steps.last().is_some_and(|last| last.link == Link::NotFollowedBy)
    {
        Some("a pattern that ends with `not_followed_by` needs `within`")
    } else {
        None
    }
}
