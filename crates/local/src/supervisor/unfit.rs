//! What follows a snapshot that is refused because some state would not come back from it.
//!
//! The refusal never costs the state, so the job runs on. It ends only where a later run can
//! rebuild all that it has: without checkpoints it commits nothing, and no restart would help.

use chainring_chain::notice;
use chainring_plan::Plan;

use super::{Goal, Job, Request};
use crate::Error;

impl Job {
    /// Answers the request, and gives the error back if it ends the job.
    pub(super) fn turn_down(
        &mut self,
        request: &mut Request,
        error: Error,
        is_tolerated: bool,
        plan: &Plan,
    ) -> Result<(), Error> {
        let is_periodic = matches!(request.goal, Goal::Checkpoint) && request.reply.0.is_none();
        request.reply.refuse(&error);
        let can_rebuild =
            self.recovery.is_durable && self.program.one_shot_sources(plan).is_empty();
        // At the end of the input, only a sink's commits are refused, and nothing else is left to do.
        if matches!(request.goal, Goal::Drain(None)) || is_periodic && !is_tolerated && can_rebuild
        {
            return Err(error);
        }
        if !is_periodic {
            notice::warn(format_args!("{error}; the job goes on"));
            return Ok(());
        }
        self.refused_checkpoints += 1;
        if self.refused_checkpoints.is_power_of_two() {
            notice::warn(format_args!(
                "{error}; the job goes on, but commits no output until a checkpoint succeeds, the \
                 input ends or the job is drained"
            ));
        }
        Ok(())
    }
}
