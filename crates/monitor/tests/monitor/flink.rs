use std::cell::Cell;
use std::time::Duration;

use chainring_monitor::FindingKind::{self, *};
use chainring_monitor::flink::{self, Rest};
use chainring_monitor::{Finding, Picture};
use serde_json::{Value, json};

use crate::flink_cluster::{Cluster, NOW_MS, Vertex, id, vertex};
use crate::patient::says;

/// Has no metrics until it has been waited for, as a cluster that nobody has looked at.
struct Lazy<'a> {
    cluster: &'a Cluster,
    warm_after: Cell<Duration>,
}

impl Rest for Lazy<'_> {
    fn get(&self, path: &str) -> Result<Option<Value>, String> {
        let is_cold = path.contains("/metrics") && !self.warm_after.get().is_zero();
        Ok(if is_cold { Some(json!([])) } else { self.cluster.answer(path) })
    }

    fn pause(&self, time: Duration) {
        self.warm_after.update(|left| left.saturating_sub(time));
    }
}

fn read(cluster: &Cluster, cold_seconds: u64) -> flink::Cluster {
    flink::read(&Lazy { cluster, warm_after: Duration::from_secs(cold_seconds).into() })
        .unwrap()
        .unwrap()
}

#[track_caller]
fn picture(cluster: &Cluster) -> Picture {
    let flink::Cluster { mut jobs, unread } = read(cluster, 10);
    assert_eq!(unread, [""; 0]);
    jobs.remove(0)
}

fn findings(vertices: &[Vertex]) -> Vec<Finding> {
    picture(&Cluster::of(&[vertices])).findings
}

#[track_caller]
fn only(
    findings: Vec<Finding>,
    kind: FindingKind,
    task: &str,
    operator: Option<&str>,
    words: &[&str],
) {
    let [finding] = &findings[..] else { panic!("{findings:#?}") };
    assert_eq!(
        (finding.kind, finding.task.as_str(), finding.operator.as_deref()),
        (kind, task, operator)
    );
    says(finding, words);
}

fn source() -> Vertex {
    vertex("", &["Source: orders", "parse"], 2)
}

fn score() -> Vertex {
    vertex("HASH", &["score", "out: Writer"], 2)
}

#[test]
fn a_wide_job_with_odd_names_is_read_whole() {
    let picture = picture(&Cluster::of(&[&[vertex("", &["Source: in", "a.b, c & d+e"], 200)]]));
    let odd = &picture.operators[1];
    assert_eq!((odd.name.as_str(), odd.total.records_in), ("a.b, c & d+e", 800_000));
    assert_eq!((odd.subtasks[199].records_in_per_s, picture.uptime_ms), (100.0, 40_000));
}

#[test]
fn a_job_without_metrics_is_not_called_healthy_and_hides_no_other() {
    let mut cluster = Cluster::of(&[&[source()], &[source()], &[source()]]);
    assert_eq!(read(&cluster, 0).jobs.len(), 3);
    assert_eq!(read(&cluster, 3600).unread.len(), 3);
    cluster.at("")["vertices"][0]["tasks"] = json!({ "RUNNING": 1, "SCHEDULED": 1 });
    cluster.0.insert(format!("/jobs/{}", id(1)), json!({ "jid": 1 }));
    let flink::Cluster { jobs, unread } = read(&cluster, 0);
    assert_eq!(Vec::from_iter(jobs.iter().map(|it| it.job.name.as_str())), ["job-2"]);
    assert!(
        unread[0].contains("not as Flink's") && unread[1].contains("not running"),
        "{unread:?}"
    );
}

