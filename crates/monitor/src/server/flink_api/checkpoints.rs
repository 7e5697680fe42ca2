//! Checkpoint statistics. Checkpoints are aligned and full, so Flink's figures for other kinds are 0.

use axum::Json;
use chainring_plan::keys;
use serde_json::{Value, json};

use super::control::file_uri;
use super::{Addressed, mean, merged, percentile, setting};
use crate::Picture;
use crate::facts::{
    Checkpoint, CheckpointKind, CheckpointStatus, OperatorCheckpoint, SubtaskCheckpoint,
};
use crate::picture::Task;
use crate::server::refusal::{Answer, Refusal};

pub(super) async fn config(picture: Addressed) -> Answer {
    let settings = picture.checkpoints.settings;
    let settings =
        settings.ok_or_else(|| Refusal::not_found("Checkpointing is not enabled for this job."))?;
    Ok(Json(json!({
        "mode": "exactly_once",
        "interval": settings.interval_ms,
        "timeout": settings.timeout_ms,
        "min_pause": settings.min_pause_ms,
        "max_concurrent": 1,
        "externalization": { "enabled": true, "delete_on_cancellation": false },
        "state_backend": "HashMapStateBackend",
        "checkpoint_storage": "FileSystemCheckpointStorage",
        "unaligned_checkpoints": false,
        "tolerable_failed_checkpoints": setting(&picture, keys::TOLERABLE_FAILED_CHECKPOINTS.name).unwrap_or(0),
        "aligned_checkpoint_timeout": 0,
        "checkpoints_after_tasks_finish": true,
        "state_changelog_enabled": false,
        "changelog_periodic_materialization_interval": 0,
        "changelog_storage": "none",
    })))
}

pub(super) async fn statistics(picture: Addressed) -> Json<Value> {
    let (counts, recent) = (picture.checkpoints.counts, &picture.checkpoints.recent);
    let completed = || recent.iter().filter(|it| it.status == CheckpointStatus::Completed);
    let over_completed = |value: fn(&Checkpoint) -> u64| spread(completed().map(value).collect());
    let entry = |checkpoint| entry(&picture, checkpoint);
    let restored = picture.checkpoints.restored.as_ref().map(|restored| {
        json!({
            "id": restored.id,
            "restore_timestamp": restored.time_ms,
            "is_savepoint": restored.kind == CheckpointKind::Savepoint,
            "external_path": file_uri(&restored.path),
        })
    });
    Json(json!({
        "counts": merged(json!(counts), json!({ "total": counts.total() })),
        "summary": {
            "checkpointed_size": over_completed(|it| it.written_bytes),
            "state_size": over_completed(|it| it.bytes),
            "end_to_end_duration": over_completed(|it| it.duration_ms),
            "alignment_buffered": over_completed(|_| 0),
            "processed_data": over_completed(|_| 0),
            "persisted_data": over_completed(|_| 0),
        },
        "latest": {
            "completed": completed().find(|it| it.kind == CheckpointKind::Checkpoint).map(entry),
            "savepoint": completed().find(|it| it.kind == CheckpointKind::Savepoint).map(entry),
            "failed": recent.iter().find(|it| it.status == CheckpointStatus::Failed).map(entry),
            "restored": restored,
        },
        "history": recent.iter().map(entry).collect::<Value>(),
    }))
}

pub(super) async fn details(picture: Addressed) -> Answer {
    let checkpoint = find(&picture)?;
    let mut details = entry(&picture, checkpoint);
    details["tasks"] =
        picture.tasks.iter().map(|task| (&task.id, task_entry(checkpoint, task))).collect();
    Ok(Json(details))
}

pub(super) async fn subtasks(picture: Addressed) -> Answer {
    let (checkpoint, task) = (find(&picture)?, picture.vertex()?);
    let subtask = |index| match subtasks_of(checkpoint, task).find(|it| it.subtask == index) {
        None => json!({ "index": index, "status": "pending_or_failed" }),
        Some(subtask) => json!({
            "index": index,
            "status": "completed",
            "ack_timestamp": checkpoint.trigger_time_ms.saturating_add_unsigned(duration_ms(subtask)),
            "end_to_end_duration": duration_ms(subtask),
            "checkpointed_size": sum(subtask, |it| it.written_bytes),
            "state_size": sum(subtask, |it| it.bytes),
            "checkpoint": {
                "sync": sum(subtask, |it| it.sync_nanos) / 1_000_000,
                "async": sum(subtask, |it| it.async_nanos) / 1_000_000,
            },
            "alignment": { "buffered": 0, "processed": 0, "persisted": 0, "duration": subtask.alignment_nanos / 1_000_000 },
            "start_delay": subtask.start_delay_nanos / 1_000_000,
            "unaligned_checkpoint": false,
            "aborted": false,
        }),
    };
    let subtasks: Value = (0..task.parallelism).map(subtask).collect();
    Ok(Json(merged(task_entry(checkpoint, task), json!({ "subtasks": subtasks }))))
}

