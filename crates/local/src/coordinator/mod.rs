//! Decides what a job does next: an event and the time go in, and actions come out.
//!
//! It reads no clock and does no I/O. A job runs as one *generation* of subtasks after another: a
//! restart or a re-plan begins the next.
//!
//! - No generation begins before every subtask of the last one has exited, and its writer too.
//! - No record is read before every subtask is open and every source has had a look.
//! - Actions are carried out in order. The answer to `Deploy` or `BeginSnapshot` is the next event.

mod protocol;
mod restart;
mod schedule;
mod snapshots;
#[cfg(test)]
mod tests;

use std::collections::{BTreeSet, VecDeque};
use std::mem::{discriminant, replace};
use std::sync::Arc;
use std::time::Duration;

use chainring_chain::source::SourceMail;
use chainring_chain::{Mail, Permanence, Stage};
use chainring_plan::{Category, Plan, Role, StreamGraph, keys};
pub(crate) use protocol::{
    Action, Asker, Deployed, Event, Progress, Request, Savepoint, SnapshotSpec,
};
pub use protocol::{Answer, Goal};
use restart::Restarts;
pub(crate) use schedule::DEFAULT_INTERVAL;
use schedule::Schedule;
use snapshots::InFlight;

use crate::deployment::SubtaskId;
use crate::{Error, Mode, Outcome};

/// What holds for all generations of a job.
pub(crate) struct Config {
    pub graph: StreamGraph,
    pub mode: Mode,
    /// Whether it takes periodic checkpoints, and commits output only for those.
    pub checkpointing: bool,
    /// Whether those outlast the process.
    pub is_durable: bool,
    /// Varies the delays of restarts.
    pub jitter: fastrand::Rng,
}

pub(crate) struct Coordinator {
    config: Config,
    phase: Phase,
    /// The time of the event at hand.
    now: Duration,
    actions: VecDeque<Action>,
    requests: VecDeque<Request>,
    generation: Generation,
    restarts: Restarts,
    is_cancelled: bool,
    /// It has begun to stop for good, so a failure ends it: a restart would undo the order.
    is_stopping: bool,
    /// The user has asked for that, and recovery would still choose the snapshot of the start.
    resets_watermarks: bool,
    /// How many periodic checkpoints were refused for state that is unfit to be stored.
    refused_checkpoints: u64,
}

enum Phase {
    /// It waits for [`Event::Deployed`].
    Deploying,
    Opening(Opening),
    /// Records are processed, and no snapshot is in flight.
    Running,
    /// It waits for [`Event::SnapshotBegun`].
    BeginningSnapshot(InFlight),
    Snapshotting(InFlight),
    /// The subtasks make their last commit and close.
    Closing(End),
    /// The subtasks that are left have until the deadline to exit.
    Cancelling(End, Option<Duration>),
    WaitingToRestart(Duration),
    Ended,
}

struct Opening {
    deployed: Deployed,
    unopened: usize,
    /// The enumerators that have not had a look. None before they are started.
    undiscovered: Option<usize>,
}

/// One run of one plan, from the opening of its operators to their close.
struct Generation {
    plan: Arc<Plan>,
    occasion: Occasion,
    began: Duration,
    /// The subtasks that have not exited.
    alive: BTreeSet<SubtaskId>,
    /// How many have not reached the end of their input.
    unfinished: usize,
    /// All before this is paused.
    stage: Stage,
    is_drained: bool,
    schedule: Schedule,
}

/// Why a generation is begun, which decides what follows if it does not open.
enum Occasion {
    /// Then the job fails: it is misconfigured, and another try would not help.
    Start,
    /// Every generation counts as this once it has opened.
    Restart,
    /// Then this, the plan before, is put back.
    Replan(Arc<Plan>, Option<Asker>),
    /// The refusal is sent once the old plan runs again.
    Rollback(String, Option<Asker>),
}

/// Why a generation is over.
enum End {
    /// So is the job.
    Job(Outcome, Option<Asker>, Answer),
    /// Its state is stored, for this plan to go on from.
    Replanned(Arc<Plan>, Option<Asker>),
    Failed(Error),
}

impl End {
    fn unasked(outcome: Outcome) -> Self {
        Self::Job(outcome, None, Answer::default())
    }
}

