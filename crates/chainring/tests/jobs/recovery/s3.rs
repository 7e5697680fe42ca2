//! Whole jobs with their snapshots on S3. `.ci/steps/55-s3` runs these.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use chainring::prelude::*;
use serde_json::{Value, json};

use super::bucket::proxy::Fault;
use super::bucket::server::{KEY_ID, SECRET_KEY};
use super::crashes::assert_survives;
use super::process::{NUMBERS, Running, Stage, counting, lines_below};
use super::signals::under_way;
use super::{assert_says, every_state, names_in};
use crate::support::eventually;

const PAGE: &str = "--ui=127.0.0.1:0";

fn url_of(running: &Running) -> String {
    let log = running.log();
    log.split_once("REST at ").unwrap().1.lines().next().unwrap().trim_end_matches('/').to_owned()
}

fn agent() -> ureq::Agent {
    ureq::Agent::config_builder().proxy(None).http_status_as_error(false).build().into()
}

fn post(running: &Running, route: &str, body: Value) -> String {
    let request = agent().post(format!("{}/chainring/v1/{route}", url_of(running)));
    let answer = request.content_type("application/json").send(body.to_string());
    answer.unwrap().body_mut().read_to_string().unwrap()
}

/// The savepoint's folder, under `parent`.
fn saved(answer: &str, parent: &str) -> String {
    let path = serde_json::from_str::<Value>(answer).unwrap()["path"].take();
    path.as_str().and_then(|path| path.strip_prefix(parent)).expect(answer).to_owned()
}

#[test]
#[ignore = "needs MinIO"]
fn kills_at_random_moments_change_no_output() {
    const EVENTS: u64 = 1000;
    let stage = Stage::new(|env, words| {
        // Faster than on disk, as fewer checkpoints complete between two kills.
        let rate = if words.has("paced") { 3000.0 } else { 1e9 };
        env.set("pipeline.max-parallelism", 12);
        // Enough state for shared files from the start, and more with each checkpoint.
        let at_once = env.source(Generator::new(40, |n| (1000 + n, 20_000))).uid("at once");
        let paced = env.source(Generator::new(EVENTS, |n| (n % 300, 500)).rate(rate)).uid("paced");
        let texts = at_once.union(paced).map(|(key, len)| (key, "x".repeat(len)));
        let texts = texts.key_by(|(key, _)| *key);
        let joined = texts.reduce(|(key, all), (_, more)| (key, all + &more)).uid("joined");
        let lengths = joined.map(|(key, all)| format!("joined {key} {}", all.len()));
        let files = TextLines::new("out").roll_size(4000).roll_after(millis(50));
        let lines = every_state::lines(&env, Path::new(""), EVENTS, rate);
        lines.union(lengths).sink(files).name("write");
        env.execute("every state").map(drop)
    })
    .on_s3();
    every_state::write_input(&stage.path("in.jsonl"), EVENTS);
    let mut random = fastrand::Rng::with_seed(1);
    stage.bucket().proxy.inject(move |_| match random.u8(..4) {
        0 => Fault::passing(random.u64(..)),
        _ => Fault::None,
    });
    assert_survives(&stage, "paced", &["async_map", "timestamps", "map", "write"]);
    let has_read_shared_file =
        stage.bucket().proxy.take_seen().iter().any(|it| it.is("GET", ".state"));
    assert!(has_read_shared_file);
}

#[test]
#[ignore = "needs MinIO"]
fn a_second_process_fences_the_first_which_does_not_restart() {
    let stage = Stage::new(counting).on_s3();
    let first =
        under_way(&stage, "endless -Dexecution.checkpointing.tolerable-failed-checkpoints=1000000");
    assert_says(stage.run("--explain"), &["State from checkpoint"]);
    let explained = stage.newest_checkpoint();
    eventually("the first goes on", || stage.newest_checkpoint() > explained + 1);

    assert_says(stage.run("-p3"), &["resuming from checkpoint", "s3://tests/"]);
    let log = first.expect(|status| status.code() == Some(1));
    assert_says(&log, &["Error: another process has taken over"]);
    assert!(!log.contains("restarting"), "{log}");
    stage.assert_output(&lines_below(NUMBERS), "after the second has finished");
    assert!(!stage.path("checkpoints").exists());
}

