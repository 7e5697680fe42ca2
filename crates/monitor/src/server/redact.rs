//! What the token that only reads does not get to see: records, keys and secrets.

use std::sync::Arc;

use crate::Picture;
use crate::picture::Access;

const HIDDEN: &str = "hidden from the token that only reads";

/// The doctor must see the picture only after this, or a finding would quote what is hidden.
pub(super) fn for_readers(mut picture: Picture) -> Picture {
    hide_keys(&mut picture);
    picture.access = Access::default();
    picture.settings.clear();
    // Errors quote records, keys and addresses.
    let exceptions = picture.exceptions.iter_mut().map(|it| &mut it.message);
    let causes = picture.checkpoints.recent.iter_mut().filter_map(|it| it.cause.as_mut());
    let end = picture.job.end.iter_mut().filter_map(|it| it.error.as_mut());
    exceptions.chain(causes).chain(end).for_each(|text| HIDDEN.clone_into(text));
    // SQL has literals.
    let operators = picture.plan.iter_mut().flat_map(|plan| &mut Arc::make_mut(plan).operators);
    operators.for_each(|operator| operator.sql = None);
    picture
}

pub(super) fn hide_keys(picture: &mut Picture) {
    picture.edges.iter_mut().flat_map(|edge| &mut edge.hot_keys).for_each(|hot| hot.key = None);
}
