//! Each kind of state, through a restore and a rescale.

use chainring::prelude::*;
use chainring::testing::Harness;
use tempfile::tempdir;

use super::numbers::Numbers;
use super::*;
use crate::topic::Topic;

#[test]
fn pending_timers_of_both_kinds_fire_once_though_their_key_never_comes_again() {
    let env = Env::new();
    let (input, keys) = env.channel::<u64>(16);
    let timers = keys.key_by(|key| *key).process_with_timers(
        |_, _: &mut ValueState<()>, context| {
            context.set_timer(Timer::Event(500));
            context.set_timer(Timer::Processing(1000));
            Ok(())
        },
        |timer, _, context| {
            context.emit((*context.key(), timer.time()));
            Ok(())
        },
    );
    let mut fired = timers.collect();
    let mut job = Harness::new(env).unwrap().restore_after_every_step();
    (0..5).for_each(|key| input.send_at(key, 0).unwrap());
    job.step().unwrap();
    job.replan([("parallelism.default", 3)]).unwrap();
    assert_eq!(fired.ready(), []);

    job.advance(seconds(1)).unwrap();
    assert_eq!(sorted(fired.ready()), Vec::from_iter((0..5).map(|key| (key, 1000))));
    input.watermark(500).unwrap();
    job.step().unwrap();
    assert_eq!(sorted(fired.ready()), Vec::from_iter((0..5).map(|key| (key, 500))));
    job.advance(seconds(1)).unwrap();
    job.finish().unwrap();
    assert_eq!(fired.into_vec(), []);
}

#[test]
fn a_record_for_a_window_that_fired_before_the_restore_is_late() {
    let folder = tempdir().unwrap();
    let job = |source: &str, settings| {
        let env = env_in(&folder, settings);
        let (input, records) = env.channel::<()>(16);
        let windows = records.name(source).key_by(|()| 'k').window(Tumbling::new(seconds(1)));
        let counts = windows.count().name("window").map(|it| (it.start, it.value)).collect();
        (env, input, counts)
    };
    let (env, input, first) = job("old", &[]);
    input.send_at((), 10).unwrap();
    input.watermark(1000).unwrap();
    input.send_at((), 1500).unwrap();
    stop_after(env, 2);
    assert_eq!(first.into_vec(), [(0, 1)]);

    // Another source, so that only the window can know how far time had come.
    let settings =
        ["execution.state-recovery.ignore-unclaimed-state=true", "parallelism.default=3"];
    let (env, input, second) = job("new", &settings);
    input.send_at((), 20).unwrap();
    drop(input);
    assert_eq!(env.execute("test").unwrap().operator("window").unwrap().late_records, 1);
    assert_eq!(second.into_vec(), [(1000, 1)]);
}

#[test]
fn windows_between_unequal_stored_watermarks_fire_at_the_restore() {
    use chainring_checkpoint::{
        MemoryStorage, Operator, Spill, Storage, Unclaimed, match_state, open,
    };
    let (tumbling, sliding) = (vec![(10, 1)], vec![(10, 1), (20, 1)]);
    for (size, expected) in [(10, tumbling), (20, sliding)] {
        let (folder, savepoints) = (tempdir().unwrap(), tempdir().unwrap());
        let declare = |env: &Env| {
            let (input, records) = env.channel::<()>(16);
            let windows = records.key_by(|()| 'k').window(Sliding::new(millis(size), millis(10)));
            (input, windows.count().uid("window").map(|it| (it.end, it.value)).collect())
        };
        let env = env_in(&folder, &[]);
        let (input, _unfired) = declare(&env);
        input.watermark(5).unwrap();
        input.send_at((), 7).unwrap();
        stop_after(env, 1);

        // As if one key group were from a subtask that had come further while an input was idle.
        let snapshot = open(&folder).unwrap();
        let stored = snapshot.metadata().operators.iter().find(|it| it.id == "window").unwrap();
        let job = [Operator {
            id: stored.id.clone(),
            id_form: stored.id_form,
            name: stored.name.clone(),
            kind: stored.state_kind.clone(),
            state_kind: Some(stored.state_kind.clone()),
            source_line: String::new(),
            parallelism: 1,
            key_groups: stored.key_groups,
            marks: stored.marks.clone(),
        }];
        let matching = match_state(snapshot.metadata(), &job, Unclaimed::Drop).unwrap();
        let mut loaded = matching.load(&snapshot, &Spill::new(Vec::new(), 0)).unwrap();
        let keyed = loaded.remove(0).subtasks.remove(0).keyed.remove(0);
        let [mut ahead, rest] =
            [0..1, 1..stored.key_groups].map(|it| keyed.within(&it, stored.key_groups).unwrap());
        assert_eq!(ahead.keys, [0]);
        ahead.watermark = 25;
        let header = snapshot.metadata().header.clone();
        let mut uneven =
            MemoryStorage::default().begin_savepoint(savepoints.path(), header, &job).unwrap();
        [ahead, rest].iter().for_each(|part| _ = uneven.write_keyed(0, 0, part).unwrap());

        let env = Env::new();
        let uneven = uneven.complete().unwrap();
        env.set("execution.state-recovery.path", uneven.folder().unwrap().display());
        let (_input, counts) = declare(&env);
        let job = env.start("test").unwrap();
        job.stop_with_savepoint(savepoints.path()).unwrap();
        job.wait().unwrap();
        assert_eq!(counts.into_vec(), expected);
    }
}

