//! Proposes the few plans that the cost model predicts to be best.

use chainring_plan::{ReasonCode, keys};
use serde::Serialize;

use super::consent::{Concern, Consent, concerns};
use super::cost::{Estimate, Model};
use super::layout::{Graph, Layout, yields_to_settings};
use super::{Settings, candidates, settings};
use crate::Picture;

/// A smaller gain in throughput is not worth a re-plan.
pub(super) const LEAST_SPEED_UP: f64 = 0.05;
/// The least saving in CPU that is worth a re-plan: as a fraction, and in cores.
pub(super) const LEAST_SAVING: (f64, f64) = (0.1, 0.02);
/// A loss of throughput up to this fraction is ignored.
pub(super) const SAME_SPEED: f64 = 0.03;
/// A plan that saves CPU must be able to take this many times the input, if the present one can.
const HEADROOM: f64 = 1.5;
/// A source that is idle for this fraction of its time is limited by its input, not by the job.
const IDLE_SOURCE: f64 = 0.1;
/// The score that each thread costs a plan, so that the simplest of equal plans comes first.
const THREAD_PENALTY: f64 = 0.003;
/// Unless told otherwise, a task may have this many subtasks, or one for each core.
const WIDEST: usize = 16;
const PROPOSALS: usize = 3;

/// What the tuner may do.
#[derive(Debug, Clone, Default)]
pub struct Limits {
    /// The risks that it may take.
    pub consent: Consent,
    /// The highest parallelism that it may raise a task to.
    pub max_parallelism: Option<usize>,
}

/// What the tuner optimises.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Goal {
    /// More records a second.
    Throughput,
    /// The same with less CPU, since the source gives no more.
    LeastCpu,
}

/// The cost model's proposals for a picture.
#[derive(Debug, Clone)]
pub struct Advice {
    /// What the proposals aim for.
    pub goal: Goal,
    /// The best plans that the consent covers, best first. A well-planned job has none.
    pub proposals: Vec<Proposal>,
    /// A plan that should beat those, and needs more consent.
    pub withheld: Option<Proposal>,
    /// Obstacles that no setting removes, in sentences.
    pub notes: Vec<String>,
}

/// Another plan, and what is expected of it.
#[derive(Debug, Clone)]
pub struct Proposal {
    /// Its tasks, on one line.
    pub plan: String,
    /// The settings that produce it.
    pub settings: Settings,
    /// Its throughput, as a multiple of the pictured one.
    pub throughput: f64,
    /// Its CPU time in a second, as a multiple of the pictured one.
    pub cpu: f64,
    /// What it needs consent for.
    pub concerns: Vec<Concern>,
    pub(super) layout: Layout,
}

/// The plans that should do better than the one in the picture.
pub fn advise(picture: &Picture, limits: &Limits) -> Result<Advice, String> {
    let graph = Graph::of(picture)?;
    Ok(advise_from(&graph, &graph, limits))
}

/// Predicts from the costs of one plan, and gives settings and concerns relative to the `original`.
pub(super) fn advise_from(measured: &Graph, original: &Graph, limits: &Limits) -> Advice {
    let picture = measured.picture;
    let model = Model::fit(measured);
    let now = model.estimate(&measured.current);
    let mut candidates = candidates::all(measured, &model, widest(picture, limits));
    candidates.retain(|(layout, _)| *layout != measured.current && *layout != original.current);

    let is_faster = |it: &Estimate| it.capacity >= now.capacity * (1.0 + LEAST_SPEED_UP);
    let is_paced = waits_for_input(picture);
    let source_is_full = now.bottleneck.is_some_and(|head| picture.operators[head].traits.source)
        && !candidates.iter().any(|(_, estimate)| is_faster(estimate));
    let goal = if is_paced || source_is_full { Goal::LeastCpu } else { Goal::Throughput };
    let needed =
        (now.capacity * (1.0 - SAME_SPEED)).min(if is_paced { HEADROOM } else { f64::MAX });
    let merit = |it: &Estimate| match goal {
        Goal::Throughput => is_faster(it).then_some(it.capacity),
        Goal::LeastCpu => {
            (it.capacity >= needed && saves_cpu(now.cpu, it.cpu)).then(|| 1.0 / it.cpu)
        }
    };
    let mut ranked: Vec<_> = candidates
        .into_iter()
        .filter_map(|(layout, estimate)| {
            let threads = measured.threads(&layout) as f64;
            let score = merit(&estimate)? / (1.0 + THREAD_PENALTY * threads);
            score.is_finite().then_some((score, layout, estimate))
        })
        .collect();
    ranked.sort_by(|a, b| b.0.total_cmp(&a.0));

    let mut advice = Advice { goal, proposals: Vec::new(), withheld: None, notes: notes(original) };
    let (best_score, mut best_allowed) = (ranked.first().map_or(0.0, |it| it.0), 0.0);
    for (score, layout, estimate) in ranked {
        if advice.proposals.iter().any(|it| it.layout.resembles(&layout)) {
            continue;
        }
        let concerns = concerns(original, &layout);
        let is_allowed = concerns.iter().all(|it| limits.consent.allows(it.risk));
        if !is_allowed && score < best_score {
            continue;
        }
        let throughput = if is_paced { 1.0 } else { estimate.capacity / now.capacity };
        let proposal = Proposal {
            plan: original.describe(&layout),
            settings: settings::for_layout(original, &layout),
            throughput,
            cpu: throughput * estimate.cpu / now.cpu,
            concerns,
            layout,
        };
        if is_allowed {
            best_allowed = score.max(best_allowed);
            advice.proposals.push(proposal);
        } else {
            advice.withheld.get_or_insert(proposal);
        }
        if advice.proposals.len() == PROPOSALS {
            break;
        }
    }
    advice.withheld.take_if(|_| best_score < best_allowed * (1.0 + LEAST_SPEED_UP));
    advice
}

/// Whether every source spends time with nothing to read, in all its subtasks.
pub(super) fn waits_for_input(picture: &Picture) -> bool {
    let sources = picture.operators.iter().filter(|it| it.traits.source);
    let mut subtasks =
        sources.filter_map(|it| picture.tasks.get(it.task)).flat_map(|it| &it.subtasks);
    subtasks.all(|subtask| subtask.idle >= IDLE_SOURCE)
}

pub(super) fn saves_cpu(before: f64, after: f64) -> bool {
    before - after >= (before * LEAST_SAVING.0).max(LEAST_SAVING.1)
}

fn widest(picture: &Picture, limits: &Limits) -> usize {
    let usual = picture.machine.map_or(WIDEST, |machine| machine.cores.max(WIDEST));
    let slots = picture.settings.iter().find(|it| it.key == keys::TASK_SLOTS.name);
    let slots = slots.and_then(|it| it.value.parse().ok()).unwrap_or(usize::MAX);
    limits.max_parallelism.unwrap_or(usual).min(slots)
}

fn notes(graph: &Graph) -> Vec<String> {
    let mut reasons = graph.links.iter().flat_map(|link| &link.planned.reasons);
    let in_code =
        reasons.find(|it| it.code == ReasonCode::ChainingDisabled && !yields_to_settings(it));
    let fix = in_code.and_then(|reason| reason.fix.as_ref());
    Vec::from_iter(
        fix.map(|fix| format!("The code turns chaining off, which no setting undoes: {fix}.")),
    )
}
