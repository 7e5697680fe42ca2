//! The one value that a keyed function has for a key.

use chainring_codec::Variant;
use serde::{Deserialize, Serialize, Serializer};

/// The value that a keyed function keeps for the key at hand. At first there is none.
///
/// A key with no value and no timer takes no memory, so [`clear`](Self::clear) what is done with.
#[derive(Clone, Debug, Deserialize)]
#[serde(transparent)]
pub struct ValueState<S>(Option<S>);

impl<S> Default for ValueState<S> {
    fn default() -> Self {
        Self(None)
    }
}

impl<S: Serialize> Serialize for ValueState<S> {
    fn serialize<O: Serializer>(&self, out: O) -> Result<O::Ok, O::Error> {
        self.0.as_ref().map(Variant).serialize(out)
    }
}

impl<S> ValueState<S> {
    /// The value, if there is one.
    pub fn get(&self) -> Option<&S> {
        self.0.as_ref()
    }

    /// The value to change, if there is one.
    pub fn get_mut(&mut self) -> Option<&mut S> {
        self.0.as_mut()
    }

    /// The value to change, starting from the default.
    pub fn or_default(&mut self) -> &mut S
    where
        S: Default,
    {
        self.0.get_or_insert_default()
    }

    /// The value to change, starting from what `first` gives.
    pub fn or_insert_with(&mut self, first: impl FnOnce() -> S) -> &mut S {
        self.0.get_or_insert_with(first)
    }

    /// Replaces the value, and gives the old one.
    pub fn set(&mut self, value: S) -> Option<S> {
        self.0.replace(value)
    }

    /// Removes the value, and gives it.
    pub fn take(&mut self) -> Option<S> {
        self.0.take()
    }

    /// Removes the value.
    pub fn clear(&mut self) {
        self.0 = None;
    }
}
