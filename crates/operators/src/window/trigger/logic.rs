//! Runs a trigger and a window function, for any kind of window.
//!
//! Sessions with a longest length cannot be cut until all earlier records have come, or the cuts
//! would depend on the order of arrival. So there a record *waits* until the watermark is just
//! before it, and is then assigned as if that were the watermark.

use std::mem;
use std::ops::Range;
use std::sync::Arc;

use chainring_chain::state::paged::TimeQueue;
use chainring_chain::state::{Layout, ValueState};
use chainring_chain::{Data, Fallible, Key, NO_TIME, raw};
use serde::{Deserialize, Serialize};

use super::timers::{TimerIndex, WindowTimers};
use super::{Action, Trigger, TriggerContext};
use crate::keyed::{Clock, Logic, RunawayTimers, Scope, TimeRules, Timer, Wakes};
use crate::window::list::{Entry, Growth, Status, WindowList};
use crate::window::sorted::Place;
use crate::window::timing::begin_firing;
use crate::window::{Assignment, Firing, Timing, WindowFunction};

/// Runs a [`WindowFunction`] `F` on records `T` whenever a [`Trigger`] `G` says so.
pub struct Triggered<T, G, F> {
    assignment: Assignment<T>,
    is_partition: bool,
    /// The longest that a session may be.
    longest: Option<i64>,
    timing: Timing,
    trigger: Arc<G>,
    function: Arc<F>,
    runaway: RunawayTimers,
    /// For the windows of one record.
    scratch: Vec<Range<i64>>,
}

/// The windows of one key, whose trigger keeps `S` and whose function keeps `A`.
#[derive(Clone, Serialize, Deserialize)]
#[serde(bound = "T: Data, S: Data, A: Data")]
pub struct State<T, S, A> {
    windows: WindowList<Pane<S, A>>,
    timers: TimerIndex,
    waiting: Option<Box<TimeQueue<T>>>,
}

/// What one window holds.
#[derive(Clone, Serialize, Deserialize)]
struct Pane<S, A> {
    contents: A,
    /// Whether it has had a record since it was last purged.
    is_filled: bool,
    trigger: ValueState<S>,
    timers: WindowTimers,
}

impl<T, S, A> Default for State<T, S, A> {
    fn default() -> Self {
        Self { windows: WindowList::default(), timers: TimerIndex::default(), waiting: None }
    }
}

impl<T, G, F> Triggered<T, G, F> {
    /// Windows that merge are at most `longest` milliseconds long. Global ones are in processing time.
    pub fn new(
        (assignment, longest): (Assignment<T>, Option<i64>),
        timing: Timing,
        trigger: Arc<G>,
        function: Arc<F>,
    ) -> Self {
        let (is_partition, runaway) = (assignment.is_partition(), RunawayTimers::default());
        let scratch = Vec::new();
        Self { assignment, is_partition, longest, timing, trigger, function, runaway, scratch }
    }

    fn is_global(&self) -> bool {
        matches!(self.assignment, Assignment::Global)
    }

    fn joins_session<S, A>(&self, state: Option<&State<T, S, A>>, window: &Range<i64>) -> bool {
        let longest = self.longest.unwrap_or(i64::MAX);
        self.assignment.merges() && state.is_some_and(|it| it.windows.touches(window, longest))
    }

    /// Ends a record's session where it would end alone, which decides whether the record is late.
    fn cut<S, A>(&self, state: Option<&State<T, S, A>>, windows: &mut [Range<i64>]) {
        if let (Some(longest), [window]) = (self.longest, windows) {
            let end = state.map_or(window.end, |it| it.windows.end_alone(window, longest));
            window.end = end.min(window.start.saturating_add(longest));
        }
    }

