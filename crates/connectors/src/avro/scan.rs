//! Reads the blocks of a container file. After a damaged one, it goes on at the next marker.

use std::io::{BufReader, Read};
use std::marker::PhantomData;
use std::ops::Range;
use std::sync::Arc;

use chainring_chain::Data;

use super::Reading;
use super::container::{Header, unpack};
use super::decode::Decoder;
use super::schema::Schema;
use crate::hive::FolderFields;
use crate::read::blocks::{
    BlockFormat, BlockPosition, BlockScan, Emitter, Opening, Plan, too_large,
};
use crate::read::{Fault, KnownFile, ReadOptions};

const MARKER: u64 = 16;
const BUFFER: usize = 128 << 10;

pub struct AvroFormat<T> {
    reader_schema: Option<Arc<Schema>>,
    /// The last schema and its text, which the files of a directory mostly share.
    last: Option<(String, Arc<Schema>)>,
    record: PhantomData<fn() -> T>,
}

impl<T> AvroFormat<T> {
    pub(super) fn new(reader_schema: Option<Arc<Schema>>) -> Self {
        Self { reader_schema, last: None, record: PhantomData }
    }
}

impl<T: Data> BlockFormat for AvroFormat<T> {
    type Record = T;
    type Scan = AvroScan<T>;

    const CAN_GROW: bool = true;

    fn plan(&self, file: &KnownFile, from: u64, options: &ReadOptions) -> Result<Plan, Fault> {
        let header = Header::read(file)?;
        let whole_until = end_of_last_marker(file, &header)?;
        let is_whole = whole_until == file.length;
        let starts =
            (from..file.length).step_by(usize::try_from(options.split_size).unwrap_or(usize::MAX));
        let pieces = starts.map(|start| {
            let end = start.saturating_add(options.split_size).min(file.length);
            (start, Some(end).filter(|end| is_whole || *end < file.length))
        });
        Ok(Plan { pieces: pieces.collect(), whole_until })
    }

    fn open(&mut self, opening: Opening) -> Result<AvroScan<T>, Fault> {
        let header = Header::read(opening.file)?;
        let writer = match self.last.take() {
            Some((text, schema)) if text == header.schema => schema,
            _ => Arc::new(Schema::parse_writers(&header.schema, &[]).map_err(Fault::Format)?),
        };
        self.last = Some((header.schema.clone(), writer.clone()));
        let reading = Reading { writer, reader: self.reader_schema.clone() };
        Ok(AvroScan {
            folders: reading.folders_for::<T>(opening.folders),
            reading,
            header,
            file: opening.file.clone(),
            blocks: opening.blocks,
            limit: opening.max_block_size,
            stream: None,
            block: None,
            record: PhantomData,
        })
    }
}

fn end_of_last_marker(file: &KnownFile, header: &Header) -> Result<u64, Fault> {
    let (mut end, mut step) = (file.length, MARKER);
    while end > header.length {
        let start = end.saturating_sub(step);
        if let Some(at) = memchr::memmem::rfind(&file.read(start..end)?, &header.marker) {
            return Ok(start + at as u64 + MARKER);
        } else if start == 0 {
            break;
        }
        (end, step) = (start + MARKER - 1, 1 << 20);
    }
    Ok(header.length)
}

pub struct AvroScan<T> {
    file: KnownFile,
    header: Header,
    reading: Reading,
    folders: FolderFields,
    /// The split has the blocks that start in this range of bytes.
    blocks: Range<u64>,
    limit: u64,
    /// It is at the start of the next block.
    stream: Option<BufReader<Box<dyn Read + Send>>>,
    block: Option<Block>,
    record: PhantomData<fn() -> T>,
}

struct Block {
    records: Vec<u8>,
    count: u64,
    /// How many of the records are behind, and how many bytes they took.
    passed: (u64, usize),
    next_block: u64,
}

impl<T: Data> AvroScan<T> {
    /// Looks through some bytes for the start of a block.
    fn search(&self, from: u64) -> Result<BlockPosition, Fault> {
        if from <= self.header.length {
            return Ok(BlockPosition::at(self.header.length));
        }
        let range = from - MARKER..self.file.length.min(from + BUFFER as u64);
        Ok(match memchr::memmem::find(&self.file.read(range.clone())?, &self.header.marker) {
            Some(at) => BlockPosition::at(from + at as u64),
            None => BlockPosition { block: range.end + 1, row: 0, is_exact: false },
        })
    }

