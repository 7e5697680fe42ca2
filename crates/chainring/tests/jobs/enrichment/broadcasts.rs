//! Side inputs, and broadcast updates that emit and visit keys.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};

use chainring::SideInput;
use chainring::prelude::*;

use crate::support::{env_with, eventually, failure_of, in_all_conditions, sorted};

type Names = BTreeMap<u32, String>;

fn add_name(all: &mut Names, (id, name): (u32, String)) {
    all.insert(id, name);
}

fn names(file: &Path, text: &str) -> SideInput<Names> {
    std::fs::write(file, text).unwrap();
    SideInput::new(Csv::new(file), add_name)
}

#[test]
fn the_first_record_finds_all_of_a_side_input_which_is_read_once() {
    let (env, read) = (env_with(&["parallelism.default=3"]), Arc::new(AtomicU32::new(0)));
    let counted = read.clone();
    let squares =
        SideInput::new(Generator::new(5000, |n| n * n), move |all: &mut Vec<u64>, square| {
            counted.fetch_add(1, SeqCst);
            all.push(square);
        });
    let ids = env.items([4999, 3, 70]);
    let plain = ids.clone().rebalance().with_side_input(squares.clone()).process(
        |id: usize, all, context| {
            context.emit(all[id]);
            Ok(())
        },
    );
    let keyed = ids.key_by(|id| *id).with_side_input(squares).process(
        |id, all, _: &mut ValueState<()>, context| {
            context.emit(all[id]);
            Ok(())
        },
    );
    let found = plain.union(keyed).collect();
    env.execute("side").unwrap();
    assert_eq!(sorted(found), [9, 9, 4900, 4900, 24_990_001, 24_990_001]);
    assert_eq!(read.load(SeqCst), 5000);
}

#[test]
fn updates_go_on_from_what_was_preloaded_and_a_restore_does_not_load_it_again() {
    in_all_conditions(|env, start| {
        let directory = tempfile::tempdir().unwrap();
        let file = directory.path().join("names.csv");
        let ((ids, stream), (news, updates)) = (env.channel::<u32>(4), env.channel(4));
        let both = stream
            .with_broadcast(updates, add_name)
            .preload(names(&file, "id,name\n1,ann\n2,bo\n"));
        let found = both.process(|id, names, context| {
            context.emit(names[&id].clone());
            Ok(())
        });
        let (mut found, mut job) = (found.collect(), start(env));
        std::fs::remove_file(file).unwrap();
        ids.send(2).unwrap();
        job.step().unwrap();
        news.send((2, "cy".into())).unwrap();
        job.step().unwrap();
        [1, 2].into_iter().for_each(|id| ids.send(id).unwrap());
        job.step().unwrap();
        assert_eq!(sorted(found.ready()), ["ann", "bo", "cy"]);
    });
}

#[test]
fn a_side_input_that_is_faulty_or_endless_fails_the_job() {
    let directory = tempfile::tempdir().unwrap();
    let file = directory.path().join("names.csv");
    let run = |side| {
        failure_of(|env| {
            _ = env.items([1]).with_side_input(side).process::<u8>(|_: u8, _, _| Ok(())).print()
        })
    };
    let faulty = run(names(&file, "id,name\n1,ann\nx,bo\n"));
    assert!(faulty.contains("names.csv:3"), "{faulty}");
    let endless = run(SideInput::new(Csv::new(&file).follow(seconds(1)), add_name));
    assert!(endless.contains("must end"), "{endless}");
}

#[test]
fn an_update_emits_once_in_each_subtask() {
    let env = env_with(&["parallelism.default=3"]);
    let seen = env.items::<u8>([]).connect_broadcast(env.items([5, 6])).process(
        |_, _, _| Ok(()),
        |update: u8, sum: &mut u8, context| {
            *sum += update;
            context.emit((context.subtask().index, *sum));
            Ok(())
        },
    );
    let seen = seen.collect();
    env.execute("updates").unwrap();
    assert_eq!(sorted(seen), [(0, 5), (0, 11), (1, 5), (1, 11), (2, 5), (2, 11)]);
}

/// A record adds 1 to its key. An update emits each key with its count, adds 1 to that, and clears
/// the keys that are multiples of it.
fn visited(keys: DataStream<u32>, updates: DataStream<u32>) -> DataStream<(u32, u32)> {
    keys.key_by(|key| *key).connect_broadcast(updates).process(
        |_, _: &(), count: &mut ValueState<u32>, _| {
            *count.or_default() += 1;
            Ok(())
        },
        |update, (), context| {
            context.for_each_key(|count, context| {
                context.emit((*context.key(), *count.or_default()));
                *count.or_default() += 1;
                if context.key().is_multiple_of(update) {
                    count.clear();
                }
                Ok(())
            });
            Ok(())
        },
    )
}

#[test]
fn an_update_visits_each_key_once_in_memory_or_on_disk() {
    in_all_conditions(|env, start| {
        let ((keys, stream), (news, updates)) = (env.channel(4096), env.channel(4));
        let (mut seen, mut job) = (visited(stream, updates).collect(), start(env));
        let mut counts = BTreeMap::<u32, u32>::new();
        for (every, update) in [(1, 3), (2, 5), (7, 1), (900, 2)] {
            for key in (0..2500).step_by(every) {
                keys.send(key).unwrap();
                *counts.entry(key).or_default() += 1;
            }
            job.step().unwrap();
            news.send(update).unwrap();
            job.step().unwrap();
            assert!(sorted(seen.ready()) == Vec::from_iter(counts.clone()), "{update}");
            counts.retain(|key, _| key % update > 0);
            counts.values_mut().for_each(|count| *count += 1);
            assert_eq!(job.state().unwrap().keys, counts.len() as u64);
        }
    });
}

#[test]
fn a_rescale_in_the_middle_of_updates_neither_repeats_nor_skips_one() {
    const UPDATES: u32 = 300;
    let env = env_with(&["parallelism.default=2"]);
    let ((keys, stream), (news, updates)) = (env.channel(64), env.channel(UPDATES as usize));
    // The subtasks differ in speed, so they have had different updates when the barrier comes.
    let slowed = visited(stream, updates).name("visit").process(|it, context| {
        std::thread::sleep(std::time::Duration::from_micros(100 * context.subtask().index as u64));
        context.emit(it);
        Ok(())
    });
    let (mut seen, job) = (slowed.collect(), env.start("rescale").unwrap());
    (1..=20).for_each(|key| keys.send(key).unwrap());
    eventually("the keys came", || {
        job.control().report().operator("visit").unwrap().records_in == 20
    });
    (0..UPDATES).for_each(|_| news.send(99).unwrap());
    let first = seen.next();
    job.control().replan([("parallelism.default", "3")]).unwrap();
    drop((keys, news));
    let expected = (1..=20).flat_map(|key| (1..=UPDATES).map(move |count| (key, count)));
    assert!(sorted(seen.chain(first)) == Vec::from_iter(expected));
    job.wait().unwrap();
}