#[test]
fn a_busy_task_is_blamed_with_what_flink_cannot_show() {
    let chained = findings(&[source().load(&[1.0], 0.0), score()]);
    only(
        chained,
        Bottleneck,
        "Source: orders -> parse",
        None,
        &["cannot show which", "AsyncDataStream", ".setParallelism(4)"],
    );
    let sink = vertex("REBALANCE", &["out: Writer"], 2).load(&[1.0], 0.0);
    let behind = findings(&[
        source().load(&[0.0], 1.0),
        vertex("HASH", &["score"], 2).load(&[0.0], 0.7),
        sink,
    ]);
    only(behind, Bottleneck, "out: Writer", Some("out: Writer"), &["`score` (70%)"]);
    let hot = score().load(&[0.1, 1.0], 0.0).set("numRecordsIn", &[400, 4000]);
    only(
        findings(&[source().load(&[0.0], 1.0), hot]),
        Skew,
        "score -> out: Writer",
        None,
        &["Subtask 1", "which key", "keyBy"],
    );
}

#[test]
fn a_batch_job_and_gauges_that_have_not_started_are_no_bottleneck() {
    let mut batch = Cluster::of(&[&[source().load(&[1.0], 0.0)]]);
    batch.at("")["plan"]["type"] = json!("BATCH");
    assert_eq!(picture(&batch).findings, []);
    assert_eq!(
        findings(&[source()
            .set("busyTimeMsPerSecond", &[1000])
            .set("accumulateIdleTimeMs", &[3000])]),
        []
    );
}

#[test]
fn a_fast_task_is_a_bottleneck_only_with_a_backlog() {
    let fast = source().load(&[1.0], 0.0).set("parse.numRecordsIn", &[20_000_000]);
    assert_eq!(findings(std::slice::from_ref(&fast)), []);
    let behind = findings(&[fast.set("Source__orders.pendingRecords", &[70_000])]);
    only(behind, Bottleneck, "Source: orders -> parse", None, &["140k records wait"]);
}

#[test]
fn only_cuts_that_the_plan_does_not_explain_are_reported() {
    let after = |source: Vertex, input, parallelism| {
        findings(&[source, vertex(input, &["out: Writer"], parallelism)])
    };
    only(
        after(source(), "FORWARD", 2),
        ChainingDisabled,
        "out: Writer",
        None,
        &[".disableChaining()", ".uid("],
    );
    only(
        after(source(), "REBALANCE", 3),
        ParallelismBreak,
        "out: Writer",
        None,
        &[".setParallelism(3)"],
    );
    for (input, parallelism) in [("REBALANCE", 2), ("RESCALE", 4), ("HASH", 3), ("BROADCAST", 3)] {
        assert_eq!(after(source(), input, parallelism), []);
    }
    assert_eq!(after(Vertex { group: "b", ..source() }, "FORWARD", 2), []);
    assert_eq!(after(source().load(&[f64::NAN], 0.0), "FORWARD", 2), []);
}

#[test]
fn a_silent_subtask_stalls_only_what_may_wait_for_it() {
    let (then, now) = (NOW_MS - 30_000, NOW_MS - 1000);
    let source = source()
        .set("Source__orders.currentOutputWatermark", &[now, then])
        .set("Source__orders.sourceIdleTime", &[3, 29_000]);
    let behind = |description, watermark: i64| {
        findings(&[
            source.clone(),
            Vertex { description, ..score().set("currentInputWatermark", &[watermark]) },
        ])
    };
    let window = Some("Window(TumblingEventTimeWindows(5000), EventTimeTrigger)");
    for description in [window, None] {
        only(
            behind(description, then),
            StalledWatermark,
            "score -> out: Writer",
            Some("score"),
            &["29.0 s", ".withIdleness("],
        );
    }
    assert_eq!(behind(window, now), []);
    assert_eq!(
        behind(Some("Window(TumblingProcessingTimeWindows(5000), ProcessingTimeTrigger)"), then),
        []
    );
}

#[test]
fn a_job_without_watermarks_is_stalled_only_at_an_event_time_window() {
    assert_eq!(findings(&[source(), score()]), []);
    let window = Vertex { description: Some("Window(EventTimeSessionWindows(5))"), ..score() };
    only(
        findings(&[source(), window]),
        StalledWatermark,
        "score -> out: Writer",
        Some("score"),
        &["WatermarkStrategy"],
    );
}

