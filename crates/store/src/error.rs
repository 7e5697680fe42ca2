use std::io;
use std::path::{Path, PathBuf};

/// The result of reading or writing stored state.
pub type Result<T = (), E = Error> = std::result::Result<T, E>;

/// Why state could not be read or written. Each message holds its cause.
#[derive(Debug, thiserror::Error)]
#[expect(missing_docs, reason = "the messages document the variants")]
pub enum Error {
    #[error("cannot {action} {path:?}: {cause}")]
    Io { action: &'static str, path: PathBuf, cause: io::Error },

    #[error(
        "cannot spill {wanted} more bytes of state to {path:?}, where the job has {held} bytes: \
         {cause}. Make room there, or name a larger disk in io.tmp.dirs"
    )]
    CannotSpill { path: PathBuf, wanted: u64, held: u64, cause: io::Error },

    #[error("{file:?} is damaged: {reason}")]
    Damaged { file: PathBuf, reason: String },

    #[error("a value of {0} bytes is too large; keep what grows in a `ListState` or a `MapState`")]
    TooLarge(usize),
}

impl Error {
    pub(crate) fn io(action: &'static str, path: &Path) -> impl FnOnce(io::Error) -> Self {
        move |cause| Self::Io { action, path: path.to_owned(), cause }
    }
}
