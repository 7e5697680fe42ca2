//! Mail for sources. It is all posted under one lock, so every subtask gets it in the same order.

use std::sync::atomic::{AtomicU64, Ordering};
use std::task::Wake;

use chainring_chain::Mail;
use chainring_chain::source::{ReaderStatus, SourceMail};
use parking_lot::Mutex;

use super::{Deployment, SubtaskId};

#[derive(Default)]
pub(super) struct SourceMailOrder {
    /// Whether no source has begun on the latest probe, which then also answers a new request.
    is_probe_fresh: Mutex<bool>,
    /// It changes only under that lock.
    latest_probe: AtomicU64,
}

impl Deployment {
    /// Gives each subtask of a source its part of what an enumerator has found.
    pub fn deal_splits(&self, source: usize, splits: Vec<Vec<Vec<u8>>>, last: bool) {
        let _order = self.source_mail.is_probe_fresh.lock();
        for (inbox, splits) in self.inboxes[self.plan.operator(source).task].iter().zip(splits) {
            if last || !splits.is_empty() {
                inbox.post(Mail::Source(SourceMail::Splits { splits, last }));
            }
        }
    }

    pub fn tell_siblings(&self, from: SubtaskId, status: ReaderStatus) {
        let _order = self.source_mail.is_probe_fresh.lock();
        let mail = Mail::Source(SourceMail::Sibling(from.index, status));
        self.inboxes[from.task].iter().for_each(|inbox| inbox.post(mail.clone()));
    }

    pub fn request_probe(&self) -> u64 {
        let mut is_fresh = self.source_mail.is_probe_fresh.lock();
        if !std::mem::replace(&mut *is_fresh, true) {
            self.source_mail.latest_probe.fetch_add(1, Ordering::Release);
            self.source_inboxes().for_each(Wake::wake_by_ref);
        }
        self.requested_probe()
    }

    /// The number of the latest probe that has been requested, or 0.
    pub fn requested_probe(&self) -> u64 {
        self.source_mail.latest_probe.load(Ordering::Acquire)
    }

    /// The probe that a source subtask may send once it has read the mail that it has by now.
    pub fn begin_probe(&self) -> u64 {
        let mut is_fresh = self.source_mail.is_probe_fresh.lock();
        *is_fresh = false;
        self.requested_probe()
    }
}
