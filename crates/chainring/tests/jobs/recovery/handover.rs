//! A re-plan hands state over as it is, whatever its type's serde code does.

use chainring::prelude::*;
use serde::{Deserialize, Deserializer, Serialize};

use super::numbers::Numbers;
use super::*;

const RECORDS: u64 = 100;

trait Amount: Data + Default {
    fn of(cents: u64) -> Self;
    fn cents(&self) -> u64;
}

/// A snapshot of it is refused.
#[derive(Clone, Default, Serialize, Deserialize)]
struct Scaled(#[serde(deserialize_with = "from_dollars")] u64);

/// A snapshot of it is taken, and leaves the amount out.
#[derive(Clone, Default, Serialize, Deserialize)]
struct Skipped {
    #[serde(skip)]
    cents: u64,
}

fn from_dollars<'de, D: Deserializer<'de>>(from: D) -> Result<u64, D::Error> {
    u64::deserialize(from).map(|dollars| dollars * 100)
}

impl Amount for Scaled {
    fn of(cents: u64) -> Self {
        Self(cents)
    }
    fn cents(&self) -> u64 {
        self.0
    }
}

impl Amount for Skipped {
    fn of(cents: u64) -> Self {
        Self { cents }
    }
    fn cents(&self) -> u64 {
        self.cents
    }
}

#[derive(Clone, Default)]
struct Total<A>(A);

impl<A: Amount> Aggregate<u64> for Total<A> {
    type Acc = A;
    type Out = u64;

    fn create(&self) -> A {
        A::default()
    }
    fn add(&self, total: &mut A, cents: &u64) {
        *total = A::of(total.cents() + cents);
    }
    fn merge(&self, total: &mut A, other: &A) {
        self.add(total, &other.cents());
    }
    fn result(&self, total: &A) -> u64 {
        total.cents()
    }
}

/// Keeps every amount in list state until the end.
struct Keeper<A>(Vec<A>);

impl<A: Amount> Process<u64> for Keeper<A> {
    type Out = u64;

    fn process(&mut self, cents: u64, _: &mut Context<'_, u64>) -> Fallible {
        self.0.push(A::of(cents));
        Ok(())
    }

    fn finish(&mut self, context: &mut Context<'_, u64>) -> Fallible {
        self.0.drain(..).for_each(|amount| context.emit(amount.cents()));
        Ok(())
    }
}

impl<A: Amount> Checkpointed for Keeper<A> {
    type Item = A;

    fn snapshot(&mut self) -> Fallible<Vec<A>> {
        Ok(self.0.clone())
    }

    fn restore(&mut self, items: Vec<A>) -> Fallible {
        self.0 = items;
        Ok(())
    }
}

/// Each of these holds the numbers as amounts, and at the end emits parts of their sum.
fn holders<A: Amount>() -> [fn(DataStream<u64>) -> DataStream<u64>; 4] {
    fn windows(numbers: DataStream<u64>) -> KeyedStream<u64, u64> {
        numbers.assign_event_time(|_| 0i64, Watermarks::ascending()).key_by(|n| n % 30)
    }
    [
        |it| {
            let totals = windows(it).window(Session::new(hours(1))).aggregate(Total(A::default()));
            totals.map(|window| window.value)
        },
        |it| {
            let sliding = windows(it).window(Sliding::new(hours(2), hours(1)));
            let totals = sliding.aggregate(Total(A::default()));
            totals.filter(|window| window.start == 0).map(|window| window.value)
        },
        |it| it.rebalance().process_checkpointed(|_| Ok(Keeper::<A>(Vec::new()))),
        |it| {
            let at_the_end = windows(it.clone()).window(Tumbling::new(hours(1))).count();
            let add = |total: &mut A, cents| *total = A::of(total.cents() + cents);
            at_the_end.filter(|window| window.key == 0).with_broadcast(it, add).process(
                |_, total, context| {
                    context.emit(total.cents());
                    Ok(())
                },
            )
        },
    ]
}

fn assert_survives<A: Amount>(settings: &[&str]) {
    for (kind, hold) in holders::<A>().into_iter().enumerate() {
        let env = env_with(settings);
        let parts = hold(env.source(Numbers::pausing_at(RECORDS))).collect();
        let job = start_and_read(env, RECORDS);
        for parallelism in [3, 3, 2, 5, 1] {
            job.replan([("parallelism.default", parallelism)]).unwrap();
        }
        job.drain().unwrap();
        assert_eq!(parts.sum::<u64>(), (0..RECORDS).sum::<u64>(), "kind {kind}");
    }
}

#[test]
fn a_replan_keeps_what_a_snapshot_leaves_out() {
    assert_survives::<Skipped>(&[]);
    assert_survives::<Skipped>(&["execution.checkpointing.interval=1h"]);
}

#[test]
fn a_job_that_never_restarts_is_replanned_with_state_that_cannot_be_stored() {
    assert_survives::<Scaled>(&[]);
}

#[test]
fn a_replan_is_refused_if_a_restart_would_read_changed_state() {
    let env = env_with(&["restart-strategy.type=fixed-delay"]);
    let parts = holders::<Scaled>()[0](env.source(Numbers::pausing_at(RECORDS))).collect();
    let job = start_and_read(env, RECORDS);
    assert_says(job.replan([("parallelism.default", 2)]).unwrap_err(), &["::Scaled` comes back"]);
    job.drain().unwrap();
    assert_eq!(parts.sum::<u64>(), (0..RECORDS).sum::<u64>());
}

#[test]
fn the_old_plan_gets_its_state_back_if_the_new_one_does_not_open() {
    for hold in holders::<Scaled>() {
        let env = Env::new();
        let alone = hold(env.source(Numbers::pausing_at(RECORDS))).process_checkpointed(|it| {
            if it.parallelism > 1 { Err("too wide".into()) } else { Ok(Keeper::<Scaled>(vec![])) }
        });
        let parts = alone.collect();
        let job = start_and_read(env, RECORDS);
        assert_says(job.replan([("parallelism.default", 2)]).unwrap_err(), &["too wide"]);
        job.drain().unwrap();
        assert_eq!(parts.sum::<u64>(), (0..RECORDS).sum::<u64>());
    }
}
