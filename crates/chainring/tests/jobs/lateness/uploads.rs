//! A source whose splits appear while the job runs, as files do in a followed directory.

use std::sync::{Arc, Mutex};

use chainring::prelude::*;
use chainring::source::{Discovery, Found, Poll, Source, SourceOutput, SourceReader, SplitId};

/// Its records are their own event times. Clones share the files.
#[derive(Clone, Default)]
pub struct Uploads(Arc<Mutex<Vec<Vec<i64>>>>);

impl Uploads {
    /// Makes these files appear together.
    pub fn add(&self, files: impl IntoIterator<Item = Vec<i64>>) {
        self.0.lock().unwrap().extend(files);
    }
}

impl Source for Uploads {
    type Record = i64;
    /// The records that are still to be read.
    type Split = Vec<i64>;
    type Seen = usize;
    type Reader = Self;

    fn discover(&self, seen: &mut usize, found: &mut Discovery<Vec<i64>>) -> Fallible<Found> {
        let files = self.0.lock().unwrap();
        files[*seen..].iter().for_each(|file| found.add(file.clone()));
        *seen = files.len();
        Ok(Found::SoFar(millis(5)))
    }

    fn reader(&self, _: &Subtask) -> Fallible<Self> {
        Ok(self.clone())
    }

    fn sequential(&self) -> bool {
        true
    }
}

impl SourceReader for Uploads {
    type Record = i64;
    type Split = Vec<i64>;

    fn poll(
        &mut self,
        _: SplitId,
        rest: &mut Vec<i64>,
        out: &mut SourceOutput<i64>,
    ) -> Fallible<Poll> {
        out.extend(rest.drain(..out.room().min(rest.len())));
        Ok(if rest.is_empty() { Poll::Done } else { Poll::More })
    }
}
