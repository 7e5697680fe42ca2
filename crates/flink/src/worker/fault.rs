//! Why a worker cannot go on, as Flink's exception history will show it.

use std::io::{self, Write};

use chainring_chain::{BoxError, Failure, Halt, Permanence};

use crate::frame::Kind;

pub(super) type Result<T = ()> = std::result::Result<T, Fault>;

pub(super) struct Fault {
    message: String,
    permanence: Permanence,
}

impl Fault {
    pub fn permanent(message: String) -> Self {
        Self { message, permanence: Permanence::Permanent }
    }

    fn transient(message: String) -> Self {
        Self { message, permanence: Permanence::Transient }
    }

    pub fn unexpected(kind: Kind) -> Self {
        Self::permanent(format!("a bug in chainring: a worker did not expect {kind:?}"))
    }

    pub fn report(&self, to: &mut dyn Write) -> io::Result<()> {
        let is_permanent = self.permanence == Permanence::Permanent;
        Kind::Fail.write(to, 0, is_permanent.into(), self.message.as_bytes())?;
        to.flush()
    }
}

impl From<Failure> for Fault {
    fn from(failure: Failure) -> Self {
        Self { message: failure.to_string(), permanence: failure.permanence }
    }
}

impl From<Halt<Failure>> for Fault {
    fn from(halt: Halt<Failure>) -> Self {
        match halt {
            Halt::Failed(failure) => failure.into(),
            Halt::OutputClosed => Self::transient("the reader of a sink's output has gone".into()),
            Halt::Cancelled => Self::transient("the worker was cancelled".into()),
        }
    }
}

impl From<BoxError> for Fault {
    fn from(error: BoxError) -> Self {
        Self::transient(format!("the worker failed: {error}"))
    }
}

impl From<io::Error> for Fault {
    fn from(error: io::Error) -> Self {
        BoxError::from(error).into()
    }
}
