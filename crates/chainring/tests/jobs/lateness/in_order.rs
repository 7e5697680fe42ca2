//! Records in order are never late, whatever the topology, the idleness and the order in which
//! subtasks get their turns. `CHAINRING_RANDOM_JOBS` sets how many random jobs are run.

use std::collections::VecDeque;

use chainring::prelude::*;
use chainring::testing::Harness;
use fastrand::Rng;

use super::uploads::Uploads;
use crate::support::env_with;
use crate::topic::Topic;

const IDLE_AFTER_MS: u64 = 50;

enum Feed {
    Topic {
        topic: Topic,
        partitions: usize,
    },
    /// With `overlapping`, the files that appear together cover the same period.
    Files {
        uploads: Uploads,
        overlapping: bool,
    },
}

struct Input {
    feed: Feed,
    /// An input that may turn idle is in order with the others. Any other may lag behind them.
    may_idle: bool,
    /// A parallel assigner without `idle_after` waits until each of its subtasks has had a record.
    may_stall: bool,
    undelivered: VecDeque<i64>,
}

impl Input {
    fn random(env: &Env, random: &mut Rng) -> (Self, DataStream<i64>) {
        let (may_idle, timed_at_source, time) = (random.bool(), random.u8(..3) > 0, |t: &i64| *t);
        let watermarks = match may_idle {
            true => Watermarks::ascending().idle_after(millis(IDLE_AFTER_MS)),
            false => Watermarks::ascending(),
        };
        // Behind the source, its splits are mixed, and so must follow each other in time.
        let partitions = if timed_at_source { random.usize(1..5) } else { 1 };
        let (topic, uploads) = (Topic::new(partitions), Uploads::default());
        let has_files = random.bool();
        let times = match (has_files, timed_at_source) {
            (true, true) => env.source(uploads.clone().event_time(time, watermarks)),
            (true, false) => env.source(uploads.clone()).assign_event_time(time, watermarks),
            (false, true) => env.source(topic.clone().event_time(time, watermarks)),
            (false, false) => {
                let times = exchange(env.source(topic.clone()).parallelism(1), random);
                times.assign_event_time(time, watermarks)
            }
        };
        let feed = match has_files {
            true => Feed::Files { uploads, overlapping: timed_at_source },
            false => Feed::Topic { topic, partitions },
        };
        let may_stall = !may_idle && !timed_at_source;
        (Self { feed, may_idle, may_stall, undelivered: VecDeque::new() }, times)
    }

    fn deliver(&mut self, random: &mut Rng) {
        let times = std::mem::take(&mut self.undelivered);
        match &self.feed {
            Feed::Topic { topic, partitions } => {
                times
                    .into_iter()
                    .for_each(|time| topic.append(random.usize(..*partitions), [time]));
            }
            Feed::Files { uploads, overlapping } => {
                let (mut files, records) = (vec![Vec::new(); random.usize(1..4)], times.len());
                let count = files.len();
                for (index, time) in times.into_iter().enumerate() {
                    let file =
                        if *overlapping { random.usize(..count) } else { index * count / records };
                    files[file].push(time);
                }
                uploads.add(files);
            }
        }
    }

    /// Gives every partition a record, and says how many that were.
    fn reach(&self, time: i64) -> u64 {
        match &self.feed {
            Feed::Topic { topic, partitions } => {
                (0..*partitions).for_each(|partition| topic.append(partition, [time]));
                *partitions as u64
            }
            Feed::Files { uploads, .. } => {
                uploads.add([vec![time]]);
                1
            }
        }
    }
}

/// One step that moves records between subtasks, or none.
fn exchange(times: DataStream<i64>, random: &mut Rng) -> DataStream<i64> {
    let moved = match random.u8(..6) {
        0 => return times,
        1 => times.rebalance().map(|time| time),
        2 => times.shuffle().map(|time| time),
        3 => times.rescale().map(|time| time),
        4 => times.global().map(|time| time),
        _ => times.key_by(|time| time / 7 % 3).process(|time, _: &mut ValueState<()>, context| {
            context.emit(time);
            Ok(())
        }),
    };
    if random.bool() { moved.parallelism(random.usize(1..4)) } else { moved }
}

fn random_plan(random: &mut Rng) -> [(&'static str, String); 2] {
    [
        ("parallelism.default", random.usize(1..5).to_string()),
        ("pipeline.operator-chaining.enabled", (random.u8(..4) > 0).to_string()),
    ]
}

fn check(seed: u64) {
    let random = &mut Rng::with_seed(seed);
    let env = env_with(&[&format!("chainring.batch-size={}", [1, 3, 64][random.usize(..3)])]);
    random_plan(random).into_iter().for_each(|(key, value)| _ = env.set(key, value));
    let (mut inputs, streams): (Vec<_>, Vec<_>) =
        (0..random.usize(1..4)).map(|_| Input::random(&env, random)).unzip();
    let streams: Vec<_> = streams.into_iter().map(|times| exchange(times, random)).collect();
    let all = exchange(streams.into_iter().reduce(DataStream::union).unwrap(), random);
    let counts = all.key_by(|time| time % 2).window(Tumbling::new(millis(2))).count();
    let counts = counts.window_all(Tumbling::new(millis(4))).sum(|window| window.value);
    let mut counts = counts.map(|window| window.value).collect();

    let (mut job, mut now, mut records) = (Harness::new(env).unwrap(), 0, 0);
    for _ in 0..40 {
        let chosen = random.usize(..inputs.len());
        let input = &mut inputs[chosen];
        for _ in 0..random.usize(1..12) {
            (now, records) = (now + random.i64(0..5), records + 1);
            input.undelivered.push_back(now);
        }
        if input.may_idle || random.bool() {
            input.deliver(random);
        }
        // Until a look has found them, files that may turn idle have not arrived.
        let must_look = input.may_idle && matches!(input.feed, Feed::Files { .. });
        job.interleave(random.u64(..), millis(if must_look { 5 } else { 1 })).unwrap();
        match random.u8(..16) {
            0..4 => job.advance(millis(2 * IDLE_AFTER_MS)).unwrap(),
            4 => job.restore().unwrap(),
            5 => job.replan(random_plan(random)).unwrap(),
            _ => {}
        }
    }
    inputs.iter_mut().for_each(|input| input.deliver(random));
    job.advance(millis(5)).unwrap();
    let last: u64 = inputs.iter().map(|input| input.reach(now + 100)).sum();
    job.advance(millis(4 * IDLE_AFTER_MS)).unwrap();
    let in_time: u64 = counts.ready().into_iter().sum();
    let report = job.finish().unwrap();

    assert_eq!(in_time + counts.sum::<u64>(), records + last, "job {seed}:\n{report}");
    if !inputs.iter().any(|input| input.may_stall) {
        assert_eq!(in_time, records, "job {seed} did not fire its windows:\n{report}");
    }
}

#[test]
fn random_jobs_have_no_late_record_and_fire_their_windows() {
    let jobs = std::env::var("CHAINRING_RANDOM_JOBS").map_or(300, |jobs| jobs.parse().unwrap());
    (0..jobs).for_each(check);
}
