//! The recorder, the doctor and the server, on jobs that are only counters.

mod access;
mod alerts;
mod doctor;
mod fake;
mod flink;
mod flink_api;
mod flink_cluster;
mod http;
mod own_api;
mod page;
mod patient;
mod prometheus;
mod recorder;
mod safety;
mod simulation;
mod state;
mod tuner;
