//! Temporal and outer interval joins, against the plainest way to work them out.

use chainring::Input;
use chainring::prelude::*;
use chainring::testing::{Harness, StateCount};

use crate::support::{at_times, in_all_conditions, sorted};

/// A key, a time, and a number of its own.
type Record = (u8, i64, u32);

/// Sends records that are out of order but never late, and gives those of each side.
fn play(job: &mut Harness, inputs: [&Input<Record>; 2]) -> [Vec<Record>; 2] {
    let (mut random, mut sent) = (fastrand::Rng::with_seed(3), [Vec::new(), Vec::new()]);
    for id in 0..300 {
        let (side, now) = (random.usize(..2), i64::from(id));
        let record = (random.u8(..5), now + random.i64(0..20), id);
        inputs[side].send_at(record, record.1).unwrap();
        sent[side].push(record);
        if id % 17 == 0 {
            inputs.iter().for_each(|input| input.watermark(now).unwrap());
            job.step().unwrap();
        }
    }
    inputs.iter().for_each(|input| input.watermark(1000).unwrap());
    job.step().unwrap();
    sent
}

fn keyed(env: &Env) -> (Input<Record>, KeyedStream<u8, Record>) {
    let (input, stream) = env.channel::<Record>(64);
    (input, stream.key_by(|it| it.0))
}

fn with_times<T: Data>(stream: DataStream<T>) -> DataStream<(T, i64)> {
    stream.process(|it, context| {
        assert!(context.event_time() >= context.watermark(), "it is late");
        context.emit((it, context.event_time().unwrap()));
        Ok(())
    })
}

#[test]
fn each_record_meets_the_version_of_its_time() {
    in_all_conditions(|env, start| {
        let ((left, records), (right, table)) = (keyed(&env), keyed(&env));
        let is_deletion = |row: &Record| row.2.is_multiple_of(5);
        let join = records.clone().temporal_join(table.clone()).deletes_when(is_deletion);
        let mut outer =
            with_times(join.left_outer(|it, row| (it.2, row.map(|row| row.2))).name("outer"))
                .collect();
        let mut inner = records.temporal_join(table).pairs(|it, row| (it.2, row.2)).collect();
        let mut job = start(env);
        let [records, table] = play(&mut job, [&left, &right]);
        let version =
            |key, time| table.iter().filter(|it| it.0 == key && it.1 <= time).max_by_key(|it| it.1);
        let alive = |key, time| version(key, time).filter(|row| !is_deletion(row)).map(|row| row.2);
        let expected = records.iter().map(|&(key, time, id)| ((id, alive(key, time)), time));
        assert_eq!(sorted(outer.ready()), Vec::from_iter(expected));
        let expected =
            records.iter().filter_map(|&(key, time, id)| Some((id, version(key, time)?.2)));
        assert_eq!(sorted(inner.ready()), Vec::from_iter(expected));
        let left_over = job.state_of("outer").unwrap();
        assert_eq!((left_over.keys, left_over.timers), (5, 0));
        assert!(left_over.bytes < 5 * 100, "each key has one version: {left_over:?}");
    });
}

#[test]
fn a_record_behind_the_watermark_is_late_only_if_its_version_is_gone() {
    const LATE: SideOutput<Record> = SideOutput::new("late");
    in_all_conditions(|env, start| {
        let ((left, records), (right, table)) = (keyed(&env), keyed(&env));
        let joined = records.temporal_join(table).late_records(LATE).pairs(|it, row| (it.2, row.2));
        let (mut late, mut joined) = (joined.side_output(LATE).collect(), joined.collect());
        let mut job = start(env);
        [(0, 10, 1), (0, 20, 2)].into_iter().for_each(|it| right.send_at(it, it.1).unwrap());
        [&left, &right].into_iter().for_each(|input| input.watermark(30).unwrap());
        job.step().unwrap();
        [(0, 20, 7), (0, 19, 8)].into_iter().for_each(|it| left.send_at(it, it.1).unwrap());
        job.step().unwrap();
        assert_eq!((joined.ready(), late.ready()), (vec![(7, 2)], vec![(0, 19, 8)]));
    });
}

#[test]
fn a_version_from_behind_the_watermark_replaces_no_later_one() {
    in_all_conditions(|env, start| {
        let ((left, records), (right, table)) = (keyed(&env), keyed(&env));
        let join = records.temporal_join(table).deletes_when(|row| row.2 == 0);
        let mut joined = join.left_outer(|it, row| (it.2, row.map(|row| row.2))).collect();
        let mut job = start(env);
        let mut play = |rows: &[Record], records: &[Record], watermark| {
            rows.iter().for_each(|it| right.send_at(*it, it.1).unwrap());
            job.step().unwrap();
            records.iter().for_each(|it| left.send_at(*it, it.1).unwrap());
            [&left, &right].into_iter().for_each(|input| input.watermark(watermark).unwrap());
            job.step().unwrap();
        };
        play(&[(0, 10, 0), (1, 10, 1), (1, 20, 2)], &[], 25);
        play(&[(0, 5, 3), (1, 5, 4), (2, 5, 5)], &[(1, 15, 7), (0, 30, 8), (2, 30, 9)], 40);
        assert_eq!(sorted(joined.ready()), [(8, None), (9, Some(5))]);
    });
}

#[test]
fn a_record_without_a_partner_is_never_dated_before_itself() {
    let env = Env::new();
    let joined = at_times(&env, [0]).interval_join(at_times(&env, [1000]), 300..=600);
    let alone = with_times(joined.full_outer(|left, _| left.is_some())).collect();
    env.execute("alone").unwrap();
    assert_eq!(sorted(alone), [(false, 1000), (true, 601)]);
}

#[test]
fn outer_interval_joins_give_each_pair_and_each_record_without_one() {
    for offsets in [-3..=6, 4..=9, -25..=-22] {
        in_all_conditions(|env, start| {
            let ((left, lefts), (right, rights)) = (keyed(&env), keyed(&env));
            let join = || lefts.clone().interval_join(rights.clone(), offsets.clone());
            let ids = |a: Option<&Record>, b: Option<&Record>| (a.map(|it| it.2), b.map(|it| it.2));
            let mut full = with_times(join().full_outer(ids)).map(|it| it.0).collect();
            let mut of_left = join().left_outer(move |a, b| ids(Some(a), b)).collect();
            let mut of_right = join().right_outer(move |a, b| ids(a, Some(b))).collect();
            let mut job = start(env);
            let [lefts, rights] = play(&mut job, [&left, &right]);
            let pair = |a: &Record, b: &Record| a.0 == b.0 && offsets.contains(&(b.1 - a.1));
            let pairs = lefts.iter().flat_map(|a| {
                rights.iter().filter(|b| pair(a, b)).map(move |b| ids(Some(a), Some(b)))
            });
            let lone_lefts = lefts
                .iter()
                .filter(|a| !rights.iter().any(|b| pair(a, b)))
                .map(|a| ids(Some(a), None));
            let lone_rights = rights
                .iter()
                .filter(|b| !lefts.iter().any(|a| pair(a, b)))
                .map(|b| ids(None, Some(b)));
            let all = sorted(pairs.chain(lone_lefts).chain(lone_rights));
            assert_eq!(sorted(full.ready()), all);
            assert_eq!(
                sorted(of_left.ready()),
                sorted(all.iter().copied().filter(|it| it.0.is_some()))
            );
            assert_eq!(
                sorted(of_right.ready()),
                sorted(all.iter().copied().filter(|it| it.1.is_some()))
            );
            assert_eq!(job.state().unwrap(), StateCount::default());
        });
    }
}
