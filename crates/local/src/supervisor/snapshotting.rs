//! One snapshot on its way: barriers out, parts in, and a thread that writes them.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, JoinHandle};
use std::time::Instant;

use chainring_chain::state::Encoded;
use chainring_chain::{Acknowledgement, Barrier, Mail, notice};
use chainring_checkpoint::{
    Header, Pending, Snapshot, Storage, begin_savepoint, copy_as_savepoint,
};
use chainring_plan::{Plan, RestartStrategy, keys};
use crossbeam_channel::{Receiver, Sender};

use super::request::{Goal, Request};
use crate::Error;
use crate::deployment::{Deployment, SubtaskId};
use crate::handover::Handover;
use crate::program::stored_operators;
use crate::recovery::Recovery;
use crate::store::{Checks, Stored, write_enumerator, write_part};
use crate::subtask::Event;

/// Barriers are never withdrawn. A snapshot that has failed still ends only when every subtask has
/// passed its barrier, so two are never in flight.
pub(super) struct Snapshotting {
    pub id: u64,
    pub request: Request,
    pub triggered: Instant,
    /// When it last ran out of time.
    pub expired: Option<Instant>,
    parts: Sender<(SubtaskId, Acknowledgement)>,
    abandoned: Arc<AtomicBool>,
    /// Present if it can be taken again after its commit, and set if that is wanted.
    retake: Option<Arc<AtomicBool>>,
    writer: JoinHandle<()>,
}

/// Where the bytes go.
pub(super) struct Target {
    id: u64,
    /// None if the barrier only serves to bring the job to a halt.
    pending: Option<Pending>,
    storage: Arc<dyn Storage>,
    savepoint: Savepoint,
    /// Whether the job ends with this checkpoint.
    is_final: bool,
    checks: Checks,
    is_replan: bool,
    /// Whether a restart may start from it.
    serves_restarts: bool,
}

enum Savepoint {
    None,
    /// The snapshot is one.
    Itself,
    /// The snapshot is a checkpoint, to be copied under this directory.
    Copy(PathBuf),
}

impl Target {
    /// Fails before any subtask is disturbed if storage cannot be written at all.
    pub fn open(
        goal: &Goal,
        header: Header,
        plan: &Plan,
        recovery: &Recovery,
        enumerators: &BTreeMap<usize, Encoded>,
    ) -> Result<Self, Error> {
        let (id, job, storage) = (header.id, stored_operators(plan), recovery.storage.clone());
        let (mut pending, savepoint) = match (goal, recovery.checkpointing) {
            (Goal::Stop(None), false) => (None, Savepoint::None),
            (Goal::Savepoint(directory), _)
            | (Goal::Stop(Some(directory)) | Goal::Drain(Some(directory)), false) => {
                (Some(begin_savepoint(directory, header, &job)?), Savepoint::Itself)
            }
            // Output is about to be committed for it, so recovery must find it too.
            (Goal::Stop(Some(directory)) | Goal::Drain(Some(directory)), true) => {
                (Some(storage.begin(header, &job)?), Savepoint::Copy(directory.clone()))
            }
            _ => (Some(storage.begin(header, &job)?), Savepoint::None),
        };
        let checks = match goal {
            Goal::Checkpoint | Goal::Replan(_) => Checks::PERIODIC,
            Goal::Drain(None) => Checks::FINISHED,
            Goal::Savepoint(_) | Goal::Stop(_) | Goal::Drain(Some(_)) => Checks::ALL,
        };
        if let Some(pending) = &mut pending {
            for (source, state) in enumerators {
                write_enumerator(pending, plan.operator(*source), state, checks)?;
            }
        }
        let is_final = recovery.checkpointing && matches!(goal, Goal::Stop(_) | Goal::Drain(_));
        let is_replan = matches!(goal, Goal::Replan(_));
        let strategy = plan.settings.get(&keys::RESTART_STRATEGY);
        let serves_restarts =
            recovery.checkpointing || strategy.is_some_and(|it| it != RestartStrategy::None);
        Ok(Self { id, pending, storage, savepoint, is_final, checks, is_replan, serves_restarts })
    }

