//! Samples the job, and keeps the latest picture for each kind of client.

use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::sync::watch;

use super::carry::Carry;
use super::redact;
use crate::picture::Access;
use crate::{Job, Picture, Recorder, doctor};

pub(super) struct Sampler {
    pub job: Arc<dyn Job>,
    access: Access,
    has_readers: bool,
    recorder: Mutex<Recorder>,
    pub latest: watch::Sender<Published>,
}

#[derive(Clone)]
pub(super) struct Published {
    pub full: Arc<Picture>,
    /// Empty unless there is a token that only reads.
    pub redacted: Arc<Picture>,
    pub carry: Arc<Carry>,
    pub at: Instant,
    /// The server is ending, so no picture will follow.
    pub is_last: bool,
}

impl Sampler {
    pub fn new(job: Arc<dyn Job>, access: Access, has_readers: bool) -> Self {
        let (full, redacted, carry) = Default::default();
        let nothing = Published { full, redacted, carry, at: Instant::now(), is_last: false };
        let latest = watch::Sender::new(nothing);
        let sampler = Self { job, access, has_readers, recorder: Mutex::default(), latest };
        sampler.refresh();
        sampler
    }

    /// Samples once a second, and sooner at first, so that a page opened at the start has rates to
    /// show. The last sample is taken when the sender of `ended` is dropped.
    pub fn run(&self, ended: &mpsc::Receiver<()>) {
        for pause in [100, 150, 250, 500].into_iter().chain(std::iter::repeat(1000)) {
            let wait = ended.recv_timeout(Duration::from_millis(pause));
            self.refresh();
            if wait != Err(mpsc::RecvTimeoutError::Timeout) {
                return self.latest.send_modify(|latest| latest.is_last = true);
            }
        }
    }

    /// Samples the job and publishes its new picture.
    pub fn refresh(&self) {
        // Held to the end, so that samples are recorded and published in the order they were taken.
        let mut recorder = self.recorder.lock();
        let (sample, mut carry) = (self.job.sample(), self.latest.borrow().carry.clone());
        for last in self.job.take_generations_before(sample.job.generation) {
            Arc::make_mut(&mut carry).add(&Recorder::default().record(last));
        }
        let mut picture = recorder.record(sample);
        picture.access = self.access.clone();
        if !self.access.key_values {
            redact::hide_keys(&mut picture);
        }
        let redacted = self.has_readers.then(|| diagnosed(redact::for_readers(picture.clone())));
        let (full, redacted) = (diagnosed(picture), redacted.unwrap_or_default());
        self.latest.send_modify(|latest| {
            *latest =
                Published { full, redacted, carry, at: Instant::now(), is_last: latest.is_last };
        });
    }
}

fn diagnosed(mut picture: Picture) -> Arc<Picture> {
    picture.findings = doctor::diagnose(&picture);
    Arc::new(picture)
}