    /// Calls the trigger for a window.
    #[inline]
    fn ask<K: Key, U: Data, S, A, R>(
        &self,
        Entry { start, end, status, acc: pane }: &mut Entry<Pane<S, A>>,
        scope: &Scope<'_, K, U>,
        call: impl FnOnce(&G, &mut ValueState<S>, &mut TriggerContext<'_>) -> R,
    ) -> R {
        let mut context = TriggerContext {
            window: *start..*end,
            is_closed: *status == Status::Closed,
            closes: (self.timing.clock, self.timing.closes(*end)),
            time: scope.time(),
            watermark: scope.watermark(),
            now: scope.now,
            timers: &mut pane.timers,
        };
        call(&self.trigger, &mut pane.trigger, &mut context)
    }
}

impl<T: Data, G: Trigger<T>, F> Triggered<T, G, F> {
    /// Puts a record into each of its windows. Time has `passed` up to that millisecond.
    #[inline(never)]
    fn assign<K: Key>(
        &mut self,
        record: T,
        (time, passed): (i64, i64),
        state: &mut State<T, G::State, F::Acc>,
        scope: &mut Scope<'_, K, F::Out>,
    ) -> Fallible
    where
        F: WindowFunction<K, T>,
    {
        let mut windows = mem::take(&mut self.scratch);
        self.assignment.windows(&record, time, &mut windows)?;
        self.cut(Some(state), &mut windows);
        windows.retain(|it| {
            self.timing.expires(it.end) > passed || self.joins_session(Some(state), it)
        });
        let (State { windows: list, timers: index, .. }, event_time) = (state, scope.time());
        let status_at = |end: i64| if end - 1 <= passed { Status::Closed } else { Status::Changed };
        let create = || Pane {
            contents: self.function.create(),
            is_filled: false,
            trigger: ValueState::default(),
            timers: WindowTimers::default(),
        };
        let records = std::iter::repeat_n(record, windows.len());
        for (window, record) in windows.drain(..).zip(records) {
            scope.context.time = event_time;
            let longest = self.longest.unwrap_or(i64::MAX);
            let at = match self.assignment.merges() {
                false => list.window(window, create),
                true => list.session(window, longest, create, |entry, growth| {
                    entry.status = status_at(entry.end);
                    let later = match growth {
                        Growth::Extended => None,
                        Growth::Merged(Pane { contents, is_filled, mut trigger, timers }) => {
                            self.function.merge(&mut entry.acc.contents, contents);
                            entry.acc.is_filled |= is_filled;
                            index.remove(&timers);
                            entry.acc.timers.absorb(timers);
                            trigger.take()
                        }
                    };
                    self.ask(entry, scope, |trigger, state, context| {
                        trigger.merge(state, later, context);
                    });
                }),
            };
            let entry = list.get_mut(at).expect("it was found or made");
            entry.status = status_at(entry.end);
            self.add(entry, record, time, scope)?;
            index.update(&mut entry.acc.timers, entry.start..entry.end);
        }
        self.scratch = windows;
        Ok(())
    }

    #[inline]
    fn add<K: Key>(
        &self,
        entry: &mut Entry<Pane<G::State, F::Acc>>,
        record: T,
        time: i64,
        scope: &mut Scope<'_, K, F::Out>,
    ) -> Fallible
    where
        F: WindowFunction<K, T>,
    {
        let action = self.ask(entry, scope, |trigger, state, context| {
            trigger.on_record(&record, state, context)
        });
        let time = if self.is_global() { scope.time() } else { time };
        self.function.add(&mut entry.acc.contents, record, time);
        entry.acc.is_filled = true;
        if action == Action::Continue { Ok(()) } else { self.act(entry, action, false, scope) }
    }

