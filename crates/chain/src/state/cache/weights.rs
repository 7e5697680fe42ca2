//! How much the keys in memory have on the heap.
//!
//! Weighing a state walks it, so that is not done for each record. A key is weighed when it comes,
//! and again after ever more records for as long as its size stays about the same. A slow sweep
//! notices the keys that begin to grow after that.

use super::Marks;
use crate::Key;
use crate::memory::heap_bytes_of;
use crate::state::{Keys, Values};

/// The most records of a key between two weighings.
const LONGEST_INTERVAL: u16 = 1024;

/// The sweep weighs one key for so many records, and fewer if they are large.
const RECORDS_PER_SWEPT_KEY: usize = 128;

#[derive(Default)]
pub(super) struct Weights {
    by_slot: Vec<Weight>,
    total: usize,
    swept: usize,
    /// How many records' worth the sweep has not spent.
    credit: isize,
    due: Vec<u32>,
}

#[derive(Clone, Copy, Default)]
struct Weight {
    bytes: u32,
    /// How many records of its key pass unweighed: now, and after the last weighing.
    left: u16,
    interval: u16,
}

impl Weights {
    /// Of all keys. Serde does not show spare capacity, for which a quarter is added.
    pub fn bytes(&self) -> usize {
        self.total + self.total / 4 + size_of_val(&self.by_slot[..])
    }

    pub fn of(&self, slot: u32) -> usize {
        self.by_slot.get(slot as usize).map_or(0, |weight| weight.bytes as usize)
    }

    pub fn forget(&mut self, slot: u32) {
        if let Some(weight) = self.by_slot.get_mut(slot as usize) {
            self.total -= std::mem::take(weight).bytes as usize;
        }
    }

    pub fn truncate(&mut self, slots: usize) {
        self.by_slot.truncate(slots);
    }

    /// Has a key weighed by the next [`update`](Self::update).
    #[inline]
    pub fn add(&mut self, slot: u32) {
        self.due.push(slot);
    }

    /// `used` are the slots of a call's records, and `changed` those that time has changed.
    pub fn update<K: Key>(
        &mut self,
        used: &[u32],
        changed: &[u32],
        keys: &Keys<K>,
        marks: &Marks,
        values: &impl Values<K>,
    ) {
        if !values.has_heap() && !std::mem::needs_drop::<K>() {
            return self.due.clear();
        }
        self.by_slot.resize(keys.slots(), Weight::default());
        if values.has_heap() {
            // These are due already.
            self.due.iter().for_each(|slot| self.by_slot[*slot as usize].left = u16::MAX);
            self.count_down(used);
            self.count_down(changed);
            self.credit += (used.len() + changed.len()) as isize;
        }
        while self.credit > 0 && !self.by_slot.is_empty() {
            self.swept = (self.swept + 1) % self.by_slot.len();
            self.due.push(self.swept as u32);
            self.credit -=
                (RECORDS_PER_SWEPT_KEY + self.of(self.swept as u32).min(1 << 18) / 16) as isize;
        }
        for slot in self.due.drain(..).filter(|slot| marks.has_state(*slot)) {
            let bytes = heap_bytes_of(keys.get(slot)) + values.heap_bytes(slot);
            let (weight, bytes) =
                (&mut self.by_slot[slot as usize], bytes.try_into().unwrap_or(u32::MAX));
            let interval = match weight.bytes.abs_diff(bytes) > weight.bytes / 4 {
                true => weight.interval / 4,
                false => LONGEST_INTERVAL.min(weight.interval * 2 + 1),
            };
            self.total = self.total - weight.bytes as usize + bytes as usize;
            *weight = Weight { bytes, left: interval, interval };
        }
    }

    fn count_down(&mut self, slots: &[u32]) {
        for slot in slots {
            let left = &mut self.by_slot[*slot as usize].left;
            if *left == 0 {
                self.due.push(*slot);
            }
            // It wraps, so a slot is due once however many of the records are its own.
            *left = left.wrapping_sub(1);
        }
    }
}
