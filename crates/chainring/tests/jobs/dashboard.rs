//! The dashboard and the alerts in `ops/`, against a Prometheus that scrapes a job and its standby.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::Instant;
use std::{env, thread};

use chainring::prelude::*;
use regex_lite::Regex;
use serde_json::{Value, json};

use crate::support::eventually;

const OPS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../ops");
const IS_JOB: &str = "CHAINRING_TEST_SCRAPED_JOB";
const JOB_NAME: &str = "shop sales";

#[test]
#[ignore = "needs prometheus on the PATH"]
fn every_query_of_the_dashboard_has_data_and_every_series_of_the_alerts_exists() {
    if env::var_os(IS_JOB).is_some() {
        return run_job().unwrap();
    }
    let folder = tempfile::tempdir().unwrap();
    let folder = folder.path();
    fs::write(folder.join("control"), "the-token-that-steers\n").unwrap();
    fs::write(folder.join("read"), "the-token-that-only-reads\n").unwrap();
    let job = start_job(folder, "job", &[]);
    // Or the standby could be the first to take the directory.
    eventually("the job writes", || folder.join("out").exists());
    let standby = start_job(folder, "standby", &["--standby"]);
    let prometheus = Prometheus::scraping(folder, [&job, &standby]);

    let dashboard: Value = serde_json::from_str(&read_ops("dashboard.json")).unwrap();
    let panels = dashboard["panels"].as_array().unwrap();
    until_no_faults(|| {
        let of_panels = panels.iter().flat_map(|panel| faults_of_panel(&prometheus, panel));
        of_panels.chain(missing_series_of_alerts(&prometheus)).collect()
    });
    let variables = dashboard["templating"]["list"].as_array().unwrap();
    let queried = variables.iter().filter(|variable| variable["type"] == "query");
    let choices: Vec<_> = queried.map(|variable| prometheus.choices_of(variable)).collect();
    assert_eq!(choices, [json!([JOB_NAME])]);

    let shows = |title: &str, expected: &str| {
        let panel = panels.iter().find(|panel| panel["title"] == title).unwrap();
        until_no_faults(|| match &prometheus.query(&panel["targets"][0]["expr"])[..] {
            [only] if shown_as(panel, &only["value"][1]) == expected => vec![],
            other => vec![format!("{title} should show {expected}, and has {other:?}")],
        });
    };
    shows("Job", "Running");
    shows("Standbys", "1");
    drop((standby, job));
    shows("Job", "Down");
}

/// Has what some series depend on: event time, keyed state, a backlog and a sink that commits.
fn run_job() -> Fallible {
    let (env, _) = Env::from_args_with(Ok::<_, String>)?;
    let numbers = Generator::endless(|number| number).rate(1000.0);
    env.source(numbers.event_time(|number| *number as i64, Watermarks::ascending()))
        .map_with(
            |subtask| Ok(subtask.gauge("pendingRecords")),
            |backlog, number: u64| {
                backlog.set(7.0);
                Ok(number)
            },
        )
        .key_by(|number| number % 10)
        .window(Tumbling::new(millis(100)))
        .count()
        .sink(JsonLines::new("out"));
    env.execute(JOB_NAME)?;
    Ok(())
}

/// Starts this test again in a process of its own, since tokens come from the environment.
fn start_job(folder: &Path, name: &str, flags: &[&str]) -> Server {
    let mut command = Command::new(env::current_exe().unwrap());
    command.args([thread::current().name().unwrap(), "--exact", "--ignored", "--nocapture"]);
    for flag in ["--ui=127.0.0.1:0", "--checkpoint-dir=checkpoints"].iter().chain(flags) {
        // The test harness refuses flags that it does not know, except as such a value.
        command.args(["--skip", flag]);
    }
    command.env(IS_JOB, "yes").env_remove("CHAINRING_TOKEN").env_remove("CHAINRING_READ_TOKEN");
    command.env("CHAINRING_TOKEN_FILE", "control").env("CHAINRING_READ_TOKEN_FILE", "read");
    Server::start(command.current_dir(folder), folder.join(format!("{name}.log")))
}

fn read_ops(file: &str) -> String {
    fs::read_to_string(format!("{OPS}/{file}")).unwrap()
}

/// Rates need two scrapes, and some series a first checkpoint.
#[track_caller]
fn until_no_faults(faults: impl Fn() -> Vec<String>) {
    let began = Instant::now();
    loop {
        let faults = faults();
        if faults.is_empty() {
            return;
        }
        assert!(began.elapsed() < seconds(60), "{}", faults.join("\n"));
        thread::sleep(millis(500));
    }
}

