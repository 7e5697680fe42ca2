//! The operators of one subtask, fused: each hands its batches straight to the next.

mod build;
mod environment;
mod in_flight;
mod inlet;
mod member;
mod outlet;
mod output;
mod queue;

use std::sync::Arc;
use std::time::{Duration, Instant};

pub use build::{MemberPlacement, Placement};
use chainring_plan::Plan;
use environment::Environment;
pub(crate) use in_flight::InFlight;
pub use in_flight::Stage;
use inlet::Inlet;
use member::{Instance, Member};

use crate::source::SourceMail;
use crate::state::{Snapshot, StateCount};
use crate::{AnyBatch, Barrier, Failure, Flow, Halt, Marker, Pace, Result, Signal};
use crate::{Tick, catch_panic};

pub(crate) type Outcome<T = ()> = Result<T, Halt<Failure>>;

/// One subtask's operators.
///
/// Every call catches panics and says which operator failed. After any error, only
/// [`close`](Self::close) may be called.
pub(crate) struct Chain {
    plan: Arc<Plan>,
    inlet: Inlet,
    /// The head first, and each after the one that feeds it.
    members: Vec<Member>,
    env: Environment,
    /// Once the input has ended, how many members have finished. They do so head first.
    finished: Option<usize>,
}

impl Chain {
    /// Gives the source at the head its mail. A tick should follow.
    pub fn tell_source(&mut self, mail: SourceMail) -> Outcome {
        self.guard(|chain| {
            member::call(&mut chain.members, &mut chain.env, |head, _| match head {
                Instance::Source(source) => source.tell(mail),
                Instance::Operator(_) => Ok(()),
            })
        })
    }

    /// Emits what is known before any record: restored watermarks, and sources with nothing to read.
    pub fn start(&mut self) -> Outcome {
        self.guard(|Self { members, env, .. }| {
            for index in 0..members.len() {
                let members = &mut members[index..];
                let furthest = member::call(members, env, |instance, out| match instance {
                    Instance::Source(source) => source.start(out).map(|()| None),
                    Instance::Operator(operator) => operator.start(out),
                })?;
                if let Some(time) = furthest {
                    let mut batch = members[0].new_input[0]();
                    batch.signal(Signal::exact_watermark(time));
                    member::offer(members, env, 0, &mut *batch)?;
                }
            }
            Ok(())
        })
    }

    /// Takes everything out of a batch from an input channel. Its oldest record left a source at
    /// `origin`. A small batch may be kept until more comes or the chain is flushed.
    pub fn receive(
        &mut self,
        channel: usize,
        batch: &mut dyn AnyBatch,
        origin: Instant,
    ) -> Outcome {
        self.guard(|it| it.inlet.receive(channel, batch, origin, &mut it.members, &mut it.env))
    }

    /// An input channel has ended. After the last one, the chain is behind until it has finished.
    pub fn end(&mut self, channel: usize) -> Outcome {
        let is_last = self.guard(|it| it.inlet.end(channel, &mut it.members, &mut it.env))?;
        self.finished = is_last.then_some(0);
        Ok(())
    }

    /// Polls the source and runs due timers. Bounded, and never waits for input.
    ///
    /// Answers with the longest time until the next tick, or none if only input or the waker
    /// calls for one.
    pub fn tick(&mut self) -> Outcome<Option<Duration>> {
        if self.finished.is_some() || !self.members.iter().any(|member| member.wants_ticks) {
            return Ok(None);
        }
        self.guard(|chain| {
            chain.env.origin = chain.env.watch.now();
            let mut next = Tick::Never;
            for index in 0..chain.members.len() {
                let member = &chain.members[index];
                // To those after it, a member that is behind would look like a silent input.
                if member.can_catch_up(&chain.env) {
                    return Ok(Some(Duration::ZERO));
                }
                if member.wants_ticks && !chain.is_paused(member) {
                    next = next.min(chain.tick_member(index)?);
                }
            }
            Ok(match next {
                Tick::Now => Some(Duration::ZERO),
                Tick::After(time) => Some(time),
                Tick::OnWake | Tick::Never => None,
            })
        })
    }

    /// Polls the source once, even if the chain is behind or paused.
    pub fn poll_source(&mut self) -> Outcome {
        if self.finished.is_some() { Ok(()) } else { self.guard(|it| it.tick_member(0).map(drop)) }
    }

    /// Whether it has work left from earlier input, which must come before any new input.
    pub fn is_behind(&self) -> bool {
        self.next_to_finish().is_some() || self.members.iter().any(|it| it.can_catch_up(&self.env))
    }

    /// As [`is_behind`](Self::is_behind), but work that is paused counts too.
    pub fn has_work_left(&self) -> bool {
        self.finished.is_some_and(|finished| finished < self.members.len())
            || self.members.iter().any(Member::is_behind)
    }

    /// Does one piece of that work, as far down the chain as there is any.
    pub fn catch_up(&mut self) -> Outcome<Flow> {
        self.guard(|chain| {
            chain.env.origin = chain.env.watch.now();
            if let Some(last) = chain.members.iter().rposition(|it| it.can_catch_up(&chain.env)) {
                return member::catch_up(&mut chain.members[last..], &mut chain.env);
            }
            let Some(next) = chain.next_to_finish() else { return Ok(Flow::Done) };
            let members = &mut chain.members[next..];
            let flow = member::call_operator(members, &mut chain.env, |it, out| it.finish(out))?;
            chain.finished = Some(next + usize::from(flow == Flow::Done));
            Ok(flow)
        })
    }

    pub fn check_cancelled(&self) -> Outcome {
        self.env.check_cancelled().map_err(|_| Halt::Cancelled)
    }

