//! State that would not come back from a snapshot as it is.

use std::borrow::Cow;
use std::fmt::Debug;

use chainring::prelude::*;
use chainring::sink::{Prepared, Sink, SinkWriter};
use chainring::source::{Discovery, Found, Source};
use chainring::testing::Harness;
use serde::{Deserialize, Deserializer, Serialize};
use tempfile::tempdir;

use super::numbers::Numbers;
use super::*;

/// Only zero comes back as it was.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
struct Price {
    #[serde(deserialize_with = "from_dollars")]
    cents: u64,
}

fn from_dollars<'de, D: Deserializer<'de>>(from: D) -> Result<u64, D::Error> {
    u64::deserialize(from).map(|dollars| dollars * 100)
}

const REFUSAL: [&str; 3] = ["`holder`", "the field `cents` of `", "::Price` comes back changed"];

fn prices(numbers: DataStream<u64>) -> DataStream<Price> {
    let timed = numbers.assign_event_time(|_| 0i64, Watermarks::ascending());
    timed.map(|cents| Price { cents })
}

/// Holds every number as a price until the end, and then emits their sum.
fn sum_at_the_end(numbers: DataStream<u64>) -> Results<u64> {
    let windows = prices(numbers).window_all(Tumbling::new(hours(1)));
    let sums = windows.process(|_, _, prices, context| {
        context.emit(prices.iter().map(|price| price.cents).sum());
        Ok(())
    });
    sums.name("holder").collect()
}

#[test]
fn a_request_is_turned_down_and_the_job_runs_on_with_its_state() {
    let (folder, savepoints) = (tempdir().unwrap(), tempdir().unwrap());
    let env = env_in(&folder, &[]);
    let sums = sum_at_the_end(env.source(Numbers::pausing_at(10)));
    let job = start_and_read(env, 10);
    assert_says(job.checkpoint().unwrap_err(), &REFUSAL);
    assert_says(job.savepoint(&savepoints).unwrap_err(), &REFUSAL);
    assert_says(job.stop_with_savepoint(&savepoints).unwrap_err(), &REFUSAL);
    assert_says(job.stop().unwrap_err(), &REFUSAL);
    assert_says(job.replan([("parallelism.default", 2)]).unwrap_err(), &REFUSAL);
    assert_eq!([names_in(&folder, "chk-"), names_in(&savepoints, "")].concat(), [""; 0]);
    job.drain().unwrap();
    assert_eq!((job.wait().unwrap().restarts, sums.into_vec()), (0, vec![45]));
}

#[test]
fn a_job_that_can_replay_ends_at_a_periodic_checkpoint_without_a_restart() {
    let folder = tempdir().unwrap();
    let env = env_in(&folder, &["execution.checkpointing.interval=1ms"]);
    let _sums = sum_at_the_end(env.source(Numbers::pausing_at(10)));
    let job = env.start("test").unwrap();
    eventually("it ends or restarts", || job.has_ended() || job.report().restarts > 0);
    assert_eq!(job.report().restarts, 0);
    let error = job.wait().unwrap_err();
    assert_eq!(error.code(), "checkpoint");
    assert_says(error, &REFUSAL);
}

#[test]
fn a_job_that_cannot_replay_runs_on_and_commits_at_its_end() {
    let folder = tempdir().unwrap();
    let job = || {
        let env = env_in(&folder, &["execution.checkpointing.interval=1ms"]);
        let (input, numbers) = env.channel::<u64>(16);
        let last = prices(numbers).key_by(|_| ()).reduce(|_, price| price).name("holder");
        (env, input, last.map(|price| price.cents).collect())
    };
    let (env, input, results) = job();
    input.send(5).unwrap();
    let running = start_and_read(env, 1);
    // Periodic checkpoints are served in between.
    (0..20).for_each(|_| assert_says(running.checkpoint().unwrap_err(), &REFUSAL));
    input.send(7).unwrap();
    drop(input);
    running.wait().unwrap();
    assert_eq!(results.into_vec(), [5, 7]);
    assert_eq!(job().0.execute("test").unwrap().outcome, Some(Outcome::AlreadyFinished));
}

