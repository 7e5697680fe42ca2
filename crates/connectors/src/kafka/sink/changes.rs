//! Writes inserts and updates as rows, and deletes as tombstones.

use std::sync::Arc;

use chainring_chain::{Data, Fallible, Subtask};

use super::{Encode, KafkaSink, KeyOf, OldKeyOf};
use crate::{Change, KafkaRecord};

impl<T: Data> KafkaSink<T> {
    /// Takes [`Change`]s of `T`. An insert or an update is written as its new row, and a delete as
    /// a tombstone. Call it after [`key`](Self::key), and after choosing how rows are encoded.
    pub fn changes(self) -> KafkaSink<Change<T>> {
        let key = self.key.clone();
        self.changes_by(move |row| key.as_ref().map(|key| key(row)).unwrap_or_default())
    }

    /// Like [`changes`](Self::changes), for changes that have a type `K` of its own for old rows.
    /// `old_key` must give the bytes that [`key`](Self::key) gave for the row.
    pub fn changes_by<K: Data, B: Into<Vec<u8>>>(
        self,
        old_key: impl Fn(&K) -> B + Send + Sync + 'static,
    ) -> KafkaSink<Change<T, K>> {
        let Self { options, encoder, key, .. } = self;
        let has_key = key.is_some();
        let encoder = move |topic: &str, subtask: &Subtask| -> Fallible<Encode<Change<T, K>>> {
            if !has_key {
                return Err(
                    "`changes` needs the key of the rows; give it with `key` before that".into()
                );
            }
            let encode = encoder(topic, subtask)?;
            Ok(Arc::new(move |change| match change {
                Change::Insert(after) | Change::Update { after, .. } => encode(after),
                Change::Delete(_) => Ok(KafkaRecord::default()),
            }))
        };
        let old_key: OldKeyOf<Change<T, K>> =
            Arc::new(move |change| change.before().map(|it| old_key(it).into()));
        let of_delete = old_key.clone();
        let key = key.map(|key| -> KeyOf<Change<T, K>> {
            Arc::new(move |change| {
                change.after().map(|it| key(it)).or_else(|| of_delete(change)).unwrap_or_default()
            })
        });
        KafkaSink { options, encoder: Arc::new(encoder), encode: None, key, old_key: Some(old_key) }
    }
}
