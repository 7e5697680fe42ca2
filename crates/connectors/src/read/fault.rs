//! Why an input cannot be read any further.

use std::io::{self, ErrorKind};
use std::path::Path;

use chainring_chain::BoxError;

use crate::message::{permanent, printable};
use crate::store::{Changed, Unreachable};

/// Why a file cannot be read on.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Fault {
    /// The file is not where it was, or is not what it was.
    #[error("{0}")]
    Unavailable(String),
    /// Compressed data stops before its end.
    #[error("it is cut off")]
    CutOff,
    /// Compressed data cannot be unpacked.
    #[error("it is damaged ({0})")]
    Damaged(String),
    /// No record of it can be trusted, as when a column is missing.
    #[error("{0}")]
    Format(String),
    /// An error of the OS or of a server. A restart may help, unless access was denied.
    #[error("{1}")]
    System(ErrorKind, String),
}

impl Fault {
    /// The error that fails the job.
    pub fn at(self, name: &str) -> BoxError {
        let message = format!("cannot read {name}: {}", printable(&self));
        match self {
            Self::Format(reason) => permanent(format!("{name}: {reason}")),
            Self::System(ErrorKind::PermissionDenied, _) => {
                permanent(format!("{message}; let the job read it, or move it out of the input"))
            }
            Self::System(kind, _) => io::Error::new(kind, message).into(),
            _ => permanent(message),
        }
    }
}

/// The error for a file or a directory that the system does not show.
pub(super) fn unreadable(error: io::Error, path: &Path) -> BoxError {
    Fault::from(error).at(&printable(path.display()))
}

impl From<io::Error> for Fault {
    fn from(error: io::Error) -> Self {
        let is_changed = error.get_ref().is_some_and(|cause| cause.is::<Changed>());
        let is_unreachable = error.get_ref().is_some_and(|cause| cause.is::<Unreachable>());
        match error.kind() {
            ErrorKind::NotFound => Self::Unavailable("it is no longer there".to_owned()),
            _ if is_changed => Self::Unavailable(error.to_string()),
            kind if is_unreachable || error.raw_os_error().is_some() => {
                Self::System(kind, error.to_string())
            }
            ErrorKind::UnexpectedEof => Self::CutOff,
            _ => Self::Damaged(error.to_string()),
        }
    }
}
