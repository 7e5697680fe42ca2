//! Windows of one size.

use std::time::Duration;

use chainring_chain::millis_of;
use chainring_operators::keyed::Clock;
use chainring_operators::window::{Grid, Shape};

use super::{Assigner, Calendar, Mistakes, processing_time};

/// Windows of one size, each starting where the last one ends.
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Tumbling(Sliding);

/// Windows of one size that start at a fixed interval, and so may overlap.
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Sliding {
    pub(super) size: Duration,
    pub(super) slide: Duration,
    pub(super) offset: Duration,
    pub(super) clock: Clock,
}

impl Tumbling {
    /// They start at multiples of `size` since the epoch.
    pub fn new(size: Duration) -> Self {
        Self(Sliding::new(size, size))
    }

    /// Starts them this much later. For days that start at a local midnight, see [`Calendar`].
    pub fn offset(self, offset: Duration) -> Self {
        Self(self.0.offset(offset))
    }

    /// See [`Sliding::processing_time`].
    pub fn processing_time(self) -> Self {
        Self(self.0.processing_time())
    }

    /// Lays them on the clocks of a time zone: see [`Calendar`].
    pub fn in_zone(self, zone: &str) -> Calendar {
        self.0.in_zone(zone)
    }
}

impl Sliding {
    /// They start at multiples of `slide` since the epoch.
    pub fn new(size: Duration, slide: Duration) -> Self {
        Self { size, slide, offset: Duration::ZERO, clock: Clock::Event }
    }

    /// Starts them this much later.
    pub fn offset(self, offset: Duration) -> Self {
        Self { offset, ..self }
    }

    processing_time!();

    /// Lays them on the clocks of a time zone: see [`Calendar`].
    pub fn in_zone(self, zone: &str) -> Calendar {
        Calendar::of(self, zone)
    }

    /// On a clock that is so many milliseconds `ahead` of UTC.
    pub(super) fn grid(self, ahead: i64, mistakes: &mut Mistakes) -> Grid {
        let size = mistakes.positive(self.size, "a window's size");
        let slide = mistakes.positive(self.slide, "a window's slide");
        Grid::new(size, slide, millis_of(self.offset).saturating_sub(ahead))
    }
}

impl Assigner for Tumbling {
    fn shape(self, mistakes: &mut Mistakes) -> (Shape, Clock) {
        self.0.shape(mistakes)
    }
}

impl Assigner for Sliding {
    fn shape(self, mistakes: &mut Mistakes) -> (Shape, Clock) {
        (Shape::Grid(self.grid(0, mistakes)), self.clock)
    }
}
