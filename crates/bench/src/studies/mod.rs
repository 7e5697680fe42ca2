//! Measurements other than throughput.

mod floods;
mod latency;
mod pauses;
mod promptness;
mod shares;
mod state;

use anyhow::Result;
use serde_json::Value;

use crate::settings::Settings;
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
    /// The share of the state that a checkpoint writes after 1% of the profiles changed
    Increments {
        #[command(flatten)]
        profiles: Profiles,
        #[arg(long, default_value_t = 2)]
        parallelism: usize,
    },
    /// From the start of a restore of the profiles to the first record, and its memory
    Restore {
        #[command(flatten)]
        profiles: Profiles,
        #[arg(long, default_value_t = 2)]
        parallelism: usize,
        /// The parallelism of a second restore
        #[arg(long, default_value_t = 3)]
        rescale_to: usize,
    },
    #[command(hide = true)]
    RestoreStep(state::restore::Step),
    /// The longest pause at a checkpoint of the profiles, at full speed
    SpillingPause(Profiles),
    /// One key with this many entries: time to fill, memory, and the checkpoint after one more
    LargeValue {
        holder: state::large_value::Holder,
        entries: u64,
        #[command(flatten)]
        settings: Settings,
    },
}

/// The state of the workload `profiles`, with every key present.
#[derive(clap::Args)]
pub struct Profiles {
    #[arg(value_parser = clap::value_parser!(u64).range(1..))]
    keys: u64,
    #[command(flatten)]
    settings: Settings,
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
            Self::Increments { ref profiles, parallelism } => {
                state::increments::measure(profiles.keys, parallelism, &profiles.settings)
            }
            Self::Restore { ref profiles, parallelism, rescale_to } => {
                state::restore::measure(profiles.keys, parallelism, rescale_to, &profiles.settings)
            }
            Self::RestoreStep(ref step) => step.measure(),
            Self::SpillingPause(Profiles { keys, ref settings }) => {
                pauses::while_spilling(keys, settings)
            }
            Self::LargeValue { holder, entries, ref settings } => {
                state::large_value::measure(holder, entries, settings)
            }
        }
    }
}

fn millis(duration: std::time::Duration) -> f64 {
    duration.as_micros() as f64 / 1000.0
}

fn megabytes(bytes: u64) -> f64 {
    (bytes as f64 / 1e5).round() / 10.0
}

/// The key of record `n`. Any `keys` records in a row have each key once, in a scattered order.
fn scattered(n: u64, keys: u64) -> u64 {
    const LARGE_PRIME: u64 = 2_147_483_647;
    n % keys * LARGE_PRIME % keys
}
