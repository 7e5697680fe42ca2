//! Resolves each operator's properties from the code and the settings, and records what decided
//! each.

use super::{identity, ordering};
use crate::settings::OperatorKey;
use crate::text::define_flag;
use crate::{
    Cause, Chaining, DEFAULT_SLOT_GROUP, Edge, Key, Operator, Partitioning, Role, Scaling,
    Settings, Stated, StreamGraph, keys,
};

/// A property's value and what decided it.
#[derive(Clone)]
pub(super) struct Decided<T> {
    pub value: T,
    /// `None` for a built-in default that has no setting.
    pub cause: Option<Cause>,
    /// The operator that it was decided for, which is another if it is inherited. `None` if it was
    /// decided for the whole job.
    pub owner: Option<usize>,
}

impl<T> Decided<T> {
    fn for_job(value: T, cause: Option<Cause>) -> Self {
        Self { value, cause, owner: None }
    }

    fn by_setting(settings: &Settings, key: &Key<T>) -> Self {
        Self::for_job(settings.get(key), Some(settings.cause(key)))
    }

    /// Its cause, if any, as a list.
    pub fn causes(&self) -> Vec<Cause> {
        self.cause.iter().cloned().collect()
    }

    /// The advice to remove its cause.
    pub fn removal(&self) -> String {
        self.cause.as_ref().map(Cause::removal).unwrap_or_default()
    }

    /// The value and its cause, as in `1, from .parallelism(1) (src/main.rs:7)`.
    pub fn describe(&self, value: impl std::fmt::Display) -> String {
        match &self.cause {
            Some(cause) => format!("{value}, from {cause}"),
            None => value.to_string(),
        }
    }
}

/// An operator with its properties settled.
pub(super) struct Node<'a> {
    pub index: usize,
    pub declared: &'a Operator,
    pub name: String,
    pub parallelism: Decided<usize>,
    /// The parallelism that it would have, if that was lowered to keep records in order.
    pub narrowed_from: Option<Decided<usize>>,
    /// A sink that needs the records of each key to reach this operator in order.
    pub keyed_sink: Option<usize>,
    pub max_parallelism: Decided<Option<usize>>,
    pub group: Decided<String>,
    pub chaining: Decided<Chaining>,
    pub inputs: Vec<usize>,
    pub outputs: Vec<usize>,
}

impl Node<'_> {
    pub fn is_unused_source(&self) -> bool {
        self.declared.role() == Role::Source && self.outputs.is_empty()
    }

    /// The call that created it.
    pub fn creation(&self) -> Cause {
        creation(self.declared)
    }

    /// The flag that would set one of its properties.
    pub fn flag<T>(&self, key: &OperatorKey<T>, value: impl std::fmt::Display) -> String {
        define_flag(&key.of(&self.name), value)
    }
}

/// A stream graph with everything settled but its chains.
pub(super) struct Job<'a> {
    pub graph: &'a StreamGraph,
    pub settings: &'a Settings,
    pub parallelism: Decided<usize>,
    pub chaining: Decided<bool>,
    pub nodes: Vec<Node<'a>>,
}

impl<'a> Job<'a> {
    pub fn resolve(graph: &'a StreamGraph, settings: &'a Settings) -> Self {
        let parallelism = match graph.parallelism {
            Some(Stated { value, at }) => {
                Decided::for_job(value, Some(Cause::call(format!("env.parallelism({value})"), at)))
            }
            None => Decided::by_setting(settings, &keys::PARALLELISM),
        };
        let chaining = match graph.chaining_disabled {
            Some(at) => {
                Decided::for_job(false, Some(Cause::call("env.disable_operator_chaining()", at)))
            }
            None => Decided::by_setting(settings, &keys::CHAINING),
        };
        let mut job = Self { graph, settings, parallelism, chaining, nodes: Vec::new() };

        let mut inputs = vec![Vec::new(); graph.operators.len()];
        for (index, edge) in graph.edges.iter().enumerate() {
            assert!(edge.from < edge.to, "an operator reads only from earlier ones");
            inputs[edge.to].push(index);
        }
        let keyed_sinks = ordering::keyed_sinks(graph, &inputs);
        for (name, mut inputs) in identity::names(&graph.operators).into_iter().zip(inputs) {
            inputs.sort_by_key(|&edge| graph.edges[edge].input);
            for &edge in &inputs {
                job.nodes[graph.edges[edge].from].outputs.push(edge);
            }
            let mut node = job.next_node(name, inputs);
            node.keyed_sink = keyed_sinks[node.index];
            ordering::narrow(&job, &mut node);
            job.nodes.push(node);
        }
        job
    }

