//! The Kafka source's snapshots of format 1. See `kafka-source-format-1/README.md`.

use std::fs;
use std::path::{Path, PathBuf};

use chainring::prelude::*;
use tempfile::{TempDir, tempdir};

use crate::checkpointed;
use crate::kafka_changes::is_refused;
use crate::kafka_source::{expect, start};
use crate::support::sorted;
use crate::topic::{Mock, Topic};

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/ends/kafka-source-format-1").join(name)
}

fn directory_with(snapshot: &str) -> TempDir {
    let (directory, file) = (tempdir().unwrap(), "snapshot.chainring");
    let folder = directory.path().join("chk-1");
    fs::create_dir(&folder).unwrap();
    fs::copy(fixture(snapshot).join(file), folder.join(file)).unwrap();
    directory
}

/// The topic as it was when the snapshots were taken.
fn topic(cluster: &Mock) -> Topic {
    let topic = Topic::on(cluster, "numbers", 3);
    topic.fill(0, 0..10);
    topic.fill(1, 10..15);
    topic
}

#[test]
fn a_checkpoint_goes_on_behind_its_offsets_and_at_the_start_of_an_empty_partition() {
    let (cluster, directory) = (Mock::new(1).unwrap(), directory_with("chk-1"));
    let topic = topic(&cluster);
    // The second round resumes from what the first has made of it.
    for first in [15, 30] {
        (0..3).for_each(|it| topic.fill(it, (first + 5 * it..).take(5)));
        let env = checkpointed(directory.path());
        env.set("parallelism.default", first / 15 + 1);
        let (job, numbers) = start(env, topic.numbers());
        expect(&numbers, first as u32..first as u32 + 15);
        job.stop().unwrap();
        job.wait().unwrap();
    }
}

#[test]
fn a_savepoint_of_a_bounded_read_ends_where_it_was_to_end() {
    let cluster = Mock::new(1).unwrap();
    let topic = topic(&cluster);
    (0..3).for_each(|partition| topic.fill(partition, [100]));
    let env = Env::new();
    env.set("execution.state-recovery.path", fixture("savepoint").display());
    let (job, numbers) = start(env, topic.numbers().bounded());
    job.wait().unwrap();
    assert_eq!(sorted(numbers.try_iter()), Vec::from_iter(1..15));
}

#[test]
fn a_bounded_read_that_has_not_kept_its_finished_partitions_is_not_resumed_as_an_endless_one() {
    let cluster = Mock::new(1).unwrap();
    let (topic, directory) = (topic(&cluster), directory_with("savepoint"));
    is_refused(directory.path(), topic.numbers(), &["bounded", "KafkaStart::Committed"]);
}

/// These snapshots name no cluster, so one with fewer records stands for a truncated log.
#[test]
fn a_log_that_ends_before_the_stored_offset_or_the_end_of_a_bounded_read_is_refused() {
    let cluster = Mock::new(1).unwrap();
    let topic = Topic::on(&cluster, "numbers", 3);
    topic.fill(0, 0..6);
    topic.fill(1, 10..15);
    let words = ["numbers-0", "ends at offset 6, before 10", "truncated"];
    is_refused(directory_with("savepoint").path(), topic.numbers().bounded(), &words);
    is_refused(directory_with("chk-1").path(), topic.numbers(), &words);
}