#[derive(Clone, Default)]
struct Keeper(Vec<Price>);

impl Process<Price> for Keeper {
    type Out = ();

    fn process(&mut self, price: Price, _: &mut Context<'_, ()>) -> Fallible {
        self.0.push(price);
        Ok(())
    }
}

impl Checkpointed for Keeper {
    type Item = Price;

    fn snapshot(&mut self) -> Fallible<Vec<Price>> {
        Ok(self.0.clone())
    }

    fn restore(&mut self, items: Vec<Price>) -> Fallible {
        self.0 = items;
        Ok(())
    }
}

impl Sink<Price> for Keeper {
    type Writer = Self;

    fn writer(&self, _: &Subtask) -> Fallible<Self> {
        Ok(Self::default())
    }
}

impl SinkWriter<Price> for Keeper {
    type Commit = Price;

    fn write(&mut self, price: Price, _: Option<i64>) -> Fallible {
        self.0.push(price);
        Ok(())
    }

    fn prepare(&mut self, prepared: &mut Prepared<Price>) -> Fallible {
        self.0.drain(..).for_each(|price| prepared.ready(price));
        Ok(())
    }
}

#[test]
fn every_kind_of_state_is_checked() {
    fn hold<T: Data>(stream: DataStream<T>) {
        stream.name("holder").for_each(drop);
    }
    struct Latest;
    impl Aggregate<Price> for Latest {
        type Acc = Price;
        type Out = ();

        fn create(&self) -> Price {
            Price::default()
        }
        fn add(&self, latest: &mut Price, price: &Price) {
            *latest = *price;
        }
        fn merge(&self, _: &mut Price, _: &Price) {}
        fn result(&self, _: &Price) {}
    }
    let kinds: [fn(DataStream<Price>); 9] = [
        |it| hold(it.key_by(|_| ()).fold(Vec::new(), Vec::push)),
        |it| hold(it.window_all(Sliding::new(hours(2), hours(1))).aggregate(Latest)),
        |it| hold(it.window_all(Session::new(hours(1))).reduce(|_, it| it)),
        |it| hold(it.count_window_all(100).reduce(|_, it| it)),
        |it| {
            hold(it.clone().key_by(|_| ()).interval_join(it.key_by(|_| ()), 0..9).pairs(|_, _| ()))
        },
        |it| hold(it.process_checkpointed(|_| Ok(Keeper::default()))),
        |it| {
            hold(
                it.clone()
                    .with_broadcast(it, Vec::push)
                    .process(|_, _, _: &mut Context<()>| Ok(())),
            )
        },
        |it| hold(it.async_map(Calls::ordered(50), |_| std::future::pending::<Fallible>())),
        |it| _ = it.sink(Keeper::default()).name("holder"),
    ];
    for declare in kinds {
        let (env, savepoints) = (Env::new(), tempdir().unwrap());
        env.set("execution.checkpointing.interval", "1h");
        declare(prices(env.source(Numbers::pausing_at(10))));
        let job = start_and_read(env, 10);
        assert_says(job.stop_with_savepoint(&savepoints).unwrap_err(), &REFUSAL);
        assert!(!job.has_ended());
    }
}

#[test]
fn what_a_source_has_seen_is_checked() {
    struct Remembering;
    impl Source for Remembering {
        type Record = u64;
        type Split = u64;
        type Seen = Price;
        type Reader = Numbers;

        fn discover(&self, seen: &mut Price, found: &mut Discovery<u64>) -> Fallible<Found> {
            seen.cents = 5;
            found.add(0);
            Ok(Found::All)
        }

        fn reader(&self, _: &Subtask) -> Fallible<Numbers> {
            Ok(Numbers::pausing_at(1))
        }
    }
    let (env, savepoints) = (Env::new(), tempdir().unwrap());
    env.source(Remembering).name("holder").for_each(drop);
    let job = start_and_read(env, 1);
    assert_says(job.savepoint(&savepoints).unwrap_err(), &REFUSAL);
    job.drain().unwrap();
}

