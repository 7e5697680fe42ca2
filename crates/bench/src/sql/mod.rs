//! SQL, from its text: Nexmark, and two scripts on real files.

mod checksum;
pub mod files;
pub mod nexmark;

use std::process::Command;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use chainring::Env;
use chainring_sql::Connector;
use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::checksum::Tally;
use crate::settings::Settings;
use crate::table::Contender;
use crate::usage;

/// How a query is run.
#[derive(clap::Args)]
pub struct Options {
    events: u64,
    parallelism: usize,
    /// Print the table of operators
    #[arg(long)]
    report: bool,
    #[command(flatten)]
    settings: Settings,
}

struct Script<'a> {
    name: &'a str,
    connectors: Vec<(&'a str, Arc<dyn Connector>)>,
    ddl: &'a str,
    query: &'a str,
}

impl Script<'_> {
    /// As on Flink's side, the time leaves out planning.
    fn measure(self, options: &Options) -> Result<Value> {
        let (env, total) = (Env::new(), Arc::new(Mutex::new(Tally::default())));
        env.set("parallelism.default", options.parallelism).set("table.local-time-zone", "UTC");
        options.settings.apply(&env)?;
        let mut sql = env.sql();
        sql.session().add_connector("checksum", Arc::new(checksum::Checksum(total.clone())));
        for (name, connector) in self.connectors {
            sql.session().add_connector(name, connector);
        }
        sql.execute(self.ddl)?;
        let query = self.query;
        sql.execute(&format!("CREATE TABLE answer WITH ('connector' = 'checksum') AS {query}"))?;

        let (began, cpu_before) = (Instant::now(), usage::cpu_time());
        let report = env.execute(self.name)?;
        let seconds = began.elapsed().as_micros() as f64 / 1e6;
        let cpu_seconds = (usage::cpu_time() - cpu_before).as_micros() as f64 / 1e6;
        if options.report {
            eprint!("{report}");
        }
        let Tally { rows, checksum } = *total.lock();
        // The first is the source and the last is the sink.
        let between = &report.operators[1..report.operators.len() - 1];
        let operators: Duration = between.iter().map(|operator| operator.time).sum();
        Ok(json!({
            "operators_ns": operators.as_nanos() as f64 / options.events as f64,
            "query": self.name, "events": options.events, "parallelism": options.parallelism,
            "mode": "chainring", "seconds": seconds, "rows": rows, "checksum": checksum,
            "cpu_seconds": cpu_seconds, "peak_mb": usage::peak_mb(),
        }))
    }
}

/// A query or a script on Flink, in a JVM of its own.
fn on_flink(query: impl AsRef<std::ffi::OsStr>, events: u64, mode: &str, heap: &str) -> Contender {
    let mut flink = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/nexmark/run-flink"));
    flink.arg(query).args([&events.to_string(), "2", mode]).env("NEXMARK_HEAP", heap);
    Contender::new(&format!("Flink, {mode}"), flink)
}
