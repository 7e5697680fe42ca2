//! Reads one subtask's partitions, each from a queue of its own.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::task::Waker;
use std::time::Duration;

use chainring_chain::source::{Poll, SourceOutput, SourceReader, SplitId};
use chainring_chain::{BoxError, Data, Fallible, Rejected, Subtask};
use rdkafka::Offset;
use rdkafka::consumer::Consumer as _;
use rdkafka::consumer::base_consumer::PartitionQueue;
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use serde::{Deserialize, Serialize};

use super::discover::{Offsets, list_of, offsets_at};
use super::steward::{Progress, Steward};
use super::{Decode, Options, Partition};
use crate::kafka::KafkaMessage;
use crate::kafka::client::{Consumer, Listener, is_passing};
use crate::message::{lasting, printable};
use crate::notation::{self, Context, DecimalMark, Mode, Notation};
use crate::rate::paced;

/// A partition, and how far it has been read.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct KafkaSplit {
    pub(super) partition: Partition,
    /// None stands for the oldest record, whichever that is by the time it is fetched.
    pub(super) next: Option<i64>,
    /// The offset after the last of a bounded read.
    pub(super) end: Option<i64>,
}

impl KafkaSplit {
    fn has_ended(&self) -> bool {
        self.end.is_some_and(|end| self.next.unwrap_or(0) >= end)
    }

    fn gone(&self, instead: std::fmt::Arguments<'_>) -> BoxError {
        lasting(format!(
            "partition {} no longer has offset {}, where reading was to go on{instead}. Records \
             were deleted unread, or the topic was made anew. To go on without them, set the \
             Kafka property `auto.offset.reset` to `earliest`",
            self.partition,
            self.next.unwrap_or(0),
        ))
    }
}

/// A partition that is being fetched.
struct Feed {
    queue: PartitionQueue<Listener>,
    progress: Arc<Progress>,
    /// Whether the broker has said, since the last record, that it has no more.
    caught_up: bool,
}

pub struct KafkaReader<T> {
    feeds: HashMap<SplitId, Feed>,
    /// The ends of the partitions that are read, since checkpoints no longer hold those.
    ended: Offsets,
    decode: Decode<T>,
    options: Options,
    subtask: Subtask,
    steward: Steward,
    // After the feeds, so that it is the last to let go of the client.
    consumer: Consumer,
}

impl<T: Data> KafkaReader<T> {
    pub(super) fn new(options: &Options, decode: Decode<T>, subtask: &Subtask) -> Fallible<Self> {
        options.rate.iter().try_for_each(|rate| rate.check())?;
        let consumer = options.kafka.consumer(None)?;
        Ok(Self {
            feeds: HashMap::new(),
            ended: Offsets::new(),
            decode,
            options: options.clone(),
            subtask: subtask.clone(),
            steward: Steward::start(&consumer, subtask)?,
            consumer,
        })
    }

    /// Takes up to `most` messages, and says how many it took.
    fn read(
        &mut self,
        id: SplitId,
        split: &mut KafkaSplit,
        out: &mut SourceOutput<T>,
        most: usize,
    ) -> Fallible<(Poll, usize)> {
        if split.has_ended() {
            return Ok((Poll::Done, 0));
        }
        let feed = match self.feeds.entry(id) {
            Entry::Occupied(feed) => feed.into_mut(),
            Entry::Vacant(place) => {
                place.insert(Feed::open(&self.consumer, &self.steward, split, out.waker())?)
            }
        };
        split.next = split.next.max(feed.progress.position());
        let _scope = notation::enter(Context {
            mode: Mode::Alone,
            notation: Notation {
                date_order: self.options.date_order,
                decimal_mark: Some(DecimalMark::Point),
                ..Notation::default()
            },
            epoch_unit: self.options.epoch_unit,
        });
        let mut taken = 0;
        let poll = loop {
            if split.has_ended() {
                break Poll::Done;
            } else if taken == most {
                break Poll::More;
            }
            match feed.queue.poll(Duration::ZERO) {
                None if feed.caught_up => break Poll::Pending,
                None => break Poll::Fetching,
                Some(Ok(message)) => {
                    let message = KafkaMessage(message);
                    if split.end.is_none_or(|end| message.offset() < end) {
                        give(&message, (self.decode)(&message), out);
                    }
                    (split.next, feed.caught_up) = (Some(message.offset() + 1), false);
                    taken += 1;
                }
                // Transaction markers take offsets, so the record before the end may never come.
                Some(Err(KafkaError::PartitionEOF(_))) if split.end.is_some() => break Poll::Done,
                Some(Err(KafkaError::PartitionEOF(_))) => feed.caught_up = true,
                Some(Err(error)) => match error.rdkafka_error_code() {
                    Some(Code::AutoOffsetReset) => return Err(split.gone(format_args!(""))),
                    // The listener has warned of it, and the client tries again.
                    Some(code) if is_passing(code) => {}
                    // The client would go on behind a batch that it cannot unpack.
                    _ => {
                        let action = format_args!("read partition {}", split.partition);
                        return Err(self.consumer.context().cannot(action, error));
                    }
                },
            }
        };
        // It may be lower than before, if the client was allowed to start over.
        if let Some(next) = split.next.filter(|_| taken > 0) {
            feed.progress.position.store(next, Relaxed);
        }
        Ok((poll, taken))
    }

