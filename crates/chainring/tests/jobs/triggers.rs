//! What the corpus of triggers cannot show: processing time, capped sessions, cleaning up, mistakes.

use chainring::prelude::*;
use chainring::testing::{Harness, StateCount};
use chainring::window::*;

use crate::support::{at_times, env_in, failure_of, in_all_conditions, sorted};

#[test]
fn a_continuous_trigger_in_processing_time_fires_until_its_window_closes() {
    in_all_conditions(|env, start| {
        let (input, stream) = env.channel::<u8>(8);
        let windows = stream.window_all(Tumbling::new(seconds(100)));
        let counts = windows.trigger(ContinuousTrigger::processing_time(seconds(5))).count();
        let mut counts = counts.map(|it| (it.firing, it.value)).collect();
        let mut job = start(env);
        input.send_at(0, 1).unwrap();
        job.advance(seconds(4)).unwrap();
        assert_eq!(counts.ready(), []);
        input.send_at(0, 2).unwrap();
        job.advance(seconds(6)).unwrap();
        assert_eq!(counts.ready(), [(Firing::Early, 2); 2]);
        assert_eq!(job.state().unwrap().timers, 2);
        input.watermark(99_999).unwrap();
        job.advance(seconds(60)).unwrap();
        assert_eq!(counts.ready(), [(Firing::OnTime, 2)]);
        assert_eq!(job.state().unwrap(), StateCount::default());
    });
}

#[test]
fn the_end_of_the_input_ends_continuous_triggers_with_one_last_result() {
    let continuous = [ContinuousTrigger::event_time, ContinuousTrigger::processing_time];
    for trigger in continuous.map(|new| new(millis(10))) {
        let env = Env::new();
        let (input, stream) = env.channel::<u8>(8);
        let timed = stream.window_all(Tumbling::new(days(9)).processing_time());
        let mut of_time = timed.trigger(Purging(trigger)).count().collect();
        let (other_input, stream) = env.channel::<u8>(8);
        let mut global = stream.window_all(Global).trigger(Purging(trigger)).count().collect();
        let job = Harness::new(env).unwrap();
        for input in [&input, &other_input] {
            [1, 25, 47].into_iter().for_each(|time| input.send_at(0, time).unwrap());
        }
        job.finish().unwrap();
        for results in [of_time.ready(), global.ready()] {
            assert_eq!(Vec::from_iter(results.iter().map(|it| it.value)), [3]);
        }
    }
}

#[test]
fn a_purged_global_window_leaves_nothing_and_an_idle_one_can_expire() {
    in_all_conditions(|env, start| {
        let (input, stream) = env.channel::<u32>(500);
        let windows = stream.key_by(|n| n / 2).state_ttl(minutes(1)).window(Global);
        let mut sums = windows.trigger(Purging(CountTrigger::new(2))).sum(|n| *n).collect();
        let mut job = start(env);
        (0..401).for_each(|n| input.send(n).unwrap());
        job.step().unwrap();
        assert_eq!(sums.ready().iter().map(|it| it.value).sum::<u32>(), (0..400).sum::<u32>());
        assert_eq!(job.state().unwrap().keys, 1);
        job.advance(minutes(1)).unwrap();
        assert_eq!(job.state().unwrap(), StateCount::default());
    });
}

/// The start, end and count of the sessions of these times, taken in order.
fn capped_sessions(times: &[i64], gap_of: fn(i64) -> i64, longest: i64) -> Vec<(i64, i64, u64)> {
    let (mut times, mut sessions) = (times.to_vec(), Vec::<(i64, i64, u64)>::new());
    times.sort();
    for time in times {
        if sessions.last().is_none_or(|(start, end, _)| time > *end || time >= start + longest) {
            sessions.push((time, time, 0));
        }
        let (start, end, count) = sessions.last_mut().unwrap();
        (*end, *count) = ((time + gap_of(time)).clamp(*end, *start + longest), *count + 1);
    }
    sessions
}

