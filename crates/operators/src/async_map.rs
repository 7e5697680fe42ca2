//! Keeps many calls to another service in flight.

use std::collections::{BTreeMap, VecDeque};
use std::pin::Pin;
use std::task::{self, Poll};

use chainring_chain::state::Snapshot;
use chainring_chain::{
    AnyBatch, Barrier, Data, Downstream, Element, Fallible, Flow, NO_TIME, Operator, Origin,
    Result, Setup, Signal, Tick,
};
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};

use crate::Context;
use crate::outputs::Outputs;

type Reply<U> = Pin<Box<dyn Future<Output = U>>>;

/// Starts a call. It must make progress without being polled, since the subtask may be blocked.
pub type Call<T, U> = dyn FnMut(T) -> Reply<Fallible<U>>;

/// The order in which results leave.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    /// That of the records.
    Input,
    /// As they come. No watermark overtakes a record, and no late record overtakes its watermark.
    Completion,
}

enum Entry<T, U> {
    Signal(Signal),
    Call { record: T, time: i64, may_overtake: bool, result: Option<Fallible<U>> },
}

/// Maps records through asynchronous calls. A restore repeats those that were in flight.
pub struct AsyncMap<T, U> {
    call: Box<Call<T, U>>,
    order: Order,
    capacity: usize,
    outputs: Outputs<U>,
    /// Input for which there is no room yet.
    waiting: VecDeque<Element<T>>,
    /// What has been taken in and not emitted, by order of arrival.
    entries: BTreeMap<u64, Entry<T, U>>,
    next_entry: u64,
    calls: usize,
    running: FuturesUnordered<Reply<(u64, Fallible<U>)>>,
    watermark_taken: i64,
    routing: Option<String>,
}

impl<T: Data, U: Data> AsyncMap<T, U> {
    /// Restores what was in flight. At most `capacity` calls are running or waiting for their turn
    /// to be emitted.
    pub fn open(
        setup: Setup,
        call: Box<Call<T, U>>,
        order: Order,
        capacity: usize,
    ) -> Fallible<Self> {
        let mut waiting: VecDeque<_> = setup.restored.items()?.into();
        let watermarks = waiting.iter_mut().filter_map(|element| match element {
            Element::Signal(Signal::Watermark { time, origin, .. }) => {
                // The job may have changed, and its operators' indices with it.
                *origin = Origin::UNKNOWN;
                Some(time)
            }
            _ => None,
        });
        setup.reset_spoilt_watermarks(watermarks);
        let is_routed_as_before = setup.is_routed_as_before()?;
        waiting.retain(|element| match element {
            Element::Signal(Signal::Watermark { time, .. }) => {
                is_routed_as_before && *time != NO_TIME
            }
            _ => true,
        });
        Ok(Self {
            call,
            order,
            capacity,
            routing: setup.lineage.routing.clone(),
            outputs: Outputs::new(setup),
            waiting,
            entries: BTreeMap::new(),
            next_entry: 0,
            calls: 0,
            running: FuturesUnordered::new(),
            watermark_taken: NO_TIME,
        })
    }

    /// Emits what is ready and starts what fits, without waiting. It is done when `is_done`.
    fn pump(&mut self, out: &mut dyn Downstream, is_done: fn(&Self) -> bool) -> Result<Flow> {
        let flow = loop {
            self.start_calls();
            self.emit_in_order(out)?;
            if self.outputs.is_interrupted {
                break Flow::Yielded;
            }
            match self.next_reply() {
                Some((id, reply)) => self.complete(id, reply, out)?,
                _ if self.calls < self.capacity && !self.waiting.is_empty() => {}
                _ => break if is_done(self) { Flow::Done } else { Flow::Blocked },
            }
        };
        self.outputs.flush(out).map(|()| flow)
    }

    /// If there is none yet, the next one will wake the host's waker.
    fn next_reply(&mut self) -> Option<(u64, Fallible<U>)> {
        let mut context = task::Context::from_waker(self.outputs.host.waker());
        match self.running.poll_next_unpin(&mut context) {
            Poll::Ready(reply) => reply,
            Poll::Pending => None,
        }
    }

