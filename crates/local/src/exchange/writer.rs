//! The writing end of an exchange.

use std::sync::Arc;
use std::time::{Duration, Instant};

use chainring_chain::{BoxBatch, Marker, Room, Writer};

use super::Inbox;

/// A wait for room is cut into slices, so that metrics show it while it lasts.
const WAIT_SLICE: Duration = Duration::from_millis(100);

/// One channel of another subtask.
#[derive(Clone)]
pub(crate) struct ChannelAddress {
    pub inbox: Arc<Inbox>,
    pub channel: usize,
}

/// The channels that one subtask writes along one edge.
pub(crate) struct ExchangeWriter {
    channels: Vec<ChannelAddress>,
    /// For each channel, whether its reader may not know of a write.
    unannounced: Vec<bool>,
}

impl ExchangeWriter {
    pub fn new(channels: Vec<ChannelAddress>) -> Self {
        Self { unannounced: vec![false; channels.len()], channels }
    }
}

impl Writer for ExchangeWriter {
    fn channels(&self) -> usize {
        self.channels.len()
    }

    fn batch_size(&self, to: usize) -> usize {
        self.channels[to].inbox.batch_size()
    }

    fn cost(&self, to: usize) -> Duration {
        self.channels[to].inbox.cost()
    }

    fn write(&mut self, to: usize, batch: &mut BoxBatch, bytes: usize, origin: Instant) -> Room {
        self.unannounced[to] = true;
        self.channels[to].inbox.write(self.channels[to].channel, batch, bytes, origin)
    }

    fn broadcast(&mut self, marker: Marker) {
        self.channels.iter().for_each(|to| to.inbox.send(to.channel, marker));
    }

    fn wait(&mut self, to: usize) -> Room {
        self.flush();
        self.channels[to].inbox.wait_for_room(self.channels[to].channel, WAIT_SLICE)
    }

    fn flush(&mut self) {
        for (to, unannounced) in self.channels.iter().zip(&mut self.unannounced) {
            if std::mem::take(unannounced) {
                to.inbox.notify();
            }
        }
    }
}
