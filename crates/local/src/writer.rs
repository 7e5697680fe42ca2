//! Writes a snapshot from the parts that subtasks deliver.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use chainring_chain::state::{
    CHECKED_BYTES, Encoded, Snapshot as OperatorSnapshot, Unfit, WriteOptions,
};
use chainring_chain::{
    Acknowledgement, BoxError, Failure, Fallible, Permanent, catch_panic, notice,
};
use chainring_checkpoint::{Pending, Snapshot, Storage};
use chainring_plan::{PlannedOperator, RestartStrategy, Role, keys};
use chainring_status::facts::{OperatorCheckpoint, SubtaskCheckpoint};

use crate::coordinator::{Goal, Savepoint, SnapshotSpec};
use crate::deployment::{Deployment, Notification, SubtaskId};
use crate::handover::Handover;
use crate::program::stored_operators;
use crate::recovery::Recovery;
use crate::{CORES, Error, Mode};

/// Writes one snapshot. It is passive: whoever runs it gives it each [`WriteOrder`] in turn.
pub(crate) struct SnapshotWriter {
    pub id: u64,
    /// Once this is set, it gives up as soon as it can.
    pub abandoned: Arc<AtomicBool>,
    deployment: Arc<Deployment>,
    storage: Arc<dyn Storage>,
    /// None if nobody wants the snapshot kept, or after the first error.
    pending: Option<Pending>,
    error: Option<Error>,
    target: Target,
    checks: Checks,
    /// Whether values are handed over to the next generation.
    hands_over: bool,
    triggered: Duration,
    /// The longest that a subtask has stood still, and the time spent here.
    pause: Duration,
    writing: Duration,
    stored: Stored,
}

pub(crate) enum WriteOrder {
    Add(SubtaskId, Acknowledgement),
    /// The outcome comes as [`Notification::Stored`].
    Complete {
        is_retaken: bool,
    },
}

enum Target {
    Checkpoint,
    Savepoint,
    /// A checkpoint, to be copied as a savepoint under this directory.
    Both(PathBuf),
}

/// A snapshot that is complete.
#[derive(Default)]
pub(crate) struct Stored {
    /// None if nobody wanted it kept.
    pub snapshot: Option<Snapshot>,
    pub savepoint: Savepoint,
    pub subtasks: Vec<SubtaskCheckpoint>,
    /// Empty unless it is for a re-plan.
    pub handover: Handover,
}

/// How closely a snapshot looks for state that would not come back from it as it is.
#[derive(Clone, Copy)]
struct Checks {
    /// How much of each subtask's keyed state is checked in full, before samples take over.
    keyed_bytes: usize,
    /// Whether only the sinks' commits will ever be used again.
    only_commits_matter: bool,
}

impl Checks {
    /// For a snapshot that may soon be the only copy of the state.
    const ALL: Self = Self { keyed_bytes: usize::MAX, only_commits_matter: false };
    const PERIODIC: Self = Self { keyed_bytes: CHECKED_BYTES, ..Self::ALL };
    /// For the checkpoint that records the end of the input. Its output is right whatever the state
    /// is like, so state that is unfit is left out.
    const FINISHED: Self = Self { only_commits_matter: true, ..Self::PERIODIC };

    fn refuse(self, operator: &PlannedOperator, unfit: &Unfit) -> Result<(), Error> {
        if self.only_commits_matter && operator.declared.role() != Role::Sink {
            return Ok(());
        }
        let (name, file, line) =
            (&operator.name, operator.declared.at.file(), operator.declared.at.line());
        Err(Error::Unfit(format!("operator `{name}` ({file}:{line}): {unfit}")))
    }
}

