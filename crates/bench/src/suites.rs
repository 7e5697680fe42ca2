//! Which runs are compared with which.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::Path;
use std::process::Command;

use anyhow::Result;
use clap::ValueEnum;

use crate::cluster;
use crate::orders::{Order, json, order};
use crate::rivals::flink::Flink;
use crate::table::{self, Contender, Group};

/// Runs contenders in alternation, checks that their results agree, and prints medians and ratios.
#[derive(clap::Args)]
pub struct Suites {
    #[arg(required = true)]
    suites: Vec<Suite>,
    /// How often each contender runs
    #[arg(long, default_value_t = 3)]
    rounds: usize,
    /// Run only the groups with these names, such as q5 or keyed
    #[arg(long, value_delimiter = ',')]
    only: Vec<String>,
    /// nexmark: draw the ratios into this SVG file
    #[cfg(feature = "sql")]
    #[arg(long)]
    chart: Option<std::path::PathBuf>,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum Suite {
    /// The workloads on Flink (from FLINK_HOME), chainring, timely and a plain loop
    Engines,
    /// Four workloads on a Flink cluster (from FLINK_HOME), as Java jobs and as chainring jobs
    Cluster,
    /// A pattern and a count trigger on Flink and chainring, and with ten times the keys and disorder
    Sequences,
    /// The etl workloads at a fixed rate, on Flink and chainring
    Latency,
    /// The profiles workloads on Flink (from FLINK_HOME) with RocksDB, and on chainring
    State,
    /// Checkpoints and restores of state larger than memory, and ten million entries under one key
    Spilling,
    /// What checkpoints and monitoring cost
    Overheads,
    /// Checkpoints of ten million keys, re-plans, backpressure, start-up and shares of time
    Pauses,
    /// Hot keys, and a small slide
    Windows,
    /// Owned strings with either allocator, string keys, and files
    Records,
    /// Ten times the records, keys, operators and subtasks
    Growth,
    /// The Kafka source and a bare consumer; the PostgreSQL sink and psql's COPY
    #[cfg(feature = "ends")]
    Ends,
    /// The Parquet source and sink, and the parquet crate's own reader and writer
    #[cfg(feature = "parquet")]
    Parquet,
    /// The Nexmark queries on Flink (from FLINK_HOME) and on chainring
    #[cfg(feature = "sql")]
    Nexmark,
    /// The Nexmark queries on ten times the events
    #[cfg(feature = "sql")]
    NexmarkGrowth,
    /// The operators of four Nexmark queries, and loops that are written for them
    #[cfg(feature = "sql")]
    NexmarkLoops,
    /// SQL on real files (from CHAINRING_DATA) on Flink (from FLINK_HOME), DuckDB and chainring
    #[cfg(feature = "sql")]
    Files,
}

/// Each workload, with the number of records for Flink and for chainring. Each takes some seconds.
const WORKLOADS: [(&str, &str, &str); 6] = [
    ("etl", "400M", "1200M"),
    ("etl-partial", "30M", "600M"),
    ("etl-unchained", "12M", "400M"),
    ("keyed", "30M", "300M"),
    ("sliding", "8M", "300M"),
    ("json", "8M", "40M"),
];

const FILE_RECORDS: u64 = 4_000_000;

/// As much as `flink/FlinkStateBench.java` gives RocksDB.
const BUDGET: &str = "-D chainring.memory.budget=256m";

/// A command with these arguments, in which `200M` stands for two hundred million.
fn with_arguments(mut command: Command, line: &str) -> Command {
    command.args(line.split(' ').map(|word| match word.strip_suffix('M').map(str::parse::<u64>) {
        Some(Ok(millions)) => (millions * 1_000_000).to_string(),
        _ => word.to_owned(),
    }));
    command
}

fn ours(label: &str, line: &str) -> Result<Contender> {
    Ok(Contender::new(label, with_arguments(Command::new(std::env::current_exe()?), line)))
}

/// A group of contenders whose command lines begin with `start`. `rests` has each one's label and
/// the rest of its line.
pub fn group(name: &str, same_results: bool, start: &str, rests: &[(&str, &str)]) -> Result<Group> {
    let contenders =
        rests.iter().map(|(label, rest)| ours(label, format!("{start} {rest}").trim()));
    Ok(Group {
        name: name.to_owned(),
        contenders: contenders.collect::<Result<_>>()?,
        same_results,
    })
}

impl Suites {
    fn includes(&self, group: &str) -> bool {
        self.only.is_empty() || self.only.iter().any(|name| name == group)
    }

