//! Between changelogs with retractions and tables whose rows are replaced by key.

use std::ops::Range;

use chainring_chain::Fallible;
use chainring_operators::keyed::Wakes;

use super::keyed::{Output, Rows, TableLogic};
use crate::data::Packed;

fn whole(row: Option<&Packed>) -> Option<[Packed; 2]> {
    row.map(|row| [row.clone(), Packed::default()])
}

/// Supplies the old rows for a source that has only new rows, and deletes by key.
pub struct Normalize(pub Range<usize>);

impl TableLogic for Normalize {
    type State = Packed;
    const GROUPS: bool = true;

    fn on_rows(
        &self,
        rows: Rows<'_>,
        state: &mut Option<Packed>,
        out: &mut Output<'_, '_>,
    ) -> Fallible<Wakes> {
        let last = rows.iter().next_back().filter(|(_, kind)| kind.adds());
        let old = std::mem::replace(
            state,
            last.map(|(row, _)| out.pack(rows.input, row, self.0.clone())),
        );
        out.replace(whole(old.as_ref()), whole(state.as_ref()));
        Ok(Wakes::Same)
    }
}

/// Gives a sink the latest row of each of its keys that has not been retracted.
///
/// It is needed where a key's changes can come by different paths. The new row may then overtake
/// the retraction of the old, which would delete it.
pub struct Materialize(pub Range<usize>);

impl TableLogic for Materialize {
    type State = Vec<Packed>;
    const GROUPS: bool = true;

    fn on_rows(
        &self,
        rows: Rows<'_>,
        state: &mut Option<Vec<Packed>>,
        out: &mut Output<'_, '_>,
    ) -> Fallible<Wakes> {
        let live = state.get_or_insert_default();
        let old = whole(live.last());
        for (row, kind) in rows.iter() {
            let row = out.pack(rows.input, row, self.0.clone());
            if kind.adds() {
                live.push(row);
            } else if let Some(at) = live.iter().position(|other| *other == row) {
                live.remove(at);
            }
        }
        out.replace(old, whole(live.last()));
        state.take_if(|live| live.is_empty());
        Ok(Wakes::Same)
    }
}
