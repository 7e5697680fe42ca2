//! A few bits for each slot: whether it must be written, and whether it has been used lately.

/// It has a key.
const TAKEN: u8 = 1;
/// It may have changed since it was loaded, written, or given to a checkpoint.
const CHANGED: u8 = 2;
/// It was given to a checkpoint, of whose row for it nothing is known yet. There may never be one.
const FLUSHING: u8 = 4;
/// It has had a record since the hand last passed, other than the one that brought it in.
const USED: u8 = 8;
/// Its key has no state.
const EMPTY: u8 = 16;
/// A stored wake of its key has been used up since the last checkpoint began.
const WOKEN: u8 = 32;

#[derive(Clone, Default)]
pub(super) struct Marks {
    by_slot: Vec<u8>,
    /// Whether any slot has ever been saved. Until then all are changed, and records mark nothing.
    is_tracking: bool,
    /// Spares a pass over all slots for each firing of a sliding window.
    are_all_changed: bool,
    /// Where the search for slots to evict goes on.
    hand: usize,
}

impl Marks {
    #[inline]
    fn has(&self, slot: u32, bits: u8) -> bool {
        self.by_slot.get(slot as usize).is_some_and(|marks| marks & bits != 0)
    }

    pub fn is_taken(&self, slot: u32) -> bool {
        self.has(slot, TAKEN)
    }

    pub fn has_state(&self, slot: u32) -> bool {
        self.is_taken(slot) && !self.is_empty(slot)
    }

    /// Whether the store may lack its state.
    #[inline]
    pub fn is_unsaved(&self, slot: u32) -> bool {
        self.has(slot, if self.are_all_changed { TAKEN } else { CHANGED | FLUSHING })
    }

    #[inline]
    pub fn is_flushing(&self, slot: u32) -> bool {
        self.has(slot, FLUSHING)
    }

    #[inline]
    pub fn is_empty(&self, slot: u32) -> bool {
        self.has(slot, EMPTY)
    }

    pub fn empty_slots(&self) -> impl Iterator<Item = u32> {
        (0..).zip(&self.by_slot).filter(|(_, marks)| *marks & EMPTY != 0).map(|(slot, _)| slot)
    }

    pub fn count_flushing(&self) -> usize {
        self.by_slot.iter().filter(|marks| *marks & FLUSHING != 0).count()
    }

    /// Marks a slot that has been given a key.
    #[inline]
    pub fn take(&mut self, slot: u32, is_changed: bool) {
        if slot as usize >= self.by_slot.len() {
            self.by_slot.resize(slot as usize + 1, 0);
        }
        self.by_slot[slot as usize] = TAKEN | if is_changed { CHANGED } else { 0 };
        self.is_tracking |= !is_changed;
    }

    /// Marks the slots of a batch's records, but for those that are not taken yet. Gives `revived`
    /// each that was empty.
    #[inline]
    pub fn touch(&mut self, slots: &[u32], mut revived: impl FnMut(u32)) {
        if !self.is_tracking {
            return;
        }
        for slot in slots {
            let Some(marks) = self.by_slot.get_mut(*slot as usize) else { continue };
            if *marks & EMPTY != 0 {
                revived(*slot);
            }
            *marks = *marks & !EMPTY | CHANGED | USED;
        }
    }

    /// Marks a slot as changed if it has state, and says whether it has.
    #[inline]
    pub fn change(&mut self, slot: u32) -> bool {
        let has_state = self.has_state(slot);
        self.by_slot[slot as usize] |= if has_state { CHANGED } else { 0 };
        has_state
    }

    pub fn wake(&mut self, slot: u32) {
        self.by_slot[slot as usize] |= CHANGED | WOKEN;
    }

    pub fn is_woken(&self, slot: u32) -> bool {
        self.has(slot, WOKEN)
    }

    pub fn change_all(&mut self) {
        self.are_all_changed = true;
    }

    pub fn empty(&mut self, slot: u32) {
        self.by_slot[slot as usize] |= EMPTY;
    }

    pub fn free(&mut self, slot: u32) {
        self.by_slot[slot as usize] = 0;
    }

    pub fn truncate(&mut self, slots: usize) {
        self.by_slot.truncate(slots);
    }

    /// Gives all that have changed to a checkpoint.
    pub fn begin_flush(&mut self) {
        self.begin_saving();
        self.by_slot.iter_mut().for_each(|it| {
            *it = *it & !(CHANGED | WOKEN) | ((*it & CHANGED) * (FLUSHING / CHANGED))
        });
    }

    pub fn end_flush(&mut self, slot: u32) {
        self.by_slot[slot as usize] &= !FLUSHING;
    }

    /// To be called before any slot is marked as [saved](Self::save).
    pub fn begin_saving(&mut self) {
        self.is_tracking = true;
        if std::mem::take(&mut self.are_all_changed) {
            self.by_slot.iter_mut().for_each(|it| *it |= (*it & TAKEN) * CHANGED);
        }
    }

    pub fn save(&mut self, slot: u32) {
        self.by_slot[slot as usize] &= !(CHANGED | FLUSHING);
    }

    /// Slots in the order in which they should leave memory, each once. One that has been used since
    /// the hand last passed gets a second chance.
    pub fn victims(&mut self) -> impl Iterator<Item = u32> {
        let (count, mut spared) = (self.by_slot.len(), Vec::new());
        let mut steps = 0..count;
        let mut next_spared = 0;
        std::iter::from_fn(move || {
            for _ in &mut steps {
                self.hand = if self.hand + 1 < count { self.hand + 1 } else { 0 };
                let marks = &mut self.by_slot[self.hand];
                match std::mem::replace(marks, *marks & !USED) & (TAKEN | USED) {
                    TAKEN => return Some(self.hand as u32),
                    0 | USED => {}
                    _ => spared.push(self.hand as u32),
                }
            }
            next_spared += 1;
            spared.get(next_spared - 1).copied()
        })
    }
}
