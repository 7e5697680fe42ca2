//! A table of a test's own, seen through `psql`.

use std::process::Command;

use chainring::io::Postgres;
use chainring::{Data, Env, Report};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::{unique, variable};

pub fn url() -> String {
    variable("CHAINRING_POSTGRES")
}

/// The lines of the answer.
#[track_caller]
pub fn sql(statement: &str) -> Vec<String> {
    let output = Command::new("psql").args(["-XAtq", "-c", statement, &url()]).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap().lines().map(str::to_owned).collect()
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Pair {
    pub key: String,
    pub value: i64,
}

pub fn pair(key: &str, value: i64) -> Pair {
    Pair { key: key.to_owned(), value }
}

/// Runs a job without checkpoints.
pub fn write<T: Data>(
    records: impl IntoIterator<Item = T>,
    sink: Postgres,
) -> chainring::Result<Report> {
    let env = Env::new();
    env.items(records).sink(sink);
    env.execute("write")
}

pub struct Table {
    pub name: String,
}

impl Table {
    pub fn new(columns: &str) -> Self {
        let name = unique("table");
        sql(&format!("CREATE TABLE {name} ({columns})"));
        Self { name }
    }

    pub fn sink(&self) -> Postgres {
        Postgres::new(url(), &self.name)
    }

    pub fn rows<T: DeserializeOwned>(&self) -> Vec<T> {
        let rows = sql(&format!("SELECT to_jsonb(t) FROM {} t ORDER BY 1", self.name));
        rows.iter().map(|row| serde_json::from_str(row).unwrap()).collect()
    }
}
