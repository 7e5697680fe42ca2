//! The only `unsafe` code in the engine: four small things that each pay in the benchmark.

#![allow(unsafe_code)]

use std::hint::select_unpredictable;
use std::{mem, ptr};

use smallvec::SmallVec;

/// Moves the items out of a `Vec` one by one, from the front. The rest stay in it.
///
/// `Vec::drain` gives an `Option`. Where that hides in a byte of the item, the compiler moves each
/// item in odd pieces, and the processor stalls on them. That was a third of a shuffle's time.
pub struct Taker<'a, T> {
    items: *mut T,
    next: usize,
    len: usize,
    vec: &'a mut Vec<T>,
}

impl<'a, T> Taker<'a, T> {
    /// Borrows the items until it is dropped.
    #[inline]
    pub fn new(vec: &'a mut Vec<T>) -> Self {
        let len = vec.len();
        // SAFETY: a length of zero is always valid. The items are this taker's from here on.
        unsafe { vec.set_len(0) };
        Self { items: vec.as_mut_ptr(), next: 0, len, vec }
    }

    /// How many have been taken.
    #[inline(always)]
    pub fn taken(&self) -> usize {
        self.next
    }

    /// The next item.
    ///
    /// # Panics
    /// If all have been taken.
    #[inline(always)]
    pub fn take(&mut self) -> T {
        assert!(self.next < self.len, "all items have been taken");
        self.next += 1;
        // SAFETY: the item is in the borrowed buffer and initialised, and `next` has moved past it
        // for good, so it is neither read nor dropped again.
        unsafe { self.items.add(self.next - 1).read() }
    }
}

impl<T> Drop for Taker<'_, T> {
    #[inline]
    fn drop(&mut self) {
        let left = self.len - self.next;
        if left > 0 {
            // SAFETY: exactly the items in `next..len` are still initialised, and nobody else owns
            // them. They are moved to the front before the length counts them.
            unsafe {
                ptr::copy(self.items.add(self.next), self.items, left);
                self.vec.set_len(left);
            }
        }
    }
}

/// Moves item `i` to the end of `targets[choices[i]]`, which must have room for it.
///
/// # Panics
/// If one has not. All items are then leaked.
#[inline]
pub fn scatter<'a, T: 'a>(
    items: &mut Vec<T>,
    choices: &[u32],
    targets: impl Iterator<Item = &'a mut Vec<T>>,
) {
    let mut targets: SmallVec<[_; 16]> = targets.collect();
    let places = targets.iter_mut().map(|it| (it.as_mut_ptr(), it.len(), it.capacity()));
    let mut places: SmallVec<[_; 16]> = places.collect();
    let (places, choices) = (&mut places[..], &choices[..items.len()]);
    // SAFETY: `items` gives up its items first, and each is read once. Each is written past its
    // target's length and within its capacity, and the lengths count them only afterwards.
    unsafe {
        items.set_len(0);
        let items = items.as_ptr();
        let put = |index, (start, len, capacity): (*mut T, usize, usize)| {
            assert!(len < capacity, "a target has no room");
            ptr::copy_nonoverlapping(items.add(index), start.add(len), 1);
        };
        if let [first, second] = places {
            // In registers. A length in memory is read just after it may have been written, and the
            // processor often guesses wrong whether it was.
            let (mut a, mut b) = (*first, *second);
            for (index, choice) in choices.iter().enumerate() {
                let is_first = *choice == 0;
                let start = select_unpredictable(is_first, a.0, b.0);
                let [len, capacity] =
                    [(a.1, b.1), (a.2, b.2)].map(|(a, b)| select_unpredictable(is_first, a, b));
                put(index, (start, len, capacity));
                (a.1, b.1) = (a.1 + usize::from(is_first), b.1 + usize::from(!is_first));
            }
            (*first, *second) = (a, b);
        } else {
            for (index, choice) in choices.iter().enumerate() {
                let place = &mut places[*choice as usize];
                put(index, *place);
                place.1 += 1;
            }
        }
        targets.iter_mut().zip(places).for_each(|(target, (_, len, _))| target.set_len(*len));
    }
}

