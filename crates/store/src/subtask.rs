//! What a subtask is restored from.

use std::any::Any;
use std::sync::Arc;

use crate::{KeyedBlock, KeyedState};

/// The state of one operator in one subtask.
#[derive(Debug, Clone, Default)]
pub struct SubtaskState {
    /// State that follows its key group: a part from each subtask that had some of the groups.
    pub keyed: Vec<KeyedState>,
    /// The same in a snapshot of format 1.
    pub blocks: Vec<KeyedBlock>,
    /// Encoded values that a rescale can redistribute, such as splits and pending commits.
    pub items: Vec<Vec<u8>>,
    /// An encoded value that is the same in every subtask.
    pub broadcast: Option<Vec<u8>>,
    /// The batches that the operator had not processed or not passed on. On a restore, each subtask
    /// gets the batches of all subtasks, and picks out its own records.
    pub in_flight: Arc<[Vec<u8>]>,
    /// Set by a restore when the operator's parallelism differs from the stored one.
    pub rescaled: bool,
    /// Set by a restore: the fields whose stored values the user is willing to lose.
    pub droppable_fields: Vec<String>,
    /// Set by a re-plan: the state as typed values, which is used in place of the encoded state.
    pub originals: Originals,
}

/// State as the typed values that an operator held, without encoding. Only an operator of the same
/// type can read them.
#[derive(Debug, Clone, Default)]
pub struct Originals {
    /// The keyed state of whole subtasks, of which a reader takes its own groups.
    pub keyed: Vec<Original>,
    /// Values that a rescale can redistribute.
    pub items: Vec<Original>,
    /// A value that is the same in every subtask.
    pub broadcast: Option<Original>,
    /// The batches in flight of whole subtasks, of which a reader takes its own.
    pub in_flight: Vec<Original>,
}

/// A shared value of any type.
#[derive(Debug, Clone)]
pub struct Original(Arc<dyn Any + Send + Sync>);

impl Original {
    /// Hides the value's type.
    pub fn new(value: impl Any + Send + Sync) -> Self {
        Self(Arc::new(value))
    }

    /// The value.
    ///
    /// # Panics
    ///
    /// If it is not a `T`.
    pub fn get<T: Any>(&self) -> &T {
        self.0.downcast_ref().expect("a re-plan changes no operator's type")
    }
}
