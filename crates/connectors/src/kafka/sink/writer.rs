//! Kafka as a [`Destination`].

use chainring_chain::{BoxError, Fallible, Permanent, Subtask};
use serde::{Deserialize, Serialize};

use super::limits::TopicLimits;
use super::producer::Producer;
use super::refusal::PermanentRefusal;
use super::transactions::{Transactions, last_committed_elsewhere};
use super::{Encode, KafkaSink, KeyOf, OldKeyOf, Options};
use crate::change::key_has_changed;
use crate::delivery::{BatchId, Destination};
use crate::kafka::KafkaRecord;

#[derive(Clone, Serialize, Deserialize)]
pub struct Batch {
    topic: String,
    records: Vec<KafkaRecord>,
}

pub struct TopicWriter<T> {
    options: Options,
    encode: Encode<T>,
    key: Option<KeyOf<T>>,
    old_key: Option<OldKeyOf<T>>,
    limits: TopicLimits,
    subtask: Subtask,
    open: Vec<KafkaRecord>,
    /// For what is written at least once.
    plain: Option<Producer>,
    transactions: Option<Transactions>,
}

impl<T> TopicWriter<T> {
    pub(super) fn open(sink: &KafkaSink<T>, subtask: &Subtask) -> Fallible<Self> {
        let options = &sink.options;
        let limits = read_limits(options, subtask).map_err(as_permanent)?;
        let writes_ahead = options.exactly_once && subtask.checkpointing;
        let plain = (!writes_ahead).then(|| Producer::new(options, &limits, None, subtask));
        Ok(Self {
            options: options.clone(),
            encode: (sink.encoder)(&options.topic, subtask)?,
            old_key: sink.old_key.clone(),
            key: sink.key.clone(),
            limits,
            subtask: subtask.clone(),
            open: Vec::new(),
            plain: plain.transpose()?,
            transactions: None,
        })
    }

    fn add(&mut self, mut record: KafkaRecord, time: Option<i64>) -> Fallible<usize> {
        record.timestamp = record.timestamp.or(time);
        let size = self.limits.admit(&record)?;
        self.open.push(record);
        Ok(size + size_of::<KafkaRecord>())
    }

    fn claimed(&mut self) -> &mut Transactions {
        self.transactions.as_mut().expect("a writer id is claimed before it is used")
    }

    /// Makes a refusal permanent, unless the topic's settings have changed. A restart reads them
    /// anew, so it may then help.
    fn classify(&self, error: BoxError) -> BoxError {
        let limits = || read_limits(&self.options, &self.subtask);
        match error.is::<PermanentRefusal>() && limits().is_ok_and(|now| now != self.limits) {
            true => error,
            false => as_permanent(error),
        }
    }
}

fn read_limits(options: &Options, subtask: &Subtask) -> Fallible<TopicLimits> {
    let unknown = TopicLimits::new(&options.kafka, |_| None);
    let broker = Producer::new(options, &unknown, None, subtask)?.find()?;
    TopicLimits::read(&options.kafka, &options.topic, broker, subtask)
}

/// Makes a refusal end the job.
fn as_permanent(error: BoxError) -> BoxError {
    if error.is::<PermanentRefusal>() { Permanent::new(error).into() } else { error }
}

impl<T: 'static> Destination for TopicWriter<T> {
    type Record = T;
    type Batch = Batch;

    fn identity(&self) -> &str {
        &self.options.topic
    }

    fn is_named_by(&self, batch: &Batch) -> bool {
        batch.topic == self.options.topic
    }

    fn encode(&mut self, record: T, time: Option<i64>) -> Fallible<usize> {
        let key = self.key.as_ref().map(|key| key(&record));
        let old_key = self.old_key.as_ref().and_then(|old_key| old_key(&record));
        let tombstone = match old_key.filter(|old| Some(old) != key.as_ref()) {
            Some(_) if self.subtask.parallelism > 1 => return Err(key_has_changed()),
            Some(old) => self.add(KafkaRecord::default().with_key(old), time)?,
            None => 0,
        };
        let mut record = (self.encode)(record)?;
        record.key = key.or(record.key);
        Ok(tombstone + self.add(record, time)?)
    }

    fn take(&mut self) -> Batch {
        Batch { topic: self.options.topic.clone(), records: std::mem::take(&mut self.open) }
    }

    fn send(&mut self, batch: &Batch) -> Fallible {
        let plain = self.plain.as_ref().expect("it does not write ahead");
        plain.send(&batch.records).map_err(|error| self.classify(error))
    }

    fn settle(&mut self) -> Fallible {
        self.transactions.iter().for_each(Transactions::listen);
        self.plain.iter().try_for_each(Producer::drain).map_err(|error| self.classify(error))
    }

    fn claim(&mut self, writer_id: &str) -> Fallible {
        let claimed = Transactions::claim(&self.options, &self.limits, writer_id, &self.subtask);
        self.transactions = Some(claimed.map_err(as_permanent)?);
        Ok(())
    }

    fn last_committed(&mut self) -> Fallible<Option<BatchId>> {
        self.claimed().last_committed().map_err(as_permanent)
    }

    fn last_committed_elsewhere(
        &mut self,
        writer_id: &str,
        batch: &Batch,
    ) -> Fallible<Option<BatchId>> {
        let producer = Producer::new(&self.options, &self.limits, None, &self.subtask)?;
        last_committed_elsewhere(&self.options, producer, writer_id, &batch.topic)
    }

    fn transact(&mut self, batch: &Batch, batch_id: &BatchId) -> Fallible {
        self.claimed().deliver(&batch.records, batch_id).map_err(|error| self.classify(error))
    }
}
