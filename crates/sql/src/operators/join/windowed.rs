//! The join of the rows in one window, when that closes.

use chainring_chain::Fallible;
use chainring_chain::state::paged::Sequence;

use super::{Join, JoinKind, PAIRS_AT_ONCE};
use crate::data::{Packed, RowKind, Value};
use crate::operators::keyed::{Output, Rows};
use crate::operators::window::Content;

impl Content for Join {
    /// The rows of each side, and whether their key has a `NULL`.
    type Held = ([Sequence<Packed>; 2], bool);

    fn add(
        &self,
        (sides, has_null_key): &mut Self::Held,
        rows: Rows<'_>,
        out: &mut Output<'_, '_>,
    ) -> Fallible {
        *has_null_key = self.has_null_key(rows.input, rows.only().0);
        rows.iter()
            .for_each(|(row, _)| sides[rows.input.side].push(self.payload(rows.input, row, out)));
        Ok(())
    }

    fn emit(
        &self,
        (sides, has_null_key): &Self::Held,
        _: &[Value<'_>; 3],
        out: &mut Output<'_, '_>,
    ) -> Fallible {
        if self.kind == JoinKind::Inner && sides[1].len() <= PAIRS_AT_ONCE {
            // Nothing but the pairs is wanted, so no row needs a copy.
            let right = Vec::from_iter(sides[1].copies_from(|()| false).filter(|_| !has_null_key));
            let pair = |left: &Packed| {
                right.iter().for_each(|right| out.emit(RowKind::Insert, [&left[..], right]));
                !right.is_empty()
            };
            sides[0].visit_from(|()| false, pair);
            return Ok(());
        }
        let rows = |side: usize| sides[side].copies_from(|()| false);
        let mut has_partner = vec![false; if self.kind.tracks(1) { sides[1].len() } else { 0 }];
        let tried = match self.kind {
            _ if *has_null_key => 0,
            JoinKind::Semi | JoinKind::Anti | JoinKind::Mark if self.condition.is_none() => 1,
            _ => usize::MAX,
        };
        for left in rows(0) {
            let mut has_any = false;
            self.partners(0, &left, rows(1).zip(0..tried), |right, index| {
                has_any = true;
                has_partner.get_mut(index).into_iter().for_each(|flag| *flag = true);
                if self.kind.has_pairs() {
                    out.emit(RowKind::Insert, [left.clone(), right]);
                }
            })?;
            out.replace(None, self.alone(0, &left, has_any));
        }
        has_partner
            .into_iter()
            .zip(rows(1))
            .for_each(|(has_any, right)| out.replace(None, self.alone(1, &right, has_any)));
        Ok(())
    }
}