    /// The operators that will run.
    pub fn planned(&self) -> impl Iterator<Item = &Node<'a>> {
        self.nodes.iter().filter(|node| !node.is_unused_source())
    }

    pub fn ends(&self, edge: &Edge) -> (&Node<'a>, &Node<'a>) {
        (&self.nodes[edge.from], &self.nodes[edge.to])
    }

    pub fn is_keyed(&self, node: &Node) -> bool {
        let mut stated = node.inputs.iter().filter_map(|&edge| self.graph.edges[edge].partitioning);
        stated.any(|partitioning| partitioning.value == Partitioning::Hash)
    }

    /// Settles the first operator that has no node yet. Those it reads from have theirs.
    fn next_node(&self, name: String, inputs: Vec<usize>) -> Node<'a> {
        let index = self.nodes.len();
        let declared = &self.graph.operators[index];
        let upstreams = || inputs.iter().map(|&edge| &self.nodes[self.graph.edges[edge].from]);
        let own = Overrides { settings: self.settings, name: &name, index };
        let single = declared.is_non_parallel().then(|| (1, creation(declared)));

        let parallelism = own
            .setting(&OperatorKey::PARALLELISM)
            .or_else(|| own.call(&declared.parallelism, |n| format!(".parallelism({n})")))
            .or_else(|| single.clone().map(|single| own.decide(single)))
            .or_else(|| {
                let upstream =
                    upstreams().next().filter(|_| declared.scaling == Scaling::Inherited)?;
                Some(upstream.parallelism.clone())
            })
            .unwrap_or_else(|| self.parallelism.clone());

        let max_parallelism = own
            .call(&declared.max_parallelism, |n| format!(".max_parallelism({n})"))
            .or_else(|| single.map(|single| own.decide(single)))
            .map(|Decided { value, cause, owner }| Decided { value: Some(value), cause, owner })
            .unwrap_or_else(|| Decided::by_setting(self.settings, &keys::MAX_PARALLELISM));

        let group = own
            .setting(&OperatorKey::SLOT_SHARING_GROUP)
            .or_else(|| {
                own.call(&declared.slot_sharing_group, |g| format!(".slot_sharing_group({g:?})"))
            })
            .or_else(|| {
                let first = &upstreams().next()?.group;
                upstreams().all(|other| other.group.value == first.value).then(|| first.clone())
            })
            .unwrap_or_else(|| Decided::for_job(DEFAULT_SLOT_GROUP.to_owned(), None));

        let chaining = own
            .setting(&OperatorKey::CHAINING)
            .or_else(|| {
                own.call(&declared.chaining, |chaining| match chaining {
                    Chaining::Disabled => ".disable_chaining()".to_owned(),
                    _ => ".start_new_chain()".to_owned(),
                })
            })
            .unwrap_or(Decided::for_job(Chaining::Default, None));

        let outputs = Vec::new();
        Node {
            index,
            declared,
            name,
            parallelism,
            narrowed_from: None,
            keyed_sink: None,
            max_parallelism,
            group,
            chaining,
            inputs,
            outputs,
        }
    }
}

/// Looks up the settings and calls that apply to one operator.
struct Overrides<'a> {
    settings: &'a Settings,
    name: &'a str,
    index: usize,
}

impl Overrides<'_> {
    fn setting<T>(&self, key: &OperatorKey<T>) -> Option<Decided<T>> {
        self.settings.for_operator(key, self.name).map(|found| self.decide(found))
    }

    fn call<T: Clone>(
        &self,
        stated: &Option<Stated<T>>,
        written: impl Fn(&T) -> String,
    ) -> Option<Decided<T>> {
        let Stated { value, at } = stated.as_ref()?;
        Some(self.decide((value.clone(), Cause::call(written(value), *at))))
    }

    fn decide<T>(&self, (value, cause): (T, Cause)) -> Decided<T> {
        Decided { value, cause: Some(cause), owner: Some(self.index) }
    }
}

fn creation(operator: &Operator) -> Cause {
    Cause::call(operator.kind, operator.at)
}