    fn start_calls(&mut self) {
        while let Some(element) = self.waiting.pop_front_if(|element| {
            self.calls < self.capacity || matches!(element, Element::Signal(_))
        }) {
            let id = self.next_entry;
            let entry = match element {
                Element::Record(record, time) => {
                    self.calls += 1;
                    let reply = (self.call)(record.clone());
                    self.running.push(Box::pin(reply.map(move |result| (id, result))));
                    let on_time = time > self.watermark_taken || time == NO_TIME;
                    let may_overtake = on_time && self.order == Order::Completion;
                    Entry::Call { record, time, may_overtake, result: None }
                }
                // A restored input may start further back than the watermarks that were in flight.
                Element::Signal(Signal::Watermark { time, .. }) if time < self.watermark_taken => {
                    continue;
                }
                Element::Signal(signal) => {
                    if let Signal::Watermark { time, .. } = signal {
                        self.watermark_taken = time;
                    }
                    // Behind one slow call, watermarks would otherwise pile up without bound.
                    if let Some(last) = self.entries.last_entry()
                        && matches!(last.get(), Entry::Signal(last) if signal.replaces(*last))
                    {
                        last.remove();
                    }
                    Entry::Signal(signal)
                }
            };
            self.entries.insert(id, entry);
            self.next_entry += 1;
        }
    }

    fn complete(&mut self, id: u64, reply: Fallible<U>, out: &mut dyn Downstream) -> Result {
        let Some(Entry::Call { may_overtake, result, .. }) = self.entries.get_mut(&id) else {
            unreachable!("a running call has an entry");
        };
        *result = Some(reply);
        if !*may_overtake {
            return Ok(());
        }
        let entry = self.entries.remove(&id).expect("it was just found");
        self.emit(entry, out)
    }

    fn emit_in_order(&mut self, out: &mut dyn Downstream) -> Result {
        while !self.outputs.is_interrupted
            && let Some(first) = self.entries.first_entry()
            && !matches!(first.get(), Entry::Call { result: None, .. })
        {
            let entry = first.remove();
            self.emit(entry, out)?;
        }
        Ok(())
    }

    fn emit(&mut self, entry: Entry<T, U>, out: &mut dyn Downstream) -> Result {
        match entry {
            Entry::Signal(signal) => {
                self.outputs.signal(signal);
                Ok(())
            }
            Entry::Call { record, time, result, .. } => {
                self.calls -= 1;
                let mut context = Context { outputs: &mut self.outputs, out, time };
                let emitted = result
                    .expect("only completed calls are emitted")
                    .map(|reply| context.emit(reply))
                    .or_else(|error| context.reject(Some(&record), error));
                context.settle(emitted)
            }
        }
    }
}

impl<T: Data, U: Data> Operator for AsyncMap<T, U> {
    fn process(
        &mut self,
        _: usize,
        batch: &mut dyn AnyBatch,
        out: &mut dyn Downstream,
    ) -> Result<Flow> {
        // Input that does not fit stays with the chain, which counts it against the budget.
        if !self.waiting.is_empty() {
            match self.pump(out, |this| this.waiting.is_empty())? {
                Flow::Done => {}
                unfinished => return Ok(unfinished),
            }
        }
        self.waiting.extend(batch.typed().drain());
        self.pump(out, |this| this.waiting.is_empty())
    }

    fn tick(&mut self, out: &mut dyn Downstream) -> Result<Tick> {
        let flow = self.pump(out, |_| true)?;
        Ok(if flow == Flow::Yielded { Tick::Now } else { Tick::OnWake })
    }

    fn finish(&mut self, out: &mut dyn Downstream) -> Result<Flow> {
        self.pump(out, |this| this.entries.is_empty())
    }

    fn snapshot(&mut self, barrier: Barrier) -> Result<Snapshot> {
        let in_flight = self.entries.values().map(|entry| match entry {
            Entry::Signal(signal) => Element::Signal(*signal),
            Entry::Call { record, time, .. } => Element::Record(record.clone(), *time),
        });
        // The end of time is said again by the input, unless a source has been added. And a
        // restored input counts as active without saying so.
        let outlasts = |element: &Element<T>| match element {
            Element::Record(..) => true,
            Element::Signal(Signal::Watermark { time, .. }) => {
                *time != chainring_chain::END_OF_TIME
            }
            Element::Signal(_) => false,
        };
        let items = in_flight.chain(self.waiting.iter().cloned()).filter(outlasts);
        Snapshot::of_values(items.collect(), barrier).with_own_broadcast(self.routing.as_ref())
    }
}
