//! A reader's background thread, for work that may block or must go on under backpressure. It
//! refreshes the partitions' statuses, commits offsets and polls the client's errors.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::AtomicI64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::task::Waker;
use std::time::{Duration, Instant};

use chainring_chain::meter::Gauge;
use chainring_chain::{Fallible, Subtask};
use parking_lot::Mutex;
use rdkafka::Offset;
use rdkafka::consumer::{CommitMode, Consumer as _};
use rdkafka::error::KafkaResult;

use super::lookup::{Offsets, list_of};
use super::status::{Log, PartitionStatus, StatusClient};
use super::{KafkaSplit, Partition};
use crate::delivery::CANCEL_POLL_INTERVAL;
use crate::kafka::client::{SharedClient, spawn};

/// How often the statuses are refreshed.
const REFRESH_INTERVAL: Duration = Duration::from_secs(1);

/// The least time between two refreshes, however often one is requested.
const MIN_REFRESH_INTERVAL: Duration = Duration::from_millis(50);

/// How long a job that ends waits for its last offsets to be committed.
const LAST_COMMIT: Duration = Duration::from_secs(5);

/// Flink's gauge for a source's backlog.
const PENDING_RECORDS: &str = "pendingRecords";

/// A partition's status, and when it was requested. It is at least that recent.
pub(super) struct TimedStatus {
    pub asked: Instant,
    pub status: PartitionStatus,
}

/// The state of one partition that its fetcher and the background thread share.
pub(super) struct PartitionWatch {
    /// The offset to read next.
    position: AtomicI64,
    end: Option<i64>,
    timed_status: Mutex<Option<Arc<TimedStatus>>>,
    lag: Gauge,
}

impl PartitionWatch {
    pub fn advance(&self, next: i64) {
        self.position.store(next, Relaxed);
    }

    pub fn timed_status(&self) -> Option<Arc<TimedStatus>> {
        self.timed_status.lock().clone()
    }

    /// Publishes a status to the fetcher, and returns the partition's lag.
    fn report(&self, timed_status: TimedStatus) -> i64 {
        let lag = match timed_status.status.log {
            Log::Offsets { end, .. } => self.end.unwrap_or(end) - self.position.load(Relaxed),
            Log::NoTopic | Log::NoPartition => 0,
        };
        self.lag.set(lag.max(0) as f64);
        *self.timed_status.lock() = Some(Arc::new(timed_status));
        lag.max(0)
    }
}

type WatchedPartitions = BTreeMap<Partition, Arc<PartitionWatch>>;

#[derive(Default)]
struct LastRefresh {
    /// When the last completed refresh began.
    asked: Option<Instant>,
    /// Woken after each refresh.
    reader: Option<Waker>,
}

enum Request {
    Commit(Offsets),
    Refresh,
}

pub(super) struct ReaderBackground {
    watched: Arc<Mutex<WatchedPartitions>>,
    last_refresh: Arc<Mutex<LastRefresh>>,
    status_requested: Option<Instant>,
    /// Dropping it ends the thread.
    requests: Option<Sender<Request>>,
    has_committed: bool,
    /// It is disconnected when the thread has ended.
    running: Receiver<Infallible>,
    subtask: Subtask,
}

impl ReaderBackground {
    /// With `commits_as_read`, each round commits the positions that have moved.
    pub fn start(
        status_client: &SharedClient<StatusClient>,
        commits_as_read: bool,
        subtask: &Subtask,
    ) -> Fallible<Self> {
        let ((requests, inbox), (alive, running)) = (mpsc::channel(), mpsc::channel());
        let work = BackgroundThread {
            status_client: status_client.clone(),
            watched: Arc::default(),
            last_refresh: Arc::default(),
            subtask: subtask.clone(),
        };
        let background = Self {
            watched: work.watched.clone(),
            last_refresh: work.last_refresh.clone(),
            status_requested: None,
            requests: Some(requests),
            has_committed: false,
            running,
            subtask: subtask.clone(),
        };
        spawn(move || {
            work.run(&inbox, commits_as_read);
            drop(alive);
        })?;
        Ok(background)
    }

    pub fn watch(&self, split: &KafkaSplit, reader: &Waker) -> Arc<PartitionWatch> {
        // Register the total first, as a subtask shows a limited number of gauges.
        self.subtask.gauge(PENDING_RECORDS);
        let watch = Arc::new(PartitionWatch {
            position: AtomicI64::new(split.next()),
            end: split.end,
            timed_status: Mutex::default(),
            lag: self.subtask.gauge(&format!("lag.{}", split.partition)),
        });
        self.watched.lock().insert(split.partition.clone(), watch.clone());
        self.last_refresh.lock().reader.get_or_insert_with(|| reader.clone());
        self.request(Request::Refresh);
        watch
    }

