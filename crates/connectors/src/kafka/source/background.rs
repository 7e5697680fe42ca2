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

/// The least time between two surveys, however often one is asked for.
const LEAST_ROUND: Duration = Duration::from_millis(50);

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
        lag.max(0)
    }
}

type Watched = BTreeMap<Partition, Arc<Watch>>;

#[derive(Default)]
struct Surveyed {
    /// When the last survey that the feeds have was asked for.
    asked: Option<Instant>,
    /// It is woken after each.
    reader: Option<Waker>,
}

enum Order {
    Commit(Offsets),
    Survey,
}

pub(super) struct Background {
    watched: Arc<Mutex<Watched>>,
    surveyed: Arc<Mutex<Surveyed>>,
    survey_ordered: Option<Instant>,
    /// Dropping it ends the thread.
    orders: Option<Sender<Order>>,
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
        let ((orders, inbox), (alive, running)) = (mpsc::channel(), mpsc::channel());
        let work = Work {
            surveyor: surveyor.clone(),
            watched: Arc::default(),
            surveyed: Arc::default(),
            subtask: subtask.clone(),
        };
        let background = Self {
            watched: work.watched.clone(),
            surveyed: work.surveyed.clone(),
            survey_ordered: None,
            orders: Some(orders),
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

    pub fn watch(&self, split: &KafkaSplit, reader: &Waker) -> Arc<Watch> {
        // The total first, as a subtask shows only so many gauges.
        self.subtask.gauge(PENDING_RECORDS);
        let watch = Arc::new(Watch {
            position: AtomicI64::new(split.next()),
            end: split.end,
            sighting: Mutex::default(),
            lag: self.subtask.gauge(&format!("lag.{}", split.partition)),
        });
        self.watched.lock().insert(split.partition.clone(), watch.clone());
        self.surveyed.lock().reader.get_or_insert_with(|| reader.clone());
        self.order(Order::Survey);
        watch
    }

    pub fn forget(&self, partition: &Partition) {
        self.watched.lock().remove(partition).inspect(|watch| watch.lag.set(0.0));
    }

    pub fn commit(&mut self, offsets: Offsets) {
        self.has_committed |= !offsets.is_empty() && self.order(Order::Commit(offsets));
    }

    /// Whether the feeds have a survey from after `time`. If not, one is made, and wakes the reader.
    pub fn has_surveyed_since(&mut self, time: Instant) -> bool {
        let has_surveyed = self.surveyed.lock().asked >= Some(time);
        if !has_surveyed && self.survey_ordered < Some(time) {
            self.survey_ordered = Some(Instant::now());
            self.order(Order::Survey);
        }
        has_surveyed
    }

    fn order(&self, order: Order) -> bool {
        self.orders.as_ref().is_some_and(|orders| orders.send(order).is_ok())
    }
}

impl Drop for Background {
    fn drop(&mut self) {
        self.orders = None;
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
    surveyed: Arc<Mutex<Surveyed>>,
    subtask: Subtask,
}

impl Work {
    fn run(&self, orders: &Receiver<Order>, commits_as_read: bool) {
        let (mut last_survey, mut pause) = (Instant::now(), ROUND);
        let (mut last_commit, mut committed) = (Instant::now(), Offsets::new());
        loop {
            let first = match orders.recv_timeout(pause.saturating_sub(last_survey.elapsed())) {
                Err(RecvTimeoutError::Disconnected) => return,
                first => first.ok(),
            };
            let mut newest = None;
            for order in first.into_iter().chain(orders.try_iter()) {
                match order {
                    Order::Commit(offsets) => newest = Some(offsets),
                    Order::Survey => pause = LEAST_ROUND,
                }
            }
            newest.inspect(|offsets| _ = self.commit(offsets));
            if last_survey.elapsed() < pause {
                continue;
            }
            let watched = self.watched.lock().clone();
            if let Err(error) = self.survey(&watched) {
                self.warn(format_args!("cannot look up the partitions' ends: {error}"));
            }
            if commits_as_read && last_commit.elapsed() >= ROUND {
                let read =
                    watched.into_iter().map(|(it, watch)| (it, watch.position.load(Relaxed)));
                let read = Offsets::from_iter(read);
                if !read.is_empty() && read != committed && self.commit(&read) {
                    committed = read;
                }
                last_commit = Instant::now();
            }
            (last_survey, pause) = (Instant::now(), ROUND);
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
        let mut surveyed = self.surveyed.lock();
        surveyed.asked = Some(asked);
        surveyed.reader.iter().for_each(Waker::wake_by_ref);
        Ok(())
    }

    fn warn(&self, trouble: std::fmt::Arguments<'_>) {
        self.surveyor.consumer.context().warn(trouble);
    }
}
