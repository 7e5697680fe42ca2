//! State that does not fit the memory budget: read from disk too often, or unable to go there.

use chainring_plan::define_flag;

use super::wording::{finding, state_size};
use crate::figures::{bytes, percent};
use crate::picture::{KeyedState, Operator, OperatorFigures};
use crate::{Finding, FindingKind::PinnedState, Picture};

/// From this part of its reads going to disk, the disk is much of what an operator costs.
const MANY_MISSES: f64 = 0.25;
/// A restored job reads all its keys from disk at first, whatever its budget. That is over once
/// state has filled this part of the budget, or after this long.
const WARM_SHARE: f64 = 0.25;
const WARM_MS: u64 = 5 * 60_000;

/// The state of an operator's subtask that reads much of it from disk.
#[derive(Clone, Copy)]
pub(super) struct DiskReads {
    state: KeyedState,
    /// The part of the reads that go to disk.
    pub share: f64,
}

impl DiskReads {
    pub fn find(picture: &Picture, figures: &OperatorFigures) -> Option<Self> {
        let state = figures.state?;
        let share = 1.0 - state.hit_rate?;
        let states = picture.operators.iter().filter_map(|it| it.total.state);
        let in_memory: f64 = states.map(|it| it.memory_bytes as f64).sum();
        let is_warm = picture.uptime_ms >= WARM_MS
            || picture.machine.is_some_and(|it| in_memory >= WARM_SHARE * it.memory_budget as f64);
        (share >= MANY_MISSES && is_warm).then_some(Self { state, share })
    }

    pub fn evidence(&self) -> String {
        format!(
            "{} of the keys that it looks up come from disk: that subtask has {} of state in memory \
             and {} on disk.",
            percent(self.share),
            bytes(self.state.memory_bytes),
            bytes(self.state.disk_bytes),
        )
    }

    pub fn fix(picture: &Picture) -> String {
        format!(
            "Keep more of its state in memory: {}. Or keep less state, or put `io.tmp.dirs` on a \
             faster disk.",
            larger_budget(picture, 0)
        )
    }
}

/// One finding for each operator whose state should be spilled and cannot be.
pub(super) fn examine_pinned(picture: &Picture) -> impl Iterator<Item = Finding> {
    picture.operators.iter().filter_map(|operator| {
        let Operator { name, total, task, .. } = operator;
        let state = total.state.filter(|state| state.pinned)?;
        let cause = format!(
            "The state of `{name}` is over its share of the memory budget and cannot be spilled, \
             as its type would not come back from disk as it is."
        );
        let fix = format!(
            "Make the types of its key and state deserialize to what was serialized: look for \
             `#[serde(skip)]` and for a `Serialize` of your own. Until then, leave it room: {}.",
            larger_budget(picture, state.memory_bytes)
        );
        let evidence = [cause, state_size(&state)];
        Some(finding(PinnedState, &picture.tasks[*task], Some(operator), evidence, [fix]))
    })
}

/// The advice to double the budget, or to make it twice `needed` if that is more.
fn larger_budget(picture: &Picture, needed: u64) -> String {
    const KEY: &str = "chainring.memory.budget";
    let Some(machine) = picture.machine else { return format!("restart with a larger `{KEY}`") };
    let mebibytes = needed.max(machine.memory_budget as u64).div_ceil(1 << 19);
    format!("restart with `{}`, if the machine has that", define_flag(KEY, format!("{mebibytes}m")))
}
