//! Why a worker cannot go on, as Flink's exception history will show it.

use std::io;

use chainring_chain::{BoxError, Failure, Halt, Permanence};

use crate::protocol::{Notice, Reply};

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

    pub fn unexpected(what: &str) -> Self {
        Self::permanent(format!("a bug in chainring: a worker did not expect {what}"))
    }

    pub fn as_reply(&self) -> Reply<'_> {
        Reply::Fail { message: &self.message, is_permanent: self.is_permanent() }
    }

    pub fn as_notice(&self) -> Notice<'_> {
        Notice::Fail { message: &self.message, is_permanent: self.is_permanent() }
    }

    fn is_permanent(&self) -> bool {
        self.permanence == Permanence::Permanent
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
