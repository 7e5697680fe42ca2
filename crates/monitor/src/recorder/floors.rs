//! The trend of each operator's state, over days and in bounded memory.

use crate::Picture;
use crate::picture::{Operator, StateFloor};

const FIRST_PERIOD_MS: u64 = 5000;
/// With this many periods, each two become one.
const PERIODS: usize = 100;
/// From this length they stay as they are, and the oldest is forgotten: that is three days in all.
const LAST_PERIOD_MS: u64 = FIRST_PERIOD_MS << 9;
/// How many floors a picture has.
const SHOWN: usize = 5;

/// The floors of one generation. The next starts anew, as a restore changes where state lies.
#[derive(Debug, Default)]
pub(super) struct Floors {
    generation: u64,
    operators: Vec<Series>,
}

impl Floors {
    /// Notes the picture's state, and gives its operators their floors.
    pub fn record(&mut self, picture: &mut Picture) {
        if self.generation != picture.job.generation {
            *self = Self { generation: picture.job.generation, operators: Vec::new() };
        }
        self.operators.resize_with(picture.operators.len(), Series::default);
        for (operator, series) in picture.operators.iter_mut().zip(&mut self.operators) {
            if let Some(now) = now(operator, picture.uptime_ms) {
                series.add(now);
                operator.state_floors = series.summary();
            }
        }
    }
}

fn now(operator: &Operator, uptime_ms: u64) -> Option<StateFloor> {
    let total = &operator.total;
    let (keys, bytes) = (total.keys?, total.state?.bytes());
    Some(StateFloor { uptime_ms, records_in: total.records_in, keys, bytes })
}

#[derive(Debug)]
struct Series {
    period_ms: u64,
    /// Oldest first. The last is still open.
    periods: Vec<StateFloor>,
}

impl Default for Series {
    fn default() -> Self {
        Self { period_ms: FIRST_PERIOD_MS, periods: Vec::new() }
    }
}

impl Series {
    fn add(&mut self, now: StateFloor) {
        if let Some(open) = self.periods.last_mut()
            && now.uptime_ms < open.uptime_ms + self.period_ms
        {
            *open = open.merged(now);
            return;
        }
        if self.periods.len() == PERIODS && self.period_ms < LAST_PERIOD_MS {
            self.periods = self.periods.chunks(2).filter_map(floor).collect();
            self.period_ms *= 2;
        } else if self.periods.len() == PERIODS {
            self.periods.remove(0);
        }
        self.periods.push(now);
    }

    /// The floors of equal parts of the whole, once there are enough periods for that.
    fn summary(&self) -> Vec<StateFloor> {
        let start = |part: usize| part * self.periods.len() / SHOWN;
        let parts = (0..SHOWN).map(|part| floor(&self.periods[start(part)..start(part + 1)]));
        parts.collect::<Option<_>>().unwrap_or_default()
    }
}

fn floor(periods: &[StateFloor]) -> Option<StateFloor> {
    periods.iter().copied().reduce(StateFloor::merged)
}
