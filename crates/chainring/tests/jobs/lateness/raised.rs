//! A job that is resumed with a longer allowed lateness.

use std::path::Path;

use chainring::prelude::*;

use crate::support::eventually;
use crate::topic::Topic;

/// Reads these times and stops. Gives each result's start and count, and the late records so far.
fn run(
    (directory, topic): (&Path, &Topic),
    sliding: bool,
    lateness: u64,
    times: &[i64],
) -> (Vec<(i64, u64)>, u64) {
    let env = Env::new();
    env.set("execution.checkpointing.dir", directory.display());
    let timed = env.source(topic.clone().event_time(|time| *time, Watermarks::ascending()));
    let windows = match sliding {
        true => timed.window_all(Sliding::new(millis(10), millis(5))),
        false => timed.window_all(Tumbling::new(millis(10))),
    };
    let counts = windows.allowed_lateness(millis(lateness)).count().name("count");
    let counts = counts.filter(|it| it.start % 10 == 0).map(|it| (it.start, it.value)).collect();
    topic.append(0, times.iter().copied());
    let job = env.start("test").unwrap();
    eventually("all is read", || job.report().records_read() == times.len() as u64);
    job.stop().unwrap();
    let late = job.wait().unwrap().operator("count").unwrap().late_records;
    (counts.into_vec(), late)
}

#[test]
fn a_window_that_was_forgotten_gives_no_partial_result_under_a_longer_lateness() {
    for sliding in [false, true] {
        let (directory, topic) = (tempfile::tempdir().unwrap(), Topic::new(1));
        let run = |lateness, times| run((directory.path(), &topic), sliding, lateness, times);
        assert_eq!(run(10, &[1, 2, 21, 35]), (vec![(0, 2), (20, 1)], 0));
        assert_eq!(run(1000, &[3, 22]), (vec![(20, 2)], 1));
        assert_eq!(run(1000, &[100, 4, 23]), (vec![(30, 1), (20, 3)], 2));
    }
}