#[test]
#[ignore = "needs MinIO"]
fn a_job_moves_from_disk_to_s3_and_back_through_savepoints() {
    let stage = Stage::new(counting).on_s3();
    let (to_s3, to_disk) = ("-Dstate.savepoints.dir=S3/saved/", "-Dstate.savepoints.dir=saved");
    let running = stage.start(&format!("endless {PAGE} --checkpoint-dir=checkpoints {to_s3}"));
    eventually("it checkpoints", || !names_in(stage.path("checkpoints"), "chk-").is_empty());
    for outside in ["../x", "/tmp", "file:/tmp", "s3://other/saved", "S3/saved-2"] {
        let dir = stage.bucket().expand(outside);
        assert_says(
            post(&running, "savepoint", json!({"dir": dir})),
            &["is not a directory under"],
        );
    }
    let parent = stage.bucket().expand("S3/saved/daily/");
    saved(&post(&running, "savepoint", json!({"dir": "daily"})), &parent);
    let on_s3 = saved(&post(&running, "stop", json!({"dir": parent})), &parent);
    running.expect(|status| status.success());
    assert_eq!(stage.bucket().prefix().names("saved/daily/").len(), 2);

    let from_s3 = format!("endless -p2 --from-savepoint=S3/saved/daily/{on_s3} {PAGE} {to_disk}");
    let running = under_way(&stage, &from_s3);
    assert_says(running.log(), &["resuming from stop snapshot", &on_s3]);
    assert!(running.kill());
    // A supervisor repeats the command after the savepoint has been cleared away.
    stage.bucket().prefix().delete(&format!("saved/daily/{on_s3}/snapshot.chainring"));
    let running = under_way(&stage, &from_s3);
    let parent = format!("{}/", stage.path("").canonicalize().unwrap().display());
    let on_disk = saved(&post(&running, "stop", json!({})), &parent);
    running.expect(|status| status.success());

    stage.run(&format!("--checkpoint-dir=elsewhere --from-savepoint={on_disk}"));
    stage.assert_output(&lines_below(NUMBERS), "back on disk");
}

#[test]
#[ignore = "needs MinIO"]
fn a_job_sits_out_an_outage_that_also_fails_its_restart() {
    let stage = Stage::new(|env, _| {
        let numbers = super::numbers::Numbers::below(NUMBERS).per_checkpoint(4);
        super::process::write_counts(env.source(numbers), 70);
        env.execute("counting").map(drop)
    })
    .on_s3();
    let (proxy, mut swaps) = (&stage.bucket().proxy, 0);
    proxy.inject(move |request| {
        swaps += u32::from(request.is_swap());
        match swaps {
            ..10 => Fault::None,
            10 if request.is_swap() => Fault::DropAnswer,
            _ => Fault::slow_down(),
        }
    });
    let running = stage.start(
        "-Dexecution.checkpointing.timeout=2s -Drestart-strategy.exponential-delay.initial-backoff=1ms",
    );
    eventually("a restart fails", || running.log().contains("SlowDown; restarting"));
    proxy.heal();
    assert_says(running.expect(|status| status.success()), &["took longer than 2s"]);
    stage.assert_output(&lines_below(NUMBERS), "after the outage");
}

#[test]
#[ignore = "needs MinIO"]
fn a_cancel_does_not_wait_for_a_server_that_is_silent() {
    let stage = Stage::new(counting).on_s3();
    let running = under_way(&stage, &format!("endless {PAGE}"));
    let hanging = Arc::new(AtomicU64::new(0));
    let count = hanging.clone();
    stage.bucket().proxy.inject(move |request| {
        count.fetch_add(request.is("PUT", "").into(), Relaxed);
        if request.is("PUT", "") { Fault::Hang } else { Fault::None }
    });
    eventually("a request hangs", || hanging.load(Relaxed) > 0);
    post(&running, "cancel", json!({}));
    running.expect(|status| status.success());
    assert_eq!(hanging.load(Relaxed), 1, "it has waited for a retry");

    stage.bucket().proxy.heal();
    stage.run("");
    stage.assert_output(&lines_below(NUMBERS), "after the cancel");
}

#[test]
#[ignore = "needs MinIO"]
fn no_key_reaches_the_log_the_page_or_an_object() {
    let stage = Stage::new(counting).on_s3();
    let tolerant = "-Dexecution.checkpointing.tolerable-failed-checkpoints=1000000";
    let running =
        under_way(&stage, &format!("endless {PAGE} {tolerant} -Dstate.savepoints.dir=S3/saved"));
    stage.bucket().proxy.inject(|request| {
        let echo =
            format!("<Message>{KEY_ID} {SECRET_KEY}</Message><Request>{}</Request>", request.0);
        Fault::Answer(403, format!("<Error><Code>AccessDenied</Code>{echo}</Error>"))
    });
    let mut shown = post(&running, "savepoint", json!({}));
    assert_says(&shown, &["AccessDenied"]);
    let get = |route: &str| {
        let answer = agent().get(format!("{}{route}", url_of(&running))).call();
        answer.unwrap().body_mut().read_to_string().unwrap()
    };
    eventually("the page shows a failure", || {
        get("/chainring/v1/picture").contains("AccessDenied")
    });
    shown.extend(["/chainring/v1/picture", "/chainring/v1/job", "/metrics"].map(get));
    shown += &running.log();
    assert!(running.kill());

    let prefix = stage.bucket().prefix();
    for bytes in prefix.names("").iter().filter_map(|name| prefix.get(name)) {
        shown += &String::from_utf8_lossy(&bytes);
    }
    assert!(shown.contains("CHAINRNG") && !shown.contains(KEY_ID) && !shown.contains(SECRET_KEY));
}
