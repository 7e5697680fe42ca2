//! One run of one plan, from the opening of its operators to their close.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

use chainring_chain::source::SourceMail;
use chainring_chain::state::Encoded;
use chainring_chain::{Mail, notice};
use chainring_checkpoint::{Kind, OperatorState};
use chainring_plan::{Plan, keys};
use chainring_status::facts::JobState;
use crossbeam_channel::{at, never, select_biased};

use super::Job;
use super::crew::Crew;
use super::replan::{as_flags, replanned};
use super::request::{Answer, Command, Goal, Reply, Request};
use super::schedule::Schedule;
use super::snapshotting::{Snapshotting, Target};
use crate::deployment::Deployment;
use crate::recovery::REPLANNED;
use crate::store::Stored;
use crate::subtask::Event;
use crate::{Error, Outcome};

/// Why a generation is over.
pub(super) enum End {
    /// So is the job. If it was asked to end, this is the answer.
    Job(Outcome, Reply, Answer),
    /// Its state is stored, for this plan to go on from.
    Replanned(Arc<Plan>, Reply),
    Failed(Error),
}

impl From<Error> for End {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

impl From<Outcome> for End {
    fn from(outcome: Outcome) -> Self {
        Self::Job(outcome, Reply::default(), Answer::default())
    }
}

/// An error ends the generation, for better or worse.
type Flow<T = ()> = Result<T, Box<End>>;

fn end<T>(end: impl Into<End>) -> Flow<T> {
    Err(Box::new(end.into()))
}

pub(super) struct Generation<'a> {
    job: &'a mut Job,
    crew: Crew,
    /// Subtasks that have not yet opened their operators, and not yet reached their end.
    unopened: usize,
    unfinished: usize,
    /// The state of each source's enumerator, as of the splits dealt so far.
    enumerators: BTreeMap<usize, Encoded>,
    schedule: Schedule,
    snapshotting: Option<Snapshotting>,
    /// What the snapshot in flight is for, if that is a re-plan.
    next_plan: Option<Arc<Plan>>,
    drained: bool,
}

impl<'a> Generation<'a> {
    pub fn new(job: &'a mut Job, plan: Arc<Plan>) -> Self {
        let schedule = Schedule::new(&plan.settings, Instant::now());
        let recovery = &job.recovery;
        let id = recovery.storage.job_id();
        let deployment = Arc::new(Deployment::new(plan, id, recovery.checkpointing, true));
        let periodic = recovery.checkpointing.then(|| schedule.describe());
        job.status.begin_generation(deployment.clone(), periodic);
        let subtasks = deployment.subtasks().count();
        Self {
            job,
            crew: Crew::new(deployment),
            unopened: subtasks,
            unfinished: subtasks,
            enumerators: BTreeMap::new(),
            schedule,
            snapshotting: None,
            next_plan: None,
            drained: false,
        }
    }

    /// Restores and opens every operator, and finds the first splits. No record is read yet.
    pub fn open(&mut self, mut restored: Vec<OperatorState>, discover: bool) -> Flow {
        let Job { program, watched, resets_watermarks, .. } = &*self.job;
        self.crew
            .spawn_subtasks(program, &mut restored, *watched, *resets_watermarks)
            .or_else(end)?;
        // A source's first look may need to know which splits its readers have restored.
        if restored.iter().any(|state| state.enumerator.is_some()) {
            self.await_opening(0)?;
        }
        let sources = match discover {
            true => self.crew.spawn_discovery(&self.job.program, &mut restored).or_else(end)?,
            false => 0,
        };
        self.await_opening(sources)
    }

    /// Waits until all subtasks are open, and this many sources have had a look.
    fn await_opening(&mut self, sources: usize) -> Flow {
        while self.unopened > 0 || self.enumerators.len() < sources {
            self.handle_next(None)?;
            // There is nothing new to store, and an input that does not answer must not block it.
            let is_plain_stop = |request: &mut Request| matches!(request.goal, Goal::Stop(None));
            if let Some(stop) = self.job.requests.pop_back_if(is_plain_stop) {
                return end(End::Job(Outcome::Stopped, stop.reply, Answer::default()));
            }
        }
        Ok(())
    }

