//! mimalloc, with a stock of small blocks in front of it.
//!
//! A record's strings are mostly made on one thread and freed on another. mimalloc links such a
//! block into a list, so both threads wait for memory that the other has written. Here a free does
//! not touch the block. Its address goes into the thread's *stock*, and a full stock goes to a shared
//! *depot* in one piece, from which the thread that makes records takes it.
//!
//! Invariant: a small layout always has a block of mimalloc's with the whole size of its class.

#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout};
use std::cell::Cell;
use std::ptr;

use mimalloc::MiMalloc;
use parking_lot::Mutex;

/// Each class of sizes is so many bytes larger than the one before.
const STEP: usize = 16;
const CLASSES: usize = 8;
const ALIGN: usize = 8;

/// How many blocks move between a stock and the depot at once. A stock holds twice as many.
const PARCEL: usize = 128;

/// The blocks of one class that a depot keeps: a channel's worth of records, and 9 MiB in all.
const DEPOT_BLOCKS: usize = 1 << 14;

/// The allocator of [`use_mimalloc!`](crate::use_mimalloc).
#[derive(Debug)]
pub struct Allocator;

#[derive(Clone, Copy)]
struct Block(*mut u8);

// SAFETY: the block is free, and mimalloc lets any thread use it or give it back.
unsafe impl Send for Block {}

struct Stock {
    len: Cell<usize>,
    blocks: [Cell<Block>; 2 * PARCEL],
}

struct Stocks([Stock; CLASSES]);

thread_local! {
    static STOCKS: Stocks = const { Stocks([const { Stock::new() }; CLASSES]) };
}

/// Nobody waits for these locks, as waiting may allocate. The vectors are never small.
static DEPOTS: [Mutex<Vec<Block>>; CLASSES] = [const { Mutex::new(Vec::new()) }; CLASSES];

#[inline(always)]
fn class_of(layout: Layout) -> Option<usize> {
    let class = layout.size().wrapping_sub(1) / STEP;
    (class < CLASSES && layout.align() <= ALIGN).then_some(class)
}

fn layout_of(class: usize) -> Layout {
    Layout::from_size_align((class + 1) * STEP, ALIGN).expect("it is small")
}

#[inline(never)]
fn new_block(class: usize) -> Block {
    // SAFETY: the size is not zero.
    Block(unsafe { MiMalloc.alloc(layout_of(class)) })
}

/// # Safety
/// The block must be of this class, and in no use.
#[inline(never)]
unsafe fn release(Block(block): Block, class: usize) {
    // SAFETY: it came from `new_block`, with this layout.
    unsafe { MiMalloc.dealloc(block, layout_of(class)) }
}

impl Stock {
    const fn new() -> Self {
        Self {
            len: Cell::new(0),
            blocks: [const { Cell::new(Block(ptr::null_mut())) }; 2 * PARCEL],
        }
    }

    #[inline(always)]
    fn take(&self, class: usize) -> Block {
        let last = self.len.get().wrapping_sub(1);
        let Some(block) = self.blocks.get(last) else { return self.take_from_new_parcel(class) };
        self.len.set(last);
        block.get()
    }

    #[cold]
    fn take_from_new_parcel(&self, class: usize) -> Block {
        if let Some(mut depot) = DEPOTS[class].try_lock()
            && let Some(rest) = depot.len().checked_sub(PARCEL)
        {
            self.blocks.iter().zip(depot.drain(rest..)).for_each(|(place, block)| place.set(block));
            self.len.set(PARCEL);
            return self.take(class);
        }
        // Several, or a thread whose state grows would ask the depot for each.
        let fresh = (0..PARCEL / 4).map(|_| new_block(class)).take_while(|it| !it.0.is_null());
        self.len.set(self.blocks.iter().zip(fresh).map(|(place, block)| place.set(block)).count());
        if self.len.get() == 0 { Block(ptr::null_mut()) } else { self.take(class) }
    }

    /// # Safety
    /// The block must be of this stock's class, and in no use.
    #[inline(always)]
    unsafe fn put(&self, block: Block, class: usize) {
        let len = self.len.get() + 1;
        self.blocks[(len - 1) % (2 * PARCEL)].set(block);
        self.len.set(len);
        if len == 2 * PARCEL {
            self.hand_in(class);
        }
    }

