//! Windows that follow the clocks of a time zone.

use std::fmt;
use std::ops::Range;

use chainring_chain::Fallible;
use jiff::Timestamp;
use jiff::civil::Date;
use jiff::tz::Offset;

use super::Grid;
use super::timing::{check_range, out_of_range};
use crate::time::TimeZone;

const HOUR: i64 = 3_600_000;
const DAY: i64 = 24 * HOUR;

/// About the years -4000 to 8000, so that a window of a thousand years still lies on the calendar.
const TIMES: Range<i64> = -6000 * 365 * DAY..6000 * 365 * DAY;

/// Where windows lie on the local clock.
#[derive(Clone, Copy, Debug)]
pub enum Period {
    /// At fixed readings.
    Grid(Grid),
    /// So many months at a time from January, starting so many milliseconds late.
    Months {
        /// From 1 to 12,000.
        count: i64,
        /// Less than the shortest month.
        offset: i64,
    },
}

/// Windows from the first instant of one reading to that of another. So a day can have 23 or 25 hours.
///
/// Those that start hourly or more often, and are shorter than a day, keep their true length: an hour
/// that the clocks show twice is two windows.
#[derive(Clone, Debug)]
pub struct Calendar {
    /// Whose clocks.
    pub zone: TimeZone,
    /// Which readings.
    pub period: Period,
}

impl Calendar {
    /// Whether such windows keep their true length when clocks change.
    pub fn keeps_length(grid: Grid) -> bool {
        grid.slide <= HOUR && grid.size < DAY
    }

    /// Whether a record can be in more than one window.
    pub fn overlaps(&self) -> bool {
        matches!(self.period, Period::Grid(grid) if grid.overlaps())
    }

    /// Adds the windows that contain `time`, newest first.
    pub(super) fn windows(&self, time: i64, windows: &mut Vec<Range<i64>>) -> Fallible {
        if !TIMES.contains(&time) {
            return Err(out_of_range(time));
        } else if let Period::Grid(grid) = self.period {
            check_range(time, grid.reach().saturating_add(2 * DAY))?;
            if Self::keeps_length(grid) {
                self.short_windows(grid, time, windows);
                return Ok(());
            }
        }
        let mut number = self.period.latest(time + self.zone.offset(time))?;
        let instants = |number| -> Fallible<_> {
            let Range { start, end } = self.period.readings(number)?;
            Ok(self.zone.first_instant(start)..self.zone.first_instant(end))
        };
        // The clocks may have been put back since they showed a later start.
        while instants(number + 1)?.start <= time {
            number += 1;
        }
        loop {
            let window = instants(number)?;
            if window.end <= time {
                return Ok(());
            } else if windows.last() != Some(&window) {
                windows.push(window);
            }
            number -= 1;
        }
    }

    fn short_windows(&self, grid: Grid, time: i64, windows: &mut Vec<Range<i64>>) {
        let mut start = self.start_by(grid, time);
        if grid.size == grid.slide {
            return windows.push(start..self.start_after(grid, time));
        }
        while start + grid.size > time {
            windows.push(start..start + grid.size);
            start = self.start_by(grid, start - 1);
        }
    }

    /// The last instant up to `time` at which the clocks show a start.
    fn start_by(&self, grid: Grid, time: i64) -> i64 {
        let offset = self.zone.offset(time);
        let start = grid.latest_start(time + offset) - offset;
        match self.zone.offset(start) == offset {
            true => start,
            false => self.start_by(grid, self.zone.next_change(start) - 1),
        }
    }

    /// The first after `time`.
    fn start_after(&self, grid: Grid, time: i64) -> i64 {
        let after = |time: i64, offset: i64| grid.latest_start(time + offset) + grid.slide - offset;
        let offset = self.zone.offset(time);
        match self.zone.offset(after(time, offset)) {
            later if later == offset => after(time, offset),
            later => after(self.zone.next_change(time) - 1, later),
        }
    }
}

impl Period {
    /// The number of the last window that starts by this reading.
    fn latest(self, reading: i64) -> Fallible<i64> {
        Ok(match self {
            Self::Grid(grid) => (reading - grid.offset).div_euclid(grid.slide),
            Self::Months { count, offset } => {
                let date = Offset::UTC.to_datetime(Timestamp::from_millisecond(reading - offset)?);
                (i64::from(date.year()) * 12 + i64::from(date.month()) - 1).div_euclid(count)
            }
        })
    }

    fn readings(self, number: i64) -> Fallible<Range<i64>> {
        match self {
            Self::Grid(grid) => {
                let start = grid.offset + number * grid.slide;
                Ok(start..start + grid.size)
            }
            Self::Months { count, offset } => {
                let first_of = |month: i64| -> Fallible<i64> {
                    let (year, month) = (month.div_euclid(12), month.rem_euclid(12) + 1);
                    let date = Date::new(year.try_into()?, month.try_into()?, 1)?;
                    Ok(Offset::UTC.to_timestamp(date.into())?.as_millisecond() + offset)
                };
                Ok(first_of(number * count)?..first_of((number + 1) * count)?)
            }
        }
    }
}

impl fmt::Display for Calendar {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.period {
            Period::Grid(grid) => write!(f, "{grid}"),
            Period::Months { count, offset } => {
                write!(f, "windows of {count} months at offset {offset} ms")
            }
        }?;
        write!(f, " in {}", self.zone)
    }
}
