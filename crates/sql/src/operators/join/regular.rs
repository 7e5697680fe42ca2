//! The join that keeps both sides, and updates its output whenever either changes.
//!
//! An inner join only ever scans a side that has no retractions. Such a side is kept in *runs*: an
//! entry holds some rows that one batch had for the key, packed one after another.

use chainring_chain::Fallible;
use chainring_chain::state::paged::OrderedMap;
use chainring_operators::keyed::Wakes;
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use super::{Join, JoinKind, PAIRS_AT_ONCE, ordered};
use crate::data::{Packed, PackedRows, RowKind, split_rows};
use crate::operators::keyed::{Output, Rows, TableLogic};

/// A run ends once it has so many bytes. The first run of each page stays in memory as the page's
/// fence, so it must be a small part of the page.
const RUN_BYTES: usize = 256;

pub struct RegularJoin {
    pub join: Join,
    /// Whether each side has retractions.
    pub updates: [bool; 2],
    /// Whether each side has one row for a key.
    pub unique: [bool; 2],
    /// How many milliseconds a row is kept.
    pub time_to_live: Option<i64>,
}

/// What is known of the copies of one row.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
#[serde(from = "Unnamed", into = "Unnamed")]
struct Kept {
    copies: i64,
    /// How many distinct partners it has, if a condition makes that differ from row to row.
    partners: i64,
    /// When it last came, if it can expire.
    arrival: i64,
    /// How many copies have had a partner that expired. That was not retracted, so they stay paired.
    settled: i64,
}

