//! The record of recent checkpoints.

use std::path::Path;

use chainring_checkpoint::{Kind, Snapshot};
use chainring_status::facts::{
    Checkpoint, CheckpointKind, CheckpointStatus, Checkpoints, Restored, Savepoint,
    SubtaskCheckpoint,
};

use super::{HISTORY, Status};
use crate::wall_millis;

impl Status {
    pub fn begin_checkpoint(&self, id: u64, is_savepoint: bool) {
        let kind =
            if is_savepoint { CheckpointKind::Savepoint } else { CheckpointKind::Checkpoint };
        let begun =
            Checkpoint { id, kind, trigger_time_ms: wall_millis(), ..Checkpoint::default() };
        let checkpoints = &mut self.facts.lock().checkpoints;
        checkpoints.counts.in_progress += 1;
        checkpoints.recent.insert(0, begun);
        checkpoints.recent.truncate(HISTORY);
    }

    pub fn complete_checkpoint(
        &self,
        id: u64,
        snapshot: Option<&Snapshot>,
        subtasks: Vec<SubtaskCheckpoint>,
    ) {
        let checkpoints = &mut self.facts.lock().checkpoints;
        let Some(checkpoint) = settle(checkpoints, id, CheckpointStatus::Completed) else { return };
        let operators = snapshot.iter().flat_map(|snapshot| &snapshot.metadata().operators);
        checkpoint.bytes = operators.map(|operator| operator.size().bytes).sum();
        let parts = subtasks.iter().flat_map(|subtask| &subtask.operators);
        checkpoint.written_bytes = parts.map(|part| part.written_bytes).sum();
        checkpoint.path = snapshot.and_then(path_of);
        checkpoint.subtasks = subtasks;
        if checkpoint.kind == CheckpointKind::Checkpoint {
            checkpoints.last_completed_time_ms = Some(wall_millis());
        }
        checkpoints.counts.completed += 1;
    }

    pub fn fail_checkpoint(&self, id: u64, cause: &str) {
        let checkpoints = &mut self.facts.lock().checkpoints;
        let Some(checkpoint) = settle(checkpoints, id, CheckpointStatus::Failed) else { return };
        checkpoint.cause = Some(cause.to_owned());
        checkpoints.counts.failed += 1;
    }

    /// Counts one that has failed before it got an id.
    pub fn fail_unbegun_checkpoint(&self, is_savepoint: bool, cause: &str) {
        self.begin_checkpoint(0, is_savepoint);
        self.fail_checkpoint(0, cause);
    }

    pub fn note_savepoint(&self, folder: &Path) {
        let savepoint = Savepoint { time_ms: wall_millis(), path: folder.display().to_string() };
        self.facts.lock().checkpoints.last_savepoint = Some(savepoint);
    }

    pub fn note_restore(&self, snapshot: &Snapshot) {
        let header = &snapshot.metadata().header;
        let kind = match header.kind {
            Kind::Checkpoint => CheckpointKind::Checkpoint,
            Kind::Savepoint | Kind::Stop => CheckpointKind::Savepoint,
        };
        let path = path_of(snapshot).unwrap_or_else(|| "memory".to_owned());
        let checkpoints = &mut self.facts.lock().checkpoints;
        checkpoints.counts.restored += 1;
        checkpoints.restored = Some(Restored { id: header.id, kind, time_ms: wall_millis(), path });
    }
}

fn path_of(snapshot: &Snapshot) -> Option<String> {
    snapshot.folder().map(|folder| folder.display().to_string())
}

/// The checkpoint `id`, unless it was settled before.
fn settle(all: &mut Checkpoints, id: u64, status: CheckpointStatus) -> Option<&mut Checkpoint> {
    let newest = all.recent.first_mut().filter(|newest| newest.id == id)?;
    let checkpoint = (newest.status == CheckpointStatus::InProgress).then_some(newest)?;
    update_duration(checkpoint);
    checkpoint.status = status;
    all.counts.in_progress -= 1;
    Some(checkpoint)
}

pub(super) fn update_duration(checkpoint: &mut Checkpoint) {
    if checkpoint.status == CheckpointStatus::InProgress {
        checkpoint.duration_ms = (wall_millis() - checkpoint.trigger_time_ms).max(0) as u64;
    }
}
