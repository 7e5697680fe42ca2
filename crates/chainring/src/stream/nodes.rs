//! The operators around functions without keyed state, which every kind of stream shares.

use std::sync::Arc;

use chainring_chain::Discard;
use chainring_operators::attempt;
use chainring_operators::{Filter, Map, ProcessFn, ProcessOperator};

use crate::builder::StreamNode;
use crate::{BoxError, Checkpointed, Context, Data, Fallible, Process, Subtask};

#[track_caller]
pub(crate) fn map_node<T: Data, U: Data>(
    kind: &'static str,
    map: impl Fn(T) -> U + Send + Sync + 'static,
) -> StreamNode {
    let map = Arc::new(map);
    StreamNode::new(kind, move |_| Ok(Map::new(map.clone())))
}

#[track_caller]
pub(super) fn process_node<T: Data, U: Data>(
    kind: &'static str,
    process: impl Fn(T, &mut Context<'_, U>) -> Fallible + Send + Sync + 'static,
) -> StreamNode {
    let process = Arc::new(process);
    StreamNode::new(kind, move |setup| {
        let process = process.clone();
        Ok(ProcessOperator::new(setup, ProcessFn::new(move |it: T, context| process(it, context))))
    })
}

#[track_caller]
pub(super) fn owning_node<T: Data, P: Process<T>>(
    kind: &'static str,
    open: impl Fn(&Subtask) -> Fallible<P> + Send + Sync + 'static,
) -> StreamNode {
    let node = StreamNode::new(kind, move |setup| {
        open(&setup.subtask).map(|function| ProcessOperator::new(setup, function))
    });
    node.owning_resources().with_side_outputs()
}

#[track_caller]
pub(super) fn checkpointed_node<T: Data, P: Process<T> + Checkpointed>(
    kind: &'static str,
    open: impl Fn(&Subtask) -> Fallible<P> + Send + Sync + 'static,
) -> StreamNode {
    let node = StreamNode::new(kind, move |setup| {
        open(&setup.subtask).and_then(|function| ProcessOperator::checkpointed(setup, function))
    });
    let stand_in =
        StreamNode::new(kind, |setup| setup.restored.items::<P::Item>().map(|_| Discard));
    node.rehearsed_by(stand_in).stateful("list").owning_resources().with_side_outputs()
}

#[track_caller]
pub(crate) fn filter_node<T: Data>(
    keep: impl Fn(&T) -> bool + Send + Sync + 'static,
) -> StreamNode {
    let keep = Arc::new(keep);
    StreamNode::new("filter", move |_| Ok(Filter::new(keep.clone())))
}

#[track_caller]
pub(crate) fn flat_map_node<T: Data, I: IntoIterator<Item: Data>>(
    kind: &'static str,
    map: impl Fn(T) -> I + Send + Sync + 'static,
) -> StreamNode {
    process_node(kind, move |record, context| {
        emit_all(map(record), context);
        Ok(())
    })
}

#[track_caller]
pub(super) fn fallible_node<T: Data, I: IntoIterator<Item: Data>, E: Into<BoxError>>(
    kind: &'static str,
    map: impl Fn(T) -> Result<I, E> + Send + Sync + 'static,
) -> StreamNode {
    process_node(kind, move |record, context| attempt(context, record, &map, emit_all))
        .with_errors()
}

#[inline]
pub(super) fn emit_all<U: Data>(
    records: impl IntoIterator<Item = U>,
    context: &mut Context<'_, U>,
) {
    for record in records {
        context.emit(record);
        if context.is_halted() {
            return;
        }
    }
}
