//! Serves requests, each by one snapshot.
//!
//! - Barriers are never withdrawn. A snapshot that has failed still ends only when every subtask has
//!   passed its barrier, so two are never in flight.
//! - Output is committed only for a snapshot that recovery would choose.
//! - A barrier overtakes records only if this run or a later one can still process them.
//! - The stage moves on only after a commit, so that sinks commit older records before newer ones.
//!   The exception is state that cannot be stored, as no commit may ever come then.

use std::sync::Arc;
use std::time::Duration;

use chainring_chain::{Barrier, Mail, Stage};
use chainring_plan::{Category, Plan, keys};

use super::{Action, Answer, Coordinator, End, Goal, Phase, Request, Savepoint, SnapshotSpec};
use crate::replan::replanned;
use crate::{Error, Mode, Outcome};

/// A stop that keeps no snapshot drops what it overtakes, so it waits this many times as long.
const PATIENCE_OF_UNKEPT_STOP: u32 = 3;

/// One snapshot on its way.
pub(super) struct InFlight {
    pub request: Request,
    /// 0 until it has begun.
    id: u64,
    /// The plan that goes on from it.
    plan: Arc<Plan>,
    /// The snapshot that it takes again, after which every subtask holds still.
    retakes: Option<u64>,
    /// Whether it is taken again after its commit, to record that the output has arrived.
    is_retaken: bool,
    triggered: Duration,
    /// None if its barrier may not overtake, or need not any more.
    overdue_at: Option<Duration>,
    expires_at: Option<Duration>,
    pub is_abandoned: bool,
    unacknowledged: usize,
    /// What it waited for at the last tick, in words.
    pub awaited: String,
    /// Whether its barrier has overtaken any work so far.
    has_overtaken: bool,
    /// The last stage at which the parts so far have records that cannot be routed by key.
    stage: Stage,
}

impl InFlight {
    pub fn deadline(&self) -> Option<Duration> {
        self.overdue_at.into_iter().chain(self.expires_at).min()
    }
}

impl Coordinator {
    pub(super) fn checkpoint_due(&self) -> Option<Duration> {
        let schedule = &self.generation.schedule;
        if self.generation.stage != Stage::FIRST {
            return Some(schedule.stage_due);
        }
        // A checkpoint makes a drain final, so only a sink that needs a commit gets one meanwhile.
        let is_off = self.generation.is_drained && !schedule.is_wanted;
        (self.config.checkpointing && !is_off).then(|| schedule.due())
    }

    /// The harness goes on after its input has ended, until it is told to finish.
    fn is_at_end(&self) -> bool {
        self.generation.unfinished == 0
            && (self.config.mode == Mode::Job || self.generation.is_drained)
    }

    pub(super) fn may_overtake(&self, goal: &Goal) -> bool {
        match goal {
            Goal::Checkpoint | Goal::Savepoint(_) | Goal::Replan(_) => true,
            Goal::Stop(_) if self.outlasts_process(goal) => !self.has_channel(),
            // What it overtakes is dropped, so a later run must read that again, and all before it.
            Goal::Stop(_) => self.sources().all(|category| category == Category::Source),
            Goal::Drain(_) => false,
        }
    }

    fn outlasts_process(&self, goal: &Goal) -> bool {
        self.config.is_durable || matches!(goal, Goal::Stop(Some(_)))
    }

    /// A source may tell its broker how far it has read, and a new process may go on from there.
    /// That would lose records which are only in a snapshot in memory.
    fn commit_of(&self, snapshot: &InFlight, savepoint: &Savepoint) -> Mail {
        let is_on_disk = self.config.is_durable || matches!(savepoint, Some(Ok(_)));
        if snapshot.has_overtaken && !is_on_disk {
            return Mail::CommitOutput(snapshot.id);
        }
        Mail::Commit(snapshot.id)
    }

    /// Serves requests until one has a snapshot in flight or has to wait.
    pub(super) fn serve_next(&mut self) -> Phase {
        loop {
            match self.requests.front().map(|request| &request.goal) {
                // Its barrier would pass the paused records, and leave them unprocessed.
                Some(goal) if self.generation.stage != Stage::FIRST && !self.may_overtake(goal) => {
                    return Phase::Running;
                }
                Some(Goal::Drain(_)) if !self.is_at_end() => {
                    self.drain();
                    if !self.is_at_end() {
                        return Phase::Running;
                    }
                }
                None if !self.is_at_end() => return Phase::Running,
                _ => {}
            }
            let at_end = Request { goal: Goal::Drain(None), asker: None };
            let request = self.requests.pop_front().unwrap_or(at_end);
            match self.serve(request, None) {
                Phase::Running => {}
                phase => return phase,
            }
        }
    }

