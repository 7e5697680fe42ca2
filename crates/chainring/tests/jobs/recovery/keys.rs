//! Keys whose `Eq` disagrees with how they are written.

use std::path::PathBuf;

use chainring::prelude::*;
use serde::{Deserialize, Serialize};
use tempfile::tempdir;

use super::numbers::Numbers;
use super::*;
use crate::support::Email;

fn counts<K: Key>(parallelism: usize, keys: Vec<K>) -> chainring::Result<Vec<u64>> {
    let env = env_with(&["restart-strategy.type=exponential-delay"]);
    env.parallelism(parallelism);
    let counts = env.items(keys).key_by(K::clone).count().map(|(_, count)| count).collect();
    env.execute("test").map(|_| sorted(counts))
}

#[test]
fn spellings_of_one_key_share_their_state_or_the_job_is_refused() {
    let emails = |texts: &[&str]| texts.iter().map(|it| Email(it.to_string())).collect();
    assert_eq!(counts(1, emails(&["ann@x", "Ann@x", "ANN@x"])).unwrap(), [1, 2, 3]);
    // The other spelling may come in a later run, or to another process.
    assert_says(counts(4, emails(&["ann@x"])).unwrap_err(), &["\"ANN@X\"", "`Eq` of `Email`"]);

    let paths = |texts: [&str; 2]| texts.map(PathBuf::from).to_vec();
    assert_eq!(counts(4, paths(["a/b", "a/b"])).unwrap(), [1, 2]);
    assert_says(counts(4, paths(["a/b", "a//b"])).unwrap_err(), &["\"a//b\"", "`PathBuf`"]);
}

#[test]
fn a_replan_that_would_split_the_spellings_is_turned_down() {
    let env = Env::new();
    let emails = env.source(Numbers::pausing_at(2)).map(|n| Email(["a", "A"][n as usize].into()));
    let counts = emails.key_by(Email::clone).count().map(|(_, count)| count).collect();
    let job = start_and_read(env, 2);
    assert_says(job.replan([("parallelism.default", 2)]).unwrap_err(), &["`Eq` of `Email`"]);
    job.drain().unwrap();
    assert_eq!(counts.into_vec(), [1, 2]);
}

#[test]
fn keys_that_differ_and_are_written_alike_are_kept_out_of_snapshots() {
    #[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
    struct Shard(u64, #[serde(skip)] u64);
    let (env, savepoints) = (Env::new(), tempdir().unwrap());
    let keyed = env.source(Numbers::pausing_at(4)).key_by(|n| Shard(0, n % 2));
    let counts = keyed.count().map(|(_, count)| count).collect();
    let job = start_and_read(env, 4);
    assert_says(job.savepoint(&savepoints).unwrap_err(), &["comes back unequal", "`Shard`"]);
    job.drain().unwrap();
    assert_eq!(sorted(counts), [1, 1, 2, 2]);
}
