//! What has happened to a row of a table.

use serde::{Deserialize, Serialize};

/// A change to a row of a table, as Debezium reports it and as a sink's `changes` applies it.
///
/// `K` is what is known of a row as it was. That is the whole row if the database logs it, as
/// PostgreSQL does with `REPLICA IDENTITY FULL`. Otherwise it is a struct of the key's fields.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Change<T, K = T> {
    /// A new row, or one from a snapshot of the table.
    Insert(T),
    /// A row has other values.
    Update {
        /// The row as it was, if the database has logged that.
        before: Option<K>,
        /// The row as it is.
        after: T,
    },
    /// A row has gone.
    Delete(K),
}

impl<T, K> Change<T, K> {
    /// The row as it was, if there was one and it is known.
    pub fn before(&self) -> Option<&K> {
        match self {
            Self::Insert(_) => None,
            Self::Update { before, .. } => before.as_ref(),
            Self::Delete(before) => Some(before),
        }
    }

    /// The row as it is, unless it has gone.
    pub fn after(&self) -> Option<&T> {
        match self {
            Self::Insert(after) | Self::Update { after, .. } => Some(after),
            Self::Delete(_) => None,
        }
    }

    /// Makes an update into a delete and an insert, if `has_other_key` says so of its old and its new
    /// row. Use it in a `flat_map`, before a sink whose key an update may change.
    pub fn split_if(self, has_other_key: fn(&K, &T) -> bool) -> impl Iterator<Item = Self> {
        let (delete, change) = match self {
            Self::Update { before: Some(before), after } if has_other_key(&before, &after) => {
                (Some(Self::Delete(before)), Self::Insert(after))
            }
            other => (None, other),
        };
        delete.into_iter().chain([change])
    }
}

/// The error for an update that a sink's subtask cannot apply, since another has its old key.
#[cfg(any(feature = "kafka", feature = "postgres"))]
pub(crate) fn key_has_changed() -> chainring_chain::BoxError {
    crate::message::permanent(
        "an update has changed the sink's key, so it belongs to two of the sink's subtasks; split \
         it before the sink, in a `flat_map` with `Change::split_if`",
    )
}
