//! One measurement of throughput.

use std::path::Path;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;
use chainring::{Env, Job};
use clap::ValueEnum;
use serde::Serialize;

use crate::checksum::Tally;
use crate::orders::Inline;
use crate::settings::Settings;
use crate::workloads::{self, Variation, Workload};
use crate::{rivals, usage};

#[derive(clap::Args)]
#[group(arg = "workload")] // By which clap tells whether a run was asked for.
pub struct Run {
    workload: Workload,
    records: u64,
    parallelism: usize,
    #[arg(long, value_enum, default_value_t)]
    engine: Engine,
    /// Records own a `String` in place of an inline one
    #[arg(long)]
    owned: bool,
    /// Serve the web page, and poll it and the metrics once a second
    #[arg(long)]
    watched: bool,
    /// Checkpoint into a temporary directory once a second
    #[arg(long)]
    checkpoints: bool,
    /// Print the table of operators
    #[arg(long)]
    report: bool,
    #[command(flatten)]
    settings: Settings,
    #[command(flatten)]
    variation: Variation,
}

#[derive(Clone, Copy, Default, ValueEnum)]
enum Engine {
    #[default]
    Chainring,
    /// A hand-written loop on each thread
    Loop,
    /// timely-dataflow; it needs the feature `timely`
    Timely,
}

#[derive(Serialize)]
pub struct Measurement {
    workload: Workload,
    records: u64,
    parallelism: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    keys: Option<u64>,
    seconds: f64,
    #[serde(flatten)]
    tally: Tally,
    peak_mb: f64,
    /// With a chosen slide, since a small one gives more results than it takes records.
    #[serde(skip_serializing_if = "Option::is_none")]
    millions_in_and_out: Option<f64>,
}

impl Run {
    pub fn measure(&self) -> Result<Measurement> {
        let Self { workload, records, parallelism, .. } = *self;
        // It outlives the measurement, as Flink's time does not include deleting it either.
        let directory = self.checkpoint_interval().map(|_| tempfile::tempdir()).transpose()?;
        let began = Instant::now();
        let tally = match self.engine {
            Engine::Chainring => self.on_chainring(directory.as_ref().map(|it| it.path()))?,
            Engine::Loop => rivals::plain_loop(workload, records, parallelism)?,
            Engine::Timely => rivals::timely(workload, records, parallelism)?,
        };
        let seconds = began.elapsed().as_micros() as f64 / 1e6;
        Ok(Measurement {
            workload,
            records,
            parallelism,
            keys: self.variation.keys,
            seconds,
            tally,
            peak_mb: usage::peak_mb(),
            millions_in_and_out: (self.variation.slide)
                .map(|_| (records + tally.rows) as f64 / seconds / 1e6),
        })
    }

    fn checkpoint_interval(&self) -> Option<&'static str> {
        match self.workload {
            _ if self.checkpoints => Some("1 s"),
            Workload::Profiles | Workload::ProfilesSkewed => Some("10 s"),
            _ => None,
        }
    }

    fn on_chainring(&self, directory: Option<&Path>) -> Result<Tally> {
        let env = if self.watched { Env::new().ui("127.0.0.1:0") } else { Env::new() };
        env.set("parallelism.default", self.parallelism);
        if let Some((directory, interval)) = directory.zip(self.checkpoint_interval()) {
            env.set("execution.checkpointing.dir", directory.display());
            env.set("execution.checkpointing.interval", interval);
        }
        self.settings.apply(&env)?;
        let build =
            if self.owned { workloads::build::<String> } else { workloads::build::<Inline> };
        let total = build(&env, self.workload, self.records, &self.variation)?;
        let job = env.start("bench")?;
        watch(&job);
        let report = job.wait()?;
        if self.report {
            eprint!("{report}");
        }
        Ok(*total.lock())
    }
}

/// Asks what an open page and a busy Prometheus would, until the server is gone.
fn watch(job: &Job) {
    let Some(url) = job.url() else { return };
    thread::spawn(move || -> Result<()> {
        let agent: ureq::Agent = ureq::config::Config::builder().proxy(None).build().into();
        loop {
            for route in ["chainring/v1/picture", "metrics"] {
                agent.get(format!("{url}/{route}")).call()?.body_mut().read_to_vec()?;
            }
            thread::sleep(Duration::from_secs(1));
        }
    });
}

#[cfg(test)]
mod tests {
    use clap::Parser;

    use super::*;
    use crate::Arguments;

    fn tally(line: &str) -> (u64, i64) {
        let arguments = Arguments::parse_from(["bench"].into_iter().chain(line.split(' ')));
        let Tally { rows, checksum } = arguments.run.unwrap().measure().unwrap().tally;
        (rows, checksum)
    }

    /// The figures are what `flink/FlinkBench.java` prints on Flink 2.3.0.
    #[test]
    fn the_workloads_give_flinks_checksums() {
        for (workloads, flinks) in [
            (
                &["etl", "etl --engine loop", "etl-partial", "etl-unchained --owned"][..],
                (75_143, 406_245_922),
            ),
            (&["keyed", "keyed --string-keys", "keyed --checkpoints"], (100_000, 501_895_230)),
            (&["sliding", "sliding --two-stage"], (50_000, 27_480_827_285)),
            (&["pattern"], (1033, 15_476_410)),
            (&["json", "json --engine loop"], (10_000, 5_496_165_457)),
        ] {
            for workload in workloads {
                assert_eq!(tally(&format!("{workload} 100000 2")), flinks, "{workload}");
            }
        }
        assert_eq!(tally("count-trigger 1000000 2"), (95_520, 5_093_310));
    }

    /// The figures are what `flink/FlinkStateBench.java` prints on Flink 2.3.0, with RocksDB.
    #[test]
    fn the_profiles_give_flinks_checksums_within_any_budget() {
        for (workload, checksum) in [("profiles", 200_046), ("profiles-skewed", 8_236_055)] {
            for budget in ["1g", "1m"] {
                let line =
                    format!("{workload} 100000 2 --keys 50000 -D chainring.memory.budget={budget}");
                assert_eq!(tally(&line), (100_000, checksum), "{line}");
            }
        }
    }
}
