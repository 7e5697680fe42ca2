//! Merges a chain's input channels into the input of its head.

use std::time::Instant;

use super::environment::Environment;
use super::member::{self, Member};
use crate::time::Valve;
use crate::{AnyBatch, BoxBatch, END_OF_TIME, Pace, Result, Signal};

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
    /// For each channel, `channels` has the input that it feeds, and what makes a batch for that.
    pub fn new(
        channels: impl Iterator<Item = (usize, fn() -> BoxBatch)>,
        valve: Valve,
        pace: Pace,
    ) -> Self {
        let mut gathered = [None, None];
        let inputs: Vec<usize> = channels
            .map(|(input, new_batch)| {
                gathered[input].get_or_insert_with(new_batch);
                input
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
        env: &mut Environment,
    ) -> Result {
        let input = self.inputs[channel];
        batch.rewrite_signals(|signal| {
            self.valve.update(channel, signal, &|| env.host.request_probe())
        });
        if batch.records() > 0 {
            self.pace.observe_bytes(batch.bytes_of(0));
        }
        let large = batch.len() * 2 >= self.pace.size();
        if self.gathering.is_some_and(|(gathering, _)| large || gathering != input) {
            self.release(members, env)?;
        }
        if large {
            return deliver(&mut self.pace, input, batch, origin, members, env);
        }
        self.gathering.get_or_insert((input, origin));
        let gathered = self.gathered[input].as_deref_mut().expect("the input has this channel");
        // A swap would send the large buffer upstream, until every channel had many like it.
        batch.append_to(gathered);
        if gathered.len() >= self.pace.size() { self.release(members, env) } else { Ok(()) }
    }

    /// Ends a channel, and says whether it was the last.
    pub fn end(
        &mut self,
        channel: usize,
        members: &mut [Member],
        env: &mut Environment,
    ) -> Result<bool> {
        let gathered = self.gathered[self.inputs[channel]].as_ref();
        let mut last = gathered.expect("the input has this channel").new_empty();
        last.signal(Signal::exact_watermark(END_OF_TIME));
        self.receive(channel, &mut *last, env.watch.now(), members, env)?;
        self.release(members, env)?;
        self.open_channels -= 1;
        Ok(self.open_channels == 0)
    }

    /// Delivers what has been gathered.
    pub fn release(&mut self, members: &mut [Member], env: &mut Environment) -> Result {
        let Some((input, origin)) = self.gathering.take() else { return Ok(()) };
        let gathered = self.gathered[input].as_deref_mut().expect("it was gathered into");
        deliver(&mut self.pace, input, gathered, origin, members, env)
    }
}

fn deliver(
    pace: &mut Pace,
    input: usize,
    batch: &mut dyn AnyBatch,
    origin: Instant,
    members: &mut [Member],
    env: &mut Environment,
) -> Result {
    if !batch.is_empty() {
        let (records, began, was_behind) = (batch.records(), env.clocks(), members[0].is_behind());
        env.origin = origin;
        member::offer(members, env, input, batch)?;
        // Joining a backlog takes no time, and says nothing of what the records will cost.
        if !was_behind {
            member::see_through(members, env)?;
            pace.observe(records, env.cost_since(began));
        }
    }
    Ok(())
}
