//! Snapshots that get through while an operator is far behind. The simulation tries these at depth;
//! here they run on threads.
//!
//! Each job has more output than its slow sink could take in the time that a test may run. So a
//! request that is answered at all has overtaken that output.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::thread::sleep;

use chainring::prelude::*;
use chainring::{Job, Outcome, Results};
use serde::{Deserialize, Serialize};

use crate::support::{env_in, eventually, sorted};

const OUTPUT: u64 = 30_000;

/// A sink that takes ten seconds for every thousand records, until it is hurried.
#[derive(Clone, Default)]
struct Brake {
    is_off: Arc<AtomicBool>,
    passed: Arc<AtomicU64>,
}

impl Brake {
    fn off() -> Self {
        Self { is_off: Arc::new(true.into()), ..Self::default() }
    }

    fn on<T: Data>(&self, records: DataStream<T>) -> Results<T> {
        let brake = self.clone();
        let slow = move |_: &T| {
            brake.passed.fetch_add(1, Relaxed);
            if !brake.is_off.load(Relaxed) {
                sleep(millis(10));
            }
        };
        records.inspect(slow).collect()
    }

    fn start(&self, env: Env) -> Job {
        let job = env.start("test").unwrap();
        eventually("the output begins", || self.passed.load(Relaxed) > 0);
        job
    }

    #[track_caller]
    fn assert_overtaken(&self) {
        assert!(self.passed.load(Relaxed) < OUTPUT / 2);
    }
}

type Flood = fn(&Env) -> DataStream<u64>;

fn at_once(env: &Env, keys: u64) -> KeyedStream<u64, u64> {
    let numbers = Generator::new(keys, |n| n).event_time(|_| 0i64, Watermarks::ascending());
    env.source(numbers).key_by(|n| *n)
}

fn tumbling(env: &Env) -> DataStream<u64> {
    at_once(env, OUTPUT).window(Tumbling::new(hours(1))).count().map(|window| window.key)
}

fn sliding(env: &Env) -> DataStream<u64> {
    let windows = at_once(env, OUTPUT / 2).window(Sliding::new(millis(2), millis(1))).count();
    windows.map(|window| window.key * 2 + (window.end - 1) as u64)
}

fn flat_map(env: &Env) -> DataStream<u64> {
    env.items([0, 1, 2]).flat_map(|third| (0..OUTPUT / 3).map(move |n| third * OUTPUT / 3 + n))
}

fn one_window(env: &Env) -> DataStream<u64> {
    at_once(env, 1).window(Tumbling::new(hours(1))).process(|_, _, _, context| {
        (0..OUTPUT).for_each(|n| context.emit(n));
        Ok(())
    })
}

const FLOODS: [Flood; 4] = [tumbling, sliding, flat_map, one_window];

/// The output of a run that is stopped in mid-flood, and then that of one which finishes.
fn stopped_and_resumed(flood: Flood, before: &[&str], after: &[&str]) -> Vec<u64> {
    let (directory, brake) = (tempfile::tempdir().unwrap(), Brake::default());
    let env = env_in(directory.path(), before);
    let first = brake.on(flood(&env));
    let job = brake.start(env);
    job.checkpoint().unwrap();
    job.stop().unwrap();
    assert_eq!(job.wait().unwrap().outcome, Some(Outcome::Stopped));
    brake.assert_overtaken();

    let env = env_in(directory.path(), after);
    let second = Brake::off().on(flood(&env));
    env.execute("test").unwrap();
    first.chain(second).collect()
}

#[test]
fn a_stop_overtakes_a_flood_and_the_next_run_has_the_rest_at_any_parallelism() {
    let unchained = ["pipeline.operator-chaining=false", "parallelism.default=2"];
    std::thread::scope(|threads| {
        for flood in FLOODS {
            threads.spawn(move || {
                for (before, after) in [(&[][..], &unchained[..]), (&unchained, &[])] {
                    assert!(
                        sorted(stopped_and_resumed(flood, before, after)).into_iter().eq(0..OUTPUT)
                    );
                }
            });
        }
    });
}

#[test]
fn held_output_keeps_its_order_through_a_restore() {
    for flood in [flat_map, one_window] {
        assert!(stopped_and_resumed(flood, &[], &[]).into_iter().eq(0..OUTPUT));
    }
}

#[test]
fn checkpoints_change_neither_the_results_of_a_firing_nor_their_order() {
    for flood in FLOODS {
        let env = Env::new();
        let undisturbed = flood(&env).collect();
        env.execute("test").unwrap();

        let (directory, brake) = (tempfile::tempdir().unwrap(), Brake::default());
        let env = env_in(directory.path(), &[]);
        let results = brake.on(flood(&env));
        let job = brake.start(env);
        job.checkpoint().unwrap();
        brake.assert_overtaken();
        brake.is_off.store(true, Relaxed);
        job.wait().unwrap();
        assert!(results.eq(undisturbed));
    }
}

