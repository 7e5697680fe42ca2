use chainring::io::{Generator, KafkaRecord, KafkaSink};
use chainring::prelude::*;
use chainring_connectors::rdkafka::Message;
use chainring_connectors::rdkafka::message::Headers;
use chainring_connectors::rdkafka::types::{RDKafkaApiKey, RDKafkaRespErr};
use tempfile::{TempDir, tempdir};

use crate::support::eventually;
use crate::topic::Topic;
use crate::{checkpointed, fails, fails_for_good, unique};

#[test]
#[ignore = "needs a broker"]
fn keys_land_where_java_puts_them() {
    // The hashes in Kafka's own test of its murmur2.
    let hashes = [("21", -973932308), ("foobar", -790332482), ("abc", 479470107_i32)];
    let (topic, env) = (Topic::new(13), Env::new());
    let keys = env.items(hashes.map(|(key, _)| key.to_owned()));
    keys.sink(topic.kafka().sink(&topic.name).key(String::clone));
    env.execute("keys").unwrap();
    let messages = topic.messages();
    for (key, hash) in hashes {
        let message = messages.iter().find(|it| it.key() == Some(key.as_bytes())).unwrap();
        assert_eq!(message.partition(), (hash & i32::MAX) % 13, "{key}");
    }
}

#[test]
#[ignore = "needs a broker"]
fn headers_timestamps_and_tombstones_are_written() {
    let (topic, directory) = (Topic::new(1), tempdir().unwrap());
    let (env, now) = (checkpointed(directory.path()), crate::wall_millis());
    let records = [
        KafkaRecord::new("a").with_header("trace", "abc").with_timestamp(now - 7),
        KafkaRecord::default().with_key("gone"),
    ];
    env.items(records)
        .assign_event_time(move |_| now, Watermarks::ascending())
        .sink(topic.kafka().sink(&topic.name).encode(Ok));
    env.execute("records").unwrap();
    let [first, second] = &topic.messages()[..] else { panic!("there should be two") };
    let header = first.headers().unwrap().get(0);
    assert_eq!((header.key, header.value), ("trace", Some(&b"abc"[..])));
    assert_eq!([first, second].map(|it| it.timestamp().to_millis()), [Some(now - 7), Some(now)]);
    assert_eq!((second.key(), second.payload()), (Some(&b"gone"[..]), None));
}

#[test]
fn a_timestamp_that_a_broker_would_refuse_becomes_the_time_of_sending() {
    let ((_cluster, topic), env, now) = (Topic::mocked(), Env::new(), crate::wall_millis());
    env.items([now + 60_000, -5, now + 86_400_000, i64::MAX - 1])
        .assign_event_time(|time| *time, Watermarks::ascending())
        .sink(topic.kafka().sink("mocked"));
    env.execute("times").unwrap();
    let times: Vec<_> = topic.messages().iter().flat_map(|it| it.timestamp().to_millis()).collect();
    assert_eq!((times[0], times.len()), (now + 60_000, 4));
    assert!(times[1..].iter().all(|time| (now..=crate::wall_millis()).contains(time)), "{times:?}");
}

#[test]
#[ignore = "needs a broker"]
fn output_waits_for_a_checkpoint_unless_it_is_at_least_once() {
    let (exact, prompt, directory) = (Topic::new(1), Topic::new(1), tempdir().unwrap());
    let env = checkpointed(directory.path());
    let (input, numbers) = env.channel::<u32>(1);
    numbers.clone().sink(exact.kafka().sink(&exact.name));
    numbers.sink(prompt.kafka().sink(&prompt.name).at_least_once());
    let job = env.start("both").unwrap();
    input.send(1).unwrap();
    eventually("it is written", || prompt.values::<u32>() == [1]);
    job.savepoint(directory.path().join("savepoints")).unwrap();
    assert_eq!(exact.values::<u32>(), [0; 0]);
    job.checkpoint().unwrap();
    eventually("it is committed", || exact.values::<u32>() == [1]);
}

