//! Turns a batch of rows into the shell's records: one for each *group* of rows with one key.

use std::ops::Range;

use chainring_chain::{Batch, PlacedSignal};
use serde::{Deserialize, Serialize};

use super::Input;
use crate::data::{Chunk, Packed, RowGroups, TableBatch};

/// The shell can yield only between groups, and each row of a join may have any number of pairs.
pub(super) const MOST_JOINED_ROWS: u32 = 64;

/// The shell's record.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Group {
    pub key: Packed,
    /// Within [`Input::order`].
    pub rows: Range<u32>,
}

/// Moves watermarks behind the rows that follow them, so that they split no group.
pub(super) fn delay_watermarks(signals: &mut [PlacedSignal], rows: usize) {
    let mut limit = rows;
    for placed in signals.iter_mut().rev() {
        if placed.signal.watermark().is_some() {
            placed.at = limit;
        } else {
            limit = placed.at;
        }
    }
}

/// Groups the rows that have one key and time, and no signal between them.
pub(super) fn group_rows(
    input: &Input,
    keys: usize,
    times: &[i64],
    signals: &[PlacedSignal],
) -> RowGroups {
    let (rows, mut signals_before) = (times.len(), Vec::new());
    let mut grouped = RowGroups::of(&input.columns[..keys], rows);
    grouped.split_by(|row| times[row]);
    if signals.iter().any(|placed| (1..rows).contains(&placed.at)) {
        let ends = signals.iter().map(|placed| placed.at).chain([rows]);
        ends.zip(0_u32..).for_each(|(end, nth)| signals_before.resize(end, nth));
        grouped.split_by(|row| signals_before[row]);
    }
    grouped
}

/// Makes a record in `groups` for each group, and sorts the input's order by group.
pub(super) fn fill_batch(
    input: &mut Input,
    keys: usize,
    grouped: &RowGroups,
    (times, signals): (&[i64], &[PlacedSignal]),
    groups: &mut Batch<Group>,
) {
    let RowGroups { groups: of_row, firsts } = grouped;
    let mut next = vec![0_u32; firsts.len()];
    of_row.iter().for_each(|group| next[*group as usize] += 1);
    let (packed, mut start) = (grouped.packed(&input.columns[..keys]), 0);
    groups.records.extend(packed.iter().zip(&mut next).map(|(key, next)| {
        let rows = start..start + *next;
        (*next, start) = (rows.start, rows.end);
        Group { key: key.into(), rows }
    }));
    groups.times.extend(firsts.iter().map(|row| times[*row as usize]));
    groups.signals.extend(signals.iter().map(|placed| PlacedSignal {
        at: firsts.partition_point(|row| (*row as usize) < placed.at),
        ..*placed
    }));
    input.order.resize(of_row.len(), 0);
    for (row, group) in (0..).zip(of_row) {
        let next = &mut next[*group as usize];
        input.order[*next as usize] = row;
        *next += 1;
    }
}

/// The rows and signals of the groups that the shell has not come to.
pub(super) fn left_over(input: &Input, groups: &Batch<Group>) -> TableBatch {
    let start_of = |group: usize| {
        groups.records.get(group).map_or(input.order.len(), |it| it.rows.start as usize)
    };
    let moved = |it: &PlacedSignal| PlacedSignal { at: start_of(it.at) - start_of(0), ..*it };
    let rows = &input.order[start_of(0)..];
    let chunk = if rows.is_empty() { Chunk::default() } else { input.chunk.take(rows.to_vec()) };
    TableBatch::new(chunk, groups.signals.iter().map(moved).collect())
}
