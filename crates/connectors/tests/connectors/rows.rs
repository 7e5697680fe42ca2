//! Records for the tests of formats with a schema, and a small engine for sinks.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use chainring_chain::{Fallible, Subtask};
use chainring_connectors::Timestamp;
use chainring_operators::sink::{Prepared, Sink, SinkWriter};
use rust_decimal::Decimal;
use serde::{Deserialize, Serialize};

use crate::driver::stored;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Sale {
    pub id: u32,
    pub country: Option<String>,
    pub at: Timestamp,
}

pub fn sale(id: u32, country: &str) -> Sale {
    let at = Timestamp::from_millis(1_700_000_000_000 + i64::from(id));
    Sale { id, country: Some(country.to_owned()), at }
}

pub fn sales(count: u32) -> Vec<Sale> {
    (0..count).map(|id| sale(id, ["DE", "FR", "JP"][id as usize % 3])).collect()
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    Open,
    Paid,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Payment {
    Cash,
    Card { last_digits: u16 },
    Voucher(String),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Line {
    pub product: String,
    pub count: Option<i16>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Everything {
    #[serde(alias = "number")]
    pub id: i64,
    pub small: u8,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub note: String,
    pub seen: Vec<Timestamp>,
    pub is_gift: bool,
    pub weight: f32,
    pub score: Option<f64>,
    pub at: Timestamp,
    pub day: jiff::civil::Date,
    pub price: Decimal,
    pub status: Status,
    pub payment: Payment,
    pub address: std::net::IpAddr,
    pub photo: Vec<u8>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub lines: Vec<Line>,
    pub main_line: Option<Line>,
    pub stock: BTreeMap<u32, Vec<Option<String>>>,
    pub place: (f64, f64),
}

pub fn everything() -> Vec<Everything> {
    let line = |count| Line { product: "tea \u{1F375}".to_owned(), count };
    let full = Everything {
        id: i64::MIN,
        small: 255,
        note: "n".to_owned(),
        seen: vec![Timestamp::from_millis(1500)],
        is_gift: true,
        weight: 0.25,
        score: Some(-1e300),
        at: Timestamp::from_millis(-1),
        day: jiff::civil::date(2024, 2, 29),
        price: "-1234.50".parse().unwrap(),
        status: Status::Paid,
        payment: Payment::Card { last_digits: 4242 },
        address: [192, 0, 2, 7].into(),
        photo: vec![0xFF, 0],
        lines: vec![line(Some(-3)), line(None)],
        main_line: Some(line(None)),
        stock: [(7, vec![None, Some(String::new())]), (9, vec![])].into(),
        place: (52.5, 13.25),
    };
    let (lines, stock, photo) = Default::default();
    let empty = Everything {
        id: 1,
        note: String::new(),
        score: None,
        lines,
        main_line: None,
        stock,
        photo,
        payment: Payment::Cash,
        ..full.clone()
    };
    let voucher = Everything {
        id: 2,
        payment: Payment::Voucher("x".into()),
        status: Status::Open,
        ..full.clone()
    };
    vec![full, empty, voucher]
}

pub fn subtask(index: usize, parallelism: usize) -> Subtask {
    let mut subtask = Subtask::new(index, parallelism);
    subtask.checkpointing = true;
    subtask
}

/// The ready output, and all that a checkpoint would hold.
pub fn prepare<T, W: SinkWriter<T>>(
    writer: &mut W,
    last: bool,
) -> (Vec<W::Commit>, Vec<W::Commit>) {
    let mut prepared = Prepared::new(last);
    writer.prepare(&mut prepared).unwrap();
    let (ready, unfinished) = stored(&prepared.into_parts());
    (ready.clone(), [ready, unfinished].concat())
}

pub fn commit<T, W: SinkWriter<T>>(writer: &mut W, commits: &[W::Commit]) -> Fallible {
    commits.iter().try_for_each(|commit| writer.commit(commit.clone()))
}

/// Takes a checkpoint to its end, and gives what it holds.
pub fn checkpoint<T, W: SinkWriter<T>>(writer: &mut W, last: bool) -> Vec<W::Commit> {
    let (ready, all) = prepare(writer, last);
    commit(writer, &ready).unwrap();
    writer.checkpoint_complete().unwrap();
    all
}

pub fn try_write<T>(sink: impl Sink<T>, records: impl IntoIterator<Item = T>) -> Fallible {
    let mut writer = sink.writer(&subtask(0, 1))?;
    records.into_iter().try_for_each(|record| writer.write(record, None))?;
    checkpoint(&mut writer, true);
    Ok(())
}

#[track_caller]
pub fn write<T>(sink: impl Sink<T>, records: impl IntoIterator<Item = T>) {
    try_write(sink, records).unwrap();
}

#[track_caller]
pub fn assert_refused<T>(sink: impl Sink<T>, record: T, expected: &str) {
    let error = try_write(sink, [record]).unwrap_err().to_string();
    assert!(error.contains(expected), "{error}");
}

/// All files under a directory, hidden ones too, sorted.
pub fn files(directory: &Path) -> Vec<PathBuf> {
    let entries = walkdir::WalkDir::new(directory).sort_by_file_name().into_iter().flatten();
    entries.filter(|entry| entry.file_type().is_file()).map(|entry| entry.into_path()).collect()
}

pub fn sorted<T: Ord>(mut records: Vec<T>) -> Vec<T> {
    records.sort();
    records
}
