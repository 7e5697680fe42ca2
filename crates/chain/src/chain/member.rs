//! One operator in its chain: it is given batches, measured, and kept track of while it is behind.
//!
//! Functions here take the members *from the one at hand onwards*. An operator only ever feeds
//! later ones, so the slice splits into the caller and everything it can reach.
//!
//! A member is *behind* while it has a backlog of input or holds output. Its operator gets nothing
//! newer until both are gone, held output first, so order is kept. Both stay within a batch or two
//! unless a barrier is overdue.

use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use chainring_plan::Site;
use chainring_store::pulse;

use super::Stage;
use super::environment::Environment;
use super::output::{Emitter, Output};
use super::queue::{Entry, Queue};
use crate::meter::OperatorMeter;
use crate::notice::Scope;
use crate::{AnyBatch, Downstream, Failure, Flow, Halt, NO_TIME, Operator, Pace, Result};
use crate::{BoxBatch, SourceOperator, Subtask};

pub(super) struct Member {
    pub instance: Instance,
    pub identity: Identity,
    pub output: Output,
    /// Input that the operator has not processed, by the index of the input.
    pub backlog: Queue,
    /// Makes an empty batch for each input.
    pub new_input: Vec<fn() -> BoxBatch>,
    /// The highest watermark in flight at a restore. The input may start further back.
    pub restored_watermark: i64,
    pub wants_ticks: bool,
    /// Sizes its input by its own time, so that a slow operator can be cancelled between pieces.
    pub pace: Pace,
    /// Whether it has had input since it was last flushed.
    pub is_unflushed: bool,
}

/// One copy of an operator, restored and opened.
pub(super) enum Instance {
    /// It is the head of its chain.
    Source(Box<dyn SourceOperator>),
    Operator(Box<dyn Operator>),
}

pub(super) struct Identity {
    /// Its index in the chain.
    pub position: usize,
    /// Its index in the graph.
    pub operator: usize,
    pub location: Site,
    pub subtask: Subtask,
    pub scope: Rc<Scope>,
}

impl Identity {
    pub fn blame(&self, halt: Halt) -> Halt<Failure> {
        let Subtask { operator, index, parallelism, .. } = &self.subtask;
        let subtask = Some((*index, *parallelism));
        halt.map_failure(|cause| Failure::at(operator.clone(), self.location, subtask, cause))
    }

    pub fn meter(&self) -> &Arc<OperatorMeter> {
        &self.subtask.meter
    }

    pub fn is_input_paused(&self, env: &Environment) -> bool {
        Stage::input_of(self.operator) < env.first_stage
    }

    pub fn is_output_paused(&self, env: &Environment) -> bool {
        Stage::output_of(self.operator) < env.first_stage
    }
}

impl Member {
    pub fn is_behind(&self) -> bool {
        !self.backlog.is_empty() || !self.output.held.is_empty()
    }

    /// Whether it is behind, and may do something about that.
    pub fn can_catch_up(&self, env: &Environment) -> bool {
        !self.output.held.is_empty() && !self.identity.is_output_paused(env)
            || !self.backlog.is_empty() && !self.identity.is_input_paused(env)
    }

    /// Whether its backlog has records that no barrier may overtake.
    pub fn holds_up_barriers(&self, env: &Environment) -> bool {
        let Instance::Operator(operator) = &self.instance else { return false };
        let must_go_first =
            |it: &Entry| it.batch.records() > 0 && !operator.may_be_overtaken(it.index);
        self.can_catch_up(env) && self.backlog.entries.iter().any(must_go_first)
    }

    fn count_input(&mut self, batch: &mut dyn AnyBatch) {
        let meter = self.identity.meter();
        meter.records_in.add(batch.records() as u64);
        if self.restored_watermark != NO_TIME {
            let is_news = |time| time > self.restored_watermark;
            batch.signals().retain(|placed| placed.signal.watermark().is_none_or(is_news));
        }
        let highest = batch.signals().iter().rev().find_map(|placed| placed.signal.watermark());
        highest.inspect(|time| meter.watermark_in.raise(*time));
    }
}

/// Calls the first member, on its own time.
pub(super) fn call<R>(
    members: &mut [Member],
    env: &mut Environment,
    call: impl FnOnce(&mut Instance, &mut dyn Downstream) -> Result<R>,
) -> Result<R> {
    let (member, later) = members.split_first_mut().expect("a link stays inside its chain");
    let Member { instance, identity, output, .. } = member;
    env.running = identity.position;
    identity.meter().in_call.store(true, Relaxed);
    pulse::beat();
    let _scope = Scope::narrow_to(&identity.scope);
    let mut emitter = Emitter::new(identity, output, later, env);
    let result = call(instance, &mut emitter)?;
    identity.meter().in_call.store(false, Relaxed);
    if !emitter.is_charged {
        env.watch.charge(&identity.meter().own);
    }
    Ok(result)
}