    fn write(
        self,
        deployment: &Deployment,
        parts: &Receiver<(SubtaskId, Acknowledgement)>,
        triggered: Instant,
        abandoned: &AtomicBool,
        retake: Option<&AtomicBool>,
    ) -> Result<Stored, Error> {
        let expected = deployment.subtasks().count();
        let mut parts = parts.iter().take(expected);
        let Some(mut pending) = self.pending else {
            parts.for_each(drop);
            return Ok(Stored::default());
        };
        let (plan, checks) = (&deployment.plan, self.checks);
        let mut handover = Handover::default();
        let write = |mut part: (SubtaskId, Acknowledgement)| {
            if self.is_replan {
                handover.take(plan, part.0, &mut part.1, self.serves_restarts);
            }
            write_part(&mut pending, plan, part, checks, triggered - deployment.started, abandoned)
        };
        let written: Result<Vec<_>, _> = parts.by_ref().map(write).collect();
        parts.for_each(drop);
        let subtasks = written?;
        if subtasks.len() < expected || abandoned.load(Ordering::SeqCst) {
            return Err(Error::Checkpoint("it was abandoned".into()));
        }

        let snapshot = pending.complete()?;
        let folder = |snapshot: &Snapshot| snapshot.folder().unwrap_or("".as_ref()).to_owned();
        if !matches!(self.savepoint, Savepoint::Itself)
            && let Err(error) = self.storage.discard_older()
        {
            notice::warn(format_args!("an old checkpoint stays: {error}"));
        }
        let savepoint = match self.savepoint {
            Savepoint::None => None,
            // The snapshot that replaces this one is copied instead.
            _ if is_set(retake) => None,
            Savepoint::Itself => Some(Ok(folder(&snapshot))),
            Savepoint::Copy(directory) => Some(
                copy_as_savepoint(&snapshot, directory).map(|it| folder(&it)).map_err(Error::from),
            ),
        };
        Ok(Stored { snapshot: Some(snapshot), savepoint, subtasks, handover })
    }
}

impl Snapshotting {
    /// Sends the barriers. The outcome comes as [`Event::Stored`]. `is_held` says that every
    /// subtask holds still after the snapshot before.
    pub fn trigger(
        request: Request,
        target: Target,
        is_held: bool,
        deployment: &Arc<Deployment>,
        events: Sender<Event>,
    ) -> Result<Self, Error> {
        let (id, triggered) = (target.id, Instant::now());
        let (parts, arriving) = crossbeam_channel::unbounded();
        let abandoned = Arc::new(AtomicBool::new(false));
        let retake = (target.is_final && !is_held).then(Arc::<AtomicBool>::default);
        let writer = thread::Builder::new().name("chainring-checkpoint".into()).spawn({
            let (deployment, abandoned, retake) =
                (deployment.clone(), abandoned.clone(), retake.clone());
            move || {
                let write = || {
                    target.write(&deployment, &arriving, triggered, &abandoned, retake.as_deref())
                };
                let stored = chainring_chain::catch_panic(write)
                    .unwrap_or_else(|panic| Err(Error::Bug(panic.to_string())));
                let _ = events.send(Event::Stored(stored));
            }
        });
        let writer = writer.map_err(Error::Thread)?;
        let barrier = Barrier { id, last: request.goal.is_last() };
        match request.goal {
            _ if is_held => deployment.post_to_all(&Mail::Snapshot(barrier)),
            Goal::Stop(_) => deployment.post_to_sources(&Mail::Stop(barrier)),
            _ => deployment.post_to_sources(&Mail::Trigger(barrier)),
        }
        Ok(Self { id, request, triggered, expired: None, parts, abandoned, retake, writer })
    }

    pub fn add(&self, part: (SubtaskId, Acknowledgement)) {
        let _ = self.parts.send(part);
    }

    /// If the job ends with this snapshot, has it taken once more after its commit. That one
    /// records that the output has arrived.
    pub fn ask_for_retake(&self) {
        self.retake.iter().for_each(|wanted| wanted.store(true, Ordering::SeqCst));
    }

    pub fn wants_retake(&self) -> bool {
        is_set(self.retake.as_deref())
    }

    /// Asks the writer not to complete it. It may be too late for that.
    pub fn abandon(&self) {
        self.abandoned.store(true, Ordering::SeqCst);
    }

    pub fn is_abandoned(&self) -> bool {
        self.abandoned.load(Ordering::SeqCst)
    }

    /// Waits for the writer, so that no snapshot appears after recovery has chosen one.
    pub fn join(self) -> Request {
        drop(self.parts);
        let _ = self.writer.join();
        self.request
    }
}

fn is_set(flag: Option<&AtomicBool>) -> bool {
    flag.is_some_and(|flag| flag.load(Ordering::SeqCst))
}
