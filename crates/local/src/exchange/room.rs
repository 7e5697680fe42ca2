//! Divides a part of the memory budget among a job's channels and batches.

use chainring_chain::memory::Budget;

/// More bytes in flight than this for each core would make no job faster.
const USEFUL_BYTES_PER_CORE: usize = 14 << 20;

/// A batch is large enough at this size, however few records that are.
const BATCH_BYTES: usize = 1 << 20;

/// What one channel and one batch may hold.
///
/// Each channel has a share of its own, so none can starve another. It always takes one batch.
#[derive(Clone, Copy)]
pub(crate) struct RoomLimits {
    pub channel_batches: usize,
    pub channel_bytes: usize,
    pub batch_bytes: usize,
}

impl RoomLimits {
    /// For a host in which no other thread would make room.
    pub const NONE: Self =
        Self { channel_batches: usize::MAX, channel_bytes: usize::MAX, batch_bytes: usize::MAX };

    /// Channels get a quarter of the budget at most. The batches that subtasks work on get an eighth.
    pub fn new(budget: &Budget, channel_batches: usize, channels: usize, subtasks: usize) -> Self {
        // One channel can borrow the shares of others, which these may then fill too.
        let in_channels = (budget.limit() / 8).min(USEFUL_BYTES_PER_CORE * *crate::CORES);
        // One is gathered, one is processed, one is emitted, and some wait in the outlets.
        let batches_in_subtasks = 8 * subtasks.max(1);
        Self {
            channel_batches,
            channel_bytes: (in_channels / channels.max(1))
                .min(channel_batches.saturating_mul(BATCH_BYTES)),
            batch_bytes: (budget.limit() / 8 / batches_in_subtasks).min(BATCH_BYTES),
        }
    }
}
