//! What a subtask's chain sees of the job around it.

use std::cell::Cell;
use std::sync::Arc;
use std::task::Waker;
use std::time::Duration;

use chainring_chain::source::ReaderStatus;
use chainring_chain::{Host, ThreadTimes};

use crate::deployment::{Deployment, SubtaskId};
use crate::exchange::Inbox;

/// A step may go on for this long though there is mail. Yielding costs a little, and most end sooner.
const TIME_SLICE: Duration = Duration::from_millis(2);

pub(super) struct SubtaskHost {
    pub deployment: Arc<Deployment>,
    pub id: SubtaskId,
    pub inbox: Arc<Inbox>,
    pub waker: Waker,
    /// When an operator first asked in this step whether its slice is over.
    pub slice_began: Cell<Option<Duration>>,
}

impl Host for SubtaskHost {
    fn wall_millis(&self) -> i64 {
        self.deployment.clock.wall_millis()
    }

    fn uptime(&self) -> Duration {
        self.deployment.clock.now()
    }

    fn waker(&self) -> &Waker {
        &self.waker
    }

    fn wait(&self) {
        self.inbox.wait_for_waker();
    }

    fn has_mail(&self) -> bool {
        self.inbox.has_mail()
    }

    fn is_slice_over(&self) -> bool {
        let now = self.uptime();
        let began = self.slice_began.get().unwrap_or(now);
        self.slice_began.set(Some(began));
        now - began >= TIME_SLICE
    }

    fn overdue_barrier(&self) -> u64 {
        self.deployment.overdue_barrier()
    }

    fn request_probe(&self) -> u64 {
        self.deployment.request_probe()
    }

    fn tell_siblings(&self, status: ReaderStatus) {
        self.deployment.tell_siblings(self.id, status);
    }

    fn thread_times(&self) -> Option<ThreadTimes> {
        self.deployment.thread(self.id).exact_times()
    }
}
