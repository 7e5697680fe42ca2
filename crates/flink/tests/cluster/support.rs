//! Programs, the cluster's REST API, and the processes of its TaskManagers.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Output, Stdio};
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use serde_json::{Value, json};
use tempfile::TempDir;

const TAXIS: &str =
    concat!(env!("CARGO_MANIFEST_DIR"), "/../../../shared/data/nyc-taxi-2019-03.csv");

/// Without end, so that only the job can end a loop.
pub const RESTARTS: &str =
    "-Drestart-strategy=fixed-delay -Drestart-strategy.fixed-delay.attempts=1000";

pub fn variable(name: &str) -> String {
    env::var(name).unwrap_or_else(|_| panic!("{name} is not set; see .ci/flink-cluster"))
}

/// A program that `cargo test --workspace` has built, by its path in the profile's folder.
pub fn built(name: &str) -> PathBuf {
    let path = env::current_exe().unwrap().ancestors().nth(2).unwrap().join(name);
    assert!(path.exists(), "{path:?} is missing; run cargo test --workspace --no-run");
    path
}

/// The working directory of a test's programs, so that their paths can be relative.
pub struct WorkDir(TempDir);

impl WorkDir {
    pub fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// Takes a command line whose first word is an example.
    pub fn command(&self, line: &str) -> Command {
        let mut words = line.split(' ');
        let mut command = Command::new(built(&format!("examples/{}", words.next().unwrap())));
        command.args(words).current_dir(&self.0).env("RUST_BACKTRACE", "0");
        command
    }

    /// The start of a command line for `rollup`, on a file in which many records come late.
    pub fn rollup(&self) -> &'static str {
        fs::copy(TAXIS, self.path("taxis.csv")).unwrap();
        "rollup taxis.csv --time pickup --key pickup_borough --sum total --window 1h --slide 20m"
    }

    /// Runs it embedded, and gives its standard error.
    pub fn run(&self, line: &str) -> String {
        text(succeed(&mut self.command(line)).stderr)
    }

    pub fn on_flink(&self, line: &str) -> Command {
        self.command(&format!("{line} --flink {}", variable("FLINK_URL")))
    }

    pub fn run_on_flink(&self, line: &str) -> String {
        text(succeed(&mut self.on_flink(line)).stderr)
    }

    /// Submits it with frequent checkpoints.
    pub fn submit(&self, line: &str) -> Job {
        let flags = "--checkpoint-dir checkpoints -Dexecution.checkpointing.interval=1s";
        self.detach(&format!("{line} {flags}"))
    }

    pub fn detach(&self, line: &str) -> Job {
        let output = text(succeed(&mut self.on_flink(&format!("{line} --flink-detach"))).stdout);
        Job(output.lines().last().unwrap().to_owned())
    }

    /// Makes or removes a file that the trial `fragile` looks for.
    pub fn switch(&self, trouble: &str, on: bool) {
        let path = self.path(trouble);
        if on { fs::write(path, "") } else { fs::remove_file(path) }.unwrap();
    }

    /// The committed lines in a directory, sorted.
    pub fn lines(&self, directory: &str) -> Vec<String> {
        let parts = names_in(self.path(directory)).into_iter().filter(|it| !it.starts_with('.'));
        let text: String = parts
            .map(|part| fs::read_to_string(self.path(directory).join(part)).unwrap())
            .collect();
        let mut lines: Vec<_> = text.lines().map(str::to_owned).collect();
        lines.sort();
        lines
    }

    /// Checks that `out` has each number once, from 0 on.
    #[track_caller]
    pub fn assert_counts_up(&self) {
        let mut numbers: Vec<u64> = self.lines("out").iter().flat_map(|it| it.parse()).collect();
        numbers.sort_unstable();
        assert_eq!(numbers, Vec::from_iter(0..numbers.len().max(1) as u64));
    }

    /// Compares the directory `out` with `expected`, and finds nothing uncommitted in it.
    #[track_caller]
    pub fn assert_same_output(&self) {
        let (lines, expected) = (self.lines("out"), self.lines("expected"));
        let difference = lines.iter().zip(&expected).find(|(ours, theirs)| ours != theirs);
        assert_eq!((lines.len(), difference), (expected.len(), None));
        assert!(!expected.is_empty());
        assert_eq!(names_in(self.path("out")).iter().find(|name| name.starts_with('.')), None);
    }
}