/// The stored form of [`Kept`], which has no names to repeat for each row.
#[derive(Serialize, Deserialize)]
struct Unnamed(i64, i64, i64, #[serde(default)] i64);

impl From<Unnamed> for Kept {
    fn from(Unnamed(copies, partners, arrival, settled): Unnamed) -> Self {
        Self { copies, partners, arrival, settled }
    }
}

impl From<Kept> for Unnamed {
    fn from(kept: Kept) -> Self {
        Self(kept.copies, kept.partners, kept.arrival, kept.settled)
    }
}

/// What came of keeping or dropping a copy of a row.
struct Stored {
    /// Whether it changes which distinct rows its side has.
    is_news: bool,
    was_settled: bool,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Sides {
    rows: [OrderedMap<Packed, Kept>; 2],
    /// When expired rows were last dropped.
    swept: i64,
}

impl RegularJoin {
    /// Whether the output may have retractions.
    pub fn retracts(&self) -> bool {
        self.updates != [false; 2] || !matches!(self.join.kind, JoinKind::Inner | JoinKind::Semi)
    }

    fn counts_partners(&self, side: usize) -> bool {
        self.join.condition.is_some() && self.join.kind.tracks(side)
    }

    /// Whether an entry of this side can hold more than one row.
    fn has_runs(&self, side: usize) -> bool {
        self.join.kind == JoinKind::Inner && !self.updates[side]
    }

    /// Whether the rows of this side are [appended](Self::append).
    fn appends(&self, side: usize) -> bool {
        self.has_runs(side) && !(self.unique[side] && self.time_to_live.is_some())
    }

    /// The rows in an entry of a side.
    fn rows_in<'a>(&self, side: usize, entry: &'a [u8]) -> impl Iterator<Item = &'a [u8]> {
        let runs = self.has_runs(side).then(|| split_rows(entry, self.join.payloads[side].len()));
        let whole = runs.is_none().then_some(entry);
        runs.into_iter().flatten().chain(whole)
    }

    /// Copies of the rows of a side.
    fn each_row(
        &self,
        side: usize,
        rows: &OrderedMap<Packed, Kept>,
    ) -> impl Iterator<Item = (Packed, Kept)> {
        rows.iter().flat_map(move |(entry, kept)| {
            let row =
                |row: &[u8]| if row.len() == entry.len() { entry.clone() } else { row.into() };
            SmallVec::<[_; 1]>::from_iter(self.rows_in(side, &entry).map(|it| (row(it), kept)))
        })
    }

    /// Keeps new rows of an inner join as runs, and emits their pairs.
    fn append(&self, rows: Rows<'_>, sides: &mut Sides, out: &mut Output<'_, '_>) {
        let (side, [left, right]) = (rows.input.side, &mut sides.rows);
        let [own, others] = ordered(side, left, right);
        let columns = &rows.input.columns[self.join.payloads[side].clone()];
        let arrival = self.time_to_live.map_or(0, |_| out.now());
        out.with_scratch(|scratch, out| {
            // Rows without columns can only be counted.
            let copies = if columns.is_empty() { rows.rows.len() as i64 } else { 1 };
            let (run, mut remaining) = (&mut scratch.bytes, rows.rows.iter());
            while let Some(row) = remaining.next() {
                columns.iter().for_each(|column| column.pack(*row as usize, run));
                if run.len() >= RUN_BYTES || remaining.len() == 0 {
                    own.push_unsorted(run[..].into(), Kept { copies, arrival, ..Kept::default() });
                    run.clear();
                }
            }
            if !others.is_empty() {
                self.pair(rows, others, &mut scratch.rows, out);
            }
        });
    }

    /// Emits row after row with all its partners.
    fn pair(
        &self,
        rows: Rows<'_>,
        others: &OrderedMap<Packed, Kept>,
        partners: &mut PackedRows,
        out: &mut Output<'_, '_>,
    ) {
        let other_side = 1 - rows.input.side;
        // It gathers the partners, and calls `on_full` whenever they are many.
        let gather = |partners: &mut PackedRows,
                      on_full: &mut dyn FnMut(&mut PackedRows) -> bool| {
            let mut is_wanted = true;
            others.visit_from(
                |_| false,
                |entry, kept| {
                    let copies = |row| std::iter::repeat_n(row, kept.copies as usize);
                    is_wanted = self.rows_in(other_side, entry).flat_map(copies).all(|row| {
                        partners.push(row);
                        partners.len() < PAIRS_AT_ONCE || on_full(partners)
                    });
                    is_wanted
                },
            );
            is_wanted
        };
        if gather(partners, &mut |_| false) {
            return out.pair(rows, partners);
        }
        for row in rows.rows.chunks(1) {
            let mut emit = |partners: &mut PackedRows| {
                out.pair(Rows { rows: row, ..rows }, partners);
                true
            };
            partners.clear();
            gather(partners, &mut |partners| (emit(partners), partners.clear()).0);
            emit(partners);
        }
    }

    /// None for the retraction of a row that has expired.
    fn store(
        &self,
        side: usize,
        rows: &mut OrderedMap<Packed, Kept>,
        row: &Packed,
        kind: RowKind,
        now: i64,
    ) -> Option<Stored> {
        let arrival = self.time_to_live.map_or(0, |_| now);
        let is_only_scanned = !self.updates[side]
            && !self.unique[side]
            && !self.counts_partners(side)
            && self.join.kind.has_pairs();
        if is_only_scanned {
            rows.push_unsorted(row.clone(), Kept { copies: 1, arrival, ..Kept::default() });
            return Some(Stored { is_news: true, was_settled: false });
        }
        let (mut copies, mut was_settled) = (0, false);
        rows.update(row.clone(), |kept| {
            kept.copies += kind.weight();
            if kind.adds() {
                kept.arrival = arrival;
            } else if kept.settled > 0 {
                (kept.settled, was_settled) = (kept.settled - 1, true);
            }
            copies = kept.copies;
            copies > 0
        });
        (copies >= 0).then_some(Stored { is_news: copies == i64::from(kind.adds()), was_settled })
    }

    /// Keeps or drops a copy of a row, and emits what that changes.
    fn apply(
        &self,
        side: usize,
        row: &Packed,
        kind: RowKind,
        sides: &mut Sides,
        out: &mut Output<'_, '_>,
    ) -> Fallible {
        let join = &self.join;
        let [left, right] = &mut sides.rows;
        let [own, others] = ordered(side, left, right);
        let distinct_before = own.len() as i64;
        let Some(Stored { is_news, was_settled }) = self.store(side, own, row, kind, out.now())
        else {
            return Ok(());
        };
        // Without a condition, all rows of the other side get or lose their partners together.
        let flips_all = is_news && distinct_before == i64::from(!kind.adds());
        let affects_others = join.kind.tracks(1 - side)
            && if join.condition.is_some() { is_news } else { flips_all };
        let (mut partners, mut recounted) = (others.len() as i64, Vec::new());
        if join.kind.has_pairs() || affects_others || self.counts_partners(side) {
            partners = 0;
            join.partners(side, row, self.each_row(1 - side, others), |other, kept| {
                partners += 1;
                let flips = affects_others
                    && (join.condition.is_none() || kept.partners == i64::from(!kind.adds()));
                let unsettled = kept.copies - kept.settled;
                let alone =
                    |has_partner| flips.then(|| join.alone(1 - side, &other, has_partner))?;
                repeat(out, unsettled, RowKind::Delete, alone(!kind.adds()));
                repeat(
                    out,
                    kept.copies,
                    kind,
                    join.kind.has_pairs().then(|| ordered(side, row.clone(), other.clone())),
                );
                repeat(out, unsettled, RowKind::Insert, alone(kind.adds()));
                recounted.extend((affects_others && join.condition.is_some()).then_some(other));
            })?;
        }
        recounted
            .into_iter()
            .for_each(|other| change(others, other, |kept| kept.partners += kind.weight()));
        if self.counts_partners(side) && kind.adds() {
            change(own, row.clone(), |kept| kept.partners = partners);
        }
        repeat(out, 1, kind, join.alone(side, row, partners > 0 || was_settled));
        Ok(())
    }

    /// Drops rows that have outlived the time-to-live by up to a sixteenth, even if their key is busy.
    ///
    /// The one row of a unique side stays as long as its key. That takes no more room as time goes
    /// on, and lets a partner's deletion reach a sink that holds their pair.
    fn sweep(&self, sides: &mut Sides, now: i64) -> Fallible {
        let Some(life) = self.time_to_live.filter(|life| now - sides.swept > life / 16) else {
            return Ok(());
        };
        sides.swept = now;
        let is_alive = |kept: &Kept| now - kept.arrival < life;
        (0..2)
            .filter(|side| !self.unique[*side])
            .try_for_each(|side| self.forget(side, sides, is_alive))
    }

    /// Drops the rows of `side` that are not alive, and retracts nothing.
    fn forget(&self, side: usize, sides: &mut Sides, is_alive: impl Fn(&Kept) -> bool) -> Fallible {
        let [left, right] = &mut sides.rows;
        let [own, others] = ordered(side, left, right);
        if self.join.kind.tracks(1 - side) {
            let expired = own.iter().filter(|(_, kept)| !is_alive(kept)).map(|(row, _)| row);
            self.settle(side, expired, others)?;
        }
        own.retain(|_, kept| is_alive(kept));
        Ok(())
    }

    /// Puts `row` in the place of a unique side's row.
    ///
    /// One is still there if the operator before has forgotten the key, and so did not retract it.
    fn replace(
        &self,
        side: usize,
        row: &Packed,
        kind: RowKind,
        sides: &mut Sides,
        out: &mut Output<'_, '_>,
    ) -> Fallible {
        let old = sides.rows[side].iter().next();
        match old {
            Some((old, _)) if old == *row => return Ok(()),
            Some((old, _)) if self.retracts() => {
                self.apply(side, &old, RowKind::Delete, sides, out)?;
            }
            Some(_) => self.forget(side, sides, |_| false)?,
            None => {}
        }
        self.apply(side, row, kind, sides, out)
    }

    /// Settles those of `others` that pair with the `expired` rows of `side`.
    fn settle(
        &self,
        side: usize,
        mut expired: impl Iterator<Item = Packed>,
        others: &mut OrderedMap<Packed, Kept>,
    ) -> Fallible {
        if self.join.condition.is_none() {
            if expired.next().is_some() {
                others.map_values(|kept| Kept { settled: kept.copies, ..kept });
            }
            return Ok(());
        }
        for row in expired {
            let mut partners = Vec::new();
            self.join.partners(side, &row, others.iter(), |other, _| partners.push(other))?;
            for other in partners {
                change(others, other, |kept| {
                    (kept.partners, kept.settled) = (kept.partners - 1, kept.copies);
                });
            }
        }
        Ok(())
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

    fn groups_after_shuffle(&self, side: usize) -> bool {
        self.appends(side)
    }

    fn prefetch(sides: &Sides) {
        sides.rows.iter().for_each(OrderedMap::prefetch);
    }

    fn on_rows(
        &self,
        rows: Rows<'_>,
        state: &mut Option<Sides>,
        out: &mut Output<'_, '_>,
    ) -> Fallible<Wakes> {
        let (join, side, (index, mut kind)) = (&self.join, rows.input.side, rows.only());
        if self.appends(side) {
            if !join.has_null_key(rows.input, index) {
                let sides = state.get_or_insert_default();
                self.sweep(sides, out.now())?;
                self.append(rows, sides, out);
            }
            return Ok(Wakes::Same);
        }
        let row = join.payload(rows.input, index, out);
        if join.kind != JoinKind::Inner {
            kind = if kind.adds() { RowKind::Insert } else { RowKind::Delete };
        }
        if join.has_null_key(rows.input, index) {
            repeat(out, 1, kind, join.alone(side, &row, false));
            return Ok(Wakes::Same);
        }
        let sides = state.get_or_insert_default();
        self.sweep(sides, out.now())?;
        if kind.adds() && self.unique[side] && self.time_to_live.is_some() {
            self.replace(side, &row, kind, sides, out)?;
        } else {
            self.apply(side, &row, kind, sides, out)?;
        }
        state.take_if(|sides| sides.rows.iter().all(OrderedMap::is_empty));
        Ok(Wakes::Same)
    }
}

fn change(rows: &mut OrderedMap<Packed, Kept>, row: Packed, change: impl FnOnce(&mut Kept)) {
    rows.update(row, |kept| {
        change(kept);
        true
    });
}
