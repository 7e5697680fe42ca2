//! Finds partitions, and the offsets at which to start and end them.

use std::collections::{BTreeMap, BTreeSet};

use chainring_chain::{Fallible, notice};
use chainring_operators::source::{Discovery, Found, SplitId};
use rdkafka::Offset;
use rdkafka::consumer::Consumer as _;
use rdkafka::error::KafkaResult;
use serde::{Deserialize, Serialize};

use super::fetcher::MISSING_FOR;
use super::lookup::{Offsets, cannot, committed, offsets_at, partition_count, with_retries};
use super::split::ids_differ;
use super::topics::matcher;
use super::{KafkaSplit, KafkaStart, Options, Partition, Topics};
use crate::kafka::client::{Consumer, MOST_QUEUE_BYTES, REQUEST_TIMEOUT};
use crate::message::Excerpt;

/// The partitions that have been assigned to readers. `None` before the first discovery.
pub type SeenPartitions = Option<Vec<KnownPartition>>;

/// The fields with a default are absent in older checkpoints.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct KnownPartition {
    topic: String,
    number: i32,
    #[serde(default)]
    topic_id: Option<String>,
    /// The id of its split, if that [outlives its topic](KafkaSplit::outlives_topic).
    #[serde(default)]
    lasting_split: Option<usize>,
}

/// The topics that a source reads now, by name.
type Listing = BTreeMap<String, Topic>;

struct Topic {
    id: Option<String>,
    partitions: i32,
}

pub(super) fn discover(
    options: &Options,
    seen: &mut SeenPartitions,
    found: &mut Discovery<KafkaSplit>,
) -> Fallible<Found> {
    match find_splits(options, seen, found) {
        Ok(assigned) => *seen = Some(assigned),
        Err(error) if options.bounded || lacks_a_start(options, seen) => return Err(error),
        // The partitions that are known can still be read.
        Err(error) => notice::warn_recurring(format_args!("{error}; it will be tried again")),
    }
    Ok(if options.bounded { Found::All } else { Found::SoFar(options.discover_every) })
}

/// Whether the job is new, or names a topic that its snapshot does not have.
fn lacks_a_start(options: &Options, seen: &SeenPartitions) -> bool {
    match &options.topics {
        Topics::Named(names) if !names.iter().all(|name| is_assigned(name, seen)) => true,
        _ => seen.is_none(),
    }
}

fn is_assigned(topic: &str, seen: &SeenPartitions) -> bool {
    seen.iter().flatten().any(|it| it.topic == topic)
}

/// Adds the splits of new partitions, unless it fails. Returns all partitions that are known now.
fn find_splits(
    options: &Options,
    seen: &SeenPartitions,
    found: &mut Discovery<KafkaSplit>,
) -> Fallible<Vec<KnownPartition>> {
    if options.start == KafkaStart::Committed && options.group().is_none() {
        return Err("a start at `KafkaStart::Committed` needs the source's `group`".into());
    }
    let mut consumer = options.kafka.source_consumer(MOST_QUEUE_BYTES)?;
    let mut listing = list_topics(&consumer, options, seen)?;
    // A broker that has just started knows no topics. Forgetting a topic that a reader still has
    // would assign it twice, so wait as long as the reader does and list again.
    let would_forget =
        |it: &KnownPartition| it.is_known_by_name_alone() && !listing.contains_key(&it.topic);
    if options.topics.is_pattern() && seen.iter().flatten().any(would_forget) {
        std::thread::sleep(MISSING_FOR);
        consumer = options.kafka.source_consumer(MOST_QUEUE_BYTES)?;
        listing = list_topics(&consumer, options, seen)?;
    }
    let mut assigned = Vec::new();
    for earlier in seen.iter().flatten() {
        if !options.drops(&earlier.topic)? {
            assigned.extend(earlier.clone().updated(&listing, options.topics.is_pattern()));
        }
    }
    let start = if seen.is_none() { options.start } else { KafkaStart::Earliest };
    let partitions = unassigned(&listing, &assigned);
    let (starts, ends) = with_retries(|| bounds(&consumer, &partitions, start))
        .map_err(|error| cannot(&consumer, "look up offsets", error))?;
    let oldest = match start {
        KafkaStart::Time(_) => {
            with_retries(|| offsets_at(&consumer, &partitions, Offset::Beginning))
                .map_err(|error| cannot(&consumer, "look up offsets", error))?
        }
        _ => starts.clone(),
    };
    let ask = |_| consumer.client().fetch_cluster_id(REQUEST_TIMEOUT);
    let cluster_id = partitions.first().and_then(ask);
    if options.topics.is_pattern() && !options.bounded {
        assigned.iter().for_each(|known| known.wake_if_listed(&listing, found));
    }
    for partition in partitions {
        let topic_id = &listing[&partition.topic].id;
        assigned.push(KnownPartition {
            topic: partition.topic.clone(),
            number: partition.number,
            topic_id: topic_id.clone(),
            lasting_split: topic_id.is_none().then(|| found.next_id().0),
        });
        let next = starts.get(&partition).copied();
        found.add(KafkaSplit {
            next,
            lacks_older_records: next > Some(0) && next == oldest.get(&partition).copied(),
            end: ends.get(&partition).copied().filter(|_| options.bounded),
            cluster_id: cluster_id.clone(),
            topic_id: topic_id.clone(),
            outlives_topic: topic_id.is_none(),
            ..KafkaSplit::new(partition)
        });
    }
    Ok(assigned)
}

impl KnownPartition {
    /// True only of a partition from a checkpoint of format 1, until a broker gives its topic's id.
    fn is_known_by_name_alone(&self) -> bool {
        self.topic_id.is_none() && self.lasting_split.is_none()
    }

