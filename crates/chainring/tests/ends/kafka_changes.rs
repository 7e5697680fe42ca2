//! What changes under a source while it runs or is stopped: records, topics, leaders, the cluster.

use std::ops::Range;
use std::path::Path;

use chainring::Job;
use chainring::io::KafkaSource;
use chainring::prelude::*;
use chainring_connectors::rdkafka::types::{RDKafkaApiKey, RDKafkaRespErr};
use tempfile::tempdir;

use crate::kafka_source::{expect, source_picture, start};
use crate::support::{env_in, env_with, eventually};
use crate::topic::{Mock, Topic};
use crate::{checkpointed, fails, unique};

const UNKNOWN_TOPIC: RDKafkaRespErr = RDKafkaRespErr::RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART;

/// Resumes from the directory, reads just these numbers, and stops.
#[track_caller]
pub fn reads(directory: &Path, source: KafkaSource<u32>, expected: Range<u32>) {
    let (job, numbers) = start(checkpointed(directory), source);
    expect(&numbers, expected);
    // A job that is still opening would stop without a snapshot.
    job.checkpoint().unwrap();
    job.stop().unwrap();
    job.wait().unwrap();
    assert_eq!(numbers.try_recv().ok(), None);
}

/// The job may restart for ever, so only an error that is permanent ends it.
#[track_caller]
pub fn is_refused(directory: &Path, source: KafkaSource<u32>, words: &[&str]) {
    let env = env_in(directory, &[]);
    env.source(source).for_each(drop);
    fails(env.execute("read"), words);
}

fn split_count(job: &Job) -> usize {
    source_picture(job)["splits"].as_array().map_or(0, Vec::len)
}

/// A source that is told to go on from the oldest record when its place is lost.
fn willing(topic: &Topic) -> KafkaSource<u32> {
    topic.kafka().set("auto.offset.reset", "earliest").source([&topic.name]).json()
}

#[test]
fn a_leader_that_moves_during_a_start_or_a_restore_is_asked_again() {
    let ((cluster, topic), directory) = (Topic::mocked(), tempdir().unwrap());
    for numbers in [0..5, 5..9] {
        topic.fill(0, numbers.clone());
        let moved = RDKafkaRespErr::RD_KAFKA_RESP_ERR_NOT_LEADER_FOR_PARTITION;
        cluster.request_errors(RDKafkaApiKey::ListOffsets, &[moved; 3]);
        reads(directory.path(), topic.numbers(), numbers);
    }
}

#[test]
#[ignore = "needs a broker"]
fn records_that_retention_has_deleted_are_missed_even_if_none_was_read_before() {
    for read in [10, 0] {
        let (topic, directory) = (Topic::new(1), tempdir().unwrap());
        topic.fill(0, 0..read);
        reads(directory.path(), topic.numbers(), 0..read);
        topic.fill(0, read..20);
        topic.fill(0, 20..30);
        topic.delete_before(20);
        let (partition, offset) = (format!("{}-0", topic.name), format!("offset {read}"));
        is_refused(directory.path(), topic.numbers(), &[&partition, &offset, "oldest is 20"]);
        reads(directory.path(), willing(&topic), 20..30);
    }
}

#[test]
#[ignore = "needs a broker"]
fn retention_may_delete_all_that_was_read() {
    let (topic, directory) = (Topic::new(1), tempdir().unwrap());
    topic.fill(0, 0..10);
    reads(directory.path(), topic.numbers(), 0..10);
    topic.fill(0, 10..20);
    topic.delete_before(10);
    reads(directory.path(), topic.numbers(), 10..20);
}

#[test]
fn another_cluster_is_refused_whether_or_not_it_has_passed_the_stored_offset() {
    for numbers in [10..13, 10..30] {
        let [(_first, old), (_second, new)] = [(); 2].map(|()| Topic::mocked());
        let directory = tempdir().unwrap();
        old.fill(0, 0..10);
        reads(directory.path(), old.numbers(), 0..10);
        new.fill(0, numbers.clone());
        is_refused(directory.path(), new.numbers(), &["mocked-0", "another cluster"]);
        reads(directory.path(), willing(&new), numbers);
        new.fill(0, 30..35);
        reads(directory.path(), new.numbers(), 30..35);
    }
}

#[test]
#[ignore = "needs a broker"]
fn a_topic_made_anew_is_refused_whether_or_not_it_has_passed_the_stored_offset() {
    for numbers in [10..13, 10..30] {
        let (old, directory) = (Topic::new(2), tempdir().unwrap());
        old.fill(0, 0..10);
        reads(directory.path(), old.numbers(), 0..10);
        old.delete();
        let new = Topic::named(old.name, 2);
        new.fill(0, numbers.clone());
        is_refused(directory.path(), new.numbers(), &[&new.name, "made anew"]);
        reads(directory.path(), willing(&new), numbers);
    }
}

#[test]
fn an_offset_that_goes_while_the_job_runs_fails_it_for_good() {
    let (cluster, topic) = Topic::mocked();
    topic.fill(0, 0..5);
    let (job, numbers) = start(env_with(&["execution.checkpointing.interval=1h"]), topic.numbers());
    expect(&numbers, 0..5);
    let gone = RDKafkaRespErr::RD_KAFKA_RESP_ERR_OFFSET_OUT_OF_RANGE;
    // As a broker would, it says so again if the client has dropped an answer as outdated.
    cluster.request_errors(RDKafkaApiKey::Fetch, &[gone; 100]);
    fails(job.wait(), &["mocked-0", "offset 5"]);
}

