//! A soak: a job from Kafka to PostgreSQL and Parquet, under kills, re-plans and outages. It fails if
//! the output differs from an undisturbed run's, or if what the job uses has grown.
//!
//! ```sh
//! .ci/soak --minutes 60 --seed 1    # starts the servers, and then this program
//! ```

mod disturbance;
mod feed;
mod input;
mod job;
mod levels;
mod output;
mod rest;
mod run;
mod sample;
mod servers;
mod soak;
mod supervisor;
mod verdict;

use std::process::ExitCode;

use chainring::prelude::*;
use clap::Parser;

chainring::use_mimalloc!();

/// A job under kills, re-plans and outages. Start it with .ci/soak
#[derive(Parser)]
enum Command {
    /// Run the job disturbed and undisturbed, and compare the two
    Run(soak::Soak),
    /// Be the job, as `run` starts it
    Job(job::Job),
}

fn main() -> ExitCode {
    chainring::exit_code(run())
}

fn run() -> Fallible {
    match Env::from_args_with(Command::try_parse_from)? {
        (_, Command::Run(soak)) => soak.run(),
        (env, Command::Job(job)) => job.execute(env),
    }
}
