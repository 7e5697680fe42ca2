//! What the log says of a job's life.

use std::path::Path;
use std::time::Duration;

use chainring_chain::notice::{self, Scope};
use chainring_checkpoint::Snapshot;
use chainring_plan::{Plan, counted, keys};

use crate::coordinator::{Answer, Goal};
use crate::recovery::is_draining;
use crate::replan::{as_flags, has_flags};
use crate::{Error, Outcome, recovery};

fn shape(plan: &Plan) -> String {
    let subtasks = counted(plan.subtasks().count(), "subtask");
    format!("{} in {subtasks}", counted(plan.tasks.len(), "task"))
}

pub(crate) fn starting(plan: &Plan, job_id: &str) {
    let version = env!("CARGO_PKG_VERSION");
    notice::milestone(format_args!(
        "starting job {job_id} on chainring {version}: {}",
        shape(plan)
    ));
}

pub(crate) fn starting_afresh() {
    notice::milestone(format_args!("there is no checkpoint to restore, so it starts afresh"));
}

/// Says what a new process goes on from.
pub(crate) fn resuming(snapshot: &Snapshot, plan: &Plan) {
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
    let what = if is_draining(header) { "finishing a drain" } else { "resuming" };
    notice::info(format_args!("{what} from {kind} {id} in {folder:?}"));
    if let Some(flags) = header.properties.get(recovery::REPLANNED)
        && !has_flags(plan, flags)
    {
        notice::warn(format_args!(
            "the job had been re-planned, and this run does not keep that plan; to keep it, add \
             {flags}"
        ));
    }
}

/// Says what a restart goes on from.
pub(crate) fn restarting(snapshot: Option<&Snapshot>) {
    let Some(snapshot) = snapshot else {
        return notice::info_recurring(format_args!("restarting from the beginning"));
    };
    let header = &snapshot.metadata().header;
    notice::info_recurring(format_args!("restarting from {} {}", header.kind, header.id));
}

pub(crate) fn running() {
    notice::milestone(format_args!("running"));
}

/// Gives the log the operator and subtask that an error has happened in.
fn at_place_of(error: &Error, log: impl FnOnce()) {
    let _scope = match error {
        Error::Operator(it) => {
            Some(Scope::current().at(&it.operator, it.subtask.map(|it| it.0)).enter())
        }
        _ => None,
    };
    log();
}

pub(crate) fn will_restart(error: &Error, delay: Duration) {
    at_place_of(error, || {
        notice::warn_recurring(format_args!("{error}; restarting in {delay:.1?}"))
    });
}

pub(crate) fn stored(id: u64, cost: Duration) {
    notice::debug(format_args!("checkpoint {id} is complete, at a cost of {cost:.1?}"));
}

pub(crate) fn savepoint(written: &Result<impl AsRef<Path>, Error>) {
    match written {
        Ok(folder) => notice::info(format_args!("savepoint written to {:?}", folder.as_ref())),
        Err(error) => notice::warn(format_args!("the savepoint could not be written: {error}")),
    }
}

pub(crate) fn asked(goal: &Goal) {
    match goal {
        Goal::Stop(_) => notice::milestone(format_args!("asked to stop")),
        Goal::Drain(_) => notice::milestone(format_args!("asked to drain")),
        _ => {}
    }
}

pub(crate) fn answered(goal: &Goal, answer: &Result<Answer, Error>) {
    match (goal, answer) {
        (_, Ok(Answer { plan: Some(plan), .. })) => {
            let flags = Some(as_flags(plan)).filter(|flags| !flags.is_empty());
            let flags = flags.unwrap_or_else(|| "the settings of its start".to_owned());
            notice::info(format_args!("re-planned to {}, with {flags}", shape(plan)));
        }
        (Goal::Replan(_), Err(error)) => {
            notice::warn(format_args!("a re-plan has failed: {error}"))
        }
        _ => {}
    }
}

pub(crate) fn stopped_between_runs() {
    notice::warn(format_args!(
        "the job was restarting, so it stops without a last checkpoint; a next run goes on from \
         the one before, if there is a checkpoint directory"
    ));
}

pub(crate) fn ended(result: &Result<Outcome, Error>) {
    notice::report_last_repeats();
    let how = match result {
        Ok(Outcome::Finished | Outcome::AlreadyFinished) => "has finished",
        Ok(Outcome::Stopped) => "has stopped",
        Ok(Outcome::Drained) => "is drained",
        Ok(Outcome::Cancelled) => "is cancelled",
        Ok(Outcome::OutputClosed) => return,
        Err(error) => {
            return at_place_of(error, || {
                notice::failure(format_args!("the job has failed: {error}"))
            });
        }
    };
    notice::milestone(format_args!("the job {how}"));
}
