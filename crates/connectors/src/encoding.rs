//! Reading text that is not UTF-8.
//!
//! Each record is converted as it is decoded, and not the file as a stream. A position therefore
//! counts the file's own bytes: the file can be cut and followed like any other, and a job that has
//! failed for want of an encoding can be given one and go on from its checkpoint.
//!
//! This relies on `\n` and `\r` never being part of another character. In UTF-16 they can be, so
//! `read` converts that as a stream.

use chainring_chain::Fallible;
use encoding_rs::{DecoderResult, Encoding, UTF_8};
use memchr::memchr2_iter;

use crate::message::{Excerpt, permanent};
use crate::read::{self, Decoder, Fault, KnownFile, Outcome, Rest, Step, Utf16};

pub(crate) const NOT_UTF8: &str = "the text is not valid UTF-8; set the reader's `encoding`";

/// Stands for bytes that are no character. It is not UTF-8, so the format rejects their record.
const MALFORMED: u8 = 0xFF;

/// Gives a format's decoder its text as UTF-8.
#[derive(Clone)]
pub struct Recoder<D> {
    format: D,
    /// `None` if the text needs no conversion here.
    encoding: Option<&'static Encoding>,
    utf8: Vec<u8>,
}

impl<D: Decoder> Recoder<D> {
    pub(crate) fn new(format: D, label: Option<&str>) -> Fallible<Self> {
        let encoding = label.map(by_label).transpose()?;
        let encoding = encoding.filter(|&it| it != UTF_8 && Utf16::of(it).is_none());
        Ok(Self { format, encoding, utf8: Vec::new() })
    }

    #[inline(never)]
    fn decode_converted(
        &mut self,
        encoding: &'static Encoding,
        text: &[u8],
        rest: Rest,
    ) -> Result<Option<Step<D::Record>>, String> {
        let Some(mut length) = D::line_length(text, rest) else { return Ok(None) };
        let step = loop {
            convert(encoding, &text[..length], &mut self.utf8);
            let is_all = length == text.len();
            match self.format.decode(&self.utf8, if is_all { rest } else { Rest::Ready })? {
                Some(step) => break step,
                None if is_all => return Ok(None),
                // This may cut a character in two, but only in an incomplete last line, which is
                // not consumed.
                None => length = text.len().min(2 * length),
            }
        };
        let bytes = match self.utf8.split_at(step.bytes) {
            (_, []) => length,
            (taken, _) => line_ends(text).take(line_ends(taken).count()).last().unwrap_or(0),
        };
        let outcome = match step.outcome {
            Outcome::Bad(why) => Outcome::Bad(why.replace(NOT_UTF8, &not_valid(encoding))),
            outcome => outcome,
        };
        Ok(Some(Step { bytes, lines: step.lines, outcome }))
    }
}

impl<D: Decoder> Decoder for Recoder<D> {
    type Record = D::Record;

    const CAN_CUT: bool = D::CAN_CUT;

    #[inline]
    fn decode(&mut self, text: &[u8], rest: Rest) -> Result<Option<Step<D::Record>>, String> {
        match self.encoding {
            None => self.format.decode(text, rest),
            Some(encoding) => self.decode_converted(encoding, text, rest),
        }
    }

    /// A byte order mark outranks the label, so that one job can read both kinds of file.
    fn begin_file(&mut self, file: &KnownFile) -> Result<(), Fault> {
        if self.encoding.is_some() && read::has_byte_order_mark(file)? {
            self.encoding = None;
        }
        self.format.begin_file(file)
    }

    fn lossy_text(&self, record: &[u8]) -> String {
        self.encoding.unwrap_or(UTF_8).decode_without_bom_handling(record).0.into_owned()
    }

    #[inline]
    fn line_length(text: &[u8], rest: Rest) -> Option<usize> {
        D::line_length(text, rest)
    }

    fn is_whole(line: &[u8]) -> bool {
        D::is_whole(line)
    }

    #[inline]
    fn wants_header(&self) -> bool {
        self.format.wants_header()
    }

    fn has_seen_all_fields(&self) -> bool {
        self.format.has_seen_all_fields()
    }

    fn unseen_field(&self) -> Option<String> {
        self.format.unseen_field()
    }
}

fn by_label(label: &str) -> Fallible<&'static Encoding> {
    // Python and Java spell some labels with other punctuation, as in `latin-1` and `euc_kr`.
    let spellings = [label.to_owned(), label.replace('_', "-"), label.replace(['_', '-'], "")];
    let known = spellings.iter().find_map(|label| Encoding::for_label(label.as_bytes()));
    known.filter(|&it| it.is_ascii_compatible() || Utf16::of(it).is_some()).ok_or_else(|| {
        permanent(format!(
            "{} is no `encoding` that can be read; give a label of the WHATWG Encoding Standard, \
             such as windows-1252, shift_jis, gbk or utf-16le",
            Excerpt(label)
        ))
    })
}

pub(crate) fn utf16_of(label: &str) -> Option<Utf16> {
    Utf16::of(by_label(label).ok()?)
}

fn not_valid(encoding: &'static Encoding) -> String {
    format!("the text is not valid {}, which is the reader's `encoding`", encoding.name())
}

fn convert(encoding: &'static Encoding, mut bytes: &[u8], utf8: &mut Vec<u8>) {
    let mut decoder = encoding.new_decoder_without_bom_handling();
    let mut piece = [0; 512];
    utf8.clear();
    loop {
        let (result, read, written) =
            decoder.decode_to_utf8_without_replacement(bytes, &mut piece, true);
        bytes = &bytes[read..];
        utf8.extend_from_slice(&piece[..written]);
        match result {
            DecoderResult::InputEmpty => return,
            DecoderResult::OutputFull => {}
            DecoderResult::Malformed(..) => utf8.push(MALFORMED),
        }
    }
}

/// The offset after each `\n` and `\r`.
fn line_ends(text: &[u8]) -> impl Iterator<Item = usize> {
    memchr2_iter(b'\n', b'\r', text).map(|at| at + 1)
}

/// The option, for a struct with the fields `endpoint` and `format.encoding`.
macro_rules! encoding_option {
    ($name:ident $(<$t:ident>)?) => {
        impl $(<$t>)? $name $(<$t>)? {
            /// Reading: names the encoding of the text, such as `"windows-1252"` or `"shift_jis"`,
            /// by a label of the [Encoding Standard](https://encoding.spec.whatwg.org/).
            ///
            /// The default is UTF-8. A file with a byte order mark is read as the mark says.
            pub fn encoding(mut self, label: impl Into<String>) -> Self {
                let label = label.into();
                self.endpoint.reading("encoding").utf16 = $crate::encoding::utf16_of(&label);
                self.format.encoding = Some(label);
                self
            }
        }
    };
}

pub(crate) use encoding_option;
