//! Which inputs hold the watermark, and where.

use chainring::prelude::*;
use chainring::testing::Harness;

use super::uploads::Uploads;
use crate::support::env_with;
use crate::topic::Topic;

#[test]
fn a_followed_source_without_event_time_holds_no_timer_back() {
    let (env, rules, topic) =
        (env_with(&["parallelism.default=2"]), Uploads::default(), Topic::new(1));
    let times = env.source(topic.clone().event_time(|time| *time, Watermarks::ascending()));
    let all = times.union(env.source(rules.clone()).filter(|_| false));
    let counts = all.window_all(Tumbling::new(millis(10))).count();
    let mut counts = counts.assign_event_time(|it| it.end, Watermarks::ascending()).collect();
    let mut job = Harness::new(env).unwrap();
    rules.add([vec![0]]);
    topic.append(0, [1, 2, 10]);
    job.advance(millis(5)).unwrap();
    assert_eq!(Vec::from_iter(counts.ready().iter().map(|window| window.value)), [2]);
}

#[test]
fn a_restore_under_the_same_plan_leaves_a_late_record_late() {
    for (parallelism, restores) in [(1, false), (1, true), (2, false), (2, true)] {
        let env = Env::new();
        env.parallelism(parallelism);
        let timed = |times: DataStream<i64>| {
            let everywhere = times.broadcast().map(|time| time);
            everywhere.assign_event_time(|time| *time, Watermarks::ascending())
        };
        let ((ahead, first), (behind, second)) = (env.channel(4), env.channel(4));
        let all = timed(first).union(timed(second));
        all.window_all(Tumbling::new(millis(10))).count().name("count").for_each(drop);
        let job = Harness::new(env).unwrap();
        let mut job = if restores { job.restore_after_every_step() } else { job };
        for (input, time) in [(&ahead, 20), (&behind, 1), (&behind, 20), (&ahead, 5)] {
            input.send(time).unwrap();
            job.step().unwrap();
        }
        let late = job.finish().unwrap().operator("count").unwrap().late_records;
        assert_eq!(late, parallelism as u64, "restores: {restores}");
    }
}

#[test]
fn a_source_that_waits_for_splits_keeps_its_watermark_through_restores() {
    let (env, files, topic) = (Env::new(), Uploads::default(), Topic::new(1));
    env.set("parallelism.default", 2);
    let ahead = env.source(files.clone().event_time(|time| *time, Watermarks::ascending()));
    let behind = env.source(topic.clone().event_time(|time| *time, Watermarks::ascending()));
    let counts = ahead.union(behind).window_all(Tumbling::new(millis(10))).count();
    let mut starts = counts.map(|window| window.start).collect();
    let mut job = Harness::new(env).unwrap();
    files.add([vec![1], vec![1000]]);
    topic.append(0, [10]);
    job.advance(millis(5)).unwrap();
    assert_eq!(starts.ready(), [0]);
    for (parallelism, time) in [(2, 20), (3, 30), (1, 40)] {
        job.replan([("parallelism.default", parallelism)]).unwrap();
        topic.append(0, [time]);
        job.advance(millis(5)).unwrap();
        assert_eq!(starts.ready(), [time - 10]);
    }
}

#[test]
fn an_idle_assigner_behind_a_filter_gets_its_backlog_before_it_is_passed() {
    let (env, rare, busy) = (env_with(&["chainring.batch-size=2"]), Topic::new(1), Topic::new(1));
    let watermarks = Watermarks::ascending().idle_after(millis(50));
    let wanted = env.source(rare.clone()).filter(|time| *time >= 0);
    let all = wanted.assign_event_time(|time| *time, watermarks);
    let all = all.union(env.source(busy.clone().event_time(|time| *time, watermarks)));
    let counts = all.window_all(Tumbling::new(millis(10))).count().map(|it| it.value).collect();
    let mut job = Harness::new(env).unwrap();
    job.advance(millis(100)).unwrap();
    rare.append(0, [-1; 100].into_iter().chain([1]));
    busy.append(0, [20]);
    job.finish().unwrap();
    assert_eq!(counts.into_vec(), [1, 1]);
}