    /// Processes records until the generation ends.
    pub fn work(&mut self) -> End {
        self.crew.deployment.post_to_all(&Mail::Start);
        self.job.status.set_state(JobState::Running);
        // Freeing it takes time, which the job need not stand still for.
        self.job.handover = Default::default();
        loop {
            if let Err(end) = self.begin_snapshot().and_then(|()| self.handle_next(self.deadline()))
            {
                return *end;
            }
        }
    }

    /// Commits up to a snapshot and closes the operators. If all that succeeds, it gives `then`.
    pub fn commit_and_close(&mut self, snapshot: u64, then: End) -> End {
        self.crew.deployment.post_to_all(&Mail::Commit(snapshot));
        self.crew.deployment.post_to_all(&Mail::Close);
        while self.crew.running() > 0 {
            if let Err(end) = self.handle_next(None) {
                return *end;
            }
        }
        then
    }

    /// Stops every thread that is left.
    pub fn dismiss(mut self) -> Result<(), Error> {
        self.crew.deployment.cancel();
        if let Some(snapshotting) = self.snapshotting.take() {
            let cause = "the job was cancelled or failed before the snapshot was complete";
            self.job.status.fail_checkpoint(snapshotting.id, cause);
            snapshotting.abandon();
            snapshotting.join().reply.refuse(cause);
        }
        let timeout = self.plan().settings.get(&keys::CANCELLATION_TIMEOUT);
        self.crew.dismiss(timeout)
    }

    fn plan(&self) -> &Arc<Plan> {
        &self.crew.deployment.plan
    }

    fn outcome_at_end(&self) -> Outcome {
        if self.drained { Outcome::Drained } else { Outcome::Finished }
    }

    fn deadline(&self) -> Option<Instant> {
        match &self.snapshotting {
            Some(it) if it.is_abandoned() && !self.job.recovery.checkpointing => None,
            Some(it) => it.expired.unwrap_or(it.triggered).checked_add(self.schedule.timeout),
            None => {
                self.schedule.due().filter(|_| self.job.recovery.checkpointing && !self.drained)
            }
        }
    }

    fn handle_next(&mut self, deadline: Option<Instant>) -> Flow {
        select_biased! {
            recv(self.job.commands) -> command => match command {
                Ok(Command::Request(request)) => self.job.requests.push_back(request),
                Ok(Command::Cancel) | Err(_) => {
                    self.job.status.set_state(JobState::Cancelling);
                    return end(Outcome::Cancelled);
                }
            },
            recv(self.crew.events) -> event => self.on_event(event.expect("the crew has a sender"))?,
            recv(deadline.map_or_else(never, at)) -> _ => self.on_deadline()?,
        }
        Ok(())
    }

    fn on_event(&mut self, event: Event) -> Flow {
        match event {
            Event::Opened(_) => self.unopened -= 1,
            Event::Discovered(source, found) => {
                self.crew.deployment.deal_splits(source, found.splits, found.again.is_none());
                self.enumerators.insert(source, found.state);
            }
            Event::Acknowledged(id, part) => {
                self.snapshotting.as_ref().expect("only one is ever in flight").add((id, part));
            }
            Event::CheckpointWanted => {
                self.schedule.hurry();
                self.snapshotting.iter().for_each(Snapshotting::ask_for_retake);
            }
            Event::Stored(stored) => self.on_stored(stored)?,
            Event::Finished => self.unfinished -= 1,
            Event::OutputClosed => return end(Outcome::OutputClosed),
            Event::Failed(error) => return end(error),
            Event::Exited(id) => self.crew.join(id),
        }
        Ok(())
    }

