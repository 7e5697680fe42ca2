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
    hide_sql(&mut picture);
    picture
}

/// SQL has literals. It stands with its operator, and as the cause of the exchange before that.
fn hide_sql(picture: &mut Picture) {
    let Some(plan) = picture.plan.as_mut().map(Arc::make_mut) else { return };
    let pieces = Vec::from_iter(plan.operators.iter_mut().filter_map(|it| it.sql.take()));
    let quotes_sql = |text: &mut String| pieces.iter().any(|sql| text.contains(sql));
    for reason in plan.edges.iter_mut().flat_map(|edge| &mut edge.reasons) {
        reason.causes.retain_mut(|cause| !quotes_sql(&mut cause.what));
        reason.fix.take_if(quotes_sql);
    }
    for reason in picture.edges.iter_mut().flat_map(|edge| &mut edge.reasons) {
        reason.fix.take_if(quotes_sql);
    }
}

pub(super) fn hide_keys(picture: &mut Picture) {
    picture.edges.iter_mut().flat_map(|edge| &mut edge.hot_keys).for_each(|hot| hot.key = None);
}
