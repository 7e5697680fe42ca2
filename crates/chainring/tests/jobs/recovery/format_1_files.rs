//! File sources as format 1 first stored them. See `format-1-files/README.md`.

use std::fs;
use std::path::{Path, PathBuf};

use chainring::prelude::*;

use super::names_in;
use super::process::{Stage, Words};
use crate::support::{eventually, sorted};

/// Reads `in`, and prints each record after a `>`.
fn job(env: Env, words: &Words) -> chainring::Result {
    // Splits hold absolute paths, and this one is right wherever the job runs.
    let input = |name| Path::new("/proc/self/cwd/in").join(name);
    let rate = if words.has("paced") { 10.0 } else { 1e9 };
    let trips = Csv::<(u32, String, f64)>::new(input("trips.csv")).rate(rate);
    let notes = TextLines::new(input("notes.txt")).split_size(100).rate(rate);
    let notes = if words.has("following") { notes.follow(millis(10)) } else { notes };
    let numbers = JsonLines::<u32>::new(input("numbers.jsonl.gz")).rate(rate);
    let inbox = TextLines::new(input("inbox")).follow(millis(10)).rate(rate);

    let trips = env.source(trips).uid("trips").map(|trip| format!("{trip:?}"));
    let numbers = env.source(numbers).uid("numbers").map(|number| number.to_string());
    let lines = env.source(notes).uid("notes").union(env.source(inbox).uid("inbox"));
    lines.union(trips).union(numbers).for_each(|record| println!("\n>{record}"));

    let job = env.start("format 1 files")?;
    if words.has("paced") {
        eventually("a third is read", || job.report().records_read() >= 40);
        job.stop_with_savepoint("savepoints")?;
    } else {
        eventually("the test has seen enough", || job.has_ended() || Path::new("enough").exists());
        job.cancel();
    }
    job.wait().map(drop)
}

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/jobs/recovery/format-1-files").join(name)
}

fn copy_tree(from: &Path, to: &Path) {
    fs::create_dir_all(to).unwrap();
    for name in names_in(from, "") {
        match from.join(&name) {
            folder if folder.is_dir() => copy_tree(&folder, &to.join(name)),
            file => drop(fs::copy(file, to.join(name)).unwrap()),
        }
    }
}

fn printed(log: &str) -> impl Iterator<Item = String> {
    log.lines().filter_map(|line| line.strip_prefix('>')).map(str::to_owned)
}

fn all_records() -> Vec<String> {
    let numbered = |prefix: &'static str, last| (1..=last).map(move |n| format!("{prefix}{n}"));
    let trips = (1..=30).map(|n| format!("({n}, \"two\\nlines\", {n}.5)"));
    let files = [("line ", 30), ("", 30), ("a", 3), ("b", 20), ("c", 7), ("d", 1)];
    sorted(trips.chain(files.into_iter().flat_map(|(prefix, last)| numbered(prefix, last))))
}

/// Restores the fixture in a folder of its own, and expects the records that it had not printed.
fn assert_goes_on(flags: &str, more_notes: &str) {
    let stage = Stage::new(job);
    copy_tree(&fixture(""), &stage.path(""));
    fs::write(stage.path("in/inbox/d"), "d1\n").unwrap();
    let notes = fs::read_to_string(fixture("in/notes.txt")).unwrap();
    fs::write(stage.path("in/notes.txt"), notes + more_notes).unwrap();
    let expected = sorted(all_records().into_iter().chain(more_notes.lines().map(str::to_owned)));

    let before = fs::read_to_string(fixture("printed.txt")).unwrap();
    let records = |log: String| sorted(printed(&before).chain(printed(&log)));
    let mut running = stage.start(flags);
    eventually("the rest is read", || {
        running.has_ended() || records(running.log()).len() >= expected.len()
    });
    fs::write(stage.path("enough"), "").unwrap();
    assert_eq!(records(running.expect(|status| status.success())), expected, "{flags}");
}

#[test]
fn file_sources_go_on_from_a_checkpoint_and_a_savepoint_of_format_1() {
    assert_goes_on("-p1", "");
    assert_goes_on("-p3 --from-savepoint=savepoint --checkpoint-dir=other", "more\n");
}

#[test]
fn a_backfill_of_format_1_can_be_resumed_with_follow() {
    assert_goes_on("following -p2", "more\n");
}
