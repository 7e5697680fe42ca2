//! Reads topics. Each partition is a split. Invariants:
//!
//! - A split continues only in the log that it has read so far. If that log is truncated or
//!   replaced, `continuity` decides, and no records are skipped unless the user has allowed it.
//! - A partition is idle only while its leader keeps confirming that its end is the split's offset.
//!   The leader is asked once more before a watermark passes an idle partition.
//! - The subtask's thread waits for a broker only during a restore. After that, only the
//!   `background` thread does.

mod background;
mod continuity;
mod discover;
mod fetcher;
mod lookup;
mod reader;
mod split;
mod status;
mod topics;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use chainring_chain::{Data, Fallible, Subtask};
use chainring_operators::source::{Discovery, Found, Source};
use discover::SeenPartitions;
use reader::KafkaReader;
use split::{KafkaSplit, Partition};
pub(super) use topics::Topics;

use super::{Kafka, KafkaMessage, KafkaRecord};
#[cfg(feature = "avro")]
use crate::ConfluentAvro;
use crate::debezium::DebeziumDecoder;
use crate::hive::FolderRoots;
use crate::json::JsonDecoder;
use crate::notation::{DateOrder, EpochUnit};
use crate::timestamp::zone::ZoneOption;
use crate::{Change, DebeziumColumns, Rate};

/// Makes a record of a message, or passes over it.
type Decode<T> = Box<dyn FnMut(&KafkaMessage<'_>) -> Fallible<Option<T>>>;

/// Reads committed records from Kafka. [`Kafka::source`] makes one.
///
/// It gives raw [`KafkaRecord`]s unless it is told to read [`json`](Self::json) or to
/// [`decode`](Self::decode). A record's event time is its timestamp in Kafka, unless the job sets
/// another. Each partition has its own watermark, and turns idle only when it is read to its end.
///
/// Offsets are kept in checkpoints. If records were deleted unread, a log was truncated, or a topic
/// or the cluster is no longer the same, the job fails. Set the property `auto.offset.reset` to
/// `earliest` to go on from the oldest record of each such partition.
#[must_use = "a source does nothing until a job reads it"]
pub struct KafkaSource<T = KafkaRecord> {
    options: Options,
    decoder: Arc<dyn Fn() -> Fallible<Decode<T>> + Send + Sync>,
}

#[derive(Clone, Debug)]
struct Options {
    kafka: Kafka,
    topics: Topics,
    dropped: Vec<String>,
    start: KafkaStart,
    bounded: bool,
    discover_every: Duration,
    rate: Option<Rate>,
    date_order: Option<DateOrder>,
    epoch_unit: Option<EpochUnit>,
    time_zone: ZoneOption,
}

impl Options {
    fn group(&self) -> Option<&str> {
        self.kafka.properties.get("group.id").map(String::as_str)
    }

    /// Whether a restore is to forget what it has of this topic.
    fn drops(&self, topic: &str) -> Fallible<bool> {
        Ok(self.dropped.iter().any(|it| it == topic) && !self.topics.includes(topic)?)
    }
}

/// Where a job that has no checkpoint yet starts to read. Partitions that appear later are read
/// from their start.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum KafkaStart {
    /// At the oldest record.
    #[default]
    Earliest,
    /// After the newest record.
    Latest,
    /// At the offsets of the source's [`group`](KafkaSource::group), or at the oldest record of a
    /// partition for which it has none.
    Committed,
    /// At the first record with this timestamp or a later one, in epoch milliseconds.
    Time(i64),
}

impl KafkaSource {
    pub(super) fn new(kafka: &Kafka, topics: Topics) -> Self {
        let options = Options {
            kafka: kafka.clone(),
            topics,
            dropped: Vec::new(),
            start: KafkaStart::Earliest,
            bounded: false,
            discover_every: Duration::from_secs(10),
            rate: None,
            date_order: None,
            epoch_unit: None,
            time_zone: ZoneOption::default(),
        };
        Self {
            options,
            decoder: Arc::new(|| Ok(Box::new(|message| Ok(Some(message.to_record()))))),
        }
    }

    /// Reads each value as the JSON of a `T`. Tombstones and blank values are passed over.
    pub fn json<T: Data>(self) -> KafkaSource<T> {
        self.json_of(None)
    }

    /// Like [`json`](Self::json), but takes only these fields and fills `T` with them in order, as
    /// [`JsonLines::select`](crate::JsonLines::select) does. An absent field is empty.
    pub fn select<T: Data>(self, fields: impl IntoIterator<Item: Into<String>>) -> KafkaSource<T> {
        self.json_of(Some(fields.into_iter().map(Into::into).collect()))
    }

    /// Reads each value as Avro in Confluent's wire format, by the schema that it names. Its fields go
    /// to those of `T` by name. Tombstones are passed over.
    ///
    /// `format` is a `&`[`SchemaRegistry`](crate::SchemaRegistry) or a [`ConfluentAvro`].
    #[cfg(feature = "avro")]
    pub fn avro<T: Data>(self, format: impl Into<ConfluentAvro>) -> KafkaSource<T> {
        let format = format.into();
        let decoder = move || -> Fallible<Decode<T>> {
            let format = format.check().map(|()| format.clone())?;
            Ok(Box::new(move |message| {
                message.value().map(|value| format.decode(value)).transpose()
            }))
        };
        KafkaSource { options: self.options, decoder: Arc::new(decoder) }
    }

