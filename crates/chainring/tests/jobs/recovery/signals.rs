//! What a job does when it has the process to itself: signals, flags and notices.

use std::os::unix::process::ExitStatusExt;
use std::{fs, thread};

use chainring::prelude::*;
use signal_hook::consts::SIGINT;

use super::numbers::Numbers;
use super::process::{
    NUMBERS, Running, Stage, Words, counting, kill_this_process, lines_below, write_counts,
};
use super::{assert_says, names_in, start_and_read};
use crate::support::{eventually, sorted};

/// Starts a job, and waits until it has taken some checkpoints.
pub fn under_way(stage: &Stage, words: &str) -> Running {
    let mut running = stage.start(words);
    for _ in 0..3 {
        let before = stage.newest_checkpoint();
        eventually("it checkpoints", || stage.newest_checkpoint() > before || running.has_ended());
    }
    assert!(!running.has_ended(), "{}", running.log());
    running
}

#[test]
fn sigterm_under_backpressure_commits_and_leaves_windows_open() {
    const RECORDS: u64 = 30_000;
    let stage = Stage::new(|env, words| {
        let pause = millis(if words.has("slow") { 5 } else { 0 });
        let numbers = env
            .source(
                Generator::new(RECORDS, |n| n).event_time(|n| *n as i64, Watermarks::ascending()),
            )
            .rebalance()
            .inspect(move |_| thread::sleep(pause));
        let total = numbers.clone().window_all(Tumbling::new(hours(1))).count();
        let total = total.map(|window| format!("total {}", window.value));
        numbers
            .map(|n| n.to_string())
            .union(total)
            .sink(TextLines::new("out").roll_after(hours(1)));
        env.execute("slow").map(drop)
    });
    let running = under_way(&stage, "slow");
    assert_eq!(stage.output(), [""; 0]);
    running.signal("TERM");
    running.expect(|status| status.success());
    let committed = stage.output().len() as u64;
    assert!((1..RECORDS).contains(&committed), "{committed}");
    stage.assert_output(&sorted((0..committed).map(|n| n.to_string())), "after the signal");

    stage.run("-p2");
    let all = (0..RECORDS).map(|n| n.to_string()).chain([format!("total {RECORDS}")]);
    stage.assert_output(&sorted(all), "after the restart");
}

#[test]
fn a_second_signal_exits_at_once() {
    let stage = Stage::new(|env, _| {
        env.source(Numbers::below(u64::MAX).per_checkpoint(4)).for_each(|_| {
            while fs::exists("block").unwrap() {
                fs::write("blocked", "").unwrap();
                thread::sleep(hours(1));
            }
        });
        env.execute("blocked").map(drop)
    });
    let running = under_way(&stage, "");
    fs::write(stage.path("block"), "").unwrap();
    eventually("the function blocks", || stage.path("blocked").exists());
    running.signal("TERM");
    eventually("it says so", || running.log().contains("a second signal exits at once"));
    running.signal("INT");
    running.expect(|status| status.signal() == Some(SIGINT));
}

#[test]
fn a_second_process_is_refused_the_checkpoint_directory() {
    let stage = Stage::new(counting);
    let first = under_way(&stage, "endless");
    let refusal = stage.start("").expect(|status| status.code() == Some(1));
    assert_says(refusal, &["checkpoints\" is in use by a running job"]);

    assert!(first.kill());
    stage.run("");
    stage.assert_output(&lines_below(NUMBERS), "after the first has died");
}

/// With `save`, it takes a checkpoint or none, then a savepoint that has more records, and dies.
fn saving(env: Env, words: &Words) -> chainring::Result {
    if !words.has("save") {
        return counting(env, words);
    }
    env.set("parallelism.default", 2);
    write_counts(env.source(Numbers::pausing_at(20).per_checkpoint(20)), 70);
    let job = start_and_read(env, 20);
    if words.has("checkpoint") {
        job.checkpoint()?;
        eventually("more is read", || job.report().records_read() >= 40);
    }
    fs::rename(job.savepoint("savepoints")?, "saved")?;
    kill_this_process();
    Ok(())
}

