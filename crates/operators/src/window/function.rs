//! What a window keeps of its records, and emits when it fires.

use std::marker::PhantomData;

use chainring_chain::state::ValueState;
use chainring_chain::state::paged::Sequence;
use chainring_chain::{Data, Either, Fallible, Key};

use super::{Accumulate, Window, Windowed};
use crate::Context;

/// Gathers a window's records, and emits anything for it.
pub trait WindowFunction<K, T>: Send + Sync + 'static {
    /// What is kept for each window.
    type Acc: Data;
    /// What it emits.
    type Out: Data;

    /// The accumulator of no records.
    fn create(&self) -> Self::Acc;

    /// Adds a record, which has this time.
    fn add(&self, acc: &mut Self::Acc, record: T, time: i64);

    /// Adds the accumulator of a later session.
    fn merge(&self, acc: &mut Self::Acc, later: Self::Acc);

    /// Drops the records, while the window goes on.
    fn purge(&self, acc: &mut Self::Acc) {
        *acc = self.create();
    }

    /// Whether the accumulator has something that a purge leaves.
    fn has_state(&self, _acc: &Self::Acc) -> bool {
        false
    }

    /// Whether firing has left the accumulator without records.
    fn is_emptied(&self, _acc: &Self::Acc) -> bool {
        false
    }

    /// How many records of each input the accumulator holds, if it is nothing but those records.
    fn buffered(&self, _acc: &Self::Acc) -> Option<[usize; 2]> {
        None
    }

    /// Drops so many of the oldest [`buffered`](Self::buffered) records of each input.
    fn evict(&self, _acc: &mut Self::Acc, _oldest: [usize; 2]) {}

    /// Emits for a window.
    fn fire(
        &self,
        key: &K,
        window: Window,
        acc: &mut Self::Acc,
        context: &mut Context<'_, Self::Out>,
    ) -> Fallible;

    /// Lets what [`fire`](Self::fire) has brought into memory leave it again, as the window stays.
    fn put_away(&self, _acc: &mut Self::Acc) {}
}

/// Emits one [`Windowed`] for each firing.
pub struct Single<A>(pub A);

impl<K: Key, T, A: Accumulate<T>> WindowFunction<K, T> for Single<A> {
    type Acc = A::Acc;
    type Out = Windowed<K, A::Out>;

    fn create(&self) -> A::Acc {
        self.0.create()
    }

    #[inline]
    fn add(&self, acc: &mut A::Acc, record: T, _: i64) {
        self.0.add(acc, record);
    }

    fn merge(&self, acc: &mut A::Acc, later: A::Acc) {
        self.0.merge(acc, later);
    }

    fn fire(
        &self,
        key: &K,
        window: Window,
        acc: &mut A::Acc,
        to: &mut Context<'_, Self::Out>,
    ) -> Fallible {
        to.emit(Windowed::new(key.clone(), window, self.0.result(acc)));
        Ok(())
    }
}

fn drop_oldest<T: Data>(records: &mut Sequence<T>, count: usize) {
    (0..count).for_each(|_| _ = records.pop_front());
}

/// Keeps every record, and shows them all to a function that emits `U`s.
pub struct Whole<F, U>(pub F, pub PhantomData<fn() -> U>);

impl<K, T: Data, U: Data, F> WindowFunction<K, T> for Whole<F, U>
where
    F: Fn(&K, Window, &[T], &mut Context<'_, U>) -> Fallible + Send + Sync + 'static,
{
    type Acc = Sequence<T>;
    type Out = U;

    fn create(&self) -> Sequence<T> {
        Sequence::default()
    }

    fn add(&self, records: &mut Sequence<T>, record: T, _: i64) {
        records.push(record);
    }

    fn merge(&self, records: &mut Sequence<T>, later: Sequence<T>) {
        records.append(later);
    }

    fn buffered(&self, records: &Sequence<T>) -> Option<[usize; 2]> {
        Some([records.len(), 0])
    }

    fn evict(&self, records: &mut Sequence<T>, [oldest, _]: [usize; 2]) {
        drop_oldest(records, oldest);
    }

    fn fire(
        &self,
        key: &K,
        window: Window,
        records: &mut Sequence<T>,
        to: &mut Context<'_, U>,
    ) -> Fallible {
        self.0(key, window, records.gather(), to)
    }

    fn put_away(&self, records: &mut Sequence<T>) {
        records.scatter();
    }
}

/// As [`Whole`], and the function keeps a value `S` for each window. It cannot merge.
pub struct Stateful<F, S, U>(pub F, pub PhantomData<fn(S) -> U>);

impl<K, T: Data, S: Data, U: Data, F> WindowFunction<K, T> for Stateful<F, S, U>
where
    F: Fn(&K, Window, &[T], &mut ValueState<S>, &mut Context<'_, U>) -> Fallible,
    F: Send + Sync + 'static,
{
    type Acc = (Sequence<T>, ValueState<S>);
    type Out = U;

    fn create(&self) -> Self::Acc {
        Default::default()
    }

    fn add(&self, (records, _): &mut Self::Acc, record: T, _: i64) {
        records.push(record);
    }

    fn merge(&self, _: &mut Self::Acc, _: Self::Acc) {
        unreachable!("a job that keeps state for sessions is refused when it is built");
    }

    fn purge(&self, (records, _): &mut Self::Acc) {
        *records = Sequence::default();
    }

    fn has_state(&self, (_, state): &Self::Acc) -> bool {
        state.get().is_some()
    }

    fn fire(
        &self,
        key: &K,
        window: Window,
        (records, state): &mut Self::Acc,
        to: &mut Context<'_, U>,
    ) -> Fallible {
        self.0(key, window, records.gather(), state, to)
    }

    fn put_away(&self, (records, _): &mut Self::Acc) {
        records.scatter();
    }
}

/// Keeps the records of two streams apart, and shows both lists to a function that emits `U`s.
pub struct Pairs<F, U>(pub F, pub PhantomData<fn() -> U>);

impl<K, A: Data, B: Data, U: Data, F> WindowFunction<K, Either<A, B>> for Pairs<F, U>
where
    F: Fn(&K, Window, &[A], &[B], &mut Context<'_, U>) -> Fallible + Send + Sync + 'static,
{
    type Acc = (Sequence<A>, Sequence<B>);
    type Out = U;

    fn create(&self) -> Self::Acc {
        (Sequence::default(), Sequence::default())
    }

    fn add(&self, (left, right): &mut Self::Acc, record: Either<A, B>, _: i64) {
        match record {
            Either::Left(record) => left.push(record),
            Either::Right(record) => right.push(record),
        }
    }

    fn merge(&self, (left, right): &mut Self::Acc, later: Self::Acc) {
        left.append(later.0);
        right.append(later.1);
    }

    fn buffered(&self, (left, right): &Self::Acc) -> Option<[usize; 2]> {
        Some([left.len(), right.len()])
    }

    fn evict(&self, (left, right): &mut Self::Acc, oldest: [usize; 2]) {
        drop_oldest(left, oldest[0]);
        drop_oldest(right, oldest[1]);
    }

    fn fire(
        &self,
        key: &K,
        window: Window,
        acc: &mut Self::Acc,
        to: &mut Context<'_, U>,
    ) -> Fallible {
        self.0(key, window, acc.0.gather(), acc.1.gather(), to)
    }

    fn put_away(&self, (left, right): &mut Self::Acc) {
        left.scatter();
        right.scatter();
    }
}