#[test]
fn a_re_plan_overtakes_a_flood_and_hands_its_records_over_as_they_are() {
    #[derive(Clone, Serialize, Deserialize)]
    struct Numbered(#[serde(serialize_with = "rounded")] u64);
    fn rounded<S: serde::Serializer>(n: &u64, to: S) -> Result<S::Ok, S::Error> {
        to.serialize_u64(n / 100 * 100)
    }

    let (env, brake) = (Env::new(), Brake::default());
    let results = brake.on(env.items([()]).flat_map(|()| (0..OUTPUT).map(Numbered)));
    let job = brake.start(env);
    job.replan([("pipeline.operator-chaining", false)]).unwrap();
    brake.assert_overtaken();
    brake.is_off.store(true, Relaxed);
    job.wait().unwrap();
    assert!(results.map(|it| it.0).eq(0..OUTPUT));
}

#[test]
fn a_stop_gets_past_async_calls_that_hang_and_the_next_run_repeats_them() {
    let directory = tempfile::tempdir().unwrap();
    let run = |hangs: bool| {
        let env = env_in(directory.path(), &[]);
        let call = move |n: u64| async move {
            if hangs && n >= 10 {
                std::future::pending::<()>().await;
            }
            Fallible::Ok(n)
        };
        let brake = Brake::off();
        let numbers = env.source(Generator::new(5000, |n| n)).rebalance();
        let results = brake.on(numbers.async_map(Calls::ordered(4), call));
        let job = brake.start(env);
        if hangs {
            eventually("input waits for the calls", || job.report().records_read() > 14);
            job.stop().unwrap();
        }
        job.wait().unwrap();
        results
    };
    assert!(run(true).chain(run(false)).eq(0..5000));
}

#[test]
fn a_stop_without_checkpoints_overtakes_a_flood_that_a_new_run_would_make_again() {
    let (env, brake) = (Env::new(), Brake::default());
    let _results = brake.on(tumbling(&env));
    brake.start(env).stop().unwrap();
    brake.assert_overtaken();
}

#[test]
fn a_stop_waits_for_all_that_a_channel_has_accepted() {
    let (directory, brake) = (tempfile::tempdir().unwrap(), Brake::default());
    let env = env_in(directory.path(), &[]);
    let (input, numbers) = env.channel::<u64>(1);
    let results = brake.on(numbers.flat_map(|count| 0..count));
    input.send(200).unwrap();
    brake.start(env).stop().unwrap();
    assert!(results.eq(0..200));
}

#[test]
fn a_checkpoint_waits_for_records_that_would_not_come_back_as_they_are() {
    #[derive(Clone, Serialize, Deserialize)]
    struct Price {
        #[serde(deserialize_with = "doubled")]
        cents: u64,
    }
    fn doubled<'de, D: serde::Deserializer<'de>>(from: D) -> Result<u64, D::Error> {
        u64::deserialize(from).map(|cents| cents * 2)
    }

    let (directory, brake) = (tempfile::tempdir().unwrap(), Brake::default());
    let env = env_in(directory.path(), &[]);
    let orders = env.source(Generator::endless(|n| n).rate(1.0));
    let prices =
        orders.flat_map(|n| (1..=if n == 0 { 200 } else { 0 }).map(|cents| Price { cents }));
    let results = brake.on(prices);
    brake.start(env).stop().unwrap();
    assert!(results.map(|price| price.cents).eq(1..=200));
}

#[test]
fn a_checkpoint_waits_for_records_with_a_field_that_serde_skips() {
    #[derive(Clone, Serialize, Deserialize)]
    struct Line {
        text: String,
        #[serde(skip)]
        number: u64,
    }

    let (directory, brake) = (tempfile::tempdir().unwrap(), Brake::default());
    let env = env_in(directory.path(), &[]);
    let files = env.source(Generator::endless(|n| n).rate(1.0));
    let line = |number| Line { text: String::new(), number };
    let results = brake.on(files.flat_map(move |n| (1..=if n == 0 { 200 } else { 0 }).map(line)));
    brake.start(env).stop().unwrap();
    assert!(results.map(|line| line.number).eq(1..=200));
}

#[test]
fn records_in_flight_are_refused_by_a_job_in_which_they_could_go_to_another_operator() {
    let (directory, brake) = (tempfile::tempdir().unwrap(), Brake::default());
    let env = env_in(directory.path(), &[]);
    let first = brake.on(env.items([OUTPUT]).flat_map(|count| 0..count));
    brake.start(env).stop().unwrap();

    let changed = |uid: &str| {
        let env = env_in(directory.path(), &[]);
        let counts = env.items([OUTPUT]).flat_map(|count| [count]).name("added");
        let numbers = counts.flat_map(|count| [count]).flat_map(|count| 0..count);
        let rest = Brake::off().on(if uid.is_empty() { numbers } else { numbers.uid(uid) });
        env.execute("test").map(|_| rest)
    };
    let refusal = changed("").unwrap_err().to_string();
    assert!(refusal.contains(r#"add .uid("flat_map")"#), "{refusal}");
    assert!(first.chain(changed("flat_map").unwrap()).eq(0..OUTPUT));
}

#[test]
fn output_is_held_only_within_the_budget_and_a_cancel_still_gets_through() {
    let (directory, brake) = (tempfile::tempdir().unwrap(), Brake::default());
    let env = env_in(directory.path(), &["chainring.memory.budget=2m"]);
    let made = Arc::new(AtomicU64::new(0));
    let count = made.clone();
    let endless = env.items([()]).flat_map(move |()| {
        let count = count.clone();
        std::iter::repeat_with(move || count.fetch_add(1, Relaxed))
    });
    let _results = brake.on(endless);
    let job = brake.start(env);
    let control = job.control();
    let checkpoint = std::thread::spawn(move || control.checkpoint());
    eventually("output is held", || made.load(Relaxed) > 10_000);
    let passed = brake.passed.load(Relaxed);
    eventually("the sink goes on", || brake.passed.load(Relaxed) > passed + 20);
    // A record and its time take 16 bytes, and records get half of the budget.
    assert!(made.load(Relaxed) < 2 * (1 << 20) / 16);
    job.cancel();
    job.wait().unwrap();
    assert!(checkpoint.join().unwrap().is_err());
}
