//! Which checkpoint is too slow, and where its time went.

use crate::Picture;
use crate::doctor::greatest;
use crate::facts::{
    Checkpoint, CheckpointKind, CheckpointSettings, CheckpointStatus, OperatorCheckpoint,
    SubtaskCheckpoint,
};
use crate::picture::Task;

/// A checkpoint that takes less is never slow, however short the interval.
const QUICK_MS: u64 = 500;
/// One that is still running is given this long, so that a single hiccup is no finding.
const OVERDUE_MS: u64 = 5000;
/// Storage writes at least this many bytes a second. A snapshot that is slower is not slow for its size.
pub(super) const SLOWEST_STORAGE: f64 = 1e6;

/// Where most of a checkpoint's time went.
pub(super) enum Delay<'a> {
    /// Into one part of a subtask's snapshot.
    Snapshot(&'a SubtaskCheckpoint, &'a OperatorCheckpoint),
    /// Into waiting for the barrier to get through to this subtask.
    Barrier(&'a SubtaskCheckpoint),
    /// Into waiting for this task, which has not answered.
    Missing(&'a Task),
    /// Into none of the subtasks.
    Storage,
}

/// Whether a task is busy mostly with its snapshots. Then those are reported, and not its load.
pub(in crate::doctor) fn keep_busy(picture: &Picture, task: &Task) -> bool {
    let (Some(settings), Some(last)) = (picture.checkpoints.settings, settled(picture).next())
    else {
        return false;
    };
    let period_ms = settings.interval_ms.max(last.duration_ms + settings.min_pause_ms);
    last.subtasks.iter().filter(|it| it.task == task.name).any(|subtask| {
        let stopped_ms =
            subtask.operators.iter().map(|part| part.sync_nanos).sum::<u64>() / 1_000_000;
        stopped_ms >= QUICK_MS.max(period_ms / 2)
    })
}

/// The job's own checkpoints, newest first. Savepoints are allowed their time.
fn periodic(picture: &Picture) -> impl Iterator<Item = &Checkpoint> {
    picture.checkpoints.recent.iter().filter(|it| it.kind == CheckpointKind::Checkpoint)
}

fn settled(picture: &Picture) -> impl Iterator<Item = &Checkpoint> {
    periodic(picture).filter(|it| it.status != CheckpointStatus::InProgress)
}

/// The checkpoint to report: the last if it and the one before went badly, or else one that is overdue.
pub(super) fn troubled(
    picture: &Picture,
    settings: CheckpointSettings,
    backpressured: bool,
) -> Option<&Checkpoint> {
    let CheckpointSettings { interval_ms, timeout_ms, .. } = settings;
    let is_bad = |checkpoint: &Checkpoint| {
        let allowed_ms = match delay(picture, checkpoint) {
            Delay::Snapshot(_, part) if stall_ms(part) >= QUICK_MS.max(interval_ms / 5) => 0,
            // Backpressure has its own finding, so allow such a checkpoint its whole interval.
            Delay::Barrier(_) if backpressured => interval_ms,
            _ => interval_ms / 2,
        };
        checkpoint.status == CheckpointStatus::Failed
            || checkpoint.duration_ms >= QUICK_MS.max(allowed_ms.min(timeout_ms / 2))
    };
    let mut settled = settled(picture);
    let (last, before) = (settled.next(), settled.next());
    // Ignore a single quick failure: that checkpoint was triggered before the tasks were running.
    let last =
        last.filter(|last| is_bad(last) && before.map_or(last.duration_ms >= QUICK_MS, is_bad));
    last.or_else(|| {
        let overdue_ms = OVERDUE_MS.max(interval_ms.min(timeout_ms / 2));
        periodic(picture)
            .find(|it| it.status == CheckpointStatus::InProgress && it.duration_ms >= overdue_ms)
    })
}

/// The time of a snapshot that stops records, or that the bytes it wrote do not explain.
fn stall_ms(part: &OperatorCheckpoint) -> u64 {
    let writing_nanos = (part.written_bytes as f64 / SLOWEST_STORAGE * 1e9) as u64;
    (part.sync_nanos + part.async_nanos.saturating_sub(writing_nanos)) / 1_000_000
}

pub(super) fn delay<'a>(picture: &'a Picture, checkpoint: &'a Checkpoint) -> Delay<'a> {
    let whole_nanos = checkpoint.duration_ms as f64 * 1e6;
    let own = |part: &OperatorCheckpoint| (part.sync_nanos + part.async_nanos) as f64;
    let transit =
        |subtask: &SubtaskCheckpoint| (subtask.start_delay_nanos + subtask.alignment_nanos) as f64;
    let parts =
        checkpoint.subtasks.iter().flat_map(|it| it.operators.iter().map(move |part| (it, part)));
    let missing = picture.tasks.iter().find(|task| {
        let running = task.subtasks.iter().filter(|it| !it.finished).count();
        checkpoint.subtasks.iter().filter(|it| it.task == task.name).count() < running
    });
    let is_unfinished =
        checkpoint.status != CheckpointStatus::Completed && checkpoint.duration_ms >= QUICK_MS;
    // A slow snapshot also delays the barriers after it, so it is looked for first.
    if let Some((subtask, part)) = greatest(parts, |(_, part)| own(part))
        && own(part) > whole_nanos / 3.0
        && checkpoint.duration_ms >= QUICK_MS
    {
        Delay::Snapshot(subtask, part)
    } else if let Some(task) = missing.filter(|_| is_unfinished) {
        Delay::Missing(task)
    } else if let Some(subtask) = greatest(&checkpoint.subtasks, |it| transit(it))
        && transit(subtask) > whole_nanos / 3.0
        && checkpoint.duration_ms >= QUICK_MS
    {
        Delay::Barrier(subtask)
    } else {
        Delay::Storage
    }
}
