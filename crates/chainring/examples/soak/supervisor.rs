//! Runs the job as a process, and starts it again when that ends.

use std::fs::{self, File};
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus};
use std::time::{Duration, Instant};

use chainring::Fallible;
use signal_hook::consts::{SIGKILL, SIGTERM};

use crate::rest::{Plan, Rest};
use crate::servers;

/// The process is killed when this is dropped.
struct Process {
    child: Child,
    started: Instant,
    was_signalled: bool,
    has_checkpointed: bool,
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

pub struct Supervisor {
    name: String,
    folder: PathBuf,
    settings: Plan,
    process: Option<Process>,
    pub rest: Rest,
    pub starts: u32,
    pub longest_life: Duration,
    /// How often a process that had been at work ended unasked. It should have restarted the job.
    pub unasked_exits: u32,
}

impl Supervisor {
    pub fn new(name: &str, folder: &Path, settings: Plan) -> Fallible<Self> {
        let supervisor = Self {
            name: name.into(),
            folder: folder.join(name),
            settings,
            process: None,
            rest: Rest::new()?,
            starts: 0,
            longest_life: Duration::ZERO,
            unasked_exits: 0,
        };
        fs::create_dir_all(supervisor.temporary_folder())?;
        Ok(supervisor)
    }

    pub fn log(&self) -> PathBuf {
        self.folder.join("job.log")
    }

    /// Holds spilled state, and the copies of open Parquet parts.
    pub fn temporary_folder(&self) -> PathBuf {
        self.folder.join("tmp")
    }

    pub fn process_id(&self) -> Option<u32> {
        self.process.as_ref().map(|process| process.child.id())
    }

    pub fn start(&mut self, plan: &Plan) -> Fallible {
        self.rest = Rest::new()?;
        let mut command = Command::new(std::env::current_exe()?);
        command.args(["job", &self.name]).arg(self.failure_file());
        command.args(["--checkpoint-dir", &servers::checkpoints(&self.name)]);
        command.arg(format!("--ui={}", self.rest.address));
        command.args(["-D", "chainring.log.format=json"]);
        for (key, value) in self.settings.iter().chain(plan) {
            command.args(["-D", &format!("{key}={value}")]);
        }
        command.env("CHAINRING_TOKEN", &self.rest.token).env("TMPDIR", self.temporary_folder());
        let child =
            command.stderr(File::options().create(true).append(true).open(self.log())?).spawn()?;
        let started = Instant::now();
        self.process =
            Some(Process { child, started, was_signalled: false, has_checkpointed: false });
        self.starts += 1;
        Ok(())
    }

    pub fn signal(&mut self, signal: i32) -> Fallible {
        let Some(process) = &mut self.process else { return Ok(()) };
        process.was_signalled = true;
        let arguments = [format!("-{signal}"), process.child.id().to_string()];
        servers::output_of(Command::new("kill").args(arguments)).map(drop)
    }

    /// Makes an operator fail once, which restarts the job inside its process.
    pub fn cause_failure(&self) -> Fallible {
        Ok(fs::write(self.failure_file(), "")?)
    }

    pub fn note_checkpoint(&mut self) {
        self.process.iter_mut().for_each(|process| process.has_checkpointed = true);
    }

    /// Gives the status of a process that has just ended, or an error if no new one should start.
    pub fn reap(&mut self) -> Fallible<Option<ExitStatus>> {
        let Some(process) = &mut self.process else { return Ok(None) };
        self.longest_life = self.longest_life.max(process.started.elapsed());
        let Some(status) = process.child.try_wait()? else { return Ok(None) };
        match (status.code(), status.signal()) {
            (Some(0), _) => {}
            (Some(1), _) | (_, Some(SIGKILL | SIGTERM)) if process.was_signalled => {}
            // A process that starts during an outage gives up.
            (Some(1), _) if !process.has_checkpointed => {}
            (Some(1), _) => self.unasked_exits += 1,
            _ => return Err(format!("the job ended with {status}: see {:?}", self.log()).into()),
        }
        self.process = None;
        Ok(Some(status))
    }

    fn failure_file(&self) -> PathBuf {
        self.folder.join("fail")
    }
}
