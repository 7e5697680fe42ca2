//! How a subtask's thread spends its time.

use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use chainring_chain::ThreadTimes;
use chainring_chain::meter::Buckets;
pub(crate) use kernel::process_cpu_time;
use parking_lot::Mutex;

use crate::status::Watchdog;

/// Written by the subtask, and read by whoever samples the job.
#[derive(Default)]
#[repr(align(128))] // Neighbours in memory belong to other threads.
pub(crate) struct ThreadMeter {
    /// The spells that have ended, and the start of the present one.
    idle: Mutex<(Duration, Option<Instant>)>,
    pub latency_nanos: Buckets,
    pub watchdog: Watchdog,
    is_open: AtomicBool,
    reported_busy_nanos: AtomicU64,
    finished: AtomicBool,
    /// The kernel's account of the thread, if it is watched. It is opened for each reading, as a
    /// job may have more threads than it may have open files.
    schedstat: OnceLock<PathBuf>,
    times_at_exit: OnceLock<ThreadTimes>,
}

impl ThreadMeter {
    pub fn watch_this_thread(&self) {
        if let Some(path) = kernel::schedstat_path() {
            self.schedstat.get_or_init(|| path);
        }
    }

    pub fn while_idle(&self, wait: impl FnOnce()) {
        let since = Instant::now();
        self.idle.lock().1 = Some(since);
        wait();
        let mut idle = self.idle.lock();
        *idle = (idle.0 + since.elapsed(), None);
    }

    pub fn note_latency(&self, latency: Duration) {
        self.latency_nanos.record(latency.as_nanos() as u64);
    }

    /// Busy time is what idle and blocked time leave, and a wait is charged only after it. So the
    /// figure can fall a little, which a counter must not.
    pub fn steady_busy_nanos(&self, measured: u64) -> u64 {
        self.reported_busy_nanos.fetch_max(measured, Relaxed).max(measured)
    }

    pub fn note_open(&self) {
        self.is_open.store(true, Relaxed);
    }

    /// Whether it is past its restore, and neither parked nor gone.
    pub fn is_at_work(&self) -> bool {
        self.is_open.load(Relaxed) && self.idle.lock().1.is_none()
    }

    pub fn note_finished(&self) {
        self.finished.store(true, Relaxed);
    }

    pub fn note_exit(&self) {
        self.idle.lock().1 = Some(Instant::now());
        self.times_at_exit.get_or_init(|| self.times());
    }

    pub fn is_finished(&self) -> bool {
        self.finished.load(Relaxed)
    }

    pub fn idle_time(&self) -> Duration {
        let (ended, since) = *self.idle.lock();
        ended + since.map_or(Duration::ZERO, |since| since.elapsed())
    }

    /// For any thread. The running time may lag by a tick of the scheduler.
    pub fn times(&self) -> ThreadTimes {
        let live = || self.schedstat.get().and_then(|path| kernel::read_schedstat(path));
        self.times_at_exit.get().copied().or_else(live).unwrap_or_default()
    }

    /// For the subtask's own thread.
    pub fn exact_times(&self) -> Option<ThreadTimes> {
        let queued = kernel::read_schedstat(self.schedstat.get()?)?.queued;
        Some(ThreadTimes { running: kernel::thread_cpu_time(), queued })
    }
}

#[cfg(target_os = "linux")]
mod kernel {
    use std::fs::{self, File};
    use std::io::Read;

    use rustix::time::{ClockId, clock_gettime};

    use super::{Duration, Path, PathBuf, ThreadTimes};

    pub fn schedstat_path() -> Option<PathBuf> {
        fs::canonicalize("/proc/thread-self/schedstat").ok()
    }

    pub fn read_schedstat(path: &Path) -> Option<ThreadTimes> {
        let mut buffer = [0; 64];
        let len = File::open(path).ok()?.read(&mut buffer).ok()?;
        let mut fields = str::from_utf8(&buffer[..len]).ok()?.split(' ');
        let mut next = || fields.next()?.parse().ok().map(Duration::from_nanos);
        Some(ThreadTimes { running: next()?, queued: next()? })
    }

    pub fn thread_cpu_time() -> Duration {
        clock_gettime(ClockId::ThreadCPUTime).try_into().unwrap_or_default()
    }

    pub fn process_cpu_time() -> Duration {
        clock_gettime(ClockId::ProcessCPUTime).try_into().unwrap_or_default()
    }
}

/// Other systems do not say how long a thread waits for a core, so its time is not divided.
#[cfg(not(target_os = "linux"))]
mod kernel {
    use super::{Duration, Path, PathBuf, ThreadTimes};

    pub fn schedstat_path() -> Option<PathBuf> {
        None
    }

    pub fn read_schedstat(_: &Path) -> Option<ThreadTimes> {
        None
    }

    pub fn thread_cpu_time() -> Duration {
        Duration::ZERO
    }

    pub fn process_cpu_time() -> Duration {
        Duration::ZERO
    }
}
