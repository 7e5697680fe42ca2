//! The sink of every query. `nexmark/README.md` defines its checksum.

use std::sync::Arc;

use chainring_sql::{Chunk, Column, Connector, Result, Table, TableSink, Value, Writing};
use parking_lot::Mutex;

use crate::checksum::Tally;

const NULL: i64 = 0x6E75_6C6C;

/// The hash of a row so far, with one more column.
#[inline]
pub fn extended(hash: u64, value: i64) -> u64 {
    hash.wrapping_add(value as u64).wrapping_mul(0x9E37_79B9_7F4A_7C15)
}

/// What a row with this hash adds to the checksum.
#[inline]
pub fn weight(hash: u64) -> u64 {
    hash ^ (hash >> 32)
}

pub struct Checksum(pub Arc<Mutex<Tally>>);

impl Connector for Checksum {
    fn check(&self, table: &Table) -> Result {
        table.options.allow(&[])
    }

    fn sink(&self, _: &Writing<'_>) -> Result<TableSink> {
        let total = self.0.clone();
        let add = move |chunk: &Chunk| {
            let (mut rows, mut checksum) = (0_i64, 0_i64);
            for (row, hash) in hashes(chunk).into_iter().enumerate() {
                let sign = if chunk.kind(row).adds() { 1 } else { -1 };
                rows += sign;
                checksum = checksum.wrapping_add((weight(hash) as i64).wrapping_mul(sign));
            }
            let mut total = total.lock();
            total.rows = total.rows.wrapping_add_signed(rows);
            total.checksum = total.checksum.wrapping_add(checksum);
            Ok(())
        };
        Ok(TableSink::of_chunks("checksum", Arc::new(add)))
    }
}

fn hashes(chunk: &Chunk) -> Vec<u64> {
    let mut hashes = vec![0_u64; chunk.rows()];
    for column in Column::all(chunk.columns()) {
        for (row, hash) in hashes.iter_mut().enumerate() {
            let value = column.int(row).unwrap_or_else(|| match column.get(row) {
                Value::Null => NULL,
                Value::Text(text) => text.len() as i64,
                decimal => decimal.exact() as i64,
            });
            *hash = extended(*hash, value);
        }
    }
    hashes
}
