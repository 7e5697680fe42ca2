//! How batches travel between threads: whole, unserialised, and with bounded room.

mod inbox;
mod room;
mod writer;

pub(crate) use inbox::{BUDGET_POLL, Inbox, Sent};
pub(crate) use room::RoomLimits;
pub(crate) use writer::{ChannelAddress, ExchangeWriter};
