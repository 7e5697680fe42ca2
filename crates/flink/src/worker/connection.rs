//! The two sockets to the task.

use std::cell::{RefCell, RefMut};
use std::ffi::OsString;
use std::io::{self, BufReader, BufWriter, Read, Write};
use std::path::Path;
use std::rc::Rc;
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::folders;
use super::ticks::TickScheduler;
use crate::protocol::{Notice, Reply};

#[cfg(unix)]
pub(super) type Socket = std::os::unix::net::UnixStream;
/// Only so that jobs compile on Windows. Workers run on Linux.
#[cfg(not(unix))]
pub(super) type Socket = std::fs::File;

pub(super) const BUFFER_BYTES: usize = 128 << 10;

/// How long operators have to close once the task has gone. `WorkerProcess.java` waits longer.
const GRACE: Duration = Duration::from_secs(2);

/// The sending side of both sockets.
#[derive(Clone)]
pub(super) struct Connection {
    replies: Rc<RefCell<BufWriter<Socket>>>,
    pub notices: Notices,
    pub ticks: Arc<TickScheduler>,
    /// A time just before the connect, and so before any reading of the JobManager's clock.
    pub began: Instant,
}

impl Connection {
    pub fn replies(&self) -> RefMut<'_, BufWriter<Socket>> {
        self.replies.borrow_mut()
    }

    /// Sends the reply that ends an answer.
    pub fn send_last(&self, reply: Reply) -> io::Result<()> {
        let mut replies = self.replies();
        reply.write(&mut *replies)?;
        replies.flush()
    }
}

/// The socket for notices. Any thread may use it.
#[derive(Clone)]
pub(super) struct Notices(Arc<Mutex<BufWriter<Socket>>>);

impl Notices {
    /// Sends these with no other notice in between.
    pub fn send<'a>(&self, notices: impl IntoIterator<Item = Notice<'a>>) -> io::Result<()> {
        let mut socket = self.0.lock();
        notices.into_iter().try_for_each(|notice| notice.write(&mut *socket))?;
        socket.flush()
    }
}

pub(super) fn open(path: &Path) -> io::Result<Socket> {
    #[cfg(unix)]
    return Socket::connect(path);
    #[cfg(not(unix))]
    return Socket::open(path);
}

/// Opens both sockets. From now on, the process exits soon after its task hangs up.
pub(super) fn connect(path: OsString) -> io::Result<(BufReader<Socket>, Connection)> {
    let began = Instant::now();
    let (commands, notices) = (open(path.as_ref())?, open(path.as_ref())?);

    let ticks = Arc::<TickScheduler>::default();
    let (mut hang_up, watched) = (notices.try_clone()?, ticks.clone());
    thread::Builder::new().name("chainring-lifeline".into()).spawn(move || {
        // The task never writes here, so this returns when it is cancelled or its JVM dies.
        let _ = hang_up.read_exact(&mut [0]);
        watched.cancel();
        thread::sleep(GRACE);
        folders::exit(1)
    })?;
    let requests = BufReader::with_capacity(BUFFER_BYTES, commands.try_clone()?);
    let replies = Rc::new(RefCell::new(BufWriter::with_capacity(BUFFER_BYTES, commands)));
    let notices = Notices(Arc::new(Mutex::new(BufWriter::new(notices))));
    Ok((requests, Connection { replies, notices, ticks, began }))
}
