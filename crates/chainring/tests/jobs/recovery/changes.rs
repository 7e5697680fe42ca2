//! Restores into a job that has changed.

use chainring::prelude::*;
use chainring::{Data, Key, Results};
use serde::{Deserialize, Serialize};
use tempfile::{TempDir, tempdir};

use super::numbers::Numbers;
use super::*;

const DROP: &str = "execution.state-recovery.ignore-unclaimed-state=true";

#[test]
fn totals_hold_through_any_parallelism_and_chaining() {
    let folder = tempdir().unwrap();
    let job = |settings: &[&str], numbers| {
        let env = env_in(&folder, settings);
        let counts = count(env.source(numbers).map(|n| n)).map(|count| count).collect();
        (env, counts)
    };
    let unchained = "pipeline.operator-chaining=false";
    let plans = [
        &["parallelism.default=3"][..],
        &["parallelism.default=2", unchained],
        &["parallelism.default=5"],
    ];
    let mut runs = Vec::new();
    for (plan, end) in plans.into_iter().zip([50, 100, 150]) {
        let (env, counts) = job(plan, Numbers::pausing_at(end));
        stop_after(env, 50);
        runs.push(counts);
    }

    let refused = job(&["pipeline.max-parallelism=64"], Numbers::below(200)).0.execute("test");
    assert_says(refused.unwrap_err(), &["\"count\"", "changed from 128 to 64"]);

    let (env, counts) = job(&[unchained], Numbers::below(200));
    env.execute("test").unwrap();
    assert_eq!(together(runs.into_iter().chain([counts])), counts_below(200));
}

#[test]
fn operators_may_be_added_and_left_over_state_is_refused_by_name() {
    let folder = tempdir().unwrap();
    let env = env_in(&folder, &[]);
    let numbers = env.source(Numbers::pausing_at(20));
    numbers.clone().key_by(|n| n % 2).sum(|n| *n).name("sums").for_each(drop);
    let first = count(numbers).collect();
    stop_after(env, 20);

    let changed = |settings| {
        let env = env_in(&folder, settings);
        let added = env.source(Generator::new(10, |n| n + 40)).name("added");
        let numbers = env.source(Numbers::below(40)).map(|n| n).union(added);
        numbers.clone().filter(|_| false).print();
        let counts = count(numbers).collect();
        env.execute("test").map(|_| counts)
    };
    let Err(refusal) = changed(&[]) else { panic!("state was dropped unasked") };
    assert_eq!((refusal.code(), refusal.is_permanent()), ("restore", true));
    assert_says(refusal, &["No operator claims the state of \"sums\"", DROP]);
    assert_eq!(together([first, changed(&[DROP]).unwrap()]), counts_below(50));
}

#[test]
fn the_uid_that_a_refusal_advises_settles_it() {
    let folder = tempdir().unwrap();
    let env = env_in(&folder, &[]);
    let first = count(env.source(Numbers::pausing_at(20))).collect();
    stop_after(env, 20);

    let with_another_count = |advised: bool| {
        let env = env_in(&folder, &[]);
        let numbers = env.source(Numbers::below(40));
        let (new, old) = (count(numbers.clone()), count(numbers));
        let (new, old) = if advised { (new.name("new"), old.uid("count#1")) } else { (new, old) };
        new.for_each(drop);
        let counts = old.collect();
        env.execute("test").map(|_| counts)
    };
    let Err(refusal) = with_another_count(false) else { panic!("state was paired by guess") };
    assert_says(refusal, &[".uid(\"count#1\") for \"count\"", "\"count-2\" at "]);
    assert_eq!(together([first, with_another_count(true).unwrap()]), counts_below(40));
}

/// A job that emits the state of its one key after each number.
fn keeping<K: Key, S: Data + Default>(
    folder: &TempDir,
    numbers: Numbers,
    key: K,
    add: fn(&mut S),
) -> (Env, Results<S>) {
    let env = env_in(folder, &[]);
    let keyed = env.source(numbers).key_by(move |_| key.clone());
    let states = keyed.fold(S::default(), move |state, _| add(state)).name("visits");
    (env, states.map(|(_, state)| state).collect())
}

#[derive(Clone, Default, Serialize, Deserialize)]
struct Visits {
    count: u64,
}

fn after_three_visits() -> TempDir {
    let folder = tempdir().unwrap();
    let add = |visits: &mut Visits| visits.count += 1;
    stop_after(keeping(&folder, Numbers::pausing_at(3), 1u32, add).0, 3);
    folder
}

#[test]
fn a_new_field_loads_if_it_has_a_default_and_is_named_if_not() {
    #[derive(Clone, Default, Serialize, Deserialize)]
    struct Strict {
        count: u64,
        country: String,
    }
    #[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
    struct Lenient {
        #[serde(default)]
        country: String,
        count: u64,
    }
    let folder = after_three_visits();
    let refused = keeping(&folder, Numbers::below(4), 1u32, |_: &mut Strict| ()).0.execute("test");
    assert_says(refused.unwrap_err(), &["`visits`", "does not load", "country"]);

    let (env, states) = keeping(&folder, Numbers::below(4), 1u32, |it: &mut Lenient| it.count += 1);
    env.execute("test").unwrap();
    assert_eq!(states.into_vec(), [Lenient { country: String::new(), count: 4 }]);
}

#[test]
fn a_changed_key_type_is_refused() {
    let (folder, numbers, add) = (after_three_visits(), Numbers::below(4), |_: &mut Visits| ());
    // The stored key would decode as a wider number, but belong to another key group.
    let (wider, text) = (keeping(&folder, numbers, 1u64, add), keeping(&folder, numbers, '1', add));
    for env in [wider.0, text.0] {
        assert_says(env.execute("test").unwrap_err(), &["`visits`", "type of its key has changed"]);
    }
}

