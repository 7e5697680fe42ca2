//! Runs a source's split discovery for `WorkerEnumerator.java`. It may block, so it has a thread.

use std::{io, thread};

use chainring_chain::source::{Discovered, LazyEnumerator};
use chainring_chain::{Failure, Fallible, Permanent};
use chainring_plan::PlannedOperator;

use super::connection::Notices;
use super::fault::Fault;
use crate::protocol::Notice;

pub(super) fn spawn(
    source: PlannedOperator,
    mut enumerator: LazyEnumerator,
    parallelism: usize,
    notices: Notices,
) -> io::Result<()> {
    let body = move || {
        if let Err(cause) = keep_looking(&mut enumerator, parallelism, &notices) {
            let _ = notices.send([Fault::from(Failure::new(&source, cause)).as_notice()]);
        }
    };
    thread::Builder::new().name("chainring-discovery".into()).spawn(body).map(drop)
}

fn keep_looking(
    enumerator: &mut LazyEnumerator,
    parallelism: usize,
    notices: &Notices,
) -> Fallible {
    loop {
        let found = enumerator.look(parallelism)?;
        let state = found.state.as_ref().map_err(|unfit| Permanent::new(unfit.clone()))?;
        notices.send(report(&found, state))?;
        let Some(pause) = found.again else { return Ok(()) };
        thread::sleep(pause);
    }
}

fn report<'a>(found: &'a Discovered, state: &'a [u8]) -> impl Iterator<Item = Notice<'a>> {
    let splits = found.splits.iter().enumerate().flat_map(|(subtask, splits)| {
        splits.iter().map(move |split| Notice::FoundSplit { subtask, split })
    });
    splits.chain([Notice::Discovered { state, is_last: found.again.is_none() }])
}
