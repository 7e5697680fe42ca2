//! A source whose steady rate has stepped down. Only a chainring job has the history to show it.

use super::greatest;
use super::pressure::SATURATED;
use super::wording::finding;
use crate::figures::{count, millis, nanos, percent};
use crate::picture::{Moment, Operator, OperatorMoment};
use crate::{Finding, FindingKind::ThroughputDrop, Picture};

/// Moments are averaged in blocks of this many, so that bursts do not count.
const BLOCK: usize = 5;
/// The fewest blocks that make a steady rate before the drop, and after it.
const STEADY_BLOCKS: (usize, usize) = (3, 2);
/// The most blocks that a drop is measured against.
const BASELINE_BLOCKS: usize = 12;
/// Every block since the drop is under this part of every block before it.
const DROP: f64 = 0.8;
/// Under this many records in a block, chance alone makes such steps.
const FEW_RECORDS: f64 = 100.0;
/// An operator that takes this many times as long over a record has slowed down.
const SLOWDOWN: f64 = 1.5;
/// A source that is backpressured for this part of its time is not short of input.
const OFTEN_BLOCKED: f64 = 0.25;

/// The moments on both sides of a drop.
struct RateDrop<'a> {
    before: &'a [Moment],
    after: &'a [Moment],
}

pub(super) fn examine(picture: &Picture) -> impl Iterator<Item = Finding> {
    // A new plan has a speed of its own, and a restart is followed by catching up.
    let older = picture.history.iter().take_while(|it| it.generation != picture.job.generation);
    let history = &picture.history[older.count()..];
    let sources = picture.operators.iter().enumerate().filter(|(_, it)| it.traits.source);
    sources.filter_map(move |(index, source)| {
        // Input that has run out is no drop.
        let has_ended = picture.tasks[source.task].subtasks.iter().any(|it| it.finished);
        explain(picture, index, &RateDrop::find(history, index).filter(|_| !has_ended)?)
    })
}

fn mean(moments: &[Moment], operator: usize, figure: impl Fn(&OperatorMoment) -> f32) -> f64 {
    let figures = moments.iter().filter_map(|moment| moment.operators.get(operator)).map(figure);
    figures.map(f64::from).sum::<f64>() / moments.len() as f64
}

fn rate(moments: &[Moment], source: usize) -> f64 {
    mean(moments, source, |it| it.records_out_per_s)
}

impl<'a> RateDrop<'a> {
    /// The steepest drop that has lasted until now.
    fn find(history: &'a [Moment], source: usize) -> Option<Self> {
        let newest_first: Vec<_> =
            history.rchunks_exact(BLOCK).map(|it| rate(it, source)).collect();
        let steps = (STEADY_BLOCKS.1..newest_first.len()).filter_map(|low| {
            // The block in which the rate fell belongs to neither side.
            let earlier = &newest_first[low + 1..];
            let baseline = &earlier[..earlier.len().min(BASELINE_BLOCKS)];
            let floor = baseline.iter().copied().fold(f64::INFINITY, f64::min);
            let ceiling = newest_first[..low].iter().copied().fold(0.0, f64::max);
            let is_step = baseline.len() >= STEADY_BLOCKS.0
                && floor * BLOCK as f64 >= FEW_RECORDS
                && ceiling < DROP * floor;
            let (earlier, later) = history.split_at(history.len() - (low + 1) * BLOCK);
            let before = &earlier[earlier.len() - baseline.len() * BLOCK..];
            is_step.then_some((Self { before, after: &later[BLOCK..] }, floor - ceiling))
        });
        greatest(steps, |&(_, height)| height).map(|(step, _)| step)
    }

    /// The operator that the source now waits for, if it has grown slower, with its nanoseconds a record
    /// before and after.
    fn slowed(&self, picture: &'a Picture) -> Option<(&'a Operator, [f64; 2])> {
        let own = |moments, index| {
            mean(moments, index, |it| it.computing.unwrap_or(0.0) + it.waiting.unwrap_or(0.0))
        };
        let index = greatest(0..picture.operators.len(), |&it| {
            own(self.after, it) - own(self.before, it) / 2.0
        })?;
        let operator = &picture.operators[index];
        let threads = picture.tasks[operator.task].parallelism as f64;
        let costs = [self.before, self.after].map(|moments| {
            own(moments, index) * threads * 1e9 / mean(moments, index, |it| it.records_in_per_s)
        });
        (costs[1].is_finite() && costs[1] >= SLOWDOWN * costs[0]).then_some((operator, costs))
    }
}

fn explain(picture: &Picture, index: usize, step: &RateDrop) -> Option<Finding> {
    let source = &picture.operators[index];
    let [before, after] = [step.before, step.after].map(|moments| rate(moments, index));
    let [was_flat_out, is_flat_out] = [step.before, step.after].map(|moments| {
        mean(moments, index, |it| it.task_busy.unwrap_or(0.0) + it.task_backpressured) >= SATURATED
    });
    let drop = format!(
        "`{}` read {} records a second, and has read {} for the last {}: {} fewer.",
        source.name,
        count(before),
        count(after),
        millis((picture.time_ms - step.before.last()?.time_ms) as f64),
        percent(1.0 - after / before),
    );
    let (operator, cause, fix) = match step.slowed(picture).filter(|_| is_flat_out) {
        Some((operator, [then, now])) => (
            operator,
            format!(
                "`{}` now takes {} a record, up from {}.",
                operator.name,
                nanos(now),
                nanos(then)
            ),
            format!(
                "Look at what changed for `{}`: what it calls, its records, or the size of its state.",
                operator.name
            ),
        ),
        // It has caught up with a backlog, or it only has less of the machine than before.
        None if was_flat_out => return None,
        None if is_flat_out => (
            source,
            "It no longer keeps up with its input, though no one operator has grown much slower."
                .into(),
            "Check what else now runs on the machine.".into(),
        ),
        // It is often blocked, so the finding on its bottleneck says why.
        None if mean(step.after, index, |it| it.task_backpressured) >= OFTEN_BLOCKED => {
            return None;
        }
        None => (
            source,
            "The job has time to spare, so less is arriving.".into(),
            format!("Check whatever produces the data of `{}`.", source.name),
        ),
    };
    Some(finding(
        ThroughputDrop,
        &picture.tasks[operator.task],
        Some(operator),
        [drop, cause],
        [fix],
    ))
}
