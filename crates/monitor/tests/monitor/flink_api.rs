use std::collections::BTreeMap;

use chainring_monitor::Options;
use serde_json::{Value, json};

use crate::fake::{START_MS, named_sample_at};
use crate::http::{Client, Served, assert_refused, eventually, served, served_from};

/// Answers of Flink 2.3.0 about a job of the same shape, by route.
const FLINK_ANSWERS: &str = include_str!("flink_answers.json");

fn score_vertex(client: &Client) -> String {
    format!("/jobs/JOB/vertices/{}", client.get("/jobs/JOB")["vertices"][1]["id"].as_str().unwrap())
}

/// Where `ours` lacks a field of Flink's, or has another type there.
fn differences(flinks: &Value, ours: &Value, path: &str) -> Vec<String> {
    match (flinks, ours) {
        (Value::Null, _) => Vec::new(),
        (Value::Object(fields), Value::Object(own)) => {
            let of_field = |(name, value): (&String, &Value)| {
                let is_id = name.len() == 32 && name.bytes().all(|it| it.is_ascii_hexdigit());
                let own = if is_id { own.values().next() } else { own.get(name) };
                differences(value, own.unwrap_or(&Value::Null), &format!("{path}.{name}"))
            };
            fields.iter().flat_map(of_field).collect()
        }
        (Value::Array(items), Value::Array(own)) => {
            let closest =
                |item| own.iter().map(|it| differences(item, it, path)).min_by_key(Vec::len);
            items
                .iter()
                .flat_map(|item| closest(item).unwrap_or(vec![format!("{path} is empty")]))
                .collect()
        }
        // Java reads a whole number as a float, but not the reverse.
        (Value::Number(number), Value::Number(own)) if number.is_f64() || !own.is_f64() => {
            Vec::new()
        }
        (Value::String(_), Value::String(_)) | (Value::Bool(_), Value::Bool(_)) => Vec::new(),
        _ => vec![format!("{path}: Flink has {flinks}, and we have {ours}")],
    }
}

#[test]
fn every_answer_has_flinks_fields_and_types() {
    let it = served(Options::default());
    let vertex = score_vertex(&it.client);
    for (route, flinks) in serde_json::from_str::<BTreeMap<String, Value>>(FLINK_ANSWERS).unwrap() {
        for version in ["", "/v1"] {
            let ours = it
                .client
                .get(&format!("{version}{}", route.replace("/jobs/JOB/vertices/VERTEX", &vertex)));
            assert_eq!(differences(&flinks, &ours, &route), [""; 0]);
        }
    }
}

#[test]
fn metrics_are_listed_picked_and_aggregated() {
    let it = served(Options::default());
    let get = |route: &str| it.client.get(&format!("{}{route}", score_vertex(&it.client)));
    let watermark = (START_MS + 5000).to_string();
    assert!(
        get("/metrics")
            .as_array()
            .unwrap()
            .contains(&json!({ "id": "1.score.ownTimeMsPerSecond" }))
    );
    assert_eq!(
        get("/metrics?get=0.score.currentInputWatermark,unknown,0.score.user.depth.gauge"),
        json!([
            { "id": "0.score.currentInputWatermark", "value": watermark },
            { "id": "0.score.user.depth.gauge", "value": "1.5" },
        ])
    );
    assert_eq!(
        get("/subtasks/1/metrics?get=numRecordsIn"),
        json!([{ "id": "numRecordsIn", "value": "1000" }])
    );
    let sum = |subtasks: &str| {
        get(&format!("/subtasks/metrics?get=numRecordsIn&agg=sum&subtasks={subtasks}"))
    };
    assert_eq!(sum("0-99999999999"), json!([{ "id": "numRecordsIn", "sum": 2000.0 }]));
    assert_eq!(sum("1")[0]["sum"], 1000.0);
    assert_eq!(get("/backpressure")["backpressureLevel"], "high");
    assert_eq!(it.client.get("/jobs/JOB/metrics?get=lastCheckpointSize")[0]["value"], "100");
    assert_eq!(it.client.get("/jobs/JOB/metrics?get=lastCheckpointFullSize")[0]["value"], "1000");
    assert_eq!(get("/metrics?get=0.score.stateDiskBytes")[0]["value"], "40000");
}

#[test]
fn a_checkpoint_tells_what_it_wrote_from_its_full_size() {
    let it = served(Options::default());
    let sizes = |it: &serde_json::Value| json!([it["checkpointed_size"], it["state_size"]]);
    let all = it.client.get("/jobs/JOB/checkpoints");
    assert_eq!(sizes(&all["latest"]["completed"]), json!([100, 1000]));
    assert_eq!(all["summary"]["checkpointed_size"]["max"], 100);
    let vertex = score_vertex(&it.client).replace("vertices", "checkpoints/details/4/subtasks");
    let task = it.client.get(&vertex);
    assert_eq!([&task, &task["subtasks"][1]].map(sizes), [json!([100, 1000]), json!([50, 500])]);
}

