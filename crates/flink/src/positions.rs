//! Refuses state that Flink would give to the wrong operator.
//!
//! Flink pairs state with operators by id alone, and an unnamed operator's id is its position. So
//! each unnamed operator stores a description of its *peers*, the unnamed operators with the same
//! kind of state, and a restore checks that they have not moved.

use std::collections::BTreeMap;

use chainring_chain::Fallible;
use chainring_checkpoint::Marks;
use chainring_plan::{IdForm, Likeness, Plan, PlannedOperator};
use serde::{Deserialize, Serialize};

/// An operator and its peers, by id. Empty for one with an id of the user's.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Peers(BTreeMap<String, Peer>);

#[derive(Serialize, Deserialize)]
struct Peer {
    description: String,
    marks: Marks,
}

impl Peers {
    pub fn of(plan: &Plan, operator: &PlannedOperator) -> Self {
        let is_unnamed = |it: &PlannedOperator| it.id.form == IdForm::Position;
        let is_peer =
            |it: &&PlannedOperator| it.declared.state == operator.declared.state && is_unnamed(it);
        let peers = plan.operators().filter(is_peer).filter(|_| is_unnamed(operator));
        Self(peers.map(|it| (it.id.text.clone(), Peer::new(plan, it))).collect())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Fails unless the positions that were stored with `operator` still mean the same operators.
    pub fn check(mut self, plan: &Plan, operator: &PlannedOperator) -> Fallible {
        let now = Self::of(plan, operator);
        if self.is_empty() || now.is_empty() {
            return Ok(());
        }
        for pinned in plan.operators().filter(|it| it.id.form == IdForm::Uid) {
            self.0.remove(&pinned.id.text);
        }
        let pairs = self.0.values().zip(now.0.values());
        let marks: Vec<_> = pairs.map(|(old, new)| (&old.marks, &new.marks)).collect();
        if self.0.keys().eq(now.0.keys()) && !Marks::show_a_swap(&marks) {
            return Ok(());
        }
        let calls = self.0.iter().map(|(id, old)| format!(".uid({id:?}) for {}", old.description));
        Err(format!(
            "the job's operators of its kind have changed. Some are known only by their position, \
             so their state could go to the wrong one. Give each that is new a name or uid of its \
             own, and add each of these calls to the operator that it describes, if the job still \
             has it: {}",
            calls.collect::<Vec<_>>().join("; ")
        )
        .into())
    }
}

impl Peer {
    fn new(plan: &Plan, operator: &PlannedOperator) -> Self {
        let line = format!("{}:{}", operator.declared.at.file(), operator.declared.at.line());
        let description = format!("{:?} (then at {line})", operator.name);
        let Likeness { firm, mut loose } = plan.likeness(operator);
        loose.push(("line", line));
        Self { description, marks: Marks::new(&firm, &loose) }
    }
}

#[cfg(test)]
mod tests {

    use chainring_codec::{from_slice, to_vec};
    use chainring_plan::{Category, Edge, Operator, Settings, Site, Stated, StreamGraph};

    use super::*;

    /// Sinks over one source, each with a type and perhaps a uid.
    fn plan_of(sinks: &[(&'static str, Option<&str>)]) -> Plan {
        let mut graph = StreamGraph::default();
        graph.operators.push(Operator::new("source", Category::Source, Site::caller()));
        for (rust_type, uid) in sinks {
            let to = graph.operators.len();
            graph.edges.push(Edge {
                is_changelog: false,
                from: 0,
                side_output: None,
                to,
                input: 0,
                partitioning: None,
            });
            graph.operators.push(Operator {
                state: Some("sink"),
                rust_type,
                uid: uid.map(|uid| Stated::here(uid.to_owned())),
                ..Operator::new("sink", Category::Sink, Site::caller())
            });
        }
        chainring_plan::plan(&graph, &Settings::default()).unwrap()
    }

    #[test]
    fn state_stays_with_an_unnamed_operator_or_is_refused() {
        let old = plan_of(&[("a", None), ("b", None)]);
        for (sinks, loads) in [
            (&[("a", None), ("b", None)][..], true),
            (&[("a", None), ("edited", None)], true),
            (&[("a", None), ("b", None), ("new", Some("new"))], true),
            (&[("a", Some("sink#1")), ("b", None)], true),
            (&[("b", Some("sink#2")), ("a", Some("sink#1"))], true),
            (&[("b", None), ("a", None)], false),
            (&[("new", None), ("a", None), ("b", None)], false),
            (&[("b", None)], false),
        ] {
            let (new, stored) =
                (plan_of(sinks), to_vec(&Peers::of(&old, old.operator(1))).unwrap());
            let check = |it| from_slice::<Peers>(&stored).unwrap().check(&new, it);
            let refusal = new.operators().skip(1).find_map(|it| check(it).err());
            assert_eq!(refusal.is_none(), loads, "{sinks:?}");
            assert!(refusal.is_none_or(|it| it.to_string().contains(".uid(\"sink#2\") for")));
        }
    }
}
