use chainring_monitor::Options;
use serde_json::json;

use crate::fake::START_MS;
use crate::http::{assert_refused, served};

#[test]
fn a_client_that_polls_gets_only_new_history() {
    let it = served(Options::default());
    let moments = |query: &str| {
        it.client.get(&format!("/chainring/v1/picture{query}"))["history"].as_array().unwrap().len()
    };
    assert_eq!([moments(""), moments(&format!("?since={}", START_MS + 10_000))], [1, 0]);
    assert_refused(
        it.client.json("GET", "/chainring/v1/picture?since=noon", json!({})),
        400,
        "since",
    );
}

#[test]
fn a_replan_answers_with_the_plan_or_the_reason() {
    let it = served(Options::default());
    let replan = |value| {
        it.client.post(
            "/chainring/v1/replan",
            json!({ "settings": [["pipeline.operator-chaining.enabled", value]], "dry_run": true }),
        )
    };
    assert_eq!(it.client.get("/chainring/v1/plan")["tasks"].as_array().unwrap().len(), 3);
    assert_eq!(replan("false").1["tasks"].as_array().unwrap().len(), 4);
    assert_refused(replan("perhaps"), 409, "perhaps");
    assert_eq!(it.job.calls(), ["replan dry_run=true"; 2]);
}

#[test]
fn a_replan_says_what_the_tuner_would_ask_consent_for() {
    let it = served(Options::default());
    let concerns = |key: &str, value: &str| {
        let request = json!({ "settings": [[key, value]], "dry_run": true });
        it.client.post("/chainring/v1/replan", request).1["concerns"].take()
    };
    assert_eq!(concerns("pipeline.operator-chaining.enabled", "false"), json!([]));
    let text = "records are dealt out to 4 subtasks of `parse`, and overtake each other";
    assert_eq!(
        concerns("chainring.operator.parse.parallelism", "4")[0],
        json!({ "risk": "reordering", "text": text })
    );
}

#[test]
fn a_misspelt_field_is_refused_and_not_taken_for_its_default() {
    let it = served(Options::default());
    assert_refused(
        it.client.post("/chainring/v1/replan", json!({ "settings": [], "dryrun": true })),
        422,
        "dryrun",
    );
    assert!(it.job.calls().is_empty());
}

#[test]
fn a_tap_is_bounded() {
    let it = served(Options { tap: true, ..Options::default() });
    let tap = |request| it.client.post("/chainring/v1/tap", request);
    assert_eq!(
        tap(json!({ "edge": 2, "max_records": 1 })),
        (200, json!({ "records": [{ "edge": 2 }] }))
    );
    assert_refused(tap(json!({ "edge": 3 })), 400, "no edge 3");
    assert_refused(tap(json!({ "edge": 0, "max_records": 1001 })), 400, "1 to 1000 records");
    assert_refused(tap(json!({ "edge": 0, "timeout_ms": 30_001 })), 400, "30000 ms");
}

#[test]
fn a_job_without_a_savepoint_directory_can_still_be_stopped_once() {
    let it = served(Options::default());
    assert_refused(
        it.client.post("/chainring/v1/savepoint", json!({})),
        400,
        "execution.checkpointing.savepoint-dir",
    );
    assert_eq!(
        it.client.post("/chainring/v1/stop", json!({ "drain": true })),
        (200, json!({ "path": null }))
    );
    assert_refused(it.client.post("/chainring/v1/cancel", json!({})), 409, "FINISHED");
    assert_eq!(it.job.calls(), ["stop drain=true"]);
}
