//! Lines of text.

use std::fmt::Display;
use std::io::Write;

use chainring_chain::{Fallible, Subtask};
use chainring_operators::sink::Sink;

use crate::encoding::{NOT_UTF8, Recoder, encoding_option};
use crate::endpoint::{Endpoint, cut_options, file_options, text_options, text_source};
use crate::message::{Excerpt, permanent};
use crate::read::{
    Decoder, FileSourceShared, Outcome, Rest, Step, is_plain_text, without_line_end,
};
use crate::write::{Encoder, FileWriter, RowFormat};

/// Text files: a source of their lines, or a sink that writes each record's `Display` as a line.
///
/// A line ends in `\n` or `\r\n`, which is not part of the record. Empty lines are records too. A
/// line that is not valid in the [`encoding`](Self::encoding) is rejected; UTF-16 with a byte order
/// mark is converted.
///
/// Writing fails for a record that would not come back as one, such as text with a line break.
#[must_use = "a source or sink does nothing until a job uses it"]
pub struct TextLines {
    endpoint: Endpoint<FileSourceShared<Recoder<TextFormat>>>,
    format: TextOptions,
}

#[derive(Debug, Default)]
struct TextOptions {
    encoding: Option<String>,
}

file_options!(TextLines);
text_options!(TextLines);
text_source!(TextLines, "lines", Recoder<TextFormat>, String);
encoding_option!(TextLines);
cut_options!(TextLines);

impl TextLines {
    fn decoder(&self) -> Fallible<Recoder<TextFormat>> {
        Recoder::new(TextFormat, self.format.encoding.as_deref())
    }
}

impl<T: Display> Sink<T> for TextLines {
    type Writer = FileWriter<RowFormat<TextFormat>>;

    fn writer(&self, subtask: &Subtask) -> Fallible<Self::Writer> {
        self.endpoint.writer::<T, _>(self.endpoint.text(TextFormat)?, subtask)
    }

    fn name(&self) -> &'static str {
        "write-lines"
    }
}

#[derive(Clone)]
pub struct TextFormat;

impl Decoder for TextFormat {
    type Record = String;

    const CAN_CUT: bool = true;

    #[inline]
    fn decode(&mut self, text: &[u8], rest: Rest) -> Result<Option<Step<String>>, String> {
        Ok(decode_line(text, rest, |line| match str::from_utf8(line) {
            Ok(line) => Outcome::Record(line.to_owned()),
            Err(_) => Outcome::Bad(NOT_UTF8.to_owned()),
        }))
    }
}

impl<T: Display> Encoder<T> for TextFormat {
    fn extension(&self) -> String {
        ".txt".to_owned()
    }

    fn encode(&mut self, record: &T, out: &mut Vec<u8>) -> Fallible {
        let start = out.len();
        write!(out, "{record}")?;
        if let Some(why) = why_no_line(&out[start..]) {
            return Err(permanent(format!(
                "{} cannot be written as a line: {why}; change it before the sink, or write JSON \
                 Lines",
                Excerpt(&String::from_utf8_lossy(&out[start..]))
            )));
        }
        out.push(b'\n');
        Ok(())
    }
}

/// Why `text` would not be read back unchanged. Any line may end up first in a part file.
fn why_no_line(text: &[u8]) -> Option<&'static str> {
    if text.contains(&b'\n') || text.ends_with(b"\r") {
        Some("it has a line break")
    } else if text.starts_with("\u{feff}".as_bytes()) {
        Some("it starts with a byte order mark")
    } else if !is_plain_text(text) {
        Some("it starts as a compressed file does")
    } else {
        None
    }
}

/// Hands the first line of `text` to `read`, if it is whole.
#[inline]
pub fn decode_line<T>(
    text: &[u8],
    rest: Rest,
    read: impl FnOnce(&[u8]) -> Outcome<T>,
) -> Option<Step<T>> {
    let bytes = TextFormat::line_length(text, rest)?;
    Some(Step { bytes, lines: 1, outcome: read(without_line_end(&text[..bytes])) })
}
