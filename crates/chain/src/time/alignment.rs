//! Keeps sources from running far ahead of each other, so that a backlog stays in its input
//! instead of piling up in windows.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::AtomicI64;
use std::sync::atomic::Ordering::Relaxed;

use crate::{END_OF_TIME, NO_TIME};

/// How many records a subtask may read beyond a busy peer's event time. Enough for neighbouring
/// splits of one sorted file to be read in parallel.
const MAX_LEAD: usize = 1 << 19;

#[derive(Debug)]
#[repr(align(128))] // Each is written by another thread.
struct Position {
    /// The watermark of the lowest split that has records waiting.
    backlog: AtomicI64,
    /// The watermark of the lowest split that is not idle.
    watermark: AtomicI64,
}

/// One source subtask's place among those whose records meet.
#[derive(Debug)]
pub struct AlignmentHandle {
    group: Arc<[Position]>,
    index: usize,
    /// Whether anything downstream waits for watermarks. If not, a lead costs nothing.
    limits_lead: bool,
    /// Batches that were read beyond the slowest peer: watermark and size.
    lead: VecDeque<(i64, usize)>,
    lead_records: usize,
}

impl AlignmentHandle {
    /// The handles of a new group.
    pub fn group(size: usize, limits_lead: bool) -> impl Iterator<Item = Self> {
        let position = |_| Position { backlog: END_OF_TIME.into(), watermark: NO_TIME.into() };
        let group: Arc<[Position]> = (0..size).map(position).collect();
        (0..size).map(move |index| Self {
            group: group.clone(),
            index,
            limits_lead,
            lead: VecDeque::new(),
            lead_records: 0,
        })
    }

    /// Tells the others where this subtask is. [`END_OF_TIME`] holds nobody back.
    pub fn publish(&self, backlog: i64, watermark: i64) {
        self.group[self.index].backlog.store(backlog, Relaxed);
        self.group[self.index].watermark.store(watermark, Relaxed);
    }

    /// The lowest watermark in the group.
    pub fn lowest_watermark(&self) -> i64 {
        self.lowest(|position| &position.watermark)
    }

    /// Notes a batch, and the watermark of its split when it was read.
    pub fn note(&mut self, watermark: i64, records: usize) {
        if self.limits_lead && records > 0 {
            self.lead.push_back((watermark, records));
            self.lead_records += records;
        }
    }

    /// Whether to pause before reading at `watermark`. The subtask furthest behind never does.
    pub fn leads_too_far(&mut self, watermark: i64) -> bool {
        let slowest = self.lowest(|position| &position.backlog);
        while let Some((_, records)) = self.lead.pop_front_if(|(read_at, _)| *read_at <= slowest) {
            self.lead_records -= records;
        }
        watermark > slowest && self.lead_records > MAX_LEAD
    }

    fn lowest(&self, field: fn(&Position) -> &AtomicI64) -> i64 {
        self.group.iter().map(|position| field(position).load(Relaxed)).min().unwrap_or(END_OF_TIME)
    }
}
