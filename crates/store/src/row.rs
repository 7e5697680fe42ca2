//! One key's state, as it is stored.

use xxhash_rust::xxh3::xxh3_64;

use crate::page::{self, References};
use crate::{Page, PageFiles, PageWriter, Result, varint};

/// One of the two kinds of time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Clock {
    /// The time in the records, which passes when the watermark rises.
    Event,
    /// The time on the machine.
    Processing,
}

impl Clock {
    /// In the order of their numbers.
    pub const BOTH: [Self; 2] = [Self::Event, Self::Processing];
}

/// The times that are stored beside a key's state.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Times {
    /// By [`Clock`]: the key must be in memory by then, as something of it may be due.
    pub wakes: [Option<i64>; 2],
    /// When its latest record came, if it has a time-to-live.
    pub written: Option<i64>,
}

/// A key with its state, or with the news that it has none.
#[derive(Clone, Copy, Debug)]
pub struct Row<'a> {
    /// See [`position`](crate::position()).
    pub position: u64,
    /// The encoded key.
    pub key: &'a [u8],
    /// An encoded [`Value`]. It is empty in a *tombstone*, which hides older rows of its key.
    pub body: &'a [u8],
}

/// What a row holds for its key.
#[derive(Clone, Copy, Debug)]
pub struct Value<'a> {
    /// Its times.
    pub times: Times,
    /// The encoded state.
    pub state: &'a [u8],
    pub(crate) references: &'a [u8],
}

/// The flags of a body: one for each of its times, and these.
const HAS_PAGES: u8 = 1 << 3;

/// About what a row adds to its segment's filter, fences and checksums, and for each wake.
const INDEX_BYTES: u64 = 3;
const WAKE_BYTES: u64 = 16;

impl<'a> Row<'a> {
    #[inline]
    pub(crate) fn write(&self, out: &mut Vec<u8>) {
        out.extend_from_slice(&self.position.to_le_bytes());
        varint::put(self.key.len() as u64, out);
        varint::put(self.body.len() as u64, out);
        out.extend_from_slice(self.key);
        out.extend_from_slice(self.body);
    }

    /// Takes a row off the front of `bytes`. None at their end.
    #[inline]
    pub(crate) fn read(bytes: &mut &'a [u8]) -> Option<Self> {
        let position = varint::take_word(bytes)?;
        let (key, body) = (varint::take(bytes)? as usize, varint::take(bytes)? as usize);
        Some(Self { position, key: bytes.split_off(..key)?, body: bytes.split_off(..body)? })
    }

    /// None for a tombstone.
    #[inline]
    pub fn value(&self) -> Option<Value<'a>> {
        let (&flags, mut rest) = self.body.split_first()?;
        let mut time = |bit: u8| match flags >> bit & 1 {
            0 => None,
            _ => varint::take_word(&mut rest).map(|word| word as i64),
        };
        let times = Times { wakes: [time(0), time(1)], written: time(2) };
        let len = if flags & HAS_PAGES == 0 { 0 } else { varint::take(&mut rest)? as usize };
        let (references, state) = rest.split_at_checked(len)?;
        Some(Value { times, state, references })
    }

    /// About the bytes that it takes on disk, with its pages.
    #[inline]
    pub fn weight(&self) -> u64 {
        let own = (10 + self.key.len() + self.body.len()) as u64 + INDEX_BYTES;
        let Some(value) = self.value() else { return own };
        let pages: u64 = page::references(value.references).map(|it| u64::from(it.len)).sum();
        own + pages + WAKE_BYTES * value.times.wakes.iter().flatten().count() as u64
    }

    /// A hash that tells whether a key's row has changed.
    #[inline]
    pub fn digest(&self) -> u64 {
        xxh3_64(self.body)
    }
}

impl Value<'_> {
    /// Replaces `body` with that of a row, and adds the files of its pages to `files`.
    #[inline]
    pub(crate) fn encode(
        (times, pages, state): (Times, &[Page], &[u8]),
        writer: &PageWriter,
        files: &mut PageFiles,
        body: &mut Vec<u8>,
    ) -> Result {
        body.clear();
        body.push(if pages.is_empty() { 0 } else { HAS_PAGES });
        for (bit, time) in [times.wakes[0], times.wakes[1], times.written].into_iter().enumerate() {
            if let Some(time) = time {
                body[0] |= 1 << bit;
                body.extend_from_slice(&time.to_le_bytes());
            }
        }
        if !pages.is_empty() {
            let out = &mut Vec::new();
            References { out, files, writer, last_file: None }.write(pages)?;
            varint::put(out.len() as u64, body);
            body.append(out);
        }
        body.extend_from_slice(state);
        Ok(())
    }
}
