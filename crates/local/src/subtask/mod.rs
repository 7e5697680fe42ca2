//! One subtask: a chain between its inbox and its writers.

mod clocks;
mod host;
mod runner;

pub(crate) use clocks::{ThreadMeter, process_cpu_time};
pub use runner::Adapter;
pub(crate) use runner::Runner;
