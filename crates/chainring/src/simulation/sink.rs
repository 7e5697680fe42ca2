//! A database with transactions, and a sink that writes to it exactly once.

use std::collections::BTreeSet;
use std::time::Duration;

use super::job::Record;
use super::world::{Point, world};
use crate::sink::{Prepared, Sink, SinkWriter};
use crate::{Fallible, Subtask};

#[derive(Default)]
pub struct Database {
    /// Each transaction's sink and rows. Its index is its id.
    prepared: Vec<(usize, Vec<Record>)>,
    pub committed: BTreeSet<usize>,
}

impl Database {
    /// What readers see of a sink's output, in the order in which it was prepared.
    pub fn rows(&self, sink: usize) -> Vec<Record> {
        let committed = self.committed.iter().map(|id| &self.prepared[*id]);
        committed.filter(|(of, _)| *of == sink).flat_map(|(_, rows)| rows).copied().collect()
    }
}

pub struct Table(pub usize);

pub struct TableWriter {
    sink: usize,
    cost: Duration,
    rows: Vec<Record>,
}

impl Sink<Record> for Table {
    type Writer = TableWriter;

    fn writer(&self, _: &Subtask) -> Fallible<TableWriter> {
        world().may_fail(Point::OPEN)?;
        let cost = world().weather.pick(&format!("cost of sink {}", self.0), &[0, 3, 20, 80]);
        Ok(TableWriter { sink: self.0, cost: Duration::from_millis(cost), rows: Vec::new() })
    }
}

impl SinkWriter<Record> for TableWriter {
    type Commit = usize;

    fn write(&mut self, record: Record, time: Option<i64>) -> Fallible {
        world().work(self.cost);
        self.rows.push(Record { time: time.expect("every record has a time"), ..record });
        Ok(world().may_fail(Point::WRITE)?)
    }

    fn prepare(&mut self, prepared: &mut Prepared<usize>) -> Fallible {
        let world = world();
        if !self.rows.is_empty() {
            let transactions = &mut world.database.borrow_mut().prepared;
            prepared.ready(transactions.len());
            transactions.push((self.sink, std::mem::take(&mut self.rows)));
        }
        Ok(world.may_fail(Point::PREPARE)?)
    }

    fn commit(&mut self, transaction: usize) -> Fallible {
        let world = world();
        world.may_fail(Point::BEFORE_COMMIT)?;
        world.database.borrow_mut().committed.insert(transaction);
        Ok(world.may_fail(Point::AFTER_COMMIT)?)
    }
}
