//! The methods that formats share, for a struct with the fields `endpoint` and `format`.

/// Constructors, `Debug`, and the options of every format.
macro_rules! file_options {
    ($name:ident $(<$($t:ident),+>)?) => {
        const _: () = {
            use std::fmt;
            use std::path::Path;
            use std::time::Duration;

            use $crate::endpoint::{Endpoint, Location};
            use $crate::{Compression, Rate};

            impl $(<$($t),+>)? $name $(<$($t),+>)? {
                /// As a source, reads a file, a pattern such as `logs/*/day-*`, or all the files
                /// under a directory except those whose names start with `.` or `_`. The job fails
                /// if there is none. Text may come from a pipe, and is unpacked if it is compressed
                /// with gzip or zstd.
                ///
                /// As a sink, writes part files into this directory, exactly once if the job takes
                /// checkpoints. What is not committed yet has a name that starts with `.`.
                ///
                /// The path may be a `file:` URI, or with the feature `s3` an `s3://BUCKET/PREFIX`.
                pub fn new(path: impl AsRef<Path>) -> Self {
                    Self::from_paths([path])
                }

                /// Reads several paths, each as [`new`](Self::new) does. No file is read twice.
                pub fn from_paths(paths: impl IntoIterator<Item: AsRef<Path>>) -> Self {
                    let paths = paths.into_iter().map(|path| path.as_ref().to_owned());
                    Self::at(Location::of(paths))
                }

                fn at(location: Location) -> Self {
                    Self { endpoint: Endpoint::new(location), format: Default::default() }
                }

                /// Reading: looks for new and growing files this often, and never ends.
                ///
                /// Each record is read once, though files are renamed, rotated or mounted elsewhere.
                /// Where that cannot be known, the job fails and names the file. A record that is
                /// still being written waits.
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

                /// Writing: ends a part file when it reaches this size. The default is 128 MiB.
                pub fn roll_size(mut self, bytes: u64) -> Self {
                    self.endpoint.writing("roll_size").roll_size = bytes;
                    self
                }

                /// Writing: ends a part file at the first checkpoint at which it is this old, or
                /// within a second if the job takes none.
                ///
                /// The default is 5 minutes. For local text that is neither compressed nor in
                /// folders by field, it is 10 seconds.
                pub fn roll_after(mut self, age: Duration) -> Self {
                    self.endpoint.writing("roll_after").roll_after = Some(age);
                    self
                }

                /// Writing: says how part files are compressed.
                pub fn compression(mut self, compression: Compression) -> Self {
                    self.endpoint.writing("compression").compression = Some(compression);
                    self
                }

                /// Writing: puts each record in a sub-folder named after its event time in UTC,
                /// by a `strftime` pattern such as `"date=%Y-%m-%d/hour=%H"`. A record without
                /// one, such as a dead letter, goes by the time at which it is written.
                ///
                /// A folder's parts end when the watermark has passed it.
                pub fn folders_by_time(mut self, pattern: impl Into<String>) -> Self {
                    self.endpoint.writing("folders_by_time").time_pattern = Some(pattern.into());
                    self
                }

                /// Writing: puts an empty file `_SUCCESS` into each [time folder](Self::folders_by_time)
                /// once the watermark has passed it, and all subtasks have committed their parts in it.
                pub fn success_marker(mut self) -> Self {
                    self.endpoint.writing("success_marker").success_marker = true;
                    self
                }
            }

            impl $(<$($t),+>)? fmt::Debug for $name $(<$($t),+>)? {
                fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                    f.debug_struct(stringify!($name))
                        .field("location", &self.endpoint.location)
                        .field("format", &self.format)
                        .finish_non_exhaustive()
                }
            }
        };
    };
}

/// Those of formats of text.
macro_rules! text_options {
    ($name:ident $(<$($t:ident),+>)?) => {
        impl $(<$($t),+>)? $name $(<$($t),+>)? {
            /// Reads standard input, which cannot be read again after a crash.
            pub fn stdin() -> Self {
                Self::at($crate::endpoint::Location::Stdin)
            }

            /// Writes whole lines to standard output, at least once. If its reader goes away,
            /// as `head` does, the job ends quietly.
            pub fn stdout() -> Self {
                Self::at($crate::endpoint::Location::Stdout)
            }

            /// Reading: rejects a longer record without holding it in memory. The default is
            /// 16 MiB.
            pub fn max_record_size(mut self, bytes: usize) -> Self {
                self.endpoint.reading("max_record_size").max_record_size = bytes.max(1);
                self
            }
        }
    };
}

