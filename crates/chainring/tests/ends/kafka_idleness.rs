//! A partition is idle only while the broker keeps saying that nothing waits in it.

use chainring::Job;
use chainring::prelude::*;
use chainring_connectors::rdkafka::producer::Producer;
use chainring_connectors::rdkafka::types::{RDKafkaApiKey, RDKafkaRespErr};

use crate::kafka_source::source_picture;
use crate::support::eventually;
use crate::topic::{Mock, PATIENCE, Topic};

/// Gives a job whose one partition is idle.
fn idle_job(topic: &Topic) -> Job {
    let (env, watermarks) = (Env::new(), Watermarks::ascending().idle_after(millis(1)));
    env.source(topic.numbers().watermarks(watermarks)).for_each(drop);
    let job = env.ui("127.0.0.1:0").start("idle").unwrap();
    await_idle(&job, true);
    job
}

#[track_caller]
fn await_idle(job: &Job, is_idle: bool) {
    eventually("the partition changes", || source_picture(job)["splits"][0]["idle"] == is_idle);
}

#[test]
fn an_unreachable_partition_is_not_idle() {
    let (cluster, topic) = Topic::mocked();
    let job = idle_job(&topic);
    cluster.broker_down(1).unwrap();
    await_idle(&job, false);
    cluster.broker_up(1).unwrap();
    await_idle(&job, true);
}

#[test]
fn a_partition_whose_records_cannot_be_fetched_is_not_idle() {
    let (cluster, topic) = Topic::mocked();
    let job = idle_job(&topic);
    let broken_disk = RDKafkaRespErr::RD_KAFKA_RESP_ERR_KAFKA_STORAGE_ERROR;
    cluster.request_errors(RDKafkaApiKey::Fetch, &[broken_disk; 10_000]);
    topic.fill(0, 0..5);
    await_idle(&job, false);
    cluster.clear_request_errors(RDKafkaApiKey::Fetch);
    await_idle(&job, true);
}

/// The mock answers a fetch that finds nothing only when its wait is over. So of two records that
/// are written in order, either may be fetched first.
#[test]
fn records_in_order_are_not_late_when_partitions_wake_from_idleness() {
    const ROUNDS: i32 = 4;
    for parallelism in [1, 2] {
        let cluster = Mock::new(2).unwrap();
        let topic = Topic::on(&cluster, "times", 2);
        (0..2).for_each(|it| cluster.partition_leader("times", it, Some(it + 1)).unwrap());
        let env = Env::new().ui("127.0.0.1:0");
        env.set("parallelism.default", parallelism);
        let source = topic.kafka().set("fetch.wait.max.ms", 700).source(["times"]).json::<i64>();
        let counts = env
            .source(source.event_time(|time| *time, Watermarks::ascending().idle_after(millis(1))))
            .key_by(|_| 0)
            .window(Tumbling::new(seconds(1)))
            .count()
            .collect();
        let (job, producer) = (env.start("waking").unwrap(), topic.producer(&[]));
        let has_read = |count| job.report().operator("read-kafka").unwrap().records_in == count;
        let is_idle = |split: usize| source_picture(&job)["splits"][split]["idle"] == true;
        for round in 0..ROUNDS {
            eventually("both are idle", || is_idle(0) && is_idle(1));
            topic.send(&producer, round % 2, [round * 10_000]);
            topic.send(&producer, 1 - round % 2, [round * 10_000 + 5000]);
            eventually("both are read", || has_read(2 * (round as u64 + 1)));
        }
        job.drain().unwrap();
        assert_eq!(counts.into_vec().len(), 2 * ROUNDS as usize, "at {parallelism}");
    }
}

#[test]
#[ignore = "needs a broker"]
fn a_partition_with_an_open_transaction_is_not_idle() {
    let topic = Topic::new(1);
    let job = idle_job(&topic);
    let transaction = topic.begin(0, 0..5);
    await_idle(&job, false);
    transaction.abort_transaction(PATIENCE).unwrap();
    await_idle(&job, true);
}

#[test]
#[ignore = "needs a broker"]
fn only_a_partition_that_is_read_to_its_end_turns_idle() {
    let topic = Topic::new(3);
    topic.fill(0, [5000]);
    // A fetch brings one batch, so this partition's queue runs dry again and again.
    topic.send(&topic.producer(&[("batch.num.messages", "10")]), 1, 0..100);
    let kafka = topic.kafka().set("max.partition.fetch.bytes", 1).set("queued.min.messages", 1);
    let source = kafka.set("fetch.queue.backoff.ms", 50).source([&topic.name]).json::<u32>();
    let env = Env::new();
    let watermarks = Watermarks::ascending().idle_after(millis(1));
    let mut counts = env
        .source(source.event_time(|time| i64::from(*time), watermarks))
        .key_by(|_| 0)
        .window(Tumbling::new(seconds(1)))
        .count()
        .collect();
    let _job = env.start("idle").unwrap();
    assert_eq!(counts.next().unwrap().value, 100);
}
