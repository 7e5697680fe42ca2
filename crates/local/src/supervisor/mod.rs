//! The thread that sees a job through: it restores, restarts and re-plans it.

mod crew;
mod discovery;
mod generation;
mod replan;
mod request;
mod restart;
mod schedule;
mod snapshotting;
mod unfit;

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use chainring_chain::notice;
use chainring_checkpoint::Snapshot;
use chainring_plan::{Plan, keys};
use chainring_status::facts::JobState;
use crossbeam_channel::{Receiver, RecvTimeoutError};
use generation::{End, Generation};
pub(crate) use replan::{Definitions, replanned};
pub(crate) use request::{Answer, Command, Goal, Reply, Request};
use restart::Restarts;

use crate::handover::Handover;
use crate::recovery::{self, REPLANNED, Recovery};
use crate::status::Status;
use crate::{Error, Outcome, Program};

/// What outlasts a generation.
pub(crate) struct Job {
    pub program: Arc<Program>,
    pub recovery: Recovery,
    pub status: Arc<Status>,
    pub commands: Receiver<Command>,
    pub requests: VecDeque<Request>,
    pub watched: bool,
    /// It has begun to stop for good, so a failure ends it: a restart would undo the order.
    pub stopping: bool,
    /// How many periodic checkpoints were refused for state that is unfit to be stored.
    pub refused_checkpoints: u64,
    /// The values in the newest snapshot, from a re-plan until a generation has opened with them.
    pub handover: Handover,
    /// The user has asked for that, and recovery would still choose the snapshot of the start.
    pub resets_watermarks: bool,
}

/// Why a generation is begun, which decides what follows if it does not open.
enum Occasion {
    /// Then the job fails: it is misconfigured, and another try would not help.
    Start,
    Restart,
    /// Then this, the plan before, is put back.
    Replan(Arc<Plan>, Reply),
    /// The refusal is sent once the old plan runs again.
    Rollback(Error, Reply),
}

impl Job {
    /// Runs the job to its end, and publishes that after letting go of all that the job owns.
    pub fn supervise(mut self) {
        let plan = self.status.plan();
        let end = chainring_chain::catch_panic(|| self.run(plan))
            .unwrap_or_else(|panic| Error::Bug(panic.to_string()).into());
        let Self { status, mut requests, commands, .. } = { self };
        match end {
            End::Job(outcome, mut reply, answer) => {
                status.end(Ok(outcome));
                reply.send(Ok(answer));
            }
            End::Failed(error) => status.end(Err(error)),
            End::Replanned(..) => unreachable!("a re-plan begins another generation"),
        }
        requests.clear();
        commands.try_iter().for_each(drop);
    }

    fn run(&mut self, mut plan: Arc<Plan>) -> End {
        let mut restarts = Restarts::new(&plan.settings, self.recovery.checkpointing);
        let mut occasion = Occasion::Start;
        loop {
            let began = Instant::now();
            let error = match self.run_generation(&plan, &mut occasion) {
                End::Failed(error) => error,
                End::Replanned(next, reply) => {
                    occasion = Occasion::Replan(std::mem::replace(&mut plan, next), reply);
                    continue;
                }
                ended => return ended,
            };
            self.status.record_failure(&error);
            let delay = match std::mem::replace(&mut occasion, Occasion::Restart) {
                _ if matches!(error, Error::Stuck { .. }) => None,
                Occasion::Start => None,
                Occasion::Replan(before, reply) => {
                    (plan, occasion) = (before, Occasion::Rollback(error, reply));
                    continue;
                }
                Occasion::Restart | Occasion::Rollback(..)
                    if self.restart_can_help(&error, &plan) =>
                {
                    restarts.after_failure(began, Instant::now(), fastrand::f64() * 2.0 - 1.0)
                }
                _ => None,
            };
            let Some(delay) = delay else { return End::Failed(error) };
            notice::warn(format_args!("{error}; restarting in {delay:.1?}"));
            if let Some(end) = self.wait_to_restart(delay) {
                return end;
            }
        }
    }