fn faults_of_panel(prometheus: &Prometheus, panel: &Value) -> Vec<String> {
    if panel["type"] == "row" {
        return vec![];
    }
    let in_legend = Regex::new(r"\{\{(\w+)\}\}").unwrap();
    let fault_of = |target: &Value| {
        let series = prometheus.query(&target["expr"]);
        let legend = target["legendFormat"].as_str().unwrap_or_default();
        let is_drawn = |one: &Value| {
            let value: f64 = one["value"][1].as_str().unwrap().parse().unwrap();
            let mut labels = in_legend.captures_iter(legend);
            value.is_finite() && labels.all(|label| one["metric"][&label[1]].is_string())
        };
        (series.is_empty() || !series.iter().all(is_drawn))
            .then(|| format!("{}: {target} gives {series:?}", panel["title"]))
    };
    panel["targets"].as_array().unwrap().iter().filter_map(fault_of).collect()
}

/// Those that a rule records count too.
fn missing_series_of_alerts(prometheus: &Prometheus) -> Vec<String> {
    let (rules, name) = (read_ops("alerts.yml"), Regex::new(r"(flink_|chainring:)[\w:]+").unwrap());
    let names: Vec<_> = name.find_iter(&rules).map(|name| name.as_str()).collect();
    assert!(!names.is_empty());
    let missing = names.into_iter().filter(|name| prometheus.query(&json!(name)).is_empty());
    missing.map(|name| format!("an alert names {name}, which does not exist")).collect()
}

/// A value, after the panel's mapping of values to words.
fn shown_as<'a>(panel: &'a Value, value: &'a Value) -> &'a str {
    let value = value.as_str().unwrap();
    let mapping = &panel["fieldConfig"]["defaults"]["mappings"][0]["options"][value];
    mapping["text"].as_str().unwrap_or(value)
}

struct Prometheus(Server);

impl Prometheus {
    fn scraping(folder: &Path, jobs: [&Server; 2]) -> Self {
        // JSON is YAML too.
        let config = json!({
            "global": { "scrape_interval": "1s", "evaluation_interval": "1s" },
            "rule_files": [format!("{OPS}/alerts.yml")],
            "scrape_configs": [{
                "job_name": "chainring",
                "static_configs": [{ "targets": jobs.map(|job| &job.address) }],
                "authorization": { "credentials_file": "read" },
            }],
        });
        fs::write(folder.join("prometheus.yml"), config.to_string()).unwrap();
        let mut command = Command::new("prometheus");
        command.args(["--config.file=prometheus.yml", "--storage.tsdb.path=tsdb"]);
        command.arg("--web.listen-address=127.0.0.1:0").current_dir(folder);
        let server = Server::start(&mut command, folder.join("prometheus.log"));
        eventually("Prometheus is ready", || server.log().contains("Server is ready"));
        Self(server)
    }

    fn get(&self, path: &str, (parameter, value): (&str, &str)) -> Value {
        let agent = ureq::Agent::config_builder().proxy(None).http_status_as_error(false);
        let request = ureq::Agent::from(agent.build())
            .get(format!("http://{}/api/v1/{path}", self.0.address))
            .query(parameter, value);
        let body = request.call().unwrap().into_body().into_reader();
        let mut answer: Value = serde_json::from_reader(body).unwrap();
        assert_eq!(answer["status"], "success", "{value}: {answer}");
        answer["data"].take()
    }

    /// Fills in the variables as Grafana would.
    fn query(&self, query: &Value) -> Vec<Value> {
        let variables = [("$job", JOB_NAME), ("$__rate_interval", "1m"), ("$__range", "3h")];
        let query = query.as_str().unwrap().to_owned();
        let query = variables.iter().fold(query, |query, (name, value)| query.replace(name, value));
        self.get("query", ("query", &query))["result"].as_array().unwrap().clone()
    }

    /// Asks what Grafana asks for `label_values(SERIES, LABEL)`.
    fn choices_of(&self, variable: &Value) -> Value {
        let call = Regex::new(r"^label_values\((.+), (\w+)\)$").unwrap();
        let arguments = call.captures(variable["query"].as_str().unwrap()).unwrap();
        self.get(&format!("label/{}/values", &arguments[2]), ("match[]", &arguments[1]))
    }
}

/// A process that listens on a free port of loopback, and logs which. Dropping it kills it.
struct Server {
    child: Child,
    log: PathBuf,
    address: String,
}

impl Server {
    fn start(command: &mut Command, log: PathBuf) -> Self {
        command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(File::create(&log).unwrap());
        let child = command.spawn().unwrap_or_else(|error| panic!("{command:?}: {error}"));
        let mut server = Self { child, log, address: String::new() };
        let address = Regex::new(r"(127\.0\.0\.1:[1-9]\d*)\D").unwrap();
        eventually("it logs its address", || {
            assert!(server.child.try_wait().unwrap().is_none(), "{}", server.log());
            let log = server.log();
            address.captures(&log).map(|found| server.address = found[1].to_owned()).is_some()
        });
        server
    }

    fn log(&self) -> String {
        fs::read_to_string(&self.log).unwrap()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
