//! Sends each row to the owner of its key.

use chainring_chain::{AnyBatch, Fallible, Router};
use chainring_codec::{KeyHasher, key_group, subtask_of};

use crate::data::{Column, RowGroups, TableBatch};

/// Hashes these columns as the keyed shell hashes the [`Packed`](crate::data::Packed) key.
pub struct ColumnRouter(pub Vec<usize>);

impl Router for ColumnRouter {
    fn route(
        &self,
        batch: &mut dyn AnyBatch,
        channels: u32,
        key_groups: u32,
        choices: &mut Vec<u32>,
    ) -> Fallible {
        let Some(chunk) = TableBatch::of(batch).chunk() else { return Ok(()) };
        let columns =
            Vec::from_iter(self.0.iter().map(|index| Column::new(&chunk.columns[*index])));
        let (keys, mut hasher) = (RowGroups::of(&columns, chunk.rows()), KeyHasher::default());
        let mut owners = Vec::with_capacity(keys.firsts.len());
        for key in keys.packed(&columns).iter() {
            let hash = hasher.hash(serde_bytes::Bytes::new(key))?;
            owners.push(subtask_of(key_group(hash, key_groups), key_groups, channels));
        }
        choices.extend(keys.groups.iter().map(|key| owners[*key as usize]));
        Ok(())
    }

    fn render_key(&self, batch: &mut dyn AnyBatch, index: usize) -> Option<String> {
        let (chunk, row) = TableBatch::of(batch).find_row(index)?;
        Some(chunk.render(row, self.0.iter().copied()))
    }
}
