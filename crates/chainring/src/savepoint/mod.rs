//! Reads, changes and makes savepoints outside a job, with the job's own types.
//!
//! ```
//! # use chainring::prelude::*;
//! use chainring::savepoint::{Function, Savepoint};
//!
//! # let directory = tempfile::tempdir()?;
//! let mut history = Savepoint::new();
//! history.add("totals", Function::Sum, [("ann".to_owned(), 40u64)])?;
//! let path = history.write(&directory)?;
//!
//! let env = Env::new();
//! env.set("execution.state-recovery.path", path.display());
//! let sales = env.items([("ann".to_owned(), 2u64)]);
//! let totals = sales.key_by(|it| it.0.clone()).sum(|it| it.1).uid("totals").collect();
//! env.execute("totals")?;
//! assert_eq!(totals.into_vec(), [("ann".to_owned(), 42)]);
//! # Ok::<(), chainring::Error>(())
//! ```

mod entry;

use std::fmt;
use std::path::{Path, PathBuf};

use chainring_chain::memory::Budget;
use chainring_chain::state::{Restored, SubtaskState, encode_checked};
use chainring_chain::{BoxError, NO_TIME};
use chainring_checkpoint::{self as checkpoint, Contents, IdForm, Operator, OperatorState};
use chainring_codec::RoundTrips;
use chainring_operators::source::read_whole;
use chainring_plan::{DEFAULT_KEY_GROUPS, Settings};
use entry::Entries;
pub use entry::Entry;

use crate::source::Source;
use crate::{Data, Error, Fallible, Key, Result, Subtask};

/// The method that makes an operator whose keyed state a [`Savepoint`] can read and write.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Function {
    /// `process` and its forms. A key's value is that of its `ValueState`.
    Process,
    /// The same after `with_broadcast` or `connect_broadcast`.
    ProcessWithBroadcast,
    /// `reduce`, `min_by` and `max_by`: the record so far.
    Reduce,
    /// `fold`: the value so far.
    Fold,
    /// `aggregate`: its accumulator.
    Aggregate,
    /// `count`: a `u64`.
    Count,
    /// `sum`: the sum.
    Sum,
    /// `min`: the least value, in an `Option`.
    Min,
    /// `max`: the greatest, in an `Option`.
    Max,
    /// `top`: a `Vec` of the best records.
    Top,
}

/// Each with the kind of its state.
const FUNCTIONS: [(Function, &str); 10] = [
    (Function::Process, "process"),
    (Function::ProcessWithBroadcast, "keyed_broadcast"),
    (Function::Reduce, "reduce"),
    (Function::Fold, "fold"),
    (Function::Aggregate, "aggregate"),
    (Function::Count, "count"),
    (Function::Sum, "sum"),
    (Function::Min, "min"),
    (Function::Max, "max"),
    (Function::Top, "top"),
];

impl Function {
    fn is_process(self) -> bool {
        matches!(self, Self::Process | Self::ProcessWithBroadcast)
    }
}

/// A savepoint that is being read or put together. No method changes what it was opened from.
///
/// An operator is named by its uid or its name. State of any size spills, as it does in a job.
pub struct Savepoint {
    contents: Contents,
    budget: Budget,
    key_groups: u32,
}

impl Default for Savepoint {
    fn default() -> Self {
        Self::new()
    }
}

impl Savepoint {
    /// One with no state. Sources that it has none for start from their beginning.
    pub fn new() -> Self {
        let (budget, key_groups) = (Budget::of(&Settings::default()), DEFAULT_KEY_GROUPS as u32);
        Self { contents: Contents::default(), budget, key_groups }
    }

    /// Opens a savepoint, a checkpoint, or the newest one of a checkpoint directory.
    pub fn open(location: impl AsRef<Path>) -> Result<Self> {
        let empty = Self::new();
        let read =
            checkpoint::open(location).and_then(|it| Contents::read(&it, empty.budget.spill()));
        Ok(Self { contents: read.map_err(BoxError::from)?, ..empty })
    }

