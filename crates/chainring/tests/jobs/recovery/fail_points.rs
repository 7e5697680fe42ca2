//! Kills and errors at chosen steps of a checkpoint or a commit.

use std::collections::BTreeSet;
use std::sync::Mutex;

use chainring::Env;

use super::numbers::Numbers;
use super::process::{NUMBERS, Stage, Words, counting, lines_below, write_counts};
use super::{assert_says, names_in};

/// Each fail point, and how often to pass it first, so that it comes with earlier output behind it.
fn fail_points() -> impl Iterator<Item = (&'static str, u32)> {
    let all = chainring_checkpoint::FAIL_POINTS.iter().chain(chainring_connectors::FAIL_POINTS);
    all.map(|&point| match point {
        _ if point.starts_with("checkpoint.job") || point.ends_with("sweep") => (point, 1),
        "checkpoint.write" => (point, 100),
        "checkpoint.discard.sync" | "checkpoint.discard.shared" => (point, 0),
        _ if point.starts_with("checkpoint") => (point, 2),
        _ => (point, 5),
    })
}

/// Whether a shared file that an earlier call saw has gone.
fn has_discarded_a_shared_file() -> bool {
    static SEEN: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());
    let mut seen = SEEN.lock().unwrap();
    let present = names_in("checkpoints/shared", "");
    seen.extend(present.iter().cloned());
    seen.len() > present.len()
}

/// With enough keyed state that checkpoints write and discard shared files.
fn counting_with_ballast(env: Env, words: &Words) -> chainring::Result {
    let mut ticks = Numbers::below(NUMBERS).per_checkpoint(20);
    // Shared files go only after a merge, which runs in spare time. So the job waits for that.
    if std::env::var("FAILPOINTS").is_ok_and(|it| it.starts_with("checkpoint.discard")) {
        ticks = ticks.and_until(has_discarded_a_shared_file);
    }
    env.source(ticks)
        .uid("ticks")
        .key_by(|_| ())
        .fold(String::new(), |text, n| *text = format!("{n:04}").repeat(20_000))
        .uid("ballast")
        .for_each(drop);
    counting(env, words)
}

#[test]
fn a_kill_at_any_step_changes_no_output() {
    let stage = Stage::new(counting_with_ballast);
    for (point, passes) in fail_points() {
        stage.crash(&format!("-p2 FAILPOINTS={point}={passes}*off->panic"));
        stage.run("-p3 at-once");
        stage.assert_output(&lines_below(NUMBERS), point);
        stage.clear();
    }
}

#[test]
fn an_error_at_any_step_is_reported_and_changes_no_output() {
    let stage = Stage::new(counting_with_ballast);
    for (point, passes) in fail_points() {
        let log = stage.run(&format!(
            "-p2 -Drestart-strategy.exponential-delay.initial-backoff=1ms \
             FAILPOINTS={point}={passes}*off->1*return"
        ));
        assert_says(log, &[if point.starts_with("checkpoint") { point } else { "os error 5" }]);
        stage.assert_output(&lines_below(NUMBERS), point);
        stage.clear();
    }
}

#[test]
fn output_is_exactly_once_after_crashes_around_the_final_commit_and_in_the_restart() {
    let stage = Stage::new(counting);
    for point in ["before-commit", "before-rename", "after-rename", "after-commit"] {
        let only_the_last = "at-once -Dexecution.checkpointing.interval=1h";
        for parallelism in [2, 1] {
            stage.crash(&format!(
                "{only_the_last} -p{parallelism} FAILPOINTS=file-sink-{point}=panic"
            ));
        }
        for _ in 0..2 {
            assert_says(stage.run("-p3"), &["has already finished", "repeats no output"]);
            stage.assert_output(&lines_below(NUMBERS), point);
        }
        stage.clear();
    }
}

#[test]
fn a_file_stays_open_across_twenty_checkpoints_of_which_one_is_retained() {
    let stage = Stage::new(|env, _| {
        write_counts(env.source(Numbers::below(NUMBERS).per_checkpoint(4)), u64::MAX);
        env.execute("one file").map(drop)
    });
    stage.crash("FAILPOINTS=checkpoint.complete.rename=20*off->panic");
    assert_eq!(names_in(stage.path("checkpoints"), "chk-"), ["chk-20"]);
    assert_eq!((stage.output().len(), stage.hidden_files().len()), (0, 1));

    stage.run("");
    stage.assert_output(&lines_below(NUMBERS), "after the kill");
}

#[test]
fn a_checkpoint_that_only_some_subtasks_have_written_is_ignored() {
    let stage = Stage::new(counting);
    // Each subtask writes a few pieces.
    stage.crash("-p4 FAILPOINTS=checkpoint.write=20*off->panic");
    assert_eq!(names_in(stage.path("checkpoints"), ".pending"), [".pending-chk-1"]);
    assert_eq!((stage.newest_checkpoint(), stage.output().len()), (0, 0));

    assert!(!stage.run("-p4").contains("resuming"));
    stage.assert_output(&lines_below(NUMBERS), "after the kill");
}

#[test]
fn a_full_disk_fails_a_checkpoint_with_its_cause_and_spares_the_one_before() {
    let stage = Stage::new(counting);
    let running = stage.start(
        "-Drestart-strategy.type=none -Dexecution.checkpointing.tolerable-failed-checkpoints=2 \
         FAILPOINTS=checkpoint.complete.flush=2*off->return",
    );
    let log = running.expect(|status| status.code() == Some(1));
    assert_eq!(log.matches("; the job goes on").count(), 2, "{log}");
    assert_says(log, &["Error: the checkpoint failed", "no space left on device"]);
    assert_eq!(names_in(stage.path("checkpoints"), "chk-"), ["chk-2"]);

    assert_says(stage.run(""), &["resuming from checkpoint 2"]);
    stage.assert_output(&lines_below(NUMBERS), "with room again");
}
