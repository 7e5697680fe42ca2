//! Slows a sink whose output waits in memory for a checkpoint.
//!
//! Such a sink cannot block when it is full: the barrier that would relieve it is queued behind
//! its input. So it pauses, for longer the further it is past its limit.

use std::time::Duration;

/// A sink should pause after each of this many parts of its limit.
pub const PAUSES_PER_LIMIT: usize = 32;

/// Nothing up to the limit. Then a millisecond, and four times as long for each further multiple of
/// the limit, up to a second.
pub fn pause_at(held: usize, limit: usize) -> Duration {
    match held as f64 / limit.max(1) as f64 {
        ..=1.0 => Duration::ZERO,
        multiple => Duration::from_secs_f64((4f64.powf(multiple - 1.0) / 1000.0).min(1.0)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// How many times its limit a sink holds after this long without a checkpoint.
    fn multiple_after(time: Duration) -> usize {
        let (mut held, mut waited) = (0, Duration::ZERO);
        while waited < time {
            held += 1;
            waited += pause_at(held, PAUSES_PER_LIMIT);
        }
        held / PAUSES_PER_LIMIT
    }

    #[test]
    fn what_a_sink_holds_grows_ever_more_slowly() {
        let millis = [1, 100, 1000, 60_000];
        assert_eq!(millis.map(Duration::from_millis).map(multiple_after), [1, 2, 3, 7]);
    }
}
