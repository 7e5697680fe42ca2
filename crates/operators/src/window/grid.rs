//! The arithmetic of tumbling and sliding windows.

use std::fmt;
use std::ops::Range;

/// Windows of one `size` that start at `offset + n * slide`, for every integer `n`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Grid {
    pub(super) size: i64,
    pub(super) slide: i64,
    pub(super) offset: i64,
}

impl Grid {
    /// All in milliseconds. Size and slide are positive.
    pub fn new(size: i64, slide: i64, offset: i64) -> Self {
        Self { size, slide, offset: offset.rem_euclid(slide) }
    }

    /// Whether a record can be in more than one window.
    pub fn overlaps(&self) -> bool {
        self.size > self.slide
    }

    /// How far from a record's time the arithmetic here may go.
    pub(super) fn reach(&self) -> i64 {
        self.size.saturating_add(self.slide).saturating_mul(2)
    }

    /// The last start at or before `time`.
    pub(super) fn latest_start(&self, time: i64) -> i64 {
        time - (time - self.offset).rem_euclid(self.slide)
    }

    /// The ends of the windows that contain `time`, newest first. A wide slide may leave none.
    pub(super) fn ends_around(&self, time: i64) -> impl Iterator<Item = i64> + use<> {
        let (newest, slide) = (self.latest_start(time) + self.size, self.slide);
        (0..).map(move |back| newest - back * slide).take_while(move |end| *end > time)
    }

    /// The first end after `time`.
    pub(super) fn end_after(&self, time: i64) -> i64 {
        self.latest_start(time - self.size) + self.slide + self.size
    }

    /// The end of the newest window that starts at or before `time`.
    pub(super) fn last_end(&self, time: i64) -> i64 {
        self.latest_start(time) + self.size
    }

    /// The longest stretch around `time` in which no window starts or ends.
    ///
    /// There are at most two in a slide, even when size and slide have no common divisor.
    pub(super) fn pane(&self, time: i64) -> Range<i64> {
        let start = self.latest_start(time);
        let cut = start + self.size % self.slide;
        if time < cut { start..cut } else { cut..start + self.slide }
    }
}

impl fmt::Display for Grid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { size, slide, offset } = self;
        write!(f, "windows of {size} ms every {slide} ms at offset {offset} ms")
    }
}
