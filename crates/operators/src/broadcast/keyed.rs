//! Updates that can reach the state of every key.

use std::sync::Arc;

use chainring_chain::state::ValueState;
use chainring_chain::{Data, Downstream, Fallible, Key, NO_TIME, Operator, Result, Subtask};

use super::{BroadcastState, Effects, around};
use crate::context::Emitting;
use crate::keyed::{Keyed, KeyedContext, KeyedProcess, PerKey, Processing, call};
use crate::{Context, SideOutput};

/// The keyed operator around a process function.
pub type Shell<K, T, P> = Keyed<K, PerKey<K, Processing<T, P>>, ()>;
type Visitor<'a, K, S, U> =
    dyn FnMut(&mut ValueState<S>, &mut KeyedContext<'_, K, U>) -> Fallible + 'a;

/// A keyed process operator, without the types of its function and input.
trait Visit<K, S>: Emitting {
    fn visit(
        &mut self,
        time: i64,
        out: &mut dyn Downstream,
        visit: &mut Visitor<'_, K, S, Self::Out>,
    ) -> Result;
}

impl<K: Key, T: Data, P: KeyedProcess<K, T>> Visit<K, P::State> for Shell<K, T, P> {
    fn visit(
        &mut self,
        time: i64,
        out: &mut dyn Downstream,
        visit: &mut Visitor<'_, K, P::State, P::Out>,
    ) -> Result {
        self.visit_keys(time, out, |_, state, scope| {
            let with_value = |value: &mut ValueState<_>, context: &mut KeyedContext<'_, _, _>| {
                if value.get().is_some() { visit(value, context) } else { Ok(()) }
            };
            call(state, scope, with_value).map(drop)
        })
    }
}

/// What a broadcast update can do in a keyed function with state `S` and output `U`.
///
/// Every subtask gets every update, so what it emits outside
/// [`for_each_key`](Self::for_each_key) is emitted once by each.
pub struct UpdateContext<'a, K, S, U> {
    operator: &'a mut dyn Visit<K, S, Out = U>,
    out: &'a mut dyn Downstream,
    time: i64,
    subtask: &'a Subtask,
}

impl<K, S, U: Data> UpdateContext<'_, K, S, U> {
    fn context(&mut self) -> Context<'_, U> {
        Context { outputs: self.operator.outputs(), out: self.out, time: self.time }
    }

    /// See [`Context::emit`].
    pub fn emit(&mut self, record: U) {
        self.context().emit(record);
    }

    /// See [`Context::emit_to`].
    pub fn emit_to<R: Data>(&mut self, side: SideOutput<R>, record: R) {
        self.context().emit_to(side, record);
    }

    /// The update's event time, if it has one. What is emitted has it too.
    pub fn event_time(&self) -> Option<i64> {
        Some(self.time).filter(|time| *time != NO_TIME)
    }

    /// Which copy of the operator this is, and its metrics.
    pub fn subtask(&self) -> &Subtask {
        self.subtask
    }

    /// Calls `visit` for each key of this subtask that has a value, in memory or on disk, in no
    /// particular order. It may change the value, emit and set timers. An error fails the job.
    ///
    /// Records and checkpoints wait until all keys have been visited.
    pub fn for_each_key(
        &mut self,
        mut visit: impl FnMut(&mut ValueState<S>, &mut KeyedContext<'_, K, U>) -> Fallible,
    ) {
        if self.operator.outputs().halt.is_none()
            && let Err(halt) = self.operator.visit(self.time, self.out, &mut visit)
        {
            let outputs = self.operator.outputs();
            (outputs.halt, outputs.is_interrupted) = (Some(halt), true);
        }
    }
}

/// Lets updates change the state that `inner` reads, emit, and visit its keys.
pub fn visiting<K: Key, T: Data, R: Data, B: Data, P: KeyedProcess<K, T>>(
    mut inner: Shell<K, T, P>,
    state: BroadcastState<B>,
    update: Arc<
        impl Fn(R, &mut B, &mut UpdateContext<'_, K, P::State, P::Out>) -> Fallible + 'static,
    >,
) -> Box<dyn Operator> {
    let subtask = inner.outputs().subtask.clone();
    around::<T, R, B, _>(
        Box::new(inner),
        (state, Effects::OnOutput),
        move |operator, state, (record, time), out| {
            let mut context = UpdateContext { operator, out, time, subtask: &subtask };
            let result = update(record, state, &mut context);
            context.context().settle(result)?;
            operator.outputs().flush(out)
        },
    )
}
