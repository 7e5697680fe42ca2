//! Looks for a source's splits, on a thread of its own since that may block.

use std::convert::Infallible;
use std::thread;
use std::time::{Duration, UNIX_EPOCH};

use chainring_chain::Failure;
use chainring_chain::source::{EnumeratorFactory, keep_looking};
use chainring_checkpoint::OperatorState;
use chainring_plan::PlannedOperator;
use crossbeam_channel::{Receiver, RecvTimeoutError, Sender};

use crate::Error;
use crate::subtask::Event;

/// Looks until all are found or `keep_going` is disconnected. Nobody waits for the thread, so an
/// input that does not answer cannot hold up a cancel.
pub(super) fn spawn(
    source: PlannedOperator,
    factory: EnumeratorFactory,
    restored: OperatorState,
    droppable_fields: Vec<String>,
    keep_going: Receiver<Infallible>,
    events: Sender<Event>,
) -> Result<(), Error> {
    let body = move || {
        let state = restored.enumerator.as_deref();
        let time = restored.enumerator_time_ms.and_then(|time| u64::try_from(time).ok());
        let time = time.map(|time| UNIX_EPOCH + Duration::from_millis(time));
        let looked =
            keep_looking(&factory, state, time, &droppable_fields, source.parallelism, |found| {
                let again = found.again;
                let _ = events.send(Event::Discovered(source.index, found));
                let pause = again.map(|pause| keep_going.recv_timeout(pause));
                Ok(pause == Some(Err(RecvTimeoutError::Timeout)))
            });
        if let Err(cause) = looked {
            let _ = events.send(Event::Failed(Failure::new(&source, cause).into()));
        }
    };
    let thread = thread::Builder::new().name("chainring-discovery".into()).spawn(body);
    thread.map(drop).map_err(Error::Thread)
}
