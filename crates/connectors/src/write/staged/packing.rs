//! How the segments of a part become a file. A checkpoint stores this, so that a restore can commit
//! a part whatever the sink writes by then.

use std::io::Write;

use chainring_chain::Fallible;
use serde::{Deserialize, Serialize};

use super::{Segment, Segments};
use crate::write::Compression;
use crate::write::rows::BLOCK;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Packing {
    /// Members of gzip or frames of zstd, which readers take as one text.
    Text(Compression),
    /// Blocks, each followed by the file's marker.
    Avro { compression: Compression, marker: [u8; 16] },
    /// Row groups.
    Parquet(Compression),
}

impl Packing {
    pub(crate) fn is_plain_text(self) -> bool {
        self == Self::Text(Compression::None)
    }

    #[cfg(feature = "parquet")]
    pub(crate) fn compression(self) -> Compression {
        let (Self::Text(compression) | Self::Avro { compression, .. } | Self::Parquet(compression)) =
            self;
        compression
    }

    /// The end of a file's name, after any that its encoder gives.
    pub(super) fn extension(self) -> &'static str {
        match self {
            Self::Parquet(_) => ".parquet",
            Self::Text(Compression::Gzip) => ".gz",
            Self::Text(Compression::Zstd) => ".zst",
            _ => "",
        }
    }

    pub(crate) fn pack_rows(self, Segment { bytes, rows, .. }: Segment) -> Fallible<Segment> {
        let bytes = match self {
            Self::Text(Compression::Gzip) => {
                let mut member = flate2::write::GzEncoder::new(Vec::new(), Default::default());
                member.write_all(&bytes).and_then(|()| member.finish())?
            }
            Self::Text(Compression::Zstd) => {
                let mut frame = zstd::bulk::Compressor::new(zstd::DEFAULT_COMPRESSION_LEVEL)?;
                frame.include_checksum(true).and_then(|()| frame.compress(&bytes))?
            }
            Self::Text(_) => bytes,
            #[cfg(feature = "avro")]
            Self::Avro { compression, marker } => {
                crate::avro::block(&bytes, rows, compression, &marker)?
            }
            _ => return Err(missing_feature("avro")),
        };
        Ok(Segment { bytes, rows, is_packed: true })
    }

    /// Writes a file. It packs small segments together, in about so much `memory`.
    pub(super) fn join(
        self,
        header: &[u8],
        segments: Segments,
        memory: usize,
        file: &mut (dyn Write + Send),
    ) -> Fallible {
        let mut raw = Segment { bytes: Vec::new(), rows: 0, is_packed: false };
        match self {
            Self::Text(_) => raw.bytes.extend_from_slice(header),
            Self::Avro { .. } => file.write_all(header)?,
            #[cfg(feature = "parquet")]
            Self::Parquet(compression) => {
                return crate::parquet::join(segments, compression, memory, file);
            }
            #[cfg(not(feature = "parquet"))]
            Self::Parquet(_) => return Err(missing_feature("parquet")),
        }
        let pack = |raw: &mut Segment, file: &mut dyn Write| -> Fallible {
            let (bytes, rows) = (std::mem::take(&mut raw.bytes), std::mem::take(&mut raw.rows));
            if rows > 0 || !bytes.is_empty() {
                file.write_all(&self.pack_rows(Segment { bytes, rows, is_packed: false })?.bytes)?;
            }
            Ok(())
        };
        for segment in segments {
            let segment = segment?;
            if segment.is_packed || raw.bytes.len() >= BLOCK.min(memory) {
                pack(&mut raw, file)?;
            }
            if segment.is_packed {
                file.write_all(&segment.bytes)?;
            } else {
                raw.bytes.extend(segment.bytes);
                raw.rows += segment.rows;
            }
        }
        pack(&mut raw, file)
    }
}

fn missing_feature(feature: &str) -> chainring_chain::BoxError {
    crate::message::permanent(format!(
        "the snapshot has output that needs the feature \"{feature}\" of chainring to be committed"
    ))
}
