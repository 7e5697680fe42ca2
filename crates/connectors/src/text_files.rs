//! Files of text in a format that another crate supplies, as SQL does for rows of any shape.

// The traits are documented where they are used, and are no part of the public interface.
#![allow(missing_docs)]

use std::path::Path;
use std::time::Duration;

use chainring_chain::{Fallible, Subtask};
use chainring_operators::sink::Sink;
use chainring_operators::source::{Discovery, Found, Source};
use parking_lot::Mutex;

pub use crate::csv::{CsvDecoder, csv_decoder};
use crate::encoding::Recoder;
use crate::endpoint::{Endpoint, Location, source_facts};
pub use crate::hive::{append_folder_text, folder_texts};
pub use crate::json::Scanner;
pub use crate::lines::decode_line;
use crate::read::{self, FileReader, FileSourceShared, FileSplit, SeenFiles};
pub use crate::read::{Decoder, Fault, KnownFile, Outcome, Rest, Step};
pub use crate::write::Encoder;
use crate::write::{FileWriter, RowFormat};

/// A source with a [`Decoder`], or a sink with an [`Encoder`]. Its options are those of any format.
pub struct TextFiles<F, Shared = ()> {
    endpoint: Endpoint<Shared>,
    format: F,
}

/// A decoder need not be `Sync`.
type Reading<D> = TextFiles<Mutex<D>, FileSourceShared<Recoder<D>>>;

fn endpoint<Shared: Default>(path: &str) -> Endpoint<Shared> {
    Endpoint::new(Location::of([Path::new(path).to_owned()].into_iter()))
}

impl<D: Decoder> Reading<D> {
    pub fn reading(path: &str, decoder: D) -> Self {
        Self { endpoint: endpoint(path), format: decoder.into() }
    }

    pub fn follow(mut self, interval: Duration) -> Self {
        self.endpoint.reading("follow").follow = Some(interval);
        self
    }

    pub fn split_size(mut self, bytes: u64) -> Self {
        self.endpoint.reading("split_size").split_size = bytes;
        self
    }
}

impl<E> TextFiles<E> {
    pub fn writing(path: &str, encoder: E) -> Self {
        Self { endpoint: endpoint(path), format: encoder }
    }

    pub fn roll_size(mut self, bytes: u64) -> Self {
        self.endpoint.writing("roll_size").roll_size = bytes;
        self
    }

    pub fn roll_after(mut self, age: Duration) -> Self {
        self.endpoint.writing("roll_after").roll_after = Some(age);
        self
    }

    /// The encoder makes the folders.
    pub fn folders_by_fields(mut self, fields: impl IntoIterator<Item = String>) -> Self {
        self.endpoint.writing("folders_by_fields").fields = fields.into_iter().collect();
        self
    }
}

impl<D: Decoder> Source for Reading<D> {
    type Record = D::Record;
    type Reader = FileReader<Recoder<D>>;

    source_facts!("text");

    fn discover(&self, seen: &mut SeenFiles, found: &mut Discovery<FileSplit>) -> Fallible<Found> {
        let (decoder, it) = (Recoder::new(self.format.lock().clone(), None)?, &self.endpoint);
        read::discover(it.inputs()?, &it.read, decoder, &it.shared, seen, found)
    }

    fn reader(&self, subtask: &Subtask) -> Fallible<Self::Reader> {
        let (decoder, it) = (Recoder::new(self.format.lock().clone(), None)?, &self.endpoint);
        FileReader::new(it.inputs()?, decoder, &it.read, &it.shared, subtask)
    }
}

impl<T, E: Encoder<T> + Clone + Sync> Sink<T> for TextFiles<E> {
    type Writer = FileWriter<RowFormat<E>>;

    fn writer(&self, subtask: &Subtask) -> Fallible<Self::Writer> {
        self.endpoint.writer::<T, _>(self.endpoint.text(self.format.clone())?, subtask)
    }

    fn name(&self) -> &'static str {
        "write-text"
    }
}
