//! Which windows a time is in.
//!
//! Windows lie on the local clock, in milliseconds. A *slice* is a stretch of that in which no
//! window starts or ends. Slices and windows are both known by their ends.

use std::fmt;
use std::hash::{Hash, Hasher};

use chainring_chain::{Fallible, Permanent};

use crate::data::time::{MILLI, Zone};
use crate::data::{Column, Value};
use crate::operators::{Added, Expansion};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Shape {
    Tumble { size: i64 },
    Hop { slide: i64, size: i64 },
    Cumulate { step: i64, size: i64 },
    Session { gap: i64 },
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Windows {
    pub shape: Shape,
    pub offset: i64,
    /// UTC for a `TIMESTAMP`, which is a reading of the clock already.
    pub zone: Zone,
}

impl Hash for Windows {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        (self.shape, self.offset, self.zone.name()).hash(hasher);
    }
}

fn greatest_divisor(a: i64, b: i64) -> i64 {
    if b == 0 { a } else { greatest_divisor(b, a % b) }
}

impl Windows {
    pub fn are_sessions(&self) -> bool {
        matches!(self.shape, Shape::Session { .. })
    }

    #[inline(always)]
    pub fn local(&self, time: i64) -> i64 {
        if self.zone.is_utc() {
            time
        } else {
            (self.zone.local(i128::from(time) * MILLI) / MILLI) as i64
        }
    }

    /// The watermark that closes the window with this end.
    #[inline]
    pub fn due(&self, end: i64) -> i64 {
        if self.zone.is_utc() {
            end - 1
        } else {
            (self.zone.last_instant(i128::from(end - 1) * MILLI) / MILLI) as i64
        }
    }

    /// `window_start`, `window_end` and `window_time`.
    pub fn columns(&self, start: i64, end: i64) -> [Value<'static>; 3] {
        [start, end, self.due(end)].map(Value::Int)
    }

    /// The last time at or before `local` that is the offset plus a multiple of `length`.
    #[inline]
    fn floor(&self, local: i64, length: i64) -> i64 {
        local - (local - self.offset).rem_euclid(length)
    }

    /// The time from one window's end to the next one's.
    pub fn step(&self) -> i64 {
        let (Shape::Tumble { size: step }
        | Shape::Hop { slide: step, .. }
        | Shape::Cumulate { step, .. }
        | Shape::Session { gap: step }) = self.shape;
        step
    }

    #[inline]
    pub fn slice_length(&self) -> i64 {
        match self.shape {
            Shape::Hop { slide, size } if size % slide != 0 => greatest_divisor(slide, size),
            _ => self.step(),
        }
    }

    #[inline]
    pub fn slice_of(&self, time: i64) -> i64 {
        let length = self.slice_length();
        self.floor(self.local(time), length) + length
    }

    /// The first window that a slice is in. If it is in none, that is after the last.
    pub fn first_window(&self, slice: i64) -> i64 {
        match self.shape {
            Shape::Hop { slide, size } => self.floor(slice - 1 - size, slide) + slide + size,
            _ => slice,
        }
    }

    pub fn last_window(&self, slice: i64) -> i64 {
        match self.shape {
            Shape::Hop { slide, size } => self.floor(slice - 1, slide) + size,
            Shape::Cumulate { size, .. } => self.floor(slice - 1, size) + size,
            _ => slice,
        }
    }

    pub fn start_of(&self, window: i64) -> i64 {
        match self.shape {
            Shape::Cumulate { size, .. } => self.floor(window - 1, size),
            Shape::Tumble { size } | Shape::Hop { size, .. } | Shape::Session { gap: size } => {
                window - size
            }
        }
    }
}

/// The ids of operators are made from it, so it must never change.
impl fmt::Display for Windows {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let length = |millis: i64| {
            let units = [(86_400_000, "d"), (3_600_000, "h"), (60_000, "min"), (1_000, "s")];
            let (unit, name) =
                units.into_iter().find(|(unit, _)| millis % unit == 0).unwrap_or((1, "ms"));
            format!("{} {name}", millis / unit)
        };
        match self.shape {
            Shape::Tumble { size } => write!(f, "TUMBLE({}", length(size)),
            Shape::Hop { slide, size } => write!(f, "HOP({}, {}", length(slide), length(size)),
            Shape::Cumulate { step, size } => {
                write!(f, "CUMULATE({}, {}", length(step), length(size))
            }
            Shape::Session { gap } => write!(f, "SESSION({}", length(gap)),
        }?;
        if self.offset != 0 {
            write!(f, ", offset {}", length(self.offset))?;
        }
        if self.zone.is_utc() { write!(f, ")") } else { write!(f, ", in {})", self.zone.name()) }
    }
}

/// Repeats each row for each of its windows, which are no sessions.
#[derive(Clone)]
pub struct Assign {
    pub windows: Windows,
    pub time: usize,
}

impl Expansion for Assign {
    fn expand(&mut self, columns: &[Column], row: usize, added: &mut Added) -> Fallible {
        let time = columns[self.time]
            .int(row)
            .ok_or_else(|| Permanent::new("a row's time attribute is NULL"))?;
        let (windows, slice) = (&self.windows, self.windows.slice_of(time));
        for end in (windows.first_window(slice)..=windows.last_window(slice))
            .step_by(windows.step() as usize)
        {
            added.push(&windows.columns(windows.start_of(end), end));
        }
        Ok(())
    }
}
