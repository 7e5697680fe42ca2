//! How soon a restored job processes its first record, and in how much memory.
//!
//! Each step is a process of its own, as a process cannot forget its peak of memory.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;
use serde_json::{Value, json};

use super::listing::Written;
use super::{environment, fed_profiles};
use crate::profiles::OPERATOR;
use crate::settings::Settings;
use crate::studies::{megabytes, millis};
use crate::usage;

/// The keys that are read after a restore: enough to reach every subtask.
const CHECKED_KEYS: u64 = 1000;

pub fn measure(
    keys: u64,
    parallelism: usize,
    rescaled: usize,
    settings: &Settings,
) -> Result<Value> {
    let directory = tempfile::tempdir()?;
    let step = |action: &str, parallelism: usize| -> Result<Value> {
        let mut command = Command::new(std::env::current_exe()?);
        command.args([
            "study",
            "restore-step",
            action,
            &keys.to_string(),
            &parallelism.to_string(),
        ]);
        let output = command.arg(directory.path()).args(settings.arguments()).output()?;
        ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        Ok(serde_json::from_slice(&output.stdout)?)
    };
    let filled = step("fill", parallelism)?;
    let (same, other) = (step("resume", parallelism)?, step("resume", rescaled)?);
    Ok(json!({
        "state_mb": filled["state_mb"],
        "restore_ms": same["restore_ms"],
        "restore_peak_mb": same["peak_mb"],
        "rescale_ms": other["restore_ms"],
        "rescale_peak_mb": other["peak_mb"],
    }))
}

#[derive(clap::Args)]
pub struct Step {
    action: Action,
    keys: u64,
    parallelism: usize,
    directory: PathBuf,
    #[command(flatten)]
    settings: Settings,
}

#[derive(Clone, Copy, ValueEnum)]
enum Action {
    Fill,
    Resume,
}

impl Step {
    pub fn measure(&self) -> Result<Value> {
        let env = environment(&self.directory, self.parallelism, &self.settings)?;
        match self.action {
            Action::Fill => fill(env, self.keys, &self.directory),
            Action::Resume => resume(env, self.keys),
        }
    }
}

fn fill(env: chainring::Env, keys: u64, directory: &Path) -> Result<Value> {
    let (feed, counts) = fed_profiles(&env, keys);
    counts.for_each(drop);
    let job = env.start("restore")?;
    feed.send(0..keys, &job, OPERATOR)?;
    let state = Written::new(directory).by_checkpoint(&job)?;
    job.cancel();
    job.wait()?;
    Ok(json!({"state_mb": megabytes(state)}))
}

/// It ends with no checkpoint, so the next step restores the same one.
fn resume(env: chainring::Env, keys: u64) -> Result<Value> {
    let (feed, counts) = fed_profiles(&env, keys);
    let (sender, results) = std::sync::mpsc::channel();
    counts.for_each(move |count| _ = sender.send((Instant::now(), count)));

    let (began, checked) = (Instant::now(), CHECKED_KEYS.min(keys));
    let job = env.start("restore")?;
    feed.send(0..checked, &job, OPERATOR)?;
    let mut times = Vec::new();
    while times.len() < checked as usize {
        ensure!(!job.has_ended(), "the job has ended");
        if let Ok((time, count)) = results.recv_timeout(Duration::from_millis(100)) {
            ensure!(count == 2, "the restore lost state");
            times.push(time);
        }
    }
    let first = times.into_iter().min().context("no record was processed")?;
    job.cancel();
    job.wait()?;
    Ok(json!({"restore_ms": millis(first - began), "peak_mb": usage::peak_mb()}))
}
