//! Aggregates, and plain rows, as the content of windows.

use std::ops::Range;

use chainring_chain::Fallible;
use chainring_chain::state::paged::Bag;

use super::Content;
use crate::data::{Packed, RowKind, Value, pack};
use crate::operators::aggregate::{Accumulators, Aggregation};
use crate::operators::keyed::{Output, Rows};

/// It emits the key, and then the aggregates and the window.
impl Content for Aggregation {
    type Held = Accumulators;

    #[inline]
    fn add(&self, held: &mut Accumulators, rows: Rows<'_>, _: &mut Output<'_, '_>) -> Fallible {
        self.add_rows(held, rows)
    }

    fn merge(&self, held: &mut Accumulators, later: &Accumulators) -> Fallible {
        Self::merge(self, held, later)
    }

    fn emit(
        &self,
        held: &Accumulators,
        window: &[Value<'_>; 3],
        out: &mut Output<'_, '_>,
    ) -> Fallible {
        if held.is_empty() {
            return Ok(());
        }
        out.with_scratch(|scratch, out| {
            self.results(held, &mut scratch.bytes)?;
            window.iter().for_each(|bound| pack(bound, &mut scratch.bytes));
            out.emit(RowKind::Insert, [out.key(), &scratch.bytes]);
            Ok(())
        })
    }
}

/// It emits these columns of each row, and then the window.
pub struct Buffer(pub Range<usize>);

impl Content for Buffer {
    type Held = Bag<Packed>;

    fn add(&self, held: &mut Bag<Packed>, rows: Rows<'_>, out: &mut Output<'_, '_>) -> Fallible {
        rows.iter().for_each(|(row, kind)| {
            held.add(out.pack(rows.input, row, self.0.clone()), kind.weight())
        });
        Ok(())
    }

    fn merge(&self, held: &mut Bag<Packed>, later: &Bag<Packed>) -> Fallible {
        later.iter().for_each(|(row, count)| held.add(row, count));
        Ok(())
    }

    fn emit(
        &self,
        held: &Bag<Packed>,
        window: &[Value<'_>; 3],
        out: &mut Output<'_, '_>,
    ) -> Fallible {
        let window = Packed::of(window);
        held.copies().for_each(|row| out.emit(RowKind::Insert, [row, window.clone()]));
        Ok(())
    }
}
