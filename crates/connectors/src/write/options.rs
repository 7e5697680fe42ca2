//! What a user can say about part files.

use std::time::Duration;

use chainring_chain::Fallible;
use serde::{Deserialize, Serialize};

use super::stdout::HeaderFlag;

/// How part files are compressed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Compression {
    /// Not at all.
    None,
    /// With gzip, which in Avro is called deflate.
    Gzip,
    /// With Zstandard.
    Zstd,
    /// With Snappy. It is for Parquet and Avro only.
    Snappy,
}

#[derive(Clone, Debug)]
pub struct WriteOptions {
    pub roll_size: u64,
    pub roll_after: Option<Duration>,
    pub compression: Option<Compression>,
    pub time_pattern: Option<String>,
    pub fields: Vec<String>,
    /// Whether the folders by field are above those by time.
    pub fields_first: bool,
    pub success_marker: bool,
    pub(super) stdout_header: HeaderFlag,
}

impl Default for WriteOptions {
    fn default() -> Self {
        Self {
            roll_size: 128 << 20,
            roll_after: None,
            compression: None,
            time_pattern: None,
            fields: Vec::new(),
            fields_first: false,
            success_marker: false,
            stdout_header: HeaderFlag::default(),
        }
    }
}

impl WriteOptions {
    /// Plain local text is read as it comes. Other output is queried, which pays for each file.
    pub(super) fn roll_after(&self, is_plain: bool) -> Duration {
        self.roll_after.unwrap_or(Duration::from_secs(if is_plain { 10 } else { 5 * 60 }))
    }

    pub(super) fn check(&self) -> Fallible {
        if self.success_marker && self.time_pattern.is_none() {
            return Err(
                "`success_marker` marks the folders of `folders_by_time`; give that too".into()
            );
        }
        Ok(())
    }
}
