//! Why a worker cannot go on, as Flink's exception history will show it.

use std::io::{self, Write};

use chainring_chain::{BoxError, Failure, Halt};
use chainring_plan::PlannedOperator;

use crate::frame::Kind;

pub(super) type Result<T = ()> = std::result::Result<T, Fault>;

pub(super) struct Fault {
    message: String,
    /// Whether it would only come again after a restart.
    is_lasting: bool,
}

impl Fault {
    pub fn lasting(message: String) -> Self {
        Self { message, is_lasting: true }
    }

    pub fn unexpected(kind: Kind) -> Self {
        Self::lasting(format!("a bug in chainring: a worker did not expect {kind:?}"))
    }

    /// Blames an operator for what went wrong outside its own code.
    pub fn of(operator: &PlannedOperator, cause: BoxError) -> Self {
        let (location, operator) = (operator.declared.at, operator.name.clone());
        Halt::Failed(Failure { operator, location, subtask: None, cause }).into()
    }

    /// Blames an operator for records or state that cannot be encoded or decoded.
    pub fn of_codec(operator: &PlannedOperator, what: &str, cause: BoxError) -> Self {
        let is_lasting = !cause.is::<io::Error>();
        Self { is_lasting, ..Self::of(operator, format!("{what}: {cause}").into()) }
    }

    pub fn report(&self, to: &mut dyn Write) -> io::Result<()> {
        Kind::Fail.write(to, 0, self.is_lasting.into(), self.message.as_bytes())?;
        to.flush()
    }
}

impl From<Halt<Failure>> for Fault {
    fn from(halt: Halt<Failure>) -> Self {
        let (message, is_lasting) = match halt {
            Halt::Failed(failure) => (failure.to_string(), failure.is_permanent()),
            Halt::OutputClosed => ("the reader of a sink's output has gone".to_owned(), false),
            Halt::Cancelled => ("the worker was cancelled".to_owned(), false),
        };
        Self { message, is_lasting }
    }
}

impl From<BoxError> for Fault {
    fn from(error: BoxError) -> Self {
        Self { message: format!("the worker failed: {error}"), is_lasting: false }
    }
}

impl From<io::Error> for Fault {
    fn from(error: io::Error) -> Self {
        BoxError::from(error).into()
    }
}
