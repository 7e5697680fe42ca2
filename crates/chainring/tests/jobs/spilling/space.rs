//! State that is gone gives its disk space back.

use chainring::prelude::*;
use chainring::testing::Harness;

use super::{Disk, mix};

const KEYS: u64 = 10_000;

/// Gives each key a record, and lets an hour pass on both clocks.
fn assert_frees(hold: fn(DataStream<(u64, String)>)) {
    let disk = Disk::new();
    let env = disk.env("256k");
    let (input, records) = env.channel(KEYS as usize);
    hold(records);
    let mut job = Harness::new(env).unwrap();
    (0..KEYS)
        .for_each(|key| input.send_at((key, mix(key).to_string().repeat(10)), key as i64).unwrap());
    job.step().unwrap();
    assert!(disk.bytes_in("spill") > 150 * KEYS, "{}", disk.bytes_in("spill"));
    input.watermark(3_600_000).unwrap();
    job.advance(hours(1)).unwrap();
    job.advance(seconds(1)).unwrap();
    assert!(disk.bytes_in("spill") < 15 * KEYS, "{}", disk.bytes_in("spill"));
    job.finish().unwrap();
    assert_eq!(disk.path("spill").read_dir().unwrap().count(), 0);
}

#[test]
fn expired_state_does() {
    assert_frees(|it| {
        _ = it.key_by(|it| it.0).state_ttl(minutes(1)).reduce(|_, it| it).for_each(drop)
    });
}

#[test]
fn fired_windows_do() {
    assert_frees(|it| {
        _ = it.key_by(|it| it.0).window(Session::new(minutes(1))).reduce(|_, it| it).for_each(drop)
    });
}

#[test]
fn the_pages_of_one_large_window_do() {
    assert_frees(|it| {
        let window = it.window_all(Tumbling::new(minutes(1)));
        window.process(|_, _, _, _: &mut Context<()>| Ok(())).for_each(drop);
    });
}

#[test]
fn a_large_map_that_is_overwritten_does_not_pile_up_pages() {
    let disk = Disk::new();
    let env = disk.env("256k");
    let (input, keys) = env.channel::<u64>(2000);
    let filled = keys.key_by(|_| ()).process(
        |n, map: &mut ValueState<MapState<u64, String>>, _: &mut KeyedContext<_, ()>| {
            map.or_default().insert(mix(n) % 2000, n.to_string().repeat(100));
            Ok(())
        },
    );
    filled.for_each(drop);
    let mut job = Harness::new(env).unwrap();
    for round in 0..40 {
        (0..200).for_each(|n| input.send(round * 200 + n).unwrap());
        job.advance(seconds(1)).unwrap();
        // The map has 800 kB, and each round rewrites about as much.
        assert!(disk.bytes_in("spill") < 5_000_000, "{}", disk.bytes_in("spill"));
    }
}