impl SnapshotWriter {
    /// Fails before any subtask is disturbed if storage cannot be written at all.
    pub fn begin(
        spec: &SnapshotSpec,
        deployment: Arc<Deployment>,
        recovery: &Recovery,
        enumerators: &BTreeMap<usize, Encoded>,
    ) -> Result<Self, Error> {
        let (header, storage) = (recovery.header(spec)?, recovery.storage.clone());
        let (id, job) = (header.id, stored_operators(&deployment.plan));
        let (mut pending, target) = match (&spec.goal, recovery.checkpointing) {
            (Goal::Checkpoint | Goal::Stop(None), false) => (None, Target::Checkpoint),
            (Goal::Savepoint(directory), _)
            | (Goal::Stop(Some(directory)) | Goal::Drain(Some(directory)), false) => {
                (Some(storage.begin_savepoint(directory, header, &job)?), Target::Savepoint)
            }
            // Output is about to be committed for it, so recovery must find it too.
            (Goal::Stop(Some(directory)) | Goal::Drain(Some(directory)), true) => {
                (Some(storage.begin(header, &job)?), Target::Both(directory.clone()))
            }
            _ => (Some(storage.begin(header, &job)?), Target::Checkpoint),
        };
        let is_job = deployment.mode == Mode::Job;
        let checks = match spec.goal {
            Goal::Checkpoint | Goal::Replan(_) if is_job => Checks::PERIODIC,
            Goal::Drain(None) => Checks::FINISHED,
            _ => Checks::ALL,
        };
        let abandoned = Arc::<AtomicBool>::default();
        if let Some(pending) = &mut pending {
            pending.abandon_at(abandoned.clone());
            for (source, state) in enumerators {
                match state {
                    Ok(bytes) => pending.write_enumerator(*source, bytes)?,
                    Err(unfit) => checks.refuse(deployment.plan.operator(*source), unfit)?,
                }
            }
        }
        Ok(Self {
            id,
            abandoned,
            storage,
            pending,
            error: None,
            target,
            checks,
            hands_over: is_job && matches!(spec.goal, Goal::Replan(_)),
            triggered: deployment.clock.now(),
            pause: Duration::ZERO,
            writing: Duration::ZERO,
            stored: Stored::default(),
            deployment,
        })
    }

    pub fn carry_out(&mut self, order: WriteOrder) {
        let (began, is_last) =
            (self.deployment.clock.now(), matches!(order, WriteOrder::Complete { .. }));
        let done = catch_panic(|| match (self.pending.take(), order) {
            (None, _) => Ok(()),
            (Some(pending), WriteOrder::Add(id, part)) => self.add(pending, id, part),
            (Some(pending), WriteOrder::Complete { is_retaken }) => {
                self.complete(pending, is_retaken)
            }
        });
        if let Err(error) = done.unwrap_or_else(|panic| Err(Error::Bug(panic.to_string()))) {
            self.error = Some(error);
        }
        self.writing += self.deployment.clock.now() - began;
        if is_last {
            let result = self.error.take().map_or(Ok(std::mem::take(&mut self.stored)), Err);
            self.deployment.notify(Notification::Stored(result, self.pause + self.writing));
        }
    }

