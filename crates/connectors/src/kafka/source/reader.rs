//! Reads one subtask's partitions.

use std::collections::HashMap;
use std::collections::hash_map::Entry;

use chainring_chain::source::{Poll, SourceOutput, SourceReader, SplitId};
use chainring_chain::{Data, Fallible, Rejected, Subtask};

use super::background::Background;
use super::continuity::Policy;
use super::discover::no_longer_bounded;
use super::feed::{Feed, Step};
use super::lookup::{Offsets, cannot, patiently};
use super::survey::Surveyor;
use super::{Decode, KafkaSplit, KafkaStart, Options, Partition};
use crate::kafka::KafkaMessage;
use crate::kafka::client::Shared;
use crate::message::{lasting, printable};
use crate::notation::{self, Context, DecimalMark, Mode, Notation};
use crate::rate::paced;

pub struct KafkaReader<T> {
    feeds: HashMap<SplitId, Feed>,
    /// The split that each partition is fetched for.
    owners: HashMap<Partition, SplitId>,
    /// What each restored split goes on as, if at all, until its first poll.
    resumed: HashMap<KafkaSplit, Option<KafkaSplit>>,
    /// The ends of the partitions that are read, since checkpoints no longer hold those.
    ended: Offsets,
    decode: Decode<T>,
    options: Options,
    policy: Policy,
    subtask: Subtask,
    background: Background,
    surveyor: Shared<Surveyor>,
}

impl<T: Data> KafkaReader<T> {
    pub(super) fn new(options: &Options, decode: Decode<T>, subtask: &Subtask) -> Fallible<Self> {
        options.rate.iter().try_for_each(|rate| rate.check())?;
        let surveyor = Shared::new(Surveyor::new(&options.kafka)?);
        // A job that starts from its group would lose what it has read but not written in a crash.
        let commits_as_read = options.group().is_some()
            && !subtask.checkpointing
            && options.start != KafkaStart::Committed;
        Ok(Self {
            feeds: HashMap::new(),
            owners: HashMap::new(),
            resumed: HashMap::new(),
            ended: Offsets::new(),
            decode,
            options: options.clone(),
            policy: Policy::of(options)?,
            subtask: subtask.clone(),
            background: Background::start(&surveyor, commits_as_read, subtask)?,
            surveyor,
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
        if !self.feeds.contains_key(&id) && !self.prepare(id, split)? {
            return Ok((Poll::Done, 0));
        }
        let feed = match self.feeds.entry(id) {
            Entry::Occupied(feed) => feed.into_mut(),
            Entry::Vacant(place) => {
                let (consumer, waker) = (&self.surveyor.consumer, out.waker());
                place.insert(Feed::open(
                    consumer,
                    split,
                    self.background.watch(split, waker),
                    waker,
                )?)
            }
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
        let (step, taken) = feed.read(split, most, |it| give(it, (self.decode)(it), out))?;
        let resumed = match step {
            Step::Poll(Poll::Done) => None,
            Step::Poll(poll) => return Ok((poll, taken)),
            Step::Reopen => Some(KafkaSplit { last_record: None, ..split.clone() }),
            Step::Broken(cause, survey) => self.policy.after(&cause, split, &survey)?,
        };
        self.close(id, &split.partition)?;
        Ok((resumed.map(|resumed| *split = resumed).map_or(Poll::Done, |()| Poll::More), taken))
    }

    /// Makes a split ready for its feed, and says whether it has anything to read.
    fn prepare(&mut self, id: SplitId, split: &mut KafkaSplit) -> Fallible<bool> {
        match self.resumed.remove(split) {
            Some(Some(resumed)) => *split = resumed,
            Some(None) => return Ok(false),
            None => {}
        }
        // A later split of the same partition is of a topic that has replaced the earlier one's.
        let owner = self.owners.get(&split.partition).copied();
        if split.has_ended() || owner > Some(id) {
            return Ok(false);
        }
        owner.map_or(Ok(()), |earlier| self.close(earlier, &split.partition))?;
        self.owners.insert(split.partition.clone(), id);
        Ok(true)
    }

    fn close(&mut self, id: SplitId, partition: &Partition) -> Fallible {
        let Some(feed) = self.feeds.remove(&id) else { return Ok(()) };
        self.owners.remove(partition);
        self.background.forget(partition);
        feed.close(partition)
    }

    fn resume(&self, split: &KafkaSplit) -> Fallible<Option<KafkaSplit>> {
        let (partition, topics) = (&split.partition, &self.options.topics);
        if self.options.drops(&partition.topic)? {
            return Ok(None);
        } else if !topics.includes(&partition.topic)? {
            return Err(lasting(format!(
                "the snapshot reads partition {partition}, but its topic is not {topics}; to go on \
                 without it, add `.drop_topic({:?})` to the source",
                partition.topic
            )));
        } else if split.end.is_some() && !self.options.bounded {
            return Err(no_longer_bounded());
        }
        let wanted = partition.clone();
        let ask = move |surveyor: &Surveyor| patiently(|| surveyor.survey(&[&wanted]));
        let surveys = self.surveyor.call(&self.subtask, ask)?.map_err(|error| {
            cannot(&self.surveyor.consumer, format_args!("look up partition {partition}"), error)
        })?;
        self.policy.resume(split, &surveys[0])
    }
}

fn give<T: Data>(
    message: &KafkaMessage<'_>,
    mut decoded: Fallible<Option<T>>,
    out: &mut SourceOutput<T>,
) {
    if message.has_lost_header() {
        decoded = Err("the name of a header is not UTF-8".into());
    }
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
        if poll == Poll::Done && split.has_ended() {
            self.ended.extend(split.end.map(|end| (split.partition.clone(), end)));
        }
        Ok(poll)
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
            let mut offsets = self.ended.clone();
            for split in splits {
                match split.next {
                    Some(next) => offsets.insert(split.partition.clone(), next),
                    None => offsets.remove(&split.partition),
                };
            }
            self.background.commit(offsets);
        }
        Ok(())
    }
}
