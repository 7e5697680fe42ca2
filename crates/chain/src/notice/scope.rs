//! Which job, operator and subtask a thread's messages are about.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::Arc;

use parking_lot::Mutex;
use tracing::Dispatch;
use tracing::dispatcher::{self, DefaultGuard};
use tracing::subscriber::NoSubscriber;

use super::repeats::Tally;
use super::{Message, stderr};

thread_local! {
    static CURRENT: RefCell<Option<Rc<Scope>>> = const { RefCell::new(None) };
    /// Whether the thread's subscriber is a job's.
    static HAS_ENTERED: Cell<bool> = const { Cell::new(false) };
}

/// For threads that have entered none.
static OF_PROCESS: Mutex<Option<Scope>> = Mutex::new(None);

/// What messages are about. A thread hands it to the threads that it starts.
#[derive(Clone)]
pub struct Scope {
    pub(super) job: Arc<JobLog>,
    pub(super) operator: Option<Arc<str>>,
    pub(super) subtask: Option<usize>,
}

pub(super) struct JobLog {
    pub name: Option<String>,
    /// The program's subscriber on the thread that started the job, which may be for it alone.
    subscriber: Option<Dispatch>,
    pub repeats: Mutex<Tally<Message>>,
}

impl Scope {
    fn new(name: Option<String>, subscriber: Option<Dispatch>) -> Self {
        let job = JobLog { name, subscriber, repeats: Mutex::new(Tally::new()) };
        Self { job: Arc::new(job), operator: None, subtask: None }
    }

    /// For a job that this thread is about to start.
    pub fn of_job(name: &str) -> Self {
        stderr::note_job();
        Self::new(Some(name.to_owned()), subscriber_of_thread())
    }

    /// The calling thread's if that is of this job, and else a new one.
    pub fn current_for_job(name: &str) -> Self {
        let entered = CURRENT.with_borrow(|it| it.as_deref().cloned());
        let is_of_job = |it: &Self| it.job.name.as_deref() == Some(name) && it.operator.is_none();
        entered.filter(is_of_job).unwrap_or_else(|| Self::of_job(name))
    }

    /// The calling thread's.
    pub fn current() -> Self {
        let entered = CURRENT.try_with(|it| it.borrow().as_deref().cloned()).ok().flatten();
        entered.unwrap_or_else(|| {
            OF_PROCESS.lock().get_or_insert_with(|| Self::new(None, None)).clone()
        })
    }

    /// For a new thread's body, so that its messages go where the calling thread's do.
    pub fn hand_on(body: impl FnOnce() + Send) -> impl FnOnce() + Send {
        let scope = Self::current();
        move || {
            let _scope = scope.enter();
            body();
        }
    }

    /// The same job, at one of its operators.
    pub fn at(&self, operator: &str, subtask: Option<usize>) -> Self {
        Self { job: self.job.clone(), operator: Some(operator.into()), subtask }
    }

    /// Makes it that of every thread which enters none, as suits a job that is the whole program.
    pub fn cover_process(&self) {
        *OF_PROCESS.lock() = Some(self.clone());
    }

    /// Makes it the calling thread's. What users' functions log there goes to the job's log too.
    pub fn enter(&self) -> Entered {
        let subscriber = (dispatcher::set_default(&self.subscriber()), HAS_ENTERED.replace(true));
        Entered {
            outer: CURRENT.replace(Some(Rc::new(self.clone()))),
            subscriber: Some(subscriber),
        }
    }

    /// The same for one event. Setting a subscriber panics while an event is being written, as when
    /// a value's `Display` has panicked, so a thread that has the job's keeps it.
    pub(super) fn enter_for_event(&self) -> Entered {
        if Self::is_entered() { Self::narrow_to(&Rc::new(self.clone())) } else { self.enter() }
    }

    pub(super) fn is_entered() -> bool {
        HAS_ENTERED.get()
    }

    /// Like [`enter`](Self::enter) within a job, and cheap enough for each call to an operator.
    #[inline]
    pub(crate) fn narrow_to(scope: &Rc<Self>) -> Entered {
        Entered { outer: CURRENT.replace(Some(scope.clone())), subscriber: None }
    }

    /// The program's own, and only without one ours.
    pub(super) fn subscriber(&self) -> Dispatch {
        let own = self.job.subscriber.clone().or_else(subscriber_of_thread);
        own.unwrap_or_else(|| stderr::SUBSCRIBER.clone())
    }
}

fn subscriber_of_thread() -> Option<Dispatch> {
    dispatcher::get_default(|it| (!it.is::<NoSubscriber>()).then(|| it.clone()))
}

/// Puts the scope from before back when it is dropped.
#[must_use]
pub struct Entered {
    outer: Option<Rc<Scope>>,
    /// With whether the thread had entered a scope before.
    subscriber: Option<(DefaultGuard, bool)>,
}

impl Drop for Entered {
    #[inline]
    fn drop(&mut self) {
        CURRENT.set(self.outer.take());
        self.subscriber.iter().for_each(|(_, before)| HAS_ENTERED.set(*before));
    }
}
