//! A plan made concrete for one generation: the inboxes and meters of all its subtasks.

mod alignment;
mod placement;
mod source_mail;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::task::Wake;
use std::time::{Duration, Instant};

use chainring_chain::memory::Budget;
use chainring_chain::meter::{EdgeMeter, OperatorMeter};
use chainring_chain::source::Discovered;
use chainring_chain::{Acknowledgement, Mail, Pace};
use chainring_plan::{Plan, Role, keys};
use crossbeam_channel::{Receiver, Sender};
pub(crate) use placement::{Assignment, assign};
use source_mail::SourceMailOrder;

use crate::clock::Clock;
use crate::coordinator::Event;
use crate::exchange::{Inbox, RoomLimits};
use crate::recovery::Recovery;
use crate::subtask::ThreadMeter;
use crate::writer::Stored;
use crate::{Error, Mode};

/// Which subtask of which task.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct SubtaskId {
    pub task: usize,
    pub index: usize,
}

impl SubtaskId {
    /// Producers come before their consumers.
    pub fn all(plan: &Plan) -> impl Iterator<Item = Self> {
        plan.subtasks().map(|at| Self { task: at.task, index: at.subtask })
    }

    /// As in Flink: `Source: orders -> parse (1/2)`.
    pub fn name(self, plan: &Plan) -> String {
        let task = &plan.tasks[self.task];
        format!("{} ({}/{})", task.name, self.index + 1, task.parallelism)
    }
}

/// What subtasks, enumerators and the snapshot's writer tell the executor.
pub(crate) enum Notification {
    /// It goes to the coordinator as it is.
    Event(Event),
    /// The enumerator of this source has had a look.
    Discovered(usize, Discovered),
    Acknowledged(SubtaskId, Acknowledgement),
    /// The snapshot has been written or has failed to be, at this cost.
    Stored(Result<Stored, Error>, Duration),
}

impl From<Event> for Notification {
    fn from(event: Event) -> Self {
        Self::Event(event)
    }
}

/// What the subtasks of a generation, the executor and those who watch it have in common.
pub(crate) struct Deployment {
    pub plan: Arc<Plan>,
    pub job_id: String,
    pub attempt: String,
    pub checkpointing: bool,
    pub mode: Mode,
    pub clock: Clock,
    pub started: Instant,
    notifications: Sender<Notification>,
    pub cancelled: Arc<AtomicBool>,
    pub budget: Budget,
    limits: RoomLimits,
    /// See [`Host::overdue_barrier`](chainring_chain::Host::overdue_barrier).
    overdue_barrier: AtomicU64,
    source_mail: SourceMailOrder,
    /// By task, then subtask.
    inboxes: Vec<Vec<Arc<Inbox>>>,
    pub threads: Vec<Vec<ThreadMeter>>,
    /// By index in the graph, then subtask.
    pub operators: Vec<Vec<Arc<OperatorMeter>>>,
    /// By index in the graph, then the producer's subtask.
    pub edges: Vec<Vec<Arc<EdgeMeter>>>,
}

