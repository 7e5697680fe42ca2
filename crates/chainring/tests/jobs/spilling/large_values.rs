//! One key with very many entries.

use std::sync::atomic::{AtomicI64, Ordering::Relaxed};

use chainring::prelude::*;
use chainring::testing::Harness;
use serde::{Deserialize, Serialize};

use super::{Disk, mix};

const ENTRIES: u64 = 40_000;

thread_local! {
    /// The entries that exist on the harness's thread.
    static ALIVE: AtomicI64 = const { AtomicI64::new(0) };
}

#[derive(Serialize, Deserialize)]
#[serde(from = "u64")]
struct Entry(u64);

impl From<u64> for Entry {
    fn from(n: u64) -> Self {
        ALIVE.with(|alive| alive.fetch_add(1, Relaxed));
        Self(n)
    }
}

impl Clone for Entry {
    fn clone(&self) -> Self {
        self.0.into()
    }
}

impl Drop for Entry {
    fn drop(&mut self) {
        ALIVE.with(|alive| alive.fetch_sub(1, Relaxed));
    }
}

fn sum(entries: impl Iterator<Item = u64>) -> u64 {
    entries.fold(0, u64::wrapping_add)
}

/// `hold` keeps all entries under one key until the end, and then emits parts of their sum.
fn assert_holds(hold: fn(KeyedStream<(), u64>) -> DataStream<u64>) {
    let disk = Disk::new();
    let env = disk.env("128k");
    let (input, numbers) = env.channel(ENTRIES as usize);
    let parts = hold(numbers.key_by(|_| ())).collect();
    let mut job = Harness::new(env).unwrap();
    for quarter in 0..4 {
        (quarter..ENTRIES)
            .step_by(4)
            .for_each(|n| input.send_at(mix(n), n as i64 / 4 + quarter as i64 * 10_000).unwrap());
        job.step().unwrap();
        let alive = ALIVE.with(|alive| alive.load(Relaxed));
        assert!(alive < 10_000, "{alive} entries are in memory");
        job.replan([("parallelism.default", 1 + quarter % 2)]).unwrap();
    }
    job.finish().unwrap();
    assert_eq!(sum(parts), sum((0..ENTRIES).map(mix)));
}

#[test]
fn a_list() {
    assert_holds(|numbers| {
        numbers.process_with_timers(
            |n, list: &mut ValueState<ListState<Entry>>, context| {
                list.or_default().push(n.into());
                context.set_timer(Timer::Event(i64::MAX));
                Ok(())
            },
            |_, list, context| {
                context.emit(sum(list.or_default().drain().map(|it| it.0)));
                Ok(())
            },
        )
    });
}

#[test]
fn a_map_with_a_timer_for_each_entry() {
    assert_holds(|numbers| {
        numbers.process_with_timers(
            |n, map: &mut ValueState<MapState<i64, Entry>>, context| {
                let time = context.event_time().unwrap();
                map.or_default().insert(time, n.into());
                context.set_timer(Timer::Event(time));
                Ok(())
            },
            |timer, map, context| {
                context.emit(map.or_default().remove(&timer.time()).unwrap().0);
                Ok(())
            },
        )
    });
}

#[test]
fn a_window() {
    assert_holds(|numbers| {
        let windows = numbers.map(Entry::from).key_by(|_| ()).window(Session::new(hours(1)));
        windows.process(|_, _, all, context| {
            context.emit(sum(all.iter().map(|it| it.0)));
            Ok(())
        })
    });
}

#[test]
fn a_side_of_a_join() {
    assert_holds(|numbers| {
        let last = numbers.clone().filter(|n| *n == mix(ENTRIES - 1)).key_by(|_| ());
        numbers
            .map(Entry::from)
            .key_by(|_| ())
            .interval_join(last, 0..=50_000)
            .pairs(|entry, _| entry.0)
    });
}

#[test]
fn a_map_whose_values_grow_in_place_and_one_that_is_flattened() {
    #[derive(Clone, Default, Serialize, Deserialize)]
    struct Flat {
        #[serde(flatten)]
        by_name: MapState<String, u8>,
    }
    assert_holds(|numbers| {
        numbers.process_with_timers(
            |n, state: &mut ValueState<(MapState<u64, Vec<Entry>>, Flat)>, context| {
                let (lists, flat) = state.or_default();
                lists.update(n % 100, |list| list.push(n.into()));
                flat.by_name.insert((n % 1000).to_string(), 0);
                context.set_timer(Timer::Event(i64::MAX));
                Ok(())
            },
            |_, state, context| {
                let (lists, flat) = state.or_default();
                assert_eq!(flat.by_name.len(), 1000);
                context.emit(sum(lists.iter().flat_map(|(_, list)| list).map(|it| it.0)));
                Ok(())
            },
        )
    });
}

#[test]
fn a_long_count_window_is_stored_between_its_firings() {
    let env = Env::new();
    let (input, numbers) = env.channel(3000);
    let windows = numbers.map(Entry::from).key_by(|_| ()).sliding_count_window(2500, 1);
    let sizes = windows
        .process(|_, _, all, context| {
            context.emit(all.len());
            Ok(())
        })
        .collect();
    let mut job = Harness::new(env).unwrap().restore_after_every_step();
    for round in 0..3 {
        (0..1100).for_each(|n| input.send(round + n).unwrap());
        job.step().unwrap();
    }
    job.finish().unwrap();
    assert!(sizes.eq((1..=3300).map(|seen| seen.min(2500))));
}

#[test]
fn plain_values_that_are_all_large_and_all_in_use_still_spill() {
    let disk = Disk::new();
    let env = disk.env("4m");
    let (input, keys) = env.channel::<u64>(100);
    let grown = keys.key_by(|key| *key).process(|_, text: &mut ValueState<String>, context| {
        text.or_default().push_str(&"x".repeat(300_000));
        context.emit(text.or_default().len());
        Ok(())
    });
    let lengths = grown.collect();
    let mut job = Harness::new(env).unwrap();
    for _ in 0..3 {
        (0..5).for_each(|key| input.send(key).unwrap());
        job.step().unwrap();
    }
    assert!(disk.bytes_in("spill") > 2_000_000, "{}", disk.bytes_in("spill"));
    job.finish().unwrap();
    assert_eq!(lengths.max(), Some(900_000));
}
