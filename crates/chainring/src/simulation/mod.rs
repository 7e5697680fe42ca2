//! Runs whole jobs on one thread, with a fake clock and fake storage, under a seeded scheduler.
//!
//! The driver, the coordinator, the exchanges, the operators and the snapshot format are the real
//! ones. A seed picks a job and all that happens to it, so a failure replays from its seed.
//! `docs/testing.md` says how to run it, and how to add to it.

mod calls;
mod job;
mod scheduler;
mod sink;
mod source;
mod storage;
mod supervisor;
mod world;

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::thread;

use parking_lot::Mutex;

use job::Shape;
use world::{Weather, World};

/// How often each thing has happened.
type Counts = BTreeMap<&'static str, u64>;

/// Turns nest, as a subtask that waits gives turns to the others.
const STACK_BYTES: usize = 256 << 20;

/// Runs the seed's job undisturbed and then in the seed's weather, and gives the second run's trace.
fn simulate(seed: u64, counts: &Mutex<Counts>) -> Result<Vec<String>, String> {
    let (calm, stormy) = (World::new(0, Weather::CALM), World::new(seed, Weather::of(seed)));
    let shape = supervisor::run(seed, &calm).map_err(|why| format!("undisturbed: {why}"))?;
    let outcome = supervisor::run(seed, &stormy).and_then(|_| compare(&shape, &calm, &stormy));
    for (what, times) in stormy.counts.take() {
        *counts.lock().entry(what).or_default() += times;
    }
    let trace = stormy.trace.take();
    outcome.map(|()| trace.clone()).map_err(|why| format!("{}\n{why}", trace.join("\n")))
}

fn compare(shape: &Shape, calm: &World, stormy: &World) -> Result<(), String> {
    for (sink, is_ordered) in shape.ordered_sinks.iter().enumerate() {
        let [expected, found] = [calm, stormy].map(|world| {
            let mut rows = world.database.borrow().rows(sink);
            // A stable sort by key leaves each key's order to be compared.
            rows.sort_by_key(|row| (row.key, (!is_ordered).then_some(*row)));
            rows
        });
        if found != expected {
            let at = found.iter().zip(&expected).take_while(|(a, b)| a == b).count();
            let (row, right, rows, all) =
                (found.get(at), expected.get(at), found.len(), expected.len());
            return Err(format!(
                "sink {sink} has {rows} of {all} rows; row {at} is {row:?}, not {right:?}"
            ));
        }
    }
    Ok(())
}

/// Runs the seeds on all cores, and fails with the first that goes wrong.
fn simulate_all(seeds: Range<u64>) -> Counts {
    let (next, counts, failures) =
        (AtomicU64::new(seeds.start), Mutex::default(), Mutex::new(BTreeMap::new()));
    let work = || {
        // Jobs warn of each failure that they are made to suffer.
        let _quiet = tracing::dispatcher::set_default(&tracing_subscriber::registry().into());
        let is_wanted = |seed: &u64| seeds.contains(seed) && failures.lock().is_empty();
        while let Some(seed) = Some(next.fetch_add(1, Relaxed)).filter(is_wanted) {
            let outcome = chainring_chain::catch_panic(|| simulate(seed, &counts));
            if let Err(why) = outcome.unwrap_or_else(|panic| Err(panic.to_string())) {
                failures.lock().insert(seed, why);
            }
        }
    };
    thread::scope(|threads| {
        for _ in 0..thread::available_parallelism().map_or(1, usize::from) {
            thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(threads, work).unwrap();
        }
    });
    if let Some((seed, why)) = failures.into_inner().pop_first() {
        panic!("{why}\nseed {seed} fails; CHAINRING_SEEDS={seed}..{} replays it", seed + 1);
    }
    counts.into_inner()
}

#[test]
fn a_disturbed_job_ends_with_the_output_of_an_undisturbed_one() {
    if let Ok(seeds) = std::env::var("CHAINRING_SEEDS") {
        let (first, end) =
            seeds.split_once("..").expect("CHAINRING_SEEDS is a range, as in 0..100");
        return println!("{:#?}", simulate_all(first.parse().unwrap()..end.parse().unwrap()));
    }
    let counts = simulate_all(0..500);
    let essentials = [
        "crash after publishing",
        "crash before committing",
        "crash before publishing",
        "failure after committing",
        "failure while opening",
        "torn write",
        "timeout",
        "re-plan",
        "start from a savepoint",
        "stop",
        "key read from disk",
        "shared file",
        "drain",
        "snapshot with records in flight",
        "restore of records in flight",
    ];
    for what in essentials {
        assert!(counts.contains_key(what), "no seed has a {what}: {counts:#?}");
    }
}

#[test]
fn a_seed_replays_exactly() {
    let replay = || {
        let _quiet = tracing::dispatcher::set_default(&tracing_subscriber::registry().into());
        for seed in 0..10 {
            assert_eq!(simulate(seed, &Mutex::default()), simulate(seed, &Mutex::default()));
        }
    };
    thread::Builder::new().stack_size(STACK_BYTES).spawn(replay).unwrap().join().unwrap();
}
