//! The two sockets to the task.

use std::cell::{RefCell, RefMut};
use std::ffi::OsString;
use std::io::{self, BufReader, BufWriter, Read, Write};
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{process, thread};

use parking_lot::Mutex;

use super::alarm::Alarm;

#[cfg(unix)]
pub(super) type Socket = std::os::unix::net::UnixStream;
/// Only so that jobs compile there. Workers run on Linux.
#[cfg(not(unix))]
pub(super) type Socket = std::fs::File;

const BUFFER_BYTES: usize = 64 << 10;

/// How long operators have to close once the task has gone. `WorkerProcess.java` waits longer.
const GRACE: Duration = Duration::from_secs(2);

/// The ways to speak to the task.
#[derive(Clone)]
pub(super) struct Link {
    replies: Rc<RefCell<BufWriter<Socket>>>,
    pub notices: Notices,
    pub alarm: Arc<Alarm>,
    /// Just before it connected.
    pub began: Instant,
}

impl Link {
    pub fn replies(&self) -> RefMut<'_, BufWriter<Socket>> {
        self.replies.borrow_mut()
    }
}

/// For any thread.
#[derive(Clone)]
pub(super) struct Notices(Arc<Mutex<BufWriter<Socket>>>);

impl Notices {
    /// Sends what `write` writes, with nothing in between.
    pub fn send(&self, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> io::Result<()> {
        let mut socket = self.0.lock();
        write(&mut *socket)?;
        socket.flush()
    }
}

/// Gives the requests and the ways to answer. From now on the process does not outlive its task.
pub(super) fn connect(path: OsString) -> io::Result<(BufReader<Socket>, Link)> {
    let began = Instant::now();
    #[cfg(unix)]
    let (commands, notices) = (Socket::connect(&path)?, Socket::connect(&path)?);
    #[cfg(not(unix))]
    let (commands, notices) = (Socket::open(&path)?, Socket::open(&path)?);

    let alarm = Arc::<Alarm>::default();
    let (mut lifeline, watched) = (notices.try_clone()?, alarm.clone());
    thread::Builder::new().name("chainring-lifeline".into()).spawn(move || {
        // The task never writes here, so this returns when it is cancelled or its JVM dies.
        let _ = lifeline.read_exact(&mut [0]);
        watched.cancel();
        thread::sleep(GRACE);
        process::exit(1)
    })?;
    let requests = BufReader::with_capacity(BUFFER_BYTES, commands.try_clone()?);
    let replies = Rc::new(RefCell::new(BufWriter::with_capacity(BUFFER_BYTES, commands)));
    let notices = Notices(Arc::new(Mutex::new(BufWriter::new(notices))));
    Ok((requests, Link { replies, notices, alarm, began }))
}
