//! A list in order of time that is cheap at its ends, and stays cheap in the middle when it is long.

use std::collections::VecDeque;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// An insertion moves at most this many items, and now and then the list of chunks.
const CHUNK: usize = 512;

/// Items in an order that the caller keeps. It is stored as a plain sequence.
#[derive(Clone)]
pub(crate) struct SortedList<T> {
    /// None of these is empty. Boxed, as most lists have only one chunk and there is one a key.
    #[expect(clippy::box_collection, reason = "it keeps the list small")]
    earlier: Option<Box<VecDeque<VecDeque<T>>>>,
    /// Empty only if the list is.
    last: VecDeque<T>,
}

/// The place of an item, or the end. It holds until the list gains or loses an item.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Place {
    chunk: usize,
    index: usize,
}

impl Place {
    pub const FIRST: Self = Self { chunk: 0, index: 0 };
}

impl<T> Default for SortedList<T> {
    fn default() -> Self {
        Self { earlier: None, last: VecDeque::new() }
    }
}

impl<T> SortedList<T> {
    pub fn is_empty(&self) -> bool {
        self.last.is_empty()
    }

    pub fn front(&self) -> Option<&T> {
        self.get(Place::FIRST)
    }

    /// Some of the last items, and at least one if there are any.
    #[inline]
    pub fn tail(&self) -> &VecDeque<T> {
        &self.last
    }

    /// The same, last first.
    #[inline]
    pub fn tail_mut(&mut self) -> impl Iterator<Item = &mut T> {
        self.last.iter_mut().rev()
    }

    /// None at the end.
    pub fn get(&self, place: Place) -> Option<&T> {
        self.chunk(place.chunk).get(place.index)
    }

    pub fn get_mut(&mut self, place: Place) -> Option<&mut T> {
        self.chunk_mut(place.chunk).get_mut(place.index)
    }

    /// The place of the first item that `is_before` is false for. It must be true up to there.
    pub fn partition_point(&self, is_before: impl Fn(&T) -> bool) -> Place {
        let is_all_before = |chunk: &VecDeque<T>| chunk.back().is_some_and(&is_before);
        let chunk = self.earlier.as_ref().map_or(0, |all| all.partition_point(is_all_before));
        Place { chunk, index: self.chunk(chunk).partition_point(is_before) }
    }

    /// The place that follows an item's.
    pub fn after(&self, Place { chunk, index }: Place) -> Place {
        self.normalised(Place { chunk, index: index + 1 })
    }

    pub fn iter_from(&self, Place { chunk, index }: Place) -> impl Iterator<Item = &T> {
        let later = (chunk + 1..=self.last_chunk()).flat_map(|chunk| self.chunk(chunk));
        self.chunk(chunk).range(index..).chain(later)
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = &mut T> {
        self.earlier.iter_mut().flat_map(|all| all.iter_mut().flatten()).chain(&mut self.last)
    }

    /// Puts an item before the one at `place`, and gives its own place.
    pub fn insert(&mut self, mut place: Place, item: T) -> Place {
        let chunk = self.chunk_mut(place.chunk);
        if chunk.capacity() == 0 {
            chunk.reserve_exact(1);
        } else if chunk.len() == CHUNK {
            let first_half = chunk.drain(..CHUNK / 2).collect();
            self.earlier.get_or_insert_default().insert(place.chunk, first_half);
            if place.index >= CHUNK / 2 {
                place = Place { chunk: place.chunk + 1, index: place.index - CHUNK / 2 };
            }
        }
        self.chunk_mut(place.chunk).insert(place.index, item);
        place
    }

    /// Takes out an item. The places before it still hold.
    pub fn remove(&mut self, place: Place) -> Option<T> {
        let item = self.chunk_mut(place.chunk).remove(place.index)?;
        if self.chunk(place.chunk).is_empty()
            && let Some(earlier) = &mut self.earlier
        {
            if earlier.remove(place.chunk).is_none() {
                self.last = earlier.pop_back().expect("it is dropped when it becomes empty");
            }
            self.earlier.take_if(|earlier| earlier.is_empty());
        }
        Some(item)
    }

    pub fn pop_front_if(&mut self, is_due: impl FnOnce(&T) -> bool) -> Option<T> {
        self.front().is_some_and(is_due).then(|| self.remove(Place::FIRST)).flatten()
    }

    fn last_chunk(&self) -> usize {
        self.earlier.as_ref().map_or(0, |all| all.len())
    }

    fn chunk(&self, chunk: usize) -> &VecDeque<T> {
        self.earlier.as_ref().and_then(|all| all.get(chunk)).unwrap_or(&self.last)
    }

    fn chunk_mut(&mut self, chunk: usize) -> &mut VecDeque<T> {
        self.earlier.as_mut().and_then(|all| all.get_mut(chunk)).unwrap_or(&mut self.last)
    }

    fn normalised(&self, place: Place) -> Place {
        match place.chunk < self.last_chunk() && place.index == self.chunk(place.chunk).len() {
            true => Place { chunk: place.chunk + 1, index: 0 },
            false => place,
        }
    }
}

impl<T: Serialize> Serialize for SortedList<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        use serde::ser::SerializeSeq;

        let len = (0..=self.last_chunk()).map(|chunk| self.chunk(chunk).len()).sum();
        let mut sequence = serializer.serialize_seq(Some(len))?;
        self.iter_from(Place::FIRST).try_for_each(|item| sequence.serialize_element(item))?;
        sequence.end()
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for SortedList<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut list = Self { earlier: None, last: VecDeque::deserialize(deserializer)? };
        while list.last.len() > CHUNK {
            list.earlier.get_or_insert_default().push_back(list.last.drain(..CHUNK).collect());
        }
        list.last.shrink_to_fit();
        Ok(list)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_holds_what_a_vector_would_in_chunks_of_bounded_size() {
        let mut random = fastrand::Rng::with_seed(1);
        let (mut list, mut model) = (SortedList::default(), Vec::new());
        for step in 0..30_000 {
            let item = random.u16(..);
            let (place, index) =
                (list.partition_point(|it| *it < item), model.partition_point(|it| *it < item));
            assert_eq!(list.get(place), model.get(index));
            // It grows, and then shrinks to nothing.
            if random.usize(..30_000) > step + 5000 {
                let place = list.insert(place, item);
                model.insert(index, item);
                assert_eq!(list.get(list.after(place)), model.get(index + 1));
            } else if index < model.len() {
                assert_eq!(list.remove(place), Some(model.remove(index)));
            }
            if step % 1000 == 0 {
                let stored = chainring_codec::to_vec(&list).unwrap();
                assert_eq!(stored, chainring_codec::to_vec(&model).unwrap());
                assert!((0..=list.last_chunk()).all(|chunk| list.chunk(chunk).len() <= CHUNK));
                list = chainring_codec::from_slice(&stored).unwrap();
            }
            assert_eq!((list.is_empty(), list.front()), (model.is_empty(), model.first()));
        }
    }
}
