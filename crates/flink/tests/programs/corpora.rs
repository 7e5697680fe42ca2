//! The jobs of the two conformance corpora, as a program that Flink can run.

#[path = "../../../chainring/tests/corpus/plan_jobs.rs"]
#[expect(dead_code, reason = "the cluster test compares the plans")]
mod plan_jobs;
#[path = "../../../chainring/tests/corpus/time_jobs.rs"]
#[expect(dead_code, reason = "one mode is enough here")]
mod time_jobs;

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use chainring::prelude::*;
use chainring::source::{Discovery, Found, Poll, Source, SourceOutput, SourceReader, SplitId};
use clap::Parser;
use serde::de::DeserializeOwned;
use time_jobs::{Case, Event, MODES, Observer, Step};

#[derive(Parser)]
enum Corpus {
    /// Runs the job of the one case in a file.
    Plan { case: PathBuf },
    /// Plays all cases of a file in one job, and fails unless each gives Flink's answer.
    Time { cases: PathBuf, output: PathBuf },
}

fn main() -> chainring::Result {
    match Env::from_args_with(Corpus::try_parse_from)? {
        (env, Corpus::Plan { case }) => {
            plan_jobs::declare(&env, &read(&case)[0]);
            env.execute("plan").map(drop)
        }
        (env, Corpus::Time { cases, output }) => play(env, &read(&cases), &output),
    }
}

fn play(env: Env, cases: &[Case], output: &Path) -> chainring::Result {
    let folders = |case: &Case| ["out", "left", "right"].map(|it| output.join(&case.id).join(it));
    for case in cases {
        let script = |right| Script { steps: case.script.clone().into(), right };
        let (rows, late) = time_jobs::build(
            &case.job,
            MODES[0],
            env.source(script(false)),
            env.source(script(true)),
        );
        let [out, late_folders @ ..] = folders(case);
        rows.process_with(|_| Ok(Observer)).sink(JsonLines::new(out));
        for (late, folder) in late.into_iter().zip(late_folders) {
            late.map(|late| late.sink(JsonLines::new(folder)));
        }
    }
    env.execute("time")?;

    for case in cases {
        let [out, left, right] = folders(case);
        let late = [committed(&left), committed(&right)];
        assert_eq!(
            time_jobs::outcome(case, MODES[0], committed(&out), late),
            case.expected(),
            "{}",
            case.id
        );
    }
    Ok(())
}

fn read<T: DeserializeOwned>(file: &Path) -> Vec<T> {
    let text = fs::read_to_string(file).unwrap();
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

/// One subtask's part files sort in the order it wrote them.
fn committed<T: DeserializeOwned>(folder: &Path) -> Vec<T> {
    let entries = fs::read_dir(folder).into_iter().flatten();
    let mut parts: Vec<_> = entries.map(|entry| entry.unwrap().path()).collect();
    parts.sort();
    parts.iter().flat_map(|part| read(part)).collect()
}

/// One input's events, and all watermarks.
#[derive(Clone)]
struct Script {
    steps: Arc<[Step]>,
    right: bool,
}

impl Source for Script {
    type Record = Event;
    type Split = usize;
    type Seen = ();
    type Reader = Self;

    fn discover(&self, _: &mut (), found: &mut Discovery<usize>) -> Fallible<Found> {
        found.add(0);
        Ok(Found::All)
    }

    fn reader(&self, _: &Subtask) -> Fallible<Self> {
        Ok(self.clone())
    }
}

impl SourceReader for Script {
    type Record = Event;
    type Split = usize;

    fn poll(
        &mut self,
        _: SplitId,
        next: &mut usize,
        out: &mut SourceOutput<Event>,
    ) -> Fallible<Poll> {
        match self.steps.get(*next) {
            None => return Ok(Poll::Done),
            Some(&Step::Event(ref input, ref key, value, time)) if (input == "r") == self.right => {
                out.emit_at(Event { key: key.clone(), value, time }, time);
            }
            Some(Step::Event(..)) => {}
            Some(Step::Watermark(_, time)) => out.watermark(*time),
        }
        *next += 1;
        Ok(Poll::More)
    }
}
