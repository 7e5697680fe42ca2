//! A source that falls ever further behind its input. Only a chainring job has the history to show it.

use super::pressure::LimitingTask;
use super::wording::{finding, flag};
use crate::figures::{count, millis};
use crate::picture::Operator;
use crate::{Finding, FindingKind::GrowingBacklog, Picture};

/// The history is split into this many blocks, whose minimum backlogs must rise. So a burst that
/// gets worked off does not count.
const BLOCKS: usize = 3;
const BLOCK: usize = 10;
/// A rise of fewer records, or of fewer seconds' worth of reading, is not reported.
const FEW_RECORDS: u64 = 100;
const FEW_SECONDS: f64 = 1.0;

/// `explained` are the limiting tasks that already have a finding, which reports their backlog.
pub(super) fn examine(picture: &Picture, explained: &[&LimitingTask]) -> Vec<Finding> {
    let sources = picture.operators.iter().enumerate().filter(|(index, operator)| {
        operator.traits.source
            && !explained.iter().any(|limit| limit.sources(picture).any(|it| it == *index))
    });
    let findings = sources
        .filter_map(|(index, source)| Some(explain(picture, source, growth(picture, index)?)));
    findings.collect()
}

/// By how many records a second a source's backlog grows, if it does so steadily.
pub(super) fn growth(picture: &Picture, source: usize) -> Option<f64> {
    let moments = picture.history.last_chunk::<{ BLOCKS * BLOCK }>()?;
    let backlogs = moments.iter().map(|moment| {
        moment
            .operators
            .get(source)?
            .pending_records
            .filter(|_| moment.generation == picture.job.generation)
    });
    let backlogs: Vec<u64> = backlogs.collect::<Option<_>>()?;
    let floors: Vec<u64> =
        backlogs.chunks(BLOCK).filter_map(|it| it.iter().copied().min()).collect();
    let rise = floors[BLOCKS - 1].saturating_sub(floors[0]);
    let seconds = (moments[(BLOCKS - 1) * BLOCK].time_ms - moments[0].time_ms) as f64 / 1000.0;
    let is_growing = floors.is_sorted_by(|a, b| a < b)
        && backlogs.last() > backlogs.get((BLOCKS - 1) * BLOCK)
        && rise >= FEW_RECORDS
        && rise as f64 >= FEW_SECONDS * picture.operators[source].total.records_in_per_s;
    is_growing.then(|| rise as f64 / seconds)
}

fn explain(picture: &Picture, source: &Operator, growth: f64) -> Finding {
    let (task, figures) = (&picture.tasks[source.task], &source.total);
    let evidence = format!(
        "{} records wait to be read by `{}`. For {} that has risen by {} a second, while it reads {}.",
        count(figures.pending_records.unwrap_or(0) as f64),
        source.name,
        millis((BLOCKS * BLOCK * 1000) as f64),
        count(growth),
        count(figures.records_in_per_s),
    );
    let fix = format!(
        "Look for a limit on its rate, a partition that waits for another's watermark, or a slow \
         broker. If it has more partitions than subtasks, try {}.",
        flag(source, "parallelism", task.parallelism * 2),
    );
    finding(GrowingBacklog, task, Some(source), [evidence], [fix])
}