/// Those of formats whose records have fields.
macro_rules! field_options {
    ($name:ident $(<$($t:ident),+>)?) => {
        impl $(<$($t),+>)? $name $(<$($t),+>)? {
            /// Writing: puts each record in sub-folders named after these fields, as Hive does:
            /// `country=DE/`. The fields are left out of the files, and a source reads them back
            /// from the folders.
            ///
            /// With [`folders_by_time`](Self::folders_by_time), whichever is called first is on top.
            pub fn folders_by_fields(mut self, fields: impl IntoIterator<Item: Into<String>>) -> Self {
                let options = self.endpoint.writing("folders_by_fields");
                options.fields = fields.into_iter().map(Into::into).collect();
                options.fields_first = options.time_pattern.is_none();
                self
            }

            /// Reading: takes no fields from folders with names such as `country=DE`.
            pub fn without_folder_fields(mut self) -> Self {
                self.endpoint.reading("without_folder_fields").has_folder_fields = false;
                self
            }
        }
    };
}

macro_rules! select_option {
    ($name:ident $(<$($t:ident),+>)?) => {
        impl $(<$($t),+>)? $name $(<$($t),+>)? {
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
        }
    };
}

/// Those of formats whose records may have a [`Timestamp`](crate::Timestamp).
macro_rules! time_options {
    ($name:ident $(<$($t:ident),+>)?) => {
        impl $(<$($t),+>)? $name $(<$($t),+>)? {
            /// Reading: says what `03/04/2019` means in a [`Timestamp`](crate::Timestamp).
            ///
            /// Unset, the first date that has one meaning decides for a file of text, such as
            /// `23/03/2019`. If its first 16 MiB have none, the job fails.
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

            /// Reading: says whose clocks a [`Timestamp`](crate::Timestamp) without an offset shows,
            /// such as `Europe/Oslo` or `+05:30`. Unset, it is UTC.
            ///
            /// A time that the clocks show twice is the earlier one, and one that they skip goes by
            /// the offset before the change.
            pub fn time_zone(mut self, zone: &str) -> Self {
                self.endpoint.reading("time_zone").time_zone = $crate::timestamp::zone::ZoneOption::named(zone);
                self
            }
        }
    };
}

/// Those of formats that can be read from the middle of a file.
macro_rules! cut_options {
    ($name:ident $(<$($t:ident),+>)?) => {
        impl $(<$($t),+>)? $name $(<$($t),+>)? {
            /// Reading: cuts a file into splits of this size, to be read in parallel. The default
            /// is 32 MiB. `u64::MAX` keeps each file whole, and so its records in order.
            pub fn split_size(mut self, bytes: u64) -> Self {
                self.endpoint.reading("split_size").split_size = bytes.max(1);
                self
            }
        }
    };
}

/// Those of formats that make a schema from a type, and keep them in `format.choices`.
#[cfg(any(feature = "avro", feature = "parquet"))]
macro_rules! column_options {
    ($name:ident $(<$($t:ident),+>)?) => {
        impl $(<$($t),+>)? $name $(<$($t),+>)? {
            /// Writing: stores a field as a decimal with `precision` digits, of which `scale` are
            /// after the point. It may be a decimal type, a number or text. `a.b` is nested.
            ///
            /// A value with more digits fails the job. Unset, a decimal type gets 38 and 18.
            pub fn decimal(mut self, field: impl Into<String>, precision: u8, scale: u8) -> Self {
                self.endpoint.writing("decimal");
                self.format.choices.push($crate::value::Choice::Decimal { path: field.into(), precision, scale });
                self
            }

            /// Writing: stores a time in milliseconds, microseconds or nanoseconds. A value with more
            /// digits fails the job.
            ///
            /// Unset, a type that has nanoseconds keeps them, which limits it to the years 1677 to 2262.
            pub fn time_unit(mut self, field: impl Into<String>, unit: $crate::EpochUnit) -> Self {
                self.endpoint.writing("time_unit");
                self.format.choices.push($crate::value::Choice::TimeUnit { path: field.into(), unit: unit.into() });
                self
            }
        }
    };
}

#[cfg(any(feature = "avro", feature = "parquet"))]
pub(crate) use column_options;
pub(crate) use {
    cut_options, field_options, file_options, select_option, text_options, time_options,
};
