//! What a format supplies to be read.

use chainring_chain::Data;

use super::{Fault, KnownFile};

/// The most bytes that a decoder may wait for before it settles on a header.
pub const HEADER_SAMPLE: usize = 1 << 20;

/// Finds and decodes the records of one input. Each input gets a clone of a fresh one.
pub trait Decoder: Clone + Send + 'static {
    /// What it decodes.
    type Record: Data;

    /// Whether every `\n` ends a record, so that reading can start in the middle of a file.
    const CAN_CUT: bool;

    /// Decodes what is at the front of `text`, which is not empty. `None` asks for more text, and
    /// is no answer once the input has ended. An error means that no record can be trusted.
    fn decode(&mut self, text: &[u8], rest: Rest) -> Result<Option<Step<Self::Record>>, String>;

    /// The length of the first line with its line end, if `text` holds all of it.
    #[inline]
    fn line_length(text: &[u8], rest: Rest) -> Option<usize> {
        let end = memchr::memchr(b'\n', text).map(|at| at + 1);
        end.or((rest == Rest::Ended).then_some(text.len()))
    }

    /// Whether a line that has no line end yet can be seen to be a whole record.
    fn is_whole(_line: &[u8]) -> bool {
        false
    }

    /// Whether it has yet to see the start of the input.
    fn wants_header(&self) -> bool {
        false
    }

    /// Called before it is given any text of this file.
    fn begin_file(&mut self, _file: &KnownFile) -> Result<(), Fault> {
        Ok(())
    }

    /// A rejected record as its report shows it.
    fn lossy_text(&self, record: &[u8]) -> String {
        String::from_utf8_lossy(record).into_owned()
    }

    /// Whether each field that it was asked for has been in some record.
    fn has_seen_all_fields(&self) -> bool {
        true
    }

    /// A message about a field that was in none of the records so far, if there were any.
    fn unseen_field(&self) -> Option<String> {
        None
    }
}

/// What comes after the text that a decoder is given.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rest {
    /// Nothing.
    Ended,
    /// More of a file, at once.
    Ready,
    /// More of a pipe or a growing file, perhaps much later.
    Awaited,
}

/// What the front of a text held.
pub struct Step<T> {
    /// Its length.
    pub bytes: usize,
    /// How many lines it ends.
    pub lines: u64,
    /// What it was.
    pub outcome: Outcome<T>,
}

/// What a piece of text was.
pub enum Outcome<T> {
    /// A record.
    Record(T),
    /// A header or a blank line.
    Nothing,
    /// A record that cannot be read, and why.
    Bad(String),
}
