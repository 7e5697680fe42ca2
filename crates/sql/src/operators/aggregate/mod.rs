//! Aggregate functions, and `GROUP BY` without windows.

mod accumulator;
mod aggregation;
mod distinct;
mod function;
mod numbers;
mod results;

pub use aggregation::{Accumulators, Aggregation};
use chainring_chain::Fallible;
use chainring_operators::keyed::Wakes;
pub use function::{Aggregate, Function, User, UserAggregate};

use super::keyed::{Output, Rows, TableLogic};

/// Emits each key with its aggregates, whenever they change.
pub struct GroupAggregate(pub Aggregation);

impl TableLogic for GroupAggregate {
    type State = Accumulators;
    const GROUPS: bool = true;

    fn prefetch(state: &Accumulators) {
        state.prefetch();
    }

    fn on_rows(
        &self,
        rows: Rows<'_>,
        state: &mut Option<Accumulators>,
        out: &mut Output<'_, '_>,
    ) -> Fallible<Wakes> {
        out.with_scratch(|scratch, out| {
            let bytes = &mut scratch.bytes;
            let results = |state: &Option<Accumulators>, bytes: &mut Vec<u8>| {
                let start = bytes.len();
                state
                    .as_ref()
                    .map(|it| self.0.results(it, bytes).map(|()| start..bytes.len()))
                    .transpose()
            };
            state.iter().for_each(Accumulators::prefetch_distinct);
            let old = results(state, bytes)?;
            self.0.add_rows(state.get_or_insert_default(), rows)?;
            state.take_if(|accumulators| accumulators.is_empty());
            let new = results(state, bytes)?;
            let [old, new] = [old, new].map(|results| results.map(|it| [out.key(), &bytes[it]]));
            out.replace(old, new);
            Ok(Wakes::Same)
        })
    }
}
