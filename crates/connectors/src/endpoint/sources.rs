//! `Source`, for a struct with the field `endpoint`.

/// For a format of text, which has a method `decoder`.
macro_rules! text_source {
    ($name:ident $(<$($t:ident),+>)?, $label:literal, $decoder:ty, $record:ty) => {
        const _: () = {
            use chainring_chain::{Fallible, Subtask};
            use chainring_operators::source::{Discovery, Found, Source};
            use $crate::read::{self, FileReader, FileSplit, SeenFiles};

            impl $(<$($t: chainring_chain::Data),+>)? Source for $name $(<$($t),+>)? {
                type Record = $record;
                type Reader = FileReader<$decoder>;

                $crate::endpoint::source_facts!($label);

                fn discover(&self, seen: &mut SeenFiles, found: &mut Discovery<FileSplit>) -> Fallible<Found> {
                    let (decoder, it) = (self.decoder()?, &self.endpoint);
                    read::discover(it.inputs()?, &it.read, decoder, &it.shared, seen, found)
                }

                fn reader(&self, subtask: &Subtask) -> Fallible<Self::Reader> {
                    let (decoder, it) = (self.decoder()?, &self.endpoint);
                    FileReader::new(it.inputs()?, decoder, &it.read, &it.shared, subtask)
                }
            }
        };
    };
}

/// For a format of blocks, which has a method `block_format`.
#[cfg(any(feature = "avro", feature = "parquet"))]
macro_rules! block_source {
    ($name:ident $(<$($t:ident),+>)?, $label:literal, $format:ty, $record:ty) => {
        const _: () = {
            use chainring_chain::{Fallible, Subtask};
            use chainring_operators::source::{Discovery, Found, Source};
            use $crate::read::blocks::{self, BlockReader};
            use $crate::read::{FileSplit, SeenFiles};

            impl $(<$($t),+>)? $name $(<$($t),+>)? {
                /// Reading: rejects a larger page, block or footer before anything is allocated for
                /// it. The default is 256 MiB.
                pub fn max_block_size(mut self, bytes: u64) -> Self {
                    self.endpoint.reading("max_block_size").max_block_size = bytes;
                    self
                }
            }

            impl $(<$($t: chainring_chain::Data),+>)? Source for $name $(<$($t),+>)? {
                type Record = $record;
                type Reader = BlockReader<$format>;

                $crate::endpoint::source_facts!($label);

                fn discover(&self, seen: &mut SeenFiles, found: &mut Discovery<FileSplit>) -> Fallible<Found> {
                    let inputs = self.endpoint.inputs()?.unwrap_or_default();
                    blocks::discover(inputs, &self.endpoint.read, &self.block_format()?, seen, found)
                }

                fn reader(&self, subtask: &Subtask) -> Fallible<Self::Reader> {
                    let inputs = self.endpoint.inputs()?.unwrap_or_default();
                    BlockReader::new(inputs, self.block_format()?, &self.endpoint.read, subtask)
                }
            }
        };
    };
}

/// What is the same for both.
macro_rules! source_facts {
    ($label:literal) => {
        type Split = FileSplit;
        type Seen = SeenFiles;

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
            matches!(self.endpoint.location, $crate::endpoint::Location::Paths(_))
        }

        fn local_zone(&self) -> Option<chainring_operators::time::TimeZone> {
            self.endpoint.read.time_zone.changing()
        }

        fn sequential(&self) -> bool {
            true
        }
    };
}

#[cfg(any(feature = "avro", feature = "parquet"))]
pub(crate) use block_source;
pub(crate) use {source_facts, text_source};
