//! Records between threads: where they go, how many wait, and that nothing blocks for ever.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::thread::sleep;

use chainring::Outcome;
use chainring::prelude::*;

use crate::support::{env_with, eventually, sorted};
use crate::topic::Topic;

const CHECKPOINTS: &str = "execution.checkpointing.interval=10ms";

fn numbers(env: &Env, count: u64) -> DataStream<u64> {
    env.source(Generator::new(count, |n| n)).name("numbers")
}

#[test]
fn a_stream_in_a_union_with_itself_counts_twice() {
    let (env, topic) = (env_with(&["parallelism.default=2", CHECKPOINTS]), Topic::new(2));
    let times = env.source(topic.clone().event_time(|time| *time, Watermarks::ascending()));
    let twice = times.clone().union(times);
    let forwarded = twice.clone().collect();
    let mut windows = twice.window_all(Tumbling::new(millis(100))).count().collect();
    let job = env.start("job").unwrap();
    (0..2).for_each(|partition| topic.append(partition, 0..=100));
    eventually("a checkpoint covers it all", || topic.committed() == 202);
    assert_eq!(windows.next().map(|window| (window.start, window.value)), Some((0, 400)));
    topic.close_all();
    assert!(job.wait().unwrap().checkpoints >= 2);
    assert_eq!(forwarded.count(), 404);
}

#[test]
fn a_fork_that_rejoins_does_not_deadlock() {
    for chaining in [true, false] {
        let env = env_with(&[
            "parallelism.default=2",
            "chainring.batch-size=16",
            "chainring.exchange.batches=1",
            CHECKPOINTS,
        ]);
        env.set("pipeline.operator-chaining.enabled", chaining);
        let numbers = numbers(&env, u64::MAX);
        let slow = numbers.clone().rebalance().inspect(|_| sleep(millis(1)));
        let many = numbers.clone().flat_map(|n| [n; 1000]);
        let all = numbers.union(slow).union(many).key_by(|n| *n);
        let copies = all.window(Session::new(days(1)).processing_time()).count().collect();
        let job = env.start("job").unwrap();
        eventually("barriers get through", || {
            let report = job.report();
            job.has_ended() || report.checkpoints >= 3 && report.records_read() >= 20
        });
        job.drain().unwrap();
        let read = job.wait().unwrap().records_read();
        assert_eq!(Vec::from_iter(copies.map(|it| it.value)), vec![1002; read as usize]);
    }
}

#[test]
fn a_flood_of_timers_waits_for_a_slow_sink_and_can_be_cancelled() {
    const TIMERS: u64 = 50_000;
    for chaining in [true, false] {
        let (env, fired) = (env_with(&["chainring.batch-size=256"]), Arc::new(AtomicU64::new(0)));
        env.set("pipeline.operator-chaining.enabled", chaining);
        let (written, counted, seen) = (Arc::new(AtomicU64::new(0)), fired.clone(), fired.clone());
        let most_in_flight = Arc::new(AtomicU64::new(0));
        let (wrote, most) = (written.clone(), most_in_flight.clone());
        numbers(&env, TIMERS)
            .key_by(|n| *n)
            .process_with_timers(
                |_, _: &mut ValueState<()>, context| {
                    context.set_timer(Timer::Event(1));
                    Ok(())
                },
                move |_, _, context| {
                    context.emit(counted.fetch_add(1, SeqCst));
                    Ok(())
                },
            )
            .for_each(move |_| {
                most.fetch_max(seen.load(SeqCst) - wrote.fetch_add(1, SeqCst), SeqCst);
                sleep(millis(2));
            });
        let job = env.start("job").unwrap();
        eventually("the sink has taken some", || written.load(SeqCst) >= 100);
        job.cancel();
        assert_eq!(job.wait().unwrap().outcome, Some(Outcome::Cancelled));
        assert!(most_in_flight.load(SeqCst) <= 12 * 256, "{most_in_flight:?}");
        assert!(fired.load(SeqCst) < TIMERS);
    }
}

/// What is in flight is what a barrier must wait for.
#[test]
fn quick_tasks_before_a_slow_one_queue_few_records() {
    let env = env_with(&["parallelism.default=2"]);
    let counts = numbers(&env, u64::MAX).rebalance().map(|n| n + 1).key_by(|n| n % 1000).count();
    counts.rebalance().for_each(|_| sleep(millis(5)));
    let job = env.start("queues").unwrap();
    let mut most_in_flight = 0;
    eventually("the sink has taken some", || {
        let report = job.report();
        let in_flight = report.records_read().saturating_sub(report.records_written());
        most_in_flight = in_flight.max(most_in_flight);
        report.records_written() >= 200
    });
    assert!(most_in_flight <= 400, "{most_in_flight}");
}

