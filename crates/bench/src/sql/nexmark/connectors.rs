//! The tables that Nexmark's DDL names.

use chainring::Fallible;
use chainring::io::Generator;
use chainring_sql::{
    Chunk, Connector, Lookup, Packed, Result, Scan, Table, TableLookup, TableSource, Value,
};

use super::events::{self, ROUND};

/// So many rounds fill a batch of the default size.
const ROUNDS_AT_ONCE: usize = 40;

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
