//! Exact counts and times, per operator and edge of one subtask.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicI64, AtomicU64};
use std::time::Duration;

use parking_lot::Mutex;

use super::{HotKeys, OwnMetrics, Tap};
use crate::NO_TIME;

/// A number with a single writer, which therefore needs no locked instruction.
#[derive(Debug, Default)]
pub struct Count(AtomicU64);

impl Count {
    /// Adds to it.
    #[inline]
    pub fn add(&self, amount: u64) {
        self.set(self.get() + amount);
    }

    /// Adds a length of time, in nanoseconds.
    #[inline]
    pub fn add_time(&self, time: Duration) {
        self.add(time.as_nanos() as u64);
    }

    /// Replaces it.
    #[inline]
    pub fn set(&self, value: u64) {
        self.0.store(value, Relaxed);
    }

    /// Its value.
    #[inline]
    pub fn get(&self) -> u64 {
        self.0.load(Relaxed)
    }
}

/// A watermark, once there has been one.
#[derive(Debug)]
pub struct Time(AtomicI64);

impl Default for Time {
    fn default() -> Self {
        Self(AtomicI64::new(NO_TIME))
    }
}

impl Time {
    /// Keeps the highest, as lower ones than that in force may come after a restore.
    pub fn raise(&self, time: i64) {
        self.0.store(time.max(self.0.load(Relaxed)), Relaxed);
    }

    /// Its value.
    pub fn get(&self) -> Option<i64> {
        Some(self.0.load(Relaxed)).filter(|time| *time != NO_TIME)
    }
}

/// Time spent on one thing, in nanoseconds.
#[derive(Debug, Default)]
pub struct Account {
    /// All of it.
    pub total: Count,
    /// The part during which the thread's own clocks were read too.
    pub sampled: Count,
    /// The part of `sampled` on a core.
    pub sampled_running: Count,
    /// The part of `sampled` spent waiting for a core.
    pub sampled_queued: Count,
}

/// Late records that were dropped between two reports.
#[derive(Clone, Debug)]
pub struct LateDrop {
    /// The processing time of the report.
    pub time: i64,
    /// How far the latest of them was behind the watermark, in milliseconds.
    pub behind: u64,
    /// The source or assigner that had moved the watermark there.
    pub watermark_from: Option<String>,
}

/// The measurements of one copy of an operator.
#[derive(Debug, Default)]
#[repr(align(128))] // Neighbours in memory belong to other threads.
pub struct OperatorMeter {
    /// Records received. For a source, records read.
    pub records_in: Count,
    /// Records emitted, to all outputs. For a sink, records written.
    pub records_out: Count,
    /// Time in the operator itself: not in those after it, and not blocked on output.
    pub own: Account,
    /// Records that came too late for their window or join, those before a restore included.
    pub late_records: Count,
    /// Those of them that no side output took.
    pub dropped_records: Count,
    /// The latest report of dropped records.
    pub last_drop: Mutex<Option<LateDrop>>,
    /// Records whose times were too far ahead of the clock to move the watermark.
    pub future_records: Count,
    /// Records rejected.
    pub bad_records: Count,
    /// Keys that have state.
    pub keys: Count,
    /// An estimate of the bytes of keyed state in memory.
    pub state_memory_bytes: Count,
    /// The bytes of its state's files on disk. They include obsolete rows, so the figure rises and
    /// falls by up to a factor of two as files are merged.
    pub state_disk_bytes: Count,
    /// Keys looked up: one for each record, and one for each key woken from disk.
    pub state_reads: Count,
    /// Those of them that had to be loaded from disk.
    pub state_disk_reads: Count,
    /// Whether its state is over its share of the budget and cannot be spilled, as its type would
    /// not come back from disk as it is.
    pub state_is_pinned: AtomicBool,
    /// The watermark in force: the highest received or restored.
    pub watermark_in: Time,
    /// The last watermark emitted.
    pub watermark_out: Time,
    /// Whether a call to it has begun and not ended. Time is charged only afterwards, so nothing
    /// else shows a call that hangs.
    pub in_call: AtomicBool,
    /// For a sink, since when its oldest output has waited for a commit, in milliseconds since the
    /// epoch. 0 if none waits.
    pub uncommitted_since: Count,
    /// Whether its output is idle.
    pub idle: AtomicBool,
    /// For a source, how many of its splits are unfinished.
    pub split_count: Count,
    /// For a source, the splits that are furthest behind: name, watermark and idleness.
    pub splits: Mutex<Vec<(String, Option<i64>, bool)>>,
    /// The user's own.
    pub own_metrics: OwnMetrics,
}

/// The measurements of one edge, at one subtask of its producer.
#[derive(Debug, Default)]
#[repr(align(128))]
pub struct EdgeMeter {
    /// Records that entered it.
    pub records: Count,
    /// Time spent partitioning and sending. None on a chained edge.
    pub sending: Account,
    /// Time spent waiting for room.
    pub blocked: Account,
    /// The most frequent keys, on a keyed edge.
    pub hot_keys: Mutex<HotKeys>,
    /// Samples records on request.
    pub tap: Tap,
}
