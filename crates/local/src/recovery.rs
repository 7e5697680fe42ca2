//! Chooses the snapshot that a job starts from, and keeps its line of descent.

use std::io::ErrorKind;
use std::sync::Arc;

use chainring_chain::memory::Budget;
use chainring_chain::notice;
use chainring_checkpoint::{
    self as checkpoint, Header, Kind, Matching, MemoryStorage, OperatorState, Snapshot, Spill,
    Storage, Unclaimed, match_state,
};
use chainring_plan::{Plan, Settings, keys};

use crate::Error;
use crate::coordinator::{Goal, SnapshotSpec};
use crate::program::stored_operators;
use crate::replan::as_flags;

/// The header's property for `--from-savepoint`, as it was typed.
const FROM_SAVEPOINT: &str = "from-savepoint";

/// The header's property for the settings of re-plans, as `-D` flags.
pub(crate) const REPLANNED: &str = "replanned";

/// The header's property that marks a checkpoint taken during a drain.
const DRAINING: &str = "draining";

/// Where a job's snapshots go, and which one it goes on from.
pub(crate) struct Recovery {
    /// In memory for a job without a checkpoint directory, as a re-plan needs one too.
    pub storage: Arc<dyn Storage>,
    /// Whether it takes periodic checkpoints, and commits output only for those.
    pub checkpointing: bool,
    /// Whether those outlast the process.
    pub is_durable: bool,
    lineage: Lineage,
    /// Snapshot ids stay above this.
    restored_id: u64,
}

/// The savepoint that this line of checkpoints was started from.
#[derive(Default)]
struct Lineage {
    location: Option<String>,
    identity: Option<String>,
    /// Present until a checkpoint descends from it.
    savepoint: Option<Snapshot>,
}

impl Lineage {
    fn find(
        settings: &Settings,
        newest: Option<&Snapshot>,
        open: impl FnOnce(&str) -> Result<Snapshot, checkpoint::Error>,
    ) -> Result<Self, Error> {
        let newest = newest.map(|snapshot| &snapshot.metadata().header);
        let inherited = newest.map_or_else(Self::default, |header| Self {
            location: header.properties.get(FROM_SAVEPOINT).cloned(),
            identity: header.origin.clone(),
            savepoint: None,
        });
        let Some(location) = settings.get(&keys::RECOVERY_PATH) else { return Ok(inherited) };
        // A supervisor repeats its command line long after the savepoint has been cleared away.
        if inherited.location.as_ref() == Some(&location) && checkpoint::is_gone(&location)? {
            return Ok(inherited);
        }
        let savepoint = open(&location).map_err(|error| match error {
            checkpoint::Error::Io { path, cause, .. } if cause.kind() == ErrorKind::NotFound => {
                checkpoint::Error::NoSnapshot { path, reason: cause.to_string() }
            }
            other => other,
        })?;
        let header = &savepoint.metadata().header;
        let is_superseded = newest.is_some_and(|newest| newest.descends_from(header));
        Ok(Self {
            location: Some(location),
            identity: Some(header.identity.clone()),
            savepoint: (!is_superseded).then_some(savepoint),
        })
    }

    fn choose(&mut self, newest: Option<Snapshot>) -> Option<Snapshot> {
        newest.iter().for_each(|newest| self.note_checkpoint(newest));
        self.savepoint.clone().or(newest)
    }

    fn note_checkpoint(&mut self, checkpoint: &Snapshot) {
        let header = &checkpoint.metadata().header;
        self.savepoint.take_if(|savepoint| header.descends_from(&savepoint.metadata().header));
    }
}

impl Recovery {
    /// Locks the checkpoint directory, or takes it over on S3, if there is one. A standby first
    /// waits until no other process has it.
    pub fn open(settings: &Settings, is_standby: bool) -> Result<Self, Error> {
        let storage: Arc<dyn Storage> = match settings.get(&keys::CHECKPOINT_DIR) {
            Some(directory) => {
                let retained = settings.get(&keys::CHECKPOINTS_RETAINED);
                match is_standby {
                    true => checkpoint::await_storage(&directory, retained, &mut log_of_standby())?,
                    false => checkpoint::open_storage(&directory, retained)?,
                }
            }
            None => Arc::new(MemoryStorage::default()),
        };
        Self::on(storage, settings)
    }

    pub fn on(storage: Arc<dyn Storage>, settings: &Settings) -> Result<Self, Error> {
        let (is_durable, newest) =
            (settings.get(&keys::CHECKPOINT_DIR).is_some(), storage.latest()?);
        Ok(Self {
            lineage: Lineage::find(settings, newest.as_ref(), |it| storage.open_savepoint(it))?,
            checkpointing: is_durable || settings.get(&keys::CHECKPOINT_INTERVAL).is_some(),
            is_durable,
            storage,
            restored_id: 0,
        })
    }

    /// The snapshot that recovery chooses now.
    pub fn choose(&mut self) -> Result<Option<Snapshot>, Error> {
        let chosen = self.lineage.choose(self.storage.latest()?);
        self.restored_id = chosen.as_ref().map_or(0, |snapshot| snapshot.metadata().header.id);
        Ok(chosen)
    }

