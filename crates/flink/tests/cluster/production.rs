//! A cluster with ZooKeeper, HTTPS and a checkpoint directory. The test ends its JobManager.

use std::process::Command;

use crate::support::*;

#[test]
#[ignore = "needs a Flink cluster with LIKE_PRODUCTION=1"]
fn a_job_outlives_failures_and_its_job_manager_and_its_state_outlives_the_job() {
    // Named first, so that it is there for the jobs to be cancelled.
    let (_successor, dir);
    dir = WorkDir::new();
    let mut distrustful = dir.on_flink("flink-trials fragile");
    assert_fails(distrustful.env_remove("SSL_CERT_FILE"), &["certificate", "SSL_CERT_FILE"]);

    let job = dir.detach("flink-trials fragile");
    job.until("output", || dir.lines("out").pop());
    dir.switch("outage", true);
    dir.switch("hiccup", true);
    job.survive(5, "the service is down");

    // The next one counts attempts from 0, and has no failures in its history.
    let first = variable("FLINK_JOBMANAGER");
    signal("TERM", &first);
    eventually("the JobManager to end", || is_gone(&first).then_some(()));
    _successor = Daemon::start("jobmanager");
    let mut ask = Command::new("curl");
    ask.args(["-sf", "--noproxy", "*", &format!("{}/jobs/{}", variable("FLINK_URL"), job.0)]);
    eventually("another JobManager", || ask.output().unwrap().status.success().then_some(()));
    job.survive(5, "the service is down");
    dir.switch("outage", false);
    job.checkpoint();

    dir.switch("poison", true);
    eventually("the job to fail", || (job.get("/status")["status"] == "FAILED").then_some(()));
    let kept = job.get("/checkpoints")["latest"]["completed"]["external_path"].take();
    let (kept, written) = (kept.as_str().unwrap(), dir.lines("out").len());
    dir.switch("poison", false);
    let job = dir.detach(&format!("flink-trials fragile --from-savepoint {kept}"));
    job.until("more output", || (dir.lines("out").len() > written + 20).then_some(()));
    dir.assert_counts_up();
}
