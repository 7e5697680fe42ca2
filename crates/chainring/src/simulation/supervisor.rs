//! Plays whoever is on call: starts one process after another, and makes requests of each.

use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use chainring_checkpoint::Kind;
use chainring_local::{Answer, Error, Goal, Outcome, Stepper};
use crossbeam_channel::Receiver;

use super::job::{self, Shape};
use super::scheduler::{Scheduler, adapter};
use super::storage::FaultyStorage;
use super::world::{INJECTED, World};
use crate::Env;
use crate::time::{millis, seconds};

/// A job that has not ended this long after the weather has calmed is stuck.
const PATIENCE: Duration = Duration::from_secs(60);

/// In the message of a snapshot that has timed out.
const TIMED_OUT: &str = "took longer than";

#[derive(Clone, Copy, Debug, PartialEq)]
enum Checkpoints {
    Durable,
    InMemory,
    Off,
}

/// What a process starts from.
#[derive(Default)]
struct Start {
    storage: Arc<FaultyStorage>,
    savepoint: Option<usize>,
}

enum Exit {
    Ended,
    StoppedWithSavepoint,
    /// By a crash, a failure or a plain stop.
    Interrupted,
}

/// Runs the seed's job until it has ended for good.
pub fn run(seed: u64, world: &Rc<World>) -> Result<Shape, String> {
    use Checkpoints::{Durable, InMemory, Off};
    world.enter();
    let checkpoints = match world.is_calm() {
        true => Off,
        false => world.weather.pick("mode", &[Durable, Durable, Durable, Durable, InMemory, Off]),
    };
    let mut start = Start::default();
    loop {
        let env = Env::new();
        let shape = job::build(&env, seed);
        configure(&env, world, checkpoints, &start, &shape);
        let planned = env.into_planned("simulated").map_err(|error| error.to_string())?;
        let job = Stepper::on_storage(
            planned,
            start.storage.clone(),
            world.clock.clone(),
            adapter(world),
        );
        let process = Rc::new(Scheduler::new(job.map_err(|error| error.to_string())?, world));
        world.process.replace(Some(process.clone()));
        let exit = attend(&process, world, &shape);
        world.process.take();
        drop(process);
        world.has_crashed.set(false);

        let savepoints = world.savepoints.borrow();
        start = match exit? {
            Exit::Ended => return Ok(shape),
            _ if checkpoints == Durable && !world.chance(0.2) => start,
            Exit::StoppedWithSavepoint => {
                Start { savepoint: Some(savepoints.len() - 1), ..Start::default() }
            }
            // Goes back to a savepoint or the beginning, and takes the output back to then.
            Exit::Interrupted => {
                // Without checkpoints sinks commit as they like, unless the job stands still.
                let savepoint = savepoints.iter().rposition(|it| {
                    checkpoints != Off || it.snapshot.metadata().header.kind == Kind::Stop
                });
                let committed = savepoint.map(|index| savepoints[index].committed.clone());
                world.database.borrow_mut().committed = committed.unwrap_or_default();
                Start { savepoint, ..Start::default() }
            }
        };
    }
}

fn configure(env: &Env, world: &World, checkpoints: Checkpoints, start: &Start, shape: &Shape) {
    let mut settings = if world.is_calm() { Vec::new() } else { layout(world, shape) };
    let mut set = |key: &str, choices: &[&str]| {
        settings.push((key.to_owned(), world.weather.pick(key, choices).to_owned()));
    };
    set("task.cancellation.timeout", &["0"]);
    set("chainring.checkpointing.overtake-after", &["0", "0", "30ms", "400ms", "400ms", "-1"]);
    set("execution.checkpointing.timeout", &["10min", "10min", "1500ms"]);
    set("execution.checkpointing.tolerable-failed-checkpoints", &["0", "3"]);
    if checkpoints != Checkpoints::Off {
        set("execution.checkpointing.interval", &["100ms", "400ms", "2s"]);
        set("restart-strategy.exponential-delay.initial-backoff", &["100ms"]);
        set("restart-strategy.exponential-delay.max-backoff", &["1s"]);
    }
    if checkpoints == Checkpoints::Durable {
        set("execution.checkpointing.dir", &["simulated"]);
    }
    if let Some(savepoint) = start.savepoint {
        set("execution.state-recovery.path", &[&savepoint.to_string()]);
    }
    let what = if start.savepoint.is_some() { "start from a savepoint" } else { "start" };
    world.note(what, format_args!("{settings:?}"));
    settings.iter().for_each(|(key, value)| _ = env.set(key, value));
}

