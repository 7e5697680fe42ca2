//! Jobs on a real Flink. `.ci/steps/46-flink-host` starts the cluster and runs these one at a time.
#![cfg(target_os = "linux")]

mod corpora;
mod failures;
mod production;
mod refusals;
mod restarts;
mod resuming;
mod running;
mod spilling;
mod state;
mod support;
mod time;
