//! What a logic emits: packed rows, which become columns when the shell hands its output on.
//!
//! The shell sees a `()` for each row, and so keeps the rows' places among the signals. The rows
//! themselves wait in [`Emitted`].

use std::cell::{RefCell, RefMut};
use std::ops::{Deref, Range};

use arrow::array::UInt32Array;
use arrow::compute::take_arrays;
use arrow::datatypes::DataType;
use chainring_chain::Fallible;
use chainring_operators::keyed::Scope;

use super::{Input, Rows, TimeColumn};
use crate::data::{Chunk, Packed, PackedRows, RowKind, SortOrder, pack_int, pack_sorted};

/// The rows in the shell's buffer. Each is two *parts* of its columns, such as a key and its
/// aggregates, or the two sides of a join. An empty part is all `NULL`s.
#[derive(Default)]
pub(super) struct Emitted {
    kinds: Vec<RowKind>,
    parts: [PackedRows; 2],
    /// If the rows are [pairs](Output::pair): for each, its row of the input, and its partner among
    /// the other side's parts.
    pairs: [Vec<u32>; 2],
}

impl Emitted {
    fn clear(&mut self) {
        self.kinds.clear();
        self.parts.iter_mut().for_each(PackedRows::clear);
        self.pairs.iter_mut().for_each(Vec::clear);
    }

    /// The rows, whose parts have columns of these types.
    pub fn chunk(&self, types: &[Vec<DataType>; 2], input: &Input) -> Chunk {
        let unpacked = |side: usize| self.parts[side].columns(&types[side]);
        if self.pairs[0].is_empty() {
            return Chunk::of_changes([unpacked(0), unpacked(1)].concat(), &self.kinds);
        }
        assert!(self.kinds.is_empty(), "a logic emits only pairs for a batch, or none");
        let take = |columns: &[_], rows: &Vec<u32>| {
            take_arrays(columns, &UInt32Array::from(rows.clone()), None)
                .expect("the rows are there")
        };
        let (columns, side) = (input.chunk.columns(), input.side);
        let mut parts = [
            take(&columns[columns.len() - types[side].len()..], &self.pairs[0]),
            take(&unpacked(1 - side), &self.pairs[1]),
        ];
        parts.rotate_left(side);
        Chunk::new(parts.concat(), self.pairs[0].len())
    }
}

/// The key at hand, the clocks, and where rows go.
pub struct Output<'a, 'scope> {
    pub(super) scope: &'a mut Scope<'scope, Packed, ()>,
    pub(super) emitted: &'a RefCell<Emitted>,
    pub(super) scratch: &'a mut Scratch,
}

/// Memory that a logic uses within one call.
#[derive(Default)]
pub struct Scratch {
    pub bytes: Vec<u8>,
    pub rows: PackedRows,
}

impl<'a, 'scope> Output<'a, 'scope> {
    #[inline]
    pub fn key(&self) -> &'scope [u8] {
        self.scope.key()
    }

    pub fn watermark(&self) -> i64 {
        self.scope.watermark()
    }

    pub fn now(&self) -> i64 {
        self.scope.now()
    }

    /// The time of these rows by this attribute.
    pub fn time(&self, rows: Rows<'_>, column: TimeColumn) -> i64 {
        if let TimeColumn::Event(_) = column { rows.time } else { self.now() }
    }

    #[inline]
    fn emitted(&self) -> RefMut<'a, Emitted> {
        let mut emitted = self.emitted.borrow_mut();
        if self.scope.is_flushed() {
            emitted.clear();
        }
        emitted
    }

    #[inline]
    pub fn emit(&mut self, kind: RowKind, [first, second]: [impl Deref<Target = [u8]>; 2]) {
        let mut emitted = self.emitted();
        emitted.kinds.push(kind);
        emitted.parts[0].push(&first);
        emitted.parts[1].push(&second);
        drop(emitted);
        self.scope.emit(());
    }

    /// Emits what turns one row into another. Either may be absent.
    #[inline]
    pub fn replace<P>(&mut self, old: Option<[P; 2]>, new: Option<[P; 2]>)
    where
        P: Deref<Target = [u8]> + PartialEq,
    {
        match (old, new) {
            (Some(old), Some(new)) if old != new => {
                self.emit(RowKind::UpdateBefore, old);
                self.emit(RowKind::UpdateAfter, new);
            }
            (Some(old), None) => self.emit(RowKind::Delete, old),
            (None, Some(new)) => self.emit(RowKind::Insert, new),
            _ => {}
        }
    }

    /// Inserts each of the input's `rows` with each of its `partners` from the other side. The
    /// input's last columns are its part.
    ///
    /// Those are never packed, and a partner is unpacked once for all its pairs.
    pub fn pair(&mut self, rows: Rows<'_>, partners: &PackedRows) {
        // The partners that are among the parts, and the place of the first of those.
        let (mut known, mut first) = (0..0, 0);
        for row in rows.rows {
            for nth in 0..partners.len() {
                let mut emitted = self.emitted();
                let Emitted { parts, pairs: [own, other], .. } = &mut *emitted;
                let unpacked = &mut parts[1 - rows.input.side];
                if known.is_empty() || unpacked.is_empty() || nth < known.start {
                    (known, first) = (nth..nth, unpacked.len());
                }
                if nth == known.end {
                    unpacked.push(partners.get(nth));
                    known.end += 1;
                }
                own.push(*row);
                other.push((first + nth - known.start) as u32);
                drop(emitted);
                self.scope.emit(());
            }
        }
    }

    /// Lends `work` memory that is empty.
    #[inline]
    pub fn with_scratch<R>(&mut self, work: impl FnOnce(&mut Scratch, &mut Self) -> R) -> R {
        let mut scratch = std::mem::take(self.scratch);
        scratch.bytes.clear();
        scratch.rows.clear();
        let result = work(&mut scratch, self);
        *self.scratch = scratch;
        result
    }

    /// What `write` appends to an empty buffer.
    #[inline]
    pub fn packed(&mut self, write: impl FnOnce(&mut Vec<u8>) -> Fallible) -> Fallible<Packed> {
        let bytes = &mut self.scratch.bytes;
        bytes.clear();
        write(bytes).map(|()| Packed::from(&bytes[..]))
    }

    /// Some columns of a row.
    #[inline]
    pub fn pack(&mut self, input: &Input, row: usize, columns: Range<usize>) -> Packed {
        let bytes = &mut self.scratch.bytes;
        bytes.clear();
        input.columns[columns].iter().for_each(|column| column.pack(row, bytes));
        Packed::from(&bytes[..])
    }

    /// Bytes that sort as the row does by these columns, and then by `tie`.
    #[inline]
    pub fn sort_key(
        &mut self,
        input: &Input,
        row: usize,
        order: &[(usize, SortOrder)],
        tie: Option<i64>,
    ) -> Packed {
        let bytes = &mut self.scratch.bytes;
        bytes.clear();
        for (column, order) in order {
            pack_sorted(&input.columns[*column].get(row), *order, bytes);
        }
        tie.inspect(|tie| pack_int(*tie, bytes));
        Packed::from(&bytes[..])
    }
}
