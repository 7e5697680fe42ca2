//! What the formats have in common: where they read or write, and the options for that.
//!
//! Each format is a type of its own, so that its page in the docs is complete and compile errors
//! name it plainly. The macros here give those types their shared methods.

use std::path::PathBuf;
use std::sync::Arc;

use chainring_chain::{Fallible, Subtask};
use chainring_operators::source::{Discovery, Found};

use crate::message::permanent;
use crate::read::{self, Decoder, FileReader, FileSourceShared, FileSplit, ReadOptions, SeenFiles};
use crate::write::{FileWriter, WriteOptions};

#[derive(Debug)]
pub(crate) enum Location {
    Paths(Vec<PathBuf>),
    Stdin,
    Stdout,
    /// A URI that names no local file, with the message for it.
    Remote(String),
}

impl Location {
    /// Each is a path or a `file:` URI.
    pub fn of(paths: impl Iterator<Item = PathBuf>) -> Self {
        let is_uri =
            |text: &str| text.split_once(":/").is_some_and(|(scheme, _)| !scheme.contains('/'));
        let local = |path: PathBuf| match path.to_str().is_some_and(is_uri) {
            true => chainring_checkpoint::local_path(path),
            false => Ok(path),
        };
        let paths: Result<_, _> = paths.map(local).collect();
        paths.map_or_else(|error| Self::Remote(error.to_string()), Self::Paths)
    }
}

pub(crate) struct Endpoint<D> {
    pub location: Location,
    read: ReadOptions,
    write: WriteOptions,
    /// The name of one read option and one write option that the user has set, so that a source can
    /// refuse write options and a sink read options.
    read_option: Option<&'static str>,
    write_option: Option<&'static str>,
    shared: Arc<FileSourceShared<D>>,
}

impl<D> Endpoint<D> {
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

    pub fn replays(&self) -> bool {
        matches!(&self.location, Location::Paths(paths) if !paths.iter().any(|p| read::is_pipe(p)))
    }

    pub fn writer<E>(&self, encoder: E, subtask: &Subtask) -> Fallible<FileWriter<E>> {
        if let Some(option) = self.read_option {
            return Err(format!("`{option}` is an option for reading, but this is a sink").into());
        }
        match (&self.location, self.write_option) {
            (Location::Paths(paths), _) if let [directory] = &paths[..] => {
                FileWriter::directory(encoder, directory, &self.write, subtask)
            }
            (Location::Paths(_), _) => Err("a sink writes to one directory".into()),
            (Location::Remote(message), _) => Err(permanent(message)),
            (Location::Stdin, _) => Err("a sink cannot write to `stdin()`; use `stdout()`".into()),
            (Location::Stdout, None) => Ok(FileWriter::stdout(encoder, &self.write)),
            (Location::Stdout, Some(option)) => {
                Err(format!("`{option}` is an option for part files, not for `stdout()`").into())
            }
        }
    }
}

impl<D: Decoder> Endpoint<D> {
    pub fn discover(
        &self,
        decoder: D,
        seen: &mut SeenFiles,
        found: &mut Discovery<FileSplit>,
    ) -> Fallible<Found> {
        read::discover(self.inputs()?, &self.read, decoder, &self.shared, seen, found)
    }

    pub fn reader(&self, decoder: D, subtask: &Subtask) -> Fallible<FileReader<D>> {
        FileReader::new(self.inputs()?, decoder, &self.read, &self.shared, subtask)
    }

    /// `None` is standard input.
    fn inputs(&self) -> Fallible<Option<&[PathBuf]>> {
        if let Some(option) = self.write_option {
            return Err(format!("`{option}` is an option for writing, but this is a source").into());
        }
        match &self.location {
            Location::Paths(paths) => Ok(Some(paths)),
            Location::Remote(message) => Err(permanent(message)),
            Location::Stdin => Ok(None),
            Location::Stdout => Err("a source cannot read `stdout()`; use `stdin()`".into()),
        }
    }
}

