//! State that moves between plans, and between hosts.

use std::process::Stdio;

use crate::support::*;

const UNCHAINED: &str = "-Dpipeline.operator-chaining.enabled=false";

#[test]
#[ignore = "needs a Flink cluster"]
fn every_operator_goes_from_one_machine_to_flink_and_through_other_plans() {
    let dir = WorkDir::new();
    dir.run("flink-trials everything expected");
    let slowly = "flink-trials everything out 50";
    let has_grown = |from: usize| (dir.lines("out").len() > from + 100).then_some(());

    let mut embedded = dir.command(&format!("{slowly} --checkpoint-dir local"));
    let mut embedded = embedded.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    eventually("output", || has_grown(0));
    signal("TERM", embedded.id().to_string());
    assert!(embedded.wait().unwrap().success());

    let mut savepoint = "local".to_owned();
    for plan in ["-p 2", &format!("-p 1 {UNCHAINED}")] {
        let before = dir.lines("out").len();
        let job = dir.submit(&format!("{slowly} {plan} --from-savepoint {savepoint}"));
        // Windows fire only if the watermark of the source that has finished is not waited for.
        let windows = || dir.lines("out").iter().filter(|line| line.contains("window")).count();
        let fired = windows();
        job.until("windows", || has_grown(before).filter(|()| windows() > fired));
        job.checkpoint();
        assert_eq!(job.failures(), [""; 0]);
        savepoint = job.stop(&dir);
    }
    dir.run_on_flink(&format!("flink-trials everything out -p 3 --from-savepoint {savepoint}"));
    dir.assert_same_output();
}

#[test]
#[ignore = "needs a Flink cluster and ../shared"]
fn rollup_stops_and_resumes_with_other_chaining_and_parallelism() {
    let dir = WorkDir::new();
    let rollup = dir.rollup();
    dir.run(&format!("{rollup} --output expected"));
    let job = dir.submit(&format!("{rollup} --output out --rate 20 -p 2"));
    job.until("results", || names_in(dir.path("out")).pop());
    // The file is one split.
    job.await_finished_subtasks(1);
    let savepoint = job.stop(&dir);
    assert!(!dir.lines("out").is_empty(), "a stop commits the open files");
    dir.run_on_flink(&format!(
        "{rollup} --output out -p 3 {UNCHAINED} --from-savepoint {savepoint}"
    ));
    dir.assert_same_output();
}
