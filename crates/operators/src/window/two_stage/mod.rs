//! Aggregation in two stages, so that a hot key does not send all its records to one subtask.
//!
//! [`Combine`] runs before the shuffle and merges the records of each key and pane. It holds none
//! of them from one batch to the next, so it has no state and adds no delay. What it sends goes to
//! the usual window, whose state is the same with and without it.

mod combine;

use std::sync::Arc;

use chainring_chain::state::{KeySelector, Keys};
use chainring_chain::{Data, Fallible, Key, Result, render};
use chainring_codec::KeyHasher;
use serde::{Deserialize, Serialize};

use super::Aggregate;
use crate::keyed::{Fate, LateOutput};
use crate::{Context, SideOutput};

pub use combine::Combine;

/// What crosses the shuffle.
#[derive(Clone, Serialize, Deserialize)]
pub enum Part<K, T, Acc> {
    /// A record that was behind the watermark, and so may be late.
    Record(T),
    /// Records of one key and pane. Its event time is the pane's last millisecond.
    Partial {
        /// Their key.
        key: K,
        /// Their aggregate.
        acc: Acc,
        /// How many they are.
        count: u64,
        /// Themselves with their times, if late records have effects of their own. After idleness
        /// or a rescale the window's watermark can be ahead of the combiner's, and they are late
        /// after all.
        kept: Vec<(T, i64)>,
    },
}

type PartOf<K, T, A> = Part<K, T, <A as Aggregate<T>>::Acc>;

/// The key of a [`Part`].
pub struct PartKey<K, T>(pub Arc<dyn KeySelector<K, T>>);

impl<K: Key, T, Acc> KeySelector<K, Part<K, T, Acc>> for PartKey<K, T> {
    fn slot(&self, part: &Part<K, T, Acc>, keys: &mut Keys<K>) -> Fallible<u32> {
        match part {
            Part::Record(record) => self.0.slot(record, keys),
            Part::Partial { key, .. } => keys.slot(key),
        }
    }

    fn stable_hash(&self, part: &Part<K, T, Acc>, hasher: &mut KeyHasher) -> Fallible<u64> {
        match part {
            Part::Record(record) => self.0.stable_hash(record, hasher),
            Part::Partial { key, .. } => {
                Ok(hasher.hash(key).map_err(chainring_chain::Permanent::new)?)
            }
        }
    }

    fn render(&self, part: &Part<K, T, Acc>) -> String {
        match part {
            Part::Record(record) => self.0.render(record),
            Part::Partial { key, .. } => render(key),
        }
    }
}

/// Sees to it that late records come out of [`Part`]s as they went in.
pub struct LateParts<T>(pub Option<SideOutput<T>>);

impl<T> Clone for LateParts<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for LateParts<T> {}

impl<K, T: Data, Acc> LateOutput<Part<K, T, Acc>> for LateParts<T> {
    fn unpack(
        part: Part<K, T, Acc>,
        time: i64,
        mut each: impl FnMut(Part<K, T, Acc>, i64) -> Result,
    ) -> Result {
        match part {
            Part::Partial { kept, .. } if !kept.is_empty() => {
                kept.into_iter().try_for_each(|(record, time)| each(Part::Record(record), time))
            }
            part => each(part, time),
        }
    }

    fn set_aside<Out: Data>(&self, part: Part<K, T, Acc>, context: &mut Context<'_, Out>) -> Fate {
        match part {
            Part::Record(record) => self.0.set_aside(record, context),
            Part::Partial { count, .. } => Fate::Dropped(count),
        }
    }
}

/// An aggregate of records, as one of [`Part`]s.
pub struct Merging<A>(pub Arc<A>);

#[diagnostic::do_not_recommend]
impl<K, T, A: Aggregate<T>> Aggregate<PartOf<K, T, A>> for Merging<A> {
    type Acc = A::Acc;
    type Out = A::Out;

    fn create(&self) -> A::Acc {
        self.0.create()
    }

    #[inline]
    fn add(&self, total: &mut A::Acc, part: &PartOf<K, T, A>) {
        match part {
            Part::Record(record) => self.0.add(total, record),
            Part::Partial { acc, .. } => self.0.merge(total, acc),
        }
    }

    fn merge(&self, total: &mut A::Acc, other: &A::Acc) {
        self.0.merge(total, other);
    }

    fn result(&self, total: &A::Acc) -> A::Out {
        self.0.result(total)
    }
}
