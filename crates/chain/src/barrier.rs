//! What travels on a channel beside batches.

/// Divides a stream into what a snapshot covers and what follows it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Barrier {
    /// Rises with each snapshot of a job.
    pub id: u64,
    /// Whether the job stops here.
    pub last: bool,
    /// Whether a re-plan follows, which takes users' values over as they are.
    pub hands_over: bool,
}

impl Barrier {
    /// Goes before all records and takes no snapshot. Aligning it brings every subtask the
    /// watermarks of restored and empty inputs first. So which records are late does not depend on
    /// which subtask starts first.
    pub const START: Self = Self { id: 0, last: false, hands_over: false };
}

/// A message that takes no room in a channel, and so never waits for any.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Marker {
    /// Nothing more is read from the channel until the barrier has come on all others.
    Barrier(Barrier),
    /// No more records. Barriers still follow, so that checkpoints go on.
    End,
}