#[test]
fn a_deleted_topic_of_a_pattern_ends_while_the_job_runs_or_is_stopped() {
    let (cluster, directory) = (Mock::new(1).unwrap(), tempdir().unwrap());
    let [kept, ..] = ["kept", "first", "second"].map(|name| Topic::on(&cluster, name, 1));
    let run = |meanwhile: &dyn Fn(), left: usize| {
        let env = checkpointed(directory.path()).ui("127.0.0.1:0");
        let (job, numbers) = start(env, kept.kafka().source_matching(".*").json());
        kept.fill(0, [7]);
        expect(&numbers, 7..8);
        meanwhile();
        eventually("its split ends", || split_count(&job) == left);
        job.stop().unwrap();
        job.wait().unwrap();
    };
    run(&|| cluster.topic_error("first", UNKNOWN_TOPIC).unwrap(), 2);
    cluster.topic_error("second", UNKNOWN_TOPIC).unwrap();
    run(&|| (), 1);
}

#[test]
#[ignore = "needs a broker"]
fn a_deleted_topic_of_a_pattern_is_read_from_its_start_when_it_is_made_again() {
    let old = Topic::named(unique("again"), 1);
    old.fill(0, 0..5);
    let source = old.kafka().source_matching(&old.name).json().discover_every(millis(200));
    let (job, numbers) = start(Env::new().ui("127.0.0.1:0"), source);
    expect(&numbers, 0..5);
    eventually("its split shows", || split_count(&job) == 1);
    old.delete();
    eventually("its split ends", || split_count(&job) == 0);
    Topic::named(old.name, 1).fill(0, 5..15);
    expect(&numbers, 5..15);
}

#[test]
fn a_topic_without_an_id_is_read_again_even_if_discovery_never_saw_it_missing() {
    let (cluster, directory) = (Mock::new(1).unwrap(), tempdir().unwrap());
    // Metadata has topic ids from version 10 on.
    cluster.apiversion(RDKafkaApiKey::Metadata, Some(0), Some(9)).unwrap();
    let topic = Topic::on(&cluster, "again", 1);
    topic.fill(0, 0..5);
    let source = || topic.kafka().source_matching(".*").json().discover_every(seconds(20));
    let (job, numbers) = start(checkpointed(directory.path()).ui("127.0.0.1:0"), source());
    let delete = || {
        eventually("its split shows", || split_count(&job) == 1);
        cluster.topic_error("again", UNKNOWN_TOPIC).unwrap();
        eventually("its split holds no watermark", || split_count(&job) == 0);
    };
    // The mock keeps the records, so they stand for those of the new topic.
    let make_again =
        || cluster.topic_error("again", RDKafkaRespErr::RD_KAFKA_RESP_ERR_NO_ERROR).unwrap();
    expect(&numbers, 0..5);
    delete();
    make_again();
    expect(&numbers, 0..5);

    delete();
    job.stop().unwrap();
    job.wait().unwrap();
    assert_eq!(numbers.try_recv().ok(), None);
    // A pattern that no longer matches the deleted topic needs no `drop_topic`.
    reads(directory.path(), topic.kafka().source_matching("other").json(), 0..0);
    make_again();
    reads(directory.path(), source(), 0..5);
}

#[test]
fn a_topic_that_is_added_at_a_restore_must_exist_and_is_read_from_its_start() {
    let (cluster, directory) = (Mock::new(1).unwrap(), tempdir().unwrap());
    let [first, second] = ["first", "second"].map(|name| Topic::on(&cluster, name, 1));
    let with = |name| first.kafka().source(["first", name]).json();
    first.fill(0, 0..5);
    second.fill(0, 5..9);
    reads(directory.path(), first.numbers(), 0..5);
    is_refused(directory.path(), with("secnod"), &["no topic \"secnod\""]);
    reads(directory.path(), with("second"), 5..9);
}

#[test]
fn a_named_topic_that_is_deleted_or_no_longer_named_is_dropped_only_on_purpose() {
    let (cluster, directory) = (Mock::new(1).unwrap(), tempdir().unwrap());
    let [kept, other] = ["kept", "other"].map(|name| Topic::on(&cluster, name, 1));
    let both = || kept.kafka().source(["kept", "other"]).json();
    kept.fill(0, 0..5);
    other.fill(0, 5..9);
    reads(directory.path(), both(), 0..9);
    cluster.topic_error("other", UNKNOWN_TOPIC).unwrap();
    is_refused(directory.path(), both(), &["other-0", "deleted", ".drop_topic(\"other\")"]);
    is_refused(directory.path(), kept.numbers(), &["other-0", ".drop_topic(\"other\")"]);
    kept.fill(0, 9..12);
    reads(directory.path(), kept.numbers().drop_topic("other"), 9..12);
}

#[test]
#[ignore = "needs a broker"]
fn a_running_job_that_is_told_to_reset_reads_a_topic_made_anew_from_its_start() {
    let old = Topic::new(1);
    old.fill(0, 0..10);
    let (_job, numbers) = start(Env::new(), willing(&old));
    expect(&numbers, 0..10);
    old.delete();
    Topic::named(old.name, 1).fill(0, 10..13);
    expect(&numbers, 10..13);
}
