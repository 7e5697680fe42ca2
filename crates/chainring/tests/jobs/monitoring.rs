//! What a running job shows of itself over HTTP, and what Flink's own command can do to it.

use std::process::Command;

use chainring::prelude::*;
use chainring::{Job, Outcome};
use chainring_monitor::facts::JobInfo;
use chainring_monitor::picture::UserMetric;
use chainring_monitor::{FindingKind, Picture};
use serde_json::{Value, json};

use crate::support::{env_with, eventually};

const CHECKPOINTS: &str = "execution.checkpointing.interval=1 s";

/// `numbers -> enrich -> odd`, then `total -> sink`. Three quarters of what reaches `total` have the key `hot`.
fn start(settings: &[&str], enrich: fn()) -> (Job, String) {
    let env = env_with(settings).ui("127.0.0.1:0");
    let numbers = Generator::endless(|number| number).rate(2000.0);
    env.source(numbers.event_time(|number| *number as i64, Watermarks::ascending()))
        .name("numbers")
        .map_with(
            |subtask| {
                Ok((subtask.counter("seen"), subtask.gauge("last"), subtask.histogram("digit")))
            },
            move |(seen, last, digit), number: u64| {
                enrich();
                seen.add(1);
                last.set(number as f64);
                digit.record(number % 10);
                Ok(number)
            },
        )
        .name("enrich")
        .filter(|number| number % 2 == 1)
        .name("odd")
        .key_by(|number| if number % 8 == 1 { number.to_string() } else { "hot".into() })
        .window(Tumbling::new(millis(100)))
        .count()
        .name("total")
        .for_each(drop)
        .name("sink");
    let job = env.start("numbers").unwrap();
    let url = job.url().unwrap();
    (job, url)
}

fn agent() -> ureq::Agent {
    ureq::Agent::config_builder().proxy(None).build().into()
}

fn get(url: &str, path: &str) -> String {
    agent().get(format!("{url}{path}")).call().unwrap().body_mut().read_to_string().unwrap()
}

#[track_caller]
fn picture_once(url: &str, what: &str, condition: impl Fn(&Picture) -> bool) -> Picture {
    let mut picture = Picture::default();
    eventually(what, || {
        // The job is sampled once a second.
        std::thread::sleep(millis(100));
        picture = serde_json::from_str(&get(url, "/chainring/v1/picture")).unwrap();
        condition(&picture)
    });
    picture
}

#[test]
fn the_picture_and_the_metrics_show_what_runs_inside_the_chains() {
    let (_job, url) = start(&["parallelism.default=2", CHECKPOINTS], || {});
    let picture = picture_once(&url, "results flow", |it| {
        let has_hot_key = it.edges[2].hot_keys.first().is_some_and(|hot| hot.share > 0.5);
        let is_timed = it.tasks[1].total.latency_ms.is_some() && !it.history.is_empty();
        has_hot_key
            && is_timed
            && it.operators[4].total.records_in > 100
            && it.checkpoints.counts.completed > 0
    });

    let names: Vec<_> = picture.tasks.iter().map(|task| task.name.as_str()).collect();
    assert_eq!(names, ["Source: numbers -> enrich -> odd", "total -> sink: Writer"]);
    for operator in &picture.operators {
        let figures = &operator.total;
        assert!(figures.records_in > 0 && figures.time.unwrap().share > 0.0, "{operator:?}");
        assert_eq!(operator.subtasks.len(), 2);
    }
    let [numbers, enrich, _, total, _] = &picture.operators[..] else {
        panic!("{:?}", picture.operators)
    };
    assert_eq!(numbers.splits.len(), 2);
    assert!(total.traits.commutative_window && total.total.input_watermark > Some(0));
    assert!(total.total.state_bytes.is_some() && total.total.keys.is_some());
    assert!(total.traits.windowed && total.total.state.is_some() && enrich.total.state.is_none());
    assert_eq!(picture.edges[2].hot_keys[0].key.as_deref(), Some("\"hot\""));

    let own = &enrich.total.user_metrics;
    assert!(matches!(own["seen"], UserMetric::Counter { value: 100.., .. }), "{own:?}");
    assert!(matches!(own["last"], UserMetric::Gauge { value: Some(100.0..) }), "{own:?}");
    assert!(
        matches!(own["digit"], UserMetric::Histogram(it) if (9.0..11.0).contains(&it.p99)),
        "{own:?}"
    );

    let scrape = get(&url, "/metrics");
    for (series, label) in [
        ("job_task_operator_numRecordsIn", "operator_name=\"odd\""),
        ("job_task_operator_ownTimeMsPerSecond", "operator_name=\"enrich\""),
        ("job_task_operator_user_counter", "user=\"seen\""),
        ("job_task_operator_hottestKeyShare", "operator_name=\"total\""),
        ("job_numberOfCompletedCheckpoints", "job_name=\"numbers\""),
    ] {
        let mut lines = scrape
            .lines()
            .filter(|line| line.contains(&format!("{series}{{")) && line.contains(label));
        let value = |line: &str| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap();
        assert!(lines.any(|line| value(line) > 0.0), "{series}");
    }
}

