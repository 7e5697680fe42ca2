//! `savepoint`, `stop` and `cancel`.

use std::io::Write;

use anyhow::Result;
use chainring_monitor::requests::{Saved, SavepointRequest, StopRequest};
use chainring_plan::printable;
use serde::de::IgnoredAny;

use crate::client::Target;

/// Write a savepoint of a running job, and print its path
#[derive(clap::Args)]
pub struct Savepoint {
    #[command(flatten)]
    target: Target,
    /// A folder under the job's savepoint directory [default: that directory]
    dir: Option<String>,
}

impl Savepoint {
    pub fn run(self, out: &mut dyn Write) -> Result<()> {
        let saved =
            self.target.client()?.post_own("/savepoint", &SavepointRequest { dir: self.dir })?;
        print_path(&saved, out)
    }
}

/// End a job after a last snapshot and commit, and print the savepoint's path
#[derive(clap::Args)]
pub struct Stop {
    #[command(flatten)]
    target: Target,
    /// A folder under the job's savepoint directory [default: that directory]
    dir: Option<String>,
    /// Fire every open window first. Use it only for a job that will not be resumed
    #[arg(long)]
    drain: bool,
}

impl Stop {
    pub fn run(self, out: &mut dyn Write) -> Result<()> {
        let saved: Saved = self
            .target
            .client()?
            .post_own("/stop", &StopRequest { dir: self.dir, drain: self.drain })?;
        match saved.path {
            Some(_) => {
                eprintln!("Stopped. To resume, start the job with --from-savepoint and this path.")
            }
            None => {
                eprintln!("Stopped without a savepoint, as the job has no savepoint directory.")
            }
        }
        print_path(&saved, out)
    }
}

fn print_path(saved: &Saved, out: &mut dyn Write) -> Result<()> {
    if let Some(path) = &saved.path {
        writeln!(out, "{}", printable(path))?;
    }
    Ok(())
}

/// End a job at once, without a snapshot
#[derive(clap::Args)]
pub struct Cancel {
    #[command(flatten)]
    target: Target,
}

impl Cancel {
    pub fn run(self) -> Result<()> {
        let IgnoredAny = self.target.client()?.post_own("/cancel", &serde_json::json!({}))?;
        eprintln!("The job is being cancelled.");
        Ok(())
    }
}
