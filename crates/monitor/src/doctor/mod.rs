//! What is wrong with a job, as a pure function of its [`Picture`]. `docs/doctor.md` states the
//! rules.
//!
//! A finding must be worth an alert. So each rule requires actual harm as well as a cause, and a
//! symptom is reported only under its cause.

mod backlog;
mod bottleneck;
mod checkpoints;
mod cost;
mod cuts;
mod growth;
mod late;
mod pressure;
mod restarts;
mod skew;
mod spilling;
mod throughput;
mod watermarks;
mod wording;

use crate::facts::JobState;
use crate::picture::Engine;
use crate::{Finding, Picture};

/// Counters younger than this show a job starting, not running.
pub const WARM_UP_MS: u64 = 2000;

/// The findings about a job, most important first. A healthy job has none.
pub fn diagnose(picture: &Picture) -> Vec<Finding> {
    let mut findings = Vec::from_iter(restarts::examine(picture));
    if picture.job.state == JobState::Running && picture.uptime_ms >= WARM_UP_MS {
        let mut limits = pressure::limits(picture);
        limits.retain(|limit| !checkpoints::keep_busy(picture, limit.task));
        let causes = limits.iter().filter_map(|limit| {
            let cause =
                skew::examine(picture, limit).or_else(|| bottleneck::examine(picture, limit));
            Some((limit, cause?))
        });
        let (explained, causes): (Vec<_>, Vec<_>) = causes.unzip();
        findings.extend(causes);
        findings.extend(backlog::examine(picture, &explained));
        findings.extend(checkpoints::examine(picture, &limits));
        findings.extend(late::examine(picture));
        findings.extend(watermarks::examine(picture));
        findings.extend(spilling::examine_pinned(picture));
        findings.extend(growth::examine(picture, &limits, &findings));
        findings.extend(throughput::examine(picture));
        findings.extend(cuts::examine(picture));
    }
    findings.sort_by_key(|finding| finding.kind);
    findings
}

/// What the doctor cannot see in this job, in sentences.
pub fn blind_spots(picture: &Picture) -> Vec<String> {
    if picture.engine != Engine::Flink {
        return Vec::new();
    }
    let general = "Flink's REST API shows one instant and times whole tasks. It cannot show the slow \
                   operator in a chain, a hot key, waiting apart from computing, a drop in throughput, \
                   or state that keeps growing.";
    let untimed = picture.tasks.iter().filter(|task| {
        task.total.busy.is_none() && picture.operators_of(task).any(|it| it.total.records_out > 0)
    });
    let legacy =
        untimed.map(|it| format!("Flink cannot show how busy the legacy source `{}` is.", it.name));
    [general.into()].into_iter().chain(legacy).collect()
}

/// The item for which `value` is greatest; of equals, the first.
fn greatest<T>(items: impl IntoIterator<Item = T>, value: impl Fn(&T) -> f64) -> Option<T> {
    items.into_iter().min_by(|a, b| value(b).total_cmp(&value(a)))
}
