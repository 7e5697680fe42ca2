//! What a window gives when it fires.

use serde::{Deserialize, Serialize};

/// The window that a result is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Window {
    /// Its first millisecond. For a count window, how many of the key's records came before it.
    /// Unless its windows overlap, a key is forgotten when one fires, and counts from 0 again.
    pub start: i64,
    /// Just past its last millisecond, or record.
    pub end: i64,
    /// Why it is emitted now.
    pub firing: Firing,
}

/// Why a window gives a result. Unless a trigger purges it, every result covers the whole window so
/// far, and replaces the last.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Firing {
    /// It is still open, and early results or a trigger ask for one.
    Early,
    /// It has just closed.
    OnTime,
    /// A record came after it had closed, within the allowed lateness.
    Late,
}

/// The result of one window for one key.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Windowed<K, V> {
    /// The key, or `()` for a window over all records.
    pub key: K,
    /// See [`Window::start`].
    pub start: i64,
    /// See [`Window::end`].
    pub end: i64,
    /// Why it is emitted now.
    pub firing: Firing,
    /// What was computed.
    pub value: V,
}

impl<K, V> Windowed<K, V> {
    pub(super) fn new(key: K, Window { start, end, firing }: Window, value: V) -> Self {
        Self { key, start, end, firing, value }
    }
}
