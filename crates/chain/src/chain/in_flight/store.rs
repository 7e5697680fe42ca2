//! Encodes the records in flight.

use std::sync::Arc;

use chainring_plan::Plan;
use chainring_store::Original;
use parking_lot::Mutex;

use super::{Header, Place, has_keyed_state};
use crate::chain::member::Member;
use crate::chain::queue::Entry;
use crate::chain::{Chain, Outcome};
use crate::state::Snapshot;
use crate::time::routing;
use crate::{Barrier, END_OF_TIME, Encoder, Fallible, NO_TIME, catch_panic};

/// One member's batches, held output first.
#[derive(Default)]
pub(crate) struct InFlight {
    encoded: Vec<(Vec<u8>, Arc<[u8]>)>,
    /// Copies for a re-plan, each a [`Header`] and a `Mutex<BoxBatch>`.
    originals: Vec<Original>,
}

impl InFlight {
    pub(in crate::chain) fn add_to(self, mut snapshot: Snapshot) -> Snapshot {
        (snapshot.in_flight, snapshot.originals.in_flight) = (self.encoded, self.originals);
        snapshot
    }
}

impl Chain {
    /// What each member has in flight. It fails for records that would not come back as they are,
    /// and the chain can go on even so.
    pub fn in_flight(&mut self, barrier: Barrier) -> Outcome<Vec<InFlight>> {
        let of_member = |member: &mut Member| {
            if !member.is_behind() {
                return Ok(InFlight::default());
            }
            // Paused records have come out of a snapshot, so a skipped field has nothing to lose.
            let encoder = Encoder::for_snapshot(member.can_catch_up(&self.env));
            let encoded = catch_panic(|| encode(member, &self.plan, barrier, encoder));
            encoded.flatten().map_err(|cause| member.identity.blame(cause.into()))
        };
        self.members.iter_mut().map(of_member).collect()
    }
}

fn encode(
    member: &mut Member,
    plan: &Plan,
    barrier: Barrier,
    mut encoder: Encoder,
) -> Fallible<InFlight> {
    let Member { identity, output, backlog, .. } = member;
    let side = |port| output.links.iter().find(|link| link.port == port)?.side.map(str::to_owned);
    let held = output.held.entries.iter_mut().map(|it| (Place::Output(side(it.index)), it));
    let backlog = backlog.entries.iter_mut().map(|it| (Place::Input(it.index), it));
    let entries: Vec<_> = held.chain(backlog).collect();
    let last_with_records = entries.iter().rposition(|(_, entry)| entry.batch.records() > 0);
    let mut in_flight = InFlight::default();
    // Watermarks alone come again. Only keyed state may have been changed by a part of one.
    if last_with_records.is_none() && !has_keyed_state(plan, identity.operator) {
        return Ok(in_flight);
    }

    let routing = routing(plan, plan.operator(identity.operator));
    for (position, (place, entry)) in entries.into_iter().enumerate() {
        let records = entry.batch.records();
        // The input says again that it has ended, unless the job has been given more to read.
        let ends = |at| {
            Some(position) > last_with_records
                || Some(position) == last_with_records && at == records
        };
        let signals = entry.batch.signals().iter();
        let watermarks: Vec<_> = signals
            .filter_map(|placed| Some((placed.at, placed.signal.watermark()?)))
            .filter(|(at, time)| *time != END_OF_TIME || !ends(*at))
            .collect();
        if records == 0 && watermarks.is_empty() {
            continue;
        }
        let header = Header {
            subtask: identity.subtask.index,
            parallelism: identity.subtask.parallelism,
            routing: routing.clone(),
            place,
            watermark: identity.meter().watermark_out.get().unwrap_or(NO_TIME),
            times: entry.batch.times().chunk_by(i64::eq).map(|run| (run[0], run.len())).collect(),
            watermarks,
        };
        let records = encoded_records(entry, &mut encoder)?;
        in_flight.encoded.push((chainring_codec::to_vec(&header)?, records));
        if barrier.hands_over {
            let mut copy = entry.batch.new_empty();
            entry.batch.copy_to(&mut *copy);
            in_flight.originals.push(Original::new((header, Mutex::new(copy))));
        }
    }
    Ok(in_flight)
}

/// They are kept, as a long backlog is in one checkpoint after another.
fn encoded_records(entry: &mut Entry, encoder: &mut Encoder) -> Fallible<Arc<[u8]>> {
    if let Some(bytes) = &entry.encoded {
        return Ok(bytes.clone());
    }
    let mut bytes = Vec::new();
    entry.batch.encode_records(encoder, &mut bytes)?;
    Ok(entry.encoded.insert(bytes.into()).clone())
}
