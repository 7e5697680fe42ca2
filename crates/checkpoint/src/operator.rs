use std::fmt;

use serde::{Deserialize, Serialize};

use crate::Marks;

/// What this crate needs to know of one of a job's operators.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Operator {
    /// The id that its state is stored under.
    pub id: String,
    /// Where the id comes from.
    pub id_form: IdForm,
    /// The name to display.
    pub name: String,
    /// Its kind, such as `csv` or `count`. An unnamed operator is named after this.
    pub kind: String,
    /// The kind of its state, such as `source` or `window`. `None` if it is stateless.
    pub state_kind: Option<String>,
    /// Where the job creates it, such as `src/main.rs:12`. May be empty.
    pub source_line: String,
    /// Its number of subtasks.
    pub parallelism: u32,
    /// Its max parallelism.
    pub key_groups: u32,
    /// Hashes that tell it apart from other operators of its kind.
    #[serde(skip)]
    pub marks: Marks,
}

/// The state kind under which a stateless operator's in-flight records are stored.
pub(crate) const IN_FLIGHT: &str = "in_flight";

impl Operator {
    pub(crate) fn stored_kind(&self) -> &str {
        self.state_kind.as_deref().unwrap_or(IN_FLIGHT)
    }
}

/// Where an operator's id comes from.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum IdForm {
    /// The `uid` that the user gave.
    Uid,
    /// A name that the user gave and that is unique.
    Name,
    /// `kind#ordinal`: its place among the stateful operators of its kind.
    Position,
}

impl fmt::Display for Operator {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}", self.name)?;
        match self.source_line.as_str() {
            "" => Ok(()),
            line => write!(f, " at {}", line.escape_debug()),
        }
    }
}
