//! A growing array that can be frozen for a snapshot without being copied.

use std::mem;
use std::sync::Arc;

/// Small enough that a batch which touches a thousand frozen chunks copies them in milliseconds,
/// and large enough that ten million entries freeze in about as long.
const CHUNK: usize = 128;

/// The chunks of a slab as they were at one moment.
pub type Frozen<T> = Vec<Arc<Vec<T>>>;

/// The item of a frozen slab in `slot`, if it was so long.
#[inline]
pub(super) fn item_at<T>(frozen: &Frozen<T>, slot: u32) -> Option<&T> {
    frozen.get(slot as usize / CHUNK)?.get(slot as usize % CHUNK)
}

/// An array in chunks. Freezing shares them with a snapshot. A write then copies only its own
/// chunk, and not even that once the snapshot has moved past it.
pub struct Slab<T> {
    chunks: Vec<Chunk<T>>,
}

/// The items are in one of the two fields. A write to `owned` need not look at a reference count,
/// and its bounds check also finds out whether the chunk is frozen.
struct Chunk<T> {
    owned: Vec<T>,
    frozen: Option<Arc<Vec<T>>>,
}

impl<T> Default for Slab<T> {
    fn default() -> Self {
        Self { chunks: Vec::new() }
    }
}

impl<T: Clone> Chunk<T> {
    #[inline]
    fn items(&self) -> &[T] {
        self.frozen.as_deref().unwrap_or(&self.owned)
    }

    #[inline(never)]
    fn thaw(&mut self) -> &mut Vec<T> {
        if let Some(items) = self.frozen.take() {
            self.owned = Arc::unwrap_or_clone(items);
        }
        &mut self.owned
    }

    fn freeze(&mut self) -> Arc<Vec<T>> {
        self.frozen.get_or_insert_with(|| Arc::new(mem::take(&mut self.owned))).clone()
    }
}

impl<T: Clone> Slab<T> {
    /// The number of items.
    #[inline]
    pub fn len(&self) -> usize {
        self.chunks.last().map_or(0, |last| (self.chunks.len() - 1) * CHUNK + last.items().len())
    }

    /// Whether it has no items.
    pub fn is_empty(&self) -> bool {
        self.chunks.is_empty()
    }

    /// The item in `slot`.
    #[inline]
    pub fn get(&self, slot: u32) -> &T {
        let (chunk, index) = (&self.chunks[slot as usize / CHUNK], slot as usize % CHUNK);
        chunk.owned.get(index).unwrap_or_else(|| &chunk.items()[index])
    }

    /// Starts to load the header of the chunk that has `slot`.
    #[inline]
    pub fn prefetch_chunk(&self, slot: u32) {
        self.chunks.get(slot as usize / CHUNK).into_iter().for_each(crate::raw::prefetch);
    }

    /// The item in `slot`, to change. Its chunk is copied first if a snapshot shares it.
    #[inline]
    pub fn get_mut(&mut self, slot: u32) -> &mut T {
        let (chunk, index) = (&mut self.chunks[slot as usize / CHUNK], slot as usize % CHUNK);
        if index < chunk.owned.len() { &mut chunk.owned[index] } else { &mut chunk.thaw()[index] }
    }

    /// The item in `slot`, if there is one.
    #[inline]
    pub fn try_get(&self, slot: u32) -> Option<&T> {
        self.chunks.get(slot as usize / CHUNK)?.items().get(slot as usize % CHUNK)
    }

    /// The items in order.
    #[inline]
    pub fn iter(&self) -> impl Iterator<Item = &T> {
        self.chunks.iter().flat_map(Chunk::items)
    }

    /// Adds an item at the end.
    #[inline]
    pub fn push(&mut self, item: T) {
        match self.chunks.last_mut() {
            Some(last) if (1..CHUNK).contains(&last.owned.len()) => last.owned.push(item),
            _ => self.chunk_with_room().push(item),
        }
    }

    #[inline(never)]
    fn chunk_with_room(&mut self) -> &mut Vec<T> {
        if self.len().is_multiple_of(CHUNK) {
            // The first grows by steps, since there can be many slabs of a few items.
            let owned = Vec::with_capacity(self.len().clamp(1, CHUNK));
            self.chunks.push(Chunk { owned, frozen: None });
        }
        self.chunks.last_mut().expect("a chunk was just added").thaw()
    }

    /// Grows to at least `len` items.
    #[inline]
    pub fn grow(&mut self, len: usize, filler: T) {
        (self.len()..len).for_each(|_| self.push(filler.clone()));
    }

    /// Shrinks to at most `len` items.
    pub fn truncate(&mut self, len: usize) {
        if len < self.len() {
            self.chunks.truncate(len.div_ceil(CHUNK));
            self.chunks
                .last_mut()
                .into_iter()
                .for_each(|it| it.thaw().truncate((len - 1) % CHUNK + 1));
        }
    }

    /// The items as they are now, in chunks of the same size for every slab.
    pub fn freeze(&mut self) -> Frozen<T> {
        self.chunks.iter_mut().map(Chunk::freeze).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_frozen_copy_does_not_see_later_writes() {
        let mut slab = Slab::default();
        (0..300).for_each(|n| slab.push(n));
        let frozen = slab.freeze();
        *slab.get_mut(200) = -1;
        slab.push(300);
        assert!(frozen.iter().flat_map(|chunk| chunk.iter().copied()).eq(0..300));
        assert_eq!((*slab.get(199), *slab.get(200), *slab.get(300)), (199, -1, 300));
        assert_eq!(Arc::strong_count(&frozen[0]), 2, "an untouched chunk stays shared");
    }
}
