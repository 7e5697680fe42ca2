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
use std::cell::UnsafeCell;
use std::ptr;

use mimalloc::MiMalloc;
use parking_lot::Mutex;

/// Each class of sizes is so many bytes larger than the one before.
const STEP: usize = 16;
const CLASSES: usize = 8;
const ALIGN: usize = 8;

/// The blocks of one class that a thread keeps: two for each record of a batch. So a thread that
/// frees what it has made gets the same blocks again, which are in its cache.
const STOCK_BLOCKS: usize = 4096;

/// How many blocks move between a stock and the depot at once.
const PARCEL: usize = 512;

/// The blocks of one class that a depot keeps: a channel's worth of records, and 18 MiB in all.
const DEPOT_BLOCKS: usize = 1 << 15;

/// How many blocks are taken from mimalloc at once, or a thread whose state grows would ask the
/// depot for each.
const FRESH_BLOCKS: usize = 32;

const _: () = assert!(FRESH_BLOCKS * size_of::<Block>() > CLASSES * STEP);

/// The allocator of [`use_mimalloc!`](crate::use_mimalloc).
#[derive(Debug)]
pub struct Allocator;

#[derive(Clone, Copy)]
struct Block(*mut u8);

// SAFETY: the block is free, and mimalloc lets any thread use it or give it back.
unsafe impl Send for Block {}

/// Its vector is never small, so growing it does not come back here.
struct Stock(UnsafeCell<Vec<Block>>);

struct Stocks([Stock; CLASSES]);

thread_local! {
    static STOCKS: Stocks = const { Stocks([const { Stock(UnsafeCell::new(Vec::new())) }; CLASSES]) };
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
    #[inline(always)]
    fn with<R>(&self, work: impl FnOnce(&mut Vec<Block>) -> R) -> R {
        // SAFETY: it is this thread's own, and no `work` allocates or frees a small block.
        work(unsafe { &mut *self.0.get() })
    }
}

#[cold]
fn take_from_new_parcel(stock: &mut Vec<Block>, class: usize) -> Block {
    stock.reserve(FRESH_BLOCKS);
    if let Some(mut depot) = DEPOTS[class].try_lock()
        && let Some(rest) = depot.len().checked_sub(PARCEL)
    {
        stock.extend(depot.drain(rest..));
    } else {
        stock.extend((0..FRESH_BLOCKS).map(|_| new_block(class)).take_while(|it| !it.0.is_null()));
    }
    stock.pop().unwrap_or(Block(ptr::null_mut()))
}

#[cold]
fn make_room(stock: &mut Vec<Block>, class: usize) {
    if stock.len() < STOCK_BLOCKS {
        return stock.reserve(FRESH_BLOCKS);
    }
    let parcel = stock.drain(stock.len() - PARCEL..);
    match DEPOTS[class].try_lock().filter(|depot| depot.len() < DEPOT_BLOCKS) {
        Some(mut depot) => depot.extend(parcel),
        // SAFETY: they have left the stock.
        None => parcel.for_each(|block| unsafe { release(block, class) }),
    }
}

impl Drop for Stocks {
    fn drop(&mut self) {
        for (class, stock) in self.0.iter_mut().enumerate() {
            // SAFETY: they have left the stock.
            stock.0.get_mut().drain(..).for_each(|block| unsafe { release(block, class) });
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
        let take = |stock: &mut Vec<Block>| {
            stock.pop().unwrap_or_else(|| take_from_new_parcel(stock, class))
        };
        STOCKS.try_with(|stocks| stocks.0[class].with(take)).unwrap_or_else(|_| new_block(class)).0
    }

    #[inline]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: the caller has had it from `alloc` with this layout, and is done with it.
        unsafe {
            let Some(class) = class_of(layout) else { return MiMalloc.dealloc(block, layout) };
            let put = |stock: &mut Vec<Block>| {
                if stock.len() == stock.capacity() {
                    make_room(stock, class);
                }
                stock.push(Block(block));
            };
            if STOCKS.try_with(|stocks| stocks.0[class].with(put)).is_err() {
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
