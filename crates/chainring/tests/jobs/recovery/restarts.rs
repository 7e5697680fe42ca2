//! Restarts after an error or a panic.

use std::sync::atomic::{AtomicU32, Ordering};

use chainring::Report;
use chainring::prelude::*;
use tempfile::tempdir;

use super::numbers::Numbers;
use super::*;

/// Fails at the number 50, so many times, by an error and a panic in turn.
fn flaky(numbers: DataStream<u64>, failures: u32) -> DataStream<u64> {
    let tries = AtomicU32::new(0);
    let checked = numbers.process(move |n, context| {
        match (n == 50).then(|| tries.fetch_add(1, Ordering::SeqCst)).filter(|it| *it < failures) {
            Some(tried) if tried % 2 == 0 => return Err("out of luck".into()),
            Some(_) => panic!("out of luck"),
            None => context.emit(n),
        }
        Ok(())
    });
    checked.name("flaky")
}

fn run(strategy: &[&str], failures: u32) -> chainring::Result<Report> {
    let folder = tempdir().unwrap();
    let env = env_in(&folder, &["execution.checkpointing.interval=1ms", "parallelism.default=2"]);
    env.set("restart-strategy.fixed-delay.delay", "1ms");
    env.set("restart-strategy.exponential-delay.initial-backoff", "1ms");
    for (key, value) in strategy.iter().filter_map(|setting| setting.split_once('=')) {
        env.set(&format!("restart-strategy.{key}"), value);
    }
    let numbers = env.source(Numbers::below(100).per_checkpoint(20));
    let counts = count(flaky(numbers, failures)).collect();
    let report = env.execute("test")?;
    assert_eq!(sorted(counts), counts_below(100));
    Ok(report)
}

#[test]
fn each_strategy_restarts_as_often_as_it_may_and_repeats_no_output() {
    let fixed = ["type=fixed-delay", "fixed-delay.attempts=2"];
    let exponential = ["exponential-delay.attempts-before-reset-backoff=3"];
    let rate =
        ["type=failure-rate", "failure-rate.delay=1ms", "failure-rate.failure-rate-interval=1h"];
    for (strategy, allowed) in [(&["type=none"][..], 0), (&fixed, 2), (&exponential, 3), (&rate, 1)]
    {
        assert_eq!(run(strategy, allowed).unwrap().restarts, u64::from(allowed));
        let error = run(strategy, allowed + 1).unwrap_err();
        assert_says(error, &["`flaky`", "out of luck"]);
    }
}

#[test]
fn a_job_whose_source_cannot_replay_does_not_restart() {
    let folder = tempdir().unwrap();
    let env = env_in(&folder, &[]);
    flaky(env.iter(0..100), 1).for_each(drop);
    assert_says(env.execute("test").unwrap_err(), &["out of luck"]);
}

#[test]
fn a_job_that_fails_while_it_drains_does_not_restart() {
    let folder = tempdir().unwrap();
    let env = env_in(&folder, &[]);
    let numbers = env.source(Numbers::pausing_at(50));
    let timed = numbers.assign_event_time(|n| *n as i64, Watermarks::ascending());
    let counts = timed.window_all(Tumbling::new(minutes(1))).count();
    flaky(counts.map(|window| window.value), 1).for_each(drop);
    let job = start_and_read(env, 50);
    job.drain().unwrap_err();
    assert_says(job.wait().unwrap_err(), &["out of luck"]);
}
