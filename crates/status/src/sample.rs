//! A job's raw counters at one instant, as its host reports them.
//!
//! Counts and nanoseconds are totals since the start of the current generation. Time in a call or a wait that
//! has not ended should be included, or a stuck subtask looks as if it did nothing at all.

use std::sync::Arc;
use std::time::Duration;

use chainring_plan::{EffectiveSetting, Explanation};

use crate::facts::{Checkpoints, Exception, JobInfo, LateDrop, MemoryUsers, OperatorTraits};

/// A job's raw counters at one instant.
///
/// `tasks`, `operators` and `edges` follow the order of the plan. Before a generation has started they may be empty.
#[derive(Debug, Clone, Default)]
pub struct Sample {
    /// Which job this is and how it stands.
    pub job: JobInfo,
    /// The plan of the current generation.
    pub plan: Option<Arc<Explanation>>,
    /// The settings in effect.
    pub settings: Vec<EffectiveSetting>,
    /// The wall clock, in milliseconds since the epoch.
    pub time_ms: i64,
    /// Monotonic time since this generation's counters were zero.
    pub elapsed: Duration,
    /// The cores that the process may use.
    pub cores: usize,
    /// CPU time of the whole process, since it started.
    pub process_cpu_nanos: u64,
    /// The bytes of the memory budget.
    pub memory_budget: usize,
    /// The bytes that count against it now.
    pub used_memory: usize,
    /// The same bytes, by who uses them.
    pub memory_users: MemoryUsers,
    /// The bytes of the process in physical memory.
    pub resident_memory: Option<u64>,
    /// Its file descriptors.
    pub open_files: Option<u64>,
    /// How many of those it may have.
    pub max_open_files: Option<u64>,
    /// Per task, its subtasks.
    pub tasks: Vec<Vec<SubtaskSample>>,
    /// Per operator.
    pub operators: Vec<OperatorSample>,
    /// Per edge, chained or not, the subtasks that produce into it.
    pub edges: Vec<Vec<ProducerSample>>,
    /// Checkpoints and savepoints.
    pub checkpoints: Checkpoints,
    /// The last few failures, newest first.
    pub exceptions: Vec<Exception>,
}

/// One thread of a task.
#[derive(Debug, Clone, Default)]
pub struct SubtaskSample {
    /// Time with nothing to read.
    pub idle_nanos: u64,
    /// Time blocked on a full output.
    pub backpressured_nanos: u64,
    /// All other time.
    pub busy_nanos: u64,
    /// Time on a core.
    pub cpu_nanos: u64,
    /// Time ready to run and waiting for a core.
    pub run_queue_nanos: u64,
    /// How full its input is now, from 0 to 1.
    pub queue_fill: f64,
    /// Nanoseconds from a source to this subtask, of sampled records.
    pub latency_nanos: Histogram,
    /// It has reached the end of its input.
    pub finished: bool,
}

/// One operator.
#[derive(Debug, Clone, Default)]
pub struct OperatorSample {
    /// What kind of operator it is. `source` and `sink` are taken from the plan.
    pub traits: OperatorTraits,
    /// Its subtasks.
    pub subtasks: Vec<OperatorSubtaskSample>,
}

/// One operator in one subtask.
#[derive(Debug, Clone, Default)]
pub struct OperatorSubtaskSample {
    /// Records taken in; for a source, read from outside.
    pub records_in: u64,
    /// Records handed on; for a sink, written outside.
    pub records_out: u64,
    /// Time in this operator, without downstream operators and blocked output.
    pub own_nanos: u64,
    /// The part of the own time for which the thread's clocks were read.
    pub sampled: SampledTime,
    /// Absent until the first watermark.
    pub input_watermark: Option<i64>,
    /// Absent until the first watermark.
    pub output_watermark: Option<i64>,
    /// It has declared itself idle, and holds no watermark back.
    pub idle: bool,
    /// A call to it is under way, perhaps by now in an operator that it feeds.
    pub in_call: bool,
    /// Records that came too late for their window or join, those before a restore included.
    pub late_records: u64,
    /// Those of them that no side output took.
    pub dropped_records: u64,
    /// The latest report of dropped records in this generation.
    pub last_drop: Option<LateDrop>,
    /// Records whose times were too far ahead of the clock to move the watermark.
    pub future_records: u64,
    /// Records that could not be read or processed, and were set aside.
    pub bad_records: u64,
    /// How long a sink's oldest output has waited for its commit; absent for other operators.
    pub commit_delay_ms: Option<u64>,
    /// Keys that have state now; absent for an operator without keyed state.
    pub keys: Option<u64>,
    /// Where that state lies; absent likewise.
    pub state: Option<StateSample>,
    /// How many unfinished splits a source has.
    pub split_count: u64,
    /// A source's unfinished splits. If there are many, those with the lowest watermarks.
    pub splits: Vec<SplitSample>,
    /// The user's own metrics, by name.
    pub user_metrics: Vec<(String, UserMetricSample)>,
}

/// One subtask's keyed state.
#[derive(Debug, Clone, Copy, Default)]
pub struct StateSample {
    /// An estimate of the bytes in memory.
    pub memory_bytes: u64,
    /// The bytes of its files, obsolete rows included.
    pub disk_bytes: u64,
    /// Keys looked up.
    pub reads: u64,
    /// Those of them that had to be loaded from disk.
    pub disk_reads: u64,
    /// It is over its share of the memory budget, and its type cannot be spilled.
    pub pinned: bool,
}

/// The thread's clocks over sampled calls. What is neither CPU nor run-queue time is waiting.
#[derive(Debug, Clone, Copy, Default)]
pub struct SampledTime {
    /// Wall time.
    pub wall_nanos: u64,
    /// Time on a core.
    pub cpu_nanos: u64,
    /// Time waiting for a core.
    pub run_queue_nanos: u64,
}

/// One split of a source.
#[derive(Debug, Clone, Default)]
pub struct SplitSample {
    /// What a user would call it: a file, a partition.
    pub name: String,
    /// Absent until its first watermark.
    pub watermark: Option<i64>,
    /// It has been silent past the idleness timeout.
    pub idle: bool,
}

/// A metric that the user's function keeps.
#[derive(Debug, Clone)]
pub enum UserMetricSample {
    /// A count that only rises.
    Counter(u64),
    /// The last value set.
    Gauge(f64),
    /// All values recorded.
    Histogram(Histogram),
}

/// One subtask's output into one edge.
#[derive(Debug, Clone, Default)]
pub struct ProducerSample {
    /// Records sent.
    pub records: u64,
    /// Time spent partitioning records and handing them over.
    pub partition_nanos: u64,
    /// Time blocked on this edge.
    pub blocked_nanos: u64,
    /// On a keyed edge, how many records had their key sampled.
    pub keys_sampled: u64,
    /// The most frequent of those keys.
    pub hot_keys: Vec<KeySample>,
}

/// A frequent key.
#[derive(Debug, Clone, Default)]
pub struct KeySample {
    /// The key as JSON text.
    pub key: String,
    /// About how many of the sampled records had it.
    pub count: u64,
    /// The downstream subtask that owns it.
    pub subtask: usize,
}

/// Values counted in buckets.
#[derive(Debug, Clone, Default)]
pub struct Histogram {
    /// Each bucket's finite upper bound and its own count, by rising bound. Empty buckets may be left out.
    pub buckets: Vec<(f64, u64)>,
}