#[test]
#[cfg(target_os = "linux")]
fn finished_and_silent_subtasks_are_never_woken() {
    use std::fs;

    let (env, topic) = (env_with(&["parallelism.default=4"]), Topic::new(4));
    let (opened, threads) = std::sync::mpsc::channel();
    let noting_thread = |times: DataStream<i64>| {
        let opened = opened.clone();
        let open = move |_: &Subtask| Ok(opened.send(fs::canonicalize("/proc/thread-self")?)?);
        times.map_with(open, |(), time| Ok(time))
    };
    let watermarks = Watermarks::ascending().idle_after(millis(10));
    let times = noting_thread(env.source(topic.clone().event_time(|time| *time, watermarks)));
    noting_thread(times.key_by(|time| *time).reduce(i64::max)).for_each(drop);
    (0..4).for_each(|partition| topic.append(partition, 0..10));
    (0..2).for_each(|partition| topic.close(partition));
    let job = env.start("job").unwrap();
    eventually("all is read", || job.report().records_written() == 40);

    let threads = Vec::from_iter(threads.try_iter());
    assert_eq!(threads.len(), 8);
    let activity = || {
        let status = threads.iter().map(|it| fs::read_to_string(it.join("status")).unwrap());
        let status = String::from_iter(status);
        let switches = status.lines().filter(|line| line.contains("ctxt_switches"));
        (topic.polls(), String::from_iter(switches))
    };
    eventually("half a second passes without a wake-up", || {
        let before = activity();
        sleep(millis(500));
        activity() == before
    });
    topic.append(3, [10]);
    eventually("a record wakes them", || job.report().records_written() == 41);
}

#[test]
fn counts_are_exact_whether_chained_or_not() {
    for (chaining, tasks) in [(true, 1), (false, 6)] {
        let env = env_with(&["parallelism.default=3"]);
        env.set("pipeline.operator-chaining.enabled", chaining);
        let even = numbers(&env, 10_000).filter(|n| n % 2 == 0).name("even");
        let tripled = even.flat_map(|n| [n; 3]).name("triple");
        tripled.clone().for_each(drop).name("all");
        tripled.filter(|n| n % 10 == 0).name("round").for_each(drop).name("some");
        assert_eq!(env.plan().unwrap().tasks().len(), tasks);
        let report = env.execute("job").unwrap();
        let operators =
            report.operators.iter().map(|it| (&*it.name, it.records_in, it.records_out));
        let expected = [
            ("numbers", 10_000, 10_000),
            ("even", 10_000, 5_000),
            ("triple", 5_000, 15_000),
            ("all", 15_000, 15_000),
            ("round", 15_000, 3_000),
            ("some", 3_000, 3_000),
        ];
        assert_eq!(Vec::from_iter(operators), expected);
        let edges = report.edges.iter().map(|edge| (&*edge.to, edge.records));
        assert!(edges.eq(expected[1..].iter().map(|(to, records, _)| (*to, *records))));
    }
}

#[test]
fn each_partitioner_deals_as_it_says() {
    type Partitioner = fn(DataStream<u64>) -> DataStream<u64>;
    // Of two producers, the first has the even numbers.
    let dealt = |consumers: usize, partition: Partitioner| {
        let env = env_with(&["parallelism.default=2"]);
        let placed = partition(numbers(&env, 400))
            .map_with(|subtask| Ok(subtask.index), |index, n| Ok((*index, n)))
            .parallelism(consumers)
            .collect();
        env.execute("partitioner").unwrap();
        let mut dealt = vec![Vec::new(); consumers];
        sorted(placed).into_iter().for_each(|(index, n)| dealt[index].push(n));
        dealt
    };
    let every = |step, from| Vec::from_iter((from..400).step_by(step));
    let shape =
        |dealt: &Vec<u64>| (dealt.len(), sorted(BTreeSet::from_iter(dealt.iter().map(|n| n % 2))));
    let shapes = |dealt: Vec<Vec<u64>>| {
        assert_eq!(sorted(dealt.concat()), every(1, 0));
        Vec::from_iter(dealt.iter().map(shape))
    };

    assert_eq!(dealt(2, DataStream::forward), [every(2, 0), every(2, 1)]);
    assert_eq!(dealt(3, DataStream::global), [every(1, 0), vec![], vec![]]);
    assert_eq!(dealt(3, DataStream::broadcast), vec![every(1, 0); 3]);
    let by_remainder: Partitioner = |it| it.partition_custom(|n, subtasks| *n as usize % subtasks);
    assert_eq!(dealt(3, by_remainder), [0, 1, 2].map(|from| every(3, from)));
    assert_eq!(shapes(dealt(4, DataStream::rebalance)), vec![(100, vec![0, 1]); 4]);
    assert_eq!(shapes(dealt(4, DataStream::rescale)), [0, 0, 1, 1].map(|from| (100, vec![from])));
    let shuffled = shapes(dealt(4, DataStream::shuffle));
    assert!(shuffled.iter().all(|(records, from)| *records > 50 && from.len() == 2));
}

#[test]
fn a_chain_of_a_thousand_operators_runs() {
    let env = Env::new();
    let sums = (0..1000).fold(numbers(&env, 100), |numbers, _| numbers.map(|n| n + 1)).collect();
    assert_eq!(env.plan().unwrap().tasks().len(), 1);
    env.execute("long").unwrap();
    assert!(sums.eq(1000..1100));
}

#[test]
fn sixty_four_subtasks_shuffle_to_sixty_four() {
    let env = env_with(&["parallelism.default=64", CHECKPOINTS]);
    let counts = numbers(&env, 20_000).key_by(|n| n % 1000).count().collect();
    env.execute("wide").unwrap();
    let expected = (0..1000).flat_map(|key| (1..=20).map(move |count| (key, count)));
    assert!(sorted(counts).into_iter().eq(expected));
}
