//! How long checkpoints and re-plans hold up a job that runs flat out, as its sink sees it.

use std::path::Path;
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use chainring::prelude::*;
use chainring::{Job, Subtask};
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::{millis, scattered};
use crate::orders::{Order, order};
use crate::settings::Settings;
use crate::{profiles, usage};

const SUBTASKS: usize = 2;

/// When a subtask last saw a record, and the longest that it has gone without.
#[derive(Default)]
struct Silence {
    last: Option<Instant>,
    longest: Duration,
}

type Silences = Arc<[Mutex<Silence>; SUBTASKS]>;

fn environment(directory: Option<&Path>) -> Env {
    let env = Env::new();
    env.set("parallelism.default", SUBTASKS);
    if let Some(directory) = directory {
        env.set("execution.checkpointing.dir", directory.display());
        env.set("execution.checkpointing.interval", "1 h");
    }
    env
}

/// Sums for each of `keys` keys, which it visits in a scattered order.
fn start(keys: u64, directory: Option<&Path>, silences: &Silences) -> Result<Job> {
    let env = environment(directory);
    let numbers = env.source(Generator::endless(move |n| scattered(n, keys)));
    observe(numbers.key_by(|key| *key).sum(|key| *key), silences);
    Ok(env.start("pauses")?)
}

fn observe<T: Data>(rows: DataStream<T>, silences: &Silences) {
    let silences = silences.clone();
    rows.map_with(
        |subtask: &Subtask| Ok((subtask.index, 0u8)),
        move |(subtask, seen), row| {
            // Reading the clock for every record would slow the job down.
            *seen = seen.wrapping_add(1);
            if *seen == 0 {
                let Silence { last, longest } = &mut *silences[*subtask].lock();
                let quiet = last.replace(Instant::now()).map(|last| last.elapsed());
                *longest = quiet.unwrap_or_default().max(*longest);
            }
            Ok(row)
        },
    )
    .name("observer")
    .for_each(drop);
}

fn run_on(job: &Job, records: u64) -> Result<()> {
    let goal = job.report().records_written() + records;
    while job.report().records_written() < goal {
        ensure!(!job.has_ended(), "the job has ended");
        thread::sleep(Duration::from_millis(2));
    }
    Ok(())
}

/// The longest silence of any subtask around `action`.
fn pause(job: &Job, silences: &Silences, action: impl FnOnce() -> Result<()>) -> Result<Duration> {
    silences.iter().for_each(|silence| silence.lock().longest = Duration::ZERO);
    action()?;
    run_on(job, 500_000)?;
    Ok(silences.iter().map(|silence| silence.lock().longest).max().unwrap_or_default())
}

pub fn checkpoints(keys: u64) -> Result<Value> {
    let (directory, silences) = (tempfile::tempdir()?, Silences::default());
    let job = start(keys, Some(directory.path()), &silences)?;
    // Long enough for the slower source to have made its half of the keys.
    run_on(&job, 3 * keys)?;
    let state_mb = usage::resident_mb()?;
    let (mut longest, began) = (Duration::ZERO, Instant::now());
    for _ in 0..3 {
        longest = longest.max(pause(&job, &silences, || Ok(job.checkpoint().map(drop)?))?);
    }
    let took = began.elapsed() / 3;
    job.stop()?;
    let peak_mb = usage::peak_mb();

    let began = Instant::now();
    let job = start(keys, Some(directory.path()), &silences)?;
    run_on(&job, 1)?;
    Ok(json!({
        "pause_ms": millis(longest),
        "checkpoint_ms": millis(took),
        "restore_ms": millis(began.elapsed()),
        "state_mb": state_mb,
        "peak_mb": peak_mb,
        "peak_with_restore_mb": usage::peak_mb(),
    }))
}

/// Spilling pauses a job too, so the longest pause away from checkpoints is given for comparison.
pub fn while_spilling(keys: u64, settings: &Settings) -> Result<Value> {
    const CHECKPOINTS: u32 = 5;
    let (directory, silences) = (tempfile::tempdir()?, Silences::default());
    let env = environment(Some(directory.path()));
    settings.apply(&env)?;
    // There is a `Silence` for each of this many subtasks.
    env.set("parallelism.default", SUBTASKS);
    let record = move |id| -> Order { Order { user: scattered(id, keys), ..order(id) } };
    observe(profiles::counts(env.source(Generator::endless(record))), &silences);
    let job = env.start("pauses")?;
    run_on(&job, keys)?;
    let (mut at_checkpoints, mut between, mut took) =
        (Duration::ZERO, Duration::ZERO, Duration::ZERO);
    for _ in 0..CHECKPOINTS {
        between = between.max(pause(&job, &silences, || run_on(&job, keys / 10))?);
        let checkpoint = || {
            let began = Instant::now();
            job.checkpoint()?;
            took += began.elapsed();
            Ok(())
        };
        at_checkpoints = at_checkpoints.max(pause(&job, &silences, checkpoint)?);
    }
    job.cancel();
    job.wait()?;
    Ok(json!({
        "pause_ms": millis(at_checkpoints),
        "pause_between_ms": millis(between),
        "checkpoint_ms": millis(took / CHECKPOINTS),
        "peak_mb": usage::peak_mb(),
    }))
}

pub fn replans(keys: u64) -> Result<Value> {
    let silences = Silences::default();
    let job = start(keys, None, &silences)?;
    run_on(&job, 3 * keys)?;
    let mut longest = Duration::ZERO;
    for chaining in ["start-new-chain", "default", "disabled", "default"] {
        let settings = [("chainring.operator.observer.chaining", chaining)];
        longest = longest.max(pause(&job, &silences, || Ok(job.replan(settings).map(drop)?))?);
    }
    Ok(json!({"pause_ms": millis(longest)}))
}
