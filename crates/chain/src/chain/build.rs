//! Builds a chain from a plan, and from what only its host knows.

use std::cell::Cell;
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use chainring_codec::groups_of;
use chainring_plan::{Plan, PlannedEdge};
use chainring_store::SubtaskState;

use super::environment::Environment;
use super::in_flight::Stored;
use super::inlet::Inlet;
use super::member::{Identity, Instance, Member};
use super::outlet::Outlet;
use super::output::{Link, Output, Target};
use super::queue::Queue;
use super::{Chain, Outcome, Stage};
use crate::meter::{EdgeMeter, OperatorMeter, Stopwatch};
use crate::notice::Scope;
use crate::partition::Partitioning;
use crate::state::Restored;
use crate::time::{AlignmentHandle, Lineage, Valve};
use crate::{
    Blueprint, BoxBatch, Host, NO_TIME, OperatorCode, Origin, Pace, Setup, Subtask, Writer,
    catch_panic,
};

/// Which part of a job a chain runs, and how it is wired.
pub struct Placement {
    /// The job's.
    pub plan: Arc<Plan>,
    /// Which copy of its operators it has. Each gets this with its own name, job and meter.
    pub subtask: Subtask,
    /// The head first, then in declaration order.
    pub members: Vec<MemberPlacement>,
    /// For each input channel, the edge that it belongs to.
    pub channels: Vec<usize>,
    /// How batches are sized.
    pub pace: Pace,
    /// Where a source at the head compares its progress with others.
    pub alignment: Option<AlignmentHandle>,
    /// Whether the watermarks in the restored state are dropped.
    pub resets_watermarks: bool,
}

/// One operator of a chain.
pub struct MemberPlacement {
    /// Its index in the graph.
    pub operator: usize,
    /// See [`Subtask::job`].
    pub job: String,
    /// This copy's share of the state to restore.
    pub state: Option<SubtaskState>,
    /// Where it reports.
    pub meter: Arc<OperatorMeter>,
    /// The edges out of it, in the plan's order.
    pub edges: Vec<OutputEdge>,
}

/// An edge's meter, and its writer unless it is chained.
type OutputEdge = (Arc<EdgeMeter>, Option<Box<dyn Writer>>);

impl Chain {
    /// Restores and opens the operators, tail first, so that each has somewhere to emit to.
    pub fn open(
        blueprint: &Blueprint,
        mut placement: Placement,
        host: Rc<dyn Host>,
    ) -> Outcome<Self> {
        let members = std::mem::take(&mut placement.members);
        let Placement { plan, subtask, channels, pace, .. } = &placement;
        let is_pointwise = |edge: &usize| {
            plan.producers(*edge, 0).len() < plan.operator(plan.edges[*edge].from).parallelism
        };
        let valve = Valve::new(channels.iter().map(is_pointwise));
        let input_of = |edge: &usize| (plan.edges[*edge].input, blueprint.edges[*edge].new_batch);
        let mut chain = Self {
            plan: plan.clone(),
            inlet: Inlet::new(channels.iter().map(input_of), valve, *pace),
            members: Vec::with_capacity(members.len()),
            env: Environment {
                host: host.clone(),
                cancelled: subtask.cancelled.clone(),
                budget: subtask.budget.clone(),
                watch: Stopwatch::new(host.clone()),
                running: 0,
                origin: Instant::now(),
                handed_on: Duration::ZERO,
                settled_barrier: 0,
                first_stage: Stage::FIRST,
                waits: 0,
            },
            finished: None,
        };
        let operators = members.iter().map(|member| member.operator).collect();
        let chain_watermark = Rc::new(Cell::new(NO_TIME));
        let mut builder = Builder { blueprint, placement, operators, host, chain_watermark };
        let opened = members.into_iter().rev().try_for_each(|member| {
            let (member, stored) = builder.member(member)?;
            chain.members.push(member);
            let member = chain.members.last_mut().expect("it was just added");
            let restored = catch_panic(|| stored.restore(member, &chain.plan, blueprint));
            restored.flatten().map_err(|cause| member.identity.blame(cause.into()))
        });
        chain.members.reverse();
        match opened {
            Ok(()) => Ok(chain),
            Err(halt) => {
                // The failure to open is the cause; an error in closing the rest would hide it.
                let _ = chain.close();
                Err(halt)
            }
        }
    }
}

