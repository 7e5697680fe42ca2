//! Tests a job step by step, on one thread and with a manual clock.

use std::collections::BTreeSet;
use std::fmt;
use std::time::Duration;

pub use chainring_chain::state::StateCount;
use chainring_local::Manual;

use crate::job::definitions;
use crate::{Env, Error, Outcome, Report, Result};

/// Runs a job on the calling thread, and only when told to. Tests need no sleep and never race.
///
/// It runs the real operators under the real plan, at any parallelism. The clock starts at the
/// epoch. Feed the job through [`Env::channel`], with room for all that is sent between two steps,
/// and read it through [`collect`](crate::DataStream::collect).
///
/// ```
/// use chainring::prelude::*;
/// use chainring::testing::Harness;
///
/// let env = Env::new();
/// let (clicks, stream) = env.channel::<String>(16);
/// let mut counts = stream
///     .key_by_ref(|page| page)
///     .window(Tumbling::new(minutes(1)).processing_time())
///     .count()
///     .map(|window| (window.key, window.value))
///     .collect();
///
/// let mut job = Harness::new(env)?.restore_after_every_step();
/// clicks.send("home".into())?;
/// job.advance(seconds(59))?;
/// assert_eq!(counts.ready(), []);
/// job.advance(seconds(1))?;
/// assert_eq!(counts.ready(), [("home".into(), 1)]);
/// # Ok::<(), chainring::Error>(())
/// ```
pub struct Harness {
    /// None after a failure.
    job: Option<Manual>,
    restore_after_every_step: bool,
}

impl Harness {
    /// Plans the job and opens its operators. Settings about checkpoints and restarts are ignored.
    pub fn new(env: Env) -> Result<Self> {
        let (program, plan) = env.into_planned("test")?;
        let job = Manual::new(program, plan).map_err(Error::host)?;
        Ok(Self { job: Some(job), restore_after_every_step: false })
    }

    /// Follows each step with a [`restore`](Self::restore). A job whose results change by that
    /// keeps something outside its state, and would lose it in a crash.
    #[must_use]
    pub fn restore_after_every_step(self) -> Self {
        Self { restore_after_every_step: true, ..self }
    }

    /// Processes all that the sources have now. It never returns if one of them never runs dry.
    ///
    /// The replies of an [`async_map`](crate::DataStream::async_map) take real time, so they come
    /// in later steps, and at the latest in [`finish`](Self::finish).
    pub fn step(&mut self) -> Result {
        self.advance(Duration::ZERO)
    }

    /// Takes a step, and moves the clock on. Each processing-time timer fires at its own time.
    pub fn advance(&mut self, by: Duration) -> Result {
        self.with_job(|job| job.advance(by))?;
        if self.restore_after_every_step { self.restore() } else { Ok(()) }
    }

    /// Moves the clock on, and gives a few subtasks a turn each, in an order that `seed` picks.
    ///
    /// Records stay on their way, and overtake each other as they may between threads. So many
    /// seeds show whether a job depends on which subtask is the quicker.
    pub fn interleave(&mut self, seed: u64, clock_moves: Duration) -> Result {
        self.with_job(|job| job.interleave(seed, clock_moves))
    }

    /// Counts the keys, timers and bytes of all keyed operators, in memory or on disk. A job that
    /// cleans up after itself gets back to [`StateCount::default`] once time has moved on.
    pub fn state(&mut self) -> Result<StateCount> {
        Ok(self.with_job(|job| job.count_state())?.into_iter().map(|(_, count)| count).sum())
    }

    /// The same for the keyed operator with this name, over all its subtasks.
    pub fn state_of(&mut self, operator: &str) -> Result<StateCount> {
        let (counts, plan) = self.with_job(|job| Ok((job.count_state()?, job.plan())))?;
        let name_of = |index| plan.operators().find(|it| it.index == index).map(|it| &it.name[..]);
        let own = counts.iter().filter(|(index, _)| name_of(*index) == Some(operator));
        if own.clone().next().is_none() {
            let names = BTreeSet::from_iter(counts.iter().filter_map(|(index, _)| name_of(*index)));
            let why = format!("the job has no keyed operator `{operator}`, but only {names:?}");
            return Err(Error::usage(why));
        }
        Ok(own.map(|(_, count)| *count).sum())
    }

    /// For our own tests, which restore after every batch of a file.
    #[doc(hidden)]
    pub fn read_batch(&mut self) -> Result<bool> {
        self.with_job(Manual::read_batch)
    }

    /// Takes a checkpoint, throws all operators away, and builds them again from its bytes.
    pub fn restore(&mut self) -> Result {
        self.with_job(|job| job.restore(&Vec::new()))
    }

    /// Restores under other chaining or parallelism, with settings as `-D` takes them.
    pub fn replan<K: ToString, V: ToString>(
        &mut self,
        settings: impl IntoIterator<Item = (K, V)>,
    ) -> Result {
        self.with_job(|job| job.restore(&definitions(settings)))
    }

    /// Takes a step and ends the input, so that every window and event-time timer fires.
    pub fn finish(mut self) -> Result<Report> {
        self.with_job(|job| {
            job.finish()?;
            Ok(Report::new(&job.plan(), &job.totals(), Some(Outcome::Finished)))
        })
    }

    fn with_job<R>(
        &mut self,
        call: impl FnOnce(&mut Manual) -> Result<R, chainring_local::Error>,
    ) -> Result<R> {
        let mut job = self.job.take().ok_or_else(|| Error::usage("the job has failed before"))?;
        let result = call(&mut job).map_err(Error::host)?;
        self.job = Some(job);
        Ok(result)
    }
}

impl fmt::Debug for Harness {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Harness").finish_non_exhaustive()
    }
}
