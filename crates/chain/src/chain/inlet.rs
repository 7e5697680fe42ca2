//! Merges a chain's input channels into the input of its head.

use std::time::Instant;

use super::member::{self, Member, Shared};
use crate::halt::Result;
use crate::time::Valve;
use crate::{AnyBatch, BoxBatch, END_OF_TIME, EdgeSpec, Pace, Signal};

pub(super) struct Inlet {
    /// For each channel, which input of the head it feeds.
    inputs: Vec<usize>,
    valve: Valve,
    open_channels: usize,
    /// A buffer for each input, in which the small batches of a wide shuffle grow large again.
    gathered: [Option<BoxBatch>; 2],
    /// The input whose buffer is in use, and its origin. One at a time keeps signals in order.
    gathering: Option<(usize, Instant)>,
    /// Follows the time of the whole chain.
    pace: Pace,
}

impl Inlet {
    pub fn new<'a>(channels: impl Iterator<Item = &'a EdgeSpec>, valve: Valve, pace: Pace) -> Self {
        let mut gathered = [None, None];
        let inputs: Vec<usize> = channels
            .map(|edge| {
                gathered[edge.input].get_or_insert_with(edge.new_batch);
                edge.input
            })
            .collect();
        let channels = inputs.len();
        Self { inputs, valve, open_channels: channels, gathered, gathering: None, pace }
    }

    pub fn pace(&self) -> &Pace {
        &self.pace
    }

    pub fn holds_input(&self) -> bool {
        self.gathering.is_some()
    }

    pub fn receive(
        &mut self,
        channel: usize,
        batch: &mut dyn AnyBatch,
        origin: Instant,
        members: &mut [Member],
        shared: &mut Shared,
    ) -> Result {
        let input = self.inputs[channel];
        batch.rewrite_signals(|signal| {
            self.valve.update(channel, signal, &|| shared.host.request_probe())
        });
        let large = batch.len() * 2 >= self.pace.size();
        if self.gathering.is_some_and(|(gathering, _)| large || gathering != input) {
            self.release(members, shared)?;
        }
        if large {
            return deliver(&mut self.pace, input, batch, origin, members, shared);
        }
        self.gathering.get_or_insert((input, origin));
        let gathered = self.gathered[input].as_deref_mut().expect("the input has this channel");
        // A swap would send the large buffer upstream, until every channel had many like it.
        batch.append_to(gathered);
        if gathered.len() >= self.pace.size() { self.release(members, shared) } else { Ok(()) }
    }

    /// Ends a channel, and says whether it was the last.
    pub fn end(
        &mut self,
        channel: usize,
        members: &mut [Member],
        shared: &mut Shared,
    ) -> Result<bool> {
        let gathered = self.gathered[self.inputs[channel]].as_ref();
        let mut last = gathered.expect("the input has this channel").new_empty();
        last.signal(Signal::exact_watermark(END_OF_TIME));
        self.receive(channel, &mut *last, shared.watch.now(), members, shared)?;
        self.release(members, shared)?;
        self.open_channels -= 1;
        Ok(self.open_channels == 0)
    }

    /// Delivers what has been gathered.
    pub fn release(&mut self, members: &mut [Member], shared: &mut Shared) -> Result {
        let Some((input, origin)) = self.gathering.take() else { return Ok(()) };
        let gathered = self.gathered[input].as_deref_mut().expect("it was gathered into");
        deliver(&mut self.pace, input, gathered, origin, members, shared)
    }
}

fn deliver(
    pace: &mut Pace,
    input: usize,
    batch: &mut dyn AnyBatch,
    origin: Instant,
    members: &mut [Member],
    shared: &mut Shared,
) -> Result {
    if !batch.is_empty() {
        let (records, started, handed_on) = (batch.records(), shared.watch.now(), shared.handed_on);
        shared.origin = origin;
        member::deliver(members, shared, input, batch)?;
        pace.observe(records, (shared.watch.now() - started).max(shared.handed_on - handed_on));
    }
    Ok(())
}