    pub(super) fn serve(&mut self, request: Request, retakes: Option<u64>) -> Phase {
        self.is_stopping |= matches!(request.goal, Goal::Stop(None));
        let plan = match &request.goal {
            Goal::Checkpoint if !self.config.checkpointing && request.asker.is_some() => {
                Err(Error::refused("the job takes no checkpoints; start it with --checkpoint-dir"))
            }
            // The sinks have committed by themselves, and nobody wants the state.
            Goal::Drain(None) if !self.config.checkpointing => {
                let end = End::Job(self.outcome_at_end(), request.asker, Answer::default());
                return self.commit_and_close(Mail::Commit(0), end);
            }
            Goal::Replan(_) if self.is_at_end() => Err(Error::refused("the job has finished")),
            Goal::Replan(definitions) => {
                replanned(&self.config.graph, &self.generation.plan, definitions).map(Arc::new)
            }
            _ => Ok(self.generation.plan.clone()),
        };
        let plan = match plan {
            Ok(plan) => plan,
            Err(error) => {
                self.answer(request.asker, Err(error));
                return Phase::Running;
            }
        };
        // A wish that comes from now on may be for output that this snapshot does not cover.
        self.generation.schedule.is_wanted &= matches!(request.goal, Goal::Savepoint(_));
        self.act(Action::BeginSnapshot(SnapshotSpec {
            goal: request.goal.clone(),
            plan: plan.clone(),
            is_finished: self.is_at_end(),
            is_draining: self.generation.is_drained && !self.is_at_end(),
        }));
        Phase::BeginningSnapshot(InFlight {
            request,
            id: 0,
            plan,
            retakes,
            is_retaken: false,
            triggered: self.now,
            overdue_at: None,
            expires_at: None,
            is_abandoned: false,
            unacknowledged: self.generation.alive.len(),
            awaited: String::new(),
            has_overtaken: false,
            stage: Stage::FIRST,
        })
    }

    pub(super) fn trigger(&mut self, mut snapshot: InFlight, id: Result<u64, Error>) -> Phase {
        snapshot.id = match id {
            Ok(id) => id,
            Err(error) => {
                return match self.note_failure(&mut snapshot, error, Duration::ZERO) {
                    Ok(()) => self.resume(snapshot.retakes),
                    Err(error) => self.cancel(Phase::Running, End::Failed(error)),
                };
            }
        };
        let goal = &snapshot.request.goal;
        let hands_over = matches!(goal, Goal::Replan(_));
        let barrier = Barrier { id: snapshot.id, last: goal.is_last(), hands_over };
        self.act(match goal {
            _ if snapshot.retakes.is_some() => Action::PostToAll(Mail::Snapshot(barrier)),
            Goal::Stop(_) => Action::PostToSources(Mail::Stop(barrier)),
            _ => Action::PostToSources(Mail::Trigger(barrier)),
        });
        let is_unkept_stop = matches!(goal, Goal::Stop(_)) && !self.outlasts_process(goal);
        let factor = if is_unkept_stop { PATIENCE_OF_UNKEPT_STOP } else { 1 };
        let patience = self.generation.plan.settings.get(&keys::OVERTAKE_AFTER);
        let may_overtake = self.config.mode == Mode::Job && self.may_overtake(goal);
        let patience = patience.filter(|_| may_overtake && snapshot.retakes.is_none());
        snapshot.triggered = self.now;
        snapshot.overdue_at = patience.map(|it| self.now.saturating_add(it.saturating_mul(factor)));
        snapshot.expires_at = Some(self.now.saturating_add(self.generation.schedule.timeout));
        Phase::Snapshotting(snapshot)
    }

