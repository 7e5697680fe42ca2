//! A job's fixed graph, and its *layout*: the part of a plan that the tuner chooses.

use std::collections::HashMap;

use chainring_plan::explain::{ExplainedEdge, ExplainedOperator};
use chainring_plan::{Explanation, PARALLELISM_LIMIT, Partitioning, Reason, ReasonCode, printable};

use crate::Picture;

/// Each operator's parallelism, and where the chains are cut.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(super) struct Layout {
    /// By operator.
    pub parallelism: Vec<usize>,
    /// By edge.
    pub chained: Vec<bool>,
}

impl Layout {
    pub fn of(plan: &Explanation) -> Self {
        Self {
            parallelism: plan.operators.iter().map(|it| it.parallelism).collect(),
            chained: plan.edges.iter().map(|it| it.chained).collect(),
        }
    }

    /// Whether the two are so alike that a trial of one says enough about the other.
    pub fn resembles(&self, other: &Self) -> bool {
        let mut widths = self.parallelism.iter().zip(&other.parallelism);
        self.chained == other.chained && widths.all(|(&a, &b)| a.abs_diff(b) * 4 < a.max(b))
    }
}

/// An edge, with its ends as indexes.
#[derive(Clone, Copy)]
pub(super) struct Link<'a> {
    pub index: usize,
    pub from: usize,
    pub to: usize,
    pub planned: &'a ExplainedEdge,
}

impl Link<'_> {
    pub fn has(&self, code: ReasonCode) -> bool {
        self.planned.reasons.iter().any(|reason| reason.code == code)
    }

    /// Whether settings alone can chain it.
    pub fn can_chain(&self) -> bool {
        self.planned.reasons.iter().all(yields_to_settings)
    }

    /// Its partitioning under a layout.
    pub fn strategy(&self, layout: &Layout) -> Partitioning {
        if self.has(ReasonCode::KeyBy) || self.has(ReasonCode::Partitioning) {
            self.planned.ship_strategy
        } else if layout.parallelism[self.from] == layout.parallelism[self.to] {
            Partitioning::Forward
        } else {
            Partitioning::Rebalance
        }
    }
}

pub(super) fn yields_to_settings(reason: &Reason) -> bool {
    match reason.code {
        ReasonCode::ChainingDisabled => reason.causes.iter().all(|it| it.setting.is_some()),
        ReasonCode::Parallelism
        | ReasonCode::SlotSharingGroup
        | ReasonCode::ProducerChainingDisabled
        | ReasonCode::ConsumerChainingDisabled
        | ReasonCode::StartNewChain => true,
        _ => false,
    }
}

/// A job's operators and edges, under the plan of its picture.
pub(super) struct Graph<'a> {
    pub picture: &'a Picture,
    /// Each comes after all that it reads.
    pub operators: &'a [ExplainedOperator],
    /// In the order of their consumers.
    pub links: Vec<Link<'a>>,
    pub current: Layout,
}

impl<'a> Graph<'a> {
    pub fn of(picture: &'a Picture) -> Result<Self, String> {
        let plan = picture.plan.as_deref().ok_or("only a chainring job can be tuned")?;
        let places: HashMap<_, _> = plan.operators.iter().map(|it| &it.name).zip(0..).collect();
        let links = plan.edges.iter().enumerate().map(|(index, planned)| {
            let (from, to) = (*places.get(&planned.from)?, *places.get(&planned.to)?);
            (from < to).then_some(Link { index, from, to, planned })
        });
        // The picture has come over a network, and all that follows indexes into it.
        let fits = picture.operators.len() == plan.operators.len()
            && picture.edges.len() == plan.edges.len()
            && plan.operators.iter().all(|it| it.parallelism > 0 && it.task < picture.tasks.len());
        let links = links.collect::<Option<_>>().filter(|_| fits);
        let links = links.ok_or("the job's picture does not match its plan")?;
        Ok(Self { picture, operators: &plan.operators, links, current: Layout::of(plan) })
    }

    pub fn inputs(&self, operator: usize) -> &[Link<'a>] {
        let start = self.links.partition_point(|link| link.to < operator);
        &self.links[start..self.links.partition_point(|link| link.to <= operator)]
    }

    /// For each operator, the first one of its chain.
    pub fn heads(&self, chained: &[bool]) -> Vec<usize> {
        let mut heads: Vec<_> = (0..self.operators.len()).collect();
        for link in self.links.iter().filter(|link| chained[link.index]) {
            heads[link.to] = heads[link.from];
        }
        heads
    }

    /// The least and the greatest parallelism at which an operator still does the same job.
    pub fn bounds(&self, operator: usize) -> (usize, usize) {
        let planned = &self.operators[operator];
        // A broadcast is read once by each subtask, and the user's partitioner names subtasks.
        let counts_subtasks = self.inputs(operator).iter().any(|link| {
            matches!(link.planned.ship_strategy, Partitioning::Broadcast | Partitioning::Custom)
        });
        if planned.non_parallel || counts_subtasks {
            return (planned.parallelism, planned.parallelism);
        }
        (1, planned.max_parallelism.or(planned.key_groups).unwrap_or(PARALLELISM_LIMIT))
    }

    pub fn threads(&self, layout: &Layout) -> usize {
        let heads = self.heads(&layout.chained).into_iter().enumerate();
        heads.filter(|(index, head)| index == head).map(|(_, head)| layout.parallelism[head]).sum()
    }

    /// One line, such as `[orders]×1 [parse … sink]×4`.
    pub fn describe(&self, layout: &Layout) -> String {
        let heads = self.heads(&layout.chained);
        let task = |head: usize| {
            let members = self.operators.iter().zip(&heads).filter(|(_, it)| **it == head);
            let names: Vec<_> = members.map(|(operator, _)| printable(&operator.name)).collect();
            let chain = match &names[..] {
                [] => return None,
                [first, _, .., last] => format!("{first} … {last}"),
                few => few.join(", "),
            };
            Some(format!("[{chain}]×{}", layout.parallelism[head]))
        };
        (0..heads.len()).filter_map(task).collect::<Vec<_>>().join(" ")
    }
}
