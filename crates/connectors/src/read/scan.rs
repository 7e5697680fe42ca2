//! Going through an open input record by record.

use super::fault::Fault;
use super::input::Input;
use super::known::KnownFile;
use super::split::{Contents, FileSplit, Position};
use super::text::BYTE_ORDER_MARK;
use super::{Decoder, HEADER_SAMPLE, Outcome, Rest, Step};
use crate::notation::{self, OpenChoice};

type Result<T> = std::result::Result<T, Fault>;

/// How much of a record that is not whole is kept for the report.
const EXCERPT: usize = 1024;

/// The start of a sparse hole. No text encoding begins with so many zero bytes.
pub(super) const HOLE: [u8; 4] = [0; 4];

pub(super) struct Scan<D> {
    pub input: Input,
    pub decoder: D,
    pub position: Position,
    end: u64,
    max_record_size: usize,
    /// If a log is truncated while its writer keeps its offset, the old text is replaced by zeros.
    may_have_hole: bool,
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
    OpenChoice {
        lines: u64,
        reason: Option<String>,
        choice: OpenChoice,
    },
    /// Progress without a record.
    Nothing,
    Pending,
    End,
}

impl<D: Decoder> Scan<D> {
    /// A scan of `file` from its first byte. With `exactly`, see [`Input::file`].
    pub fn from_top(file: &KnownFile, exactly: bool, mut decoder: D, limit: usize) -> Result<Self> {
        decoder.begin_file(file)?;
        let scan = Self::new(Input::file(file, 0, exactly)?, decoder, limit);
        Ok(Self { may_have_hole: exactly, ..scan })
    }

    /// A scan of what is left of `split`, which is in `input`.
    pub fn resume(split: &FileSplit, input: Input, mut decoder: D, limit: usize) -> Result<Self> {
        let file = split.file().expect("a pipe is never resumed");
        if split.position.offset > 0 && decoder.wants_header() {
            let mut top = Self::from_top(file, split.tail.is_some(), decoder, limit)?;
            while top.decoder.wants_header() {
                match top.next()? {
                    Next::Pending => top.input.end_here(),
                    Next::End => break,
                    _ => {}
                }
            }
            decoder = top.decoder;
        } else {
            decoder.begin_file(file)?;
        }
        let scan = Self::new(input, decoder, limit);
        let (end, may_have_hole) = (split.end.unwrap_or(u64::MAX), split.tail.is_some());
        Ok(Self { position: split.position, end, may_have_hole, ..scan })
    }

    pub fn new(input: Input, decoder: D, max_record_size: usize) -> Self {
        let position = Position::default();
        Self { input, decoder, position, end: u64::MAX, max_record_size, may_have_hole: false }
    }

    /// After [`Next::Pending`] in a file: treats the unterminated last line as a record, if
    /// `contents` allows that or the line is clearly complete. Returns whether it did.
    pub fn finish(&mut self, contents: Contents) -> bool {
        let text = self.input.text();
        let line = text.strip_prefix(BYTE_ORDER_MARK).unwrap_or(text);
        let finishes = contents == Contents::Whole
            || self.input.is_packed()
            || text.is_empty()
            || !self.position.mid_line && D::is_whole(line)
            || contents == Contents::Paused && (self.position.mid_line || self.can_read(line));
        if finishes {
            self.input.end_here();
        }
        finishes
    }

    /// Whether `line` would not be rejected as it is.
    fn can_read(&self, line: &[u8]) -> bool {
        line.is_empty() || {
            let step = self.decoder.clone().decode(line, Rest::Ended);
            notation::take_open_choice().is_some()
                || matches!(
                    step,
                    Ok(Some(Step { outcome: Outcome::Record(_) | Outcome::Nothing, .. }))
                )
        }
    }

    /// The position from which to go on if the file grows.
    pub fn position_for_more(&self) -> Position {
        let has_ended = self.input.rest() == Rest::Ended && self.input.text().is_empty();
        match self.input.consumed().last() {
            Some(&last) if has_ended && !ends_line::<D>(last) => {
                let lines = self.position.lines.saturating_sub(1);
                Position { lines, mid_line: true, given: true, ..self.position }
            }
            _ => self.position,
        }
    }

    /// Passes over records until `enough` says so, or until nothing more can be read for now.
    pub fn skim(&mut self, enough: impl Fn(&Self) -> bool) -> Result<()> {
        while !enough(self) {
            match self.next() {
                Ok(Next::Pending) if self.finish(Contents::Unfinished) => {}
                Ok(Next::Pending | Next::End) => break,
                Ok(_) => {}
                Err(fault @ (Fault::Format(_) | Fault::System(..))) => return Err(fault),
                // The split's own scan will report the loss.
                Err(_) => break,
            }
        }
        Ok(())
    }