impl Generation {
    fn new(plan: Arc<Plan>, occasion: Occasion, now: Duration) -> Self {
        Self {
            occasion,
            began: now,
            alive: BTreeSet::new(),
            unfinished: plan.subtasks().count(),
            stage: Stage::FIRST,
            is_drained: false,
            schedule: Schedule::new(&plan.settings, now),
            plan,
        }
    }
}

impl Coordinator {
    /// Its first action deploys the plan.
    pub fn new(config: Config, plan: Arc<Plan>, now: Duration) -> Self {
        let resets_watermarks =
            config.mode == Mode::Job && plan.settings.get(&keys::RESET_WATERMARKS);
        Self {
            restarts: Restarts::new(&plan.settings, config.checkpointing),
            config,
            phase: Phase::Deploying,
            now,
            actions: [Action::Deploy { plan: plan.clone(), resets_watermarks }].into(),
            requests: VecDeque::new(),
            generation: Generation::new(plan, Occasion::Start, now),
            is_cancelled: false,
            is_stopping: false,
            resets_watermarks,
            refused_checkpoints: 0,
        }
    }

    /// Takes an event. All actions must have been polled, unless it answers one of them.
    pub fn handle(&mut self, event: Event, now: Duration) {
        self.now = now;
        if matches!(event, Event::Tick) && self.next_deadline().is_none_or(|due| due > now) {
            return;
        }
        let phase = replace(&mut self.phase, Phase::Ended);
        let mut phase = self.on_event(phase, event);
        self.phase = loop {
            let before = discriminant(&phase);
            phase = self.advance(phase);
            if discriminant(&phase) == before {
                break phase;
            }
        };
    }

    pub fn poll_action(&mut self) -> Option<Action> {
        self.actions.pop_front()
    }

    /// When it wants an [`Event::Tick`].
    pub fn next_deadline(&self) -> Option<Duration> {
        match &self.phase {
            Phase::Running => self.checkpoint_due(),
            Phase::Snapshotting(snapshot) => snapshot.deadline(),
            Phase::Cancelling(_, deadline) => *deadline,
            Phase::WaitingToRestart(until) => Some(*until),
            _ => None,
        }
    }

    fn on_event(&mut self, mut phase: Phase, event: Event) -> Phase {
        match (event, &mut phase) {
            (Event::Tick, _) => return self.on_deadline(phase),
            (Event::Awaiting(what), Phase::Snapshotting(it)) => it.awaited = what,
            (Event::Awaiting(_), _) => {}
            (Event::Requested(request), _) => self.requests.push_back(request),
            (Event::CancelRequested, _) => self.is_cancelled = true,
            (Event::Exited(id), _) => _ = self.generation.alive.remove(&id),
            // Whatever fails now is a consequence, and would hide the cause.
            (_, Phase::Cancelling(..) | Phase::WaitingToRestart(_) | Phase::Ended) => {}
            (Event::Failed(error), _) => return self.cancel(phase, End::Failed(error)),
            (Event::OutputClosed, _) => {
                return self.cancel(phase, End::unasked(Outcome::OutputClosed));
            }
            (Event::Deployed(deployed), _) => {
                self.generation.alive = SubtaskId::all(&self.generation.plan).collect();
                let unopened = self.generation.alive.len();
                return Phase::Opening(Opening { deployed, unopened, undiscovered: None });
            }
            (Event::Opened(stage), Phase::Opening(opening)) => {
                opening.unopened -= 1;
                self.generation.stage = self.generation.stage.max(stage);
            }
            (Event::Discovered, Phase::Opening(Opening { undiscovered: Some(left), .. })) => {
                *left -= 1;
            }
            (Event::Finished, _) => self.generation.unfinished -= 1,
            (Event::CheckpointWanted, _) => self.generation.schedule.is_wanted = true,
            (Event::Acknowledged { stage, has_overtaken }, Phase::Snapshotting(it)) => {
                self.on_part(it, stage, has_overtaken);
            }
            (event, _) => {
                return match (event, phase) {
                    (Event::SnapshotBegun(id), Phase::BeginningSnapshot(it)) => {
                        self.trigger(it, id)
                    }
                    (Event::Stored { result, cost }, Phase::Snapshotting(it)) => {
                        self.on_stored(it, result, cost)
                    }
                    _ => unreachable!("the event answers nothing that is under way"),
                };
            }
        }
        phase
    }

