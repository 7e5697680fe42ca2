//! Builds a chain from the list of operators that its host gives.

use std::cell::Cell;
use std::collections::HashMap;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::{Duration, Instant};

use chainring_codec::SubtaskState;

use super::inlet::Inlet;
use super::member::{Identity, Link, Member, Shared, Target};
use super::outlet::Outlet;
use super::{Chain, Outcome};
use crate::halt::catch_panic;
use crate::meter::{EdgeMeter, OperatorMeter, Stopwatch};
use crate::ports::Sides;
use crate::time::{Lineage, Origin, Seat, Valve};
use crate::{Blueprint, BoxBatch, Host, NO_TIME, Pace, Partitioning, Setup, Subtask, Writer};

/// Which part of a job a chain runs, and how it is wired. The chain knows no more of the plan.
pub struct Placement {
    /// The head first, then in declaration order.
    pub members: Vec<MemberPlacement>,
    /// For each input channel, the edge that it belongs to.
    pub channels: Vec<usize>,
    /// How batches are sized.
    pub pace: Pace,
    /// Where a source at the head compares its progress with others.
    pub seat: Option<Seat>,
    /// Set when [`Host::cancelled`] is, for users' code to see.
    pub cancelled: Arc<AtomicBool>,
    /// Whether the watermarks in the restored state are dropped.
    pub resets_watermarks: bool,
}

/// One operator of a chain.
pub struct MemberPlacement {
    /// Its index in the blueprint.
    pub operator: usize,
    /// Which copy it is.
    pub subtask: Subtask,
    /// How many key groups its state has, over all copies.
    pub key_groups: u32,
    /// This copy's share of the state to restore.
    pub state: Option<SubtaskState>,
    /// Where its records and watermarks come from.
    pub lineage: Lineage,
    /// Where it reports.
    pub meter: Arc<OperatorMeter>,
    /// Every edge out of it: its index in the blueprint, its meter, and its exit unless chained.
    pub edges: Vec<(usize, Arc<EdgeMeter>, Option<Exit>)>,
}

/// An edge that leaves the chain.
pub struct Exit {
    /// How it spreads records.
    pub partitioning: Partitioning,
    /// Where it sends them.
    pub writer: Box<dyn Writer>,
}

impl Chain {
    /// Restores and opens the operators, tail first, so that each has somewhere to emit to.
    pub fn open(blueprint: &Blueprint, placement: Placement, host: Rc<dyn Host>) -> Outcome<Self> {
        let Placement { members, channels, pace, seat, cancelled, resets_watermarks } = placement;
        let mut builder = Builder {
            blueprint,
            positions: (0..).zip(&members).map(|(at, member)| (member.operator, at)).collect(),
            host: host.clone(),
            pace,
            seat,
            cancelled,
            resets_watermarks,
            chain_watermark: Rc::new(Cell::new(NO_TIME)),
        };
        let pointwise_edges = &members[0].lineage.pointwise_edges;
        let valve = Valve::new(channels.iter().map(|edge| pointwise_edges.contains(edge)));
        let watch = Stopwatch::new(host.clone());
        let mut chain = Self {
            inlet: Inlet::new(channels.iter().map(|edge| &blueprint.edges[*edge]), valve, pace),
            members: Vec::with_capacity(members.len()),
            shared: Shared {
                host,
                watch,
                running: 0,
                origin: Instant::now(),
                handed_on: Duration::ZERO,
            },
            finished: false,
        };
        let opened = members.into_iter().rev().try_for_each(|placement| {
            builder.member(placement).map(|member| chain.members.push(member))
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
    /// Each operator's place in the chain.
    positions: HashMap<usize, usize>,
    host: Rc<dyn Host>,
    pace: Pace,
    seat: Option<Seat>,
    cancelled: Arc<AtomicBool>,
    resets_watermarks: bool,
    chain_watermark: Rc<Cell<i64>>,
}

impl Builder<'_> {
    fn member(&mut self, placement: MemberPlacement) -> Outcome<Member> {
        let MemberPlacement { operator, mut subtask, key_groups, state, lineage, meter, edges } =
            placement;
        let spec = &self.blueprint.operators[operator];
        let position = self.positions[&operator];
        (subtask.meter, subtask.cancelled) = (meter.clone(), self.cancelled.clone());

        let mut sides = Vec::new();
        let links = edges.into_iter().map(|(edge, meter, exit)| {
            let edge = &self.blueprint.edges[edge];
            let port = edge.side.map_or(0, |name| side_port(&mut sides, name, edge.new_batch));
            let target = match exit {
                Some(exit) => Target::Outlet(Box::new(Outlet::new(edge, exit, subtask.index))),
                None => Target::Member { distance: self.positions[&edge.to] - position },
            };
            Link { port, meter, target, spare: (edge.new_batch)() }
        });
        let links = links.collect();

        let identity = Identity { position, location: spec.location, subtask: subtask.clone() };
        let setup = Setup {
            origin: Origin::new(operator, subtask.index),
            lineage,
            resets_watermarks: self.resets_watermarks,
            subtask,
            state,
            key_groups,
            sides: Sides {
                outputs: sides,
                on_error: spec.on_error,
                meter: meter.clone(),
                batch_size: self.pace.max(),
            },
            host: self.host.clone(),
            pace: self.pace,
            seat: self.seat.take_if(|_| position == 0),
            chain_watermark: self.chain_watermark.clone(),
        };
        match catch_panic(|| (spec.factory)(setup)).flatten() {
            Ok(operator) => Ok(Member::new(operator, identity, links, meter, self.pace)),
            Err(cause) => Err(identity.blame(cause.into())),
        }
    }
}

fn side_port(
    sides: &mut Vec<(&'static str, BoxBatch)>,
    name: &'static str,
    new_batch: fn() -> BoxBatch,
) -> usize {
    1 + sides.iter().position(|(known, _)| *known == name).unwrap_or_else(|| {
        sides.push((name, new_batch()));
        sides.len() - 1
    })
}
