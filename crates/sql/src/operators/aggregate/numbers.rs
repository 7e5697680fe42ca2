//! Sums and moments from which a value can be taken out again. Their stored forms are fixed.

use serde::{Deserialize, Serialize};

/// A sum of integers or of decimals' digits, which is exact however far it strays on the way.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct ExactSum {
    pub count: i64,
    low: i128,
    /// How often `low` has wrapped upwards, less how often downwards.
    wraps: i64,
}

impl ExactSum {
    /// Of so many numbers with this total.
    #[inline]
    pub fn of(count: i64, total: i128) -> Self {
        Self { count, low: total, wraps: 0 }
    }

    /// The weight is 1 or -1.
    #[inline]
    pub fn add(&mut self, number: i128, weight: i64) {
        self.merge(Self {
            count: weight,
            low: if weight > 0 { number } else { -number },
            wraps: 0,
        });
    }

    #[inline]
    pub fn merge(&mut self, other: Self) {
        let (low, has_wrapped) = self.low.overflowing_add(other.low);
        let wraps =
            self.wraps + other.wraps + if has_wrapped { other.low.signum() as i64 } else { 0 };
        *self = Self { count: self.count + other.count, low, wraps };
    }

    pub fn total(self) -> Option<i128> {
        (self.wraps == 0).then_some(self.low)
    }
}

/// A sum of doubles in which a huge or infinite one leaves no trace once it is retracted.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct FloatSum {
    pub count: i64,
    sum: f64,
    /// What rounding has taken from `sum`, by Neumaier's method.
    lost: f64,
    /// How many are infinite upwards, and how many downwards. A NaN is both.
    infinite: [i64; 2],
}

impl FloatSum {
    #[inline]
    pub fn add(&mut self, number: f64, weight: i64) {
        let is_finite = number.is_finite();
        let infinite = [f64::NEG_INFINITY, f64::INFINITY]
            .map(|opposite| weight * i64::from(!is_finite && number != opposite));
        self.merge(Self {
            count: weight,
            sum: if is_finite { number * weight as f64 } else { 0.0 },
            lost: 0.0,
            infinite,
        });
    }

    #[inline]
    pub fn merge(&mut self, other: Self) {
        let (large, small) = if self.sum.abs() >= other.sum.abs() {
            (self.sum, other.sum)
        } else {
            (other.sum, self.sum)
        };
        (self.count, self.sum) = (self.count + other.count, large + small);
        self.lost +=
            other.lost + if self.sum.is_finite() { (large - self.sum) + small } else { 0.0 };
        self.infinite = [0, 1].map(|side| self.infinite[side] + other.infinite[side]);
        if self.count == 0 {
            *self = Self::default();
        }
    }

    pub fn total(self) -> f64 {
        match self.infinite {
            [0, 0] => self.sum + self.lost,
            [_, 0] => f64::INFINITY,
            [0, _] => f64::NEG_INFINITY,
            _ => f64::NAN,
        }
    }
}

/// The mean and the sum of squared differences from it, by the formula of Chan, Golub and LeVeque.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Moments {
    count: i64,
    mean: f64,
    squares: f64,
}

impl Moments {
    pub fn add(&mut self, number: f64, weight: i64) {
        self.merge(Self { count: weight, mean: number, squares: 0.0 });
    }

    pub fn merge(&mut self, other: Self) {
        let (count, distance) = (self.count + other.count, other.mean - self.mean);
        let share = other.count as f64 / count as f64;
        let squares =
            self.squares + other.squares + distance * distance * self.count as f64 * share;
        *self = match count {
            ..=0 => Self::default(),
            _ => Self {
                count,
                mean: self.mean + distance * share,
                squares: if count == 1 { 0.0 } else { squares },
            },
        };
    }

    pub fn variance(self, of_sample: bool) -> Option<f64> {
        let divisor = self.count - i64::from(of_sample);
        (divisor > 0).then(|| if self.squares < 0.0 { 0.0 } else { self.squares / divisor as f64 })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_retracted_value_leaves_no_trace() {
        for large in [1e30, f64::INFINITY, f64::NAN] {
            let mut sum = FloatSum::default();
            [(1.5, 1), (large, 1), (2.0, 1), (large, -1)]
                .into_iter()
                .for_each(|(it, weight)| sum.add(it, weight));
            assert_eq!(sum.total(), 3.5, "{large}");
        }
        let mut sum = ExactSum::default();
        [1, 1].into_iter().for_each(|weight| sum.add(i128::MAX, weight));
        assert_eq!(sum.total(), None);
        sum.add(i128::MAX, -1);
        assert_eq!(sum.total(), Some(i128::MAX));
    }
}
