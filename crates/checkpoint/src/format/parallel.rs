//! Reads several files at once, since one stream from an object store is slow.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::thread;

use chainring_store::DataFile;

use crate::Error;

const THREADS: usize = 4;

/// Gives each file to `read`, until that fails. Threads are started only for remote files.
pub fn in_parallel(
    files: &[Arc<DataFile>],
    read: impl Fn(&Arc<DataFile>) -> Result<(), Error> + Sync,
) -> Result<(), Error> {
    let (next, first_error) = (AtomicUsize::new(0), OnceLock::new());
    let work = || {
        while let (Some(file), None) = (files.get(next.fetch_add(1, Relaxed)), first_error.get()) {
            if let Err(error) = read(file) {
                let _ = first_error.set(error);
            }
        }
    };
    thread::scope(|scope| {
        for _ in files.iter().filter(|file| file.is_remote()).take(THREADS).skip(1) {
            // The others do the work of one that cannot be started.
            let _ =
                thread::Builder::new().name("chainring-restore".into()).spawn_scoped(scope, work);
        }
        work();
    });
    first_error.into_inner().map_or(Ok(()), Err)
}
