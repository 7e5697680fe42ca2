//! What a programmer is told when a function fails or a call is misused.

use std::num::TryFromIntError;

use chainring::Permanent;
use chainring::prelude::*;

use crate::support::env_with;

#[test]
fn a_failure_names_its_operator_and_subtask_and_ends_an_endless_job() {
    type Culprit = fn(DataStream<u64>) -> DataStream<u64>;
    let culprits: [(Culprit, &str); 4] = [
        (|it| it.inspect(|n| assert!(*n != 3001, "boom")), "panicked: boom"),
        (|it| it.try_map(|n| if n == 3001 { Err("bad") } else { Ok(n) }), "failed: bad"),
        (
            |it| {
                it.async_map(Calls::ordered(9), async |n| {
                    assert!(n != 3001, "in a future");
                    Fallible::Ok(n)
                })
            },
            "panicked: in a future",
        ),
        (
            |it| {
                let open =
                    |it: &Subtask| if it.index == 1 { Err("refused".into()) } else { Ok(()) };
                it.map_with(open, |(), n| Ok(n))
            },
            "failed: refused",
        ),
    ];
    for (culprit, ending) in culprits {
        for chaining in [true, false] {
            let env = env_with(&["parallelism.default=2"]);
            env.set("pipeline.operator-chaining.enabled", chaining);
            let numbers = env.source(Generator::endless(|n| n));
            culprit(numbers).name("culprit").rebalance().for_each(drop);
            // Neither a silent branch nor one that is blocked on its reader may keep the job alive.
            let (_silent, never) = env.channel::<u64>(1);
            never.for_each(drop);
            let _unread = env.iter(0u64..).rebalance().collect_lazily();
            let error = env.execute("failing").unwrap_err();
            assert_eq!((error.code(), error.operator()), ("operator", Some("culprit")));
            let message = error.to_string();
            assert!(message.starts_with(&format!("operator `culprit` ({}:", file!())), "{message}");
            assert!(message.ends_with(&format!("subtask 1 of 2, {ending}")), "{message}");
        }
    }
}

#[test]
fn a_sinks_error_can_be_downcast() {
    let env = Env::new();
    env.items([1u32, 300]).try_for_each(|n| u8::try_from(n).map(drop));
    assert!(env.execute("narrow").unwrap_err().cause().unwrap().is::<TryFromIntError>());
}

#[test]
fn an_error_says_whether_a_restart_can_help() {
    #[derive(Debug)]
    struct Wrapper(Permanent);

    impl std::fmt::Display for Wrapper {
        fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
            f.write_str("cannot load")
        }
    }

    impl std::error::Error for Wrapper {
        fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
            Some(&self.0)
        }
    }

    fn fail(env: &Env, error: fn() -> chainring::BoxError) {
        env.items([1]).try_for_each(move |_| Err(error()));
    }
    type Job = fn(&Env);
    let jobs: [(Job, bool); 8] = [
        (|env| fail(env, || "the server is down".into()), false),
        (|env| fail(env, || panic!("boom")), false),
        (|env| fail(env, || Permanent::new("no such table").into()), true),
        (|env| fail(env, || Wrapper(Permanent::new("no such table")).into()), true),
        (|env| fail(env, || chainring::Rejected::new("no number", "x").into()), true),
        (|env| _ = env.items([1]).map(|n| n).skip_errors().print(), true),
        (|env| _ = env.set("parallelism.default", "many").items([1]).print(), true),
        (|env| _ = env.items([1]).uid("twice").map(|n| n).uid("twice").print(), true),
    ];
    for (declare, is_permanent) in jobs {
        let env = Env::new();
        declare(&env);
        let error = env.execute("failing").unwrap_err();
        assert_eq!(error.is_permanent(), is_permanent, "{error}");
    }
}

#[test]
fn a_function_that_never_returns_is_named_and_left_behind() {
    let env = env_with(&["task.cancellation.timeout=50ms"]);
    let (entered, blocked) = crossbeam_channel::bounded(0);
    let wait = move |()| (0..2).for_each(|_| _ = entered.send(()));
    env.items([()]).for_each(wait).name("blocked");
    let job = env.start("stuck").unwrap();
    blocked.recv().unwrap();
    job.cancel();
    let error = job.wait().unwrap_err();
    assert_eq!(error.code(), "stuck");
    assert!(error.to_string().contains("items -> blocked"), "{error}");
}

#[test]
#[rustfmt::skip] // Each call stays on the line that its message must give.
fn a_misuse_is_reported_with_its_line() {
    const SIDE: SideOutput<u64> = SideOutput::new("side");
    fn keyed(numbers: DataStream<u64>) -> KeyedStream<u64, u64> {
        numbers.key_by(|n| *n)
    }
    type Misuse = fn(DataStream<u64>);
    let misuses: &[(u32, Misuse, &str)] = &[
        (line!(), |it| _ = it.side_output(SIDE), "straight after a process function"),
        (line!(), |it| _ = it.rebalance().errors(), "straight after a source"),
        (line!(), |it| _ = it.union(Env::new().items([1])), "different environments"),
        (line!(), |it| _ = it.window_all(Tumbling::new(millis(0))), "at least 1"),
        (line!(), |it| _ = it.count_window_all(0), "at least 1"),
        (line!(), |it| _ = keyed(it).state_ttl(days(1)).window(Session::new(days(1))), "state_ttl"),
        (line!(), |it| _ = keyed(it.clone()).interval_join(keyed(it), 0..), "upper"),
        (line!(), |it| _ = it.parallelism(2).for_each(drop), "items"),
        (line!(), |it| _ = it.for_each(drop).parallelism(0), "parallelism"),
        (line!(), |it| _ = it.forward().for_each(drop).parallelism(2), "forward"),
        (line!(), |it| _ = it.uid("twin").for_each(drop).uid("twin"), "twin"),
        (line!(), |it| _ = keyed(it).count().max_parallelism(2).parallelism(3), "max"),
        (line!(), |it| _ = keyed(it).window(Tumbling::new(days(1))).count(), ".event_time("),
    ];
    for (line, misuse, words) in misuses {
        let env = Env::new();
        misuse(env.items([1]));
        let message = env.execute("misuse").expect_err(words).to_string();
        assert!(message.contains(&format!("{}:{line}", file!())), "line {line}: {message}");
        assert!(message.contains(words), "line {line}: {message}");
    }
}