    fn on_deadline(&mut self) -> Flow {
        let mut periodic = Request { goal: Goal::Checkpoint, reply: Reply::default() };
        let Some(late) = &mut self.snapshotting else {
            self.job.requests.push_back(periodic);
            return Ok(());
        };
        late.abandon();
        let (timeout, key) = (self.schedule.timeout, keys::CHECKPOINT_TIMEOUT.name);
        let error = Error::Checkpoint(format!("it took longer than {timeout:?} ({key})"));
        if let Some(since) = late.expired.replace(Instant::now()) {
            // No checkpoint can begin behind a stuck barrier, so each further timeout counts as one.
            self.job.status.count_failed_checkpoint();
            return settle_failure(&mut self.schedule, &mut periodic, since, error);
        }
        self.job.status.fail_checkpoint(late.id, &error.to_string());
        settle_failure(&mut self.schedule, &mut late.request, late.triggered, error)
    }

    /// Serves requests until one has a snapshot in flight or has to wait.
    fn begin_snapshot(&mut self) -> Flow {
        while self.snapshotting.is_none() {
            let is_drain = |request: &Request| matches!(request.goal, Goal::Drain(_));
            if self.unfinished > 0 && self.job.requests.front().is_some_and(is_drain) {
                if !std::mem::replace(&mut self.drained, true) {
                    self.job.stopping = true;
                    self.crew.deployment.post_to_sources(&Mail::Source(SourceMail::Drain));
                }
                break;
            }
            match self.job.requests.pop_front() {
                Some(request) => self.serve(request, false)?,
                None if self.unfinished > 0 => break,
                None => {
                    self.serve(Request { goal: Goal::Drain(None), reply: Reply::default() }, false)?
                }
            }
        }
        Ok(())
    }

    fn serve(&mut self, mut request: Request, is_held: bool) -> Flow {
        self.job.stopping |= matches!(request.goal, Goal::Stop(None));
        let checked = match &request.goal {
            Goal::Checkpoint if !self.job.recovery.checkpointing => {
                Err(Error::refused("the job takes no checkpoints; start it with --checkpoint-dir"))
            }
            // The sinks have committed by themselves, and nobody wants the state.
            Goal::Drain(None) if !self.job.recovery.checkpointing => {
                let then = End::Job(self.outcome_at_end(), request.reply, Answer::default());
                return end(self.commit_and_close(0, then));
            }
            Goal::Replan(_) if self.unfinished == 0 => Err(Error::refused("the job has finished")),
            Goal::Replan(definitions) => {
                replanned(&self.job.program.graph, self.plan(), definitions)
                    .map(|plan| self.next_plan = Some(Arc::new(plan)))
            }
            _ => Ok(()),
        };
        if let Err(error) = checked {
            request.reply.send(Err(error));
            return Ok(());
        }
        let target = match self.target(&request.goal) {
            Ok(target) => target,
            Err(error) => {
                self.job.status.count_failed_checkpoint();
                return self.on_failed_snapshot(&mut request, Instant::now(), error);
            }
        };
        let events = self.crew.reporter.clone();
        let begun = Snapshotting::trigger(request, target, is_held, &self.crew.deployment, events);
        let begun = self.snapshotting.insert(begun.or_else(end)?);
        let is_savepoint = matches!(begun.request.goal, Goal::Savepoint(_));
        self.job.status.begin_checkpoint(begun.id, is_savepoint);
        Ok(())
    }

    fn target(&self, goal: &Goal) -> Result<Target, Error> {
        let kind = match goal {
            Goal::Savepoint(_) => Kind::Savepoint,
            Goal::Stop(_) | Goal::Drain(Some(_)) => Kind::Stop,
            _ => Kind::Checkpoint,
        };
        let mut header = self.job.recovery.header(kind, &self.plan().name)?;
        header.finished = self.unfinished == 0;
        let next_plan = self.next_plan.as_ref().filter(|_| matches!(goal, Goal::Replan(_)));
        let flags = as_flags(next_plan.unwrap_or(self.plan()));
        if !flags.is_empty() {
            header.properties.insert(REPLANNED.to_owned(), flags);
        }
        Target::open(goal, header, self.plan(), &self.job.recovery, &self.enumerators)
    }

