//! Divides new files into splits, and decides which of them must wait.

use std::thread;

use chainring_chain::Fallible;
use serde::{Deserialize, Serialize};

use super::{ListedFile, Round};
use crate::message::printable;
use crate::read::catalog::{LONG_PAUSE, SHORT_PAUSE};
use crate::read::{Fault, KnownFile};

/// How many objects are looked into at a time, since each look waits for the server.
const CONCURRENT_LOOKS: usize = 8;

/// How a file divides into splits.
pub struct Plan {
    /// The start and the end of each, as the format counts them.
    pub pieces: Vec<(u64, Option<u64>)>,
    /// Where its last whole block ends. If that is not its end, it may still be being written.
    pub whole_until: u64,
}

/// Plans what a file has after so many bytes.
pub(super) type Planner<'a> = &'a (dyn Fn(&mut KnownFile, u64) -> Result<Plan, Fault> + Sync);

/// A file that may have records which no split has.
pub(super) struct Candidate<'a> {
    pub listed: &'a ListedFile,
    pub file: KnownFile,
    /// The bytes of it that have splits.
    pub from: u64,
    pub wait: Wait,
}

/// When a file was found, and when it last changed.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct Wait {
    found: u64,
    changed: u64,
}

impl Wait {
    pub fn after(earlier: Option<Self>, is_unchanged: bool, now: u64) -> Self {
        let changed = earlier.filter(|_| is_unchanged).map_or(now, |it| it.changed);
        Self { found: earlier.map_or(now, |it| it.found), changed }
    }
}

/// The candidates that are whole, or for which there is no point in waiting. One that cannot be read
/// has no plan.
pub(super) fn due<'a>(
    mut candidates: Vec<Candidate<'a>>,
    round: &Round,
) -> Fallible<Vec<(Candidate<'a>, Option<Plan>)>> {
    let (plans, is_followed) =
        (plan_all(&mut candidates, round.plan), round.options.follow.is_some());
    let (mut due, mut held_from) = (Vec::new(), u64::MAX);
    for (candidate, plan) in candidates.into_iter().zip(plans) {
        let Candidate { listed, file, wait, .. } = &candidate;
        let plan = match plan {
            Err(fault @ Fault::System(..)) => {
                return Err(fault.at(&printable(listed.name.display())));
            }
            Err(Fault::Unavailable(_)) if is_followed => continue,
            plan => plan.ok(),
        };
        let is_whole = plan.as_ref().is_some_and(|plan| plan.whole_until == file.length);
        if is_whole
            || !is_followed
            || file.is_on_s3()
            || round.now.abs_diff(wait.changed) >= LONG_PAUSE
        {
            due.push((candidate, plan));
        } else if round.now.abs_diff(wait.found) < SHORT_PAUSE {
            held_from = held_from.min(wait.found);
        }
    }
    // Files that appear together count together for event time, so the whole wait a little.
    due.retain(|(candidate, _)| candidate.wait.found < held_from);
    Ok(due)
}

fn plan_all(candidates: &mut [Candidate], plan: Planner) -> Vec<Result<Plan, Fault>> {
    let plan_each = |some: &mut [Candidate]| {
        Vec::from_iter(some.iter_mut().map(|it| plan(&mut it.file, it.from)))
    };
    if candidates.len() < 2 || !candidates[0].file.is_on_s3() {
        return plan_each(candidates);
    }
    thread::scope(|scope| {
        let shares = candidates.chunks_mut(candidates.len().div_ceil(CONCURRENT_LOOKS));
        let threads = Vec::from_iter(shares.map(|share| scope.spawn(|| plan_each(share))));
        let joined = threads.into_iter().map(|thread| thread.join());
        joined
            .flat_map(|plans| plans.unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
            .collect()
    })
}
