//! One key's pending timers on one clock.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

/// A set of times that allocates nothing for the first, as most keys have no second.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(from = "Vec<i64>", into = "Vec<i64>")]
pub(super) struct Times {
    earliest: Option<i64>,
    later: BTreeSet<i64>,
}

impl Times {
    pub fn earliest(&self) -> Option<i64> {
        self.earliest
    }

    pub fn insert(&mut self, time: i64) {
        match self.earliest {
            Some(earliest) if earliest != time => {
                self.earliest = Some(earliest.min(time));
                self.later.insert(earliest.max(time));
            }
            _ => self.earliest = Some(time),
        }
    }

    pub fn remove(&mut self, time: i64) {
        if self.earliest == Some(time) {
            self.earliest = self.later.pop_first();
        } else {
            self.later.remove(&time);
        }
    }
}

impl From<Vec<i64>> for Times {
    fn from(times: Vec<i64>) -> Self {
        let mut set = Self::default();
        times.into_iter().for_each(|time| set.insert(time));
        set
    }
}

impl From<Times> for Vec<i64> {
    fn from(times: Times) -> Self {
        times.earliest.into_iter().chain(times.later).collect()
    }
}
