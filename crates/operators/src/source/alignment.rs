//! Pauses a source subtask that has run too far ahead of those whose records meet its own.

use std::cell::Cell;
use std::rc::Rc;
use std::time::Duration;

use chainring_chain::time::AlignmentHandle;
use chainring_chain::{END_OF_TIME, NO_TIME};

use super::splits::Splits;
use crate::time::Watermarks;

/// A paused subtask looks at its peers again after a pause that doubles within these bounds.
const PAUSES: (Duration, Duration) = (Duration::from_micros(200), Duration::from_millis(50));

pub(super) struct Alignment {
    group: Option<AlignmentHandle>,
    /// The source's own, if it has event time.
    watermarks: Option<Watermarks>,
    /// That of an assigner in the chain, or the end of time while that is idle.
    chain_watermark: Rc<Cell<i64>>,
    /// The highest that the assigner has shown.
    made_later: i64,
    pause: Duration,
}

impl Alignment {
    pub fn new(
        group: Option<AlignmentHandle>,
        watermarks: Option<Watermarks>,
        chain_watermark: Rc<Cell<i64>>,
    ) -> Self {
        Self { group, watermarks, chain_watermark, made_later: NO_TIME, pause: PAUSES.0 }
    }

    /// The event time at which reading would go on, or the end of time if that holds nobody back.
    pub fn backlog(&self, splits: &Splits) -> i64 {
        match (splits.next_watermark(), self.chain_watermark.get()) {
            (None, _) => END_OF_TIME,
            (Some(NO_TIME), _) if self.watermarks.is_some() => NO_TIME,
            (Some(NO_TIME), NO_TIME) => END_OF_TIME,
            (Some(NO_TIME), made_later) => made_later,
            (Some(watermark), _) => watermark,
        }
    }

    /// How far the subtask has come, by its own watermark or else by an assigner's in its chain.
    pub fn reached(&mut self, splits: &Splits) -> i64 {
        // An idle assigner does not show its watermark, but has come no less far.
        let made_later = Some(self.chain_watermark.get()).filter(|time| *time != END_OF_TIME);
        self.made_later = self.made_later.max(made_later.unwrap_or(NO_TIME));
        if splits.watermark() == NO_TIME { self.made_later } else { splits.watermark() }
    }

    /// Tells the peers where this subtask is.
    pub fn publish(&self, splits: &Splits, is_timed: bool) {
        let watermark = if is_timed { splits.lowest_active() } else { END_OF_TIME };
        self.group.as_ref().inspect(|group| group.publish(self.backlog(splits), watermark));
    }

    /// Tells the peers that this subtask has ended.
    pub fn withdraw(&self) {
        self.group.as_ref().inspect(|group| group.publish(END_OF_TIME, END_OF_TIME));
    }

    /// How long to pause before the next read, if at all.
    pub fn pause(&mut self, splits: &Splits) -> Option<Duration> {
        let backlog = self.backlog(splits);
        let is_too_far_ahead = backlog != END_OF_TIME
            && match self.max_drift() {
                Some(drift) => {
                    let peers =
                        self.group.as_ref().map_or(END_OF_TIME, AlignmentHandle::lowest_watermark);
                    backlog > peers.min(splits.lowest_active()).saturating_add(drift)
                }
                None => self.group.as_mut().is_some_and(|group| group.leads_too_far(backlog)),
            };
        self.pause = if is_too_far_ahead { PAUSES.1.min(self.pause * 2) } else { PAUSES.0 };
        is_too_far_ahead.then_some(self.pause)
    }

    /// Notes a batch, and the [`backlog`](Self::backlog) from before it was read.
    pub fn note(&mut self, backlog: i64, records: usize) {
        // Under a `max_drift` nothing asks for the lead, and so nothing would trim its notes.
        let is_limited = backlog != END_OF_TIME && self.max_drift().is_none();
        if let Some(group) = self.group.as_mut().filter(|_| is_limited) {
            group.note(backlog, records);
        }
    }

    fn max_drift(&self) -> Option<i64> {
        self.watermarks?.max_drift
    }
}
