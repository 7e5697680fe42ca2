//! Takes what an operator emits to the members and outlets that read it.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::Stage;
use super::environment::Environment;
use super::member::{self, Identity, Member};
use super::outlet::Outlet;
use super::queue::Queue;
use crate::meter::EdgeMeter;
use crate::{AnyBatch, BoxBatch, Downstream, Marker, Pace, Result, Signal};

/// How long an operator has to return after it was told to yield. Its output is held after that.
const YIELD_GRACE: Duration = Duration::from_millis(100);

/// All ways out of one member.
pub(super) struct Output {
    pub links: Vec<Link>,
    /// For each port, how quickly its records are dealt with, and how large they are.
    paces: Vec<Pace>,
    /// Output that has not been passed on, by port.
    pub held: Queue,
    /// The index of the last record whose size was sampled.
    sampled: usize,
}

/// An edge out of a member.
pub(super) struct Link {
    pub port: usize,
    /// The side output that it reads, or none for the main one.
    pub side: Option<&'static str>,
    pub meter: Arc<EdgeMeter>,
    pub target: Target,
    /// Takes the copy at a fork.
    pub spare: BoxBatch,
}

pub(super) enum Target {
    Member { distance: usize },
    Outlet(Box<Outlet>),
}

impl Output {
    pub fn new(links: Vec<Link>, pace: Pace) -> Self {
        let ports = 1 + links.iter().map(|link| link.port).max().unwrap_or(0);
        Self { links, paces: vec![pace; ports], held: Queue::default(), sampled: 0 }
    }

    /// About the size of a record of the main output.
    pub fn record_bytes(&self) -> usize {
        self.paces[0].record_bytes()
    }

    fn outlets(&mut self) -> impl Iterator<Item = (&mut Outlet, &EdgeMeter)> {
        self.links.iter_mut().filter_map(|link| match &mut link.target {
            Target::Outlet(outlet) => Some((&mut **outlet, &*link.meter)),
            Target::Member { .. } => None,
        })
    }

    pub fn flush_outlets(&mut self, env: &mut Environment) -> Result {
        self.outlets().try_for_each(|(outlet, meter)| outlet.flush(meter, env))
    }

    /// The outlets must have been flushed.
    pub fn broadcast(&mut self, marker: Marker) {
        self.outlets().for_each(|(outlet, _)| outlet.broadcast(marker));
    }
}

/// The rest of the chain, as one member sees it during one call.
pub(super) struct Emitter<'a> {
    identity: &'a Identity,
    output: &'a mut Output,
    later: &'a mut [Member],
    env: &'a mut Environment,
    /// When the operator was first told to yield.
    told_to_yield: Option<Duration>,
    /// Whether all the time of this call has been charged to the operator.
    pub is_charged: bool,
}

impl<'a> Emitter<'a> {
    pub fn new(
        identity: &'a Identity,
        output: &'a mut Output,
        later: &'a mut [Member],
        env: &'a mut Environment,
    ) -> Self {
        Self { identity, output, later, env, told_to_yield: None, is_charged: false }
    }

    /// Passes on the oldest piece of the held output.
    pub fn send_held(&mut self) -> Result {
        let Output { held, paces, .. } = &mut *self.output;
        let size = held.entries.front().map_or(1, |first| paces[first.index].size());
        held.pop_front(size).map_or(Ok(()), |(port, mut batch)| self.send(port, &mut *batch))
    }

    fn count(&self, batch: &mut dyn AnyBatch) {
        let meter = self.identity.meter();
        meter.records_out.add(batch.records() as u64);
        for placed in batch.signals() {
            match placed.signal {
                Signal::Watermark { time, .. } => meter.watermark_out.raise(time),
                Signal::Idle => meter.idle.store(true, Relaxed),
                Signal::Active => meter.idle.store(false, Relaxed),
                Signal::Probe(_) | Signal::Provisional(_) => {}
            }
        }
    }

    fn must_hold(&self) -> bool {
        let is_ignored = |told| self.env.host.uptime() >= told + YIELD_GRACE && self.env.may_hold();
        !self.output.held.is_empty() || self.told_to_yield.is_some_and(is_ignored)
    }

    #[cold]
    fn hold(&mut self, port: usize, batch: &mut dyn AnyBatch) -> Result {
        self.env.check_cancelled()?;
        if !self.output.links.iter().any(|link| link.port == port) {
            batch.clear();
            return Ok(());
        }
        self.output.held.push_back(port, batch, &self.env.budget);
        // Past the budget it is backpressure again, and the barrier has to wait.
        while !self.env.budget.has_room_for_records()
            && !self.output.held.is_empty()
            && !self.identity.is_output_paused(self.env)
        {
            self.send_held()?;
        }
        Ok(())
    }

    fn send(&mut self, port: usize, batch: &mut dyn AnyBatch) -> Result {
        let Self { identity, output: Output { links, paces, sampled, .. }, later, env, .. } = self;
        // Nothing further down may notice, and the operator may have no end of output.
        env.check_cancelled()?;
        let (records, pace) = (batch.records(), &mut paces[port]);
        if records > 0 {
            *sampled = if *sampled + 1 < records { *sampled + 1 } else { 0 };
            pace.observe_bytes(batch.bytes_of(*sampled));
        }
        let (mut links, mut began) =
            (links.iter_mut().filter(|it| it.port == port).peekable(), None);
        while let Some(Link { meter, target, spare, .. }) = links.next() {
            meter.records.add(records as u64);
            meter.tap.offer(batch);
            let batch = if links.peek().is_some() {
                batch.copy_to(&mut **spare);
                &mut **spare
            } else {
                &mut *batch
            };
            env.watch.charge(&identity.meter().own);
            began.get_or_insert(env.clocks());
            match target {
                Target::Member { distance } => {
                    member::deliver(&mut later[*distance - 1..], env, batch)?;
                    env.running = identity.position;
                }
                Target::Outlet(outlet) => outlet.send(batch, pace, meter, env)?,
            }
        }
        batch.clear();
        pace.observe(records, began.map_or(Duration::ZERO, |began| env.cost_since(began)));
        Ok(())
    }
}

impl Downstream for Emitter<'_> {
    fn emit(&mut self, port: usize, batch: &mut dyn AnyBatch) -> Result {
        if batch.is_empty() {
            return Ok(());
        }
        self.count(batch);
        if self.must_hold() { self.hold(port, batch) } else { self.send(port, batch) }
    }

    fn emit_last(&mut self, port: usize, batch: &mut dyn AnyBatch) -> Result {
        let before = self.env.watch.charged();
        self.emit(port, batch)?;
        self.is_charged = self.env.watch.charged() != before;
        Ok(())
    }

    fn batch_size(&self, port: usize) -> usize {
        let pace = &self.output.paces[port];
        if self.output.held.is_empty() { pace.size() } else { pace.fitting() }
    }

    fn should_yield(&mut self) -> bool {
        if self.told_to_yield.is_none() && self.env.wants_control() {
            self.told_to_yield = Some(self.env.host.uptime());
        }
        self.told_to_yield.is_some()
    }

    fn is_replaying(&self) -> bool {
        self.env.first_stage != Stage::FIRST
    }
}
