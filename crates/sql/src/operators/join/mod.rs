//! Joins. Each side's columns are its key, then any time, and then the *payload* that is emitted.

mod interval;
mod lookup;
mod regular;
mod temporal;
mod windowed;

use std::ops::Range;

use arrow::datatypes::DataType;
use chainring_chain::Fallible;
pub use interval::IntervalJoin;
pub use lookup::{Cache, Lookup, LookupJoin};
pub use regular::RegularJoin;
pub use temporal::TemporalJoin;

use super::keyed::{Input, Output};
use crate::data::{Chunk, Packed, PackedRows, Value};
use crate::functions::{Program, filter_mask};

/// How many pairs are tested at once.
const PAIRS_AT_ONCE: usize = 1024;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum JoinKind {
    Inner,
    Left,
    Right,
    Full,
    /// Left rows that have a partner.
    Semi,
    /// Left rows that have none.
    Anti,
    /// Each left row, and whether it has a partner.
    Mark,
}

impl JoinKind {
    pub fn has_pairs(self) -> bool {
        matches!(self, Self::Inner | Self::Left | Self::Right | Self::Full)
    }

    /// Whether the output depends on whether a row of this side has any partner.
    pub fn tracks(self, side: usize) -> bool {
        match self {
            Self::Inner => false,
            Self::Full => true,
            _ => side == usize::from(self == Self::Right),
        }
    }
}

/// What all kinds of join have.
#[derive(Clone)]
pub struct Join {
    pub kind: JoinKind,
    /// The columns of the key in which a `NULL` equals nothing.
    pub strict_keys: Vec<usize>,
    pub payloads: [Range<usize>; 2],
    /// What a pair must meet beside equal keys.
    pub condition: Option<PairCondition>,
}

/// An expression over the left payload and then the right.
#[derive(Clone)]
pub struct PairCondition {
    pub program: Program,
    pub types: [Vec<DataType>; 2],
}

/// A row of `side` and one of the other, as left and right.
fn ordered<T>(side: usize, own: T, other: T) -> [T; 2] {
    if side == 0 { [own, other] } else { [other, own] }
}

impl Join {
    fn payload(&self, input: &Input, row: usize, out: &mut Output<'_, '_>) -> Packed {
        out.pack(input, row, self.payloads[input.side].clone())
    }

    /// Whether a row can have no partner, and so need not be kept.
    fn has_null_key(&self, input: &Input, row: usize) -> bool {
        self.strict_keys.iter().any(|key| input.columns[*key].is_null(row))
    }

    /// What the output has for a row apart from its pairs.
    fn alone(&self, side: usize, row: &Packed, has_partner: bool) -> Option<[Packed; 2]> {
        let other = match self.kind {
            _ if !self.kind.tracks(side) => None,
            JoinKind::Mark => Some(Packed::of([Value::Bool(has_partner)])),
            kind => (has_partner == (kind == JoinKind::Semi)).then(Packed::default),
        };
        other.map(|other| ordered(side, row.clone(), other))
    }

    /// Gives `each` those of the other side's `candidates` that a row of `side` pairs with.
    fn partners<T>(
        &self,
        side: usize,
        row: &Packed,
        mut candidates: impl Iterator<Item = (Packed, T)>,
        mut each: impl FnMut(Packed, T),
    ) -> Fallible {
        let Some(PairCondition { program, types }) = &self.condition else {
            candidates.for_each(|(other, more)| each(other, more));
            return Ok(());
        };
        loop {
            let some = Vec::from_iter(candidates.by_ref().take(PAIRS_AT_ONCE));
            if some.is_empty() {
                return Ok(());
            }
            let own = PackedRows::from_iter(std::iter::repeat_n(&row[..], some.len()));
            let [left, right] = ordered(side, own, some.iter().map(|it| &it.0[..]).collect());
            let columns = [left.columns(&types[0]), right.columns(&types[1])].concat();
            let mask = filter_mask(&program.evaluate(&Chunk::new(columns, some.len()))?[0]);
            some.into_iter()
                .zip(mask.values())
                .filter(|it| it.1)
                .for_each(|((other, more), _)| each(other, more));
        }
    }
}
