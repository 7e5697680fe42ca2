//! The operators of one subtask, fused: each hands its batches straight to the next.

mod build;
mod inlet;
mod member;
mod outlet;

use std::time::{Duration, Instant};

pub use build::{Exit, MemberPlacement, Placement};
use inlet::Inlet;
use member::{Member, Shared};

use crate::halt::{Result, catch_panic};
use crate::source::SourceMail;
use crate::state::Snapshot;
use crate::{AnyBatch, Barrier, Failure, Halt, Pace, Tick};

type Outcome<T = ()> = Result<T, Halt<Failure>>;

/// One subtask's operators, driven by a host.
///
/// Every call catches panics and says which operator failed. After any error, only
/// [`close`](Self::close) may be called.
pub struct Chain {
    inlet: Inlet,
    /// The head first, and each after the one that feeds it.
    members: Vec<Member>,
    shared: Shared,
    finished: bool,
}

impl Chain {
    /// Gives the source at the head its mail. A tick should follow.
    pub fn tell_source(&mut self, mail: SourceMail) -> Outcome {
        self.guard(|chain| {
            member::call(&mut chain.members, &mut chain.shared, |head, _| head.tell(mail))
        })
    }

    /// Emits what is known before any record: restored watermarks, and sources with nothing to read.
    pub fn start(&mut self) -> Outcome {
        self.guard(|chain| chain.each(|operator, out| operator.start(out)))
    }

    /// Takes everything out of a batch from an input channel. Its oldest record left a source at
    /// `origin`. A small batch may be kept until more comes or the chain is flushed.
    pub fn receive(
        &mut self,
        channel: usize,
        batch: &mut dyn AnyBatch,
        origin: Instant,
    ) -> Outcome {
        self.guard(|Self { inlet, members, shared, .. }| {
            inlet.receive(channel, batch, origin, members, shared)
        })
    }

    /// An input channel has ended. After the last one, the operators finish.
    pub fn end(&mut self, channel: usize) -> Outcome {
        self.guard(|chain| {
            let last = chain.inlet.end(channel, &mut chain.members, &mut chain.shared)?;
            if last { chain.finish() } else { Ok(()) }
        })
    }

    /// Polls the source and runs due timers. Bounded, and never waits for input.
    ///
    /// Answers with the longest time until the next tick, or none if only input or the waker
    /// calls for one.
    pub fn tick(&mut self) -> Outcome<Option<Duration>> {
        if self.finished || !self.members.iter().any(|member| member.ticks) {
            return Ok(None);
        }
        self.guard(|chain| {
            chain.shared.origin = chain.shared.watch.now();
            let mut next = Tick::Never;
            for index in 0..chain.members.len() {
                if chain.members[index].ticks {
                    let members = &mut chain.members[index..];
                    let tick = member::call(members, &mut chain.shared, |op, out| op.tick(out))?;
                    chain.members[index].ticks = tick != Tick::Never;
                    next = next.min(tick);
                }
            }
            match next {
                Tick::Ended => chain.finish().map(|()| None),
                Tick::Now => Ok(Some(Duration::ZERO)),
                Tick::After(time) => Ok(Some(time)),
                Tick::OnWake | Tick::Never => Ok(None),
            }
        })
    }

    /// Pushes out every buffered record. Due before parking, before a barrier, and at the buffer
    /// timeout. Records that were kept back may set timers, so a tick should follow.
    pub fn flush(&mut self) -> Outcome {
        self.guard(Self::flush_all)
    }

    /// Whether input is kept back, to be merged with more.
    pub fn holds_input(&self) -> bool {
        self.inlet.holds_input()
    }

    /// Makes the source at the head end, at the next tick, as if its input had.
    pub fn drain(&mut self) {
        self.members[0].operator.drain();
    }

    /// Captures each operator's state, after a [`flush`](Self::flush). It emits nothing.
    pub fn snapshot(&mut self, barrier: Barrier) -> Outcome<Vec<Snapshot>> {
        let mut snapshots = Vec::with_capacity(self.members.len());
        self.guard(|chain| {
            chain.each(|operator, _| {
                let started = Instant::now();
                let snapshot = operator.snapshot(barrier)?;
                snapshots.push(Snapshot { pause: started.elapsed(), ..snapshot });
                Ok(())
            })
        })?;
        Ok(snapshots)
    }

    /// Recovery would now choose the snapshot `checkpoint`, so sinks commit up to it.
    pub fn commit(&mut self, checkpoint: u64) -> Outcome {
        self.guard(|chain| chain.each(|operator, _| operator.commit(checkpoint)))
    }

    /// Closes all operators, tail first, and reports the first error.
    pub fn close(mut self) -> Outcome {
        let mut outcome = Ok(());
        while let Some(Member { mut operator, identity, .. }) = self.members.pop() {
            let closed = catch_panic(move || operator.close()).unwrap_or_else(|e| Err(e.into()));
            outcome = outcome.and(closed.map_err(|halt| identity.blame(halt)));
        }
        outcome
    }

    /// Whether the input has ended and every operator has finished.
    pub fn is_finished(&self) -> bool {
        self.finished
    }

    /// How quickly the chain, and what follows it, gets through input.
    pub fn pace(&self) -> &Pace {
        self.inlet.pace()
    }

    fn finish(&mut self) -> Result {
        self.each(|operator, out| operator.finish(out))?;
        self.finished = true;
        self.flush_all()
    }

    fn flush_all(&mut self) -> Result {
        self.inlet.release(&mut self.members, &mut self.shared)?;
        member::flush(&mut self.members, &mut self.shared)
    }

    /// Calls every operator, head first.
    fn each(
        &mut self,
        mut call: impl FnMut(&mut dyn crate::Operator, &mut dyn crate::Downstream) -> Result,
    ) -> Result {
        (0..self.members.len()).try_for_each(|index| {
            member::call(&mut self.members[index..], &mut self.shared, &mut call)
        })
    }

    fn guard<R>(&mut self, call: impl FnOnce(&mut Self) -> Result<R>) -> Outcome<R> {
        self.shared.watch.resume();
        let result = catch_panic(|| call(self)).unwrap_or_else(|panic| Err(panic.into()));
        result.map_err(|halt| self.members[self.shared.running].identity.blame(halt))
    }
}
