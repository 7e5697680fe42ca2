//! Assigns event times and makes watermarks in the middle of a stream.

use std::cell::Cell;
use std::rc::Rc;
use std::time::Duration;

use chainring_chain::state::Snapshot;
use chainring_chain::time::Progress;
use chainring_chain::{
    AnyBatch, Barrier, Batch, Data, Downstream, END_OF_TIME, Fallible, Flow, Host, NO_TIME,
    Operator, Origin, PlacedSignal, Result, Setup, Signal, Tick,
};

use crate::time::{EventTime, Levels, Stamper};

/// A silence is measured in this many parts, of which one stall counts as one at most.
const SILENCE_SLICES: u32 = 4;

/// Replaces the watermarks of its input with its own, but for the last.
pub struct Timestamps<T> {
    stamper: Stamper<T>,
    origin: Origin,
    routing: Option<String>,
    host: Rc<dyn Host>,
    watermark: i64,
    sent: Progress,
    /// Since the first tick after the latest record, so that time spent on records never counts:
    /// how long it has lasted, as of which tick.
    silence: Option<(Duration, Duration)>,
    /// When a user's generator is next asked, counted from that tick too.
    generator_due: Option<Duration>,
    chain_watermark: Rc<Cell<i64>>,
    upstream_signals: Vec<PlacedSignal>,
}

impl<T: Data> Timestamps<T> {
    /// Restores the watermark.
    pub fn open(setup: Setup, event_time: EventTime<T>) -> Fallible<Self> {
        let mut restored = setup.restored.items()?.into_iter().min();
        if !setup.is_routed_as_before()? {
            restored = None;
        }
        setup.reset_spoilt_watermarks(restored.iter_mut());
        Ok(Self {
            stamper: Stamper::new(&setup, event_time),
            origin: setup.origin,
            routing: setup.lineage.routing,
            host: setup.host,
            watermark: restored.unwrap_or(NO_TIME),
            sent: Progress::START,
            silence: None,
            generator_due: None,
            chain_watermark: setup.chain_watermark,
            upstream_signals: Vec::new(),
        })
    }

    fn announce(&mut self, to: Progress, out: &mut dyn Downstream) -> Result {
        let mut batch = Batch::<T>::default();
        self.advance(to, &mut batch);
        out.emit(0, &mut batch)
    }

    fn advance(&mut self, to: Progress, batch: &mut Batch<T>) {
        self.sent.advance(to, true).for_each(|signal| batch.signal(signal));
        // A source is paced by this, and while it is idle it must hold no other source back.
        self.chain_watermark.set(if to.idle { END_OF_TIME } else { self.watermark });
    }
}

impl<T: Data> Operator for Timestamps<T> {
    fn start(&mut self, out: &mut dyn Downstream) -> Result<Option<i64>> {
        let restored =
            Progress { watermark: self.watermark, origin: self.origin, ..Progress::START };
        self.announce(restored, out).map(|()| None)
    }

    fn process(
        &mut self,
        _: usize,
        batch: &mut dyn AnyBatch,
        out: &mut dyn Downstream,
    ) -> Result<Flow> {
        let batch = batch.typed::<T>();
        self.upstream_signals.append(&mut batch.signals);
        if !batch.records.is_empty() {
            (self.silence, self.generator_due) = (None, None);
            if std::mem::take(&mut self.sent.idle) {
                batch.signals.push(PlacedSignal { at: 0, signal: Signal::Active });
            }
            self.stamper.stamp(batch);
            // After a rescale, records that were in flight say nothing of those that come next.
            if self.watermark != NO_TIME || !out.is_replaying() {
                let (own, sent) = (&mut self.watermark, &mut self.sent.watermark);
                self.stamper.mark(0, batch, Levels { own, cap: END_OF_TIME, sent });
            }
        }
        let (mut after, mut probe) = (self.sent, None);
        for PlacedSignal { at, signal } in self.upstream_signals.drain(..) {
            match signal {
                Signal::Watermark { time: END_OF_TIME, .. } => after = Progress::END,
                Signal::Watermark { .. } => {}
                Signal::Idle => after.idle = at == batch.records.len(),
                Signal::Active => (after.idle, self.silence) = (false, None),
                Signal::Provisional(time) => after.provisional = time.map(|_| NO_TIME),
                Signal::Probe(_) => probe = Some(signal),
            }
        }
        self.advance(after, batch);
        probe.into_iter().for_each(|probe| batch.signal(probe));
        out.emit(0, batch).map(|()| Flow::Done)
    }

    fn tick(&mut self, out: &mut dyn Downstream) -> Result<Tick> {
        Ok(self.ask_generator(out)?.min(self.measure_silence(out)?))
    }

    fn snapshot(&mut self, _: Barrier) -> Result<Snapshot> {
        Snapshot::of_items([self.watermark]).with_own_broadcast(self.routing.as_ref())
    }
}

impl<T: Data> Timestamps<T> {
    /// Lets a user's generator raise the watermark while no record comes.
    fn ask_generator(&mut self, out: &mut dyn Downstream) -> Result<Tick> {
        let Some(interval) = self.stamper.silence_interval() else { return Ok(Tick::Never) };
        let now = self.host.uptime();
        let due = *self.generator_due.get_or_insert(now + interval);
        if now < due {
            return Ok(Tick::After(due - now));
        }
        self.generator_due = Some(now + interval);
        // After a stall, input may be waiting.
        if now < due + interval {
            self.stamper.on_silence(0, &mut self.watermark);
        }
        let watermark = self.watermark.max(self.sent.watermark);
        self.announce(Progress { watermark, ..self.sent }, out).map(|()| Tick::After(interval))
    }

    fn measure_silence(&mut self, out: &mut dyn Downstream) -> Result<Tick> {
        let Some(timeout) = self.stamper.watermarks().idle_after else { return Ok(Tick::Never) };
        if self.sent.idle || self.sent.watermark == END_OF_TIME {
            return Ok(Tick::OnWake);
        }
        let now = self.host.uptime();
        let (silence, last_tick) = self.silence.get_or_insert((Duration::ZERO, now));
        // A late tick means that the subtask was stalled, and input may be waiting for it.
        let slice = (timeout / SILENCE_SLICES).max(Duration::from_millis(1));
        *silence += slice.min(now - std::mem::replace(last_tick, now));
        if *silence < timeout {
            return Ok(Tick::After(slice.min(timeout - *silence)));
        }
        self.announce(Progress { idle: true, ..self.sent }, out).map(|()| Tick::OnWake)
    }
}