#[test]
fn a_value_that_a_timer_gives_an_expired_key_expires_too() {
    let env = Env::new();
    let (input, keys) = env.channel::<char>(16);
    let keyed = keys.key_by(|key| *key).state_ttl(seconds(1));
    let values = keyed.process_with_timers(
        |_, _: &mut ValueState<()>, context| {
            context.set_timer(Timer::Processing(2000));
            context.set_timer(Timer::Processing(4000));
            Ok(())
        },
        |_, value, context| {
            context.emit(value.set(()).is_some());
            Ok(())
        },
    );
    let mut had_value = values.collect();
    let mut job = Harness::new(env).unwrap();
    input.send('a').unwrap();
    job.advance(seconds(5)).unwrap();
    assert_eq!(had_value.ready(), [false, false]);
}

#[test]
fn a_time_to_live_runs_on_through_restores_and_frees_the_key() {
    let env = Env::new();
    let (input, keys) = env.channel::<char>(16);
    let mut counts = keys.key_by(|key| *key).state_ttl(seconds(10)).count().collect();
    let mut job = Harness::new(env).unwrap().restore_after_every_step();
    let mut send = |keys: &str, parallelism: u32| {
        keys.chars().for_each(|key| input.send(key).unwrap());
        job.advance(seconds(6)).unwrap();
        job.replan([("parallelism.default", parallelism)]).unwrap();
        sorted(counts.ready())
    };
    assert_eq!(send("ab", 3), [('a', 1), ('b', 1)]);
    assert_eq!(send("a", 2), [('a', 2)]);
    assert_eq!(send("ab", 1), [('a', 3), ('b', 1)]);
}

#[test]
fn expired_keys_leave_the_checkpoint() {
    let folder = tempdir().unwrap();
    let env = env_in(&folder, &[]);
    let keyed = env.source(Numbers::pausing_at(100)).key_by(|n| *n);
    keyed.state_ttl(millis(1)).count().for_each(drop);
    env.source(Numbers::pausing_at(100)).key_by(|n| *n).count().for_each(drop);
    let job = start_and_read(env, 200);
    eventually("only the keys without a time-to-live are stored", || {
        job.checkpoint().unwrap();
        let snapshot = chainring_checkpoint::open(&folder).unwrap();
        let counts = snapshot.metadata().operators.iter().filter(|it| it.state_kind == "count");
        counts.map(|operator| operator.size().keys).eq([0, 100])
    });
}

#[test]
fn async_calls_in_flight_are_made_again() {
    for calls in [Calls::ordered(50), Calls::unordered(50)] {
        let folder = tempdir().unwrap();
        let job = |parallelism: u32, numbers, hangs: fn(u64) -> bool| {
            let env = env_in(&folder, &[]);
            env.set("parallelism.default", parallelism);
            let replies = env.source(numbers).async_map(calls, move |n| async move {
                if hangs(n) {
                    std::future::pending::<()>().await;
                }
                Fallible::Ok(n)
            });
            (env, replies.collect())
        };
        let (env, first) = job(2, Numbers::pausing_at(20), |n| n % 3 == 1);
        stop_after(env, 20);
        let (env, second) = job(2, Numbers::pausing_at(30), |n| n % 6 == 1);
        stop_after(env, 10);
        let (env, third) = job(3, Numbers::below(40), |_| false);
        env.execute("test").unwrap();
        assert_eq!(together([first, second, third]), Vec::from_iter(0..40));
    }
}

