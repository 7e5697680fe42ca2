//! The layout of a container file: a header, then blocks that each end in the header's marker.

use std::io::{self, Read, Write};

use chainring_chain::Fallible;
use flate2::Crc;

use super::decode::Decoder;
use super::encode;
use crate::Compression;
use crate::message::Excerpt;
use crate::read::blocks::too_large;
use crate::read::{Fault, KnownFile};

const MAGIC: &[u8] = b"Obj\x01";

/// A header is read in steps that grow to this.
const LARGEST_HEADER: u64 = 16 << 20;

pub(super) type Marker = [u8; 16];

const CODECS: [(Compression, &str); 4] = [
    (Compression::None, "null"),
    (Compression::Gzip, "deflate"),
    (Compression::Snappy, "snappy"),
    (Compression::Zstd, "zstandard"),
];

pub(super) struct Header {
    pub schema: String,
    pub compression: Compression,
    pub marker: Marker,
    /// Where the first block starts.
    pub length: u64,
}

impl Header {
    pub fn read(file: &KnownFile) -> Result<Self, Fault> {
        let mut size = 16 << 10;
        loop {
            let start = file.read(0..file.length.min(size))?;
            if !start.starts_with(&MAGIC[..start.len().min(MAGIC.len())]) {
                return Err(Fault::Format("it is not an Avro container file".to_owned()));
            }
            match Self::parse(&start) {
                Some(header) => return header,
                None if size >= file.length => return Err(Fault::CutOff),
                None if size >= LARGEST_HEADER => {
                    return Err(Fault::Damaged("its header does not end within 16 MiB".to_owned()));
                }
                None => size *= 32,
            }
        }
    }

    /// `None` if it does not end in `start`.
    fn parse(start: &[u8]) -> Option<Result<Self, Fault>> {
        let mut decoder = Decoder::new(start.get(MAGIC.len()..)?);
        let entries = decoder.items(|it| Ok((it.bytes(None)?, it.bytes(None)?))).ok()?;
        let marker = *decoder.bytes(Some(16)).ok()?.first_chunk()?;
        let entry = |key: &str| {
            entries.iter().find(|it| it.0 == key.as_bytes()).map(|it| String::from_utf8_lossy(it.1))
        };
        let codec = entry("avro.codec").unwrap_or("null".into());
        let Some((compression, _)) = CODECS.into_iter().find(|it| it.1 == codec) else {
            let why =
                format!("its codec {} is none of deflate, snappy and zstandard", Excerpt(&codec));
            return Some(Err(Fault::Format(why)));
        };
        let (schema, length) =
            (entry("avro.schema").unwrap_or_default().into(), start.len() - decoder.rest.len());
        Some(Ok(Self { schema, compression, marker, length: length as u64 }))
    }
}

pub(super) fn header(schema: &str, compression: Compression, marker: &Marker, out: &mut Vec<u8>) {
    let codec = CODECS.iter().find(|it| it.0 == compression).map_or("null", |it| it.1);
    out.extend_from_slice(MAGIC);
    encode::long(2, out);
    for text in ["avro.schema", schema, "avro.codec", codec] {
        encode::bytes(text.as_bytes(), out);
    }
    encode::long(0, out);
    out.extend_from_slice(marker);
}

/// The block for so many encoded `records`.
pub(crate) fn block(
    records: &[u8],
    count: u64,
    compression: Compression,
    marker: &Marker,
) -> Fallible<Vec<u8>> {
    let data = match compression {
        Compression::None => records.to_vec(),
        Compression::Gzip => {
            let mut deflated = flate2::write::DeflateEncoder::new(Vec::new(), Default::default());
            deflated.write_all(records).and_then(|()| deflated.finish())?
        }
        Compression::Zstd => zstd::bulk::compress(records, zstd::DEFAULT_COMPRESSION_LEVEL)?,
        Compression::Snappy => {
            [snap::raw::Encoder::new().compress_vec(records)?, checksum(records).into()].concat()
        }
    };
    let mut block = Vec::with_capacity(data.len() + 40);
    encode::long(count as i64, &mut block);
    encode::bytes(&data, &mut block);
    block.extend_from_slice(marker);
    Ok(block)
}

/// The records of a block's data, if they take at most `limit` bytes.
pub(super) fn unpack(
    data: Vec<u8>,
    compression: Compression,
    limit: u64,
) -> Result<Vec<u8>, Fault> {
    let damaged = |error: io::Error| Fault::Damaged(error.to_string());
    let stream: Box<dyn Read> = match compression {
        Compression::None => return Ok(data),
        Compression::Gzip => Box::new(flate2::bufread::DeflateDecoder::new(&data[..])),
        Compression::Zstd => Box::new(zstd::Decoder::with_buffer(&data[..]).map_err(damaged)?),
        Compression::Snappy => return unpack_snappy(&data, limit),
    };
    let mut records = Vec::new();
    stream.take(limit.saturating_add(1)).read_to_end(&mut records).map_err(damaged)?;
    if records.len() as u64 > limit {
        return Err(too_large("a block", format_args!("more than {limit}"), limit));
    }
    Ok(records)
}

fn unpack_snappy(data: &[u8], limit: u64) -> Result<Vec<u8>, Fault> {
    /// Snappy's longest copy, of 64 bytes, takes 3.
    const BEST_RATIO: usize = 22;
    let damaged = |error: snap::Error| Fault::Damaged(error.to_string());
    let (data, expected) = data.split_at(data.len().saturating_sub(4));
    let size = snap::raw::decompress_len(data).map_err(damaged)?;
    if size as u64 > limit || size > BEST_RATIO * data.len() {
        return Err(too_large("a block", size, limit));
    }
    let records = snap::raw::Decoder::new().decompress_vec(data).map_err(damaged)?;
    match checksum(&records) == expected {
        true => Ok(records),
        false => Err(Fault::Damaged("a block has the wrong checksum".to_owned())),
    }
}

fn checksum(bytes: &[u8]) -> [u8; 4] {
    let mut crc = Crc::new();
    crc.update(bytes);
    crc.sum().to_be_bytes()
}
