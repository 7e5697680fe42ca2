//! Windows around bursts of records.

use std::sync::Arc;
use std::time::Duration;

use chainring_chain::millis_of;
use chainring_operators::keyed::Clock;
use chainring_operators::window::trigger::OnClose;
use chainring_operators::window::{Assign, Assignment, Shape};

use super::{Assigner, Mistakes, WindowAssigner, processing_time};
use crate::Permanent;
use crate::window::Triggered;

/// Windows around bursts of records, which a silence ends.
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Session {
    gap: Duration,
    clock: Clock,
}

impl Session {
    /// A session ends `gap` after its last record.
    pub fn new(gap: Duration) -> Self {
        Self { gap, clock: Clock::Event }
    }

    /// Each record keeps its session open for a gap of its own, of at least a millisecond.
    ///
    /// ```
    /// # use chainring::prelude::*;
    /// fn visits(pages: KeyedStream<u64, String>) -> DataStream<Windowed<u64, u64>> {
    ///     let gap = |page: &String| if page == "video" { hours(2) } else { minutes(30) };
    ///     pages.window(Session::with_gap(gap).max_length(hours(12))).count()
    /// }
    /// ```
    pub fn with_gap<T>(gap: impl Fn(&T) -> Duration + Send + Sync + 'static) -> DynamicSession<T> {
        let assign: Arc<Assign<T>> = Arc::new(move |record, time, windows| {
            let gap = gap(record);
            if millis_of(gap) == 0 {
                let why = format!("a session's gap must be at least a millisecond; it is {gap:?}");
                return Err(Permanent::new(why).into());
            }
            windows.push(time..time.saturating_add(millis_of(gap)));
            Ok(())
        });
        DynamicSession { assign, longest: None, clock: Clock::Event }
    }

    /// Ends a session this long after its first record at the latest. The next record starts another.
    ///
    /// A record then waits for the watermark before it joins a session, so where sessions are cut does
    /// not depend on the order in which records come.
    pub fn max_length(self, longest: Duration) -> CappedSession {
        CappedSession { gap: self.gap, longest, clock: self.clock }
    }

    processing_time!();
}

impl Assigner for Session {
    fn shape(self, mistakes: &mut Mistakes) -> (Shape, Clock) {
        (Shape::Sessions { gap: mistakes.positive(self.gap, "a session's gap") }, self.clock)
    }
}

/// Sessions with a [longest length](Session::max_length).
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct CappedSession {
    gap: Duration,
    longest: Duration,
    clock: Clock,
}

impl CappedSession {
    processing_time!();
}

impl<T> WindowAssigner<T> for CappedSession {
    type Firings = Triggered<T, OnClose>;

    fn resolve(self, mistakes: &mut Mistakes) -> (Self::Firings, Clock) {
        let (shape, _) = Session::new(self.gap).shape(mistakes);
        (sessions(Assignment::Shape(shape), Some(self.longest), mistakes), self.clock)
    }
}

/// Sessions whose [gap depends on the record](Session::with_gap).
#[must_use]
pub struct DynamicSession<T> {
    assign: Arc<Assign<T>>,
    longest: Option<Duration>,
    clock: Clock,
}

impl<T> DynamicSession<T> {
    /// See [`Session::max_length`].
    pub fn max_length(self, longest: Duration) -> Self {
        Self { longest: Some(longest), ..self }
    }

    processing_time!();
}

impl<T> WindowAssigner<T> for DynamicSession<T> {
    type Firings = Triggered<T, OnClose>;

    fn resolve(self, mistakes: &mut Mistakes) -> (Self::Firings, Clock) {
        let assignment = Assignment::Custom { assign: self.assign, merges: true };
        (sessions(assignment, self.longest, mistakes), self.clock)
    }
}

fn sessions<T>(
    assignment: Assignment<T>,
    longest: Option<Duration>,
    mistakes: &mut Mistakes,
) -> Triggered<T, OnClose> {
    let longest = longest.map(|it| mistakes.positive(it, "a session's longest length"));
    Triggered { longest, ..Triggered::on_close(assignment) }
}
