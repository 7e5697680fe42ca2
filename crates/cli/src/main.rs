//! The `chainring` command: a maker of jobs, a client of their REST routes, and a reader of their
//! checkpoints.

mod client;
mod control;
mod doctor;
mod explain;
mod jobs;
mod new;
mod replan;
#[cfg(feature = "sql")]
mod sql;
mod state;
mod tap;
mod text;
mod top;
mod tune;

use std::io::{self, Write};
use std::process::ExitCode;

use chainring_plan::printable;
use clap::Parser;

/// Make, look into, diagnose and steer chainring jobs. Start a job with --ui to give it a URL.
///
/// doctor, top and explain also read the jobs of a Flink cluster, at its REST address.
#[derive(Parser)]
#[command(name = "chainring", version)]
enum Command {
    New(new::New),
    /// Run a script in Flink's SQL, or start a shell for it
    #[cfg(feature = "sql")]
    Sql,
    Doctor(doctor::Doctor),
    Top(top::Top),
    Explain(explain::Explain),
    Tap(tap::Tap),
    Replan(replan::Replan),
    Tune(tune::Tune),
    Savepoint(control::Savepoint),
    Stop(control::Stop),
    Cancel(control::Cancel),
    State(state::State),
}

impl Command {
    /// `sql` has the flags of any job, and so reads its own arguments.
    fn of_process() -> Self {
        #[cfg(feature = "sql")]
        if sql::is_asked_for() {
            return Self::Sql;
        }
        Self::parse()
    }

    fn run(self, out: &mut dyn Write) -> anyhow::Result<ExitCode> {
        match self {
            Self::New(command) => command.run()?,
            #[cfg(feature = "sql")]
            Self::Sql => return Ok(sql::run()),
            Self::Doctor(command) => return command.run(out),
            Self::Top(command) => command.run(out)?,
            Self::Explain(command) => command.run(out)?,
            Self::Tap(command) => command.run(out)?,
            Self::Replan(command) => command.run(out)?,
            Self::Tune(command) => command.run(out)?,
            Self::Savepoint(command) => command.run(out)?,
            Self::Stop(command) => command.run(out)?,
            Self::Cancel(command) => command.run()?,
            Self::State(command) => command.run(out)?,
        }
        Ok(ExitCode::SUCCESS)
    }
}

#[cfg(feature = "sql")]
chainring::use_mimalloc!();

fn main() -> ExitCode {
    Command::of_process().run(&mut io::stdout()).unwrap_or_else(|error| {
        // A reader such as `head` has seen all that it wants.
        if error
            .downcast_ref::<io::Error>()
            .is_some_and(|it| it.kind() == io::ErrorKind::BrokenPipe)
        {
            return ExitCode::SUCCESS;
        }
        for line in format!("error: {error:#}").lines() {
            eprintln!("{}", printable(line));
        }
        ExitCode::FAILURE
    })
}