/// Calls the first member unless it is a source. It may have to be called again at once even if
/// it says that it is blocked.
pub(super) fn call_operator(
    members: &mut [Member],
    env: &mut Environment,
    work: impl FnOnce(&mut dyn Operator, &mut dyn Downstream) -> Result<Flow>,
) -> Result<Flow> {
    let waits = env.waits;
    let flow = call(members, env, |instance, out| match instance {
        Instance::Operator(operator) => work(&mut **operator, out),
        Instance::Source(_) => Ok(Flow::Done),
    })?;
    // An operator further down has waited meanwhile, and may have taken this one's wake-up.
    Ok(if flow == Flow::Blocked && env.waits != waits { Flow::Yielded } else { flow })
}

/// Gives a batch to the first member. If that is behind, this waits for it, which is backpressure.
pub(super) fn deliver(
    members: &mut [Member],
    env: &mut Environment,
    batch: &mut dyn AnyBatch,
) -> Result {
    wait_for(members, env, Environment::may_hold)?;
    offer(members, env, 0, batch)?;
    see_through(members, env)
}

/// Waits for the first member to get through its input, unless the driver is needed. So the caller
/// learns what its batch has cost, and makes the next one smaller if an operator had to wait.
pub(super) fn see_through(members: &mut [Member], env: &mut Environment) -> Result {
    wait_for(members, env, |env| env.host.has_mail() || env.is_barrier_overdue())
}

#[inline]
fn wait_for(members: &mut [Member], env: &mut Environment, gives_up: GivesUp) -> Result {
    if members[0].is_behind() { wait_while_behind(members, env, gives_up) } else { Ok(()) }
}

type GivesUp = fn(&Environment) -> bool;

#[cold]
fn wait_while_behind(members: &mut [Member], env: &mut Environment, gives_up: GivesUp) -> Result {
    while members[0].can_catch_up(env) && !gives_up(env) {
        if catch_up(members, env)? == Flow::Blocked {
            flush(members, env)?;
            env.waits += 1;
            env.host.wait();
        }
    }
    Ok(())
}

/// Gives a batch to the first member, in pieces if it is slow. What it cannot take joins its backlog.
pub(super) fn offer(
    members: &mut [Member],
    env: &mut Environment,
    input: usize,
    batch: &mut dyn AnyBatch,
) -> Result {
    members[0].count_input(batch);
    let mut piece = None;
    while !batch.is_empty() {
        let member = &mut members[0];
        if member.is_behind() || member.identity.is_input_paused(env) {
            member.backlog.push_back(input, batch, &env.budget);
        } else if batch.records() > 2 * member.pace.size() {
            let piece = piece.get_or_insert_with(|| batch.new_empty());
            batch.move_front_to(member.pace.size(), &mut **piece);
            _ = process(members, env, input, &mut **piece)?;
        } else {
            _ = process(members, env, input, batch)?;
        }
    }
    Ok(())
}

/// Has the first member do one piece of the work that it is behind with.
pub(super) fn catch_up(members: &mut [Member], env: &mut Environment) -> Result<Flow> {
    env.check_cancelled()?;
    let (member, later) = members.split_first_mut().expect("a link stays inside its chain");
    if !member.output.held.is_empty() {
        env.running = member.identity.position;
        Emitter::new(&member.identity, &mut member.output, later, env).send_held()?;
        return Ok(Flow::Yielded);
    }
    match member.backlog.pop_front(2 * member.pace.size()) {
        Some((input, mut batch)) => process(members, env, input, &mut *batch),
        None => Ok(Flow::Done),
    }
}

fn process(
    members: &mut [Member],
    env: &mut Environment,
    input: usize,
    batch: &mut dyn AnyBatch,
) -> Result<Flow> {
    env.check_cancelled()?;
    members[0].is_unflushed = true;
    let (records, before) = (batch.records(), members[0].identity.meter().own.total.get());
    let flow = call_operator(members, env, |operator, out| operator.process(input, batch, out))?;
    let Member { pace, identity, output, backlog, .. } = &mut members[0];
    let took = Duration::from_nanos(identity.meter().own.total.get() - before);
    pace.observe_bytes(output.record_bytes());
    pace.observe(records - batch.records(), took);
    if flow != Flow::Done {
        backlog.push_front(input, batch, &env.budget);
    }
    Ok(flow)
}

/// Flushes these members and their outlets.
pub(super) fn flush(members: &mut [Member], env: &mut Environment) -> Result {
    for index in 0..members.len() {
        if std::mem::take(&mut members[index].is_unflushed) {
            let flush = |operator: &mut dyn Operator| operator.flush().map(|()| Flow::Done);
            _ = call_operator(&mut members[index..], env, |operator, _| flush(operator))?;
        }
        members[index].output.flush_outlets(env)?;
    }
    Ok(())
}
