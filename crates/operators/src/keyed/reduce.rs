//! Running results: one output for every record.

use std::marker::PhantomData;
use std::sync::Arc;

use chainring_chain::{Data, Fallible, Key};

use super::{Logic, RollingStep, Scope, TimeRules, Wakes};
use crate::window::Accumulate;

/// Combines each record with the last result for its key.
pub struct Reduce<T, F>(Arc<F>, PhantomData<fn(T)>);

impl<T, F> Reduce<T, F> {
    /// Reduces with `function`.
    pub fn new(function: Arc<F>) -> Self {
        Self(function, PhantomData)
    }
}

impl<T: Clone, F: Fn(T, T) -> T> Reduce<T, F> {
    #[inline(always)]
    fn next(&self, record: T, state: &mut Option<T>) -> T {
        // Plain data is cheaper to copy than to take: the compiler then stores only what changes.
        if let Some(so_far) = state.as_mut().filter(|_| !std::mem::needs_drop::<T>()) {
            *so_far = self.0(so_far.clone(), record);
            return so_far.clone();
        }
        let result = match state.take() {
            Some(so_far) => self.0(so_far, record),
            None => record,
        };
        state.insert(result).clone()
    }
}

impl<T, F> TimeRules for Reduce<T, F> {}

impl<K: Key, T: Data, F: Fn(T, T) -> T + 'static> Logic<K> for Reduce<T, F> {
    type In = T;
    type State = T;
    type Out = T;

    #[inline]
    fn on_record(
        &mut self,
        record: T,
        state: &mut Option<T>,
        scope: &mut Scope<'_, K, T>,
    ) -> Fallible<Wakes> {
        scope.emit(self.next(record, state));
        Ok(Wakes::Same)
    }

    #[inline(always)]
    fn rolling_step(&self) -> Option<impl RollingStep<K, T, T, T>> {
        Some(|record, state: &mut Option<T>, _: &dyn Fn() -> K| self.next(record, state))
    }
}

/// Adds each record to an accumulator for its key, and emits the key with the result so far.
pub struct Fold<T, A>(Arc<A>, PhantomData<fn(T)>);

impl<T, A> Fold<T, A> {
    /// Accumulates with `function`.
    pub fn new(function: Arc<A>) -> Self {
        Self(function, PhantomData)
    }
}

impl<T, A: Accumulate<T>> Fold<T, A> {
    #[inline(always)]
    fn next(&self, record: T, state: &mut Option<A::Acc>) -> A::Out {
        let acc = state.get_or_insert_with(|| self.0.create());
        self.0.add(acc, record);
        self.0.result(acc)
    }
}

impl<T, A> TimeRules for Fold<T, A> {}

impl<K: Key, T: Data, A: Accumulate<T>> Logic<K> for Fold<T, A> {
    type In = T;
    type State = A::Acc;
    type Out = (K, A::Out);

    #[inline]
    fn on_record(
        &mut self,
        record: T,
        state: &mut Option<A::Acc>,
        scope: &mut Scope<'_, K, Self::Out>,
    ) -> Fallible<Wakes> {
        scope.emit((scope.key().clone(), self.next(record, state)));
        Ok(Wakes::Same)
    }

    #[inline(always)]
    fn rolling_step(&self) -> Option<impl RollingStep<K, T, A::Acc, Self::Out>> {
        Some(|record, state: &mut Option<A::Acc>, key: &dyn Fn() -> K| {
            (key(), self.next(record, state))
        })
    }
}