    fn on_deadline(&mut self, phase: Phase) -> Phase {
        match phase {
            Phase::Running => self.serve(Request { goal: Goal::Checkpoint, asker: None }, None),
            Phase::Snapshotting(snapshot) => self.check_timeout(snapshot),
            // Its threads may still write, so no other generation may begin.
            Phase::Cancelling(end, _) => {
                let Generation { plan, alive, .. } = &self.generation;
                let stuck = Error::Stuck {
                    subtasks: Vec::from_iter(alive.iter().map(|id| id.name(plan))).join(", "),
                    timeout: plan.settings.get(&keys::CANCELLATION_TIMEOUT).unwrap_or_default(),
                };
                let End::Failed(cause) = end else { return self.end(Err(stuck), None) };
                self.act(Action::Warn(stuck.to_string()));
                self.end(Err(cause), None)
            }
            Phase::WaitingToRestart(_) => {
                self.act(Action::Announce(Progress::Restarted));
                self.deploy(self.generation.plan.clone(), Occasion::Restart)
            }
            phase => phase,
        }
    }

    /// Leaves the phase if what it waits for has happened.
    fn advance(&mut self, phase: Phase) -> Phase {
        let is_alive = !self.generation.alive.is_empty();
        match phase {
            Phase::Opening(_) | Phase::Running | Phase::Snapshotting(_) | Phase::Closing(_)
                if self.is_cancelled =>
            {
                self.act(Action::Announce(Progress::Cancelling));
                self.cancel(phase, End::unasked(Outcome::Cancelled))
            }
            Phase::Opening(opening) => self.open(opening),
            Phase::Running => self.serve_next(),
            Phase::Snapshotting(snapshot) => self.check_overdue(snapshot),
            Phase::Closing(end) if !is_alive => self.cancel(Phase::Running, end),
            Phase::Cancelling(end, _) if !is_alive => match end {
                End::Job(outcome, asker, answer) => self.end(Ok(outcome), asker.zip(Some(answer))),
                End::Replanned(next, asker) => {
                    self.deploy(next, Occasion::Replan(self.generation.plan.clone(), asker))
                }
                End::Failed(error) => self.recover(error),
            },
            Phase::WaitingToRestart(_) => {
                while let Some(Request { goal, asker }) = self.requests.pop_front() {
                    if matches!(goal, Goal::Stop(None)) {
                        return self.end(Ok(Outcome::Stopped), asker.zip(Some(Answer::default())));
                    }
                    self.refuse(asker, "the job is waiting to restart");
                }
                if self.is_cancelled { self.end(Ok(Outcome::Cancelled), None) } else { phase }
            }
            phase => phase,
        }
    }

    fn deploy(&mut self, plan: Arc<Plan>, occasion: Occasion) -> Phase {
        self.generation = Generation::new(plan.clone(), occasion, self.now);
        self.act(Action::Deploy { plan, resets_watermarks: self.resets_watermarks });
        Phase::Deploying
    }

    fn open(&mut self, mut opening: Opening) -> Phase {
        // There is nothing new to store, and an input that does not answer must not block a stop.
        // But what a re-plan has left in flight, or a channel has accepted, may have to be processed.
        let is_new = matches!(self.generation.occasion, Occasion::Start | Occasion::Restart);
        let may_skip = is_new && !self.has_channel() || self.may_overtake(&Goal::Stop(None));
        let is_plain_stop = |it: &mut Request| may_skip && matches!(it.goal, Goal::Stop(None));
        if let Some(stop) = self.requests.pop_back_if(is_plain_stop) {
            let end = End::Job(Outcome::Stopped, stop.asker, Answer::default());
            return self.cancel(Phase::Opening(opening), end);
        }
        let (deployed, is_open) = (opening.deployed, opening.unopened == 0);
        if let Some(id) = deployed.finished {
            let outcome = match self.generation.occasion {
                _ if !is_open => return Phase::Opening(opening),
                Occasion::Start => Outcome::AlreadyFinished,
                _ => Outcome::Finished,
            };
            // The last run may have died before its last commit, which opening has now made.
            return self.commit_and_close(Mail::Commit(id), End::unasked(outcome));
        }
        if opening.undiscovered.is_none() && (is_open || !deployed.has_enumerator_state) {
            opening.undiscovered = Some(deployed.enumerators);
            self.act(Action::Discover);
        }
        if !is_open || opening.undiscovered != Some(0) {
            return Phase::Opening(opening);
        }

        // Windows have fired for the end of time, so any further record would be late.
        if deployed.is_draining {
            self.drain();
        }
        self.act(Action::PostToAll(Mail::RunFrom(self.generation.stage)));
        self.act(Action::PostToAll(Mail::Start));
        self.act(Action::Announce(Progress::Running));
        match replace(&mut self.generation.occasion, Occasion::Restart) {
            Occasion::Replan(_, asker) => {
                let plan = Some(self.generation.plan.clone());
                self.answer(asker, Ok(Answer { plan, ..Answer::default() }));
            }
            Occasion::Rollback(why, asker) => self.refuse(asker, why),
            Occasion::Start | Occasion::Restart => {}
        }
        Phase::Running
    }

