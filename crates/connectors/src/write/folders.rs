//! Sub-folders named after event time.

use chainring_chain::Fallible;
use jiff::Timestamp;

pub(super) struct Folders {
    pattern: String,
    /// Neighbouring records mostly share their second, and so their folder.
    second: i64,
    name: String,
}

impl Folders {
    pub fn new(pattern: &str) -> Fallible<Self> {
        let name = name(pattern, Timestamp::UNIX_EPOCH)?;
        // Such folders would leave the directory, or be skipped when it is read.
        if name.split(['/', '\\']).any(|step| step.is_empty() || step.starts_with(['.', '_'])) {
            return Err(format!(
                "`folders_by_time({pattern:?})` must give relative folders whose names do not \
                 start with `.` or `_`, as \"%Y-%m-%d/%H\" does"
            )
            .into());
        }
        Ok(Self { pattern: pattern.to_owned(), second: 0, name })
    }

    /// A record with no event time on the calendar, as a dead letter or the result of a global
    /// window, goes by the time at which it is written.
    pub fn of(&mut self, time: Option<i64>) -> Fallible<&str> {
        let time = time.and_then(|millis| Timestamp::from_second(millis.div_euclid(1000)).ok());
        let time = time.unwrap_or_else(Timestamp::now);
        if time.as_second() != self.second {
            self.name = name(&self.pattern, time)?;
            self.second = time.as_second();
        }
        Ok(&self.name)
    }
}

fn name(pattern: &str, time: Timestamp) -> Fallible<String> {
    jiff::fmt::strtime::format(pattern, time)
        .map_err(|error| format!("`folders_by_time({pattern:?})` gives no name: {error}").into())
}
