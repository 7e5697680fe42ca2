//! Where time windows start and end.

use std::time::Duration;

use chainring_chain::millis_of;
use chainring_operators::keyed::Clock;
use chainring_operators::window::{Grid, Shape};

use crate::builder::Builder;

/// A kind of time window: [`Tumbling`], [`Sliding`] or [`Session`].
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a kind of window",
    note = "use `Tumbling::new(size)`, `Sliding::new(size, slide)` or `Session::new(gap)`"
)]
pub trait Assigner {
    #[doc(hidden)]
    fn layout(self) -> Layout;
}

/// Its type has no public name, which seals [`Assigner`].
#[derive(Clone, Copy, Debug)]
pub struct Layout {
    /// For sessions, the gap.
    size: Duration,
    /// None for sessions.
    slide: Option<Duration>,
    offset: Duration,
    clock: Clock,
}

impl Layout {
    fn new(size: Duration, slide: Option<Duration>) -> Self {
        Self { size, slide, offset: Duration::ZERO, clock: Clock::Event }
    }

    #[track_caller]
    pub(super) fn resolve(self, builder: &Builder) -> (Shape, Clock) {
        let shape = match self.slide {
            None => Shape::Sessions { gap: positive(self.size, "a session's gap", builder) },
            Some(slide) => Shape::Grid(Grid::new(
                positive(self.size, "a window's size", builder),
                positive(slide, "a window's slide", builder),
                millis_of(self.offset),
            )),
        };
        (shape, self.clock)
    }
}

/// The duration in milliseconds. The job is refused unless they are whole, and at least one.
#[track_caller]
pub(super) fn positive(duration: Duration, what: &str, builder: &Builder) -> i64 {
    if duration.is_zero() || !duration.subsec_nanos().is_multiple_of(1_000_000) {
        builder.refuse(format_args!(
            "{what} must be a whole number of milliseconds, and at least 1; it is {duration:?}"
        ));
    }
    millis_of(duration).max(1)
}

/// Windows of one size, each starting where the last one ends.
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Tumbling(Layout);

/// Windows of one size that start at a fixed interval, and so may overlap.
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Sliding(Layout);

/// Windows around bursts of records, which a silence ends.
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Session(Layout);

impl Tumbling {
    /// They start at multiples of `size` since the epoch.
    pub fn new(size: Duration) -> Self {
        Self(Layout::new(size, Some(size)))
    }

    /// Starts them this much later. Days at UTC-5 have an offset of 5 hours, and at UTC+8 of 16.
    pub fn offset(self, offset: Duration) -> Self {
        Self(Layout { offset, ..self.0 })
    }
}

impl Sliding {
    /// They start at multiples of `slide` since the epoch.
    pub fn new(size: Duration, slide: Duration) -> Self {
        Self(Layout::new(size, Some(slide)))
    }

    /// Starts them this much later.
    pub fn offset(self, offset: Duration) -> Self {
        Self(Layout { offset, ..self.0 })
    }
}

impl Session {
    /// A session ends `gap` after its last record.
    pub fn new(gap: Duration) -> Self {
        Self(Layout::new(gap, None))
    }
}

macro_rules! assigners {
    ($($name:ident),*) => {$(
        impl $name {
            /// Goes by the machine's clock in place of event time. Windows that are open when the
            /// input ends fire then.
            pub fn processing_time(self) -> Self {
                Self(Layout { clock: Clock::Processing, ..self.0 })
            }
        }

        #[diagnostic::do_not_recommend]
        impl Assigner for $name {
            fn layout(self) -> Layout {
                self.0
            }
        }
    )*};
}

assigners!(Tumbling, Sliding, Session);
