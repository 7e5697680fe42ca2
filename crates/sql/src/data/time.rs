//! Dates and times on the calendar, and the session's time zone.
//!
//! Nanoseconds since 1970, in an `i128`, stand for a time of any type and precision.

use jiff::civil::{self, DateTime};
use jiff::tz::{AmbiguousOffset, Offset, TimeZone};
use jiff::{SignedDuration, Timestamp};

use super::{Fault, Type, Value};

pub const MILLI: i128 = 1_000_000;
pub const SECOND: i128 = 1_000 * MILLI;
pub const DAY: i128 = 86_400 * SECOND;

const EPOCH: DateTime = civil::datetime(1970, 1, 1, 0, 0, 0, 0);

/// The nanoseconds in one count of a value of this type.
#[inline]
pub fn tick(ty: &Type) -> i128 {
    match ty {
        Type::Date => DAY,
        Type::Timestamp(4..=6) | Type::TimestampLtz(4..=6) => 1_000,
        Type::Timestamp(7..) | Type::TimestampLtz(7..) => 1,
        _ => MILLI,
    }
}

/// How many digits a type has after the second.
pub fn precision(ty: &Type) -> u8 {
    match ty {
        Type::Time(digits) | Type::Timestamp(digits) | Type::TimestampLtz(digits) => *digits,
        _ => 0,
    }
}

/// The value of this type, less the digits that it has no room for. A `TIME` wraps around.
pub fn value_of(nanos: i128, ty: &Type) -> Result<Value<'static>, Fault> {
    let step = if *ty == Type::Date { DAY } else { 10_i128.pow(9 - u32::from(precision(ty))) };
    let nanos = if let Type::Time(_) = ty { nanos.rem_euclid(DAY) } else { nanos };
    let count = nanos.div_euclid(step) * (step / tick(ty));
    match i64::try_from(count) {
        Ok(count) if *ty != Type::Date || i32::try_from(count).is_ok() => Ok(count.into()),
        _ if tick(ty) == 1 => Err(Fault::new(format_args!(
            "{ty} holds only the years 1678 to 2261; a precision of 6 holds all"
        ))),
        _ => Err(out_of_range()),
    }
}

fn out_of_range() -> Fault {
    Fault::new("the year has more than four digits")
}

pub fn on_calendar(nanos: i128) -> Result<DateTime, Fault> {
    let seconds = nanos.div_euclid(SECOND).try_into().map_err(|_| out_of_range())?;
    let since = SignedDuration::new(seconds, nanos.rem_euclid(SECOND) as i32);
    EPOCH.checked_add(since).map_err(|_| out_of_range())
}

pub fn nanos_of(time: DateTime) -> i128 {
    EPOCH.duration_until(time).as_nanos()
}

/// Moves to the same day of another month, or to the last day of a shorter one.
pub fn add_months(nanos: i128, months: i64) -> Result<i128, Fault> {
    let months = jiff::Span::new().try_months(months).map_err(|_| out_of_range())?;
    on_calendar(nanos)?.checked_add(months).map(nanos_of).map_err(|_| out_of_range())
}

/// A time zone, as `table.local-time-zone` names it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Zone {
    zone: TimeZone,
    name: std::sync::Arc<str>,
}

impl Zone {
    pub fn utc() -> Self {
        Self { zone: TimeZone::UTC, name: "UTC".into() }
    }

    /// The machine's.
    pub fn system() -> Self {
        let zone = TimeZone::system();
        let named = zone.iana_name().and_then(Self::named);
        named.unwrap_or_else(|| Self { name: format!("{zone:?}").into(), zone })
    }

