//! A job that gains or loses `bounded()` between a stop and its restore.

use std::ops::Range;

use chainring::io::KafkaSource;
use chainring_connectors::rdkafka::producer::Producer;
use tempfile::tempdir;

use crate::checkpointed;
use crate::kafka_changes::reads;
use crate::kafka_source::{expect, start};
use crate::support::eventually;
use crate::topic::{Mock, PATIENCE, Topic};

/// At this rate only the first record is read.
const STANDSTILL: f64 = 0.0001;

#[test]
fn a_bounded_read_that_is_resumed_as_an_endless_one_goes_on_in_its_finished_partitions_too() {
    let (cluster, directory) = (Mock::new(1).unwrap(), tempdir().unwrap());
    let topic = Topic::on(&cluster, "numbers", 2);
    // The first is empty, so it is finished at once.
    topic.fill(1, 0..5);
    reads(directory.path(), topic.numbers().bounded().rate(STANDSTILL), 0..1);
    topic.fill(0, 5..7);
    topic.fill(1, 7..9);

    let env = checkpointed(directory.path());
    env.set("parallelism.default", 2);
    let (_job, numbers) = start(env, topic.numbers());
    expect(&numbers, 1..9);
    (0..2).for_each(|partition| topic.fill(partition, [9 + partition]));
    expect(&numbers, 9..11);
}

#[test]
fn an_endless_read_that_is_resumed_as_a_bounded_one_ends() {
    let ((_cluster, topic), directory) = (Topic::mocked(), tempdir().unwrap());
    topic.fill(0, 0..5);
    reads(directory.path(), topic.numbers(), 0..5);
    topic.fill(0, 5..9);
    let (job, numbers) = start(checkpointed(directory.path()), topic.numbers().bounded());
    eventually("it ends", || job.has_ended());
    assert_eq!(Vec::from_iter(numbers.try_iter()), [5, 6, 7, 8]);
}

/// A transaction's marker is the last before the end, so only the next record shows the end.
#[test]
#[ignore = "needs a broker"]
fn the_record_behind_the_end_of_a_bounded_read_is_left_for_an_endless_one() {
    let (topic, directory) = (Topic::new(1), tempdir().unwrap());
    let run = |source: KafkaSource<u32>, expected: Range<u32>| {
        let env = checkpointed(directory.path());
        // It keeps the job from finishing with its source.
        let (_input, others) = env.channel::<u32>(1);
        others.for_each(drop);
        let (job, numbers) = start(env, source);
        expect(&numbers, expected);
        job.checkpoint().unwrap();
        job.stop().unwrap();
    };
    topic.begin(0, 0..3).commit_transaction(PATIENCE).unwrap();
    run(topic.numbers().bounded().rate(STANDSTILL), 0..1);
    topic.fill(0, 3..6);
    run(topic.numbers().bounded(), 1..3);
    run(topic.numbers(), 3..6);
}
