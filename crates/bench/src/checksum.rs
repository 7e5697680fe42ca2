//! The sink of every workload.

use std::sync::Arc;

use chainring::sink::{Sink, SinkWriter};
use chainring::{Fallible, Subtask};
use parking_lot::Mutex;

/// The row count and the checksum of a run. All engines must agree on them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize)]
pub struct Tally {
    pub rows: u64,
    pub checksum: i64,
}

impl Tally {
    #[inline]
    pub fn add(&mut self, weight: u64) {
        self.merge(Self { rows: 1, checksum: weight as i64 });
    }

    #[inline]
    pub fn merge(&mut self, other: Self) {
        self.rows += other.rows;
        self.checksum = self.checksum.wrapping_add(other.checksum);
    }
}

/// Adds up what a function gives for each row. A writer reports when it is dropped.
#[derive(Clone)]
pub struct Checksum<F> {
    weigh: F,
    own: Tally,
    total: Arc<Mutex<Tally>>,
    /// On a cluster, only its counters reach the client.
    subtask: Option<Subtask>,
}

impl<F> Checksum<F> {
    pub fn new<T>(total: &Arc<Mutex<Tally>>, weigh: F) -> Self
    where
        F: Fn(&T) -> u64,
    {
        Self { weigh, own: Tally::default(), total: total.clone(), subtask: None }
    }
}

impl<T, F: Fn(&T) -> u64 + Clone + Send + Sync + 'static> Sink<T> for Checksum<F> {
    type Writer = Self;

    fn writer(&self, subtask: &Subtask) -> Fallible<Self> {
        let mut writer = self.clone();
        writer.subtask = Some(subtask.clone());
        Ok(writer)
    }
}

impl<T, F: Fn(&T) -> u64 + 'static> SinkWriter<T> for Checksum<F> {
    type Commit = ();

    #[inline]
    fn write(&mut self, row: T, _: Option<i64>) -> Fallible {
        self.own.add((self.weigh)(&row));
        Ok(())
    }
}

impl<F> Drop for Checksum<F> {
    fn drop(&mut self) {
        self.total.lock().merge(self.own);
        if let Some(subtask) = &self.subtask {
            subtask.counter("checksum").add(self.own.checksum as u64);
        }
    }
}
