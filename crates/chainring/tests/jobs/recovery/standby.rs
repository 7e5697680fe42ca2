//! A second process that waits for the checkpoint directory.

use super::assert_says;
use super::process::{NUMBERS, Stage, counting, lines_below};
use crate::support::eventually;

fn takes_over_after(signal: &str, stage: &Stage) {
    let first = stage.start("endless --standby");
    eventually("there is a checkpoint", || stage.newest_checkpoint() > 0);
    let standby = stage.start("--standby");
    standby.says("standing by");
    let before = stage.newest_checkpoint();
    eventually("the first runs on", || stage.newest_checkpoint() > before + 3);
    assert!(!standby.log().contains("resuming"), "{}", standby.log());

    first.signal(signal);
    assert_says(standby.expect(|status| status.success()), &["resuming from"]);
    stage.assert_output(&lines_below(NUMBERS), signal);
}

#[test]
fn a_standby_takes_over_from_a_killed_process() {
    takes_over_after("KILL", &Stage::new(counting));
}

#[test]
#[ignore = "needs MinIO"]
fn on_s3_a_standby_takes_over_from_a_stopped_process() {
    takes_over_after("TERM", &Stage::new(counting).on_s3());
}

#[test]
#[ignore = "needs MinIO"]
fn on_s3_a_standby_takes_over_once_the_lease_has_expired() {
    takes_over_after("KILL", &Stage::new(counting).on_s3());
}

#[test]
fn a_standby_is_alive_and_not_ready_and_ends_at_a_signal() {
    let stage = Stage::new(counting);
    let _first = stage.start("endless");
    eventually("there is a checkpoint", || stage.newest_checkpoint() > 0);
    std::fs::write(stage.path("token"), "\u{feff}look\r\n").unwrap();
    let standby = stage.start("--standby --ui=127.0.0.1:0 CHAINRING_READ_TOKEN_FILE=token");
    standby.says("standing by");

    let log = standby.log();
    let url = log.split_whitespace().find(|word| word.starts_with("http://")).unwrap();
    let get = |path| crate::probes::answer(url, path, Some("look"));
    assert_eq!((get("/healthz").0, get("/readyz").0), (200, 503));
    assert_eq!(crate::probes::sum(&get("/metrics").1, "job_standby"), 1.0);
    standby.signal("TERM");
    standby.expect(|status| status.success());
}