    /// Spills beyond so many bytes. The default is that of `chainring.memory.budget`.
    #[must_use]
    pub fn memory_budget(self, bytes: usize) -> Self {
        Self { budget: Budget::new(bytes), ..self }
    }

    /// The max parallelism of the operators that are added, which must be theirs in the job.
    #[must_use]
    pub fn max_parallelism(self, key_groups: u16) -> Self {
        Self { key_groups: key_groups.max(1).into(), ..self }
    }

    /// The ids of its operators.
    pub fn operators(&self) -> Vec<&str> {
        self.contents.operators.iter().map(|(operator, _)| &operator.id[..]).collect()
    }

    /// The keyed state of an operator that is a [`Function`], in no particular order.
    pub fn read<K: Key, S: Data>(
        &self,
        operator: &str,
    ) -> Result<impl Iterator<Item = Result<Entry<K, S>>> + use<K, S>> {
        let (place, name) = (self.find(operator)?, operator.to_owned());
        let entries =
            self.entries(place).and_then(Entries::drain).map_err(|it| blame(&name, it))?;
        Ok(entries.map(move |entry| entry.map_err(|it| blame(&name, it))))
    }

    /// Replaces each entry of an operator by those that `edit` gives, which may have other types.
    pub fn edit<K: Key, S: Data, L: Key, U: Data, I: IntoIterator<Item = Entry<L, U>>>(
        &mut self,
        operator: &str,
        mut edit: impl FnMut(Entry<K, S>) -> I,
    ) -> Result {
        let place = self.find(operator)?;
        let mut edited = || {
            let old = self.entries::<K, S>(place)?;
            let (watermark, stored) = (old.watermark(), &self.contents.operators[place].0);
            let mut new = self.empty_entries(stored, function_of(stored)?)?;
            for entry in old.drain()? {
                edit(entry?).into_iter().try_for_each(|entry| new.insert(entry))?;
            }
            new.store(watermark)
        };
        let keyed = edited().map_err(|it| blame(operator, it))?;
        let subtasks = &mut self.contents.operators[place].1.subtasks;
        subtasks.iter_mut().for_each(|it| (it.keyed, it.blocks) = Default::default());
        subtasks[0].keyed.push(keyed);
        Ok(())
    }

    /// Adds the state of an operator with this uid or name, from pairs of key and value or from
    /// [entries](Entry). No key may come twice.
    pub fn add<K: Key, S: Data>(
        &mut self,
        operator: &str,
        function: Function,
        entries: impl IntoIterator<Item = impl Into<Entry<K, S>>>,
    ) -> Result {
        self.add_with(operator, function, |all| {
            entries.into_iter().try_for_each(|it| all.insert(it.into()))
        })
    }

    /// The same from the records of a bounded source. `add` gets each with the entry of its key, and
    /// so with a copy of all that key's timers.
    pub fn add_from<R: Source, K: Key, S: Data>(
        &mut self,
        operator: &str,
        function: Function,
        source: R,
        key_of: impl Fn(&R::Record) -> K,
        mut add: impl FnMut(R::Record, &mut Entry<K, S>),
    ) -> Result {
        self.add_with(operator, function, |all| {
            read_whole(&source, &Subtask::new(0, 1), |record| {
                all.change(&key_of(&record), |entry| add(record, entry))
            })
        })
    }

    /// The broadcast state of an operator.
    pub fn broadcast<B: Data>(&self, operator: &str) -> Result<Option<B>> {
        let restored = self.restored(self.find_broadcast(operator)?);
        restored.broadcast().map_err(|it| blame(operator, it))
    }

    /// Replaces it.
    pub fn set_broadcast<B: Data>(&mut self, operator: &str, state: &B) -> Result {
        let (place, mut checks) = (self.find_broadcast(operator)?, RoundTrips::default());
        checks.check_next(usize::MAX);
        let bytes = encode_checked(state, &mut checks).map_err(|it| blame(operator, it.into()))?;
        let subtasks = &mut self.contents.operators[place].1.subtasks;
        subtasks.iter_mut().for_each(|subtask| subtask.broadcast = Some(bytes.clone()));
        Ok(())
    }

