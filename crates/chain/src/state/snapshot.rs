//! An operator's state at a barrier.

use std::borrow::Borrow;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use chainring_codec::{self as codec, RoundTrips};
use chainring_store::{KeyedState, Original, Originals};

use super::{Unfit, encode_checked};
use crate::error::{Result, catch_panic};
use crate::{Barrier, Data, Fallible};

/// State without keys is encoded before it is known what the snapshot is for, so more of it is
/// checked in full.
const CHECKED_UNKEYED_BYTES: usize = 1 << 20;

/// The state of one copy of an operator. It can be written on any thread while the operator runs on.
#[derive(Default)]
pub struct Snapshot {
    /// State without keys, as items that can be dealt out again.
    pub items: Vec<Vec<u8>>,
    /// State that is the same in all copies.
    pub broadcast: Option<Vec<u8>>,
    /// The records that the operator has not processed or not passed on, batch by batch: its header,
    /// and its records, which the chain keeps for the next snapshot too.
    pub in_flight: Vec<(Vec<u8>, Arc<[u8]>)>,
    /// How long the operator stood still for it.
    pub pause: Duration,
    pub(crate) keyed: Option<Box<dyn FrozenCache>>,
    /// Why the state without keys is missing. That fails the snapshot, and not the operator.
    pub(crate) unfit: Option<Unfit>,
    /// Users' values without keys, if a re-plan may follow.
    pub(crate) originals: Originals,
}

/// How keyed state is to be written.
#[derive(Clone, Copy)]
pub struct WriteOptions<'a> {
    /// How much of it is checked in full, before samples take over.
    pub checked_bytes: usize,
    /// How many threads may encode it.
    pub threads: usize,
    /// Once this is set, the writing gives up.
    pub abandoned: &'a AtomicBool,
}

/// Keyed state of any type at a barrier.
pub(crate) trait FrozenCache: Send {
    /// Writes what has changed as new runs.
    fn write(self: Box<Self>, options: WriteOptions<'_>) -> Fallible<KeyedState>;

    /// The values themselves, if all are in memory.
    fn original(&self) -> Option<Original>;

    /// Has nothing written, if there is an original.
    fn rely_on_original(&mut self);
}

impl Snapshot {
    /// Items that always travel as bytes.
    pub fn of_items<I: Data>(items: impl IntoIterator<Item = I>) -> Self {
        Self::of_checked_items::<I>(items, &mut RoundTrips::default())
    }

    /// Items that a re-plan hands over as they are.
    pub fn of_values<I: Data>(items: Vec<I>, barrier: Barrier) -> Self {
        let mut snapshot = Self::of_checked_items::<I>(&items, &mut RoundTrips::default());
        if barrier.hands_over {
            snapshot.originals.items = items.into_iter().map(Original::new).collect();
        }
        snapshot
    }

    /// For an operator that keeps its `checks`, so that a large item is not checked every time.
    pub fn of_checked_items<I: Data>(
        items: impl IntoIterator<Item = impl Borrow<I>>,
        checks: &mut RoundTrips,
    ) -> Self {
        checks.check_next(CHECKED_UNKEYED_BYTES);
        match items.into_iter().map(|item| encode_checked::<I>(item.borrow(), checks)).collect() {
            Ok(items) => Self { items, ..Self::default() },
            Err(unfit) => Self { unfit: Some(unfit), ..Self::default() },
        }
    }

    /// Adds a user's broadcast state.
    pub fn with_broadcast<B: Data>(
        mut self,
        state: &B,
        barrier: Barrier,
        checks: &mut RoundTrips,
    ) -> Self {
        self.originals.broadcast = barrier.hands_over.then(|| Original::new(state.clone()));
        checks.check_next(CHECKED_UNKEYED_BYTES);
        match encode_checked(state, checks) {
            Ok(bytes) => Self { broadcast: Some(bytes), ..self },
            Err(unfit) => Self { unfit: Some(unfit), ..self },
        }
    }

    /// Adds items of the engine's own.
    pub fn with_items<I: Data>(self, items: impl IntoIterator<Item = I>) -> Self {
        Self { items: Self::of_items(items).items, ..self }
    }

    /// Broadcast state of the engine's own, which needs no check and always travels as bytes.
    pub fn with_own_broadcast(self, state: Option<&impl Data>) -> Result<Self> {
        Ok(Self { broadcast: state.map(codec::to_vec).transpose()?, ..self })
    }

    /// Users' values themselves, for a re-plan. The barrier must be one that hands over.
    pub fn originals(&self) -> Originals {
        let keyed = self.keyed.iter().filter_map(|keyed| keyed.original());
        Originals { keyed: keyed.collect(), ..self.originals.clone() }
    }

    /// Spares encoding and checking what the [originals](Self::originals) hold. The bytes are then
    /// of no use without those.
    pub fn rely_on_originals(&mut self) {
        self.keyed.iter_mut().for_each(|keyed| keyed.rely_on_original());
        if !self.originals.items.is_empty() || self.originals.broadcast.is_some() {
            self.unfit = None;
        }
    }

    /// Encodes the keys that have changed, and gives all keyed state, if it has any, as files. It
    /// fails with [`Unfit`] if any state, keyed or not, would not come back.
    pub fn write_keyed(&mut self, options: WriteOptions<'_>) -> Fallible<Option<KeyedState>> {
        if let Some(unfit) = self.unfit.take() {
            return Err(unfit.into());
        }
        // Encoding runs users' `Serialize` and `Drop`.
        self.keyed.take().map(|keyed| catch_panic(|| keyed.write(options)).flatten()).transpose()
    }
}
