//! Computations over a key's or a window's records, whatever their order.
//!
//! A tuple of up to four aggregates is one too: `.aggregate((Count, Sum(|o: &Order| o.cents)))`.
//!
//! ```
//! # use chainring::prelude::*;
//! use chainring::aggregate::Count;
//!
//! struct Mean;
//!
//! impl Aggregate<f64> for Mean {
//!     type Acc = (f64, u64);
//!     type Out = f64;
//!
//!     fn create(&self) -> (f64, u64) {
//!         (0.0, 0)
//!     }
//!
//!     fn add(&self, acc: &mut (f64, u64), value: &f64) {
//!         self.merge(acc, &(*value, 1));
//!     }
//!
//!     fn merge(&self, acc: &mut (f64, u64), other: &(f64, u64)) {
//!         *acc = (acc.0 + other.0, acc.1 + other.1);
//!     }
//!
//!     fn result(&self, (sum, count): &(f64, u64)) -> f64 {
//!         sum / *count as f64
//!     }
//! }
//!
//! let env = Env::new();
//! let means = env.items([1.0, 2.0]).count_window_all(2).aggregate((Count, Mean)).collect();
//! env.execute("mean")?;
//! assert_eq!(means.into_vec()[0].value, (2, 1.5));
//! # Ok::<(), chainring::Error>(())
//! ```

use std::any::{Any, type_name};
use std::cmp::Ordering;
use std::ops::AddAssign;
use std::time::Duration;

pub use chainring_operators::window::{Aggregate, ApproxDistinct, ApproxQuantiles, Quantiles};
use chainring_operators::window::{Ranking, beats};

use crate::builder::Builder;
use crate::{Data, Permanent};

/// The number of records.
#[derive(Clone, Copy, Debug)]
pub struct Count;

impl<T> Aggregate<T> for Count {
    type Acc = u64;
    type Out = u64;

    fn create(&self) -> u64 {
        0
    }

    #[inline]
    fn add(&self, count: &mut u64, _: &T) {
        *count += 1;
    }

    fn merge(&self, count: &mut u64, other: &u64) {
        *count += other;
    }

    fn result(&self, count: &u64) -> u64 {
        *count
    }
}

/// The sum of what a function gives for each record.
///
/// A sum of integers, floats or `Duration`s that overflows fails the job, in any build. A float
/// overflows when finite values add up to infinity. Any other type adds as its own `+=` does.
#[derive(Clone, Copy, Debug)]
pub struct Sum<F>(pub F);

impl<T, N, F> Aggregate<T> for Sum<F>
where
    N: Data + Default + AddAssign,
    F: Fn(&T) -> N + Send + Sync + 'static,
{
    type Acc = N;
    type Out = N;

    fn create(&self) -> N {
        N::default()
    }

    #[inline]
    fn add(&self, sum: &mut N, record: &T) {
        add_checked(sum, self.0(record));
    }

    fn merge(&self, sum: &mut N, other: &N) {
        add_checked(sum, other.clone());
    }

    #[inline]
    fn result(&self, sum: &N) -> N {
        sum.clone()
    }
}

/// The standard library has no trait for `checked_add`, so this asks for each type that has it. The
/// compiler knows the answers, and leaves one addition and one branch.
#[inline(always)]
fn add_checked<N: AddAssign + 'static>(sum: &mut N, value: N) {
    macro_rules! checked {
        ($($type:ty),*: |$a:ident, $b:ident| $added:expr) => {$(
            if let Some(sum) = (sum as &mut dyn Any).downcast_mut::<$type>()
                && let Some(value) = (&value as &dyn Any).downcast_ref::<$type>()
            {
                let ($a, $b) = (*sum, *value);
                *sum = $added.unwrap_or_else(|| overflow(type_name::<$type>()));
                return;
            }
        )*};
    }
    checked!(u64, i64, u32, i32, usize, isize, u128, i128, u16, i16, u8, i8, Duration:
        |a, b| a.checked_add(b));
    checked!(f64, f32:
        |a, b| Some(a + b).filter(|it| it.is_finite() || !a.is_finite() || !b.is_finite()));
    *sum += value;
}

#[cold]
#[inline(never)]
fn overflow(of: &str) -> ! {
    chainring_chain::raise(Permanent::new(format!(
        "a sum has overflowed `{of}`; sum a wider type, into which stored sums load as they are"
    )))
}

/// Replaces `best` by a value that compares to it as `better`. Any number beats a NaN.
#[inline]
fn improve<V: PartialOrd>(best: &mut Option<V>, value: V, better: Ordering) {
    if best.as_ref().is_none_or(|best| beats(&value, best, better)) {
        *best = Some(value);
    }
}

/// Picks the later of two records only if its score compares to the other's as `better`.
pub(crate) fn better_of<T, V: PartialOrd>(
    score: impl Fn(&T) -> V,
    better: Ordering,
) -> impl Fn(T, T) -> T {
    move |earlier, later| {
        if beats(&score(&later), &score(&earlier), better) { later } else { earlier }
    }
}

#[track_caller]
pub(crate) fn ranking<F>(count: usize, score: F, builder: &Builder) -> Ranking<F> {
    if count == 0 {
        builder.refuse("`top` needs a count of at least 1");
    }
    Ranking { count, score }
}

macro_rules! extreme {
    ($name:ident, $better:expr, $word:literal) => {
        #[doc = concat!("The ", $word, " of what a function gives for each record. NaN loses to any number.")]
        #[derive(Clone, Copy, Debug)]
        pub struct $name<F>(pub F);

        impl<T, V, F> Aggregate<T> for $name<F>
        where
            V: Data + PartialOrd,
            F: Fn(&T) -> V + Send + Sync + 'static,
        {
            type Acc = Option<V>;
            type Out = V;

            fn create(&self) -> Option<V> {
                None
            }

            #[inline]
            fn add(&self, best: &mut Option<V>, record: &T) {
                improve(best, self.0(record), $better);
            }

            fn merge(&self, best: &mut Option<V>, other: &Option<V>) {
                other.iter().for_each(|value| improve(best, value.clone(), $better));
            }

            fn result(&self, best: &Option<V>) -> V {
                best.clone().expect("an accumulator holds at least one record")
            }
        }
    };
}

extreme!(Min, Ordering::Less, "least");
extreme!(Max, Ordering::Greater, "greatest");
