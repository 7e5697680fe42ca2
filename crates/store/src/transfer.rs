//! Keyed state as a stream of chunks for each key group, for a host that stores it by group.
//!
//! A chunk is a kind, its contents and a [`checksum`]. A group has a `HEAD`, any number of `ROWS`, and
//! then `LAST_ROWS`. The `PAGE`s of a row come before it. These bytes are in users' savepoints, and must
//! never change.

use std::collections::HashMap;
use std::sync::Arc;

use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::{Error, KeyedState, Page, PageFiles, PageWriter, Result, Row, RunWriter, Scan, Schema};
use crate::{Value, group_at, page};

const HEAD: u8 = 0;
const PAGE: u8 = 1;
const ROWS: u8 = 2;
const LAST_ROWS: u8 = 3;

const ROWS_BYTES: usize = 64 << 10;

/// The group's watermark, its number of keys, and their schema.
type Head = (i64, u64, Option<Schema>);

/// A piece of one key group's state.
pub struct Chunk<'a> {
    /// The key group.
    pub group: u32,
    /// Whether the group ends with it.
    pub is_last: bool,
    /// What to store.
    pub bytes: &'a [u8],
}

/// It covers the group too, which the host stores without a checksum.
fn checksum(group: u32, kind: u8, contents: &[u8]) -> [u8; 8] {
    xxh3_64_with_seed(contents, u64::from(group) << 8 | u64::from(kind)).to_le_bytes()
}

