//! Runs a source's split discovery for `WorkerEnumerator.java`. It may block, so it has a thread.

use std::{io, thread};

use chainring_chain::source::{Discovered, EnumeratorFactory, keep_looking};
use chainring_chain::{Failure, Permanent};
use chainring_plan::PlannedOperator;

use super::connection::Notices;
use super::fault::Fault;
use crate::protocol::Notice;

/// `state` is empty if discovery has never run.
pub(super) fn spawn(
    source: PlannedOperator,
    factory: EnumeratorFactory,
    state: Vec<u8>,
    droppable_fields: Vec<String>,
    parallelism: usize,
    notices: Notices,
) -> io::Result<()> {
    let body = move || {
        let state = Some(&state[..]).filter(|state| !state.is_empty());
        let looked = keep_looking(&factory, state, None, &droppable_fields, parallelism, |found| {
            let state = found.state.as_ref().map_err(|unfit| Permanent::new(unfit.clone()))?;
            notices.send(report(&found, state))?;
            Ok(found.again.map(thread::sleep).is_some())
        });
        if let Err(cause) = looked {
            let _ = notices.send([Fault::from(Failure::new(&source, cause)).as_notice()]);
        }
    };
    thread::Builder::new().name("chainring-discovery".into()).spawn(body).map(drop)
}

fn report<'a>(found: &'a Discovered, state: &'a [u8]) -> impl Iterator<Item = Notice<'a>> {
    let splits = found.splits.iter().enumerate().flat_map(|(subtask, splits)| {
        splits.iter().map(move |split| Notice::FoundSplit { subtask, split })
    });
    splits.chain([Notice::Discovered { state, is_last: found.again.is_none() }])
}
