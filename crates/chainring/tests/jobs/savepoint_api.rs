//! Savepoints that are read, edited and made outside a job.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use chainring::prelude::*;
use chainring::savepoint::{Entry, Function, Savepoint};
use tempfile::tempdir;

use crate::support::{env_with, sorted};

type Totals = chainring::Results<(u32, u64)>;

/// Each record's key with its total, and each key's total again at its timer. Beside it is a window.
fn declare<N>(env: &Env) -> (chainring::Input<(u32, u32)>, [Totals; 2])
where
    N: Data + Default + Copy + std::ops::AddAssign + From<u32> + Into<u64>,
{
    let (input, stream) = env.channel::<(u32, u32)>(4096);
    let totals = stream.clone().key_by(|it| it.0).process_with_timers(
        |(key, amount), total: &mut ValueState<N>, context| {
            *total.or_default() += amount.into();
            context.emit((key, (*total.or_default()).into()));
            context.set_timer(Timer::Event(100));
            Ok(())
        },
        |_, total, context| {
            context.emit((*context.key(), total.take().map_or(0, N::into)));
            Ok(())
        },
    );
    let counts =
        stream.key_by(|it| it.0 % 2).window(Tumbling::new(seconds(1))).count().uid("counts");
    (input, [totals.uid("totals").collect(), counts.map(|it| (it.key, it.value)).collect()])
}

/// A savepoint in which the keys up to 3000 have themselves as their totals.
fn taken(directory: &Path) -> PathBuf {
    let env = env_with(&["parallelism.default=3", "chainring.memory.budget=64k"]);
    let (input, [totals, _counts]) = declare::<u32>(&env);
    let job = env.start("totals").unwrap();
    (0..3000).for_each(|key| input.send_at((key, key), 0).unwrap());
    assert_eq!(totals.take(3000).count(), 3000);
    job.control().savepoint(directory).unwrap()
}

fn restored(path: &Path) -> Env {
    env_with(&[
        "parallelism.default=2",
        &format!("execution.state-recovery.path={}", path.display()),
    ])
}

#[test]
fn a_savepoint_is_read_and_edited_and_keeps_all_else() {
    let directory = tempdir().unwrap();
    let mut savepoint = Savepoint::open(taken(directory.path())).unwrap().memory_budget(64 << 10);
    let entries = savepoint.read::<u32, u32>("totals").unwrap().map(Result::unwrap);
    let entries = entries.inspect(|it| assert_eq!(it.timers, [Timer::Event(100)]));
    assert!(
        sorted(entries.map(|it| (it.key, it.value)))
            == Vec::from_iter((0..3000).map(|key| (key, Some(key))))
    );

    let widen = |entry: Entry<u32, u32>| {
        (!entry.key.is_multiple_of(3)).then(|| entry.map(|total| u64::from(total) << 32))
    };
    savepoint.edit("totals", widen).unwrap();
    let env = restored(&savepoint.write(directory.path()).unwrap());
    let (input, [totals, counts]) = declare::<u64>(&env);
    drop(input);
    env.execute("totals").unwrap();
    let expected = (0..3000).filter(|key| key % 3 > 0).map(|key| (key, u64::from(key) << 32));
    assert!(sorted(totals) == Vec::from_iter(expected));
    assert_eq!(sorted(counts), [(0, 1500), (1, 1500)]);
}