#[test]
fn the_state_of_a_hosted_job_is_read_and_judged() {
    let hosted = |pinned| {
        score()
            .set("score.numKeys", &[7])
            .set("score.stateMemoryBytes", &[1000])
            .set("score.stateDiskBytes", &[9000])
            .set("score.numStateReads", &[100])
            .set("score.numStateDiskReads", &[50])
            .set("score.stateHitRate", &[0.25, 0.75])
            .set("score.statePinned", &[0, pinned])
    };
    let healthy = picture(&Cluster::of(&[&[source(), hosted(0)]]));
    let (total, state) = (&healthy.operators[2].total, healthy.operators[2].total.state.unwrap());
    assert_eq!((total.keys, state.disk_bytes, state.hit_rate), (Some(14), 18_000, Some(0.5)));
    assert_eq!((healthy.operators[1].total.state, healthy.findings), (None, vec![]));

    let (task, budget) = ("score -> out: Writer", "a larger `chainring.memory.budget`");
    only(findings(&[source(), hosted(1)]), PinnedState, task, Some("score"), &[budget]);
    let busy = hosted(0)
        .load(&[1.0], 0.0)
        .set("accumulateBusyTimeMs", &[600_000])
        .set("score.ownTimeMsPerSecond", &[990])
        .set("score.accumulateOwnTimeMs", &[590_000]);
    only(
        findings(&[source(), busy]),
        Bottleneck,
        task,
        Some("score"),
        &["75% of the keys", budget],
    );
}

#[test]
fn a_slow_snapshot_is_found_with_or_without_its_subtasks() {
    let mut cluster =
        Cluster::of(&[&[source(), score().set("checkpointStartDelayNanos", &[20_000_000])]]);
    let part = |ms| json!({ "end_to_end_duration": ms, "state_size": 500, "num_acknowledged_subtasks": 2 });
    let checkpoint = json!({
        "id": 4, "status": "COMPLETED", "is_savepoint": false, "trigger_timestamp": NOW_MS - 5000,
        "end_to_end_duration": 4020, "state_size": 1000, "tasks": { id(0): part(15), id(1): part(4020) },
    });
    let counts = json!({ "restored": 0, "in_progress": 0, "completed": 1, "failed": 1 });
    *cluster.at("/checkpoints") = json!({ "counts": counts, "history": [checkpoint] });
    *cluster.at("/checkpoints/config") =
        json!({ "interval": 10_000, "timeout": 600_000, "min_pause": 0 });
    *cluster.at("/checkpoints/details/4") = checkpoint;
    only(
        picture(&cluster).findings,
        SlowCheckpoint,
        "score -> out: Writer",
        None,
        &["spent 4.00 s", "snapshotState", "cannot show"],
    );

    let mut detailed = part(4020);
    detailed["subtasks"] = json!([
        { "index": 0, "status": "pending_or_failed" },
        { "index": 1, "start_delay": 20, "alignment": { "duration": -1 }, "checkpoint": { "sync": 3900, "async": 100 } },
    ]);
    *cluster.at(&format!("/checkpoints/details/4/subtasks/{}", id(1))) = detailed;
    only(
        picture(&cluster).findings,
        SlowCheckpoint,
        "score -> out: Writer",
        None,
        &["subtask 1", "stopped records for 3.90 s"],
    );
}

#[test]
fn a_job_that_keeps_failing_is_reported_without_metrics() {
    let mut cluster = Cluster::of(&[&[source(), score()]]);
    cluster.at("")["state"] = json!("RESTARTING");
    *cluster.at("/exceptions") = json!({ "exceptionHistory": { "entries": [{
        "timestamp": NOW_MS - 1000,
        "taskName": "score -> out: Writer (2/2) - execution #3",
        "stacktrace": "org.apache.flink.Wrapper\n\tat a\nCaused by: java.io.IOException: refused\n\tat b",
    }] } });
    let findings = read(&cluster, 3600).jobs.remove(0).findings;
    only(
        findings,
        RestartLoop,
        "score -> out: Writer",
        None,
        &["ago: java.io.IOException: refused."],
    );
}
