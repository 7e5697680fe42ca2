//! What the tests of whole jobs share.

use std::hash::{Hash, Hasher};
use std::path::Path;
use std::time::{Duration, Instant};

use chainring::Env;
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
