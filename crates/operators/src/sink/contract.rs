//! The traits that a sink implements.

use chainring_chain::{Data, Fallible, Subtask};

use super::PartitionKey;

/// An output for records of type `T`.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a sink for records of type `{T}`",
    note = "use one from `chainring::io`, such as `JsonLines::new(directory)`",
    note = "for a closure use `for_each`"
)]
pub trait Sink<T>: Send + Sync + 'static {
    /// Writes for one subtask.
    type Writer: SinkWriter<T>;

    /// Makes the writer of one subtask, on that subtask's thread, before any record is read.
    fn writer(&self, subtask: &Subtask) -> Fallible<Self::Writer>;

    /// The operator's name if the job gives none.
    fn name(&self) -> &'static str {
        "sink"
    }

    /// The key of a record, if a later record replaces an earlier one with the same key.
    ///
    /// The plan then keeps the records of each key in the order in which a subtask of a source, or
    /// of an operator with keyed state, gave them. Where they would be dealt out to the sink's
    /// subtasks, they go by this key instead. Further up, where the key is not known yet, no
    /// operator runs in more subtasks than its input, unless a `key_by` comes before it.
    fn partition_key(&self) -> Option<PartitionKey<T>> {
        None
    }
}

/// Writes one subtask's records. Every call may block, which slows the job down to its pace.
///
/// A plain writer needs [`write`](Self::write), and [`flush`](Self::flush) if it buffers. After a
/// restore it sees again what came after the checkpoint: at least once.
///
/// For exactly once, keep what is written out of sight and commit in two phases. At a checkpoint,
/// [`prepare`](Self::prepare) makes it durable and describes it. The descriptions are stored in the
/// checkpoint, and go to [`commit`](Self::commit) when that is complete, or when the job is
/// restored from it. In a job without checkpoints, the two are called together, once a second and
/// at the end.
///
/// A writer is dropped when its subtask ends, for whatever reason.
pub trait SinkWriter<T>: 'static {
    /// Describes output that awaits its commit. `()` for a plain writer.
    type Commit: Data;

    /// Called once before any `write`, when all that was restored has been committed.
    fn start(&mut self) -> Fallible {
        Ok(())
    }

    /// Writes a record. `time` is its event time in epoch milliseconds, if it has one.
    fn write(&mut self, record: T, time: Option<i64>) -> Fallible;

    /// Hands on what it has buffered. Called when the subtask runs out of input, when the buffer
    /// timeout passes, and before each `prepare`.
    fn flush(&mut self) -> Fallible {
        Ok(())
    }

    /// No record at or before `time` is expected any more.
    fn watermark(&mut self, _time: i64) -> Fallible {
        Ok(())
    }

    /// The input has turned idle, so that nobody waits for its watermark, or active again.
    #[doc(hidden)]
    fn idle(&mut self, _is_idle: bool) -> Fallible {
        Ok(())
    }

    /// The first phase: makes all that was written durable, and describes it in `prepared`.
    fn prepare(&mut self, _prepared: &mut Prepared<Self::Commit>) -> Fallible {
        Ok(())
    }

    /// The second phase: makes prepared output visible. One writer's commits come in order.
    ///
    /// After a restore it is called before any `write`, perhaps on another subtask than prepared
    /// it, and perhaps for output that is committed already, which it must then leave as it is.
    fn commit(&mut self, _commit: Self::Commit) -> Fallible {
        Ok(())
    }

    /// A checkpoint of this attempt is complete, and this writer has committed its part.
    ///
    /// Every subtask has by now committed what was restored. So whatever earlier
    /// [attempts](Subtask::attempt) of this [job](Subtask::job) left uncommitted is garbage.
    ///
    /// With checkpoints on S3, a newer process may have taken the job over since. So remove only
    /// what was already there at [`prepare`](Self::prepare).
    fn checkpoint_complete(&mut self) -> Fallible {
        Ok(())
    }
}

/// Takes what a writer has prepared.
#[derive(Debug)]
pub struct Prepared<C> {
    last: bool,
    ready: Vec<C>,
    unfinished: Vec<C>,
}

impl<C> Prepared<C> {
    /// An empty one, for testing a writer outside a job.
    pub fn new(last: bool) -> Self {
        Self { last, ready: Vec::new(), unfinished: Vec::new() }
    }

    /// Whether the input has ended or the job is stopping, so that nothing should stay unfinished.
    pub fn is_last(&self) -> bool {
        self.last
    }

    /// Adds output to commit once this checkpoint is complete.
    pub fn ready(&mut self, commit: C) {
        self.ready.push(commit);
    }

    /// Adds output that the writer goes on with, such as an open file and its length so far.
    ///
    /// It is committed only if the job is restored from this checkpoint. Add it again at every
    /// checkpoint until it is [`ready`](Self::ready).
    pub fn unfinished(&mut self, commit: C) {
        self.unfinished.push(commit);
    }

    /// The ready and the unfinished output.
    pub fn into_parts(self) -> (Vec<C>, Vec<C>) {
        (self.ready, self.unfinished)
    }
}
