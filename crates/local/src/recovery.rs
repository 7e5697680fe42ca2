//! Chooses the snapshot that a job starts from, and keeps its line of descent.

use std::collections::BTreeMap;
use std::sync::Arc;

use chainring_chain::notice;
use chainring_checkpoint::{
    self as checkpoint, DirectoryStorage, Header, Kind, Matching, MemoryStorage, OperatorState,
    Snapshot, Storage, Unclaimed, match_state,
};
use chainring_plan::{Plan, Settings, keys};

use crate::Error;
use crate::program::stored_operators;

/// The header's property for `--from-savepoint`, as it was typed.
const FROM_SAVEPOINT: &str = "from-savepoint";

/// The header's property for the settings of re-plans, as `-D` flags.
pub(crate) const REPLANNED: &str = "replanned";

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
    fn find(settings: &Settings, newest: Option<&Snapshot>) -> Result<Self, Error> {
        let newest = newest.map(|snapshot| &snapshot.metadata().header);
        let inherited = newest.map_or_else(Self::default, |header| Self {
            location: header.properties.get(FROM_SAVEPOINT).cloned(),
            identity: header.origin.clone(),
            savepoint: None,
        });
        let Some(location) = settings.get(&keys::RECOVERY_PATH) else { return Ok(inherited) };
        // A supervisor repeats its command line long after the savepoint has been cleared away.
        let is_gone = checkpoint::local_path(&location).is_ok_and(|path| !path.exists());
        if is_gone && inherited.location.as_ref() == Some(&location) {
            return Ok(inherited);
        }
        let savepoint = checkpoint::open(&location)?;
        let header = &savepoint.metadata().header;
        let is_superseded = newest.is_some_and(|newest| newest.descends_from(header));
        Ok(Self {
            location: Some(location),
            identity: Some(header.identity.clone()),
            savepoint: (!is_superseded).then_some(savepoint),
        })
    }

    fn choose(&mut self, newest: Option<Snapshot>) -> Option<Snapshot> {
        if let Some(newest) = &newest {
            let header = &newest.metadata().header;
            self.savepoint.take_if(|savepoint| header.descends_from(&savepoint.metadata().header));
        }
        self.savepoint.clone().or(newest)
    }
}

impl Recovery {
    /// Locks the checkpoint directory, if there is one.
    pub fn open(settings: &Settings) -> Result<Self, Error> {
        let directory = settings.get(&keys::CHECKPOINT_DIR);
        let storage: Arc<dyn Storage> = match &directory {
            Some(directory) => {
                let retained = settings.get(&keys::CHECKPOINTS_RETAINED);
                Arc::new(DirectoryStorage::open(directory, retained)?)
            }
            None => Arc::new(MemoryStorage::default()),
        };
        Ok(Self {
            lineage: Lineage::find(settings, storage.latest()?.as_ref())?,
            checkpointing: directory.is_some()
                || settings.get(&keys::CHECKPOINT_INTERVAL).is_some(),
            is_durable: directory.is_some(),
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

    /// The header of the next snapshot.
    pub fn header(&self, kind: Kind, job_name: &str) -> Result<Header, Error> {
        let id = self.storage.next_id(self.restored_id)?;
        let location = self.lineage.location.clone();
        Ok(Header {
            origin: self.lineage.identity.clone(),
            properties: BTreeMap::from_iter(location.map(|it| (FROM_SAVEPOINT.to_owned(), it))),
            ..Header::new(id, kind, job_name, self.storage.job_id())
        })
    }
}

fn matching(snapshot: &Snapshot, plan: &Plan) -> Result<Matching, Error> {
    let drop = plan.settings.get(&keys::IGNORE_UNCLAIMED_STATE);
    let unclaimed = if drop { Unclaimed::Drop } else { Unclaimed::Refuse };
    Ok(match_state(snapshot.metadata(), &stored_operators(plan), unclaimed)?)
}

/// Each operator's state, by its index in the graph.
pub(crate) fn load(snapshot: &Snapshot, plan: &Plan) -> Result<Vec<OperatorState>, Error> {
    let matching = matching(snapshot, plan)?;
    for dropped in matching.dropped().iter().filter(|dropped| !dropped.size.is_empty()) {
        notice::warn(format_args!("the state of {:?} is dropped ({})", dropped.id, dropped.size));
    }
    let (mut states, droppable) = (matching.load(snapshot)?, plan.settings.get(&keys::DROP_FIELDS));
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
    match checkpoint::open(location) {
        Err(checkpoint::Error::WrittenByFlink(_)) => Ok(None),
        // Its watermark is the end of time, so every record would be late.
        Ok(snapshot) if snapshot.metadata().header.finished => Err(Error::refused(format!(
            "{location} is of a job that has finished or was drained, so nothing is left to run"
        ))),
        opened => load(&opened?, plan).map(Some),
    }
}

/// Which state would go to which operator, if the job would be restored. It locks and changes nothing.
pub fn dry_run(plan: &Plan) -> Result<Option<Matching>, Error> {
    let newest = match plan.settings.get(&keys::CHECKPOINT_DIR) {
        Some(directory) if checkpoint::local_path(&directory)?.exists() => {
            match checkpoint::open(directory) {
                Err(checkpoint::Error::NoSnapshot { .. }) => None,
                opened => Some(opened?),
            }
        }
        _ => None,
    };
    let chosen = Lineage::find(&plan.settings, newest.as_ref())?.choose(newest);
    chosen.map(|snapshot| matching(&snapshot, plan)).transpose()
}