#[test]
fn a_name_stays_text_in_the_plans_html() {
    let it =
        served_from(named_sample_at(["<b>&", "\"parse\"", "score", "sink"], 1), Options::default());
    let description = &it.client.get("/jobs/JOB/plan")["plan"]["nodes"][0]["description"];
    assert_eq!(description, "&lt;b&gt;&amp;<br/>+- &quot;parse&quot;<br/>");
}

#[test]
fn what_does_not_exist_is_named() {
    let it = served(Options::default());
    let get = |path| it.client.json("GET", path, json!({}));
    assert_refused(get("/jobs/beef"), 404, "beef");
    assert_refused(get("/jobs/JOB/vertices/beef"), 404, "beef");
    assert_refused(get("/jobs/JOB/checkpoints/details/9"), 404, "checkpoint 9");
    assert_refused(get("/jobs/JOB/savepoints/beef"), 404, "beef");
    assert_refused(get("/jars"), 404, "no such route");
    assert_refused(get("/jobs/JOB/stop"), 405, "method");
    assert_refused(it.client.json("PATCH", "/jobs/beef?mode=cancel", json!({})), 404, "beef");
    assert!(it.job.calls().is_empty());
}

fn with_savepoints() -> (Served, tempfile::TempDir) {
    let dir = tempfile::tempdir().unwrap();
    (served(Options { savepoint_dir: Some(dir.path().into()), ..Options::default() }), dir)
}

/// Starts an operation, and returns the path of its outcome.
fn trigger(client: &Client, route: &str, body: Value) -> String {
    let (status, answer) = client.post(&format!("/v1/jobs/JOB/{route}"), body);
    assert_eq!(status, 202, "{answer}");
    format!(
        "/v1/jobs/JOB/{}/{}",
        route.replace("stop", "savepoints"),
        answer["request-id"].as_str().unwrap()
    )
}

fn outcome(client: &Client, path: &str) -> Value {
    eventually(|| Some(client.get(path)).filter(|answer| answer["status"]["id"] == "COMPLETED"))["operation"].take()
}

#[test]
fn a_savepoint_is_polled_and_a_retry_starts_no_second_one() {
    let (it, dir) = with_savepoints();
    let request =
        json!({ "target-directory": null, "cancel-job": false, "triggerId": "a".repeat(32) });
    it.job.hold(true);
    let path = trigger(&it.client, "savepoints", request.clone());
    assert_eq!(trigger(&it.client, "savepoints", request), path);
    assert_eq!(it.client.get(&path)["status"]["id"], "IN_PROGRESS");
    it.job.hold(false);
    let location = format!("file:{}/savepoint-1", dir.path().canonicalize().unwrap().display());
    assert_eq!(outcome(&it.client, &path), json!({ "location": location }));
    assert_eq!(it.job.calls(), ["savepoint"]);
}

#[test]
fn a_failed_savepoint_completes_with_its_cause() {
    let (it, _dir) = with_savepoints();
    let outcome = outcome(
        &it.client,
        &trigger(&it.client, "savepoints", json!({ "target-directory": "full" })),
    );
    assert!(outcome["failure-cause"]["stack-trace"].as_str().unwrap().contains("the disk is full"));
}

#[test]
fn a_checkpoint_and_a_cancel_reach_the_job() {
    let it = served(Options::default());
    let path = trigger(
        &it.client,
        "checkpoints",
        json!({ "checkpointType": "CONFIGURED", "triggerId": null }),
    );
    assert_eq!(outcome(&it.client, &path), json!({ "checkpointId": 5 }));
    let cancel = || it.client.json("PATCH", "/v1/jobs/JOB?mode=cancel", json!({}));
    assert_eq!(cancel(), (202, json!({})));
    assert_eq!(it.client.get("/v1/jobs/overview")["jobs"][0]["state"], "CANCELED");
    assert_refused(cancel(), 409, "CANCELED");
}

#[test]
fn the_server_outlives_a_stopped_job_until_its_client_has_heard() {
    let (Served { job, server, client }, _dir) = with_savepoints();
    job.hold(true);
    let path = trigger(&client, "stop", json!({ "targetDirectory": null, "drain": true }));
    let dropping = std::thread::spawn(|| drop(server));
    assert_eq!(client.get(&path)["status"]["id"], "IN_PROGRESS");
    job.hold(false);
    assert!(outcome(&client, &path)["location"].is_string());
    dropping.join().unwrap();
    assert_eq!(job.calls(), ["stop drain=true"]);
}
