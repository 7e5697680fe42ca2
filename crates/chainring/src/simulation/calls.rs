//! Async calls, which are answered by the fake clock.

use std::cell::RefCell;
use std::future::poll_fn;
use std::task::{Poll, Waker};
use std::time::Duration;

use super::world::world;
use crate::Fallible;
use crate::time::millis;

/// Who waits for an answer, and until when.
#[derive(Default)]
pub struct Replies(RefCell<Vec<(Duration, Waker)>>);

impl Replies {
    pub fn wake(&self, now: Duration) {
        self.0.borrow_mut().extract_if(.., |(due, _)| *due <= now).for_each(|(_, it)| it.wake());
    }

    pub fn next(&self) -> Option<Duration> {
        self.0.borrow().iter().map(|(due, _)| *due).min()
    }
}

/// Answers with `reply` after a while. Now and then it hangs for seconds.
pub fn call<T: Copy>(reply: T) -> impl Future<Output = Fallible<T>> {
    let world = world();
    let longest = if world.chance(0.01) { 4_000 } else { 20 };
    let due = world.now() + millis(if world.is_calm() { 0 } else { world.below(longest) });
    poll_fn(move |context| {
        if world.now() >= due {
            return Poll::Ready(Ok(reply));
        }
        world.replies.0.borrow_mut().push((due, context.waker().clone()));
        Poll::Pending
    })
}
