use std::fmt::Display;

use chainring_plan::{
    Category, Edge, Operator, Origin, Partitioning, Plan, Scaling, Settings, Site, Stated,
    StreamGraph, plan,
};

/// Where operators are created; `job.rs:1` in snapshots.
pub const CREATED: Site = Site::caller();
/// Where all other calls are made; `job.rs:2` in snapshots.
pub const CALLED: Site = Site::caller();

pub const FLAG: Origin = Origin::Flag("-D");

pub fn stated<T>(value: impl Into<T>) -> Option<Stated<T>> {
    Some(Stated { value: value.into(), at: CALLED })
}

/// Adds an operator that reads the union of `inputs`. An empty name is no name.
pub fn add(graph: &mut StreamGraph, kind: &'static str, name: &str, inputs: &[usize]) -> usize {
    let category = match kind {
        "source" => Category::Source,
        "sink" => Category::Sink,
        _ => Category::Transform,
    };
    let keyed = kind.starts_with("window");
    let mut operator = Operator::new(kind, category, CREATED);
    operator.name = (!name.is_empty()).then(|| name.to_owned());
    operator.state = keyed.then_some("window");
    if kind == "window_all" {
        operator.scaling = Scaling::NonParallel;
    }
    let to = graph.operators.len();
    graph.operators.push(operator);
    let partitioning = stated(Partitioning::Hash).filter(|_| keyed);
    let edge =
        |&from| Edge { is_changelog: false, from, side_output: None, to, input: 0, partitioning };
    graph.edges.extend(inputs.iter().map(edge));
    to
}

/// Operators in a line, each given as its kind and its name.
pub fn line(operators: &[(&'static str, &str)]) -> StreamGraph {
    let mut graph = StreamGraph::default();
    for (index, (kind, name)) in operators.iter().enumerate() {
        add(&mut graph, kind, name, index.checked_sub(1).as_slice());
    }
    graph
}

/// source → map-a → map-b → sink.
pub fn classic() -> StreamGraph {
    line(&[("source", ""), ("map", "map-a"), ("map", "map-b"), ("sink", "")])
}

pub fn flags(definitions: &[&str]) -> Settings {
    let mut settings = Settings::default();
    for definition in definitions {
        settings.define(definition, FLAG).unwrap();
    }
    settings
}

pub fn planned(graph: &StreamGraph, definitions: &[&str]) -> Plan {
    plan(graph, &flags(definitions)).unwrap()
}

/// The text, with locations that do not change when this file does.
pub fn shown(text: impl Display) -> String {
    let text = text.to_string().replace(&Origin::Code(CREATED).to_string(), "job.rs:1");
    text.replace(&Origin::Code(CALLED).to_string(), "job.rs:2")
}

pub fn lines(items: impl IntoIterator<Item = impl Display>) -> String {
    items.into_iter().map(shown).collect::<Vec<_>>().join("\n")
}
