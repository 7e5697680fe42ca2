//! Operators' names, which people use, and their ids, which state is stored under.

use std::collections::{HashMap, HashSet};

use super::resolve::Job;
use crate::{IdForm, Operator, OperatorId};

/// Hands out each text once.
#[derive(Default)]
struct Namespace {
    taken: HashSet<String>,
    /// The last suffix tried for each text, so that naming many operators takes linear time.
    suffixes: HashMap<String, usize>,
}

impl Namespace {
    fn claim_exactly(&mut self, text: &str) -> Option<String> {
        self.taken.insert(text.to_owned()).then(|| text.to_owned())
    }

    /// `text`, or else the first of `text-2`, `text-3` and so on that is free.
    fn claim(&mut self, text: &str) -> String {
        let mut claimed = self.claim_exactly(text);
        loop {
            if let Some(claimed) = claimed {
                return claimed;
            }
            let suffix = self.suffixes.entry(text.to_owned()).or_insert(1);
            *suffix += 1;
            let candidate = format!("{text}-{suffix}");
            claimed = self.claim_exactly(&candidate);
        }
    }
}

/// A unique name for each operator. A made-up name never displaces a given one.
pub(super) fn names(operators: &[Operator]) -> Vec<String> {
    let mut names = Namespace::default();
    let given: Vec<_> =
        operators.iter().map(|operator| names.claim_exactly(operator.name.as_deref()?)).collect();
    let made_up = |(given, operator): (Option<String>, &Operator)| {
        given.unwrap_or_else(|| names.claim(operator.name.as_deref().unwrap_or(operator.kind)))
    };
    given.into_iter().zip(operators).map(made_up).collect()
}

/// An id for each operator that runs.
///
/// Uids are assigned first, then names, then positions. Stateless operators come last, so that
/// adding one moves no state, even if it has the name of a stateful one.
pub(super) fn ids(job: &Job) -> Vec<Option<OperatorId>> {
    let mut ids = vec![None; job.nodes.len()];
    let mut texts = Namespace::default();
    let id = |form| move |text| OperatorId { text, form };
    let stateful = || job.planned().filter_map(|node| Some((node, node.declared.state?)));

    for node in job.planned() {
        let uid = node.declared.uid.as_ref();
        ids[node.index] = uid.map(|uid| texts.claim(&uid.value)).map(id(IdForm::Uid));
    }

    let mut owners = HashMap::<&str, usize>::new();
    for name in stateful().filter_map(|(node, _)| node.declared.name.as_deref()) {
        *owners.entry(name).or_default() += 1;
    }
    for (node, _) in stateful() {
        if let (None, Some(name)) = (&ids[node.index], node.declared.name.as_deref())
            && owners[name] == 1
        {
            ids[node.index] = texts.claim_exactly(name).map(id(IdForm::Name));
        }
    }

    // Operators with an id count too, so that giving one a uid does not move the others.
    let mut places = HashMap::<&str, usize>::new();
    for (node, state) in stateful() {
        let place = places.entry(state).or_default();
        *place += 1;
        ids[node.index]
            .get_or_insert_with(|| id(IdForm::Position)(texts.claim(&format!("{state}#{place}"))));
    }

    for node in job.planned() {
        ids[node.index].get_or_insert_with(|| id(IdForm::Stateless)(texts.claim(&node.name)));
    }
    ids
}
