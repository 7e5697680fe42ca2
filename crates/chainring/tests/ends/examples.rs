//! The examples, as processes.

use std::fs::{self, File};
use std::process::{Command, Stdio};

use serde_json::{Value, json};
use tempfile::tempdir;

use crate::database::{sql, url};
use crate::process::{Output, Process};
use crate::rollup::{self, Events, address, lines_in};
use crate::support::eventually;
use crate::topic::Topic;
use crate::{PASSWORD, example, get, s3, unique};

/// Kills `rollup` once some of its output is there, and runs it again to its end.
fn roll_up(output: Output) {
    let (events, directory) = (Events::new(), tempdir().unwrap());
    events.feed(0..20);
    let mut rollup = events.rollup(&output);
    rollup.args("--bounded --rate 1000 -Dexecution.checkpointing.interval=100ms".split(' '));
    rollup.arg("--checkpoint-dir").arg(directory.path()).stderr(Stdio::piped());

    let first = Process(rollup.spawn().unwrap());
    eventually("there is output", || !lines_in(&output).is_empty());
    drop(first);
    events.feed(50..51);
    let second = rollup.output().unwrap();
    assert!(second.status.success(), "{}", String::from_utf8_lossy(&second.stderr));
    assert_eq!(lines_in(&output), events.lines(0..20));
}

#[test]
#[ignore = "needs a broker"]
fn rollup_goes_from_kafka_to_kafka() {
    roll_up(Output::kafka());
}

#[test]
#[ignore = "needs a broker and PostgreSQL"]
fn rollup_goes_from_kafka_to_postgres() {
    roll_up(rollup::table());
}

#[test]
#[ignore = "needs a broker and PostgreSQL"]
fn no_plan_route_log_or_checkpoint_shows_a_password() {
    let (events, output, directory) = (Events::new(), rollup::table(), tempdir().unwrap());
    events.feed(0..2);
    let mut rollup = events.rollup(&output);
    rollup.arg(format!("{}?sasl.password={PASSWORD}", address(&Topic::new(1))));
    rollup.args(["-Dexecution.checkpointing.interval=100ms", "--checkpoint-dir"]);
    rollup.arg(directory.path());
    let mut shown = String::new();
    for format in ["text", "json", "dot"] {
        let mut explain = Command::new(rollup.get_program());
        let plan = explain.args(rollup.get_args()).arg(format!("--explain={format}")).output();
        shown += str::from_utf8(&plan.unwrap().stdout).unwrap();
    }
    assert!(shown.contains("read-kafka"));

    let log = directory.path().join("log");
    let file = File::create(&log).unwrap();
    rollup.arg("--ui=127.0.0.1:0").stdout(file.try_clone().unwrap()).stderr(file);
    let mut running = Process(rollup.spawn().unwrap());
    let url = || {
        let text = fs::read_to_string(&log).unwrap();
        let (url, _) = text[text.find("http://")?..].split_once(char::is_whitespace)?;
        Some(url.trim_end_matches('/').to_owned())
    };
    eventually("it serves", || url().is_some());
    let get = |route: &str| get(&(url().unwrap() + route));
    eventually("it reads", || get("/metrics").contains("lag."));
    let jobs: Value = serde_json::from_str(&get("/jobs")).unwrap();
    let job = format!("/jobs/{}", jobs["jobs"][0]["id"].as_str().unwrap());
    let of_job = ["", "/config", "/plan", "/exceptions"].map(|route| format!("{job}{route}"));
    shown.extend(of_job.iter().map(|route| get(route)));
    shown.extend(["/chainring/v1/picture", "/metrics"].map(get));
    assert!(!shown.contains(PASSWORD), "{shown}");
    running.signal("TERM");
    running.0.wait().unwrap();
    let found = Command::new("grep").args(["-r", PASSWORD]).arg(directory.path()).status();
    assert_eq!(found.unwrap().code(), Some(1));
}

