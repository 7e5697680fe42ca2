//! The log of one writer: numbered hidden files, each written once, that hold segments.
//!
//! Each segment points to the one before it in its part. So a checkpoint holds one place for a
//! part, however long that grows. A segment is a header of six little-endian `u64`s, then its bytes:
//! the chunk and the offset of the previous segment (`u64::MAX` for none), its length, its rows,
//! whether it is packed, and the XXH3 of its bytes.

use std::ops::Range;

use chainring_chain::Fallible;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use super::Segment;
use crate::message::{Cannot, printable};
use crate::store::Store;
use crate::write::fail_point;

const HEADER: u64 = 6 * 8;

/// Where a segment starts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) struct Place {
    pub chunk: u64,
    offset: u64,
}

const NOWHERE: Place = Place { chunk: u64::MAX, offset: u64::MAX };

pub(super) struct Log {
    prefix: String,
    /// The chunks that are in the store. The next is the one that `buffer` will be.
    stored: Range<u64>,
    buffer: Vec<u8>,
    chunk_size: usize,
}

impl Log {
    pub fn new(prefix: String, chunk_size: usize) -> Self {
        Self { prefix, stored: 0..0, buffer: Vec::new(), chunk_size }
    }

    pub fn prefix(&self) -> &str {
        &self.prefix
    }

    pub fn append(
        &mut self,
        segment: &Segment,
        previous: Option<Place>,
        store: &mut dyn Store,
    ) -> Fallible<Place> {
        let place = Place { chunk: self.stored.end, offset: self.buffer.len() as u64 };
        let (Place { chunk, offset }, bytes) = (previous.unwrap_or(NOWHERE), &segment.bytes);
        let header = [
            chunk,
            offset,
            bytes.len() as u64,
            segment.rows,
            segment.is_packed.into(),
            xxh3_64(bytes),
        ];
        self.buffer.extend_from_slice(header.map(u64::to_le_bytes).as_flattened());
        self.buffer.extend_from_slice(bytes);
        if self.buffer.len() >= self.chunk_size {
            self.flush(store)?;
        }
        Ok(place)
    }

    pub fn flush(&mut self, store: &mut dyn Store) -> Fallible {
        if self.buffer.is_empty() {
            return Ok(());
        }
        fail_point("staged-before-chunk").cannot("write to", store.path())?;
        self.stored.end += 1;
        store.put_chunk(
            &chunk_name(&self.prefix, self.stored.end - 1),
            std::mem::take(&mut self.buffer),
        )
    }

    /// Removes the chunks before `chunk`.
    pub fn keep_from(&mut self, chunk: u64, store: &mut dyn Store) -> Fallible {
        let spent = self.stored.start..chunk.clamp(self.stored.start, self.stored.end);
        self.stored.start = spent.end;
        store.remove(&Vec::from_iter(spent.map(|number| chunk_name(&self.prefix, number))))
    }
}

pub(super) fn chunk_name(prefix: &str, number: u64) -> String {
    format!("{prefix}{number}.staged")
}

/// Reads the segments of one part.
pub(super) struct SegmentReader {
    prefix: String,
    /// The last comes first.
    headers: Vec<(Place, [u64; 6])>,
}

impl SegmentReader {
    /// Those that hold its last `rows`. The inner error says what is missing.
    pub fn open(
        prefix: &str,
        last: Place,
        mut rows: u64,
        store: &mut dyn Store,
    ) -> Fallible<Result<Self, String>> {
        let (mut headers, mut place) = (Vec::new(), last);
        while rows > 0 {
            let name = chunk_name(prefix, place.chunk);
            let range = place.offset..place.offset.saturating_add(HEADER);
            let header = store
                .read(&name, range)?
                .map(|bytes| std::array::from_fn(|at| u64::from_le_bytes(bytes.as_chunks().0[at])));
            let previous = |header: &[u64; 6]| Place { chunk: header[0], offset: header[1] };
            let Some(header) = header.filter(|it| previous(it) < place || previous(it) == NOWHERE)
            else {
                return Ok(Err(damaged(store, &name)));
            };
            headers.push((place, header));
            (place, rows) = (previous(&header), rows.saturating_sub(header[3]));
        }
        Ok(Ok(Self { prefix: prefix.to_owned(), headers }))
    }

    pub fn next(&mut self, store: &mut dyn Store) -> Option<Fallible<Segment>> {
        let (place, [_, _, length, rows, is_packed, hash]) = self.headers.pop()?;
        let (name, start) = (chunk_name(&self.prefix, place.chunk), place.offset + HEADER);
        Some(store.read(&name, start..start.saturating_add(length)).and_then(|bytes| {
            let bytes =
                bytes.filter(|it| xxh3_64(it) == hash).ok_or_else(|| damaged(store, &name))?;
            Ok(Segment { bytes, rows, is_packed: is_packed != 0 })
        }))
    }
}

fn damaged(store: &dyn Store, chunk: &str) -> String {
    format!("{} is gone or damaged", printable(store.path().join(chunk).display()))
}
