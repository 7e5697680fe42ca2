//! Encodes the records in flight.

use chainring_codec::Original;
use chainring_plan::Plan;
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
    encoded: Vec<Vec<u8>>,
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
            let encoded = catch_panic(|| encode(member, &self.plan, barrier));
            encoded.flatten().map_err(|cause| member.identity.blame(cause.into()))
        };
        self.members.iter_mut().map(of_member).collect()
    }
}

fn encode(member: &mut Member, plan: &Plan, barrier: Barrier) -> Fallible<InFlight> {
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
    let mut encoder = Encoder::for_snapshot();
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
        let mut bytes = chainring_codec::to_vec(&header)?;
        bytes.extend_from_slice(encoded_records(entry, &mut encoder)?);
        in_flight.encoded.push(bytes);
        if barrier.last {
            let mut copy = entry.batch.new_empty();
            entry.batch.copy_to(&mut *copy);
            in_flight.originals.push(Original::new((header, Mutex::new(copy))));
        }
    }
    Ok(in_flight)
}

/// They are kept, as a long backlog is in one checkpoint after another.
fn encoded_records<'a>(entry: &'a mut Entry, encoder: &mut Encoder) -> Fallible<&'a [u8]> {
    if entry.encoded.is_none() {
        let mut bytes = Vec::new();
        entry.batch.encode_records(encoder, &mut bytes)?;
        entry.encoded = Some(bytes);
    }
    Ok(entry.encoded.as_ref().expect("it was just made"))
}
