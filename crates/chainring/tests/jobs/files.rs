//! Jobs that read and write files.

use std::fmt::Display;
use std::fs;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{self, Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use chainring::prelude::*;
use chainring::source::Source;
use chainring::{Job, Outcome, Report};
use tempfile::{TempDir, tempdir};

use crate::support::{env_with, eventually, sorted};

const DAY: i64 = 86_400_000;

pub fn lines(records: impl IntoIterator<Item: Display>) -> String {
    records.into_iter().map(|record| format!("{record}\n")).collect()
}

pub fn file(folder: &TempDir, name: impl Display, contents: impl AsRef<[u8]>) -> PathBuf {
    let path = folder.path().join(name.to_string());
    fs::write(&path, contents).unwrap();
    path
}

pub fn at_parallelism(subtasks: usize) -> Env {
    env_with(&[&format!("parallelism.default={subtasks}")])
}

/// The numbers in a sink's committed files, in order of size, and how many files are hidden.
fn committed(directory: &Path) -> (Vec<i64>, usize) {
    let hidden = |path: &PathBuf| path.file_name().unwrap().to_string_lossy().starts_with('.');
    let paths = fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().path());
    let (hidden, visible): (Vec<_>, Vec<_>) = paths.partition(hidden);
    let text: String = visible.iter().map(|path| fs::read_to_string(path).unwrap()).collect();
    (sorted(text.lines().map(|line| line.parse().unwrap())), hidden.len())
}

/// Each record is its own event time, and none may be out of order.
pub fn times(env: &Env, source: impl Source<Record = i64>) -> DataStream<i64> {
    env.source(source.event_time(|time| *time, Watermarks::ascending()))
}

/// Runs the job, checks that nothing was late, and gives the count of each window.
#[track_caller]
fn count_on_time(env: Env, times: DataStream<i64>, window: i64) -> Vec<u64> {
    let windows = Tumbling::new(millis(window as u64));
    let counts = times.window_all(windows).count().name("count").collect();
    let report = env.execute("count").unwrap();
    assert_eq!(report.operator("count").unwrap().late_records, 0);
    counts.map(|window| window.value).collect()
}

#[test]
fn sorted_files_of_one_period_give_nothing_late() {
    let folder = tempdir().unwrap();
    for first in 0..3 {
        file(&folder, first, lines((first..9000).step_by(3)));
    }
    let env = at_parallelism(1);
    let times = times(&env, JsonLines::new(folder.path()));
    assert_eq!(count_on_time(env, times, 10), [10; 900]);
}

#[test]
fn bad_lines_are_counted_and_can_be_kept() {
    let folder = tempdir().unwrap();
    let path = file(&folder, "in.jsonl", b"[1]\n[2\n[3]\n\"\xff\"\n[4]\n004\n[5]\n[6");
    let start = |parallelism| {
        let env = at_parallelism(parallelism);
        let records = env.source(JsonLines::<[u8; 1]>::new(&path).split_size(8)).name("read");
        (env, records)
    };
    for (parallelism, keeps) in [(1, false), (1, true), (3, false), (3, true)] {
        let (env, records) = start(parallelism);
        let bad = keeps.then(|| records.errors().collect());
        let good = if keeps { records } else { records.skip_errors() }.collect();
        let report = env.execute("tolerant").unwrap();
        assert_eq!(sorted(good), [[1], [3], [4], [5]]);
        assert_eq!(report.operator("read").unwrap().bad_records, 4);
        if let Some(bad) = bad {
            let expected = [(2, "[2"), (4, "\"\u{fffd}\""), (6, "004"), (8, "[6")];
            assert_eq!(
                sorted(bad.map(|bad| (bad.origin.unwrap(), bad.record))),
                expected.map(|(line, text)| (format!("{}:{line}", path.display()), text.into()))
            );
        }
    }

    let (env, records) = start(1);
    records.for_each(drop);
    let message = env.execute("strict").unwrap_err().to_string();
    assert!(message.contains("in.jsonl:2: "), "{message}");
}

