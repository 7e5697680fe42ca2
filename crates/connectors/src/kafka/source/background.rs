//! A reader's second thread. It does what may block, and goes on while the subtask is held up:
//! it surveys the partitions, commits offsets and hears the client's errors.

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
use super::survey::{Log, Survey, Surveyor};
use super::{KafkaSplit, Partition};
use crate::delivery::GLANCE;
use crate::kafka::client::{Shared, spawn};

/// How often the partitions are surveyed.
const ROUND: Duration = Duration::from_secs(1);

/// How long a job that ends waits for its last offsets to be committed.
const LAST_COMMIT: Duration = Duration::from_secs(5);

/// The gauge by which any source tells its backlog.
const PENDING_RECORDS: &str = "pendingRecords";

/// A survey, which is no older than the time at which it was asked for.
pub(super) struct Sighting {
    pub asked: Instant,
    pub survey: Survey,
}

/// What a feed and the thread tell each other of a partition.
pub(super) struct Watch {
    /// The offset to read next.
    position: AtomicI64,
    end: Option<i64>,
    sighting: Mutex<Option<Arc<Sighting>>>,
    lag: Gauge,
    reader: Waker,
}

impl Watch {
    pub fn advance(&self, next: i64) {
        self.position.store(next, Relaxed);
    }

    pub fn sighting(&self) -> Option<Arc<Sighting>> {
        self.sighting.lock().clone()
    }

    /// Hands a survey to the feed, and gives the partition's lag.
    fn report(&self, sighting: Sighting) -> i64 {
        let lag = match sighting.survey.log {
            Log::Offsets { end, .. } => self.end.unwrap_or(end) - self.position.load(Relaxed),
            Log::NoTopic | Log::NoPartition => 0,
        };
        self.lag.set(lag.max(0) as f64);
        *self.sighting.lock() = Some(Arc::new(sighting));
        self.reader.wake_by_ref();
        lag.max(0)
    }
}

type Watched = BTreeMap<Partition, Arc<Watch>>;

pub(super) struct Background {
    watched: Arc<Mutex<Watched>>,
    /// Dropping it ends the thread.
    commits: Option<Sender<Offsets>>,
    has_committed: bool,
    /// It is disconnected when the thread has ended.
    running: Receiver<Infallible>,
    subtask: Subtask,
}

impl Background {
    /// With `commits_as_read`, each round commits the positions that have moved.
    pub fn start(
        surveyor: &Shared<Surveyor>,
        commits_as_read: bool,
        subtask: &Subtask,
    ) -> Fallible<Self> {
        let ((commits, orders), (alive, running)) = (mpsc::channel(), mpsc::channel());
        let watched = Arc::<Mutex<Watched>>::default();
        let work =
            Work { surveyor: surveyor.clone(), watched: watched.clone(), subtask: subtask.clone() };
        spawn(move || {
            work.run(&orders, commits_as_read);
            drop(alive);
        })?;
        let (commits, subtask) = (Some(commits), subtask.clone());
        Ok(Self { watched, commits, has_committed: false, running, subtask })
    }

    pub fn watch(&self, split: &KafkaSplit, reader: &Waker) -> Arc<Watch> {
        // The total first, as a subtask shows only so many gauges.
        self.subtask.gauge(PENDING_RECORDS);
        let watch = Arc::new(Watch {
            position: AtomicI64::new(split.next()),
            end: split.end,
            sighting: Mutex::default(),
            lag: self.subtask.gauge(&format!("lag.{}", split.partition)),
            reader: reader.clone(),
        });
        self.watched.lock().insert(split.partition.clone(), watch.clone());
        watch
    }

    pub fn forget(&self, partition: &Partition) {
        self.watched.lock().remove(partition).inspect(|watch| watch.lag.set(0.0));
    }

    pub fn commit(&mut self, offsets: Offsets) {
        if let Some(commits) = self.commits.as_ref().filter(|_| !offsets.is_empty()) {
            self.has_committed |= commits.send(offsets).is_ok();
        }
    }
}

impl Drop for Background {
    fn drop(&mut self) {
        self.commits = None;
        let began = Instant::now();
        while self.has_committed
            && !self.subtask.is_cancelled()
            && began.elapsed() < LAST_COMMIT
            && self.running.recv_timeout(GLANCE) == Err(RecvTimeoutError::Timeout)
        {}
    }
}

struct Work {
    surveyor: Shared<Surveyor>,
    watched: Arc<Mutex<Watched>>,
    subtask: Subtask,
}

impl Work {
    fn run(&self, orders: &Receiver<Offsets>, commits_as_read: bool) {
        let (mut next_round, mut committed) = (Instant::now() + ROUND, Offsets::new());
        loop {
            match orders.recv_timeout(next_round.saturating_duration_since(Instant::now())) {
                Ok(offsets) => _ = self.commit(&orders.try_iter().last().unwrap_or(offsets)),
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => return,
            }
            if Instant::now() < next_round {
                continue;
            }
            let watched = self.watched.lock().clone();
            if let Err(error) = self.survey(&watched) {
                self.warn(format_args!("cannot look up the partitions' ends: {error}"));
            }
            if commits_as_read {
                let read =
                    watched.into_iter().map(|(it, watch)| (it, watch.position.load(Relaxed)));
                let read = Offsets::from_iter(read);
                if !read.is_empty() && read != committed && self.commit(&read) {
                    committed = read;
                }
            }
            next_round = Instant::now() + ROUND;
        }
    }

    /// A restore does not depend on these offsets, so a failure is no reason to stop the job.
    fn commit(&self, offsets: &Offsets) -> bool {
        let list = list_of(offsets.iter().map(|(it, offset)| (it, Offset::Offset(*offset))));
        let done = list.and_then(|list| self.surveyor.consumer.commit(&list, CommitMode::Sync));
        let counter = if done.is_ok() { "commitsSucceeded" } else { "commitsFailed" };
        self.subtask.counter(counter).add(1);
        done.inspect_err(|why| self.warn(format_args!("offsets were not committed: {why}"))).is_ok()
    }

    fn survey(&self, watched: &Watched) -> KafkaResult<()> {
        let asked = Instant::now();
        let surveys = self.surveyor.survey(&Vec::from_iter(watched.keys()))?;
        let report = |(watch, survey): (&Arc<Watch>, _)| watch.report(Sighting { asked, survey });
        let total: i64 = watched.values().zip(surveys).map(report).sum();
        self.subtask.gauge(PENDING_RECORDS).set(total as f64);
        Ok(())
    }

    fn warn(&self, trouble: std::fmt::Arguments<'_>) {
        self.surveyor.consumer.context().warn(trouble);
    }
}
