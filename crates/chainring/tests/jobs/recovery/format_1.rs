//! A checkpoint of format 1, which every later version must load. See `format-1/README.md`.

use std::path::Path;

use chainring::prelude::*;
use chainring::savepoint::{Entry, Savepoint};

use super::process::{Stage, Words};
use super::{assert_says, copy_files, every_state};
use crate::support::sorted;

const EVENTS: u64 = 120;

fn job(env: Env, words: &Words) -> chainring::Result {
    // File splits and commits hold absolute paths, and this one is right wherever the job runs.
    let here = Path::new("/proc/self/cwd");
    env.set("pipeline.max-parallelism", 4);
    let lines = every_state::lines(&env, here, EVENTS, if words.has("paced") { 80.0 } else { 1e9 });

    // In a run from the start, the input ends long before these timers are due.
    let alarms =
        lines.clone().filter(|line| line.starts_with("time to live") && line.ends_with(",1]"));
    let alarms = alarms.key_by_ref(|line| line).process_with_timers(
        |_, _: &mut ValueState<()>, context| {
            context.set_timer(Timer::Processing(context.processing_time() + 150_000));
            Ok(())
        },
        |_, _, context| {
            let key = context.key();
            context.emit(format!("alarm for {key}"));
            Ok(())
        },
    );
    let files = TextLines::new(here.join("out")).roll_size(2000);
    lines.union(alarms.uid("alarms")).sink(files).uid("sink");
    env.execute("format 1").map(drop)
}

#[test]
fn a_checkpoint_of_format_1_with_every_kind_of_state_restores() {
    let stage = Stage::new(job);
    every_state::write_input(&stage.path("in.jsonl"), EVENTS);
    stage.run("");
    let alarms = (0..5).map(|key| format!("alarm for time to live [\"k{key}\",1]"));
    let expected = sorted(stage.output().into_iter().chain(alarms));

    let fixture = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/jobs/recovery/format-1");
    for plan in ["-p2", "-p1", "-p3 -Dpipeline.operator-chaining.enabled=false"] {
        stage.clear();
        copy_files(&fixture.join("chk-1"), &stage.path("checkpoints/chk-1"));
        copy_files(&fixture.join("out"), &stage.path("out"));
        assert_says(stage.run(plan), &["resuming from checkpoint 1"]);
        stage.assert_output(&expected, plan);
    }

    // One operator's state is edited, and that of all others is copied.
    stage.clear();
    copy_files(&fixture.join("out"), &stage.path("out"));
    let (mut savepoint, mut stored) = (Savepoint::open(fixture.join("chk-1")).unwrap(), Vec::new());
    let raise = |entry: Entry<String, u64>| {
        stored.push((entry.key.clone(), entry.value.unwrap()));
        Some(entry.map(|count| count + 1000))
    };
    savepoint.edit("time to live", raise).unwrap();
    let edited = savepoint.write(stage.path("edited")).unwrap();
    stage.run(&format!("-p2 --from-savepoint={}", edited.display()));
    let raised = |line: &String| {
        let count = line.strip_prefix("time to live ")?;
        let (key, count): (String, u64) = serde_json::from_str(count).unwrap();
        let is_later = stored.iter().any(|(it, stored)| *it == key && count > *stored);
        is_later.then(|| format!("time to live [\"{key}\",{}]", count + 1000))
    };
    assert!(expected.iter().any(|line| raised(line).is_some()));
    let expected = sorted(expected.iter().map(|line| raised(line).unwrap_or_else(|| line.clone())));
    stage.assert_output(&expected, "edited");
}
