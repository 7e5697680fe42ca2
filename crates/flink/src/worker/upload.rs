//! Writes an operator's keyed state and sends it to `KeyedUpload.java`, while the chain runs on.
//!
//! Each upload has a thread and a socket of its own. The thread holds the state's files, and so keeps
//! them from being deleted, until it has sent them or the task has closed the socket.

use std::collections::HashSet;
use std::io::{self, BufWriter, Write};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::mpsc::Sender;
use std::thread;

use chainring_chain::state::{Snapshot, Unfit, WriteOptions};
use chainring_chain::{BoxError, Failure, Fallible, Permanent};
use chainring_plan::PlannedOperator;
use serde::Deserialize;

use super::connection::{self, BUFFER_BYTES};
use super::fault::Fault;
use crate::protocol::{Next, Reply};
use crate::state;

/// What the task asks for.
#[derive(Deserialize)]
pub(super) struct Order {
    socket: PathBuf,
    /// The ids of the files that Flink has already. None asks for blocks in place of files.
    stored: Option<HashSet<i64>>,
}

pub(super) struct Upload {
    pub operator: PlannedOperator,
    pub snapshot: Snapshot,
    /// See [`WriteOptions::checked_bytes`].
    pub checked_bytes: usize,
    pub cancelled: Arc<AtomicBool>,
    /// Dropped once the changes are in files, and only the sending is left.
    pub flushing: Sender<()>,
}

impl Upload {
    /// Returns once it has connected.
    pub fn spawn(self, order: Order) -> io::Result<()> {
        let mut socket = BufWriter::with_capacity(BUFFER_BYTES, connection::open(&order.socket)?);
        let body = move || {
            let operator = self.operator.clone();
            let fault = self.run(order, &mut socket).err();
            let fault = fault.map(|cause| Fault::from(cannot_store(&operator, cause)));
            let last = fault.as_ref().map_or(Reply::Done(Next::Wait), Fault::as_reply);
            // This fails if the checkpoint has been aborted.
            let _ = last.write(&mut socket).and_then(|()| socket.flush());
        };
        thread::Builder::new().name("chainring-checkpoint".into()).spawn(body).map(drop)
    }

    fn run(self, order: Order, to: &mut dyn Write) -> Fallible {
        let Self { operator, mut snapshot, checked_bytes, cancelled, flushing } = self;
        let options = WriteOptions { checked_bytes, threads: 1, abandoned: &cancelled };
        let keyed = snapshot.write_keyed(options)?;
        drop((snapshot, flushing));
        match (keyed, order.stored) {
            (None, _) => Ok(()),
            (Some(keyed), None) => state::store_blocks(&operator, &keyed, to),
            (Some(keyed), Some(stored)) => {
                state::store_files(&operator, &keyed, |id| stored.contains(&(id as i64)), to)
            }
        }
    }
}

pub(super) fn cannot_store(operator: &PlannedOperator, cause: BoxError) -> Failure {
    match cause.is::<Unfit>() {
        true => Failure::new(operator, Permanent::new(cause).into()),
        false => Failure::of_codec(operator, "its state cannot be stored", cause),
    }
}