/// Stops with one of two splits far ahead, and resumes with a source that deals both out to all.
/// `middle` keeps its parallelism, and is told whether it is in the first run.
fn late_after_rescaling_the_source(middle: fn(&Env, Topic, bool) -> DataStream<i64>) -> Vec<i64> {
    let (folder, topic) = (tempdir().unwrap(), Topic::new(2));
    let job = |sources: u32| {
        let env = env_in(&folder, &[]);
        env.set("parallelism.default", 2).set("chainring.operator.source.parallelism", sources);
        let late = middle(&env, topic.clone(), sources == 2).process(|time, context| {
            if Some(time) <= context.watermark() {
                context.emit(time);
            }
            Ok(())
        });
        (env, late.start_new_chain().collect())
    };
    topic.append(0, [10]);
    topic.append(1, [1000]);
    let (env, _first) = job(2);
    stop_after(env, 2);
    let (env, late) = job(1);
    let job = env.start("test").unwrap();
    for time in 20..30 {
        let read = job.report().records_read();
        topic.append(0, [time]);
        eventually("it is read", || job.report().records_read() > read);
    }
    topic.close_all();
    job.wait().unwrap();
    late.collect()
}

#[test]
fn a_stored_watermark_makes_no_record_late_that_used_to_go_to_another_subtask() {
    let behind_a_call = late_after_rescaling_the_source(|env, topic, hangs| {
        let times = env.source(topic.event_time(|time| *time, Watermarks::ascending()));
        times.async_map(Calls::ordered(8), move |time| async move {
            if hangs {
                std::future::pending::<()>().await;
            }
            Fallible::Ok(time)
        })
    });
    let made_mid_stream = late_after_rescaling_the_source(|env, topic, _| {
        let times = env.source(topic).map(|time| time);
        times.assign_event_time(|time| *time, Watermarks::ascending())
    });
    assert_eq!((behind_a_call, made_mid_stream), (vec![], vec![]));
}

#[test]
fn every_subtask_gets_the_broadcast_state() {
    let folder = tempdir().unwrap();
    let job = |parallelism: u32, numbers| {
        let env = env_in(&folder, &[]);
        env.set("parallelism.default", parallelism);
        let updates = env.items([100u64, 200]);
        let both = env.source(numbers).with_broadcast(updates, |sum: &mut u64, add| *sum += add);
        let sums = both.process(|n, sum, context| {
            context.emit(sum + n);
            Ok(())
        });
        (env, sums.collect())
    };
    stop_after(job(2, Numbers::pausing_at(0)).0, 2);
    let (env, more) = job(4, Numbers::pausing_at(8));
    stop_after(env, 8);
    let (env, fewer) = job(1, Numbers::below(12));
    env.execute("test").unwrap();
    assert_eq!(together([more, fewer]), Vec::from_iter(300..312));
}

/// Keeps every record until the input ends.
struct Hoard(Vec<u64>);

impl Process<u64> for Hoard {
    type Out = u64;

    fn process(&mut self, n: u64, _: &mut Context<'_, u64>) -> Fallible {
        self.0.push(n);
        Ok(())
    }

    fn finish(&mut self, context: &mut Context<'_, u64>) -> Fallible {
        self.0.drain(..).for_each(|n| context.emit(n));
        Ok(())
    }
}

impl Checkpointed for Hoard {
    type Item = u64;

    fn restore(&mut self, items: Vec<u64>) -> Fallible {
        self.0.extend(items);
        Ok(())
    }

    fn snapshot(&mut self) -> Fallible<Vec<u64>> {
        Ok(self.0.clone())
    }
}

#[test]
fn each_item_of_list_state_goes_to_one_subtask() {
    let folder = tempdir().unwrap();
    let job = |parallelism: u32, numbers| {
        let env = env_in(&folder, &[]);
        env.set("parallelism.default", parallelism);
        let hoarded = env.source(numbers).process_checkpointed(|_| Ok(Hoard(Vec::new())));
        (env, hoarded.collect())
    };
    for (parallelism, end) in [(3, 10), (3, 20), (2, 30)] {
        stop_after(job(parallelism, Numbers::pausing_at(end)).0, 10);
    }
    let (env, all) = job(5, Numbers::below(40));
    env.execute("test").unwrap();
    assert_eq!(sorted(all), Vec::from_iter(0..40));
}

#[test]
fn state_that_several_threads_encode_comes_back_whole() {
    const KEYS: u64 = 210_000;
    let folder = tempdir().unwrap();
    let job = |settings| {
        let env = env_in(&folder, settings);
        let (input, rounds) = env.channel::<()>(1);
        let keys = rounds.flat_map(|()| 0..KEYS).key_by(|key| *key).state_ttl(hours(1));
        let sums = keys.sum(|key| *key).filter(|(key, sum)| *sum == 2 * key && *key > 0).collect();
        input.send(()).unwrap();
        (env, input, sums)
    };
    let (env, _input, _sums) = job(&["parallelism.default=1"]);
    env.start("test").unwrap().stop().unwrap();

    let (env, input, sums) = job(&["parallelism.default=3"]);
    drop(input);
    env.execute("test").unwrap();
    assert_eq!(sums.count() as u64, KEYS - 1);
}
