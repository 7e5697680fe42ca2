//! From the bytes of a file or a pipe to UTF-8.

use std::io::{self, BufRead, BufReader, Read};

use encoding_rs::{Encoding, UTF_16BE, UTF_16LE};
use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::bufread::MultiGzDecoder;
use serde::{Deserialize, Serialize};

use super::fault::Fault;
use super::input::CHUNK;
use super::known::KnownFile;

pub(super) const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

/// As `zstd --long=31` writes. Memory is taken only for the window that a file declares.
const LONGEST_WINDOW_LOG: u32 = if usize::BITS < 64 { 30 } else { 31 };

/// How text is stored, as its first bytes tell. A name would not, since pipes have none.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Storage {
    Utf8,
    Utf16,
    Gzip,
    Zstd,
}

impl Storage {
    pub fn of(start: &[u8]) -> Self {
        match start {
            [0xFF, 0xFE, ..] | [0xFE, 0xFF, ..] => Self::Utf16,
            [0x1F, 0x8B, ..] => Self::Gzip,
            // `pzstd` begins with a frame that is to be skipped.
            [0x28, 0xB5, 0x2F, 0xFD, ..] | [0x50..=0x5F, 0x2A, 0x4D, 0x18, ..] => Self::Zstd,
            _ => Self::Utf8,
        }
    }

    pub fn is_packed(self) -> bool {
        matches!(self, Self::Gzip | Self::Zstd)
    }
}

/// The byte order of text that the user has said is UTF-16, and which so needs no mark.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Utf16 {
    LittleEndian,
    BigEndian,
}

impl Utf16 {
    pub fn of(encoding: &'static Encoding) -> Option<Self> {
        [Self::LittleEndian, Self::BigEndian].into_iter().find(|it| it.encoding() == encoding)
    }

    fn encoding(self) -> &'static Encoding {
        match self {
            Self::LittleEndian => UTF_16LE,
            Self::BigEndian => UTF_16BE,
        }
    }
}

/// Decompresses, if need be.
pub(super) fn unpacked(bytes: impl Read + Send + 'static) -> io::Result<Box<dyn Read + Send>> {
    let mut bytes = BufReader::with_capacity(CHUNK, bytes);
    Ok(match Storage::of(bytes.fill_buf()?) {
        Storage::Gzip => Box::new(MultiGzDecoder::new(bytes)),
        Storage::Zstd => {
            let mut decoder = zstd::Decoder::with_buffer(bytes)?;
            decoder.window_log_max(LONGEST_WINDOW_LOG)?;
            Box::new(decoder)
        }
        Storage::Utf8 | Storage::Utf16 => Box::new(bytes),
    })
}

/// Whether a file that begins with `start` is read as it is.
pub fn is_plain_text(start: &[u8]) -> bool {
    Storage::of(start) == Storage::Utf8
}

/// Whether the text of a file, once unpacked, says by itself that it is UTF-8 or UTF-16.
pub fn has_byte_order_mark(file: &KnownFile) -> Result<bool, Fault> {
    let mut start = Vec::new();
    match unpacked(file.bytes(0, false)?)?.take(3).read_to_end(&mut start).map_err(Fault::from) {
        Err(fault @ Fault::System(..)) => Err(fault),
        // The file's scan will report any damage.
        _ => Ok(Encoding::for_bom(&start).is_some()),
    }
}

/// Decompresses, and converts UTF-16. Other bytes pass, so bad UTF-8 spoils one record only.
pub(super) fn as_utf8(
    bytes: impl Read + Send + 'static,
    utf16: Option<Utf16>,
) -> io::Result<Box<dyn Read + Send>> {
    let mut text = DecodeReaderBytesBuilder::new();
    text.utf8_passthru(true).strip_bom(true);
    let (mut bytes, mut start) = (unpacked(bytes)?, Vec::new());
    if let Some(utf16) = utf16 {
        bytes.by_ref().take(3).read_to_end(&mut start)?;
        text.encoding(Encoding::for_bom(&start).is_none().then(|| utf16.encoding()));
    }
    Ok(Box::new(text.build(io::Cursor::new(start).chain(bytes))))
}

/// What a decoder takes besides its window.
pub(super) const DECODER_BUFFERS: u64 = 512 << 10;

/// About how much memory it takes to decode a file that begins with `start`.
pub(super) fn decoder_size(start: &[u8]) -> u64 {
    /// What the highest ordinary level of zstd uses.
    const USUAL_WINDOW: u64 = 8 << 20;
    const SINGLE_SEGMENT: u8 = 1 << 5;
    let window = match *start {
        _ if Storage::of(start) != Storage::Zstd => 0,
        [0x28, _, _, _, flags, window, ..] if flags & SINGLE_SEGMENT == 0 => 1024 << (window >> 3),
        // Then the window is the whole text.
        _ => match zstd::zstd_safe::get_frame_content_size(start) {
            Ok(Some(size @ 1..)) => size.min(1 << LONGEST_WINDOW_LOG),
            _ => USUAL_WINDOW,
        },
    };
    DECODER_BUFFERS + window
}
