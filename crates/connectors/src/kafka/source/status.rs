//! Asks the brokers for the current offsets and ids of a reader's partitions.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::OnceLock;
use std::time::{Duration, Instant};

use chainring_chain::Fallible;
use parking_lot::Mutex;
use rdkafka::Offset;
use rdkafka::consumer::Consumer as _;
use rdkafka::error::KafkaResult;

use super::Partition;
use super::lookup::{offsets_at, partition_count};
use crate::kafka::Kafka;
use crate::kafka::client::{Consumer, REQUEST_TIMEOUT};

/// How long a topic's metadata is cached, unless a request fails.
const METADATA_LIFETIME: Duration = Duration::from_secs(5);

/// One partition, as the brokers have it.
#[derive(Clone, Debug)]
pub(super) struct PartitionStatus {
    pub cluster_id: Option<String>,
    pub topic_id: Option<String>,
    pub log: Log,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Log {
    NoTopic,
    NoPartition,
    /// `end` includes the records of open transactions.
    Offsets {
        oldest: i64,
        end: i64,
    },
}

pub(super) struct StatusClient {
    /// The consumer that fetches. It must request metadata too, or it would not learn of a new
    /// partition for minutes.
    pub consumer: Consumer,
    offsets: Consumer,
    cluster_id: OnceLock<Option<String>>,
    /// A cache of each topic's number of partitions. Any failed request clears it.
    partition_counts: Mutex<BTreeMap<String, i32>>,
    counted: Mutex<Instant>,
}

impl StatusClient {
    pub fn new(kafka: &Kafka, queue_bytes: usize) -> Fallible<Self> {
        Ok(Self {
            consumer: kafka.source_consumer(queue_bytes)?,
            offsets: kafka.offset_consumer()?,
            cluster_id: OnceLock::new(),
            partition_counts: Mutex::default(),
            counted: Mutex::new(Instant::now()),
        })
    }

    /// The status of each partition, in the same order.
    pub fn status(&self, partitions: &[&Partition]) -> KafkaResult<Vec<PartitionStatus>> {
        let logs = self.logs(partitions).inspect_err(|_| self.partition_counts.lock().clear());
        self.offsets.listen();
        self.consumer.listen();
        let status = |(partition, log): (&&Partition, Log)| {
            let ask = || self.consumer.client().fetch_cluster_id(REQUEST_TIMEOUT);
            let topic_id = self.consumer.context().topic_id(&partition.topic);
            PartitionStatus { cluster_id: self.cluster_id.get_or_init(ask).clone(), topic_id, log }
        };
        Ok(partitions.iter().zip(logs?).map(status).collect())
    }

    fn logs(&self, partitions: &[&Partition]) -> KafkaResult<Vec<Log>> {
        let counts = self.count_partitions(partitions)?;
        let present = || partitions.iter().copied().filter(|it| is_among(it, &counts));
        let oldest = offsets_at(&self.offsets, present(), Offset::Beginning)?;
        let ends = offsets_at(&self.offsets, present(), Offset::End)?;
        let log = |partition: &&Partition| match oldest.get(partition).zip(ends.get(partition)) {
            Some((&oldest, &end)) => Log::Offsets { oldest, end },
            None if counts.contains_key(&partition.topic) => Log::NoPartition,
            None => Log::NoTopic,
        };
        Ok(partitions.iter().map(log).collect())
    }

    /// Asks only for the topics of partitions that are not known to be there.
    fn count_partitions(&self, partitions: &[&Partition]) -> KafkaResult<BTreeMap<String, i32>> {
        let mut counts = self.partition_counts.lock().clone();
        if self.counted.lock().elapsed() >= METADATA_LIFETIME {
            counts.clear();
            *self.counted.lock() = Instant::now();
        }
        let unknown = partitions.iter().filter(|it| !is_among(it, &counts));
        for topic in BTreeSet::from_iter(unknown.map(|it| &it.topic)) {
            let count = partition_count(&self.consumer, topic)?;
            match count.min(partition_count(&self.offsets, topic)?) {
                Some(count) => counts.insert(topic.clone(), count),
                None => counts.remove(topic),
            };
        }
        self.partition_counts.lock().clone_from(&counts);
        Ok(counts)
    }
}

fn is_among(partition: &Partition, counts: &BTreeMap<String, i32>) -> bool {
    counts.get(&partition.topic).is_some_and(|count| partition.number < *count)
}

#[cfg(test)]
mod tests {
    use rdkafka::mocking::MockCluster;

    use super::*;

    #[test]
    fn it_tells_the_ids_and_what_is_missing() {
        let cluster = MockCluster::new(1).unwrap();
        ["a", "b"].iter().for_each(|topic| cluster.create_topic(topic, 1, 1).unwrap());
        let status_client =
            StatusClient::new(&Kafka::new(cluster.bootstrap_servers()), 1 << 20).unwrap();
        let partitions = [("a", 0), ("b", 0), ("b", 1), ("c", 0)]
            .map(|(topic, number)| Partition { topic: topic.into(), number });
        let statuses = status_client.status(&partitions.each_ref()).unwrap();
        let empty = Log::Offsets { oldest: 0, end: 0 };
        let logs = Vec::from_iter(statuses.iter().map(|it| it.log));
        assert_eq!(logs, [empty, empty, Log::NoPartition, Log::NoTopic]);
        assert!(statuses[0].cluster_id.is_some());
        assert_ne!(statuses[0].topic_id.as_ref().unwrap(), statuses[1].topic_id.as_ref().unwrap());
    }
}
