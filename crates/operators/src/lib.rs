//! The built-in operators, and the traits that users implement for them.
//!
//! Each operator exists once, for every host. All are written against the public
//! [`Operator`](chainring_chain::Operator) interface of `chainring-chain`, as any other can be.
//!
//! Internal to chainring, with no stable interface. Depend on the `chainring` crate.

mod async_map;
pub mod broadcast;
mod context;
pub mod join;
pub mod keyed;
mod outputs;
pub mod pattern;
mod process;
mod simple;
pub mod sink;
pub mod source;
pub mod time;
mod two_inputs;
pub mod window;

pub use async_map::{AsyncMap, Call, Order};
pub use context::{Context, SideOutput, attempt};
pub use outputs::ERRORS;
pub use process::{Checkpointed, Process, ProcessFn, ProcessOperator};
pub use simple::{Filter, Map};
pub use two_inputs::{Tagging, TwoInputs};
