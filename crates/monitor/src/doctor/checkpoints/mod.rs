//! Checkpoints that take too long or fail, and whose part in them is at fault.

mod timing;

pub(super) use self::timing::keep_busy;
use self::timing::{Delay, SLOWEST_STORAGE, delay, troubled};
use super::cost::SlowestOperator;
use super::greatest;
use super::pressure::LimitingTask;
use super::wording::{finding, first_line, operator_names, sole_operator};
use crate::facts::{
    Checkpoint, CheckpointSettings, CheckpointStatus, OperatorCheckpoint, SubtaskCheckpoint,
};
use crate::figures::{bytes, millis, nanos};
use crate::picture::{Engine, Operator, Task};
use crate::{Finding, FindingKind::SlowCheckpoint, Picture};

pub(super) fn examine(picture: &Picture, limits: &[LimitingTask]) -> Option<Finding> {
    let settings = picture.checkpoints.settings?;
    let checkpoint = troubled(picture, settings, !limits.is_empty())?;
    let mut evidence = vec![outcome(checkpoint, settings)];
    let delay = delay(picture, checkpoint);
    let limit = limits.iter().find(|limit| match delay {
        Delay::Missing(task) => {
            limit.backpressured_tasks.iter().chain([&limit.task]).any(|it| it.id == task.id)
        }
        _ => true,
    });
    let (task, operator, fix) = match (delay, limit) {
        (Delay::Snapshot(subtask, part), _) => {
            let task = task_of(picture, subtask, Some(part))?;
            let named = picture.operators.iter().find(|it| part.id.as_ref() == Some(&it.id));
            let operator = named.or(sole_operator(picture, task));
            evidence.extend(snapshot_evidence(picture, task, operator, subtask, part));
            (task, operator, snapshot_fix(picture.engine, part))
        }
        (Delay::Barrier(_) | Delay::Missing(_), Some(limit)) => {
            evidence.push(format!(
                "Its barriers queue behind the records that wait for `{}`.",
                limit.task.name
            ));
            let slowest = SlowestOperator::find(picture, limit).map(|it| it.operator);
            let operator = slowest.or(sole_operator(picture, limit.task));
            (limit.task, operator, barrier_fix(picture.engine))
        }
        (Delay::Barrier(subtask), None) => {
            evidence.push(format!(
                "The first barrier took {} to reach subtask {}, and the last {} more.",
                nanos(subtask.start_delay_nanos as f64),
                subtask.subtask,
                nanos(subtask.alignment_nanos as f64),
            ));
            (task_of(picture, subtask, None)?, None, barrier_fix(picture.engine))
        }
        (Delay::Missing(task), None) => {
            evidence.push(format!(
                "`{}` is the first task that has not taken its snapshot.",
                task.name
            ));
            let fix = "Look there for a snapshot or a flush that hangs, and check the checkpoint storage.";
            (task, sole_operator(picture, task), fix.into())
        }
        (Delay::Storage, _) => {
            evidence.push("No subtask's snapshot accounts for that.".into());
            let size = |subtask: &&SubtaskCheckpoint| {
                subtask.operators.iter().map(|it| it.written_bytes as f64).sum()
            };
            let largest =
                greatest(&checkpoint.subtasks, size).and_then(|it| task_of(picture, it, None));
            let fix = "Check that `execution.checkpointing.dir` has room, can be written, and is fast enough.";
            (largest.or(picture.tasks.first())?, None, fix.into())
        }
    };
    Some(finding(SlowCheckpoint, task, operator, evidence, [fix]))
}

/// The task that holds a subtask's operators today, as the plan may have changed since the checkpoint.
fn task_of<'a>(
    picture: &'a Picture,
    subtask: &SubtaskCheckpoint,
    part: Option<&OperatorCheckpoint>,
) -> Option<&'a Task> {
    let id = part.or(subtask.operators.first()).and_then(|part| part.id.as_ref());
    match picture.operators.iter().find(|operator| Some(&operator.id) == id) {
        Some(operator) => picture.tasks.get(operator.task),
        None => picture.tasks.iter().find(|task| task.name == subtask.task),
    }
}

