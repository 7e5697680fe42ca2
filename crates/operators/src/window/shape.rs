//! Where windows start and end.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use chainring_chain::{END_OF_TIME, Fallible, NO_TIME, Permanent};

use super::timing::check_range;
use super::{Calendar, Grid};

/// The one window that has all of a key's records.
pub(super) const GLOBAL: Range<i64> = NO_TIME..END_OF_TIME;

/// Windows that follow from the times of records alone.
#[derive(Clone, Debug)]
pub enum Shape {
    /// At fixed times.
    Grid(Grid),
    /// At fixed readings of a time zone's clocks.
    Calendar(Arc<Calendar>),
    /// Around bursts of records.
    Sessions {
        /// The silence that ends one, in milliseconds.
        gap: i64,
    },
}

impl Shape {
    /// Whether windows that overlap or touch become one.
    pub fn merges(&self) -> bool {
        matches!(self, Self::Sessions { .. })
    }

    /// Whether a time is in one window at most, whatever other records come.
    pub(super) fn is_partition(&self) -> bool {
        match self {
            Self::Grid(grid) => !grid.overlaps(),
            Self::Calendar(calendar) => !calendar.overlaps(),
            Self::Sessions { .. } => false,
        }
    }

    /// Adds the windows of a record with this time, newest first.
    #[inline]
    pub(super) fn windows(&self, time: i64, windows: &mut Vec<Range<i64>>) -> Fallible {
        match self {
            Self::Grid(grid) => {
                check_range(time, grid.reach())?;
                windows.extend(grid.ends_around(time).map(|end| end - grid.size..end));
            }
            Self::Calendar(calendar) => calendar.windows(time, windows)?,
            Self::Sessions { gap } => {
                check_range(time, *gap)?;
                windows.push(time..time + gap);
            }
        }
        Ok(())
    }
}

/// It is stored with the state, so it must never change.
impl fmt::Display for Shape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Grid(grid) => grid.fmt(f),
            Self::Calendar(calendar) => calendar.fmt(f),
            Self::Sessions { .. } => f.write_str("sessions"),
        }
    }
}

/// Adds the windows of a record with this time.
pub type Assign<T> = dyn Fn(&T, i64, &mut Vec<Range<i64>>) -> Fallible + Send + Sync;

/// Any windows of records `T`.
pub enum Assignment<T> {
    /// By time alone.
    Shape(Shape),
    /// One for each key, from the first time to the last.
    Global,
    /// By a function.
    Custom {
        /// The function.
        assign: Arc<Assign<T>>,
        /// Whether windows that overlap or touch become one.
        merges: bool,
    },
}

impl<T> Assignment<T> {
    /// See [`Shape::merges`].
    pub fn merges(&self) -> bool {
        match self {
            Self::Shape(shape) => shape.merges(),
            Self::Global => false,
            Self::Custom { merges, .. } => *merges,
        }
    }

    pub(super) fn is_partition(&self) -> bool {
        match self {
            Self::Shape(shape) => shape.is_partition(),
            Self::Global => true,
            Self::Custom { .. } => false,
        }
    }

    /// Adds the windows of a record, each once.
    pub(super) fn windows(&self, record: &T, time: i64, windows: &mut Vec<Range<i64>>) -> Fallible {
        match self {
            Self::Shape(shape) => return shape.windows(time, windows),
            Self::Global => windows.push(GLOBAL),
            Self::Custom { assign, merges } => {
                assign(record, time, windows)?;
                windows.sort_unstable_by_key(|it| std::cmp::Reverse((it.end, it.start)));
                windows.dedup();
                check_custom(windows, time, *merges)?;
            }
        }
        Ok(())
    }
}

/// Refuses windows that would lose their record, or count it twice.
fn check_custom(windows: &[Range<i64>], time: i64, merges: bool) -> Fallible {
    let why = if let Some(over) = windows.iter().find(|it| it.is_empty() || it.end <= time) {
        format!("the window {over:?}, but a window must end after its start and its record's time")
    } else if merges && windows.len() > 1 {
        format!("{} windows, but it can have only one of those that merge", windows.len())
    } else {
        return Ok(());
    };
    Err(Permanent::new(format!("a record of the time {time} was given {why}")).into())
}

impl<T> Clone for Assignment<T> {
    fn clone(&self) -> Self {
        match self {
            Self::Shape(shape) => Self::Shape(shape.clone()),
            Self::Global => Self::Global,
            Self::Custom { assign, merges } => {
                Self::Custom { assign: assign.clone(), merges: *merges }
            }
        }
    }
}

/// It is stored with the state, so it must never change.
impl<T> fmt::Display for Assignment<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Shape(shape) => shape.fmt(f),
            Self::Global => f.write_str("global windows"),
            Self::Custom { merges: true, .. } => f.write_str("sessions"),
            Self::Custom { merges: false, .. } => f.write_str("custom windows"),
        }
    }
}
