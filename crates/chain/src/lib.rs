//! What runs inside one subtask: batches, operators, keyed state, and the source and sink traits.
//!
//! A [`Chain`] is a passive state machine. It has no thread, channel or file of its own: a host
//! builds it from a [`Blueprint`], calls it, and supplies the [`Host`] and [`Writer`]s it needs.
//!
//! Internal to chainring, with no stable interface. Depend on the `chainring` crate.

mod batch;
mod blueprint;
mod chain;
mod context;
mod data;
mod halt;
mod host;
pub mod meter;
pub mod notice;
mod operator;
pub mod operators;
mod pace;
mod partition;
mod ports;
mod raw;
pub mod sink;
pub mod source;
pub mod state;
mod subtask;
pub mod time;
mod transport;

pub use batch::{AnyBatch, Batch, BoxBatch, Element, Signal};
pub use blueprint::{Blueprint, EdgeSpec, Factory, OnError, OperatorSpec};
pub use chain::{Chain, Exit, MemberPlacement, Placement};
pub use context::{Context, SideOutput, attempt};
pub use data::{BoxError, Data, END_OF_TIME, Either, Fallible, Key, NO_TIME, Rejected, millis_of};
pub use halt::{Failure, Halt, Permanent, catch_panic, raise};
pub use host::{Host, Room, ThreadTimes, Writer};
pub use operator::{Barrier, Downstream, Operator, Setup, Tick};
pub use pace::Pace;
pub use partition::{CustomRouter, KeyRouter, Partitioning, Router};
pub use ports::ERRORS;
pub use subtask::Subtask;
pub use transport::{Encoder, Encoding};
