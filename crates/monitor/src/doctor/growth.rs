//! Keyed state that grows without end. Only a chainring job has the history to show it.

use super::pressure::LimitingTask;
use super::wording::{finding, state_size};
use crate::figures::{bytes, count, millis};
use crate::picture::{KeyedState, Operator, StateFloor};
use crate::{Finding, FindingKind, Picture};

/// Growth for a shorter time is a job warming up.
const SPAN_MS: u64 = 5 * 60_000;
/// Timers may be about to clear the state, so it gets more than a day.
const SPAN_WITH_TIMERS_MS: u64 = 26 * 3_600_000;
/// Keys are levelling off once a record brings less than this part of the new keys that it did.
const STEADY: f64 = 0.9;
/// A smaller rise in the number of keys is not reported.
const NOTABLE: f64 = 1.1;
/// Obsolete rows alone can make state this many times larger.
const OBSOLETE: f64 = 2.0;

/// What it is that grows.
enum Growth {
    Keys,
    Values,
}

/// `found` are the findings so far. A stalled watermark among them explains its operator's growth.
pub(super) fn examine(
    picture: &Picture,
    limits: &[LimitingTask],
    found: &[Finding],
) -> Vec<Finding> {
    // A job that runs flat out on data that is not live is working towards the end of its input.
    if !limits.is_empty() && !limits.iter().any(|limit| limit.falls_behind(picture)) {
        return Vec::new();
    }
    let is_stalled = |operator: &Operator| {
        found.iter().any(|it| {
            it.kind == FindingKind::StalledWatermark && it.operator.as_ref() == Some(&operator.name)
        })
    };
    let suspects = picture.operators.iter().filter(|it| !is_stalled(it));
    suspects.filter_map(|operator| examine_operator(picture, operator)).collect()
}

fn examine_operator(picture: &Picture, operator: &Operator) -> Option<Finding> {
    let Operator { name, traits, total, .. } = operator;
    // A window or a join holds what its length asks for, however long that takes to fill.
    if traits.event_time || traits.windowed {
        return None;
    }
    let state = total.state.filter(|state| is_large(picture, state))?;
    // The first period has the warm-up in it.
    let [warm_up, floors @ ..] = &operator.state_floors[..] else { return None };
    let span_ms = picture.uptime_ms.saturating_sub(warm_up.uptime_ms);
    let is_stuck = total.input_watermark.is_some() && total.watermark_still_ms >= Some(SPAN_MS);
    if span_ms < if traits.timers && !is_stuck { SPAN_WITH_TIMERS_MS } else { SPAN_MS } {
        return None;
    }
    let now = StateFloor {
        uptime_ms: picture.uptime_ms,
        records_in: total.records_in,
        keys: total.keys?,
        bytes: state.bytes(),
    };
    let (first, last) = (floors.first()?, floors.last()?);
    let growth = if !traits.time_to_live && keys_grow(floors, now) {
        Growth::Keys
    } else if values_grow(floors) {
        Growth::Values
    } else {
        return None;
    };

    let (trend, fix) = match growth {
        Growth::Keys => (
            format!(
                "`{name}` has gone from {} keys to {} in {}, and new ones come as often as ever.",
                count(first.keys as f64),
                count(now.keys as f64),
                millis((now.uptime_ms - first.uptime_ms) as f64),
            ),
            format!(
                "Forget keys that have gone quiet with `.state_ttl(..)` before `{name}`, or clear \
                 a key's state when it is done."
            ),
        ),
        Growth::Values => (
            format!(
                "The state of `{name}` has gone from {} a key to {} in {}, and is not levelling off.",
                bytes(bytes_per_key(first) as u64),
                bytes(bytes_per_key(last) as u64),
                millis((last.uptime_ms - first.uptime_ms) as f64),
            ),
            "Remove old entries from its lists and maps, or aggregate instead of keeping records. \
             `.state_ttl(..)` does not clear a key that still gets records."
                .to_owned(),
        ),
    };
    let watermark = (traits.timers && is_stuck).then(|| {
        format!(
            "If event-time timers should clear it, find what holds its watermark, which has not \
             moved for {}.",
            millis(total.watermark_still_ms.unwrap_or(0) as f64)
        )
    });
    let (task, evidence) = (&picture.tasks[operator.task], [trend, state_size(&state)]);
    let fix = watermark.into_iter().chain([fix]);
    Some(finding(FindingKind::GrowingState, task, Some(operator), evidence, fix))
}

/// Whether it has come to cost something.
fn is_large(picture: &Picture, state: &KeyedState) -> bool {
    let fills_memory =
        picture.machine.is_some_and(|it| state.memory_bytes >= it.memory_budget as u64 / 4);
    state.disk_bytes > 0 || fills_memory
}

/// It goes by new keys for each record, so that it does not take a quiet night for a limit.
fn keys_grow(floors: &[StateFloor], now: StateFloor) -> bool {
    let points = [floors, &[now]].concat();
    let novelty = |step: &[StateFloor]| {
        let records = step[1].records_in.saturating_sub(step[0].records_in);
        step[1].keys.saturating_sub(step[0].keys) as f64 / records.max(1) as f64
    };
    let at_first = novelty(&points[..2]);
    at_first > 0.0
        && points.windows(2).all(|step| novelty(step) >= STEADY * at_first)
        && now.keys as f64 >= NOTABLE * points[0].keys as f64
}

/// Merges of files make the steps uneven, so each need only be half of the mean.
fn values_grow(floors: &[StateFloor]) -> bool {
    let [first, .., last] = floors else { return false };
    let rise = |from, to| bytes_per_key(to) - bytes_per_key(from);
    let mean_step = rise(first, last) / (floors.len() - 1) as f64;
    // The bytes of a key also rise while keys are cleared and their rows stay.
    last.bytes as f64 > OBSOLETE * first.bytes as f64
        && bytes_per_key(last) > OBSOLETE * bytes_per_key(first)
        && floors.windows(2).all(|step| rise(&step[0], &step[1]) >= mean_step / 2.0)
}

fn bytes_per_key(floor: &StateFloor) -> f64 {
    floor.bytes as f64 / floor.keys.max(1) as f64
}