/// `Vec::retain`, whose function also gets an item's index and the one it will have if it is kept.
///
/// Items that need no drop are all moved, kept or not, which costs less than a branch that cannot
/// be predicted. If the function panics, those are lost.
#[inline(always)]
pub fn retain<T>(vec: &mut Vec<T>, mut keep: impl FnMut(&T, usize, usize) -> bool) {
    let (len, mut from, mut to) = (vec.len(), 0, 0);
    if mem::needs_drop::<T>() {
        return vec.retain(|item| {
            let kept = keep(item, from, to);
            (from, to) = (from + 1, to + usize::from(kept));
            kept
        });
    }
    // SAFETY: `to <= from < len`, so both are in the buffer, and item `from` has not been written
    // over. A copy counts only if `to` moves past it, so `..to` holds each kept item once. The
    // length is zero meanwhile, so a panic shows no duplicate.
    unsafe {
        vec.set_len(0);
        let items = vec.as_mut_ptr();
        for from in 0..len {
            let kept = keep(&*items.add(from), from, to);
            items.add(to).write(items.add(from).read());
            to += usize::from(kept);
        }
        vec.set_len(to);
    }
}

/// Asks the processor to start loading a value that will be needed shortly.
#[inline(always)]
pub fn prefetch<T>(value: &T) {
    #[cfg(target_arch = "x86_64")]
    for line in 0..4 {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        // The first three lines at most, and the one with its last byte if it may reach into that.
        let size = size_of::<T>().min(192);
        if line < size.div_ceil(64) + usize::from(size > align_of::<T>()) {
            let byte = ptr::from_ref(value).cast::<i8>().wrapping_add((line * 64).min(size - 1));
            // SAFETY: a prefetch cannot fault, and every x86-64 processor has SSE.
            unsafe { _mm_prefetch::<_MM_HINT_T0>(byte) };
        }
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = value;
}

#[cfg(test)]
mod tests {
    use std::panic::{AssertUnwindSafe, catch_unwind};
    use std::rc::Rc;

    use super::*;

    #[test]
    fn a_taker_leaves_what_was_not_taken_exactly_once() {
        let counted = Rc::new(());
        for taken in 0..=4 {
            let mut vec: Vec<_> = (0..3).map(|n| (n, counted.clone())).collect();
            let outcome = catch_unwind(AssertUnwindSafe(|| {
                let mut taker = Taker::new(&mut vec);
                (0..taken).for_each(|n| assert_eq!(taker.take().0, n));
            }));
            assert_eq!(outcome.is_err(), taken == 4);
            assert!(vec.iter().map(|(n, _)| *n).eq(taken..3) && vec.capacity() >= 3);
            assert_eq!(Rc::strong_count(&counted), 1 + vec.len());
        }
    }

    #[test]
    fn scatter_moves_each_item_once_and_only_into_room() {
        let (items, choices) = (|| Vec::from(["a", "b", "c"].map(String::from)), [1, 0, 1]);
        let (mut all, mut targets) = (items(), [Vec::with_capacity(1), Vec::with_capacity(3)]);
        targets[1].push("old".to_owned());
        scatter(&mut all, &choices, targets.iter_mut());
        assert_eq!(
            (all.len(), targets.each_ref().map(|it| it.join(" "))),
            (0, ["b".into(), "old a c".into()])
        );

        let (mut all, mut targets) = (items(), [Vec::new(), Vec::with_capacity(2)]);
        let without_room = AssertUnwindSafe(|| scatter(&mut all, &choices, targets.iter_mut()));
        assert!(catch_unwind(without_room).is_err());
        assert!(all.is_empty() && targets.iter().all(Vec::is_empty));
    }

    fn check_retain<T: Clone + PartialEq + std::fmt::Debug>(items: &[T]) {
        for pattern in 0..1u32 << items.len() {
            let is_kept = |index: usize| pattern >> index & 1 == 1;
            let (mut vec, mut expected) = (items.to_vec(), Vec::new());
            retain(&mut vec, |item, from, to| {
                assert_eq!((item, to), (&items[from], expected.len()));
                expected.extend(is_kept(from).then(|| item.clone()));
                is_kept(from)
            });
            assert_eq!(vec, expected);
        }
    }

    #[test]
    fn retain_keeps_every_pattern_in_order() {
        check_retain(&[1u8, 2, 3, 4, 5, 6]);
        check_retain(&["a", "b", "c", "d"].map(String::from));
        check_retain(&[(); 3]);
    }

    #[test]
    fn a_panic_in_retain_shows_no_duplicate() {
        let mut vec = vec![1, 2, 3];
        let keep = |n: &i32, _, _| if *n < 3 { *n == 2 } else { panic!("on purpose") };
        assert!(catch_unwind(AssertUnwindSafe(|| retain(&mut vec, keep))).is_err());
        assert!(vec.is_empty());
    }
}
