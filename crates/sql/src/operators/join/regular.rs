//! The join that keeps both sides, and updates its output whenever either changes.

use chainring_chain::Fallible;
use chainring_operators::keyed::Wakes;
use serde::{Deserialize, Serialize};

use super::{Join, JoinKind, ordered};
use crate::data::{Packed, RowKind};
use crate::operators::keyed::{Output, Rows, TableLogic};
use crate::operators::ordered_map::OrderedMap;

pub struct RegularJoin {
    pub join: Join,
    /// Whether each side has retractions.
    pub updates: [bool; 2],
    /// How many milliseconds a row is kept.
    pub time_to_live: Option<i64>,
}

/// How many copies of a row there are; a count of its partners; and when it last came, if it can expire.
///
/// A partner that expires is not retracted, so it goes on counting. With a condition, the count is
/// of all distinct partners. Without one, the other side shows the others, and it is 1 if any has expired.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
struct Kept(i64, i64, i64);

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Sides {
    rows: [OrderedMap<Packed, Kept>; 2],
    /// When expired rows were last dropped.
    swept: i64,
}

impl RegularJoin {
    fn counts_partners(&self, side: usize) -> bool {
        self.join.condition.is_some() && self.join.kind.tracks(side)
    }

    /// Keeps or drops a row, and says whether that changes which distinct rows its side has.
    /// None for the retraction of a row that has expired.
    fn store(
        &self,
        side: usize,
        rows: &mut OrderedMap<Packed, Kept>,
        row: &Packed,
        kind: RowKind,
        now: i64,
    ) -> Option<bool> {
        let now = self.time_to_live.map_or(0, |_| now);
        let is_only_scanned =
            !self.updates[side] && !self.counts_partners(side) && self.join.kind.has_pairs();
        if is_only_scanned {
            rows.push_unsorted(row.clone(), Kept(1, 0, now));
            return Some(true);
        }
        let mut copies = 0;
        rows.update(row.clone(), |kept| {
            copies = kept.0 + kind.weight();
            *kept = if kind.adds() { Kept(copies, 0, now) } else { Kept(copies, kept.1, kept.2) };
            copies > 0
        });
        (copies >= 0).then_some(copies == i64::from(kind.adds()))
    }

    /// Drops rows that have outlived the time-to-live by up to a sixteenth, even if their key is busy.
    fn sweep(&self, sides: &mut Sides, now: i64) {
        let Some(life) = self.time_to_live.filter(|life| now - sides.swept > life / 16) else {
            return;
        };
        sides.swept = now;
        let has_lost_rows = sides.rows.each_mut().map(|rows| {
            let before = rows.len();
            rows.retain(|_, kept| now - kept.2 < life);
            rows.len() < before
        });
        for (side, rows) in sides.rows.iter_mut().enumerate() {
            if has_lost_rows[1 - side]
                && self.join.kind.tracks(side)
                && self.join.condition.is_none()
            {
                rows.map_values(|Kept(copies, _, came)| Kept(copies, 1, came));
            }
        }
    }
}

fn repeat(out: &mut Output<'_, '_>, copies: i64, kind: RowKind, parts: Option<[Packed; 2]>) {
    parts
        .into_iter()
        .flat_map(|parts| std::iter::repeat_n(parts, copies as usize))
        .for_each(|parts| out.emit(kind, parts));
}

impl TableLogic for RegularJoin {
    type State = Sides;
    const GROUPS: bool = false;

    fn on_rows(
        &self,
        rows: Rows<'_>,
        state: &mut Option<Sides>,
        out: &mut Output<'_, '_>,
    ) -> Fallible<Wakes> {
        let (join, side, (index, mut kind)) = (&self.join, rows.input.side, rows.only());
        let row = join.payload(rows.input, index, out);
        if join.kind != JoinKind::Inner {
            kind = if kind.adds() { RowKind::Insert } else { RowKind::Delete };
        }
        if join.has_null_key(rows.input, index) {
            repeat(out, 1, kind, join.alone(side, &row, false));
            return Ok(Wakes::Same);
        }
        let sides = state.get_or_insert_default();
        self.sweep(sides, out.now());
        let [left, right] = &mut sides.rows;
        let [own, others] = ordered(side, left, right);
        let distinct_before = own.len() as i64;
        if let Some(is_news) = self.store(side, own, &row, kind, out.now()) {
            // Without a condition, all rows of the other side get or lose their partners together.
            let flips_all = is_news && distinct_before == i64::from(!kind.adds());
            let affects_others = join.kind.tracks(1 - side)
                && if join.condition.is_some() { is_news } else { flips_all };
            let (mut partners, mut recounted) = (others.len() as i64, Vec::new());
            if join.kind.has_pairs() || affects_others || self.counts_partners(side) {
                partners = 0;
                join.partners(side, &row, others.iter(), |other, Kept(copies, count, _)| {
                    partners += 1;
                    let is_counted = join.condition.is_some() && !kind.adds();
                    let flips = affects_others && count == i64::from(is_counted);
                    let alone =
                        |has_partner| flips.then(|| join.alone(1 - side, &other, has_partner))?;
                    repeat(out, copies, RowKind::Delete, alone(!kind.adds()));
                    repeat(
                        out,
                        copies,
                        kind,
                        join.kind.has_pairs().then(|| ordered(side, row.clone(), other.clone())),
                    );
                    repeat(out, copies, RowKind::Insert, alone(kind.adds()));
                    recounted.extend((affects_others && join.condition.is_some()).then_some(other));
                })?;
            }
            recounted
                .into_iter()
                .for_each(|other| recount(others, other, |count| count + kind.weight()));
            if self.counts_partners(side) && kind.adds() {
                recount(own, row.clone(), |_| partners);
            }
            repeat(out, 1, kind, join.alone(side, &row, partners > 0));
        }
        state.take_if(|sides| sides.rows.iter().all(OrderedMap::is_empty));
        Ok(Wakes::Same)
    }
}

fn recount(rows: &mut OrderedMap<Packed, Kept>, row: Packed, count: impl FnOnce(i64) -> i64) {
    rows.update(row, |kept| {
        kept.1 = count(kept.1);
        true
    });
}
