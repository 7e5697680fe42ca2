//! What an unattended job writes to standard error, and the code that it exits with.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use chainring::Permanent;
use chainring::prelude::*;
use serde_json::Value;
use tracing::field::Field;
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};

use super::assert_says;
use super::numbers::Numbers;
use super::process::{Stage, Words, counting};
use crate::support::{env_with, eventually};

const FORGERY: &str = "bad\n2030-01-01T00:00:00.000Z  INFO: forged";
const RESTARTS: &str =
    "-Drestart-strategy.type=fixed-delay -Drestart-strategy.fixed-delay.delay=1ms";

/// Its operator `check` fails at the number 3, as the words say.
fn failing(env: Env, words: &Words) -> chainring::Result {
    static FAILURES: AtomicU32 = AtomicU32::new(0);
    let [panics, is_permanent, recovers] =
        ["panics", "permanent", "recovers"].map(|it| words.has(it));
    let check = move |number: u64| -> Fallible {
        if number != 3 || recovers && FAILURES.fetch_add(1, Relaxed) >= 20 {
            return Ok(());
        }
        tracing::info!(number, "checking");
        assert!(!panics, "{FORGERY}");
        Err(if is_permanent { Permanent::new(FORGERY).into() } else { FORGERY.into() })
    };
    env.source(Numbers::below(8)).try_for_each(check).name("check");
    env.execute("failing").map(drop)
}

/// Without those of the test harness, which come first.
fn own_lines(log: &str) -> Vec<&str> {
    let is_foreign = |line: &&str| line.is_empty() || line.starts_with("running 1 test");
    let lines = log.lines().skip_while(is_foreign);
    lines.map(|line| line.split_once(" ... ").map_or(line, |(_, own)| own)).collect()
}

fn events(log: &str) -> Vec<Value> {
    let parse = |line| serde_json::from_str(line).unwrap_or_else(|_| panic!("{line:?} in {log}"));
    own_lines(log).into_iter().map(parse).collect()
}

#[test]
fn the_exit_code_tells_whether_a_restart_may_help() {
    let stage = Stage::with_exit_codes(failing);
    for (words, code) in [
        ("", 1),
        ("panics", 1),
        ("permanent", 2),
        ("-p0", 2),
        ("--from-savepoint=mistyped", 2),
        ("RUST_LOG=off", 1),
    ] {
        let running = stage.start(&format!("-Drestart-strategy.type=none {words}"));
        let log = running.expect(|status| status.code() == Some(code));
        let reports =
            own_lines(&log).into_iter().filter(|it| it.contains("ERROR") || it.contains("error"));
        assert_eq!(reports.filter(|it| !it.contains("| ")).count(), 1, "{words}: {log}");
    }
}

