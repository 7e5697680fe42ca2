//! State that goes by itself, and the harness's count of what is left.

use chainring::prelude::*;
use chainring::testing::{Harness, StateCount};
use chainring::{Expiring, ExpiringList, ExpiringMap, Sweep};
use serde::{Deserialize, Serialize};

use crate::support::{at_times, env_in, in_all_conditions, sorted};

#[test]
fn a_time_to_live_in_event_time_ignores_the_clock() {
    in_all_conditions(|env, start| {
        let (input, stream) = env.channel::<u8>(16);
        let mut counts =
            stream.key_by(|key| *key).state_ttl_in_event_time(millis(10)).count().collect();
        let mut job = start(env);
        let mut play = |records: &[(u8, i64)], watermark| {
            records.iter().for_each(|(key, time)| input.send_at(*key, *time).unwrap());
            input.watermark(watermark).unwrap();
            job.advance(hours(1)).unwrap();
            (sorted(counts.ready()), job.state().unwrap().keys)
        };
        assert_eq!(
            play(&[(1, 100), (2, 100), (2, 105), (2, 96)], 109),
            (vec![(1, 1), (2, 1), (2, 2), (2, 3)], 2)
        );
        assert_eq!(play(&[], 110), (vec![], 1));
        // The watermark is still short of the deadline, but the second record is not.
        assert_eq!(play(&[(2, 114), (2, 124)], 111), (vec![(2, 1), (2, 4)], 1));
        assert_eq!(play(&[], 134), (vec![], 0));
    });
}

#[test]
fn a_timer_finds_the_value_until_its_deadline_however_far_the_watermark_jumps() {
    in_all_conditions(|env, start| {
        let (input, stream) = env.channel::<u8>(16);
        let found =
            stream.key_by(|key| *key).state_ttl_in_event_time(millis(10)).process_with_timers(
                |_, value: &mut ValueState<()>, context| {
                    value.set(());
                    [9, 10].into_iter().for_each(|time| context.set_timer(Timer::Event(time)));
                    Ok(())
                },
                |timer, value, context| {
                    context.emit((timer.time(), value.get().is_some()));
                    Ok(())
                },
            );
        let (mut found, mut job) = (found.collect(), start(env));
        input.send_at(0, 0).unwrap();
        job.step().unwrap();
        assert_eq!(job.state().unwrap().timers, 2);
        input.watermark(1000).unwrap();
        job.step().unwrap();
        assert_eq!(found.ready(), [(9, true), (10, false)]);
    });
}

#[test]
fn changing_the_clock_of_a_time_to_live_starts_it_anew() {
    let directory = tempfile::tempdir().unwrap();
    for (run, in_event_time) in (1..).zip([true, false, true]) {
        let env = env_in(&directory, &["execution.checkpointing.interval=20ms"]);
        let (input, stream) = env.channel::<u8>(4);
        let keyed = stream.key_by(|key| *key);
        let keyed = if in_event_time {
            keyed.state_ttl_in_event_time(hours(1))
        } else {
            keyed.state_ttl(hours(1))
        };
        let (mut counts, job) = (keyed.count().collect(), env.start("clocks").unwrap());
        input.send_at(0, 5).unwrap();
        assert_eq!(counts.next(), Some((0, run)));
        job.stop().unwrap();
    }
}

#[derive(Clone, Default, Serialize, Deserialize)]
struct Recent {
    counts: ExpiringMap<u16, u32>,
    all: ExpiringList<u16>,
}

impl Expiring for Recent {
    fn sweep(&mut self, sweep: &mut Sweep) {
        self.counts.sweep(sweep);
        self.all.sweep(sweep);
    }

    fn is_spent(&self) -> bool {
        self.counts.is_empty() && self.all.is_empty()
    }
}

/// Counts each number, but forgets the multiples of 7. It emits the count and both lengths.
fn note(
    n: u16,
    recent: &mut ValueState<Recent>,
    context: &mut KeyedContext<'_, (), (u32, usize, usize)>,
) -> Fallible {
    let Recent { counts, all } = recent.or_default();
    counts.update(n, |count| *count += 1);
    all.push(n);
    if n.is_multiple_of(7) {
        counts.remove(&(n + 1));
    }
    context.emit((counts.get(&n).unwrap(), counts.len(), all.len()));
    Ok(())
}

