//! Decides whether a subtask that has no split to read may be idle. It does no I/O.
//!
//! Such a subtask must not hold back siblings that are reading. But if all were idle, the next
//! split would find that another source had moved the watermark on. So while none is reading, the
//! one that has come furthest stays active, and holds the watermark for the whole source.
//!
//! Each subtask tells all, itself too, whenever its status changes. The host delivers these
//! messages in one order to all, so they agree on who stays.

use chainring_chain::source::ReaderStatus;

pub(super) struct Siblings {
    own_index: usize,
    /// By subtask, its latest status and how many messages came before that.
    heard: Vec<Option<(ReaderStatus, u64)>>,
    messages: u64,
    told: Option<ReaderStatus>,
    /// How many of this subtask's own messages have not come back.
    unheard: usize,
    is_relieved: bool,
}

impl Siblings {
    pub fn new(own_index: usize, parallelism: usize) -> Self {
        let heard = vec![None; parallelism];
        Self { own_index, heard, messages: 0, told: None, unheard: 0, is_relieved: false }
    }

    /// Takes this subtask's status, and says whether that is news to tell the siblings.
    pub fn set_status(&mut self, status: ReaderStatus) -> bool {
        let is_news = self.heard.len() > 1 && self.told.replace(status) != Some(status);
        if is_news {
            (self.unheard, self.is_relieved) = (self.unheard + 1, false);
        }
        is_news
    }

    pub fn hear(&mut self, subtask: usize, status: ReaderStatus) {
        self.heard[subtask] = Some((status, self.messages));
        self.messages += 1;
        self.unheard = self.unheard.saturating_sub((subtask == self.own_index).into());
        self.is_relieved = self.unheard == 0 && self.holder() != Some(self.own_index);
    }

    /// Whether a sibling holds the watermark for the source.
    pub fn is_relieved(&self) -> bool {
        self.is_relieved
    }

    /// Whether all others have said that they have no part of a backlog.
    pub fn have_no_backlog(&self) -> bool {
        let mut others =
            self.heard.iter().enumerate().filter(|(index, _)| *index != self.own_index);
        others.all(|(_, heard)| heard.is_some_and(|(it, _)| it != ReaderStatus::ReadingBacklog))
    }

    /// The highest watermark of those that are out of splits.
    pub fn furthest(&self) -> Option<i64> {
        let watermarks = self.heard.iter().flatten().filter_map(|(status, _)| match status {
            ReaderStatus::OutOfSplits(watermark, _) => Some(*watermark),
            _ => None,
        });
        watermarks.max()
    }

    /// One that is reading, else the furthest, else the last to finish.
    fn holder(&self) -> Option<usize> {
        let ranks = self.heard.iter().enumerate().filter_map(|(subtask, heard)| match (*heard)? {
            (ReaderStatus::Reading | ReaderStatus::ReadingBacklog, order) => {
                Some((i64::MAX, None, order, subtask))
            }
            (ReaderStatus::OutOfSplits(watermark, split), order) => {
                Some((watermark, split, order, subtask))
            }
            (ReaderStatus::Idle, _) => None,
        });
        ranks.max().map(|(.., subtask)| subtask)
    }
}

#[cfg(test)]
mod tests {
    use super::ReaderStatus::{OutOfSplits, Reading};
    use super::*;

    /// Which of three subtasks hold the watermark after each change.
    fn holders(changes: &[(usize, ReaderStatus)]) -> Vec<usize> {
        let mut all: Vec<_> = (0..3).map(|index| Siblings::new(index, 3)).collect();
        let start = (0..3).map(|subtask| (subtask, OutOfSplits(i64::MIN, None)));
        for (subtask, status) in start.chain(changes.iter().copied()) {
            assert!(all[subtask].set_status(status) && !all[subtask].is_relieved());
            all.iter_mut().for_each(|siblings| siblings.hear(subtask, status));
        }
        (0..3).filter(|subtask| !all[*subtask].is_relieved()).collect()
    }

    #[test]
    fn exactly_one_subtask_holds_the_watermark_of_a_source_without_splits() {
        assert_eq!(holders(&[]), [2]);
        assert_eq!(holders(&[(0, Reading)]), [0]);
        let both_read = [
            (0, Reading),
            (1, Reading),
            (1, OutOfSplits(9, Some(0))),
            (0, OutOfSplits(5, Some(1))),
        ];
        assert_eq!(holders(&both_read[..3]), [0]);
        assert_eq!(holders(&both_read), [1]);
        let untimed = [(1, OutOfSplits(i64::MIN, Some(1))), (0, OutOfSplits(i64::MIN, Some(0)))];
        assert_eq!(holders(&untimed), [1]);
    }
}