    fn add(
        &mut self,
        mut pending: Pending,
        id: SubtaskId,
        mut part: Acknowledgement,
    ) -> Result<(), Error> {
        let Deployment { plan, clock, checkpointing, .. } = &*self.deployment;
        if self.hands_over {
            let strategy = plan.settings.get(&keys::RESTART_STRATEGY);
            let serves_restarts =
                *checkpointing || strategy.is_some_and(|it| it != RestartStrategy::None);
            self.stored.handover.take(plan, id, &mut part, serves_restarts);
        }
        self.pause = self.pause.max(part.snapshots.iter().map(|it| it.pause).sum());
        let (task, checks, mut operators) = (&plan.tasks[id.task], self.checks, Vec::new());
        for (operator, snapshot) in task.operators.iter().zip(part.snapshots) {
            let (operator, began, pause) = (plan.operator(*operator), clock.now(), snapshot.pause);
            let (index, subtask) = (operator.index, id.index as u32);
            let options = WriteOptions {
                checked_bytes: checks.keyed_bytes,
                threads: *CORES,
                abandoned: &self.abandoned,
            };
            let (bytes, written_bytes) =
                write_state(&mut pending, (index, subtask), snapshot, options).or_else(
                    |cause| match cause.downcast::<Unfit>() {
                        Ok(unfit) => checks.refuse(operator, &unfit).map(|()| (0, 0)),
                        Err(cause) => Err(failure_of(operator, cause)),
                    },
                )?;
            operators.push(OperatorCheckpoint {
                id: Some(operator.id.text.clone()),
                name: Some(operator.name.clone()),
                sync_nanos: pause.as_nanos() as u64,
                async_nanos: (clock.now() - began).as_nanos() as u64,
                bytes,
                written_bytes,
            });
        }
        self.stored.subtasks.push(SubtaskCheckpoint {
            task: task.name.clone(),
            subtask: id.index,
            start_delay_nanos: part.first_barrier.saturating_sub(self.triggered).as_nanos() as u64,
            alignment_nanos: (part.last_barrier - part.first_barrier).as_nanos() as u64,
            operators,
        });
        self.pending = Some(pending);
        Ok(())
    }

    fn complete(&mut self, pending: Pending, is_retaken: bool) -> Result<(), Error> {
        if self.abandoned.load(Ordering::SeqCst) {
            return Err(Error::Checkpoint("it was abandoned".into()));
        }
        let snapshot = pending.complete()?;
        if !matches!(self.target, Target::Savepoint)
            && let Err(error) = self.storage.discard_older()
            && !matches!(error, chainring_checkpoint::Error::Abandoned)
        {
            notice::warn_recurring(format_args!("an old checkpoint stays: {error}"));
        }
        let folder = |snapshot: &Snapshot| snapshot.folder().unwrap_or("".as_ref()).to_owned();
        self.stored.savepoint = match &self.target {
            Target::Savepoint => Some(Ok(folder(&snapshot))),
            Target::Both(directory) if !is_retaken => {
                let copy = self.storage.copy_as_savepoint(&snapshot, directory, &self.abandoned);
                Some(copy.map(|copy| folder(&copy)).map_err(Error::from))
            }
            _ => None,
        };
        self.stored.snapshot = Some(snapshot);
        Ok(())
    }
}

/// A fault of the spill folder is the operator's, as it would be on its own thread.
fn failure_of(operator: &PlannedOperator, cause: BoxError) -> Error {
    match cause.downcast::<chainring_checkpoint::Error>() {
        Ok(error) if matches!(*error, chainring_checkpoint::Error::Damaged { .. }) => {
            Error::Storage(*error)
        }
        Ok(error) => Error::Checkpoint(format!("`{}`: {error}", operator.name)),
        Err(cause) if cause.is::<Permanent>() => Failure::new(operator, cause).into(),
        Err(cause) => Error::Checkpoint(format!("`{}`: {cause}", operator.name)),
    }
}

/// Gives the size of the state, and how much of it had to be written.
fn write_state(
    pending: &mut Pending,
    (operator, subtask): (usize, u32),
    mut snapshot: OperatorSnapshot,
    options: WriteOptions<'_>,
) -> Fallible<(u64, u64)> {
    let (of_keys, written_of_keys) = match snapshot.write_keyed(options)? {
        Some(state) => (state.bytes(), pending.write_keyed(operator, subtask, &state)?),
        None => (0, 0),
    };
    let mut bytes = 0;
    for item in &snapshot.items {
        bytes += item.len();
        pending.write_item(operator, subtask, item)?;
    }
    for (header, records) in &snapshot.in_flight {
        bytes += header.len() + records.len();
        pending.write_in_flight(operator, subtask, &[header, &records[..]].concat())?;
    }
    if let Some(value) = &snapshot.broadcast {
        bytes += value.len();
        pending.write_broadcast(operator, subtask, value)?;
    }
    Ok((of_keys + bytes as u64, written_of_keys + bytes as u64))
}
