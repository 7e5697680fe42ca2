//! Gives the matcher each key's records in order of event time.

use std::marker::PhantomData;
use std::sync::Arc;

use chainring_chain::raw::prefetch;
use chainring_chain::state::Layout;
use chainring_chain::state::paged::TimeQueue;
use chainring_chain::{Data, Fallible, Key, NO_TIME};
use serde::{Deserialize, Serialize};

use super::found::Events;
use super::{Contiguity, Link, Match, Matcher, Path, Paths, Test};
use crate::Context;
use crate::keyed::{Clock, Logic, Scope, TimeRules, Wakes};

/// How many events and timeouts one wake takes, so that the operator can yield within a busy key.
const STEPS_PER_WAKE: usize = 256;

/// Below so many, events that no match has any more are not worth looking for.
const FEW_EVENTS: usize = 32;

/// So many of a key's events and matches are loaded ahead of its wake.
const PREFETCHED: usize = 4;

/// Whether an event can come next in a match.
pub type Condition<T> = Arc<dyn Fn(&T, &Match<'_, T>) -> bool + Send + Sync>;

/// A pattern over records `T`. Its lists have one item for each step.
pub struct Definition<T> {
    /// The steps.
    pub matcher: Matcher,
    /// What users call them.
    pub names: Vec<String>,
    /// What their events meet.
    pub conditions: Vec<Condition<T>>,
    /// What ends them.
    pub untils: Vec<Option<Condition<T>>>,
}

/// Calls `F` for each match and `G` for each partial one that times out. Both emit `U`s.
pub struct Matching<T, F, G, U> {
    pattern: Arc<Definition<T>>,
    functions: Arc<(F, G)>,
    output: PhantomData<fn() -> U>,
}

/// The search in one key's records.
#[derive(Clone, Serialize, Deserialize)]
#[serde(bound = "T: Data")]
pub struct Search<T> {
    /// Those that the watermark has not reached.
    waiting: TimeQueue<T>,
    events: Events<T>,
    paths: Paths,
}

impl<T> Search<T> {
    fn drop_unused_events(&mut self) {
        let Self { events, paths, .. } = self;
        let first = paths.first_event();
        while events.pop_front_if(|(number, _)| *number < first).is_some() {}
        // An old match may keep waiting while later ones come and go. A look goes over all of them.
        if events.len() > FEW_EVENTS
            && paths.next_event().is_multiple_of(1 << events.len().ilog2())
            && events.len() > 2 * paths.iter().map(|path| path.events(None).len()).sum::<usize>()
        {
            let mut used = Vec::from_iter(paths.iter().flat_map(|path| path.events(None)));
            used.sort_unstable();
            events.retain(|(number, _)| used.binary_search(number).is_ok());
        }
    }
}

impl<T> Definition<T> {
    fn view<'a>(&'a self, path: &'a Path, events: &'a Events<T>) -> Match<'a, T> {
        Match { names: &self.names, path, events }
    }

    fn take(&self, Search { events, paths, .. }: &mut Search<T>, time: i64, event: T) -> Fallible {
        let number = paths.next_event();
        let is_taken = self.matcher.take(paths, time, |test, path| {
            let condition = match test {
                Test::Condition(step) => Some(&self.conditions[step]),
                Test::Until(step) => self.untils[step].as_ref(),
            };
            Ok(condition.is_some_and(|holds| holds(&event, &self.view(path, events))))
        })?;
        events.extend(is_taken.then_some((number, event)));
        Ok(())
    }
}

impl<T, F, G, U> Matching<T, F, G, U> {
    /// Looks for `pattern`.
    pub fn new(pattern: Arc<Definition<T>>, functions: Arc<(F, G)>) -> Self {
        Self { pattern, functions, output: PhantomData }
    }
}

impl<T, F, G, U> TimeRules for Matching<T, F, G, U> {
    fn clock(&self) -> Option<Clock> {
        Some(Clock::Event)
    }

