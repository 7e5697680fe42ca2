//! Which failures end a job, and which restart it.

use crate::support::*;

fn assert_ends_at_once(step: &str, cause: &str) {
    let (dir, often) = (WorkDir::new(), "-Dexecution.checkpointing.interval=1s");
    let failures = dir.detach(&format!("flink-trials doomed {step} {often} {RESTARTS}")).fail();
    assert!(failures.len() == 1 && failures[0].contains(cause), "{step}: {failures:?}");
}

#[test]
#[ignore = "needs a Flink cluster"]
fn a_permanent_error_ends_the_job_at_any_step() {
    for step in ["write", "commit", "prepare", "encode"] {
        assert_ends_at_once(step, "doomed");
    }
}

#[test]
#[ignore = "needs a Flink cluster"]
fn state_that_the_job_manager_cannot_hold_ends_the_job() {
    assert_ends_at_once("store", "--checkpoint-dir");
}

#[test]
#[ignore = "needs a Flink cluster"]
fn an_error_at_open_is_final_only_until_the_job_has_shown_that_it_can_run() {
    let (dir, line) = (WorkDir::new(), format!("flink-trials fragile {RESTARTS}"));
    dir.switch("outage", true);
    assert_eq!(dir.submit(&line).fail().len(), 1);

    dir.switch("outage", false);
    let job = dir.submit(&line);
    job.checkpoint();
    dir.switch("outage", true);
    dir.switch("hiccup", true);
    job.survive(6, "the service is down");
    dir.switch("outage", false);
    job.checkpoint();

    // The job that is submitted now may be another, which will never open.
    let savepoint = job.stop(&dir);
    dir.switch("outage", true);
    assert_eq!(dir.submit(&format!("{line} --from-savepoint {savepoint}")).fail().len(), 4);
}
