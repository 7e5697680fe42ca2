//! Computations over records in their order, with one result.

use chainring_chain::Data;
use chainring_chain::state::ValueState;

use super::Aggregate;

/// Gathers records one by one, in order, into a single result.
pub trait Accumulate<T>: Send + Sync + 'static {
    /// The running state.
    type Acc: Data;
    /// The result.
    type Out: Data;

    /// The accumulator of no records.
    fn create(&self) -> Self::Acc;

    /// Adds a record.
    fn add(&self, acc: &mut Self::Acc, record: T);

    /// Adds the accumulator of a later session.
    fn merge(&self, acc: &mut Self::Acc, later: Self::Acc);

    /// The result for an accumulator, which holds at least one record.
    fn result(&self, acc: &Self::Acc) -> Self::Out;
}

/// An [`Aggregate`], taken window by window.
pub struct Aggregating<A>(pub A);

impl<T, A: Aggregate<T>> Accumulate<T> for Aggregating<A> {
    type Acc = A::Acc;
    type Out = A::Out;

    fn create(&self) -> A::Acc {
        self.0.create()
    }

    #[inline]
    fn add(&self, acc: &mut A::Acc, record: T) {
        self.0.add(acc, &record);
    }

    fn merge(&self, acc: &mut A::Acc, later: A::Acc) {
        self.0.merge(acc, &later);
    }

    fn result(&self, acc: &A::Acc) -> A::Out {
        self.0.result(acc)
    }
}

/// Combines records two at a time.
pub struct Reducing<F>(pub F);

impl<T: Data, F: Fn(T, T) -> T + Send + Sync + 'static> Accumulate<T> for Reducing<F> {
    type Acc = ValueState<T>;
    type Out = T;

    fn create(&self) -> ValueState<T> {
        ValueState::default()
    }

    #[inline]
    fn add(&self, acc: &mut ValueState<T>, record: T) {
        let result = match acc.take() {
            Some(so_far) => self.0(so_far, record),
            None => record,
        };
        acc.set(result);
    }

    fn merge(&self, acc: &mut ValueState<T>, mut later: ValueState<T>) {
        later.take().into_iter().for_each(|record| self.add(acc, record));
    }

    fn result(&self, acc: &ValueState<T>) -> T {
        acc.get().cloned().expect("an accumulator holds at least one record")
    }
}

/// Changes a copy of an initial value with each record. It cannot merge, so sessions refuse it.
pub struct Folding<S, F>(pub S, pub F);

impl<T, S: Data, F: Fn(&mut S, T) + Send + Sync + 'static> Accumulate<T> for Folding<S, F> {
    type Acc = S;
    type Out = S;

    fn create(&self) -> S {
        self.0.clone()
    }

    #[inline]
    fn add(&self, acc: &mut S, record: T) {
        self.1(acc, record);
    }

    fn merge(&self, _: &mut S, _: S) {
        unreachable!("a job that folds sessions is refused when it is built");
    }

    fn result(&self, acc: &S) -> S {
        acc.clone()
    }
}
