//! Sums that do not fit their type.

use std::num::Wrapping;
use std::ops::AddAssign;
use std::time::Duration;

use chainring::aggregate::{Count, Sum};
use chainring::prelude::*;

use crate::support::env_with;

/// The error of a job that reads the value at 0 ms and at 10 ms. It would restart if it could.
fn error_of<N: Data>(value: N, sum: impl Fn(KeyedStream<(), N>)) -> String {
    let env = env_with(&["restart-strategy.type=exponential-delay"]);
    let timed = env.items([(0i64, value.clone()), (10, value)]);
    sum(timed.assign_event_time(|it| it.0, Watermarks::ascending()).map(|it| it.1).key_by(|_| ()));
    env.execute("test").unwrap_err().to_string()
}

#[test]
fn every_built_in_sum_ends_the_job_when_it_overflows() {
    fn end<T: Data>(stream: DataStream<T>) {
        stream.for_each(drop);
    }
    let sliding = || Sliding::new(millis(20), millis(10));
    let sums: [&dyn Fn(KeyedStream<(), u8>); 7] = [
        &|it| end(it.sum(u8::clone)),
        &|it| end(it.aggregate((Count, Sum(u8::clone)))),
        &|it| end(it.count_window(2).sum(u8::clone)),
        &|it| end(it.window(Tumbling::new(seconds(1))).sum(u8::clone)),
        &|it| end(it.window(Session::new(seconds(1))).sum(u8::clone)),
        // Each pane's sum fits, and their merge does not.
        &|it| end(it.window(sliding()).sum(u8::clone)),
        &|it| end(it.window(sliding()).two_stage().sum(u8::clone)),
    ];
    for sum in sums {
        let error = error_of(200, sum);
        assert!(error.contains("failed: a sum has overflowed `u8`"), "{error}");
    }
}

#[test]
fn signed_integers_floats_and_durations_are_checked_too() {
    fn overflows<N: Data + Default + AddAssign>(value: N) {
        let error = error_of(value, |it| _ = it.sum(N::clone).for_each(drop));
        assert!(error.contains("a sum has overflowed"), "{error}");
    }
    overflows(i64::MIN);
    overflows(f32::MAX);
    overflows(f64::MIN);
    overflows(Duration::MAX);
}

#[test]
fn a_type_that_is_meant_to_wrap_still_does() {
    let env = Env::new();
    let sums = env.items([200u8, 100]).key_by(|_| ()).sum(|n| Wrapping(*n)).collect();
    env.execute("test").unwrap();
    assert_eq!(sums.last(), Some(((), Wrapping(44))));
}
