//! chainring's benchmark. `docs/performance.md` has the method and the figures.
//!
//! A *run* measures one thing in one process, and prints a line of JSON. A *suite* starts runs in
//! alternation, so that they share whatever noise there is, and prints medians and ratios.

mod checksum;
mod cluster;
#[cfg(feature = "ends")]
mod ends;
mod orders;
#[cfg(feature = "parquet")]
mod parquet;
mod profiles;
mod rivals;
mod run;
mod sequences;
mod settings;
#[cfg(feature = "sql")]
mod sql;
mod studies;
mod suites;
mod table;
mod usage;
mod workloads;

use clap::{Parser, Subcommand};

/// Runs a workload, or a suite of them.
#[derive(Parser)]
#[command(args_conflicts_with_subcommands = true, arg_required_else_help = true)]
struct Arguments {
    #[command(flatten)]
    run: Option<run::Run>,
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(Subcommand)]
enum Command {
    Suite(suites::Suites),
    /// Measures something other than throughput, once.
    #[command(subcommand)]
    Study(studies::Study),
    /// Reads Kafka or writes PostgreSQL, once.
    #[cfg(feature = "ends")]
    #[command(subcommand)]
    End(ends::End),
    /// Reads or writes Parquet, once.
    #[cfg(feature = "parquet")]
    #[command(subcommand)]
    Parquet(parquet::Direction),
    /// Runs a SQL script on the files that `suite files` writes, once.
    #[cfg(feature = "sql")]
    Files(sql::files::Run),
    /// Runs a workload on a Flink cluster, once: WORKLOAD RECORDS --flink URL [JOB FLAGS]
    Job {
        #[arg(allow_hyphen_values = true)]
        words: Vec<String>,
    },
}

/// The whole program, but for its allocator.
pub fn main() -> anyhow::Result<()> {
    // A worker of `job` has no command line to find the subcommand in.
    if std::env::var_os("CHAINRING_FLINK_SOCKET").is_some() {
        return cluster::run_job().map(drop);
    }
    #[cfg(feature = "sql")]
    if std::env::args().nth(1).is_some_and(|workload| workload.starts_with(sql::nexmark::PREFIX)) {
        println!("{}", sql::nexmark::Run::parse().measure()?);
        return Ok(());
    }
    let arguments = Arguments::parse();
    match (arguments.command, arguments.run) {
        (Some(Command::Suite(suites)), _) => suites.run()?,
        (Some(Command::Study(study)), _) => println!("{}", study.measure()?),
        #[cfg(feature = "ends")]
        (Some(Command::End(end)), _) => println!("{}", end.measure()?),
        #[cfg(feature = "parquet")]
        (Some(Command::Parquet(direction)), _) => println!("{}", direction.measure()?),
        #[cfg(feature = "sql")]
        (Some(Command::Files(run)), _) => println!("{}", run.measure()?),
        (Some(Command::Job { .. }), _) => println!("{}", cluster::run_job()?),
        (None, Some(run)) => println!("{}", serde_json::to_string(&run.measure()?)?),
        (None, None) => anyhow::bail!("name a workload; see --help"),
    }
    Ok(())
}
