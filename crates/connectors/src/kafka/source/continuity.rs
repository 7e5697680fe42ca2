//! Decides whether a split can continue at its offset, and what happens to it if not. It does no
//! I/O.

use chainring_chain::{BoxError, Fallible, notice};

use super::split::{KafkaSplit, ids_differ};
use super::status::{Log, PartitionStatus};
use super::{Options, Partition};
use crate::message::{Excerpt, permanent};

/// Why a split cannot go on.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Discontinuity {
    OtherCluster,
    OtherTopic,
    NoTopic,
    NoPartition,
    /// The last record that was read is no longer at its offset, but another is.
    OtherRecord {
        offset: i64,
    },
    Deleted {
        oldest: i64,
    },
    Truncated {
        end: i64,
        expected: i64,
    },
    /// The client would not fetch at the offset, for this reason.
    Refused(String),
}

impl Discontinuity {
    /// The discontinuities that a status shows even if more has been fetched since.
    pub fn of_log(split: &KafkaSplit, status: &PartitionStatus) -> Option<Self> {
        match (status.log, split.end) {
            _ if ids_differ(&split.cluster_id, &status.cluster_id) => Some(Self::OtherCluster),
            _ if ids_differ(&split.topic_id, &status.topic_id) => Some(Self::OtherTopic),
            (Log::NoTopic, _) => Some(Self::NoTopic),
            (Log::NoPartition, _) => Some(Self::NoPartition),
            (Log::Offsets { end, .. }, Some(expected)) if end < expected => {
                Some(Self::Truncated { end, expected })
            }
            _ => None,
        }
    }

    /// All discontinuities. The status must be from a time when nothing was being fetched.
    pub fn at_rest(split: &KafkaSplit, status: &PartitionStatus) -> Option<Self> {
        Self::of_log(split, status).or(match (status.log, split.next) {
            (Log::Offsets { oldest, .. }, Some(next)) if next < oldest => {
                Some(Self::Deleted { oldest })
            }
            (Log::Offsets { end, .. }, Some(expected)) if end < expected => {
                Some(Self::Truncated { end, expected })
            }
            _ => None,
        })
    }

    fn describe(&self, split: &KafkaSplit, status: &PartitionStatus) -> String {
        const REWRITTEN: &str = "Its log was truncated, or the topic was made anew";
        let id = |id: &Option<String>| Excerpt(id.as_deref().unwrap_or_default()).to_string();
        let (partition, next) = (&split.partition, split.next());
        let cause = match self {
            Self::OtherCluster => format!(
                "was read in another cluster, whose id is {} and not {}",
                id(&split.cluster_id),
                id(&status.cluster_id)
            ),
            Self::OtherTopic => format!(
                "is in a topic that was made anew: its id was {} and is {}",
                id(&split.topic_id),
                id(&status.topic_id)
            ),
            Self::NoTopic => "is in a topic that has been deleted".to_owned(),
            Self::NoPartition => "is gone, as its topic was made anew with fewer".to_owned(),
            Self::OtherRecord { offset } => {
                format!("has another record at offset {offset} than was read there. {REWRITTEN}")
            }
            Self::Deleted { oldest } => format!(
                "no longer has offset {next}, where reading was to go on; its oldest is {oldest}. \
                 Records were deleted unread"
            ),
            Self::Truncated { end, expected } => {
                format!("ends at offset {end}, before {expected}. {REWRITTEN}")
            }
            Self::Refused(why) => format!("cannot be read at offset {next}: {why}"),
        };
        format!("partition {partition} {cause}")
    }
}

/// Where a partition continues after a discontinuity: the property `auto.offset.reset`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Reset {
    Earliest,
    Latest,
}

/// What a source does about discontinuities.
#[derive(Clone, Copy, Debug)]
pub(super) struct Policy {
    by_pattern: bool,
    bounded: bool,
    reset: Option<Reset>,
}

impl Policy {
    pub fn of(options: &Options) -> Fallible<Self> {
        let value = options.kafka.properties.get("auto.offset.reset").map(|it| it.to_lowercase());
        let reset = match value.as_deref() {
            None | Some("error") => None,
            Some("earliest" | "smallest" | "beginning") => Some(Reset::Earliest),
            Some("latest" | "largest" | "end") => Some(Reset::Latest),
            Some(_) => {
                let values = "`error`, `earliest` or `latest`";
                return Err(format!("the Kafka property `auto.offset.reset` is {values}").into());
            }
        };
        Ok(Self { by_pattern: options.topics.is_pattern(), bounded: options.bounded, reset })
    }

    /// Whether a split has lost its topic, and lies dormant until discovery lists its partition.
    pub fn awaits_discovery(self, split: &KafkaSplit) -> bool {
        let has_no_place = split.next.is_none() && split.end.is_none();
        split.outlives_topic && has_no_place && self.by_pattern && !self.bounded
    }

