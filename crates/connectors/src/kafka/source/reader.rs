//! Reads one subtask's partitions.

use std::collections::{HashMap, HashSet};
use std::task::Waker;
use std::time::Instant;

use chainring_chain::memory::Holder;
use chainring_chain::{Data, Fallible, Rejected, Subtask};
use chainring_operators::source::{Poll, SourceOutput, SourceReader, SplitId};

use super::background::ReaderBackground;
use super::continuity::Policy;
use super::fetcher::{PartitionFetcher, Step};
use super::lookup::{cannot, with_retries};
use super::status::StatusClient;
use super::{Decode, KafkaSplit, KafkaStart, Options, Partition};
use crate::kafka::KafkaMessage;
use crate::kafka::client::SharedClient;
use crate::kafka::delay::{Delay, Fatal};
use crate::message::{permanent, printable};
use crate::notation::{self, Context, DecimalMark, Mode, Notation};
use crate::rate::paced;

const NO_LONGER_BOUNDED: &str = "the snapshot is of a bounded read, and may lack the partitions \
    that had been finished, so it cannot go on as an endless one; make the source `bounded()` \
    again. Or, to go on from the offsets of its `group` and keep the job's other state, give it \
    another `uid` and `KafkaStart::Committed`, and drop its own state with \
    execution.state-recovery.ignore-unclaimed-state";

pub struct KafkaReader<T> {
    fetchers: HashMap<SplitId, PartitionFetcher>,
    /// The split that each partition is fetched for.
    owners: HashMap<Partition, SplitId>,
    /// The split that each restored one continues as, if any. It is applied at the first poll.
    resumed: HashMap<KafkaSplit, Option<KafkaSplit>>,
    /// The splits without a fetcher whose partitions discovery has listed.
    listed: HashSet<SplitId>,
    /// The splits without a fetcher whose next message cannot be read yet.
    delayed: HashMap<SplitId, Delay>,
    decode: Decode<T>,
    options: Options,
    policy: Policy,
    subtask: Subtask,
    /// The limit of each partition's queue.
    queue_bytes: usize,
    background: ReaderBackground,
    status_client: SharedClient<StatusClient>,
}