#[test]
#[ignore = "needs a broker with no topic `orders`, and PostgreSQL"]
fn the_pipeline_sums_orders() {
    let (orders, schema) = (Topic::named("orders".into(), 1), unique("schema"));
    let order = |time, cents| json!({"time": time, "country": "DE", "cents": cents});
    let times = ["2026-01-01T12:00:01Z", "2026-01-01T12:00:59Z", "2026-01-01T12:02:00Z"];
    orders.fill(0, times.map(|time| order(time, 150)));
    sql(&format!(
        "CREATE SCHEMA {schema} CREATE TABLE revenue (country text, minute timestamptz, cents bigint)"
    ));
    let (mut pipeline, directory) = (example("pipeline"), tempdir().unwrap());
    pipeline.env("DATABASE_URL", format!("{}?options=-csearch_path%3D{schema}", url()));
    pipeline.env("KAFKA", &orders.brokers).arg("--checkpoint-dir").arg(directory.path());
    let _running = Process(pipeline.spawn().unwrap());
    let query = format!("SELECT country, minute AT TIME ZONE 'UTC', cents FROM {schema}.revenue");
    eventually("the minute is written", || sql(&query) == ["DE|2026-01-01 12:00:00|300"]);
}

#[test]
#[ignore = "needs a broker with no topic `purchases`, MinIO and DuckDB"]
fn the_lake_has_each_purchase_once_after_a_kill() {
    let (topic, prefix) = (Topic::named("purchases".into(), 2), s3::Prefix::new());
    let purchase = |id: i64| {
        let country = [json!("DE"), json!("a/b"), Value::Null][id as usize % 3].clone();
        let items = [json!({"product": "tea", "count": 2})];
        json!({"id": id, "time": 1_767_225_600_000 + id * 60_000, "country": country, "total": 1.25, "items": items})
    };
    let feed = |ids: std::ops::Range<i64>| {
        for partition in 0..2 {
            topic.fill(
                partition,
                ids.clone().filter(|id| id % 2 == i64::from(partition)).map(purchase),
            );
        }
    };
    let mut lake = example("lake");
    s3::connect(&mut lake, s3::address());
    lake.env("KAFKA", &topic.brokers).env("LAKE", prefix.url("lake"));
    lake.args(["-Dexecution.checkpointing.interval=100ms", "--checkpoint-dir", &prefix.url("job")]);
    let is_marked = |hour| {
        prefix.get(&format!("lake/purchases/date=2026-01-01/hour={hour}/_SUCCESS")).is_some()
    };

    feed(0..90);
    topic.fill(0, ["no purchase"]);
    let first = Process(lake.args(["-p", "2"]).spawn().unwrap());
    eventually("the first hour is complete", || is_marked("00"));
    feed(90..100);
    drop(first);
    assert!(!is_marked("01"));
    feed(100..130);
    let mut second = Process(lake.spawn().unwrap());
    eventually("the second hour is complete", || is_marked("01"));
    eventually("all is read", || topic.committed("lake") == Some(66));
    second.signal("TERM");
    assert!(second.0.wait().unwrap().success());

    let folder = tempdir().unwrap();
    for name in prefix.names("lake/purchases/").iter().filter(|name| name.ends_with(".parquet")) {
        let copy = folder.path().join(name);
        fs::create_dir_all(copy.parent().unwrap()).unwrap();
        fs::write(copy, prefix.get(&format!("lake/purchases/{name}")).unwrap()).unwrap();
    }
    let query = "SELECT country, count(*), count(DISTINCT id), sum(total)::text, sum(items[1].count)::int \
                 FROM '**/*.parquet' WHERE hour < '02' GROUP BY 1 ORDER BY 1";
    let mut duckdb = Command::new(crate::variable("CHAINRING_PYTHON"));
    duckdb.args([
        "-c",
        "import duckdb, json, sys; print(json.dumps(duckdb.sql(sys.argv[1]).fetchall()))",
        query,
    ]);
    let answer: Value = serde_json::from_slice(
        &duckdb.current_dir(&folder).stderr(Stdio::inherit()).output().unwrap().stdout,
    )
    .unwrap();
    assert_eq!(
        answer,
        json!([
            ["DE", 40, 40, "50.00", 80],
            ["a/b", 40, 40, "50.00", 80],
            [null, 40, 40, "50.00", 80]
        ])
    );
    assert_eq!(prefix.names("lake/rejected/part-").len(), 1);
    let left = prefix.names("lake/purchases/");
    assert!(
        left.iter().all(|it| it.starts_with("date=") || it.starts_with(".progress-")),
        "{left:?}"
    );
}
