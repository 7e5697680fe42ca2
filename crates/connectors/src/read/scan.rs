//! Going through an open input record by record.

use std::path::PathBuf;

use chainring_chain::Fallible;

use super::input::Input;
use super::pipe::Pipe;
use super::split::{FileSplit, KnownFile, Position};
use super::{Decoder, HEADER_SAMPLE, Outcome, Rest, Step};
use crate::message::{Cannot, lasting};
use crate::notation::{self, Doubt};

const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

/// How much of a record over the size limit is kept for the report.
const OVERSIZE_EXCERPT: usize = 1024;

pub(super) struct Scan<D> {
    pub input: Input,
    pub decoder: D,
    pub position: Position,
    name: String,
    end: u64,
    max_record_size: usize,
}

/// What a scan came upon. `lines` is the number of lines before it, as [`Position`] counts them.
pub(super) enum Next<T> {
    Record(T),
    Bad {
        lines: u64,
        reason: String,
        text: String,
    },
    /// The record stays where it is until the notation is settled.
    Doubt {
        lines: u64,
        reason: Option<String>,
        doubt: Doubt,
    },
    /// Progress without a record.
    Nothing,
    Pending,
    End,
}

impl<D: Decoder> Scan<D> {
    /// A scan of `file` from its first byte to its last.
    pub fn whole(name: &str, file: &KnownFile, mut decoder: D, limit: usize) -> Fallible<Self> {
        decoder.begin_file(&file.path).cannot("read", &file.path)?;
        Ok(Self::new(name, open(file, 0)?, decoder, limit))
    }

    /// A scan of what is left of `split`. Its input may first have to catch up.
    pub fn resume(split: &FileSplit, file: &KnownFile, decoder: D, limit: usize) -> Fallible<Self> {
        let FileSplit { name, position, end, .. } = split;
        let mut decoder = decoder;
        if position.offset > 0 && decoder.wants_header() {
            let mut start = Self::whole(name, file, decoder, limit)?;
            while start.decoder.wants_header() && !matches!(start.next()?, Next::End) {}
            decoder = start.decoder;
        } else {
            decoder.begin_file(&file.path).cannot("read", &file.path)?;
        }
        let scan = Self::new(name, open(file, position.offset)?, decoder, limit);
        Ok(Self { position: *position, end: end.unwrap_or(u64::MAX), ..scan })
    }

    pub fn pipe(name: &str, path: Option<PathBuf>, decoder: D, limit: usize) -> Fallible<Self> {
        let pipe = Pipe::open(path).cannot("read", name.as_ref())?;
        Ok(Self::new(name, Input::pipe(pipe), decoder, limit))
    }

    fn new(name: &str, input: Input, decoder: D, max_record_size: usize) -> Self {
        let (name, position) = (name.to_owned(), Position::default());
        Self { input, decoder, position, name, end: u64::MAX, max_record_size }
    }

    /// Does a bounded amount of work.
    #[inline]
    pub fn next(&mut self) -> Fallible<Next<D::Record>> {
        let (marked, rest) = (self.input.text(), self.input.rest());
        // At any record, since files get joined with `cat`.
        let text = marked.strip_prefix(BYTE_ORDER_MARK).unwrap_or(marked);
        let mark = marked.len() - text.len();
        if self.position.offset >= self.end || text.is_empty() && rest == Rest::Ended {
            return Ok(Next::End);
        } else if text.is_empty() {
            return self.refill();
        } else if self.position.mid_line {
            return self.skip_line();
        }

        // The decoder sees no further than a record may go, whatever happens to be buffered.
        let in_header = self.decoder.wants_header();
        let limit = self.max_record_size.max(if in_header { HEADER_SAMPLE } else { 0 });
        let window = &text[..text.len().min(limit.saturating_add("\r\n".len()))];
        let is_cut = window.len() < text.len();
        let decoded = self.decoder.decode(window, if is_cut { Rest::Ready } else { rest });
        match decoded.map_err(|reason| lasting(format!("{}: {reason}", self.name)))? {
            Some(step) if step.bytes <= limit || unended(&text[..step.bytes]).len() <= limit => {
                Ok(self.take(Step { bytes: mark + step.bytes, ..step }))
            }
            None if !is_cut && rest != Rest::Ended => self.refill(),
            _ if in_header => {
                Err(lasting(format!("{}: no header ends in the first {}", self.name, size(limit))))
            }
            _ => Ok(self.refuse_oversize()),
        }
    }

