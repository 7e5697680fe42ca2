//! Mail for sources. It is all posted under one lock, so every subtask gets it in the same order.

use chainring_chain::source::{SourceMail, Standing};
use parking_lot::Mutex;

use super::{Deployment, SubtaskId};
use crate::exchange::Mail;

#[derive(Default)]
pub(super) struct SourcePost(Mutex<Probes>);

#[derive(Default)]
struct Probes {
    latest: u64,
    /// Whether no source has begun on the latest, which then also answers a new request.
    is_fresh: bool,
}

impl Deployment {
    /// Gives each subtask of a source its part of what an enumerator has found.
    pub fn deal_splits(&self, source: usize, splits: Vec<Vec<Vec<u8>>>, last: bool) {
        let _order = self.source_post.0.lock();
        for (inbox, splits) in self.inboxes[self.plan.operator(source).task].iter().zip(splits) {
            if last || !splits.is_empty() {
                inbox.post(Mail::Source(SourceMail::Splits { splits, last }));
            }
        }
    }

    pub fn tell_siblings(&self, from: SubtaskId, standing: Standing) {
        let _order = self.source_post.0.lock();
        let mail = Mail::Source(SourceMail::Sibling(from.index, standing));
        self.inboxes[from.task].iter().for_each(|inbox| inbox.post(mail.clone()));
    }

    pub fn request_probe(&self) -> u64 {
        let mut probes = self.source_post.0.lock();
        if !std::mem::replace(&mut probes.is_fresh, true) {
            probes.latest += 1;
            self.post_to_sources(&Mail::ProbeRequested);
        }
        probes.latest
    }

    /// The probe that a source subtask may send once it has read the mail that it has by now.
    pub fn begin_probe(&self) -> u64 {
        let mut probes = self.source_post.0.lock();
        probes.is_fresh = false;
        probes.latest
    }
}