    #[cold]
    fn hand_in(&self, class: usize) {
        self.len.set(PARCEL);
        let parcel = self.blocks[PARCEL..].iter().map(Cell::get);
        match DEPOTS[class].try_lock().filter(|depot| depot.len() < DEPOT_BLOCKS) {
            Some(mut depot) => depot.extend(parcel),
            // SAFETY: they have left the stock.
            None => parcel.for_each(|block| unsafe { release(block, class) }),
        }
    }
}

impl Drop for Stocks {
    fn drop(&mut self) {
        for (class, stock) in self.0.iter().enumerate() {
            for block in &stock.blocks[..stock.len.take()] {
                // SAFETY: it has left the stock.
                unsafe { release(block.get(), class) };
            }
        }
    }
}

// SAFETY: a block is with the caller, in one stock or in the depot, and never in two of those. By
// the invariant it fits every layout of its class. All other layouts are mimalloc's alone.
unsafe impl GlobalAlloc for Allocator {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's layout is passed on.
        let Some(class) = class_of(layout) else { return unsafe { MiMalloc.alloc(layout) } };
        STOCKS.try_with(|stocks| stocks.0[class].take(class)).unwrap_or_else(|_| new_block(class)).0
    }

    #[inline]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: the caller has had it from `alloc` with this layout, and is done with it.
        unsafe {
            let Some(class) = class_of(layout) else { return MiMalloc.dealloc(block, layout) };
            if STOCKS.try_with(|stocks| stocks.0[class].put(Block(block), class)).is_err() {
                release(Block(block), class);
            }
        }
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the size is the caller's, or that of its class.
        unsafe { MiMalloc.alloc_zeroed(class_of(layout).map_or(layout, layout_of)) }
    }

    #[inline]
    unsafe fn realloc(&self, block: *mut u8, old: Layout, size: usize) -> *mut u8 {
        // SAFETY: the caller vouches for the block and the size. Both blocks hold what is copied.
        unsafe {
            let new = Layout::from_size_align_unchecked(size, old.align());
            match (class_of(old), class_of(new)) {
                (None, None) => MiMalloc.realloc(block, old, size),
                (from, to) if from == to => block,
                _ => {
                    let moved = self.alloc(new);
                    if !moved.is_null() {
                        ptr::copy_nonoverlapping(block, moved, old.size().min(size));
                        self.dealloc(block, old);
                    }
                    moved
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc;
    use std::thread;

    use super::*;

    /// A block that is full of one byte.
    struct Filled(Block, Layout, u8);

    impl Filled {
        fn new(layout: Layout, byte: u8) -> Self {
            // SAFETY: the size is not zero, and is that of the block.
            unsafe {
                let block = Allocator.alloc(layout);
                block.write_bytes(byte, layout.size());
                Self(Block(block), layout, byte)
            }
        }

        fn resize(&mut self, size: usize) {
            let Self(Block(block), layout, byte) = self;
            // SAFETY: the block has this layout, and what is written lies within the new size.
            unsafe {
                *block = Allocator.realloc(*block, *layout, size);
                let kept = layout.size().min(size);
                block.add(kept).write_bytes(*byte, size - kept);
            }
            *layout = Layout::from_size_align(size, layout.align()).unwrap();
        }

        fn check_and_free(self) {
            let Self(Block(block), layout, byte) = self;
            assert!(block.addr().is_multiple_of(layout.align()));
            // SAFETY: all of it was written, and it is not used again.
            unsafe {
                assert!(
                    std::slice::from_raw_parts(block, layout.size()).iter().all(|it| *it == byte)
                );
                Allocator.dealloc(block, layout);
            }
        }
    }

    #[test]
    fn blocks_that_go_round_between_threads_never_overlap() {
        let (send, receive) = mpsc::sync_channel::<Vec<Filled>>(8);
        let freeing =
            thread::spawn(|| receive.into_iter().flatten().for_each(Filled::check_and_free));
        let make = |seed| {
            let mut random = fastrand::Rng::with_seed(seed);
            let mut block = |_| {
                let layout = Layout::from_size_align(random.usize(1..160), 1 << random.u32(..6));
                let mut block = Filled::new(layout.unwrap(), random.u8(..));
                block.resize(random.usize(1..160));
                block
            };
            (0..30).for_each(|_| send.send((0..2000).map(&mut block).collect()).unwrap());
        };
        thread::scope(|threads| (0..3).for_each(|seed| _ = threads.spawn(move || make(seed))));
        drop(send);
        freeing.join().unwrap();
        assert!(DEPOTS.iter().all(|depot| depot.lock().len() <= DEPOT_BLOCKS));
    }
}
