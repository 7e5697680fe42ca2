//! Writes to a topic.

mod changes;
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
#[cfg(feature = "avro")]
use crate::ConfluentAvro;
use crate::delivery::{HeldBytes, WriteAheadWriter};

pub(super) type Encode<T> = Arc<dyn Fn(T) -> Fallible<KafkaRecord> + Send + Sync>;
/// Makes a subtask's encoder, for a topic.
type MakeEncode<T> = Arc<dyn Fn(&str, &Subtask) -> Fallible<Encode<T>> + Send + Sync>;
type OldKeyOf<T> = Arc<dyn Fn(&T) -> Option<Vec<u8>> + Send + Sync>;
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
    encoder: MakeEncode<T>,
    /// The user's own, which may set keys.
    encode: Option<Encode<T>>,
    key: Option<KeyOf<T>>,
    /// The key that a record had before, which gets a tombstone if it is another.
    old_key: Option<OldKeyOf<T>>,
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
        Self { options, encoder: always(Arc::new(encode)), encode: None, key: None, old_key: None }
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
        let encode: Encode<T> = Arc::new(encode);
        (self.encoder, self.encode) = (always(encode.clone()), Some(encode));
        self
    }

    /// Writes each value as Avro in Confluent's wire format. As the job starts, the sink makes a
    /// schema from `T` and registers it.
    ///
    /// `format` is a `&`[`SchemaRegistry`](crate::SchemaRegistry) or a [`ConfluentAvro`].
    #[cfg(feature = "avro")]
    pub fn avro(mut self, format: impl Into<ConfluentAvro>) -> Self {
        let format = format.into();
        (self.encoder, self.encode) =
            (Arc::new(move |topic: &str, subtask: &Subtask| format.encoder(topic, subtask)), None);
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

fn always<T: 'static>(encode: Encode<T>) -> MakeEncode<T> {
    Arc::new(move |_, _| Ok(encode.clone()))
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
        let encode = self.encode.clone()?;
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
