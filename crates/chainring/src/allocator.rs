//! mimalloc, with a cache of small blocks in front of it.
//!
//! A record's strings are mostly made on one thread and freed on another. mimalloc links such a
//! block into a list, so both threads wait for memory that the other has written. Here a free does
//! not touch the block. Its address goes into the thread's *cache*. A full cache moves many at once to a
//! shared *pool*, from which the thread that makes records takes it.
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
/// frees what it has made gets the same blocks again, which its core still holds.
const CACHE_BLOCKS: usize = 4096;

/// How many blocks move between a cache and the pool at once.
const TRANSFER_BLOCKS: usize = 512;

/// The blocks of one class that a pool keeps at most: what a few channels hold when they are full.
const POOL_BLOCKS: usize = 1 << 17;

/// How many blocks are taken from mimalloc at once, or a thread whose state grows would ask the
/// pool for each.
const FRESH_BLOCKS: usize = 64;

const _: () = assert!(FRESH_BLOCKS * size_of::<Block>() > CLASSES * STEP);

/// The allocator of [`use_mimalloc!`](crate::use_mimalloc).
#[derive(Debug)]
pub struct Allocator;

#[derive(Clone, Copy)]
struct Block(*mut u8);

// SAFETY: the block is free, and mimalloc lets any thread use it or give it back.
unsafe impl Send for Block {}

/// Its vector is never small, so growing it does not come back here.
struct Cache(UnsafeCell<Vec<Block>>);

struct Caches([Cache; CLASSES]);

thread_local! {
    static CACHES: Caches = const { Caches([const { Cache(UnsafeCell::new(Vec::new())) }; CLASSES]) };
}

/// Nobody waits for these locks, as waiting may allocate. The vectors are never small.
static POOLS: [Mutex<Pool>; CLASSES] =
    [const { Mutex::new(Pool { blocks: Vec::new(), is_open: true }) }; CLASSES];

struct Pool {
    blocks: Vec<Block>,
    /// It closes when it overflows, and opens when a thread runs out. So after much has been freed,
    /// it keeps no blocks that would keep mimalloc from giving their pages back.
    is_open: bool,
}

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

impl Cache {
    #[inline(always)]
    fn with<R>(&self, work: impl FnOnce(&mut Vec<Block>) -> R) -> R {
        // SAFETY: it is this thread's own, and no `work` allocates or frees a small block.
        work(unsafe { &mut *self.0.get() })
    }
}

#[cold]
fn refill_and_take(cache: &mut Vec<Block>, class: usize) -> Block {
    cache.reserve(FRESH_BLOCKS);
    if let Some(mut pool) = POOLS[class].try_lock() {
        let rest = pool.blocks.len().saturating_sub(TRANSFER_BLOCKS);
        cache.extend(pool.blocks.drain(rest..));
        pool.is_open = true;
    }
    if cache.is_empty() {
        cache.extend((0..FRESH_BLOCKS).map(|_| new_block(class)).take_while(|it| !it.0.is_null()));
    }
    cache.pop().unwrap_or(Block(ptr::null_mut()))
}

#[cold]
fn make_room(cache: &mut Vec<Block>, class: usize) {
    if cache.len() < CACHE_BLOCKS {
        return cache.reserve(FRESH_BLOCKS);
    }
    let surplus = cache.drain(cache.len() - TRANSFER_BLOCKS..);
    // SAFETY: each has left the cache or the pool.
    let give_back = |block| unsafe { release(block, class) };
    let Some(mut pool) = POOLS[class].try_lock().filter(|pool| pool.is_open) else {
        return surplus.for_each(give_back);
    };
    pool.blocks.extend(surplus);
    pool.is_open = pool.blocks.len() < POOL_BLOCKS;
    if !pool.is_open {
        pool.blocks.drain(..).for_each(give_back);
    }
}

impl Drop for Caches {
    fn drop(&mut self) {
        for (class, cache) in self.0.iter_mut().enumerate() {
            // SAFETY: they have left the cache.
            cache.0.get_mut().drain(..).for_each(|block| unsafe { release(block, class) });
        }
    }
}

// SAFETY: a block is with the caller, in one cache or in the pool, and never in two of those. By
// the invariant it fits every layout of its class. All other layouts are mimalloc's alone.
unsafe impl GlobalAlloc for Allocator {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's layout is passed on.
        let Some(class) = class_of(layout) else { return unsafe { MiMalloc.alloc(layout) } };
        let take =
            |cache: &mut Vec<Block>| cache.pop().unwrap_or_else(|| refill_and_take(cache, class));
        CACHES.try_with(|caches| caches.0[class].with(take)).unwrap_or_else(|_| new_block(class)).0
    }

    #[inline]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: the caller has had it from `alloc` with this layout, and is done with it.
        unsafe {
            let Some(class) = class_of(layout) else { return MiMalloc.dealloc(block, layout) };
            let put = |cache: &mut Vec<Block>| {
                if cache.len() == cache.capacity() {
                    make_room(cache, class);
                }
                cache.push(Block(block));
            };
            if CACHES.try_with(|caches| caches.0[class].with(put)).is_err() {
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
        assert!(POOLS.iter().all(|pool| pool.lock().blocks.len() <= POOL_BLOCKS));
    }
}
