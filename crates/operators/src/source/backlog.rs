//! Holds a hybrid source's live splits back until all subtasks have read its backlog. It does no I/O.

use std::collections::BTreeSet;

use super::siblings::Siblings;

pub(super) struct Backlog {
    /// This subtask's splits of it that have not ended.
    unread: BTreeSet<usize>,
    is_read: bool,
}

impl Backlog {
    /// Other sources have none.
    pub fn new(exists: bool) -> Self {
        Self { unread: BTreeSet::new(), is_read: !exists }
    }

    pub fn add(&mut self, split: usize) {
        self.unread.insert(split);
    }

    pub fn remove(&mut self, split: usize) {
        self.unread.remove(&split);
    }

    /// Whether this subtask has some of it to read.
    pub fn is_reading(&self) -> bool {
        !self.unread.is_empty()
    }

    pub fn holds_back(&self, split: usize) -> bool {
        !self.is_read && !self.unread.contains(&split)
    }

    /// Says whether the live splits may be read from now on. Without `siblings` it waits for none.
    pub fn release(&mut self, siblings: Option<&Siblings>) -> bool {
        let is_due =
            !self.is_read && !self.is_reading() && siblings.is_none_or(Siblings::have_no_backlog);
        self.is_read |= is_due;
        is_due
    }
}
