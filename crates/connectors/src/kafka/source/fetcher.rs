//! One partition that is being fetched, into a queue of its own.

use std::sync::Arc;
use std::task::Waker;
use std::time::{Duration, Instant};

use chainring_chain::Fallible;
use chainring_chain::memory::Reservation;
use chainring_operators::source::Poll;
use rdkafka::Offset;
use rdkafka::consumer::Consumer as _;
use rdkafka::consumer::base_consumer::PartitionQueue;
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};

use super::background::{PartitionWatch, TimedStatus};
use super::continuity::Discontinuity;
use super::lookup::{cannot, list_of};
use super::split::{Fingerprint, KafkaSplit, Partition};
use super::status::{Log, PartitionStatus};
use crate::kafka::client::{Consumer, is_transient};
use crate::kafka::delay::Delay;
use crate::kafka::listener::Listener;
use crate::kafka::{KafkaMessage, log_text};

/// How long a status counts as proof that no records wait. The next refresh is due well before.
const STATUS_LIFETIME: Duration = Duration::from_millis(2500);

/// How long a topic or a partition must be missing to count as deleted.
pub(super) const MISSING_FOR: Duration = Duration::from_secs(3);

/// The same for one that has only just been found, as brokers hear of it at different times. It is
/// librdkafka's default for `topic.metadata.propagation.max.ms`.
const NEW_AND_MISSING_FOR: Duration = Duration::from_secs(30);

pub(super) struct PartitionFetcher {
    queue: PartitionQueue<Listener>,
    watch: Arc<PartitionWatch>,
    state: State,
    missing_since: Option<Instant>,
    /// Whether only discovery has seen the partition so far.
    is_new: bool,
    /// What the queue is taken to hold.
    pub queued: Reservation,
    /// Declared after the queue, so that the client outlives the queue.
    consumer: Consumer,
}

enum State {
    /// The last record that was read is fetched again, to see that it is still the same.
    Checking(Fingerprint),
    Reading,
    /// Fetching has stopped at a discontinuity, and waits for the next status to explain it.
    Stopped {
        since: Instant,
        cause: Discontinuity,
    },
}

/// What the reader should do after a read.
pub(super) enum Step {
    Poll(Poll),
    /// The last record that was read is gone, so fetching must start again without it.
    Reopen,
    /// A message has left the queue and cannot be read yet, so fetching must start again later.
    Delayed(Delay),
    Broken(Discontinuity, PartitionStatus),
}

impl PartitionFetcher {
    pub fn open(
        consumer: &Consumer,
        split: &KafkaSplit,
        is_new: bool,
        watch: Arc<PartitionWatch>,
        waker: &Waker,
        queued: Reservation,
    ) -> Fallible<Self> {
        let Partition { topic, number } = &split.partition;
        // Before it is assigned, or its first records would go to the client's common queue.
        let queue = consumer.split_partition_queue(topic, *number);
        let mut queue = queue.ok_or_else(|| format!("{} is no partition", split.partition))?;
        let on_arrival = waker.clone();
        queue.set_nonempty_callback(move || on_arrival.wake_by_ref());
        let start = split.last_record.map(|last| last.offset).or(split.next);
        let start = start.map_or(Offset::Beginning, Offset::Offset);
        consumer.incremental_assign(&list_of([(&split.partition, start)])?)?;
        let state = split.last_record.map_or(State::Reading, State::Checking);
        Ok(Self {
            queue,
            watch,
            state,
            missing_since: None,
            is_new,
            queued,
            consumer: consumer.clone(),
        })
    }

    pub fn close(self, partition: &Partition) -> Fallible {
        Ok(self.consumer.incremental_unassign(&list_of([(partition, Offset::Invalid)])?)?)
    }

