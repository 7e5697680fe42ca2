//! Why a chain cannot go on, and whether a restart can help.

use std::error::Error;
use std::panic::{self, AssertUnwindSafe};
use std::sync::LazyLock;
use std::{fmt, io};

use chainring_plan::{PlannedOperator, Site};

use crate::{BoxError, Fallible, Rejected};

/// Why a call did not complete. The chain is unusable afterwards.
#[derive(Debug)]
pub enum Halt<E = BoxError> {
    /// The host is cancelling the subtask.
    Cancelled,
    /// Nobody reads a sink's output any more.
    OutputClosed,
    /// An error or a panic.
    Failed(E),
}

/// The result of a call into an operator.
pub type Result<T = (), E = Halt> = std::result::Result<T, E>;

impl<E> Halt<E> {
    pub(crate) fn map_failure<F>(self, map: impl FnOnce(E) -> F) -> Halt<F> {
        match self {
            Self::Cancelled => Halt::Cancelled,
            Self::OutputClosed => Halt::OutputClosed,
            Self::Failed(cause) => Halt::Failed(map(cause)),
        }
    }
}

impl From<BoxError> for Halt {
    #[cold]
    fn from(error: BoxError) -> Self {
        if error.is::<OutputClosed>() { Self::OutputClosed } else { Self::Failed(error) }
    }
}

impl From<chainring_codec::Error> for Halt {
    #[cold]
    fn from(error: chainring_codec::Error) -> Self {
        Self::Failed(error.into())
    }
}

/// The error by which a writer says that nobody reads its output any more, as after `| head`.
///
/// The job is cancelled quietly instead of failing.
#[derive(Clone, Copy, Debug, Default, thiserror::Error)]
#[error("the reader of the output has gone")]
pub struct OutputClosed;

/// Whether a restart can help. Hosts act on this, and do not look into an error's causes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Permanence {
    /// It may be gone after a restart, as an outage may. Anything unknown counts as this.
    Transient,
    /// A restart would only meet it again.
    Permanent,
}

impl Permanence {
    /// Permanent if the error or one of its sources is marked [`Permanent`], or is a bad record,
    /// which a restart would read again.
    pub fn of(error: &(dyn Error + 'static)) -> Self {
        let mut causes = std::iter::successors(Some(error), |error| (*error).source());
        match causes.any(|cause| cause.is::<Permanent>() || cause.is::<Rejected>()) {
            true => Self::Permanent,
            false => Self::Transient,
        }
    }
}

/// An error or a panic, with the operator it happened in.
#[derive(Debug)]
#[non_exhaustive]
pub struct Failure {
    /// The operator's name.
    pub operator: String,
    /// The line that created it.
    pub location: Site,
    /// The subtask's index and the parallelism. None while a source looks for splits.
    pub subtask: Option<(usize, usize)>,
    /// What went wrong.
    pub cause: BoxError,
    /// Whether a restart can help.
    pub permanence: Permanence,
}

impl Failure {
    /// A failure outside the operator's subtasks, as when a source looks for splits.
    pub fn new(operator: &PlannedOperator, cause: BoxError) -> Self {
        Self::at(operator.name.clone(), operator.declared.at, None, cause)
    }

    /// A failure to encode or decode the operator's records or state. The same values would fail
    /// again, so it is permanent unless the bytes could not be read or written.
    pub fn of_codec(operator: &PlannedOperator, what: &str, cause: BoxError) -> Self {
        let message = format!("{what}: {cause}");
        let cause =
            if cause.is::<io::Error>() { message.into() } else { Permanent::new(message).into() };
        Self::new(operator, cause)
    }

    pub(crate) fn at(
        operator: String,
        location: Site,
        subtask: Option<(usize, usize)>,
        cause: BoxError,
    ) -> Self {
        Self { operator, location, subtask, permanence: Permanence::of(&*cause), cause }
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { operator, location, subtask, cause, .. } = self;
        write!(f, "operator `{operator}` ({}:{})", location.file(), location.line())?;
        if let Some((index, parallelism)) = subtask {
            write!(f, ", subtask {index} of {parallelism},")?;
        }
        let text = describe(&**cause);
        write!(f, " {}: {text}", if cause.is::<Panic>() { "panicked" } else { "failed" })
    }
}

impl Error for Failure {}

/// An error that a restart would meet again, so that it ends the job at once.
///
/// Any function, source or sink can return one: `Err(Permanent::new("no such table").into())`.
#[derive(Debug)]
pub struct Permanent(BoxError);

impl Permanent {
    /// Marks an error, or a message, as permanent.
    pub fn new(cause: impl Into<BoxError>) -> Self {
        Self(cause.into())
    }
}

impl fmt::Display for Permanent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl Error for Permanent {
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        self.0.source()
    }
}

/// The source for an error that is permanent and has no cause to show.
pub fn permanent_mark() -> &'static Permanent {
    static MARK: LazyLock<Permanent> = LazyLock::new(|| Permanent::new(Mark));
    &MARK
}

#[derive(Debug, thiserror::Error)]
#[error("a restart would not help")]
struct Mark;

/// An error with its causes, each said once.
pub fn describe(error: &(dyn Error + 'static)) -> String {
    let mut text = error.to_string();
    for cause in std::iter::successors(error.source(), |error| (*error).source()) {
        let is_mark = cause.downcast_ref::<Permanent>().is_some_and(|it| it.0.is::<Mark>());
        // Many errors repeat their source in their own text.
        let cause = cause.to_string();
        if !is_mark && !text.contains(&cause) {
            text = format!("{text}: {cause}");
        }
    }
    text
}

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct Panic(String);

/// Fails the operator from code that cannot return an error. It unwinds to [`catch_panic`], and
/// prints nothing on the way.
#[cold]
pub fn raise(error: Permanent) -> ! {
    panic::resume_unwind(Box::new(error))
}

/// Runs users' code, and turns its panic into an error with the panic's message.
pub fn catch_panic<R>(run: impl FnOnce() -> R) -> Fallible<R> {
    panic::catch_unwind(AssertUnwindSafe(run)).map_err(|payload| {
        let payload = match payload.downcast::<Permanent>() {
            Ok(error) => return error as BoxError,
            Err(other) => other,
        };
        let message = match payload.downcast::<String>() {
            Ok(message) => *message,
            Err(other) => other.downcast_ref::<&str>().unwrap_or(&"no message").to_string(),
        };
        Panic(message).into()
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[derive(Debug, thiserror::Error)]
    #[error("{0}")]
    struct Outer(&'static str, #[source] BoxError);

    #[test]
    fn causes_are_said_once_and_the_mark_never() {
        let inner = Outer("no such table", Permanent::new(Mark).into());
        let middle = Outer("cannot read: no such table", inner.into());
        let outer = Outer("cannot open", middle.into());
        assert_eq!(describe(&outer), "cannot open: cannot read: no such table");
        assert_eq!(Permanence::of(&outer), Permanence::Permanent);
    }
}
