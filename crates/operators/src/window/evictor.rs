//! Removes records from a window when it fires.

use std::sync::Arc;
use std::time::Duration;

use chainring_chain::state::paged::Sequence;
use chainring_chain::{Data, Fallible, NO_TIME, millis_of};

use super::{Window, WindowFunction};
use crate::Context;

/// Picks the records that stay in a window, each time it fires.
pub trait Evictor<T>: Send + Sync + 'static {
    /// Removes any of the `records`. They come in order of arrival, each after its time.
    ///
    /// That is its event time, or `i64::MIN` if it has none. In a window of processing time it is
    /// when the record came.
    fn evict(&self, records: &mut Vec<(i64, T)>, window: Window);
}

/// Keeps the records that came last.
#[derive(Clone, Copy, Debug)]
pub struct CountEvictor(usize);

impl CountEvictor {
    /// Keeps so many.
    pub fn new(kept: usize) -> Self {
        Self(kept)
    }
}

impl<T> Evictor<T> for CountEvictor {
    fn evict(&self, records: &mut Vec<(i64, T)>, _: Window) {
        records.drain(..records.len().saturating_sub(self.0));
    }
}

/// Keeps the records whose times are close to the latest in the window.
#[derive(Clone, Copy, Debug)]
pub struct TimeEvictor(i64);

impl TimeEvictor {
    /// Keeps those that are less than this behind it.
    pub fn new(kept: Duration) -> Self {
        Self(millis_of(kept))
    }
}

impl<T> Evictor<T> for TimeEvictor {
    fn evict(&self, records: &mut Vec<(i64, T)>, _: Window) {
        let latest = records.iter().map(|(time, _)| *time).max().unwrap_or(NO_TIME);
        if latest == NO_TIME {
            let why = "`TimeEvictor` got records without an event time; call `.event_time(..)` on \
                       the source, or `.assign_event_time(..)` on a stream";
            chainring_chain::raise(chainring_chain::Permanent::new(why));
        }
        records.retain(|(time, _)| *time > latest.saturating_sub(self.0));
    }
}

/// Keeps every record of a window, and gives a function those that the evictors leave.
pub struct Evicting<T, F> {
    /// The function.
    pub function: F,
    /// The one that runs before it, and the one after it.
    pub evictors: [Option<Arc<dyn Evictor<T>>>; 2],
}

impl<K, T: Data, F: WindowFunction<K, T>> WindowFunction<K, T> for Evicting<T, F> {
    /// The function's accumulator has records only while the window fires.
    type Acc = (Sequence<(i64, T)>, F::Acc);
    type Out = F::Out;

    fn create(&self) -> Self::Acc {
        (Sequence::default(), self.function.create())
    }

    fn add(&self, (records, _): &mut Self::Acc, record: T, time: i64) {
        records.push((time, record));
    }

    fn merge(&self, (records, _): &mut Self::Acc, (later, _): Self::Acc) {
        records.append(later);
    }

    fn purge(&self, (records, _): &mut Self::Acc) {
        *records = Sequence::default();
    }

    fn has_state(&self, (_, acc): &Self::Acc) -> bool {
        self.function.has_state(acc)
    }

    fn is_emptied(&self, (records, _): &Self::Acc) -> bool {
        records.is_empty()
    }

    fn fire(
        &self,
        key: &K,
        window: Window,
        (stored, acc): &mut Self::Acc,
        to: &mut Context<'_, F::Out>,
    ) -> Fallible {
        let (mut records, [before, after]) =
            (Vec::from_iter(std::mem::take(stored).into_entries()), &self.evictors);
        if records.is_empty() {
            return Ok(());
        }
        before.iter().for_each(|evictor| evictor.evict(&mut records, window));
        if !records.is_empty() {
            records.iter().for_each(|(time, record)| self.function.add(acc, record.clone(), *time));
            self.function.fire(key, window, acc, to)?;
            self.function.purge(acc);
            after.iter().for_each(|evictor| evictor.evict(&mut records, window));
        }
        records.into_iter().for_each(|record| stored.push(record));
        Ok(())
    }
}
