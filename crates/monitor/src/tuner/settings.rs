//! The settings that turn the running plan into another, and those that turn it back.

use std::collections::BTreeSet;

use chainring_plan::{Chaining, Origin, ReasonCode, keys};

use super::Settings;
use super::layout::{Graph, Layout};
use crate::Picture;

/// The settings that give a layout, on top of those of the graph's own plan.
pub(super) fn for_layout(graph: &Graph, layout: &Layout) -> Settings {
    let joins_across =
        |code| graph.links.iter().any(|link| layout.chained[link.index] && link.has(code));
    let mut settings = Settings::new();
    let turns_chaining_on = joins_across(ReasonCode::ChainingDisabled);
    if turns_chaining_on {
        settings.push((keys::CHAINING.name.into(), "true".into()));
    }

    let heads = graph.heads(&layout.chained);
    let groups: Vec<_> = heads.iter().map(|&it| &graph.operators[it].slot_sharing_group).collect();
    let regrouped = |index: usize| *groups[index] != graph.operators[index].slot_sharing_group;
    let resized = |index: usize| layout.parallelism[index] != graph.current.parallelism[index];
    let before = chaining_now(graph);
    let after = chaining_for(graph, layout, &before, &groups, turns_chaining_on);

    for (index, operator) in graph.operators.iter().enumerate() {
        let mut set = |property: &str, value: &dyn ToString| {
            let key = format!("chainring.operator.{}.{property}", operator.name);
            settings.push((key, value.to_string()));
        };
        // An operator that would inherit a changed value needs a setting to keep its own.
        let inputs = graph.inputs(index);
        let inherits = graph.picture.operators[index].traits.inherits_parallelism;
        if resized(index) || inherits && inputs.first().is_some_and(|it| resized(it.from)) {
            set("parallelism", &layout.parallelism[index]);
        }
        if regrouped(index) || inputs.iter().any(|it| regrouped(it.from)) {
            set("slot-sharing-group", groups[index]);
        }
        match after[index] {
            same if same == before[index] => {}
            Chaining::StartNewChain => set("chaining", &"start-new-chain"),
            _ => set("chaining", &"default"),
        }
    }
    settings
}

/// Each operator's chaining, as far as the reasons of its edges show it.
fn chaining_now(graph: &Graph) -> Vec<Chaining> {
    let mut chaining = vec![Chaining::Default; graph.operators.len()];
    for link in &graph.links {
        if link.has(ReasonCode::ProducerChainingDisabled) {
            chaining[link.from] = Chaining::Disabled;
        }
        if link.has(ReasonCode::ConsumerChainingDisabled) {
            chaining[link.to] = Chaining::Disabled;
        } else if link.has(ReasonCode::StartNewChain) {
            chaining[link.to] = Chaining::StartNewChain;
        }
    }
    chaining
}

/// Removes what blocks each edge that should chain, and then cuts the other edges that would chain.
fn chaining_for(
    graph: &Graph,
    layout: &Layout,
    before: &[Chaining],
    groups: &[&String],
    turns_chaining_on: bool,
) -> Vec<Chaining> {
    let mut chaining = before.to_vec();
    for link in graph.links.iter().filter(|link| layout.chained[link.index]) {
        chaining[link.to] = Chaining::Default;
        if chaining[link.from] == Chaining::Disabled {
            chaining[link.from] = Chaining::Default;
        }
    }
    for link in graph.links.iter().filter(|link| !layout.chained[link.index]) {
        let would_chain = link.can_chain()
            && (turns_chaining_on || !link.has(ReasonCode::ChainingDisabled))
            && layout.parallelism[link.from] == layout.parallelism[link.to]
            && groups[link.from] == groups[link.to]
            && chaining[link.from] != Chaining::Disabled
            && chaining[link.to] == Chaining::Default;
        if would_chain {
            chaining[link.to] = Chaining::StartNewChain;
        }
    }
    chaining
}

/// What re-plans had set when a picture was taken. A new process has none of it.
pub(super) fn replanned(picture: &Picture) -> Settings {
    let origin = Origin::Replan.to_string();
    let settings = picture.settings.iter().filter(|it| it.origin == origin);
    settings.map(|it| (it.key.clone(), it.value.clone())).collect()
}

/// The settings of `over`, and those of `under` that it does not override.
pub(super) fn layered(under: &Settings, over: &Settings) -> Settings {
    let covered: BTreeSet<_> = over.iter().map(|(key, _)| key).collect();
    under.iter().filter(|(key, _)| !covered.contains(key)).chain(over).cloned().collect()
}

/// The settings that undo `settings`: each key gets its value from `earlier` re-plans, or is unset.
pub(super) fn undoing(settings: &Settings, earlier: &Settings) -> Settings {
    let before = |key: &String| earlier.iter().find(|it| it.0 == *key).map(|it| it.1.clone());
    settings.iter().map(|(key, _)| (key.clone(), before(key).unwrap_or_default())).collect()
}