    fn close(&mut self, id: SplitId, split: &KafkaSplit) -> Fallible {
        self.ended.extend(split.end.map(|end| (split.partition.clone(), end)));
        if self.feeds.remove(&id).is_some() {
            self.steward.forget(&split.partition);
            self.consumer.incremental_unassign(&list_of([(&split.partition, Offset::Invalid)])?)?;
        }
        Ok(())
    }
}

impl Feed {
    fn open(
        consumer: &Consumer,
        steward: &Steward,
        split: &KafkaSplit,
        waker: &Waker,
    ) -> Fallible<Self> {
        let Partition { topic, number } = &split.partition;
        // Before it is assigned, or its first records would go to the client's common queue.
        let queue = consumer.split_partition_queue(topic, *number);
        let mut queue = queue.ok_or_else(|| format!("{} is no partition", split.partition))?;
        let on_arrival = waker.clone();
        queue.set_nonempty_callback(move || on_arrival.wake_by_ref());
        let start = split.next.map_or(Offset::Beginning, Offset::Offset);
        consumer.incremental_assign(&list_of([(&split.partition, start)])?)?;
        Ok(Self { queue, progress: steward.watch(split, waker), caught_up: false })
    }
}

fn give<T: Data>(
    message: &KafkaMessage<'_>,
    decoded: Fallible<Option<T>>,
    out: &mut SourceOutput<T>,
) {
    match (decoded, message.timestamp()) {
        (Ok(Some(record)), Some(time)) => out.emit_at(record, time),
        (Ok(Some(record)), None) => out.emit(record),
        (Ok(None), _) => {}
        (Err(why), _) => {
            let text = String::from_utf8_lossy(message.value().unwrap_or_default());
            let origin =
                format!("{}-{}@{}", message.topic(), message.partition(), message.offset());
            out.reject(Rejected::new(printable(why), text).at(origin));
        }
    }
}

impl<T: Data> SourceReader for KafkaReader<T> {
    type Record = T;
    type Split = KafkaSplit;

    fn poll(
        &mut self,
        id: SplitId,
        split: &mut KafkaSplit,
        out: &mut SourceOutput<T>,
    ) -> Fallible<Poll> {
        let (rate, room) = (self.options.rate.clone(), out.room());
        let poll = paced(rate, room, |due| self.read(id, split, out, due))?;
        if poll == Poll::Done {
            self.close(id, split)?;
        }
        Ok(poll)
    }

    fn restored(&mut self, split: &KafkaSplit) -> Fallible {
        let KafkaSplit { partition, next, .. } = split.clone();
        if !self.options.topics.includes(&partition.topic)? {
            return Err(lasting(format!(
                "the snapshot reads partition {partition}, but its topic is not {}; to start on \
                 the new topics alone, give the source another `uid`",
                self.options.topics
            )));
        }
        let reset = self.options.kafka.properties.get("auto.offset.reset");
        let Some(next) = next.filter(|_| reset.is_none_or(|it| it == "error")) else {
            return Ok(());
        };
        let ask = move |consumer: &_| offsets_at(consumer, [&partition], Offset::Beginning);
        let oldest = self.consumer.call(&self.subtask, ask)?.map_err(|error| {
            self.consumer.cannot(format_args!("look up partition {}", split.partition), error)
        })?;
        match oldest.into_values().find(|oldest| next < *oldest) {
            Some(oldest) => Err(split.gone(format_args!("; its oldest is {oldest}"))),
            None => Ok(()),
        }
    }

    fn describe(&self, split: &KafkaSplit) -> Option<String> {
        Some(split.partition.to_string())
    }

    fn committed(&mut self, splits: &[KafkaSplit]) -> Fallible {
        if self.options.group().is_some() {
            let mut offsets = self.ended.clone();
            for split in splits {
                match split.next {
                    Some(next) => offsets.insert(split.partition.clone(), next),
                    None => offsets.remove(&split.partition),
                };
            }
            self.steward.commit(offsets);
        }
        Ok(())
    }
}
