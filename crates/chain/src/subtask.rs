//! Which copy of an operator is running.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::Waker;

use crate::memory::Budget;
use crate::meter::{Counter, Gauge, Histogram, OperatorMeter};

/// One of the parallel copies of an operator, as its function, reader or writer sees it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Subtask {
    /// The operator's name.
    pub operator: String,
    /// Which copy this is, from 0.
    pub index: usize,
    /// How many copies there are.
    pub parallelism: usize,
    /// Names the job through all its restarts and restores. Letters and digits only.
    ///
    /// Flink restarts subtasks separately, so there each has a name of its own, which lasts until
    /// the job is submitted again.
    pub job: String,
    /// Differs at every start, restart and re-plan of the job. Letters and digits only.
    pub attempt: String,
    /// Whether the job takes checkpoints.
    pub checkpointing: bool,
    /// Whether snapshots still hold its state after its input has ended. On Flink they do not.
    pub outlives_its_input: bool,
    /// Where the operator reports.
    #[doc(hidden)]
    pub meter: Arc<OperatorMeter>,
    /// What [`is_cancelled`](Self::is_cancelled) reads.
    #[doc(hidden)]
    pub cancelled: Arc<AtomicBool>,
    /// The job's, for readers and writers to count their buffers in.
    #[doc(hidden)]
    pub budget: Budget,
    /// How a host hears [`request_checkpoint`](Self::request_checkpoint).
    #[doc(hidden)]
    pub checkpoint_waker: Waker,
}

impl Subtask {
    /// Copy `index` of `parallelism`, for testing a function, source or sink outside a job.
    pub fn new(index: usize, parallelism: usize) -> Self {
        Self {
            operator: "test".to_owned(),
            index,
            parallelism,
            job: "test".to_owned(),
            attempt: format!("{:08x}", fastrand::u32(..)),
            checkpointing: false,
            outlives_its_input: false,
            meter: Arc::default(),
            cancelled: Arc::default(),
            budget: Budget::new(usize::MAX),
            checkpoint_waker: Waker::noop().clone(),
        }
    }

    /// Whether the job is being cancelled or restarted. A call that waits or retries should look
    /// now and then, and return: any error will do. Looking also tells `/healthz` that the call
    /// has not hung.
    #[inline]
    pub fn is_cancelled(&self) -> bool {
        chainring_store::pulse::beat();
        self.cancelled.load(Ordering::Relaxed)
    }

    /// Asks for the next checkpoint before its time, as a sink may whose output waits in memory.
    ///
    /// If one is under way, another follows it, even if the job would have ended with that. It has
    /// no effect on a cluster, which keeps its own schedule.
    pub fn request_checkpoint(&self) {
        self.checkpoint_waker.wake_by_ref();
    }

    /// The bytes of the job's budget that this reader or writer should keep its buffers within.
    #[doc(hidden)]
    pub fn memory_share(&self) -> usize {
        self.budget.share(self.parallelism)
    }

    /// The counter called `name`, shown with the operator's other metrics. In a hot loop, keep
    /// the handle: finding it takes a lock.
    pub fn counter(&self, name: &str) -> Counter {
        self.meter.own_metrics.counters.named(name)
    }

    /// The gauge called `name`. See [`counter`](Self::counter).
    pub fn gauge(&self, name: &str) -> Gauge {
        self.meter.own_metrics.gauges.named(name)
    }

    /// The histogram called `name`. See [`counter`](Self::counter).
    pub fn histogram(&self, name: &str) -> Histogram {
        self.meter.own_metrics.histograms.named(name)
    }
}
