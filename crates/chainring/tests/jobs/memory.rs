//! What waits between a job and the program around it is bounded in records and in bytes.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};

use chainring::Outcome;
use chainring::prelude::*;

use crate::support::{env_with, eventually};

const CHECKPOINTS: &str = "execution.checkpointing.interval=1h";

/// Makes texts of `bytes` bytes, and counts them.
fn texts(bytes: usize) -> (impl Fn(u64) -> String + Send + Sync + 'static, Arc<AtomicU64>) {
    let made = Arc::<AtomicU64>::default();
    let count = made.clone();
    let make = move |_| {
        count.fetch_add(1, SeqCst);
        "x".repeat(bytes)
    };
    (make, made)
}

/// Waits until the count stands still. On a busy machine that may be early, which fails no test.
#[track_caller]
fn stays_below(made: &AtomicU64, limit: u64) {
    let (mut last, mut unchanged) = (0, 0);
    eventually("the job stands still", || {
        let now = made.load(SeqCst);
        assert!(now < limit, "{now} records have been made");
        unchanged = if now == last && now > 0 { unchanged + 1 } else { 0 };
        last = now;
        unchanged == 200
    });
}

#[test]
fn a_lazy_reader_holds_back_records_of_any_size_with_and_without_checkpoints() {
    // The bounds allow for a checkpoint that takes a minute.
    for (bytes, limit) in [(1, 250_000), (1 << 18, 100)] {
        for settings in [&[][..], &[CHECKPOINTS]] {
            let env = env_with(settings);
            env.set("chainring.memory.budget", "8m");
            let (make, made) = texts(bytes);
            let mut lazy = env.source(Generator::endless(make)).collect_lazily();
            let job = env.start("lazy").unwrap();
            assert!(lazy.next().is_some());
            stays_below(&made, limit);
            job.cancel();
            assert_eq!(job.wait().unwrap().outcome, Some(Outcome::Cancelled));
        }
    }
}

#[test]
fn a_minimum_pause_between_checkpoints_does_not_let_records_pile_up() {
    let pause = "execution.checkpointing.min-pause=1h";
    let env = env_with(&[CHECKPOINTS, pause, "chainring.memory.budget=8m"]);
    let (make, made) = texts(1 << 18);
    let _unread = env.source(Generator::endless(make)).collect_lazily();
    let _job = env.start("paused").unwrap();
    stays_below(&made, 100);
}

#[test]
fn a_lazy_reader_gets_each_record_once_through_a_restart_and_early_checkpoints() {
    let env = env_with(&[
        CHECKPOINTS,
        "parallelism.default=2",
        "restart-strategy.type=fixed-delay",
        "restart-strategy.fixed-delay.delay=0",
        "chainring.memory.budget=1m",
    ]);
    let has_failed = AtomicBool::new(false);
    let fail_once = move |n| match n == 150_001 && !has_failed.swap(true, SeqCst) {
        true => Err("once"),
        false => Ok(n),
    };
    let numbers = env.source(Generator::new(300_000, |n| n)).rebalance().try_map(fail_once);
    let lazy = numbers.collect_lazily();
    let job = env.start("restarted").unwrap();
    assert!(crate::support::sorted(lazy).into_iter().eq(0..300_000));
    assert_eq!(job.wait().unwrap().outcome, Some(Outcome::Finished));
}

#[test]
fn a_lazy_reader_that_leaves_ends_a_job_with_checkpoints() {
    let env = env_with(&[CHECKPOINTS]);
    let mut numbers = env.source(Generator::endless(|n| n)).collect_lazily();
    let job = env.start("left").unwrap();
    assert_eq!(numbers.next(), Some(0));
    drop(numbers);
    assert_eq!(job.wait().unwrap().outcome, Some(Outcome::OutputClosed));
}

#[test]
fn records_that_are_larger_than_the_budget_get_through() {
    for settings in [&[][..], &[CHECKPOINTS]] {
        let env = env_with(settings);
        env.set("chainring.memory.budget", "64k");
        let lazy = env.iter((0..40).map(texts(1 << 20).0)).rebalance().collect_lazily();
        let job = env.start("large").unwrap();
        assert_eq!(lazy.count(), 40);
        job.wait().unwrap();
    }
}

#[test]
fn an_iterator_runs_only_a_few_large_records_ahead() {
    let env = env_with(&["chainring.memory.budget=8m"]);
    let (make, made) = texts(1 << 18);
    let _unread = env.iter((0..).map(make)).collect_lazily();
    let _job = env.start("ahead").unwrap();
    stays_below(&made, 30);
}

#[test]
fn collect_keeps_more_than_the_budget() {
    let env = env_with(&["chainring.memory.budget=64k"]);
    let numbers = env.source(Generator::new(100_000, |n| n)).collect();
    env.execute("kept").unwrap();
    assert!(numbers.eq(0..100_000));
}
