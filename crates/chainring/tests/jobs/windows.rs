//! What the corpus of time cases leaves out: cost, processing time and early results.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use chainring::prelude::*;
use chainring::testing::Harness;

use crate::support::sorted;

/// A sum that counts the work done for it.
struct Metered(Arc<AtomicUsize>);

impl Aggregate<i64> for Metered {
    type Acc = i64;
    type Out = i64;

    fn create(&self) -> i64 {
        0
    }

    fn add(&self, sum: &mut i64, time: &i64) {
        self.merge(sum, time);
    }

    fn merge(&self, sum: &mut i64, other: &i64) {
        self.0.fetch_add(1, Relaxed);
        *sum += other;
    }

    fn result(&self, sum: &i64) -> i64 {
        *sum
    }
}

#[test]
fn a_small_slide_costs_no_more_for_each_record_in_or_out() {
    const HOUR: i64 = 3_600_000;
    for (size, slide, step) in [(HOUR, 60_000, 7_000), (HOUR, 1_000, 7_000), (1_600, 700, 30)] {
        let mut random = fastrand::Rng::with_seed(9);
        let times = Vec::from_iter((-600..600).map(|n| n * step + random.i64(0..3 * step)));
        let (env, work) = (Env::new(), Arc::<AtomicUsize>::default());
        let windows = env
            .items(times.clone())
            .assign_event_time(|time| *time, Watermarks::bounded(millis(3 * step as u64)))
            .window_all(Sliding::new(millis(size as u64), millis(slide as u64)))
            .aggregate(Metered(work.clone()))
            .collect();
        env.execute("job").unwrap();

        let starts = (-600 * step - size) / slide - 1..=(603 * step) / slide;
        let naive = starts.map(|n| n * slide).filter_map(|start| {
            let within = times.iter().filter(|time| start <= **time && **time < start + size);
            within.copied().reduce(|sum, time| sum + time).map(|sum| (start, start + size, sum))
        });
        let windows = Vec::from_iter(windows.map(|it| (it.start, it.end, it.value)));
        assert!(windows.iter().copied().eq(naive), "size {size}, slide {slide}");
        let (work, records) = (work.load(Relaxed), times.len() + windows.len());
        assert!(work <= 3 * records, "{work} adds and merges for {records} records");
    }
}

#[test]
fn early_and_late_results_cost_a_few_merges_each() {
    let (env, work) = (Env::new(), Arc::<AtomicUsize>::default());
    let (input, ones) = env.channel::<i64>(512);
    let windows = ones.window_all(Sliding::new(millis(200), millis(1)));
    let windows = windows.allowed_lateness(millis(200)).early_results(seconds(1));
    let mut results = windows.aggregate(Metered(work.clone())).collect();
    let mut job = Harness::new(env).unwrap();
    let mut settle = |firing| {
        job.advance(seconds(1)).unwrap();
        let (results, work) = (results.ready(), work.swap(0, Relaxed));
        assert!(results.len() >= 100 && results.iter().all(|it| it.firing == firing));
        assert!(work <= 4 * results.len(), "{work} merges for {} results", results.len());
    };
    (0..200).for_each(|time| input.send_at(1, time).unwrap());
    settle(Firing::Early);
    input.watermark(300).unwrap();
    settle(Firing::OnTime);
    input.send_at(1, 100).unwrap();
    settle(Firing::Late);
}

