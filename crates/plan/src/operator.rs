//! The declaration of an operator: everything that is known about it, apart from its code.
//!
//! Each fact is stated here once. The chain, the hosts and the monitor read it from
//! [`PlannedOperator::declared`](crate::PlannedOperator::declared).

use serde::{Deserialize, Serialize};

use crate::{Site, Stated};

/// One operator, with the calls made on it.
#[derive(Clone, Debug)]
pub struct Operator {
    /// What it does, such as `map` or `window`; also its name when it is given none.
    pub kind: &'static str,
    /// Which special rules apply to it.
    pub category: Category,
    /// The call that created it.
    pub at: Site,
    /// The kind of state that it keeps, if any. It is stored in checkpoints and is part of default
    /// ids, so it must never change.
    pub state: Option<&'static str>,
    /// The name of its Rust type, which has those of its records, state and functions in it.
    pub rust_type: &'static str,
    /// How many subtasks it gets.
    pub scaling: Scaling,
    /// What it has to do with watermarks.
    pub time: TimeUse,
    /// What it can emit beside its main output.
    pub extra_outputs: ExtraOutputs,
    /// Each subtask opens resources of its own, so more subtasks mean more connections or copies.
    pub owns_resources: bool,
    /// What clears its keyed state, beside its own functions.
    pub expiry: Expiry,
    /// Its piece of the SQL, if it was planned from any.
    pub sql: Option<String>,
    /// `.name()`.
    pub name: Option<String>,
    /// `.uid()`.
    pub uid: Option<Stated<String>>,
    /// `.parallelism()`.
    pub parallelism: Option<Stated<usize>>,
    /// `.max_parallelism()`.
    pub max_parallelism: Option<Stated<usize>>,
    /// `.slot_sharing_group()`.
    pub slot_sharing_group: Option<Stated<String>>,
    /// `.start_new_chain()` or `.disable_chaining()`.
    pub chaining: Option<Stated<Chaining>>,
}

impl Operator {
    /// A stateless, parallel operator with one output, on which nothing has been called.
    pub fn new(kind: &'static str, category: Category, at: Site) -> Self {
        Self {
            kind,
            category,
            at,
            state: None,
            rust_type: "",
            scaling: Scaling::Default,
            time: TimeUse::None,
            extra_outputs: ExtraOutputs::None,
            owns_resources: false,
            expiry: Expiry::Never,
            sql: None,
            name: None,
            uid: None,
            parallelism: None,
            max_parallelism: None,
            slot_sharing_group: None,
            chaining: None,
        }
    }

    /// Whether it is a source, a sink or neither.
    pub fn role(&self) -> Role {
        match self.category {
            Category::Source
            | Category::CommittingSource
            | Category::OneShotSource
            | Category::InProcessSource => Role::Source,
            Category::Transform | Category::AsyncMap | Category::CommutativeWindow => {
                Role::Transform
            }
            Category::Sink | Category::KeyedSink | Category::InProcessSink => Role::Sink,
        }
    }

    /// Whether it is a source that cannot read its input again.
    pub fn is_one_shot(&self) -> bool {
        matches!(self.category, Category::OneShotSource | Category::InProcessSource)
    }

    /// Whether it can only run as one subtask.
    pub fn is_non_parallel(&self) -> bool {
        self.scaling == Scaling::NonParallel
    }

    /// Whether it holds records or timers until the watermark passes them.
    pub fn waits_for_watermarks(&self) -> bool {
        matches!(self.time, TimeUse::Timers | TimeUse::EventTime)
    }

    /// How many milliseconds ahead of the clock its watermarks can be, if it makes any.
    pub fn max_ahead(&self) -> Option<i64> {
        match self.time {
            TimeUse::MakesWatermarks { max_ahead } => Some(max_ahead),
            _ => None,
        }
    }

    /// What becomes of records that it rejects.
    pub fn on_error(&self) -> OnError {
        match self.extra_outputs {
            ExtraOutputs::Errors(on_error) => on_error,
            _ => OnError::Fail,
        }
    }
}

/// The sorts of operator that the planner, a host or the doctor treats differently.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Category {
    /// A source that can read its input again after a restore.
    Source,
    /// The same, and a run without a snapshot may go on from the positions that it has committed.
    CommittingSource,
    /// A source that cannot read its input again, so its job does not restart.
    OneShotSource,
    /// A one-shot source that the program around the job feeds. What it accepts gets processed.
    InProcessSource,
    /// Any other operator between a source and a sink.
    Transform,
    /// It keeps several calls in flight.
    AsyncMap,
    /// A window whose partial results can be merged in any order.
    CommutativeWindow,
    /// A sink that takes records in any order.
    Sink,
    /// A sink that needs the records of each of its keys in order, as an upsert does.
    KeyedSink,
    /// A sink that hands records to the program around the job, which a cluster cannot reach.
    InProcessSink,
}

/// What clears an operator's keyed state, beside its own functions.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Expiry {
    /// Nothing.
    Never,
    /// `state_ttl`, once a key has gone quiet.
    TimeToLive,
    /// The end of its time window, or of its join's interval.
    Window,
}

/// How many subtasks an operator gets.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scaling {
    /// The job's parallelism, unless it is given its own.
    Default,
    /// That of its first upstream, unless it is given its own. A timestamp assigner is like this.
    Inherited,
    /// Exactly one, as for `window_all`.
    NonParallel,
}

/// What an operator has to do with watermarks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TimeUse {
    /// It passes them on.
    None,
    /// It makes them from its records: an assigner, or a source with event time.
    MakesWatermarks {
        /// How many milliseconds ahead of the clock they can be.
        max_ahead: i64,
    },
    /// It runs a function that can set timers, which may or may not be in event time.
    Timers,
    /// It needs them to produce output, as an event-time window does.
    EventTime,
}

/// What an operator can emit beside its main output.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ExtraOutputs {
    /// Nothing.
    None,
    /// Side outputs, such as a window's late records.
    Side,
    /// The records that it rejects.
    Errors(OnError),
}

/// What becomes of a rejected record.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OnError {
    /// The job fails.
    Fail,
    /// It is counted, and goes to the output for errors if that is read.
    Skip,
}

/// An operator's place in the flow of records.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    /// It brings records into the job.
    Source,
    /// It reads streams and makes others.
    Transform,
    /// It takes records out of the job.
    Sink,
}

impl Role {
    /// What Flink calls an operator of this role.
    pub fn label(self, name: &str) -> String {
        match self {
            Self::Source => format!("Source: {name}"),
            Self::Transform => name.to_owned(),
            Self::Sink => format!("{name}: Writer"),
        }
    }
}

/// Which neighbours an operator may share a chain with.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Chaining {
    /// Those on both sides.
    Default,
    /// Only those downstream.
    StartNewChain,
    /// None.
    Disabled,
    /// Those on both sides, and the one upstream even if chaining is off for the job. Only a setting
    /// gives this, and Flink has nothing like it.
    Join,
}
