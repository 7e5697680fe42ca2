//! Requests to the cluster. Each may block for long.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::thread;
use std::time::{Duration, Instant};

use chainring_chain::{BoxError, Permanent};
use rdkafka::consumer::Consumer as _;
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode as Code};
use rdkafka::{Offset, TopicPartitionList};

use super::Partition;
use crate::kafka::client::{Consumer, REQUEST_TIMEOUT, is_transient};

/// How long a partition may take to find its next leader.
const ELECTION_TIME: Duration = Duration::from_secs(30);

const RETRY_PAUSE: Duration = Duration::from_millis(200);

pub(super) type Offsets = BTreeMap<Partition, i64>;

/// Retries while a leader moves. A request that times out is not retried.
pub(super) fn with_retries<R>(mut ask: impl FnMut() -> KafkaResult<R>) -> KafkaResult<R> {
    let began = Instant::now();
    loop {
        let asked = Instant::now();
        match ask() {
            Err(error)
                if error.rdkafka_error_code().is_some_and(is_transient)
                    && asked.elapsed() < REQUEST_TIMEOUT - RETRY_PAUSE
                    && began.elapsed() < ELECTION_TIME =>
            {
                thread::sleep(RETRY_PAUSE);
            }
            answer => return answer,
        }
    }
}

/// The job's error for a request that has failed.
pub(super) fn cannot(consumer: &Consumer, action: impl Display, error: KafkaError) -> BoxError {
    let why = match error.rdkafka_error_code() {
        Some(Code::TopicAuthorizationFailed) => {
            "the principal needs Read and Describe on the topic"
        }
        Some(Code::GroupAuthorizationFailed) => "the principal needs Read on the source's group",
        Some(Code::BadCompression | Code::NotImplemented) => {
            "the client cannot unpack the next batch of records"
        }
        _ => return consumer.cannot(action, error),
    };
    Permanent::new(consumer.context().cannot(action, format_args!("{error}; {why}"))).into()
}

/// How many partitions a topic has, or none if there is no such topic. The consumer's listener
/// knows the topic's id afterwards.
pub(super) fn partition_count(consumer: &Consumer, topic: &str) -> KafkaResult<Option<i32>> {
    let metadata = consumer.fetch_metadata(Some(topic), REQUEST_TIMEOUT)?;
    consumer.listen();
    let Some(topic) = metadata.topics().first() else { return Ok(None) };
    match topic.error().map(Code::from) {
        None => Ok(Some(topic.partitions().len() as i32)),
        Some(Code::UnknownTopicOrPartition) => Ok(None),
        Some(code) => Err(KafkaError::MetadataFetch(code)),
    }
}

/// The offsets at the start, at the end, or at a time. Only at a time may a partition have none.
pub(super) fn offsets_at<'a>(
    consumer: &Consumer,
    partitions: impl IntoIterator<Item = &'a Partition>,
    place: Offset,
) -> KafkaResult<Offsets> {
    let list = list_of(partitions.into_iter().map(|partition| (partition, place)))?;
    let asked = list.count();
    if asked == 0 {
        return Ok(Offsets::new());
    }
    let offsets = offsets_in(&consumer.offsets_for_times(list, REQUEST_TIMEOUT)?)?;
    if offsets.len() < asked && !matches!(place, Offset::Offset(_)) {
        return Err(KafkaError::MetadataFetch(Code::OffsetNotAvailable));
    }
    Ok(offsets)
}

/// The offsets that the consumer's group has.
pub(super) fn committed<'a>(
    consumer: &Consumer,
    partitions: impl IntoIterator<Item = &'a Partition>,
) -> KafkaResult<Offsets> {
    let list = list_of(partitions.into_iter().map(|partition| (partition, Offset::Invalid)))?;
    match consumer.committed_offsets(list, REQUEST_TIMEOUT).and_then(|list| offsets_in(&list)) {
        Err(error) if error.rdkafka_error_code() == Some(Code::GroupIdNotFound) => {
            Ok(Offsets::new())
        }
        answer => answer,
    }
}

pub(super) fn list_of<'a>(
    offsets: impl IntoIterator<Item = (&'a Partition, Offset)>,
) -> KafkaResult<TopicPartitionList> {
    let mut list = TopicPartitionList::new();
    for (partition, offset) in offsets {
        list.add_partition(&partition.topic, partition.number).set_offset(offset)?;
    }
    Ok(list)
}

/// It leaves out the partitions that have none.
fn offsets_in(list: &TopicPartitionList) -> KafkaResult<Offsets> {
    let mut offsets = Offsets::new();
    for entry in list.elements() {
        entry.error()?;
        if let Offset::Offset(offset) = entry.offset() {
            let partition = Partition { topic: entry.topic().into(), number: entry.partition() };
            offsets.insert(partition, offset);
        }
    }
    Ok(offsets)
}
