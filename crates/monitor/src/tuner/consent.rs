//! Which changes could show in a job's results, or be felt by the systems around it.
//!
//! Chaining alone never can. Parallelism can: it decides which records share a path and so keep their
//! order, which copy of an operator sees them, and how many copies there are.

use std::str::FromStr;

use chainring_plan::{Explanation, Partitioning, printable};
use serde::Serialize;

use super::layout::{Graph, Layout, Link};
use crate::Picture;

/// What the tuner does only with consent.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Risk {
    /// Records may come in another order, or to another copy of an operator.
    Reordering,
    /// An operator that owns resources in each subtask runs in more copies.
    Copies,
}

impl Risk {
    /// The word that gives consent to it.
    pub fn word(self) -> &'static str {
        match self {
            Self::Reordering => "reordering",
            Self::Copies => "copies",
        }
    }
}

/// The risks that the user has accepted. Parsed from their words, with commas between.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Consent(Vec<Risk>);

impl Consent {
    /// Whether it covers this risk.
    pub fn allows(&self, risk: Risk) -> bool {
        self.0.contains(&risk)
    }
}

impl FromStr for Consent {
    type Err = String;

    fn from_str(words: &str) -> Result<Self, String> {
        let risk = |word: &str| {
            let known = [Risk::Reordering, Risk::Copies].into_iter().find(|it| it.word() == word);
            known.ok_or_else(|| {
                format!("`{}` is neither `reordering` nor `copies`", printable(word))
            })
        };
        let words = words.split(',').map(str::trim).filter(|word| !word.is_empty());
        words.map(risk).collect::<Result<_, _>>().map(Self)
    }
}

/// A risk that a plan brings, and where.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Concern {
    /// Which consent it needs.
    pub risk: Risk,
    /// A sentence for the user.
    pub text: String,
}

/// The risks of going from the picture's plan to another plan of the same job.
pub fn concerns_of(picture: &Picture, plan: &Explanation) -> Vec<Concern> {
    // A job that has no plan yet has processed nothing that could be put out of order.
    Graph::of(picture).map_or(Vec::new(), |graph| concerns(&graph, &Layout::of(plan)))
}

/// The risks of going from the graph's own plan to `layout`.
pub(super) fn concerns(graph: &Graph, layout: &Layout) -> Vec<Concern> {
    let change = Change { graph, before: &graph.current, after: layout };
    let operators = || 0..graph.operators.len();
    let mut reordering: Vec<_> = graph.links.iter().filter_map(|it| change.rebalance(it)).collect();
    // A new rebalance is the cause of most disorder behind it, which need not be listed as well.
    if reordering.is_empty() {
        reordering.extend(operators().filter_map(|origin| change.disorder(origin)));
    }
    reordering.extend(operators().filter_map(|it| change.other_view(it)));
    let copies = operators().filter_map(|it| change.more_copies(it));
    let concern = |risk| move |text: String| Concern { risk, text: printable(&text).into_owned() };
    let reordering = reordering.into_iter().map(concern(Risk::Reordering));
    reordering.chain(copies.map(concern(Risk::Copies))).collect()
}

/// How much is left of the order in which an operator gave its records.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Order {
    Lost,
    /// The order within each split, or each key, is kept.
    PerSubtask,
    Whole,
}

struct Change<'a> {
    graph: &'a Graph<'a>,
    before: &'a Layout,
    after: &'a Layout,
}