impl Deployment {
    pub fn new(
        plan: Arc<Plan>,
        recovery: &Recovery,
        budget: Budget,
        clock: Clock,
        mode: Mode,
    ) -> (Arc<Self>, Receiver<Notification>) {
        fn each<T: Default>(subtasks: usize) -> Vec<T> {
            (0..subtasks).map(|_| T::default()).collect()
        }
        let cancelled = Arc::new(AtomicBool::new(false));
        let subtasks = || SubtaskId::all(&plan);
        let channels = subtasks().map(|id| placement::channels(&plan, id).count()).sum();
        let batches = plan.settings.get(&keys::EXCHANGE_BATCHES);
        let limits = match mode {
            Mode::Job => RoomLimits::new(&budget, batches, channels, subtasks().count()),
            Mode::Harness => RoomLimits::NONE,
        };
        let inboxes = plan.tasks.iter().enumerate().map(|(task, planned)| {
            let inbox = |index| {
                let channels = placement::channels(&plan, SubtaskId { task, index }).count();
                Arc::new(Inbox::new(channels, limits, &budget, cancelled.clone()))
            };
            (0..planned.parallelism).map(inbox).collect()
        });
        let mut operators = Vec::new();
        for operator in plan.operators() {
            operators.resize_with(operator.index, Vec::new);
            operators.push(each(operator.parallelism));
        }
        let (notifications, receiver) = crossbeam_channel::unbounded();
        let deployment = Self {
            job_id: recovery.storage.job_id().to_owned(),
            attempt: format!("{:012x}", fastrand::u64(..1 << 48)),
            checkpointing: recovery.checkpointing,
            mode,
            clock,
            notifications,
            started: Instant::now(),
            source_mail: SourceMailOrder::default(),
            inboxes: inboxes.collect(),
            threads: plan.tasks.iter().map(|task| each(task.parallelism)).collect(),
            operators,
            edges: plan.edges.iter().map(|it| each(plan.operator(it.from).parallelism)).collect(),
            cancelled,
            budget,
            limits,
            overdue_barrier: AtomicU64::new(0),
            plan,
        };
        (Arc::new(deployment), receiver)
    }

    pub fn notify(&self, notification: impl Into<Notification>) {
        let _ = self.notifications.send(notification.into());
    }

    /// How a subtask sizes its batches.
    fn pace(&self) -> Pace {
        let batch_size = self.plan.settings.get(&keys::BATCH_SIZE);
        match self.mode {
            Mode::Job => Pace::up_to(batch_size, self.limits.batch_bytes),
            Mode::Harness => Pace::fixed(batch_size),
        }
    }

    pub fn inbox(&self, id: SubtaskId) -> &Arc<Inbox> {
        &self.inboxes[id.task][id.index]
    }

    pub fn thread(&self, id: SubtaskId) -> &ThreadMeter {
        &self.threads[id.task][id.index]
    }

    pub fn subtasks(&self) -> impl Iterator<Item = SubtaskId> {
        SubtaskId::all(&self.plan)
    }

    /// The innermost operator that a subtask is in a call to, in words.
    pub fn operator_in_call(&self, id: SubtaskId) -> Option<String> {
        let is_in_call =
            |it: &&usize| self.operators[**it][id.index].in_call.load(Ordering::Relaxed);
        let operator = self.plan.tasks[id.task].operators.iter().rfind(is_in_call)?;
        Some(format!("`{}` (subtask {})", self.plan.operator(*operator).name, id.index))
    }

    pub fn post_to_all(&self, mail: &Mail) {
        self.inboxes.iter().flatten().for_each(|inbox| inbox.post(mail.clone()));
    }

    pub fn post_to_sources(&self, mail: &Mail) {
        self.source_inboxes().for_each(|inbox| inbox.post(mail.clone()));
    }

    fn source_inboxes(&self) -> impl Iterator<Item = &Arc<Inbox>> {
        let sources =
            self.plan.operators().filter(|operator| operator.declared.role() == Role::Source);
        sources.flat_map(|source| &self.inboxes[source.task])
    }

    /// Lets this barrier overtake the records that operators are behind with.
    pub fn declare_overdue(&self, barrier: u64) {
        self.overdue_barrier.store(barrier, Ordering::Release);
        self.inboxes.iter().flatten().for_each(Wake::wake_by_ref);
    }

    pub fn overdue_barrier(&self) -> u64 {
        self.overdue_barrier.load(Ordering::Acquire)
    }

    pub fn is_cancelled(&self) -> bool {
        self.cancelled.load(Ordering::SeqCst)
    }

    /// Makes every subtask drop its work and exit.
    pub fn cancel(&self) {
        self.cancelled.store(true, Ordering::SeqCst);
        self.inboxes.iter().flatten().for_each(|inbox| inbox.interrupt());
    }
}
