//! Emits the records of a scan, using their file's notation for dates and numbers.

use chainring_chain::Rejected;
use chainring_operators::source::SourceOutput;

use super::fault::Fault;
use super::input::CHUNK;
use super::line_numbers::LineNumbers;
use super::scan::{Next, Scan};
use super::scan_cache::BYTES_PER_POLL;
use super::split::{Contents, FileSplit};
use super::{Decoder, ReadOptions};
use crate::message::printable;
use crate::notation::{self, Context, DecimalMark, Mode, Notation, OpenChoice};

/// How far into a file to look for a value that shows its notation.
const NOTATION_SAMPLE: u64 = 16 << 20;

/// Why emitting stopped.
pub(super) enum Stop {
    /// The poll has used up its room or its byte limit.
    Paused,
    /// The remaining text is not a whole record yet.
    Waiting,
    /// All of the text has been read.
    Ended,
    /// A value is ambiguous. This is the message for it.
    Ambiguous(String),
}

pub(super) struct Records<'a, D> {
    /// An unused decoder, to clone for new scans.
    pub decoder: &'a D,
    pub options: &'a ReadOptions,
    pub line_numbers: &'a LineNumbers,
}

impl<D: Decoder> Records<'_, D> {
    /// Emits records until `out` has only `spare` room left, and moves `split` past them.
    pub fn give(
        &self,
        scan: &mut Scan<D>,
        split: &mut FileSplit,
        out: &mut SourceOutput<D::Record>,
        spare: usize,
    ) -> Result<Stop, Fault> {
        let _scope = notation::enter(Context {
            mode: Mode::Reading,
            notation: self.options.notation.or(split.notation),
            epoch_unit: self.options.epoch_unit,
        });
        let _zone = self.options.time_zone.enter();
        let stop = self.emit(scan, split, out, spare);
        split.position =
            if split.tail.is_some() { scan.position_for_more() } else { scan.position };
        split.notation = notation::current().notation;
        stop
    }

    fn emit(
        &self,
        scan: &mut Scan<D>,
        split: &FileSplit,
        out: &mut SourceOutput<D::Record>,
        spare: usize,
    ) -> Result<Stop, Fault> {
        let contents = split.tail.map(|tail| tail.status.contents);
        let pause_at = scan.position.offset + BYTES_PER_POLL;
        while out.room() > spare && scan.position.offset < pause_at {
            match scan.next()? {
                Next::Record(record) => out.emit(record),
                Next::Bad { lines, reason, text } => {
                    let origin = self.line_numbers.origin(split, lines);
                    out.reject(Rejected::new(printable(reason), text).at(origin));
                }
                Next::OpenChoice { lines, reason, choice }
                    if !self.settle(choice, scan, split)? =>
                {
                    // The value that settles it may be among the next few to be written.
                    let is_young = split.file().is_some_and(|file| file.length < CHUNK as u64);
                    if contents == Some(Contents::Unfinished) && is_young {
                        return Ok(Stop::Waiting);
                    }
                    let origin = self.line_numbers.origin(split, lines);
                    let fallback = "a value is ambiguous; set `date_order` or `decimal_mark`";
                    let reason = printable(reason.as_deref().unwrap_or(fallback));
                    return Ok(Stop::Ambiguous(format!("{origin}: {reason}")));
                }
                Next::OpenChoice { .. } | Next::Nothing => {}
                Next::Pending if contents.is_some_and(|contents| scan.finish(contents)) => {}
                Next::Pending => return Ok(Stop::Waiting),
                Next::End => return Ok(Stop::Ended),
            }
        }
        Ok(Stop::Paused)
    }

    /// Looks for a value that settles `choice`, from the top, so that a file's splits all agree.
    fn settle(&self, choice: OpenChoice, scan: &Scan<D>, split: &FileSplit) -> Result<bool, Fault> {
        let settled = || notation::current().notation.settles(choice);
        let learning = notation::enter(Context { mode: Mode::Learning, ..notation::current() });
        if let Some(file) = split.file() {
            let (decoder, limit) = (self.decoder.clone(), self.options.max_record_size);
            let mut top = Scan::from_top(file, split.tail.is_some(), decoder, limit)?;
            top.skim(|top| settled() || top.position.offset >= NOTATION_SAMPLE)?;
        }
        if split.start == 0 && !split.ends_before_its_file() {
            scan.look_ahead(settled);
        }
        let shown = notation::current().notation;
        drop(learning);

        notation::learn(shown);
        if choice == OpenChoice::Point {
            // With no decimal comma in sight, 1.234 is an ordinary number.
            notation::learn(Notation { decimal_mark: Some(DecimalMark::Point), ..shown });
        }
        Ok(settled())
    }
}
