//! Records that are dropped for coming too late.

use super::wording::finding;
use crate::figures::{count, millis};
use crate::picture::{Engine, Operator};
use crate::{Finding, FindingKind::LateRecords, Picture};

/// A drop is reported for this long, as in the alert rules.
const SPAN_MS: i64 = 15 * 60_000;

pub(super) fn examine(picture: &Picture) -> impl Iterator<Item = Finding> {
    picture.operators.iter().filter_map(|operator| {
        let evidence = evidence(picture, operator)?;
        let task = &picture.tasks[operator.task];
        Some(finding(LateRecords, task, Some(operator), [evidence], [fix(picture.engine).into()]))
    })
}

fn evidence(picture: &Picture, operator: &Operator) -> Option<String> {
    let Operator { name, total, .. } = operator;
    let dropped =
        format!("`{name}` has dropped {} records as late.", count(total.dropped_records as f64));
    if picture.engine == Engine::Flink {
        return (total.dropped_records > 0).then_some(dropped + " Flink cannot show when.");
    }
    let last = total.last_drop.as_ref().filter(|it| picture.time_ms - it.time_ms <= SPAN_MS)?;
    let maker = last.watermark_from.as_ref().map(|maker| format!(", which {maker} had moved"));
    Some(format!(
        "{dropped} The last, {} ago, were up to {} behind the watermark{}.",
        millis((picture.time_ms - last.time_ms) as f64),
        millis(last.behind_ms as f64),
        maker.unwrap_or_default(),
    ))
}

fn fix(engine: Engine) -> &'static str {
    match engine {
        Engine::Chainring => {
            "Allow for that much disorder with `Watermarks::bounded(..)`, keep windows open with \
             `.allowed_lateness(..)`, or take such records with `.late_records(..)`. If a wrong time \
             has moved the watermark, restart once with \
             `-D chainring.state-recovery.reset-watermarks=true`."
        }
        Engine::Flink => {
            "Allow for more disorder in the watermarks, keep windows open with an allowed lateness, \
             or send late records to a side output."
        }
    }
}
