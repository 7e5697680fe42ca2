//! The edges into a task, as the channels of its chain.

use std::collections::BTreeMap;
use std::io;
use std::ops::Range;

use chainring_chain::{Barrier, Channels, Marker, Message};

use super::outputs::read_address;

/// Past this, a task stops waiting for producers that have not started.
const MAX_HELD_BYTES: usize = 64 << 20;
const ADDRESS_BYTES: usize = 8;

const START: Marker = Marker::Barrier(Barrier::START);

#[derive(Debug, PartialEq)]
pub(super) struct Encoded {
    pub edge: usize,
    bytes: Vec<u8>,
}

impl Encoded {
    pub fn contents(&self) -> &[u8] {
        &self.bytes[ADDRESS_BYTES..]
    }
}

/// Sorts what arrives into channels, each with one [`Barrier::START`].
///
/// A channel is held at that barrier until all have started. Flink may send a barrier of its own
/// meanwhile, or be slow to deploy a producer, so the wait can be given up.
pub(super) struct Inputs {
    /// The channels of each edge.
    edges: BTreeMap<usize, Range<usize>>,
    pub messages: Channels<Encoded>,
    started: Vec<bool>,
    /// While some have not started, the bytes that wait behind the barrier on the others.
    held_bytes: Option<usize>,
}

impl Inputs {
    pub fn new(widths: &BTreeMap<usize, usize>) -> Self {
        let mut channels = 0;
        let edges = widths.iter().map(|(&edge, width)| {
            channels += width;
            (edge, channels - width..channels)
        });
        let edges = edges.collect();
        let (messages, started) = (Channels::new(channels), vec![false; channels]);
        Self { edges, messages, started, held_bytes: Some(0) }
    }

    /// The edge of each channel.
    pub fn channels(&self) -> Vec<usize> {
        self.edges
            .iter()
            .flat_map(|(&edge, channels)| channels.clone().map(move |_| edge))
            .collect()
    }

    pub fn add_batch(&mut self, bytes: Vec<u8>) -> io::Result<()> {
        let (edge, producer) = read_address(&mut &bytes[..])?;
        let channels = self.edges.get(&edge).ok_or(io::ErrorKind::InvalidData)?;
        // The producers that one subtask reads are neighbours, so no two get the same channel.
        let channel = channels.start + producer % channels.len();
        match bytes.len() {
            ADDRESS_BYTES => self.start(channel),
            size => self.add(channel, size, Message::Batch(Encoded { edge, bytes })),
        }
        Ok(())
    }

    pub fn end_edge(&mut self, edge: usize) {
        for channel in self.edges[&edge].clone() {
            self.add(channel, 1, Message::Marker(Marker::End));
            self.start(channel);
        }
    }

    /// Gives up waiting if anything is held, as a barrier of Flink's must not overtake it.
    pub fn release(&mut self) {
        if self.held_bytes.is_some_and(|bytes| bytes > 0) {
            self.held_bytes = None;
            (0..self.started.len()).for_each(|channel| self.start(channel));
        }
    }

    fn add(&mut self, channel: usize, size: usize, message: Message<Encoded>) {
        self.messages.push(channel, message);
        if let Some(held) = self.held_bytes.as_mut().filter(|_| self.started[channel]) {
            *held += size;
            if *held > MAX_HELD_BYTES {
                self.release();
            }
        }
    }

    fn start(&mut self, channel: usize) {
        if !std::mem::replace(&mut self.started[channel], true) {
            self.messages.push(channel, Message::Marker(START));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Edge 3 has two channels, and edge 5 one. An empty text marks the start.
    fn feed(inputs: &mut Inputs, batches: &[(u8, u8, &str)]) {
        for &(edge, producer, text) in batches {
            let bytes = [&[0, 0, 0, edge, 0, 0, 0, producer], text.as_bytes()].concat();
            inputs.add_batch(bytes).unwrap();
        }
    }

    fn fed(batches: &[(u8, u8, &str)]) -> Inputs {
        let mut inputs = Inputs::new(&[(3, 2), (5, 1)].into());
        feed(&mut inputs, batches);
        inputs
    }

    fn readable(inputs: &mut Inputs) -> Vec<String> {
        let text = |(channel, message): (usize, Message<Encoded>)| match message {
            Message::Marker(Marker::Barrier(_)) => format!("start {channel}"),
            Message::Marker(Marker::End) => format!("end {channel}"),
            Message::Batch(it) => format!("{} {channel}", str::from_utf8(it.contents()).unwrap()),
        };
        std::iter::from_fn(|| inputs.messages.pop()).map(text).collect()
    }

    #[test]
    fn an_edge_that_ends_counts_as_started() {
        let mut inputs = fed(&[(3, 4, ""), (3, 4, "record"), (3, 5, "watermark"), (3, 5, "")]);
        assert_eq!(readable(&mut inputs), ["start 0", "watermark 1", "start 1"]);
        inputs.end_edge(5);
        assert_eq!(readable(&mut inputs), ["end 2", "start 2"]);
        inputs.messages.release();
        assert_eq!(readable(&mut inputs), ["record 0"]);
    }

    #[test]
    fn a_barrier_ends_the_wait_only_if_it_would_overtake_something() {
        let mut inputs = fed(&[(5, 0, "")]);
        inputs.release();
        assert_eq!(readable(&mut inputs), ["start 2"]);
        feed(&mut inputs, &[(5, 0, "record")]);
        inputs.release();
        feed(&mut inputs, &[(3, 0, "")]);
        assert_eq!(readable(&mut inputs), ["start 0", "start 1"]);
        inputs.messages.release();
        assert_eq!(readable(&mut inputs), ["record 2"]);
    }
}
