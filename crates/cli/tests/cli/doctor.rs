use chainring_monitor::facts::JobState;
use chainring_monitor::{Options, Sample, Server, serve};
use serde_json::{Value, json};

use crate::fake::{FakeJob, MS, NAMES, named_sample_at};
use crate::flink_cluster::{Cluster, Vertex, id, vertex};
use crate::run::{command, fails, succeeds};
use crate::site::Site;

/// A job that waits in its second operator for this many milliseconds of each second.
fn job(names: [&str; 4], waiting_ms: u64) -> Sample {
    let mut sample = named_sample_at(names, 10);
    for subtask in sample.tasks.iter_mut().flatten() {
        subtask.backpressured_nanos = 0;
        subtask.idle_nanos = (1000 - waiting_ms) * 10 * MS;
    }
    sample.tasks[0].iter_mut().for_each(|it| it.busy_nanos = waiting_ms * 10 * MS);
    sample.tasks[1..].iter_mut().flatten().for_each(|it| it.busy_nanos = 0);
    sample.operators[1].subtasks.iter_mut().for_each(|it| it.own_nanos = waiting_ms * 9 * MS);
    sample
}

fn served(sample: Sample) -> Server {
    serve(FakeJob::new(sample), Options { address: "127.0.0.1:0".into(), ..Options::default() })
        .unwrap()
}

fn flink(jobs: &[&[Vertex]]) -> String {
    flink_site(jobs).address
}

fn flink_site(jobs: &[&[Vertex]]) -> Site {
    let cluster = Cluster::of(jobs);
    let respond = move |target: &str| {
        let (status, body) =
            cluster.answer(target).map_or((404, String::new()), |it| (200, it.to_string()));
        format!("HTTP/1.1 {status} -\r\nContent-Length: {}\r\n\r\n{body}", body.len())
    };
    Site::serve(respond)
}

#[test]
fn a_healthy_job_has_no_findings_and_passes_the_check() {
    let server = served(job(NAMES, 300));
    assert_eq!(succeeds(&["doctor", &server.url(), "--json", "--check"]), "{\"findings\":[]}\n");
    assert!(succeeds(&["doctor", &server.url()]).ends_with(": no findings\n"));
}

#[test]
fn findings_fail_only_the_check() {
    let server = served(job(NAMES, 1000));
    insta::assert_snapshot!(succeeds(&["doctor", &server.url()]));
    let checked = command(&["doctor", &server.url(), "--json", "--check"]).output().unwrap();
    let finding = &serde_json::from_slice::<Value>(&checked.stdout).unwrap()["findings"][0];
    assert_eq!(checked.status.code(), Some(1));
    assert_eq!(
        [&finding["kind"], &finding["task"], &finding["operator"]],
        ["bottleneck", "Source: payments -> parse", "parse"]
    );
}

#[test]
fn a_name_in_a_finding_cannot_steer_the_terminal_or_the_shell() {
    let server = served(job(["a", "$(x)\u{1b}[2J\n", "c", "d"], 1000));
    let report = succeeds(&["doctor", &server.url()]);
    assert!(
        report.contains(r"-D 'chainring.operator.$(x)\u{1b}[2J\n.parallelism=8'"),
        "{report:?}"
    );
    assert!(!report.contains('\u{1b}'));
}

#[test]
fn where_nothing_runs_there_is_no_verdict() {
    let mut ended = job(NAMES, 300);
    ended.job.state = JobState::Failed;
    let server = served(ended);
    fails(&["doctor", &server.url()], "payments is FAILED");
    fails(&["doctor", &flink(&[])], "runs no job");
}

#[test]
fn every_job_of_a_flink_cluster_is_examined() {
    let source = || vertex("", &["Source: orders"], 2);
    let address = flink(&[
        &[source(), vertex("FORWARD", &["parse"], 2)],
        &[source()],
        &[source().load(&[1.0], 0.0)],
    ]);
    let output = command(&["doctor", &address, "--json"]).output().unwrap();
    let report: Value = serde_json::from_slice(&output.stdout).unwrap();
    let found: Value = report["findings"]
        .as_array()
        .unwrap()
        .iter()
        .map(|it| json!([it["kind"], it["job_id"]]))
        .collect();
    assert_eq!(found, json!([["bottleneck", id(2)], ["chaining_disabled", id(0)]]));
    assert!(
        output.status.success() && String::from_utf8_lossy(&output.stderr).contains("cannot show")
    );
}

#[test]
fn top_and_explain_read_flink_and_the_rest_say_that_they_cannot() {
    let address = flink(&[&[
        vertex("", &["Source: orders", "parse"], 2),
        vertex("REBALANCE", &["score"], 3),
    ]]);
    insta::assert_snapshot!(
        [succeeds(&["top", &address]), succeeds(&["explain", &address])].join("\n")
    );
    fails(&["cancel", &address], "Only doctor, top and explain work on a Flink cluster");
}

#[test]
fn a_wide_flink_job_is_read_over_one_connection_and_without_the_token() {
    let site = flink_site(&[&[vertex("", &["Source: orders", "parse"], 200)]]);
    let output = command(&["doctor", &site.address]).env("CHAINRING_TOKEN", "secret").output();
    assert!(output.unwrap().status.success());
    assert!(site.lines("GET").len() > 20);
    assert_eq!(site.lines("authorization"), [""; 0]);
    assert_eq!(site.connections(), 1);
}

#[test]
fn late_dropped_and_future_records_on_flink_are_told_apart() {
    let ours = vertex("HASH", &["count"], 2)
        .set("count.numLateRecords", &[5])
        .set("count.numLateRecordsDropped", &[3])
        .set("count.numFutureRecords", &[1]);
    let theirs = vertex("", &["sum"], 1).set("sum.numLateRecordsDropped", &[4]);
    let picture = succeeds(&["top", &flink(&[&[theirs, ours]]), "--json"]);
    let picture: chainring_monitor::Picture = serde_json::from_str(&picture).unwrap();
    let totals = picture.operators.iter().map(|it| &it.total);
    let counts = totals.map(|it| [it.late_records, it.dropped_records, it.future_records]);
    assert_eq!(Vec::from_iter(counts), [[4, 4, 0], [10, 6, 2]]);
}
