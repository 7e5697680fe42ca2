//! A record that is dropped as late is logged and counted.

use chainring::prelude::*;
use chainring::testing::Harness;

use crate::recovery::process::{Stage, Words};
use crate::topic::Topic;

#[test]
fn late_records_count_once_through_restores_and_re_plans() {
    let (env, topic) = (Env::new(), Topic::new(1));
    let times = env.source(topic.clone().event_time(|time| *time, Watermarks::ascending()));
    let by_key = times.key_by(|time| *time);
    by_key.clone().window(Tumbling::new(millis(10))).count().name("tumbling").for_each(drop);
    by_key.window(Sliding::new(millis(10), millis(5))).count().name("panes").for_each(drop);
    let mut job = Harness::new(env).unwrap();
    for parallelism in [3, 2, 2, 1] {
        topic.append(0, [100, 1, 2, 3]);
        job.step().unwrap();
        job.replan([("parallelism.default", parallelism)]).unwrap();
    }
    let report = job.finish().unwrap();
    assert_eq!(["tumbling", "panes"].map(|it| report.operator(it).unwrap().late_records), [12, 12]);
}

fn job(env: Env, words: &Words) -> chainring::Result {
    const LATE: SideOutput<i64> = SideOutput::new("late");
    let times = env.items([10_000_000_000_000, 60_000, 0]);
    let times = times.assign_event_time(|time| *time, Watermarks::ascending()).name("clock");
    let counts =
        times.window_all(Tumbling::new(seconds(1))).late_records(LATE).count().name("count");
    if words.has("keep") {
        counts.side_output(LATE).for_each(drop);
    }
    counts.for_each(drop);
    env.execute("test").map(drop)
}

#[test]
fn the_log_says_how_many_were_dropped_how_late_and_who_moved_the_watermark() {
    let stage = Stage::new(job);
    let log = stage.run("");
    for words in [
        "`clock` has a record of 2286-11-20T17:46:40Z, which is in the future (1 so far)",
        "`count` (subtask 0) dropped 1 late record (1 in all), up to 59s 999ms behind",
        "at 1970-01-01T00:00:59.999Z, where `clock` (subtask 0) had moved it",
    ] {
        assert!(log.contains(words), "{log}");
    }
    std::fs::remove_dir_all(stage.path("checkpoints")).unwrap();
    assert!(!stage.run("keep").contains("dropped"));
}
