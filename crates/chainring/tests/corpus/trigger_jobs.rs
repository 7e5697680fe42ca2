//! The jobs of the corpus of triggers, evictors and assigners.

use chainring::prelude::*;
use chainring::window::*;
use serde::{Deserialize, Serialize};

use super::{Event, Job, LATE, Row};

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub struct Options {
    windows: String,
    trigger: String,
    n: i64,
    purging: bool,
    evictor: String,
    keep: u64,
    after: bool,
    window_state: bool,
}

/// Fires or purges once the values add up to a limit.
struct Threshold(i64);

impl Trigger<Event> for Threshold {
    type State = i64;

    fn on_record(
        &self,
        event: &Event,
        sum: &mut ValueState<i64>,
        _: &mut TriggerContext<'_>,
    ) -> Action {
        *sum.or_default() += event.value;
        if sum.get() < Some(&self.0) {
            return Action::Continue;
        }
        sum.clear();
        if event.value % 4 == 0 { Action::Purge } else { Action::FireAndPurge }
    }

    fn on_close(&self, _: &mut ValueState<i64>, _: &mut TriggerContext<'_>) -> Action {
        Action::Continue
    }

    fn merge(&self, sum: &mut ValueState<i64>, later: Option<i64>, _: &mut TriggerContext<'_>) {
        later.inspect(|later| *sum.or_default() += later);
    }
}

/// Fires a while after the first record since it last fired.
struct Delay(i64);

impl Trigger<Event> for Delay {
    type State = i64;

    fn on_record(
        &self,
        event: &Event,
        due: &mut ValueState<i64>,
        context: &mut TriggerContext<'_>,
    ) -> Action {
        context.set_timer(Timer::Event(*due.or_insert_with(|| event.time + self.0)));
        Action::Continue
    }

    fn on_timer(
        &self,
        timer: Timer,
        due: &mut ValueState<i64>,
        _: &mut TriggerContext<'_>,
    ) -> Action {
        if due.get() != Some(&timer.time()) {
            return Action::Continue;
        }
        due.clear();
        Action::Fire
    }

    fn on_close(&self, _: &mut ValueState<i64>, _: &mut TriggerContext<'_>) -> Action {
        Action::Continue
    }

    fn merge(&self, due: &mut ValueState<i64>, later: Option<i64>, _: &mut TriggerContext<'_>) {
        due.take().into_iter().chain(later).min().inspect(|first| _ = due.set(*first));
    }
}

/// Any of the triggers, so that each needs no operator compiled for itself.
struct Chosen(Options);

#[derive(Clone, Default, Serialize, Deserialize)]
struct States(ValueState<()>, ValueState<u64>, ValueState<i64>);

/// Evaluates `$call` with the chosen trigger, and the field of `States` that is its state.
macro_rules! with_chosen {
    ($options:expr, $states:expr, |$trigger:ident, $state:ident, $field:ident| $call:expr) => {{
        let (Options { trigger, n, purging, .. }, States(unit, count, time)) =
            ($options, $states.or_default());
        macro_rules! of {
            ($inner:expr, $own:expr, $index:tt) => {{
                let ($state, $field) = ($own, |mut it: States| it.$index.take());
                let _ = &$field;
                if *purging {
                    let $trigger = Purging($inner);
                    $call
                } else {
                    let $trigger = $inner;
                    $call
                }
            }};
        }
        match trigger.as_str() {
            "default" | "close" => of!(OnClose, unit, 0),
            "count" => of!(CountTrigger::new(*n as u64), count, 1),
            "continuous" => of!(ContinuousTrigger::event_time(millis(*n as u64)), time, 2),
            "threshold" => of!(Threshold(*n), time, 2),
            "delay" => of!(Delay(*n), time, 2),
            other => panic!("unknown trigger {other}"),
        }
    }};
}

impl Trigger<Event> for Chosen {
    type State = States;

    fn on_record(
        &self,
        event: &Event,
        states: &mut ValueState<States>,
        context: &mut TriggerContext<'_>,
    ) -> Action {
        with_chosen!(&self.0, states, |it, state, field| it.on_record(event, state, context))
    }