#[test]
fn each_entry_lasts_from_its_own_last_write_in_either_time() {
    in_all_conditions(|env, start| {
        let (input, stream) = env.channel::<u16>(4096);
        let by_events = stream
            .clone()
            .key_by(|_| ())
            .entry_ttl_in_event_time(millis(10))
            .process(note)
            .collect();
        let by_clock = stream.key_by(|_| ()).entry_ttl(millis(10)).process(note).collect();
        let (mut job, mut random) = (start(env), fastrand::Rng::with_seed(2));
        let (mut counts, mut all, mut expected) =
            (std::collections::BTreeMap::new(), Vec::new(), Vec::new());
        for now in (0..60).step_by(3) {
            counts.retain(|_, (_, written)| *written + 10 > now);
            all.retain(|written| *written + 10 > now);
            for n in std::iter::repeat_with(|| random.u16(..1500)).take(120) {
                input.send_at(n, now).unwrap();
                let count = counts.get(&n).map_or(0, |(count, _)| *count) + 1;
                counts.insert(n, (count, now));
                all.push(now);
                n.is_multiple_of(7).then(|| counts.remove(&(n + 1)));
                expected.push((count, counts.len(), all.len()));
            }
            job.advance(millis(3)).unwrap();
        }
        assert_eq!(job.state().unwrap().keys, 2);
        input.watermark(67).unwrap();
        job.advance(millis(7)).unwrap();
        assert_eq!(job.state().unwrap(), StateCount::default());
        job.finish().unwrap();
        assert!(by_events.into_vec() == expected && by_clock.into_vec() == expected);
    });
}

#[test]
fn entries_that_nothing_would_expire_are_refused() {
    let env = Env::new();
    let (input, stream) = env.channel::<u16>(4);
    let _results = stream.key_by(|_| ()).process(note).collect();
    let mut job = Harness::new(env).unwrap().restore_after_every_step();
    input.send(1).unwrap();
    let message = job.step().unwrap_err().to_string();
    assert!(message.contains("would never expire; call `entry_ttl`"), "{message}");
}

#[test]
fn deduplication_passes_one_record_a_period_and_forgets_it() {
    const LATE: SideOutput<(u8, i64)> = SideOutput::new("late");
    in_all_conditions(|env, start| {
        let (input, stream) = env.channel::<(u8, i64)>(16);
        let firsts =
            stream.clone().key_by(|it| it.0).deduplicate_with_late_records(millis(10), LATE);
        let (mut late, mut firsts) =
            (firsts.side_output(LATE).collect(), firsts.name("events").collect());
        let mut by_clock =
            stream.key_by(|it| it.0).deduplicate_in_processing_time(seconds(2)).collect();
        let mut job = start(env);
        let mut play = |records: &[(u8, i64)], watermark| {
            records.iter().for_each(|record| input.send_at(*record, record.1).unwrap());
            input.watermark(watermark).unwrap();
            job.advance(seconds(1)).unwrap();
            (sorted(firsts.ready()), sorted(by_clock.ready()), job.state_of("events").unwrap().keys)
        };
        let first = [(1, 50), (1, 50), (1, 59), (1, 41), (1, 40), (2, 50)];
        assert_eq!(play(&first, 68), (vec![(1, 40), (1, 50), (2, 50)], vec![(1, 50), (2, 50)], 2));
        assert_eq!(play(&[(1, 59), (1, 58), (1, 60)], 70), (vec![(1, 60)], vec![], 1));
        assert_eq!(play(&[(1, 69)], 80), (vec![], vec![(1, 69)], 0));
        assert_eq!(late.ready(), [(1, 58)]);
        let message = job.state_of("evnts").unwrap_err().to_string();
        assert!(
            message.contains("no keyed operator `evnts`") && message.contains("events"),
            "{message}"
        );
    });
}

