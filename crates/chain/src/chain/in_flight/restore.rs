//! Gives a member its share of the records that were in flight.

use std::collections::HashMap;
use std::iter;
use std::sync::Arc;

use chainring_plan::Plan;
use chainring_store::{Original, SubtaskState};
use parking_lot::Mutex;

use super::{Header, Place, deciding_edge, has_keyed_state};
use crate::batch::Decoder;
use crate::chain::member::Member;
use crate::partition::Partitioning;
use crate::state::does_not_load;
use crate::time::routing;
use crate::{AnyBatch, Blueprint, BoxBatch, END_OF_TIME, Fallible, NO_TIME, PlacedSignal, Signal};

/// What all subtasks of one operator had in flight.
#[derive(Default)]
pub(in crate::chain) struct Stored {
    encoded: Arc<[Vec<u8>]>,
    /// A re-plan's, which take the place of the bytes.
    originals: Vec<Original>,
    droppable_fields: Vec<String>,
    /// Watermarks above this are dropped.
    pub watermark_limit: i64,
}

enum Records<'a> {
    Encoded(&'a [u8]),
    Values(&'a Mutex<BoxBatch>),
}

impl Stored {
    pub fn take(state: &mut Option<SubtaskState>) -> Self {
        state.as_mut().map_or_else(Self::default, |state| Self {
            encoded: std::mem::take(&mut state.in_flight),
            originals: std::mem::take(&mut state.originals.in_flight),
            droppable_fields: state.droppable_fields.clone(),
            watermark_limit: END_OF_TIME,
        })
    }

    fn batches(&self) -> Fallible<Vec<(Header, Records<'_>)>> {
        if !self.originals.is_empty() {
            let values = self.originals.iter().map(Original::get::<(Header, Mutex<BoxBatch>)>);
            return Ok(values.map(|(header, it)| (header.clone(), Records::Values(it))).collect());
        }
        let batches = self.encoded.iter().map(|bytes| {
            let mut bytes = bytes.as_slice();
            let header = chainring_codec::decode(&mut bytes).map_err(does_not_load)?;
            Ok((header, Records::Encoded(bytes)))
        });
        batches.collect()
    }

    pub fn restore(&self, member: &mut Member, plan: &Plan, blueprint: &Blueprint) -> Fallible {
        let batches = self.batches()?;
        if batches.is_empty() {
            return Ok(());
        }
        let (operator, subtask) = (member.identity.operator, member.identity.subtask.clone());
        let (is_keyed, routing) =
            (has_keyed_state(plan, operator), routing(plan, plan.operator(operator)));
        let (mut decoder, mut merge) = (Decoder::for_snapshot(), Merge::default());
        for (mut header, records) in batches {
            let is_rescaled = header.parallelism != subtask.parallelism;
            let deciding = match header.place {
                Place::Input(input) if is_rescaled => deciding_edge(plan, operator, input),
                _ => None,
            };
            if deciding.is_none() && header.subtask % subtask.parallelism != subtask.index {
                continue;
            }
            let Some((index, mut batch)) = destination(member, &header.place)? else { continue };

            // A keyed operator has heard all producers, so its watermarks hold for any key. Others
            // hold only for the records that they travelled with.
            let hold = is_keyed && matches!(header.place, Place::Input(_))
                || !is_rescaled && header.routing == routing;
            let limit = if hold { self.watermark_limit } else { NO_TIME };
            let is_kept = |time| time <= limit || time == END_OF_TIME && limit != NO_TIME;
            header.watermarks.retain(|(_, time)| is_kept(*time));
            header.watermark = if is_kept(header.watermark) { header.watermark } else { NO_TIME };
            let highest = header.watermarks.last().map_or(NO_TIME, |(_, time)| *time);
            member.restored_watermark = member.restored_watermark.max(highest);
            fill(&mut *batch, &header, records, &mut decoder)?;

            if let Some((edge, partitioning)) = deciding {
                let mut owners = Vec::new();
                match (partitioning, &blueprint.edges[edge].router) {
                    (Partitioning::Routed { key_groups }, Some(router)) => {
                        let subtasks = subtask.parallelism as u32;
                        router.route(&mut *batch, subtasks, key_groups, &mut owners)?;
                    }
                    // All subtasks get the broadcast state of the first, and so what that had yet
                    // to take in.
                    _ if header.subtask == 0 => {
                        owners.resize(batch.records(), subtask.index as u32)
                    }
                    _ => owners.resize(batch.records(), u32::MAX),
                }
                batch = own_records(batch, &owners, subtask.index);
            }
            match header.place {
                Place::Output(_) => {
                    member.output.held.push_back(index, &mut *batch, &subtask.budget)
                }
                Place::Input(_) if is_keyed && is_rescaled => {
                    // Other subtasks may have had these already, so they go before all of theirs.
                    if matches!(deciding, Some((_, Partitioning::Broadcast))) {
                        let signals = std::mem::take(batch.signals());
                        member.backlog.push_back(index, &mut *batch, &subtask.budget);
                        signals.into_iter().for_each(|placed| batch.signal(placed.signal));
                    }
                    merge.add(&header, index, batch);
                }
                Place::Input(_) => member.backlog.push_back(index, &mut *batch, &subtask.budget),
            }
        }
        for (input, mut batch) in merge.in_order() {
            member.backlog.push_back(input, &mut *batch, &subtask.budget);
        }
        let loader = decoder.loader.unwrap_or_default();
        loader.finish(&subtask.operator, &self.droppable_fields)
    }
}

/// The index of the input or port, and an empty batch for it. None for an output that nothing reads.
fn destination(member: &Member, place: &Place) -> Fallible<Option<(usize, BoxBatch)>> {
    Ok(match place {
        Place::Input(input) => {
            let gone = || does_not_load("it has records for a second input, and now has only one");
            Some((*input, member.new_input.get(*input).ok_or_else(gone)?()))
        }
        Place::Output(side) => {
            let link = member.output.links.iter().find(|link| link.side == side.as_deref());
            link.map(|link| (link.port, link.spare.new_empty()))
        }
    })
}

fn fill(
    batch: &mut dyn AnyBatch,
    header: &Header,
    records: Records,
    with: &mut Decoder,
) -> Fallible {
    match records {
        Records::Values(values) => values.lock().copy_to(batch),
        Records::Encoded(mut bytes) => {
            batch.times().extend(header.times.iter().flat_map(|(at, n)| iter::repeat_n(*at, *n)));
            batch.decode_records(with, &mut bytes)?;
        }
    }
    let placed = |&(at, time)| PlacedSignal { at, signal: Signal::exact_watermark(time) };
    *batch.signals() = header.watermarks.iter().map(placed).collect();
    Ok(())
}

/// The records whose owner is `subtask`, and all signals.
fn own_records(mut batch: BoxBatch, owners: &[u32], subtask: usize) -> BoxBatch {
    let choices: Vec<_> = owners.iter().map(|it| u32::from(*it as usize != subtask)).collect();
    let mut halves = [batch.new_empty(), batch.new_empty()];
    batch.scatter(&choices, &mut halves);
    let [own, _] = halves;
    own
}

/// Interleaves the backlogs of subtasks whose watermarks had come unequally far.
///
/// They are cut at their watermarks, and the pieces sorted by those. So each record meets the
/// watermark that it would have met, and is neither late for a higher one nor spared by a lower.
#[derive(Default)]
struct Merge {
    /// The watermark in force, the input, and records without signals.
    pieces: Vec<(i64, usize, BoxBatch)>,
    /// By subtask, the last watermark in its backlog so far.
    watermarks: HashMap<usize, i64>,
}

impl Merge {
    fn add(&mut self, header: &Header, input: usize, mut batch: BoxBatch) {
        let watermark = self.watermarks.entry(header.subtask).or_insert(header.watermark);
        let mut taken = 0;
        for PlacedSignal { at, signal } in std::mem::take(batch.signals()) {
            let mut piece = batch.new_empty();
            batch.move_front_to(at - std::mem::replace(&mut taken, at), &mut *piece);
            self.pieces.push((*watermark, input, piece));
            *watermark = signal.watermark().unwrap_or(NO_TIME).max(*watermark);
        }
        self.pieces.push((*watermark, input, batch));
    }

    fn in_order(mut self) -> impl Iterator<Item = (usize, BoxBatch)> {
        self.pieces.sort_by_key(|(watermark, ..)| *watermark);
        let mut last = NO_TIME;
        self.pieces.into_iter().map(move |(watermark, input, mut batch)| {
            if watermark > std::mem::replace(&mut last, watermark) {
                let signal = Signal::exact_watermark(watermark);
                batch.signals().push(PlacedSignal { at: 0, signal });
            }
            (input, batch)
        })
    }
}