/// Gives `write` the live rows of `state`, group by group. There are `key_groups` in all.
pub fn export<E: From<Error>>(
    state: &KeyedState,
    key_groups: u32,
    mut write: impl FnMut(Chunk<'_>) -> Result<(), E>,
) -> Result<(), E> {
    let mut send = |group, kind, contents: &[u8]| {
        let bytes = [&[kind], contents, &checksum(group, kind, contents)].concat();
        write(Chunk { group, is_last: kind == LAST_ROWS, bytes: &bytes })
    };
    let (mut scan, mut rows) = (Scan::new(&state.runs)?, Vec::new());
    let mut next = scan.next_row()?;
    for (group, keys) in state.groups().zip(&state.keys) {
        let head: Head = (state.watermark, *keys, state.schema);
        send(group, HEAD, &chainring_codec::to_vec(&head).expect("it has only numbers"))?;
        while let Some((row, segment)) =
            next.filter(|(row, _)| group_at(row.position, key_groups) == group)
        {
            if let Some(value) = row.value() {
                let mut pages = segment.pages(&value)?;
                while let Some(page) = pages.pop() {
                    send(group, PAGE, &page.read()?)?;
                    pages.extend_from_slice(page.children());
                }
                row.write(&mut rows);
            }
            if rows.len() >= ROWS_BYTES {
                send(group, ROWS, &std::mem::take(&mut rows))?;
            }
            next = scan.next_row()?;
        }
        send(group, LAST_ROWS, &std::mem::take(&mut rows))?;
    }
    Ok(())
}

/// Writes exported chunks to files again, without decoding a value. Groups may come in any order.
pub struct Import {
    writer: Arc<PageWriter>,
    parts: Vec<KeyedState>,
    /// That of the last part.
    run: RunWriter,
    /// Those of the rows to come, by id.
    pages: HashMap<u64, Page>,
    /// The group that has begun and not ended.
    open_group: Option<u32>,
}

fn damaged(group: u32) -> Error {
    let reason = "a chunk is missing or fails its checksum".into();
    Error::Damaged { file: format!("key group {group}").into(), reason }
}

impl Import {
    /// Its files go where those of `writer` go.
    pub fn new(writer: Arc<PageWriter>) -> Self {
        Self {
            run: RunWriter::new(writer.spill().clone()),
            writer,
            parts: Vec::new(),
            pages: HashMap::new(),
            open_group: None,
        }
    }

    /// Takes the next chunk.
    pub fn add(&mut self, group: u32, chunk: &[u8]) -> Result {
        let parts =
            chunk.split_first().and_then(|(kind, rest)| Some((*kind, rest.split_last_chunk()?)));
        let parts =
            parts.filter(|(kind, (contents, sum))| checksum(group, *kind, contents) == **sum);
        match parts.ok_or_else(|| damaged(group))? {
            (HEAD, (head, _)) => {
                self.begin(group, chainring_codec::from_slice(head).map_err(|_| damaged(group))?)
            }
            (PAGE, (page, _)) => {
                let page = self.writer.write(page, Vec::new())?;
                self.pages.insert(page.id(), page);
                Ok(())
            }
            (kind @ (ROWS | LAST_ROWS), (mut rows, _)) if self.open_group == Some(group) => {
                std::iter::from_fn(|| Row::read(&mut rows))
                    .try_for_each(|row| self.add_row(group, row))?;
                self.pages.clear();
                self.open_group.take_if(|_| kind == LAST_ROWS);
                Ok(())
            }
            _ => Err(damaged(group)),
        }
    }

    fn begin(&mut self, group: u32, (watermark, keys, schema): Head) -> Result {
        self.open_group.replace(group).map_or(Ok(()), |cut| Err(damaged(cut)))?;
        match self.parts.last_mut() {
            Some(part)
                if (part.groups().end, part.watermark, part.schema)
                    == (group, watermark, schema) =>
            {
                part.keys.push(keys);
            }
            _ => {
                self.end_part()?;
                self.parts.push(KeyedState {
                    first_group: group,
                    keys: vec![keys],
                    watermark,
                    schema,
                    runs: Vec::new(),
                });
            }
        }
        Ok(())
    }

    fn add_row(&mut self, group: u32, row: Row<'_>) -> Result {
        let (mut files, mut body) = (PageFiles::new(), Vec::new());
        let Some(value) = row.value().filter(|value| !value.references.is_empty()) else {
            return self.run.add(row, &files);
        };
        let place = |it: &page::Reference| self.pages.get(&it.id).map(Page::place);
        let pages = page::pages(&mut page::references(value.references), u64::MAX, &place);
        let pages = pages.ok_or_else(|| damaged(group))?;
        Value::encode((value.times, &pages, value.state), &self.writer, &mut files, &mut body)?;
        self.run.add(Row { body: &body, ..row }, &files)
    }

    fn end_part(&mut self) -> Result {
        let run = std::mem::replace(&mut self.run, RunWriter::new(self.writer.spill().clone()))
            .finish(0)?;
        self.parts.last_mut().into_iter().for_each(|part| part.runs = vec![run.clone()]);
        Ok(())
    }

    /// The state of each stretch of neighbouring groups.
    pub fn finish(mut self) -> Result<Vec<KeyedState>> {
        self.open_group.map_or(Ok(()), |cut| Err(damaged(cut)))?;
        self.end_part().map(|()| self.parts)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Spill;

    fn import(chunks: &[(u32, Vec<u8>)]) -> Result<Vec<KeyedState>> {
        let mut import = Import::new(PageWriter::new(Spill::new(Vec::new(), usize::MAX)));
        chunks.iter().try_for_each(|(group, chunk)| import.add(*group, chunk))?;
        import.finish()
    }

    #[test]
    fn a_chunk_that_is_missing_or_in_another_group_is_found() {
        let (state, mut chunks) = (KeyedState { keys: vec![0; 2], ..Default::default() }, vec![]);
        let keep = |it: Chunk<'_>| {
            chunks.push((it.group, it.bytes.to_vec()));
            Ok::<_, Error>(())
        };
        export(&state, 2, keep).unwrap();
        assert_eq!(import(&chunks).unwrap()[0].groups(), 0..2);
        for lost in 0..chunks.len() {
            assert!(import(&[&chunks[..lost], &chunks[lost + 1..]].concat()).is_err(), "{lost}");
        }
        chunks.iter_mut().for_each(|(group, _)| *group ^= 1);
        assert!(import(&chunks).is_err());
    }
}
