//! What state larger than memory costs in checkpoints and restores.

pub mod increments;
pub mod large_value;
mod listing;
pub mod restore;

use std::ops::Range;
use std::path::Path;
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use chainring::prelude::*;
use chainring::{Input, Job};

use crate::orders::{Order, order};
use crate::profiles;
use crate::settings::Settings;

/// An environment that takes checkpoints into `directory`, only on request.
fn environment(directory: &Path, parallelism: usize, settings: &Settings) -> Result<Env> {
    let env = Env::new();
    env.set("parallelism.default", parallelism);
    settings.apply(&env)?;
    env.set("execution.checkpointing.dir", directory.display());
    env.set("execution.checkpointing.interval", "24 h");
    Ok(env)
}

/// Gives a job numbers on request, so that a study knows what changed between two checkpoints.
struct Feed(Input<Range<u64>>);

impl Feed {
    /// Numbers cross the channel in ranges, or the channel would be what is measured.
    const RANGE: u64 = 1024;

    fn new(env: &Env) -> (Self, DataStream<u64>) {
        let (input, ranges) = env.channel(16);
        (Self(input), ranges.flat_map(|range: Range<u64>| range))
    }

    /// Returns once `operator` has received them all.
    fn send(&self, numbers: Range<u64>, job: &Job, operator: &str) -> Result<()> {
        let received = || -> Result<u64> {
            Ok(job.report().operator(operator).context("no such operator")?.records_in)
        };
        let goal = received()? + (numbers.end - numbers.start);
        for start in numbers.clone().step_by(Self::RANGE as usize) {
            self.0.send(start..numbers.end.min(start + Self::RANGE))?;
        }
        while received()? < goal {
            ensure!(!job.has_ended(), "the job has ended");
            thread::sleep(Duration::from_millis(1));
        }
        Ok(())
    }
}

/// The job of `profiles`, but any `keys` numbers in a row visit each key once, in a scattered order.
fn fed_profiles(env: &Env, keys: u64) -> (Feed, DataStream<u64>) {
    let (feed, numbers) = Feed::new(env);
    let record = move |id| -> Order { Order { user: super::scattered(id, keys), ..order(id) } };
    (feed, profiles::counts(numbers.map(record)))
}
