//! The Java job against the chainring job, on the same Flink cluster.
//!
//! Both are timed by Flink, from submission to the end, so start-up counts. Only the chainring job
//! takes checkpoints, as it always does on Flink.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};

use anyhow::{Context, Result, ensure};
use chainring::Env;
use clap::Parser;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::orders::Inline;
use crate::rivals::flink::Flink;
use crate::table::{Contender, Group};
use crate::workloads::{self, Variation, Workload};

/// Each workload, with the millions of records for the Java job and for ours. Each takes about
/// ten seconds, so that neither the start nor the JIT decides.
const WORKLOADS: [(&str, u64, u64); 4] =
    [("etl", 600, 2400), ("keyed", 50, 300), ("json", 15, 100), ("sliding", 10, 300)];

/// Runs the rounds of each workload on a cluster of its own, so that the JIT has seen no other.
pub fn compare(
    flink: &Flink,
    rounds: usize,
    is_wanted: impl Fn(&str) -> bool,
) -> Result<Vec<Group>> {
    let measure = |(workload, few, many): (&str, u64, u64)| {
        let cluster = Cluster::start(flink)?;
        let java = || -> Result<Command> {
            let mut java = flink.java()?;
            java.args([
                "FlinkCluster",
                workload,
                &(few * 1_000_000).to_string(),
                "2",
                &cluster.url,
            ]);
            Ok(java)
        };
        let ours = |millions: u64| -> Result<Command> {
            let mut ours = Command::new(std::env::current_exe()?);
            ours.args(["job", workload, &(millions * 1_000_000).to_string(), "-p", "2"]);
            ours.args(["--flink", &cluster.url]);
            Ok(ours)
        };
        let group =
            |contenders| Group { name: workload.to_owned(), contenders, same_results: true };

        // This round warms the JIT, and is the one in which the checksums can be compared.
        let warm_up = [("warm-up, Java", java()?), ("warm-up, chainring", ours(few)?)];
        group(warm_up.map(|(label, it)| Contender::new(label, it)).into()).run_round()?;
        let timed = [("Java on Flink", java()?), ("chainring on Flink", ours(many)?)];
        let mut timed = group(timed.map(|(label, it)| Contender::new(label, it)).into());
        (0..rounds).try_for_each(|_| timed.run_round())?;
        Ok(timed)
    };
    WORKLOADS.into_iter().filter(|(name, ..)| is_wanted(name)).map(measure).collect()
}

/// Two TaskManagers of one slot each, so that half of a shuffle crosses the network stack.
struct Cluster {
    url: String,
    script: Child,
    _folder: TempDir,
}

impl Cluster {
    fn start(flink: &Flink) -> Result<Self> {
        let folder = tempfile::tempdir()?;
        let mut script = Command::new("bash")
            .args(["-c", include_str!("../../../.ci/flink-cluster"), "flink-cluster"])
            .arg(folder.path())
            .args(["sh", "-c", "echo $FLINK_URL; cat"])
            .envs([("TASKMANAGER_SLOTS", "1"), ("TASKMANAGER_MEMORY", "3g")])
            .env("JVM_ARGS", "-XX:+UseParallelGC -XX:+UseTransparentHugePages")
            // Flink adds this to its own class path. Classes in a job's jar would be compiled anew each run.
            .env("HADOOP_CLASSPATH", flink.classes())
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .context("cannot run bash")?;
        let said = script.stdout.take().and_then(|it| BufReader::new(it).lines().next());
        let url = said.transpose()?.unwrap_or_default();
        let cluster = Self { url, script, _folder: folder };
        ensure!(!cluster.url.is_empty(), "the Flink cluster did not start");
        Ok(cluster)
    }
}

impl Drop for Cluster {
    /// Waiting closes the script's input, which ends it.
    fn drop(&mut self) {
        let _ = self.script.wait();
    }
}

#[derive(Parser)]
#[command(bin_name = "chainring-bench job")]
struct Arguments {
    workload: Workload,
    records: u64,
}

/// A workload as a job with the job flags. It needs `--flink URL`.
pub fn run_job() -> Result<Value> {
    let (env, Arguments { workload, records }) =
        Env::from_args_with(|words| Arguments::try_parse_from(&words[1..]))?;
    workloads::build::<Inline>(&env, workload, records, &Variation::default())?;
    let report = env.execute("bench")?;

    let url =
        std::env::args().skip_while(|it| it != "--flink").nth(1).context("add --flink URL")?;
    let jobs = get(&format!("{url}/jobs/overview"))?;
    let jobs = jobs["jobs"].as_array().into_iter().flatten();
    let newest = jobs.max_by_key(|job| job["start-time"].as_i64());
    let id = newest.and_then(|job| job["jid"].as_str()).context("the cluster has lost the job")?;
    let totals = get(&format!("{url}/jobs/{id}/accumulators"))?;
    let mut totals = totals["user-task-accumulators"].as_array().into_iter().flatten();
    let checksum = totals.find(|it| it["name"] == "sink.user.checksum");
    let checksum: i64 =
        checksum.and_then(|it| it["value"].as_str()).context("no checksum")?.parse()?;
    Ok(json!({
        "workload": workload,
        "records": records,
        "seconds": report.elapsed.as_secs_f64(),
        "rows": report.records_written(),
        "checksum": checksum,
    }))
}

fn get(url: &str) -> Result<Value> {
    let agent: ureq::Agent = ureq::config::Config::builder().proxy(None).build().into();
    Ok(serde_json::from_slice(&agent.get(url).call()?.body_mut().read_to_vec()?)?)
}
