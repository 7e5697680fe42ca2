//! One run of the job. Whenever the soak waits, this feeds the job, restarts it and samples it.

use std::fmt::Display;
use std::fs::File;
use std::io::Write;
use std::path::Path;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use chainring::Fallible;

use crate::feed::Feed;
use crate::input::{Input, TERM_TICKS, TICKS_PER_SECOND};
use crate::job::SPENDING_COLUMNS;
use crate::rest::Plan;
use crate::sample::{Folders, Sample};
use crate::servers;
use crate::supervisor::Supervisor;

/// A job that takes longer than this over anything counts as hung.
const PATIENCE: Duration = Duration::from_secs(300);
const STEP: Duration = Duration::from_millis(100);
const MOST_TICKS_IN_A_STEP: u64 = 20_000;
/// Keeps the answer to a fetch within what the job's client takes.
const MOST_TICKS_IN_THE_BROKER: u64 = 200_000;

#[derive(Clone, Copy)]
pub enum Pace {
    /// By the clock, after a backlog that brings the state to its full size at once.
    Live,
    /// So many ticks, as fast as the job takes them.
    UpTo(u64),
}

/// How `/healthz` has answered.
#[derive(Default)]
pub struct Probes {
    pub answered: u64,
    pub unhealthy: u64,
}

pub struct Run {
    pub job: Supervisor,
    /// What the next process starts with.
    pub plan: Plan,
    pub samples: Vec<Sample>,
    pub probes: Probes,
    /// The ticks that have been sent.
    pub sent: u64,
    /// The ticks that a checkpoint covers.
    covered: u64,
    /// `None` while the broker is away.
    feed: Option<Feed>,
    name: &'static str,
    input: Input,
    pace: Pace,
    began: Instant,
    last_look: Instant,
    folders: Folders,
    sample_file: File,
}

impl Run {
    pub fn start(
        name: &'static str,
        folder: &Path,
        input: Input,
        pace: Pace,
        settings: Plan,
        plan: Plan,
    ) -> Fallible<Self> {
        servers::sql(&format!("CREATE TABLE {name} ({SPENDING_COLUMNS})"))?;
        let feed = Feed::connect(name, input)?;
        feed.create_topics()?;
        let mut job = Supervisor::new(name, folder, settings)?;
        job.start(&plan)?;
        let [objects, uploads] = servers::minio_folders(name)?;
        Ok(Self {
            folders: Folders { temporary: job.temporary_folder(), objects, uploads },
            sample_file: File::create(job.log().with_file_name("samples.jsonl"))?,
            job,
            plan,
            samples: Vec::new(),
            probes: Probes::default(),
            sent: 0,
            covered: 0,
            feed: Some(feed),
            name,
            input,
            pace,
            began: Instant::now(),
            last_look: Instant::now(),
        })
    }

    pub fn elapsed(&self) -> Duration {
        self.began.elapsed()
    }

    pub fn say(&self, event: impl Display) {
        println!("{:>5} s  {event}", self.elapsed().as_secs());
    }

    /// The test broker may lose or repeat what it is sent as it goes away.
    pub fn pause_feed(&mut self) {
        self.feed = None;
    }

    pub fn resume_feed(&mut self) -> Fallible {
        self.feed = Some(Feed::connect(self.name, self.input)?);
        Ok(())
    }

    pub fn wait(&mut self, time: Duration) -> Fallible {
        let end = Instant::now() + time;
        while Instant::now() < end {
            self.step()?;
        }
        Ok(())
    }

    /// Waits until a checkpoint covers all the input that is due by now.
    pub fn catch_up(&mut self) -> Fallible {
        let due = self.due();
        while self.covered < due {
            let covered = self.covered;
            self.wait_until("a checkpoint of more input", |run| run.covered > covered)?;
        }
        Ok(())
    }

    pub fn wait_for<T>(&mut self, what: &str, work: JoinHandle<T>) -> Fallible<T> {
        self.wait_until(what, |_| work.is_finished())?;
        Ok(work.join().map_err(|_| format!("{what} panicked"))?)
    }

    /// Ends the input, and drains the job so that all its windows fire.
    pub fn finish(&mut self) -> Fallible {
        self.pace = Pace::UpTo(self.due());
        self.catch_up()?;
        self.feed.iter().try_for_each(|feed| feed.check_length(self.sent))?;
        let (rest, deadline) = (self.job.rest.clone(), Instant::now() + PATIENCE);
        let drain = thread::spawn(move || rest.drain());
        while Instant::now() < deadline {
            match self.job.reap()? {
                Some(status) if status.success() => return drain.join().expect("it cannot panic"),
                Some(status) => return Err(format!("the drain ended with {status}").into()),
                None => thread::sleep(STEP),
            }
        }
        Err(self.hung("the drain").into())
    }

    fn wait_until(&mut self, what: &str, is_done: impl Fn(&Self) -> bool) -> Fallible {
        let deadline = Instant::now() + PATIENCE;
        while !is_done(self) {
            if Instant::now() > deadline {
                return Err(self.hung(what).into());
            }
            self.step()?;
        }
        Ok(())
    }

    fn hung(&self, what: &str) -> String {
        format!("waited {PATIENCE:?} for {what}: see {:?}", self.job.log())
    }

    fn due(&self) -> u64 {
        match self.pace {
            Pace::Live => TERM_TICKS + self.elapsed().as_millis() as u64 * TICKS_PER_SECOND / 1000,
            Pace::UpTo(ticks) => ticks,
        }
    }

    fn step(&mut self) -> Fallible {
        thread::sleep(STEP);
        if let Some(feed) = &self.feed {
            let room =
                (self.sent + MOST_TICKS_IN_A_STEP).min(self.covered + MOST_TICKS_IN_THE_BROKER);
            let end = self.due().min(room);
            feed.send(self.sent..end)?;
            self.sent = end;
        }
        if self.last_look.elapsed() >= Duration::from_secs(1) {
            self.last_look = Instant::now();
            if let Some(feed) = &self.feed {
                self.covered = self.covered.max(feed.trim()?);
            }
            if let Some(status) = self.job.reap()? {
                self.say(format!("  the process ended with {status}"));
                self.job.start(&self.plan)?;
            }
            self.probe();
            self.sample()?;
        }
        Ok(())
    }

    fn probe(&mut self) {
        let Some(status) = self.job.rest.health() else { return };
        self.probes.answered += 1;
        if status != 200 {
            self.probes.unhealthy += 1;
            self.say(format!("  /healthz said {status}"));
        }
    }

    fn sample(&mut self) -> Fallible {
        let Some((process, picture)) = self.job.process_id().zip(self.job.rest.picture()) else {
            return Ok(());
        };
        if let Some(sample) =
            Sample::take(self.elapsed().as_secs(), process, &picture, &self.folders)
        {
            writeln!(self.sample_file, "{}", serde_json::to_string(&sample)?)?;
            self.samples.push(sample);
            self.job.note_checkpoint();
        }
        Ok(())
    }
}