#[test]
fn no_record_forges_a_line_of_text() {
    let stage = Stage::with_exit_codes(failing);
    let head = regex_lite::Regex::new(r#"^20\S+Z +(INFO|WARN|ERROR) job="failing""#).unwrap();
    for words in ["", "panics"] {
        let log = stage.start(&format!("{RESTARTS} {words}")).expect(|status| !status.success());
        assert!(own_lines(&log).iter().all(|line| head.is_match(line)), "{log}");
        assert_says(
            &log,
            &[
                r#"INFO job="failing" operator="check" subtask=0: checking number=3"#,
                r#"WARN job="failing" operator="check" subtask=0: operator `check`"#,
                r#"ERROR job="failing" operator="check" subtask=0: the job has failed"#,
            ],
        );
    }
}

#[test]
fn json_has_every_restart_once_or_in_a_count() {
    let stage = Stage::with_exit_codes(failing);
    let flags = "-Dchainring.log.format=json -Dchainring.summary=true RUST_LOG=warn,chainring=info \
                 -Drestart-strategy.fixed-delay.attempts=99";
    let events = events(&stage.run(&format!("{RESTARTS} {flags} recovers panics")));
    let says = |event: &Value, phrase| event["message"].as_str().unwrap().contains(phrase);
    let restarts = Vec::from_iter(events.iter().filter(|it| says(it, "restarting in")));
    let counts = restarts.iter().map(|it| it["fields"]["repeats"].as_u64().unwrap_or(1));
    assert_eq!(counts.sum::<u64>(), 20);
    assert!(restarts.len() < 10 && says(restarts[0], FORGERY), "{restarts:?}");
    let about = ["level", "job", "operator", "subtask"].map(|name| restarts[0][name].to_string());
    assert_eq!(about.join(" "), r#""WARN" "failing" "check" 0"#);
    assert!(!events.iter().any(|it| says(it, "checking")), "the filter drops the job's own");
    assert!(events.iter().any(|it| says(it, "the job has finished")));
}

#[test]
fn a_stop_exits_with_0_and_the_next_start_says_what_it_restored() {
    let stage = Stage::with_exit_codes(counting);
    let running = stage.start("endless");
    eventually("there is a checkpoint", || stage.newest_checkpoint() > 0);
    running.signal("TERM");
    let log = running.expect(|status| status.code() == Some(0));
    assert_says(log, &["starts afresh", "asked to stop", "the job has stopped"]);
    assert_says(stage.run(""), &["resuming from", "checkpoints/chk-"]);
}

#[test]
fn a_value_that_panics_while_it_is_logged_only_fails_the_job() {
    let stage = Stage::with_exit_codes(|env, _| {
        let unprintable = std::fmt::from_fn(|_| panic!("no words"));
        env.items([1]).for_each(move |_| tracing::info!("{unprintable}"));
        env.execute("speechless").map(drop)
    });
    let running = stage.start("-Drestart-strategy.type=none");
    assert_says(running.expect(|status| status.code() == Some(1)), &["panicked: no words"]);
}

#[test]
fn permanence_shows_through_a_wrapper_that_hides_the_error() {
    let error = env_with(&["parallelism.default=0"]).execute("wrong").unwrap_err();
    assert!(std::error::Error::source(&error).is_some_and(|source| source.is::<Permanent>()));
}

/// Keeps each event's fields as text.
struct Recording(Arc<Mutex<String>>);

impl<S: tracing::Subscriber> Layer<S> for Recording {
    fn on_event(&self, event: &tracing::Event<'_>, _: Context<'_, S>) {
        let mut log = self.0.lock().unwrap();
        event.record(&mut |field: &Field, value: &dyn std::fmt::Debug| {
            log.push_str(&format!("{field}={value:?} "));
        });
        log.push('\n');
    }
}

#[test]
fn a_programs_own_subscriber_gets_the_story() {
    let (log, dir) = (Arc::<Mutex<String>>::default(), tempfile::tempdir().unwrap());
    let subscriber = tracing_subscriber::registry().with(Recording(log.clone()));
    let env =
        env_with(&["restart-strategy.type=fixed-delay", "restart-strategy.fixed-delay.delay=1ms"]);
    let failures = AtomicU32::new(0);
    let check = move |_| if failures.fetch_add(1, Relaxed) == 0 { Err(FORGERY) } else { Ok(()) };
    env.source(Numbers::pausing_at(4)).try_for_each(check).name("check");
    let job = tracing::subscriber::with_default(subscriber, || env.start("hosted")).unwrap();
    eventually("it has restarted", || job.report().restarts == 1);
    job.replan([("parallelism.default", 2)]).unwrap();
    let savepoint = job.stop_with_savepoint(dir.path()).unwrap();

    let log = log.lock().unwrap();
    let written = format!("savepoint written to {savepoint:?}");
    let replanned = "re-planned to 1 task in 2 subtasks, with -D 'parallelism.default=2'";
    assert_says(&log, &[r#"job="hosted" operator="check" subtask=0"#, replanned, &written]);
    assert!(log.lines().all(|line| line.starts_with("message=")), "{log}");
}