    /// The split to continue with after a restore, or `None` if it ends.
    pub fn resume(
        self,
        split: &KafkaSplit,
        status: &PartitionStatus,
    ) -> Fallible<Option<KafkaSplit>> {
        let end = match status.log {
            _ if !self.bounded => None,
            Log::Offsets { end, .. } => split.end.or(Some(end)),
            Log::NoTopic | Log::NoPartition => split.end,
        };
        let split = KafkaSplit { end, ..split.clone() };
        match (Discontinuity::at_rest(&split, status), status.log) {
            (None, Log::Offsets { oldest, .. }) => Ok(Some(KafkaSplit {
                next: split.next.or(Some(oldest)),
                cluster_id: status.cluster_id.clone().or(split.cluster_id),
                topic_id: status.topic_id.clone().or(split.topic_id),
                ..split
            })),
            // This answer may be from a broker with stale metadata, so let the fetcher wait and
            // see.
            (None | Some(Discontinuity::NoTopic | Discontinuity::NoPartition), _) => {
                Ok(Some(split))
            }
            (Some(cause), _) => self.after(&cause, &split, status),
        }
    }

    /// The split to continue with after a discontinuity, or `None` if it ends.
    pub fn after(
        self,
        cause: &Discontinuity,
        split: &KafkaSplit,
        status: &PartitionStatus,
    ) -> Fallible<Option<KafkaSplit>> {
        let what = cause.describe(split, status);
        let ends = || {
            notice::warn(format_args!("{what}; reading it ends at offset {}", split.next()));
            let from_the_start = KafkaSplit {
                // A bounded read keeps it as finished, since it may go on as an endless one.
                end: self.bounded.then_some(0),
                cluster_id: status.cluster_id.clone(),
                outlives_topic: true,
                ..KafkaSplit::new(split.partition.clone())
            };
            Ok((split.outlives_topic && self.by_pattern).then_some(from_the_start))
        };
        // Discovery treats a topic with a new id as a new topic, and assigns it from its start.
        let is_gone = status.log == Log::NoTopic
            || ids_differ(&split.topic_id, &status.topic_id)
            // It has been dormant, and its topic has come back with fewer partitions.
            || status.log == Log::NoPartition && split.outlives_topic && split.next.is_none();
        if self.by_pattern
            && is_gone
            && (*cause != Discontinuity::OtherCluster || self.reset.is_some())
        {
            return ends();
        }
        let Some(reset) = self.reset else { return Err(refusal(&what, cause, &split.partition)) };
        let (oldest, end) = match status.log {
            Log::Offsets { oldest, end } => (oldest, end),
            Log::NoTopic if split.end.is_none() => {
                notice::warn(format_args!("{what}; it is waited for"));
                let cluster_id = status.cluster_id.clone();
                return Ok(Some(KafkaSplit { cluster_id, ..split.clone() }));
            }
            Log::NoTopic | Log::NoPartition => return ends(),
        };
        let next = match (cause, reset) {
            (Discontinuity::Truncated { .. }, _) if split.next() <= end => split.next().max(oldest),
            (_, Reset::Earliest) => oldest,
            (_, Reset::Latest) => end,
        };
        let is_same_log =
            matches!(cause, Discontinuity::Deleted { .. } | Discontinuity::Refused(_));
        let resumed = KafkaSplit {
            next: Some(next),
            end: split.end.map(|planned| if is_same_log { planned } else { end }),
            cluster_id: status.cluster_id.clone(),
            topic_id: status.topic_id.clone(),
            last_record: split.last_record.filter(|_| split.next == Some(next)),
            ..split.clone()
        };
        notice::warn(format_args!("{what}; by `auto.offset.reset` it goes on at offset {next}"));
        Ok(Some(resumed))
    }
}

fn refusal(what: &str, cause: &Discontinuity, partition: &Partition) -> BoxError {
    let remedy = match cause {
        Discontinuity::NoTopic => &format!(
            "To go on without it, take it out of the source's topics and add `.drop_topic({:?})`. \
             To wait for it to be made again",
            partition.topic
        ),
        Discontinuity::NoPartition => "To go on without it",
        Discontinuity::OtherCluster => {
            "Check the brokers' address. To read this one from its start"
        }
        _ => "To go on from its oldest record",
    };
    permanent(format!("{what}. {remedy}, set the Kafka property `auto.offset.reset` to `earliest`"))
}

#[cfg(test)]
mod tests {
    use super::*;

    const NAMED: Policy = Policy { by_pattern: false, bounded: false, reset: None };
    const PATTERN: Policy = Policy { by_pattern: true, ..NAMED };
    const EARLIEST: Policy = Policy { reset: Some(Reset::Earliest), ..NAMED };
    const LATEST: Policy = Policy { reset: Some(Reset::Latest), ..NAMED };

