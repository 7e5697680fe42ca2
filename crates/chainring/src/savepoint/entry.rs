//! The state of one key, as users see it and as operators store it.

use chainring_chain::NO_TIME;
use chainring_chain::memory::Budget;
use chainring_chain::state::{KeyListing, KeyedState, Restored};
use chainring_operators::keyed::{KeyState, OfflineState};

use crate::{Data, Fallible, Key, Timer};

/// What an operator keeps for one key.
#[derive(Clone, Debug)]
pub struct Entry<K, S> {
    /// The key.
    pub key: K,
    /// None if it has only timers.
    pub value: Option<S>,
    /// Only a process function has any.
    pub timers: Vec<Timer>,
    /// What a time-to-live counts from. A new entry's counts from the start of the job.
    written: i64,
}

impl<K, S> Entry<K, S> {
    /// One without timers.
    pub fn new(key: K, value: S) -> Self {
        Self { value: Some(value), ..Self::empty(key) }
    }

    fn empty(key: K) -> Self {
        Self { key, value: None, timers: Vec::new(), written: NO_TIME }
    }

    /// The same key and timers, with a value of another type.
    pub fn map<U>(self, change: impl FnOnce(S) -> U) -> Entry<K, U> {
        let Self { key, value, timers, written } = self;
        Entry { key, value: value.map(change), timers, written }
    }
}

impl<K, S> From<(K, S)> for Entry<K, S> {
    fn from((key, value): (K, S)) -> Self {
        Self::new(key, value)
    }
}

/// The entries of one operator, in either of the forms that operators store.
pub(super) enum Entries<K: Key, S: Data> {
    Process(OfflineState<K, KeyState<S>>),
    Running(OfflineState<K, S>),
}

/// Evaluates one expression for either form.
macro_rules! either {
    ($entries:expr, $state:ident => $result:expr) => {
        match $entries {
            Entries::Process($state) => $result,
            Entries::Running($state) => $result,
        }
    };
}

impl<K: Key, S: Data> Entries<K, S> {
    pub fn open(restored: Restored, is_process: bool, budget: &Budget) -> Fallible<Self> {
        match is_process {
            true => OfflineState::open(restored, budget).map(Self::Process),
            false => OfflineState::open(restored, budget).map(Self::Running),
        }
    }

    pub fn watermark(&self) -> i64 {
        either!(self, state => state.watermark())
    }

    pub fn store(self, watermark: i64) -> Fallible<KeyedState> {
        either!(self, state => state.store(watermark))
    }

    /// Lets `change` see the entry of a key, which may be empty. Its key stays the same.
    pub fn change<R>(
        &mut self,
        key: &K,
        change: impl FnOnce(&mut Entry<K, S>) -> R,
    ) -> Fallible<R> {
        let mut entry = Entry::empty(key.clone());
        match self {
            Self::Process(states) => states.with(key, |state, written| {
                if let Some(state) = state.take() {
                    ((entry.value, entry.timers), entry.written) = (state.into_parts(), *written);
                }
                let result = change(&mut entry);
                (*state, *written) = (KeyState::new(entry.value, &entry.timers), entry.written);
                result
            }),
            Self::Running(states) => states
                .with(key, |state, written| {
                    if state.is_some() {
                        (entry.value, entry.written) = (state.take(), *written);
                    }
                    let result = change(&mut entry);
                    (*state, *written) = (entry.value, entry.written);
                    entry.timers.is_empty().then_some(result)
                })?
                .ok_or_else(|| "only a process function has timers".into()),
        }
    }

    /// Adds the entry of a key that has none.
    pub fn insert(&mut self, entry: Entry<K, S>) -> Fallible {
        let key = entry.key.clone();
        let old = self.change(&key, |slot| std::mem::replace(slot, entry))?;
        match old.value.is_none() && old.timers.is_empty() {
            true => Ok(()),
            false => Err(format!("the key {} comes twice", chainring_chain::render(&key)).into()),
        }
    }

    /// Takes out one after another.
    pub fn drain(mut self) -> Fallible<impl Iterator<Item = Fallible<Entry<K, S>>>> {
        let mut keys: KeyListing<K> = either!(&self, state => state.keys())?;
        Ok(std::iter::from_fn(move || {
            let take =
                |key: K| self.change(&key, |it| std::mem::replace(it, Entry::empty(key.clone())));
            keys.next_key().transpose().map(|key| key.and_then(take))
        }))
    }
}
