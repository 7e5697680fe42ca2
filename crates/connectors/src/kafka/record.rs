//! A record as Kafka has it.

use std::fmt;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use chainring_chain::catch_panic;
use rdkafka::Message;
use rdkafka::message::{BorrowedMessage, Headers};
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

/// The raw contents of a record, read from a topic or to be written to one.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct KafkaRecord {
    /// It decides the partition.
    #[serde(with = "serde_bytes")]
    pub key: Option<Vec<u8>>,
    /// A tombstone has none.
    #[serde(with = "serde_bytes")]
    pub value: Option<Vec<u8>>,
    /// In epoch milliseconds.
    pub timestamp: Option<i64>,
    headers: Vec<(String, Option<ByteBuf>)>,
}

impl KafkaRecord {
    /// A record with this value and nothing else. [`default`](Self::default) gives a tombstone.
    pub fn new(value: impl Into<Vec<u8>>) -> Self {
        Self { value: Some(value.into()), ..Self::default() }
    }

    /// Sets the key.
    #[must_use]
    pub fn with_key(self, key: impl Into<Vec<u8>>) -> Self {
        Self { key: Some(key.into()), ..self }
    }

    /// Sets the timestamp, in epoch milliseconds.
    #[must_use]
    pub fn with_timestamp(self, time: i64) -> Self {
        Self { timestamp: Some(time), ..self }
    }

    /// Adds a header. A name may come more than once.
    #[must_use]
    pub fn with_header(mut self, name: impl Into<String>, value: impl Into<Vec<u8>>) -> Self {
        self.headers.push((name.into(), Some(ByteBuf::from(value))));
        self
    }

    /// The headers, in order.
    pub fn headers(&self) -> impl ExactSizeIterator<Item = (&str, Option<&[u8]>)> {
        self.headers.iter().map(|(name, value)| (&**name, value.as_ref().map(|it| &it[..])))
    }

    /// An upper bound of the size that the client checks against `message.max.bytes`.
    pub(super) fn size(&self) -> usize {
        const FRAME: usize = 36;
        const HEADER_FRAME: usize = 10;
        let length = |bytes: Option<&[u8]>| bytes.map_or(0, <[u8]>::len);
        let headers = self.headers().map(|(name, it)| HEADER_FRAME + name.len() + length(it));
        FRAME + length(self.key.as_deref()) + length(self.value.as_deref()) + headers.sum::<usize>()
    }
}

/// A record in the client's buffer, as a [decoder](super::KafkaSource::decode) sees it.
pub struct KafkaMessage<'a> {
    message: BorrowedMessage<'a>,
    lost_header: AtomicBool,
}

impl<'a> KafkaMessage<'a> {
    pub(super) fn new(message: BorrowedMessage<'a>) -> Self {
        Self { message, lost_header: AtomicBool::new(false) }
    }

    /// Whether [`headers`](Self::headers) has had to leave one out.
    pub(super) fn has_lost_header(&self) -> bool {
        self.lost_header.load(Relaxed)
    }

    /// The topic that it is in.
    pub fn topic(&self) -> &str {
        self.message.topic()
    }

    /// The partition that it is in.
    pub fn partition(&self) -> i32 {
        self.message.partition()
    }

    /// Its place in the partition.
    pub fn offset(&self) -> i64 {
        self.message.offset()
    }

    /// The producer's time or the broker's, as the topic is set up, in epoch milliseconds.
    pub fn timestamp(&self) -> Option<i64> {
        self.message.timestamp().to_millis()
    }

    /// Its key.
    pub fn key(&self) -> Option<&[u8]> {
        self.message.key()
    }

    /// Its value. A tombstone has none.
    pub fn value(&self) -> Option<&[u8]> {
        self.message.payload()
    }

    /// Its headers, in order. Meeting one whose name is not UTF-8 rejects the record.
    pub fn headers(&self) -> impl Iterator<Item = (&str, Option<&[u8]>)> {
        let all = self.message.headers();
        (0..all.map_or(0, Headers::count)).filter_map(move |index| {
            // The client panics at such a name, and has no other way to read one.
            let header = catch_panic(|| all?.try_get(index));
            let header = header.inspect_err(|_| self.lost_header.store(true, Relaxed)).ok()??;
            Some((header.key, header.value))
        })
    }

    /// A copy of its contents.
    pub fn to_record(&self) -> KafkaRecord {
        let headers = self.headers().map(|(name, it)| (name.to_owned(), it.map(ByteBuf::from)));
        KafkaRecord {
            key: self.key().map(Vec::from),
            value: self.value().map(Vec::from),
            timestamp: self.timestamp(),
            headers: headers.collect(),
        }
    }
}

impl fmt::Debug for KafkaMessage<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "KafkaMessage({}-{}@{})", self.topic(), self.partition(), self.offset())
    }
}
