//! Builds a random job whose output does not depend on timing. A new operator gets a case in `step`.

use fastrand::Rng;
use serde::{Deserialize, Serialize};

use super::calls::call;
use super::sink::Table;
use super::source::{DISORDER, Log};
use super::world::world;
use crate::ExpiringList;
use crate::io::Hybrid;
use crate::pattern::Pattern;
use crate::prelude::*;
use crate::window::{CountTrigger, OrOnClose, Purging};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Record {
    pub key: u64,
    pub value: u64,
    pub time: i64,
}

/// What the checks need to know of a job.
pub struct Shape {
    /// For each sink, whether the order of each key's records is certain.
    pub ordered_sinks: Vec<bool>,
    /// If the input never ends: how many records each source has. Sink `i` gets those of source `i`.
    pub endless: Option<Vec<u64>>,
    /// The names of its operators between sources and sinks.
    pub operators: Vec<String>,
}

#[derive(Clone)]
struct Stream {
    records: DataStream<Record>,
    /// Whether each key's records come through one subtask, in an order that is certain.
    is_ordered: bool,
    /// About how many there are at most.
    size: u64,
}

const ODD: SideOutput<Record> = SideOutput::new("odd");

/// Makes every value depend on all that went into it, and keeps sums from overflowing.
pub fn mix(a: u64, b: u64) -> u64 {
    Rng::with_seed(a ^ b.rotate_left(32)).u64(..1 << 30)
}

fn record(key: u64, value: u64) -> Record {
    Record { key, value, time: 0 }
}

/// Nothing, the record, or now and then a flood.
fn burst(from: Record) -> impl Iterator<Item = Record> {
    let copies = if from.value.is_multiple_of(17) { 70 } else { from.value % 2 };
    (0..copies).map(move |copy| Record { value: mix(from.value, copy), ..from })
}

fn keyed(stream: &Stream) -> KeyedStream<u64, Record> {
    stream.records.clone().key_by(|it| it.value % 13)
}

fn sums(windows: DataStream<Windowed<u64, u64>>) -> DataStream<Record> {
    windows.map(|window| record(window.key, mix(window.value, window.start as u64)))
}

/// Adds up each key's records in steps of 70 ms, with map state and timers.
fn sums_by_timer(records: KeyedStream<u64, Record>) -> DataStream<Record> {
    records.process_with_timers(
        |it, sums: &mut ValueState<MapState<i64, u64>>, context| {
            let due = context.event_time().unwrap() / 70 * 70 + 69;
            // The timer has fired, so this record is late.
            assert!(context.watermark().is_none_or(|watermark| watermark < due));
            sums.or_default().update(due, |sum| *sum += it.value);
            context.set_timer(Timer::Event(due));
            Ok(())
        },
        |timer, sums, context| {
            let sum = sums.or_default().remove(&timer.time()).unwrap();
            context.emit(record(*context.key(), mix(sum, 0)));
            Ok(())
        },
    )
}

/// Keeps records that are so large that a few of them fill a page.
fn sums_of_large_windows(records: DataStream<Record>) -> DataStream<Record> {
    let padded = records.map(|it| (it.value, it.value.to_string().repeat(200)));
    let windows = padded.key_by(|(value, _)| value % 3).window(Session::new(millis(300)));
    windows.process(|key, _, all, context| {
        let sum = all.iter().map(|(value, text)| value + text.len() as u64).sum();
        context.emit(record(*key, mix(sum, 0)));
        Ok(())
    })
}

/// Finds an even value and then two greater ones.
fn rises(records: DataStream<Record>) -> DataStream<Record> {
    let pattern = Pattern::begin("low", |it: &Record| it.value.is_multiple_of(2))
        .followed_by("higher", |_| true)
        .and(|it, found| it.value > found["low"].value)
        .times(2)
        .within(millis(200));
    let matches = records.key_by(|it| it.key).pattern(pattern);
    matches.select(|found| record(found["low"].key, found.all().map(|it| it.value).fold(0, mix)))
}

/// Makes each record depend on those of its key around its time, in one of four ways.
fn recent(records: DataStream<Record>, random: &mut Rng) -> DataStream<Record> {
    let (keyed, span) = (records.key_by(|it| it.key), millis(35));
    let add = |a: Record, b: Record| Record { value: mix(a.value, b.value), ..b };
    match random.u8(..4) {
        0 => keyed.deduplicate(span),
        2 => keyed.in_event_time_order(),
        1 => keyed.state_ttl_in_event_time(span).reduce(add),
        _ => keyed.entry_ttl_in_event_time(span).process(
            move |it, recent: &mut ValueState<ExpiringList<Record>>, context| {
                recent.or_default().push(it);
                context.emit(recent.or_default().iter().fold(it, add));
                Ok(())
            },
        ),
    }
}

fn source(env: &Env, log: Log, random: &mut Rng) -> Stream {
    let (time_of, watermarks) = (|it: &Record| it.time, Watermarks::bounded(DISORDER));
    let records = if log.splits == 1 && random.bool() {
        env.source(log).map(|it| it).assign_event_time(time_of, watermarks)
    } else if let Some(archive) = log.archive().filter(|_| random.u8(..3) == 0) {
        let both = Hybrid::new(archive, log, random.i64(0..300)).event_time(time_of, watermarks);
        // A key's records on either side of the seam may come through different subtasks.
        return Stream { records: env.source(both), is_ordered: false, size: log.records() };
    } else {
        env.source(log.event_time(time_of, watermarks))
    };
    Stream { records, is_ordered: true, size: log.records() }
}

