//! The parts of large values, which are written once and then only referred to.
//!
//! A value names its pages by id, and the row around it says where they lie. So a merge can move
//! pages without knowing the value's type.

use std::collections::BTreeMap;
use std::sync::Arc;

use chainring_codec as codec;
use parking_lot::Mutex;
use xxhash_rust::xxh3::xxh3_64;

use crate::{DataFile, Error, Result, Spill, varint};

/// A file of pages is closed at this size. It stays until all its pages are dead or moved.
const FILE_BYTES: u64 = 64 << 20;

/// The files that some rows' pages lie in, by id.
pub type PageFiles = BTreeMap<u64, Arc<DataFile>>;

/// A file, and an offset in it.
type Place = (Arc<DataFile>, u64);

/// Stored bytes that any thread can read. Their file lasts for as long as this does.
#[derive(Clone, Debug)]
pub struct Page(Arc<Stored>);

#[derive(Debug)]
struct Stored {
    id: u64,
    len: u32,
    children: Vec<Page>,
    place: Mutex<Place>,
}

impl Page {
    /// The page of these `bytes`, which lie in `file` at `offset`.
    pub fn at(file: Arc<DataFile>, offset: u64, bytes: &[u8], children: Vec<Page>) -> Result<Self> {
        let len = bytes.len().try_into().map_err(|_| Error::TooLarge(bytes.len()))?;
        Ok(Self(Arc::new(Stored {
            id: xxh3_64(bytes),
            len,
            children,
            place: (file, offset).into(),
        })))
    }

    /// XXH3-64 of its bytes, which is also their checksum.
    pub fn id(&self) -> u64 {
        self.0.id
    }

    /// The pages that its bytes name, as in a large list within a large map.
    pub fn children(&self) -> &[Page] {
        &self.0.children
    }

    /// Its size with its children.
    pub fn bytes(&self) -> u64 {
        u64::from(self.0.len) + self.children().iter().map(Self::bytes).sum::<u64>()
    }

    /// Says that its value has put another in its place. A merge would find that out too, but only
    /// after checkpoints had stored a file that is mostly dead.
    pub fn note_replaced(&self) {
        self.place().0.note_dead(self.0.len.into());
    }

    /// Whether it has no clone.
    pub fn is_last_handle(&self) -> bool {
        Arc::strong_count(&self.0) == 1
    }

    /// Its bytes, checked.
    pub fn read(&self) -> Result<Vec<u8>> {
        let ((file, offset), mut bytes) = (self.place(), Vec::new());
        file.read(offset, self.0.len as usize, &mut bytes)?;
        if xxh3_64(&bytes) == self.id() { Ok(bytes) } else { Err(file.fails_checksum(offset)) }
    }

    /// The plain form of a value that names some of `pages`. See [`codec::inline_pages`].
    pub fn inline<E: From<Error> + From<codec::Error>>(
        value: &[u8],
        pages: &[Self],
    ) -> Result<Vec<u8>, E> {
        let (mut by_id, mut unseen) = (BTreeMap::new(), Vec::from_iter(pages));
        while let Some(page) = unseen.pop() {
            by_id.insert(page.id(), page);
            unseen.extend(page.children());
        }
        codec::inline_pages(value, &mut |id| match by_id.get(&id) {
            Some(page) => Ok(page.read()?),
            None => {
                Err(<codec::Error as serde::de::Error>::custom("it names an unknown page").into())
            }
        })
    }

    pub(crate) fn place(&self) -> Place {
        self.0.place.lock().clone()
    }

    /// Where it lies, after it has left a retired file.
    fn settle(&self, writer: &PageWriter) -> Result<Place> {
        if self.0.place.lock().0.is_retired() {
            let place = writer.append(&self.read()?)?;
            *self.0.place.lock() = place;
        }
        Ok(self.place())
    }
}

/// Appends pages to one file after another, for any number of threads.
#[derive(Debug)]
pub struct PageWriter {
    spill: Arc<Spill>,
    open: Mutex<std::sync::Weak<DataFile>>,
}

impl PageWriter {
    /// It makes no file before the first page.
    pub fn new(spill: Arc<Spill>) -> Arc<Self> {
        Arc::new(Self { spill, open: Mutex::default() })
    }

    /// Where its files go.
    pub fn spill(&self) -> &Arc<Spill> {
        &self.spill
    }

    /// Stores `bytes`, which name these `children`.
    pub fn write(&self, bytes: &[u8], children: Vec<Page>) -> Result<Page> {
        let (file, offset) = self.append(bytes)?;
        Page::at(file, offset, bytes, children)
    }

    fn append(&self, bytes: &[u8]) -> Result<Place> {
        let mut open = self.open.lock();
        let mut file =
            open.upgrade().filter(|file| file.bytes() < FILE_BYTES && !file.is_retired());
        loop {
            // A segment that refers to a file seals it.
            if let Some(file) = file
                && let Some(offset) = file.append(bytes)?
            {
                return Ok((file, offset));
            }
            file = Some(DataFile::create(&self.spill));
            *open = file.as_ref().map(Arc::downgrade).unwrap_or_default();
        }
    }
}

/// Writes a list of references.
pub(crate) struct References<'a> {
    pub out: &'a mut Vec<u8>,
    pub files: &'a mut PageFiles,
    pub writer: &'a PageWriter,
    /// A reference names its file only if that is another than the last.
    pub last_file: Option<u64>,
}

impl References<'_> {
    pub fn write(&mut self, pages: &[Page]) -> Result {
        for page in pages {
            let (file, offset) = page.settle(self.writer)?;
            let is_elsewhere = self.last_file.replace(file.id()) != Some(file.id());
            self.out.extend_from_slice(&page.id().to_le_bytes());
            varint::put(page.0.len.into(), self.out);
            varint::put(offset, self.out);
            varint::put((page.children().len() as u64) << 1 | u64::from(is_elsewhere), self.out);
            if is_elsewhere {
                self.out.extend_from_slice(&file.id().to_le_bytes());
                self.files.insert(file.id(), file);
            }
            self.write(page.children())?;
        }
        Ok(())
    }
}

/// One entry of a list of references. Its children follow it.
pub(crate) struct Reference {
    pub id: u64,
    pub len: u32,
    pub offset: u64,
    children: u64,
    pub file: u64,
}

/// The entries of a list of references, which has passed its block's checksum.
pub(crate) fn references(mut bytes: &[u8]) -> impl Iterator<Item = Reference> {
    let mut file = 0;
    std::iter::from_fn(move || {
        let bytes = &mut bytes;
        let (id, len) = (varint::take_word(bytes)?, varint::take(bytes)? as u32);
        let (offset, tag) = (varint::take(bytes)?, varint::take(bytes)?);
        if tag & 1 == 1 {
            file = varint::take_word(bytes)?;
        }
        Some(Reference { id, len, offset, children: tag >> 1, file })
    })
}

/// Up to `count` pages from a list of references. None if `place` does not know where one lies.
pub(crate) fn pages(
    references: &mut dyn Iterator<Item = Reference>,
    count: u64,
    place: &dyn Fn(&Reference) -> Option<Place>,
) -> Option<Vec<Page>> {
    let mut found = Vec::new();
    while (found.len() as u64) < count
        && let Some(reference @ Reference { id, len, children, .. }) = references.next()
    {
        let children = pages(references, children, place)?;
        found.push(Page(Arc::new(Stored { id, len, children, place: place(&reference)?.into() })));
    }
    Some(found)
}
