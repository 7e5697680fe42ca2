//! The Nexmark queries, from their SQL text. `nexmark/README.md` defines the events and the checksum.

mod connectors;
mod events;

use std::process::Command;
use std::sync::Arc;
use std::time::Instant;

use anyhow::{Context, Result};
use chainring::Env;
use clap::Parser;
use include_dir::{Dir, include_dir};
use parking_lot::Mutex;
use serde_json::json;

use crate::checksum::Tally;
use crate::settings::Settings;
use crate::table::{Contender, Group};
use crate::{suites, usage};

pub const PREFIX: &str = "nexmark-";

const DDL: &str = include_str!("../../nexmark/ddl.sql");
static QUERIES: Dir = include_dir!("$CARGO_MANIFEST_DIR/nexmark/queries");

/// `q0`, `q1` and so on.
fn queries() -> Vec<&'static str> {
    let mut names =
        Vec::from_iter(QUERIES.files().filter_map(|file| file.path().file_stem()?.to_str()));
    names.sort_by_key(|name| (name.len(), *name));
    names
}

/// Flink keeps every bid of these on its heap.
const LARGE_STATE: [&str; 4] = ["q4", "q7", "q9", "q20"];

/// Each query on Flink in both of its quick modes, and on chainring.
pub fn groups() -> Result<Vec<Group>> {
    let compare = |query: &str| {
        let mut group =
            suites::group(query, true, &format!("{PREFIX}{query} 5M 2"), &[("chainring", "")])?;
        // With mini-batches, q16 does not end on this heap.
        for mode in
            ["minibatch", "plain"].into_iter().filter(|mode| (query, *mode) != ("q16", "minibatch"))
        {
            let mut flink = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/nexmark/run-flink"));
            flink
                .args([query, "5000000", "2", mode])
                .env("NEXMARK_HEAP", if LARGE_STATE.contains(&query) { "8g" } else { "2g" });
            group.contenders.insert(0, Contender::new(&format!("Flink, {mode}"), flink));
        }
        Ok(group)
    };
    queries().into_iter().map(compare).collect()
}

/// Runs one Nexmark query.
#[derive(Parser)]
pub struct Run {
    /// nexmark-q0, nexmark-q1 and so on
    workload: String,
    events: u64,
    parallelism: usize,
    /// Print the table of operators
    #[arg(long)]
    report: bool,
    #[command(flatten)]
    settings: Settings,
}

impl Run {
    /// As on Flink's side, the time leaves out planning.
    pub fn measure(&self) -> Result<serde_json::Value> {
        let name = self.workload.trim_start_matches(PREFIX);
        let query = QUERIES.get_file(format!("{name}.sql")).and_then(|file| file.contents_utf8());
        let query = query.with_context(|| format!("the queries are {}", queries().join(", ")))?;

        let (env, total) = (Env::new(), Arc::new(Mutex::new(Tally::default())));
        env.set("parallelism.default", self.parallelism).set("table.local-time-zone", "UTC");
        self.settings.apply(&env)?;
        let mut sql = env.sql();
        sql.session().add_connector("nexmark", Arc::new(connectors::Events));
        sql.session().add_connector("nexmark-side-input", Arc::new(connectors::SideInput));
        sql.session().add_connector("checksum", Arc::new(connectors::Checksum(total.clone())));
        sql.execute(&DDL.replace("${EVENTS}", &self.events.to_string()))?;
        sql.execute(&format!("CREATE TABLE answer WITH ('connector' = 'checksum') AS {query}"))?;

        let began = Instant::now();
        let report = env.execute(name)?;
        let seconds = began.elapsed().as_micros() as f64 / 1e6;
        if self.report {
            eprint!("{report}");
        }
        let Tally { rows, checksum } = *total.lock();
        Ok(json!({
            "query": name, "events": self.events, "parallelism": self.parallelism, "mode": "chainring",
            "seconds": seconds, "rows": rows, "checksum": checksum, "peak_mb": usage::peak_mb(),
        }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_query_gives_flinks_checksum() {
        let expected: serde_json::Value =
            include_str!("../../nexmark/expected.json").parse().unwrap();
        assert_eq!(queries().len(), 21);
        for query in queries() {
            let run = Run::parse_from(["bench", &format!("{PREFIX}{query}"), "100000", "2"]);
            let (ours, flinks) = (run.measure().unwrap(), &expected["100000"][query]);
            assert_eq!(
                [&ours["rows"], &ours["checksum"]],
                [&flinks["rows"], &flinks["checksum"]],
                "{query}"
            );
        }
    }
}
