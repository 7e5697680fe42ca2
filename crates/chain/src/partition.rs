//! How records choose among the subtasks at the far end of an edge.

use std::marker::PhantomData;
use std::sync::Arc;

use chainring_codec::subtask_of;
use chainring_plan::{self as plan, Plan};

use crate::state::{KeySelector, Spellings};
use crate::{AnyBatch, Data, Fallible, Key, Permanent};

/// How an edge that leaves a chain spreads its records over its channels.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Partitioning {
    /// Each channel in turn: forward, rescale and rebalance, which differ only in their channels.
    RoundRobin,
    /// A random channel.
    Shuffle,
    /// Every channel.
    Broadcast,
    /// The first channel.
    Global,
    /// The channel that the edge's [`Router`] chooses.
    Routed {
        /// How many key groups the consumer has.
        key_groups: u32,
    },
}

impl Partitioning {
    /// That of the plan's edge with this index.
    pub fn of(plan: &Plan, edge: usize) -> Self {
        let edge = &plan.edges[edge];
        match edge.strategy {
            plan::Partitioning::Hash | plan::Partitioning::Custom => {
                Self::Routed { key_groups: plan.operator(edge.to).key_groups as u32 }
            }
            plan::Partitioning::Shuffle => Self::Shuffle,
            plan::Partitioning::Broadcast => Self::Broadcast,
            plan::Partitioning::Global => Self::Global,
            _ => Self::RoundRobin,
        }
    }
}

/// Chooses channels by looking at records.
pub trait Router: Send + Sync {
    /// Appends a channel for each record of `batch`.
    fn route(
        &self,
        batch: &mut dyn AnyBatch,
        channels: u32,
        key_groups: u32,
        choices: &mut Vec<u32>,
    ) -> Fallible;

    /// The key of record `index` as JSON, if the edge is keyed.
    fn render_key(&self, _batch: &mut dyn AnyBatch, _index: usize) -> Option<String> {
        None
    }
}

/// Sends each record to the owner of its key's group.
pub struct KeyRouter<K, T> {
    selector: Arc<dyn KeySelector<K, T>>,
    spellings: Spellings<K>,
}

impl<K: Key, T> KeyRouter<K, T> {
    /// Routes by the keys that `selector` finds.
    pub fn new(selector: Arc<dyn KeySelector<K, T>>) -> Self {
        Self { selector, spellings: Spellings::new() }
    }
}

impl<K: Key, T: Data> Router for KeyRouter<K, T> {
    fn route(
        &self,
        batch: &mut dyn AnyBatch,
        channels: u32,
        key_groups: u32,
        choices: &mut Vec<u32>,
    ) -> Fallible {
        let records = &batch.typed().records;
        self.selector.key_groups(records, key_groups, choices)?;
        self.spellings.compare(&*self.selector, records)?;
        if key_groups.is_power_of_two() {
            // The usual case. `subtask_of` would cost a division for each record.
            let shift = key_groups.trailing_zeros();
            choices.iter_mut().for_each(|group| *group = (*group * channels) >> shift);
        } else {
            choices.iter_mut().for_each(|group| *group = subtask_of(*group, key_groups, channels));
        }
        Ok(())
    }

    fn render_key(&self, batch: &mut dyn AnyBatch, index: usize) -> Option<String> {
        Some(self.selector.render(&batch.typed().records[index]))
    }
}

/// Sends each record where a function of the user's says.
pub struct CustomRouter<T, F> {
    choose: F,
    record: PhantomData<fn(&T)>,
}

impl<T, F> CustomRouter<T, F> {
    /// `choose` gets a record and the number of subtasks.
    pub fn new(choose: F) -> Self {
        Self { choose, record: PhantomData }
    }
}

impl<T: Data, F: Fn(&T, usize) -> usize + Send + Sync> Router for CustomRouter<T, F> {
    fn route(
        &self,
        batch: &mut dyn AnyBatch,
        channels: u32,
        _key_groups: u32,
        choices: &mut Vec<u32>,
    ) -> Fallible {
        for record in &batch.typed::<T>().records {
            let channel = (self.choose)(record, channels as usize);
            if channel >= channels as usize {
                let last = channels - 1;
                return Err(Permanent::new(format!(
                    "partition_custom chose subtask {channel}, but they are numbered 0 to {last}"
                ))
                .into());
            }
            choices.push(channel as u32);
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Batch;

    #[test]
    fn a_subtask_out_of_range_is_a_permanent_error() {
        let mut batch = Batch::default();
        batch.push(0u8, 0);
        let router = CustomRouter::<u8, _>::new(|_: &u8, channels: usize| channels);
        assert!(router.route(&mut batch, 2, 128, &mut Vec::new()).unwrap_err().is::<Permanent>());
    }
}
