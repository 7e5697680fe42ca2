//! Jobs in processes of their own. The test binary starts itself again, to run the same test, and
//! there [`Stage::new`] runs the job and exits.

use std::ffi::OsString;
use std::fs::{self, File};
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{self, Child, Command, ExitCode, ExitStatus, Stdio};
use std::{env, panic, thread};

use chainring::prelude::*;
use signal_hook::consts::SIGKILL;
use tempfile::{NamedTempFile, TempDir, tempdir};

use super::bucket::Bucket;
use super::numbers::Numbers;
use super::{count, counts_below, names_in};
use crate::support::{eventually, sorted};

const IS_CHILD: &str = "CHAINRING_TEST_CHILD";

/// A job, and the folder in which it runs. Its checkpoints go to `checkpoints` and its output to
/// `out`.
pub struct Stage {
    folder: TempDir,
    program: Option<(PathBuf, Vec<OsString>)>,
    /// Where its checkpoints go instead.
    bucket: Option<Bucket>,
}

/// The arguments of a child that are not job flags.
pub struct Words(Vec<OsString>);

impl Words {
    pub fn has(&self, word: &str) -> bool {
        self.0.iter().any(|given| given == word)
    }

    /// What follows `start` in a word.
    #[cfg(feature = "parquet")]
    pub fn value(&self, start: &str) -> Option<&str> {
        self.0.iter().find_map(|word| word.to_str()?.strip_prefix(start))
    }
}

impl Stage {
    /// Call it first in a test. In the child, the fail point action `panic` is a `kill -9`.
    pub fn new(main: fn(Env, &Words) -> chainring::Result) -> Self {
        if env::var_os(IS_CHILD).is_none() {
            return Self { folder: tempdir().unwrap(), program: None, bucket: None };
        }
        panic::set_hook(Box::new(|panic| {
            eprintln!("{panic}");
            if panic.to_string().contains("failpoint") {
                kill_this_process();
            }
        }));
        let (env, words) = Env::from_args_with(Ok::<_, String>).unwrap();
        let result = main(env, &Words(words)).inspect_err(|error| eprintln!("Error: {error}"));
        process::exit(result.is_err().into())
    }

    /// For a job whose `main` is as the manual has it, with no panic hook of its own.
    pub fn with_exit_codes(main: fn(Env, &Words) -> chainring::Result) -> Self {
        if env::var_os(IS_CHILD).is_none() {
            return Self::new(main);
        }
        let started = Env::from_args_with(Ok::<_, String>);
        let code = chainring::exit_code(started.and_then(|(env, words)| main(env, &Words(words))));
        process::exit((0..=u8::MAX).find(|it| ExitCode::from(*it) == code).unwrap().into())
    }

    /// For a job that has a binary of its own.
    pub fn of_program(program: PathBuf, arguments: Vec<OsString>) -> Self {
        Self { folder: tempdir().unwrap(), program: Some((program, arguments)), bucket: None }
    }

    /// The same, with its checkpoints on S3. In a word, `S3/` then stands for the bucket's prefix.
    pub fn on_s3(self) -> Self {
        Self { bucket: Some(Bucket::new()), ..self }
    }

