use std::sync::mpsc::{self, Receiver};

use chainring::io::{Kafka, KafkaSource, KafkaStart};
use chainring::prelude::*;
use chainring::{Data, Job, Outcome};
use chainring_connectors::rdkafka::message::{Header, OwnedHeaders};
use chainring_connectors::rdkafka::producer::{BaseRecord, Producer};
use chainring_connectors::rdkafka::types::{RDKafkaApiKey, RDKafkaRespErr};
use serde_json::Value;
use tempfile::tempdir;

use crate::support::{env_with, eventually, sorted};
use crate::topic::{PATIENCE, Topic};
use crate::{checkpointed, fails, get, silent_server, unique, wall_millis};

fn read_all<T: Data>(source: KafkaSource<T>) -> Vec<T> {
    let env = env_with(&["parallelism.default=2"]);
    let records = env.source(source.bounded()).collect();
    env.execute("read").unwrap();
    records.into_vec()
}

/// The records come as they are read, where `collect` would wait for a checkpoint.
pub fn start(env: Env, source: KafkaSource<u32>) -> (Job, Receiver<u32>) {
    let (sender, numbers) = mpsc::channel();
    env.source(source).for_each(move |number| _ = sender.send(number));
    (env.start("read").unwrap(), numbers)
}

#[track_caller]
pub fn expect(numbers: &Receiver<u32>, expected: std::ops::Range<u32>) {
    let mut read = Vec::new();
    eventually("all is read", || {
        read.extend(numbers.try_iter());
        read.len() >= expected.len()
    });
    assert_eq!(sorted(read), Vec::from_iter(expected));
}

/// The figures of a job's source, as its REST API has them.
fn source_figures(job: &Job) -> Value {
    source_picture(job)["total"].clone()
}

pub fn source_picture(job: &Job) -> Value {
    let url = format!("{}/chainring/v1/picture", job.url().unwrap().trim_end_matches('/'));
    let picture: Value = serde_json::from_str(&get(&url)).unwrap();
    picture["operators"][0].clone()
}

#[test]
#[ignore = "needs a broker"]
fn a_complete_checkpoint_commits_the_offset_after_the_last_record() {
    let (topic, group, directory) = (Topic::new(1), unique("group"), tempdir().unwrap());
    topic.fill(0, 0..37);
    let (job, numbers) = start(checkpointed(directory.path()), topic.numbers().group(&group));
    expect(&numbers, 0..37);
    assert_eq!(topic.committed(&group), None);
    job.checkpoint().unwrap();
    eventually("the offset is committed", || topic.committed(&group).is_some());
    assert_eq!(topic.committed(&group), Some(37));

    let (group, directory) = (unique("group"), tempdir().unwrap());
    let bounded = topic.numbers().group(&group).bounded();
    start(checkpointed(directory.path()), bounded).0.wait().unwrap();
    eventually("a finished partition's end is committed", || topic.committed(&group) == Some(37));
}

#[test]
#[ignore = "needs a broker"]
fn a_new_partition_is_read_in_full_whether_the_job_runs_or_is_stopped() {
    let (mut topic, directory) = (Topic::new(1), tempdir().unwrap());
    topic.fill(0, [1000]);
    let source = |topic: &Topic| topic.numbers().start(KafkaStart::Latest);
    let (job, numbers) = start(checkpointed(directory.path()), source(&topic));
    job.checkpoint().unwrap();
    topic.add_partition();
    topic.fill(1, 0..20);
    expect(&numbers, 0..20);
    job.stop().unwrap();
    job.wait().unwrap();

    topic.add_partition();
    topic.fill(2, 20..40);
    topic.fill(0, 40..50);
    let (_job, numbers) = start(checkpointed(directory.path()), source(&topic));
    expect(&numbers, 20..50);
}

