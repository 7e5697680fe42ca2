//! What a jar says about its job. `Job.java` reads it, and hands it on to each worker.

use std::collections::BTreeMap;

use chainring_plan::{DEFAULT_KEY_GROUPS, Partitioning, Plan, PlannedOperator, Role, keys};
use serde::{Deserialize, Serialize};

pub(crate) type Config = BTreeMap<String, String>;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Description {
    pub name: String,
    /// The major and minor version that the classes were compiled against.
    pub flink_version: String,
    /// The binary's processor, as Java names it.
    pub architecture: String,
    /// The workers' working directory, on machines where it exists.
    pub directory: String,
    /// The program's own arguments, without the job flags.
    pub arguments: Vec<String>,
    /// The settings that workers plan the job with.
    pub settings: Config,
    /// Settings that override the cluster's configuration.
    pub flink_config: Config,
    /// A savepoint of Flink's to start from, unless `flink run` names another.
    pub savepoint: Option<String>,
    /// The location of that savepoint, or of the one whose state is in the jar.
    pub origin: Option<String>,
    /// Its identity, if the embedded host wrote it.
    pub origin_identity: Option<String>,
    /// Whether state is in the jar.
    pub has_state: bool,
    pub operators: Vec<Operator>,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Operator {
    pub index: usize,
    pub name: String,
    pub uid: String,
    pub state: Option<String>,
    /// Whether it has state by key group.
    pub keyed: bool,
    pub parallelism: usize,
    pub max_parallelism: usize,
    pub slot_sharing_group: String,
    pub starts_chain: bool,
    pub inputs: Vec<Edge>,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Edge {
    pub index: usize,
    pub from: usize,
    pub input: usize,
    pub strategy: Partitioning,
}

pub(crate) fn operators(plan: &Plan) -> Vec<Operator> {
    let edge = |&index: &usize| {
        let edge = &plan.edges[index];
        Edge { index, from: edge.from, input: edge.input, strategy: edge.strategy }
    };
    let operator = |it: &PlannedOperator| Operator {
        index: it.index,
        // Flink adds the word "Source" itself.
        name: if it.declared.role() == Role::Source {
            it.name.clone()
        } else {
            it.declared.role().label(&it.name)
        },
        uid: it.id.text.clone(),
        state: it.declared.state.map(str::to_owned),
        keyed: has_keyed_state(it),
        parallelism: it.parallelism,
        max_parallelism: max_parallelism(plan, it),
        slot_sharing_group: it.slot_sharing_group.clone(),
        starts_chain: plan.tasks[it.task].operators[0] == it.index,
        inputs: it.inputs.iter().map(edge).collect(),
    };
    plan.operators().map(operator).collect()
}

pub(crate) fn has_keyed_state(operator: &PlannedOperator) -> bool {
    operator.keyed && operator.declared.state.is_some()
}

/// Flink stores the max parallelism of a chain's head for all its operators, and refuses a
/// savepoint in which it differs. So an operator that must run as one subtask declares the job's
/// value, not 1.
fn max_parallelism(plan: &Plan, operator: &PlannedOperator) -> usize {
    let stated = match operator.key_groups {
        1 => plan.settings.get(&keys::MAX_PARALLELISM).unwrap_or(DEFAULT_KEY_GROUPS),
        groups => groups,
    };
    stated.max(operator.parallelism)
}