    /// Lets go of the files of the savepoint that the job began with, once they are not needed.
    pub fn note_stored(&mut self, snapshot: &Snapshot) {
        if self.checkpointing && snapshot.metadata().header.kind == Kind::Checkpoint {
            self.lineage.note_checkpoint(snapshot);
        }
    }

    /// The header of the next snapshot.
    pub fn header(&self, spec: &SnapshotSpec) -> Result<Header, Error> {
        let kind = match spec.goal {
            Goal::Savepoint(_) => Kind::Savepoint,
            Goal::Stop(_) | Goal::Drain(Some(_)) => Kind::Stop,
            _ => Kind::Checkpoint,
        };
        let properties = [
            (FROM_SAVEPOINT, self.lineage.location.clone()),
            (REPLANNED, Some(as_flags(&spec.plan)).filter(|flags| !flags.is_empty())),
            (DRAINING, spec.is_draining.then(|| "true".to_owned())),
        ];
        let properties = properties.into_iter().filter_map(|(key, it)| Some((key.to_owned(), it?)));
        let id = self.storage.next_id(self.restored_id)?;
        Ok(Header {
            origin: self.lineage.identity.clone(),
            properties: properties.collect(),
            finished: spec.is_finished,
            ..Header::new(id, kind, &spec.plan.name, self.storage.job_id())
        })
    }
}

pub(crate) fn is_draining(header: &Header) -> bool {
    header.properties.contains_key(DRAINING)
}

fn log_of_standby() -> impl FnMut(Option<&checkpoint::Error>) {
    let mut has_said = false;
    move |trouble| match trouble {
        Some(error) => notice::warn_recurring(format_args!("{error}; the standby tries again")),
        None if std::mem::replace(&mut has_said, true) => notice::report_repeats(),
        None => notice::info(format_args!(
            "standing by until no other process has the checkpoint directory"
        )),
    }
}

pub(crate) fn matching(snapshot: &Snapshot, plan: &Plan) -> Result<Matching, Error> {
    let drop = plan.settings.get(&keys::IGNORE_UNCLAIMED_STATE);
    let unclaimed = if drop { Unclaimed::Drop } else { Unclaimed::Refuse };
    Ok(match_state(snapshot.metadata(), &stored_operators(plan), unclaimed)?)
}

/// Each operator's state, by its index in the graph.
pub(crate) fn load(
    snapshot: &Snapshot,
    plan: &Plan,
    spill: &Arc<Spill>,
) -> Result<Vec<OperatorState>, Error> {
    let matching = matching(snapshot, plan)?;
    for dropped in matching.dropped().iter().filter(|dropped| !dropped.size.is_empty()) {
        notice::warn(format_args!("the state of {:?} is dropped ({})", dropped.id, dropped.size));
    }
    states_of(&matching, snapshot, plan, spill)
}

pub(crate) fn states_of(
    matching: &Matching,
    snapshot: &Snapshot,
    plan: &Plan,
    spill: &Arc<Spill>,
) -> Result<Vec<OperatorState>, Error> {
    let (mut states, droppable) =
        (matching.load(snapshot, spill)?, plan.settings.get(&keys::DROP_FIELDS));
    for subtask in states.iter_mut().flat_map(|state| &mut state.subtasks) {
        subtask.droppable_fields.clone_from(&droppable);
    }
    Ok(states)
}

/// Each operator's state in a savepoint, for another host to start from. None if it is Flink's own,
/// or is not on this machine.
pub fn read_savepoint(location: &str, plan: &Plan) -> Result<Option<Vec<OperatorState>>, Error> {
    if !checkpoint::local_path(location).is_ok_and(|path| path.exists()) {
        return Ok(None);
    }
    let has_ended = |header: &Header| header.finished || is_draining(header);
    match checkpoint::open(location) {
        Err(checkpoint::Error::WrittenByFlink(_)) => Ok(None),
        // Its watermark is the end of time, so every record would be late.
        Ok(snapshot) if has_ended(&snapshot.metadata().header) => Err(Error::refused(format!(
            "{location} is of a job that has finished or was drained, so nothing is left to run"
        ))),
        opened => load(&opened?, plan, Budget::of(&plan.settings).spill()).map(Some),
    }
}

/// Which state would go to which operator, if the job would be restored. It locks and changes nothing.
pub fn dry_run(plan: &Plan) -> Result<Option<Matching>, Error> {
    peek(plan)?.map(|snapshot| matching(&snapshot, plan)).transpose()
}

/// The snapshot that a start would choose. It locks and changes nothing.
pub(crate) fn peek(plan: &Plan) -> Result<Option<Snapshot>, Error> {
    let newest = match plan.settings.get(&keys::CHECKPOINT_DIR) {
        Some(directory) if !checkpoint::is_gone(&directory)? => match checkpoint::open(directory) {
            Err(checkpoint::Error::NoSnapshot { .. }) => None,
            opened => Some(opened?),
        },
        _ => None,
    };
    Ok(Lineage::find(&plan.settings, newest.as_ref(), |it| checkpoint::open(it))?.choose(newest))
}
