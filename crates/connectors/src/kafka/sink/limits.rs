//! The limits that a topic's settings put on records. A record that the topic would refuse must not
//! reach a checkpoint.

use std::ops::RangeInclusive;
use std::pin::pin;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use chainring_chain::{Fallible, Subtask};
use rdkafka::admin::{AdminClient, AdminOptions, ResourceSpecifier};

use crate::delivery::pause;
use crate::kafka::client::{REQUEST_TIMEOUT, SharedClient};
use crate::kafka::listener::Listener;
use crate::kafka::{Kafka, KafkaRecord};
use crate::message::permanent;

/// librdkafka's default for `message.max.bytes` and for `batch.size`.
const CLIENT_BYTES: usize = 1_000_000;

/// A topic's limit is for a whole batch, whose header has this many bytes.
const BATCH_HEADER: usize = 61;

/// Kafka 4's default for `message.timestamp.after.max.ms`. A timestamp never goes further ahead.
const HOUR_MS: i64 = 60 * 60 * 1000;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct TopicLimits {
    /// The client's `message.max.bytes`.
    pub client_bytes: usize,
    /// The topic's `max.message.bytes`, unless it counts only after the client's compression.
    record_bytes: Option<usize>,
    /// For the client's `batch.size`. It does not split a batch that the broker finds too large.
    pub batch_bytes: usize,
    needs_key: bool,
    most_behind_ms: i64,
    most_ahead_ms: i64,
}

impl TopicLimits {
    /// `setting` looks up one of the topic's settings, which may all be unknown.
    pub fn new<'a>(kafka: &Kafka, setting: impl Fn(&str) -> Option<&'a str>) -> Self {
        let property = |name: &str| kafka.properties.get(name);
        let bytes = |name| property(name).and_then(|it| it.parse().ok()).unwrap_or(CLIENT_BYTES);
        let mut codecs = ["compression.codec", "compression.type"].into_iter().filter_map(property);
        let compresses = codecs.any(|codec| codec != "none");
        let topic_bytes = setting("max.message.bytes").and_then(|it| it.parse().ok());
        let millis = |name| {
            let limits = [name, "message.timestamp.difference.max.ms"].map(&setting);
            limits.into_iter().filter_map(|it| it?.parse().ok()).fold(i64::MAX, i64::min)
        };
        Self {
            client_bytes: bytes("message.max.bytes"),
            record_bytes: topic_bytes.filter(|_| !compresses),
            batch_bytes: bytes("batch.size").min(topic_bytes.unwrap_or(usize::MAX)).max(1),
            needs_key: setting("cleanup.policy").is_some_and(|it| it.contains("compact")),
            most_behind_ms: millis("message.timestamp.before.max.ms"),
            most_ahead_ms: millis("message.timestamp.after.max.ms").min(HOUR_MS),
        }
    }

    /// Asks a broker. The settings stay unknown to a principal that may not describe them.
    pub fn read(kafka: &Kafka, topic: &str, broker: i32, subtask: &Subtask) -> Fallible<Self> {
        let admin: SharedClient<AdminClient<Listener>> = kafka.client(&[], &[])?;
        let options = AdminOptions::new().broker_id(broker).request_timeout(Some(REQUEST_TIMEOUT));
        let topics = [ResourceSpecifier::Topic(topic)];
        let mut asked = pin!(admin.describe_configs(&topics, &options));
        let answer = loop {
            match asked.as_mut().poll(&mut Context::from_waker(Waker::noop())) {
                Poll::Ready(answer) => break answer,
                Poll::Pending => pause(subtask, Duration::from_millis(2))?,
            }
        };
        let described = answer.into_iter().flatten().flatten().next();
        Ok(Self::new(kafka, |name| described.as_ref()?.get(name)?.value.as_deref()))
    }

    /// Refuses what the client or the topic would, and gives the record's size.
    #[inline]
    pub fn admit(&self, record: &KafkaRecord) -> Fallible<usize> {
        let size = record.size();
        let why = match self.record_bytes {
            _ if size > self.client_bytes => format!(
                "a record of {size} bytes is over the {} of the Kafka property \
                 `message.max.bytes`; raise that, and the topic's `max.message.bytes`",
                self.client_bytes
            ),
            Some(limit) if BATCH_HEADER + size > limit => format!(
                "a record of {} bytes is over the {limit} of its topic's `max.message.bytes`; \
                 raise that",
                BATCH_HEADER + size
            ),
            _ if self.needs_key && record.key.is_none() => {
                "a record has no key, which a compacted topic needs; give the sink a `key`".into()
            }
            _ => return Ok(size),
        };
        Err(permanent(why))
    }

    /// The timestamps that the topic takes for a while, even if its clock differs from ours.
    pub fn times(&self, now: i64) -> RangeInclusive<i64> {
        let with_margin = |most: i64| most - most.min(HOUR_MS) / 2;
        (now - with_margin(self.most_behind_ms)).max(1)..=now + with_margin(self.most_ahead_ms)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn limits_of(kafka: Kafka, settings: &[(&str, &'static str)]) -> TopicLimits {
        TopicLimits::new(&kafka, |name| settings.iter().find(|it| it.0 == name).map(|it| it.1))
    }

    #[test]
    fn the_size_limit_of_a_topic_bounds_batches_and_records_that_are_not_compressed() {
        let (kafka, limit) = (Kafka::new("broker"), [("max.message.bytes", "20000")]);
        let admits =
            |limits: &TopicLimits, size| limits.admit(&KafkaRecord::new(vec![0; size])).is_ok();
        let plain = limits_of(kafka.clone(), &limit);
        assert_eq!(plain.batch_bytes, 20_000);
        assert!(admits(&plain, 19_900) && !admits(&plain, 19_950));
        let packed =
            limits_of(kafka.set("compression.type", "zstd").set("batch.size", 500), &limit);
        assert_eq!(packed.batch_bytes, 500);
        assert!(admits(&packed, 50_000));
    }

    #[test]
    fn timestamps_keep_clear_of_the_limits_of_a_topic() {
        const NOW: i64 = 100 * HOUR_MS;
        let times = |settings: &[_]| limits_of(Kafka::new("broker"), settings).times(NOW);
        assert_eq!(times(&[]), 1..=NOW + HOUR_MS / 2);
        assert_eq!(times(&[("message.timestamp.difference.max.ms", "100")]), NOW - 50..=NOW + 50);
        let day = [("message.timestamp.before.max.ms", "86400000")];
        assert_eq!(*times(&day).start(), NOW - 24 * HOUR_MS + HOUR_MS / 2);
    }
}
