//! The same command again, with the same checkpoint directory.

use std::fs;
use std::process::{Command, Stdio};

use serde_json::{Value, json};

use crate::support::*;

const KEPT: &str = "--checkpoint-dir checkpoints";
/// After the one at the start, Flink then takes a checkpoint only when a test asks.
const NEVER: &str = "-Dexecution.checkpointing.interval=10000d";

fn await_more_output(dir: &WorkDir) {
    let before = dir.lines("out").len();
    eventually("output", || (dir.lines("out").len() > before + 20).then_some(()));
    dir.assert_counts_up();
}

/// More output alone does not show a checkpoint, since a restore commits what was pending.
fn resume_until_checkpoint(dir: &WorkDir, savepoint: &str) {
    let job = dir.submit(&format!("flink-trials fragile --from-savepoint {savepoint}"));
    await_more_output(dir);
    job.checkpoint();
}

#[test]
#[ignore = "needs a Flink cluster"]
fn a_job_resumes_after_an_embedded_run_a_cancel_a_failure_and_a_stop() {
    let (dir, line) = (WorkDir::new(), "flink-trials fragile");
    let mut embedded = dir.command(&format!("{line} {KEPT}"));
    let mut running = embedded.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    await_more_output(&dir);
    signal("TERM", running.id().to_string());
    running.wait().unwrap();

    let job = dir.submit(line);
    await_more_output(&dir);
    assert_fails(&mut dir.on_flink(&format!("{line} {KEPT}")), &["is in use by job", &job.0]);
    drop(job);
    assert_fails(&mut dir.command(&format!("{line} {KEPT}")), &["has run on Flink"]);

    dir.switch("poison", true);
    assert_fails(&mut dir.on_flink(&format!("{line} {KEPT}")), &["for good", "is kept at file:"]);
    dir.switch("poison", false);

    let job = dir.submit(line);
    await_more_output(&dir);
    job.stop(&dir);

    fs::rename(dir.path("savepoints"), dir.path("moved")).unwrap();
    assert_fails(&mut dir.on_flink(&format!("{line} {KEPT}")), &["which is no longer there"]);
    fs::rename(dir.path("moved"), dir.path("savepoints")).unwrap();
    let _job = dir.submit(line);
    await_more_output(&dir);
}

#[test]
#[ignore = "needs a Flink cluster"]
fn checkpoints_that_descend_from_a_savepoint_beat_it() {
    let dir = WorkDir::new();
    let job = dir.submit("flink-trials fragile");
    await_more_output(&dir);
    let savepoint = job.stop(&dir);
    let resume = |from: &str| resume_until_checkpoint(&dir, from);
    resume(&savepoint);
    fs::rename(savepoint.strip_prefix("file:").unwrap(), dir.path("moved")).unwrap();
    resume("moved");
    fs::remove_dir_all(dir.path("moved")).unwrap();
    resume("moved");
}

#[test]
#[ignore = "needs a Flink cluster"]
fn a_new_savepoint_at_the_same_path_beats_the_checkpoints_of_the_old_one() {
    let dir = WorkDir::new();
    let line = "flink-trials fragile --from-savepoint latest";
    let mut job = dir.submit("flink-trials fragile");
    for _ in 0..2 {
        await_more_output(&dir);
        let savepoint = job.stop(&dir);
        _ = fs::remove_dir_all(dir.path("latest"));
        fs::rename(savepoint.strip_prefix("file:").unwrap(), dir.path("latest")).unwrap();
        job = dir.submit(line);
    }
    await_more_output(&dir);
}

#[test]
#[ignore = "needs a Flink cluster"]
fn an_embedded_savepoint_is_known_wherever_it_is() {
    let dir = WorkDir::new();
    let flags = "--ui=127.0.0.1:0 -Dexecution.checkpointing.savepoint-dir=savepoints";
    let mut embedded = dir.command(&format!("flink-trials fragile {flags}"));
    let mut running = embedded.stderr(fs::File::create(dir.path("log")).unwrap()).spawn().unwrap();
    let url = eventually("its address", || {
        let log = fs::read_to_string(dir.path("log")).unwrap();
        let (lines, _) = log.rsplit_once('\n')?;
        lines.split_whitespace().find(|it| it.starts_with("http://")).map(str::to_owned)
    });
    eventually("a record", || names_in(dir.path("out")).pop());
    succeed(Command::new(built("chainring")).args(["stop", &url]));
    running.wait().unwrap();

    let savepoint = format!("savepoints/{}", names_in(dir.path("savepoints"))[0]);
    let resume = |from: &str| resume_until_checkpoint(&dir, from);
    resume(&savepoint);
    fs::rename(dir.path(&savepoint), dir.path("moved")).unwrap();
    resume("moved");
    fs::remove_dir_all(dir.path("moved")).unwrap();
    resume("moved");
}

