//! A plan made concrete for one generation: the inboxes and meters of all its subtasks.

mod placement;
mod seats;
mod source_mail;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

use chainring_chain::meter::{EdgeMeter, OperatorMeter};
use chainring_plan::{Plan, Role, keys};
pub(crate) use placement::{Assignment, assign};
use source_mail::SourcePost;

use crate::exchange::{Inbox, Mail};
use crate::subtask::ThreadMeter;

/// Which subtask of which task.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct SubtaskId {
    pub task: usize,
    pub index: usize,
}

/// What the subtasks of a generation, its supervisor and those who watch it have in common.
pub(crate) struct Deployment {
    pub plan: Arc<Plan>,
    pub job_id: String,
    pub attempt: String,
    pub checkpointing: bool,
    pub started: Instant,
    pub cancelled: Arc<AtomicBool>,
    source_post: SourcePost,
    /// By task, then subtask.
    inboxes: Vec<Vec<Arc<Inbox>>>,
    pub threads: Vec<Vec<ThreadMeter>>,
    /// By index in the graph, then subtask.
    pub operators: Vec<Vec<Arc<OperatorMeter>>>,
    /// By index in the graph, then the producer's subtask.
    pub edges: Vec<Vec<Arc<EdgeMeter>>>,
}

impl Deployment {
    /// Each channel will hold `batches` batches.
    pub fn new(plan: Arc<Plan>, job_id: &str, checkpointing: bool, batches: usize) -> Self {
        fn each<T: Default>(subtasks: usize) -> Vec<T> {
            (0..subtasks).map(|_| T::default()).collect()
        }
        let cancelled = Arc::new(AtomicBool::new(false));
        let inboxes = plan.tasks.iter().enumerate().map(|(task, planned)| {
            let inbox = |index| {
                let channels = placement::channels(&plan, SubtaskId { task, index }).count();
                Arc::new(Inbox::new(channels, batches, cancelled.clone()))
            };
            (0..planned.parallelism).map(inbox).collect()
        });
        let mut operators = Vec::new();
        for operator in plan.operators() {
            operators.resize_with(operator.index, Vec::new);
            operators.push(each(operator.parallelism));
        }
        Self {
            job_id: job_id.to_owned(),
            attempt: format!("{:012x}", fastrand::u64(..1 << 48)),
            checkpointing,
            started: Instant::now(),
            source_post: SourcePost::default(),
            inboxes: inboxes.collect(),
            threads: plan.tasks.iter().map(|task| each(task.parallelism)).collect(),
            operators,
            edges: plan.edges.iter().map(|it| each(plan.operator(it.from).parallelism)).collect(),
            cancelled,
            plan,
        }
    }

    pub fn batch_size(&self) -> usize {
        self.plan.settings.get(&keys::BATCH_SIZE)
    }

    pub fn inbox(&self, id: SubtaskId) -> &Arc<Inbox> {
        &self.inboxes[id.task][id.index]
    }

    pub fn thread(&self, id: SubtaskId) -> &ThreadMeter {
        &self.threads[id.task][id.index]
    }

    /// Producers come before their consumers.
    pub fn subtasks(&self) -> impl Iterator<Item = SubtaskId> {
        self.plan.subtasks().map(|at| SubtaskId { task: at.task, index: at.subtask })
    }

    /// As in Flink: `Source: orders -> parse (1/2)`.
    pub fn name_of(&self, id: SubtaskId) -> String {
        let task = &self.plan.tasks[id.task];
        format!("{} ({}/{})", task.name, id.index + 1, task.parallelism)
    }

    pub fn post_to_all(&self, mail: &Mail) {
        self.inboxes.iter().flatten().for_each(|inbox| inbox.post(mail.clone()));
    }

    pub fn post_to_sources(&self, mail: &Mail) {
        let sources = self.plan.operators().filter(|operator| operator.role == Role::Source);
        let inboxes = sources.flat_map(|source| &self.inboxes[source.task]);
        inboxes.for_each(|inbox| inbox.post(mail.clone()));
    }

    /// Makes every subtask drop its work and exit.
    pub fn cancel(&self) {
        self.cancelled.store(true, Ordering::SeqCst);
        self.inboxes.iter().flatten().for_each(|inbox| inbox.interrupt());
    }
}