/// Constructors, the options of every format, `Debug` and `Source`, for a struct with the fields
/// `endpoint` and `format` and a method `decoder`.
macro_rules! endpoint {
    ($name:ident $(<$t:ident>)?, $label:literal, $decoder:ty, $record:ty) => {
        const _: () = {
            use std::fmt;
            use std::path::Path;
            use std::time::Duration;

            use chainring_operators::source::{Discovery, Found, Source};
            use $crate::Rate;
            use $crate::endpoint::Location;
            use $crate::read::{FileReader, FileSplit, SeenFiles};

            impl $(<$t>)? $name $(<$t>)? {
                /// As a source, reads a file, a pipe, a pattern such as `logs/*/day-*`, or all the
                /// files under a directory except those whose names start with `.` or `_`. The job
                /// fails if there is none. Input that is compressed with gzip or zstd is unpacked.
                ///
                /// As a sink, writes part files into this directory, exactly once if the job takes
                /// checkpoints. A part's name starts with `.` until it is committed.
                ///
                /// The path may be a `file:` URI.
                pub fn new(path: impl AsRef<Path>) -> Self {
                    Self::from_paths([path])
                }

                /// Reads several paths, each as [`new`](Self::new) does. No file is read twice.
                pub fn from_paths(paths: impl IntoIterator<Item: AsRef<Path>>) -> Self {
                    let paths = paths.into_iter().map(|path| path.as_ref().to_owned());
                    Self::at(Location::of(paths))
                }

                /// Reads standard input, which cannot be read again after a crash.
                pub fn stdin() -> Self {
                    Self::at(Location::Stdin)
                }

                /// Writes whole lines to standard output, at least once. If its reader goes away,
                /// as `head` does, the job ends quietly.
                pub fn stdout() -> Self {
                    Self::at(Location::Stdout)
                }

                fn at(location: Location) -> Self {
                    Self { endpoint: Endpoint::new(location), format: Default::default() }
                }

                /// Reading: looks for new and growing files this often, and never ends.
                ///
                /// A file is known by its inode and its contents, so each record is read once
                /// though files are renamed, rotated, compressed or mounted elsewhere. Where that
                /// cannot be known, the job fails and names the file. A last line without a line
                /// end waits until its file has been quiet for a while, unless it is plainly whole.
                pub fn follow(mut self, interval: Duration) -> Self {
                    self.endpoint.reading("follow").follow = Some(interval);
                    self
                }

                /// Reading: gives at most this many records a second, over all files and all
                /// subtasks in the process, with no burst at the start or after a stall.
                pub fn rate(mut self, per_second: impl Into<Rate>) -> Self {
                    self.endpoint.reading("rate").rate = Some(per_second.into());
                    self
                }

                /// Reading: rejects a longer record without holding it in memory. The default is
                /// 16 MiB.
                pub fn max_record_size(mut self, bytes: usize) -> Self {
                    self.endpoint.reading("max_record_size").max_record_size = bytes.max(1);
                    self
                }

                /// Writing: ends a part file when it reaches this size. The default is 128 MiB.
                pub fn roll_size(mut self, bytes: u64) -> Self {
                    self.endpoint.writing("roll_size").roll_size = bytes;
                    self
                }

                /// Writing: ends a part file at the first checkpoint at which it is this old, or
                /// within a second if the job takes none. The default is 10 seconds.
                pub fn roll_after(mut self, age: Duration) -> Self {
                    self.endpoint.writing("roll_after").roll_after = age;
                    self
                }

                /// Writing: puts each record in a sub-folder named after its event time in UTC,
                /// by a `strftime` pattern such as `"date=%Y-%m-%d/hour=%H"`. A record without
                /// one, such as a dead letter, goes by the time at which it is written.
                pub fn folders_by_time(mut self, pattern: impl Into<String>) -> Self {
                    self.endpoint.writing("folders_by_time").folders = Some(pattern.into());
                    self
                }
            }

            impl $(<$t>)? fmt::Debug for $name $(<$t>)? {
                fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                    f.debug_struct(stringify!($name))
                        .field("location", &self.endpoint.location)
                        .field("format", &self.format)
                        .finish_non_exhaustive()
                }
            }

            impl $(<$t: chainring_chain::Data>)? Source for $name $(<$t>)? {
                type Record = $record;
                type Split = FileSplit;
                type Seen = SeenFiles;
                type Reader = FileReader<$decoder>;

                fn discover(
                    &self,
                    seen: &mut SeenFiles,
                    found: &mut Discovery<FileSplit>,
                ) -> Fallible<Found> {
                    self.endpoint.discover(self.decoder()?, seen, found)
                }

                fn reader(&self, subtask: &Subtask) -> Fallible<Self::Reader> {
                    self.endpoint.reader(self.decoder()?, subtask)
                }

                fn name(&self) -> &'static str {
                    concat!("read-", $label)
                }

                fn replays(&self) -> bool {
                    self.endpoint.replays()
                }

                fn resumes_from_commits(&self) -> bool {
                    false
                }

                fn reopens(&self) -> bool {
                    matches!(self.endpoint.location, Location::Paths(_))
                }

                fn sequential(&self) -> bool {
                    true
                }
            }
        };
    };
}

/// The options of formats whose records have fields.
macro_rules! typed_options {
    ($name:ident) => {
        impl<T> $name<T> {
            /// Reading: takes only these fields, and fills `T` with them in order, for a job that
            /// learns their names at run time. `T` is typically a tuple, such as
            /// `(Timestamp, String, Option<f64>)`.
            ///
            /// In JSON, `a.b` is nested and `a.0` is in an array. Values are read as in CSV: a
            /// number may be in quotes, anything can be a `String`, and a null or absent field is
            /// empty. A name that the input does not have at all fails the job.
            pub fn select(mut self, fields: impl IntoIterator<Item: Into<String>>) -> Self {
                self.endpoint.reading("select");
                self.format.selected = Some(fields.into_iter().map(Into::into).collect());
                self
            }

            /// Reading: says what `03/04/2019` means in a [`Timestamp`](crate::Timestamp).
            ///
            /// Unset, each file's first date that has one meaning decides, such as `23/03/2019`.
            /// If its first 16 MiB have none, the job fails.
            pub fn date_order(mut self, order: $crate::DateOrder) -> Self {
                self.endpoint.reading("date_order").notation.date_order = Some(order);
                self
            }

            /// Reading: says what a number counts in a [`Timestamp`](crate::Timestamp).
            ///
            /// Unset, it is milliseconds, and is refused if that gives no plausible time.
            pub fn epoch_unit(mut self, unit: $crate::EpochUnit) -> Self {
                self.endpoint.reading("epoch_unit").epoch_unit = Some(unit);
                self
            }
        }
    };
}

/// The options of formats that can be read from the middle of a file.
macro_rules! cut_options {
    ($name:ident $(<$t:ident>)?) => {
        impl $(<$t>)? $name $(<$t>)? {
            /// Reading: cuts a file into splits of this size, to be read in parallel. The default
            /// is 32 MiB. `u64::MAX` keeps each file whole, and so its records in order.
            pub fn split_size(mut self, bytes: u64) -> Self {
                self.endpoint.reading("split_size").split_size = bytes.max(1);
                self
            }
        }
    };
}

pub(crate) use {cut_options, endpoint, typed_options};
