//! The keys of a keyed operator with their state, and when each is due.

use std::ops::RangeInclusive;

use super::{Clock, Logic};
use crate::halt::Result;
use crate::state::{
    Agenda, Frozen, FrozenKeys, KeyVisitor, Keys, Layout, Slab, Snapshot, restore_keys,
};
use crate::{Data, Fallible, Key, NO_TIME, Setup};

pub(super) struct Store<K, S> {
    pub keys: Keys<K>,
    pub states: Slab<Option<S>>,
    pub agendas: Agendas,
    pub expiry: Option<Expiry>,
    /// Slots whose state has become `None`. A later record of the batch may still refer to one.
    pub emptied: Vec<u32>,
}

#[derive(Default)]
pub(super) struct Agendas([Agenda; 2]);

impl Agendas {
    pub fn of(&mut self, clock: Clock) -> &mut Agenda {
        &mut self.0[clock as usize]
    }

    pub fn schedule<K, L: Logic<K>>(&mut self, slot: u32, state: &L::State, logic: &L) {
        for clock in [Clock::Event, Clock::Processing] {
            if let Some(time) = logic.next_wake(state, clock) {
                self.of(clock).schedule(slot, time);
            }
        }
    }
}

/// A time-to-live, in processing time since a key's latest record.
pub(super) struct Expiry {
    time_to_live: i64,
    written: Slab<i64>,
    pub agenda: Agenda,
}

impl Expiry {
    pub fn deadline(&self, slot: u32) -> i64 {
        self.written.get(slot).saturating_add(self.time_to_live)
    }

    pub fn touch(&mut self, slot: u32, now: i64) {
        *self.written.get_mut(slot) = now;
        self.agenda.schedule(slot, now.saturating_add(self.time_to_live));
    }
}

impl<K: Key, S: Data> Store<K, S> {
    /// Restores the keys, and gives the range of their watermarks.
    pub fn open<L: Logic<K, State = S>>(
        setup: &mut Setup,
        time_to_live: Option<i64>,
        logic: &L,
    ) -> Fallible<(Self, RangeInclusive<i64>)> {
        let (mut states, mut agendas) = (Slab::default(), Agendas::default());
        let mut expiry = time_to_live.map(|time_to_live| Expiry {
            time_to_live,
            written: Slab::default(),
            agenda: Agenda::default(),
        });
        let now = setup.host.wall_millis();
        let (keys, watermarks) = restore_keys(setup, |slot, state, written| {
            agendas.schedule(slot, &state, logic);
            states.push(Some(state));
            if let Some(expiry) = &mut expiry {
                expiry.written.push(NO_TIME);
                expiry.touch(slot, written.unwrap_or(now));
            }
            Ok(())
        })?;
        Ok((Self { keys, states, agendas, expiry, emptied: Vec::new() }, watermarks))
    }

    /// Makes room for the state of keys that have just been added.
    pub fn grow(&mut self) {
        self.states.grow(self.keys.slots(), None);
        if let Some(expiry) = &mut self.expiry {
            expiry.written.grow(self.keys.slots(), NO_TIME);
        }
    }

    /// Forgets the keys that have no state left.
    pub fn sweep(&mut self) {
        for slot in self.emptied.drain(..) {
            if self.states.get(slot).is_none() {
                self.keys.remove(slot);
                let expiry = self.expiry.as_mut().map(|expiry| &mut expiry.agenda);
                self.agendas.0.iter_mut().chain(expiry).for_each(|agenda| agenda.cancel(slot));
            }
        }
    }

    pub fn freeze(&mut self, watermark: i64, layout: Option<Layout>) -> Result<Snapshot> {
        let (keys, states) = (self.keys.freeze(), self.states.freeze());
        let written = self.expiry.as_mut().map_or(Vec::new(), |expiry| expiry.written.freeze());
        let frozen = FrozenStore { keys, states, written };
        Snapshot::of_keys(self.keys.groups(), watermark, layout, frozen)
    }
}

#[derive(Clone)]
struct FrozenStore<K, S> {
    keys: Frozen<K>,
    states: Frozen<Option<S>>,
    /// Empty without a time-to-live.
    written: Frozen<i64>,
}

impl<K: Key, S: Data> FrozenKeys for FrozenStore<K, S> {
    type Key = K;
    type State = S;

    fn visit(self, visitor: &mut impl KeyVisitor<K, S>) -> Fallible {
        let mut written = self.written.into_iter();
        // Each chunk is let go once it is encoded, so that the operator need not copy it.
        for (keys, states) in self.keys.into_iter().zip(self.states) {
            let written = written.next();
            for (index, (key, state)) in keys.iter().zip(states.iter()).enumerate() {
                let Some(state) = state else { continue };
                let written = written.as_ref().map(|times| times[index]);
                visitor.entry(key, state, || state.clone(), written)?;
            }
        }
        Ok(())
    }
}