impl<T: Data> KafkaReader<T> {
    pub(super) fn new(options: &Options, decode: Decode<T>, subtask: &Subtask) -> Fallible<Self> {
        options.rate.iter().try_for_each(|rate| rate.check())?;
        options.time_zone.check()?;
        let queue_bytes = options.kafka.queue_bytes(subtask.memory_share());
        let status_client = SharedClient::new(StatusClient::new(&options.kafka, queue_bytes)?);
        // A job that starts from its group's offsets must not commit as it reads: after a crash, it
        // would skip the records that it had read but not written.
        let commits_as_read = options.group().is_some()
            && !subtask.checkpointing
            && options.start != KafkaStart::Committed;
        Ok(Self {
            fetchers: HashMap::new(),
            owners: HashMap::new(),
            resumed: HashMap::new(),
            listed: HashSet::new(),
            delayed: HashMap::new(),
            decode,
            options: options.clone(),
            policy: Policy::of(options)?,
            subtask: subtask.clone(),
            queue_bytes,
            background: ReaderBackground::start(&status_client, commits_as_read, subtask)?,
            status_client,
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
        let Some(fetcher) = self.fetchers.get_mut(&id) else {
            return Ok((self.open(id, split, out.waker())?, 0));
        };
        let _scope = notation::enter(Context {
            mode: Mode::Alone,
            notation: Notation {
                date_order: self.options.date_order,
                decimal_mark: Some(DecimalMark::Point),
                ..Notation::default()
            },
            epoch_unit: self.options.epoch_unit,
        });
        let _zone = self.options.time_zone.enter();
        let (step, taken) = fetcher.read(split, most, |it| give(it, (self.decode)(it), out))?;
        // The client does not tell how full a queue is. One that outlasts a poll counts as full.
        fetcher.queued.resize(if matches!(step, Step::Poll(Poll::More)) {
            self.queue_bytes
        } else {
            0
        });
        let resumed = match step {
            Step::Poll(Poll::DoneForNow) => {
                return self.close(id, &split.partition).map(|()| (Poll::DoneForNow, taken));
            }
            Step::Poll(poll) => return Ok((poll, taken)),
            Step::Reopen => Some(KafkaSplit { last_record: None, ..split.clone() }),
            Step::Delayed(delay) => {
                self.delayed.insert(id, delay);
                self.listed.insert(id);
                Some(split.clone())
            }
            Step::Broken(cause, status) => self.policy.after(&cause, split, &status)?,
        };
        self.close(id, &split.partition)?;
        Ok((resumed.map(|resumed| *split = resumed).map_or(Poll::Done, |()| Poll::More), taken))
    }

    /// Starts to fetch a split, unless it has ended.
    fn open(&mut self, id: SplitId, split: &mut KafkaSplit, waker: &Waker) -> Fallible<Poll> {
        if self.delayed.get(&id).is_some_and(|delay| !delay.is_over(waker)) {
            return Ok(Poll::Fetching);
        }
        self.delayed.remove(&id);
        let resumed = self.resumed.remove(split);
        let is_new = resumed.is_none();
        match resumed {
            Some(Some(resumed)) => *split = resumed,
            Some(None) => return Ok(Poll::Done),
            None => {}
        }
        if !self.listed.remove(&id) && self.policy.awaits_discovery(split) {
            return Ok(Poll::Dormant);
        }
        // Two splits share a partition only if the topic was recreated. The later split wins.
        let owner = self.owners.get(&split.partition).copied();
        if owner > Some(id) {
            return Ok(Poll::Done);
        } else if split.has_ended() {
            return Ok(Poll::DoneForNow);
        }
        owner.map_or(Ok(()), |earlier| self.close(earlier, &split.partition))?;
        self.owners.insert(split.partition.clone(), id);
        let watch = self.background.watch(split, waker);
        self.fetchers.insert(
            id,
            PartitionFetcher::open(
                &self.status_client.consumer,
                split,
                is_new,
                watch,
                waker,
                self.subtask.budget.reserve(Holder::Sources, 0),
            )?,
        );
        Ok(Poll::Fetching)
    }

    fn close(&mut self, id: SplitId, partition: &Partition) -> Fallible {
        let Some(fetcher) = self.fetchers.remove(&id) else { return Ok(()) };
        self.owners.remove(partition);
        self.background.forget(partition);
        fetcher.close(partition)
    }

    fn resume(&self, split: &KafkaSplit) -> Fallible<Option<KafkaSplit>> {
        let (partition, topics) = (&split.partition, &self.options.topics);
        if self.options.drops(&partition.topic)? {
            return Ok(None);
        } else if split.has_ended() && self.options.bounded || self.policy.awaits_discovery(split) {
            return Ok(Some(split.clone()));
        } else if !topics.includes(&partition.topic)? {
            return Err(permanent(format!(
                "the snapshot reads partition {partition}, but its topic is not {topics}; to go on \
                 without it, add `.drop_topic({:?})` to the source",
                partition.topic
            )));
        }
        let has_every_partition = split.keeps_finished && self.subtask.outlives_its_input;
        if split.end.is_some() && !self.options.bounded && !has_every_partition {
            return Err(permanent(NO_LONGER_BOUNDED));
        }
        let wanted = partition.clone();
        let ask =
            move |status_client: &StatusClient| with_retries(|| status_client.status(&[&wanted]));
        let statuses = self.status_client.call(&self.subtask, ask)?.map_err(|error| {
            cannot(
                &self.status_client.consumer,
                format_args!("look up partition {partition}"),
                error,
            )
        })?;
        self.policy.resume(split, &statuses[0])
    }
}

fn give<T: Data>(
    message: &KafkaMessage<'_>,
    mut decoded: Fallible<Option<T>>,
    out: &mut SourceOutput<T>,
) -> Fallible<Option<Delay>> {
    if message.has_lost_header() {
        decoded = Err("the name of a header is not UTF-8".into());
    }
    match (decoded, message.timestamp()) {
        (Ok(Some(record)), Some(time)) => out.emit_at(record, time),
        (Ok(Some(record)), None) => out.emit(record),
        (Ok(None), _) => {}
        (Err(why), _) => {
            let why = match why.downcast::<Delay>().map_err(|why| why.downcast::<Fatal>()) {
                Ok(delay) => return Ok(Some(*delay)),
                Err(Ok(fatal)) => return Err(fatal.0),
                Err(Err(why)) => why,
            };
            let text = String::from_utf8_lossy(message.value().unwrap_or_default());
            let origin =
                format!("{}-{}@{}", message.topic(), message.partition(), message.offset());
            out.reject(Rejected::new(printable(why), text).at(origin));
        }
    }
    Ok(None)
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
        paced(rate, room, |due| self.read(id, split, out, due))
    }

    fn is_current(&mut self, since: Instant) -> bool {
        self.fetchers.is_empty() || self.background.has_refreshed_since(since)
    }

    /// The news is only that the partition is there, which wakes a dormant split.
    fn revise(&mut self, id: SplitId, _: &mut KafkaSplit, _: KafkaSplit) -> Fallible {
        if !self.fetchers.contains_key(&id) {
            self.listed.insert(id);
        }
        Ok(())
    }

    fn restored(&mut self, split: &KafkaSplit) -> Fallible {
        let resumed = self.resume(split)?;
        self.resumed.insert(split.clone(), resumed);
        Ok(())
    }

    fn describe(&self, split: &KafkaSplit) -> Option<String> {
        Some(split.partition.to_string())
    }

    fn committed(&mut self, splits: &[KafkaSplit]) -> Fallible {
        if self.options.group().is_some() {
            let offsets = splits.iter().filter_map(|it| Some((it.partition.clone(), it.next?)));
            self.background.commit(offsets.collect());
        }
        Ok(())
    }
}
