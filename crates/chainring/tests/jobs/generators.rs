//! Watermark generators of the user's own.

use chainring::prelude::*;
use chainring::time::WatermarkGenerator;

use crate::support::{in_all_conditions, sorted};

/// A time, and whether the record says that all up to that time have come.
type Record = (i64, bool);

fn punctuated((_, is_last): &Record, time: i64) -> Option<i64> {
    is_last.then_some(time)
}

#[test]
fn a_generator_decides_which_records_are_late() {
    in_all_conditions(|env, start| {
        let (input, stream) = env.channel::<Record>(16);
        let timed = stream.assign_event_time(|it| it.0, Watermarks::custom(|| punctuated));
        let counts = timed.window_all(Tumbling::new(millis(10))).count();
        let (mut counts, mut job) = (counts.map(|it| (it.start, it.value)).collect(), start(env));
        let mut play = |records: &[Record]| {
            records.iter().for_each(|record| input.send(*record).unwrap());
            job.step().unwrap();
            counts.ready()
        };
        // One from the future is no promise.
        assert_eq!(play(&[(50, false), (1 << 50, true), (3, false)]), []);
        assert_eq!(play(&[(9, true), (4, false), (12, false), (5, true)]), [(0, 2)]);
        assert_eq!(play(&[(6, false), (19, true)]), [(10, 2)]);
    });
}

#[test]
fn each_split_has_a_generator_of_its_own() {
    let (directory, env) =
        (tempfile::tempdir().unwrap(), crate::support::env_with(&["chainring.batch-size=1"]));
    for (name, times) in [("a", [100, 110, 120]), ("b", [1, 2, 3])] {
        let lines = times.map(|time| format!("[{time},false]\n")).concat();
        std::fs::write(directory.path().join(format!("{name}.jsonl")), lines).unwrap();
    }
    // It would be wrong for the records of both.
    let one_behind = || {
        let mut last = None;
        move |_: &Record, time| {
            last.replace(time).inspect(|last| assert!(time - last <= 10 && time > *last))
        }
    };
    let files = JsonLines::<Record>::new(directory.path())
        .event_time(|it| it.0, Watermarks::custom(one_behind));
    let counts =
        env.source(files).window_all(Tumbling::new(millis(1))).count().map(|it| it.start).collect();
    env.execute("splits").unwrap();
    assert_eq!(sorted(counts), [1, 2, 3, 100, 110, 120]);
}

/// While nothing comes, the watermark follows the clock a second behind.
struct BehindTheClock;

impl<T> WatermarkGenerator<T> for BehindTheClock {
    fn on_record(&mut self, _: &T, _: i64) -> Option<i64> {
        None
    }

    fn on_silence(&mut self, now: i64) -> Option<i64> {
        Some(now - 1000)
    }
}

#[test]
fn a_generator_can_move_time_on_while_nothing_comes() {
    in_all_conditions(|env, start| {
        let strategy = || Watermarks::custom(|| BehindTheClock);
        let (input, stream) = env.channel::<Record>(4);
        let topic = crate::topic::Topic::new(1);
        let of_source = env
            .source(topic.clone().event_time(|time| *time, Watermarks::custom(|| BehindTheClock)));
        let timed =
            [stream.assign_event_time(|it| it.0, strategy()), of_source.map(|time| (time, false))];
        let mut counts = timed.map(|it| it.window_all(Tumbling::new(seconds(1))).count().collect());
        let mut job = start(env);
        input.send((500, false)).unwrap();
        topic.append(0, [500]);
        job.advance(millis(1900)).unwrap();
        assert_eq!(counts.each_mut().map(|it| it.ready().len()), [0, 0]);
        job.advance(millis(300)).unwrap();
        assert_eq!(counts.each_mut().map(|it| it.ready().len()), [1, 1]);
    });
}