    /// Once the generation has opened, the `occasion` is settled and becomes a restart.
    fn run_generation(&mut self, plan: &Arc<Plan>, occasion: &mut Occasion) -> End {
        let restored = self.recovery.choose().and_then(|snapshot| {
            let states = snapshot.as_ref().map(|snapshot| recovery::load(snapshot, plan));
            Ok((snapshot, states.transpose()?.unwrap_or_default()))
        });
        let (snapshot, mut states) = match restored {
            Ok(restored) => restored,
            Err(error) => return error.into(),
        };
        self.handover.add_to(&mut states);
        let is_first = matches!(occasion, Occasion::Start);
        if let Some(snapshot) = &snapshot {
            self.status.note_restore(snapshot);
            if is_first {
                announce(snapshot, plan);
            }
        }
        let header = snapshot.map(|snapshot| snapshot.metadata().header.clone());
        let finished = header.filter(|header| header.finished);

        let mut generation = Generation::new(self, plan.clone());
        let end = match (generation.open(states, finished.is_none()), finished) {
            (Err(end), _) => *end,
            // The last run may have died before its last commit, which opening has now made.
            (Ok(()), Some(header)) => {
                let outcome = if is_first { Outcome::AlreadyFinished } else { Outcome::Finished };
                generation.commit_and_close(header.id, outcome.into())
            }
            (Ok(()), None) => {
                match std::mem::replace(occasion, Occasion::Restart) {
                    Occasion::Replan(_, mut reply) => {
                        reply.send(Ok(Answer { plan: Some(plan.clone()), ..Answer::default() }));
                    }
                    Occasion::Rollback(error, mut reply) => reply.refuse(format!(
                        "the new plan did not start, so the old one runs again: {error}"
                    )),
                    Occasion::Start | Occasion::Restart => {}
                }
                generation.work()
            }
        };
        match (generation.dismiss(), end) {
            (Ok(()), end) => end,
            (Err(stuck), End::Failed(cause)) => {
                notice::warn(format_args!("{stuck}"));
                // Its threads may still write, so no other generation may begin.
                *occasion = Occasion::Start;
                End::Failed(cause)
            }
            (Err(stuck), _) => End::Failed(stuck),
        }
    }

    fn restart_can_help(&self, error: &Error, plan: &Plan) -> bool {
        let would_recur = error.permanence() == chainring_chain::Permanence::Permanent;
        !self.stopping && !would_recur && self.program.one_shot_sources(plan).is_empty()
    }

    /// Gives the job's end if it is told to end meanwhile.
    fn wait_to_restart(&mut self, delay: Duration) -> Option<End> {
        self.status.set_state(JobState::Restarting);
        let began = Instant::now();
        loop {
            let request = match self.requests.pop_front() {
                Some(request) => request,
                None => match self.commands.recv_timeout(delay.saturating_sub(began.elapsed())) {
                    Ok(Command::Request(request)) => request,
                    Err(RecvTimeoutError::Timeout) => break,
                    Ok(Command::Cancel) | Err(_) => return Some(Outcome::Cancelled.into()),
                },
            };
            match request {
                Request { goal: Goal::Stop(None), reply } => {
                    return Some(End::Job(Outcome::Stopped, reply, Answer::default()));
                }
                Request { mut reply, .. } => reply.refuse("the job is waiting to restart"),
            }
        }
        self.status.count_restart();
        None
    }
}

/// Says what a new process goes on from.
fn announce(snapshot: &Snapshot, plan: &Plan) {
    let header = &snapshot.metadata().header;
    let (kind, id, folder) = (header.kind, header.id, snapshot.folder().unwrap_or("".as_ref()));
    if header.finished {
        let afresh = match plan.settings.get(&keys::RECOVERY_PATH) {
            Some(_) => "start it with neither that savepoint nor its checkpoints",
            None => "use another checkpoint directory",
        };
        return notice::info(format_args!(
            "the job has already finished, as {kind} {id} in {folder:?} records, so it reads \
             nothing and repeats no output; to run it afresh, {afresh}"
        ));
    }
    notice::info(format_args!("resuming from {kind} {id} in {folder:?}"));
    if let Some(flags) = header.properties.get(REPLANNED)
        && !replan::has_flags(plan, flags)
    {
        notice::warn(format_args!(
            "the job had been re-planned, and this run does not keep that plan; to keep it, add \
             {flags}"
        ));
    }
}
