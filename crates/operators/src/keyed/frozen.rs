//! The keys of the per-key engine at one moment.

use chainring_chain::state::{Clock, Frozen, FrozenKeys, KeyVisitor, Times};
use chainring_chain::{Data, Fallible, Key};

use super::timer_queue::scheduled;

/// The keys and their states, by slot.
#[derive(Clone)]
pub struct FrozenStates<K, S> {
    pub(super) first_slot: u32,
    pub(super) expiry_clock: Clock,
    pub(super) keys: Frozen<K>,
    pub(super) states: Frozen<Option<S>>,
    /// The arguments of [`times`]. Each may end early.
    pub(super) times: [Frozen<i64>; 4],
}

/// From when a key is scheduled on each clock, when it is to expire, and when it was written.
#[inline]
pub(super) fn times(
    [event, processing, expires, written]: [Option<i64>; 4],
    expiry_clock: Clock,
) -> Times {
    let mut wakes = [event, processing];
    let wake = &mut wakes[expiry_clock as usize];
    *wake = wake.iter().copied().chain(expires).min();
    Times { wakes, written }
}

impl<K: Key, S: Data> FrozenKeys for FrozenStates<K, S> {
    type Key = K;
    type State = S;

    fn split_off(&mut self, parts: usize) -> Option<Self> {
        let at = self.states.len() - self.states.len() / parts;
        Some(Self {
            first_slot: self.first_slot
                + self.states[..at].iter().map(|it| it.len() as u32).sum::<u32>(),
            expiry_clock: self.expiry_clock,
            keys: self.keys.split_off(at.min(self.keys.len())),
            states: self.states.split_off(at),
            times: self.times.each_mut().map(|times| times.split_off(at.min(times.len()))),
        })
    }

    fn visit(self, visitor: &mut impl KeyVisitor<K, S>) -> Fallible {
        let (mut first_slot, mut all_times) = (self.first_slot, self.times.map(Vec::into_iter));
        // Each chunk is let go once it is encoded, so that the operator need not copy it.
        for (keys, states) in self.keys.into_iter().zip(self.states) {
            let chunks = all_times.each_mut().map(Iterator::next);
            for (index, (key, state)) in keys.iter().zip(states.iter()).enumerate() {
                let slot = first_slot + index as u32;
                let Some(state) = state.as_ref().filter(|_| visitor.wants(slot)) else { continue };
                let of_key = chunks.each_ref().map(|it| scheduled(*it.as_ref()?.get(index)?));
                visitor.entry(
                    slot,
                    key,
                    state,
                    || state.clone(),
                    times(of_key, self.expiry_clock),
                )?;
            }
            first_slot += states.len() as u32;
        }
        Ok(())
    }
}
