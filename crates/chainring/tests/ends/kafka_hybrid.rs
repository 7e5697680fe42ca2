//! A backlog of files, and then a topic. Each number is its own event time.

use std::path::Path;

use chainring::io::{Hybrid, KafkaStart};
use chainring::prelude::*;
use chainring_connectors::rdkafka::producer::{BaseRecord, Producer};
use tempfile::tempdir;

use crate::support::{env_with, eventually, sorted};
use crate::topic::{PATIENCE, Topic};
use crate::{checkpointed, fails};

/// The numbers below 600, in two files.
fn archive(directory: &Path) -> JsonLines<u32> {
    for half in [0, 300] {
        let lines: String = (half..half + 300).map(|it| format!("{it}\n")).collect();
        std::fs::write(directory.join(format!("{half}.jsonl")), lines).unwrap();
    }
    JsonLines::new(directory)
}

fn time_of(number: &u32) -> i64 {
    i64::from(*number)
}

#[test]
#[ignore = "needs a broker"]
fn windows_are_whole_across_the_seam_and_across_stops() {
    let (topic, files, checkpoints) =
        (Topic::keeping_all(2), tempdir().unwrap(), tempdir().unwrap());
    let (sender, counts) = std::sync::mpsc::channel();
    let (mut backlog, mut all) = (archive(files.path()), Vec::new());
    for (parallelism, numbers) in [(3, 400..800), (1, 800..1000)] {
        (0..2).for_each(|partition| {
            topic.fill(partition, numbers.clone().skip(partition as usize).step_by(2))
        });
        let (env, sender) = (checkpointed(checkpoints.path()), sender.clone());
        env.set("parallelism.default", parallelism);
        let both = Hybrid::new(backlog, topic.numbers(), 550_i64);
        let read = env.source(both.event_time(time_of, Watermarks::ascending()));
        let windows = read.window_all(Tumbling::new(millis(100))).count().name("counts");
        windows.for_each(move |it| _ = sender.send((it.start, it.value)));
        let job = env.start("hybrid").unwrap();
        // The last window stays open.
        eventually("the windows close", || {
            all.extend(counts.try_iter());
            all.len() as u32 >= numbers.end / 100 - 1
        });
        assert_eq!(job.control().report().operator("counts").unwrap().late_records, 0);
        job.stop().unwrap();
        // The files have been read, so they may be gone.
        backlog = JsonLines::new(files.path().join("gone"));
    }
    assert_eq!(sorted(all), Vec::from_iter((0..9).map(|it| (it * 100, 100))));
}

#[test]
#[ignore = "needs a broker"]
fn a_topic_that_may_have_lost_records_after_the_seam_is_refused() {
    let (topic, files) = (Topic::keeping_all(1), tempdir().unwrap());
    topic.fill(0, 0..700);
    topic.delete_before(500);
    let read = |seam: i64, allows_gap| {
        let env = env_with(&[]);
        let both = Hybrid::new(archive(files.path()), topic.numbers().bounded(), seam);
        let both = if allows_gap { both.allow_gap() } else { both };
        let numbers = env.source(both.event_time(time_of, Watermarks::ascending())).collect();
        (env.execute("hybrid"), sorted(numbers))
    };
    assert_eq!(read(550, false).1, Vec::from_iter(0..700));
    fails(read(450, false).0, &[&topic.name, "may be missing", "allow_gap"]);
    assert_eq!(read(450, true).1, Vec::from_iter((0..450).chain(500..700)));
}

#[test]
#[ignore = "needs a broker"]
fn a_start_after_the_seam_is_refused() {
    let (topic, files, env) = (Topic::keeping_all(1), tempdir().unwrap(), env_with(&[]));
    let producer = topic.producer(&[]);
    for number in 1..700 {
        let text = number.to_string();
        producer
            .send(BaseRecord::<(), _>::to(&topic.name).payload(&text).timestamp(number))
            .unwrap();
    }
    producer.flush(PATIENCE).unwrap();
    let live = topic.numbers().start(KafkaStart::Time(500)).bounded();
    let both = Hybrid::new(archive(files.path()), live, 450_i64);
    env.source(both.event_time(time_of, Watermarks::ascending())).for_each(drop);
    fails(env.execute("hybrid"), &["may be missing"]);
}
