//! The `chainring` binary, run against a served job that is only counters.

mod commands;
mod doctor;
#[allow(dead_code, reason = "the monitor's tests use the rest")]
#[path = "../../../monitor/tests/monitor/fake.rs"]
mod fake;
#[allow(dead_code, reason = "the monitor's tests use the rest")]
#[path = "../../../monitor/tests/monitor/flink_cluster.rs"]
mod flink_cluster;
mod new;
mod real_flink;
mod run;
#[cfg(feature = "s3")]
mod s3;
mod site;
#[cfg(feature = "sql")]
mod sql;
mod state;
mod tune;