impl Change<'_> {
    fn name(&self, operator: usize) -> &str {
        &self.graph.operators[operator].name
    }

    fn is_resized(&self, operator: usize) -> bool {
        self.before.parallelism[operator] != self.after.parallelism[operator]
    }

    fn is_keyed(&self, operator: usize) -> bool {
        self.graph.operators[operator].key_groups.is_some()
    }

    fn rebalance(&self, link: &Link) -> Option<String> {
        let (to, width) = (self.name(link.to), self.after.parallelism[link.to]);
        (scatters(link, self.after) && !scatters(link, self.before)).then(|| {
            format!("records are dealt out to {width} subtasks of `{to}`, and overtake each other")
        })
    }

    /// Whether an operator could tell that the records of `origin` come in another order.
    fn disorder(&self, origin: usize) -> Option<String> {
        if !self.graph.inputs(origin).is_empty() && !self.is_keyed(origin) {
            return None;
        }
        let (before, after) = (self.orders(origin, self.before), self.orders(origin, self.after));
        let witness = (origin + 1..before.len()).find(|&it| {
            let is_worse = after[it] < before[it];
            // Other splits or keys now share a subtask, so they interleave in another way.
            let is_remixed = self.is_resized(origin) && before[it] > Some(Order::Lost);
            if self.graph.picture.operators[it].traits.sink {
                is_worse
            } else {
                (is_worse || is_remixed) && self.minds_order(it)
            }
        })?;
        let (witness, origin) = (self.name(witness), self.name(origin));
        Some(format!("`{witness}` gets the records of `{origin}` in another order"))
    }

    /// The order of an origin's records at each operator that they reach. A keyed operator is an origin
    /// of its own, so they reach nothing beyond one.
    fn orders(&self, origin: usize, layout: &Layout) -> Vec<Option<Order>> {
        let mut orders = vec![None::<Order>; layout.parallelism.len()];
        let is_single = layout.parallelism[origin] == 1;
        orders[origin] = Some(if is_single { Order::Whole } else { Order::PerSubtask });
        for link in
            self.graph.links.iter().filter(|it| it.from == origin || !self.is_keyed(it.from))
        {
            let Some(sent) = orders[link.from] else { continue };
            let arrived = if scatters(link, layout) { Order::Lost } else { sent };
            orders[link.to] = Some(orders[link.to].map_or(arrived, |other| other.min(arrived)));
        }
        orders
    }

    fn minds_order(&self, operator: usize) -> bool {
        let seen = &self.graph.picture.operators[operator];
        if seen.traits.commutative_window {
            // Order decides which records are late, once there are any.
            return seen.total.late_records > 0;
        }
        let has_state = self.graph.operators[operator].state.is_some() && !seen.traits.asynchronous;
        has_state || seen.traits.owns_resources
    }

    /// The state of an unkeyed operator depends on which records each of its subtasks sees.
    fn other_view(&self, operator: usize) -> Option<String> {
        let (traits, name) = (self.graph.picture.operators[operator].traits, self.name(operator));
        if traits.source || traits.sink || self.is_keyed(operator) || !self.minds_order(operator) {
            None
        } else if traits.event_time {
            self.is_resized_up_to(operator).then(|| {
                format!(
                    "`{name}` makes watermarks from another mix of records, so others may be late"
                )
            })
        } else {
            self.is_resized(operator).then(|| format!("each copy of `{name}` sees other records"))
        }
    }

    /// Whether an operator, or any upstream of it, has another parallelism.
    fn is_resized_up_to(&self, operator: usize) -> bool {
        let mut resized: Vec<_> =
            (0..self.graph.operators.len()).map(|it| self.is_resized(it)).collect();
        self.graph.links.iter().for_each(|link| resized[link.to] |= resized[link.from]);
        resized[operator]
    }

    fn more_copies(&self, operator: usize) -> Option<String> {
        let traits = self.graph.picture.operators[operator].traits;
        let (before, after) = (self.before.parallelism[operator], self.after.parallelism[operator]);
        let owned = match traits {
            _ if after <= before => return None,
            _ if traits.source => "a reader",
            _ if traits.asynchronous => "calls in flight",
            _ if traits.owns_resources => "resources",
            _ => return None,
        };
        let name = self.name(operator);
        Some(format!("`{name}` runs in {after} copies, not {before}, each with {owned} of its own"))
    }
}

/// Whether one subtask's records go to several without regard to their key.
fn scatters(link: &Link, layout: &Layout) -> bool {
    let (producers, consumers) = (layout.parallelism[link.from], layout.parallelism[link.to]);
    match link.strategy(layout) {
        Partitioning::Rebalance | Partitioning::Shuffle => consumers > 1,
        Partitioning::Rescale => consumers > producers,
        _ => false,
    }
}
