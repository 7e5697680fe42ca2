//! Event time that stands still while records flow.

use std::collections::BTreeSet;

use super::wording::{finding, state_size};
use crate::facts::OperatorTraits;
use crate::figures::{count, millis};
use crate::picture::{Engine, Operator, OperatorFigures, TaskFigures};
use crate::{Finding, FindingKind::StalledWatermark, Picture};

/// How long one input may be silent, or without a watermark, while others flow.
const SILENCE_MS: u64 = 5000;
/// How long records may come without moving the watermark. Coarse or unsorted times do that for a while.
const STANDSTILL_MS: u64 = 30_000;

/// One subtask of an operator that makes watermarks, or ought to.
#[derive(Clone, Copy)]
struct Origin<'a> {
    operator: &'a Operator,
    subtask: usize,
    figures: &'a OperatorFigures,
    thread: &'a TaskFigures,
}

/// Why an origin holds the watermark back.
enum StallCause<'a> {
    /// It has read nothing for so long.
    Silent(u64),
    /// This split of it is behind the others.
    Split(&'a str),
    /// Its operator makes no watermarks at all.
    Unassigned,
    /// It reads records whose times do not rise.
    Timeless,
}

/// One finding for each operator that holds a watermark back, at the first task that waits for it.
pub(super) fn examine(picture: &Picture) -> Vec<Finding> {
    let mut blamed = BTreeSet::new();
    let mut findings = Vec::new();
    for (index, task) in picture.tasks.iter().enumerate().filter(|_| !picture.batch) {
        // Only keyed operators wait for watermarks, and they always head a task.
        let waiter = &picture.operators[task.operators[0]];
        let is_keyed = picture.inputs_of(index).any(|edge| edge.partitioning == "HASH");
        let OperatorTraits { event_time, timers, .. } = waiter.traits;
        if !is_keyed || !(event_time || timers) || waiter.total.records_in_per_s == 0.0 {
            continue;
        }
        let origins = origins(picture, task.operators[0]);
        // Assume that timers are in event time if all upstream origins have event time.
        if (event_time || origins.iter().all(|it| it.operator.traits.event_time))
            && let Some((origin, stall)) = holder(picture, waiter, &origins)
            && blamed.insert(&origin.operator.id)
        {
            // What it cannot fire, it cannot clear either.
            let held = waiter.total.state.filter(|it| it.bytes() > 0).map(|it| state_size(&it));
            let evidence = [Some(symptom(waiter)), held, Some(cause(origin, &stall, &origins))];
            let unknown = (picture.engine == Engine::Flink).then(|| {
                "Flink cannot show why, or how the job's watermark strategy is set.".to_owned()
            });
            let fix = fix(picture.engine, origin.operator, &stall);
            findings.push(finding(
                StalledWatermark,
                task,
                Some(waiter),
                evidence.into_iter().flatten().chain(unknown),
                [fix],
            ));
        }
    }
    findings
}

/// The subtasks of the nearest sources and watermark assigners upstream of an operator.
fn origins(picture: &Picture, waiter: usize) -> Vec<Origin<'_>> {
    let (mut seen, mut pending, mut origins) = (BTreeSet::new(), vec![waiter], Vec::new());
    while let Some(index) = pending.pop() {
        let operator = &picture.operators[index];
        if operator.traits.source || operator.makes_watermarks() {
            let subtasks = operator.subtasks.iter().zip(&picture.tasks[operator.task].subtasks);
            origins.extend(subtasks.enumerate().map(|(subtask, (figures, thread))| Origin {
                operator,
                subtask,
                figures,
                thread,
            }));
        } else {
            let producers =
                picture.edges.iter().filter(|edge| edge.to == index).map(|edge| edge.from);
            pending.extend(producers.filter(|&producer| seen.insert(producer)));
        }
    }
    origins.retain(|origin| !origin.figures.idle && !origin.thread.finished);
    origins
}