#[test]
fn a_tap_shows_the_records_inside_a_chain_and_on_an_exchange() {
    let (_job, url) = start(&["chainring.ui.tap=true"], || {});
    picture_once(&url, "records flow", |it| it.edges[2].records > Some(0));
    let parities = |edge: usize| {
        let body = json!({ "edge": edge, "max_records": 50, "timeout_ms": 30_000 }).to_string();
        let request =
            agent().post(format!("{url}/chainring/v1/tap")).content_type("application/json");
        let answer: Value =
            serde_json::from_reader(request.send(body).unwrap().into_body().into_reader()).unwrap();
        let records = answer["records"].as_array().unwrap();
        assert_eq!(records.len(), 50);
        [0, 1].map(|parity| records.iter().any(|number| number.as_u64().unwrap() % 2 == parity))
    };
    assert_eq!([parities(1), parities(2)], [[true, true], [false, true]]);
}

#[test]
fn the_doctor_names_the_operator_that_holds_a_chain_up() {
    let (_job, url) = start(&[], || std::thread::sleep(millis(20)));
    let picture = picture_once(&url, "the doctor finds something", |it| !it.findings.is_empty());
    let finding = &picture.findings[0];
    assert_eq!(
        (finding.kind, finding.operator.as_deref()),
        (FindingKind::Bottleneck, Some("enrich"))
    );
}

/// What Flink's command prints when it is pointed at a job: its result, or its complaint.
fn flink(action: &str, url: &str, arguments: &[&str]) -> Result<String, String> {
    let home = std::env::var("FLINK_HOME").expect("FLINK_HOME is set");
    let mut command = Command::new(format!("{home}/bin/flink"));
    let output = command
        .args([action, "-m", url.trim_start_matches("http://")])
        .args(arguments)
        .output()
        .unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    if output.status.success() { Ok(text(output.stdout)) } else { Err(text(output.stderr)) }
}

#[test]
#[ignore = "needs Flink at FLINK_HOME"]
fn flinks_command_lists_saves_stops_and_cancels_a_job() {
    let dir = tempfile::tempdir().unwrap();
    let root = dir.path().to_str().unwrap();
    let running =
        |url: &str| picture_once(url, "results flow", |it| it.operators[4].total.records_in > 0);
    let path_in =
        |output: String| output.split("Path: ").nth(1).unwrap().lines().next().unwrap().to_owned();

    let (job, url) =
        start(&[&format!("execution.checkpointing.savepoint-dir={root}"), CHECKPOINTS], || {});
    let id = running(&url).job.id;
    let listed = flink("list", &url, &[]).unwrap();
    assert!(listed.contains(&format!("{id} : numbers (RUNNING)")), "{listed}");
    let first = path_in(flink("savepoint", &url, &[&id, root]).unwrap());
    assert!(flink("checkpoint", &url, &[&id]).unwrap().contains("completed"));
    // As in a program of its own, the job's end takes the server with it.
    let ended = std::thread::spawn(|| job.wait());
    let last = path_in(flink("stop", &url, &["--savepointPath", root, &id]).unwrap());
    assert_eq!(ended.join().unwrap().unwrap().outcome, Some(Outcome::Stopped));

    for savepoint in [first, last] {
        let (job, url) = start(&[&format!("execution.state-recovery.path={savepoint}")], || {});
        let Picture { job: JobInfo { id, .. }, checkpoints, .. } = running(&url);
        assert!(checkpoints.restored.is_some());
        let (refusal, reason) =
            (flink("checkpoint", &url, &[&id]).unwrap_err(), job.checkpoint().unwrap_err());
        assert!(refusal.contains(&reason.to_string()), "{refusal}");
        let ended = std::thread::spawn(|| job.wait());
        assert!(flink("cancel", &url, &[&id]).unwrap().contains("Cancelled job"));
        assert_eq!(ended.join().unwrap().unwrap().outcome, Some(Outcome::Cancelled));
    }
}

#[test]
#[cfg(target_os = "linux")]
fn a_watched_job_keeps_no_file_open_for_each_subtask() {
    let env = env_with(&["parallelism.default=32"]).ui("127.0.0.1:0");
    env.source(Generator::endless(|number| number).rate(3200.0)).for_each(drop);
    let job = env.start("wide").unwrap();
    eventually("it is at work", || job.report().records_read() > 320);
    let targets = std::fs::read_dir("/proc/self/fd").unwrap();
    let targets = targets.filter_map(|entry| std::fs::read_link(entry.ok()?.path()).ok());
    // A few may be in the middle of a reading.
    assert!(targets.filter(|target| target.ends_with("schedstat")).count() < 16);
}

#[test]
fn the_picture_tells_what_clears_each_operators_state() {
    let env = env_with(&[]).ui("127.0.0.1:0");
    let numbers = Generator::endless(|number| number).rate(100.0);
    let windows = env
        .source(numbers)
        .key_by(|number| *number)
        .reduce(|_, newer| newer)
        .key_by(|number| *number)
        .state_ttl(hours(1))
        .reduce(|_, newer| newer)
        .key_by(|number| *number)
        .window(Tumbling::new(hours(1)).processing_time());
    windows.count().for_each(drop);
    let job = env.start("expiry").unwrap();
    let picture = picture_once(&job.url().unwrap(), "records flow", |it| {
        it.operators.iter().any(|operator| operator.total.records_in > 0)
    });
    let keyed = picture.operators.iter().filter(|it| it.total.state.is_some());
    let expiries = Vec::from_iter(keyed.map(|it| (it.traits.time_to_live, it.traits.windowed)));
    assert_eq!(expiries, [(false, false), (true, false), (false, true)]);
}
