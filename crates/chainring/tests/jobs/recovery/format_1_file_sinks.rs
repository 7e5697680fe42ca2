//! The CSV and JSON Lines sinks' state in format 1. See `format-1-file-sinks/README.md`.

use std::fs;
use std::path::Path;

use chainring::prelude::*;
use serde::{Deserialize, Serialize};

use super::process::{Stage, Words};
use super::{assert_says, names_in};
use crate::support::sorted;

#[derive(Clone, Serialize, Deserialize)]
struct Reading {
    minute: i64,
}

fn job(env: Env, words: &Words) -> chainring::Result {
    // Commits hold absolute paths, and this one is right wherever the job runs.
    let out = Path::new("/proc/self/cwd/out");
    env.set("pipeline.max-parallelism", 4);
    let readings = Generator::new(18, |n| Reading { minute: 10 * n as i64 })
        .rate(if words.has("paced") { 4.0 } else { 1e9 })
        .event_time(|reading| reading.minute * 60_000, Watermarks::bounded(minutes(0)));
    let readings = env.source(readings).uid("readings");
    let csv = Csv::new(out).folders_by_time("csv/%H").roll_size(22);
    readings.clone().sink(csv).uid("csv");
    readings.sink(JsonLines::new(out).folders_by_time("json/%H").roll_size(65)).uid("json");
    env.execute("file sinks").map(drop)
}

#[test]
fn parts_of_format_1_are_committed_into_their_folders() {
    let stage = Stage::new(job);
    let fixture =
        Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/jobs/recovery/format-1-file-sinks");
    for (from, to) in [("chk-1", "checkpoints/chk-1"), ("out", "out")] {
        fs::create_dir_all(stage.path(to)).unwrap();
        for name in names_in(fixture.join(from), "") {
            fs::copy(fixture.join(from).join(&name), stage.path(to).join(name)).unwrap();
        }
    }
    assert_says(stage.run(""), &["resuming from checkpoint 1"]);

    let lines_in = |folder: String| {
        let folder = stage.path("out").join(folder);
        let read = |name| fs::read_to_string(folder.join(name)).unwrap();
        let text: String = names_in(&folder, "").into_iter().map(read).collect();
        sorted(text.lines().filter(|&line| line != "minute").map(str::to_owned))
    };
    for hour in 0..3 {
        let minutes = (60 * hour..60 * (hour + 1)).step_by(10);
        let json = minutes.clone().map(|minute| format!(r#"{{"minute":{minute}}}"#));
        assert_eq!(lines_in(format!("csv/0{hour}")), sorted(minutes.map(|it| it.to_string())));
        assert_eq!(lines_in(format!("json/0{hour}")), sorted(json));
    }
    assert_eq!(stage.hidden_files(), [""; 0]);
}
