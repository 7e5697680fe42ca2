//! A part file that is still being written.

use std::fs::File;
use std::io::{self, Write};
use std::time::Instant;

use chainring_chain::Fallible;

use super::commit::PartCommit;
use crate::message::Cannot;
use crate::store::close;
use crate::write::fail_point;

/// It opens its file by name for each append, which fails once a restore has taken the file over.
pub(super) struct Part {
    /// Its `length` is what the file holds.
    pub file: PartCommit,
    pub buffer: Vec<u8>,
    pub started: Instant,
    synced: u64,
    /// Why the file may lack bytes that were written to it. The OS reports such a loss only once,
    /// so a second sync would succeed and prove nothing.
    damage: Option<String>,
}

impl Part {
    pub fn new(file: PartCommit, header: Vec<u8>) -> Self {
        Self { file, buffer: header, started: Instant::now(), synced: 0, damage: None }
    }

    pub fn len(&self) -> u64 {
        self.file.length + self.buffer.len() as u64
    }

    /// Fails if the part can never be committed.
    pub fn check(&self) -> Fallible {
        self.damage.as_deref().map_or(Ok(()), |damage| Err(damage.into()))
    }

    /// Moves the buffer to the file.
    pub fn spill(&mut self) -> Fallible {
        if self.buffer.is_empty() { Ok(()) } else { self.write_out(close) }
    }

    /// Makes all that was written durable, except for the file's name.
    pub fn sync(&mut self) -> Fallible {
        if self.synced < self.len() {
            self.write_out(sync_and_close)?;
            self.synced = self.len();
        }
        Ok(())
    }

    fn write_out(&mut self, end: fn(File) -> io::Result<()>) -> Fallible {
        self.check()?;
        let path = self.file.hidden_path();
        let file = self.append().cannot("write", &path)?;
        end(file).cannot("write", &path).inspect_err(|error| self.damage = Some(error.to_string()))
    }

    fn append(&mut self) -> io::Result<File> {
        let written = self.file.length;
        let mut file =
            File::options().append(true).create(written == 0).open(self.file.hidden_path())?;
        // An append that failed half-way is tried again at the next checkpoint.
        if file.metadata()?.len() > written {
            file.set_len(written)?;
        }
        fail_point("file-sink-before-write")?;
        file.write_all(&self.buffer)?;
        self.file.length = self.len();
        self.buffer = Vec::new();
        Ok(file)
    }
}

fn sync_and_close(file: File) -> io::Result<()> {
    fail_point("file-sink-before-sync")?;
    file.sync_data()?;
    fail_point("file-sink-after-sync")?;
    close(file)
}
