//! What the formats have in common: where they read or write, and the options for that.
//!
//! Each format is a type of its own, so that its page in the docs is complete and compile errors
//! name it plainly. The macros of `options` and `sources` give those types their shared methods.

mod options;
mod sources;

use std::path::PathBuf;
use std::sync::Arc;

use chainring_chain::{Fallible, Subtask};
use chainring_checkpoint::S3Url;
#[cfg(any(feature = "avro", feature = "parquet"))]
pub(crate) use options::column_options;
pub(crate) use options::{
    cut_options, field_options, file_options, select_option, text_options, time_options,
};
#[cfg(any(feature = "avro", feature = "parquet"))]
pub(crate) use sources::block_source;
pub(crate) use sources::{source_facts, text_source};

use crate::hive::FolderRoots;
use crate::message::permanent;
use crate::read::{self, ReadOptions};
use crate::write::staged::Packing;
use crate::write::{Compression, FileWriter, Format, RowFormat, WriteOptions};

#[cfg(any(feature = "avro", feature = "parquet"))]
pub(crate) const CHOICE_AND_SCHEMA: &str =
    "a `schema` has its own types, so leave out `decimal` and `time_unit`";

#[derive(Debug)]
pub(crate) enum Location {
    /// Local paths, or URLs on S3.
    Paths(Vec<PathBuf>),
    Stdin,
    Stdout,
    /// A URI that names neither, with the message for it.
    Unknown(String),
}

impl Location {
    /// Each is a path, a `file:` URI or an `s3:` URL.
    pub fn of(paths: impl Iterator<Item = PathBuf>) -> Self {
        let is_uri =
            |text: &str| text.split_once(":/").is_some_and(|(scheme, _)| !scheme.contains('/'));
        let resolve = |path: PathBuf| match S3Url::parse(&path)? {
            Some(url) => Ok(url.to_path()),
            None if path.to_str().is_some_and(is_uri) => chainring_checkpoint::local_path(path),
            None => Ok(path),
        };
        let paths: Result<_, _> = paths.map(resolve).collect();
        paths.map_or_else(|error| Self::Unknown(error.to_string()), Self::Paths)
    }
}

/// `S` is what a source keeps for its readers.
pub(crate) struct Endpoint<S> {
    pub location: Location,
    pub read: ReadOptions,
    write: WriteOptions,
    /// The name of one read option and one write option that the user has set, so that a source can
    /// refuse write options and a sink read options.
    read_option: Option<&'static str>,
    write_option: Option<&'static str>,
    pub shared: Arc<S>,
}

impl<S: Default> Endpoint<S> {
    pub fn new(location: Location) -> Self {
        Self {
            location,
            read: ReadOptions::default(),
            write: WriteOptions::default(),
            read_option: None,
            write_option: None,
            shared: Arc::default(),
        }
    }

    pub fn reading(&mut self, option: &'static str) -> &mut ReadOptions {
        self.read_option = Some(option);
        &mut self.read
    }

    pub fn writing(&mut self, option: &'static str) -> &mut WriteOptions {
        self.write_option = Some(option);
        &mut self.write
    }

    pub fn write_options(&self) -> &WriteOptions {
        &self.write
    }

    pub fn folder_roots(&self) -> FolderRoots {
        match &self.location {
            Location::Paths(paths) => FolderRoots::new(paths, &self.read),
            _ => FolderRoots::default(),
        }
    }

    pub fn replays(&self) -> bool {
        matches!(&self.location, Location::Paths(paths) if !paths.iter().any(|p| read::is_pipe(p)))
    }

    /// The format of text that `encoder` makes.
    pub fn text<E>(&self, encoder: E) -> Fallible<RowFormat<E>> {
        RowFormat::new(encoder, Packing::Text(self.write.compression.unwrap_or(Compression::None)))
    }

    pub fn writer<T, F: Format<T>>(
        &self,
        format: F,
        subtask: &Subtask,
    ) -> Fallible<FileWriter<F, F::Buffer>> {
        if let Some(option) = self.read_option {
            return Err(format!("`{option}` is an option for reading, but this is a sink").into());
        }
        match (&self.location, self.write_option) {
            (Location::Paths(paths), _) if let [directory] = &paths[..] => {
                FileWriter::directory(format, directory, &self.write, subtask)
            }
            (Location::Paths(_), _) => Err("a sink writes to one directory".into()),
            (Location::Unknown(message), _) => Err(permanent(message)),
            (Location::Stdin, _) => Err("a sink cannot write to `stdin()`; use `stdout()`".into()),
            (Location::Stdout, None) => Ok(FileWriter::stdout(format, &self.write, subtask)),
            (Location::Stdout, Some(option)) => {
                Err(format!("`{option}` is an option for part files, not for `stdout()`").into())
            }
        }
    }

    /// `None` is standard input.
    pub fn inputs(&self) -> Fallible<Option<&[PathBuf]>> {
        if let Some(option) = self.write_option {
            return Err(format!("`{option}` is an option for writing, but this is a source").into());
        }
        self.read.time_zone.check()?;
        match &self.location {
            Location::Paths(paths) => Ok(Some(paths)),
            Location::Unknown(message) => Err(permanent(message)),
            Location::Stdin => Ok(None),
            Location::Stdout => Err("a source cannot read `stdout()`; use `stdin()`".into()),
        }
    }
}
