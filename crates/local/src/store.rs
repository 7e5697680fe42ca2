//! Writes the parts of a snapshot as subtasks deliver them.

use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use chainring_chain::Fallible;
use chainring_chain::state::{CHECKED_BYTES, Encoded, Snapshot as OperatorSnapshot, Unfit};
use chainring_checkpoint::{Pending, Snapshot};
use chainring_plan::{Plan, PlannedOperator, Role};
use chainring_status::facts::{OperatorCheckpoint, SubtaskCheckpoint};

use crate::Error;
use crate::deployment::SubtaskId;
use crate::handover::Handover;
use chainring_chain::Acknowledgement;

/// A snapshot that is complete.
#[derive(Default)]
pub(crate) struct Stored {
    /// None if nobody wanted it kept.
    pub snapshot: Option<Snapshot>,
    /// The folder of the savepoint that was asked for, or why there is none.
    pub savepoint: Option<Result<PathBuf, Error>>,
    pub subtasks: Vec<SubtaskCheckpoint>,
    /// Empty unless it is for a re-plan.
    pub handover: Handover,
}

/// How closely a snapshot looks for state that would not come back from it as it is.
#[derive(Clone, Copy)]
pub(crate) struct Checks {
    /// How much of each subtask's keyed state is checked in full, before samples take over.
    keyed_bytes: usize,
    /// Whether only the sinks' commits will ever be used again.
    only_commits_matter: bool,
}

impl Checks {
    /// For a snapshot that may soon be the only copy of the state.
    pub const ALL: Self = Self { keyed_bytes: usize::MAX, only_commits_matter: false };
    pub const PERIODIC: Self = Self { keyed_bytes: CHECKED_BYTES, ..Self::ALL };
    /// For the checkpoint that records the end of the input. Its output is right whatever the state
    /// is like, so state that is unfit is left out.
    pub const FINISHED: Self = Self { only_commits_matter: true, ..Self::PERIODIC };

    fn refuse(self, operator: &PlannedOperator, unfit: &Unfit) -> Result<(), Error> {
        if self.only_commits_matter && operator.declared.role() != Role::Sink {
            return Ok(());
        }
        let (name, file, line) =
            (&operator.name, operator.declared.at.file(), operator.declared.at.line());
        Err(Error::Unfit(format!("operator `{name}` ({file}:{line}): {unfit}")))
    }
}

pub(crate) fn write_enumerator(
    pending: &mut Pending,
    source: &PlannedOperator,
    state: &Encoded,
    checks: Checks,
) -> Result<(), Error> {
    match state {
        Ok(bytes) => Ok(pending.write_enumerator(source.index, bytes)?),
        Err(unfit) => checks.refuse(source, unfit),
    }
}

/// Writes one subtask's part, and says what each operator had in it. It gives up if `abandoned`.
pub(crate) fn write_part(
    pending: &mut Pending,
    plan: &Plan,
    (id, part): (SubtaskId, Acknowledgement),
    checks: Checks,
    triggered: Duration,
    abandoned: &AtomicBool,
) -> Result<SubtaskCheckpoint, Error> {
    let (task, subtask) = (&plan.tasks[id.task], id.index);
    let mut operators = Vec::new();
    for (operator, snapshot) in task.operators.iter().zip(part.snapshots) {
        let (operator, started) = (plan.operator(*operator), Instant::now());
        let sync_nanos = snapshot.pause.as_nanos() as u64;
        let bytes =
            write_state(pending, operator.index, subtask as u32, snapshot, checks, abandoned)
                .or_else(|cause| match cause.downcast_ref() {
                    Some(unfit) => checks.refuse(operator, unfit).map(|()| 0),
                    None => Err(Error::Checkpoint(format!("`{}`: {cause}", operator.name))),
                })?;
        operators.push(OperatorCheckpoint {
            id: Some(operator.id.text.clone()),
            name: Some(operator.name.clone()),
            sync_nanos,
            async_nanos: started.elapsed().as_nanos() as u64,
            bytes: bytes as u64,
        });
    }
    Ok(SubtaskCheckpoint {
        task: task.name.clone(),
        subtask,
        start_delay_nanos: part.first_barrier.saturating_sub(triggered).as_nanos() as u64,
        alignment_nanos: (part.last_barrier - part.first_barrier).as_nanos() as u64,
        operators,
    })
}

fn write_state(
    pending: &mut Pending,
    operator: usize,
    subtask: u32,
    mut snapshot: OperatorSnapshot,
    checks: Checks,
    abandoned: &AtomicBool,
) -> Fallible<usize> {
    let mut bytes = 0;
    snapshot.write_keyed(checks.keyed_bytes, &mut |block| {
        if abandoned.load(Ordering::Relaxed) {
            return Err("it was abandoned".into());
        }
        bytes += block.bytes.len();
        Ok(pending.write_block(operator, subtask, &block)?)
    })?;
    for item in &snapshot.items {
        bytes += item.len();
        pending.write_item(operator, subtask, item)?;
    }
    for batch in &snapshot.in_flight {
        bytes += batch.len();
        pending.write_in_flight(operator, subtask, batch)?;
    }
    if let Some(value) = &snapshot.broadcast {
        bytes += value.len();
        pending.write_broadcast(operator, subtask, value)?;
    }
    Ok(bytes)
}
