//! What the engine does for a sink of the user's own that has a key, or asks for a checkpoint.

use std::sync::{Arc, Mutex};

use chainring::prelude::*;
use chainring::sink::{PartitionKey, Prepared, Sink, SinkWriter};
use tempfile::tempdir;

use crate::support::{env_in, eventually};

const KEYS: u32 = 16;

/// Notes each number with its subtask when it is committed. Its key is the number modulo `KEYS`.
#[derive(Clone, Default)]
struct Ledger(Arc<Mutex<Vec<(usize, u32)>>>);

struct Entries {
    ledger: Ledger,
    subtask: Subtask,
    open: Vec<u32>,
}

impl Sink<u32> for Ledger {
    type Writer = Entries;

    fn writer(&self, subtask: &Subtask) -> Fallible<Entries> {
        Ok(Entries { ledger: self.clone(), subtask: subtask.clone(), open: Vec::new() })
    }

    fn partition_key(&self) -> Option<PartitionKey<u32>> {
        Some(PartitionKey::new(|number| number % KEYS))
    }
}

impl SinkWriter<u32> for Entries {
    type Commit = Vec<u32>;

    fn write(&mut self, number: u32, _: Option<i64>) -> Fallible {
        self.open.push(number);
        Ok(())
    }

    /// It asks even when it has nothing to commit, which must not keep the job from ending.
    fn prepare(&mut self, prepared: &mut Prepared<Vec<u32>>) -> Fallible {
        if prepared.is_last() {
            self.subtask.request_checkpoint();
        }
        prepared.ready(std::mem::take(&mut self.open));
        Ok(())
    }

    /// A commit that comes again is noted again.
    fn commit(&mut self, numbers: Vec<u32>) -> Fallible {
        self.ledger.0.lock().unwrap().extend(numbers.iter().map(|it| (self.subtask.index, *it)));
        Ok(())
    }
}

#[test]
fn after_a_replan_widens_the_job_each_key_reaches_one_subtask_of_the_sink_in_order() {
    let (env, ledger) = (Env::new(), Ledger::default());
    let (input, numbers) = env.channel(64);
    numbers.map(|number: u32| number).sink(ledger.clone());
    let job = env.start("keyed sink").unwrap();
    job.replan([("parallelism.default", 4)]).unwrap();
    (0..2000).for_each(|number| input.send(number).unwrap());
    drop(input);
    job.wait().unwrap();

    let entries = ledger.0.lock().unwrap();
    for key in 0..KEYS {
        let of_key = Vec::from_iter(entries.iter().filter(|(_, number)| number % KEYS == key));
        assert!(of_key.iter().map(|it| it.1).eq((key..2000).step_by(KEYS as usize)), "key {key}");
        assert!(of_key.iter().all(|it| it.0 == of_key[0].0), "key {key}");
    }
    assert!(entries.iter().any(|(subtask, _)| *subtask > 0));
}

#[test]
fn a_sink_that_asks_for_one_more_checkpoint_at_a_stop_has_nothing_to_commit_at_the_restore() {
    let (directory, ledger) = (tempdir().unwrap(), Ledger::default());
    for number in [1, 2] {
        let env = env_in(directory.path(), &["parallelism.default=2"]);
        let (input, numbers) = env.channel(1);
        numbers.sink(ledger.clone());
        let job = env.start("twice").unwrap();
        input.send(number).unwrap();
        eventually("the sink has it", || job.report().records_written() == 1);
        job.stop().unwrap();
        assert_eq!(job.wait().unwrap().checkpoints, 2);
    }
    assert_eq!(Vec::from_iter(ledger.0.lock().unwrap().iter().map(|it| it.1)), [1, 2]);
}
