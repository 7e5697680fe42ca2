//! All of a snapshot at hand, to be changed and written as a new savepoint.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use crate::format::Part;
use crate::storage::savepoint_draft;
use crate::{Error, Header, Kind, Operator, OperatorState, Pending, Snapshot, Spill};

/// The operators of a snapshot with their state. Keyed state stays in its files.
#[derive(Debug, Clone)]
pub struct Contents {
    header: Header,
    /// Each subtask has only its own batches in flight.
    pub operators: Vec<(Operator, OperatorState)>,
}

impl Default for Contents {
    fn default() -> Self {
        let header = Header::new(1, Kind::Savepoint, "bootstrap", &crate::random_id());
        Self { header, operators: Vec::new() }
    }
}

impl Contents {
    /// Remote files are copied to `spill`.
    pub fn read(snapshot: &Snapshot, spill: &Arc<Spill>) -> Result<Self, Error> {
        let metadata = snapshot.metadata();
        let mut operators = Vec::from_iter(metadata.operators.iter().map(|stored| {
            let operator = Operator {
                id: stored.id.clone(),
                id_form: stored.id_form,
                name: stored.name.clone(),
                kind: stored.state_kind.clone(),
                state_kind: Some(stored.state_kind.clone()),
                source_line: stored.source_line.clone(),
                parallelism: stored.parallelism(),
                key_groups: stored.key_groups,
                marks: stored.marks.clone(),
            };
            (operator, OperatorState::empty(stored.parallelism()))
        }));
        let mut in_flight = BTreeMap::<_, Vec<_>>::new();
        snapshot.scan(
            |_| true,
            Some(spill),
            |place, subtask, part| {
                if let Some(batch) = operators[place].1.add(subtask, part) {
                    in_flight.entry((place, subtask as usize)).or_default().push(batch);
                }
                Ok(())
            },
        )?;
        for ((place, subtask), batches) in in_flight {
            operators[place].1.subtasks[subtask].in_flight = batches.into();
        }
        Ok(Self { header: metadata.header.clone(), operators })
    }

    /// Writes a savepoint under `directory`. It has an identity of its own, so a job that is given it
    /// starts from it, and not from its own newer checkpoints.
    pub fn write(&self, directory: &Path) -> Result<Snapshot, Error> {
        let (identity, kind) = (crate::random_id(), Kind::Savepoint);
        let header = Header { identity, kind, origin: None, ..self.header.clone() };
        let job = Vec::from_iter(self.operators.iter().map(|(operator, _)| operator.clone()));
        let mut out = Pending::new(savepoint_draft(directory, header.id)?, header, &job, None)?;
        for (operator, (_, state)) in self.operators.iter().enumerate() {
            state.enumerator.iter().try_for_each(|it| out.write_enumerator(operator, it))?;
            for (index, subtask) in (0..).zip(&state.subtasks) {
                for keyed in &subtask.keyed {
                    out.write_keyed(operator, index, keyed)?;
                }
                subtask.blocks.iter().try_for_each(|it| out.write_block(operator, index, it))?;
                subtask.items.iter().try_for_each(|it| out.write_item(operator, index, it))?;
                subtask
                    .in_flight
                    .iter()
                    .try_for_each(|it| out.write_in_flight(operator, index, it))?;
                subtask
                    .broadcast
                    .iter()
                    .try_for_each(|it| out.write_broadcast(operator, index, it))?;
            }
        }
        out.complete()
    }
}

impl OperatorState {
    /// Takes in a record of a subtask, but gives back a batch in flight.
    pub(crate) fn add(&mut self, subtask: u32, part: Part) -> Option<Vec<u8>> {
        let subtask = &mut self.subtasks[subtask as usize];
        match part {
            Part::Keyed(keyed) => subtask.keyed.push(keyed),
            Part::Block(block) => subtask.blocks.push(block),
            Part::Item(item) => subtask.items.push(item),
            Part::Broadcast(value) => subtask.broadcast = Some(value),
            Part::Enumerator(value) => self.enumerator = Some(value),
            Part::InFlight(batch) => return Some(batch),
        }
        None
    }
}