fn outcome(checkpoint: &Checkpoint, settings: CheckpointSettings) -> String {
    let took = millis(checkpoint.duration_ms as f64);
    let size = written(checkpoint.written_bytes, checkpoint.bytes);
    let outcome = match (checkpoint.status, &checkpoint.cause) {
        (CheckpointStatus::Completed, _) => format!("took {took} for {size}"),
        (CheckpointStatus::InProgress, _) => format!("has been running for {took}"),
        (CheckpointStatus::Failed, Some(cause)) => {
            format!("failed after {took} ({})", first_line(cause))
        }
        (CheckpointStatus::Failed, None) => format!("failed after {took}"),
    };
    format!(
        "Checkpoint {} {outcome}; one is due every {}.",
        checkpoint.id,
        millis(settings.interval_ms as f64)
    )
}

/// `12.0 MB`, or for an increment `12.0 MB (2.00 GB in all)`.
fn written(written_bytes: u64, full_bytes: u64) -> String {
    if is_increment(written_bytes, full_bytes) {
        format!("{} ({} in all)", bytes(written_bytes), bytes(full_bytes))
    } else {
        bytes(full_bytes)
    }
}

/// Whether it wrote clearly less than all. Even a full one has a few bytes that no subtask wrote.
fn is_increment(written_bytes: u64, full_bytes: u64) -> bool {
    (written_bytes as f64) < 0.9 * full_bytes as f64
}

fn snapshot_evidence(
    picture: &Picture,
    task: &Task,
    operator: Option<&Operator>,
    subtask: &SubtaskCheckpoint,
    part: &OperatorCheckpoint,
) -> impl Iterator<Item = String> {
    let mut spent = format!(
        "`{}` spent {} on a snapshot of {} in subtask {}",
        operator.map_or(&task.name, |it| &it.name),
        nanos((part.sync_nanos + part.async_nanos) as f64),
        written(part.written_bytes, part.bytes),
        subtask.subtask,
    );
    if part.sync_nanos > 0 {
        spent += &format!(", and stopped records for {} of it", nanos(part.sync_nanos as f64));
    }
    let unknown = operator
        .is_none()
        .then(|| format!("Flink cannot show which of {} it was.", operator_names(picture, task)));
    [spent + "."].into_iter().chain(unknown)
}

fn snapshot_fix(engine: Engine, part: &OperatorCheckpoint) -> String {
    let is_large = part.written_bytes as f64 / SLOWEST_STORAGE * 1e9
        >= (part.sync_nanos + part.async_nanos) as f64;
    let advice = match (engine, is_large) {
        (Engine::Chainring, true) => {
            "A checkpoint writes what has changed, so change less: put what grows large in a \
             `ListState` or a `MapState`, which are written page by page, and aggregate instead of \
             keeping records. Or use faster checkpoint storage."
        }
        (Engine::Chainring, false) => {
            "It wrote too little to explain that: look for a slow flush, commit or `Serialize` in the \
             operator, or for slow checkpoint storage."
        }
        (Engine::Flink, true) if is_increment(part.written_bytes, part.bytes) => {
            "It already writes only its changes: change less state, or use faster checkpoint storage."
        }
        (Engine::Flink, true) => {
            "Keep less state (`StateTtlConfig`), or write only its changes, with RocksDB and \
             `execution.checkpointing.incremental: true`."
        }
        (Engine::Flink, false) => {
            "It wrote too little to explain that: look for slow work in `snapshotState`, in a sink's \
             `flush` or `prepareCommit`, or in the checkpoint storage."
        }
    };
    format!(
        "{advice} Until then, `execution.checkpointing.min-pause` leaves the job time between checkpoints."
    )
}

fn barrier_fix(engine: Engine) -> String {
    let shortcut = match engine {
        Engine::Chainring => "`-D chainring.exchange.batches=2` shortens the queues",
        Engine::Flink => {
            "`env.getCheckpointConfig().enableUnalignedCheckpoints()` lets barriers overtake"
        }
    };
    format!("Relieve the backpressure at this task. Until then, {shortcut}.")
}
