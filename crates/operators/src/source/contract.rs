//! The traits that a source implements.

use std::time::{Duration, Instant, SystemTime};

use chainring_chain::{Data, Fallible, Subtask};

use super::SourceOutput;
use crate::time::TimeZone;

/// An input that divides into splits: files, partitions, ranges of numbers.
///
/// The source finds the splits and reads them. The engine deals them out to subtasks, keeps a
/// watermark for each, decides which to read next, and stores them in checkpoints.
pub trait Source: Send + Sync + 'static {
    /// What it reads.
    type Record: Data;

    /// A part of the input, *with how far it has been read*. Reading resumes from this alone.
    type Split: Data;

    /// What [`discover`](Self::discover) remembers between calls and through checkpoints.
    /// `()` if it finds everything at once.
    type Seen: Data + Default;

    /// Reads splits for one subtask.
    type Reader: SourceReader<Record = Self::Record, Split = Self::Split>;

    /// Finds splits that it has not found before.
    ///
    /// Called before the job starts, and again, on a thread of its own, for as long as it answers
    /// [`Found::SoFar`]. After [`Found::All`] it is not called again, not even after a restore,
    /// unless the source [`reopens`](Self::reopens).
    ///
    /// What one call finds takes effect together, in all subtasks: no split's watermark counts
    /// before the others have been heard from. While no split is left to read, the source holds the
    /// watermark at the highest that it has reached.
    fn discover(
        &self,
        seen: &mut Self::Seen,
        found: &mut Discovery<Self::Split>,
    ) -> Fallible<Found>;

    /// Makes the reader of one subtask, on that subtask's thread.
    fn reader(&self, subtask: &Subtask) -> Fallible<Self::Reader>;

    /// The operator's name if the job gives none.
    fn name(&self) -> &'static str {
        "source"
    }

    /// Whether a split can be read again from a stored position. A job with a source that cannot
    /// replay loses records in a crash, and is not restarted by itself.
    fn replays(&self) -> bool {
        true
    }

    /// Whether a run without a snapshot may go on from what was [committed](SourceReader::committed).
    /// If so, a stop that keeps no snapshot waits until all that was read has been processed.
    fn resumes_from_commits(&self) -> bool {
        true
    }

    /// Whether [`discover`](Self::discover) is called after a restore even if it had answered
    /// [`Found::All`], as it must be when a bounded job is resumed as an endless one.
    fn reopens(&self) -> bool {
        false
    }

    /// Whether a subtask reads one split to its end before the next, as suits files. Otherwise
    /// its splits take turns. With event time, the one that is furthest behind comes first anyway.
    fn sequential(&self) -> bool {
        false
    }

    /// Whether a split that has just been found starts after records that its input has had, as when
    /// a log's oldest have been deleted. A hybrid source then wants proof that none is missed from
    /// the event time that it needs.
    fn lacks_older_records(&self, _split: &Self::Split, _needed_from: i64) -> bool {
        false
    }

    /// The zone of its times without an offset, if the clocks there change.
    #[doc(hidden)]
    fn local_zone(&self) -> Option<TimeZone> {
        None
    }

    /// For a hybrid source: whether a split is read before the seam or after it.
    #[doc(hidden)]
    const SIDE_OF: Option<fn(&Self::Split) -> Side> = None;
}

/// A split's place in a hybrid source.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Side {
    /// All these are read first.
    Backlog,
    /// It has no record before this time.
    LiveFrom(i64),
}

/// Whether a source may have more splits later.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Found {
    /// There will be no others.
    All,
    /// Look again after this long.
    SoFar(Duration),
}

/// Takes the splits that a source finds.
#[derive(Debug)]
pub struct Discovery<S> {
    parallelism: usize,
    /// How many splits were found before.
    earlier: usize,
    pub(super) was_complete: bool,
    restored_from: Option<SystemTime>,
    splits: Vec<S>,
    revisions: Vec<(SplitId, S)>,
}

impl<S> Discovery<S> {
    /// An empty one, for testing a source outside a job.
    pub fn new(parallelism: usize) -> Self {
        Self::after(0, parallelism)
    }

    /// An empty one that follows looks which found this many splits.
    pub fn after(earlier: usize, parallelism: usize) -> Self {
        Self {
            parallelism,
            earlier,
            was_complete: false,
            restored_from: None,
            splits: Vec::new(),
            revisions: Vec::new(),
        }
    }

    /// Makes it the first look after a restore from a snapshot that was taken at `time`.
    pub fn restored(self, time: SystemTime) -> Self {
        Self { restored_from: Some(time), ..self }
    }

    /// When the snapshot was taken, if this is the first look after a restore and the job runs in
    /// one process. The readers have then been told of all [restored](SourceReader::restored) splits.
    pub fn restored_from(&self) -> Option<SystemTime> {
        self.restored_from
    }

    /// Adds a split. They are dealt to subtasks in turn.
    pub fn add(&mut self, split: S) {
        self.splits.push(split);
    }

