//! A source that reads a backlog, and then goes on with a live input.

use std::sync::Arc;

use chainring_operators::source::{Source, Spliced};

use super::{SourceExt, Timed};
use crate::time::{EpochMillis, WatermarkStrategy};

/// A bounded source and then a live one with the same records, such as files and then Kafka.
///
/// They meet at a *seam* in event time. Records before it are taken from the backlog, and all others
/// from the live source. So the two may overlap by any amount, and must both cover the seam. No live
/// record is read until all subtasks have read the backlog, and none is late because of it.
///
/// ```no_run
/// # use chainring::prelude::*;
/// use chainring::io::Hybrid;
///
/// type Click = (Timestamp, String);
///
/// let seam: Timestamp = "2027-01-01T00:00:00Z".parse().unwrap();
/// let live = JsonLines::<Click>::new("incoming/").follow(seconds(1));
/// let both = Hybrid::new(JsonLines::new("archive/"), live, seam);
/// let clicks = Env::new().source(both.event_time(|click| click.0, Watermarks::bounded(seconds(5))));
/// ```
#[must_use = "a source does nothing until it has an event time, and a job reads it"]
pub struct Hybrid<B, L> {
    backlog: B,
    live: L,
    seam: i64,
    allows_gap: bool,
}

impl<B: Source, L: Source<Record = B::Record>> Hybrid<B, L> {
    /// A job that is restored keeps the seam and the backlog that it started with.
    pub fn new(backlog: B, live: L, seam: impl EpochMillis) -> Self {
        Self { backlog, live, seam: seam.epoch_millis(), allows_gap: false }
    }

    /// Goes on even if the live source may have lost records from the seam on.
    ///
    /// Otherwise the job fails at a Kafka partition whose older records have been deleted or skipped,
    /// unless the first that it reads there is from before the seam.
    pub fn allow_gap(self) -> Self {
        Self { allows_gap: true, ..self }
    }

    /// See [`SourceExt::event_time`].
    pub fn event_time<M: EpochMillis>(
        self,
        time_of: impl Fn(&B::Record) -> M + Send + Sync + 'static,
        watermarks: impl Into<WatermarkStrategy<B::Record>>,
    ) -> Timed<impl Source<Record = B::Record>> {
        let Self { backlog, live, seam, allows_gap } = self;
        let time_of = Arc::new(move |record: &B::Record| time_of(record).epoch_millis());
        let spliced = Spliced { backlog, live, seam, allows_gap, time_of: time_of.clone() };
        spliced.event_time(move |record| time_of(record), watermarks)
    }
}