    pub fn run(&self) -> Result<()> {
        for suite in &self.suites {
            let flink = matches!(
                suite,
                Suite::Engines | Suite::Sequences | Suite::Cluster | Suite::Latency | Suite::State
            )
            .then(Flink::compile)
            .transpose()?;
            let files = tempfile::tempdir()?;
            let mut groups = match (suite, &flink) {
                (Suite::Engines, Some(flink)) => engines(flink)?,
                (Suite::Sequences, Some(flink)) => sequences(flink)?,
                (Suite::Cluster, Some(flink)) => {
                    cluster::compare(flink, self.rounds, |name| self.includes(name))?
                }
                (Suite::Latency, Some(flink)) => latency(flink)?,
                (Suite::State, Some(flink)) => state(flink)?,
                (Suite::Spilling, _) => spilling()?,
                (Suite::Overheads, _) => overheads()?,
                (Suite::Pauses, _) => pauses()?,
                (Suite::Windows, _) => windows()?,
                (Suite::Records, _) => records(files.path())?,
                #[cfg(feature = "ends")]
                (Suite::Ends, _) => crate::ends::groups()?,
                #[cfg(feature = "parquet")]
                (Suite::Parquet, _) => crate::parquet::groups(files.path())?,
                #[cfg(feature = "sql")]
                (Suite::Nexmark, _) => crate::sql::nexmark::groups()?,
                #[cfg(feature = "sql")]
                (Suite::NexmarkLoops, _) => crate::sql::nexmark::against_loops()?,
                #[cfg(feature = "sql")]
                (Suite::NexmarkGrowth, _) => crate::sql::nexmark::growth()?,
                #[cfg(feature = "sql")]
                (Suite::Files, _) => crate::sql::files::groups(files.path())?,
                _ => growth()?,
            };
            groups.retain(|group| self.includes(&group.name));
            // The cluster suite has already run its rounds, while its cluster was up.
            for _ in (0..self.rounds).filter(|_| !matches!(suite, Suite::Cluster)) {
                groups.iter_mut().try_for_each(Group::run_round)?;
            }
            println!("{suite:?}: medians of {} runs, with their range\n", self.rounds);
            println!("{}\n", table::render(&groups));
            #[cfg(feature = "sql")]
            if let Suite::Nexmark = suite {
                use crate::sql::nexmark::chart;
                println!("Geometric mean: {:.2} times Flink", chart::geometric_mean(&groups));
                if let Some(file) = &self.chart {
                    std::fs::write(file, chart::draw(&groups)?)?;
                }
            }
        }
        Ok(())
    }
}

fn engines(flink: &Flink) -> Result<Vec<Group>> {
    let compare = |(workload, few, many): (&str, &str, &str)| {
        let (same, longer) = (format!("{few} 2"), format!("{many} 2"));
        let (timely, plain) =
            (format!("{longer} --engine timely"), format!("{longer} --engine loop"));
        let mut rests = vec![("chainring, as many records", &*same), ("chainring", &*longer)];
        if cfg!(feature = "timely") && matches!(workload, "etl" | "keyed") {
            rests.push(("timely", &timely));
        }
        rests.extend(matches!(workload, "etl" | "json").then_some(("plain loop", &*plain)));
        let (owned, serde_json) = (format!("{longer} --owned"), format!("{longer} --serde-json"));
        rests.extend(matches!(workload, "etl" | "keyed").then_some(("owned `String`", &*owned)));
        rests.extend((workload == "json").then_some(("serde_json", &*serde_json)));
        against_flink(flink, workload, (&same, ""), &rests)
    };
    let with_keys = |(name, records, flags): (&str, &str, &str)| {
        let (same, ours) = (format!("{records} 2"), format!("{records} 2 {flags}"));
        let group = against_flink(flink, "keyed", (&same, flags), &[("chainring", &ours)])?;
        Ok(Group { name: name.to_owned(), ..group })
    };
    let keys = [("string-keys", "30M", "--string-keys"), ("many-keys", "50M", "--keys 10M")];
    WORKLOADS.into_iter().map(compare).chain(keys.into_iter().map(with_keys)).collect()
}

fn sequences(flink: &Flink) -> Result<Vec<Group>> {
    let mut groups = Vec::new();
    for (workload, few, many) in [("pattern", "2M", "20M"), ("count-trigger", "10M", "100M")] {
        let (same, longer) = (format!("{few} 2"), format!("{many} 2"));
        let rests = [("chainring, as many records", &*same), ("chainring", &*longer)];
        let rivals = against_flink(flink, workload, (&same, ""), &rests)?;
        let growth = [
            ("as above", ""),
            ("ten times the keys", "--keys 100000"),
            ("ten times the disorder", "--disorder 100000"),
            ("both", "--keys 100000 --disorder 100000"),
        ];
        groups.extend([rivals, group(workload, false, &format!("{workload} {longer}"), &growth)?]);
    }
    Ok(groups)
}

fn latency(flink: &Flink) -> Result<Vec<Group>> {
    let compare = |workload: &str| {
        let line = format!("{workload} 300000 2");
        let mut group = group(workload, false, "study latency", &[("chainring", &line)])?;
        for timeout in [100, 1] {
            let java = with_arguments(flink.java()?, &format!("FlinkLatency {line} {timeout}"));
            group.contenders.push(Contender::new(&format!("Flink, {timeout} ms buffers"), java));
        }
        Ok(group)
    };
    let floor = group("no engine", false, "study latency-floor", &[("plain loop", "300000 2")]);
    ["etl", "etl-partial", "etl-unchained"].into_iter().map(compare).chain([floor]).collect()
}

fn state(flink: &Flink) -> Result<Vec<Group>> {
    let compare = |workload: &str| {
        let line = format!("20M 2 --keys 20M {BUDGET}");
        let mut group = group(workload, true, workload, &[("chainring", &line)])?;
        let line = format!("FlinkStateBench {workload} 20M 2 20M rocksdb");
        let java = with_arguments(flink.java_for_rocksdb()?, &line);
        group.contenders.insert(0, Contender::new("Flink on RocksDB", java));
        Ok(group)
    };
    ["profiles", "profiles-skewed"].into_iter().map(compare).collect()
}

fn spilling() -> Result<Vec<Group>> {
    let of_profiles = |name, study| {
        group(name, false, &format!("study {study} 20M {BUDGET}"), &[("20 million keys", "")])
    };
    let holders = [
        ("`ListState`", "list 10M"),
        ("`MapState`", "map 10M"),
        ("interval join", "join 10M"),
        ("window", "window 10M"),
    ];
    Ok(vec![
        of_profiles("1% changed", "increments")?,
        of_profiles("restore", "restore")?,
        of_profiles("checkpoint", "spilling-pause")?,
        group("one key", false, &format!("study large-value {BUDGET}"), &holders)?,
    ])
}

/// A run must last some seconds, or it ends before the first checkpoint or fetch.
fn overheads() -> Result<Vec<Group>> {
    let checkpoints = [("plain", ""), ("1 s checkpoints", "--checkpoints")];
    Ok(vec![
        group("keyed", true, "keyed 600M 2", &checkpoints)?,
        group("sliding", true, "sliding 600M 2", &checkpoints)?,
        group("etl", true, "etl 1600M 2", &[("plain", ""), ("page and Prometheus", "--watched")])?,
    ])
}

fn pauses() -> Result<Vec<Group>> {
    Ok(vec![
        group("checkpoint", false, "study big-state", &[("10 million keys", "10M")])?,
        group(
            "re-plan",
            false,
            "study replan",
            &[("10,000 keys", "10000"), ("a million keys", "1M")],
        )?,
        group("backpressure", false, "study", &[("5 ms a record", "backpressure")])?,
        group(
            "floods",
            false,
            "study flood",
            &[
                ("windows of 10 million keys", "keys"),
                ("10 million sliding windows", "sliding"),
                ("one record makes 10 million", "flat-map"),
                ("async calls hang", "hanging"),
            ],
        )?,
        group("start", false, "study", &[("two tasks", "first-record")])?,
        group("shares of time", false, "study", &[("four maps in a chain", "shares")])?,
    ])
}

fn windows() -> Result<Vec<Group>> {
    let skew = [
        ("even keys", ""),
        ("90% on one key", "--hot-key"),
        ("90% on one key, two stages", "--hot-key --two-stage"),
        ("even keys, two stages", "--two-stage"),
    ];
    Ok(vec![
        group("sliding", false, "sliding 80M 2", &skew)?,
        group("slide", false, "sliding 60M 2", &[("1 min", "--slide 60"), ("1 s", "--slide 1")])?,
    ])
}

fn records(directory: &Path) -> Result<Vec<Group>> {
    let system = std::env::current_exe()?.with_file_name("chainring-bench-system-allocator");
    let mut groups = Vec::new();
    for (workload, records) in [
        ("etl", "60M"),
        ("etl-unchained", "20M"),
        ("keyed", "12M"),
        ("sliding", "12M"),
        ("json", "4M"),
    ] {
        let line = format!("{workload} {records} 2");
        let mut group = group(workload, true, &line, &[("inline", ""), ("`String`", "--owned")])?;
        let command = with_arguments(Command::new(&system), &format!("{line} --owned"));
        group.contenders.push(Contender::new("`String`, system allocator", command));
        groups.push(group);
    }
    groups.push(group(
        "keys",
        true,
        "keyed 12M 2",
        &[("numbers", ""), ("strings", "--string-keys")],
    )?);

    let mut files =
        group("files", true, &format!("json {FILE_RECORDS} 2"), &[("generated JSON", "")])?;
    write_files(directory)?;
    for (label, pattern) in [("JSON Lines", "*.jsonl"), ("CSV", "*.csv")] {
        let line = format!("json {FILE_RECORDS} 2 --files");
        let mut command = with_arguments(Command::new(std::env::current_exe()?), &line);
        command.arg(directory.join(pattern));
        files.contenders.push(Contender::new(label, command));
    }
    groups.push(files);
    Ok(groups)
}

/// Two files of each format, which share the records as two generators do.
fn write_files(directory: &Path) -> Result<()> {
    for part in 0..2 {
        let create =
            |format| File::create(directory.join(format!("{part}.{format}"))).map(BufWriter::new);
        let (mut lines, mut csv) = (create("jsonl")?, create("csv")?);
        writeln!(csv, "id,user,amount,ts,channel")?;
        for id in (part..FILE_RECORDS).step_by(2) {
            let Order::<String> { user, amount, ts, channel, .. } = order(id);
            writeln!(csv, "{id},{user},{amount},{ts},{channel}")?;
            writeln!(lines, "{}", json(id))?;
        }
        lines.flush().and(csv.flush())?;
    }
    Ok(())
}

fn growth() -> Result<Vec<Group>> {
    let mut groups = Vec::new();
    for (workload, millions) in [
        ("etl", 20),
        ("etl-partial", 10),
        ("etl-unchained", 10),
        ("keyed", 5),
        ("sliding", 5),
        ("json", 1),
    ] {
        let [few, many] =
            [millions, millions * 10].map(|it| (format!("{it} million"), format!("{it}M 2")));
        groups.push(group(workload, false, workload, &[(&few.0, &few.1), (&many.0, &many.1)])?);
    }
    let keys =
        [("10,000", "10000"), ("100,000", "100000"), ("1 million", "1M"), ("10 million", "10M")];
    let maps =
        [("10", "30M 2 --maps 10"), ("100", "10M 2 --maps 100"), ("1,000", "2M 2 --maps 1000")];
    groups.extend([
        group("keys", false, "keyed 30M 2 --keys", &keys)?,
        group("operators", false, "etl", &maps)?,
        group("parallelism", true, "keyed 30M", &[("2", "2"), ("8", "8"), ("64", "64")])?,
    ]);
    Ok(groups)
}

/// A group whose first contender is the Java job, with these `arguments` and `flags`.
fn against_flink(
    flink: &Flink,
    workload: &str,
    (arguments, flags): (&str, &str),
    rests: &[(&str, &str)],
) -> Result<Group> {
    let mut group = group(workload, true, workload, rests)?;
    let java = if flags.contains("--keys") { flink.java_with_heap("8g") } else { flink.java() }?;
    let java =
        with_arguments(java, format!("FlinkBench {workload} {arguments} true {flags}").trim());
    group.contenders.insert(0, Contender::new("Flink", java));
    Ok(group)
}
