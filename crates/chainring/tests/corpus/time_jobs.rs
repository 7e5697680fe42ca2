//! The cases of the event-time corpora, and their jobs.

mod pattern_jobs;
mod trigger_jobs;

use std::collections::BTreeMap;
use std::ops::Bound;

use chainring::aggregate::{Count, Sum};
use chainring::prelude::*;
use chainring::window::{WindowKind, WindowedStream};
use serde::{Deserialize, Serialize};

#[derive(Deserialize)]
pub struct Case {
    pub id: String,
    pub job: Job,
    pub script: Vec<Step>,
    expect: Outcome,
}

impl Case {
    /// What Flink gave.
    pub fn expected(&self) -> Outcome {
        self.normalised(self.expect.clone())
    }

    fn normalised(&self, mut outcome: Outcome) -> Outcome {
        match self.job.kind.as_str() {
            "triggered" => outcome.out.values_mut().for_each(|rows| trigger_jobs::normalise(rows)),
            "pattern" => pattern_jobs::normalise(&self.job.pattern, &mut outcome),
            _ => {}
        }
        outcome
    }
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub struct Job {
    pub kind: String,
    size: u64,
    slide: u64,
    gap: u64,
    offset: i64,
    lateness: u64,
    late_output: bool,
    all: bool,
    out_of_orderness: Option<u64>,
    behaviour: String,
    period: i64,
    delay: i64,
    step: i64,
    repeats: u64,
    lower: i64,
    upper: i64,
    lower_exclusive: bool,
    upper_exclusive: bool,
    #[serde(flatten)]
    triggers: trigger_jobs::Options,
    #[serde(flatten)]
    pattern: pattern_jobs::Options,
}

#[derive(Clone, Deserialize)]
#[serde(untagged)]
pub enum Step {
    Event(String, String, i64, i64),
    Watermark(#[expect(dead_code, reason = "always \"w\"")] String, i64),
}

pub type Rows = BTreeMap<String, Vec<Vec<Option<i64>>>>;

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct Outcome {
    out: Rows,
    late: Rows,
    timed_out: Rows,
    late_left: Rows,
    late_right: Rows,
    watermarks: Vec<i64>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Event {
    pub key: String,
    pub value: i64,
    pub time: i64,
}

/// A key and the leading columns.
pub type Row = (String, Vec<Option<i64>>);

pub const LATE: SideOutput<Event> = SideOutput::new("late");
pub const LATE_RIGHT: SideOutput<Event> = SideOutput::new("late-right");

/// How a script is played. All must give Flink's answer.
#[derive(Clone, Copy, Debug)]
pub struct Mode {
    pub batch_size: usize,
    pub chained: bool,
    pub restore_after_every_step: bool,
    /// Whether the budget is so small that all state goes to disk.
    pub spills: bool,
    function: Function,
}

impl Mode {
    /// Whether it differs from the others for this job. Only plain windows have several functions.
    pub fn suits(self, job: &Job) -> bool {
        self.function == Function::Aggregate
            || !matches!(job.kind.as_str(), "triggered" | "pattern")
    }
}

/// Each runs other code for the same windows.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Function {
    Aggregate,
    TwoStages,
    AllRecords,
}

pub const MODES: [Mode; 11] = {
    let plain = Mode {
        batch_size: 1024,
        chained: true,
        restore_after_every_step: false,
        spills: false,
        function: Function::Aggregate,
    };
    [
        plain,
        Mode { batch_size: 1, ..plain },
        Mode { batch_size: 3, chained: false, ..plain },
        Mode { batch_size: 7, function: Function::AllRecords, ..plain },
        Mode { function: Function::TwoStages, ..plain },
        Mode { restore_after_every_step: true, ..plain },
        Mode {
            restore_after_every_step: true,
            function: Function::AllRecords,
            chained: false,
            ..plain
        },
        Mode { spills: true, ..plain },
        Mode { spills: true, batch_size: 1, ..plain },
        Mode { spills: true, batch_size: 3, function: Function::AllRecords, ..plain },
        Mode { spills: true, restore_after_every_step: true, ..plain },
    ]
};

/// Count and sum for each window, and the late records if they are wanted.
fn time_windows<K: chainring::Key>(
    windows: WindowedStream<K, Event>,
    job: &Job,
    mode: Mode,
    name: fn(&K) -> String,
) -> (DataStream<Row>, Option<DataStream<Event>>) {
    let windows = windows.allowed_lateness(millis(job.lateness)).late_records(LATE);
    let (rows, late) = if mode.function != Function::AllRecords {
        let count_and_sum = (Count, Sum(|event: &Event| event.value));
        let results = match mode.function == Function::TwoStages && job.kind != "session" {
            true => windows.two_stage().aggregate(count_and_sum),
            false => windows.aggregate(count_and_sum),
        };
        let late = results.side_output(LATE);
        let row = move |it: Windowed<K, (u64, i64)>| {
            (name(&it.key), [it.start, it.end, it.value.0 as i64, it.value.1].map(Some).to_vec())
        };
        (results.map(row), late)
    } else {
        let rows = windows.process(move |key, window, events, out| {
            let (count, sum) = (events.len() as i64, events.iter().map(|it| it.value).sum());
            out.emit((name(key), [window.start, window.end, count, sum].map(Some).to_vec()));
            Ok(())
        });
        (rows.clone(), rows.side_output(LATE))
    };
    (rows, job.late_output.then_some(late))
}

fn count_windows<K: chainring::Key>(
    windows: WindowedStream<K, Event, impl WindowKind<Event>>,
    name: fn(&K) -> String,
) -> DataStream<Row> {
    let results = windows.aggregate((Count, Sum(|event: &Event| event.value)));
    results.map(move |it| (name(&it.key), vec![Some(it.value.0 as i64), Some(it.value.1)]))
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Tally {
    count: i64,
    sum: i64,
    deadline: Option<i64>,
    fuel: u64,
}

fn timers(events: KeyedStream<String, Event>, job: &Job) -> DataStream<Row> {
    fn emit(tally: &Tally, context: &mut KeyedContext<'_, String, Row>) {
        let row =
            (context.key().clone(), vec![Some(tally.count), Some(tally.sum), context.watermark()]);
        context.emit(row);
    }
    let (job, is_chain, step) = (job.clone(), job.behaviour == "chain", job.step);
    events.process_with_timers(
        move |event, state: &mut ValueState<Tally>, context| {
            let tally = state.or_default();
            (tally.count, tally.sum) = (tally.count + 1, tally.sum + event.value);
            let mut due = event.time + job.delay;
            match job.behaviour.as_str() {
                "bucket" => due = (event.time.div_euclid(job.period) + 1) * job.period,
                "timeout" => {
                    tally
                        .deadline
                        .replace(due)
                        .inspect(|old| context.delete_timer(Timer::Event(*old)));
                }
                "chain" => {
                    emit(tally, context);
                    tally.fuel = job.repeats;
                }
                other => panic!("unknown behaviour {other}"),
            }
            context.set_timer(Timer::Event(due));
            Ok(())
        },
        move |timer, state, context| {
            let tally = state.or_default();
            emit(tally, context);
            if !is_chain {
                state.clear();
            } else if tally.fuel > 0 {
                tally.fuel -= 1;
                context.set_timer(Timer::Event(timer.time() + step));
            }
            Ok(())
        },
    )
}

/// The rows, and the late records of each input.
pub fn build(
    job: &Job,
    mode: Mode,
    mut events: DataStream<Event>,
    right: DataStream<Event>,
) -> (DataStream<Row>, [Option<DataStream<Event>>; 2]) {
    if let Some(bound) = job.out_of_orderness {
        let watermarks = Watermarks::bounded(millis(bound)).per_record();
        events = events.assign_event_time(|event| event.time, watermarks);
    }
    let keyed = |events: DataStream<Event>| events.key_by_ref(|event| &event.key);
    let (own_key, star) = (String::clone, |_: &()| "*".to_owned());
    let slide = if job.kind.contains("sliding") { job.slide } else { job.size };
    let offset = millis(job.offset.rem_euclid(slide.max(1) as i64) as u64);
    let tumbling = Tumbling::new(millis(job.size)).offset(offset);
    let pair =
        |left: &Event, right: &Event| (left.key.clone(), vec![Some(left.value), Some(right.value)]);
    macro_rules! windowed {
        ($assigner:expr) => {{
            let (rows, late) = match job.all {
                true => time_windows(events.window_all($assigner), job, mode, star),
                false => time_windows(keyed(events).window($assigner), job, mode, own_key),
            };
            return (rows, [late, None]);
        }};
    }
    let rows = match job.kind.as_str() {
        "tumbling" => windowed!(tumbling),
        "sliding" => windowed!(Sliding::new(millis(job.size), millis(slide)).offset(offset)),
        "session" => windowed!(Session::new(millis(job.gap))),
        "count_tumbling" | "count_sliding" if job.all => {
            count_windows(events.sliding_count_window_all(job.size, slide), star)
        }
        "count_tumbling" | "count_sliding" => {
            count_windows(keyed(events).sliding_count_window(job.size, slide), own_key)
        }
        "reduce" => events
            .map(|event| (event.key, 1, event.value))
            .key_by_ref(|(key, ..)| key)
            .reduce(|(key, count, sum), (_, one, value)| (key, count + one, sum + value))
            .map(|(key, count, sum)| (key, vec![Some(count), Some(sum)])),
        "process" => timers(keyed(events), job),
        "triggered" | "pattern" => {
            let rows = match job.kind.as_str() {
                "pattern" => pattern_jobs::build(&job.pattern, keyed(events)),
                _ => trigger_jobs::build(job, keyed(events)),
            };
            let late = rows.side_output(LATE);
            return (rows, [Some(late), None]);
        }
        "window_join" => keyed(events).window_join(keyed(right), tumbling).pairs(pair),
        "interval_join" => {
            let bound =
                |at, exclusive| if exclusive { Bound::Excluded(at) } else { Bound::Included(at) };
            let offsets =
                (bound(job.lower, job.lower_exclusive), bound(job.upper, job.upper_exclusive));
            let join = keyed(events).interval_join(keyed(right), offsets);
            let rows = join.late_records(LATE, LATE_RIGHT).pairs(pair);
            let late =
                [LATE, LATE_RIGHT].map(|side| job.late_output.then(|| rows.side_output(side)));
            return (rows, late);
        }
        other => panic!("unknown kind {other}"),
    };
    (rows, [None, None])
}

/// Sees what leaves the operator: each row with its time, and each watermark.
pub struct Observer;

impl Process<Row> for Observer {
    type Out = Either<Row, i64>;

    fn process(&mut self, (key, mut row): Row, context: &mut Context<'_, Self::Out>) -> Fallible {
        row.push(context.event_time());
        context.emit(Either::Left((key, row)));
        Ok(())
    }

    fn on_watermark(&mut self, time: i64, context: &mut Context<'_, Self::Out>) -> Fallible {
        context.emit(Either::Right(time));
        Ok(())
    }
}

/// What the [`Observer`] has seen and the late records, in the corpus's form.
pub fn outcome(
    case: &Case,
    mode: Mode,
    observed: Vec<Either<Row, i64>>,
    [late_left, late_right]: [Vec<Event>; 2],
) -> Outcome {
    let is_join = case.job.kind.ends_with("join");
    let mut outcome = Outcome::default();
    for seen in observed {
        match seen {
            Either::Left((key, mut row)) => {
                row.extend((!is_join).then(|| outcome.watermarks.last().copied()));
                outcome.out.entry(key).or_default().push(row);
            }
            // A restored operator says its watermark again.
            Either::Right(time) if outcome.watermarks.last() >= Some(&time) => {
                assert!(mode.restore_after_every_step, "{}: the watermark did not rise", case.id);
            }
            Either::Right(time) => outcome.watermarks.push(time),
        }
    }
    if case.job.out_of_orderness.is_none() {
        outcome.watermarks.clear();
    }
    if is_join {
        (outcome.late_left, outcome.late_right) = (by_key(late_left), by_key(late_right));
        let tables = [&mut outcome.out, &mut outcome.late_left, &mut outcome.late_right];
        tables.into_iter().flat_map(Rows::values_mut).for_each(|rows| rows.sort());
    } else {
        outcome.late = by_key(late_left);
    }
    case.normalised(outcome)
}

fn by_key(events: Vec<Event>) -> Rows {
    let mut rows = Rows::new();
    for Event { key, value, time } in events {
        rows.entry(key).or_default().push(vec![Some(value), Some(time)]);
    }
    rows
}
