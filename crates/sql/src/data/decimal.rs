//! Decimal arithmetic on digits and scales. `None` is a result beyond 128 bits.

use num_bigint::{BigInt, Sign};

/// The most digits that a decimal has.
pub const MAX_PRECISION: u8 = 38;

const POWERS: [i128; 39] = {
    let (mut powers, mut exponent) = ([1; 39], 1);
    while exponent < powers.len() {
        powers[exponent] = powers[exponent - 1] * 10;
        exponent += 1;
    }
    powers
};

/// The value `digits` × 10^-`scale`.
#[derive(Clone, Copy, Debug)]
pub struct Decimal {
    pub digits: i128,
    pub scale: i32,
}

/// What becomes of digits that a smaller scale has no room for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rounding {
    HalfUp,
    Down,
    Floor,
    Ceiling,
}

/// Whether these digits are at most `precision` many.
#[inline]
pub fn fits(digits: i128, precision: u8) -> bool {
    digits.unsigned_abs() < POWERS[usize::from(precision)] as u128
}

fn big_power(exponent: i32) -> BigInt {
    BigInt::from(10).pow(exponent.max(0) as u32)
}

fn divide_half_up(dividend: BigInt, divisor: &BigInt) -> Option<i128> {
    let half = BigInt::from_biguint(dividend.sign(), divisor.magnitude() / 2u8);
    ((dividend + half) / divisor).try_into().ok()
}

impl Decimal {
    #[inline]
    pub fn new(digits: i128, scale: impl Into<i32>) -> Self {
        Self { digits, scale: scale.into() }
    }

    /// Its digits at another scale.
    #[inline]
    pub fn rescale(self, scale: i32, rounding: Rounding) -> Option<i128> {
        let power = POWERS.get(self.scale.abs_diff(scale) as usize).copied();
        if scale == self.scale || self.digits == 0 {
            return Some(self.digits);
        } else if scale > self.scale {
            return self.digits.checked_mul(power?);
        }
        let (kept, rest) =
            power.map_or((0, self.digits), |it| (self.digits / it, self.digits % it));
        let is_away = match rounding {
            Rounding::HalfUp => power.is_some_and(|power| rest.abs() >= power / 2),
            Rounding::Down => false,
            Rounding::Floor => rest < 0,
            Rounding::Ceiling => rest > 0,
        };
        Some(kept + if is_away { rest.signum() } else { 0 })
    }

    fn big(self, scale: i32) -> BigInt {
        BigInt::from(self.digits) * big_power(scale - self.scale)
    }

    /// The digits of an exact result at another scale.
    fn rescale_big(digits: BigInt, from: i32, to: i32) -> Option<i128> {
        divide_half_up(digits * big_power(to - from), &big_power(from - to))
    }

    #[inline]
    pub fn add(self, other: Self, scale: i32) -> Option<i128> {
        let common = self.scale.max(other.scale);
        let small = self.rescale(common, Rounding::Down).zip(other.rescale(common, Rounding::Down));
        match small.and_then(|(a, b)| a.checked_add(b)) {
            Some(sum) => Self::new(sum, common).rescale(scale, Rounding::HalfUp),
            None => Self::rescale_big(self.big(common) + other.big(common), common, scale),
        }
    }

    #[inline]
    pub fn multiply(self, other: Self, scale: i32) -> Option<i128> {
        let exact = self.scale + other.scale;
        match self.digits.checked_mul(other.digits) {
            Some(product) => Self::new(product, exact).rescale(scale, Rounding::HalfUp),
            None => Self::rescale_big(BigInt::from(self.digits) * other.digits, exact, scale),
        }
    }

    /// The divisor must not be zero.
    pub fn divide(self, divisor: Self, scale: i32) -> Option<i128> {
        // One more digit than is kept decides the rounding.
        let dividend = (scale + 1 + divisor.scale).max(self.scale);
        match self.rescale(dividend, Rounding::Down) {
            Some(digits) => Self::new(digits / divisor.digits, dividend - divisor.scale)
                .rescale(scale, Rounding::HalfUp),
            None => Self::rescale_big(
                self.big(dividend) / divisor.digits,
                dividend - divisor.scale,
                scale,
            ),
        }
    }

