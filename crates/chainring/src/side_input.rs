//! A table that is read whole before a job starts.

use std::fmt;
use std::sync::{Arc, Weak};

use chainring_chain::Setup;
use chainring_operators::source::read_whole;
use parking_lot::Mutex;

use crate::source::Source;
use crate::{Fallible, Subtask};

/// A value `B` that is made from a bounded source before the job reads its first record.
///
/// It is loaded whenever operators open, once in each process, and is not stored in checkpoints. So a
/// restart reads the source as it is then. It lies in memory, outside the budget.
///
/// ```no_run
/// # use chainring::prelude::*;
/// use std::collections::HashMap;
///
/// use chainring::SideInput;
///
/// fn named(ids: DataStream<u32>) -> DataStream<Option<String>> {
///     let zones = Csv::<(u32, String)>::new("zones.csv");
///     let zones = SideInput::new(zones, |all: &mut HashMap<u32, String>, (id, name)| {
///         all.insert(id, name);
///     });
///     ids.with_side_input(zones).process(|id, zones, context| {
///         context.emit(zones.get(&id).cloned());
///         Ok(())
///     })
/// }
/// ```
#[must_use = "a side input does nothing until an operator reads it"]
pub struct SideInput<B>(Arc<Shared<B>>);

struct Shared<B> {
    read: Box<Read<B>>,
    empty: fn() -> B,
    /// With the attempt of the job that loaded it.
    loaded: Mutex<(String, Weak<B>)>,
}

type Read<B> = dyn Fn(&Subtask) -> Fallible<B> + Send + Sync;

impl<B: Send + Sync + 'static> SideInput<B> {
    /// Starts from the default, and has `add` take each record of `source`, in its order. A record
    /// that cannot be read fails the job.
    pub fn new<S: Source>(
        source: S,
        add: impl Fn(&mut B, S::Record) + Send + Sync + 'static,
    ) -> Self
    where
        B: Default,
    {
        let read = move |subtask: &Subtask| {
            let mut value = B::default();
            read_whole(&source, subtask, |record| {
                add(&mut value, record);
                Ok(())
            })?;
            Ok(value)
        };
        Self(Arc::new(Shared { read: Box::new(read), empty: B::default, loaded: Mutex::default() }))
    }

    /// The value, for a function that opens it by itself, such as that of
    /// [`map_with`](crate::DataStream::map_with). Subtasks that ask meanwhile wait, and share it.
    pub fn load(&self, subtask: &Subtask) -> Fallible<Arc<B>> {
        let (attempt, loaded) = &mut *self.0.loaded.lock();
        if let Some(value) = loaded.upgrade().filter(|_| *attempt == subtask.attempt) {
            return Ok(value);
        }
        let value = Arc::new((self.0.read)(subtask)?);
        (*attempt, *loaded) = (subtask.attempt.clone(), Arc::downgrade(&value));
        Ok(value)
    }

    /// A rehearsal reads no source.
    pub(crate) fn load_for(&self, setup: &Setup) -> Fallible<Arc<B>> {
        if setup.is_rehearsal { Ok(Arc::new((self.0.empty)())) } else { self.load(&setup.subtask) }
    }
}

impl<B> Clone for SideInput<B> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<B> fmt::Debug for SideInput<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "SideInput<{}>", std::any::type_name::<B>())
    }
}
