//! Lets a standby tell that a prefix's owner is gone.
//!
//! Only the job file decides who owns the prefix. So a wrong guess here costs a restart, as the
//! owner is fenced, and never a result.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use super::S3Url;
use super::bucket::{Bucket, Version};
use super::head::Head;
use crate::Error;

const LEASE_FILE: &str = "chainring.lease";
const RENEWAL: Duration = Duration::from_secs(5);
/// An owner that has given no sign for this long, by the standby's own clock, is taken for dead.
const EXPIRY: Duration = Duration::from_secs(30);
const POLL: Duration = Duration::from_secs(1);

/// These names are stored.
#[derive(Serialize, Deserialize)]
struct Lease {
    owner: String,
    renewals: u64,
    released: bool,
}

/// Renews the lease until it is dropped, and then releases it.
pub struct Heartbeat {
    /// Ends the wait for a renewal's answer.
    abandoned: Arc<AtomicBool>,
    running: Option<(Sender<()>, JoinHandle<()>)>,
}

impl Heartbeat {
    pub fn start(bucket: &Bucket, prefix: &S3Url, owner: &str) -> Result<Self, Error> {
        let (abandoned, url, owner) =
            (Arc::<AtomicBool>::default(), prefix.child(LEASE_FILE), owner.to_owned());
        // A renewal must get through beside a large upload, but the release must not delay the exit.
        let (patient, brief) = (bucket.abandoned_at(abandoned.clone()), bucket.for_clean_up());
        let (keep_going, ended) = mpsc::channel();
        let renew = move || {
            for renewals in 0.. {
                let released = ended.recv_timeout(RENEWAL) != Err(RecvTimeoutError::Timeout);
                let lease = Lease { owner: owner.clone(), renewals, released };
                let json = serde_json::to_vec(&lease).expect("it is plain data");
                // An outage shows in the checkpoints, and a standby does not count its time.
                let _ = if released { &brief } else { &patient }.put(&url, json.into()).wait();
                if released {
                    return;
                }
            }
        };
        let thread = thread::Builder::new().name("chainring-lease".into()).spawn(renew);
        let thread = thread.map_err(Error::io("lease", &prefix.to_path()))?;
        Ok(Self { abandoned, running: Some((keep_going, thread)) })
    }
}

impl Drop for Heartbeat {
    fn drop(&mut self) {
        self.abandoned.store(true, Relaxed);
        if let Some((keep_going, thread)) = self.running.take() {
            drop(keep_going);
            let _ = thread.join();
        }
    }
}

/// Waits until the prefix has no living owner, and gives the version that its job file had then.
pub fn await_vacancy(
    bucket: &Bucket,
    prefix: &S3Url,
    waiting: &mut dyn FnMut(Option<&Error>),
) -> Result<Option<Version>, Error> {
    let (mut silence, began) = (Silence::default(), Instant::now());
    // A server that has never answered is more likely misconfigured than down.
    let mut has_answered = false;
    loop {
        match look(bucket, prefix) {
            Ok((signs, is_released)) => {
                if silence.has_expired(Some(&signs), began.elapsed()) || is_released {
                    return Ok(signs.job_file);
                }
                has_answered = true;
                waiting(None);
            }
            Err(error @ Error::Io { .. }) if has_answered => {
                silence.has_expired(None, began.elapsed());
                waiting(Some(&error));
            }
            Err(error) => return Err(error),
        }
        thread::sleep(POLL);
    }
}

/// A living owner keeps changing one of them.
#[derive(Clone, PartialEq)]
struct Signs {
    job_file: Option<Version>,
    renewals: Option<u64>,
}

/// Also whether the prefix has no owner, or one that has let go.
fn look(bucket: &Bucket, prefix: &S3Url) -> Result<(Signs, bool), Error> {
    let (head, job_file) = Head::read(bucket, prefix)?.unzip();
    let json = bucket.get(&prefix.child(LEASE_FILE)).wait_if_found()?.map(|(json, _)| json);
    let owner = head.map(|head| head.owner).unwrap_or_default();
    // A fenced owner may renew the lease, or release it, until it finds out.
    let lease = json.and_then(|json| serde_json::from_slice::<Lease>(&json).ok());
    let lease = lease.filter(|lease| lease.owner == owner);
    let is_released = owner.is_empty() || lease.as_ref().is_some_and(|lease| lease.released);
    Ok((Signs { job_file, renewals: lease.map(|lease| lease.renewals) }, is_released))
}

/// Since when nothing has changed, and the time of the last look.
#[derive(Default)]
struct Silence(Option<(Signs, Duration, Duration)>);

impl Silence {
    /// Only time in which the server has answered counts, as the owner could not renew otherwise.
    fn has_expired(&mut self, seen: Option<&Signs>, now: Duration) -> bool {
        let before = self.0.take();
        let Some(seen) = seen else { return false };
        let before = before.filter(|(signs, _, looked)| signs == seen && now - *looked < RENEWAL);
        let since = before.map_or(now, |(_, since, _)| since);
        self.0 = Some((seen.clone(), since, now));
        now - since >= EXPIRY
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The first second at which the lease has expired, of looks that find these renewals.
    fn expiry(
        renewals_at: impl Fn(u64) -> Option<u64>,
        seconds: impl Iterator<Item = u64>,
    ) -> Option<u64> {
        let mut silence = Silence::default();
        seconds.into_iter().find(|second| {
            let signs = renewals_at(*second).map(|it| Signs { job_file: None, renewals: Some(it) });
            silence.has_expired(signs.as_ref(), Duration::from_secs(*second))
        })
    }

    #[test]
    fn a_lease_expires_only_after_a_silence_that_was_watched_throughout() {
        assert_eq!(expiry(|at| Some(at / 5), 0..1000), None);
        assert_eq!(expiry(|at| Some(at.min(100) / 5), 0..1000), Some(130));
        let with_outage = |at| (!(20..200).contains(&at)).then_some(0);
        assert_eq!(expiry(with_outage, 0..1000), Some(230));
        assert_eq!(expiry(|_| Some(0), (0..20).chain(200..1000)), Some(230), "a slow answer");
    }
}
