//! The messages between a Flink task and its worker. `ToWorker.java` and `FromWorker.java` are the
//! other end.
//!
//! The two take turns on one socket, so they cannot deadlock on full buffers:
//!
//! - The task sends any number of [`Statement`]s and then one [`Request`].
//! - The worker writes nothing until it has read the request. It then sends [`Reply`]s, of which
//!   the last is `Done` or `Fail`.
//!
//! A second socket carries [`Notice`]s, which the worker may send at any time. Each
//! [`Request::Upload`] opens one more, on which only the worker writes.
//!
//! Both ends come from one build, so the framing may change. The bytes of a [`StatePart`] may not:
//! they are in users' savepoints.

mod frame;

pub(crate) use frame::take;

/// What a worker reads.
pub(crate) enum ToWorker {
    Statement(Statement),
    Request(Request),
}

/// A message from the task that gets no reply.
pub(crate) enum Statement {
    /// Always the first: the job, and this task's part in it.
    Assign { json: Vec<u8> },
    /// A piece of an operator's state. These come before [`Request::Open`].
    Restore { operator: usize, part: StatePart<Vec<u8>> },
    /// A batch from upstream, as its producer sent it in [`Reply::Output`].
    Input { batch: Vec<u8> },
    /// All channels of an input edge have ended.
    EndOfEdge { edge: usize },
    /// A new split for the source.
    AddSplit { split: Vec<u8> },
    /// The source will get no more splits.
    NoMoreSplits,
    /// The source has its first splits, and may read.
    Begin,
    /// Run a source's split discovery. `state` is empty if that has never run.
    Discover { operator: usize, state: Vec<u8> },
    /// The [`Notice::Status`] of one of the source's subtasks.
    SiblingStatus { subtask: usize, status: Vec<u8> },
    /// Answers [`Notice::AskProbe`]: the source may send this probe.
    Probe { number: u64 },
    /// Answers [`Notice::AskClock`] with the time on the JobManager.
    Clock { millis: u64 },
}

/// A piece of an operator's state, as `state.rs` encodes it.
pub(crate) enum StatePart<B> {
    /// What all subtasks of the operator share.
    Shared(B),
    /// An item of list state.
    Item(B),
    /// Some of the keys of a key group.
    Block { key_group: u32, bytes: B },
    /// Begins a file of keyed state, which is stored under this name.
    File { id: u64, name: B },
    /// The next bytes of that file.
    Piece { id: u64, bytes: B },
    /// How such files make up the keyed state of a subtask.
    Manifest(B),
    /// A batch that was in flight. Only snapshots of the embedded host have these.
    InFlight(B),
}

/// A message from the task that the worker answers.
pub(crate) enum Request {
    /// All state has been sent: restore and open the operators.
    Open,
    /// Process the input, run what is due, and flush.
    Tick,
    /// Process the input and flush, because a barrier follows.
    Flush,
    /// Reply with one operator's state, but for its keyed state.
    Snapshot { operator: usize, checkpoint: u64, purpose: Purpose },
    /// Connect to the socket that `json` names, and reply. Then send the keyed state of the
    /// operator's snapshot there, as blocks or as files, and `Done` or `Fail`.
    Upload { operator: usize, json: Vec<u8> },
    /// This checkpoint is complete.
    Commit { checkpoint: u64 },
    /// The input has ended, or the source is being drained.
    Finish,
    /// Close the operators, and reply with the final metrics.
    Close,
}

/// What a snapshot is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Purpose {
    Checkpoint,
    Savepoint,
    /// A savepoint after which the job stops.
    Stop,
}

/// A part of the answer to a [`Request`].
pub(crate) enum Reply<'a> {
    /// A batch for one channel of an output edge.
    Output { edge: usize, channel: usize, batch: &'a [u8] },
    /// State to store: see [`StatePart::Shared`].
    Shared(&'a [u8]),
    /// State to store: see [`StatePart::Item`].
    Item(&'a [u8]),
    /// Keyed state to store. `following` is 0 in the last block of a key group.
    Block { key_group: u32, following: usize, bytes: &'a [u8] },
    /// The next bytes of a file of keyed state.
    Piece(&'a [u8]),
    /// Ends a file. One that Flink has already comes without pieces.
    EndOfFile { id: u64 },
    /// Follows the files: see [`StatePart::Manifest`].
    Manifest(&'a [u8]),
    /// The final metrics.
    Metrics { json: &'a str },
    /// The request is answered.
    Done(Next),
    /// The chain cannot go on. If it is permanent, a restart would not help.
    Fail { message: &'a str, is_permanent: bool },
}

/// What a worker wants after a request. In the order of `FromWorker.java`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Next {
    /// Another tick at once.
    More,
    /// No tick until there is input or it sends [`Notice::Wake`].
    Wait,
    /// No more ticks: the chain has finished.
    Ended,
}

/// A message that any of the worker's threads may send at any time.
pub(crate) enum Notice<'a> {
    /// Asks for a [`Request::Tick`].
    Wake,
    /// The current metrics.
    Metrics { json: &'a str },
    /// Discovery has found a split for a subtask. It counts only with the next `Discovered`.
    FoundSplit { subtask: usize, split: &'a [u8] },
    /// Ends a round of discovery, with the enumerator's state after it.
    Discovered { state: &'a [u8], is_last: bool },
    /// This reader's status, for the source's other subtasks.
    Status(&'a [u8]),
    /// Asks for a [`Statement::Probe`].
    AskProbe,
    /// Asks for a [`Statement::Clock`].
    AskClock,
    /// Discovery has failed. If it is permanent, a restart would not help.
    Fail { message: &'a str, is_permanent: bool },
}
