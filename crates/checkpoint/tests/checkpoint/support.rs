use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use chainring_checkpoint::*;
use chainring_codec::to_vec;
use chainring_store::KeyedState;

use crate::keyed::{self, Entry};

/// From `"KIND"` and `"ID"`: an id with `#` is positional, `uid:ID` is a uid, any other a name.
pub fn operator(kind: &str, id: &str) -> Operator {
    let (id, id_form, name) = match id.strip_prefix("uid:") {
        Some(uid) => (uid, IdForm::Uid, kind),
        None if id.contains('#') => (id, IdForm::Position, kind),
        None => (id, IdForm::Name, id),
    };
    Operator {
        id: id.into(),
        id_form,
        name: name.into(),
        kind: kind.into(),
        state_kind: (kind != "map").then(|| kind.into()),
        source_line: String::new(),
        parallelism: 1,
        key_groups: 128,
        marks: Marks::default(),
    }
}

pub fn header(storage: &dyn Storage) -> Header {
    Header::new(storage.next_id(0).unwrap(), Kind::Checkpoint, "job", storage.job_id())
}

pub fn sample_job() -> [Operator; 3] {
    let two = |operator| Operator { parallelism: 2, ..operator };
    [operator("source", "source#0"), operator("map", "parse"), two(operator("window", "revenue"))]
}

pub fn sample_keys() -> KeyedState {
    let entries = [("Bronx", (1, 2.5), None), ("Queens", (2, f64::NAN), Some(9))];
    let entry = |(key, state, written)| Entry { written, ..Entry::new(70, key, state) };
    KeyedState { watermark: -5, ..keyed::state(64..128, entries.map(entry)) }
}

/// Completes a snapshot of [`sample_job`] with every kind of record.
pub fn complete_sample(mut pending: Pending) -> Snapshot {
    pending.write_keyed(2, 1, &sample_keys()).unwrap();
    pending.write_item(0, 0, &to_vec(&BTreeMap::from([("offset", 12)])).unwrap()).unwrap();
    pending.write_keyed(2, 0, &keyed::state(0..64, [])).unwrap();
    pending.write_enumerator(0, &to_vec(&["a.csv"]).unwrap()).unwrap();
    pending.write_broadcast(2, 0, &to_vec("rules").unwrap()).unwrap();
    pending.complete().unwrap()
}

pub fn checkpoint(storage: &dyn Storage) -> Snapshot {
    let snapshot = complete_sample(storage.begin(header(storage), &sample_job()).unwrap());
    storage.discard_older().unwrap();
    snapshot
}

pub fn load(snapshot: &Snapshot, job: &[Operator]) -> Result<Vec<OperatorState>, Error> {
    match_state(snapshot.metadata(), job, Unclaimed::Refuse)
        .unwrap()
        .load(snapshot, &keyed::spill())
}

pub fn json_lines(snapshot: &Snapshot, operator: &str) -> Result<String, Error> {
    let mut out = Vec::new();
    snapshot.write_json_lines(operator, &mut out)?;
    Ok(String::from_utf8(out).unwrap())
}

/// All that a snapshot of [`sample_job`] holds.
pub fn printed_sample(snapshot: &Snapshot) -> String {
    ["source", "revenue"].map(|operator| json_lines(snapshot, operator).unwrap()).concat()
}

pub fn copy_as_savepoint(snapshot: &Snapshot, directory: impl AsRef<Path>) -> Snapshot {
    MemoryStorage::default()
        .copy_as_savepoint(snapshot, directory.as_ref(), &Arc::default())
        .unwrap()
}

pub fn latest_id(storage: &dyn Storage) -> Option<u64> {
    storage.latest().unwrap().map(|snapshot| snapshot.metadata().header.id)
}

/// The names in a directory, sorted, without the lock and the job file.
pub fn contents(directory: impl AsRef<Path>) -> Vec<String> {
    let entries = directory.as_ref().read_dir().unwrap();
    let mut names: Vec<_> =
        entries.map(|e| e.unwrap().file_name().into_string().unwrap()).collect();
    names.retain(|name| !name.starts_with("chainring"));
    names.sort();
    names
}

#[track_caller]
pub fn assert_says(error: impl ToString, phrases: &[&str]) {
    let message = error.to_string();
    for phrase in phrases {
        assert!(message.contains(phrase), "no {phrase:?} in: {message}");
    }
}