/// `sum` runs on panes, and `fold` window by window.
#[test]
fn panes_agree_with_single_windows_under_disorder_restores_and_rescaling() {
    for seed in 0..60 {
        let mut random = fastrand::Rng::with_seed(seed);
        let (slide, lateness) = (random.u64(1..12), random.u64(0..3) * 20);
        let size = slide + random.u64(1..60);
        let env = Env::new();
        let (input, records) = env.channel::<(u8, u64)>(64);
        let windows = || {
            let keyed = records.clone().key_by(|(key, _)| *key);
            let windows = keyed.window(Sliding::new(millis(size), millis(slide)));
            windows.allowed_lateness(millis(lateness)).early_results(seconds(3))
        };
        let by_panes = windows().sum(|(_, n)| *n).collect();
        let singly = windows().fold(0, |sum, (_, n)| *sum += n).collect();

        let (mut job, mut watermark) = (Harness::new(env).unwrap(), -200);
        for _ in 0..60 {
            for _ in 0..random.usize(..12) {
                let key = if random.bool() { random.u8(..3) } else { random.u8(..40) };
                input.send_at((key, random.u64(..1000)), watermark + random.i64(-70..40)).unwrap();
            }
            watermark += if random.u8(..15) == 0 { 150 } else { random.i64(0..12) };
            input.watermark(watermark).unwrap();
            job.advance(seconds(1)).unwrap();
            if random.u8(..12) == 0 {
                job.replan([("parallelism.default", random.usize(1..4))]).unwrap();
            }
        }
        job.finish().unwrap();

        let [(early, closed), (least_early, expected)] = [by_panes, singly].map(|results| {
            sorted(results).into_iter().partition::<Vec<_>, _>(|it| it.firing == Firing::Early)
        });
        assert!(!expected.is_empty() && closed == expected, "seed {seed}");
        // Panes may also repeat an open window that lies between two changed ones.
        assert!(least_early.iter().all(|it| early.binary_search(it).is_ok()), "seed {seed}");
    }
}

#[test]
fn processing_time_windows_go_by_the_clock_and_fire_at_the_end() {
    let env = Env::new();
    let (input, numbers) = env.channel::<u32>(8);
    let keyed = numbers.key_by(|_| ());
    let windows = [
        keyed.clone().window(Tumbling::new(seconds(10)).offset(seconds(2)).processing_time()),
        keyed.clone().window(Sliding::new(seconds(10), seconds(5)).processing_time()),
        keyed.window(Session::new(seconds(5)).processing_time()),
    ];
    let mut sums = windows.map(|windows| windows.sum(|n| *n).collect());
    let mut fired = || {
        sums.each_mut().map(|sums| {
            Vec::from_iter(sums.ready().iter().map(|it| (it.start / 1000, it.end / 1000, it.value)))
        })
    };
    let mut job = Harness::new(env).unwrap().restore_after_every_step();
    for (number, pause) in [(1, 4), (2, 6)] {
        input.send(number).unwrap();
        job.advance(seconds(pause)).unwrap();
    }
    assert_eq!(fired(), [vec![(-8, 2, 1)], vec![(-5, 5, 3), (0, 10, 3)], vec![(0, 9, 3)]]);
    input.send(4).unwrap();
    job.finish().unwrap();
    assert_eq!(fired(), [vec![(2, 12, 6)], vec![(5, 15, 4), (10, 20, 4)], vec![(10, 15, 4)]]);
}

#[test]
fn a_window_fires_early_on_time_and_late_and_then_gives_records_away() {
    const LATE: SideOutput<i64> = SideOutput::new("late");
    // The second overlaps, and so runs on panes.
    for slide in [100, 50] {
        let env = Env::new();
        let (input, times) = env.channel::<i64>(8);
        let counts = times
            .window_all(Sliding::new(millis(100), millis(slide)))
            .early_results(seconds(1))
            .allowed_lateness(millis(100))
            .late_records(LATE)
            .count();
        let late = counts.side_output(LATE).collect();
        let mut first = counts.filter(|window| window.start == 0).collect();
        let mut job = Harness::new(env).unwrap().restore_after_every_step();
        let mut step = |watermark, times: &[i64]| {
            input.watermark(watermark).unwrap();
            times.iter().for_each(|time| input.send_at(*time, *time).unwrap());
            job.advance(seconds(1)).unwrap();
            Vec::from_iter(first.ready().into_iter().map(|it| (it.firing, it.value)))
        };
        assert_eq!(step(0, &[10, 20]), [(Firing::Early, 2)]);
        assert_eq!(step(0, &[]), []);
        assert_eq!(step(0, &[30]), [(Firing::Early, 3)]);
        assert_eq!(step(99, &[40]), [(Firing::OnTime, 3), (Firing::Late, 4)]);
        assert_eq!(step(199, &[45]), []);
        assert_eq!(job.finish().unwrap().operator("window").unwrap().late_records, 1);
        assert_eq!(late.into_vec(), [45]);
    }
}

