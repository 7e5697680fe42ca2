//! What a window keeps of its records, and emits when it fires.

use std::marker::PhantomData;

use chainring_chain::{Data, Either, Fallible, Key};
use chainring_codec::Variant;
use serde::{Deserialize, Serialize, Serializer};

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

    /// Adds a record.
    fn add(&self, acc: &mut Self::Acc, record: T);

    /// Adds the accumulator of a later session.
    fn merge(&self, acc: &mut Self::Acc, later: Self::Acc);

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
        acc: &Self::Acc,
        context: &mut Context<'_, Self::Out>,
    ) -> Fallible;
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
    fn add(&self, acc: &mut A::Acc, record: T) {
        self.0.add(acc, record);
    }

    fn merge(&self, acc: &mut A::Acc, later: A::Acc) {
        self.0.merge(acc, later);
    }

    fn fire(
        &self,
        key: &K,
        window: Window,
        acc: &A::Acc,
        to: &mut Context<'_, Self::Out>,
    ) -> Fallible {
        to.emit(Windowed::new(key.clone(), window, self.0.result(acc)));
        Ok(())
    }
}

/// The records of a window. It is stored as a `Vec` is, and shows a snapshot's check their variants.
#[derive(Clone, Deserialize)]
#[serde(transparent)]
pub struct Records<T>(Vec<T>);

impl<T: Serialize> Serialize for Records<T> {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        out.collect_seq(self.0.iter().map(Variant))
    }
}

/// Keeps every record, and shows them all to a function that emits `U`s.
pub struct Whole<F, U>(pub F, pub PhantomData<fn() -> U>);

impl<K, T: Data, U: Data, F> WindowFunction<K, T> for Whole<F, U>
where
    F: Fn(&K, Window, &[T], &mut Context<'_, U>) -> Fallible + Send + Sync + 'static,
{
    type Acc = Records<T>;
    type Out = U;

    fn create(&self) -> Records<T> {
        Records(Vec::new())
    }

    fn add(&self, records: &mut Records<T>, record: T) {
        records.0.push(record);
    }

    fn merge(&self, records: &mut Records<T>, later: Records<T>) {
        records.0.extend(later.0);
    }

    fn buffered(&self, records: &Records<T>) -> Option<[usize; 2]> {
        Some([records.0.len(), 0])
    }

    fn evict(&self, records: &mut Records<T>, [oldest, _]: [usize; 2]) {
        records.0.drain(..oldest);
    }

    fn fire(
        &self,
        key: &K,
        window: Window,
        records: &Records<T>,
        to: &mut Context<'_, U>,
    ) -> Fallible {
        self.0(key, window, &records.0, to)
    }
}

/// Keeps the records of two streams apart, and shows both lists to a function that emits `U`s.
pub struct Pairs<F, U>(pub F, pub PhantomData<fn() -> U>);

impl<K, A: Data, B: Data, U: Data, F> WindowFunction<K, Either<A, B>> for Pairs<F, U>
where
    F: Fn(&K, Window, &[A], &[B], &mut Context<'_, U>) -> Fallible + Send + Sync + 'static,
{
    type Acc = (Records<A>, Records<B>);
    type Out = U;

    fn create(&self) -> Self::Acc {
        (Records(Vec::new()), Records(Vec::new()))
    }

    fn add(&self, (left, right): &mut Self::Acc, record: Either<A, B>) {
        match record {
            Either::Left(record) => left.0.push(record),
            Either::Right(record) => right.0.push(record),
        }
    }

    fn merge(&self, (left, right): &mut Self::Acc, later: Self::Acc) {
        left.0.extend(later.0.0);
        right.0.extend(later.1.0);
    }

    fn buffered(&self, (left, right): &Self::Acc) -> Option<[usize; 2]> {
        Some([left.0.len(), right.0.len()])
    }

    fn evict(&self, (left, right): &mut Self::Acc, oldest: [usize; 2]) {
        left.0.drain(..oldest[0]);
        right.0.drain(..oldest[1]);
    }

    fn fire(&self, key: &K, window: Window, acc: &Self::Acc, to: &mut Context<'_, U>) -> Fallible {
        self.0(key, window, &acc.0.0, &acc.1.0, to)
    }
}