#[test]
fn where_sessions_are_cut_does_not_depend_on_the_order_of_arrival() {
    in_all_conditions(|env, start| {
        let (input, stream) = env.channel::<i64>(500);
        let spans = |it: Windowed<(), u64>| (it.start, it.end, it.value);
        let fixed = Session::new(millis(5)).max_length(millis(20));
        let dynamic =
            Session::with_gap(|time: &i64| millis(1 + *time as u64 % 9)).max_length(millis(20));
        let fixed = stream.clone().window_all(fixed).count().map(spans).collect();
        let dynamic = stream.window_all(dynamic).count().map(spans).collect();
        let (mut job, mut random) = (start(env), fastrand::Rng::with_seed(1));
        let times = Vec::from_iter((0..200).map(|nth| 2 * nth + random.i64(0..30)));
        for (nth, time) in (0..).zip(&times) {
            input.send_at(*time, *time).unwrap();
            if nth % 9 == 0 {
                // Just short of a record that would touch a session which it closes.
                input.watermark(2 * nth - 2).unwrap();
                job.step().unwrap();
            }
        }
        job.finish().unwrap();
        assert_eq!(fixed.into_vec(), capped_sessions(&times, |_| 5, 20));
        assert_eq!(dynamic.into_vec(), capped_sessions(&times, |time| 1 + time % 9, 20));
    });
}

#[test]
fn a_late_record_never_makes_a_session_longer_than_its_cap() {
    in_all_conditions(|env, start| {
        let (input, stream) = env.channel::<i64>(16);
        let sessions = stream.window_all(Session::new(millis(10)).max_length(millis(20)));
        let counts = sessions.allowed_lateness(millis(100)).count();
        let mut counts = counts.map(|it| (it.start, it.end, it.value)).collect();
        let mut job = start(env);
        [10, 18, 26].into_iter().for_each(|time| input.send_at(time, time).unwrap());
        input.watermark(50).unwrap();
        [5, 10, 30].into_iter().for_each(|time| input.send_at(time, time).unwrap());
        job.step().unwrap();
        assert_eq!(sorted(counts.ready()), [(5, 10, 1), (10, 30, 3), (10, 30, 4), (30, 40, 1)]);
    });
}

#[test]
fn a_record_is_late_if_the_cap_cuts_its_session_off_behind_the_watermark() {
    let env = Env::new();
    let (input, stream) = env.channel::<i64>(16);
    let sessions = stream.window_all(Session::new(millis(10)).max_length(millis(15)));
    let counts = sessions.count().name("counts").map(|it| (it.start, it.end, it.value)).collect();
    let job = Harness::new(env).unwrap();
    [10, 14].into_iter().for_each(|time| input.send_at(time, time).unwrap());
    input.watermark(13).unwrap();
    input.send_at(8, 8).unwrap();
    assert_eq!(job.finish().unwrap().operator("counts").unwrap().late_records, 1);
    assert_eq!(counts.into_vec(), [(10, 24, 2)]);
}

#[test]
fn a_restore_refuses_another_cap_or_kind_of_trigger() {
    type Declare = fn(KeyedStream<(), i64>) -> DataStream<Windowed<(), u64>>;
    fn sessions() -> DynamicSession<i64> {
        Session::with_gap(|_| seconds(1))
    }
    let changes: [Declare; 2] = [
        |it| it.window(sessions().max_length(millis(5))).trigger(CountTrigger::new(9)).count(),
        |it| it.window(sessions()).trigger(ContinuousTrigger::event_time(millis(5))).count(),
    ];
    let directory = tempfile::tempdir().unwrap();
    let start = |declare: Declare| {
        let env = env_in(&directory, &[]);
        let (input, stream) = env.channel::<i64>(1);
        declare(stream.key_by(|_| ())).uid("counts").for_each(drop);
        input.send_at(0, 0).unwrap();
        env.start("changed").and_then(|job| job.stop())
    };
    start(|it| it.window(sessions()).trigger(CountTrigger::new(9)).count()).unwrap();
    for (declare, words) in changes.into_iter().zip(["at most 5 ms", "fires in event time"]) {
        let message = start(declare).unwrap_err().to_string();
        assert!(message.contains(words), "{message}");
    }
}