#[test]
fn every_window_function_sees_the_same_records() {
    let env = Env::new();
    let windows = {
        let numbers = env.items([3u32, 1, 2, 6, 5, 4, 7]);
        move || numbers.clone().count_window_all(3)
    };
    let results = [
        windows().min(|n| *n),
        windows().max(|n| *n),
        windows().reduce(|digits, n| digits * 10 + n),
        windows().fold(9, |digits, n| *digits = *digits * 10 + n),
    ];
    let results = results.map(|stream| stream.collect().map(|window| window.value));
    let whole = windows().process(|_, window, records, context| {
        context.emit((window.start, records.to_vec()));
        Ok(())
    });
    let whole = whole.collect();
    env.execute("functions").unwrap();
    assert_eq!(results.map(sorted), [[1, 4], [3, 6], [312, 654], [9312, 9654]]);
    assert_eq!(whole.into_vec(), [(0, vec![3, 1, 2]), (0, vec![6, 5, 4])]);
}

/// The bytes of a savepoint, taken once the window has had these records and given so many results.
fn state_bytes<U: Data>(
    records: std::ops::Range<u64>,
    results: usize,
    window: impl FnOnce(DataStream<u64>) -> DataStream<U>,
) -> u64 {
    let (env, directory) = (Env::new(), tempfile::tempdir().unwrap());
    let (input, numbers) = env.channel(1024);
    let mut fired = window(numbers).collect();
    let job = env.start("test").unwrap();
    records.for_each(|number| input.send(number).unwrap());
    assert_eq!(fired.by_ref().take(results).count(), results);
    let files = std::fs::read_dir(job.savepoint(directory.path()).unwrap()).unwrap();
    files.map(|file| file.unwrap().metadata().unwrap().len()).sum()
}

#[test]
fn a_key_whose_count_window_has_fired_takes_no_room() {
    let pairs = |numbers: DataStream<u64>| numbers.key_by(|n| n / 2).count_window(2).count();
    assert!(state_bytes(0..20_000, 10_000, pairs) < state_bytes(0..2, 1, pairs) + 100);
}

#[test]
fn a_sliding_count_window_keeps_each_record_once() {
    let last = |numbers: DataStream<u64>| {
        let windows = numbers.key_by(|_| ()).sliding_count_window(500, 1);
        windows.process(|_, window, last, context| {
            assert_eq!(last, Vec::from_iter(window.start as u64..window.end as u64));
            context.emit(());
            Ok(())
        })
    };
    assert!(state_bytes(0..2000, 2000, last) < state_bytes(0..1, 1, last) + 500 * 10);
}

#[test]
fn one_key_with_thousands_of_records_in_any_order_is_joined_and_put_into_sessions() {
    const RECORDS: i64 = 5000;
    // Runs of five, 1 ms apart, every 10 ms.
    let mut times: Vec<i64> = (0..RECORDS).map(|n| n / 5 * 10 + n % 5).collect();
    fastrand::Rng::with_seed(1).shuffle(&mut times);
    let env = Env::new();
    let times = env.items(times).assign_event_time(|time| *time, Watermarks::bounded(hours(1)));
    let by_key = times.key_by(|_| ());
    let sessions = by_key.clone().window(Session::new(millis(1))).count().collect();
    let pairs = by_key.clone().interval_join(by_key, 1..=1).pairs(|a, b| b - a).collect();
    env.execute("test").unwrap();
    let sessions = sessions.map(|session| (session.start, session.value));
    assert!(sessions.eq((0..RECORDS / 5).map(|run| (run * 10, 5))));
    assert_eq!(pairs.into_vec(), vec![1; RECORDS as usize / 5 * 4]);
}
