//! Computations over records in any order.

use chainring_chain::Data;

/// A computation whose result does not depend on the order of records.
///
/// That lets the engine add a record once, however many sliding windows it is in, and merge the
/// parts. For anything order-sensitive use `reduce`, `fold` or `process`.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not an aggregate of `{T}`",
    note = "use those in `chainring::aggregate` or a tuple of them; for a closure use `fold` or `reduce`"
)]
pub trait Aggregate<T>: Send + Sync + 'static {
    /// The running state.
    type Acc: Data;
    /// The result.
    type Out: Data;

    /// The accumulator of no records.
    fn create(&self) -> Self::Acc;

    /// Adds a record.
    fn add(&self, acc: &mut Self::Acc, record: &T);

    /// Adds the records of another accumulator. It must be commutative and associative.
    fn merge(&self, acc: &mut Self::Acc, other: &Self::Acc);

    /// The result for an accumulator, which holds at least one record.
    fn result(&self, acc: &Self::Acc) -> Self::Out;
}

macro_rules! side_by_side {
    ($($part:ident $at:tt),*) => {
        impl<T, $($part: Aggregate<T>),*> Aggregate<T> for ($($part,)*) {
            type Acc = ($($part::Acc,)*);
            type Out = ($($part::Out,)*);

            fn create(&self) -> Self::Acc {
                ($(self.$at.create(),)*)
            }

            #[inline]
            fn add(&self, acc: &mut Self::Acc, record: &T) {
                $(self.$at.add(&mut acc.$at, record);)*
            }

            fn merge(&self, acc: &mut Self::Acc, other: &Self::Acc) {
                $(self.$at.merge(&mut acc.$at, &other.$at);)*
            }

            fn result(&self, acc: &Self::Acc) -> Self::Out {
                ($(self.$at.result(&acc.$at),)*)
            }
        }
    };
}

side_by_side!(A 0, B 1);
side_by_side!(A 0, B 1, C 2);
side_by_side!(A 0, B 1, C 2, D 3);