const SAVE: &str = "save -Dexecution.checkpointing.interval=1h";

#[test]
fn output_is_exactly_once_after_a_savepoint_and_then_a_kill() {
    let stage = Stage::new(saving);
    for resume in ["", "--from-savepoint=saved"] {
        stage.crash(&format!("{SAVE} checkpoint"));
        stage.run(resume);
        stage.assert_output(&lines_below(NUMBERS), resume);
        stage.clear();
        fs::remove_dir_all(stage.path("saved")).unwrap();
    }
}

#[test]
fn repeating_a_command_that_names_a_savepoint_after_each_kill_repeats_no_output() {
    let stage = Stage::new(saving);
    stage.crash(SAVE);
    assert_eq!(stage.output(), [""; 0], "a savepoint commits nothing");

    let command = "--from-savepoint=saved -p3";
    // The first kill comes before any checkpoint, and the others after some.
    for checkpoints in [0, 2, 2] {
        let kill = format!("FAILPOINTS=checkpoint.complete.rename={checkpoints}*off->panic");
        stage.crash(&format!("{command} {kill}"));
    }
    fs::remove_dir_all(stage.path("saved")).unwrap();
    assert_says(stage.run(command), &["resuming from checkpoint"]);
    stage.assert_output(&lines_below(NUMBERS), "after three kills");
}

#[test]
fn going_back_to_a_checkpoint_whose_file_a_savepoint_has_cut_is_refused() {
    let stage = Stage::new(|env, words| {
        write_counts(env.source(Numbers::below(NUMBERS).per_checkpoint(20)), u64::MAX);
        if !words.has("save") {
            return env.execute("one file").map(drop);
        }
        let job = start_and_read(env, 20);
        fs::rename(job.savepoint("savepoints")?, "saved")?;
        job.checkpoint()?;
        eventually("more is read", || job.report().records_read() >= 40);
        job.checkpoint()?;
        kill_this_process();
        Ok(())
    });
    stage.crash(SAVE);
    stage.crash("--from-savepoint=saved FAILPOINTS=checkpoint.begin.folder=panic");
    let refused = stage.start("").expect(|status| status.code() == Some(1));
    assert_says(refused, &["records would be lost", "a start from an earlier snapshot"]);

    stage.run("--from-savepoint=saved");
    stage.assert_output(&lines_below(NUMBERS), "from the savepoint again");
}

#[test]
fn explain_shows_where_a_savepoints_state_goes_and_changes_nothing() {
    let stage = Stage::new(saving);
    stage.crash(SAVE);
    let hidden = stage.hidden_files();
    let plan = stage.run("--explain --from-savepoint=saved --checkpoint-dir=other -p3");
    assert_says(plan, &["State from savepoint 1", "gets \"count#1\" (7 keys", "from 2 to 3"]);
    assert_eq!((stage.hidden_files(), stage.output().len()), (hidden, 0));
    assert_eq!(names_in(stage.path(""), "other"), [""; 0]);

    let refused = stage.start("--explain --from-savepoint=saved -Dpipeline.max-parallelism=64");
    assert_says(refused.expect(|status| status.code() == Some(1)), &["from 128 to 64"]);
}

#[test]
fn sources_that_cannot_replay_say_so_when_checkpoints_are_on() {
    let stage = Stage::new(|env, _| {
        env.iter(0..3u64).name("counter").for_each(drop);
        env.source(TextLines::stdin()).name("typed").for_each(drop);
        env.items(0..3u64).name("fixed").for_each(drop);
        env.execute("once").map(drop)
    });
    let log = stage.run("");
    assert_says(&log, &["`counter` cannot replay", "`typed` cannot replay"]);
    assert!(!log.contains("`fixed`"), "{log}");
    let without = stage.run("-Dexecution.checkpointing.dir= -Dexecution.checkpointing.interval=");
    assert!(!without.contains("cannot replay"), "{without}");
}
