//! The threads of one generation.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use chainring_checkpoint::OperatorState;
use crossbeam_channel::{Receiver, Sender};

use super::discovery;
use crate::deployment::{Deployment, SubtaskId, assign};
use crate::subtask::{self, Event};
use crate::{Error, Program};

pub(super) struct Crew {
    pub deployment: Arc<Deployment>,
    pub events: Receiver<Event>,
    pub reporter: Sender<Event>,
    threads: BTreeMap<SubtaskId, JoinHandle<()>>,
    /// Dropping the sender ends the search for splits.
    discovering: (Sender<Infallible>, Receiver<Infallible>),
}

impl Crew {
    pub fn new(deployment: Arc<Deployment>) -> Self {
        let (reporter, events) = crossbeam_channel::unbounded();
        let discovering = crossbeam_channel::bounded(0);
        Self { deployment, events, reporter, threads: BTreeMap::new(), discovering }
    }

    pub fn spawn_subtasks(
        &mut self,
        program: &Arc<Program>,
        restored: &mut [OperatorState],
        watched: bool,
        resets_watermarks: bool,
    ) -> Result<(), Error> {
        for assignment in assign(&self.deployment, restored, resets_watermarks) {
            let (id, events) = (assignment.id, self.reporter.clone());
            let deployment = self.deployment.clone();
            let thread = subtask::spawn(deployment, program.clone(), assignment, watched, events)?;
            self.threads.insert(id, thread);
        }
        Ok(())
    }

    /// Says how many sources there are.
    pub fn spawn_discovery(
        &self,
        program: &Program,
        restored: &mut [OperatorState],
    ) -> Result<usize, Error> {
        let mut sources = 0;
        for source in self.deployment.plan.operators() {
            if let Some(factory) = program.blueprint.operators[source.index].enumerator().cloned() {
                let state = restored.get_mut(source.index).map(std::mem::take).unwrap_or_default();
                let (keep_going, events) = (self.discovering.1.clone(), self.reporter.clone());
                let droppable =
                    self.deployment.plan.settings.get(&chainring_plan::keys::DROP_FIELDS);
                discovery::spawn(source.clone(), factory, state, droppable, keep_going, events)?;
                sources += 1;
            }
        }
        Ok(sources)
    }

    pub fn running(&self) -> usize {
        self.threads.len()
    }

    pub fn join(&mut self, id: SubtaskId) {
        if let Some(thread) = self.threads.remove(&id) {
            let _ = thread.join();
        }
    }

    /// Cancels what still runs. Threads that outstay `timeout` are left behind.
    pub fn dismiss(mut self, timeout: Option<Duration>) -> Result<(), Error> {
        self.deployment.cancel();
        let (began, timeout) = (Instant::now(), timeout.unwrap_or(Duration::MAX));
        while !self.threads.is_empty() {
            match self.events.recv_timeout(timeout.saturating_sub(began.elapsed())) {
                Ok(Event::Exited(id)) => self.join(id),
                // Whatever fails now is a consequence, and would hide the cause.
                Ok(_) => {}
                Err(_) => {
                    let names = self.threads.keys().map(|id| self.deployment.name_of(*id));
                    let subtasks = names.collect::<Vec<_>>().join(", ");
                    return Err(Error::Stuck { subtasks, timeout });
                }
            }
        }
        Ok(())
    }
}