#[test]
fn without_checkpoints_a_group_follows_what_is_read() {
    let (_cluster, topic) = Topic::mocked();
    topic.fill(0, 0..5);
    let _job = start(Env::new(), topic.numbers().group("running"));
    eventually("it is committed", || topic.committed("running") == Some(5));
    read_all(topic.numbers().group("ended"));
    eventually("the end is committed", || topic.committed("ended") == Some(5));
}

#[test]
fn without_checkpoints_a_group_that_says_where_to_start_moves_only_at_a_clean_end() {
    let (_cluster, topic) = Topic::mocked();
    topic.fill(0, 0..5);
    let source = || topic.kafka().source(["mocked"]).group("group").start(KafkaStart::Committed);
    let (job, numbers) = start(Env::new().ui("127.0.0.1:0"), source().json());
    expect(&numbers, 0..5);
    eventually("the lag is measured", || source_figures(&job)["pending_records"] == 0);
    topic.fill(0, ["broken"]);
    fails(job.wait(), &["mocked-0@5"]);
    assert_eq!(topic.committed("group"), None);

    assert_eq!(read_all(source()).len(), 6);
    eventually("the end is committed", || topic.committed("group") == Some(6));
}

#[test]
fn a_header_name_that_is_not_text_rejects_its_record_only_if_headers_are_read() {
    let (_cluster, topic) = Topic::mocked();
    topic.send_with_header_name(b"1", b"caf\xe9");
    topic.send_with_header_name(b"2", "café".as_bytes());
    assert_eq!(read_all(topic.numbers()), [1, 2]);

    let env = Env::new();
    let records = env.source(topic.kafka().source(["mocked"]).bounded());
    let (bad, good) = (records.errors().collect(), records.collect());
    env.execute("keep").unwrap();
    assert_eq!(Vec::from_iter(good.map(|it| it.value.unwrap())), [b"2"]);
    assert_eq!(Vec::from_iter(bad.map(|it| it.origin.unwrap())), ["mocked-0@0"]);
}

#[test]
fn a_missing_right_is_named_and_ends_the_job() {
    for request in [RDKafkaApiKey::Fetch, RDKafkaApiKey::ListOffsets] {
        let (cluster, topic) = Topic::mocked();
        topic.fill(0, 0..5);
        let refusal = RDKafkaRespErr::RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED;
        cluster.request_errors(request, &[refusal; 100]);
        let env = env_with(&["execution.checkpointing.interval=1h"]);
        env.source(topic.numbers()).for_each(drop);
        fails(env.execute("read"), &["authorization failed", "needs Read and Describe"]);
    }
}

#[test]
fn the_job_outlives_a_failed_offset_commit() {
    let ((cluster, topic), directory) = (Topic::mocked(), tempdir().unwrap());
    let refusal = RDKafkaRespErr::RD_KAFKA_RESP_ERR_GROUP_AUTHORIZATION_FAILED;
    cluster.request_errors(RDKafkaApiKey::OffsetCommit, &[refusal]);
    topic.fill(0, 0..5);
    let env = checkpointed(directory.path()).ui("127.0.0.1:0");
    let (job, numbers) = start(env, topic.numbers().group("group"));
    expect(&numbers, 0..5);
    job.checkpoint().unwrap();
    eventually("it fails", || source_figures(&job)["user_metrics"]["commitsFailed"]["value"] == 1);

    topic.fill(0, 5..9);
    expect(&numbers, 5..9);
    job.checkpoint().unwrap();
    eventually("the next succeeds", || topic.committed("group") == Some(9));
}

#[test]
#[ignore = "needs a broker"]
fn a_bounded_read_ends_on_empty_partitions_markers_and_open_transactions() {
    let topic = Topic::new(5);
    topic.begin(1, 0..3).commit_transaction(PATIENCE).unwrap();
    topic.fill(2, 3..6);
    topic.begin(2, 100..103).abort_transaction(PATIENCE).unwrap();
    topic.begin(3, 200..203).abort_transaction(PATIENCE).unwrap();
    topic.fill(4, 6..9);
    let _open = topic.begin(4, 300..303);
    assert_eq!(sorted(read_all(topic.numbers())), Vec::from_iter(0..9));
}