    /// Decodes the buffered records without consuming them, until `enough` says so.
    pub fn look_ahead(&self, enough: impl Fn() -> bool) {
        let (mut decoder, mut text) = (self.decoder.clone(), self.input.text());
        while !text.is_empty()
            && !enough()
            && let Ok(Some(step)) = decoder.decode(text, self.input.rest())
        {
            text = &text[step.bytes..];
        }
    }

    #[inline]
    fn take(&mut self, step: Step<D::Record>) -> Next<D::Record> {
        let lines = self.position.lines;
        let next = match (notation::take_doubt(), step.outcome) {
            (None, Outcome::Record(record)) => Next::Record(record),
            (None, Outcome::Nothing) => Next::Nothing,
            (None, Outcome::Bad(reason)) => {
                let text = self.decoder.lossy_text(unended(&self.input.text()[..step.bytes]));
                Next::Bad { lines, reason, text }
            }
            (Some(doubt), Outcome::Bad(why)) => {
                return Next::Doubt { lines, reason: Some(why), doubt };
            }
            (Some(doubt), _) => return Next::Doubt { lines, reason: None, doubt },
        };
        self.advance(step.bytes, step.lines);
        next
    }

    /// Gives up only the record's first line: after a stray quote, the others are good records.
    fn refuse_oversize(&mut self) -> Next<D::Record> {
        let (text, limit) = (self.input.text(), self.max_record_size);
        let line = unended(&text[..D::line_length(text, Rest::Ended).unwrap_or(text.len())]);
        let limit_text = size(limit);
        let reason = if line.len() <= limit {
            format!("a quote is not closed within {limit_text}, the reader's `max_record_size`")
        } else {
            format!("the record is longer than {limit_text}, the reader's `max_record_size`")
        };
        let text = String::from_utf8_lossy(&line[..line.len().min(OVERSIZE_EXCERPT)]).into_owned();
        self.position.mid_line = true;
        Next::Bad { lines: self.position.lines, reason, text }
    }

    fn skip_line(&mut self) -> Fallible<Next<D::Record>> {
        let text = self.input.text();
        if let Some(length) = D::line_length(text, self.input.rest()) {
            self.advance(length, 1);
            self.position.mid_line = false;
            return Ok(Next::Nothing);
        }
        // The last byte may be half of a line end.
        self.advance(text.len() - 1, 0);
        self.refill()
    }

    fn refill(&mut self) -> Fallible<Next<D::Record>> {
        let has_more = self.input.refill().cannot("read", self.name.as_ref())?;
        Ok(if has_more { Next::Nothing } else { Next::Pending })
    }

    #[inline]
    fn advance(&mut self, bytes: usize, lines: u64) {
        self.input.consume(bytes);
        self.position.offset += bytes as u64;
        self.position.lines += lines;
    }
}

fn open(file: &KnownFile, offset: u64) -> Fallible<Input> {
    Input::file(file, offset).cannot("read", &file.path)
}

/// A record without its line end.
#[inline]
pub fn unended(record: &[u8]) -> &[u8] {
    let record = record.strip_suffix(b"\n").unwrap_or(record);
    record.strip_suffix(b"\r").unwrap_or(record)
}

fn size(bytes: usize) -> String {
    match bytes % (1 << 20) {
        0 => format!("{} MiB", bytes >> 20),
        _ => format!("{bytes} bytes"),
    }
}
