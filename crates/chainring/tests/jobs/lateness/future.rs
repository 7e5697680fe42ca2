//! Times from the future, and watermarks that they have spoilt.

use std::path::Path;
use std::time::Duration;

use chainring::prelude::*;
use chainring::testing::Harness;

use crate::support::{env_with, eventually};
use crate::topic::Topic;

/// Some time in 2286.
const FUTURE: i64 = 10_000_000_000_000;

/// The start of each window of 10 ms, and its number of records. Sliding windows keep panes.
fn counts(times: DataStream<i64>, sliding: bool) -> chainring::Results<(i64, u64)> {
    let counts = match sliding {
        true => times.window_all(Sliding::new(millis(10), millis(5))).count(),
        false => times.window_all(Tumbling::new(millis(10))).count(),
    };
    let counts = counts.name("count").filter(|window| window.start % 10 == 0);
    counts.map(|window| (window.start, window.value)).collect()
}

fn timed(env: &Env, topic: &Topic, watermarks: Watermarks, at_source: bool) -> DataStream<i64> {
    match at_source {
        true => env.source(topic.clone().event_time(|time| *time, watermarks)),
        false => env.source(topic.clone()).assign_event_time(|time| *time, watermarks),
    }
    .name("times")
}

#[test]
fn a_record_from_the_future_is_kept_and_counted_and_makes_no_other_late() {
    for (at_source, per_record) in [(true, false), (true, true), (false, false)] {
        let (env, topic, watermarks) = (Env::new(), Topic::new(1), Watermarks::ascending());
        let watermarks = if per_record { watermarks.per_record() } else { watermarks };
        let mut counts = counts(timed(&env, &topic, watermarks, at_source), false);
        let mut job = Harness::new(env).unwrap().restore_after_every_step();
        topic.append(0, [FUTURE, 1, FUTURE, 2]);
        job.step().unwrap();
        topic.append(0, [3, 11, FUTURE]);
        job.step().unwrap();
        assert_eq!(counts.ready(), [(0, 3)]);
        let report = job.finish().unwrap();
        assert_eq!(counts.into_vec(), [(10, 1), (FUTURE, 3)]);
        assert_eq!(report.operator("times").unwrap().future_records, 3);
    }
}

#[test]
fn a_job_may_let_any_time_move_the_watermark_and_keeps_that_through_a_restore() {
    let (env, topic) = (Env::new(), Topic::new(1));
    let watermarks = Watermarks::ascending().max_ahead(Duration::MAX);
    let counts = counts(timed(&env, &topic, watermarks, true), false);
    let mut job = Harness::new(env).unwrap().restore_after_every_step();
    for time in [1, FUTURE, 2] {
        topic.append(0, [time]);
        job.step().unwrap();
    }
    assert_eq!(job.finish().unwrap().operator("count").unwrap().late_records, 1);
    assert_eq!(counts.into_vec(), [(0, 1), (FUTURE, 1)]);
}

/// Stops a job after a wrong time, resumes it with these settings, and gives it two records more.
fn resumed(wrong: i64, settings: &[&str], at_source: bool, sliding: bool) -> Vec<(i64, u64)> {
    let (directory, topic) = (tempfile::tempdir().unwrap(), Topic::new(1));
    let start = |settings, watermarks, directory: &Path| {
        let env = env_with(settings);
        env.set("execution.checkpointing.dir", directory.display());
        (counts(timed(&env, &topic, watermarks, at_source), sliding), env.start("test").unwrap())
    };
    topic.append(0, [1, wrong]);
    let (_, job) = start(&[], Watermarks::ascending().max_ahead(Duration::MAX), directory.path());
    eventually("both are read", || job.report().records_read() == 2);
    job.stop().unwrap();
    job.wait().unwrap();

    topic.append(0, [21, 22]);
    topic.close_all();
    let (counts, job) = start(settings, Watermarks::ascending(), directory.path());
    job.wait().unwrap();
    counts.into_vec()
}

#[test]
fn a_restored_watermark_that_is_in_the_future_is_reset_and_all_else_kept() {
    for (at_source, sliding) in [(true, false), (false, true)] {
        assert_eq!(resumed(FUTURE, &[], at_source, sliding), [(20, 2), (FUTURE, 1)]);
    }
}

#[test]
fn any_other_restored_watermark_is_reset_on_request() {
    let reset = ["chainring.state-recovery.reset-watermarks=true"];
    for (at_source, sliding) in [(true, true), (false, false)] {
        assert_eq!(resumed(1000, &[], at_source, sliding), [(1000, 1)]);
        assert_eq!(resumed(1000, &reset, at_source, sliding), [(20, 2), (1000, 1)]);
    }
}

#[test]
fn a_time_that_fits_no_window_is_skipped_or_ends_the_job_without_a_restart() {
    for (extreme, skips) in
        [(i64::MAX, true), (i64::MIN, true), (i64::MAX, false), (i64::MIN, false)]
    {
        let (env, topic) = (env_with(&["execution.checkpointing.interval=1h"]), Topic::new(1));
        topic.append(0, [1, extreme, 2]);
        topic.close_all();
        let times = timed(&env, &topic, Watermarks::ascending(), true);
        let counts = counts(if skips { times.skip_errors() } else { times }, false);
        match env.execute("test") {
            Ok(report) => {
                assert_eq!((skips, report.operator("times").unwrap().bad_records), (true, 1));
                assert_eq!(counts.into_vec(), [(0, 2)]);
            }
            Err(error) => assert!(!skips && error.to_string().contains("`count`"), "{error}"),
        }
    }
}