pub fn text(bytes: Vec<u8>) -> String {
    String::from_utf8(bytes).unwrap()
}

#[track_caller]
pub fn succeed(command: &mut Command) -> Output {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{command:?}: {}", text(output.stderr));
    output
}

/// Checks that the program fails with a message that has all of these in it.
#[track_caller]
pub fn assert_fails(command: &mut Command, causes: &[&str]) {
    let output = command.output().unwrap();
    let message = text(output.stderr);
    assert_eq!(output.status.code(), Some(1), "{message}");
    assert!(causes.iter().all(|cause| message.contains(cause)), "{causes:?}: {message}");
}

pub fn names_in(directory: impl AsRef<Path>) -> Vec<String> {
    let entries = fs::read_dir(directory).into_iter().flatten().flatten();
    entries.map(|entry| entry.file_name().into_string().unwrap()).collect()
}

#[track_caller]
pub fn eventually<T>(what: &str, mut attempt: impl FnMut() -> Option<T>) -> T {
    let started = Instant::now();
    loop {
        if let Some(found) = attempt() {
            return found;
        }
        assert!(started.elapsed() < Duration::from_secs(300), "gave up waiting for {what}");
        thread::sleep(Duration::from_millis(250));
    }
}

pub fn rest(route: &str, options: &[&str]) -> Value {
    let url = format!("{}{route}", variable("FLINK_URL"));
    let answer = succeed(Command::new("curl").args(["-sS", "--noproxy", "*", &url]).args(options));
    serde_json::from_slice(&answer.stdout).unwrap()
}

/// A job on the cluster. It is cancelled when this is dropped.
pub struct Job(pub String);

impl Job {
    pub fn get(&self, route: &str) -> Value {
        rest(&format!("/jobs/{}{route}", self.0), &[])
    }

    pub fn failures(&self) -> Vec<String> {
        let history = self.get("/exceptions")["exceptionHistory"]["entries"].take();
        history.as_array().into_iter().flatten().map(|it| it["stacktrace"].to_string()).collect()
    }

    #[track_caller]
    pub fn until<T>(&self, what: &str, mut attempt: impl FnMut() -> Option<T>) -> T {
        eventually(what, || {
            assert_ne!(self.get("/status")["status"], "FAILED", "{:?}", self.failures());
            attempt()
        })
    }

    #[track_caller]
    pub fn reach(&self, state: &str) {
        self.until(state, || (self.get("/status")["status"] == state).then_some(()));
    }

    /// Waits for this many failures with a cause, which the job must survive.
    #[track_caller]
    pub fn survive(&self, count: usize, cause: &str) {
        let seen = || self.failures().iter().filter(|it| it.contains(cause)).count();
        self.until(cause, || (seen() >= count).then_some(()));
    }

    /// Waits until it has failed for good, and gives its failures.
    #[track_caller]
    pub fn fail(&self) -> Vec<String> {
        eventually("the job to fail", || {
            // `/status` can be ahead of the cache that these two come from.
            let (details, failures) = (self.get(""), self.failures());
            assert!(failures.len() < 12, "it loops: {}", failures[0]);
            (details["state"] == "FAILED").then_some(failures)
        })
    }

    /// Waits for a checkpoint that begins after this call.
    pub fn checkpoint(&self) {
        let count = |of: &str| self.get("/checkpoints")["counts"][of].as_u64();
        let before = self.until("statistics", || count("completed"));
        self.until("a checkpoint", || count("completed").filter(|now| *now >= before + 2));
    }