    #[inline(never)]
    fn act<K: Key>(
        &self,
        Entry { start, end, status, acc: pane }: &mut Entry<Pane<G::State, F::Acc>>,
        action: Action,
        is_closing: bool,
        scope: &mut Scope<'_, K, F::Out>,
    ) -> Fallible
    where
        F: WindowFunction<K, T>,
    {
        if action.fires() && pane.is_filled {
            let firing = match status {
                _ if is_closing => Firing::OnTime,
                Status::Closed => Firing::Late,
                _ => Firing::Early,
            };
            let window = begin_firing(*start, *end, firing, scope);
            self.function.fire(scope.key(), window, &mut pane.contents, &mut scope.context)?;
            pane.is_filled = !self.function.is_emptied(&pane.contents);
            if !action.purges() && (!is_closing || self.timing.lateness > 0) {
                self.function.put_away(&mut pane.contents);
            }
        }
        if action.purges() {
            self.function.purge(&mut pane.contents);
            pane.is_filled = false;
        }
        Ok(())
    }

    /// Closes the first open window if it is due, or else runs the first timer if that is. Says
    /// whether there was either.
    fn wake_window<K: Key>(
        &mut self,
        (clock, time): (Clock, i64),
        State { windows, timers: index, .. }: &mut State<T, G::State, F::Acc>,
        scope: &mut Scope<'_, K, F::Out>,
    ) -> Fallible<bool>
    where
        F: WindowFunction<K, T>,
    {
        let first_open = windows.first_open();
        let is_closing = clock == self.timing.clock
            && windows.get(first_open).is_some_and(|it| self.timing.closes(it.end) <= time);
        let at = match index.first(clock).filter(|(due, _)| *due <= time) {
            _ if is_closing => first_open,
            Some((_, window)) => windows.place_of(&window),
            None => return Ok(false),
        };
        let (entry, mut action) = (windows.get_mut(at).expect("it is listed"), Action::Continue);
        if let Some(due) = entry.acc.timers.earliest(clock).filter(|due| *due <= time) {
            let timer = Timer::on(clock, due);
            entry.acc.timers.delete(timer);
            // Otherwise the input has ended, which closes windows and drops these timers.
            if clock == Clock::Event || due <= scope.now {
                action = self.ask(entry, scope, |trigger, state, context| {
                    trigger.on_timer(timer, state, context)
                });
            }
            // A window in event time ends a chain of rising timers by itself.
            let may_run_away = |next: &i64| *next <= due || self.timing.clock != Clock::Event;
            if let Some(next) = entry.acc.timers.earliest(clock).filter(may_run_away)
                && clock == Clock::Event
            {
                self.runaway.note_rearming(due, next, scope)?;
            }
        }
        if is_closing {
            entry.status = Status::Closed;
            action = action | self.ask(entry, scope, G::on_close);
        }
        index.update(&mut entry.acc.timers, entry.start..entry.end);
        self.act(entry, action, is_closing, scope).map(|()| true)
    }

    /// Forgets a key that has nothing. A global window never expires, so it goes once it is empty.
    #[inline]
    fn tidy<K>(&self, slot: &mut Option<State<T, G::State, F::Acc>>)
    where
        F: WindowFunction<K, T>,
    {
        let is_empty = |Entry { acc: pane, .. }: &Entry<Pane<_, _>>| {
            !pane.is_filled
                && pane.trigger.get().is_none()
                && pane.timers.is_empty()
                && !self.function.has_state(&pane.contents)
        };
        slot.take_if(|state| {
            state.waiting.is_none()
                && state.windows.front().is_none_or(|first| self.is_global() && is_empty(first))
        });
    }
}

impl<K: Key, T: Data, G: Trigger<T>, F: WindowFunction<K, T>> Logic<K> for Triggered<T, G, F> {
    type In = T;
    type State = State<T, G::State, F::Acc>;
    type Out = F::Out;