#[test]
#[ignore = "needs a broker"]
fn more_output_than_may_be_held_brings_checkpoints_forward() {
    let (topic, directory) = (Topic::new(1), tempdir().unwrap());
    let env = checkpointed(directory.path());
    env.set("chainring.batch-size", 16);
    env.items(0..12_000).sink(topic.kafka().sink(&topic.name).max_held(1 << 20));
    assert!(env.execute("held").unwrap().checkpoints > 1);
    assert_eq!(topic.values::<u32>(), Vec::from_iter(0..12_000));
}

#[test]
fn an_early_send_that_fails_fails_the_checkpoint() {
    let ((cluster, topic), directory) = (Topic::mocked(), tempdir().unwrap());
    let refusal = RDKafkaRespErr::RD_KAFKA_RESP_ERR_INVALID_RECORD;
    cluster.request_errors(RDKafkaApiKey::Produce, &[refusal]);
    let env = checkpointed(directory.path());
    let (input, numbers) = env.channel::<u32>(1);
    numbers.sink(topic.kafka().sink("mocked").at_least_once());
    let job = env.start("send").unwrap();
    input.send(1).unwrap();
    eventually("it is sent", || job.report().records_written() == 1);
    assert!(job.checkpoint().is_err());
    fails(job.wait(), &[&topic.brokers, "\"mocked\"", "partition 0"]);
}

#[test]
fn a_record_that_is_too_large_never_gets_into_a_checkpoint() {
    let ((_cluster, topic), directory) = (Topic::mocked(), tempdir().unwrap());
    let run = |length| {
        let env = checkpointed(directory.path());
        env.items(["x".repeat(length)]).sink(topic.kafka().sink("mocked"));
        env.execute("large")
    };
    fails(run(1_000_000), &["message.max.bytes"]);
    run(999_900).unwrap();
    assert_eq!(topic.messages().len(), 1);
}

/// A job that writes these texts exactly once.
fn writing(texts: Vec<String>, sink: KafkaSink<String>, directory: &TempDir) -> Env {
    let env = checkpointed(directory.path());
    env.items(texts).sink(sink);
    env
}

#[test]
#[ignore = "needs a broker"]
fn batches_and_records_are_held_to_the_size_limit_of_their_topic() {
    let topic = Topic::with_settings(unique("small"), 1, &[("max.message.bytes", "20000")]);
    let (sink, directory) = (|| topic.kafka().sink(&topic.name), tempdir().unwrap());
    let large = writing(vec!["x".repeat(20_000)], sink(), &directory);
    fails_for_good(large, &["a record of", "20000", "max.message.bytes"]);
    let burst = Vec::from_iter((0..2000).map(|n| format!("{n:100}")));
    writing(burst.clone(), sink(), &directory).execute("burst").unwrap();
    assert_eq!(topic.values::<String>(), burst);
}

#[test]
#[ignore = "needs a broker"]
fn a_size_limit_that_is_lowered_under_a_running_job_is_read_at_its_restart() {
    let (topic, directory) = (Topic::new(1), tempdir().unwrap());
    let env = checkpointed(directory.path());
    env.set("restart-strategy.type", "fixed-delay");
    let numbers = env.source(Generator::endless(|number| number).rate(1000.0));
    numbers.sink(topic.kafka().sink(&topic.name));
    let job = env.start("lowered").unwrap();
    eventually("a batch has filled", || job.report().records_written() > 300);
    topic.set("max.message.bytes", "500");
    job.checkpoint().unwrap();
    eventually("it has arrived", || job.has_ended() || topic.values::<u64>().len() > 300);
    job.stop().unwrap();
    let values = topic.values::<u64>();
    assert_eq!(values, Vec::from_iter(0..values.len() as u64));
}

#[test]
#[ignore = "needs a broker"]
fn a_record_without_a_key_for_a_compacted_topic_never_gets_into_a_checkpoint() {
    let topic = Topic::with_settings(unique("compacted"), 1, &[("cleanup.policy", "compact")]);
    let (sink, directory) = (|| topic.kafka().sink(&topic.name), tempdir().unwrap());
    fails_for_good(writing(vec!["a".into()], sink(), &directory), &["compacted", "has no key"]);
    writing(vec!["b".into()], sink().key(String::clone), &directory).execute("keyed").unwrap();
    assert_eq!(topic.values::<String>(), ["b"]);
}