/// The origin that determines the waiter's watermark, if it has held that back for too long.
fn holder<'a>(
    picture: &Picture,
    waiter: &Operator,
    origins: &[Origin<'a>],
) -> Option<(Origin<'a>, StallCause<'a>)> {
    let watermark = waiter.total.input_watermark;
    let silence = |origin: &Origin| {
        // A subtask that is blocked or hard at work is not short of input.
        origin.thread.silent_ms.filter(|&ms| ms >= SILENCE_MS && origin.thread.backpressured < 0.5)
    };
    let others_flow =
        origins.iter().any(|it| silence(it).is_none() && it.figures.output_watermark > watermark);
    let still_ms = if watermark.is_some() {
        waiter.total.watermark_still_ms.unwrap_or(0)
    } else {
        picture.uptime_ms
    };
    let allowed_ms = if watermark.is_some() { STANDSTILL_MS } else { SILENCE_MS };

    let stall = |origin: &Origin<'a>| {
        let splits = || origin.operator.splits.iter().filter(|split| !split.idle);
        let behind =
            splits().find(|split| split.subtask == origin.subtask && split.watermark == watermark);
        match (silence(origin), behind) {
            (Some(silent_ms), _) => others_flow.then_some(StallCause::Silent(silent_ms)),
            _ if still_ms < allowed_ms => None,
            (_, Some(split)) if splits().any(|it| it.watermark > watermark) => {
                Some(StallCause::Split(&split.name))
            }
            _ if watermark.is_some() => Some(StallCause::Timeless),
            _ => {
                let mut subtasks = origin.operator.subtasks.iter();
                subtasks.all(|it| it.output_watermark.is_none()).then_some(StallCause::Unassigned)
            }
        }
    };
    let mut level = origins.iter().filter(|origin| origin.figures.output_watermark == watermark);
    level.find_map(|origin| Some((*origin, stall(origin)?)))
}

fn symptom(waiter: &Operator) -> String {
    let Operator { name, total, .. } = waiter;
    let state = match (total.input_watermark, total.watermark_still_ms) {
        (None, _) => "has had no watermark yet".to_owned(),
        (_, Some(ms)) => format!("has had the same watermark for {}", millis(ms as f64)),
        (_, None) => "has a watermark that stands still".to_owned(),
    };
    let [taken, emitted] = [total.records_in, total.records_out].map(|it| count(it as f64));
    let mut sentence = format!(
        "`{name}` {state}, so no event-time window or timer fires: it has taken {taken} records and emitted {emitted}"
    );
    if total.late_records > 0 {
        sentence += &format!(", and {} were late", count(total.late_records as f64));
    }
    sentence + "."
}

fn cause(origin: Origin, stall: &StallCause, origins: &[Origin]) -> String {
    let (name, subtask) = (&origin.operator.name, origin.subtask);
    match stall {
        StallCause::Silent(ms) => {
            let others: u64 = origins.iter().map(|it| it.figures.records_out).sum();
            format!(
                "Subtask {subtask} of `{name}` holds it back: it has been silent for {}, after {} records, \
                 while the others have emitted {}.",
                millis(*ms as f64),
                count(origin.figures.records_out as f64),
                count((others - origin.figures.records_out) as f64),
            )
        }
        StallCause::Split(split) => {
            format!("The split `{split}` of `{name}` holds it back, while others are further on.")
        }
        StallCause::Unassigned => format!("`{name}` emits records but no watermarks."),
        StallCause::Timeless => {
            format!("Subtask {subtask} of `{name}` emits records, but none with a later time.")
        }
    }
}

fn fix(engine: Engine, origin: &Operator, stall: &StallCause) -> String {
    let name = &origin.name;
    let (idleness, assigner) = match engine {
        Engine::Chainring => ("`.idle_after(..)`", "`.event_time(..)`"),
        Engine::Flink => (
            "`.withIdleness(Duration.ofSeconds(30))`",
            "`WatermarkStrategy.forBoundedOutOfOrderness(..)`",
        ),
    };
    match stall {
        StallCause::Silent(_) | StallCause::Split(_) => format!(
            "If that input may be silent, add {idleness} to the watermarks of `{name}`; what it brings \
             afterwards may then be late. If it may not, find out why nothing arrives there."
        ),
        StallCause::Unassigned => {
            format!("Give `{name}` event times and watermarks, with {assigner}.")
        }
        StallCause::Timeless => format!(
            "Check the times that `{name}` reads: they must be in milliseconds and rise. A time far in \
             the future stops the watermark, so filter such records out before {assigner}."
        ),
    }
}
