//! A job's results do not depend on where its state lies.

use chainring::prelude::*;
use chainring::testing::Harness;
use serde::{Deserialize, Serialize};

use super::{Disk, mix};
use crate::support::{Email, sorted};

/// A key and a value.
type Event = (u64, u64);

fn lines<T: Data>(name: &'static str, records: DataStream<T>) -> DataStream<String> {
    records.map(move |record| format!("{name} {}", serde_json::json!(record)))
}

/// Every kind of keyed state, on both clocks, with early and late results.
fn every_kind(events: DataStream<Event>) -> DataStream<String> {
    let (keyed, value) = (|| events.clone().key_by(|(key, _)| *key), |(_, value): &Event| *value);
    let (tumbling, sliding) = (Tumbling::new(millis(400)), Sliding::new(millis(500), millis(200)));
    let lasting = keyed().state_ttl(millis(350)).process_with_timers(
        |(_, value), seen: &mut ValueState<MapState<u64, u64>>, context| {
            seen.or_default().update(value % 3, |sum| *sum += value);
            context
                .set_timer(Timer::Processing(context.processing_time() + value as i64 % 5 * 100));
            context.set_timer(Timer::Event(context.event_time().unwrap() + 150));
            Ok(())
        },
        |timer, seen, context| {
            let sums = Vec::from_iter(seen.get().iter().flat_map(|seen| seen.iter()));
            context.emit((*context.key(), matches!(timer, Timer::Event(_)), sums));
            Ok(())
        },
    );
    let kinds = [
        lines("reduce", keyed().reduce(|(key, a), (_, b)| (key, (3 * a + b) % 1009))),
        lines("count", keyed().sliding_count_window(3, 2).sum(value)),
        lines(
            "tumbling",
            keyed()
                .window(tumbling)
                .allowed_lateness(millis(200))
                .early_results(millis(200))
                .sum(value),
        ),
        lines(
            "panes",
            keyed()
                .window(sliding)
                .allowed_lateness(millis(200))
                .early_results(millis(200))
                .sum(value),
        ),
        lines("by the clock", keyed().window(sliding.processing_time()).sum(value)),
        lines(
            "sessions",
            keyed().window(Session::new(millis(150))).allowed_lateness(millis(100)).count(),
        ),
        lines("join", keyed().interval_join(keyed(), 1..=300).pairs(|a, b| (*a, *b))),
        lines("timers", lasting),
    ];
    kinds.into_iter().reduce(DataStream::union).unwrap()
}

/// The lines of each step. Keys come and go in waves, so that state outgrows memory and fits again.
fn play(budget: &str, is_disturbed: bool) -> Vec<Vec<String>> {
    let disk = Disk::new();
    let env = disk.env(budget);
    let (input, events) = env.channel::<Event>(4096);
    let mut results = every_kind(events).collect();
    let (mut job, mut steps) = (Harness::new(env).unwrap(), Vec::new());
    for step in 0..30 {
        let (count, keys) = if step % 15 < 5 { (300, 500) } else { (5, 3) };
        for n in (0..count).map(|n| mix(step * 1000 + n)) {
            input.send_at((n % keys, n >> 56), (step * 100 + (n >> 32) % 500) as i64).unwrap();
        }
        input.watermark(step as i64 * 100 + 300).unwrap();
        job.advance(millis(100)).unwrap();
        if is_disturbed && step % 4 == 3 {
            job.replan([("parallelism.default", 1 + step % 3)]).unwrap();
        }
        steps.push(sorted(results.ready()));
    }
    job.finish().unwrap();
    steps.push(sorted(results));
    steps
}

#[test]
fn every_kind_of_state_gives_the_same_at_each_step() {
    let in_memory = play("1g", false);
    for (budget, is_disturbed) in [("1k", false), ("400k", false), ("1k", true), ("400k", true)] {
        for (step, (found, expected)) in
            play(budget, is_disturbed).iter().zip(&in_memory).enumerate()
        {
            let wrong = found.iter().zip(expected).find(|(a, b)| a != b);
            assert_eq!((wrong, found.len()), (None, expected.len()), "{budget}, step {step}");
        }
    }
}

