//! A backlog of files, and then a live source. `ends/kafka_hybrid.rs` has the same with Kafka.

use std::ops::Range;
use std::path::Path;
use std::sync::{Arc, Mutex};

use chainring::io::Hybrid;
use chainring::prelude::*;
use chainring::testing::Harness;

use crate::support::{CONDITIONS, env_in, env_with, failure_of, sorted};

const SEAM: i64 = 300;

/// Deals the times out to so many files, each in order.
fn write(folder: &Path, files: usize, times: Range<i64>) -> JsonLines<i64> {
    std::fs::create_dir_all(folder).unwrap();
    for file in 0..files {
        let lines: String =
            times.clone().skip(file).step_by(files).map(|it| format!("{it}\n")).collect();
        std::fs::write(folder.join(format!("{file}.jsonl")), lines).unwrap();
    }
    JsonLines::new(folder)
}

/// The two overlap from 200 to 400.
fn both(env: &Env, directory: &Path, seam: i64, follows: bool) -> DataStream<i64> {
    let (backlog, live) =
        (write(&directory.join("old"), 1, 0..400), write(&directory.join("new"), 3, 200..500));
    let live = if follows { live.follow(seconds(1)) } else { live };
    env.source(Hybrid::new(backlog, live, seam).event_time(|time| *time, Watermarks::ascending()))
}

#[test]
fn each_record_comes_once_the_backlog_first_and_none_late() {
    for ((settings, restores), follows) in
        CONDITIONS.into_iter().flat_map(|it| [(it, false), (it, true)])
    {
        let (directory, env) = (tempfile::tempdir().unwrap(), env_with(settings));
        env.set("chainring.batch-size", 16);
        let (times, order) =
            (both(&env, directory.path(), SEAM, follows), Arc::new(Mutex::new(Vec::new())));
        let noted = order.clone();
        // It is chained to the source, so it sees the order in which all subtasks read.
        env.set("pipeline.operator-chaining.enabled", true);
        let times = times.process(move |time, context| {
            noted.lock().unwrap().push((time, context.watermark()));
            context.emit(time);
            Ok(())
        });
        let counts = times
            .window_all(Tumbling::new(millis(1)))
            .count()
            .map(|it| (it.start, it.value))
            .collect();
        let mut job = Harness::new(env).unwrap();
        while job.read_batch().unwrap() {
            if restores {
                job.restore().unwrap();
            }
        }
        job.advance(seconds(5)).unwrap();
        job.finish().unwrap();
        assert_eq!(sorted(counts), Vec::from_iter((0..500).map(|time| (time, 1))), "{settings:?}");
        let order = order.lock().unwrap();
        assert!(order.is_sorted_by_key(|(time, _)| *time >= SEAM), "{settings:?}");
        let is_prompt =
            order.iter().any(|(time, watermark)| *time < SEAM && *watermark > Some(200));
        assert!(is_prompt, "the live splits hold the backlog's watermark back");
    }
}

#[test]
fn a_restored_job_keeps_its_seam() {
    let (directory, mut all) = (tempfile::tempdir().unwrap(), Vec::new());
    for (seam, is_last) in [(SEAM, false), (SEAM + 50, true)] {
        let env = env_in(directory.path().join("checkpoints"), &["parallelism.default=2"]);
        env.set("execution.checkpointing.interval", "20ms");
        let (old, new) = (directory.path().join("old"), directory.path().join("new"));
        if !is_last {
            _ = (write(&old, 1, 0..400), write(&new, 2, 200..500));
        }
        let backlog = JsonLines::<i64>::new(old)
            .rate(chainring::io::Rate::per_second(if is_last { 1e6 } else { 20.0 }));
        let hybrid = Hybrid::new(backlog, JsonLines::new(new), seam);
        let mut times =
            env.source(hybrid.event_time(|time| *time, Watermarks::ascending())).collect();
        let job = env.start("seam").unwrap();
        all.extend(times.next());
        if is_last {
            _ = job.wait().unwrap()
        } else {
            job.stop().unwrap()
        }
        all.extend(times);
        assert_eq!(all.len() >= 300, is_last);
    }
    assert_eq!(sorted(all), Vec::from_iter(0..500));
}

#[test]
fn a_backlog_that_never_ends_is_refused() {
    let directory = tempfile::tempdir().unwrap();
    let files = || write(directory.path(), 1, 0..1);
    let message = failure_of(|env| {
        let hybrid = Hybrid::new(files().follow(seconds(1)), files(), SEAM);
        env.source(hybrid.event_time(|time| *time, Watermarks::ascending())).print();
    });
    assert!(message.contains("a backlog must end"), "{message}");
}
