//! Sends records, and learns whether they have arrived.

use std::fmt::Display;
use std::thread;
use std::time::{Duration, Instant};

use chainring_chain::memory::{Holder, Reservation};
use chainring_chain::{BoxError, Fallible, Subtask};
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use rdkafka::message::{Header, OwnedHeaders};
use rdkafka::metadata::Metadata;
use rdkafka::producer::{BaseProducer, BaseRecord, Producer as _};

use super::Options;
use super::limits::TopicLimits;
use super::refusal::PermanentRefusal;
use crate::delivery::{pause, unless_cancelled};
use crate::kafka::KafkaRecord;
use crate::kafka::client::{REQUEST_TIMEOUT, SharedClient, is_transient};
use crate::kafka::listener::Listener;
use crate::message::Excerpt;

/// The most that waits for the brokers, by default.
const QUEUE_BYTES: usize = 32 << 20;

/// A producer for one topic.
pub(super) struct Producer {
    pub client: SharedClient<BaseProducer<Listener>>,
    pub subtask: Subtask,
    pub topic: String,
    limits: TopicLimits,
    _queue: Reservation,
}

impl Producer {
    pub fn new(
        Options { kafka, topic, .. }: &Options,
        limits: &TopicLimits,
        transactional_id: Option<&str>,
        subtask: &Subtask,
    ) -> Fallible<Self> {
        let queue =
            subtask.budget.reserve(Holder::Sinks, QUEUE_BYTES.min(subtask.memory_share() / 2));
        // A record that is larger than the queue would wait for room for ever.
        let queue_kbytes = queue.bytes().max(limits.client_bytes).div_ceil(1024).to_string();
        let defaults = [
            // As a Java producer does.
            ("partitioner", "murmur2_random"),
            // A retry then neither repeats nor reorders records.
            ("enable.idempotence", "true"),
            ("queue.buffering.max.kbytes", &queue_kbytes),
            ("allow.auto.create.topics", "false"),
        ];
        let batch_bytes = limits.batch_bytes.to_string();
        let mut fixed = vec![("batch.size", &*batch_bytes)];
        fixed.extend(transactional_id.map(|id| ("transactional.id", id)));
        let client = kafka.client(&defaults, &fixed)?;
        Ok(Self {
            client,
            subtask: subtask.clone(),
            topic: topic.clone(),
            limits: limits.clone(),
            _queue: queue,
        })
    }

    /// Checks that the topic is there, and gives a broker that serves it. A topic that has just
    /// been made is given some time to appear.
    pub fn find(&self) -> Fallible<i32> {
        let began = Instant::now();
        loop {
            let metadata = self.metadata(Some(self.topic.clone()))?;
            let Some(code) = metadata.topics().iter().find_map(|it| it.error()).map(Code::from)
            else {
                let partitions = metadata.topics().iter().flat_map(|it| it.partitions());
                return Ok(partitions.map(|it| it.leader()).max().unwrap_or(-1));
            };
            if is_transient(code) && began.elapsed() < REQUEST_TIMEOUT / 2 {
                pause(&self.subtask, Duration::from_millis(200))?;
            } else if code == Code::UnknownTopicOrPartition {
                return Err(self.missing(&self.metadata(None)?));
            } else {
                return Err(self.cannot_write(KafkaError::MetadataFetch(code)));
            }
        }
    }

    fn missing(&self, all: &Metadata) -> BoxError {
        let names = Vec::from_iter(all.topics().iter().map(|it| it.name().to_owned()));
        self.client.context().no_topic("write", &self.topic, &names)
    }

    fn metadata(&self, topic: Option<String>) -> Fallible<Metadata> {
        let asked = self.client.call(&self.subtask, move |producer| {
            producer.client().fetch_metadata(topic.as_deref(), REQUEST_TIMEOUT)
        });
        asked?.map_err(|error| self.cannot_write(error))
    }

    /// Queues records, and waits while the queue is full.
    pub fn send(&self, records: &[KafkaRecord]) -> Fallible {
        let times = self.limits.times(jiff::Timestamp::now().as_millisecond());
        for record in records {
            let mut outgoing = outgoing(&self.topic, record);
            // Let the client replace a timestamp that the broker would refuse, such as the future
            // end of a window that fired when the input ended.
            outgoing.timestamp.take_if(|time| !times.contains(time));
            while let Err((error, returned)) = self.client.send(outgoing) {
                self.check()?;
                if error != KafkaError::MessageProduction(Code::QueueFull) {
                    return Err(self.cannot_write(error));
                }
                self.wait()?;
                outgoing = returned;
            }
        }
        self.listen();
        self.check()
    }

    /// Waits until every record is acknowledged, or one has failed.
    pub fn drain(&self) -> Fallible {
        // The client's own `flush` cannot be cancelled, and takes 100 ms at the least.
        while self.client.in_flight_count() > 0 {
            self.wait()?;
            self.check()?;
        }
        self.check()
    }

    /// Hands the client's reports to its listener, and says whether there were any.
    pub fn listen(&self) -> bool {
        let serve_one = || {
            let before = self.client.in_flight_count();
            self.client.poll(Duration::ZERO);
            self.client.in_flight_count() < before
        };
        std::iter::repeat_with(serve_one).take_while(|served| *served).count() > 0
    }

    /// The error for a request that has failed, with what the client knows of the cause.
    pub fn cannot(&self, action: impl Display, error: KafkaError) -> BoxError {
        // Not `listen`, which stops early if a log line arrives during one of its polls.
        for _ in 0..2 * self.client.in_flight_count() {
            self.client.poll(Duration::ZERO);
        }
        PermanentRefusal::if_permanent(self.client.context().cannot(action, &error), &error)
    }

    fn cannot_write(&self, error: KafkaError) -> BoxError {
        self.cannot(format_args!("write to topic {}", Excerpt(&self.topic)), error)
    }

    fn wait(&self) -> Fallible {
        if !self.listen() {
            thread::sleep(Duration::from_millis(1));
        }
        unless_cancelled(&self.subtask)
    }

    fn check(&self) -> Fallible {
        let Some((error, partition)) = self.client.context().undelivered() else { return Ok(()) };
        let topic = Excerpt(&self.topic);
        Err(self.cannot(format_args!("write to partition {partition} of topic {topic}"), error))
    }
}

fn outgoing<'a>(topic: &'a str, record: &'a KafkaRecord) -> BaseRecord<'a, [u8], [u8]> {
    let headers = record.headers();
    let headers = (headers.len() > 0).then(|| {
        headers.fold(OwnedHeaders::new(), |all, (key, value)| all.insert(Header { key, value }))
    });
    BaseRecord {
        key: record.key.as_deref(),
        payload: record.value.as_deref(),
        timestamp: record.timestamp,
        headers,
        ..BaseRecord::to(topic)
    }
}