    fn drain(&mut self) {
        if !replace(&mut self.generation.is_drained, true) {
            self.is_stopping = true;
            self.act(Action::PostToSources(Mail::Source(SourceMail::Drain)));
        }
    }

    fn commit_and_close(&mut self, commit: Mail, end: End) -> Phase {
        self.act(Action::PostToAll(commit));
        self.act(Action::PostToAll(Mail::Close));
        Phase::Closing(end)
    }

    /// Ends the generation, whatever it was doing in `phase`.
    fn cancel(&mut self, phase: Phase, end: End) -> Phase {
        const CUT_SHORT: &str = "the job was cancelled or failed before the snapshot was complete";
        if matches!(&phase, Phase::Snapshotting(it) if !it.is_abandoned) {
            self.act(Action::AbandonSnapshot(CUT_SHORT.to_owned()));
        }
        self.act(Action::Cancel);
        match (phase, &end) {
            (Phase::Snapshotting(snapshot), _) => self.refuse(snapshot.request.asker, CUT_SHORT),
            (
                Phase::Closing(End::Job(_, asker, _) | End::Replanned(_, asker)),
                End::Failed(why),
            ) => {
                self.refuse(asker, format!("the job has failed: {why}"));
            }
            _ => {}
        }
        let timeout = self.generation.plan.settings.get(&keys::CANCELLATION_TIMEOUT);
        Phase::Cancelling(end, timeout.map(|timeout| self.now.saturating_add(timeout)))
    }

    /// Rolls back, restarts or gives up.
    fn recover(&mut self, error: Error) -> Phase {
        match replace(&mut self.generation.occasion, Occasion::Restart) {
            _ if self.config.mode == Mode::Harness => return self.end(Err(error), None),
            Occasion::Start => return self.end(Err(error), None),
            Occasion::Replan(before, asker) => {
                let why = format!("the new plan did not start, so the old one runs again: {error}");
                self.act(Action::RecordFailure(error, None));
                return self.deploy(before, Occasion::Rollback(why, asker));
            }
            Occasion::Rollback(_, asker) => {
                self.refuse(asker, format!("the job has failed: {error}"));
            }
            Occasion::Restart => {}
        }
        let is_transient = error.permanence() == Permanence::Transient;
        let chance = self.config.jitter.f64() * 2.0 - 1.0;
        let delay = (!self.is_stopping && self.replays() && is_transient)
            .then(|| self.restarts.after_failure(self.generation.began, self.now, chance));
        let Some(delay) = delay.flatten() else { return self.end(Err(error), None) };
        self.act(Action::RecordFailure(error, Some(delay)));
        self.act(Action::Announce(Progress::WaitingToRestart));
        Phase::WaitingToRestart(self.now.saturating_add(delay))
    }

    fn end(&mut self, result: Result<Outcome, Error>, answer: Option<(Asker, Answer)>) -> Phase {
        self.act(Action::End(result, answer));
        Phase::Ended
    }

    /// Whether every source can read its input again.
    fn replays(&self) -> bool {
        !self.generation.plan.operators().any(|it| it.declared.is_one_shot())
    }

    fn has_channel(&self) -> bool {
        self.sources().any(|category| category == Category::InProcessSource)
    }

    fn sources(&self) -> impl Iterator<Item = Category> {
        let operators = self.generation.plan.operators().map(|it| &it.declared);
        operators.filter(|it| it.role() == Role::Source).map(|it| it.category)
    }

    fn act(&mut self, action: Action) {
        self.actions.push_back(action);
    }

    fn answer(&mut self, asker: Option<Asker>, answer: Result<Answer, Error>) {
        self.actions.extend(asker.map(|asker| Action::Answer(asker, answer)));
    }

    fn refuse(&mut self, asker: Option<Asker>, why: impl ToString) {
        self.answer(asker, Err(Error::refused(why)));
    }
}