#[test]
fn a_job_starts_with_history_from_a_file_that_is_larger_than_memory() {
    let directory = tempdir().unwrap();
    let (file, mut expected) =
        (directory.path().join("history.jsonl"), BTreeMap::<u32, u64>::new());
    let records = (0..30_000).map(|n| (if n % 3 == 0 { 0 } else { n % 5000 }, n));
    records.clone().for_each(|(key, n)| *expected.entry(key).or_default() += u64::from(n));
    std::fs::write(&file, records.map(|(key, n)| format!("[{key},{n}]\n")).collect::<String>())
        .unwrap();

    let mut history = Savepoint::new().memory_budget(64 << 10);
    let add = |(_, n): (u32, u32), entry: &mut Entry<u32, ListState<u32>>| {
        entry.value.get_or_insert_default().push(n);
        entry.timers = vec![Timer::Event(7)];
    };
    history.add_from("lists", Function::Process, JsonLines::new(file), |it| it.0, add).unwrap();
    // Pages go through a second savepoint too.
    let mut history =
        Savepoint::open(history.write(directory.path()).unwrap()).unwrap().memory_budget(64 << 10);
    history.edit("lists", |entry: Entry<u32, ListState<u32>>| [entry]).unwrap();

    let env = restored(&history.write(directory.path()).unwrap());
    let sums = env.items::<u32>([]).key_by(|key| *key).process_with_timers(
        |_, _, _| Ok(()),
        |_, list: &mut ValueState<ListState<u32>>, context| {
            context.emit((*context.key(), list.or_default().iter().map(u64::from).sum()));
            Ok(())
        },
    );
    let sums = sums.name("lists").collect();
    env.execute("history").unwrap();
    assert!(BTreeMap::from_iter(sums) == expected);
}

#[test]
fn a_new_entry_has_its_whole_time_to_live_before_it() {
    let (directory, mut history) = (tempdir().unwrap(), Savepoint::new());
    for name in ["by-clock", "by-events"] {
        history.add(name, Function::Count, [(0u8, 41u64)]).unwrap();
    }
    let env = restored(&history.write(directory.path()).unwrap());
    let keyed = env
        .items([0u8])
        .assign_event_time(|_| 1_000_000_i64, Watermarks::ascending())
        .key_by(|it| *it);
    let by_clock = keyed.clone().state_ttl(hours(1)).count().uid("by-clock");
    let counts = keyed
        .state_ttl_in_event_time(seconds(1))
        .count()
        .uid("by-events")
        .union(by_clock)
        .collect();
    env.execute("history").unwrap();
    assert_eq!(counts.into_vec(), [(0, 42); 2]);
}

#[test]
fn broadcast_state_is_read_and_replaced() {
    let (directory, mut history) = (tempdir().unwrap(), Savepoint::new());
    history.add("limits", Function::ProcessWithBroadcast, [(1u8, 5u8)]).unwrap();
    history.set_broadcast("limits", &7u8).unwrap();
    let path = history.write(directory.path()).unwrap();
    assert_eq!(Savepoint::open(&path).unwrap().broadcast("limits").unwrap(), Some(7u8));
    let env = restored(&path);
    let both = env
        .items([1u8])
        .key_by(|it| *it)
        .with_broadcast(env.items([]), |limit: &mut u8, new| *limit = new);
    let seen = both.process(|_, limit, own: &mut ValueState<u8>, context| {
        context.emit((*limit, own.take()));
        Ok(())
    });
    let seen = seen.uid("limits").collect();
    env.execute("history").unwrap();
    assert_eq!(seen.into_vec(), [(7, Some(5))]);
}

#[test]
fn what_cannot_be_right_is_refused_by_name() {
    let directory = tempdir().unwrap();
    let mut savepoint = Savepoint::open(taken(directory.path())).unwrap();
    let mut with_timer = Entry::new(1u8, 1u64);
    with_timer.timers.push(Timer::Event(0));
    let same_key = |it: Entry<u32, u32>| [Entry::new(0u32, it.key)];
    let cases = [
        ("no operator `total`", savepoint.read::<u32, u32>("total").map(drop)),
        ("type of its key has changed", savepoint.read::<String, u32>("totals").map(drop)),
        ("does not load", savepoint.read::<u32, String>("totals").map(drop)),
        ("only be kept or removed", savepoint.read::<u32, u64>("counts").map(drop)),
        ("no broadcast state", savepoint.set_broadcast("counts", &0)),
        ("the key 0 comes twice", savepoint.edit("totals", same_key)),
        ("has state already", savepoint.add("totals", Function::Count, [(1u8, 1u64)])),
        ("only a process function has timers", savepoint.add("new", Function::Count, [with_timer])),
    ];
    for (expected, outcome) in cases {
        let message = outcome.unwrap_err().to_string();
        assert!(message.contains(expected), "{message}");
    }
    assert_eq!(savepoint.read::<u32, u32>("totals").unwrap().count(), 3000);
    savepoint.remove("counts").unwrap();
    assert!(!savepoint.operators().contains(&"counts"));
}
