//! What an error of the server means for the job, by its SQLSTATE.

use std::error::Error as _;
use std::time::Duration;

use tokio_postgres::Error;
use tokio_postgres::error::SqlState;

/// A lost connection, a serialization failure, a deadlock, too many connections, a lock timeout, a
/// server that stops or starts, a session that was idle too long, and a primary turned standby.
const TRANSIENT: [&str; 11] = [
    "08", "40001", "40P01", "53300", "55P03", "57P01", "57P02", "57P03", "57P05", "25P03", "25006",
];

/// Other rollbacks, a lack of resources, an object in use, a cancel, faults of the server or of a
/// foreign one, and prepared statements that a pooler has mixed up.
const RESTARTABLE: [&str; 9] = ["40", "53", "55006", "57", "58", "HV", "XX", "26000", "42P05"];

/// A bad value, a broken constraint or check option, a row too large for an index, and an
/// exception that a trigger raises.
const OF_A_ROW: [&str; 5] = ["22", "23", "44", "54000", "P0"];

/// How long a row waits for the one that it references. Sinks commit at the same moment, so that
/// may be on its way from another.
pub(super) const PARENT_WAIT: Duration = Duration::from_secs(3);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Recovery {
    /// It may pass by itself, so the session tries again.
    Retry,
    /// It is left to the job's restart strategy.
    Restart,
    /// The same row would cause it again.
    BadRow,
    /// The same, unless the row that it references comes within [`PARENT_WAIT`].
    MissingParent,
    Fatal,
}

impl Recovery {
    pub fn of(error: &Error) -> Self {
        let Some(state) = error.code() else { return Self::Retry };
        let is_among = |starts: &[&str]| starts.iter().any(|it| state.code().starts_with(it));
        if is_among(&TRANSIENT) {
            Self::Retry
        } else if is_among(&RESTARTABLE) {
            Self::Restart
        } else if *state == SqlState::FOREIGN_KEY_VIOLATION {
            Self::MissingParent
        } else if is_among(&OF_A_ROW) {
            Self::BadRow
        } else {
            Self::Fatal
        }
    }
}

pub(super) struct ServerError {
    pub recovery: Recovery,
    pub why: String,
}

impl ServerError {
    pub fn transient(why: String) -> Self {
        Self { recovery: Recovery::Retry, why }
    }

    /// A database that accepts no connections, as during maintenance, will again.
    pub fn at_connect(error: Error) -> Self {
        match error.code() {
            Some(&SqlState::OBJECT_NOT_IN_PREREQUISITE_STATE) => Self::transient(explain(&error)),
            _ => error.into(),
        }
    }
}

impl From<Error> for ServerError {
    fn from(error: Error) -> Self {
        Self { recovery: Recovery::of(&error), why: explain(&error) }
    }
}

/// The client's own text says only what kind of error it is.
pub(super) fn explain(error: &Error) -> String {
    match (error.as_db_error(), error.source()) {
        (Some(server), _) => {
            let parts = [Some(server.message()), server.detail(), server.where_(), server.hint()];
            let text = parts.into_iter().flatten().collect::<Vec<_>>().join("; ");
            format!("{text} (SQLSTATE {})", server.code().code())
        }
        (None, Some(cause)) => format!("{error}: {cause}"),
        (None, None) => error.to_string(),
    }
}
