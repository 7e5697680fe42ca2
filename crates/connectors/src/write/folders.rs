//! Sub-folders named after event time.

use chainring_chain::Fallible;
use jiff::Timestamp;

const DAY: i64 = 86_400;

pub(super) struct TimeFolders {
    pattern: String,
    /// Neighbouring records mostly share their second, and so their folder.
    second: i64,
    name: String,
}

impl TimeFolders {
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

    /// The last millisecond of the folder that [`of`](Self::of) gave last.
    pub fn last_millisecond(&self) -> i64 {
        self.end_after(self.second).saturating_mul(1000) - 1
    }

    /// The next watermark after this one that passes the end of a folder.
    pub fn next_end(&self, watermark: i64) -> i64 {
        let second = watermark.saturating_add(1).div_euclid(1000);
        match self.name_at(second) {
            Some(_) => self.end_after(second).saturating_mul(1000) - 1,
            None => watermark.saturating_add(1),
        }
    }

    /// Fails if the time comes back to a folder that it has left, as it does with `%H` alone.
    pub fn check_never_recurs(&self) -> Fallible {
        const SOME_SECOND: i64 = 981_173_106;
        let (name, end) = (self.name_at(SOME_SECOND), self.end_after(SOME_SECOND));
        let days = [1, 7, 28, 365].map(|days| days * DAY);
        let later = [60, 3600, DAY / 2].into_iter().chain(days).map(|step| SOME_SECOND + step);
        match later.filter(|second| *second >= end).any(|second| self.name_at(second) == name) {
            true => Err(format!(
                "`success_marker` needs folders that are used once, but those of {:?} come again; \
                 name them from the year down",
                self.pattern
            )
            .into()),
            false => Ok(()),
        }
    }

    /// The first second after `second` that has another folder.
    fn end_after(&self, second: i64) -> i64 {
        let name = self.name_at(second);
        let next =
            |unit: i64, count| (1..=count).map(move |n| (second.div_euclid(unit) + n) * unit);
        let mut starts = next(1, 1).chain(next(60, 1)).chain(next(3600, 24)).chain(next(DAY, 366));
        starts.find(|start| self.name_at(*start) != name).unwrap_or(i64::MAX)
    }

    fn name_at(&self, second: i64) -> Option<String> {
        name(&self.pattern, Timestamp::from_second(second).ok()?).ok()
    }
}

fn name(pattern: &str, time: Timestamp) -> Fallible<String> {
    jiff::fmt::strtime::format(pattern, time)
        .map_err(|error| format!("`folders_by_time({pattern:?})` gives no name: {error}").into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_folder_ends_where_its_name_changes() {
        let last = |pattern| {
            let mut folders = TimeFolders::new(pattern).unwrap();
            folders
                .of(Some("2024-02-10T09:30:15Z".parse::<Timestamp>().unwrap().as_millisecond()))
                .unwrap();
            Timestamp::from_millisecond(folders.last_millisecond() + 1).unwrap().to_string()
        };
        assert_eq!(last("%F/%H%M"), "2024-02-10T09:31:00Z");
        assert_eq!(last("date=%F/hour=%H"), "2024-02-10T10:00:00Z");
        assert_eq!(last("%Y/%m"), "2024-03-01T00:00:00Z");
        assert_eq!(last("%Y"), "2025-01-01T00:00:00Z");
    }

    #[test]
    fn folders_that_come_again_are_told_from_those_that_do_not() {
        let recurs = |pattern| TimeFolders::new(pattern).unwrap().check_never_recurs().is_err();
        assert_eq!(["%H", "%m-%d", "%F/%M", "%Y/%d"].map(recurs), [true; 4]);
        assert_eq!(["%F", "%F/%H", "%Y", "%s", "%G-W%V"].map(recurs), [false; 5]);
    }
}