    /// Resumes a split that stands at offset 10 of the topic `t` in the cluster `c`.
    fn resume(policy: Policy, end: Option<i64>, ids: [&str; 2], log: Log) -> String {
        let split = KafkaSplit {
            next: Some(10),
            end,
            cluster_id: Some("c".into()),
            topic_id: Some("t".into()),
            ..KafkaSplit::new(Partition { topic: "orders".into(), number: 3 })
        };
        let [cluster_id, topic_id] = ids.map(|id| (!id.is_empty()).then(|| id.to_owned()));
        let status = PartitionStatus { cluster_id, topic_id, log };
        let policy = Policy { bounded: end.is_some(), ..policy };
        let outcome = match Discontinuity::of_log(&split, &status) {
            Some(cause @ (Discontinuity::NoTopic | Discontinuity::NoPartition)) => {
                assert_eq!(policy.resume(&split, &status).unwrap().as_ref(), Some(&split));
                policy.after(&cause, &split, &status)
            }
            _ => policy.resume(&split, &status),
        };
        match outcome {
            Ok(Some(resumed)) => {
                let is_waiting = log == Log::NoTopic;
                assert!(is_waiting || Discontinuity::at_rest(&resumed, &status).is_none());
                format!("reads {}..{:?}", resumed.next(), resumed.end)
            }
            Ok(None) => "split ends".to_owned(),
            Err(refusal) => format!("refused: {refusal}"),
        }
    }

    fn log(oldest: i64, end: i64) -> Log {
        Log::Offsets { oldest, end }
    }

    #[test]
    fn a_split_that_outlives_its_topic_starts_over_unless_the_read_is_bounded() {
        let partition = Partition { topic: "orders".into(), number: 3 };
        let unread = KafkaSplit { outlives_topic: true, ..KafkaSplit::new(partition) };
        let read = KafkaSplit { next: Some(10), ..unread.clone() };
        let after = |policy: Policy, split, log| {
            let status = PartitionStatus { cluster_id: None, topic_id: None, log };
            policy.after(&Discontinuity::of_log(split, &status).unwrap(), split, &status).ok()
        };
        assert_eq!(after(PATTERN, &read, Log::NoTopic), Some(Some(unread.clone())));
        assert_eq!(after(PATTERN, &unread, Log::NoPartition), Some(Some(unread.clone())));
        let bounded = after(Policy { bounded: true, ..PATTERN }, &read, Log::NoTopic);
        assert!(bounded.flatten().unwrap().has_ended());
        assert_eq!(after(PATTERN, &read, Log::NoPartition), None);
        assert_eq!(after(NAMED, &read, Log::NoTopic), None);
    }

    #[test]
    fn a_split_goes_on_only_in_the_log_that_it_has_read() {
        let (same, new_topic, elsewhere) = (["c", "t"], ["c", "u"], ["d", "u"]);
        for (policy, end, ids, log, expected) in [
            (NAMED, None, same, log(10, 10), "reads 10..None"),
            (NAMED, None, ["", ""], log(0, 50), "reads 10..None"),
            (NAMED, None, same, log(11, 50), "deleted unread. To go on from its oldest"),
            (NAMED, None, same, log(0, 9), "ends at offset 9, before 10. Its log was truncated"),
            (NAMED, Some(20), same, log(0, 15), "ends at offset 15, before 20"),
            (
                NAMED,
                None,
                new_topic,
                log(0, 50),
                "refused: partition orders-3 is in a topic that was made",
            ),
            (NAMED, None, elsewhere, log(0, 50), "refused: partition orders-3 was read in another"),
            (NAMED, None, same, Log::NoTopic, "drop_topic(\"orders\")"),
            (PATTERN, None, same, Log::NoTopic, "split ends"),
            (PATTERN, None, new_topic, log(0, 50), "split ends"),
            (PATTERN, None, same, log(11, 50), "refused"),
            (PATTERN, None, elsewhere, Log::NoTopic, "refused"),
            (Policy { by_pattern: true, ..EARLIEST }, None, elsewhere, log(0, 50), "split ends"),
            (EARLIEST, None, same, log(0, 50), "reads 10..None"),
            (EARLIEST, Some(20), same, log(11, 50), "reads 11..Some(20)"),
            (EARLIEST, Some(20), same, log(0, 15), "reads 10..Some(15)"),
            (EARLIEST, Some(20), new_topic, log(2, 50), "reads 2..Some(50)"),
            (EARLIEST, None, new_topic, Log::NoPartition, "split ends"),
            (EARLIEST, None, same, Log::NoTopic, "reads 10..None"),
            (LATEST, None, same, log(11, 50), "reads 50..None"),
        ] {
            let outcome = resume(policy, end, ids, log);
            assert!(outcome.contains(expected), "{policy:?} {ids:?} {log:?}: {outcome}");
        }
    }
}
