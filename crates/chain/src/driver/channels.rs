//! The input channels of a subtask: they take turns, and a barrier holds its channel.

use std::collections::VecDeque;

use smallvec::SmallVec;

use crate::Marker;

/// What a channel carries, in order.
#[derive(Debug, PartialEq)]
pub enum Message<B> {
    /// Records and signals, in the host's form.
    Batch(B),
    /// A barrier or an end.
    Marker(Marker),
}

/// The messages that wait for one [`Driver`](super::Driver).
pub struct Channels<B> {
    channels: SmallVec<[Channel<B>; 2]>,
    /// Those that have messages and are not held, in the order of their turns.
    readable: VecDeque<usize>,
}

struct Channel<B> {
    messages: VecDeque<Message<B>>,
    /// It has delivered a barrier that has not passed yet.
    is_held: bool,
}

impl<B> Channels<B> {
    /// So many empty ones.
    pub fn new(count: usize) -> Self {
        let empty = |_| Channel { messages: VecDeque::new(), is_held: false };
        Self { channels: (0..count).map(empty).collect(), readable: VecDeque::new() }
    }

    /// Adds a message to the end of a channel.
    pub fn push(&mut self, channel: usize, message: Message<B>) {
        let Channel { messages, is_held } = &mut self.channels[channel];
        if messages.is_empty() && !*is_held {
            self.readable.push_back(channel);
        }
        messages.push_back(message);
    }

    /// Whether [`pop`](Self::pop) has anything to give.
    pub fn is_readable(&self) -> bool {
        !self.readable.is_empty()
    }

    /// The next message, and its channel.
    pub fn pop(&mut self) -> Option<(usize, Message<B>)> {
        let index = self.readable.pop_front()?;
        let Channel { messages, is_held } = &mut self.channels[index];
        let message = messages.pop_front().expect("a readable channel has a message");
        *is_held = matches!(message, Message::Marker(Marker::Barrier(_)));
        if !*is_held && !messages.is_empty() {
            self.readable.push_back(index);
        }
        Some((index, message))
    }

    /// Reads all channels again, after [`Report::BarrierPassed`](super::Report::BarrierPassed).
    pub fn release(&mut self) {
        for (index, channel) in self.channels.iter_mut().enumerate() {
            if std::mem::take(&mut channel.is_held) && !channel.messages.is_empty() {
                self.readable.push_back(index);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Barrier;

    #[test]
    fn a_barrier_holds_its_channel_until_the_release() {
        let mut channels = Channels::new(2);
        channels.push(0, Message::Marker(Marker::Barrier(Barrier::START)));
        [0, 1, 1].into_iter().for_each(|channel| channels.push(channel, Message::Batch(())));
        let read = |it: &mut Channels<()>| Vec::from_iter(std::iter::from_fn(|| Some(it.pop()?.0)));
        assert_eq!(read(&mut channels), [0, 1, 1]);
        channels.release();
        assert_eq!(read(&mut channels), [0]);
    }
}