    pub fn forget(&self, partition: &Partition) {
        self.watched.lock().remove(partition).inspect(|watch| watch.lag.set(0.0));
    }

    pub fn commit(&mut self, offsets: Offsets) {
        self.has_committed |= !offsets.is_empty() && self.request(Request::Commit(offsets));
    }

    /// Whether the statuses were refreshed after `time`. If not, requests a refresh, which wakes
    /// the reader.
    pub fn has_refreshed_since(&mut self, time: Instant) -> bool {
        let has_refreshed = self.last_refresh.lock().asked >= Some(time);
        if !has_refreshed && self.status_requested < Some(time) {
            self.status_requested = Some(Instant::now());
            self.request(Request::Refresh);
        }
        has_refreshed
    }

    fn request(&self, request: Request) -> bool {
        self.requests.as_ref().is_some_and(|requests| requests.send(request).is_ok())
    }
}

impl Drop for ReaderBackground {
    fn drop(&mut self) {
        self.requests = None;
        let began = Instant::now();
        while self.has_committed
            && !self.subtask.is_cancelled()
            && began.elapsed() < LAST_COMMIT
            && self.running.recv_timeout(CANCEL_POLL_INTERVAL) == Err(RecvTimeoutError::Timeout)
        {
        }
    }
}

struct BackgroundThread {
    status_client: SharedClient<StatusClient>,
    watched: Arc<Mutex<WatchedPartitions>>,
    last_refresh: Arc<Mutex<LastRefresh>>,
    subtask: Subtask,
}

impl BackgroundThread {
    fn run(&self, requests: &Receiver<Request>, commits_as_read: bool) {
        let (mut refreshed, mut pause) = (Instant::now(), REFRESH_INTERVAL);
        let (mut last_commit, mut committed) = (Instant::now(), Offsets::new());
        loop {
            let first = match requests.recv_timeout(pause.saturating_sub(refreshed.elapsed())) {
                Err(RecvTimeoutError::Disconnected) => return,
                first => first.ok(),
            };
            let mut newest = None;
            for request in first.into_iter().chain(requests.try_iter()) {
                match request {
                    Request::Commit(offsets) => newest = Some(offsets),
                    Request::Refresh => pause = MIN_REFRESH_INTERVAL,
                }
            }
            newest.inspect(|offsets| _ = self.commit(offsets));
            if refreshed.elapsed() < pause {
                continue;
            }
            let watched = self.watched.lock().clone();
            if let Err(error) = self.status(&watched) {
                self.warn(format_args!("cannot look up the partitions' ends: {error}"));
            }
            if commits_as_read && last_commit.elapsed() >= REFRESH_INTERVAL {
                let read =
                    watched.into_iter().map(|(it, watch)| (it, watch.position.load(Relaxed)));
                let read = Offsets::from_iter(read);
                if !read.is_empty() && read != committed && self.commit(&read) {
                    committed = read;
                }
                last_commit = Instant::now();
            }
            (refreshed, pause) = (Instant::now(), REFRESH_INTERVAL);
        }
    }

    /// A restore does not depend on these offsets, so a failure is no reason to stop the job.
    fn commit(&self, offsets: &Offsets) -> bool {
        let list = list_of(offsets.iter().map(|(it, offset)| (it, Offset::Offset(*offset))));
        let done =
            list.and_then(|list| self.status_client.consumer.commit(&list, CommitMode::Sync));
        let counter = if done.is_ok() { "commitsSucceeded" } else { "commitsFailed" };
        self.subtask.counter(counter).add(1);
        done.inspect_err(|why| self.warn(format_args!("offsets were not committed: {why}"))).is_ok()
    }

    fn status(&self, watched: &WatchedPartitions) -> KafkaResult<()> {
        let asked = Instant::now();
        let statuses = self.status_client.status(&Vec::from_iter(watched.keys()))?;
        let report = |(watch, status): (&Arc<PartitionWatch>, _)| {
            watch.report(TimedStatus { asked, status })
        };
        let total: i64 = watched.values().zip(statuses).map(report).sum();
        self.subtask.gauge(PENDING_RECORDS).set(total as f64);
        let mut last_refresh = self.last_refresh.lock();
        last_refresh.asked = Some(asked);
        last_refresh.reader.iter().for_each(Waker::wake_by_ref);
        Ok(())
    }

    fn warn(&self, trouble: std::fmt::Arguments<'_>) {
        self.status_client.consumer.context().warn(trouble);
    }
}
