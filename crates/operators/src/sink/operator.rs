//! Runs a sink's writer, and both phases of its commits.

use std::collections::VecDeque;
use std::marker::PhantomData;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use chainring_chain::meter::OperatorMeter;
use chainring_chain::state::Snapshot;
use chainring_chain::{
    AnyBatch, Barrier, Data, Discard, Downstream, Fallible, Flow, Host, NO_TIME, Operator, Result,
    Setup, Signal, Tick,
};
use chainring_codec::RoundTrips;

use super::uncommitted::Uncommitted;
use super::{Prepared, SinkWriter};

/// How often a job without checkpoints commits.
const COMMIT_INTERVAL: Duration = Duration::from_secs(1);

/// Writes records, and commits them when a checkpoint that covers them is complete.
pub struct SinkOperator<T, W: SinkWriter<T>> {
    writer: W,
    /// What is prepared, with the first snapshot that holds it.
    pending: VecDeque<(u64, W::Commit)>,
    uncommitted: Uncommitted,
    checks: RoundTrips,
    checkpointing: bool,
    /// Without checkpoints, when to commit what has been written.
    commit_at: Option<Duration>,
    finished: bool,
    meter: Arc<OperatorMeter>,
    host: Rc<dyn Host>,
    record: PhantomData<fn(T)>,
}

impl<T: Data, W: SinkWriter<T>> SinkOperator<T, W> {
    /// Commits what the restored snapshot had prepared.
    pub fn open(setup: Setup, mut writer: W) -> Fallible<Self> {
        setup.restored.items()?.into_iter().try_for_each(|commit| writer.commit(commit))?;
        writer.start()?;
        Ok(Self {
            writer,
            pending: VecDeque::new(),
            uncommitted: Uncommitted::default(),
            checks: RoundTrips::default(),
            checkpointing: setup.subtask.checkpointing,
            commit_at: None,
            finished: false,
            meter: setup.subtask.meter,
            host: setup.host,
            record: PhantomData,
        })
    }

    /// Loads what the snapshot had prepared, and commits none of it.
    pub fn rehearse(setup: &Setup) -> Fallible<Discard> {
        setup.restored.items::<W::Commit>().map(|_| Discard)
    }

    fn report_uncommitted(&self) {
        self.meter.uncommitted_since.set(self.uncommitted.since().map_or(0, |it| it as u64));
    }

    /// Runs the first phase, and gives what the writer goes on with.
    fn prepare(&mut self, snapshot: u64, last: bool) -> Fallible<Vec<W::Commit>> {
        let mut prepared = Prepared::new(last);
        self.writer.flush()?;
        self.writer.prepare(&mut prepared)?;
        let (ready, unfinished) = prepared.into_parts();
        // Otherwise the writer has kept all of it back, as in a file that stays open.
        if !ready.is_empty() || unfinished.is_empty() {
            self.uncommitted.note_prepared(snapshot);
        }
        self.pending.extend(ready.into_iter().map(|commit| (snapshot, commit)));
        Ok(unfinished)
    }

    fn commit_up_to(&mut self, snapshot: u64) -> Fallible {
        while let Some((_, commit)) = self.pending.pop_front_if(|(id, _)| *id <= snapshot) {
            self.writer.commit(commit)?;
        }
        self.uncommitted.note_committed(snapshot);
        self.report_uncommitted();
        Ok(())
    }

    fn commit_without_checkpoint(&mut self) -> Fallible {
        let unfinished = self.prepare(0, self.finished)?;
        self.commit_at = (!unfinished.is_empty()).then(|| self.host.uptime() + COMMIT_INTERVAL);
        self.commit_up_to(u64::MAX)
    }
}

impl<T: Data, W: SinkWriter<T>> Operator for SinkOperator<T, W> {
    fn process(
        &mut self,
        _: usize,
        batch: &mut dyn AnyBatch,
        _: &mut dyn Downstream,
    ) -> Result<Flow> {
        let records = batch.records();
        if records > 0 && commits::<T, W>() {
            self.uncommitted.note_records(|| self.host.wall_millis());
            self.report_uncommitted();
        }
        batch.typed::<T>().consume(
            &mut self.writer,
            |writer, record, time| writer.write(record, (time != NO_TIME).then_some(time)),
            |writer, signal| match signal {
                Signal::Watermark { time, .. } => writer.watermark(time),
                Signal::Idle | Signal::Active => writer.idle(signal == Signal::Idle),
                _ => Ok(()),
            },
        )?;
        self.meter.records_out.add(records as u64);
        if !self.checkpointing {
            self.commit_at.get_or_insert_with(|| self.host.uptime() + COMMIT_INTERVAL);
        }
        Ok(Flow::Done)
    }

    fn tick(&mut self, _: &mut dyn Downstream) -> Result<Tick> {
        if self.checkpointing || !commits::<T, W>() {
            return Ok(Tick::Never);
        }
        let now = self.host.uptime();
        if self.commit_at.is_some_and(|due| due <= now) {
            self.commit_without_checkpoint()?;
        }
        Ok(self.commit_at.map_or(Tick::OnWake, |due| Tick::After(due.saturating_sub(now))))
    }

    fn flush(&mut self) -> Result {
        Ok(self.writer.flush()?)
    }

    fn finish(&mut self, _: &mut dyn Downstream) -> Result<Flow> {
        self.finished = true;
        if !self.checkpointing {
            self.commit_without_checkpoint()?;
        }
        Ok(Flow::Done)
    }

    fn snapshot(&mut self, barrier: Barrier) -> Result<Snapshot> {
        let unfinished = self.prepare(barrier.id, barrier.last || self.finished)?;
        let commits = self.pending.iter().map(|(_, commit)| commit).chain(&unfinished);
        Ok(Snapshot::of_checked_items::<W::Commit>(commits, &mut self.checks))
    }

    fn commit(&mut self, checkpoint: u64) -> Result {
        self.commit_up_to(checkpoint)?;
        if self.checkpointing { Ok(self.writer.checkpoint_complete()?) } else { Ok(()) }
    }
}

/// Whether a writer commits in two phases, and so has state.
pub fn commits<T, W: SinkWriter<T>>() -> bool {
    std::any::TypeId::of::<W::Commit>() != std::any::TypeId::of::<()>()
}
