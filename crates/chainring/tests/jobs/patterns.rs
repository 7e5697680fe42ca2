//! What the corpus of patterns cannot show: limits, cleaning up, mistakes, and where Flink errs.

use chainring::pattern::{AfterMatch, Pattern};
use chainring::prelude::*;
use chainring::testing::StateCount;

use crate::support::{failure_of, in_all_conditions, sorted};

type Event = (i64, char);

fn is(wanted: char) -> impl Fn(&Event) -> bool {
    move |(_, letter)| letter.eq_ignore_ascii_case(&wanted)
}

fn begin(letter: char) -> Pattern<Event> {
    Pattern::begin("a", is(letter))
}

fn look_for(env: &Env, pattern: Pattern<Event>, letters: &str) -> DataStream<String> {
    let events =
        env.items((0..).zip(letters.chars())).assign_event_time(|it| it.0, Watermarks::ascending());
    events.key_by(|_| ()).pattern(pattern).select(|found| found.all().map(|it| it.1).collect())
}

#[test]
fn negations_hold_where_flink_overlooks_them() {
    let not_x = |pattern: Pattern<Event>| pattern.not_followed_by("x", is('x'));
    let then_b = |pattern: Pattern<Event>| pattern.followed_by("b", is('b'));
    #[rustfmt::skip]
    let cases = [
        (then_b(not_x(begin('a').times_in(1..=2))), "axAb", &["Ab"][..]),
        (then_b(not_x(begin('a'))).times_in(1..=2), "abxB", &["ab", "abB"]),
        (then_b(not_x(begin('a')).not_next("y", is('y'))), "a.xbA.b", &["Ab"]),
        (not_x(begin('a')).not_followed_by("y", is('y')).within(millis(9)), "a.yA.", &["A"]),
        (not_x(begin('a').one_or_more()).within(millis(9)), "aA", &["A", "a", "aA"]),
        (then_b(begin('a').not_next("x", is('x'))).optional(), "axA.", &["A"]),
    ];
    for (pattern, letters, expected) in cases {
        let env = Env::new();
        let found = look_for(&env, pattern, letters).collect();
        env.execute("negations").unwrap();
        assert_eq!(sorted(found), expected, "{letters}");
    }
}

#[test]
fn partial_matches_that_multiply_fail_the_job_by_its_operators_name() {
    let doubling = || begin('a').one_or_more().allow_combinations().followed_by("b", is('b'));
    let run = |pattern| {
        failure_of(|env| _ = look_for(env, pattern, &"a".repeat(200)).name("fraud").print())
    };
    for (message, limit) in [(run(doubling()), 10_000), (run(doubling().max_partial_matches(7)), 7)]
    {
        let expected = format!("over {limit} partial matches");
        assert!(message.contains("`fraud`") && message.contains(&expected), "{message}");
    }
}

#[test]
fn matches_that_wait_for_an_older_one_are_not_partial() {
    let pattern =
        begin('a').followed_by("b", is('b')).and(|it, so_far| it.1 == 'b' && so_far["a"].1 == 'a');
    let pattern = pattern.within(millis(500)).after_match(AfterMatch::SkipPastLastEvent);
    let (env, letters) = (Env::new(), format!("A{}", "ab".repeat(200)));
    let found = look_for(&env, pattern.max_partial_matches(5), &letters.repeat(2)).collect();
    env.execute("waiting").unwrap();
    assert_eq!(found.into_vec(), ["ab"; 400]);
}

#[test]
fn a_long_match_has_all_its_events_and_none_from_its_gaps() {
    let middle = begin('a').followed_by("x", is('x')).one_or_more().greedy();
    let (env, letters) = (Env::new(), format!("a{}b", ".x.XX".repeat(3000)));
    let pattern = middle.followed_by("b", is('b')).after_match(AfterMatch::SkipPastLastEvent);
    let found = look_for(&env, pattern, &letters).collect();
    env.execute("long").unwrap();
    assert!(found.into_vec() == [letters.replace('.', "")]);

    let many =
        begin('a').one_or_more().greedy().followed_by("b", is('b')).max_partial_matches(1000);
    let message = failure_of(|env| _ = look_for(env, many, &"a.".repeat(490)).print());
    assert!(message.contains("over 200000 runs of events"), "{message}");
}

#[test]
fn a_pattern_keeps_only_the_events_that_its_matches_have() {
    in_all_conditions(|env, start| {
        let (input, stream) = env.channel::<Event>(4096);
        // The first waits for ever, while the others come and go.
        let pattern =
            begin('a').followed_by("b", is('b')).and(|it, so_far| it.0 == so_far["a"].0 + 1);
        let mut found = stream
            .key_by(|_| ())
            .pattern(pattern.within(hours(1)))
            .select(|it| it["b"].0)
            .collect();
        let mut job = start(env);
        let letters = "a.".chars().chain("ab.".chars().cycle().take(3000));
        (0..).zip(letters).for_each(|event| input.send_at(event, event.0).unwrap());
        job.step().unwrap();
        let waiting = job.state().unwrap().bytes;
        input.watermark(5000).unwrap();
        job.step().unwrap();
        assert_eq!(found.ready(), Vec::from_iter((3..3002).step_by(3)));
        assert!(job.state().unwrap().bytes < waiting / 20);
        input.watermark(3_600_000).unwrap();
        job.step().unwrap();
        assert_eq!(job.state().unwrap(), StateCount::default());
    });
}

#[test]
fn mistakes_in_patterns_are_named() {
    let any = |_: &Event| true;
    #[rustfmt::skip]
    let cases = [
        ("two steps called `a`", begin('a').next("a", any)),
        ("at least one event", begin('a').optional()),
        ("`a` can never have so many", begin('a').times(0)),
        ("`a` does not repeat", begin('a').greedy()),
        ("`b` is a negation", begin('a').not_next("b", any).one_or_more()),
        ("needs `within`", begin('a').not_followed_by("b", any)),
        ("negation cannot follow an optional", begin('a').next("b", any).optional().not_next("c", any)),
        ("cannot follow a greedy", begin('a').one_or_more().greedy().next("b", any).optional()),
        ("no step `z` with events", begin('a').after_match(AfterMatch::SkipToLast("z"))),
        ("at least a millisecond", begin('a').within(millis(0))),
        ("no step `z`, but only a", begin('a').and(|_, so_far| so_far.last("z").is_none())),
    ];
    for (expected, pattern) in cases {
        let message = failure_of(|env| _ = look_for(env, pattern, "a").print());
        assert!(message.contains(expected), "{message}");
    }
}