    #[inline]
    fn on_record(
        &mut self,
        record: T,
        slot: &mut Option<Self::State>,
        scope: &mut Scope<'_, K, F::Out>,
    ) -> Fallible<Wakes> {
        let ((time, passed), state) = (self.timing.place(scope)?, slot.get_or_insert_default());
        self.runaway.note_record(scope.time(), scope.now);
        if self.is_partition
            && let Some(entry) = state.windows.recent(time).filter(|_| time > passed)
        {
            self.add(entry, record, time, scope)?;
            let has_changed = state.timers.update(&mut entry.acc.timers, entry.start..entry.end);
            if !entry.acc.is_filled {
                self.tidy(slot);
            }
            return Ok(Wakes::changed_if(has_changed));
        } else if self.longest.is_some() && time - 1 > passed {
            return Ok(Wakes::changed_if(
                state.waiting.get_or_insert_default().insert(time, record),
            ));
        }
        self.assign(record, (time, passed), state, scope)?;
        self.tidy(slot);
        Ok(Wakes::Changed)
    }

    fn is_late(&self, record: &T, state: Option<&Self::State>, time: i64, watermark: i64) -> bool {
        let mut windows = Vec::new();
        if time == NO_TIME || self.assignment.windows(record, time, &mut windows).is_err() {
            return false;
        }
        self.cut(state, &mut windows);
        !windows.iter().any(|window| self.joins_session(state, window))
            && self.timing.is_late_for(&windows, time, watermark)
    }

    #[inline(always)]
    fn prefetch<'a>(state: impl FnOnce() -> Option<&'a Self::State>) {
        state().and_then(|state| state.windows.tail().back()).into_iter().for_each(raw::prefetch);
    }

    fn next_wake(&self, state: &Self::State, clock: Clock) -> Option<i64> {
        let waiting = state.waiting.as_ref().and_then(|it| it.first_time()).map(|time| time - 1);
        let own = state.windows.next_due(&self.timing).into_iter().chain(waiting);
        let timer = state.timers.first(clock).map(|(time, _)| time);
        own.filter(|_| clock == self.timing.clock).chain(timer).min()
    }

    fn on_wake(
        &mut self,
        clock: Clock,
        time: i64,
        slot: &mut Option<Self::State>,
        scope: &mut Scope<'_, K, F::Out>,
    ) -> Fallible {
        let Some(state) = slot else { return Ok(()) };
        let waiting = state.waiting.as_mut().filter(|_| clock == Clock::Event);
        if let Some((time, record)) = waiting.and_then(|it| it.pop_until(time.saturating_add(1))) {
            state.waiting.take_if(|waiting| waiting.is_empty());
            scope.context.time = time;
            self.assign(record, (time, time - 1), state, scope)?;
        } else if !self.wake_window((clock, time), state, scope)?
            && let Some(expired) =
                state.windows.pop_front_if(|it| self.timing.expires(it.end) <= time)
        {
            state.timers.remove(&expired.acc.timers);
        }
        self.tidy(slot);
        Ok(())
    }

    fn timers(&self, state: &Self::State) -> usize {
        let windows = state.windows.iter_from(Place::FIRST);
        windows.map(|entry| entry.acc.timers.len()).sum::<usize>() + usize::from(!self.is_global())
    }
}

impl<T, G: Trigger<T>, F> TimeRules for Triggered<T, G, F> {
    fn clock(&self) -> Option<Clock> {
        Some(self.timing.clock)
    }

    fn layout(&self) -> Option<Layout> {
        let cap = self.longest.map(|it| format!(" of at most {it} ms")).unwrap_or_default();
        // The state of one built-in trigger would load as that of another.
        let clock = match self.trigger.check() {
            Ok(Some(Clock::Event)) => " that fires in event time",
            Ok(Some(Clock::Processing)) => " that fires in processing time",
            _ => "",
        };
        Some(self.timing.layout(format_args!("{}{cap} with a trigger{clock}", self.assignment)))
    }

    fn timing(&self) -> String {
        format!("{:?}", self.timing)
    }

    fn resume(&mut self, stored: &Layout, watermark: i64) {
        self.timing.resume(stored, watermark);
    }
}
