use std::fmt;

use serde::Serialize;

use crate::{Header, IdForm, Size, Snapshot, StoredOperator};

/// A snapshot's operators, keys and bytes.
#[derive(Debug, Clone, Serialize)]
pub struct Summary {
    /// Its folder, unless it is in memory.
    pub path: Option<String>,
    /// Which snapshot of which job it is.
    #[serde(flatten)]
    pub header: Header,
    /// The size of all its state.
    #[serde(flatten)]
    pub size: Size,
    /// Its operators, in the job's order.
    pub operators: Vec<OperatorSummary>,
}

/// One stored operator.
#[derive(Debug, Clone, Serialize)]
pub struct OperatorSummary {
    /// The id that its state is stored under.
    pub id: String,
    /// Where the id came from.
    pub id_form: IdForm,
    /// The name to display.
    pub name: String,
    /// The kind of its state.
    pub state_kind: String,
    /// Its number of subtasks.
    pub parallelism: u32,
    /// Its max parallelism.
    pub key_groups: u32,
    /// The size of all its state.
    #[serde(flatten)]
    pub size: Size,
    /// The size of each subtask's state.
    pub subtasks: Vec<Size>,
}

impl From<&StoredOperator> for OperatorSummary {
    fn from(operator: &StoredOperator) -> Self {
        let (parallelism, size) = (operator.parallelism(), operator.size());
        let StoredOperator { id, id_form, name, state_kind, key_groups, subtasks, .. } =
            operator.clone();
        Self { id, id_form, name, state_kind, parallelism, key_groups, size, subtasks }
    }
}

impl Snapshot {
    /// Its operators, keys and bytes, from the metadata alone.
    pub fn summary(&self) -> Summary {
        let stored = &self.metadata().operators;
        Summary {
            path: self.folder().map(|folder| folder.display().to_string()),
            header: self.metadata().header.clone(),
            size: stored.iter().map(StoredOperator::size).sum(),
            operators: stored.iter().map(OperatorSummary::from).collect(),
        }
    }
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Header { kind, id, job_name, time_ms, finished, .. } = &self.header;
        write!(
            f,
            "{kind} {id} of {}job {job_name:?}",
            if *finished { "the finished " } else { "" }
        )?;
        if let Ok(time) = jiff::Timestamp::from_millisecond(*time_ms) {
            write!(f, ", taken {time:.0}")?;
        }
        writeln!(f, ": {}", self.size)?;
        for OperatorSummary { id, name, state_kind, parallelism, size, .. } in &self.operators {
            let name = if name == id { String::new() } else { format!("{name:?}, ") };
            let kind = state_kind.escape_debug();
            writeln!(f, "  {id:?} ({name}{kind}, parallelism {parallelism}): {size}")?;
        }
        Ok(())
    }
}