#[test]
#[ignore = "needs a broker"]
fn it_starts_where_it_is_told() {
    let (topic, group) = (Topic::new(1), unique("group"));
    let (producer, now) = (topic.producer(&[]), wall_millis());
    for number in 0..6 {
        let value = number.to_string();
        let record = BaseRecord::<(), _>::to(&topic.name).payload(&value).timestamp(now + number);
        producer.send(record).unwrap();
    }
    producer.flush(PATIENCE).unwrap();
    let from = |start| read_all(topic.numbers().start(start));
    let from_group = || read_all(topic.numbers().group(&group).start(KafkaStart::Committed));
    assert_eq!(from(KafkaStart::Time(now + 4)), [4, 5]);
    assert_eq!(from(KafkaStart::Time(now + 9)), [0; 0]);
    assert_eq!(from(KafkaStart::Latest), [0; 0]);
    assert_eq!(from_group(), [0, 1, 2, 3, 4, 5]);
    topic.commit(&group, 3);
    assert_eq!(from_group(), [3, 4, 5]);
}

#[test]
#[ignore = "needs a broker"]
fn a_pattern_matches_whole_names_and_later_topics() {
    let stem = unique("pattern");
    let named = |suffix| Topic::named(format!("{stem}{suffix}"), 1);
    let first = named("-1");
    first.fill(0, 0..3);
    named("-1-copy").fill(0, [100]);
    let source = first.kafka().source_matching(format!("{stem}-[0-9]")).json();
    let (_job, numbers) = start(Env::new(), source.discover_every(millis(200)));
    expect(&numbers, 0..3);
    named("-2").fill(0, 3..6);
    expect(&numbers, 3..6);
}

#[test]
#[ignore = "needs a broker"]
fn every_compression_is_read() {
    let topic = Topic::new(1);
    let codecs = ["gzip", "snappy", "lz4", "zstd"];
    let values = codecs.map(|codec| codec.repeat(500));
    for (codec, value) in codecs.into_iter().zip(&values) {
        topic.send(&topic.producer(&[("compression.type", codec)]), 0, [Value::from(&**value)]);
    }
    assert_eq!(read_all(topic.kafka().source([&topic.name]).json::<String>()), values);
}

#[test]
#[ignore = "needs a broker"]
fn a_decoder_sees_the_whole_message_and_json_passes_over_tombstones() {
    let (topic, now) = (Topic::new(2), wall_millis());
    topic.fill(1, ["\u{feff} 7\r\n"]);
    let headers = OwnedHeaders::new().insert(Header { key: "trace", value: Some("abc") });
    let tombstone = BaseRecord::<_, ()>::to(&topic.name).partition(1).key("gone");
    let producer = topic.producer(&[]);
    producer.send(tombstone.headers(headers).timestamp(now)).unwrap();
    producer.flush(PATIENCE).unwrap();

    assert_eq!(read_all(topic.numbers()), [7]);
    let source = topic.kafka().source([&topic.name]);
    let seen =
        read_all(source.decode(|it| Ok(Some((it.partition(), it.offset(), it.to_record())))));
    let mut expected = chainring::io::KafkaRecord::default().with_key("gone");
    expected = expected.with_header("trace", "abc").with_timestamp(now);
    assert_eq!(seen[1], (1, 1, expected));
}

#[test]
#[ignore = "needs a broker"]
fn a_bad_record_fails_the_job_or_is_kept_with_its_place() {
    let topic = Topic::new(1);
    topic.fill(0, ["1", "{\"cut", "3"]);
    let place = format!("{}-0@1", topic.name);
    fails(start(Env::new(), topic.numbers().bounded()).0.wait(), &[&place]);

    let env = Env::new();
    let numbers = env.source(topic.numbers().bounded());
    let (bad, good) = (numbers.errors().collect(), numbers.collect());
    env.execute("keep").unwrap();
    assert_eq!(good.into_vec(), [1, 3]);
    let bad: Vec<_> = bad.map(|it| (it.origin.unwrap(), it.record)).collect();
    assert_eq!(bad, [(place, "{\"cut".to_owned())]);
}

