//! What is stored beside keyed state, so that a changed job does not misread it.

use serde::{Deserialize, Serialize};

/// The parameters of an operator that its state depends on.
#[derive(Clone, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Layout {
    /// Only a description.
    Plain(String),
    /// That of windows in event time.
    Windows {
        /// Their shape.
        description: String,
        /// How long after it closed a window was kept, in milliseconds.
        lateness: i64,
        /// Windows that closed by this time are gone, though that lateness might keep them.
        forgotten: i64,
    },
}

impl Layout {
    /// The parameters without which the state means something else. A change refuses a restore.
    pub(crate) fn description(&self) -> &str {
        let (Self::Plain(description) | Self::Windows { description, .. }) = self;
        description
    }
}