    /// Its topic may have gone and come back since the last look, which only its reader knows.
    fn wake_if_listed(&self, listing: &Listing, found: &mut Discovery<KafkaSplit>) {
        let is_listed = listing.get(&self.topic).is_some_and(|it| self.number < it.partitions);
        if let Some(id) = self.lasting_split.filter(|_| is_listed) {
            let partition = Partition { topic: self.topic.clone(), number: self.number };
            found.revise(SplitId(id), KafkaSplit::new(partition));
        }
    }

    /// `None` if its split has ended with its topic, so that a partition of this name is a new one.
    fn updated(self, listing: &Listing, by_pattern: bool) -> Option<Self> {
        if self.lasting_split.is_some() {
            return Some(self);
        }
        let Some(topic) = listing.get(&self.topic) else {
            // A topic that access rules hide for a while comes back with its id.
            return Some(self).filter(|it| it.topic_id.is_some() || !by_pattern);
        };
        let is_new = ids_differ(&self.topic_id, &topic.id);
        if is_new && (by_pattern || self.number >= topic.partitions) {
            return None;
        }
        Some(Self { topic_id: topic.id.clone().or(self.topic_id), ..self })
    }
}

fn unassigned(listing: &Listing, assigned: &[KnownPartition]) -> Vec<Partition> {
    let assigned = BTreeSet::from_iter(assigned.iter().map(|it| (&it.topic, it.number)));
    let all = listing.iter().flat_map(|(name, it)| (0..it.partitions).map(move |at| (name, at)));
    let new = all.filter(|partition| !assigned.contains(partition));
    new.map(|(topic, number)| Partition { topic: topic.clone(), number }).collect()
}

/// The start offset of each partition, and the end offset of its committed records.
fn bounds(
    consumer: &Consumer,
    partitions: &[Partition],
    start: KafkaStart,
) -> KafkaResult<(Offsets, Offsets)> {
    let at = |place| offsets_at(consumer, partitions, place);
    // Before the starts, so that what is written between the two is not passed over.
    let ends = at(Offset::End)?;
    let starts = match start {
        KafkaStart::Earliest => at(Offset::Beginning)?,
        KafkaStart::Latest => ends.clone(),
        KafkaStart::Time(time) => {
            ends.clone().into_iter().chain(at(Offset::Offset(time.max(0)))?).collect()
        }
        KafkaStart::Committed => {
            at(Offset::Beginning)?.into_iter().chain(committed(consumer, partitions)?).collect()
        }
    };
    Ok((starts, ends))
}

/// A named topic may be missing only if it was assigned earlier. Its readers then decide what to
/// do.
fn list_topics(consumer: &Consumer, options: &Options, seen: &SeenPartitions) -> Fallible<Listing> {
    let all_names = || -> Fallible<Vec<String>> {
        let metadata = consumer.fetch_metadata(None, REQUEST_TIMEOUT);
        let metadata = metadata.map_err(|error| cannot(consumer, "list topics", error))?;
        Ok(metadata.topics().iter().map(|it| it.name().to_owned()).collect())
    };
    let names = match &options.topics {
        Topics::Named(names) => names.clone(),
        Topics::Matching(pattern) => {
            let matches = matcher(pattern)?;
            all_names()?.into_iter().filter(|name| matches(name)).collect()
        }
    };
    let mut listing = Listing::new();
    for name in names {
        let count = with_retries(|| partition_count(consumer, &name)).map_err(|error| {
            cannot(consumer, format_args!("list the partitions of {}", Excerpt(&name)), error)
        })?;
        if let Some(partitions) = count {
            let id = consumer.context().topic_id(&name);
            listing.insert(name, Topic { id, partitions });
        } else if !options.topics.is_pattern() && !is_assigned(&name, seen) {
            let others = Vec::from_iter(all_names()?.into_iter().filter(|it| *it != name));
            return Err(consumer.context().no_topic("read", &name, &others));
        }
    }
    if listing.is_empty() {
        let error = consumer.cannot("read", format_args!("no topic is {}", options.topics));
        if options.bounded || !options.topics.is_pattern() {
            return Err(error);
        }
        notice::warn(format_args!("{error} yet"));
    }
    Ok(listing)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The new partitions of a topic with two, if partition 0 is known under the topic id `old`.
    fn new_numbers(
        by_pattern: bool,
        old: Option<&str>,
        looks: &[Option<Option<&str>>],
    ) -> Vec<i32> {
        let topic_id = old.map(str::to_owned);
        let mut assigned = Some(KnownPartition {
            topic: "orders".into(),
            number: 0,
            topic_id,
            lasting_split: None,
        });
        let mut listing = Listing::new();
        for find_splits in looks {
            let topic = find_splits.map(|id| Topic { id: id.map(str::to_owned), partitions: 2 });
            listing = Listing::from_iter(topic.map(|topic| ("orders".to_owned(), topic)));
            assigned = assigned.and_then(|it| it.updated(&listing, by_pattern));
        }
        unassigned(&listing, assigned.as_slice()).iter().map(|it| it.number).collect()
    }

    #[test]
    fn only_a_pattern_takes_a_topic_that_was_made_anew_for_a_new_one() {
        let (absent, without_id, a, b) = (None, Some(None), Some(Some("a")), Some(Some("b")));
        assert_eq!(new_numbers(true, Some("a"), &[b]), [0, 1]);
        assert_eq!(new_numbers(true, None, &[a, b]), [0, 1]);
        assert_eq!(new_numbers(true, None, &[absent, without_id]), [0, 1]);
        assert_eq!(new_numbers(true, Some("a"), &[absent, a]), [1]);
        assert_eq!(new_numbers(true, None, &[a]), [1]);
        assert_eq!(new_numbers(false, Some("a"), &[b]), [1]);
    }
}
