//! Many packed rows in one buffer, on their way from or to columns.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, LargeStringArray, NullBufferBuilder, StringViewArray};
use arrow::buffer::{Buffer, NullBuffer, OffsetBuffer};
use arrow::datatypes::DataType;

use super::builder::array_of_numbers;
use super::packed::{unpack, unpack_natural, unpack_text};
use super::{Column, Value, array_of};

/// Rows in the form of a [`Packed`](super::Packed), without an allocation for each.
#[derive(Default)]
pub struct PackedRows {
    bytes: Vec<u8>,
    ends: Vec<usize>,
}

impl PackedRows {
    /// These columns of these rows.
    pub fn of(columns: &[Column], rows: impl ExactSizeIterator<Item = usize>) -> Self {
        let mut bytes = Vec::with_capacity(rows.len() * columns.len() * 9);
        let ends = rows.map(|row| {
            columns.iter().for_each(|column| column.pack(row, &mut bytes));
            bytes.len()
        });
        Self { ends: ends.collect(), bytes }
    }

    /// The number of rows.
    #[inline]
    pub fn len(&self) -> usize {
        self.ends.len()
    }

    /// Whether there are none.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.ends.is_empty()
    }

    /// Adds a row.
    #[inline]
    pub fn push(&mut self, row: &[u8]) {
        if !row.is_empty() {
            self.bytes.extend_from_slice(row);
        }
        self.ends.push(self.bytes.len());
    }

    /// Drops the rows, and keeps the memory.
    #[inline]
    pub fn clear(&mut self) {
        self.bytes.clear();
        self.ends.clear();
    }

    #[inline]
    fn span(&self, row: usize) -> Range<usize> {
        row.checked_sub(1).map_or(0, |before| self.ends[before])..self.ends[row]
    }

    /// One row.
    #[inline]
    pub fn get(&self, row: usize) -> &[u8] {
        &self.bytes[self.span(row)]
    }

    /// The rows, in order.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = &[u8]> {
        (0..self.len()).map(|row| self.get(row))
    }

    /// The rows as columns. Where a row ends early, as an empty one does, the rest are `NULL`.
    ///
    /// It goes column by column, so that each loop knows its type.
    pub fn columns(&self, types: &[DataType]) -> Vec<ArrayRef> {
        let unread = (0..self.len()).map(|row| self.span(row)).collect();
        let mut reader = Reader { bytes: &self.bytes, unread };
        let column = |ty: &DataType| match ty {
            DataType::Int64 | DataType::Timestamp(..) => reader.ints(ty),
            DataType::Utf8View => reader.texts(),
            _ => array_of(ty, reader.each(unpack).map(Option::unwrap_or_default)),
        };
        types.iter().map(column).collect()
    }
}

impl<'a> FromIterator<&'a [u8]> for PackedRows {
    fn from_iter<I: IntoIterator<Item = &'a [u8]>>(rows: I) -> Self {
        let mut all = Self::default();
        rows.into_iter().for_each(|row| all.push(row));
        all
    }
}

struct Reader<'a> {
    bytes: &'a [u8],
    /// Of each row.
    unread: Vec<Range<usize>>,
}

impl<'a> Reader<'a> {
    /// What `read` takes off each row that has a value left. It also sees the rows that follow, so
    /// that it can load whole words.
    #[inline(always)]
    fn each<T>(
        &mut self,
        mut read: impl FnMut(&mut &'a [u8]) -> T,
    ) -> impl Iterator<Item = Option<T>> {
        let bytes = self.bytes;
        self.unread.iter_mut().map(move |unread| {
            let mut rest = (unread.start < unread.end).then(|| &bytes[unread.start..])?;
            let value = read(&mut rest);
            unread.start = bytes.len() - rest.len();
            Some(value)
        })
    }

    fn ints(&mut self, ty: &DataType) -> ArrayRef {
        let int = |bytes: &mut &[u8]| {
            unpack_natural(bytes).or_else(|| match unpack(bytes) {
                Value::Null => None,
                number => Some(number.int()),
            })
        };
        let mut null_rows = Vec::new();
        let values = self.each(int).enumerate().map(|(row, value)| {
            value.flatten().unwrap_or_else(|| {
                null_rows.push(row);
                0
            })
        });
        let values = Buffer::from_vec(Vec::from_iter(values));
        array_of_numbers(ty.clone(), self.unread.len(), values, self.nulls(&null_rows))
    }

    /// The texts are put side by side, where one pass checks that all are UTF-8.
    fn texts(&mut self) -> ArrayRef {
        let rows = self.unread.len();
        let (mut all, mut null_rows) = (Vec::new(), Vec::new());
        let mut ends = Vec::with_capacity(rows + 1);
        ends.push(0_i64);
        for (row, text) in self.each(unpack_text).enumerate() {
            match text.flatten() {
                Some(text) if all.capacity() == 0 => {
                    // A guess, which one long text must not make huge.
                    all.reserve((rows - row) * (text.len() + 8).min(256));
                    all.extend_from_slice(&text);
                }
                Some(text) => all.extend_from_slice(&text),
                None => null_rows.push(row),
            }
            ends.push(all.len() as i64);
        }
        let (ends, nulls) = (OffsetBuffer::new(ends.into()), self.nulls(&null_rows));
        Arc::new(StringViewArray::from(&LargeStringArray::new(ends, Buffer::from_vec(all), nulls)))
    }

    fn nulls(&self, null_rows: &[usize]) -> Option<NullBuffer> {
        let mut nulls = NullBufferBuilder::new(self.unread.len());
        nulls.append_n_non_nulls(self.unread.len());
        null_rows.iter().for_each(|row| nulls.set_bit(*row, false));
        nulls.finish()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::data::{Packed, Type, split_rows};

    #[test]
    fn rows_come_back_as_columns() {
        let types =
            [Type::STRING, Type::BigInt, Type::Int.array(), Type::STRING, Type::Timestamp(3)];
        let texts = ["", "\0", "a\0\0b", "é", "a text that is longer than a view or a vector"];
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..200 {
            let count = random.usize(1..20);
            let mut value = |ty: &Type| match ty {
                _ if random.u8(..5) == 0 => Value::Null,
                Type::Array(_) => (0..random.i64(0..3)).collect(),
                _ if ty.is_text() => texts[random.usize(..texts.len())].into(),
                _ => (random.i64(..) >> random.u32(..64)).into(),
            };
            let rows = Vec::from_iter((0..count).map(|_| Packed::of(types.iter().map(&mut value))));
            let mut packed = PackedRows::from_iter(rows.iter().map(|row| &row[..]));
            assert!(split_rows(&packed.bytes, types.len()).eq(packed.iter()));

            packed.push(&[]);
            let columns = Column::all(&packed.columns(&types.each_ref().map(Type::arrow)));
            assert!(PackedRows::of(&columns, 0..count).iter().eq(rows.iter().map(|row| &row[..])));
            assert!(columns.iter().all(|column| column.is_null(count)));
        }
    }
}