#[test]
fn the_harness_counts_state_in_memory_and_on_disk_alike() {
    let first = std::cell::OnceCell::new();
    in_all_conditions(|env, start| {
        let (input, stream) = env.channel::<u32>(4096);
        let leaky = stream.clone().key_by(|n| *n).process_with_timers(
            |n, value: &mut ValueState<u32>, context| {
                value.set(n);
                [10, 20].into_iter().for_each(|time| context.set_timer(Timer::Event(time)));
                Ok(())
            },
            |_, value, _: &mut KeyedContext<'_, _, ()>| {
                if value.get().is_some_and(|n| n % 10 > 0) {
                    value.clear();
                }
                Ok(())
            },
        );
        let _results = leaky.name("leaky").collect();
        let _counts = stream
            .key_by(|n| n % 7)
            .window(Sliding::new(millis(10), millis(5)))
            .count()
            .name("tidy")
            .collect();
        let mut job = start(env);
        (0..3000).for_each(|n| input.send_at(n, 0).unwrap());
        job.step().unwrap();
        let full = job.state_of("leaky").unwrap();
        assert_eq!((full.keys, full.timers, job.state_of("tidy").unwrap().keys), (3000, 6000, 7));
        assert_eq!(*first.get_or_init(|| full), full);
        input.watermark(20).unwrap();
        job.step().unwrap();
        let left = job.state().unwrap();
        assert_eq!(
            (left.keys, left.timers, job.state_of("tidy").unwrap()),
            (300, 0, StateCount::default())
        );
        assert!((300..full.bytes / 10).contains(&left.bytes));
    });
}

#[test]
fn a_record_ahead_of_its_watermark_takes_nothing_from_an_earlier_timer() {
    fn add(
        time: i64,
        all: &mut ValueState<ExpiringList<i64>>,
        context: &mut KeyedContext<'_, (), Vec<i64>>,
    ) -> Fallible {
        all.or_default().push(time);
        context.set_timer(Timer::Event(time + 5));
        Ok(())
    }
    let env = Env::new();
    let of_entries = at_times(&env, [0, 20]).entry_ttl_in_event_time(millis(10));
    let of_entries = of_entries.process_with_timers(add, |_, all, context| {
        context.emit(all.or_default().iter().collect());
        Ok(())
    });
    let of_keys = at_times(&env, [0, 20]).state_ttl_in_event_time(millis(10)).process_with_timers(
        |time, all: &mut ValueState<Vec<i64>>, context| {
            all.or_default().push(time);
            context.set_timer(Timer::Event(time + 5));
            Ok(())
        },
        |timer, all, context| {
            context
                .emit(all.or_default().extract_if(.., |it| *it < timer.time()).collect::<Vec<_>>());
            Ok(())
        },
    );
    let (of_entries, of_keys) = (of_entries.collect(), of_keys.collect());
    env.execute("timers").unwrap();
    assert_eq!(of_entries.into_vec(), [[0], [20]]);
    assert_eq!(of_keys.into_vec(), [[0], [20]]);
}

#[test]
fn what_expires_in_event_time_does_not_depend_on_the_order_of_arrival() {
    in_all_conditions(|env, start| {
        let (input, stream) = env.channel::<i64>(16);
        let keyed = stream.key_by(|_| ());
        let recent = keyed.clone().entry_ttl_in_event_time(millis(10)).process(
            |time, all: &mut ValueState<ExpiringList<i64>>, context| {
                all.or_default().push(time);
                context.emit((time, all.or_default().len() as u64));
                Ok(())
            },
        );
        let ordered = keyed.in_event_time_order().key_by(|_| ());
        let (recent, counts) =
            (recent.collect(), ordered.state_ttl_in_event_time(millis(10)).count().collect());
        let mut job = start(env);
        for (times, watermark) in [([50, 9, 0], 5), ([14, 55, 8], 20)] {
            times.into_iter().for_each(|time| input.send_at(time, time).unwrap());
            input.watermark(watermark).unwrap();
            job.step().unwrap();
        }
        job.finish().unwrap();
        assert_eq!(sorted(recent), [(0, 1), (8, 2), (9, 3), (14, 3), (50, 1), (55, 2)]);
        assert_eq!(Vec::from_iter(counts.map(|it| it.1)), [1, 2, 3, 4, 1, 2]);
    });
}
