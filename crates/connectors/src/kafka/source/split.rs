//! What a checkpoint holds of a partition. The fields with a default are absent in older ones.

use std::fmt;

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::kafka::KafkaMessage;

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Partition {
    pub topic: String,
    pub number: i32,
}

/// As Kafka's own tools write it.
impl fmt::Display for Partition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}", self.topic, self.number)
    }
}

/// A partition, and how far it has been read.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct KafkaSplit {
    pub(super) partition: Partition,
    /// None stands for the oldest record.
    pub(super) next: Option<i64>,
    /// The offset after the last of a bounded read.
    pub(super) end: Option<i64>,
    #[serde(default)]
    pub(super) cluster_id: Option<String>,
    #[serde(default)]
    pub(super) topic_id: Option<String>,
    /// Detects a replaced log where ids cannot: after a truncation, or on a broker without topic
    /// ids.
    #[serde(default)]
    pub(super) last_record: Option<Fingerprint>,
    /// Whether snapshots also have the partitions that a bounded read has finished.
    #[serde(default)]
    pub(super) keeps_finished: bool,
    /// Whether it also reads any later topic of this name. It is set on a broker without topic ids,
    /// where discovery cannot tell such a topic from the first.
    #[serde(default)]
    pub(super) outlives_topic: bool,
    /// Whether its start was not picked by time from among older records, and is not the first offset.
    #[serde(default)]
    pub(super) lacks_older_records: bool,
}

impl KafkaSplit {
    /// At the oldest record, with nothing else known.
    pub(super) fn new(partition: Partition) -> Self {
        Self {
            partition,
            next: None,
            end: None,
            cluster_id: None,
            topic_id: None,
            last_record: None,
            keeps_finished: true,
            outlives_topic: false,
            lacks_older_records: false,
        }
    }

    pub(super) fn next(&self) -> i64 {
        self.next.unwrap_or(0)
    }

    pub(super) fn has_ended(&self) -> bool {
        self.end.is_some_and(|end| self.next() >= end)
    }
}

/// Whether two ids are both known, and are not the same.
pub(super) fn ids_differ(one: &Option<String>, other: &Option<String>) -> bool {
    one.is_some() && other.is_some() && one != other
}

/// Identifies a record's contents, to check that it is still at its offset.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(super) struct Fingerprint {
    pub offset: i64,
    hash: u64,
}

impl Fingerprint {
    /// It is stored, so the hash must never change.
    pub fn of(message: &KafkaMessage<'_>) -> Self {
        let add = |hash, part: Option<&[u8]>| xxh3_64_with_seed(part.unwrap_or_default(), hash);
        let time = message.timestamp().unwrap_or(-1) as u64;
        Self { offset: message.offset(), hash: add(add(time, message.key()), message.value()) }
    }
}
