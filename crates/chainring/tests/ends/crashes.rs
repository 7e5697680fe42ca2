//! Exactly once, through SIGKILL.

use std::os::unix::process::ExitStatusExt;
use std::process::Command;
use std::time::Duration;

use crate::process::{Output, Rig};

fn die_at_each(output: Output, points: &[&str]) {
    let mut rig = Rig::new(output);
    for (life, point) in points.iter().enumerate() {
        let mut job = rig.start(|orders| {
            orders.dies_at = Some(format!("delivery-{point}"));
            orders.parallelism = [3, 1, 2][life % 3];
        });
        let death = loop {
            rig.feed(90);
            if let Some(death) = job.0.try_wait().unwrap() {
                break death;
            }
        };
        assert_eq!(death.signal(), Some(9), "{point}");
    }
    rig.finish(rig.start(|orders| orders.parallelism = 2));
}

#[test]
#[ignore = "needs a broker"]
fn a_crash_at_each_step_of_a_commit_to_kafka_writes_every_record_once() {
    let points = ["before-transaction", "before-mark", "before-commit", "after-transaction"];
    die_at_each(Output::kafka(), &points);
}

#[test]
#[ignore = "needs a broker and PostgreSQL"]
fn a_crash_at_each_step_of_a_commit_to_postgres_writes_every_record_once() {
    die_at_each(Output::postgres(), &["before-transaction", "before-commit", "after-transaction"]);
}

fn restore_twice(output: Output) {
    let mut rig = Rig::new(output);
    rig.feed(60);
    let mut old = rig.start(|_| ());
    old.says("checkpointed");
    rig.catch_up();
    old.signal("STOP");
    let [second, third] = ["second", "third"].map(|name| {
        let (from, to) = (rig.orders().checkpoints, rig.folder(name));
        assert!(Command::new("cp").arg("-r").args([&from, &to]).status().unwrap().success());
        to
    });

    let mut new = rig.start(|orders| (orders.checkpoints, orders.parallelism) = (second, 2));
    new.says("checkpointed");
    rig.feed(60);
    rig.catch_up();
    old.signal("CONT");
    assert!(old.says("failed").contains("fenced"));
    rig.finish(new);

    // Going back repeats what came since, and no mark may hide any of it.
    let _again = rig.start(|orders| orders.checkpoints = third);
    let count = || rig.written().iter().filter(|it| it.number >= 60).count();
    crate::support::eventually("all since the checkpoint is written again", || count() == 120);
}

#[test]
#[ignore = "needs a broker"]
fn a_paused_process_is_fenced_from_kafka_by_its_successor() {
    restore_twice(Output::kafka());
}

#[test]
#[ignore = "needs a broker and PostgreSQL"]
fn a_paused_process_is_fenced_from_postgres_by_its_successor() {
    restore_twice(Output::postgres());
}

fn kill_at_random(output: Output) {
    let seed = std::env::var("CHAINRING_SEED").map_or(7, |seed| seed.parse().unwrap());
    let (mut rig, mut random) = (Rig::new(output), fastrand::Rng::with_seed(seed));
    for _ in 0..8 {
        rig.feed(900);
        let mut job = rig.start(|orders| {
            (orders.parallelism, orders.replans) = (random.usize(1..5), Some(random.u64(..)));
        });
        job.says(["checkpointed", "replanned"][random.usize(..2)]);
        std::thread::sleep(Duration::from_millis(random.u64(..600)));
    }
    rig.finish(rig.start(|orders| orders.parallelism = 2));
}

#[test]
#[ignore = "needs a broker"]
fn sigkill_and_random_replans_from_kafka_to_kafka() {
    kill_at_random(Output::kafka());
}

#[test]
#[ignore = "needs a broker and PostgreSQL"]
fn sigkill_and_random_replans_from_kafka_to_postgres() {
    kill_at_random(Output::postgres());
}