    pub fn bucket(&self) -> &Bucket {
        self.bucket.as_ref().unwrap()
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// Each flag is one word, such as `-p2`. A word such as `FAILPOINTS=...` sets that variable.
    pub fn start(&self, words: &str) -> Running {
        const ALWAYS: &str = "--checkpoint-dir=checkpoints -Dexecution.checkpointing.interval=5ms \
                              -Dchainring.summary=false";
        let (program, arguments) = self.program.clone().unwrap_or_else(|| {
            let test = thread::current().name().unwrap().into();
            let flags = ["--exact", "--nocapture", "--include-ignored"].map(OsString::from);
            (env::current_exe().unwrap(), [test].into_iter().chain(flags).collect())
        });
        let mut command = Command::new(program);
        command.args(arguments).env_remove("RUST_LOG");
        self.bucket.iter().for_each(|bucket| bucket.connect(&mut command));
        let on_s3 = self.bucket.as_ref().map(|_| "--checkpoint-dir=S3/checkpoints");
        for word in ALWAYS.split_whitespace().chain(on_s3).chain(words.split_whitespace()) {
            let word = &self.bucket.as_ref().map_or(word.into(), |bucket| bucket.expand(word));
            match word.split_once('=').filter(|_| word.starts_with(char::is_uppercase)) {
                Some((variable, value)) => command.env(variable, value),
                // The test harness refuses flags that it does not know, except as such a value.
                None if self.program.is_none() => command.args(["--skip", word]),
                None => command.arg(word),
            };
        }
        let log = NamedTempFile::new().unwrap();
        let output = || File::options().append(true).open(&log).unwrap();
        command.env(IS_CHILD, "yes").current_dir(&self.folder);
        let child = command.stdin(Stdio::null()).stdout(output()).stderr(output()).spawn().unwrap();
        Running { child, log }
    }

    /// Runs the job to its end, and gives what it has printed.
    #[track_caller]
    pub fn run(&self, words: &str) -> String {
        self.start(words).expect(|status| status.success())
    }

    /// Runs a job that kills itself.
    #[track_caller]
    pub fn crash(&self, words: &str) {
        self.start(words).expect(was_killed);
    }

    pub fn newest_checkpoint(&self) -> u64 {
        if let Some(bucket) = &self.bucket {
            return bucket.newest_checkpoint();
        }
        let names = names_in(self.path("checkpoints"), "chk-");
        names.iter().map(|name| name["chk-".len()..].parse().unwrap()).max().unwrap_or(0)
    }

    /// The committed lines, sorted.
    pub fn output(&self) -> Vec<String> {
        let read = |name: String| fs::read_to_string(self.path("out").join(name)).unwrap();
        let text: String = names_in(self.path("out"), "part-").into_iter().map(read).collect();
        sorted(text.lines().map(str::to_owned))
    }

    pub fn hidden_files(&self) -> Vec<String> {
        names_in(self.path("out"), ".")
    }

    /// Checks that exactly these lines are committed, and that nothing else is left.
    #[track_caller]
    pub fn assert_output(&self, expected: &[String], context: &str) {
        let found = self.output();
        let times = |lines: &[String], line| lines.iter().filter(|it| *it == line).count();
        if found != expected {
            let all = found.iter().chain(expected);
            let counted = all.map(|line| (line, times(&found, line), times(expected, line)));
            let wrong: Vec<_> = counted.filter(|(_, is, should)| is != should).take(10).collect();
            panic!("{context}: (line, times found, times expected): {wrong:#?}");
        }
        assert_eq!(self.hidden_files(), [""; 0], "{context}");
        assert_eq!(names_in(self.path("checkpoints"), ".pending"), [""; 0], "{context}");
    }

    /// Makes the next run a fresh start.
    pub fn clear(&self) {
        fs::remove_dir_all(self.path("out")).unwrap();
        match &self.bucket {
            Some(bucket) => bucket.clear(),
            None => fs::remove_dir_all(self.path("checkpoints")).unwrap(),
        }
    }
}

/// A process. Dropping it kills it.
pub struct Running {
    child: Child,
    log: NamedTempFile,
}

impl Running {
    pub fn has_ended(&mut self) -> bool {
        self.child.try_wait().unwrap().is_some()
    }

    /// Its standard output and error so far.
    pub fn log(&self) -> String {
        fs::read_to_string(&self.log).unwrap()
    }

    /// Waits until it has printed this.
    #[track_caller]
    pub fn says(&self, phrase: &str) {
        eventually(&format!("it says {phrase:?}"), || self.log().contains(phrase));
    }

    pub fn signal(&self, name: &str) {
        let kill = format!("kill -{name} {}", self.child.id());
        assert!(Command::new("sh").args(["-c", &kill]).status().unwrap().success());
    }

    /// Says whether it was still running. If not, it must have succeeded.
    #[track_caller]
    pub fn kill(mut self) -> bool {
        self.child.kill().unwrap();
        let killed = was_killed(self.child.wait().unwrap());
        let log = self.expect(|status| killed || status.success());
        assert!(!log.contains("restarting in") && !log.contains("are lost"), "{log}");
        killed
    }

    /// Waits for its end, and gives what it has printed.
    #[track_caller]
    pub fn expect(mut self, is_right: impl FnOnce(ExitStatus) -> bool) -> String {
        eventually("the process ends", || self.has_ended());
        let status = self.child.wait().unwrap();
        assert!(is_right(status), "{status}:\n{}", self.log());
        self.log()
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

fn was_killed(status: ExitStatus) -> bool {
    status.signal() == Some(SIGKILL)
}

pub fn kill_this_process() {
    signal_hook::low_level::raise(SIGKILL).unwrap();
}

/// Writes each number, and its [`count`], to part files.
pub fn write_counts(numbers: DataStream<u64>, roll_size: u64) {
    let counts = count(numbers.clone()).map(|count| format!("{count:?}"));
    let files = TextLines::new(Path::new("out")).roll_size(roll_size).roll_after(hours(1));
    numbers.map(|n| n.to_string()).union(counts).sink(files);
}

/// What [`write_counts`] writes for the numbers below `end`.
pub fn lines_below(end: u64) -> Vec<String> {
    let counts = counts_below(end).into_iter().map(|count| format!("{count:?}"));
    sorted(counts.chain((0..end).map(|n| n.to_string())))
}

/// How many numbers [`counting`] reads.
pub const NUMBERS: u64 = 120;

/// A job of a few checkpoints, each of which has both whole and unfinished files. With `endless`,
/// it does not get to its last numbers.
pub fn counting(env: Env, words: &Words) -> chainring::Result {
    let numbers = match words {
        _ if words.has("endless") => Numbers::pausing_at(NUMBERS / 2),
        _ if words.has("at-once") => Numbers::below(NUMBERS),
        _ => Numbers::below(NUMBERS).per_checkpoint(20),
    };
    write_counts(env.source(numbers), 70);
    env.execute("counting").map(drop)
}
