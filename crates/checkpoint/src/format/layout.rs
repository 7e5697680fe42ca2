//! The fixed-size pieces of a snapshot file: preamble, records, metadata, trailer.

use xxhash_rust::xxh3::xxh3_64_with_seed;

/// The format that this version writes, and the newest that it reads.
pub const FORMAT_VERSION: u32 = 2;

pub const MAGIC: &[u8; 8] = b"CHAINRNG";
pub const PREAMBLE_BYTES: u64 = 16;
pub const TRAILER_BYTES: u64 = 16;

/// The version is followed by its bitwise complement, so damage is not mistaken for a newer format.
pub fn preamble(version: u32) -> Vec<u8> {
    [&MAGIC[..], &version.to_le_bytes(), &(!version).to_le_bytes()].concat()
}

/// Each checksum covers the offset, so intact bytes in the wrong place do not pass.
pub fn checksum(offset: u64, pieces: &[&[u8]]) -> u64 {
    pieces.iter().fold(offset, |seed, piece| xxh3_64_with_seed(piece, seed))
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum RecordKind {
    Block = 1,
    Item = 2,
    Broadcast = 3,
    Enumerator = 4,
    InFlight = 5,
    Keyed = 6,
    File = 7,
}

/// What precedes a record's payload. Fields that its kind has no use for are zero.
#[derive(Debug, Clone, Copy)]
pub struct RecordHead {
    pub kind: RecordKind,
    pub operator: u32,
    pub subtask: u32,
    pub group: u32,
    pub keys: u32,
    pub watermark: i64,
    pub fingerprint: u64,
    pub len: u64,
}

impl RecordHead {
    pub const BYTES: usize = 41;

    pub fn new(kind: RecordKind, subtask: u32) -> Self {
        Self { kind, operator: 0, subtask, group: 0, keys: 0, watermark: 0, fingerprint: 0, len: 0 }
    }

    pub fn to_bytes(self) -> Vec<u8> {
        [
            &[self.kind as u8][..],
            &self.operator.to_le_bytes(),
            &self.subtask.to_le_bytes(),
            &self.group.to_le_bytes(),
            &self.keys.to_le_bytes(),
            &self.watermark.to_le_bytes(),
            &self.fingerprint.to_le_bytes(),
            &self.len.to_le_bytes(),
        ]
        .concat()
    }

    pub fn parse(mut bytes: &[u8]) -> Option<Self> {
        fn next<const N: usize>(bytes: &mut &[u8]) -> Option<[u8; N]> {
            bytes.split_off(..N)?.try_into().ok()
        }
        let bytes = &mut bytes;
        Some(Self {
            kind: match next(bytes)? {
                [1] => RecordKind::Block,
                [2] => RecordKind::Item,
                [3] => RecordKind::Broadcast,
                [4] => RecordKind::Enumerator,
                [5] => RecordKind::InFlight,
                [6] => RecordKind::Keyed,
                [7] => RecordKind::File,
                _ => return None,
            },
            operator: u32::from_le_bytes(next(bytes)?),
            subtask: u32::from_le_bytes(next(bytes)?),
            group: u32::from_le_bytes(next(bytes)?),
            keys: u32::from_le_bytes(next(bytes)?),
            watermark: i64::from_le_bytes(next(bytes)?),
            fingerprint: u64::from_le_bytes(next(bytes)?),
            len: u64::from_le_bytes(next(bytes)?),
        })
    }
}
