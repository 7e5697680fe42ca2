//! A job as the API hands it over.

use chainring_chain::Blueprint;
use chainring_chain::source::EnumeratorFactory;
use chainring_checkpoint as checkpoint;
use chainring_plan::{IdForm, Likeness, Plan, StreamGraph};

/// A job's declaration and its code. An operator has the same index in both.
#[derive(Clone, Default)]
pub struct Program {
    /// The operators and edges, as plain data.
    pub graph: StreamGraph,
    /// Their code.
    pub blueprint: Blueprint,
}

impl Program {
    /// Each source's index in the graph, and what makes its enumerator.
    pub(crate) fn enumerators(
        &self,
        plan: &Plan,
    ) -> impl Iterator<Item = (usize, EnumeratorFactory)> {
        let factory = |index: usize| self.blueprint.operators[index].enumerator().cloned();
        plan.operators().filter_map(move |it| Some((it.index, factory(it.index)?)))
    }
}

/// The plan's operators as checkpoints know them, by their index in the graph.
pub(crate) fn stored_operators(plan: &Plan) -> Vec<checkpoint::Operator> {
    let unread_source = checkpoint::Operator {
        id: String::new(),
        id_form: checkpoint::IdForm::Position,
        name: String::new(),
        kind: String::new(),
        state_kind: None,
        source_line: String::new(),
        parallelism: 1,
        key_groups: 1,
        marks: checkpoint::Marks::default(),
    };
    let mut stored = Vec::new();
    for operator in plan.operators() {
        stored.resize(operator.index, unread_source.clone());
        let Likeness { firm, loose } = plan.likeness(operator);
        stored.push(checkpoint::Operator {
            id: operator.id.text.clone(),
            id_form: match operator.id.form {
                IdForm::Uid => checkpoint::IdForm::Uid,
                IdForm::Name => checkpoint::IdForm::Name,
                _ => checkpoint::IdForm::Position,
            },
            name: operator.name.clone(),
            kind: operator.declared.kind.to_owned(),
            state_kind: operator.declared.state.map(str::to_owned),
            source_line: format!("{}:{}", operator.declared.at.file(), operator.declared.at.line()),
            parallelism: operator.parallelism as u32,
            key_groups: operator.key_groups as u32,
            marks: checkpoint::Marks::new(&firm, &loose),
        });
    }
    stored
}
