//! What a supervisor and Prometheus see of a real job through its life.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::thread;

use chainring::prelude::*;
use chainring::{Job, Permanent};
use serde_json::Value;

use crate::support::{env_in, env_with, eventually};

pub fn answer(url: &str, path: &str, token: Option<&str>) -> (u16, String) {
    let agent = ureq::Agent::config_builder().proxy(None).http_status_as_error(false);
    let mut request = agent.build().new_agent().get(format!("{url}{path}"));
    if let Some(token) = token {
        request = request.header("authorization", format!("Bearer {token}"));
    }
    let mut response = request.call().unwrap();
    (response.status().as_u16(), response.body_mut().read_to_string().unwrap())
}

/// Of all series whose name ends so.
pub fn sum(scrape: &str, name: &str) -> f64 {
    sum_of(scrape, name, "")
}

fn sum_of(scrape: &str, name: &str, label: &str) -> f64 {
    let lines = scrape.lines().filter(|it| it.contains(&format!("{name}{{")) && it.contains(label));
    lines.map(|line| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap()).sum()
}

/// The first answer of which the condition holds.
#[track_caller]
fn once(job: &Job, path: &str, condition: impl Fn(u16, &str) -> bool) -> String {
    let mut body = String::new();
    eventually(&format!("{path} is as expected"), || {
        thread::sleep(millis(20));
        let status;
        (status, body) = answer(&job.url().unwrap(), path, None);
        condition(status, &body)
    });
    body
}

fn picture_once(job: &Job, condition: impl Fn(&Value) -> bool) -> Value {
    let parse = |body: &str| serde_json::from_str(body).unwrap();
    parse(&once(job, "/chainring/v1/picture", |_, body| condition(&parse(body))))
}

const IMPATIENT: [&str; 2] =
    ["chainring.health.timeout=2s", "pipeline.operator-chaining.enabled=false"];

#[test]
fn a_deadlocked_job_is_dead_and_its_checkpoints_name_the_operator() {
    let checkpoints = [
        "execution.checkpointing.interval=10ms",
        "execution.checkpointing.timeout=500ms",
        "execution.checkpointing.tolerable-failed-checkpoints=1000",
    ];
    let (env, lock) =
        (env_with(&[&IMPATIENT[..], &checkpoints].concat()), Arc::new(Mutex::new(())));
    let (held, wanted) = (lock.lock().unwrap(), lock.clone());
    let numbers = env.source(Generator::endless(|n| n));
    numbers.map(move |_| drop(wanted.lock())).name("locked").for_each(drop);
    let job = env.ui("127.0.0.1:0").start("deadlocked").unwrap();

    once(&job, "/healthz", |status, _| status == 503);
    let picture = picture_once(&job, |it| it["checkpoints"]["counts"]["failed"].as_u64() > Some(1));
    assert_eq!(picture["job"]["stall"], "no progress for over 2s in `locked` (subtask 0)");
    let rows = picture["checkpoints"]["recent"].as_array().unwrap();
    let failed = Vec::from_iter(rows.iter().filter_map(|row| row["cause"].as_str()));
    assert_eq!(
        failed.len() as u64,
        picture["checkpoints"]["counts"]["failed"].as_u64().unwrap().min(16)
    );
    assert!(failed[0].ends_with("waiting for `locked` (subtask 0)"), "{failed:?}");

    drop(held);
    once(&job, "/readyz", |status, _| status == 200);
}

#[test]
fn a_job_that_opens_slowly_and_is_then_backpressured_is_alive() {
    let (env, may_open) = (env_with(&IMPATIENT), Arc::new(AtomicBool::new(false)));
    let gate = may_open.clone();
    let open = move |subtask: &Subtask| {
        eventually("it may open", || gate.load(Relaxed));
        Ok(subtask.clone())
    };
    let wait_for_server = |subtask: &mut Subtask, n: u64| {
        while !subtask.is_cancelled() {
            thread::sleep(millis(5));
        }
        Ok(n)
    };
    env.source(Generator::endless(|n| n)).map_with(open, wait_for_server).for_each(drop);
    let job = env.ui("127.0.0.1:0").start("waiting").unwrap();

    let stays_alive_until = |uptime_ms| {
        picture_once(&job, |picture| {
            assert_eq!(answer(&job.url().unwrap(), "/healthz", None).0, 200, "{}", picture["job"]);
            picture["uptime_ms"].as_u64().unwrap() > uptime_ms
        })
    };
    let opened_at = stays_alive_until(3500)["uptime_ms"].as_u64().unwrap();
    once(&job, "/readyz", |status, body| (status, body) == (503, "starting\n"));
    may_open.store(true, Relaxed);
    let picture = stays_alive_until(opened_at + 4000);
    assert!(picture["tasks"][0]["total"]["backpressured_ms"].as_u64() > Some(2000));
    once(&job, "/readyz", |status, _| status == 200);
}

