//! How event time passes: empty, stalled, idle and finished inputs, and splits that run ahead.

use std::sync::{Arc, Barrier};
use std::thread::sleep;

use chainring::Results;
use chainring::prelude::*;
use chainring::sink::{Prepared, Sink, SinkWriter};
use chainring::testing::Harness;

use crate::support::{env_with, eventually, sorted};
use crate::topic::Topic;

fn read(env: &Env, topic: &Topic, watermarks: Watermarks) -> DataStream<i64> {
    env.source(topic.clone().event_time(|time| *time, watermarks))
}

fn idling() -> Watermarks {
    Watermarks::ascending().idle_after(millis(100))
}

/// The start of each window of 100 ms, and its number of records.
fn counts(times: DataStream<i64>) -> DataStream<(i64, u64)> {
    let windows = times.key_by(|_| ()).window(Tumbling::new(millis(100)));
    windows.count().map(|window| (window.start, window.value))
}

struct EmitWatermarks;

impl Process<i64> for EmitWatermarks {
    type Out = i64;

    fn process(&mut self, _: i64, _: &mut Context<'_, i64>) -> Fallible {
        Ok(())
    }

    fn on_watermark(&mut self, time: i64, context: &mut Context<'_, i64>) -> Fallible {
        context.emit(time);
        Ok(())
    }
}

fn merged_watermarks(times: DataStream<i64>) -> Results<i64> {
    times.process_with(|_| Ok(EmitWatermarks)).parallelism(1).collect()
}

#[test]
fn subtasks_without_a_split_hold_no_window_back() {
    let (env, topic) = (env_with(&["parallelism.default=4"]), Topic::new(1));
    let windows = counts(read(&env, &topic, Watermarks::ascending()));
    let mut windows = windows.collect();
    let job = env.start("job").unwrap();
    topic.append(0, [1, 2, 100]);
    eventually("the window fires", || job.report().records_written() == 1);
    assert_eq!(windows.next(), Some((0, 2)));
}

#[test]
fn a_stall_turns_no_split_with_a_backlog_idle() {
    let stall = |now: bool| sleep(if now { seconds(1) } else { millis(0) });
    let jobs = [(1, "map"), (2, "map"), (2, "sink")].map(|(parallelism, stalling)| {
        let env = env_with(&["chainring.batch-size=16", "chainring.exchange.batches=1"]);
        env.parallelism(parallelism);
        let topic = Topic::new(2);
        topic.append(0, (0..2000).step_by(2));
        topic.append(1, (1..2000).step_by(2));
        topic.close_all();
        let times = read(&env, &topic, idling())
            .inspect(move |time| stall(stalling == "map" && *time == 500));
        let windows = counts(times);
        windows.clone().for_each(move |(start, _)| stall(stalling == "sink" && start == 0));
        (windows.collect(), env.start("job").unwrap())
    });
    for (windows, job) in jobs {
        job.wait().unwrap();
        assert_eq!(sorted(windows), Vec::from_iter((0..20).map(|n| (n * 100, 100))));
    }
}

/// Stalls in its first checkpoint, until the test has met it twice.
#[derive(Clone)]
struct SlowToPrepare(Option<Arc<Barrier>>);

impl Sink<i64> for SlowToPrepare {
    type Writer = Self;

    fn writer(&self, _: &Subtask) -> Fallible<Self> {
        Ok(self.clone())
    }
}

impl SinkWriter<i64> for SlowToPrepare {
    type Commit = ();

    fn write(&mut self, _: i64, _: Option<i64>) -> Fallible {
        Ok(())
    }

    fn prepare(&mut self, _: &mut Prepared<()>) -> Fallible {
        if let Some(test) = self.0.take() {
            test.wait();
            test.wait();
        }
        Ok(())
    }
}

