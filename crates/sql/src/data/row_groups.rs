//! Finds the rows of a batch that are equal in some columns.
//!
//! A batch repeats its keys. So what is done for a key, from packing and hashing it to finding its
//! state, is done once for all its rows.

use std::hash::{BuildHasher, Hash};

use foldhash::fast::RandomState;

use super::{Column, PackedRows};

/// Groups of equal rows, numbered in the order of their first rows.
pub struct RowGroups {
    /// The group of each row.
    pub groups: Vec<u32>,
    /// The first row of each group.
    pub firsts: Vec<u32>,
}

/// A value of a column of text. A short one lies in its view.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Text<'a> {
    Short(u128),
    Long(&'a str),
}

impl RowGroups {
    /// Two rows are equal if they would be packed alike.
    pub fn of<'a>(columns: impl IntoIterator<Item = &'a Column>, rows: usize) -> Self {
        let mut this = Self { groups: vec![0; rows], firsts: vec![0; rows.min(1)] };
        columns.into_iter().for_each(|column| this.split_by_column(column));
        this
    }

    /// Groups rows by one value of each.
    #[inline]
    pub fn by<T: Copy + Eq + Hash>(rows: usize, value_of: impl Fn(usize) -> T) -> Self {
        let mut this = Self::of([], rows);
        this.split_by(value_of);
        this
    }

    /// Each row as a group of its own.
    pub fn each_alone(rows: usize) -> Self {
        Self { groups: (0..rows as u32).collect(), firsts: (0..rows as u32).collect() }
    }

    fn split_by_column(&mut self, column: &Column) {
        if let Some(ints) = column.ints() {
            self.split_by(|row| ints[row]);
        } else if column.is_integral() {
            self.split_by(|row| column.int(row));
        } else if let Some(texts) = column.texts() {
            let views = &texts.views()[..];
            if views.iter().any(|view| *view != views[0]) {
                self.split_by(|row| match views[row] {
                    view if view as u32 <= 12 => Text::Short(view),
                    _ => Text::Long(texts.value(row)),
                });
            }
        } else {
            let packed = PackedRows::of(std::slice::from_ref(column), 0..self.groups.len());
            self.split_by(|row| packed.get(row));
        }
    }

    /// Separates the rows of a group that differ in a further value.
    #[inline]
    pub fn split_by<T: Copy + Eq + Hash>(&mut self, value_of: impl Fn(usize) -> T) {
        let rows = self.groups.len();
        if self.firsts.len() == rows || (1..rows).all(|row| value_of(row) == value_of(0)) {
            return;
        }
        // A bucket has the first row of a group. Whether a row begins one cannot be predicted, so
        // only a collision branches, and the table is sparse enough to make those rare.
        let (hasher, mask) = (RandomState::default(), (4 * rows).next_power_of_two() - 1);
        let (mut buckets, mut count) = (vec![u32::MAX; mask + 1], 0);
        let before = std::mem::replace(&mut self.groups, vec![0; rows]);
        self.firsts.resize(rows, 0);
        let (groups, firsts) = (&mut self.groups[..], &mut self.firsts[..]);
        let key_of = |row: usize| (before[row], value_of(row));
        for row in 0..rows {
            let key = key_of(row);
            let mut at = hasher.hash_one(key) as usize & mask;
            let first = loop {
                let first = buckets[at].min(row as u32);
                if key_of(first as usize) == key {
                    break first;
                }
                at = (at + 1) & mask;
            };
            (buckets[at], firsts[count], groups[row]) = (first, row as u32, count as u32);
            groups[row] = groups[first as usize];
            count += usize::from(first as usize == row);
        }
        self.firsts.truncate(count);
    }

    /// Splits each group that has more than so many rows.
    pub fn at_most(mut self, rows: u32) -> Self {
        let mut counts = vec![0_u32; self.firsts.len()];
        let piece_of = |group: &u32| {
            let count = &mut counts[*group as usize];
            std::mem::replace(count, *count + 1) / rows
        };
        let pieces = Vec::from_iter(self.groups.iter().map(piece_of));
        self.split_by(|row| pieces[row]);
        self
    }

    /// Some columns of each group's first row.
    pub fn packed(&self, columns: &[Column]) -> PackedRows {
        PackedRows::of(columns, self.firsts.iter().map(|row| *row as usize))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::data::{Type, Value, array_of};

    #[test]
    fn a_large_group_is_split_in_the_order_of_its_rows() {
        let grouped = RowGroups::by(7, |row| b"aabaaba"[row]).at_most(2);
        assert_eq!((grouped.groups, grouped.firsts), (vec![0, 0, 1, 2, 2, 1, 3], vec![0, 2, 3, 6]));
    }

    #[test]
    fn rows_are_together_if_they_are_packed_alike() {
        let kinds: [(Type, Vec<Value<'_>>); 4] = [
            (Type::BigInt, vec![0.into(), (-1).into(), i64::MAX.into()]),
            (Type::Int, vec![0.into(), 7.into()]),
            (Type::Double, [0.0, -0.0, f64::NAN, -f64::NAN].map(Value::from).into()),
            (
                Type::STRING,
                ["", "\0", "twelve bytes", "twelve bytes.", "twelve bytes!"]
                    .map(Value::from)
                    .into(),
            ),
        ];
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..500 {
            let (rows, width) = (random.usize(..40), random.usize(..4));
            let columns = Vec::from_iter((0..width).map(|_| {
                let (ty, values) = &kinds[random.usize(..kinds.len())];
                let variety = random.usize(1..values.len() + 2);
                let value = |_| values.get(random.usize(..variety)).cloned().unwrap_or_default();
                Column::new(&array_of(&ty.arrow(), (0..rows).map(value)))
            }));
            let (packed, mut known) =
                (PackedRows::of(&columns, 0..rows), indexmap::IndexSet::new());
            let expected = Vec::from_iter(packed.iter().map(|row| known.insert_full(row).0 as u32));
            let grouped = RowGroups::of(&columns, rows);
            assert_eq!(grouped.groups, expected);
            assert!(grouped.packed(&columns).iter().eq(known));
        }
    }
}
