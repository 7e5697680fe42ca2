//! Follows backpressure to the tasks that cause it.

use std::collections::BTreeSet;

use super::wording::list;
use super::{backlog, greatest};
use crate::Picture;
use crate::figures::{count, millis, percent};
use crate::picture::{Operator, Task, TaskFigures};

/// A subtask that is busy for this part of its time has nothing in reserve.
pub(super) const SATURATED: f64 = 0.9;
/// From this part of its time blocked, a subtask passes backpressure on.
const BLOCKED: f64 = 0.1;
/// A task that is blocked this much is held back, even if no task downstream is saturated.
const HELD_BACK: f64 = 0.5;

/// A source that lags the clock by more than this is replaying old data, so its lag is no symptom.
const LIVE_LAG_MS: i64 = 24 * 3_600_000;
/// Where there is no history, a lag of this much stands for falling behind.
const BEHIND_MS: i64 = 10_000;
/// How many moments show whether the lag grows.
const TREND_MOMENTS: std::ops::RangeInclusive<usize> = 4..=30;

/// A task that limits the job's throughput.
pub(super) struct LimitingTask<'a> {
    /// The task's index.
    pub index: usize,
    pub task: &'a Task,
    /// The index of its busiest subtask.
    pub subtask: usize,
    /// The tasks that wait for it, upstream first.
    pub backpressured_tasks: Vec<&'a Task>,
}

/// The tasks that limit the job, starting with those that backpressure the most others.
pub(super) fn limits(picture: &Picture) -> Vec<LimitingTask<'_>> {
    let mut backpressured_tasks = vec![Vec::new(); picture.tasks.len()];
    for (index, task) in picture.tasks.iter().enumerate() {
        let behind = blocked_behind(picture, index);
        if let Some(cause) = greatest(behind, |&it| peak(&picture.tasks[it], busy)) {
            backpressured_tasks[cause].push(task);
        }
    }
    let mut limits = Vec::new();
    for (index, (task, backpressured_tasks)) in
        picture.tasks.iter().zip(backpressured_tasks).enumerate()
    {
        let holds_back = backpressured_tasks.iter().any(|it| it.total.backpressured >= HELD_BACK);
        if let Some(subtask) = greatest(0..task.subtasks.len(), |&it| busy(&task.subtasks[it]))
            && (holds_back || busy(&task.subtasks[subtask]) >= SATURATED)
        {
            limits.push(LimitingTask { index, task, subtask, backpressured_tasks });
        }
    }
    limits.sort_by_key(|limit| std::cmp::Reverse(limit.backpressured_tasks.len()));
    limits
}

/// The tasks that are reachable from this one over backpressured exchanges.
fn blocked_behind(picture: &Picture, start: usize) -> BTreeSet<usize> {
    let (mut reached, mut pending) = (BTreeSet::new(), vec![start]);
    while let Some(index) = pending.pop() {
        if peak(&picture.tasks[index], |it| it.backpressured) < BLOCKED {
            continue;
        }
        // Flink does not tell which output blocks, so there all are suspects.
        let worst = picture.outputs_of(index).filter_map(|it| it.backpressured).fold(0.0, f64::max);
        for edge in picture.outputs_of(index) {
            if edge.backpressured.is_none_or(|it| it >= worst / 2.0) && reached.insert(edge.to_task)
            {
                pending.push(edge.to_task);
            }
        }
    }
    reached
}

/// The part of its time that a subtask works. Unknown counts as none, since it is no evidence.
pub(super) fn busy(subtask: &TaskFigures) -> f64 {
    subtask.busy.filter(|_| !subtask.finished).unwrap_or(0.0)
}

fn peak(task: &Task, figure: impl Fn(&TaskFigures) -> f64) -> f64 {
    task.subtasks.iter().map(figure).fold(0.0, f64::max)
}

impl<'a> LimitingTask<'a> {
    /// How busy its busiest subtask is.
    pub fn busy(&self) -> f64 {
        busy(&self.task.subtasks[self.subtask])
    }

    /// The operator that takes in the task's records.
    pub fn head(&self, picture: &'a Picture) -> &'a Operator {
        &picture.operators[self.task.operators[0]]
    }

    /// The records that each subtask takes in a second.
    pub fn rates(&self, picture: &Picture) -> Vec<f64> {
        self.head(picture).subtasks.iter().map(|it| it.records_in_per_s).collect()
    }

    /// Whether live data arrives faster than a source that it holds back can read.
    pub fn falls_behind(&self, picture: &Picture) -> bool {
        self.sources(picture)
            .any(|it| lag_grows(picture, it) || backlog::growth(picture, it).is_some())
    }

    /// Whether a source that it holds back shows a backlog, which is all that one instant can tell.
    pub fn has_backlog(&self, picture: &Picture) -> bool {
        self.sources(picture).map(|source| &picture.operators[source]).any(|source| {
            source.total.pending_records > Some(0) || live_lag(source) >= Some(BEHIND_MS)
        })
    }

    /// The sentences on whom it harms.
    pub fn harm(&self, picture: &Picture) -> impl Iterator<Item = String> {
        let backpressured_tasks = self.backpressured_tasks.iter().map(|task| {
            format!("`{}` ({})", task.name, percent(peak(task, |it| it.backpressured)))
        });
        let backpressured_tasks = (!self.backpressured_tasks.is_empty())
            .then(|| format!("It backpressures {}.", list(backpressured_tasks)));
        let lags = self.sources(picture).filter_map(|source| live_lag(&picture.operators[source]));
        let lag = lags.max().map(|lag| {
            let trend = if self.falls_behind(picture) { ", and losing ground" } else { "" };
            format!("Event time at the source is {} behind the clock{trend}.", millis(lag as f64))
        });
        let pending =
            self.sources(picture).filter_map(|it| picture.operators[it].total.pending_records);
        let pending = pending.reduce(u64::saturating_add).filter(|&records| records > 0);
        let growth = self.sources(picture).filter_map(|it| backlog::growth(picture, it));
        let growth =
            growth.reduce(|a, b| a + b).map(|it| format!(", {} more each second", count(it)));
        let backlog = pending.map(|records| {
            format!(
                "{} records wait to be read{}.",
                count(records as f64),
                growth.unwrap_or_default()
            )
        });
        backpressured_tasks.into_iter().chain(lag).chain(backlog)
    }

    /// The sources that it slows: its own and its victims'.
    pub fn sources(&self, picture: &Picture) -> impl Iterator<Item = usize> {
        let tasks = self.backpressured_tasks.iter().copied().chain([self.task]);
        tasks.map(|task| task.operators[0]).filter(|&head| picture.operators[head].traits.source)
    }
}

fn live_lag(source: &Operator) -> Option<i64> {
    source.total.watermark_lag_ms.filter(|lag| (0..LIVE_LAG_MS).contains(lag))
}

/// Whether a source's watermark moves, but at under nine tenths of the clock's speed.
fn lag_grows(picture: &Picture, source: usize) -> bool {
    let moments = picture.history.iter().rev().take(*TREND_MOMENTS.end());
    let watermarks: Vec<_> = moments
        .take_while(|moment| moment.generation == picture.job.generation)
        .map_while(|moment| Some((moment.time_ms, moment.operators.get(source)?.watermark?)))
        .collect();
    let [(now, watermark), .., (then, earlier)] = watermarks[..] else { return false };
    TREND_MOMENTS.contains(&watermarks.len())
        && live_lag(&picture.operators[source]).is_some()
        && (1..(now - then) * 9 / 10).contains(&watermark.saturating_sub(earlier))
}
