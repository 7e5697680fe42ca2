//! Changing the plan of a job that runs.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use chainring::prelude::*;
use chainring::{Control, Results};
use fastrand::Rng;

use crate::support::{env_with, eventually, sorted};
use crate::topic::Topic;

const REPLANS: i64 = 200;
const RECORDS_EACH: i64 = 60;

/// Keyed counts, sliding windows, timers and calls in flight, all to one sink.
fn stateful(times: DataStream<i64>) -> Results<(char, i64, i64)> {
    let keyed = times
        .map(|time| time * 3)
        .name("scale")
        .async_map(Calls::unordered(32), |n| async move { Fallible::Ok(n + 1) })
        .name("lookup")
        .key_by(|n| n % 17);
    let counts = keyed.clone().count().name("count").map(|(key, count)| ('c', key, count as i64));
    let windows = keyed.clone().window(Sliding::new(millis(900), millis(200))).sum(|n| *n);
    let windows = windows.name("window").map(|window| ('w', window.start, window.value));
    let timers = keyed.process_with_timers(
        |n, _: &mut ValueState<()>, context| {
            context.set_timer(Timer::Event(n / 3 + 500));
            Ok(())
        },
        |timer, _, context| {
            context.emit(('t', *context.key(), timer.time()));
            Ok(())
        },
    );
    counts.union(windows).union(timers).collect()
}

fn random_settings(random: &mut Rng) -> Vec<(String, String)> {
    let operator = random.choice(["scale", "lookup", "count", "window"]).unwrap();
    let operator = |setting| format!("chainring.operator.{operator}.{setting}");
    let choices: [(String, &[&str]); 6] = [
        ("parallelism.default".into(), &["1", "2", "3"]),
        ("pipeline.operator-chaining.enabled".into(), &["true", "true", "false"]),
        ("chainring.batch-size".into(), &["7", "64", "1024"]),
        (operator("parallelism"), &["1", "2", "4"]),
        (operator("chaining"), &["default", "start-new-chain", "disabled"]),
        (operator("slot-sharing-group"), &["default", "other"]),
    ];
    let pick = |(key, values): (String, &[&str])| {
        random.bool().then(|| (key, random.choice(values).unwrap().to_string()))
    };
    choices.into_iter().filter_map(pick).collect()
}

/// Feeds the job, and re-plans it as soon as each new helping has begun to flow.
fn disturb(job: &Control, seed: u64, feed: impl Fn(i64)) {
    let mut random = Rng::with_seed(seed);
    for round in 0..REPLANS {
        let read = job.report().records_read();
        (round * RECORDS_EACH..(round + 1) * RECORDS_EACH).for_each(&feed);
        eventually("it reads on", || job.has_ended() || job.report().records_read() > read);
        job.replan(random_settings(&mut random)).unwrap();
    }
}

fn check_replans(settings: &[&str], replays: bool, seed: u64) {
    let (env, watermarks) = (Env::new(), Watermarks::ascending());
    let all = env.items(0..REPLANS * RECORDS_EACH);
    let expected = stateful(all.assign_event_time(|time| *time, watermarks));
    env.execute("undisturbed").unwrap();

    let env = env_with(settings);
    let (found, job) = if replays {
        let topic = Topic::new(3);
        let found = stateful(env.source(topic.clone().event_time(|time| *time, watermarks)));
        let job = env.start("replanned").unwrap();
        disturb(&job, seed, |time| topic.append(time as usize % 3, [time]));
        topic.close_all();
        (found, job)
    } else {
        let (input, times) = env.channel(4096);
        let found = stateful(times.assign_event_time(|time| *time, watermarks));
        let job = env.start("replanned").unwrap();
        disturb(&job, seed, move |time| input.send(time).unwrap());
        (found, job)
    };
    let report = job.wait().unwrap();
    assert_eq!((report.restarts, report.records_read() as i64), (0, REPLANS * RECORDS_EACH));
    let (found, expected) = (sorted(found), sorted(expected));
    let only_in = |rows: &[_], others: &[_]| -> Vec<_> {
        rows.iter().filter(|row| others.binary_search(*row).is_err()).take(20).copied().collect()
    };
    let (missing, extra) = (only_in(&expected, &found), only_in(&found, &expected));
    assert!(found == expected, "missing {missing:?}\nextra {extra:?}\n{report}");
}

#[test]
fn two_hundred_replans_change_no_result() {
    check_replans(&[], true, 1);
}

#[test]
fn two_hundred_replans_between_checkpoints_change_no_result() {
    check_replans(&["execution.checkpointing.interval=1ms"], true, 2);
}

#[test]
fn two_hundred_replans_lose_nothing_of_a_source_that_cannot_replay() {
    check_replans(&[], false, 3);
}

#[test]
fn a_bad_plan_is_refused_or_rolled_back() {
    let (env, opened) =
        (env_with(&["taskmanager.numberOfTaskSlots=4"]), Arc::new(AtomicUsize::new(0)));
    let (input, numbers) = env.channel::<u64>(8);
    let count_opens = opened.clone();
    let connect = move |subtask: &Subtask| {
        count_opens.fetch_add(1, SeqCst);
        if subtask.index < 2 { Ok(()) } else { Err("too many connections".into()) }
    };
    let numbers = numbers.map_with(connect, |(), n| Ok(n)).name("lookup");
    let mut sums = numbers.key_by(|_| ()).sum(|n| *n).collect();
    let job = env.start("sums").unwrap();
    let plan = job.plan().to_string();
    let mut add = |n| input.send(n).ok().and_then(|()| sums.next()).unwrap().1;
    assert_eq!(add(1), 1);

    for (key, value, complaint) in [
        ("parallelism.default", "0", "parallelism.default"),
        ("parallelism.default", "5", "slots"),
        ("chainring.operator.lokup.parallelism", "2", "lookup"),
        ("chainring.operator.channel.parallelism", "2", "channel"),
        ("pipeline.max-parallelism", "64", "cannot change while the job runs"),
    ] {
        let refusal = job.replan([(key, value)]).unwrap_err().to_string();
        assert!(refusal.contains(complaint), "{refusal}");
    }
    assert_eq!((add(2), opened.load(SeqCst)), (3, 1));

    let refusal = job.replan([("parallelism.default", 3)]).unwrap_err().to_string();
    assert!(refusal.contains("the old one runs again"), "{refusal}");
    assert!(refusal.contains("too many connections"), "{refusal}");
    assert_eq!((add(3), job.plan().to_string()), (6, plan));

    job.replan([("parallelism.default", 2)]).unwrap();
    assert_eq!(add(4), 10);
}

#[test]
fn a_setting_that_the_code_overrides_is_refused_and_a_repeat_is_harmless() {
    let env = Env::new();
    env.parallelism(1).disable_operator_chaining();
    let (_input, numbers) = env.channel::<u64>(8);
    numbers.map(|n| n).name("parse").for_each(drop);
    let job = env.start("unchained").unwrap();

    let refusal = job.replan([("pipeline.operator-chaining.enabled", true)]).unwrap_err();
    assert!(refusal.to_string().contains("env.disable_operator_chaining()"), "{refusal}");
    for _ in 0..2 {
        let settings =
            [("chainring.operator.parse.chaining", "join"), ("parallelism.default", "1")];
        assert_eq!(job.replan(settings).unwrap().tasks().len(), 2);
    }
}