#[test]
fn awkward_csv_gives_the_same_rows_at_any_parallelism() {
    let folder = tempdir().unwrap();
    let rows: Vec<_> = (0..9000).map(|id| (id, format!("a \"{id}\"\r\n{id},b\nc"))).collect();
    for (name, rows) in rows.chunks(3000).enumerate() {
        let quoted =
            |(id, text): &(u32, String)| format!("\r\n{id},\"{}\"", text.replace('"', "\"\""));
        let body: String = rows.iter().map(quoted).collect();
        file(&folder, name, format!("\u{feff}\"id\",text{body}"));
    }
    for parallelism in 1..=8 {
        let env = at_parallelism(parallelism);
        let source = Csv::<(u32, String)>::new(folder.path()).select(["id", "text"]);
        let found = env.source(source).collect();
        env.execute("rows").unwrap();
        assert!(sorted(found) == rows, "at parallelism {parallelism}");
    }
}

/// It runs itself again as the job, which needs a standard output of its own.
#[test]
fn output_piped_into_head_ends_the_job_quietly() {
    const IS_JOB: &str = "CHAINRING_TEST_ENDLESS_OUTPUT";
    if std::env::var_os(IS_JOB).is_some() {
        let (env, ()) = Env::from_args_with(|_| Ok::<(), String>(())).unwrap();
        env.parallelism(2).source(Generator::endless(|number| number)).print();
        assert_eq!(env.execute("endless").unwrap().outcome, Some(Outcome::OutputClosed));
        // The test harness would fail to print its verdict.
        process::exit(0);
    }

    let mut job = Command::new(std::env::current_exe().unwrap())
        .args(["output_piped_into_head", "--nocapture"])
        .env(IS_JOB, "1")
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    let lines = BufReader::new(job.stdout.take().unwrap()).lines().map(Result::unwrap);
    assert_eq!(lines.filter(|line| line.parse::<u64>().is_ok()).take(10).count(), 10);
    let ended = job.wait_with_output().unwrap();
    assert_eq!(String::from_utf8_lossy(&ended.stderr), "");
    assert!(ended.status.success());
}

#[test]
fn daily_files_named_out_of_order_are_read_by_time_with_few_open() {
    let folder = tempdir().unwrap();
    let mut days: Vec<i64> = (0..2000).collect();
    fastrand::Rng::with_seed(15).shuffle(&mut days);
    for (name, day) in days.into_iter().enumerate() {
        file(&folder, name, lines((0..5).map(|step| day * DAY + step)));
    }
    for parallelism in [1, 3] {
        let (env, path) = (at_parallelism(parallelism), folder.path().to_owned());
        let times = times(&env, JsonLines::new(&path)).inspect(move |time| {
            if cfg!(target_os = "linux") && time % (100 * DAY) < 2 {
                assert!(open_files(&path) <= 32 + parallelism);
            }
        });
        // A file's first record is read early, to learn where the file stands.
        let others = times.clone().filter(|time| time % DAY > 0).collect();
        assert_eq!(count_on_time(env, times, DAY), [5; 2000]);
        // So no window holds more than that until its day has come.
        assert!(parallelism > 1 || others.is_sorted());
    }
}

fn open_files(folder: &Path) -> usize {
    let descriptors = fs::read_dir("/proc/self/fd").unwrap().flatten();
    let targets = descriptors.filter_map(|descriptor| descriptor.path().read_link().ok());
    targets.filter(|target| target.starts_with(folder)).count()
}

#[test]
fn a_file_far_ahead_waits_for_the_subtask_behind() {
    let folder = tempdir().unwrap();
    file(&folder, "ahead", lines(DAY..DAY + 700_000));
    file(&folder, "behind", lines(0..300_000));
    let (env, ahead) = (at_parallelism(2), Arc::new(AtomicUsize::new(0)));
    let watch = move |time: &i64| match time {
        DAY.. => _ = ahead.fetch_add(1, Relaxed),
        100 => eventually("the other file has a lead", || ahead.load(Relaxed) > 500_000),
        290_000 => assert!(ahead.load(Relaxed) < 550_000),
        _ => {}
    };
    let times = times(&env, JsonLines::new(folder.path())).inspect(watch);
    assert_eq!(count_on_time(env, times, DAY), [300_000, 700_000]);
}

#[test]
fn a_rate_keeps_files_in_order() {
    let folder = tempdir().unwrap();
    for name in 0..5 {
        file(&folder, name, lines(name * 100..(name + 1) * 100));
    }
    let env = Env::new();
    let numbers = env.source(JsonLines::<i64>::new(folder.path()).rate(5000.0)).collect();
    env.execute("paced").unwrap();
    assert_eq!(numbers.into_vec(), Vec::from_iter(0..500));
}

/// A job that copies numbers to `out`, with its checkpoints in `state`.
pub struct Copying(pub TempDir);