/// Settings that must not bear on the output.
fn layout(world: &World, shape: &Shape) -> Vec<(String, String)> {
    let operator = &shape.operators[world.below(shape.operators.len() as u64) as usize];
    let choices: [(&str, &[&str]); 5] = [
        ("parallelism.default", &["1", "1", "2", "2", "3", "4"]),
        ("pipeline.operator-chaining", &["true", "true", "false"]),
        (&format!("chainring.operator.{operator}.chaining"), &["default", "start-new-chain"]),
        ("chainring.exchange.batches", &["1", "16"]),
        ("execution.buffer-timeout", &["0", "100ms"]),
    ];
    choices.map(|(key, values)| (key.to_owned(), world.choose(values).to_owned())).into()
}

/// Gives a process turns, and makes requests of it, until it exits.
fn attend(process: &Scheduler, world: &World, shape: &Shape) -> Result<Exit, String> {
    let mean_pause = world.weather.pick("requests", &[300, 1_500, 10_000]);
    let mut next_request = world.now() + millis(world.below(2 * mean_pause));
    // It has no answer unless it is refused.
    let mut ending: Option<(Goal, Receiver<Result<Answer, Error>>)> = None;
    let result = loop {
        match process.job.take_result() {
            _ if world.has_crashed.get() => break None,
            Some(result) => break Some(result),
            None if world.now() > world.calm_at() + PATIENCE => {
                return Err(format!(
                    "the job does not end; failures: {:?}",
                    process.job.failures()
                ));
            }
            None => {}
        }
        if world.now() >= next_request {
            next_request = world.now() + millis(world.below(2 * mean_pause)).min(seconds(5));
            ending.take_if(|(_, refusal)| refusal.try_recv().is_ok());
            if let Some(goal) = request(world, shape).filter(|_| ending.is_none()) {
                let answer = process.job.request(note(world, goal.clone()));
                ending = matches!(goal, Goal::Stop(_) | Goal::Drain(_)).then_some((goal, answer));
            }
        }
        if !process.turn(world) && !world.has_crashed.get() {
            let next = process.next_due(world).map_or(next_request, |due| due.min(next_request));
            world.pass(next.saturating_sub(world.now()));
        }
    };

    if process.job.totals().operators.values().any(|it| it.late_records > 0) {
        return Err("a record in order was late".to_owned());
    }
    for failure in process.job.failures() {
        if failure.contains(TIMED_OUT) {
            world.note("timeout", "");
        } else if !failure.contains(INJECTED) {
            return Err(format!("the job has failed by itself: {failure}"));
        }
    }
    world.note("exit", format_args!("{:?}", result.as_ref().map(|it| it.as_ref().map_err(drop))));
    Ok(match (result, ending) {
        (Some(Ok(Outcome::Stopped)), Some((Goal::Stop(Some(_)), _))) => Exit::StoppedWithSavepoint,
        (Some(Ok(Outcome::Stopped) | Err(_)) | None, _) => Exit::Interrupted,
        (Some(Ok(_)), _) => Exit::Ended,
    })
}

/// An endless job is drained once it has committed all its input, which it must do unasked.
fn request(world: &World, shape: &Shape) -> Option<Goal> {
    let has_all = |(sink, records): (usize, &u64)| {
        world.database.borrow().rows(sink).len() as u64 >= *records
    };
    if shape.endless.as_ref().is_some_and(|sources| sources.iter().enumerate().all(has_all)) {
        return Some(Goal::Drain(world.chance(0.3).then(Default::default)));
    }
    (!world.is_calm()).then(|| match world.below(8) {
        0 => Goal::Checkpoint,
        1 => Goal::Savepoint(Default::default()),
        2 => Goal::Stop(None),
        3 | 4 => Goal::Stop(Some(Default::default())),
        _ => Goal::Replan(layout(world, shape)),
    })
}

fn note(world: &World, goal: Goal) -> Goal {
    let what = match goal {
        Goal::Checkpoint => "checkpoint on request",
        Goal::Savepoint(_) => "savepoint",
        Goal::Stop(_) => "stop",
        Goal::Drain(_) => "drain",
        Goal::Replan(_) => "re-plan",
    };
    world.note(what, format_args!("{goal:?}"));
    goal
}
