//! Checkpoints write what has changed, and a restore reads what it needs.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use chainring::prelude::*;
use chainring::{Input, Job, Results};
use serde::{Deserialize, Deserializer, Serialize};

use super::{Disk, files_in, mix};
use crate::support::{eventually, sorted};

const KEYS: u64 = 10_000;

/// A job whose input is a key, and a number to `change` its state with. It emits what that gives.
pub struct Running {
    pub job: Job,
    pub input: Input<(u64, u64)>,
    results: Results<u64>,
    sent: u64,
    taken: u64,
}

impl Running {
    pub fn start<S: Data + Default>(env: Env, change: fn(&mut S, u64) -> u64) -> Self {
        let (input, records) = env.channel::<(u64, u64)>(1024);
        let changed = records.key_by(|(key, _)| *key).process(
            move |(_, n), state: &mut ValueState<S>, context| {
                context.emit(change(state.or_default(), n));
                Ok(())
            },
        );
        let results = changed.uid("state").collect();
        Self { job: env.start("test").unwrap(), input, results, sent: 0, taken: 0 }
    }

    /// Sends records and takes a checkpoint that covers them. Gives their results.
    pub fn send(&mut self, records: impl IntoIterator<Item = (u64, u64)>) -> Vec<u64> {
        for record in records {
            self.input.send(record).unwrap();
            self.sent += 1;
        }
        eventually("all is read", || {
            self.job.has_ended() || self.job.report().records_written() >= self.sent
        });
        self.job.checkpoint().unwrap();
        let mut results = Vec::new();
        eventually("all is committed", || {
            results.extend(self.results.ready());
            self.sent == results.len() as u64 + self.taken
        });
        self.taken = self.sent;
        results
    }

    fn refusal(self) -> String {
        drop(self.input);
        self.job.wait().unwrap_err().to_string()
    }

    pub fn stop(self) {
        self.job.stop().unwrap();
        self.job.wait().unwrap();
    }
}

/// The bytes of the files that `work` adds to the checkpoint directory.
fn written(disk: &Disk, work: impl FnOnce()) -> u64 {
    let before = BTreeMap::from_iter(files_in(&disk.path("checkpoints")));
    work();
    files_in(&disk.path("checkpoints"))
        .iter()
        .filter(|it| !before.contains_key(&it.0))
        .map(|it| it.1)
        .sum()
}

/// Sets the state unless `n` is 0, and gives what it was.
pub fn swap(state: &mut [u64; 12], n: u64) -> u64 {
    let before = state[0];
    if n > 0 {
        *state = [n; 12];
    }
    before
}

#[test]
fn a_checkpoint_writes_the_keys_that_have_changed_also_after_a_rescale() {
    for budget in ["1g", "512k"] {
        let disk = Disk::new();
        let mut running = Running::start(disk.checkpointing_env(budget), swap);
        let all = written(&disk, || drop(running.send((0..KEYS).map(|key| (key, mix(key))))));
        let change = |running: &mut Running, round: u64| {
            written(&disk, || {
                drop(running.send((0..KEYS / 100).map(|n| (n * 100 + round, !mix(n)))))
            })
        };
        let changes: u64 = (0..20).map(|round| change(&mut running, round)).sum();
        assert!(changes / 20 < all / 20, "{budget}: {changes} in 20, of {all}");
        running.stop();

        let env = disk.checkpointing_env(budget);
        env.set("parallelism.default", 3);
        let mut running = Running::start(env, swap);
        assert!(change(&mut running, 20) < all / 2, "{budget}");
        let mut found = Vec::new();
        let reading = written(&disk, || found = running.send((0..KEYS).map(|key| (key, 0))));
        assert!(reading < all / 2, "{budget}: {reading} of {all} for reading alone");
        let expected =
            (0..KEYS).map(|key| if key % 100 <= 20 { !mix(key / 100) } else { mix(key) });
        assert_eq!(sorted(found), sorted(expected));
        assert!(disk.bytes_in("checkpoints") < 2 * all);
    }
}

