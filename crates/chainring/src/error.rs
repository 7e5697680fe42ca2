//! The one error of the API.

use std::{fmt, io};

use chainring_chain::{Permanence, permanent_mark};
use chainring_local::Error as HostError;
use chainring_plan::printable;

use crate::BoxError;

/// The result of building, running or steering a job.
///
/// A `main` that also uses `?` on other errors can return [`Fallible`](crate::Fallible), which takes
/// them all.
pub type Result<T = (), E = Error> = std::result::Result<T, E>;

/// Why a job could not be built, run or steered.
///
/// Its `Debug` is its message, so that `main` can return it.
pub struct Error(Box<Kind>);

enum Kind {
    Usage(String),
    Host(HostError),
    /// A standby has taken over from this process, which can stand by in its turn.
    Replaced(HostError),
    Flink(chainring_flink::Error),
    Other(BoxError),
}

impl Error {
    pub(crate) fn usage(message: impl ToString) -> Self {
        Self(Box::new(Kind::Usage(message.to_string())))
    }

    pub(crate) fn host(error: impl Into<HostError>) -> Self {
        Self(Box::new(Kind::Host(error.into())))
    }

    pub(crate) fn flink(error: chainring_flink::Error) -> Self {
        Self(Box::new(Kind::Flink(error)))
    }

    /// For a process that was started with `--standby`.
    pub(crate) fn of_standby(self) -> Self {
        match *self.0 {
            Kind::Host(error @ HostError::Storage(chainring_checkpoint::Error::Fenced(_))) => {
                Self(Box::new(Kind::Replaced(error)))
            }
            other => Self(Box::new(other)),
        }
    }

    /// A stable word for what went wrong. Later releases add others.
    ///
    /// | Code | Meaning |
    /// |---|---|
    /// | `usage`, `settings` | A call, a flag or a setting is wrong |
    /// | `no_operators`, `non_parallel_operator`, `forward_parallelism_mismatch`, `duplicate_uid`, `parallelism_exceeds_max`, `invalid_parallelism`, `unknown_operator`, `not_enough_slots` | The job cannot be planned |
    /// | `operator` | A function, source or sink failed or panicked |
    /// | `storage`, `restore`, `checkpoint` | State could not be read, matched or written |
    /// | `refused` | A running job turned a request down |
    /// | `stuck` | A blocked function outlasted a cancel |
    /// | `flink` | The job could not be packaged or submitted, or has failed on Flink |
    /// | `other` | Anything else |
    pub fn code(&self) -> &'static str {
        match &*self.0 {
            Kind::Usage(_) => "usage",
            Kind::Flink(_) => "flink",
            Kind::Host(HostError::Settings(_)) => "settings",
            Kind::Host(HostError::Plan(error)) => error.class(),
            Kind::Host(HostError::Operator(_)) => "operator",
            Kind::Host(HostError::Storage(_)) | Kind::Replaced(_) => "storage",
            Kind::Host(HostError::Restore(_)) => "restore",
            Kind::Host(HostError::Checkpoint(_) | HostError::Unfit(_)) => "checkpoint",
            Kind::Host(HostError::Refused(_)) => "refused",
            Kind::Host(HostError::Stuck { .. }) => "stuck",
            Kind::Host(HostError::Thread(_) | HostError::Bug(_)) | Kind::Other(_) => "other",
        }
    }

    /// Whether running the job again, unchanged, would only meet this error again.
    ///
    /// That holds for a [`Permanent`](crate::Permanent) error, a record that a source cannot parse,
    /// a wrong call or setting, and state that is damaged or does not fit the job. It is false
    /// where a restart may help or where that is unknown, as for a panic, an I/O error or any
    /// error with the [code](Self::code) `flink`.
    ///
    /// ```
    /// # use chainring::prelude::*;
    /// fn run() -> chainring::Result<chainring::Report> {
    ///     let env = Env::new();
    ///     env.items([1]).try_for_each(|_| Err(chainring::Permanent::new("no such table")));
    ///     env.execute("load")
    /// }
    ///
    /// let mut result = run();
    /// for _ in 0..3 {
    ///     match &result {
    ///         Err(error) if !error.is_permanent() => result = run(),
    ///         _ => break,
    ///     }
    /// }
    /// assert!(result.unwrap_err().is_permanent());
    /// ```
    pub fn is_permanent(&self) -> bool {
        let permanence = match &*self.0 {
            Kind::Usage(_) => Permanence::Permanent,
            Kind::Host(error) => error.permanence(),
            Kind::Flink(_) | Kind::Replaced(_) => Permanence::Transient,
            Kind::Other(error) => Permanence::of(&**error),
        };
        permanence == Permanence::Permanent
    }

    /// The name of the operator that failed.
    pub fn operator(&self) -> Option<&str> {
        match &*self.0 {
            Kind::Host(HostError::Operator(failure)) => Some(&failure.operator),
            _ => None,
        }
    }

    /// The error that a function, source or sink returned, to downcast. The message includes it.
    pub fn cause(&self) -> Option<&(dyn std::error::Error + Send + Sync + 'static)> {
        match &*self.0 {
            Kind::Host(HostError::Operator(failure)) => Some(&*failure.cause),
            Kind::Other(error) => Some(&**error),
            _ => None,
        }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let message = match &*self.0 {
            Kind::Usage(message) => message.clone(),
            Kind::Host(error) | Kind::Replaced(error) => error.to_string(),
            Kind::Flink(error) => error.to_string(),
            Kind::Other(error) => error.to_string(),
        };
        // Messages quote records, and end up on terminals.
        f.write_str(&message.lines().map(printable).collect::<Vec<_>>().join("\n"))
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self.0 {
            // `main` prints this into the log, where a quoted record must not begin a line.
            Kind::Host(_) => f.write_str(&self.to_string().replace('\n', "\n  ")),
            _ => fmt::Display::fmt(self, f),
        }
    }
}

/// Its source is a [`Permanent`](crate::Permanent) if it [is permanent](Self::is_permanent), and
/// else none. So that still shows through a wrapper which cannot be downcast.
impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        self.is_permanent().then(|| permanent_mark() as _)
    }
}

impl From<BoxError> for Error {
    fn from(error: BoxError) -> Self {
        Self(Box::new(Kind::Other(error)))
    }
}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        BoxError::from(error).into()
    }
}

impl From<String> for Error {
    fn from(message: String) -> Self {
        BoxError::from(message).into()
    }
}

impl From<&str> for Error {
    fn from(message: &str) -> Self {
        BoxError::from(message).into()
    }
}