    /// The divisor must not be zero.
    pub fn remainder(self, divisor: Self, scale: i32) -> Option<i128> {
        let common = self.scale.max(divisor.scale);
        Self::rescale_big(self.big(common) % divisor.big(common), common, scale)
    }

    pub fn compare(self, other: Self) -> std::cmp::Ordering {
        let common = self.scale.max(other.scale);
        (self.big(common) - other.big(common)).sign().cmp(&Sign::NoSign)
    }

    /// The nearest double.
    pub fn to_f64(self) -> f64 {
        match self.scale {
            // Both are exact as doubles, so their quotient is rounded once.
            0..=22 if self.digits.abs() < 1 << 53 => {
                self.digits as f64 / POWERS[self.scale as usize] as f64
            }
            _ => format!("{}e{}", self.digits, -self.scale).parse().unwrap_or(f64::NAN),
        }
    }

    /// The shortest decimal that reads back as this double, unless it is not finite.
    pub fn of_f64(number: f64) -> Option<Self> {
        Self::parse(&format!("{number:e}"), i32::MAX)
    }

    /// Reads `-1.5` or `15e-1`, and keeps enough digits to round it to `scale`. A number that is
    /// too large for any decimal stays too large.
    pub fn parse(text: &str, scale: i32) -> Option<Self> {
        let (mantissa, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
        let exponent = exponent.parse::<i32>().ok()?.clamp(-1 << 28, 1 << 28);
        let unsigned = mantissa.strip_prefix(['-', '+']).unwrap_or(mantissa);
        let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
        let figures = || whole.bytes().chain(fraction.bytes());
        if figures().next().is_none() || !figures().all(|it| it.is_ascii_digit()) {
            return None;
        }
        let mut parsed = Self::new(0, -exponent - whole.len() as i32);
        for figure in figures().map(|it| i128::from(it - b'0')) {
            if parsed.scale > scale {
                break;
            } else if parsed.digits >= POWERS[37] {
                parsed.digits += i128::from(parsed.scale == scale && figure >= 5);
                break;
            }
            parsed = Self::new(parsed.digits * 10 + figure, parsed.scale + 1);
        }
        Some(if mantissa.starts_with('-') {
            Self { digits: -parsed.digits, ..parsed }
        } else {
            parsed
        })
    }
}

/// With all places of its scale, and no exponent.
impl std::fmt::Display for Decimal {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let (sign, places) = (if self.digits < 0 { "-" } else { "" }, self.scale.max(0) as usize);
        let digits = format!("{:0width$}", self.digits.unsigned_abs(), width = places + 1);
        let (whole, fraction) = digits.split_at(digits.len() - places);
        write!(f, "{sign}{whole}{}{fraction}", if places > 0 { "." } else { "" })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_is_rounded_once_however_many_digits_it_has() {
        let read =
            |text: &str, scale| Decimal::parse(text, scale)?.rescale(scale, Rounding::HalfUp);
        assert_eq!(read("-1.005", 2), Some(-101));
        assert_eq!(read(&format!("0.004{}", "9".repeat(60)), 2), Some(0));
        assert_eq!(read("15e-1", 0), Some(2));
        assert_eq!(read("1e-999999999", 2), Some(0));
        assert_eq!(
            read(&format!("{}.5", "1".repeat(38)), 0),
            format!("{}2", "1".repeat(37)).parse().ok()
        );
        assert_eq!(read(&"9".repeat(60), 0), None);
        assert_eq!(read(".", 0), None);
    }

    #[test]
    fn results_are_right_when_only_the_steps_exceed_128_bits() {
        let (large, third) = (Decimal::new(POWERS[37], 10), Decimal::new(-3 * POWERS[20], 20));
        assert_eq!(large.multiply(third, 0), Some(-3 * POWERS[27]));
        assert_eq!(large.divide(third, 1), Some(-POWERS[28] / 3));
        assert_eq!(large.add(Decimal::new(5 * POWERS[29], 30), 0), Some(POWERS[27] + 1));
    }
}