    /// Partial matches refer to steps by their order. Conditions and times may change.
    fn layout(&self) -> Option<Layout> {
        let Definition { matcher, names, .. } = &*self.pattern;
        let steps = matcher.steps.iter().zip(names).map(|(step, name)| {
            let link = match step.link {
                Link::Then(Contiguity::Strict) => "next",
                Link::Then(Contiguity::Relaxed) => "followed by",
                Link::Then(Contiguity::Any) => "followed by any",
                Link::NotNext => "not next",
                Link::NotFollowedBy => "not followed by",
            };
            format!("{link} `{name}`")
        });
        Some(Layout::Plain(format!("the pattern {}", Vec::from_iter(steps).join(", "))))
    }

    fn timing(&self) -> String {
        format!("{:?}", self.pattern.matcher.within)
    }
}

impl<K: Key, T: Data, U: Data, F, G> Logic<K> for Matching<T, F, G, U>
where
    F: Fn(&K, &Match<'_, T>, &mut Context<'_, U>) -> Fallible + 'static,
    G: Fn(&K, &Match<'_, T>, &mut Context<'_, U>) -> Fallible + 'static,
{
    type In = T;
    type State = Search<T>;
    type Out = U;

    #[inline]
    fn on_record(
        &mut self,
        record: T,
        state: &mut Option<Search<T>>,
        scope: &mut Scope<'_, K, U>,
    ) -> Fallible<Wakes> {
        let search = state.get_or_insert_with(|| Search {
            waiting: TimeQueue::default(),
            events: Events::new(),
            paths: Paths::default(),
        });
        Ok(Wakes::changed_if(search.waiting.insert(scope.event_time()?, record)))
    }

    fn is_late(&self, _: &T, _: Option<&Search<T>>, time: i64, _: i64) -> bool {
        time != NO_TIME
    }

    #[inline(always)]
    fn prefetch<'a>(search: impl FnOnce() -> Option<&'a Search<T>>) {
        search().into_iter().for_each(|search| search.waiting.prefetch());
    }

    #[inline(always)]
    fn prefetch_wake<'a>(search: impl FnOnce() -> Option<&'a Search<T>>) {
        let Some(Search { waiting, events, paths }) = search() else { return };
        waiting.prefetch();
        events.iter().take(PREFETCHED).for_each(prefetch);
        paths.iter().take(PREFETCHED).for_each(prefetch);
    }

    fn next_wake(&self, search: &Search<T>, clock: Clock) -> Option<i64> {
        let timeout = self.pattern.matcher.next_timeout(&search.paths);
        search
            .waiting
            .first_time()
            .into_iter()
            .chain(timeout)
            .min()
            .filter(|_| clock == Clock::Event)
    }

    /// It goes up to the watermark, which spares a wake for each record.
    fn on_wake(
        &mut self,
        _: Clock,
        _: i64,
        state: &mut Option<Search<T>>,
        scope: &mut Scope<'_, K, U>,
    ) -> Fallible {
        let Some(search) = state else { return Ok(()) };
        let (pattern, (on_match, on_timeout)) = (&*self.pattern, &*self.functions);
        for _ in 0..STEPS_PER_WAKE {
            let next = Logic::<K>::next_wake(self, search, Clock::Event);
            let Some(time) = next.filter(|time| *time <= scope.watermark()) else { break };
            scope.context.time = time;
            if pattern.matcher.next_timeout(&search.paths) == Some(time) {
                for path in pattern.matcher.time_out(&mut search.paths, time) {
                    on_timeout(
                        scope.key(),
                        &pattern.view(&path, &search.events),
                        &mut scope.context,
                    )?;
                }
            } else if let Some((_, event)) = search.waiting.pop_until(time) {
                pattern.take(search, time, event)?;
            }
            while let Some(path) = pattern.matcher.next_match(&mut search.paths)? {
                on_match(scope.key(), &pattern.view(&path, &search.events), &mut scope.context)?;
            }
            search.drop_unused_events();
            if scope.context.next().is_break() {
                break;
            }
        }
        state.take_if(|search| search.events.is_empty() && search.waiting.is_empty());
        Ok(())
    }

    /// Records that wait for the watermark stay.
    fn expire(&self, state: &mut Option<Search<T>>) {
        state.take_if(|search| {
            (search.events, search.paths) = Default::default();
            search.waiting.is_empty()
        });
    }
}
