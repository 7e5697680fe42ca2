//! A writer id's commit mark in Kafka. It is stored as a consumer group's offset in the topic's
//! first partition, because offsets are all that a transaction can commit besides records.

use chainring_chain::{Fallible, Subtask};
use rdkafka::consumer::Consumer as _;
use rdkafka::error::{KafkaResult, RDKafkaErrorCode as Code};
use rdkafka::{Offset, TopicPartitionList};

use crate::delivery::BatchId;
use crate::kafka::client::{Consumer, REQUEST_TIMEOUT};

/// How much of a writer id's output is committed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Progress {
    /// The last batch that is fully committed.
    pub batch_id: BatchId,
    /// How many records of that attempt's next batch are committed.
    records: usize,
}

impl Progress {
    /// After the first `records` of a batch that has `total`.
    pub fn within(batch: &BatchId, records: usize, total: usize) -> Self {
        match records < total {
            true => {
                Self { batch_id: BatchId { number: batch.number - 1, ..batch.clone() }, records }
            }
            false => Self { batch_id: batch.clone(), records: 0 },
        }
    }

    /// How many records of a partly committed `batch` are committed.
    pub fn records_of(&self, batch: &BatchId) -> usize {
        let is_next =
            self.batch_id.attempt == batch.attempt && self.batch_id.number + 1 == batch.number;
        if is_next { self.records } else { 0 }
    }

    /// The offset is the batch's number, and its metadata is `ATTEMPT` or `ATTEMPT+RECORDS`.
    pub fn as_offset(&self, topic: &str) -> KafkaResult<TopicPartitionList> {
        let mut list = TopicPartitionList::new();
        let mut entry = list.add_partition(topic, 0);
        entry.set_offset(Offset::Offset(self.batch_id.number))?;
        match self.records {
            0 => entry.set_metadata(&self.batch_id.attempt),
            records => entry.set_metadata(format!("{}+{records}", self.batch_id.attempt)),
        }
        Ok(list)
    }

    fn from_offset(list: &TopicPartitionList) -> KafkaResult<Option<Self>> {
        let entry = &list.elements()[0];
        entry.error()?;
        let Offset::Offset(number) = entry.offset() else { return Ok(None) };
        let (attempt, records) = entry.metadata().split_once('+').unwrap_or((entry.metadata(), ""));
        let batch_id = BatchId { attempt: attempt.to_owned(), number };
        Ok(Some(Self { batch_id, records: records.parse().unwrap_or(0) }))
    }

    /// Reads the commit mark of the consumer's group.
    pub fn read(
        group: &Consumer,
        topic: &str,
        subtask: &Subtask,
    ) -> Fallible<KafkaResult<Option<Self>>> {
        let mut list = TopicPartitionList::new();
        list.add_partition(topic, 0);
        let read = group.call(subtask, |group| {
            Self::from_offset(&group.committed_offsets(list, REQUEST_TIMEOUT)?)
        })?;
        Ok(none_if(read, &[Code::GroupIdNotFound]))
    }
}

/// Takes these errors to mean that there is no mark.
pub(super) fn none_if(
    read: KafkaResult<Option<Progress>>,
    codes: &[Code],
) -> KafkaResult<Option<Progress>> {
    read.or_else(|error| match error.rdkafka_error_code() {
        Some(code) if codes.contains(&code) => Ok(None),
        _ => Err(error),
    })
}
