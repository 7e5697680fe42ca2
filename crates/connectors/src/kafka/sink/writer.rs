//! Kafka as a [`Destination`].

use chainring_chain::{BoxError, Fallible, Permanent, Subtask};
use serde::{Deserialize, Serialize};

use super::producer::Producer;
use super::refusal::Refusal;
use super::rules::Rules;
use super::transactions::{Transactions, foreign_mark};
use super::{Encode, KafkaSink, KeyOf, Options};
use crate::delivery::{Destination, Mark};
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
    rules: Rules,
    subtask: Subtask,
    open: Vec<KafkaRecord>,
    /// For what is written at least once.
    plain: Option<Producer>,
    transactions: Option<Transactions>,
}

impl<T> TopicWriter<T> {
    pub(super) fn open(sink: &KafkaSink<T>, subtask: &Subtask) -> Fallible<Self> {
        let options = &sink.options;
        let rules = read_rules(options, subtask).map_err(for_good)?;
        let writes_ahead = options.exactly_once && subtask.checkpointing;
        let plain = (!writes_ahead).then(|| Producer::new(options, &rules, None, subtask));
        Ok(Self {
            options: options.clone(),
            encode: sink.encode.clone(),
            key: sink.key.clone(),
            rules,
            subtask: subtask.clone(),
            open: Vec::new(),
            plain: plain.transpose()?,
            transactions: None,
        })
    }

    fn claimed(&mut self) -> &mut Transactions {
        self.transactions.as_mut().expect("a lane is claimed before it is used")
    }

    /// A restart reads the topic's settings anew, so it may help if they have changed.
    fn judge(&self, error: BoxError) -> BoxError {
        let rules = || read_rules(&self.options, &self.subtask);
        match error.is::<Refusal>() && rules().is_ok_and(|now| now != self.rules) {
            true => error,
            false => for_good(error),
        }
    }
}

fn read_rules(options: &Options, subtask: &Subtask) -> Fallible<Rules> {
    let unknown = Rules::new(&options.kafka, |_| None);
    let broker = Producer::new(options, &unknown, None, subtask)?.find()?;
    Rules::read(&options.kafka, &options.topic, broker, subtask)
}

/// Makes a refusal end the job.
fn for_good(error: BoxError) -> BoxError {
    if error.is::<Refusal>() { Permanent::new(error).into() } else { error }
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
        let mut record = (self.encode)(record)?;
        record.key = key.or(record.key);
        record.timestamp = record.timestamp.or(time);
        let size = self.rules.admit(&record)?;
        self.open.push(record);
        Ok(size + size_of::<KafkaRecord>())
    }

    fn take(&mut self) -> Batch {
        Batch { topic: self.options.topic.clone(), records: std::mem::take(&mut self.open) }
    }

    fn send(&mut self, batch: &Batch) -> Fallible {
        let plain = self.plain.as_ref().expect("it does not write ahead");
        plain.send(&batch.records).map_err(|error| self.judge(error))
    }

    fn settle(&mut self) -> Fallible {
        self.transactions.iter().for_each(Transactions::listen);
        self.plain.iter().try_for_each(Producer::drain).map_err(|error| self.judge(error))
    }

    fn claim(&mut self, lane: &str) -> Fallible {
        let claimed = Transactions::claim(&self.options, &self.rules, lane, &self.subtask);
        self.transactions = Some(claimed.map_err(for_good)?);
        Ok(())
    }

    fn last_mark(&mut self) -> Fallible<Option<Mark>> {
        self.claimed().last_mark().map_err(for_good)
    }

    fn foreign_mark(&mut self, lane: &str, batch: &Batch) -> Fallible<Option<Mark>> {
        let producer = Producer::new(&self.options, &self.rules, None, &self.subtask)?;
        foreign_mark(&self.options, producer, lane, &batch.topic)
    }

    fn transact(&mut self, batch: &Batch, mark: &Mark) -> Fallible {
        self.claimed().deliver(&batch.records, mark).map_err(|error| self.judge(error))
    }
}
