//! Writing records, in any format, to part files or standard output.
//!
//! Plain text for one local directory is written `in_place`. All other output is `staged`: a format
//! that cannot be cut, a store that cannot append, or any number of folders.

mod by_fields;
mod folders;
mod in_place;
mod names;
mod options;
mod rows;
pub(crate) mod staged;
mod stdout;

use std::io;
use std::path::Path;

pub use by_fields::ByFields;
use chainring_chain::{Fallible, Subtask};
use chainring_operators::sink::{Prepared, SinkWriter};
use in_place::{DirectoryWriter, PartCommit};
pub use options::{Compression, WriteOptions};
pub use rows::{Encoder, RowFormat};
use serde::{Deserialize, Serialize};
use staged::{Buffer, Packing, StagedCommit, StagedWriter};
use stdout::StdoutWriter;

use crate::store;

/// The fail points of a file sink that writes in place, in the order it passes them. They need the
/// `failpoints` feature.
pub const FAIL_POINTS: &[&str] = &[
    "file-sink-before-write",
    "file-sink-before-sync",
    "file-sink-after-sync",
    "file-sink-before-close",
    "file-sink-after-prepare",
    "file-sink-before-commit",
    "file-sink-before-rename",
    "file-sink-after-rename",
    "file-sink-after-commit",
    "file-sink-before-sweep",
];

/// The same for one whose output is staged.
pub const STAGED_FAIL_POINTS: &[&str] = &[
    "staged-before-chunk",
    "staged-after-prepare",
    "staged-before-part",
    "staged-within-part",
    "staged-before-receipt",
    "staged-before-reveal",
    "staged-after-commit",
    "staged-before-marker",
    "file-sink-before-sweep",
];

pub(crate) fn fail_point(name: &'static str) -> io::Result<()> {
    debug_assert!(FAIL_POINTS.contains(&name) || STAGED_FAIL_POINTS.contains(&name));
    #[cfg(feature = "failpoints")]
    fail::fail_point!(name, |_| Err(io::Error::from_raw_os_error(5))); // As a disk would fail.
    Ok(())
}

/// A format's way of handing records to an output.
pub trait Format<T>: 'static {
    type Buffer: Buffer;

    fn packing(&self) -> Packing;

    fn write(&mut self, record: T, time: Option<i64>, to: &mut Output<Self::Buffer>) -> Fallible;
}

pub enum Output<B: Buffer> {
    InPlace(Box<DirectoryWriter>),
    Staged(Box<StagedWriter<B>>),
    Stdout(StdoutWriter),
}

#[cfg(feature = "parquet")]
impl<B: Buffer> Output<B> {
    #[inline]
    pub fn staged(&mut self) -> &mut StagedWriter<B> {
        let Self::Staged(writer) = self else {
            unreachable!("only text is written in another way")
        };
        writer
    }
}

/// What a checkpoint stores. A restored writer commits both kinds, whichever it writes itself.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Commit {
    InPlace(PartCommit),
    Staged(StagedCommit),
}

pub struct FileWriter<F, B: Buffer = rows::Rows> {
    format: F,
    output: Output<B>,
    in_place: in_place::Committer,
    restored: staged::Restored,
}

impl<F, B: Buffer> FileWriter<F, B> {
    pub(crate) fn directory<T>(
        format: F,
        path: &Path,
        options: &WriteOptions,
        subtask: &Subtask,
    ) -> Fallible<Self>
    where
        F: Format<T>,
    {
        let is_on_s3 = store::is_on_s3(path);
        let path = if is_on_s3 { path.to_owned() } else { std::path::absolute(path)? };
        let packing = format.packing();
        options.check()?;
        let is_plain = !is_on_s3 && packing.is_plain_text() && options.fields.is_empty();
        let age = options.roll_after(is_plain);
        let output = if is_plain && options.time_pattern.is_none() {
            Output::InPlace(Box::new(DirectoryWriter::open(
                &path,
                options.roll_size,
                age,
                subtask,
            )?))
        } else {
            Output::Staged(Box::new(StagedWriter::open(&path, packing, options, age, subtask)?))
        };
        let in_place = match is_on_s3 {
            true => in_place::Committer::default(),
            false => in_place::Committer::new(&path, subtask.checkpointing),
        };
        Ok(Self { format, output, in_place, restored: staged::Restored::new(Some(&path), subtask) })
    }

    pub(crate) fn stdout(format: F, options: &WriteOptions, subtask: &Subtask) -> Self {
        Self {
            format,
            output: Output::Stdout(StdoutWriter::new(options.stdout_header.clone())),
            in_place: in_place::Committer::default(),
            restored: staged::Restored::new(None, subtask),
        }
    }
}

impl<T, F: Format<T>> SinkWriter<T> for FileWriter<F, F::Buffer> {
    type Commit = Commit;

    #[inline]
    fn write(&mut self, record: T, time: Option<i64>) -> Fallible {
        self.format.write(record, time, &mut self.output)
    }

    fn flush(&mut self) -> Fallible {
        match &mut self.output {
            // Nobody reads a part before its commit.
            Output::InPlace(writer) => writer.check(),
            Output::Staged(writer) => writer.check(),
            Output::Stdout(writer) => writer.flush(),
        }
    }

    fn watermark(&mut self, time: i64) -> Fallible {
        if let Output::Staged(writer) = &mut self.output {
            writer.set_watermark(time);
        }
        Ok(())
    }

    fn idle(&mut self, is_idle: bool) -> Fallible {
        match &mut self.output {
            Output::Staged(writer) => writer.set_idle(is_idle),
            _ => Ok(()),
        }
    }

    fn prepare(&mut self, prepared: &mut Prepared<Commit>) -> Fallible {
        self.in_place.prepared();
        self.restored.prepared()?;
        match &mut self.output {
            Output::InPlace(writer) => writer.prepare(prepared),
            Output::Staged(writer) => writer.prepare(prepared),
            Output::Stdout(writer) => writer.flush(),
        }
    }

    fn commit(&mut self, commit: Commit) -> Fallible {
        match (commit, &mut self.output) {
            (Commit::InPlace(part), Output::InPlace(writer)) => {
                let is_own = writer.published(&part);
                self.in_place.commit(part, is_own)
            }
            (Commit::InPlace(part), _) => self.in_place.commit(part, false),
            (Commit::Staged(commit), Output::Staged(writer)) if writer.has_prepared(&commit) => {
                writer.commit()
            }
            (Commit::Staged(commit), output) => {
                let is_here = self.restored.commit(&commit)?;
                if let (Output::Staged(writer), true) = (output, is_here) {
                    writer.take_over_folders(&commit);
                }
                Ok(())
            }
        }
    }

    fn checkpoint_complete(&mut self) -> Fallible {
        self.in_place.checkpoint_complete()?;
        self.restored.checkpoint_complete()?;
        match &mut self.output {
            Output::InPlace(writer) => writer.sweep(),
            Output::Staged(writer) => writer.checkpoint_complete(),
            Output::Stdout(_) => Ok(()),
        }
    }
}
