//! The operations that Flink's clients start with one request and then poll.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use serde_json::Value;

const REMEMBERED: usize = 100;
/// Flink's CLI polls at most 2 s apart. A client that stays away much longer has detached.
const POLL_WAIT: Duration = Duration::from_secs(5);

/// The last operations, oldest first.
#[derive(Default)]
pub(in crate::server) struct Operations(Mutex<VecDeque<(String, Stage)>>);

enum Stage {
    Running,
    Ended { outcome: Value, at: Instant },
    Collected { outcome: Value },
}

impl Operations {
    pub(super) fn knows(&self, id: &str) -> bool {
        self.0.lock().iter().any(|(known, _)| known == id)
    }

    pub(super) fn begin(&self, id: &str) {
        let mut operations = self.0.lock();
        if operations.len() >= REMEMBERED
            && let Some(oldest) =
                operations.iter().position(|(_, stage)| !matches!(stage, Stage::Running))
        {
            operations.remove(oldest);
        }
        operations.push_back((id.into(), Stage::Running));
    }

    pub(super) fn end(&self, id: &str, outcome: Value) {
        if let Some((_, stage)) = self.0.lock().iter_mut().find(|(known, _)| known == id) {
            *stage = Stage::Ended { outcome, at: Instant::now() };
        }
    }

    /// The outcome, if the operation has ended.
    pub(super) fn collect(&self, id: &str) -> Option<Value> {
        let mut operations = self.0.lock();
        let (_, stage) = operations.iter_mut().find(|(known, _)| known == id)?;
        let (Stage::Ended { outcome, .. } | Stage::Collected { outcome }) = stage else {
            return None;
        };
        let outcome = outcome.clone();
        *stage = Stage::Collected { outcome: outcome.clone() };
        Some(outcome)
    }

    /// Waits while a client may still poll for an outcome, since a stop ends the job before its
    /// client has heard of it.
    pub async fn linger(&self) {
        let awaited = |(_, stage): &(String, Stage)| match stage {
            Stage::Running => true,
            Stage::Ended { at, .. } => at.elapsed() < POLL_WAIT,
            Stage::Collected { .. } => false,
        };
        let start = Instant::now();
        while start.elapsed() < POLL_WAIT && self.0.lock().iter().any(awaited) {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    }
}
