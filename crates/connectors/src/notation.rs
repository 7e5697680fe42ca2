//! How one file writes its dates and numbers.
//!
//! `03/04/2019` and `1,234` each have two readings. A file gets one of them throughout: the one
//! that an option gives, or else the one that its first unambiguous value shows.
//!
//! Serde cannot pass options to a field deep inside a user's type, so a reader puts the notation
//! in a thread-local for the length of a poll.

use std::cell::Cell;

use serde::{Deserialize, Serialize};

/// Which comes first in a date such as `03/04/2019`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum DateOrder {
    /// It is the 3rd of April.
    DayFirst,
    /// It is the 4th of March.
    MonthFirst,
}

/// What separates a number from its fraction. The other mark may then group thousands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum DecimalMark {
    /// `1,234.5`
    Point,
    /// `1.234,5`
    Comma,
}

/// What a time that is written as a bare number counts, from the start of 1970 in UTC.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum EpochUnit {
    /// Seconds, which may have a fraction.
    Seconds,
    /// Milliseconds.
    #[default]
    Millis,
    /// Microseconds.
    Micros,
    /// Nanoseconds.
    Nanos,
}

/// What is known so far about how a file writes dates and numbers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Notation {
    pub date_order: Option<DateOrder>,
    pub decimal_mark: Option<DecimalMark>,
    /// Whether it has a time that needs no `epoch_unit`.
    #[serde(default)]
    pub has_times: bool,
    /// Whether its times are small numbers, as a stopwatch or a test gives them.
    #[serde(default)]
    pub counts_from_zero: bool,
}

impl Notation {
    /// These choices, with `other`'s where one is open.
    pub fn or(self, other: Self) -> Self {
        Self {
            date_order: self.date_order.or(other.date_order),
            decimal_mark: self.decimal_mark.or(other.decimal_mark),
            has_times: self.has_times || other.has_times,
            counts_from_zero: self.counts_from_zero || other.counts_from_zero,
        }
    }

    pub fn settles(self, choice: OpenChoice) -> bool {
        match choice {
            OpenChoice::DateOrder => self.date_order.is_some(),
            OpenChoice::DecimalMark | OpenChoice::Point => self.decimal_mark.is_some(),
            OpenChoice::EpochUnit => self.has_times,
        }
    }
}

/// The undecided part of the notation that a value depends on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum OpenChoice {
    DateOrder,
    /// A number has a comma, or a point in a file whose delimiter suggests decimal commas.
    DecimalMark,
    /// Any other number with a point, which has a fraction unless the file shows otherwise.
    Point,
    /// A time is a number that would be plausible in another unit than milliseconds.
    EpochUnit,
}

/// What becomes of a value that depends on an open choice.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Mode {
    /// There is no file to learn from, so a value is read only if it is unambiguous.
    Alone,
    /// The value fails and records an [`OpenChoice`], which the reader decides before it retries.
    Reading,
    /// The value decides the choice if it can. The records are discarded, so it never fails.
    Learning,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Context {
    pub mode: Mode,
    pub notation: Notation,
    /// Without one, a number must be plausible as milliseconds.
    pub epoch_unit: Option<EpochUnit>,
}

thread_local! {
    static CONTEXT: Cell<Context> = const {
        Cell::new(Context {
            mode: Mode::Alone,
            notation: Notation { date_order: None, decimal_mark: None, has_times: true, counts_from_zero: false },
            epoch_unit: Some(EpochUnit::Millis),
        })
    };
    static OPEN_CHOICE: Cell<Option<OpenChoice>> = const { Cell::new(None) };
}

/// Puts the earlier context back when dropped.
pub(crate) struct Scope(Context);

impl Drop for Scope {
    fn drop(&mut self) {
        CONTEXT.set(self.0);
        OPEN_CHOICE.set(None);
    }
}

pub(crate) fn enter(context: Context) -> Scope {
    Scope(CONTEXT.replace(context))
}

#[inline]
pub(crate) fn current() -> Context {
    CONTEXT.get()
}

/// Settles the choices that are still open.
pub(crate) fn learn(shown: Notation) {
    CONTEXT.with(|cell| cell.update(|now| Context { notation: now.notation.or(shown), ..now }));
}

#[inline]
pub(crate) fn saw_time() {
    if !current().notation.has_times {
        learn(Notation { has_times: true, ..Notation::default() });
    }
}

pub(crate) fn take_open_choice() -> Option<OpenChoice> {
    OPEN_CHOICE.take()
}

/// The notation in which to read a value that depends on `choice`. `shown` is what the value proves
/// by itself.
///
/// The choice stays open if the value cannot be read yet.
pub(crate) fn resolve(choice: OpenChoice, shown: Notation) -> Notation {
    let Context { mode, notation, .. } = current();
    match mode {
        _ if notation.settles(choice) => notation,
        Mode::Alone => shown,
        Mode::Reading => {
            OPEN_CHOICE.set(Some(choice));
            notation
        }
        Mode::Learning => {
            learn(shown);
            shown.or(Notation {
                date_order: Some(DateOrder::DayFirst),
                decimal_mark: Some(DecimalMark::Point),
                ..Notation::default()
            })
        }
    }
}