#[test]
fn a_stall_turns_no_assigner_idle_while_input_waits() {
    let env = env_with(&["execution.checkpointing.interval=10ms"]);
    let (slow, fast, sink) = (Topic::new(1), Topic::new(1), Arc::new(Barrier::new(2)));
    let times = env.source(slow.clone()).rebalance();
    let times = times.assign_event_time(|time| *time, idling().idle_after(seconds(2)));
    times.clone().sink(SlowToPrepare(Some(sink.clone())));
    let windows = counts(times.union(read(&env, &fast, Watermarks::ascending()))).collect();
    fast.append(0, [1000]);
    let job = env.start("job").unwrap();

    sink.wait();
    slow.append(0, [1]);
    slow.close_all();
    sleep(millis(2100));
    eventually("both have been read", || job.report().records_read() == 2);
    sink.wait();
    fast.close_all();
    job.wait().unwrap();
    assert_eq!(sorted(windows), [(0, 1), (1000, 1)]);
}

#[test]
fn idle_splits_give_the_highest_watermark_and_count_again_when_they_resume() {
    const TIMES: [i64; 2] = [6, 5];
    for (parallelism, last_to_idle) in [(1, 0), (1, 1), (2, 0), (2, 1)] {
        let (env, topic) = (Env::new(), Topic::new(2));
        env.parallelism(parallelism);
        let mut watermarks = merged_watermarks(read(&env, &topic, idling()));
        let mut job = Harness::new(env).unwrap();
        let mut step = |partition, time, pause| {
            topic.append(partition, [time]);
            job.advance(millis(pause)).unwrap();
            watermarks.ready()
        };
        assert_eq!(step(0, TIMES[0], 0), [0; 0]);
        assert_eq!(step(1, TIMES[1], 50), [4]);
        assert_eq!(step(last_to_idle, TIMES[last_to_idle], 200), [5]);
        assert_eq!(step(1, 8, 0), [7]);
        assert_eq!(step(0, 20, 0), [0; 0]);
        assert_eq!(step(1, 30, 0), [19]);
    }
}

#[test]
fn timers_fire_while_the_other_input_is_idle_or_finished() {
    for (left_ends, right_ends) in [(false, false), (false, true), (true, false)] {
        let (env, left, right) =
            (env_with(&["parallelism.default=2"]), Topic::new(1), Topic::new(1));
        let lefts = read(&env, &left, Watermarks::ascending()).key_by(|_| ());
        let mut fired = lefts
            .connect(read(&env, &right, idling()).key_by(|_| ()))
            .process_with_timers(
                |_, _: &mut ValueState<()>, context| {
                    context.set_timer(Timer::Event(context.event_time().unwrap() + 10));
                    Ok(())
                },
                |timer, _, context| {
                    context.emit(timer.time());
                    Ok(())
                },
            )
            .collect();
        let mut job = Harness::new(env).unwrap();
        left.append(0, [1, 50]);
        for (topic, ends) in [(&left, left_ends), (&right, right_ends)] {
            if ends {
                topic.close_all();
            }
        }
        job.advance(millis(100)).unwrap();
        assert_eq!(fired.ready(), [11], "left ends: {left_ends}, right ends: {right_ends}");
        job.finish().unwrap();
        assert_eq!(fired.ready(), [60]);
    }
}

#[test]
fn an_assigner_in_mid_stream_turns_idle_and_active() {
    let (env, quiet, busy) = (Env::new(), Topic::new(1), Topic::new(1));
    let times = env.source(quiet.clone()).assign_event_time(|time| *time, idling());
    let mut watermarks = merged_watermarks(times.union(read(&env, &busy, Watermarks::ascending())));
    let mut job = Harness::new(env).unwrap();
    busy.append(0, [10]);
    job.advance(millis(99)).unwrap();
    assert_eq!(watermarks.ready(), [0; 0]);
    job.advance(millis(1)).unwrap();
    assert_eq!(watermarks.ready(), [9]);
    quiet.append(0, [20]);
    job.step().unwrap();
    busy.append(0, [30]);
    job.step().unwrap();
    assert_eq!(watermarks.ready(), [19]);
}