    /// Takes `Europe/Oslo`, `UTC` and `GMT+08:00`.
    pub fn named(name: &str) -> Option<Self> {
        let offset = ["GMT", "UTC", ""].iter().find_map(|it| offset_of(name.strip_prefix(it)?));
        let zone = offset.map(TimeZone::fixed).or_else(|| TimeZone::get(name).ok())?;
        let is_utc = ["UTC", "Etc/UTC"].contains(&name) || offset == Some(Offset::UTC);
        Some(if is_utc { Self::utc() } else { Self { zone, name: name.into() } })
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    #[inline]
    pub fn is_utc(&self) -> bool {
        &*self.name == "UTC"
    }

    /// The calendar's ends are as good as any time beyond them.
    fn timestamp(instant: i128) -> Timestamp {
        let (first, last) = (Timestamp::MIN.as_second(), Timestamp::MAX.as_second());
        let second = instant.div_euclid(SECOND).clamp(first.into(), last.into());
        Timestamp::from_second(second as i64).unwrap_or_default()
    }

    pub fn abbreviation(&self, instant: i128) -> String {
        self.zone.to_offset_info(Self::timestamp(instant)).abbreviation().to_owned()
    }

    /// What its clocks show at an instant.
    #[inline]
    pub fn local(&self, instant: i128) -> i128 {
        match self.is_utc() {
            true => instant,
            false => instant + nanos_in(self.zone.to_offset(Self::timestamp(instant))),
        }
    }

    fn offsets(&self, local: i128) -> AmbiguousOffset {
        let nearest = if local < 0 { DateTime::MIN } else { DateTime::MAX };
        self.zone.to_ambiguous_timestamp(on_calendar(local).unwrap_or(nearest)).offset()
    }

    /// When its clocks show this. As in Java, a time that is skipped or repeated goes by the offset
    /// before the change.
    pub fn instant(&self, local: i128) -> i128 {
        use AmbiguousOffset::{Fold, Gap, Unambiguous};
        let (Unambiguous { offset } | Gap { before: offset, .. } | Fold { before: offset, .. }) =
            self.offsets(local);
        local - nanos_in(offset)
    }

    /// The same, but a repeated time is the later one, as in Java's `SimpleDateFormat`.
    pub fn later_instant(&self, local: i128) -> i128 {
        match self.offsets(local) {
            AmbiguousOffset::Fold { after, .. } => local - nanos_in(after),
            _ => self.instant(local),
        }
    }

    /// The last instant at which its clocks show this or less.
    pub fn last_instant(&self, local: i128) -> i128 {
        match self.offsets(local) {
            AmbiguousOffset::Unambiguous { offset } => local - nanos_in(offset),
            AmbiguousOffset::Fold { after, .. } => local - nanos_in(after),
            AmbiguousOffset::Gap { after, .. } => {
                let before = local - nanos_in(after);
                let change = self.zone.following(Self::timestamp(before)).next();
                change.map_or(before, |it| it.timestamp().as_nanosecond() - MILLI)
            }
        }
    }

    /// What the clock shows for a value of any temporal type.
    #[inline]
    pub fn reading(&self, value: &Value<'_>, ty: &Type) -> i128 {
        let nanos = i128::from(value.int()) * tick(ty);
        if let Type::TimestampLtz(_) = ty { self.local(nanos) } else { nanos }
    }

    /// The reverse.
    pub fn value(&self, reading: i128, ty: &Type) -> Result<Value<'static>, Fault> {
        value_of(if let Type::TimestampLtz(_) = ty { self.instant(reading) } else { reading }, ty)
    }
}

fn nanos_in(offset: Offset) -> i128 {
    i128::from(offset.seconds()) * SECOND
}

/// Reads `+08:00`, `-0330` and `+8`.
pub fn offset_of(text: &str) -> Option<Offset> {
    let digits = text.strip_prefix(['+', '-']).filter(|it| it.is_ascii())?;
    let (hours, minutes) = digits.split_once(':').unwrap_or_else(|| match digits.len() {
        ..=2 => (digits, "0"),
        length => digits.split_at(length - 2),
    });
    let minutes =
        i32::from(hours.parse::<u8>().ok()?) * 60 + i32::from(minutes.parse::<u8>().ok()?);
    Offset::from_seconds(if text.starts_with('-') { -60 * minutes } else { 60 * minutes }).ok()
}