    /// Drops all state of an operator of any kind, so that it starts afresh.
    pub fn remove(&mut self, operator: &str) -> Result {
        self.find(operator).map(|place| _ = self.contents.operators.remove(place))
    }

    /// Writes it into a new folder under `directory`, and gives that, for `--from-savepoint`.
    pub fn write(&self, directory: impl AsRef<Path>) -> Result<PathBuf> {
        let written = self.contents.write(directory.as_ref()).map_err(BoxError::from)?;
        Ok(written.folder().expect("it was written to one").to_owned())
    }

    fn find(&self, wanted: &str) -> Result<usize> {
        let operators = || self.contents.operators.iter().map(|(operator, _)| operator);
        let named = Vec::from_iter(operators().enumerate().filter(|(_, it)| it.name == wanted));
        let by_name = (named.len() == 1).then(|| named[0].0);
        operators().position(|it| it.id == wanted).or(by_name).ok_or_else(|| {
            let known = self.operators();
            Error::usage(format!("the savepoint has no operator `{wanted}`, but only {known:?}"))
        })
    }

    fn find_broadcast(&self, operator: &str) -> Result<usize> {
        let place = self.find(operator)?;
        match self.contents.operators[place].0.state_kind.as_deref() {
            Some("broadcast" | "keyed_broadcast") => Ok(place),
            _ => Err(blame(operator, "it has no broadcast state".into())),
        }
    }

    fn restored(&self, place: usize) -> Restored {
        let (operator, state) = &self.contents.operators[place];
        let mut whole = checkpoint::redistribute(state.subtasks.clone(), 1, operator.key_groups);
        Restored::whole(whole.remove(0), &operator.name, operator.key_groups)
    }

    fn entries<K: Key, S: Data>(&self, place: usize) -> Fallible<Entries<K, S>> {
        let function = function_of(&self.contents.operators[place].0)?;
        Entries::open(self.restored(place), function.is_process(), &self.budget)
    }

    fn empty_entries<K: Key, S: Data>(
        &self,
        operator: &Operator,
        function: Function,
    ) -> Fallible<Entries<K, S>> {
        let restored =
            Restored::whole(SubtaskState::default(), &operator.name, operator.key_groups);
        Entries::open(restored, function.is_process(), &self.budget)
    }

    fn add_with<K: Key, S: Data>(
        &mut self,
        id: &str,
        function: Function,
        fill: impl FnOnce(&mut Entries<K, S>) -> Fallible,
    ) -> Result {
        if self.operators().contains(&id) {
            return Err(blame(id, "it has state already; `edit` or `remove` that".into()));
        }
        let (_, kind) =
            FUNCTIONS.into_iter().find(|(it, _)| *it == function).expect("all are listed");
        let operator = Operator {
            id: id.into(),
            id_form: IdForm::Uid,
            name: id.into(),
            kind: kind.into(),
            state_kind: Some(kind.into()),
            source_line: String::new(),
            parallelism: 1,
            key_groups: self.key_groups,
            marks: Default::default(),
        };
        let filled = self.empty_entries(&operator, function).and_then(|mut entries| {
            fill(&mut entries)?;
            entries.store(NO_TIME)
        });
        let mut state = OperatorState::empty(1);
        state.subtasks[0].keyed.push(filled.map_err(|it| blame(id, it))?);
        self.contents.operators.push((operator, state));
        Ok(())
    }
}

fn function_of(operator: &Operator) -> Fallible<Function> {
    let kind = operator.state_kind.as_deref().unwrap_or_default();
    match FUNCTIONS.into_iter().find(|(_, it)| *it == kind) {
        Some((function, _)) => Ok(function),
        None => Err(format!(
            "the state of a {kind} can only be kept or removed; `chainring state` prints it"
        )
        .into()),
    }
}

fn blame(operator: &str, why: BoxError) -> Error {
    Error::usage(format!("operator `{operator}` of the savepoint: {why}"))
}

impl fmt::Debug for Savepoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Savepoint").field(&self.operators()).finish()
    }
}