#[test]
fn an_operator_gives_up_its_memory_when_another_needs_it() {
    const KEYS: u64 = 12_000;
    let disk = Disk::new();
    let env = disk.env("4m");
    let mut jobs = [(); 2].map(|()| {
        let (input, keys) = env.channel::<u64>(2 * KEYS as usize);
        let windows = keys.key_by(|key| *key).window(Tumbling::new(seconds(1)));
        (input, windows.count().map(|window| (window.key, window.value)).collect())
    });
    let mut job = Harness::new(env).unwrap();
    for (turn, count) in [(0, KEYS / 2), (1, KEYS), (0, KEYS), (1, KEYS / 2)] {
        (0..count).for_each(|key| jobs[turn].0.send_at(key, 0).unwrap());
        job.step().unwrap();
        assert_eq!(disk.bytes_in("spill") == 0, turn == 0 && count < KEYS, "alone, the first fits");
    }
    job.finish().unwrap();
    for (_, counts) in &mut jobs {
        assert!(
            sorted(counts)
                .into_iter()
                .eq((0..KEYS).map(|key| (key, 1 + u64::from(key < KEYS / 2))))
        );
    }
}

/// The last count of each of 300 keys, which get ten records each.
fn counts<K: Key, S: Data + Default>(
    key: fn(u64) -> K,
    count: fn(&mut S) -> &mut u64,
    settings: &[(&str, &str)],
) -> Vec<u64> {
    let disk = Disk::new();
    let env = disk.env("1k");
    settings.iter().for_each(|(key, value)| _ = env.set(key, value));
    let keyed = env.source(Generator::new(3000, |n| n)).key_by(move |n| key(*n));
    let counted = keyed.process(move |n, state: &mut ValueState<S>, context| {
        *count(state.or_default()) += 1;
        (n >= 2700).then(|| context.emit(*count(state.or_default())));
        Ok(())
    });
    let counts = counted.collect();
    env.execute("counts").unwrap();
    counts.into_vec()
}

#[test]
fn state_that_would_not_come_back_as_it_is_stays_in_memory() {
    #[derive(Clone, Default, Serialize, Deserialize)]
    struct Cached {
        shown: u64,
        #[serde(skip)]
        count: u64,
    }
    #[derive(Clone, Default, Serialize, Deserialize)]
    struct Doubled(#[serde(deserialize_with = "doubled")] u64);
    fn doubled<'de, D: serde::Deserializer<'de>>(from: D) -> Result<u64, D::Error> {
        u64::deserialize(from).map(|count| 2 * count)
    }
    assert_eq!(counts(|n| n % 300, |it: &mut Doubled| &mut it.0, &[]), [10; 300]);
    assert_eq!(counts(|n| n % 300, |it: &mut Cached| &mut it.count, &[]), [10; 300]);
    let in_a_list: fn(&mut Vec<Box<Cached>>) -> &mut u64 = |list| {
        list.resize_with(1, Box::default);
        &mut list[0].count
    };
    assert_eq!(counts(|n| n % 300, in_a_list, &[]), [10; 300]);
    let allowed =
        [("chainring.state.spill-skipped-fields", "true"), ("chainring.batch-size", "10")];
    assert_eq!(counts(|n| n % 300, |it: &mut Cached| &mut it.count, &allowed), [1; 300]);
}

#[test]
fn keys_that_are_equal_and_written_differently_stay_in_memory() {
    let key = |n| Email(format!("{}{}", ["key", "KEY"][n as usize / 300 % 2], n % 300));
    assert_eq!(counts(key, |count: &mut u64| count, &[]), [10; 300]);
}

#[test]
fn a_reduced_record_keeps_its_skipped_field() {
    #[derive(Clone, Serialize, Deserialize)]
    struct Visit {
        user: u64,
        #[serde(skip)]
        count: u64,
    }
    let disk = Disk::new();
    let env = disk.env("1k");
    let visits = env.source(Generator::new(3000, |n| Visit { user: n % 300, count: 1 }));
    let totals = visits.key_by(|it| it.user).reduce(|a, b| Visit { count: a.count + b.count, ..a });
    let last = totals.filter(|it| it.count == 10).collect();
    env.execute("visits").unwrap();
    assert_eq!(last.count(), 300);
}