#[derive(Clone, Default, Serialize, Deserialize)]
struct Before {
    coupon: Option<u64>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
struct Renamed {
    code: Option<u64>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
struct Aliased {
    #[serde(alias = "coupon")]
    code: Option<u64>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
struct Removed {}

/// Keeps what `make` gives for each number. Only the last of many has a value in its field.
fn holding<S: Data + Default>(folder: &TempDir, kind: usize, make: fn(Option<u64>) -> S) -> Env {
    let env = env_in(folder, &["pipeline.max-parallelism=1"]);
    let made = env.source(Numbers::pausing_at(20)).map(move |n| (n, make((n == 19).then_some(n))));
    let held = match kind {
        0 => made.key_by(|it| it.0).reduce(|_, it| it).map(drop),
        1 => made.async_map(Calls::ordered(50), |_| std::future::pending::<Fallible>()),
        _ => made.clone().with_broadcast(made, Vec::push).process(|_, _, _| Ok(())),
    };
    held.for_each(drop);
    env
}

#[test]
fn a_renamed_field_is_refused_unless_it_has_an_alias_or_is_dropped_by_name() {
    for kind in 0..3 {
        let folder = tempdir().unwrap();
        stop_after(holding(&folder, kind, |coupon| Before { coupon }), 20);
        let start = |env: Env, drop_fields: &str| {
            env.set("chainring.state.drop-fields", drop_fields);
            let job = env.start("test")?;
            // It is answered once the job has opened or failed, and leaves the checkpoint as it is.
            let _ = job.savepoint(tempdir().unwrap());
            job.cancel();
            job.wait().map(drop)
        };
        let renamed = || holding(&folder, kind, |code| Renamed { code });
        let advice = ["does not load", "serde(alias", "-D chainring.state.drop-fields=coupon"];
        assert_says(start(renamed(), "other").unwrap_err(), &advice);
        start(renamed(), "other, coupon").unwrap();
        start(holding(&folder, kind, |code| Aliased { code }), "").unwrap();
        start(holding(&folder, kind, |_| Removed {}), "").unwrap();
    }
}

/// Declares two unnamed operators over a source each, and restores with them in the other order.
fn after_swapping(declare: [fn(DataStream<u64>); 2], names: [&str; 2]) -> chainring::Result {
    let folder = tempdir().unwrap();
    let job = |order: [usize; 2], numbers| {
        let env = env_in(&folder, &[]);
        let sources = names.map(|name| env.source(numbers).name(name));
        order.into_iter().for_each(|it| declare[it](sources[it].clone().map(|n| n)));
        env
    };
    stop_after(job([0, 1], Numbers::pausing_at(4)), 8);
    job([1, 0], Numbers::below(8)).execute("test").map(drop)
}

#[test]
fn unnamed_operators_that_swap_places_are_refused_unless_they_have_ids() {
    let same = |numbers| _ = count(numbers).for_each(drop);
    let refusal = after_swapping([same, same], ["clicks", "views"]).unwrap_err();
    assert_says(refusal, &[".uid(\"count#1\") for \"count\"", ".uid(\"count#2\")"]);

    let clicks = |numbers| _ = count(numbers).uid("clicks count").for_each(drop);
    let views = |numbers| _ = count(numbers).uid("views count").for_each(drop);
    after_swapping([clicks, views], ["clicks", "views"]).unwrap();
}

#[test]
fn types_neighbours_and_lines_tell_of_a_swap_and_may_change_without_one() {
    type Declare = fn(DataStream<u64>);
    fn parity(n: &u64) -> u64 {
        n % 2
    }
    let narrow: Declare = |it| _ = it.key_by(parity).sum(|n| *n as u32).for_each(drop);
    let wide: Declare = |it| _ = it.key_by(parity).sum(u64::clone).for_each(drop);
    let twin: Declare = |it| _ = it.key_by(parity).sum(u64::clone).for_each(drop);
    let wider: Declare = |it| _ = it.key_by(parity).sum(|n| u128::from(*n)).for_each(drop);
    let odd: Declare = |it| _ = count(it.filter(|n| n % 2 == 1)).for_each(drop);
    let all: Declare = |it| _ = count(it).for_each(drop);
    let to_a: Declare = |it| _ = it.key_by(parity).sum(u64::clone).for_each(drop).name("a");
    let to_b: Declare = |it| _ = it.key_by(parity).sum(u64::clone).for_each(drop).name("b");
    for (before, after, loads) in [
        ([narrow, wide], [wide, narrow], false),
        ([to_a, to_b], [to_b, to_a], false),
        ([narrow, wide], [wide, wide], true),
        ([narrow, wide], [wide, wider], false),
        ([to_a, wide], [to_b, wide], true),
        ([wide, twin], [twin, wide], false),
        ([wide, twin], [twin, to_a], true),
        ([odd, all], [all, odd], false),
        ([odd, all], [odd, odd], true),
    ] {
        let folder = tempdir().unwrap();
        let job = |sums: [Declare; 2], numbers| {
            let env = env_in(&folder, &[]);
            let numbers = env.source(numbers);
            sums.into_iter().for_each(|sum| sum(numbers.clone()));
            env
        };
        stop_after(job(before, Numbers::pausing_at(4)), 4);
        let code = job(after, Numbers::below(8)).execute("test").err().map(|error| error.code());
        assert_eq!(code, (!loads).then_some("restore"));
    }
}
