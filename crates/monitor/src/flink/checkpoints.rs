//! A Flink job's checkpoints.

use super::answers::{self, Answers, Vertex, VertexCheckpoint};
use super::metrics::Metrics;
use crate::facts::{
    Checkpoint, CheckpointKind, CheckpointSettings, CheckpointStatus, Checkpoints,
    OperatorCheckpoint, SubtaskCheckpoint,
};

pub(super) fn all(answers: &Answers) -> Checkpoints {
    // Flink writes a job without periodic checkpoints as one with an endless interval.
    let config = answers.checkpoint_config.as_ref().filter(|it| it.interval < i64::MAX as u64);
    Checkpoints {
        settings: config.map(|it| CheckpointSettings {
            interval_ms: it.interval,
            timeout_ms: it.timeout,
            min_pause_ms: it.min_pause,
        }),
        counts: answers.checkpoints.counts,
        recent: answers.checkpoints.history.iter().map(|it| checkpoint(answers, it)).collect(),
        ..Checkpoints::default()
    }
}

fn checkpoint(answers: &Answers, entry: &answers::Checkpoint) -> Checkpoint {
    // Flink's own duration ends at the last answer, which is not the end of one that lacks answers.
    let duration_ms = match entry.status {
        CheckpointStatus::Completed => entry.end_to_end_duration,
        _ => entry
            .failure_timestamp
            .unwrap_or(answers.job.now)
            .saturating_sub(entry.trigger_timestamp),
    };
    let mut subtasks = Vec::new();
    for (vertex, metrics) in answers.job.vertices.iter().zip(&answers.metrics) {
        match answers.checkpoint_parts.get(&(entry.id, vertex.id.clone())) {
            Some(part) if part.subtasks.is_empty() => {
                subtasks.extend(estimated(vertex, part, metrics))
            }
            Some(part) => {
                subtasks.extend(part.subtasks.iter().filter_map(|it| reported(vertex, it)))
            }
            None => {}
        }
    }
    Checkpoint {
        id: entry.id,
        kind: if entry.is_savepoint {
            CheckpointKind::Savepoint
        } else {
            CheckpointKind::Checkpoint
        },
        status: entry.status,
        cause: entry.failure_message.clone(),
        trigger_time_ms: entry.trigger_timestamp,
        duration_ms: duration_ms.max(0) as u64,
        bytes: entry.state_size,
        written_bytes: entry.checkpointed_size.unwrap_or(entry.state_size),
        path: entry.external_path.clone(),
        subtasks,
    }
}

fn nanos(millis: i64) -> u64 {
    millis.clamp(0, i32::MAX.into()) as u64 * 1_000_000
}

fn reported(vertex: &Vertex, subtask: &answers::SubtaskCheckpoint) -> Option<SubtaskCheckpoint> {
    let phases = subtask.checkpoint.as_ref()?;
    Some(SubtaskCheckpoint {
        task: vertex.name.clone(),
        subtask: subtask.index,
        start_delay_nanos: nanos(subtask.start_delay),
        alignment_nanos: nanos(subtask.alignment.duration),
        operators: vec![OperatorCheckpoint {
            sync_nanos: nanos(phases.sync),
            async_nanos: nanos(phases.r#async),
            bytes: subtask.state_size,
            written_bytes: subtask.checkpointed_size.unwrap_or(subtask.state_size),
            ..OperatorCheckpoint::default()
        }],
    })
}

/// Where only a vertex's sum is known, its metrics tell how long barriers took, and the rest was its snapshot.
fn estimated(vertex: &Vertex, sum: &VertexCheckpoint, metrics: &Metrics) -> Vec<SubtaskCheckpoint> {
    let (answered, whole) =
        (sum.num_acknowledged_subtasks.min(vertex.width()), nanos(sum.end_to_end_duration));
    let waits = |subtask| {
        let read = |name| metrics.of(subtask).count(name).unwrap_or(0);
        let start_delay = read("checkpointStartDelayNanos").min(whole);
        (start_delay, read("checkpointAlignmentTime").min(whole - start_delay))
    };
    let longest = (0..vertex.width()).map(waits).map(|(start, alignment)| start + alignment).max();
    let snapshot = OperatorCheckpoint {
        async_nanos: whole - longest.unwrap_or(0),
        bytes: sum.state_size / answered.max(1) as u64,
        written_bytes: sum.checkpointed_size.unwrap_or(sum.state_size) / answered.max(1) as u64,
        ..OperatorCheckpoint::default()
    };
    let part = |subtask| {
        let (start_delay_nanos, alignment_nanos) = waits(subtask);
        let operators = vec![snapshot.clone()];
        SubtaskCheckpoint {
            task: vertex.name.clone(),
            subtask,
            start_delay_nanos,
            alignment_nanos,
            operators,
        }
    };
    (0..answered).map(part).collect()
}
