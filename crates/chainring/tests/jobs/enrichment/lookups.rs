//! Retries, fallbacks and cached lookups.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};

use chainring::prelude::*;
use chainring::testing::Harness;
use chainring::{Cache, Permanent, Results};

use crate::support::eventually;

/// How often a service has been called for each small number.
#[derive(Clone, Default)]
struct Service(Arc<[AtomicU32; 8]>);

impl Service {
    /// Which call this is, from 1.
    fn call(&self, key: usize) -> u32 {
        self.0[key].fetch_add(1, SeqCst) + 1
    }

    fn calls(&self) -> Vec<u32> {
        self.0.iter().map(|calls| calls.load(SeqCst)).collect()
    }
}

#[test]
fn a_call_is_repeated_until_it_succeeds_is_permanent_or_has_no_retries_left() {
    let (env, service) = (Env::new(), Service::default());
    let (calls, called) = (Calls::ordered(8).retries(2, millis(1)), service.clone());
    let call = move |key: usize| {
        let nth = called.call(key);
        async move {
            match key {
                5 => Err(Permanent::new("no such key").into()),
                _ if nth as usize <= key => Err(format!("failure {nth}").into()),
                _ => Fallible::Ok(format!("call {nth}")),
            }
        }
    };
    let replies = env
        .items([0, 2, 3, 5])
        .async_map_or(calls, call, |key, why| format!("{key}: {why}"))
        .collect();
    env.execute("retries").unwrap();
    assert_eq!(replies.into_vec(), ["call 1", "call 3", "3: failure 3", "5: no such key"]);
    assert_eq!(service.calls(), [1, 0, 3, 3, 0, 1, 0, 0]);
}

#[test]
fn each_attempt_has_the_whole_timeout() {
    let (env, service) = (Env::new(), Service::default());
    let replies = env.items([0]).async_map(
        Calls::ordered(1).timeout(millis(5)).retries(9, millis(1)),
        move |key| {
            let nth = service.call(key);
            async move { if nth < 3 { std::future::pending().await } else { Fallible::Ok(nth) } }
        },
    );
    let replies = replies.collect();
    env.execute("timeouts").unwrap();
    assert_eq!(replies.into_vec(), [3]);
}

/// Takes steps until there are so many results.
fn next<T: Data>(job: &mut Harness, results: &mut Results<T>, count: usize) -> Vec<T> {
    let mut all = Vec::new();
    eventually("the replies came", || {
        job.step().unwrap();
        all.extend(results.ready());
        all.len() >= count
    });
    all
}

#[test]
fn a_lookup_shares_calls_and_keeps_answers_but_not_errors_within_its_bounds() {
    let (env, service) = (Env::new(), Service::default());
    let (input, stream) = env.channel::<usize>(16);
    let call = move |key| {
        let nth = service.call(key);
        async move { if (key, nth) == (7, 1) { Err("down") } else { Ok(nth) } }
    };
    let answers =
        stream.lookup_or(Calls::ordered(8), Cache::new(2, minutes(1)), |key| *key, call, |_, _| 0);
    let (mut answers, mut job) =
        (answers.map(|(_, nth)| nth).collect(), Harness::new(env).unwrap());
    let mut ask = |pause, keys: &[usize]| {
        job.advance(pause).unwrap();
        keys.iter().for_each(|key| input.send(*key).unwrap());
        next(&mut job, &mut answers, keys.len())
    };
    assert_eq!(ask(seconds(0), &[1, 1, 2, 1]), [1, 1, 1, 1]);
    // The least recently used makes room.
    assert_eq!(ask(seconds(59), &[3, 1, 2]), [1, 1, 2]);
    assert_eq!(ask(seconds(1), &[2, 1]), [2, 2]);
    assert_eq!(ask(seconds(0), &[7]), [0]);
    assert_eq!(ask(seconds(0), &[7, 7]), [2, 2]);
}

#[test]
fn a_failed_lookup_rejects_each_record_that_has_waited_for_it() {
    let env = Env::new();
    let call = |key: u8| async move { if key == 0 { Err("down") } else { Ok(key) } };
    let answers = env.items([0, 1, 2]).lookup(
        Calls::ordered(8),
        Cache::new(9, minutes(1)),
        |n: &u8| n % 2,
        call,
    );
    let (errors, answers) =
        (answers.errors().map(|it| (it.record, it.reason)).collect(), answers.collect());
    env.execute("errors").unwrap();
    assert_eq!(answers.into_vec(), [(1, 1)]);
    assert_eq!(errors.into_vec(), ["0", "2"].map(|record| (record.to_owned(), "down".to_owned())));
}