#[test]
#[ignore = "needs a broker"]
fn a_large_batch_goes_in_several_transactions_and_a_restore_goes_on_between_them() {
    let (topic, directory) = (Topic::new(1), tempdir().unwrap());
    let mut texts = Vec::from_iter((0..1000).map(|n| format!("{n:1000}")));
    texts.push("x".repeat(50_000));
    let env = checkpointed(directory.path());
    let (input, stream) = env.channel::<String>(texts.len());
    stream.sink(topic.kafka().sink(&topic.name));
    let job = env.start("large").unwrap();
    texts.iter().for_each(|text| input.send(text.clone()).unwrap());
    eventually("the sink has them", || job.report().records_written() == texts.len() as u64);
    let savepoint = job.savepoint(directory.path().join("savepoints")).unwrap();
    job.cancel();
    job.wait().unwrap();

    let restore = |limit: usize| {
        let env = checkpointed(directory.path());
        env.set("execution.state-recovery.path", savepoint.display());
        let sink = topic.kafka().set("message.max.bytes", limit).sink(&topic.name);
        env.channel::<String>(1).1.sink(sink);
        env.execute("large")
    };
    fails(restore(40_000), &["too large"]);
    assert!((1..texts.len()).contains(&topic.messages().len()));
    restore(60_000).unwrap();
    assert_eq!(topic.values::<String>(), texts);
}

#[test]
fn a_misspelt_topic_is_not_made() {
    let ((_cluster, topic), directory) = (Topic::mocked(), tempdir().unwrap());
    let env = writing(vec!["a".into()], topic.kafka().sink("mokced"), &directory);
    fails(env.execute("typo"), &["no topic \"mokced\"", "Did you mean \"mocked\""]);
}

#[test]
fn a_broker_that_cannot_be_reached_is_named_with_the_cause_behind_all_log_lines() {
    let ((cluster, topic), directory) = (Topic::mocked(), tempdir().unwrap());
    cluster.broker_down(1).unwrap();
    let sink = topic.kafka().sink("mocked");
    fails(
        writing(Vec::new(), sink, &directory).execute("closed"),
        &[&topic.brokers, "Connection refused"],
    );
}

#[test]
fn what_the_broker_will_always_refuse_ends_the_job_with_a_way_on() {
    use RDKafkaApiKey::*;
    use RDKafkaRespErr::*;
    for (request, refusal, words) in [
        (
            InitProducerId,
            RD_KAFKA_RESP_ERR_TRANSACTIONAL_ID_AUTHORIZATION_FAILED,
            "Write on the transactional ids",
        ),
        (AddOffsetsToTxn, RD_KAFKA_RESP_ERR_GROUP_AUTHORIZATION_FAILED, "Read on the groups"),
        (AddPartitionsToTxn, RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED, "on the topic"),
        (Produce, RD_KAFKA_RESP_ERR_MSG_SIZE_TOO_LARGE, "max.message.bytes"),
        (Produce, RD_KAFKA_RESP_ERR_INVALID_RECORD, "another topic"),
    ] {
        let ((cluster, topic), directory) = (Topic::mocked(), tempdir().unwrap());
        let job = || writing(vec!["a".into()], topic.kafka().sink("mocked"), &directory);
        cluster.request_errors(request, &[refusal; 8]);
        fails_for_good(job(), &[words]);
        cluster.clear_request_errors(request);
        job().execute("mended").unwrap();
        assert_eq!(topic.values::<String>(), ["a"], "{refusal:?}");
    }
}

#[test]
fn a_group_that_the_broker_does_not_know_has_no_mark() {
    let ((cluster, topic), directory) = (Topic::mocked(), tempdir().unwrap());
    let job = || writing(vec!["a".into()], topic.kafka().sink("mocked"), &directory);
    let refusal = RDKafkaRespErr::RD_KAFKA_RESP_ERR_INVALID_RECORD;
    cluster.request_errors(RDKafkaApiKey::Produce, &[refusal]);
    job().execute("undelivered").unwrap_err();
    let unknown = RDKafkaRespErr::RD_KAFKA_RESP_ERR_GROUP_ID_NOT_FOUND;
    cluster.request_errors(RDKafkaApiKey::OffsetFetch, &[unknown]);
    job().execute("restored").unwrap();
    assert_eq!(topic.values::<String>(), ["a"]);
}