fn find(picture: &Addressed) -> Result<&Checkpoint, Refusal> {
    let id = picture.parameter("checkpoint");
    let checkpoint = picture.checkpoints.recent.iter().find(|it| id.parse() == Ok(it.id));
    checkpoint.ok_or_else(|| {
        Refusal::not_found(format!("Could not find checkpointing statistics for checkpoint {id}."))
    })
}

fn entry(picture: &Picture, checkpoint: &Checkpoint) -> Value {
    let is_savepoint = checkpoint.kind == CheckpointKind::Savepoint;
    let subtasks = picture.tasks.iter().map(|task| task.parallelism).sum();
    let own = json!({
        "is_savepoint": is_savepoint,
        "savepointFormat": is_savepoint.then_some("NATIVE"),
        "checkpoint_type": if is_savepoint { "SAVEPOINT" } else { "CHECKPOINT" },
        "trigger_timestamp": checkpoint.trigger_time_ms,
        "tasks": {},
    });
    let outcome = match checkpoint.status {
        CheckpointStatus::InProgress => json!({ "className": "in_progress" }),
        CheckpointStatus::Completed => json!({
            "className": "completed",
            "external_path": checkpoint.path.as_deref().map(file_uri),
            "discarded": checkpoint.path.as_ref().is_none_or(|path| !std::path::Path::new(path).exists()),
        }),
        CheckpointStatus::Failed => json!({
            "className": "failed", "failure_timestamp": checkpoint.end_time_ms(), "failure_message": checkpoint.cause,
        }),
    };
    let figures = figures(
        checkpoint,
        (checkpoint.written_bytes, checkpoint.bytes),
        checkpoint.duration_ms,
        (checkpoint.subtasks.len(), subtasks),
    );
    merged(merged(figures, own), outcome)
}

fn task_entry(checkpoint: &Checkpoint, task: &Task) -> Value {
    let subtasks = || subtasks_of(checkpoint, task);
    let total = |size| subtasks().map(|subtask| sum(subtask, size)).sum();
    figures(
        checkpoint,
        (total(|it| it.written_bytes), total(|it| it.bytes)),
        subtasks().map(duration_ms).max().unwrap_or(0),
        (subtasks().count(), task.parallelism),
    )
}

/// The figures that a whole checkpoint and a task's part of it have in common.
fn figures(
    checkpoint: &Checkpoint,
    (written_bytes, bytes): (u64, u64),
    duration_ms: u64,
    (done, of): (usize, usize),
) -> Value {
    json!({
        "id": checkpoint.id,
        "status": checkpoint.status,
        "latest_ack_timestamp": checkpoint.trigger_time_ms.saturating_add_unsigned(duration_ms),
        "checkpointed_size": written_bytes,
        "state_size": bytes,
        "end_to_end_duration": duration_ms,
        "alignment_buffered": 0,
        "processed_data": 0,
        "persisted_data": 0,
        "num_subtasks": of.max(done),
        "num_acknowledged_subtasks": done,
    })
}

fn subtasks_of<'a>(
    checkpoint: &'a Checkpoint,
    task: &'a Task,
) -> impl Iterator<Item = &'a SubtaskCheckpoint> {
    checkpoint.subtasks.iter().filter(|subtask| subtask.task == task.name)
}

fn sum(subtask: &SubtaskCheckpoint, value: fn(&OperatorCheckpoint) -> u64) -> u64 {
    subtask.operators.iter().map(value).sum()
}

fn duration_ms(subtask: &SubtaskCheckpoint) -> u64 {
    (subtask.start_delay_nanos
        + subtask.alignment_nanos
        + sum(subtask, |it| it.sync_nanos + it.async_nanos))
        / 1_000_000
}

fn spread(mut values: Vec<u64>) -> Value {
    values.sort_unstable();
    let points = [("p50", 50.0), ("p90", 90.0), ("p95", 95.0), ("p99", 99.0), ("p999", 99.9)];
    let points = points
        .into_iter()
        .map(|(name, percent)| (name, percentile(&values, percent) as f64))
        .collect();
    merged(
        points,
        json!({ "min": percentile(&values, 0.0), "max": percentile(&values, 100.0), "avg": mean(&values) }),
    )
}
