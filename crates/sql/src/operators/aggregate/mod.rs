//! Aggregate functions, and `GROUP BY` without windows.

mod accumulator;
mod aggregation;
mod function;
mod numbers;
mod results;

pub use aggregation::{Accumulators, Aggregation};
use chainring_chain::Fallible;
use chainring_operators::keyed::Wakes;
pub use function::{Aggregate, Function, User, UserAggregate};

use super::keyed::{Output, Rows, TableLogic};
use crate::data::Packed;

/// Emits each key with its aggregates, whenever they change.
pub struct GroupAggregate(pub Aggregation);

impl GroupAggregate {
    fn row(
        &self,
        state: &Option<Accumulators>,
        out: &mut Output<'_, '_>,
    ) -> Fallible<Option<[Packed; 2]>> {
        state
            .as_ref()
            .map(|it| Ok([out.key(), out.packed(|bytes| self.0.results(it, bytes))?]))
            .transpose()
    }
}

impl TableLogic for GroupAggregate {
    type State = Accumulators;
    const GROUPS: bool = true;

    fn on_rows(
        &self,
        rows: Rows<'_>,
        state: &mut Option<Accumulators>,
        out: &mut Output<'_, '_>,
    ) -> Fallible<Wakes> {
        let old = self.row(state, out)?;
        self.0.add_rows(state.get_or_insert_default(), rows)?;
        state.take_if(|accumulators| accumulators.is_empty());
        let new = self.row(state, out)?;
        out.replace(old, new);
        Ok(Wakes::Same)
    }
}
