//! Writing records, in any format, to part files or standard output.

mod commit;
mod directory;
mod folders;
mod part;
mod receipts;
mod stdout;

use std::path::Path;
use std::time::Duration;

use chainring_chain::{Fallible, Subtask};
use chainring_operators::sink::{Prepared, SinkWriter};

pub use commit::FAIL_POINTS;
use commit::PartCommit;
use directory::DirectoryWriter;
use receipts::Committer;
use stdout::{HeaderFlag, StdoutWriter};

/// A format's way of writing records.
pub trait Encoder<T>: Send + 'static {
    /// Appends what goes before `first` at the start of an output.
    fn header(&mut self, _first: &T, _out: &mut Vec<u8>) -> Fallible {
        Ok(())
    }

    /// The end of a part file's name, from the dot on. It is asked after the header.
    fn extension(&self) -> String;

    /// Appends a record and its line end, or refuses one that would not be read back unchanged.
    fn encode(&mut self, record: &T, out: &mut Vec<u8>) -> Fallible;
}

#[derive(Clone, Debug)]
pub struct WriteOptions {
    pub roll_size: u64,
    pub roll_after: Duration,
    pub folders: Option<String>,
    stdout_header: HeaderFlag,
}

impl Default for WriteOptions {
    fn default() -> Self {
        Self {
            roll_size: 128 << 20,
            roll_after: Duration::from_secs(10),
            folders: None,
            stdout_header: HeaderFlag::default(),
        }
    }
}

pub struct FileWriter<E> {
    encoder: E,
    output: Output,
    committer: Committer,
}

enum Output {
    Directory(Box<DirectoryWriter>),
    Stdout(StdoutWriter),
}

impl<E> FileWriter<E> {
    pub(crate) fn directory(
        encoder: E,
        path: &Path,
        options: &WriteOptions,
        subtask: &Subtask,
    ) -> Fallible<Self> {
        let writer = DirectoryWriter::open(path, options, subtask)?;
        let committer = Committer::new(writer.directory(), subtask.checkpointing);
        Ok(Self { encoder, output: Output::Directory(Box::new(writer)), committer })
    }

    pub(crate) fn stdout(encoder: E, options: &WriteOptions) -> Self {
        let output = Output::Stdout(StdoutWriter::new(options.stdout_header.clone()));
        Self { encoder, output, committer: Committer::default() }
    }
}

impl<T, E: Encoder<T>> SinkWriter<T> for FileWriter<E> {
    type Commit = PartCommit;

    fn write(&mut self, record: T, time: Option<i64>) -> Fallible {
        match &mut self.output {
            Output::Directory(writer) => writer.write(&mut self.encoder, &record, time),
            Output::Stdout(writer) => writer.write(&mut self.encoder, &record),
        }
    }

    fn flush(&mut self) -> Fallible {
        match &mut self.output {
            // Nobody reads a part before its commit.
            Output::Directory(writer) => writer.check(),
            Output::Stdout(writer) => writer.flush(),
        }
    }

    fn prepare(&mut self, prepared: &mut Prepared<PartCommit>) -> Fallible {
        self.committer.prepared();
        match &mut self.output {
            Output::Directory(writer) => writer.prepare(prepared),
            Output::Stdout(writer) => writer.flush(),
        }
    }

    fn commit(&mut self, commit: PartCommit) -> Fallible {
        let is_own = match &mut self.output {
            Output::Directory(writer) => writer.published(&commit),
            Output::Stdout(_) => false,
        };
        self.committer.commit(commit, is_own)
    }

    fn checkpoint_complete(&mut self) -> Fallible {
        self.committer.checkpoint_complete()?;
        match &mut self.output {
            Output::Directory(writer) => writer.sweep(),
            Output::Stdout(_) => Ok(()),
        }
    }
}
