//! Sends each row to the owner of its key.

use chainring_chain::{AnyBatch, Fallible, Router};
use chainring_codec::{KeyHasher, key_group, subtask_of};

use crate::data::{Column, TableBatch};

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
        let owners =
            Vec::from_iter((0..key_groups).map(|group| subtask_of(group, key_groups, channels)));
        let (mut hasher, mut key) = (KeyHasher::default(), Vec::new());
        for row in 0..chunk.rows() {
            key.clear();
            columns.iter().for_each(|column| column.pack(row, &mut key));
            let hash = hasher.hash(serde_bytes::Bytes::new(&key))?;
            choices.push(owners[key_group(hash, key_groups) as usize]);
        }
        Ok(())
    }

    fn render_key(&self, batch: &mut dyn AnyBatch, index: usize) -> Option<String> {
        Some(TableBatch::of(batch).row(index).render(0, self.0.iter().copied()))
    }
}