    /// Waits until so many subtasks have finished. One that has nothing to read closes after its
    /// first checkpoint, and Flink declines a stop that arrives meanwhile.
    #[track_caller]
    pub fn await_finished_subtasks(&self, count: u64) {
        self.until("subtasks to finish", || {
            let vertices = self.get("")["vertices"].take();
            let finished = vertices.as_array()?.iter().map(|it| it["tasks"]["FINISHED"].as_u64());
            finished.sum::<Option<u64>>().filter(|finished| *finished == count)
        });
    }

    /// Waits for what comes of a request that Flink has accepted. `kind` is the route of its status.
    #[track_caller]
    pub fn outcome(&self, kind: &str, accepted: &Value) -> Value {
        let route = format!("/{kind}/{}", accepted["request-id"].as_str().unwrap());
        self.until(kind, || Some(self.get(&route)["operation"].take()).filter(Value::is_object))
    }

    /// Takes a savepoint, and gives its path.
    #[track_caller]
    pub fn savepoint(&self, dir: &WorkDir) -> String {
        let request =
            json!({"target-directory": format!("file://{}", dir.path("savepoints").display())});
        let asked = rest(&format!("/jobs/{}/savepoints", self.0), &["-d", &request.to_string()]);
        let done = self.outcome("savepoints", &asked);
        done["location"].as_str().unwrap_or_else(|| panic!("no savepoint: {done}")).to_owned()
    }

    /// Stops it with a savepoint, and gives the path of that.
    #[track_caller]
    pub fn stop(self, dir: &WorkDir) -> String {
        let request =
            json!({"targetDirectory": format!("file://{}", dir.path("savepoints").display())});
        let asked = rest(&format!("/jobs/{}/stop", self.0), &["-d", &request.to_string()]);
        let done = self.outcome("savepoints", &asked);
        let Some(location) = done["location"].as_str() else { panic!("the stop failed: {done}") };
        self.reach("FINISHED");
        location.to_owned()
    }
}

impl Drop for Job {
    fn drop(&mut self) {
        rest(&format!("/jobs/{}?mode=cancel", self.0), &["-X", "PATCH"]);
        let has_ended =
            |state: &Value| ["CANCELED", "FINISHED", "FAILED"].iter().any(|it| state == it);
        eventually("the end of the job", || {
            has_ended(&self.get("/status")["status"]).then_some(())
        });
    }
}

/// A process more than the cluster was started with. It is killed when this is dropped.
pub struct Daemon(pub Child);

impl Daemon {
    /// `role` is `taskmanager` or `jobmanager`.
    pub fn start(role: &str) -> Self {
        let mut command = Command::new(format!("{}/bin/{role}.sh", variable("FLINK_HOME")));
        Self(command.arg("start-foreground").stdout(Stdio::null()).spawn().unwrap())
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        self.0.kill().and_then(|()| self.0.wait()).unwrap();
    }
}

pub fn all_workers() -> Vec<String> {
    task_managers().iter().flat_map(|it| workers_of(it)).collect()
}

pub fn is_gone(pid: &str) -> bool {
    status_of(pid, "State").is_none_or(|state| state.starts_with('Z'))
}

pub fn task_managers() -> Vec<String> {
    variable("FLINK_TASKMANAGERS").split_whitespace().map(str::to_owned).collect()
}

/// The processes that a TaskManager has started.
pub fn workers_of(task_manager: &str) -> Vec<String> {
    let is_child =
        |pid: &String| status_of(pid, "PPid").is_some_and(|parent| parent == task_manager);
    let is_worker =
        |pid: &String| status_of(pid, "Name").is_some_and(|it| it.starts_with("chainring"));
    names_in("/proc").into_iter().filter(is_child).filter(is_worker).collect()
}

pub fn status_of(pid: &str, field: &str) -> Option<String> {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    let value = status.lines().find_map(|line| line.strip_prefix(field)?.strip_prefix(':'))?;
    Some(value.trim().to_owned())
}

pub fn signal(name: &str, pid: impl AsRef<OsStr>) {
    succeed(Command::new("sh").args(["-c", "kill -s \"$0\" \"$1\"", name]).arg(pid));
}
