//! Where windows start and end.

mod calendar;
mod custom;
mod fixed;
mod sessions;

use std::time::Duration;

pub use calendar::Calendar;
use chainring_chain::millis_of;
use chainring_operators::keyed::Clock;
use chainring_operators::window::Shape;
pub use custom::{CustomWindows, Global};
pub use fixed::{Sliding, Tumbling};
pub use sessions::{CappedSession, DynamicSession, Session};

use super::kinds::Untriggered;

/// A kind of window that goes by the times of records alone: [`Tumbling`], [`Sliding`], [`Session`] or
/// [`Calendar`].
pub trait Assigner {
    #[doc(hidden)]
    fn shape(self, mistakes: &mut Mistakes) -> (Shape, Clock);
}

/// Any kind of window for records `T`: an [`Assigner`], [`Global`], [`CappedSession`],
/// [`DynamicSession`] or [`CustomWindows`].
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a kind of window for `{T}`",
    note = "use `Tumbling::new(size)`, `Sliding::new(size, slide)`, `Session::new(gap)` or another of `chainring::window`"
)]
pub trait WindowAssigner<T> {
    /// When its windows fire, unless they are given a trigger.
    type Firings;

    #[doc(hidden)]
    fn resolve(self, mistakes: &mut Mistakes) -> (Self::Firings, Clock);
}

#[diagnostic::do_not_recommend]
impl<T, A: Assigner> WindowAssigner<T> for A {
    type Firings = Untriggered;

    fn resolve(self, mistakes: &mut Mistakes) -> (Untriggered, Clock) {
        let (shape, clock) = self.shape(mistakes);
        (Untriggered(shape), clock)
    }
}

/// What is wrong with some windows. Its type has no public name, which seals both traits.
#[derive(Debug, Default)]
pub struct Mistakes(pub(super) Vec<String>);

impl Mistakes {
    /// The duration in milliseconds. It is a mistake unless they are whole, and at least one.
    pub(super) fn positive(&mut self, duration: Duration, what: &str) -> i64 {
        if duration.is_zero() || !duration.subsec_nanos().is_multiple_of(1_000_000) {
            self.0.push(format!(
                "{what} must be a whole number of milliseconds, and at least 1; it is {duration:?}"
            ));
        }
        millis_of(duration).max(1)
    }
}

/// The method `processing_time`, for a type with the field `clock`.
macro_rules! processing_time {
    () => {
        /// Goes by the machine's clock in place of event time. Windows that are open when the
        /// input ends fire then.
        pub fn processing_time(self) -> Self {
            Self { clock: Clock::Processing, ..self }
        }
    };
}

use processing_time;
