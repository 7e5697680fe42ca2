//! Line numbers for splits that begin in the middle of a file.

use std::collections::BTreeMap;

use parking_lot::Mutex;

use super::Rest;
use super::fault::Fault;
use super::input::{CHUNK, FileText};
use super::known::KnownFile;
use super::split::{FileSplit, Position};

/// Counts only when a bad record asks, and goes on from the nearest earlier count.
#[derive(Default)]
pub(super) struct LineNumbers {
    /// By file and offset.
    before: Mutex<BTreeMap<(u64, u64), u64>>,
}

impl LineNumbers {
    /// `NAME:LINE` for the record that comes after `lines` lines of `split`. It is the name alone
    /// if the lines before the split can no longer be counted.
    pub fn origin(&self, split: &FileSplit, lines: u64) -> String {
        match self.before(split) {
            Ok(before) => format!("{}:{}", split.name, before + lines + 1),
            Err(_) => split.name.clone(),
        }
    }

    fn before(&self, split: &FileSplit) -> Result<u64, Fault> {
        let (Some(file), 1..) = (split.file(), split.start) else { return Ok(0) };
        let to = Position::before(split.start).offset;
        let key = |offset| (split.tail.map_or(file.fingerprint, |tail| tail.family), offset);
        let nearest = self.before.lock().range(key(0)..=key(to)).last().map(|(k, &n)| (k.1, n));
        let (from, mut lines) = nearest.unwrap_or_default();
        if from < to {
            lines += count(file, from, to)?;
            self.before.lock().insert(key(to), lines);
        }
        Ok(lines)
    }
}

fn count(file: &KnownFile, from: u64, to: u64) -> Result<u64, Fault> {
    let (mut text, mut chunk) = (FileText::open(file, from, false)?, Vec::new());
    text.catch_up(u64::MAX)?;
    let (mut lines, mut left, mut rest) = (0, to - from, Rest::Ready);
    while left > 0 && rest == Rest::Ready {
        chunk.clear();
        rest = text.append(left.min(CHUNK as u64) as usize, &mut chunk)?;
        lines += memchr::memchr_iter(b'\n', &chunk).count() as u64;
        left -= chunk.len() as u64;
    }
    Ok(lines)
}
