//! Partitions and buffers the records of an edge that leaves the chain.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::environment::Environment;
use crate::meter::{EdgeMeter, SampledKey};
use crate::partition::Partitioning;
use crate::{AnyBatch, BoxBatch, EdgeCode, Marker, Pace, Result, Room, Router, Writer};

/// The buffers of one edge hold at most about this many full batches.
const BUFFERED_BATCHES: usize = 4;

pub(super) struct Outlet {
    partitioning: Partitioning,
    router: Option<Arc<dyn Router>>,
    writer: Box<dyn Writer>,
    /// A buffer for each channel.
    buffers: Vec<BoxBatch>,
    /// For each channel in use, the origin of its oldest buffered record.
    origins: Vec<Option<Instant>>,
    /// For each channel, how many of its buffered records are already in [`Environment::handed_on`].
    counted: Vec<usize>,
    piece: BoxBatch,
    choices: Vec<u32>,
    next_channel: u32,
    random: fastrand::Rng,
    unflushed: bool,
    /// About the size of a record, and how many of those a batch may have.
    record_bytes: usize,
    fitting: usize,
}

impl Outlet {
    pub fn new(
        edge: &EdgeCode,
        partitioning: Partitioning,
        writer: Box<dyn Writer>,
        subtask: usize,
    ) -> Self {
        let channels = writer.channels();
        Self {
            partitioning,
            router: edge.router.clone(),
            writer,
            buffers: (0..channels).map(|_| (edge.new_batch)()).collect(),
            origins: vec![None; channels],
            counted: vec![0; channels],
            piece: (edge.new_batch)(),
            choices: Vec::new(),
            // Producers start on different channels, so that a few records still spread out.
            next_channel: (subtask % channels) as u32,
            random: fastrand::Rng::with_seed(subtask as u64),
            unflushed: false,
            record_bytes: 0,
            fitting: 1,
        }
    }

    pub fn send(
        &mut self,
        batch: &mut dyn AnyBatch,
        pace: &Pace,
        meter: &EdgeMeter,
        env: &mut Environment,
    ) -> Result {
        // The channels share the bytes of a few batches, or a wide edge would buffer that many each.
        let shares = self.buffers.len().div_ceil(BUFFERED_BATCHES);
        (self.record_bytes, self.fitting) = (pace.record_bytes(), pace.fitting().div_ceil(shares));
        self.unflushed = true;
        let sampled = self.sample_key(batch);
        self.partition(batch)?;
        if let Some((index, key)) = sampled {
            let channel = self.choices.get(index).map_or(0, |channel| *channel as usize);
            meter.hot_keys.lock().sample(SampledKey { key, subtask: channel });
        }
        env.handed_on += self.count_new_work();
        for channel in 0..self.buffers.len() {
            let buffered = self.buffers[channel].len();
            if buffered > 0 {
                self.origins[channel].get_or_insert(env.origin);
            }
            // Half a batch is worth sending: on a single channel that moves no record at all.
            if buffered * 2 >= self.batch_size(channel) {
                self.write_channel(channel, meter, env)?;
            }
        }
        env.watch.charge(&meter.sending);
        Ok(())
    }

    pub fn flush(&mut self, meter: &EdgeMeter, env: &mut Environment) -> Result {
        if std::mem::take(&mut self.unflushed) {
            (0..self.buffers.len())
                .try_for_each(|channel| self.write_channel(channel, meter, env))?;
            self.writer.flush();
            env.watch.charge(&meter.sending);
        }
        Ok(())
    }

    pub fn broadcast(&mut self, marker: Marker) {
        self.writer.broadcast(marker);
    }

    fn batch_size(&self, channel: usize) -> usize {
        self.writer.batch_size(channel).min(self.fitting)
    }

    /// How long the slowest reader will take over the records that were just buffered.
    fn count_new_work(&mut self) -> Duration {
        let channels = self.buffers.iter().zip(&mut self.counted).enumerate();
        let work = channels.map(|(channel, (buffer, counted))| {
            let new = buffer.records() - std::mem::replace(counted, buffer.records());
            self.writer.cost(channel) * new as u32
        });
        work.max().unwrap_or_default()
    }

    /// A random record's index and key, on a keyed edge.
    fn sample_key(&mut self, batch: &mut dyn AnyBatch) -> Option<(usize, String)> {
        let router = self.router.as_ref().filter(|_| batch.records() > 0)?;
        let index = self.random.usize(..batch.records());
        Some((index, router.render_key(batch, index)?))
    }

    fn partition(&mut self, batch: &mut dyn AnyBatch) -> Result {
        let (records, channels) = (batch.records(), self.buffers.len() as u32);
        self.choices.clear();
        match self.partitioning {
            _ if channels == 1 => {
                batch.move_to(&mut *self.buffers[0]);
                return Ok(());
            }
            Partitioning::Broadcast => {
                self.buffers[1..].iter_mut().for_each(|buffer| batch.copy_to(&mut **buffer));
                batch.move_to(&mut *self.buffers[0]);
                return Ok(());
            }
            Partitioning::RoundRobin => {
                self.choices.extend(
                    (self.next_channel..channels).chain((0..channels).cycle()).take(records),
                );
                self.next_channel =
                    ((self.next_channel as usize + records) % channels as usize) as u32;
            }
            Partitioning::Shuffle => {
                self.choices.resize_with(records, || self.random.u32(..channels))
            }
            Partitioning::Global => self.choices.resize(records, 0),
            Partitioning::Routed { key_groups } => {
                let router = self.router.as_ref().expect("a keyed or custom edge has a router");
                router.route(batch, channels, key_groups, &mut self.choices)?;
            }
        }
        batch.scatter(&self.choices, &mut self.buffers);
        Ok(())
    }

    /// Sends a channel's buffer, in pieces if its reader is slow, and blocks while the channel is full.
    fn write_channel(
        &mut self,
        channel: usize,
        meter: &EdgeMeter,
        env: &mut Environment,
    ) -> Result {
        let Some(origin) = self.origins[channel].take() else { return Ok(()) };
        self.counted[channel] = 0;
        while !self.buffers[channel].is_empty() {
            let (size, mut batch) = (self.batch_size(channel), &mut self.buffers[channel]);
            if batch.records() > 4 * size {
                batch.move_front_to(size, &mut *self.piece);
                batch = &mut self.piece;
            }
            let bytes = batch.records() * self.record_bytes;
            chainring_store::pulse::beat();
            let mut room = self.writer.write(channel, batch, bytes, origin);
            while room == Room::Full {
                env.check_cancelled()?;
                env.watch.charge(&meter.sending);
                room = self.writer.wait(channel);
                env.watch.charge(&meter.blocked);
            }
        }
        Ok(())
    }
}
