//! The operators. Each exists once, for every host.

mod async_map;
mod broadcast;
pub mod keyed;
mod process;
mod simple;
mod sorted;
mod timestamps;
mod two_inputs;
pub mod window;

pub use async_map::{AsyncMap, Call, Order};
pub use broadcast::{Broadcast, Shares};
pub use process::{Checkpointed, Process, ProcessFn, ProcessOperator};
pub use simple::{Filter, Map};
pub use timestamps::Timestamps;
pub use two_inputs::TwoInputs;
