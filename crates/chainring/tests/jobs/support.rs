//! What the tests of whole jobs share.

use std::hash::{Hash, Hasher};
use std::path::Path;
use std::time::{Duration, Instant};

use chainring::testing::Harness;
use chainring::time::Watermarks;
use chainring::{Env, KeyedStream};
use serde::{Deserialize, Serialize};

/// An environment with these `key=value` settings.
pub fn env_with(settings: &[&str]) -> Env {
    let env = Env::new();
    for setting in settings {
        let (key, value) = setting.split_once('=').expect("a setting is key=value");
        env.set(key, value);
    }
    env
}

/// Waits for a condition. The limit only keeps a broken test from hanging.
#[track_caller]
pub fn eventually(what: &str, mut condition: impl FnMut() -> bool) {
    let began = Instant::now();
    while !condition() {
        assert!(began.elapsed() < Duration::from_secs(120), "it never happened that {what}");
        std::thread::sleep(Duration::from_millis(2));
    }
}

pub fn sorted<T: Ord>(records: impl IntoIterator<Item = T>) -> Vec<T> {
    let mut records: Vec<T> = records.into_iter().collect();
    records.sort();
    records
}

/// An environment that checkpoints into `directory` when it is asked to, and at its end.
pub fn env_in(directory: impl AsRef<Path>, settings: &[&str]) -> Env {
    let env = env_with(&[&["execution.checkpointing.interval=1h"], settings].concat());
    env.set("execution.checkpointing.dir", directory.as_ref().display());
    env
}

/// An address whose case does not matter.
#[derive(Clone, Eq, Serialize, Deserialize)]
pub struct Email(pub String);

impl PartialEq for Email {
    fn eq(&self, other: &Self) -> bool {
        self.0.eq_ignore_ascii_case(&other.0)
    }
}

impl Hash for Email {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        self.0.to_ascii_lowercase().hash(hasher);
    }
}

/// Settings under which every job must give the same results, each with whether to restore after
/// every step: as it is, restored and rescaled, and with all state on disk.
pub const CONDITIONS: [(&[&str], bool); 4] = [
    (&[], false),
    (&["parallelism.default=3", "pipeline.operator-chaining.enabled=false"], true),
    (&["chainring.memory.budget=1k", "chainring.batch-size=2"], false),
    (&["chainring.memory.budget=1k", "parallelism.default=2"], true),
];

/// Runs a test under each of the [`CONDITIONS`]. It starts its job with the function that it gets.
pub fn in_all_conditions(test: impl Fn(Env, &dyn Fn(Env) -> Harness)) {
    for (settings, restores) in CONDITIONS {
        println!("with {settings:?}");
        test(env_with(settings), &|env| {
            let job = Harness::new(env).unwrap();
            if restores { job.restore_after_every_step() } else { job }
        });
    }
}

/// Why a job is refused, or fails.
pub fn failure_of(declare: impl FnOnce(&Env)) -> String {
    let env = Env::new();
    declare(&env);
    env.execute("failing").unwrap_err().to_string()
}

/// These records, each with itself as its event time, under one key.
pub fn at_times(env: &Env, times: impl IntoIterator<Item = i64>) -> KeyedStream<(), i64> {
    let watermarks = Watermarks::bounded(Duration::MAX);
    env.items(times).assign_event_time(|time| *time, watermarks).key_by(|_| ())
}