    fn load(&mut self, offset: u64) -> Result<Block, Fault> {
        let mut stream = match self.stream.take() {
            Some(stream) => stream,
            None => BufReader::with_capacity(BUFFER, self.file.bytes(offset, true)?),
        };
        let mut end = offset;
        let mut number = || -> Result<i64, Fault> {
            let mut bytes = Vec::new();
            while bytes.last().is_none_or(|last| *last >= 0x80) && bytes.len() < 10 {
                bytes.push(stream.by_ref().bytes().next().ok_or(Fault::CutOff)??);
            }
            end += bytes.len() as u64;
            Decoder::new(&bytes).long().map_err(|error| Fault::Damaged(error.to_string()))
        };
        let (count, size) = (number()?, number()?);
        let size = u64::try_from(size)
            .ok()
            .filter(|size| *size <= self.limit)
            .ok_or_else(|| too_large("a block", size, self.limit))?;
        let next_block = end + size + MARKER;
        if next_block > self.file.length {
            return Err(Fault::CutOff);
        }
        let mut data = vec![0; (size + MARKER) as usize];
        stream.read_exact(&mut data)?;
        if data.split_off(size as usize) != self.header.marker {
            return Err(Fault::Damaged("a block does not end in the file's marker".to_owned()));
        }
        let records = unpack(data, self.header.compression, self.limit)?;
        // Only a record without fields takes no bytes.
        let count = u64::try_from(count).ok().filter(|it| *it <= records.len().max(1 << 16) as u64);
        let count =
            count.ok_or_else(|| Fault::Damaged("a block claims too many records".to_owned()))?;
        self.stream = Some(stream);
        Ok(Block { records, count, passed: (0, 0), next_block })
    }

    /// Gives records of the block at the position. Returns whether it has more.
    fn give(&self, block: &mut Block, to: &mut Emitter<T>) -> Result<bool, Fault> {
        let damaged = |why: &dyn std::fmt::Display| Fault::Damaged(why.to_string());
        while block.passed.0 < block.count {
            if to.room() == 0 {
                return Ok(true);
            }
            let rest = &block.records[block.passed.1..];
            let mut decoder = Decoder::new(rest);
            let value = decoder.datum(&self.reading.writer).map_err(|error| damaged(&error))?;
            block.passed = (block.passed.0 + 1, block.records.len() - decoder.rest.len());
            if block.passed.0 <= to.position.row {
                continue;
            }
            to.position.row += 1;
            match self.reading.record(value, &self.folders) {
                Ok(record) => to.emit(record),
                Err(error) => {
                    let BlockPosition { block, row, .. } = to.position;
                    let text = Decoder::new(rest).datum(&self.reading.writer).map(|it| it.render());
                    to.reject(&format!("@{block}, record {row}"), error, text.unwrap_or_default());
                }
            }
        }
        match block.passed.1 == block.records.len() {
            true => Ok(false),
            false => Err(damaged(&"a block has more bytes than its records")),
        }
    }
}

impl<T: Data> BlockScan for AvroScan<T> {
    type Record = T;

    fn read(&mut self, to: &mut Emitter<T>) -> Result<bool, Fault> {
        let BlockPosition { block: offset, is_exact, .. } = to.position;
        if offset >= self.blocks.end.min(self.file.length) {
            return Ok(false);
        } else if !is_exact || offset < self.header.length {
            to.position = self.search(offset)?;
            return Ok(true);
        }
        let loaded = self.block.take().map_or_else(|| self.load(offset), Ok);
        match loaded.and_then(|mut block| Ok((self.give(&mut block, to)?, block))) {
            Ok((true, block)) => self.block = Some(block),
            Ok((false, block)) => to.position = BlockPosition::at(block.next_block),
            Err(fault) => {
                let first = to.position.row + 1;
                to.lose(
                    &format!(
                        "the block at byte {offset}, from its record {first} to the next marker"
                    ),
                    fault,
                )?;
                (self.stream, to.position) =
                    (None, BlockPosition { block: offset + 1, row: 0, is_exact: false });
            }
        }
        Ok(true)
    }

    fn memory(&self) -> usize {
        let stream = self.file.stream_memory() as usize;
        BUFFER + stream + self.block.as_ref().map_or(0, |block| block.records.capacity())
    }
}