#[test]
fn a_checkpoint_writes_the_pages_that_have_changed() {
    let disk = Disk::new();
    let insert = |map: &mut MapState<u64, u64>, n| map.insert(n, mix(n)).unwrap_or(0);
    let mut running = Running::start(disk.checkpointing_env("1g"), insert);
    let all = written(&disk, || drop(running.send((0..100_000).map(|n| (0, 2 * n)))));
    let one = written(&disk, || drop(running.send([(0, 7)])));
    assert!(one < all / 50, "{one} of {all}");
    running.stop();
    let mut running = Running::start(disk.checkpointing_env("256k"), insert);
    assert_eq!(running.send([(0, 7), (0, 9), (0, 99_998)]), [mix(7), 0, mix(99_998)]);
}

#[test]
fn a_restore_reads_only_the_keys_that_get_records() {
    static READ: AtomicU64 = AtomicU64::new(0);
    #[derive(Clone, Default, Serialize, Deserialize)]
    struct Counted(#[serde(deserialize_with = "counted")] u64);
    fn counted<'de, D: Deserializer<'de>>(from: D) -> Result<u64, D::Error> {
        READ.fetch_add(1, Relaxed);
        u64::deserialize(from)
    }
    let (disk, swap) = (Disk::new(), |it: &mut Counted, n| std::mem::replace(&mut it.0, n));
    let mut running = Running::start(disk.checkpointing_env("512k"), swap);
    running.send((0..KEYS).map(|key| (key, mix(key))));
    running.stop();
    READ.store(0, Relaxed);
    let mut running = Running::start(disk.checkpointing_env("512k"), swap);
    assert_eq!(running.send([(77, 0)]), [mix(77)]);
    assert!(READ.load(Relaxed) < 100, "{READ:?}");
}

#[test]
fn a_type_that_one_key_on_disk_no_longer_fits_is_refused_at_the_start() {
    #[derive(Clone, Default, Serialize, Deserialize)]
    struct Amount<N> {
        cents: N,
    }
    #[derive(Clone, Default, Serialize, Deserialize)]
    struct Renamed {
        #[serde(default)]
        pence: u64,
    }
    let disk = Disk::new();
    let env = || disk.checkpointing_env("512k");
    let mut running =
        Running::start(env(), |it: &mut Amount<u64>, n| std::mem::replace(&mut it.cents, n));
    running.send((0..KEYS).map(|key| (key, if key == 4321 { 1 << 40 } else { key })));
    running.stop();

    assert!(
        Running::start(env(), |_: &mut Amount<u32>, n| n)
            .refusal()
            .contains("cents`: invalid value")
    );
    assert!(
        Running::start(env(), |_: &mut Renamed, n| n).refusal().contains("no longer has: cents")
    );
    let mut running = Running::start(env(), |it: &mut Amount<i64>, _| it.cents as u64);
    let unchanged = written(&disk, || assert_eq!(running.send([(4321, 0)]), [1 << 40]));
    assert!(unchanged < disk.bytes_in("checkpoints") / 2, "rows that fit are not written again");
}

#[test]
fn a_large_value_follows_its_type() {
    #[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
    #[serde(transparent)]
    struct Falling(std::cmp::Reverse<u64>);
    let disk = Disk::new();
    let env = || disk.checkpointing_env("256k");
    let mut running =
        Running::start(env(), |map: &mut MapState<u64, u64>, n| map.insert(n, n).unwrap_or(0));
    running.send((0..20_000).map(|n| (0, n)));
    running.stop();

    let refused = Running::start(env(), |_: &mut MapState<u64, u8>, n| n).refusal();
    assert!(refused.contains("expected u8"), "{refused}");
    let get = |map: &mut MapState<Falling, u32>, n| {
        map.get(&Falling(std::cmp::Reverse(n))).unwrap().into()
    };
    let mut running = Running::start(env(), get);
    assert_eq!(running.send([(0, 3), (0, 19_000)]), [3, 19_000]);
    running.stop();
    let mut running = Running::start(env(), |map: &mut BTreeMap<u64, u64>, _| map.values().sum());
    assert_eq!(running.send([(0, 0)]), [(0..20_000).sum::<u64>()]);
}
