//! `OVER` in an order other than of time, where a row changes the results of all that sort after it.

use std::ops::Range;

use chainring_chain::Fallible;
use chainring_chain::state::paged::OrderedMap;
use chainring_operators::keyed::Wakes;

use super::aggregate::{Accumulators, Aggregation};
use super::keyed::{Output, Rows, TableLogic};
use crate::data::{Packed, RowKind, SortOrder};

/// It emits the payload and then the aggregates, whose frame starts at the partition's first row.
pub struct SortedOver {
    pub order: Vec<(usize, SortOrder)>,
    pub payload: Range<usize>,
    /// Whether rows that tie are in each other's frames, as with `RANGE`.
    pub includes_peers: bool,
    pub aggregation: Aggregation,
}

/// Rows that tie, as they came, each with the results that it was last emitted with.
type Peers = Vec<(Packed, Option<Packed>)>;

impl SortedOver {
    /// Adds the peers to the frame, and says whether any of their results has changed.
    fn renew(
        &self,
        peers: &mut Peers,
        frame: &mut Accumulators,
        out: &mut Output<'_, '_>,
    ) -> Fallible<bool> {
        let (mut has_changed, together) =
            (false, if self.includes_peers { peers.len() } else { 1 });
        for rows in peers.chunks_mut(together) {
            rows.iter().try_for_each(|(row, _)| {
                self.aggregation.add_row(frame, &Vec::from_iter(row.values()), 1)
            })?;
            let results = out.packed(|bytes| self.aggregation.results(frame, bytes))?;
            for (row, emitted) in
                rows.iter_mut().filter(|(_, emitted)| emitted.as_ref() != Some(&results))
            {
                let old = emitted.replace(results.clone()).map(|old| [row.clone(), old]);
                out.replace(old, Some([row.clone(), results.clone()]));
                has_changed = true;
            }
        }
        Ok(has_changed)
    }
}

impl TableLogic for SortedOver {
    type State = OrderedMap<Packed, Peers>;
    const GROUPS: bool = true;

    fn on_rows(
        &self,
        rows: Rows<'_>,
        state: &mut Option<Self::State>,
        out: &mut Output<'_, '_>,
    ) -> Fallible<Wakes> {
        let partition = state.get_or_insert_default();
        for (row, kind) in rows.iter() {
            let (key, row) = (
                out.sort_key(rows.input, row, &self.order, None),
                out.pack(rows.input, row, self.payload.clone()),
            );
            partition.update(key, |peers| {
                if kind.adds() {
                    peers.push((row, None));
                } else if let Some(place) = peers.iter().rposition(|(other, _)| *other == row)
                    && let (row, Some(results)) = peers.remove(place)
                {
                    out.emit(RowKind::Delete, [row, results]);
                }
                !peers.is_empty()
            });
        }
        let (mut frame, mut changed) = (Accumulators::default(), Vec::new());
        for (key, mut peers) in partition.iter() {
            if self.renew(&mut peers, &mut frame, out)? {
                changed.push((key, peers));
            }
        }
        changed.into_iter().for_each(|(key, peers)| partition.insert(key, peers));
        state.take_if(|partition| partition.is_empty());
        Ok(Wakes::Same)
    }
}
