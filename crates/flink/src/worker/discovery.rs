//! Looks for a source's splits on behalf of `Dealer.java`, on a thread of its own as that may block.

use std::{io, thread};

use chainring_chain::source::{Discovered, EnumeratorFactory, keep_looking};
use chainring_chain::{Failure, Permanent};
use chainring_plan::PlannedOperator;

use super::fault::Fault;
use super::link::Notices;
use crate::frame::Kind;

/// `state` is empty before the first look.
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
            notices.send(|to| report(&found, state, to))?;
            Ok(found.again.map(thread::sleep).is_some())
        });
        if let Err(cause) = looked {
            let _ = notices.send(|to| Fault::from(Failure::new(&source, cause)).report(to));
        }
    };
    thread::Builder::new().name("chainring-discovery".into()).spawn(body).map(drop)
}

fn report(found: &Discovered, state: &[u8], to: &mut dyn io::Write) -> io::Result<()> {
    for (subtask, splits) in found.splits.iter().enumerate() {
        splits.iter().try_for_each(|split| Kind::Split.write(to, subtask, 0, split))?;
    }
    Kind::Found.write(to, 0, found.again.is_none().into(), state)
}