    pub(super) fn check_overdue(&mut self, mut snapshot: InFlight) -> Phase {
        let is_urgent = |it: &Request| matches!(it.goal, Goal::Stop(_) | Goal::Replan(_));
        let is_urgent = self.requests.iter().any(is_urgent);
        if snapshot.overdue_at.take_if(|at| is_urgent || *at <= self.now).is_some() {
            self.act(Action::DeclareOverdue(snapshot.id));
        }
        Phase::Snapshotting(snapshot)
    }

    pub(super) fn check_timeout(&mut self, mut snapshot: InFlight) -> Phase {
        if snapshot.expires_at.is_none_or(|at| at > self.now) {
            return Phase::Snapshotting(snapshot);
        }
        let (timeout, key) = (self.generation.schedule.timeout, keys::CHECKPOINT_TIMEOUT.name);
        let mut cause = format!("it took longer than {timeout:?} ({key})");
        if !snapshot.awaited.is_empty() {
            cause = format!("{cause}, waiting for {}", snapshot.awaited);
        }
        let error = Error::Checkpoint(cause);
        self.act(Action::AbandonSnapshot(error.to_string()));
        // No checkpoint can begin behind a stuck barrier, so each further timeout counts as one.
        let noted = match std::mem::replace(&mut snapshot.is_abandoned, true) {
            true => self.note_failed_checkpoint(&snapshot, error, Duration::ZERO),
            false => self.note_failure(&mut snapshot, error, Duration::ZERO),
        };
        snapshot.expires_at = self.config.checkpointing.then(|| self.now.saturating_add(timeout));
        match noted {
            Ok(()) => Phase::Snapshotting(snapshot),
            Err(error) => self.cancel(Phase::Snapshotting(snapshot), End::Failed(error)),
        }
    }

    pub(super) fn on_part(&mut self, snapshot: &mut InFlight, stage: Stage, has_overtaken: bool) {
        snapshot.stage = snapshot.stage.max(stage);
        snapshot.has_overtaken |= has_overtaken;
        snapshot.unacknowledged -= 1;
        if snapshot.unacknowledged == 0 {
            snapshot.overdue_at = None;
            snapshot.is_retaken = self.config.checkpointing
                && matches!(snapshot.request.goal, Goal::Stop(_) | Goal::Drain(_))
                && self.generation.schedule.is_wanted
                && snapshot.retakes.is_none();
            self.act(Action::CompleteSnapshot { is_retaken: snapshot.is_retaken });
        }
    }

    pub(super) fn on_stored(
        &mut self,
        mut snapshot: InFlight,
        result: Result<Savepoint, Error>,
        cost: Duration,
    ) -> Phase {
        let (id, held) = (snapshot.id, snapshot.request.goal.is_last().then_some(snapshot.id));
        let savepoint = match result {
            _ if snapshot.is_abandoned => return self.resume(held),
            Ok(savepoint) => savepoint,
            Err(error) => {
                return match self.note_failure(&mut snapshot, error, cost) {
                    Ok(()) => self.resume(held),
                    Err(error) => self.cancel(Phase::Running, End::Failed(error)),
                };
            }
        };
        let commit = self.commit_of(&snapshot, &savepoint);
        if snapshot.is_retaken {
            self.act(Action::PostToAll(commit));
            return self.serve(snapshot.request, Some(id));
        }

        let Request { goal, asker } = snapshot.request;
        let is_discarded = matches!(goal, Goal::Checkpoint) && !self.config.checkpointing;
        self.resets_watermarks &= is_discarded || matches!(goal, Goal::Savepoint(_));
        let answer =
            savepoint.transpose().map(|savepoint| Answer { checkpoint: id, savepoint, plan: None });
        let end = match (goal, answer) {
            // Recovery would not choose a savepoint, so nothing is committed for it.
            (Goal::Savepoint(_), answer) => {
                self.answer(asker, answer);
                return Phase::Running;
            }
            (Goal::Replan(_), _) => End::Replanned(snapshot.plan, asker),
            (Goal::Stop(_), Ok(answer)) if !self.is_at_end() => {
                self.is_stopping = true;
                End::Job(Outcome::Stopped, asker, answer)
            }
            (Goal::Stop(_) | Goal::Drain(_), Ok(answer)) => {
                End::Job(self.outcome_at_end(), asker, answer)
            }
            // A stop whose savepoint could not be copied has been a checkpoint like any other.
            (goal, answer) => {
                let answer = answer.map_err(|error| match goal {
                    Goal::Drain(_) => Error::refused(with_sequel(&error, &goal)),
                    _ => error,
                });
                self.generation.schedule.settle(snapshot.triggered, self.now, cost, true);
                self.act(Action::PostToAll(commit));
                self.move_stage_on(snapshot.stage);
                self.answer(asker, answer);
                return self.resume(held);
            }
        };
        self.commit_and_close(commit, end)
    }

