//! Reading a pipe without waiting for it.

use std::fs::File;
use std::io::{self, Read};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, SyncSender, TryRecvError};
use std::task::Waker;
use std::thread;

use parking_lot::Mutex;

use super::input::CHUNK;
use super::text::{Utf16, as_utf8};

const QUEUED_CHUNKS: usize = 16;

/// Receives from a thread that reads a pipe. After a drop, the thread ends at its next read.
pub(super) struct Pipe {
    chunks: Receiver<io::Result<Vec<u8>>>,
    waker: Arc<Mutex<Waker>>,
}

impl Pipe {
    /// `None` is standard input. Even opening a named pipe waits, so the thread does it.
    pub fn open(path: Option<PathBuf>, utf16: Option<Utf16>) -> io::Result<Self> {
        let (sender, chunks) = mpsc::sync_channel(QUEUED_CHUNKS);
        let waker = Arc::new(Mutex::new(Waker::noop().clone()));
        let subtask = Arc::clone(&waker);
        thread::Builder::new().name("pipe reader".to_owned()).spawn(move || {
            let wake = || subtask.lock().wake_by_ref();
            let pumped = match path {
                Some(path) => File::open(path).and_then(|pipe| pump(pipe, utf16, &sender, wake)),
                None => pump(io::stdin(), utf16, &sender, wake),
            };
            if let Err(error) = pumped {
                let _ = sender.send(Err(error));
            }
            drop(sender);
            wake();
        })?;
        Ok(Self { chunks, waker })
    }

    /// Call it before [`drain`](Self::drain), or a chunk may arrive unannounced.
    pub fn wake_with(&self, waker: &Waker) {
        self.waker.lock().clone_from(waker);
    }

    /// Appends what has arrived, and tells whether the pipe has ended.
    pub fn drain(&self, buffer: &mut Vec<u8>) -> io::Result<bool> {
        for _ in 0..QUEUED_CHUNKS {
            match self.chunks.try_recv() {
                Ok(chunk) => buffer.extend_from_slice(&chunk?),
                Err(TryRecvError::Empty) => break,
                Err(TryRecvError::Disconnected) => return Ok(true),
            }
        }
        Ok(false)
    }
}

fn pump(
    pipe: impl Read + Send + 'static,
    utf16: Option<Utf16>,
    chunks: &SyncSender<io::Result<Vec<u8>>>,
    wake: impl Fn(),
) -> io::Result<()> {
    let (mut text, mut chunk) = (as_utf8(pipe, utf16)?, vec![0; CHUNK]);
    loop {
        match text.read(&mut chunk) {
            Ok(0) => return Ok(()),
            Ok(bytes) if chunks.send(Ok(chunk[..bytes].to_vec())).is_ok() => wake(),
            Ok(_) => return Ok(()),
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) => return Err(error),
        }
    }
}
