//! The slots of keys by their hashes, with linear probing and backward-shift deletion.
//!
//! A search reads one cache line that is known beforehand. One in hashbrown reads two, and
//! cannot be prefetched. That decides once a table outgrows the cache.
//!
//! Invariant: no bucket is free between an entry's *home*, which its hash names, and its place.

use crate::raw::prefetch;

#[derive(Clone, Copy)]
struct Entry {
    /// With this at hand, the table grows without touching a key.
    hash: u32,
    slot: u32,
}

impl Entry {
    const FREE: Self = Self { hash: 0, slot: u32::MAX };

    #[inline(always)]
    fn is_free(self) -> bool {
        self.slot == Self::FREE.slot
    }
}

#[derive(Default)]
pub(super) struct SlotTable {
    /// At most three quarters are taken.
    buckets: Vec<Entry>,
    len: usize,
}

impl SlotTable {
    #[inline(always)]
    pub fn len(&self) -> usize {
        self.len
    }

    pub fn bytes(&self) -> usize {
        size_of_val(&self.buckets[..])
    }

    /// It rises with the hash, so that a new table is filled from front to back.
    #[inline(always)]
    fn home(&self, hash: u32) -> usize {
        ((u128::from(hash) * self.buckets.len() as u128) >> 32) as usize
    }

    #[inline(always)]
    fn after(&self, place: usize) -> usize {
        if place + 1 == self.buckets.len() { 0 } else { place + 1 }
    }

    /// Starts to load the home of a hash and the buckets just after it.
    #[inline(always)]
    pub fn prefetch(&self, hash: u32) {
        self.buckets[self.home(hash)..].first_chunk::<5>().into_iter().for_each(prefetch);
    }

    #[inline(always)]
    fn place(&self, hash: u32, is_wanted: impl Fn(u32) -> bool) -> Option<usize> {
        let mut place = self.home(hash);
        loop {
            let entry = self.buckets.get(place).filter(|entry| !entry.is_free())?;
            if entry.hash == hash && is_wanted(entry.slot) {
                return Some(place);
            }
            place = self.after(place);
        }
    }

    /// The slot with this hash that is wanted.
    #[inline(always)]
    pub fn find(&self, hash: u32, is_wanted: impl Fn(u32) -> bool) -> Option<u32> {
        self.place(hash, is_wanted).map(|place| self.buckets[place].slot)
    }

    pub fn insert(&mut self, hash: u32, slot: u32) {
        self.len += 1;
        if self.len > self.buckets.len() / 4 * 3 {
            self.resize((2 * self.buckets.len()).max(8));
        }
        self.put(Entry { hash, slot });
    }

    #[inline]
    fn put(&mut self, entry: Entry) {
        let mut place = self.home(entry.hash);
        while !self.buckets[place].is_free() {
            place = self.after(place);
        }
        self.buckets[place] = entry;
    }

    #[cold]
    fn resize(&mut self, buckets: usize) {
        let old = std::mem::replace(&mut self.buckets, vec![Entry::FREE; buckets]);
        old.into_iter().filter(|entry| !entry.is_free()).for_each(|entry| self.put(entry));
    }

    /// Says whether the slot was there.
    pub fn remove(&mut self, hash: u32, slot: u32) -> bool {
        let Some(mut gap) = self.place(hash, |it| it == slot) else { return false };
        let (mut place, mask) = (self.after(gap), self.buckets.len() - 1);
        while !self.buckets[place].is_free() {
            let behind = |other: usize| place.wrapping_sub(other) & mask;
            if behind(self.home(self.buckets[place].hash)) >= behind(gap) {
                (self.buckets[gap], gap) = (self.buckets[place], place);
            }
            place = self.after(place);
        }
        (self.buckets[gap], self.len) = (Entry::FREE, self.len - 1);
        true
    }

    /// Leaves it at least a quarter full.
    pub fn shrink(&mut self) {
        let buckets = (2 * self.len).next_power_of_two().max(8);
        if buckets < self.buckets.len() {
            self.resize(buckets);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn it_holds_what_a_set_would_however_hashes_collide() {
        for seed in 0..30 {
            let mut random = fastrand::Rng::with_seed(seed);
            // The highest have their home in the last bucket, and wrap around.
            let hashes =
                Vec::from_iter((0..60).map(|_| !(random.u32(..) >> random.u32(..6) & 0xFF00_0000)));
            let (mut table, mut expected) = (SlotTable::default(), BTreeSet::new());
            for step in 0..600 {
                let slot = random.u32(..60);
                if random.u32(..600) < step {
                    assert_eq!(table.remove(hashes[slot as usize], slot), expected.remove(&slot));
                    table.shrink();
                } else if expected.insert(slot) {
                    table.insert(hashes[slot as usize], slot);
                }
                let found =
                    (0..60).filter_map(|slot| table.find(hashes[slot as usize], |it| it == slot));
                assert_eq!(
                    (BTreeSet::from_iter(found), table.len()),
                    (expected.clone(), expected.len())
                );
            }
        }
    }
}
