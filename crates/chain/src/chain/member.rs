//! Moves batches from one operator of a chain to the next, and measures each as it does.
//!
//! Functions here take the members *from the one at hand onwards*. An operator only ever feeds
//! later ones, so the slice splits into the caller and everything it can reach.

use std::panic::Location;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use super::outlet::Outlet;
use crate::halt::Result;
use crate::meter::{EdgeMeter, OperatorMeter, Stopwatch};
use crate::{AnyBatch, BoxBatch, Downstream, Failure, Halt, Host, Operator, Pace, Signal, Subtask};

/// What all members of a chain use.
pub(super) struct Shared {
    pub host: Rc<dyn Host>,
    pub watch: Stopwatch,
    /// The position of the member whose code is running. After a failure, that is the culprit.
    pub running: usize,
    /// When the records at hand left their source.
    pub origin: Instant,
    /// The time that other subtasks need for all that was sent to them. Batches are sized by it as
    /// by time spent here, or each quick task before a slow one would queue more than the next.
    pub handed_on: Duration,
}

pub(super) struct Member {
    pub operator: Box<dyn Operator>,
    pub identity: Identity,
    pub ticks: bool,
    links: Vec<Link>,
    meter: Arc<OperatorMeter>,
    /// Sizes its input by its own time, so that a slow operator can be cancelled between pieces.
    pace: Pace,
    /// Whether it has had input since it was last flushed.
    unflushed: bool,
}

pub(super) struct Identity {
    pub position: usize,
    pub location: &'static Location<'static>,
    pub subtask: Subtask,
}

/// An edge out of a member.
pub(super) struct Link {
    pub port: usize,
    pub meter: Arc<EdgeMeter>,
    pub target: Target,
    /// Takes the copy at a fork.
    pub spare: BoxBatch,
}

pub(super) enum Target {
    Member { distance: usize },
    Outlet(Box<Outlet>),
}

impl Identity {
    pub fn blame(&self, halt: Halt) -> Halt<Failure> {
        halt.map_failure(|cause| Failure {
            operator: self.subtask.operator.clone(),
            location: self.location,
            subtask: Some((self.subtask.index, self.subtask.parallelism)),
            cause,
        })
    }
}

impl Member {
    pub fn new(
        operator: Box<dyn Operator>,
        identity: Identity,
        links: Vec<Link>,
        meter: Arc<OperatorMeter>,
        pace: Pace,
    ) -> Self {
        Self { operator, identity, ticks: true, links, meter, pace, unflushed: false }
    }
}

/// Calls the first member, on its own time.
pub(super) fn call<R>(
    members: &mut [Member],
    shared: &mut Shared,
    call: impl FnOnce(&mut dyn Operator, &mut dyn Downstream) -> Result<R>,
) -> Result<R> {
    let (member, later) = members.split_first_mut().expect("a link stays inside its chain");
    let Member { operator, identity, links, meter, .. } = member;
    shared.running = identity.position;
    let mut tail = Tail { position: identity.position, links, meter, later, shared };
    meter.in_call.store(true, Relaxed);
    let result = call(&mut **operator, &mut tail)?;
    meter.in_call.store(false, Relaxed);
    shared.watch.charge(&meter.own);
    Ok(result)
}

/// Gives a batch to the first member, in pieces if it is slow.
pub(super) fn deliver(
    members: &mut [Member],
    shared: &mut Shared,
    input: usize,
    batch: &mut dyn AnyBatch,
) -> Result {
    members[0].unflushed = true;
    let mut piece = None;
    while batch.records() > 2 * members[0].pace.size() {
        let piece = piece.get_or_insert_with(|| batch.new_empty());
        batch.move_front_to(members[0].pace.size(), &mut **piece);
        process(members, shared, input, &mut **piece)?;
    }
    process(members, shared, input, batch)
}

fn process(
    members: &mut [Member],
    shared: &mut Shared,
    input: usize,
    batch: &mut dyn AnyBatch,
) -> Result {
    if shared.host.cancelled() {
        return Err(Halt::Cancelled);
    }
    let (records, meter) = (batch.records(), &members[0].meter);
    meter.records_in.add(records as u64);
    for mark in batch.marks() {
        if let Signal::Watermark { time, .. } = mark.signal {
            meter.watermark_in.raise(time);
        }
    }
    let before = meter.own.total.get();
    call(members, shared, |operator, out| operator.process(input, batch, out))?;
    let Member { pace, meter, .. } = &mut members[0];
    pace.observe(records, Duration::from_nanos(meter.own.total.get() - before));
    Ok(())
}

/// Flushes these members and their outlets.
pub(super) fn flush(members: &mut [Member], shared: &mut Shared) -> Result {
    for index in 0..members.len() {
        if std::mem::take(&mut members[index].unflushed) {
            call(&mut members[index..], shared, |operator, _| operator.flush())?;
        }
        flush_outlets(&mut members[index].links, shared)?;
    }
    Ok(())
}

fn flush_outlets(links: &mut [Link], shared: &mut Shared) -> Result {
    links.iter_mut().try_for_each(|link| match &mut link.target {
        Target::Outlet(outlet) => outlet.flush(&link.meter, shared),
        Target::Member { .. } => Ok(()),
    })
}

/// The rest of the chain, as one member sees it.
struct Tail<'a> {
    position: usize,
    links: &'a mut [Link],
    meter: &'a OperatorMeter,
    later: &'a mut [Member],
    shared: &'a mut Shared,
}

impl Tail<'_> {
    fn count(&self, batch: &mut dyn AnyBatch) {
        self.meter.records_out.add(batch.records() as u64);
        for mark in batch.marks() {
            match mark.signal {
                Signal::Watermark { time, .. } => self.meter.watermark_out.raise(time),
                Signal::Idle => self.meter.idle.store(true, Relaxed),
                Signal::Active => self.meter.idle.store(false, Relaxed),
                Signal::Probe(_) | Signal::Provisional(_) => {}
            }
        }
    }
}

impl Downstream for Tail<'_> {
    fn emit(&mut self, port: usize, batch: &mut dyn AnyBatch) -> Result {
        if batch.is_empty() {
            return Ok(());
        }
        self.count(batch);
        let mut links = self.links.iter_mut().filter(|link| link.port == port).peekable();
        if links.peek().is_none() {
            batch.clear();
            // Nothing further down would notice, and the operator may have no end of output.
            return if self.shared.host.cancelled() { Err(Halt::Cancelled) } else { Ok(()) };
        }
        while let Some(Link { meter, target, spare, .. }) = links.next() {
            meter.records.add(batch.records() as u64);
            meter.tap.offer(batch);
            let batch = if links.peek().is_some() {
                batch.copy_to(&mut **spare);
                &mut **spare
            } else {
                &mut *batch
            };
            self.shared.watch.charge(&self.meter.own);
            match target {
                Target::Member { distance } => {
                    deliver(&mut self.later[*distance - 1..], self.shared, 0, batch)?;
                    self.shared.running = self.position;
                }
                Target::Outlet(outlet) => outlet.send(batch, meter, self.shared)?,
            }
        }
        Ok(())
    }

    fn flush(&mut self) -> Result {
        self.shared.watch.charge(&self.meter.own);
        flush_outlets(self.links, self.shared)?;
        flush(self.later, self.shared)?;
        self.shared.running = self.position;
        Ok(())
    }

    fn handed_on(&self) -> Duration {
        self.shared.handed_on
    }
}
