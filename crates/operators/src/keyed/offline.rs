//! Keyed state outside a job, for reading and writing savepoints. It spills as it does in one.

use std::marker::PhantomData;
use std::sync::atomic::AtomicBool;
use std::task::Waker;

use chainring_chain::memory::Budget;
use chainring_chain::state::{Cache, ComputedKey, KeyListing, KeyedState, Restored, WriteOptions};
use chainring_chain::{Data, Fallible, Halt, Key, NO_TIME};

use super::{Clock, Logic, PerKey, Scope, TimeRules, TimeToLive, Wakes};

/// Room is made after so many keys.
const KEYS_PER_ROUND: usize = 256;

/// Keeps when each key was written, and expires none.
const FOR_EVER: TimeToLive = TimeToLive { length: i64::MAX, clock: Clock::Processing };

/// A logic that only holds states `S`.
struct Inert<S>(PhantomData<S>);

impl<S> TimeRules for Inert<S> {
    /// It is no operator's, so the one that restores these rows works out their wakes.
    fn timing(&self) -> String {
        "offline".into()
    }
}

impl<K, S: Data> Logic<K> for Inert<S> {
    type In = ();
    type State = S;
    type Out = ();

    fn on_record(
        &mut self,
        (): (),
        _: &mut Option<S>,
        _: &mut Scope<'_, K, ()>,
    ) -> Fallible<Wakes> {
        Ok(Wakes::Same)
    }
}

/// The states `S` of all keys of one operator.
pub struct OfflineState<K: Key, S: Data> {
    cache: Cache<K>,
    values: PerKey<K, Inert<S>>,
    watermark: i64,
    slots: Vec<u32>,
    /// The slots that have been used since room was made.
    used: Vec<u32>,
}

impl<K: Key, S: Data> OfflineState<K, S> {
    /// Reads and checks all of `restored`.
    pub fn open(mut restored: Restored, budget: &Budget) -> Fallible<Self> {
        let mut values = PerKey::new(Inert(PhantomData), Some(FOR_EVER));
        let (watermark, memory) = (*restored.watermarks().start(), (budget, Waker::noop().clone()));
        let cache = Cache::open(&mut restored, memory, (NO_TIME, true), &mut values)?;
        Ok(Self { cache, values, watermark, slots: Vec::new(), used: Vec::new() })
    }

    /// The watermark that it was stored at.
    pub fn watermark(&self) -> i64 {
        self.watermark
    }

    /// The keys that have state now.
    pub fn keys(&self) -> Fallible<KeyListing<K>> {
        self.cache.list_keys()
    }

    /// Lets `change` see a key's state, and when that was written as far as a time-to-live knows.
    pub fn with<R>(
        &mut self,
        key: &K,
        change: impl FnOnce(&mut Option<S>, &mut i64) -> R,
    ) -> Fallible<R> {
        let (_paging, key) = (self.cache.enter(), std::slice::from_ref(key));
        self.cache.resolve(&ComputedKey(K::clone), key, &mut self.slots, &mut self.values)?;
        self.used.push(self.slots[0]);
        let (state, written) = self.values.parts_mut(self.slots[0]);
        let result = change(state, written.expect("it has a time-to-live"));
        if self.used.len() == KEYS_PER_ROUND {
            self.tidy()?;
        }
        Ok(result)
    }

    fn tidy(&mut self) -> Fallible {
        let used = std::mem::take(&mut self.used);
        self.cache.tidy(&used, &used, &mut self.values)
    }

    /// Writes all of it as files, and checks that it would come back as it is.
    pub fn store(mut self, watermark: i64) -> Fallible<KeyedState> {
        let _paging = self.cache.enter();
        self.tidy()?;
        let mut snapshot = match self.cache.snapshot(watermark, None, &mut self.values) {
            Err(Halt::Failed(error)) => return Err(error),
            snapshot => snapshot.expect("only a job halts for other reasons"),
        };
        let abandoned = &AtomicBool::new(false);
        let stored = snapshot.write_keyed(WriteOptions {
            checked_bytes: usize::MAX,
            threads: 1,
            abandoned,
        })?;
        Ok(stored.expect("a cache has keyed state"))
    }
}
