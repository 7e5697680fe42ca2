//! How long a reader waits for a file that is not where its split says.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use chainring_operators::source::SplitId;

use super::catalog::SHORT_PAUSE;

/// How often to look for it again.
pub(super) const RETRY_AFTER: Duration = Duration::from_secs(1);

/// When each split first missed its file.
#[derive(Default)]
pub(super) struct Absences(HashMap<SplitId, Instant>);

impl Absences {
    pub fn since(&mut self, id: SplitId) -> Instant {
        *self.0.entry(id).or_insert_with(Instant::now)
    }

    /// Whether discovery, which runs this often, may yet say where the file has gone.
    pub fn awaits_discovery(&mut self, id: SplitId, follow: Option<Duration>) -> bool {
        let patience =
            |interval: Duration| interval.saturating_mul(2).max(Duration::from_nanos(SHORT_PAUSE));
        follow.is_some_and(|interval| self.since(id).elapsed() < patience(interval))
    }

    pub fn forget(&mut self, id: SplitId) {
        self.0.remove(&id);
    }
}
