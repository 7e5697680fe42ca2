//! A request that is repeated on a thread of its own, until it is answered or nobody waits for it.

use std::sync::{Arc, Weak};
use std::task::Waker;
use std::thread;
use std::time::{Duration, Instant};

use chainring_chain::{Fallible, notice};
use parking_lot::{Condvar, Mutex};

use super::client::{Client, Failure};
use crate::kafka::client::spawn;

/// The pause between attempts doubles from the first of these to the second.
const BACKOFF: (Duration, Duration) = (Duration::from_millis(100), Duration::from_secs(5));

/// One server of several may not have heard of a new schema yet, so "unknown" must last this long.
const DOUBT: Duration = Duration::from_secs(1);

const WARNING_INTERVAL: Duration = Duration::from_secs(30);

pub(in crate::kafka) struct Lookup<T> {
    began: Instant,
    state: Mutex<State<T>>,
    answered: Condvar,
}

struct State<T> {
    /// With the time at which it came.
    answer: Option<(Result<T, Failure>, Instant)>,
    wakers: Vec<Waker>,
}

impl<T: Clone + Send + 'static> Lookup<T> {
    pub(super) fn start(
        client: Arc<Client>,
        request: impl Fn(&Client) -> Result<T, Failure> + Send + 'static,
    ) -> Fallible<Arc<Self>> {
        let state = Mutex::new(State { answer: None, wakers: Vec::new() });
        let lookup = Arc::new(Self { began: Instant::now(), state, answered: Condvar::new() });
        let weak = Arc::downgrade(&lookup);
        spawn(move || Self::repeat(&weak, &client, request))?;
        Ok(lookup)
    }

    fn repeat(
        lookup: &Weak<Self>,
        client: &Client,
        request: impl Fn(&Client) -> Result<T, Failure>,
    ) {
        let (mut pause, mut warned, mut first_unknown) = (BACKOFF.0, None::<Instant>, None);
        let answer = loop {
            match request(client) {
                _ if lookup.strong_count() == 0 => return,
                Err(Failure::Unavailable(why))
                    if warned.is_none_or(|it| it.elapsed() >= WARNING_INTERVAL) =>
                {
                    notice::warn(format_args!(
                        "the Schema Registry at {}: {why}; records wait for it",
                        client.address
                    ));
                    warned = Some(Instant::now());
                }
                Err(Failure::Unavailable(_)) => {}
                Err(Failure::Unknown(_))
                    if first_unknown.get_or_insert_with(Instant::now).elapsed() < DOUBT => {}
                answer => break answer,
            }
            thread::sleep(pause);
            pause = BACKOFF.1.min(2 * pause);
        };
        let Some(lookup) = lookup.upgrade() else { return };
        let state = &mut *lookup.state.lock();
        state.answer = Some((answer, Instant::now()));
        state.wakers.drain(..).for_each(Waker::wake);
        lookup.answered.notify_all();
    }

    /// Its answer, for which it waits until the lookup is so old.
    pub(super) fn answer_by(&self, age: Duration) -> Option<Result<T, Failure>> {
        let mut state = self.state.lock();
        if state.answer.is_none() {
            self.answered.wait_while_until(
                &mut state,
                |state| state.answer.is_none(),
                self.began + age,
            );
        }
        state.answer.as_ref().map(|(answer, _)| answer.clone())
    }

    pub(super) fn age(&self) -> Duration {
        self.began.elapsed()
    }

    pub(super) fn has_failed_for(&self, time: Duration) -> bool {
        matches!(self.state.lock().answer, Some((Err(_), since)) if since.elapsed() >= time)
    }

    /// If it is not answered, `waker` is woken when it is.
    pub fn is_answered(&self, waker: &Waker) -> bool {
        let State { answer, wakers } = &mut *self.state.lock();
        if answer.is_none() && !wakers.iter().any(|it| it.will_wake(waker)) {
            wakers.push(waker.clone());
        }
        answer.is_some()
    }
}
