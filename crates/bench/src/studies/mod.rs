//! Measurements other than throughput.

mod floods;
mod latency;
mod pauses;
mod promptness;
mod shares;

use anyhow::Result;
use serde_json::Value;

use crate::workloads::Workload;

#[derive(clap::Subcommand)]
pub enum Study {
    /// An etl workload at 100,000 records a second: latency from when a record was due, and CPU
    Latency { workload: Workload, records: u64, parallelism: usize },
    /// The same rate in a plain loop: the latency that the machine itself adds
    LatencyFloor { records: u64, parallelism: usize },
    /// Checkpoints and a restore of this many keys: pause, duration and memory
    BigState { keys: u64 },
    /// How long a re-plan pauses a job with this many keys
    Replan { keys: u64 },
    /// A checkpoint and a cancel behind an operator that takes 5 ms a record
    Backpressure,
    /// A checkpoint, a stop and a cancel while an operator is far behind
    Flood { flood: floods::Flood },
    /// From the start of a job to its first record
    FirstRecord,
    /// How far the measured shares of time are from the known ones, in one chain
    Shares,
}

impl Study {
    pub fn measure(&self) -> Result<Value> {
        match *self {
            Self::Latency { workload, records, parallelism } => {
                latency::measure(workload, records, parallelism)
            }
            Self::LatencyFloor { records, parallelism } => latency::floor(records, parallelism),
            Self::BigState { keys } => pauses::checkpoints(keys),
            Self::Replan { keys } => pauses::replans(keys),
            Self::Backpressure => promptness::under_backpressure(),
            Self::Flood { flood } => floods::measure(flood),
            Self::FirstRecord => promptness::first_record(),
            Self::Shares => shares::measure(),
        }
    }
}

fn millis(duration: std::time::Duration) -> f64 {
    duration.as_micros() as f64 / 1000.0
}
