//! When checkpoints are taken, which are kept, and which is restored.

use std::sync::mpsc;
use std::{fs, thread};

use chainring::Outcome;
use chainring::prelude::*;
use tempfile::tempdir;

use super::numbers::Numbers;
use super::*;

#[test]
fn checkpoints_go_on_after_a_file_has_ended_and_it_is_not_read_again() {
    let folder = tempdir().unwrap();
    let file = folder.path().join("ten.jsonl");
    fs::write(&file, (100..110).map(|n| format!("{n}\n")).collect::<String>()).unwrap();
    let job = |numbers| {
        let env = env_in(folder.path().join("checkpoints"), &["parallelism.default=2"]);
        let all = env.source(JsonLines::<u64>::new(&file)).union(env.source(numbers)).collect();
        (env, all)
    };

    let (env, first) = job(Numbers::pausing_at(20));
    let running = start_and_read(env, 30);
    assert_eq!([(); 3].map(|()| running.checkpoint().unwrap()), [1, 2, 3]);
    running.stop().unwrap();

    let (env, second) = job(Numbers::below(50));
    assert_eq!(env.execute("test").unwrap().records_read(), 30);
    assert_eq!(together([first, second]), Vec::from_iter((0..50).chain(100..110)));
}

#[test]
fn a_damaged_newest_checkpoint_is_refused_until_the_user_moves_it() {
    let folder = tempdir().unwrap();
    let job = |numbers| {
        let env = env_in(&folder, &["execution.checkpointing.num-retained=2"]);
        let counts = count(env.source(numbers)).collect();
        (env, counts)
    };
    let (env, first) = job(Numbers::pausing_at(20));
    stop_after(env, 20);
    stop_after(job(Numbers::pausing_at(40)).0, 20);

    let newest = folder.path().join("chk-101");
    let file = newest.join("snapshot.chainring");
    let whole = fs::read(&file).unwrap();
    let mut flipped = whole.clone();
    flipped[100] ^= 1;
    for damaged in [&flipped[..], &whole[..whole.len() / 2], &[]] {
        fs::write(&file, damaged).unwrap();
        let (env, none) = job(Numbers::below(60));
        let error = env.execute("test").unwrap_err();
        let path = file.to_str().unwrap();
        assert_says(error, &[path, "is damaged", "fall back to checkpoint 1", "repeat output"]);
        assert_eq!(none.count(), 0);
    }

    fs::rename(newest, folder.path().join("damaged")).unwrap();
    let (env, rest) = job(Numbers::below(60));
    env.execute("test").unwrap();
    assert_eq!(together([first, rest]), counts_below(60));
}

#[test]
fn a_finished_job_reads_and_writes_nothing_when_it_is_run_again() {
    let folder = tempdir().unwrap();
    let run = || {
        let env = env_in(&folder, &[]);
        let counts = count(env.source(Numbers::below(20))).collect();
        let report = env.execute("test").unwrap();
        (report.outcome.unwrap(), report.records_read(), sorted(counts))
    };
    assert_eq!(run(), (Outcome::Finished, 20, counts_below(20)));
    assert_eq!(run(), (Outcome::AlreadyFinished, 0, vec![]));
}

#[test]
fn only_the_newest_are_retained() {
    let folder = tempdir().unwrap();
    let env = env_in(&folder, &["state.checkpoints.num-retained=3"]);
    env.source(Numbers::pausing_at(1)).for_each(drop);
    let job = env.start("test").unwrap();
    for _ in 0..5 {
        job.checkpoint().unwrap();
    }
    assert_eq!(names_in(&folder, "chk-"), ["chk-3", "chk-4", "chk-5"]);
}

#[test]
fn the_minimum_pause_beats_the_interval() {
    let folder = tempdir().unwrap();
    let settings = ["execution.checkpointing.interval=1ms", "execution.checkpointing.min-pause=1h"];
    let env = env_in(&folder, &settings);
    env.source(Numbers::pausing_at(1)).for_each(drop);
    let job = env.start("test").unwrap();
    eventually("the first is complete", || job.report().checkpoints > 0);
    thread::sleep(millis(50));
    assert_eq!(job.checkpoint().unwrap(), 2);
}

#[test]
fn a_checkpoint_that_times_out_fails_the_job_unless_that_is_tolerated() {
    let (fails, goes_on) = (Err("checkpoint"), Ok(Some(Outcome::Cancelled)));
    for (tolerated, expected) in [(0, fails), (2, fails), (1_000_000, goes_on)] {
        let folder = tempdir().unwrap();
        let env =
            env_in(&folder, &["execution.checkpointing.timeout=10ms", "restart-strategy=none"]);
        env.set("execution.checkpointing.tolerable-failed-checkpoints", tolerated);
        let (blocked, is_blocked) = mpsc::channel();
        let blocking = env.source(Numbers::pausing_at(1)).process(move |_, context| {
            blocked.send(())?;
            eventually("the job is cancelled", || context.is_cancelled());
            Ok(())
        });
        blocking.for_each(|()| ());
        let job = env.start("test").unwrap();
        is_blocked.recv().unwrap();

        assert_says(job.checkpoint().unwrap_err(), &["10ms (execution.checkpointing.timeout)"]);
        if expected.is_ok() {
            job.cancel();
        }
        assert_eq!(job.wait().map(|report| report.outcome).map_err(|error| error.code()), expected);
        assert_eq!([names_in(&folder, "chk-"), names_in(&folder, ".pending")].concat(), [""; 0]);
    }
}
