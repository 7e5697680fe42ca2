//! Carries out the coordinator's actions on storage, the job's status and the subtasks' mail.

use std::collections::{BTreeMap, BTreeSet};
use std::mem::replace;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use chainring_chain::memory::Budget;
use chainring_chain::notice;
use chainring_chain::state::Encoded;
use chainring_checkpoint::OperatorState;
use chainring_plan::Plan;
use chainring_status::facts::Activity;
use crossbeam_channel::{Receiver, Sender};

use crate::clock::Clock;
use crate::coordinator::{
    Action, Answer, Asker, Config, Coordinator, Deployed, Event, Goal, Progress, Request,
    SnapshotSpec,
};
use crate::deployment::{Assignment, Deployment, Notification, SubtaskId, assign};
use crate::discovery::Discovery;
use crate::handover::Handover;
use crate::recovery::{self, Recovery};
use crate::status::Status;
use crate::writer::{SnapshotWriter, WriteOrder};
use crate::{Error, Mode, Outcome, Program, story};

/// Gives subtasks, enumerators and the writer their turns: on threads, or when a test says so.
pub(crate) trait Runtime {
    fn spawn_subtask(&mut self, assignment: Assignment) -> Result<(), Error>;

    fn spawn_discovery(&mut self, discovery: Discovery) -> Result<(), Error>;

    fn spawn_writer(&mut self, writer: SnapshotWriter) -> Result<(), Error>;

    fn write(&mut self, order: WriteOrder);

    /// Ends the enumerators. It waits for the writer, so that no snapshot appears after recovery
    /// has chosen one.
    fn cancel(&mut self);
}

/// What users tell a job.
pub(crate) enum Command {
    Cancel,
    Request(Goal, Reply),
}

type Reply = Sender<Result<Answer, Error>>;

/// A job, but for its [`Runtime`].
pub(crate) struct Executor {
    pub status: Arc<Status>,
    pub clock: Clock,
    /// Each generation has its own, so that nothing from an earlier one gets through.
    pub notifications: Receiver<Notification>,
    coordinator: Coordinator,
    program: Arc<Program>,
    mode: Mode,
    recovery: Recovery,
    /// It outlasts a generation, as what a collector holds does.
    budget: Budget,
    askers: BTreeMap<Asker, (Goal, Reply)>,
    last_asker: Asker,
    /// The values in the newest snapshot, from a re-plan until a generation has opened with them.
    handover: Handover,
    /// What the enumerators start from.
    restored: Vec<OperatorState>,
    /// The state of each source's enumerator, as of the splits dealt so far.
    enumerators: BTreeMap<usize, Encoded>,
    /// The id of the snapshot in flight, and the flag that abandons it.
    snapshot: Option<(u64, Arc<AtomicBool>)>,
    /// The subtasks that it waits for.
    unacknowledged: BTreeSet<SubtaskId>,
    /// Whether the next generation follows a failure.
    is_restart: bool,
    has_run: bool,
    result: Option<Result<Outcome, Error>>,
    last_answer: Option<(Asker, Answer)>,
}

impl Executor {
    pub fn new(program: Program, plan: Plan, recovery: Recovery, clock: Clock, mode: Mode) -> Self {
        let config = Config {
            graph: program.graph.clone(),
            mode,
            checkpointing: recovery.checkpointing,
            is_durable: recovery.is_durable,
            jitter: fastrand::Rng::new(),
        };
        let (plan, job_id) = (Arc::new(plan), recovery.storage.job_id());
        let budget = Budget::of(&plan.settings);
        budget.spill().sweep();
        Self {
            status: Arc::new(Status::new(plan.clone(), job_id, recovery.is_durable)),
            budget,
            coordinator: Coordinator::new(config, plan, clock.now()),
            clock,
            notifications: crossbeam_channel::never(),
            program: Arc::new(program),
            mode,
            recovery,
            askers: BTreeMap::new(),
            last_asker: 0,
            handover: Handover::default(),
            restored: Vec::new(),
            enumerators: BTreeMap::new(),
            snapshot: None,
            unacknowledged: BTreeSet::new(),
            is_restart: false,
            has_run: false,
            result: None,
            last_answer: None,
        }
    }

    /// When an [`Event::Tick`] is due.
    pub fn next_deadline(&self) -> Option<Duration> {
        self.coordinator.next_deadline()
    }

    /// How the job has ended, once.
    pub fn take_result(&mut self) -> Option<Result<Outcome, Error>> {
        self.result.take()
    }

    /// Publishes the job's end, after letting go of all that the job owns.
    pub fn publish(self, result: Result<Outcome, Error>) {
        let Self { status, askers, last_answer, budget, has_run, .. } = { self };
        budget.spill().remove_folders();
        let is_unsaved = last_answer.as_ref().is_some_and(|(_, answer)| answer.checkpoint == 0);
        if has_run && is_unsaved && matches!(result, Ok(Outcome::Stopped)) {
            story::stopped_between_runs();
        }
        story::ended(&result);
        status.end(result, last_answer.as_ref().and_then(|(_, it)| it.savepoint.as_ref()));
        if let Some((asker, answer)) = last_answer {
            let _ = askers[&asker].1.send(Ok(answer));
        }
    }

