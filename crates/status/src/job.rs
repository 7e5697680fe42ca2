//! What the monitor asks of a host.

use std::path::{Path, PathBuf};
use std::time::Duration;

use chainring_plan::Explanation;

use crate::Sample;

/// A running job, as its host offers it to the monitor.
///
/// Errors are messages for the user. The methods that block are called on threads of their own, possibly
/// several at once, and must return when the job ends.
pub trait Job: Send + Sync {
    /// Reads the counters. Called about once a second, also after the job has ended; must not wait for the job.
    fn sample(&self) -> Sample;

    /// The last sample of each generation before this one, once, so that no count is lost between
    /// two samples.
    fn take_generations_before(&self, _generation: u64) -> Vec<Sample> {
        Vec::new()
    }

    /// Writes a savepoint into a new folder under `dir`, and returns that folder.
    fn savepoint(&self, dir: &Path) -> Result<PathBuf, String>;

    /// Takes a last snapshot, commits it and ends the job. With `dir` the snapshot is a savepoint under it,
    /// whose folder is returned. With `drain`, event time runs to its end first, so that every window fires.
    fn stop(&self, dir: Option<&Path>, drain: bool) -> Result<Option<PathBuf>, String>;

    /// Takes a checkpoint now, and returns its id once it is complete.
    fn checkpoint(&self) -> Result<u64, String>;

    /// Ends the job without a snapshot. May return before it has ended.
    fn cancel(&self);

    /// Copies up to `max_records` of the records that pass an edge within `timeout`. `edge` indexes the plan's edges.
    fn tap(
        &self,
        edge: usize,
        max_records: usize,
        timeout: Duration,
    ) -> Result<Vec<serde_json::Value>, String>;

    /// Plans the job again with these settings on top of its own, and returns the new plan once it runs.
    /// With `dry_run` it only returns the plan.
    fn replan(&self, settings: Vec<(String, String)>, dry_run: bool)
    -> Result<Explanation, String>;
}