    /// Does a bounded amount of work.
    #[inline]
    pub fn next(&mut self) -> Result<Next<D::Record>> {
        let (marked, rest) = (self.input.text(), self.input.rest());
        // Strip a byte order mark before any record, since files get joined with `cat`.
        let text = marked.strip_prefix(BYTE_ORDER_MARK).unwrap_or(marked);
        let mark = marked.len() - text.len();
        if self.position.offset >= self.end || text.is_empty() && rest == Rest::Ended {
            return Ok(Next::End);
        } else if text.is_empty() {
            return self.refill();
        } else if self.position.mid_line {
            return self.skip_line();
        } else if self.position.lines == 0 && self.may_have_hole && marked.starts_with(&HOLE) {
            return self.skip_hole();
        }

        // The decoder sees no further than a record may go, whatever happens to be buffered.
        let in_header = self.decoder.wants_header();
        let limit = self.max_record_size.max(if in_header { HEADER_SAMPLE } else { 0 });
        let window = &text[..text.len().min(limit.saturating_add("\r\n".len()))];
        let is_cut = window.len() < text.len();
        let decoded = self.decoder.decode(window, if is_cut { Rest::Ready } else { rest });
        match decoded.map_err(Fault::Format)? {
            Some(step)
                if step.bytes <= limit || without_line_end(&text[..step.bytes]).len() <= limit =>
            {
                Ok(self.take(Step { bytes: mark + step.bytes, ..step }))
            }
            None if !is_cut && rest != Rest::Ended => self.refill(),
            _ if in_header => {
                Err(Fault::Format(format!("no header ends in the first {}", size(limit))))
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
        let next = match (notation::take_open_choice(), step.outcome) {
            (None, Outcome::Record(record)) => Next::Record(record),
            (None, Outcome::Nothing) => Next::Nothing,
            (None, Outcome::Bad(reason)) => {
                let text =
                    self.decoder.lossy_text(without_line_end(&self.input.text()[..step.bytes]));
                Next::Bad { lines, reason, text }
            }
            (Some(choice), Outcome::Bad(why)) => {
                return Next::OpenChoice { lines, reason: Some(why), choice };
            }
            (Some(choice), _) => return Next::OpenChoice { lines, reason: None, choice },
        };
        self.advance(step.bytes, step.lines);
        next
    }

    /// Gives up only the record's first line: after a stray quote, the others are good records.
    fn refuse_oversize(&mut self) -> Next<D::Record> {
        let (text, limit) = (self.input.text(), self.max_record_size);
        let line =
            without_line_end(&text[..D::line_length(text, Rest::Ended).unwrap_or(text.len())]);
        let limit_text = size(limit);
        let reason = if line.len() <= limit {
            format!("a quote is not closed within {limit_text}, the reader's `max_record_size`")
        } else {
            format!("the record is longer than {limit_text}, the reader's `max_record_size`")
        };
        let text = excerpt(line);
        self.position.mid_line = true;
        Next::Bad { lines: self.position.lines, reason, text }
    }

    #[cold]
    fn skip_hole(&mut self) -> Result<Next<D::Record>> {
        let text = self.input.text();
        let zeros = text.iter().take_while(|&&byte| byte == 0).count();
        if zeros < text.len() || self.input.rest() == Rest::Ended {
            self.advance(zeros, 0);
            return Ok(Next::Nothing);
        }
        // Keep enough zeros to recognise the hole again after the refill.
        self.advance(zeros - HOLE.len(), 0);
        self.refill()
    }

    fn skip_line(&mut self) -> Result<Next<D::Record>> {
        let text = self.input.text();
        let length = D::line_length(text, self.input.rest());
        let line = without_line_end(&text[..length.unwrap_or(text.len())]);
        if self.position.given && !self.adds_nothing(line) {
            self.position.given = false;
            let reason = "the line goes on, but it had no line end for so long that its start has \
                          been taken for a whole record; `skip_errors` passes over the rest of it";
            let (lines, text) = (self.position.lines, excerpt(line));
            return Ok(Next::Bad { lines, reason: reason.to_owned(), text });
        }
        if let Some(length) = length {
            self.advance(length, 1);
            (self.position.mid_line, self.position.given) = (false, false);
            return Ok(Next::Nothing);
        }
        // The last byte may be half of a line end.
        self.advance(text.len() - 1, 0);
        self.refill()
    }

    /// Whether the end of a line leaves its record as it is, as spaces do in JSON.
    fn adds_nothing(&self, end: &[u8]) -> bool {
        let is_ignored = || {
            let step = self.decoder.clone().decode(end, Rest::Ended);
            matches!(step, Ok(Some(Step { outcome: Outcome::Nothing, .. })))
        };
        end.is_empty() || end.trim_ascii().is_empty() && is_ignored()
    }

    fn refill(&mut self) -> Result<Next<D::Record>> {
        Ok(if self.input.refill()? { Next::Nothing } else { Next::Pending })
    }

    #[inline]
    fn advance(&mut self, bytes: usize, lines: u64) {
        self.input.consume(bytes);
        self.position.offset += bytes as u64;
        self.position.lines += lines;
    }
}

/// Whether `byte` ends a line, whatever follows it.
pub(super) fn ends_line<D: Decoder>(byte: u8) -> bool {
    D::line_length(&[byte, b' '], Rest::Awaited).is_some()
}

pub(super) fn excerpt(text: &[u8]) -> String {
    String::from_utf8_lossy(&text[..text.len().min(EXCERPT)]).into_owned()
}

/// A record without its line end.
#[inline]
pub fn without_line_end(record: &[u8]) -> &[u8] {
    let record = record.strip_suffix(b"\n").unwrap_or(record);
    record.strip_suffix(b"\r").unwrap_or(record)
}

fn size(bytes: usize) -> String {
    match bytes % (1 << 20) {
        0 => format!("{} MiB", bytes >> 20),
        _ => format!("{bytes} bytes"),
    }
}
