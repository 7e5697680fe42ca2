//! The tables that Nexmark's DDL names.

use std::sync::Arc;

use chainring::Fallible;
use chainring::io::Generator;
use chainring_sql::{
    Chunk, Column, Connector, Lookup, Packed, Result, Scan, Table, TableLookup, TableSink,
    TableSource, Value, Writing,
};
use parking_lot::Mutex;

use super::events::{self, ROUND};
use crate::checksum::Tally;

/// So many rounds fill a batch of the default size.
const ROUNDS_AT_ONCE: usize = 20;

pub struct Events;

impl Connector for Events {
    fn check(&self, table: &Table) -> Result {
        table.options.allow(&[("", &[("events.num", "", "How many events there are.")])])
    }

    fn source(&self, scan: &Scan<'_>) -> Result<TableSource> {
        let count: u64 = scan.table.options.parsed("events.num")?.unwrap_or(u64::MAX);
        let (generator, wanted) = (events::Generator::new(), scan.columns.clone());
        let rounds = Generator::new(count.div_ceil(ROUND), |round| round * ROUND);
        Ok(TableSource::new("nexmark", rounds, ROUNDS_AT_ONCE, move |starts| {
            let mut events = Vec::with_capacity(starts.len() * ROUND as usize);
            starts.into_iter().for_each(|start| events.extend(start..count.min(start + ROUND)));
            let columns = generator.columns(&events)?;
            Ok(Chunk::new(
                wanted.iter().map(|index| columns[*index].clone()).collect(),
                events.len(),
            ))
        }))
    }
}

pub struct SideInput;

impl Connector for SideInput {
    fn check(&self, table: &Table) -> Result {
        table.options.allow(&[])
    }

    fn lookup(&self, table: &Table, _: &[usize]) -> Result<TableLookup> {
        let row = |key: i64| Packed::of([Value::from(key), key.to_string().into()]);
        TableLookup::new(table, move |_| Ok(Box::new(Rows((0..10_000).map(row).collect()))))
    }
}

struct Rows(Vec<Packed>);

impl Lookup for Rows {
    fn find(&mut self, keys: &[Packed]) -> Fallible<Vec<Vec<Packed>>> {
        Ok(keys
            .iter()
            .map(|key| Vec::from_iter(self.0.get(key.value(0).int() as usize).cloned()))
            .collect())
    }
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
                checksum = checksum.wrapping_add(((hash ^ (hash >> 32)) as i64).wrapping_mul(sign));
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
                Value::Null => 0x6E75_6C6C,
                Value::Text(text) => text.len() as i64,
                decimal => decimal.exact() as i64,
            });
            *hash = hash.wrapping_add(value as u64).wrapping_mul(0x9E37_79B9_7F4A_7C15);
        }
    }
    hashes
}
