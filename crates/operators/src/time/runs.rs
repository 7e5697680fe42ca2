//! Finds runs in a column of event times.

use std::ops::RangeInclusive;

/// How many of the first `times` lie in `range`, which must not be empty.
#[inline]
pub(crate) fn count_within(times: &[i64], range: RangeInclusive<i64>) -> usize {
    // This vectorises, unlike comparisons. A time is in the range if neither distance is negative.
    let distances =
        |time: &i64| time.wrapping_sub(*range.start()) | range.end().wrapping_sub(*time);
    let is_within = |chunk: &&[i64]| chunk.iter().map(distances).fold(0, |a, b| a | b) >= 0;
    let whole: usize = times.chunks(128).take_while(is_within).map(<[i64]>::len).sum();
    whole + times[whole..].iter().take_while(|time| range.contains(time)).count()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_time_outside_is_found_however_extreme_the_times() {
        let extremes = [i64::MIN, i64::MIN + 1, -2, -1, 0, 1, i64::MAX - 1, i64::MAX];
        let pairs = || extremes.iter().flat_map(|a| extremes.map(|b| (*a, b)));
        for range in pairs().map(|(first, last)| first..=last).filter(|it| !it.is_empty()) {
            for ((usual, odd), at) in pairs().flat_map(|it| [0, 127, 128, 199].map(|at| (it, at))) {
                let mut times = [usual; 200];
                times[at] = odd;
                let expected = times.iter().take_while(|time| range.contains(time)).count();
                assert_eq!(count_within(&times, range.clone()), expected);
            }
        }
    }
}
