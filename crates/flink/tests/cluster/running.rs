//! Jobs that run as they should.

use std::fs;
use std::process::Command;

use serde_json::Value;

use crate::support::*;

#[test]
#[ignore = "needs a Flink cluster and ../shared"]
fn rollup_commits_the_same_output_and_finds_the_same_records_late() {
    let dir = WorkDir::new();
    let rollup = dir.rollup();
    let embedded = dir.run(&format!("{rollup} --output expected"));
    let on_flink = dir.run_on_flink(&format!("{rollup} --output out -p 4"));
    dir.assert_same_output();
    assert!(
        on_flink.contains("rollup finished in") && on_flink.contains("6,433 records read"),
        "{on_flink}"
    );
    assert!(embedded.contains("a longer --out-of-order"), "{embedded}");
    assert_eq!(on_flink.lines().last(), embedded.lines().last());
}

#[test]
#[ignore = "needs a Flink cluster"]
fn records_that_need_their_names_cross_the_network() {
    let dir = WorkDir::new();
    dir.run("flink-trials shapeless expected");
    dir.run_on_flink("flink-trials shapeless out -p 2");
    dir.assert_same_output();
}

#[test]
#[ignore = "needs a Flink cluster"]
fn the_stock_client_runs_the_jar() {
    let dir = WorkDir::new();
    dir.run("flink-trials everything expected");
    dir.run(
        "flink-trials everything out -p 2 --flink-jar job.jar -Dchainring.flink.compact-codec=false",
    );
    assert!(dir.lines("out").is_empty());
    succeed(
        Command::new(variable("FLINK_HOME") + "/bin/flink").arg("run").arg(dir.path("job.jar")),
    );
    dir.assert_same_output();
}

#[test]
#[ignore = "needs a Flink cluster"]
fn files_that_appear_later_are_read_once_across_a_restart() {
    let dir = WorkDir::new();
    fs::create_dir(dir.path("in")).unwrap();
    let job = dir.submit("flink-trials follow in out -p 2");
    let mut written = Vec::new();
    let mut add_and_await = |name: &str| {
        fs::write(dir.path("in").join(name), format!("{name}\n")).unwrap();
        written.push(name.to_owned());
        job.until("the file's line", || dir.lines("out").contains(&name.to_owned()).then_some(()));
        assert_eq!(dir.lines("out"), written);
    };
    add_and_await("a");
    add_and_await("b");
    all_workers().iter().for_each(|worker| signal("KILL", worker));
    add_and_await("c");
    add_and_await("d");
    assert!(!job.failures().is_empty());
}

#[test]
#[ignore = "needs a Flink cluster"]
fn the_doctor_names_the_slow_operator_inside_a_chain() {
    let dir = WorkDir::new();
    let job = dir.submit("flink-trials slow");
    // Flink counts a task as busy while its worker starts, when there is nothing yet to blame.
    let is_counted = |it: &&Value| it["value"].as_str().unwrap().parse::<u64>().unwrap() > 100;
    job.until("the operator's metrics", || {
        let vertex = job.get("")["vertices"][0]["id"].take();
        let names = "0.lookup.numRecordsIn,0.lookup.accumulateOwnTimeMs,0.lookup.user.calls";
        let metrics = job.get(&format!("/vertices/{}/metrics?get={names}", vertex.as_str()?));
        (metrics.as_array()?.iter().filter(is_counted).count() == 3).then_some(())
    });
    job.until("its counter as an accumulator", || {
        let totals = job.get("/accumulators")["user-task-accumulators"].take();
        let mut totals = totals.as_array()?.iter().filter(is_counted);
        totals.any(|it| it["name"] == "lookup.user.calls").then_some(())
    });

    let bottleneck = job.until("a finding", || {
        let mut doctor = Command::new(built("chainring"));
        let output = doctor.args(["doctor", &variable("FLINK_URL"), "--json"]).output().unwrap();
        let report: Value = serde_json::from_slice(&output.stdout).ok()?;
        report["findings"].as_array()?.iter().find(|it| it["kind"] == "bottleneck").cloned()
    });
    assert_eq!(bottleneck["operator"], "lookup", "{bottleneck}");
    assert!(bottleneck["task"].as_str().unwrap().contains("parse -> lookup -> format"));
}

#[test]
#[ignore = "needs a Flink cluster"]
fn the_doctor_reads_a_source_whose_vertex_has_an_index_in_its_name() {
    let dir = WorkDir::new();
    let job = dir.submit("flink-trials endless -Dpipeline.vertex-name-include-index-prefix=true");
    job.checkpoint();
    let picture: Value = job.until("a picture", || {
        let mut top = Command::new(built("chainring"));
        let output = top.args(["top", &variable("FLINK_URL"), "--json"]).output().unwrap();
        serde_json::from_slice(&output.stdout).ok()
    });
    let source = &picture["operators"][0];
    assert!(picture["tasks"][0]["name"].as_str().unwrap().starts_with("[vertex-0]"));
    assert!(source["total"]["records_out"].as_u64().unwrap() > 0, "{source}");
}

#[test]
#[ignore = "needs a Flink cluster"]
fn arguments_reach_the_workers_but_not_their_command_lines() {
    let dir = WorkDir::new();
    fs::create_dir(dir.path("in")).unwrap();
    fs::write(dir.path("in/a"), "a\n").unwrap();
    let job = dir.submit("flink-trials follow in hunter2");
    job.until("output", || dir.lines("hunter2").pop());
    let read = |pid: &String, file| fs::read(format!("/proc/{pid}/{file}")).unwrap();
    let workers = all_workers();
    let shown = workers.iter().flat_map(|pid| ["cmdline", "environ"].map(|it| read(pid, it)));
    let shown = text(shown.flatten().collect());
    assert!(shown.contains("chainring-worker") && !shown.contains("hunter2"));
}

#[test]
#[ignore = "needs a Flink cluster and ../shared"]
fn a_sql_script_commits_the_same_output() {
    let dir = WorkDir::new();
    dir.rollup();
    let script = "CREATE TABLE trips (pickup TIMESTAMP(0), pickup_zone STRING, total DECIMAL(6, 2), WATERMARK FOR pickup AS pickup - INTERVAL '40' DAY)
        WITH ('connector' = 'filesystem', 'path' = 'taxis.csv', 'format' = 'csv', 'csv.header' = 'true');
        CREATE TABLE best WITH ('connector' = 'filesystem', 'path' = 'OUTPUT', 'format' = 'json') AS
        SELECT * FROM (SELECT window_start, window_end, pickup_zone, SUM(total) AS total
            FROM TUMBLE(TABLE trips, DESCRIPTOR(pickup), INTERVAL '1' DAY) GROUP BY window_start, window_end, pickup_zone)
        QUALIFY ROW_NUMBER() OVER (PARTITION BY window_start, window_end ORDER BY total DESC, pickup_zone) <= 3";
    for (output, flags) in
        [("expected", vec![]), ("out", vec!["-p2", "--flink", &variable("FLINK_URL")])]
    {
        fs::write(dir.path("job.sql"), script.replace("OUTPUT", output)).unwrap();
        succeed(
            Command::new(built("chainring"))
                .args(["sql", "job.sql"])
                .args(flags)
                .current_dir(dir.path("")),
        );
    }
    dir.assert_same_output();
}
