//! Reports the parts of an input that cannot be read.
//!
//! Each loss becomes one rejected record. So it fails the job, unless the job skips bad input.

use chainring_chain::{Data, Fallible, Rejected, notice};
use chainring_operators::source::SourceOutput;

use super::fault::Fault;
use super::input::Input;
use super::scan::excerpt;
use super::split::FileSplit;
use crate::message::printable;

/// Reports the rest of `split` as lost. `input` is what has failed, if it could be opened.
pub(super) fn report_rest<T: Data>(
    split: &FileSplit,
    fault: &Fault,
    input: Option<&Input>,
    out: &mut SourceOutput<T>,
) {
    let (held, lines) = (input.map_or(&[][..], Input::text), split.position.lines);
    let amount = match (split.file(), fault) {
        (Some(file), _) if file.seekable => {
            let end = split.end.unwrap_or(u64::MAX).min(file.length);
            let unread = end.saturating_sub(split.position.offset.max(split.start));
            format!("{unread} of its {} bytes are lost", file.length)
        }
        (_, Fault::CutOff) => {
            format!(
                "{} bytes of text after line {lines} are lost, and all that was cut off",
                held.len()
            )
        }
        (Some(file), _) => {
            let unread = file.length.saturating_sub(input.map_or(0, Input::bytes_unpacked));
            format!(
                "all after line {lines} is lost, which is up to {unread} of its {} bytes",
                file.length
            )
        }
        (None, _) => format!("all after line {lines} is lost"),
    };
    let what = format!("cannot read on, since {}: {amount}", printable(fault));
    report(split, &what, remedy(fault), held, out);
}

/// Reports bytes that a log had when it was truncated, and that its copy lacks.
pub(super) fn report_missed<T: Data>(split: &FileSplit, bytes: u64, out: &mut SourceOutput<T>) {
    let what = format!(
        "{bytes} bytes are lost that were written after the log was copied here, and before it was truncated"
    );
    report(split, &what, "`skip_errors` goes on without them", &[], out);
}

/// Reports that a log was rotated to an unknown place, and may have had records that were not read.
pub(super) fn report_untraced<T: Data>(split: &FileSplit, out: &mut SourceOutput<T>) {
    let what = format!(
        "a new file has this name, and the old one is not found in a form that can be read: all \
         that it gained after its first {} bytes is lost",
        split.file().map_or(0, |file| file.length)
    );
    let remedy = format!(
        "put it back as {}.1, plain or in gzip or zstd, or go on without it with `skip_errors`",
        split.name
    );
    report(split, &what, &remedy, &[], out);
}

/// Reports a file that has taken the name of one that was read, unless it has been moved on since.
pub(super) fn report_replacement<T: Data>(
    split: &FileSplit,
    out: &mut SourceOutput<T>,
) -> Fallible {
    match split.file().map(|file| file.read(0..file.length.min(1)).map_err(Fault::from)) {
        Some(Err(Fault::Unavailable(_))) => return Ok(()),
        Some(Err(fault)) => return Err(fault.at(&split.name)),
        _ => {}
    }
    let what =
        "it has replaced a file that was read, so the job cannot tell which of its records are new";
    let remedy = "move it out of the input and deliver what is new under another name, or go on \
                  without it with `skip_errors`";
    report(split, what, remedy, &[], out);
    Ok(())
}

/// Reports `amount`, such as some rows of a row group, as lost.
#[cfg(any(feature = "avro", feature = "parquet"))]
pub(super) fn report_blocks<T: Data>(
    split: &FileSplit,
    fault: &Fault,
    amount: &str,
    out: &mut SourceOutput<T>,
) {
    report(
        split,
        &format!("cannot read {amount}, since {}", printable(fault)),
        remedy(fault),
        &[],
        out,
    );
}

fn remedy(fault: &Fault) -> &'static str {
    match fault {
        Fault::Unavailable(_) => "put it back, or go on without it with `skip_errors`",
        Fault::CutOff => "complete it, or go on without the rest with `skip_errors`",
        _ => "`skip_errors` goes on without the rest",
    }
}

fn report<T: Data>(
    split: &FileSplit,
    what: &str,
    remedy: &str,
    text: &[u8],
    out: &mut SourceOutput<T>,
) {
    // Warn too, since a job that skips bad input would only count this as one record.
    notice::warn(format_args!("{}: {what}", split.name));
    out.reject(Rejected::new(format!("{what}; {remedy}"), excerpt(text)).at(&split.name));
}
