//! Jobs that read and write Kafka and PostgreSQL. The script `servers` beside this starts both.

mod changes;
mod crashes;
mod database;
mod examples;
mod flink;
mod kafka_avro;
mod kafka_bounds;
mod kafka_changes;
mod kafka_hybrid;
mod kafka_idleness;
mod kafka_login;
mod kafka_oauth;
mod kafka_sink;
mod kafka_source;
mod kafka_source_format_1;
mod kafka_tls;
mod postgres;
mod postgres_connect;
mod postgres_rows;
mod process;
mod registry;
mod restarts;
mod rollup;
#[path = "../../../checkpoint/tests/checkpoint/s3/server.rs"]
#[allow(dead_code, reason = "the tests of checkpoints use the rest")]
mod s3;
mod sink_format_1;
mod sink_order;
mod sink_restores;
#[cfg(feature = "sql")]
mod sql;
#[path = "../jobs/support.rs"]
#[allow(dead_code, reason = "the other test binary uses the rest")]
mod support;
mod topic;

use std::process::Command;

/// PostgreSQL's, as `servers` sets it.
const PASSWORD: &str = "opensesame";

/// The value of a variable that `servers up` sets.
fn variable(name: &str) -> String {
    std::env::var(name).unwrap_or_else(|_| panic!("{name} is not set; see tests/ends/servers"))
}

/// A name that no other test or run has.
fn unique(stem: &str) -> String {
    format!("{stem}_{:010x}", fastrand::u64(..1 << 40))
}

#[track_caller]
fn shell(line: &str) {
    assert!(Command::new("sh").args(["-c", line]).status().unwrap().success(), "{line}");
}

/// An example, as `cargo build --examples` leaves it.
fn example(name: &str) -> Command {
    let tests = std::env::current_exe().unwrap();
    let path = tests.ancestors().nth(2).unwrap().join("examples").join(name);
    assert!(path.exists(), "build the example {name} first, with the features that it needs");
    Command::new(path)
}

fn get(url: &str) -> String {
    let agent = ureq::Agent::config_builder().proxy(None).build().new_agent();
    agent.get(url).call().unwrap().into_body().read_to_string().unwrap()
}

fn wall_millis() -> i64 {
    std::time::UNIX_EPOCH.elapsed().unwrap().as_millis() as i64
}

/// A job that ends at its first failure, and takes a checkpoint only when it is told to.
fn checkpointed(directory: &std::path::Path) -> chainring::Env {
    support::env_in(directory, &["restart-strategy.type=none"])
}

/// Checks that a job fails with a message that has these words, and gives the message.
#[track_caller]
fn fails(result: chainring::Result<chainring::Report>, words: &[&str]) -> String {
    let message = result.expect_err("the job should fail").to_string();
    assert!(words.iter().all(|word| message.contains(word)), "{message}\nlacks one of {words:?}");
    message
}

/// Checks that a job which may restart does not, but ends with a message that has these words.
#[track_caller]
fn fails_for_good(env: chainring::Env, words: &[&str]) {
    env.set("restart-strategy.type", "fixed-delay");
    let job = env.start("for good").unwrap();
    let control = job.control();
    fails(job.wait(), words);
    assert_eq!(control.report().restarts, 0);
}

/// A port of ours that takes connections and never answers.
fn silent_server() -> (std::net::TcpListener, String) {
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    (listener, address)
}