#[test]
fn a_savepoint_finds_the_one_value_among_many_of_its_shape() {
    #[derive(Clone, Serialize, Deserialize)]
    struct Word(#[serde(deserialize_with = "trimmed")] String);
    fn trimmed<'de, D: Deserializer<'de>>(from: D) -> Result<String, D::Error> {
        String::deserialize(from).map(|word| word.trim().to_owned())
    }
    let (env, savepoints) = (Env::new(), tempdir().unwrap());
    let word = |n| Word(format!("{}{}", "a".repeat(200), if n == 1900 { " " } else { "" }));
    let keyed = env.source(Numbers::pausing_at(2000)).key_by(|n| *n);
    keyed.fold(None, move |state, n| *state = Some(word(n))).for_each(drop);
    assert_says(start_and_read(env, 2000).savepoint(&savepoints).unwrap_err(), &["::Word` comes"]);
}

#[test]
fn variants_that_are_written_alike_are_told_apart() {
    #[derive(Clone, Serialize, Deserialize)]
    #[serde(untagged)]
    enum Trade {
        Buy { shares: u32 },
        Sell { shares: u32 },
    }
    let kinds: [fn(KeyedStream<(), Trade>); 7] = [
        |it| _ = it.count_window(9).process(|_, _, _, _: &mut Context<()>| Ok(())).for_each(drop),
        |it| _ = it.clone().interval_join(it, 0..9).pairs(|_, _| ()).for_each(drop),
        |it| {
            let trades = it.process(|trade, _: &mut ValueState<()>, context| {
                context.emit(trade);
                Ok(())
            });
            trades
                .async_map(Calls::ordered(9), |_| std::future::pending::<Fallible>())
                .for_each(drop);
        },
        |it| _ = it.count_window(9).reduce(|_, it| it).for_each(drop),
        |it| _ = it.reduce(|_, it| it).for_each(drop),
        |it| _ = it.fold(ListState::default(), ListState::push).for_each(drop),
        |it| {
            let kept =
                it.process(|trade, last: &mut ValueState<Trade>, _: &mut KeyedContext<_, ()>| {
                    last.set(trade);
                    Ok(())
                });
            kept.for_each(drop);
        },
    ];
    for declare in kinds {
        let env = Env::new();
        let (input, trades) = env.channel(4);
        declare(trades.assign_event_time(|_| 0i64, Watermarks::ascending()).key_by(|_| ()));
        let mut job = Harness::new(env).unwrap().restore_after_every_step();
        input.send(Trade::Buy { shares: 1 }).unwrap();
        job.step().unwrap();
        input.send(Trade::Sell { shares: 1 }).unwrap();
        assert_says(job.step().unwrap_err(), &["::Trade` comes back changed"]);
    }
}

#[test]
fn values_that_are_easily_confused_come_back() {
    fn survives<S: Data + Debug>(value: S) {
        let (folder, expected) = (tempdir().unwrap(), format!("{:?}", Some(&value)));
        let job = |numbers| {
            let (env, value) = (env_in(&folder, &[]), value.clone());
            let keyed = env.source(numbers).key_by(|_| ());
            let held = keyed.process(move |_, state: &mut ValueState<S>, context| {
                context.emit(format!("{:?}", state.set(value.clone())));
                Ok(())
            });
            (env, held.collect())
        };
        let (env, _first) = job(Numbers::pausing_at(1));
        stop_after(env, 1);
        let (env, held) = job(Numbers::below(2));
        env.execute("test").unwrap();
        assert_eq!(held.into_vec(), [expected]);
    }
    survives(serde_json::Value::Null);
    survives(());
    survives(None::<u8>);
    survives(Cow::Borrowed("tea"));
}