    /// Whether records may pile up in it, as a barrier is overdue and the budget has room.
    pub fn may_hold(&self) -> bool {
        self.env.may_hold()
    }

    pub fn has_room(&self) -> bool {
        self.env.budget.has_room_for_records()
    }

    pub fn is_barrier_overdue(&self) -> bool {
        self.env.is_barrier_overdue()
    }

    /// Whether a barrier may pass the work that it is behind with.
    pub fn may_be_overtaken(&self) -> bool {
        self.is_barrier_overdue() && !self.members.iter().any(|it| it.holds_up_barriers(&self.env))
    }

    /// From now on, no record is held for the sake of this barrier.
    pub fn settle(&mut self, barrier: Barrier) {
        self.env.settled_barrier = barrier.id;
    }

    /// Pauses all that comes before `stage`, and lets the rest run.
    pub fn run_from(&mut self, stage: Stage) {
        self.env.first_stage = stage;
    }

    /// Whether input is kept back, to be merged with more.
    pub fn holds_input(&self) -> bool {
        self.inlet.holds_input()
    }

    /// Pushes out every buffered record. Due before parking, before a barrier, and at the buffer
    /// timeout. Records that were kept back may set timers, so a tick should follow.
    pub fn flush(&mut self) -> Outcome {
        self.guard(|Self { inlet, members, env, .. }| {
            inlet.release(members, env)?;
            member::flush(members, env)
        })
    }

    /// Sends a marker on every edge out of the chain, after a [`flush`](Self::flush).
    pub fn broadcast(&mut self, marker: Marker) {
        self.members.iter_mut().for_each(|member| member.output.broadcast(marker));
    }

    /// Captures each operator's state, after a [`flush`](Self::flush). It emits nothing.
    pub fn snapshot(
        &mut self,
        barrier: Barrier,
        in_flight: Vec<InFlight>,
    ) -> Outcome<Vec<Snapshot>> {
        self.guard(|Self { members, env, .. }| {
            let snapshot = |(index, in_flight): (usize, InFlight)| {
                let started = env.host.uptime();
                let snapshot = member::call(&mut members[index..], env, |it, _| match it {
                    Instance::Source(source) => source.snapshot(barrier),
                    Instance::Operator(operator) => operator.snapshot(barrier),
                })?;
                Ok(in_flight.add_to(Snapshot { pause: env.host.uptime() - started, ..snapshot }))
            };
            in_flight.into_iter().enumerate().map(snapshot).collect()
        })
    }

    /// Recovery would now choose the snapshot `checkpoint`, so sinks commit up to it.
    pub fn commit(&mut self, checkpoint: u64, tells_source: bool) -> Outcome {
        self.guard(|Self { members, env, .. }| {
            (0..members.len()).try_for_each(|index| {
                member::call(&mut members[index..], env, |instance, _| match instance {
                    Instance::Source(source) if tells_source => source.commit(checkpoint),
                    Instance::Source(_) => Ok(()),
                    Instance::Operator(operator) => operator.commit(checkpoint),
                })
            })
        })
    }

    /// The keyed state of the operators that have any, by their index in the graph.
    pub fn count_state(&mut self) -> Outcome<Vec<(usize, StateCount)>> {
        self.guard(|Self { members, env, .. }| {
            let mut counts = Vec::new();
            for index in 0..members.len() {
                let count =
                    member::call(&mut members[index..], env, |instance, _| match instance {
                        Instance::Source(_) => Ok(None),
                        Instance::Operator(operator) => operator.count_state(),
                    })?;
                counts.extend(count.map(|count| (members[index].identity.operator, count)));
            }
            Ok(counts)
        })
    }

    /// Closes all operators, tail first, and reports the first error.
    pub fn close(mut self) -> Outcome {
        let mut outcome = Ok(());
        while let Some(Member { instance, identity, .. }) = self.members.pop() {
            let closed = catch_panic(move || match instance {
                Instance::Operator(mut operator) => operator.close(),
                Instance::Source(_) => Ok(()),
            });
            let closed = closed.unwrap_or_else(|panic| Err(panic.into()));
            outcome = outcome.and(closed.map_err(|halt| identity.blame(halt)));
        }
        outcome
    }

    /// Whether the input has ended, every operator has finished, and all output has left.
    pub fn is_finished(&self) -> bool {
        self.finished.is_some() && !self.has_work_left()
    }

    /// How quickly the chain, and what follows it, gets through input.
    pub fn pace(&self) -> &Pace {
        self.inlet.pace()
    }

    /// Sources wait for all stages, or one that feeds a late stage could keep it busy for ever.
    fn is_paused(&self, member: &Member) -> bool {
        match member.instance {
            Instance::Source(_) => self.env.first_stage != Stage::FIRST,
            Instance::Operator(_) => member.identity.is_input_paused(&self.env),
        }
    }

    fn next_to_finish(&self) -> Option<usize> {
        self.finished.filter(|next| self.members.get(*next).is_some_and(|it| !self.is_paused(it)))
    }

    fn tick_member(&mut self, index: usize) -> Result<Tick> {
        let tick = member::call(&mut self.members[index..], &mut self.env, |it, out| match it {
            Instance::Source(source) => source.poll(out),
            Instance::Operator(operator) => operator.tick(out).map(Some),
        })?;
        self.members[index].wants_ticks = tick != Some(Tick::Never);
        if tick.is_none() {
            self.finished = Some(0);
        }
        Ok(tick.unwrap_or(Tick::Now))
    }

    fn guard<R>(&mut self, call: impl FnOnce(&mut Self) -> Result<R>) -> Outcome<R> {
        self.env.watch.resume();
        let result = catch_panic(|| call(self)).unwrap_or_else(|panic| Err(panic.into()));
        result.map_err(|halt| self.members[self.env.running].identity.blame(halt))
    }
}
