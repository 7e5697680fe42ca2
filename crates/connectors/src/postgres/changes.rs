//! Applies inserts, updates and deletes to a table.

use chainring_chain::{Data, Fallible, Subtask};
use chainring_operators::sink::{PartitionKey, Sink};

use super::rows::Rows;
use super::sample::sample;
use super::writer::TableWriter;
use super::{Postgres, key};
use crate::Change;
use crate::change::key_has_changed;
use crate::delivery::WriteAheadWriter;

/// A sink that applies [`Change`]s to a PostgreSQL table. [`Postgres::changes`] makes one.
#[derive(Clone, Debug)]
#[must_use = "a sink does nothing until a job writes to it"]
pub struct PostgresChanges(pub(super) Postgres);

impl<T: Data, K: Data> Sink<Change<T, K>> for PostgresChanges {
    type Writer = WriteAheadWriter<TableWriter<Change<T, K>>>;

    fn writer(&self, subtask: &Subtask) -> Fallible<Self::Writer> {
        let key = self
            .0
            .key
            .clone()
            .ok_or("`changes` needs the key of the rows; give it with `upsert`")?;
        let check = |rows: &mut Rows| {
            sample::<T>().iter().try_for_each(|row| rows.check_types(row))?;
            rows.allow_deletes(sample::<K>().as_ref())
        };
        let is_alone = subtask.parallelism == 1;
        let push = move |rows: &mut Rows, change: &Change<T, K>| match change {
            Change::Delete(before) => rows.push_delete(before),
            Change::Update { before: Some(before), after }
                if key::texts_of(before, &key) != key::texts_of(after, &key) =>
            {
                if !is_alone && key::hash_of(before, &key) != key::hash_of(after, &key) {
                    return Err(key_has_changed());
                }
                Ok(rows.push_delete(before)? + rows.push(after)?)
            }
            Change::Insert(after) | Change::Update { after, .. } => rows.push(after),
        };
        Ok(self.0.writer_of(TableWriter::open(&self.0, subtask, check, Box::new(push))?, subtask))
    }

    fn name(&self) -> &'static str {
        "write-postgres"
    }

    fn partition_key(&self) -> Option<PartitionKey<Change<T, K>>> {
        let columns = self.0.key.clone()?;
        Some(PartitionKey::new(move |change: &Change<T, K>| match change {
            Change::Insert(after) | Change::Update { after, .. } => key::hash_of(after, &columns),
            Change::Delete(before) => key::hash_of(before, &columns),
        }))
    }
}
