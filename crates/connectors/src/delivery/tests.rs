//! The protocol, against a server that is a few maps.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;

use chainring_operators::sink::{Prepared, SinkWriter};

use super::writer::Pending;
use super::*;

#[derive(Default)]
struct Server {
    /// Each with the table that it went to.
    records: Vec<(&'static str, u32)>,
    progress: HashMap<String, BatchId>,
    /// The table of each writer id's owner.
    owners: HashMap<String, &'static str>,
}

#[derive(Default)]
struct Client {
    server: Rc<RefCell<Server>>,
    table: &'static str,
    writer_id: String,
    open: Vec<u32>,
}

impl Destination for Client {
    type Record = u32;
    type Batch = Vec<u32>;

    fn identity(&self) -> &str {
        self.table
    }

    fn is_named_by(&self, _: &Vec<u32>) -> bool {
        unreachable!("these snapshots store the identity")
    }

    fn encode(&mut self, record: u32, _: Option<i64>) -> Fallible<usize> {
        self.open.push(record);
        Ok(4)
    }

    fn take(&mut self) -> Vec<u32> {
        std::mem::take(&mut self.open)
    }

    fn send(&mut self, batch: &Vec<u32>) -> Fallible {
        self.server.borrow_mut().records.extend(batch.iter().map(|it| (self.table, *it)));
        Ok(())
    }

    fn claim(&mut self, writer_id: &str) -> Fallible {
        writer_id.clone_into(&mut self.writer_id);
        let last = self.server.borrow_mut().owners.insert(self.writer_id.clone(), self.table);
        assert!(last.is_none_or(|table| table == self.table), "another table's writer is fenced");
        Ok(())
    }

    fn last_committed(&mut self) -> Fallible<Option<BatchId>> {
        self.last_committed_elsewhere(&self.writer_id.clone(), &Vec::new())
    }

    fn last_committed_elsewhere(
        &mut self,
        writer_id: &str,
        _: &Vec<u32>,
    ) -> Fallible<Option<BatchId>> {
        Ok(self.server.borrow().progress.get(writer_id).cloned())
    }

    fn check_kept(&self, delivered: &BatchId) -> Fallible {
        let last = self
            .server
            .borrow()
            .progress
            .get(&self.writer_id)
            .map_or(0, |batch_id| batch_id.number);
        if last < delivered.number { Err("it has gone back".into()) } else { Ok(()) }
    }

    fn transact(&mut self, batch: &Vec<u32>, batch_id: &BatchId) -> Fallible {
        self.server.borrow_mut().progress.insert(self.writer_id.clone(), batch_id.clone());
        self.send(batch)
    }
}

type Items = Vec<Pending<Vec<u32>>>;

type Writer = WriteAheadWriter<Client>;

fn restore(server: &Rc<RefCell<Server>>, items: &Items, count: usize) -> Vec<Writer> {
    restore_to("table", server, items, count)
}

fn restore_to(
    table: &'static str,
    server: &Rc<RefCell<Server>>,
    items: &Items,
    count: usize,
) -> Vec<Writer> {
    let open = |index| {
        let mut subtask = Subtask::new(index, count);
        subtask.checkpointing = true;
        let client = Client { server: server.clone(), table, ..Client::default() };
        let mut writer =
            WriteAheadWriter::new(client, Some(HeldBytes::new(Some(1 << 20), &subtask)), &subtask);
        items.iter().skip(index).step_by(count).for_each(|it| writer.commit(it.clone()).unwrap());
        writer.start().unwrap();
        writer
    };
    (0..count).map(open).collect()
}

/// Adds to what is `ready`, and gives what a snapshot would store.
fn snapshot(writer: &mut Writer, ready: &mut Items) -> Items {
    let mut prepared = Prepared::new(false);
    writer.prepare(&mut prepared).unwrap();
    let (new, unfinished) = prepared.into_parts();
    ready.extend(new);
    [ready.clone(), unfinished].concat()
}

#[test]
fn every_record_arrives_once_through_crashes_savepoints_and_rescaling() {
    for seed in 0..200 {
        let (mut random, server) = (fastrand::Rng::with_seed(seed), Rc::default());
        let (mut stored, mut position) = (Items::new(), 0);
        for _ in 0..8 {
            let mut writers = restore(&server, &stored, random.usize(1..5));
            let (mut ready, mut next) = (vec![Items::new(); writers.len()], position);
            for _ in 0..random.usize(..5) {
                for _ in 0..random.usize(..6) {
                    random.choice(&mut writers).unwrap().write(next, None).unwrap();
                    next += 1;
                }
                let parts = writers.iter_mut().zip(&mut ready);
                let items = parts.flat_map(|(writer, ready)| snapshot(writer, ready)).collect();
                if random.bool() {
                    (stored, position) = (items, next);
                    for (writer, ready) in writers.iter_mut().zip(&mut ready) {
                        let notified = random.usize(..=ready.len());
                        ready.drain(..notified).for_each(|it| writer.commit(it).unwrap());
                    }
                }
            }
        }
        restore(&server, &stored, 2);
        let mut records = Vec::from_iter(server.take().records.iter().map(|it| it.1));
        records.sort_unstable();
        assert_eq!(records, Vec::from_iter(0..position), "seed {seed}");
    }
}

#[test]
fn a_mark_from_another_line_of_snapshots_hides_nothing() {
    let server = Rc::default();
    let start = snapshot(&mut restore(&server, &Items::new(), 1)[0], &mut Items::new());
    let [savepoint, other] = [1, 2].map(|record| {
        let writer = &mut restore(&server, &start, 1)[0];
        writer.write(record, None).unwrap();
        snapshot(writer, &mut Items::new())
    });
    restore(&server, &other, 1);
    restore(&server, &savepoint, 1);
    assert_eq!(server.take().records, [("table", 2), ("table", 1)]);
}

#[test]
fn a_copy_that_writes_elsewhere_takes_only_the_batches_that_have_not_arrived_and_only_once() {
    let (server, mut ready) = (Rc::default(), Items::new());
    let production = &mut restore(&server, &Items::new(), 1)[0];
    let [_, savepoint] = [1, 2].map(|record| {
        production.write(record, None).unwrap();
        snapshot(production, &mut ready)
    });
    production.commit(ready.remove(0)).unwrap();
    for subtasks in [1, 3] {
        restore_to("copy", &server, &savepoint, subtasks);
    }
    production.commit(ready.remove(0)).unwrap();
    restore_to("later copy", &server, &savepoint, 1);
    assert_eq!(server.take().records, [("table", 1), ("copy", 2), ("table", 2)]);
}

#[test]
fn a_mark_that_has_gone_back_to_an_earlier_attempt_is_noticed() {
    let (server, mut stored, mut history) = (Rc::default(), Items::new(), Vec::new());
    for records in [0..3, 3..4] {
        let writer = &mut restore(&server, &stored, 1)[0];
        for record in records {
            let mut ready = Items::new();
            writer.write(record, None).unwrap();
            snapshot(writer, &mut ready);
            writer.commit(ready.remove(0)).unwrap();
        }
        stored = snapshot(writer, &mut Items::new());
        history.push(server.borrow().progress.clone());
    }
    server.borrow_mut().progress = history.remove(0);
    let successor = &mut restore(&server, &Items::new(), 1)[0];
    assert_eq!(successor.commit(stored.remove(0)).unwrap_err().to_string(), "it has gone back");
}