impl Copying {
    pub fn env(&self, parallelism: usize) -> Env {
        let env = at_parallelism(parallelism);
        env.set("execution.checkpointing.dir", self.0.path().join("state").display());
        env.set("execution.checkpointing.interval", "1h");
        env
    }

    pub fn start(&self, parallelism: usize, source: JsonLines<i64>) -> Job {
        let env = self.env(parallelism);
        env.source(source).sink(JsonLines::new(self.0.path().join("out")));
        env.start("copy").unwrap()
    }

    /// Stops it after the first record, as the second is not due for hours.
    pub fn begin(&self, source: JsonLines<i64>) {
        let job = self.start(1, source.rate(1e-4));
        eventually("a record is written", || job.report().records_written() == 1);
        job.stop().unwrap();
        job.wait().unwrap();
    }

    fn resume(&self, source: JsonLines<i64>) -> chainring::Result<Report> {
        self.start(2, source).wait()
    }

    pub fn committed(&self) -> (Vec<i64>, usize) {
        committed(&self.0.path().join("out"))
    }
}

#[test]
fn ten_rows_are_committed_at_the_end_whatever_the_interval() {
    let job = Copying(tempdir().unwrap());
    let input = file(&job.0, "in.jsonl", lines(0..10));
    job.start(3, JsonLines::new(&input)).wait().unwrap();
    assert_eq!(job.committed(), (Vec::from_iter(0..10), 0));

    let (env, out) = (at_parallelism(3), tempdir().unwrap());
    env.source(JsonLines::<i64>::new(&input)).rebalance().sink(JsonLines::new(out.path()));
    env.execute("no checkpoints").unwrap();
    assert_eq!(committed(out.path()), (Vec::from_iter(0..10), 0));
}

#[test]
fn a_shorter_or_another_input_is_refused_by_name() {
    let job = Copying(tempdir().unwrap());
    let input = file(&job.0, "in.jsonl", lines(0..10));
    job.begin(JsonLines::new(&input));
    let assert_refused = |path: &Path, cause| {
        let message = job.resume(JsonLines::new(path)).unwrap_err().to_string();
        assert!(message.contains("in.jsonl") && message.contains(cause), "{message}");
        assert_eq!(job.committed(), (vec![0], 0));
    };
    assert_refused(&file(&job.0, "other.jsonl", lines(0..10)), "not among its inputs");
    assert_refused(&file(&job.0, "in.jsonl", lines(0..9)), "had 20 bytes and now has 18");
    assert_refused(&file(&job.0, "in.jsonl", lines(1..20)), "other contents");

    job.resume(JsonLines::new(file(&job.0, "in.jsonl", lines(0..12)))).unwrap();
    assert_eq!(job.committed(), (Vec::from_iter(0..12), 0));
}

#[test]
fn a_job_does_not_restart_for_input_that_will_never_do() {
    let folder = tempdir().unwrap();
    for (contents, cause) in [
        (&b"date\n2019-03-04\n"[..], "there is no column"),
        (b"at\n03/04/2019\n", "is ambiguous"),
        (b"\x1f\x8b and no more gzip", "cannot read"),
    ] {
        let env = env_with(&["restart-strategy.type=fixed-delay"]);
        let source = Csv::<(Timestamp,)>::new(file(&folder, "in.csv", contents));
        env.source(source.select(["at"])).for_each(drop);
        let job = env.start("hopeless").unwrap();
        let control = job.control();
        let message = job.wait().unwrap_err().to_string();
        assert!(message.contains(cause), "{message}");
        assert_eq!(control.report().restarts, 0, "{cause}");
    }
}

#[test]
fn a_followed_directory_gives_each_file_once_across_a_restart() {
    let (job, inbox) = (Copying(tempdir().unwrap()), tempdir().unwrap());
    let deliver = |number: i64| {
        let hidden = file(&inbox, ".next", lines([number]));
        fs::rename(hidden, inbox.path().join(number.to_string())).unwrap();
    };
    for (parallelism, first) in [(1, 0), (3, 2)] {
        deliver(first);
        let running = job.start(parallelism, JsonLines::new(inbox.path()).follow(millis(5)));
        eventually("a file is read", || running.report().records_written() >= 1);
        deliver(first + 1);
        eventually("a new file is read", || running.report().records_written() >= 2);
        running.stop().unwrap();
        running.wait().unwrap();
    }
    assert_eq!(job.committed(), (vec![0, 1, 2, 3], 0));
}