#[test]
fn a_restore_forgets_idleness_that_waited_behind_an_async_call() {
    let (env, topic, other) = (Env::new(), Topic::new(1), Topic::new(1));
    let gate = Arc::new(tokio::sync::Semaphore::new(0));
    let replies = read(&env, &topic, idling()).async_map(Calls::ordered(8), {
        let gate = gate.clone();
        move |time| {
            let gate = gate.clone();
            async move { gate.acquire().await.map(|_| time) }
        }
    });
    let mut replied = replies.clone().collect();
    let mut watermarks =
        merged_watermarks(replies.union(read(&env, &other, Watermarks::ascending())));
    let mut job = Harness::new(env).unwrap();
    topic.append(0, [10]);
    job.advance(millis(100)).unwrap();
    job.restore().unwrap();
    gate.add_permits(1);
    eventually("the call returns", || job.step().is_ok() && replied.ready() == [10]);
    other.append(0, [1000]);
    job.step().unwrap();
    assert_eq!(watermarks.ready(), [9]);
}

#[test]
fn a_split_pauses_while_it_is_too_far_ahead() {
    for parallelism in [1, 2] {
        let (env, topic) = (env_with(&["chainring.batch-size=1"]), Topic::new(2));
        env.parallelism(parallelism);
        let aligned = Watermarks::ascending().max_drift(millis(50));
        let mut times = read(&env, &topic, aligned).collect();
        let mut job = Harness::new(env).unwrap();
        topic.append(0, (0..100).map(|n| n * 10));
        for (slow, furthest) in [(100, 160), (500, 560)] {
            topic.append(1, [slow]);
            job.advance(seconds(1)).unwrap();
            assert_eq!(times.ready().into_iter().max(), Some(furthest));
        }
        topic.close(1);
        job.advance(seconds(1)).unwrap();
        assert_eq!(times.ready().last(), Some(&990));
    }
}

#[test]
fn an_idle_assigner_behind_a_busy_source_holds_no_other_source_back() {
    // More than a source may lead by.
    const RECORDS: u64 = 600_000;
    let env = Env::new();
    let steady = Generator::new(RECORDS, |n| n as i64).event_time(|time| *time, idling());
    let rare = env.source(Generator::endless(|n| n as i64)).filter(|n| *n == 0);
    let all = env.source(steady).name("steady").union(rare.assign_event_time(|n| *n, idling()));
    all.window_all(Tumbling::new(seconds(100))).count().for_each(drop);
    let job = env.start("idle").unwrap();
    eventually("all is read", || job.report().operator("steady").unwrap().records_out == RECORDS);
    job.cancel();
}

/// Each timer sets the next, `step` later, until there have been `times`. Gives how many fired.
fn timers_in_a_row(step: i64, times: u64) -> chainring::Result<u64> {
    let env = env_with(&["execution.checkpointing.interval=1h"]);
    let start = env.items([0i64]).assign_event_time(|time| *time, Watermarks::ascending());
    let fired = start.key_by(|_| ()).process_with_timers(
        |time, _: &mut ValueState<u64>, context| {
            context.set_timer(Timer::Event(time));
            Ok(())
        },
        move |timer, fired, context| {
            *fired.or_default() += 1;
            match *fired.or_default() {
                fired if fired < times => context.set_timer(Timer::Event(timer.time() + step)),
                fired => context.emit(fired),
            }
            Ok(())
        },
    );
    let fired = fired.collect();
    env.execute("timers").map(|_| fired.sum())
}

#[test]
fn timers_that_set_each_other_for_ever_end_the_job_and_those_that_stop_all_fire() {
    assert_eq!(timers_in_a_row(60_000, 10_000).unwrap(), 10_000);
    for (step, advice) in [(60_000, "the input has ended"), (0, "only later ones")] {
        let error = timers_in_a_row(step, u64::MAX).unwrap_err().to_string();
        assert!(error.contains("keep setting new ones") && error.contains(advice), "{error}");
    }
}
