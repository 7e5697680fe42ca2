//! What a stream says about event time.

use serde::{Deserialize, Serialize};

/// What a stream says about event time, between two records.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Signal {
    /// No record at or before `time` is expected any more.
    Watermark {
        /// Milliseconds since the epoch.
        time: i64,
        /// Whether it must arrive even if a higher one follows with no record in between.
        exact: bool,
        /// Who made it.
        #[serde(default)]
        origin: Origin,
    },
    /// Do not wait for this stream's watermark.
    Idle,
    /// Wait for it again.
    Active,
    /// All that the sources could read when this number was
    /// [requested](crate::Host::request_probe) has woken the streams that it reaches.
    Probe(u64),
    /// While this is set, another subtask holds the watermark for a part of this stream, and the
    /// rest has come this far. Unlike a watermark, that can be taken back.
    Provisional(Option<i64>),
}

impl Signal {
    /// Its time, if it is a watermark.
    #[inline]
    pub fn watermark(self) -> Option<i64> {
        if let Self::Watermark { time, .. } = self { Some(time) } else { None }
    }

    /// A watermark that must arrive, and has no maker to name.
    pub fn exact_watermark(time: i64) -> Self {
        Self::Watermark { time, exact: true, origin: Origin::UNKNOWN }
    }

    /// Whether `last` can be dropped because this signal follows it with no record between them.
    ///
    /// The last watermark before the end of time stays. A merge goes by it when its other inputs
    /// are idle.
    #[inline]
    pub fn replaces(self, last: Self) -> bool {
        match (last, self) {
            (Self::Watermark { exact, .. }, Self::Watermark { time, .. }) => {
                !exact && time != crate::END_OF_TIME
            }
            (Self::Probe(_), Self::Probe(_)) | (Self::Provisional(_), Self::Provisional(_)) => true,
            _ => false,
        }
    }
}

/// A signal that comes before the record at index `at`.
#[derive(Clone, Copy, Debug)]
pub struct PlacedSignal {
    /// The index, which is the number of records if the signal follows them all.
    pub at: usize,
    /// The signal.
    pub signal: Signal,
}

/// The subtask of a source or assigner that made a watermark.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Origin {
    // Small, as every watermark carries one.
    pub(crate) operator: u16,
    pub(crate) subtask: u16,
}

impl Origin {
    /// That of a restored watermark, and of the end of time.
    pub const UNKNOWN: Self = Self { operator: u16::MAX, subtask: u16::MAX };

    pub(crate) fn new(operator: usize, subtask: usize) -> Self {
        match (operator.try_into(), subtask.try_into()) {
            (Ok(operator), Ok(subtask)) => Self { operator, subtask },
            _ => Self::UNKNOWN,
        }
    }
}

impl Default for Origin {
    fn default() -> Self {
        Self::UNKNOWN
    }
}

/// Appends a signal, in place of the last one if that has become redundant.
pub fn push_signal(signals: &mut Vec<PlacedSignal>, at: usize, signal: Signal) {
    match signals.last_mut() {
        Some(last) if last.at == at && signal.replaces(last.signal) => last.signal = signal,
        _ => signals.push(PlacedSignal { at, signal }),
    }
}
