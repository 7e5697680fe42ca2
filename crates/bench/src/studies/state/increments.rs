//! How much a checkpoint writes after 1% of the keys changed.

use anyhow::Result;
use serde_json::{Value, json};

use super::listing::Written;
use super::{environment, fed_profiles};
use crate::profiles::OPERATOR;
use crate::settings::Settings;
use crate::studies::megabytes;
use crate::usage;

/// Enough for some of them to pay for merging the files of the others.
const CHECKPOINTS: u64 = 20;

pub fn measure(keys: u64, parallelism: usize, settings: &Settings) -> Result<Value> {
    let directory = tempfile::tempdir()?;
    let env = environment(directory.path(), parallelism, settings)?;
    let (feed, counts) = fed_profiles(&env, keys);
    counts.for_each(drop);
    let job = env.start("increments")?;

    // Each key is written once, so the first checkpoint is the state, and twice only the part that
    // an unfinished merge has done.
    let mut written = Written::new(directory.path());
    feed.send(0..keys, &job, OPERATOR)?;
    let state = written.by_checkpoint(&job)?;

    let (changed, mut sum, mut largest) = (keys.div_ceil(100), 0, 0);
    for round in 0..CHECKPOINTS {
        let first = keys + round * changed;
        feed.send(first..first + changed, &job, OPERATOR)?;
        let bytes = written.by_checkpoint(&job)?;
        (sum, largest) = (sum + bytes, bytes.max(largest));
    }
    job.cancel();
    job.wait()?;
    let percent = |bytes: u64| (bytes as f64 / state as f64 * 1e4).round() / 100.0;
    Ok(json!({
        "state_mb": megabytes(state),
        "mean_written_mb": megabytes(sum / CHECKPOINTS),
        "mean_written_percent": percent(sum / CHECKPOINTS),
        "most_written_percent": percent(largest),
        "directory_mb": megabytes(written.held()),
        "peak_mb": usage::peak_mb(),
    }))
}
