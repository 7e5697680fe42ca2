//! Describes an unnamed operator, so that a restore can detect that two have swapped positions.

use std::collections::BTreeSet;

use crate::{IdForm, Plan, PlannedOperator, Role};

/// Properties of an operator, each under a name. They do not depend on any setting.
#[derive(Debug, Default)]
pub struct Likeness {
    /// Properties that edits rarely change: its types, and its nearest stateful or named
    /// neighbours.
    pub firm: Vec<(&'static str, String)>,
    /// The unnamed stateless operators around it, which edits often add and remove. Sinks are left
    /// out.
    pub loose: Vec<(&'static str, String)>,
}

#[derive(Default)]
struct Neighbours<'a> {
    nearest: BTreeSet<&'a str>,
    on_the_way: Vec<(&'a str, &'a str)>,
}

impl Plan {
    /// Empty if the user has given the operator its id.
    pub fn likeness(&self, operator: &PlannedOperator) -> Likeness {
        if operator.id.form == IdForm::Stateless {
            let is_peer = |it: &&PlannedOperator| {
                it.id.form == IdForm::Stateless && it.declared.kind == operator.declared.kind
            };
            let peers = self.operators().filter(is_peer).count().to_string();
            let firm = vec![("types", operator.declared.rust_type.to_owned()), ("peers", peers)];
            return Likeness { firm, loose: Vec::new() };
        }
        if operator.id.form != IdForm::Position {
            return Likeness::default();
        }
        let before = self.neighbours(operator, |it| {
            it.inputs.iter().map(|edge| self.edges[*edge].from).collect()
        });
        let after = self.neighbours(operator, |it| {
            it.outputs.iter().map(|edge| self.edges[*edge].to).collect()
        });
        Likeness {
            firm: vec![
                ("types", operator.declared.rust_type.to_owned()),
                ("reads", format!("{:?}", before.nearest)),
                ("feeds", format!("{:?}", after.nearest)),
            ],
            loose: vec![
                ("before", format!("{:?}", before.on_the_way)),
                ("after", format!("{:?}", after.on_the_way)),
            ],
        }
    }

    /// Walks in one direction to the nearest stateful operators. One whose id is its position is
    /// recorded by its type, since positions may shift.
    fn neighbours(
        &self,
        from: &PlannedOperator,
        next: impl Fn(&PlannedOperator) -> Vec<usize>,
    ) -> Neighbours<'_> {
        let (mut found, mut visited) = (Neighbours::default(), BTreeSet::new());
        let mut ahead = next(from);
        while let Some(index) = ahead.pop() {
            let operator = self.operator(index);
            match operator.id.form {
                IdForm::Uid | IdForm::Name => _ = found.nearest.insert(&operator.id.text),
                IdForm::Position => _ = found.nearest.insert(operator.declared.rust_type),
                IdForm::Stateless if visited.insert(index) => {
                    if !operator.name.starts_with(operator.declared.kind) {
                        found.nearest.insert(&operator.name);
                    } else if operator.declared.role() != Role::Sink {
                        found
                            .on_the_way
                            .push((operator.declared.kind, operator.declared.rust_type));
                    }
                    ahead.extend(next(operator));
                }
                IdForm::Stateless => {}
            }
        }
        found
    }
}