fn drain(job: &Job, dir: &WorkDir) {
    let target = format!("file://{}", dir.path("savepoints").display());
    let request = json!({"targetDirectory": target, "drain": true});
    rest(&format!("/jobs/{}/stop", job.0), &["-d", &request.to_string()]);
}

#[test]
#[ignore = "needs a Flink cluster"]
fn a_drained_job_has_finished_only_if_all_its_tasks_have_committed() {
    let (dir, line) = (WorkDir::new(), format!("flink-trials jammed {KEPT}"));
    let job = dir.detach(&format!("{line} {NEVER}"));
    let completed = || job.get("/checkpoints")["counts"]["completed"].as_u64();
    job.until("a checkpoint", || completed().filter(|count| *count > 0));
    dir.switch("jam", true);
    drain(&job, &dir);
    job.fail();
    dir.switch("jam", false);

    let name = &names_in(dir.path("savepoints"))[0];
    let again = || dir.on_flink(&format!("{line} --flink-detach"));
    assert_fails(&mut again(), &["may not have committed", name]);
    fs::rename(dir.path("savepoints").join(name), dir.path("moved")).unwrap();
    assert_fails(&mut again(), &["may not have committed", name]);

    let job = dir.submit("flink-trials jammed --from-savepoint moved");
    await_more_output(&dir);
    // That output may be the restore's, and Flink declines a drain until all tasks run.
    job.checkpoint();
    drain(&job, &dir);
    job.reach("FINISHED");
    let said = text(succeed(&mut again()).stderr);
    assert!(said.contains("has already finished"), "{said}");
    dir.assert_counts_up();
}

#[test]
#[ignore = "needs a Flink cluster"]
fn a_job_that_has_finished_writes_nothing_again() {
    let (dir, line) = (WorkDir::new(), format!("flink-trials shapeless out {KEPT}"));
    dir.run("flink-trials shapeless expected");
    dir.run_on_flink(&line);
    let said = dir.run_on_flink(&line);
    dir.assert_same_output();
    assert!(said.contains("has already finished"), "{said}");
    let mut other = dir.on_flink(&format!("flink-trials endless {KEPT} --flink-detach"));
    assert_fails(&mut other, &["another job"]);
}

/// Flink's own command does not look for a job that is running.
fn run_jar(dir: &WorkDir) -> Job {
    let mut flink = Command::new(variable("FLINK_HOME") + "/bin/flink");
    let said = text(succeed(flink.args(["run", "-d"]).arg(dir.path("job.jar"))).stdout);
    Job(said.split_whitespace().last().unwrap().to_owned())
}

fn ask_for_checkpoint(job: &Job) -> Value {
    rest(&format!("/jobs/{}/checkpoints", job.0), &["-d", "{}"])
}

#[test]
#[ignore = "needs a Flink cluster"]
fn a_job_commits_nothing_once_another_has_resumed_from_its_checkpoint() {
    let dir = WorkDir::new();
    dir.run(&format!("flink-trials fragile {KEPT} {NEVER} --flink-jar job.jar"));
    let start = || {
        let job = run_jar(&dir);
        job.until("its tasks", || (job.get("")["status-counts"]["RUNNING"] == 3).then_some(()));
        job
    };
    let commit_more = |job: &Job| {
        let before = dir.lines("out").len();
        job.until("output", || {
            // One that completed after the next submission would keep that from starting.
            job.outcome("checkpoints", &ask_for_checkpoint(job));
            (dir.lines("out").len() > before).then_some(())
        });
    };
    let first = start();
    commit_more(&first);
    let second = start();
    ask_for_checkpoint(&first);
    assert!(first.fail()[0].contains("a later job has taken over"));
    commit_more(&second);
    dir.assert_counts_up();
}

#[test]
#[ignore = "needs a Flink cluster"]
fn a_job_that_has_missed_a_checkpoint_does_not_start() {
    let dir = WorkDir::new();
    fs::create_dir(dir.path("in")).unwrap();
    let retry = "-Drestart-strategy=fixed-delay -Drestart-strategy.fixed-delay.attempts=1000";
    dir.run(&format!("flink-trials follow in out -p 4 {KEPT} {NEVER} {retry} --flink-jar job.jar"));
    let first = run_jar(&dir);
    let completed = || first.get("/checkpoints")["counts"]["completed"].as_u64();
    let before = first.until("a checkpoint", || completed().filter(|count| *count > 0));
    // It restarts for as long as the first has all the slots.
    let second = run_jar(&dir);
    ask_for_checkpoint(&first);
    first.until("another checkpoint", || completed().filter(|count| *count > before));
    drop(first);
    eventually("a failure", || (second.get("/status")["status"] == "FAILED").then_some(()));
    let failures = second.failures();
    assert!(failures[0].contains("has changed since this job was submitted"), "{}", failures[0]);
}
