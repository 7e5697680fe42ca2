//! Days, weeks and months in a time zone.

use std::sync::Arc;
use std::time::Duration;

use chainring_chain::millis_of;
use chainring_operators::keyed::Clock;
use chainring_operators::time::TimeZone;
use chainring_operators::window::{self as operators, Period, Shape};

use super::{Assigner, Mistakes, Sliding, processing_time};
use crate::time::days;

/// 1970 began on a Thursday.
const FIRST_MONDAY: Duration = days(4);

const MOST_MONTHS: u32 = 12_000;

/// Windows on the clocks of a time zone, such as `Europe/Oslo`, `UTC` or `+05:30`.
///
/// They follow daylight saving, so a day may have 23 or 25 hours. Windows under a day that start at
/// least hourly keep their true length: an hour that the clocks show twice is two windows. They go by
/// the offsets that the zone has had since 1970.
///
/// ```
/// # use chainring::prelude::*;
/// fn quarterly(sales: KeyedStream<String, u64>) -> DataStream<Windowed<String, u64>> {
///     sales.window(Calendar::months("America/New_York").every(3)).sum(|cents| *cents)
/// }
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Calendar {
    zone: String,
    /// None for months.
    unit: Option<Sliding>,
    count: u32,
    offset: Duration,
    clock: Clock,
}

impl Calendar {
    /// From midnight to midnight.
    pub fn days(zone: &str) -> Self {
        Self::of(Sliding::new(days(1), days(1)), zone)
    }

    /// From the start of Monday. Weeks from Sunday have an [`offset`](Self::offset) of 6 days.
    pub fn weeks(zone: &str) -> Self {
        Self::of(Sliding::new(days(7), days(7)).offset(FIRST_MONDAY), zone)
    }

    /// From the start of the 1st.
    pub fn months(zone: &str) -> Self {
        Self { unit: None, ..Self::days(zone) }
    }

    pub(super) fn of(unit: Sliding, zone: &str) -> Self {
        Self {
            zone: zone.into(),
            unit: Some(unit),
            count: 1,
            offset: Duration::ZERO,
            clock: unit.clock,
        }
    }

    /// Makes each window so many days, weeks or months long. Quarters are 3 months from January.
    pub fn every(self, count: u32) -> Self {
        Self { count, ..self }
    }

    /// Starts them this much later on the local clock, as for a business day from 06:00.
    pub fn offset(self, offset: Duration) -> Self {
        Self { offset, ..self }
    }

    processing_time!();

    fn months_period(&self, mistakes: &mut Mistakes) -> Period {
        if !(1..=MOST_MONTHS).contains(&self.count) || self.offset >= days(28) {
            mistakes.0.push(format!(
                "a window has 1 to {MOST_MONTHS} months, and an offset of under 28 days"
            ));
        }
        Period::Months { count: self.count.into(), offset: millis_of(self.offset) }
    }
}

impl Assigner for Calendar {
    fn shape(self, mistakes: &mut Mistakes) -> (Shape, Clock) {
        let unit = self.unit.map(|unit| Sliding {
            size: unit.size.saturating_mul(self.count),
            slide: unit.slide.saturating_mul(self.count),
            offset: unit.offset.saturating_add(self.offset),
            clock: self.clock,
        });
        let zone = self.zone.parse().unwrap_or_else(|why| {
            mistakes.0.push(why);
            TimeZone::utc()
        });
        let period = match unit {
            Some(unit) => {
                let grid = unit.grid(0, mistakes);
                let is_unmoved = operators::Calendar::keeps_length(grid) && mistakes.0.is_empty();
                let ahead = is_unmoved.then(|| zone.offset_up_to(millis_of(unit.slide))).flatten();
                // Windows that no change of the clocks moves can share work, and have two stages.
                if let Some(ahead) = zone.fixed_offset().or(ahead) {
                    return (Shape::Grid(unit.grid(ahead, mistakes)), self.clock);
                }
                Period::Grid(grid)
            }
            None => self.months_period(mistakes),
        };
        (Shape::Calendar(Arc::new(operators::Calendar { zone, period })), self.clock)
    }
}
