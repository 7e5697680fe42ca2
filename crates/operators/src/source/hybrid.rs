//! A backlog and then a live input, as one source.
//!
//! The two meet at a *seam* in event time: records before it come from the backlog only, and all
//! others from the live input only. So they may overlap by any amount, and no record comes twice.
//! Live splits start with the watermark just before the seam, so they do not hold up the backlog's
//! windows, and it cannot make their records late.

use std::sync::Arc;
use std::time::Instant;

use chainring_chain::notice::Time;
use chainring_chain::{Data, Fallible, Permanent, Subtask};
use serde::{Deserialize, Serialize};

use super::contract::Side;
use super::{Discovery, Found, Poll, Source, SourceOutput, SourceReader, SplitId};
use crate::time::TimeZone;

/// Gives a record's event time.
pub type TimeOf<T> = dyn Fn(&T) -> i64 + Send + Sync;

/// The sources `B` and `L`, joined at a seam.
pub struct Spliced<B: Source, L> {
    /// It is bounded.
    pub backlog: B,
    /// It has the same records.
    pub live: L,
    /// For a job that starts afresh. A restored one keeps its own.
    pub seam: i64,
    /// Whether the live input may lack records from the seam on.
    pub allows_gap: bool,
    /// What the seam is compared with.
    pub time_of: Arc<TimeOf<B::Record>>,
}

/// A split of either source.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Split<B, L> {
    /// Of the backlog.
    Backlog {
        /// Its own.
        split: B,
        /// It gives the records before this.
        seam: i64,
    },
    /// Of the live input.
    Live {
        /// Its own.
        split: L,
        /// It gives the records from this on.
        seam: i64,
        /// Whether its first record must be from before the seam, to show that none is missing.
        is_unproven: bool,
    },
}

/// What the enumerator remembers.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Seen<L> {
    /// Set once the backlog has been listed.
    seam: Option<i64>,
    live: L,
}

/// The readers of both sources.
pub struct Readers<T, B, L> {
    backlog: B,
    live: L,
    allows_gap: bool,
    time_of: Arc<TimeOf<T>>,
}

impl<B: Source, L: Source<Record = B::Record>> Source for Spliced<B, L> {
    type Record = B::Record;
    type Split = Split<B::Split, L::Split>;
    type Seen = Seen<L::Seen>;
    type Reader = Readers<B::Record, B::Reader, L::Reader>;

    const SIDE_OF: Option<fn(&Self::Split) -> Side> = Some(|split| match split {
        Split::Backlog { .. } => Side::Backlog,
        Split::Live { seam, .. } => Side::LiveFrom(*seam),
    });

    fn discover(
        &self,
        seen: &mut Self::Seen,
        found: &mut Discovery<Self::Split>,
    ) -> Fallible<Found> {
        let (is_first, seam) = (seen.seam.is_none(), *seen.seam.get_or_insert(self.seam));
        if is_first {
            let discover = |inner: &mut _| self.backlog.discover(&mut B::Seen::default(), inner);
            if found.nested(discover, |split| Split::Backlog { split, seam })? != Found::All {
                let why = "a backlog must end: do not `follow` its files";
                return Err(Permanent::new(why).into());
            }
        }
        found.nested(
            |inner| self.live.discover(&mut seen.live, inner),
            |split| {
                let is_unproven = is_first && self.live.lacks_older_records(&split, seam);
                Split::Live { split, seam, is_unproven }
            },
        )
    }

    fn reader(&self, subtask: &Subtask) -> Fallible<Self::Reader> {
        let (backlog, live) = (self.backlog.reader(subtask)?, self.live.reader(subtask)?);
        Ok(Readers { backlog, live, allows_gap: self.allows_gap, time_of: self.time_of.clone() })
    }

    fn name(&self) -> &'static str {
        "read-hybrid"
    }

    fn replays(&self) -> bool {
        self.backlog.replays() && self.live.replays()
    }

    fn resumes_from_commits(&self) -> bool {
        self.backlog.resumes_from_commits() || self.live.resumes_from_commits()
    }

    fn local_zone(&self) -> Option<TimeZone> {
        self.backlog.local_zone().or_else(|| self.live.local_zone())
    }

    fn sequential(&self) -> bool {
        self.backlog.sequential()
    }

    fn reopens(&self) -> bool {
        self.live.reopens()
    }
}