#[test]
fn a_global_window_that_an_evictor_has_emptied_is_forgotten() {
    let env = Env::new();
    let (input, stream) = env.channel::<u8>(4);
    let windows = stream.key_by(|key| *key).window(Global).trigger(CountTrigger::new(1));
    let mut counts = windows.evict_after(All).count().collect();
    let mut job = Harness::new(env).unwrap();
    input.send(1).unwrap();
    job.step().unwrap();
    assert_eq!((counts.ready().len(), job.state().unwrap()), (1, StateCount::default()));
}

struct All;

impl Evictor<u8> for All {
    fn evict(&self, records: &mut Vec<(i64, u8)>, _: Window) {
        records.clear();
    }
}

/// Sets a timer for the time of each that fires.
struct Stuck;

impl Trigger<i64> for Stuck {
    type State = ();

    fn on_record(
        &self,
        _: &i64,
        state: &mut ValueState<()>,
        context: &mut TriggerContext<'_>,
    ) -> Action {
        Trigger::<i64>::on_timer(self, Timer::Event(0), state, context)
    }

    fn on_timer(
        &self,
        timer: Timer,
        _: &mut ValueState<()>,
        context: &mut TriggerContext<'_>,
    ) -> Action {
        context.set_timer(timer);
        Action::Continue
    }

    fn on_close(&self, _: &mut ValueState<()>, _: &mut TriggerContext<'_>) -> Action {
        Action::Fire
    }

    fn merge(&self, _: &mut ValueState<()>, _: Option<()>, _: &mut TriggerContext<'_>) {}
}

#[test]
fn mistakes_in_windows_are_named() {
    fn one(env: &Env) -> KeyedStream<(), i64> {
        at_times(env, [5])
    }
    let own = |windows: Vec<_>| CustomWindows::new(move |_: &i64, _| windows.clone());
    let second = Tumbling::new(seconds(1));
    #[rustfmt::skip]
    let cases = [
        ("count must be at least 1", failure_of(|env| _ = one(env).window(Global).trigger(Purging(CountTrigger::new(0))))),
        ("interval must be at least", failure_of(|env| _ = one(env).window(second).trigger(ContinuousTrigger::event_time(millis(0))))),
        ("place of `early_results`", failure_of(|env| _ = one(env).window(second).early_results(seconds(1)).trigger(OnClose))),
        ("late for a global window", failure_of(|env| _ = one(env).window(Global).allowed_lateness(seconds(1)))),
        ("longest length must be", failure_of(|env| _ = one(env).window(Session::new(seconds(1)).max_length(millis(0))))),
        ("gap must be at least", failure_of(|env| _ = one(env).window(Session::with_gap(|_| millis(0))).count().print())),
        ("the window 0..5, but", failure_of(|env| _ = one(env).window(own(vec![0..5, 0..9])).count().print())),
        ("only one of those that merge", failure_of(|env| _ = one(env).window(own(vec![0..6, 0..9]).merging()).count().print())),
        ("keep setting new ones", failure_of(|env| _ = one(env).window(second).trigger(Stuck).count().print())),
        ("sessions merge", failure_of(|env| _ = one(env).window(Session::new(seconds(1))).process_with_state::<u8, u8, _>(|_, _, _, _, _| Ok(())))),
        ("fires once", failure_of(|env| _ = one(env).count_window(2).process_with_state::<u8, u8, _>(|_, _, _, _, _| Ok(())))),
        ("without an event time", failure_of(|env| _ = env.items([1]).window_all(Global).evict_before(TimeEvictor::new(seconds(1))).count().print())),
    ];
    for (expected, message) in cases {
        assert!(message.contains(expected), "{message}");
    }
}