    pub fn command(&mut self, command: Command, runtime: &mut dyn Runtime) {
        let event = match command {
            Command::Cancel => Event::CancelRequested,
            Command::Request(goal, reply) => {
                self.last_asker += 1;
                story::asked(&goal);
                self.askers.insert(self.last_asker, (goal.clone(), reply));
                self.report_activity();
                Event::Requested(Request { goal, asker: Some(self.last_asker) })
            }
        };
        self.handle(event.into(), runtime);
    }

    fn report_activity(&self) {
        self.status.set_activity(self.askers.values().find_map(|(goal, _)| match goal {
            Goal::Stop(_) => Some(Activity::Stopping),
            Goal::Drain(_) => Some(Activity::Draining),
            Goal::Replan(_) => Some(Activity::Replanning),
            Goal::Checkpoint | Goal::Savepoint(_) => None,
        }));
    }

    /// What holds the snapshot in flight up. Those upstream of it only wait for it to take records.
    fn awaited(&self) -> Option<String> {
        let deployment = self.status.deployment().filter(|_| self.snapshot.is_some())?;
        let in_call =
            self.unacknowledged.iter().rev().find_map(|it| deployment.operator_in_call(*it));
        let first = self.unacknowledged.first().map(|id| id.name(&deployment.plan));
        Some(in_call.or(first).unwrap_or_else(|| "its state to be written".to_owned()))
    }

    pub fn handle(&mut self, notification: Notification, runtime: &mut dyn Runtime) {
        if let Some(event) = self.event_of(notification, runtime) {
            self.coordinator.handle(event, self.clock.now());
        }
        self.run_actions(runtime);
    }

    /// The first call starts the job.
    pub fn run_actions(&mut self, runtime: &mut dyn Runtime) {
        while let Some(action) = self.coordinator.poll_action() {
            if let Some(answer) = self.carry_out(action, runtime) {
                self.coordinator.handle(answer, self.clock.now());
            }
        }
    }

    /// Puts a notification's data where it belongs, and gives what the coordinator needs to know.
    fn event_of(&mut self, notification: Notification, runtime: &mut dyn Runtime) -> Option<Event> {
        match notification {
            Notification::Event(Event::Tick) => {
                if let Some(awaited) = self.awaited() {
                    self.coordinator.handle(Event::Awaiting(awaited), self.clock.now());
                }
                Some(Event::Tick)
            }
            Notification::Event(event) => Some(event),
            Notification::Discovered(source, found) => {
                self.status.deployment()?.deal_splits(source, found.splits, found.again.is_none());
                self.enumerators.insert(source, found.state).is_none().then_some(Event::Discovered)
            }
            Notification::Acknowledged(id, part) => {
                let (stage, has_overtaken) = (part.last_unrouted_stage, part.has_overtaken);
                self.unacknowledged.remove(&id);
                runtime.write(WriteOrder::Add(id, part));
                Some(Event::Acknowledged { stage, has_overtaken })
            }
            Notification::Stored(result, cost) => {
                let (id, abandoned) = self.snapshot.take()?;
                let result = result.map(|stored| {
                    stored.snapshot.iter().for_each(|it| self.recovery.note_stored(it));
                    self.status.complete_checkpoint(id, stored.snapshot.as_ref(), stored.subtasks);
                    if !abandoned.load(Ordering::SeqCst) {
                        self.handover = stored.handover;
                    }
                    story::stored(id, cost);
                    stored.savepoint.iter().for_each(story::savepoint);
                    stored.savepoint.iter().flatten().for_each(|it| self.status.note_savepoint(it));
                    stored.savepoint
                });
                let result =
                    result.inspect_err(|it| self.status.fail_checkpoint(id, &it.to_string()));
                Some(Event::Stored { result, cost })
            }
        }
    }

