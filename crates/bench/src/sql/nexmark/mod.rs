//! The Nexmark queries, from their SQL text. `nexmark/README.md` defines the events and the checksum.

pub mod chart;
mod connectors;
mod events;
mod loops;

use std::sync::Arc;

use anyhow::{Context, Result};
use clap::Parser;
use include_dir::{Dir, include_dir};

use super::{Options, Script, on_flink};
use crate::suites;
use crate::table::Group;

pub const PREFIX: &str = "nexmark-";

const DDL: &str = include_str!("../../../nexmark/ddl.sql");
static QUERIES: Dir = include_dir!("$CARGO_MANIFEST_DIR/nexmark/queries");

/// It reads the events and keeps none, so it shows what the generator costs.
const SOURCE: (&str, &str) = ("source", include_str!("../../../nexmark/source.sql"));

/// `q0`, `q1` and so on.
fn queries() -> Vec<&'static str> {
    let mut names =
        Vec::from_iter(QUERIES.files().filter_map(|file| file.path().file_stem()?.to_str()));
    names.sort_by_key(|name| (name.len(), *name));
    names
}

/// Flink compiles a query's operators anew for each job, so a run must be long for its JIT to pay.
fn events_of(query: &str) -> u64 {
    match query {
        "q4" | "q7" | "q9" | "q16" | "q18" | "q19" | "q20" => 5_000_000,
        "q5" | "q11" | "q15" | "q17" | "q21" => 10_000_000,
        _ => 30_000_000,
    }
}

/// Mini-batches do nothing for a query without state, and with them q16 does not end.
fn flinks_modes(query: &str) -> &'static [&'static str] {
    match query {
        "source" | "q0" | "q1" | "q2" | "q10" | "q13" | "q14" | "q16" | "q21" | "q22" => &["plain"],
        _ => &["plain", "minibatch"],
    }
}

/// Flink keeps every bid of these on its heap.
const LARGE_STATE: [&str; 4] = ["q4", "q7", "q9", "q20"];

/// The source alone and then each query, on Flink in its quick modes and on chainring.
pub fn groups() -> Result<Vec<Group>> {
    let compare = |query: &str| {
        let (events, heap) =
            (events_of(query), if LARGE_STATE.contains(&query) { "8g" } else { "4g" });
        let line = format!("{PREFIX}{query} {events} 2");
        let mut group = suites::group(query, true, &line, &[("chainring", "")])?;
        let flinks = flinks_modes(query).iter().map(|mode| on_flink(query, events, mode, heap));
        group.contenders.splice(..0, flinks);
        Ok(group)
    };
    [SOURCE.0].into_iter().chain(queries()).map(compare).collect()
}

/// Each query on chainring, and again on ten times the events.
pub fn growth() -> Result<Vec<Group>> {
    let sizes = [("2 million", "2M 2"), ("20 million", "20M 2")];
    let compare = |query| suites::group(query, false, &format!("{PREFIX}{query}"), &sizes);
    queries().into_iter().map(compare).collect()
}

/// At parallelism 1, so that all of a query's time beside the source and the sink is in its operators.
pub fn against_loops() -> Result<Vec<Group>> {
    let ways = [("hand-written loop", "--by-hand"), ("chainring", "")];
    let compare = |query| suites::group(query, true, &format!("{PREFIX}{query} 5M 1"), &ways);
    loops::QUERIES.into_iter().map(compare).collect()
}

/// Runs one Nexmark query.
#[derive(Parser)]
pub struct Run {
    /// nexmark-q0, nexmark-q1 and so on, or nexmark-source
    workload: String,
    #[command(flatten)]
    options: Options,
    /// Run a loop that is written for the query, on one thread
    #[arg(long)]
    by_hand: bool,
}

impl Run {
    pub fn measure(&self) -> Result<serde_json::Value> {
        let name = self.workload.trim_start_matches(PREFIX);
        if self.by_hand {
            return loops::measure(name, self.options.events);
        }
        let query = QUERIES.get_file(format!("{name}.sql")).and_then(|file| file.contents_utf8());
        let query = query.or((name == SOURCE.0).then_some(SOURCE.1));
        let script = Script {
            name,
            connectors: vec![
                ("nexmark", Arc::new(connectors::Events)),
                ("nexmark-side-input", Arc::new(connectors::SideInput)),
            ],
            ddl: &DDL.replace("${EVENTS}", &self.options.events.to_string()),
            query: query.with_context(|| format!("the queries are {}", queries().join(", ")))?,
        };
        script.measure(&self.options)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_query_gives_flinks_checksum() {
        let expected: serde_json::Value =
            include_str!("../../../nexmark/expected.json").parse().unwrap();
        assert_eq!(queries().len(), 21);
        let by_hand = loops::QUERIES.map(|query| (query, Some("--by-hand")));
        for (query, flag) in queries().into_iter().map(|query| (query, None)).chain(by_hand) {
            let workload = format!("{PREFIX}{query}");
            let run = Run::parse_from(["bench", &workload, "100000", "2"].into_iter().chain(flag));
            let (ours, flinks) = (run.measure().unwrap(), &expected["100000"][query]);
            assert_eq!(
                [&ours["rows"], &ours["checksum"]],
                [&flinks["rows"], &flinks["checksum"]],
                "{query}"
            );
        }
    }
}