#[test]
fn counters_go_on_through_a_restart_and_replans() {
    let dir = tempfile::tempdir().unwrap();
    let env = env_in(dir.path(), &["parallelism.default=3", "restart-strategy.type=fixed-delay"]);
    env.set("restart-strategy.fixed-delay.delay", "1ms");
    let fails = Arc::new(AtomicBool::new(false));
    let told = fails.clone();
    let count = move |seen: &mut chainring::metrics::Counter, n: u64| {
        seen.add(1);
        if told.swap(false, Relaxed) { Err("told to".into()) } else { Ok(n) }
    };
    let numbers = env.source(Generator::endless(|n| n).rate(3000.0)).name("numbers");
    numbers.map_with(|it| Ok(it.counter("seen")), count).name("count").for_each(drop);
    let job = env.ui("127.0.0.1:0").start("counting").unwrap();

    let mut before = [0.0; 3];
    let mut has_risen_by = |event: &str, times: f64| {
        let read = job.report().records_read() as f64;
        let scrape =
            once(&job, "/metrics", |_, it| sum(it, event) == times && sum(it, "job_uptime") > 0.0);
        let records = sum_of(&scrape, "operator_numRecordsOut", "operator_name=\"numbers\"");
        let now = [sum(&scrape, "job_numSourceRecords"), records, sum(&scrape, "user_counter")];
        assert!(now.iter().zip(before).all(|(now, before)| *now >= before), "{before:?} {now:?}");
        assert!(now[0] == now[1] && now[0] <= job.report().records_read() as f64, "{now:?}");
        eventually("it reads on", || job.report().records_read() as f64 > read + 4000.0);
        before = now;
    };
    has_risen_by("job_numRestarts", 0.0);
    has_risen_by("job_numRestarts", 0.0);
    fails.store(true, Relaxed);
    has_risen_by("job_numRestarts", 1.0);
    job.replan([("parallelism.default", "1"), ("pipeline.operator-chaining.enabled", "false")])
        .unwrap();
    has_risen_by("job_numReplans", 1.0);
    assert!(before[0] > 12_000.0, "{before:?}");
}

#[test]
fn output_waits_for_its_commit_and_the_checkpoint_ages() {
    let dir = tempfile::tempdir().unwrap();
    let env = env_in(dir.path().join("checkpoints"), &[]);
    let (input, numbers) = env.channel::<u64>(4);
    let _counts = numbers.key_by(|n| *n).count().collect();
    let job = env.ui("127.0.0.1:0").start("waiting").unwrap();
    input.send(7).unwrap();

    let scrape = once(&job, "/metrics", |_, it| sum(it, "operator_commitDelay") > 1500.0);
    let age = sum(&scrape, "job_lastCheckpointAge");
    assert!(age >= sum(&scrape, "operator_commitDelay"));
    assert_eq!(sum(&scrape, "job_memory_used"), sum(&scrape, "job_usedMemory"));
    if cfg!(target_os = "linux") {
        assert!(sum(&scrape, "job_residentMemory") > 1e6);
        assert!((3.0..sum(&scrape, "job_maxOpenFiles")).contains(&sum(&scrape, "job_openFiles")));
    }
    job.checkpoint().unwrap();
    let scrape = once(&job, "/metrics", |_, it| sum(it, "operator_commitDelay") == 0.0);
    assert!(sum(&scrape, "job_lastCheckpointAge") < sum(&scrape, "job_uptime") - 1000.0);
}

#[test]
fn whoever_waits_for_the_end_learns_how_it_came() {
    let dir = tempfile::tempdir().unwrap();
    let end_after = |act: &dyn Fn(&Job, chainring::Input<bool>)| {
        let env = Env::new().ui("127.0.0.1:0");
        let (input, orders) = env.channel(1);
        orders.try_for_each(|_: bool| Err(Permanent::new("no such table")));
        let job = env.start("ending").unwrap();
        picture_once(&job, |it| it["job"]["state"] == "RUNNING");
        let url = job.url().unwrap();
        let waiting = thread::spawn(move || answer(&url, "/chainring/v1/end", None));
        act(&job, input);
        serde_json::from_str::<Value>(&waiting.join().unwrap().1).unwrap()["job"]["end"].take()
    };
    let failed = end_after(&|_, input| input.send(true).unwrap());
    assert!(failed["outcome"] == "failed" && failed["error"].to_string().contains("no such table"));
    assert_eq!(end_after(&|_, input| drop(input))["outcome"], "finished");
    let stopped = end_after(&|job, _input| drop(job.stop_with_savepoint(dir.path()).unwrap()));
    assert_eq!(stopped["outcome"], "stopped");
    assert!(std::path::Path::new(stopped["savepoint"].as_str().unwrap()).is_dir());
}