    /// The id of the split that is added next. It holds through restores.
    pub fn next_id(&self) -> SplitId {
        SplitId(self.earlier + self.splits.len())
    }

    /// Whether the last look answered [`Found::All`], which only a source that
    /// [`reopens`](Source::reopens) can meet.
    pub fn was_complete(&self) -> bool {
        self.was_complete
    }

    /// Sends news of an earlier split, such as a file's new length, to the reader that has it.
    /// See [`SourceReader::revise`]. It is ignored if the split has ended.
    pub fn revise(&mut self, id: SplitId, news: S) {
        self.revisions.push((id, news));
    }

    /// How many subtasks read the source now. A restore may change it and keep the splits.
    pub fn parallelism(&self) -> usize {
        self.parallelism
    }

    /// Has a source inside this one `discover` its splits, and adds them as `wrap` makes them.
    pub(super) fn nested<I>(
        &mut self,
        discover: impl FnOnce(&mut Discovery<I>) -> Fallible<Found>,
        wrap: impl Fn(I) -> S,
    ) -> Fallible<Found> {
        let mut inner = Discovery::after(self.next_id().0, self.parallelism);
        (inner.was_complete, inner.restored_from) = (self.was_complete, self.restored_from);
        let found = discover(&mut inner)?;
        self.splits.extend(inner.splits.into_iter().map(&wrap));
        self.revisions.extend(inner.revisions.into_iter().map(|(id, news)| (id, wrap(news))));
        Ok(found)
    }

    /// The splits added.
    pub fn into_splits(self) -> Vec<S> {
        self.splits
    }

    /// The splits added, and the revisions.
    pub fn into_parts(self) -> (Vec<S>, Vec<(SplitId, S)>) {
        (self.splits, self.revisions)
    }
}

/// Tells one reader's splits apart, so that it can keep an open file or a buffer for each.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct SplitId(pub usize);

/// Reads the splits of one subtask, on that subtask's thread.
///
/// It may hold thousands and be asked for them in any order, so it should bound what it keeps open.
pub trait SourceReader: 'static {
    /// What it reads.
    type Record: Data;

    /// See [`Source::Split`].
    type Split: Data;

    /// Gives up to [`out.room()`](SourceOutput::room) records, and moves `split` past them.
    ///
    /// It must not wait for input: checkpoints and cancellation are served between calls.
    fn poll(
        &mut self,
        id: SplitId,
        split: &mut Self::Split,
        out: &mut SourceOutput<Self::Record>,
    ) -> Fallible<Poll>;

    /// Whether a poll that finds nothing now shows that the split had nothing at `since`. A
    /// watermark passes an idle split only on such a poll.
    ///
    /// A reader that fetches in the background asks its input anew, answers false, and wakes the
    /// subtask when it knows.
    fn is_current(&mut self, _since: Instant) -> bool {
        true
    }

    /// Works [news](Discovery::revise) into a split, which is then polled again.
    fn revise(&mut self, _id: SplitId, split: &mut Self::Split, news: Self::Split) -> Fallible {
        *split = news;
        Ok(())
    }

    /// Gives all that would be lost if the split were not polled again: a last line without its
    /// end, or records in a queue.
    ///
    /// Called when the job is drained, and when it stops if the source cannot
    /// [replay](Source::replays). A stop that fails is followed by more polls.
    fn drained(
        &mut self,
        _id: SplitId,
        _split: &mut Self::Split,
        _out: &mut SourceOutput<Self::Record>,
    ) -> Fallible {
        Ok(())
    }

    /// Checks a split from a checkpoint before the job reads anything. An error refuses the restore.
    fn restored(&mut self, _split: &Self::Split) -> Fallible {
        Ok(())
    }

    /// What metrics call a split, such as its file's name. By default they give its number.
    fn describe(&self, _split: &Self::Split) -> Option<String> {
        None
    }

    /// A checkpoint that holds these positions is complete, so the input may be told of them.
    /// A job without checkpoints calls this once, when it ends or is stopped.
    fn committed(&mut self, _splits: &[Self::Split]) -> Fallible {
        Ok(())
    }
}

/// What a split has after the records just given.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Poll {
    /// More can be read at once.
    More,
    /// Nothing until the [waker](SourceOutput::waker) is woken.
    Pending,
    /// As `Pending`, but more is known to be on its way, so the split does not count as idle.
    Fetching,
    /// Nothing for this long, unless the waker is woken sooner. It is also asked sooner when a
    /// watermark is about to pass an idle input.
    Sleep(Duration),
    /// More can be read, but the reader keeps to a rate: ask it for no split for this long.
    /// The split keeps its turn, and does not count as idle.
    Throttled(Duration),
    /// Nothing until the split is [revised](Discovery::revise). Until then it holds no watermark.
    Dormant,
    /// The split has ended.
    Done,
    /// As `Done`, but snapshots keep the split and a restore polls it again, so that it can go on if
    /// the source [reopens](Source::reopens). See [`Subtask::outlives_its_input`].
    DoneForNow,
}
