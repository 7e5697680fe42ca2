//! The planner's behaviour beyond what Flink's recorded plans cover.

mod chaining;
mod config_files;
mod errors;
mod identity;
mod ordering;
mod overridden;
mod rendering;
mod settings;
mod support;
mod warnings;
mod wiring;