    /// Hands up to `most` messages to `give`, and says how many.
    pub fn read(
        &mut self,
        split: &mut KafkaSplit,
        most: usize,
        give: impl FnMut(&KafkaMessage<'_>) -> Fallible<Option<Delay>>,
    ) -> Fallible<(Step, usize)> {
        let timed_status = self.watch.timed_status();
        if let Some(Log::Offsets { .. }) = timed_status.as_ref().map(|it| it.status.log) {
            (self.missing_since, self.is_new) = (None, false);
        }
        if let Some(step) = timed_status.as_ref().and_then(|it| self.find_break(split, it)) {
            return Ok((step, 0));
        }
        if matches!(self.state, State::Stopped { .. }) {
            return Ok((Step::Poll(Poll::Fetching), 0));
        }
        let (step, taken) = self.take(split, most, give)?;
        self.watch.advance(split.next());
        let step = step.unwrap_or_else(|| self.when_empty(split, timed_status.as_deref()));
        Ok((step, taken))
    }

    fn find_break(&self, split: &KafkaSplit, timed_status: &TimedStatus) -> Option<Step> {
        let TimedStatus { asked, status } = timed_status;
        let cause = match &self.state {
            State::Stopped { since, cause } if asked > since => {
                Discontinuity::at_rest(split, status).unwrap_or_else(|| cause.clone())
            }
            // A deleted topic is no discontinuity yet, as the records already fetched are read
            // first.
            _ => Discontinuity::of_log(split, status).filter(|cause| {
                !matches!(cause, Discontinuity::NoTopic | Discontinuity::NoPartition)
            })?,
        };
        Some(Step::Broken(cause, status.clone()))
    }

    /// Reads from the queue. Returns no step if it is empty.
    fn take(
        &mut self,
        split: &mut KafkaSplit,
        most: usize,
        mut give: impl FnMut(&KafkaMessage<'_>) -> Fallible<Option<Delay>>,
    ) -> Fallible<(Option<Step>, usize)> {
        let stopped = |cause| State::Stopped { since: Instant::now(), cause };
        let (mut taken, mut last) = (0, None);
        let step = loop {
            if split.has_ended() {
                break Some(Step::Poll(Poll::DoneForNow));
            } else if taken == most {
                break Some(Step::Poll(Poll::More));
            }
            let message = match self.queue.poll(Duration::ZERO) {
                None => break None,
                Some(Ok(message)) => KafkaMessage::new(message),
                // Transaction markers take offsets, so the record before the end may never come.
                Some(Err(KafkaError::PartitionEOF(_))) => {
                    split.next = split.next.max(log_text::last_end_of_partition());
                    self.is_new = false;
                    continue;
                }
                Some(Err(error)) => match (error.rdkafka_error_code(), &self.state) {
                    (Some(Code::AutoOffsetReset), State::Checking(_)) => break Some(Step::Reopen),
                    (Some(Code::AutoOffsetReset), _) => {
                        self.state = stopped(Discontinuity::Refused(log_text::last_reason()));
                        break Some(Step::Poll(Poll::Fetching));
                    }
                    // The listener has warned of it, and the client tries again.
                    (Some(code), _) if is_transient(code) => continue,
                    // Fail, or the client would silently skip a batch that it cannot decompress.
                    _ => {
                        let action = format_args!("read partition {}", split.partition);
                        return Err(cannot(&self.consumer, action, error));
                    }
                },
            };
            let offset = message.offset();
            if let State::Checking(expected) = self.state {
                // A later record comes first if compaction has taken the one that was read.
                let is_its_place = offset < split.next();
                if is_its_place && Fingerprint::of(&message) != expected {
                    self.state = stopped(Discontinuity::OtherRecord { offset });
                    break Some(Step::Poll(Poll::Fetching));
                }
                self.state = State::Reading;
                if is_its_place {
                    continue;
                }
            }
            // This record is past the bound. A later unbounded run can start with it.
            if split.end.is_some_and(|end| offset >= end) {
                split.next = split.end;
                continue;
            }
            if let Some(delay) = give(&message)? {
                break Some(Step::Delayed(delay));
            }
            (split.next, last) = (Some(offset + 1), Some(message));
            taken += 1;
        };
        split.last_record = last.as_ref().map(Fingerprint::of).or(split.last_record);
        Ok((step, taken))
    }

    fn when_empty(&mut self, split: &KafkaSplit, timed_status: Option<&TimedStatus>) -> Step {
        let Some(TimedStatus { asked, status }) = timed_status else {
            return Step::Poll(Poll::Fetching);
        };
        let cause = match status.log {
            Log::NoTopic => Discontinuity::NoTopic,
            Log::NoPartition => Discontinuity::NoPartition,
            Log::Offsets { end, .. } => {
                let proof = STATUS_LIFETIME.checked_sub(asked.elapsed());
                let proof = proof.filter(|_| end == split.next());
                return Step::Poll(proof.map_or(Poll::Fetching, Poll::Sleep));
            }
        };
        let patience = if self.is_new { NEW_AND_MISSING_FOR } else { MISSING_FOR };
        match *asked - *self.missing_since.get_or_insert(*asked) {
            time if time < patience => Step::Poll(Poll::Fetching),
            _ => Step::Broken(cause, status.clone()),
        }
    }
}