    fn on_stored(&mut self, stored: Result<Stored, Error>) -> Flow {
        let snapshotting = self.snapshotting.take().expect("only one is ever in flight");
        let (id, triggered) = (snapshotting.id, snapshotting.triggered);
        let (timed_out, retake) = (snapshotting.is_abandoned(), snapshotting.wants_retake());
        let mut request = snapshotting.join();
        let is_held = request.goal.is_last();
        let stored = match stored {
            Ok(stored) if !timed_out => stored,
            failed => {
                if let (Err(error), false) = (failed, timed_out) {
                    self.job.status.fail_checkpoint(id, &error.to_string());
                    self.on_failed_snapshot(&mut request, triggered, error)?;
                }
                self.resume_if(is_held, id);
                return Ok(());
            }
        };
        let Stored { snapshot, savepoint, subtasks, handover } = stored;
        self.job.status.complete_checkpoint(id, snapshot.as_ref(), subtasks);
        if retake {
            self.crew.deployment.post_to_all(&Mail::Commit(id));
            self.serve(request, true)?;
            self.resume_if(self.snapshotting.is_none(), id);
            return Ok(());
        }

        let Request { goal, mut reply } = request;
        self.job.resets_watermarks &= matches!(goal, Goal::Savepoint(_));
        let answer =
            savepoint.transpose().map(|savepoint| Answer { checkpoint: id, savepoint, plan: None });
        let then = match (goal, answer) {
            // Recovery would not choose a savepoint, so nothing is committed for it.
            (Goal::Savepoint(_), answer) => {
                reply.send(answer);
                return Ok(());
            }
            (Goal::Replan(_), _) => {
                self.job.handover = handover;
                End::Replanned(self.next_plan.take().expect("it was planned at the start"), reply)
            }
            (Goal::Stop(_), Ok(answer)) if self.unfinished > 0 => {
                self.job.stopping = true;
                End::Job(Outcome::Stopped, reply, answer)
            }
            (Goal::Stop(_) | Goal::Drain(_), Ok(answer)) => {
                End::Job(self.outcome_at_end(), reply, answer)
            }
            // A stop whose savepoint could not be copied has been a checkpoint like any other.
            (_, answer) => {
                self.schedule.settle(triggered, Instant::now(), true);
                self.crew.deployment.post_to_all(&Mail::Commit(id));
                self.resume_if(is_held, id);
                reply.send(answer);
                return Ok(());
            }
        };
        end(self.commit_and_close(id, then))
    }

    fn on_failed_snapshot(
        &mut self,
        request: &mut Request,
        triggered: Instant,
        error: Error,
    ) -> Flow {
        let Error::Unfit(_) = error else {
            return settle_failure(&mut self.schedule, request, triggered, error);
        };
        let is_tolerated = !matches!(request.goal, Goal::Checkpoint)
            || self.schedule.settle(triggered, Instant::now(), false);
        let plan = self.plan().clone();
        self.job.stopping = self.drained;
        self.job.turn_down(request, error, is_tolerated, &plan).or_else(end)
    }

    /// A subtask that is not held might read this only after its next barrier, and run on past a
    /// snapshot that was meant to be the last.
    fn resume_if(&self, is_held: bool, id: u64) {
        if is_held {
            self.crew.deployment.post_to_all(&Mail::Resume(id));
        }
    }
}

/// Tells whoever asked for a snapshot that it has failed, and ends the generation if that must be.
fn settle_failure(
    schedule: &mut Schedule,
    request: &mut Request,
    triggered: Instant,
    error: Error,
) -> Flow {
    let error = match error {
        Error::Checkpoint(_) => error,
        other => Error::Checkpoint(other.to_string()),
    };
    request.reply.refuse(&error);
    let goes_on = match request.goal {
        Goal::Checkpoint => schedule.settle(triggered, Instant::now(), false),
        // Without its last checkpoint a job can neither commit nor exit as it was told to.
        Goal::Drain(None) | Goal::Stop(None) => false,
        _ => true,
    };
    if !goes_on {
        return end(error);
    }
    notice::warn(format_args!("{error}; the job goes on"));
    Ok(())
}