    fn on_timer(
        &self,
        timer: Timer,
        states: &mut ValueState<States>,
        context: &mut TriggerContext<'_>,
    ) -> Action {
        with_chosen!(&self.0, states, |it, state, field| Trigger::<Event>::on_timer(
            &it, timer, state, context
        ))
    }

    fn on_close(
        &self,
        states: &mut ValueState<States>,
        context: &mut TriggerContext<'_>,
    ) -> Action {
        with_chosen!(&self.0, states, |it, state, field| Trigger::<Event>::on_close(
            &it, state, context
        ))
    }

    fn merge(
        &self,
        states: &mut ValueState<States>,
        later: Option<States>,
        context: &mut TriggerContext<'_>,
    ) {
        with_chosen!(&self.0, states, |it, state, field| Trigger::<Event>::merge(
            &it,
            state,
            later.and_then(field),
            context
        ))
    }
}

impl Evictor<Event> for Options {
    fn evict(&self, events: &mut Vec<(i64, Event)>, window: Window) {
        let last = events.last().map_or(0, |(_, event)| event.value);
        match self.evictor.as_str() {
            "count" => CountEvictor::new(self.keep as usize).evict(events, window),
            "time" => TimeEvictor::new(millis(self.keep)).evict(events, window),
            "delta" => events.retain(|(_, event)| event.value.abs_diff(last) < self.keep),
            other => panic!("unknown evictor {other}"),
        }
    }
}

fn row(key: &str, window: Window, events: &[Event], firings: i64) -> Row {
    let (count, sum) = (events.len() as i64, events.iter().map(|it| it.value).sum());
    let cells = [window.start, window.end, count, sum, firings];
    (key.to_owned(), cells.map(|it| Some(it).filter(|it| *it != i64::MIN)).to_vec())
}

fn shown(
    windows: WindowedStream<String, Event, impl WindowKind<Event>>,
    options: &Options,
) -> DataStream<Row> {
    if !options.window_state {
        return windows.process(|key, window, events, out| {
            out.emit(row(key, window, events, 0));
            Ok(())
        });
    }
    windows.process_with_state(|key, window, events, firings: &mut ValueState<i64>, out| {
        *firings.or_default() += 1;
        out.emit(row(key, window, events, *firings.or_default()));
        Ok(())
    })
}

fn evicted(
    windows: WindowedStream<String, Event, impl Unevicted<Event>>,
    options: &Options,
) -> DataStream<Row> {
    match (options.evictor.is_empty(), options.after) {
        (true, _) => shown(windows, options),
        (false, false) => shown(windows.evict_before(options.clone()), options),
        (false, true) => shown(windows.evict_after(options.clone()), options),
    }
}

pub fn build(job: &Job, events: KeyedStream<String, Event>) -> DataStream<Row> {
    let (options, size, gap) = (&job.triggers, job.size as i64, job.gap);
    let (lateness, trigger) = (millis(job.lateness), Chosen(options.clone()));
    let by_time = match options.windows.as_str() {
        "tumbling" => events.window(Tumbling::new(millis(job.size))),
        "sliding" => events.window(Sliding::new(millis(job.size), millis(job.slide))),
        "session" => events.window(Session::new(millis(gap))),
        other => {
            let own = CustomWindows::new(move |event: &Event, time| {
                let lengths = (0..event.value % 3).map(move |nth| size * (1 + 2 * nth));
                lengths.map(move |length| time / length * length..time / length * length + length)
            });
            let dynamic = Session::with_gap(move |it: &Event| millis(1 + it.value as u64 % gap));
            let windows = match other {
                "global" => events.window(Global),
                "dynamic" => events.window(dynamic).allowed_lateness(lateness),
                _ => events.window(own).allowed_lateness(lateness),
            };
            return evicted(windows.late_records(LATE).trigger(trigger), options);
        }
    };
    let windows = by_time.allowed_lateness(lateness).late_records(LATE);
    match options.trigger.as_str() {
        "default" => evicted(windows, options),
        _ => evicted(windows.trigger(trigger), options),
    }
}

/// Flink fires the timers that several windows have for one time in no particular order.
pub fn normalise(rows: &mut [Vec<Option<i64>>]) {
    rows.sort_by_key(|row| (row[row.len() - 1], row[0], row[1]));
}