    fn carry_out(&mut self, action: Action, runtime: &mut dyn Runtime) -> Option<Event> {
        match action {
            Action::Deploy { plan, resets_watermarks } => {
                let status = self.status.clone();
                let deployed =
                    status.while_loading(|| self.deploy(plan, resets_watermarks, runtime));
                return Some(deployed.map_or_else(Event::Failed, Event::Deployed));
            }
            Action::Discover => {
                let deployment = self.status.deployment()?;
                self.discover(&deployment, runtime)
                    .unwrap_or_else(|error| deployment.notify(Event::Failed(error)));
            }
            Action::PostToAll(mail) => self.status.deployment()?.post_to_all(&mail),
            Action::PostToSources(mail) => self.status.deployment()?.post_to_sources(&mail),
            Action::BeginSnapshot(spec) => {
                let id = self.begin_snapshot(&spec, self.status.deployment()?, runtime);
                let id = id.inspect_err(|error| {
                    let is_savepoint = matches!(spec.goal, Goal::Savepoint(_));
                    self.status.fail_unbegun_checkpoint(is_savepoint, &error.to_string());
                });
                return Some(Event::SnapshotBegun(id));
            }
            Action::DeclareOverdue(id) => self.status.deployment()?.declare_overdue(id),
            Action::CompleteSnapshot { is_retaken } => {
                runtime.write(WriteOrder::Complete { is_retaken });
            }
            Action::AbandonSnapshot(cause) => {
                let (id, abandoned) = self.snapshot.as_ref()?;
                // Each further timeout behind a stuck barrier is a checkpoint that could not begin.
                match abandoned.swap(true, Ordering::SeqCst) {
                    true => self.status.fail_unbegun_checkpoint(false, &cause),
                    false => self.status.fail_checkpoint(*id, &cause),
                }
            }
            Action::Cancel => {
                self.status.deployment()?.cancel();
                runtime.cancel();
            }
            Action::Answer(asker, answer) => {
                let (goal, reply) = self.askers.remove(&asker)?;
                story::answered(&goal, &answer);
                if matches!(answer, Ok(Answer { plan: Some(_), .. })) {
                    self.status.count_replan();
                }
                self.report_activity();
                let _ = reply.send(answer);
            }
            Action::Announce(progress) => {
                self.status.note_progress(&progress);
                let was_restart =
                    replace(&mut self.is_restart, matches!(progress, Progress::Restarted));
                if matches!(progress, Progress::Running) {
                    // A re-plan has a line of its own.
                    if !replace(&mut self.has_run, true) || was_restart {
                        story::running();
                    }
                    // Freeing it takes time, which the job need not stand still for.
                    self.handover = Handover::default();
                }
            }
            Action::RecordFailure(error, delay) => {
                delay.inspect(|delay| story::will_restart(&error, *delay));
                self.status.record_failure(&error);
            }
            Action::Warn(message) => notice::warn_recurring(format_args!("{message}")),
            Action::End(result, answer) => {
                self.result = Some(result.inspect_err(|error| self.status.record_failure(error)));
                self.last_answer = answer;
            }
        }
        None
    }

    fn deploy(
        &mut self,
        plan: Arc<Plan>,
        resets_watermarks: bool,
        runtime: &mut dyn Runtime,
    ) -> Result<Deployed, Error> {
        let (mut deployed, mut states) = (Deployed::default(), Vec::new());
        let is_first = self.status.deployment().is_none();
        if is_first {
            story::starting(&plan, self.recovery.storage.job_id());
        }
        let chosen = self.recovery.choose()?;
        if self.is_restart {
            story::restarting(chosen.as_ref());
        } else if is_first && chosen.is_none() && self.recovery.is_durable {
            story::starting_afresh();
        }
        if let Some(snapshot) = chosen {
            states = recovery::load(&snapshot, &plan, self.budget.spill())?;
            self.handover.add_to(&mut states);
            self.status.note_restore(&snapshot);
            if is_first {
                story::resuming(&snapshot, &plan);
            }
            let header = &snapshot.metadata().header;
            deployed.finished = header.finished.then_some(header.id);
            deployed.is_draining = recovery::is_draining(header);
        }
        deployed.has_enumerator_state = states.iter().any(|state| state.enumerator.is_some());
        deployed.enumerators = self.program.enumerators(&plan).count();

        let (deployment, notifications) = Deployment::new(
            plan,
            &self.recovery,
            self.budget.clone(),
            self.clock.clone(),
            self.mode,
        );
        self.status.begin_generation(deployment.clone());
        (self.notifications, self.enumerators) = (notifications, BTreeMap::new());
        for assignment in assign(&deployment, &self.program, &mut states, resets_watermarks) {
            let id = assignment.id;
            if let Err(error) = runtime.spawn_subtask(assignment) {
                deployment.notify(Event::Failed(error));
                deployment.notify(Event::Exited(id));
            }
        }
        (self.restored, self.snapshot) = (states, None);
        Ok(deployed)
    }

    fn discover(
        &mut self,
        deployment: &Arc<Deployment>,
        runtime: &mut dyn Runtime,
    ) -> Result<(), Error> {
        self.program.enumerators(&deployment.plan).try_for_each(|(source, factory)| {
            let restored = self.restored.get_mut(source).map(std::mem::take).unwrap_or_default();
            runtime.spawn_discovery(Discovery::new(deployment.clone(), source, factory, restored))
        })
    }

    fn begin_snapshot(
        &mut self,
        spec: &SnapshotSpec,
        deployment: Arc<Deployment>,
        runtime: &mut dyn Runtime,
    ) -> Result<u64, Error> {
        self.unacknowledged = deployment.subtasks().collect();
        let writer = SnapshotWriter::begin(spec, deployment, &self.recovery, &self.enumerators)?;
        let (id, abandoned) = (writer.id, writer.abandoned.clone());
        runtime.spawn_writer(writer)?;
        self.snapshot = Some((id, abandoned));
        self.status.begin_checkpoint(id, matches!(spec.goal, Goal::Savepoint(_)));
        Ok(id)
    }
}