    fn move_stage_on(&mut self, to: Stage) {
        if to < self.generation.stage {
            self.generation.stage = to;
            self.generation.schedule.begin_stage(self.now);
            self.act(Action::PostToAll(Mail::RunFrom(to)));
        }
    }

    fn outcome_at_end(&self) -> Outcome {
        if self.generation.is_drained { Outcome::Drained } else { Outcome::Finished }
    }

    /// Lets the subtasks go on if they are held after a snapshot that was meant to be the last.
    fn resume(&mut self, held_after: Option<u64>) -> Phase {
        self.actions.extend(held_after.map(|id| Action::PostToAll(Mail::Resume(id))));
        Phase::Running
    }

    /// Tells whoever asked for the snapshot. It gives the error back if that ends the generation.
    ///
    /// A refusal of unfit state never costs that state, so the job runs on. It ends only where a
    /// later run can rebuild all that it has.
    fn note_failure(
        &mut self,
        snapshot: &mut InFlight,
        error: Error,
        cost: Duration,
    ) -> Result<(), Error> {
        let error = match error {
            _ if self.config.mode == Mode::Harness => return Err(error),
            // No later checkpoint can succeed, however many failures are tolerated.
            Error::Storage(chainring_checkpoint::Error::Fenced(_)) => {
                self.refuse(snapshot.request.asker.take(), &error);
                return Err(error);
            }
            Error::Checkpoint(_) | Error::Unfit(_) => error,
            other => Error::Checkpoint(other.to_string()),
        };
        let (is_unfit, asker) = (matches!(error, Error::Unfit(_)), snapshot.request.asker.take());
        self.refuse(asker, with_sequel(&error, &snapshot.request.goal));
        if is_unfit {
            self.is_stopping = self.generation.is_drained;
        }
        match snapshot.request.goal {
            // Without its last checkpoint a job can neither commit nor exit as it was told to.
            Goal::Drain(None) => return Err(error),
            Goal::Stop(None) if !is_unfit => return Err(error),
            Goal::Checkpoint if !is_unfit => {
                return self.note_failed_checkpoint(snapshot, error, cost);
            }
            Goal::Checkpoint => {
                let is_tolerated =
                    self.generation.schedule.settle(snapshot.triggered, self.now, cost, false);
                // No commit may ever come, and the sources must not wait for one.
                if snapshot.unacknowledged == 0 {
                    self.move_stage_on(snapshot.stage);
                }
                if asker.is_none() {
                    return self.note_refused_checkpoint(error, is_tolerated);
                }
            }
            _ => {}
        }
        self.act(Action::Warn(format!("{error}; the job goes on")));
        Ok(())
    }

    fn note_failed_checkpoint(
        &mut self,
        snapshot: &InFlight,
        error: Error,
        cost: Duration,
    ) -> Result<(), Error> {
        let is_tolerated =
            self.generation.schedule.settle(snapshot.triggered, self.now, cost, false);
        if !is_tolerated && self.config.checkpointing {
            return Err(error);
        }
        self.act(Action::Warn(format!("{error}; the job goes on")));
        Ok(())
    }

    fn note_refused_checkpoint(&mut self, error: Error, is_tolerated: bool) -> Result<(), Error> {
        if !is_tolerated && self.config.is_durable && self.replays() {
            return Err(error);
        }
        self.refused_checkpoints += 1;
        if self.refused_checkpoints.is_power_of_two() {
            self.act(Action::Warn(format!(
                "{error}; the job goes on, but commits no output until a checkpoint succeeds, the \
                 input ends or the job is drained"
            )));
        }
        Ok(())
    }
}

/// A drain has fired the windows before its savepoint is written, so that failure does not undo it.
fn with_sequel(error: &Error, goal: &Goal) -> String {
    match goal {
        Goal::Drain(Some(_)) => {
            format!("{error}; the job is drained, and ends without a savepoint")
        }
        _ => error.to_string(),
    }
}