impl<T: Data, B, L: SourceReader<Record = T>> Readers<T, B, L> {
    /// Has `read` add a live split's records to `out`, and drops those from before the seam.
    fn read_live<R>(
        &mut self,
        (split, seam, is_unproven): (&mut L::Split, i64, &mut bool),
        out: &mut SourceOutput<T>,
        read: impl FnOnce(&mut L, &mut L::Split, &mut SourceOutput<T>) -> Fallible<R>,
    ) -> Fallible<R> {
        let result = read(&mut self.live, split, out)?;
        if let Some(first) = out.batch.records.first().map(|record| (self.time_of)(record))
            && std::mem::take(is_unproven)
            && first >= seam
            && !self.allows_gap
        {
            let name = self.live.describe(split).unwrap_or_else(|| "a live split".into());
            let (first, seam) = (Time(first), Time(seam));
            return Err(Permanent::new(format!(
                "{name} starts with a record of {first}, and has had older ones, so those from the \
                 seam at {seam} on may be missing. Move the seam to a time that both inputs have, or \
                 call `allow_gap`"
            ))
            .into());
        }
        out.retain(|record| (self.time_of)(record) >= seam);
        Ok(result)
    }
}

impl<T: Data, B: SourceReader<Record = T>, L: SourceReader<Record = T>> SourceReader
    for Readers<T, B, L>
{
    type Record = T;
    type Split = Split<B::Split, L::Split>;

    fn poll(
        &mut self,
        id: SplitId,
        split: &mut Self::Split,
        out: &mut SourceOutput<T>,
    ) -> Fallible<Poll> {
        match split {
            Split::Backlog { split, seam } => {
                let poll = self.backlog.poll(id, split, out)?;
                out.retain(|record| (self.time_of)(record) < *seam);
                // Nothing will reopen it, and the live splits wait for its end.
                Ok(if matches!(poll, Poll::DoneForNow | Poll::Dormant) { Poll::Done } else { poll })
            }
            Split::Live { split, seam, is_unproven } => {
                self.read_live((split, *seam, is_unproven), out, |it, split, out| {
                    it.poll(id, split, out)
                })
            }
        }
    }

    fn is_current(&mut self, since: Instant) -> bool {
        self.backlog.is_current(since) & self.live.is_current(since)
    }

    fn revise(&mut self, id: SplitId, split: &mut Self::Split, news: Self::Split) -> Fallible {
        match (split, news) {
            (Split::Live { split, .. }, Split::Live { split: news, .. }) => {
                self.live.revise(id, split, news)
            }
            (Split::Backlog { split, .. }, Split::Backlog { split: news, .. }) => {
                self.backlog.revise(id, split, news)
            }
            _ => Err(Permanent::new("a source has revised a split that it did not find").into()),
        }
    }

    fn drained(
        &mut self,
        id: SplitId,
        split: &mut Self::Split,
        out: &mut SourceOutput<T>,
    ) -> Fallible {
        match split {
            Split::Backlog { split, seam } => {
                self.backlog.drained(id, split, out)?;
                out.retain(|record| (self.time_of)(record) < *seam);
                Ok(())
            }
            Split::Live { split, seam, is_unproven } => {
                self.read_live((split, *seam, is_unproven), out, |it, split, out| {
                    it.drained(id, split, out)
                })
            }
        }
    }

    fn restored(&mut self, split: &Self::Split) -> Fallible {
        match split {
            Split::Backlog { split, .. } => self.backlog.restored(split),
            Split::Live { split, .. } => self.live.restored(split),
        }
    }

    fn describe(&self, split: &Self::Split) -> Option<String> {
        match split {
            Split::Backlog { split, .. } => self.backlog.describe(split),
            Split::Live { split, .. } => self.live.describe(split),
        }
    }

    fn committed(&mut self, splits: &[Self::Split]) -> Fallible {
        let (mut backlog, mut live) = (Vec::new(), Vec::new());
        splits.iter().for_each(|split| match split {
            Split::Backlog { split, .. } => backlog.push(split.clone()),
            Split::Live { split, .. } => live.push(split.clone()),
        });
        self.backlog.committed(&backlog).and(self.live.committed(&live))
    }
}
