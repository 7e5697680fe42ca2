use std::io;
use std::path::{Path, PathBuf};

use crate::FORMAT_VERSION;

/// Why a snapshot could not be written or read. Each message holds its cause.
#[derive(Debug, thiserror::Error)]
#[expect(missing_docs, reason = "the messages document the variants")]
pub enum Error {
    #[error("cannot {action} {path:?}: {cause}")]
    Io { action: &'static str, path: PathBuf, cause: io::Error },

    #[error(
        "the checkpoint directory {0:?} is in use by a running job; stop that job, give this \
         one a directory of its own, or have it wait with --standby"
    )]
    Locked(PathBuf),

    #[error(
        "another process has taken over the checkpoints in {0:?}, or their job file was deleted; \
         this process is fenced, and commits nothing more"
    )]
    Fenced(PathBuf),

    #[error("cannot use S3: {0}")]
    S3Setup(String),

    #[error("{file:?} is damaged: {reason}{}", advice.as_ref().map_or(String::new(), |a| format!("\n{a}")))]
    Damaged { file: PathBuf, reason: String, advice: Option<String> },

    #[error(
        "{file:?} has checkpoint format {version}, and this version of chainring reads formats \
         up to {FORMAT_VERSION}; use the version that wrote it, or a later one"
    )]
    NewerFormat { file: PathBuf, version: u32 },

    #[error(
        "{0:?} was written by Apache Flink, in a format that only Flink reads; this needs a \
         savepoint or checkpoint of a job that ran in chainring's own process"
    )]
    WrittenByFlink(PathBuf),

    #[error("{path:?} is not a savepoint or checkpoint: {reason}")]
    NoSnapshot { path: PathBuf, reason: String },

    #[error("{0:?} is not on this machine's file system; give a path or a `file:` URI")]
    NotLocal(String),

    #[error("the snapshot has no single operator {wanted:?}; its operator ids are {ids:?}")]
    UnknownOperator { wanted: String, ids: Vec<String> },

    #[error("the state of operator {id:?} cannot be decoded: {cause}")]
    Undecodable { id: String, cause: chainring_codec::Error },

    /// A job's own files of state, as opposed to those of a snapshot.
    #[error(transparent)]
    Spill(chainring_store::Error),

    #[error("it was abandoned")]
    Abandoned,

    #[error("cannot write the output: {0}")]
    Output(io::Error),

    /// The host broke this crate's contract.
    #[error("cannot store the snapshot: {0}")]
    Misuse(String),
}

impl Error {
    pub(crate) fn io(action: &'static str, path: &Path) -> impl FnOnce(io::Error) -> Self {
        move |cause| Self::Io { action, path: path.to_owned(), cause }
    }
}

impl From<chainring_store::Error> for Error {
    fn from(error: chainring_store::Error) -> Self {
        use chainring_store::Error::{Damaged, Io};
        match error {
            Io { action, path, cause } => Self::Io { action, path, cause },
            Damaged { file, reason } => Self::Damaged { file, reason, advice: None },
            other => Self::Spill(other),
        }
    }
}
