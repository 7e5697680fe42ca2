//! Writes to a topic.

mod limits;
mod producer;
mod progress;
mod refusal;
mod sizer;
mod transactions;
mod writer;

use std::fmt;
use std::sync::Arc;

use chainring_chain::{Data, Fallible, Subtask};
use chainring_operators::sink::{PartitionKey, Sink};
use writer::TopicWriter;

use super::{Kafka, KafkaRecord};
use crate::delivery::{HeldBytes, WriteAheadWriter};

type Encode<T> = Arc<dyn Fn(T) -> Fallible<KafkaRecord> + Send + Sync>;
type KeyOf<T> = Arc<dyn Fn(&T) -> Vec<u8> + Send + Sync>;

/// Writes records to a Kafka topic. [`Kafka::sink`] makes one.
///
/// In a job that takes checkpoints it writes exactly once for consumers that are
/// `read_committed`: records wait in the checkpoint, and leave in transactions when it is
/// complete. In any other job it writes at once, and at least once.
///
/// A key lands on the partition that a Java producer would pick. A record's timestamp is its event
/// time, unless [`encode`](Self::encode) gives another. The time of sending replaces one that a
/// broker would refuse: before 1970, more than 30 minutes ahead, or outside the topic's limits.
#[must_use = "a sink does nothing until a job writes to it"]
pub struct KafkaSink<T> {
    options: Options,
    encode: Encode<T>,
    /// Whether `encode` is the user's, and so may set keys.
    has_encoder: bool,
    key: Option<KeyOf<T>>,
}

#[derive(Clone, Debug)]
struct Options {
    kafka: Kafka,
    topic: String,
    prefix: String,
    exactly_once: bool,
    max_held: Option<usize>,
}

impl<T: Data> KafkaSink<T> {
    pub(super) fn new(kafka: &Kafka, topic: String) -> Self {
        let options = Options {
            kafka: kafka.clone(),
            topic,
            prefix: "chainring".to_owned(),
            exactly_once: true,
            max_held: None,
        };
        let encode = |record| Ok(KafkaRecord::new(crate::json::to_json(&record)?));
        Self { options, encode: Arc::new(encode), has_encoder: false, key: None }
    }

    /// Gives each record a key. Records with equal keys stay in order.
    pub fn key<K: Into<Vec<u8>>>(mut self, key: impl Fn(&T) -> K + Send + Sync + 'static) -> Self {
        self.key = Some(Arc::new(move |record| key(record).into()));
        self
    }

    /// Makes each Kafka record with a function: its value, key, headers and timestamp. An error
    /// fails the job. For a stream of [`KafkaRecord`]s, the function is `Ok`.
    ///
    /// Without [`key`](Self::key), it may be called twice for a record: first to learn its key.
    pub fn encode(
        mut self,
        encode: impl Fn(T) -> Fallible<KafkaRecord> + Send + Sync + 'static,
    ) -> Self {
        (self.encode, self.has_encoder) = (Arc::new(encode), true);
        self
    }

    /// Writes without waiting for checkpoints. A restart repeats what came after the last one.
    pub fn at_least_once(mut self) -> Self {
        self.options.exactly_once = false;
        self
    }

    /// Bounds the bytes that wait for a checkpoint in each subtask. The default is 256 MiB.
    ///
    /// At an eighth of this the sink asks for a checkpoint, at half it slows the job down, and at
    /// the whole it fails. Unless this is set, a small memory budget makes it ask and slow sooner.
    pub fn max_held(mut self, bytes: usize) -> Self {
        self.options.max_held = Some(bytes);
        self
    }

    /// Starts the names of its transactional ids and consumer groups with this, to suit the
    /// cluster's access rules. The default is `chainring`. Stop the job before you change it:
    /// after a crash, only the old prefix tells whether the last checkpoint's records arrived.
    pub fn transactional_prefix(mut self, prefix: impl Into<String>) -> Self {
        self.options.prefix = prefix.into();
        self
    }
}

impl<T: Data> Sink<T> for KafkaSink<T> {
    type Writer = WriteAheadWriter<TopicWriter<T>>;

    fn writer(&self, subtask: &Subtask) -> Fallible<Self::Writer> {
        let held =
            self.options.exactly_once.then(|| HeldBytes::new(self.options.max_held, subtask));
        Ok(WriteAheadWriter::new(TopicWriter::open(self, subtask)?, held, subtask))
    }

    fn name(&self) -> &'static str {
        "write-kafka"
    }

    fn partition_key(&self) -> Option<PartitionKey<T>> {
        if let Some(key) = self.key.clone() {
            return Some(PartitionKey::new(move |record| key(record)));
        }
        let encode = self.has_encoder.then(|| self.encode.clone())?;
        // Records without a key spread by their value. An error comes again in the writer.
        let key = move |record: &T| encode(record.clone()).ok().map(|it| it.key.or(it.value));
        Some(PartitionKey::new(key))
    }
}

impl<T> fmt::Debug for KafkaSink<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("KafkaSink").field(&self.options).finish()
    }
}
