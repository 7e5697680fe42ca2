//! What runs inside one subtask: batches, time, state, the operator interface and the driver.
//!
//! A [`Driver`] is a passive state machine. It has no thread, channel or file of its own: a host
//! builds it from a [`Blueprint`], gives it events, and supplies the [`Host`] and [`Writer`]s that
//! it needs. This crate has no operator. They are written against [`Operator`].
//!
//! Internal to chainring, with no stable interface. Depend on the `chainring` crate.

mod barrier;
mod batch;
mod blueprint;
mod chain;
mod data;
mod driver;
mod error;
mod host;
#[cfg(test)]
mod layering;
pub mod memory;
pub mod meter;
pub mod notice;
mod operator;
mod pace;
mod partition;
mod pending_edge;
pub mod raw;
pub mod source;
pub mod state;
mod subtask;
pub mod time;

pub use barrier::{Barrier, Marker};
pub use batch::{AnyBatch, Batch, BoxBatch, Decoder, Element, Encoder};
pub use batch::{Origin, PlacedSignal, Signal, push_signal};
pub use blueprint::{Blueprint, EdgeCode, Factory, OperatorCode};
pub use chain::{MemberPlacement, Placement, Stage};
pub use chainring_plan::OnError;
pub use chainring_store::pulse;
pub use data::{BoxError, Data, END_OF_TIME, Either, Fallible, Key, NO_TIME, Rejected};
pub use data::{millis_of, render};
pub use driver::{Acknowledgement, Channels, Driver, Mail, Message, Report, Step};
pub use error::{Failure, Halt, OutputClosed, Permanence, Permanent, Result};
pub use error::{catch_panic, describe, permanent_mark, raise};
pub use host::{Host, Room, ThreadTimes, Writer};
pub use operator::{Discard, Downstream, Flow, Operator, Setup, Silent, SourceOperator, Tick};
pub use pace::Pace;
pub use partition::{CustomRouter, KeyRouter, Router};
pub use pending_edge::PendingEdge;
pub use subtask::Subtask;
