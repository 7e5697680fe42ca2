//! Which changes a running job can take.

use chainring_plan::{EffectiveSetting, Origin, Plan, StreamGraph, keys, overridden, plan};

use crate::Error;

/// Keys and values.
pub(crate) type Definitions = Vec<(String, String)>;

/// The starts of the keys that decide how a job runs, and not what it does or where its state is.
const CHANGEABLE: [&str; 7] = [
    "chainring.operator.",
    "pipeline.operator-chaining",
    "execution.buffer-timeout",
    keys::PARALLELISM.name,
    keys::BATCH_SIZE.name,
    keys::EXCHANGE_BATCHES.name,
    keys::TASK_SLOTS.name,
];

/// The plan with these settings on top of the current ones.
pub(crate) fn replanned(
    graph: &StreamGraph,
    current: &Plan,
    definitions: &Definitions,
) -> Result<Plan, Error> {
    let mut settings = current.settings.clone();
    for (key, value) in definitions {
        settings.replan(key, value)?;
        if !CHANGEABLE.iter().any(|start| key.trim().starts_with(start)) {
            return Err(Error::refused(format!(
                "{key} cannot change while the job runs; a re-plan changes chaining, parallelism, \
                 slots and buffers"
            )));
        }
    }
    let next = plan(graph, &settings)?;
    overridden(graph, current, &next).map_or(Ok(next), |why| Err(Error::refused(why)))
}

/// The flags that would give a new process the plan's re-planned settings.
pub(crate) fn as_flags(plan: &Plan) -> String {
    let origin = Origin::Replan.to_string();
    let settings = plan.settings.effective().into_iter().filter(|it| it.origin == origin);
    settings.map(|it| as_flag(&it)).collect::<Vec<_>>().join(" ")
}

/// Whether the plan has all the settings of these flags.
pub(crate) fn has_flags(plan: &Plan, flags: &str) -> bool {
    let settings = plan.settings.effective();
    let left = settings.iter().fold(flags.to_owned(), |left, it| left.replace(&as_flag(it), ""));
    left.trim().is_empty()
}

fn as_flag(EffectiveSetting { key, value, .. }: &EffectiveSetting) -> String {
    format!("-D '{}'", format!("{key}={value}").replace('\'', r"'\''"))
}