#[test]
#[ignore = "needs a broker"]
fn the_lag_is_a_metric_and_markers_are_none_of_it() {
    let topic = Topic::new(2);
    topic.fill(0, 0..100);
    topic.fill(1, 0..50);
    let (job, _numbers) = start(Env::new().ui("127.0.0.1:0"), topic.numbers().rate(0.0001));
    eventually("the backlog shows", || source_figures(&job)["pending_records"] == 149);
    let metrics = &source_figures(&job)["user_metrics"];
    let lag = |number| metrics[format!("lag.{}-{number}", topic.name)]["value"].as_f64().unwrap();
    assert!(lag(0) >= 99.0 && lag(1) >= 49.0);

    let topic = Topic::new(1);
    topic.begin(0, 0..3).commit_transaction(PATIENCE).unwrap();
    let (job, _numbers) = start(Env::new().ui("127.0.0.1:0"), topic.numbers());
    eventually("there is none", || source_figures(&job)["pending_records"] == 0);
}

#[test]
fn mistakes_are_named_and_passwords_are_not() {
    let (_cluster, topic) = Topic::mocked();
    let refused = |kafka: Kafka, words: &[&str]| {
        let (env, source) = (Env::new(), kafka.source(["mocked"]));
        let shown = format!("{source:?}");
        env.source(source).for_each(drop);
        assert!(!(fails(env.execute("refused"), words) + &shown).contains("hunter2"));
    };
    refused(topic.kafka().set("sasl.pasword", "hunter2"), &["sasl.pasword"]);
    refused(topic.kafka().set("isolation.level", "read_uncommitted"), &["only committed"]);
    refused(Kafka::new(format!("me:hunter2@{}", topic.brokers)), &["sasl.password"]);

    let (_server, address) = silent_server();
    let secured = Kafka::new(&address).set("security.protocol", "SASL_SSL");
    let secured = secured.set("sasl.mechanism", "SCRAM-SHA-512").set("sasl.username", "me");
    refused(secured.set("sasl.password", "hunter2"), &[&address]);
}

#[test]
#[ignore = "needs a broker"]
fn a_missing_topic_is_named() {
    let (topic, env) = (Topic::new(1), Env::new());
    let misspelt = format!("{}s", topic.name);
    env.source(topic.kafka().source([&misspelt]).bounded()).for_each(drop);
    fails(env.execute("missing"), &[&misspelt, &format!("Did you mean \"{}\"", topic.name)]);
}

#[test]
fn a_broker_that_is_down_does_not_hold_up_a_cancel() {
    let (cluster, topic) = Topic::mocked();
    topic.fill(0, 0..5);
    // A subtask that waited for the client's own timeouts would be reported as stuck.
    let env = env_with(&["execution.checkpointing.interval=1h", "task.cancellation.timeout=30s"]);
    let (input, records) = env.channel::<u32>(1);
    records.sink(topic.kafka().sink("mocked").at_least_once());
    let (job, numbers) = start(env, topic.numbers().group("group"));
    expect(&numbers, 0..5);
    job.checkpoint().unwrap();
    cluster.broker_down(1).unwrap();
    input.send(9).unwrap();
    drop(input);
    eventually("it is written", || job.report().operator("write-kafka").unwrap().records_in == 1);
    std::thread::scope(|scope| {
        scope.spawn(|| job.checkpoint().unwrap_err());
        std::thread::sleep(millis(200));
        job.cancel();
    });
    assert_eq!(job.wait().unwrap().outcome, Some(Outcome::Cancelled));
}
