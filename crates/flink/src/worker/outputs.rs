//! The edges out of a task.
//!
//! On the network a batch is its edge and its producer, as two `u32`s, and then its contents. One
//! with no contents marks the start: see [`Inputs`](super::inputs::Inputs).

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::io::{self, Write};
use std::rc::Rc;
use std::time::Instant;

use chainring_chain::{Barrier, BoxBatch, BoxError, Encoder, Fallible, Marker, Room, Writer};

use super::connection::Connection;
use crate::protocol::{Reply, take};

pub(super) struct Outputs {
    connection: Connection,
    subtask: usize,
    channels: BTreeMap<usize, usize>,
    /// By edge.
    encoders: RefCell<BTreeMap<usize, Encoder>>,
    batch_size: usize,
    buffer: RefCell<Vec<u8>>,
    /// The edge on which a write failed, and why. A `Writer` cannot return an error, so it
    /// leaves it here and cancels the chain.
    failure: Cell<Option<(usize, BoxError)>>,
}

impl Outputs {
    pub fn new(
        connection: Connection,
        subtask: usize,
        channels: BTreeMap<usize, usize>,
        may_be_compact: bool,
        batch_size: usize,
    ) -> Rc<Self> {
        let (buffer, failure) = Default::default();
        let encoders = RefCell::new(
            channels.keys().map(|edge| (*edge, Encoder::new(may_be_compact))).collect(),
        );
        Rc::new(Self { connection, subtask, channels, encoders, batch_size, buffer, failure })
    }

    /// None for an edge that stays inside the task.
    pub fn writer(self: &Rc<Self>, edge: usize) -> Option<Box<dyn Writer>> {
        let channels = *self.channels.get(&edge)?;
        Some(Box::new(EdgeWriter { outputs: self.clone(), edge, channels }))
    }

    pub fn take_failure(&self) -> Option<(usize, BoxError)> {
        self.failure.take()
    }

    /// Blocks while Flink has no buffer free.
    fn send(&self, edge: usize, channel: usize, batch: Option<&mut BoxBatch>) -> Fallible {
        let mut buffer = self.buffer.borrow_mut();
        buffer.clear();
        buffer.extend([edge as u32, self.subtask as u32].map(u32::to_be_bytes).as_flattened());
        if let Some(batch) = batch {
            let mut encoders = self.encoders.borrow_mut();
            batch.encode(encoders.get_mut(&edge).expect("each edge has one"), &mut buffer)?;
        }
        Ok(Reply::Output { edge, channel, batch: &buffer }
            .write(&mut *self.connection.replies())?)
    }

    fn fail(&self, edge: usize, cause: BoxError) {
        self.failure.set(self.failure.take().or(Some((edge, cause))));
        self.connection.ticks.cancel();
    }
}

/// Takes the edge and the producer off a batch.
pub(super) fn read_address(bytes: &mut &[u8]) -> io::Result<(usize, usize)> {
    let mut number = || take(bytes).map(|bytes| u32::from_be_bytes(bytes) as usize);
    Ok((number()?, number()?))
}

struct EdgeWriter {
    outputs: Rc<Outputs>,
    edge: usize,
    channels: usize,
}

impl Writer for EdgeWriter {
    fn channels(&self) -> usize {
        self.channels
    }

    fn batch_size(&self, _: usize) -> usize {
        self.outputs.batch_size
    }

    fn write(&mut self, channel: usize, batch: &mut BoxBatch, _: usize, _: Instant) -> Room {
        let sent = self.outputs.send(self.edge, channel, Some(batch));
        batch.clear();
        sent.map_or_else(
            |cause| {
                self.outputs.fail(self.edge, cause);
                Room::Full
            },
            |()| Room::Free,
        )
    }

    /// Flink sends its own barriers and end-of-input events, so only the start marker is sent here.
    fn broadcast(&mut self, marker: Marker) {
        if marker == Marker::Barrier(Barrier::START)
            && let Err(cause) =
                (0..self.channels).try_for_each(|to| self.outputs.send(self.edge, to, None))
        {
            self.outputs.fail(self.edge, cause);
        }
    }

    fn wait(&mut self, _: usize) -> Room {
        Room::Free
    }

    fn flush(&mut self) {
        if let Err(cause) = self.outputs.connection.replies().flush() {
            self.outputs.fail(self.edge, cause.into());
        }
    }
}