    /// Reads Debezium's change events in JSON, with or without their schema. Tombstones are passed
    /// over, as the delete before each has said it all.
    pub fn debezium<T: Data>(self) -> KafkaSource<Change<T>> {
        self.debezium_with(DebeziumColumns::new())
    }

    /// Like [`debezium`](Self::debezium), with a type `K` of its own for old rows, and with the types
    /// of columns for events that have no schema.
    pub fn debezium_with<T: Data, K: Data>(
        self,
        columns: DebeziumColumns,
    ) -> KafkaSource<Change<T, K>> {
        let decoder = move || -> Fallible<Decode<Change<T, K>>> {
            let mut events = DebeziumDecoder::new(columns.clone());
            Ok(Box::new(move |message| Ok(events.message(message.value().unwrap_or_default())?)))
        };
        KafkaSource { options: self.options, decoder: Arc::new(decoder) }
    }

    /// Makes records with a function, which also sees keys, headers, offsets and tombstones.
    ///
    /// `None` passes over a message. An error rejects it, which fails the job unless the stream
    /// skips or keeps such records.
    pub fn decode<T: Data>(
        self,
        decode: impl Fn(&KafkaMessage<'_>) -> Fallible<Option<T>> + Send + Sync + 'static,
    ) -> KafkaSource<T> {
        let decode = Arc::new(decode);
        let decoder = move || -> Fallible<Decode<T>> {
            let decode = decode.clone();
            Ok(Box::new(move |message| decode(message)))
        };
        KafkaSource { options: self.options, decoder: Arc::new(decoder) }
    }

    fn json_of<T: Data>(self, selected: Option<Vec<String>>) -> KafkaSource<T> {
        let decoder = move || -> Fallible<Decode<T>> {
            let mut json = JsonDecoder::new(selected.as_deref(), FolderRoots::default());
            Ok(Box::new(move |message| Ok(json.document(message.value().unwrap_or_default())?)))
        };
        KafkaSource { options: self.options, decoder: Arc::new(decoder) }
    }
}

impl<T> KafkaSource<T> {
    /// Says where to start when there is no checkpoint. The default is the oldest record.
    pub fn start(mut self, start: KafkaStart) -> Self {
        self.options.start = start;
        self
    }

    /// Ends at the offsets that the partitions had when the job first started with this.
    ///
    /// A job that is stopped before its end can be resumed without it, and then reads on.
    pub fn bounded(mut self) -> Self {
        self.options.bounded = true;
        self
    }

    /// Commits the offsets of each complete checkpoint to this consumer group, for monitoring. The
    /// source does not join the group, and shares no partitions with its members.
    ///
    /// A job without checkpoints commits what it has read every second. If it also starts at
    /// [`KafkaStart::Committed`], it commits only when it ends or is stopped.
    pub fn group(mut self, id: impl Into<String>) -> Self {
        self.options.kafka.properties.insert("group.id".to_owned(), id.into());
        self
    }

    /// Lets a restore forget the offsets of a topic that the source no longer reads, and keep the
    /// rest. Without this, such a restore is refused.
    pub fn drop_topic(mut self, topic: impl Into<String>) -> Self {
        self.options.dropped.push(topic.into());
        self
    }

    /// Looks for new partitions and topics this often. The default is 10 seconds.
    pub fn discover_every(mut self, interval: Duration) -> Self {
        self.options.discover_every = interval;
        self
    }

    /// Gives at most this many records a second, over all subtasks in the process.
    pub fn rate(mut self, per_second: impl Into<Rate>) -> Self {
        self.options.rate = Some(per_second.into());
        self
    }

    /// Says what `03/04/2019` means in a [`Timestamp`](crate::Timestamp). Unset, it is rejected.
    pub fn date_order(mut self, order: DateOrder) -> Self {
        self.options.date_order = Some(order);
        self
    }

    /// Says what a number counts in a [`Timestamp`](crate::Timestamp). Unset, it is milliseconds,
    /// and is rejected if that gives no plausible time.
    pub fn epoch_unit(mut self, unit: EpochUnit) -> Self {
        self.options.epoch_unit = Some(unit);
        self
    }

    /// Says whose clocks a [`Timestamp`](crate::Timestamp) without an offset shows, such as
    /// `Europe/Oslo` or `+05:30`. Unset, it is UTC.
    pub fn time_zone(mut self, zone: &str) -> Self {
        self.options.time_zone = ZoneOption::named(zone);
        self
    }
}

impl<T: Data> Source for KafkaSource<T> {
    type Record = T;
    type Split = KafkaSplit;
    type Seen = SeenPartitions;
    type Reader = KafkaReader<T>;

    fn discover(
        &self,
        seen: &mut SeenPartitions,
        found: &mut Discovery<KafkaSplit>,
    ) -> Fallible<Found> {
        discover::discover(&self.options, seen, found)
    }

    fn reader(&self, subtask: &Subtask) -> Fallible<KafkaReader<T>> {
        KafkaReader::new(&self.options, (self.decoder)()?, subtask)
    }

    fn name(&self) -> &'static str {
        "read-kafka"
    }

    fn reopens(&self) -> bool {
        !self.options.bounded
    }

    fn local_zone(&self) -> Option<chainring_operators::time::TimeZone> {
        self.options.time_zone.changing()
    }

    fn lacks_older_records(&self, split: &KafkaSplit, needed_from: i64) -> bool {
        let starts_later = matches!(self.options.start, KafkaStart::Time(it) if it > needed_from);
        split.lacks_older_records || starts_later && split.next() > 0
    }
}

impl<T> fmt::Debug for KafkaSource<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("KafkaSource").field(&self.options).finish()
    }
}