/// Adds an operator that reads `a`, and perhaps `b`.
fn step(a: Stream, b: Stream, name: &str, random: &mut Rng) -> Stream {
    let (is_small, value) = (a.size <= 250, |it: &Record| it.value);
    let same = |records| Stream { records, ..a.clone() };
    let ordered = |records| Stream { is_ordered: true, ..same(records) };
    let unordered = |records| Stream { is_ordered: false, ..same(records) };
    let larger = |stream: Stream| Stream { size: 5 * a.size, ..stream };
    let input = a.records.clone();
    match random.u8(..32) {
        0..=2 | 20..=22 if is_small => larger(same(input.flat_map(burst))),
        3 if is_small => larger(ordered(keyed(&a).window(Tumbling::new(millis(50))).process(
            |key, _, all, context| {
                let sum = all.iter().map(|it| it.value).sum();
                burst(record(*key, sum)).for_each(|it| context.emit(it));
                Ok(())
            },
        ))),
        4 if is_small && b.size <= 250 => larger(unordered(
            keyed(&a)
                .interval_join(keyed(&b), -60..=90)
                .pairs(|a, b| record(a.key, mix(a.value, b.value))),
        )),
        // Each result depends on the order of all records of its key so far.
        5 | 6 if a.is_ordered => same(
            input.key_by(|it| it.key).reduce(|a, b| Record { value: mix(a.value, b.value), ..b }),
        ),
        7 => Stream { size: a.size + b.size, ..unordered(input.union(b.records).map(|it| it)) },
        8 => Stream {
            size: a.size + b.size,
            ..unordered(input.connect(b.records).map(|it| it, |it| record(it.key, it.value / 2)))
        },
        9 => unordered(input.rebalance().filter(|it| it.value % 5 > 0)),
        10 => {
            let split = input.process(|it, context| {
                context.emit(it);
                (0..it.value % 3).for_each(|_| context.emit_to(ODD, it));
                Ok(())
            });
            same(split.side_output(ODD).map(|it| it))
        }
        // A rescale deals calls in flight out anew, without regard to their order.
        11 | 12 => {
            let calls = if random.bool() { Calls::ordered(3) } else { Calls::unordered(8) };
            unordered(input.async_map_by(calls, "async_map", |_| Box::new(|it| Box::pin(call(it)))))
        }
        13 => ordered(sums(keyed(&a).window(Tumbling::new(millis(1000))).sum(value))),
        14 => ordered(sums(keyed(&a).window(Sliding::new(millis(160), millis(70))).sum(value))),
        15 => ordered(sums(keyed(&a).window(Session::new(millis(121))).sum(value))),
        16 => ordered(sums(keyed(&a).window(Tumbling::new(millis(100))).two_stage().sum(value))),
        17 => ordered(keyed(&a).window_join(keyed(&b), Tumbling::new(millis(200))).co_group(
            move |key, _, left, right, context| {
                let sum = |side: &[Record]| side.iter().map(value).sum();
                context.emit(record(*key, mix(sum(left), sum(right))));
                Ok(())
            },
        )),
        18 => ordered(sums_by_timer(keyed(&a))),
        19 => ordered(sums_of_large_windows(input)),
        25 => {
            let gap = |it: &Record| millis(61 + it.value % 4 * 40);
            let sessions = Session::with_gap(gap).max_length(millis(301));
            ordered(sums(keyed(&a).window(sessions).sum(value)))
        }
        26 => {
            let windows = keyed(&a).window(Tumbling::new(millis(300)));
            let counts = windows.trigger(Purging(OrOnClose(CountTrigger::new(3)))).count();
            unordered(sums(counts))
        }
        27 if a.is_ordered => same(rises(input)),
        28 => {
            let table = sums(keyed(&b).window(Tumbling::new(millis(100))).sum(value));
            let joined = keyed(&a).temporal_join(table.key_by(|it| it.key));
            unordered(
                joined.left_outer(move |a, b| record(a.key, mix(a.value, b.map_or(0, value)))),
            )
        }
        29 if is_small && b.size <= 250 => {
            let value = move |side: Option<&Record>| side.map_or(0, value);
            let joined = keyed(&a).interval_join(keyed(&b), -59..=89);
            larger(unordered(joined.full_outer(move |a, b| record(0, mix(value(a), value(b))))))
        }
        30 | 31 if a.is_ordered => same(recent(input, random)),
        _ => {
            let cost = millis(world().weather.pick(name, &[0, 5, 50]));
            same(input.inspect(move |_| world().work(cost)))
        }
    }
}

pub fn build(env: &Env, seed: u64) -> Shape {
    let mut random = Rng::with_seed(seed);
    let is_endless = random.u8(..4) == 0;
    let logs =
        Vec::from_iter((0..random.u64(1..=2)).map(|id| Log::new(id, is_endless, &mut random)));
    let mut streams = Vec::from_iter(logs.iter().map(|log| source(env, *log, &mut random)));
    let mut needs_sink = vec![true; streams.len()];
    let operators = Vec::from_iter((0..random.usize(1..=5)).map(|number| format!("step-{number}")));
    for name in &operators {
        let a = if random.u8(..3) > 0 { streams.len() - 1 } else { random.usize(..streams.len()) };
        let b = streams[random.usize(..streams.len())].clone();
        let output = step(streams[a].clone(), b, name, &mut random);
        streams.push(Stream { records: output.records.name(name), ..output });
        needs_sink[a] = is_endless && a < logs.len() || random.u8(..4) == 0;
        needs_sink.push(true);
    }
    let mut ordered_sinks = Vec::new();
    for (stream, _) in streams.into_iter().zip(needs_sink).filter(|(_, needs_sink)| *needs_sink) {
        stream.records.sink(Table(ordered_sinks.len()));
        ordered_sinks.push(stream.is_ordered);
    }
    let endless = is_endless.then(|| logs.iter().map(Log::records).collect());
    Shape { ordered_sinks, endless, operators }
}
