//! Jobs whose files come, grow, move and go.

use std::fs::{self, File};
use std::io::Write;
use std::path::Path;

use chainring::prelude::*;
use tempfile::tempdir;

use crate::files::{Copying, at_parallelism, file, lines, times};
use crate::support::eventually;

fn follow(path: impl AsRef<Path>) -> JsonLines<i64> {
    JsonLines::new(path).follow(millis(2))
}

fn append(path: &Path, text: &str) {
    File::options()
        .create(true)
        .append(true)
        .open(path)
        .unwrap()
        .write_all(text.as_bytes())
        .unwrap();
}

/// Resumes the job until it has written `count` more records.
fn resume_for(job: &Copying, parallelism: usize, source: JsonLines<i64>, count: u64) {
    let running = job.start(parallelism, source);
    eventually("all is read", || {
        running.has_ended() || running.report().records_written() >= count
    });
    running.stop().unwrap();
    running.wait().unwrap();
}

#[test]
fn a_log_that_grows_and_is_rotated_gives_each_record_once_and_on_time() {
    for parallelism in [1, 3] {
        let (folder, env) = (tempdir().unwrap(), at_parallelism(parallelism));
        let log = file(&folder, "app.log", "");
        let windows = times(&env, follow(&log)).window_all(Tumbling::new(millis(10)));
        let counts = windows.count().collect();
        let job = env.start("log").unwrap();
        for round in 0..20 {
            let text = lines(round * 100..(round + 1) * 100);
            let (first, second) = text.split_at(text.len() - 2);
            append(&log, first);
            eventually("it is read", || job.report().records_read() >= round * 100 + 99);
            append(&log, second);
            let rotated = log.with_extension(format!("log.{round}"));
            match round % 4 {
                1 => fs::rename(&log, rotated).unwrap(),
                3 => fs::copy(&log, rotated).and_then(|_| fs::write(&log, "")).unwrap(),
                _ => {}
            }
        }
        eventually("all is read", || job.has_ended() || job.report().records_read() >= 2000);
        job.drain().unwrap();
        job.wait().unwrap();
        assert_eq!(Vec::from_iter(counts.map(|window| window.value)), [10; 200]);
    }
}

#[test]
fn files_that_appear_together_give_nothing_late() {
    for parallelism in 1..5 {
        let (folder, env) = (tempdir().unwrap(), at_parallelism(parallelism));
        let windows = times(&env, follow(folder.path())).window_all(Tumbling::new(seconds(1)));
        let counts = windows.count().collect();
        let job = env.start("batches").unwrap();
        for batch in 0..4 {
            fs::create_dir(folder.path().join(".next")).unwrap();
            for (name, second) in [("a", 2), ("b", 0), ("c", 1)] {
                let start = (batch * 3 + second) * 1000;
                file(&folder, format!(".next/{name}"), lines(start..start + 1000));
            }
            fs::rename(folder.path().join(".next"), folder.path().join(batch.to_string())).unwrap();
        }
        eventually("all is read", || job.report().records_read() >= 12_000);
        job.drain().unwrap();
        job.wait().unwrap();
        assert_eq!(Vec::from_iter(counts.map(|window| window.value)), [1000; 12]);
    }
}

#[test]
fn a_drain_takes_a_last_line_that_has_no_end() {
    let (folder, env) = (tempdir().unwrap(), Env::new());
    let log = file(&folder, "log", "1\n");
    let numbers = env.source(follow(&log)).collect();
    let job = env.start("drain").unwrap();
    append(&log, "2\n3");
    eventually("the whole lines are read", || job.report().records_read() >= 2);
    job.drain().unwrap();
    job.wait().unwrap();
    assert_eq!(numbers.into_vec(), [1, 2, 3]);
}

#[test]
fn a_followed_job_goes_on_under_another_mount_point() {
    let (job, old, new) = (Copying(tempdir().unwrap()), tempdir().unwrap(), tempdir().unwrap());
    file(&old, "a", lines(0..5));
    file(&old, "b", lines(5..8));
    resume_for(&job, 1, follow(old.path()), 8);
    file(&new, "a", lines(0..5));
    file(&new, "b", lines(5..10));
    file(&new, "c", lines(10..12));
    resume_for(&job, 2, follow(new.path()), 4);
    assert_eq!(job.committed(), (Vec::from_iter(0..12), 0));
}

#[test]
fn a_job_that_is_stopped_in_a_backfill_follows_when_it_is_resumed_so() {
    let (job, inbox) = (Copying(tempdir().unwrap()), tempdir().unwrap());
    let first = file(&inbox, "a", lines(0..5));
    file(&inbox, "b", lines(5..8));
    job.begin(JsonLines::new(inbox.path()));
    append(&first, "8\n");
    let running = job.start(2, follow(inbox.path()));
    eventually("the backlog is read", || running.report().records_written() >= 8);
    file(&inbox, "c", "9\n");
    eventually("it follows", || running.has_ended() || running.report().records_written() >= 9);
    running.stop().unwrap();
    running.wait().unwrap();
    assert_eq!(job.committed(), (Vec::from_iter(0..10), 0));
}

#[test]
fn a_job_that_skips_bad_input_gets_past_a_file_that_has_gone_and_one_that_is_damaged() {
    let (job, inbox) = (Copying(tempdir().unwrap()), tempdir().unwrap());
    file(&inbox, "a", lines(0..3));
    let queued = file(&inbox, "b", lines(10..20));
    file(&inbox, "c", b"\x1f\x8b and no more gzip");
    file(&inbox, "d", lines(3..5));
    job.begin(JsonLines::new(inbox.path()));
    fs::remove_file(queued).unwrap();
    let message = job.start(1, JsonLines::new(inbox.path())).wait().unwrap_err().to_string();
    assert!(
        message.contains("30 of its 30 bytes are lost") && message.contains("skip_errors"),
        "{message}"
    );

    let env = job.env(2);
    let numbers = env.source(JsonLines::<i64>::new(inbox.path())).skip_errors();
    numbers.sink(JsonLines::new(job.0.path().join("out")));
    let report = env.execute("copy").unwrap();
    assert_eq!(job.committed(), (Vec::from_iter(0..5), 0));
    assert_eq!(report.operator("read-json").unwrap().bad_records, 2);
}