struct Builder<'a> {
    blueprint: &'a Blueprint,
    placement: Placement,
    /// The index in the graph of each member, which rises along the chain.
    operators: Vec<usize>,
    host: Rc<dyn Host>,
    chain_watermark: Rc<Cell<i64>>,
}

impl Builder<'_> {
    fn position_of(&self, operator: usize) -> usize {
        self.operators.binary_search(&operator).expect("a chained edge stays inside its chain")
    }

    /// The opened operator, and the records that were in flight in it.
    fn member(&mut self, placement: MemberPlacement) -> Outcome<(Member, Stored)> {
        let MemberPlacement { operator, job, mut state, meter, edges } = placement;
        let (plan, blueprint, pace) = (&*self.placement.plan, self.blueprint, self.placement.pace);
        let planned = plan.operator(operator);
        let subtask = Subtask {
            operator: planned.name.clone(),
            job,
            meter,
            ..self.placement.subtask.clone()
        };
        let (position, index) = (self.position_of(operator), subtask.index);

        let mut side_outputs = Vec::new();
        let links = planned.outputs.iter().zip(edges).map(|(edge, (meter, writer))| {
            let (partitioning, code) = (Partitioning::of(plan, *edge), &blueprint.edges[*edge]);
            let PlannedEdge { side_output: side, to, .. } = plan.edges[*edge];
            let port = side.map_or(0, |name| port(&mut side_outputs, name, code.new_batch));
            let target = match writer {
                Some(it) => Target::Outlet(Box::new(Outlet::new(code, partitioning, it, index))),
                None => Target::Member { distance: self.position_of(to) - position },
            };
            Link { port, side, meter, target, spare: (code.new_batch)() }
        });
        let output = Output::new(links.collect(), pace);
        let mut inputs = planned.inputs.clone();
        inputs.dedup_by_key(|edge| plan.edges[*edge].input);

        let mut stored = Stored::take(&mut state);
        let key_groups = planned.key_groups as u32;
        let owned_groups = groups_of(index as u32, key_groups, subtask.parallelism as u32);
        let setup = Setup {
            subtask: subtask.clone(),
            restored: Restored { state, operator: planned.name.clone(), key_groups, owned_groups },
            side_outputs,
            on_error: planned.declared.on_error(),
            host: self.host.clone(),
            pace,
            alignment: self.placement.alignment.take_if(|_| position == 0),
            chain_watermark: self.chain_watermark.clone(),
            origin: Origin::new(operator, index),
            lineage: Lineage::of(plan, operator),
            resets_watermarks: self.placement.resets_watermarks,
            is_rehearsal: false,
        };
        stored.watermark_limit = setup.watermark_limit();
        let scope = Rc::new(Scope::current().at(&planned.name, Some(index)));
        let _scope = Scope::narrow_to(&scope);
        let location = planned.declared.at;
        let identity = Identity { position, operator, location, subtask, scope };
        let instance = catch_panic(|| match &blueprint.operators[operator] {
            OperatorCode::Source { reader, .. } => reader(setup).map(Instance::Source),
            OperatorCode::Operator(open) => open(setup).map(Instance::Operator),
        });
        let member = Member {
            instance: instance.flatten().map_err(|cause| identity.blame(cause.into()))?,
            identity,
            output,
            backlog: Queue::default(),
            new_input: inputs.iter().map(|edge| blueprint.edges[*edge].new_batch).collect(),
            restored_watermark: NO_TIME,
            wants_ticks: true,
            pace,
            is_unflushed: false,
        };
        Ok((member, stored))
    }
}

/// The port of the side output `name`, which is added if it is new.
fn port(
    sides: &mut Vec<(&'static str, BoxBatch)>,
    name: &'static str,
    new_batch: fn() -> BoxBatch,
) -> usize {
    1 + sides.iter().position(|(known, _)| *known == name).unwrap_or_else(|| {
        sides.push((name, new_batch()));
        sides.len() - 1
    })
}
