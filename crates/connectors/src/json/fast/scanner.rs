//! Steps through JSON text.
//!
//! A step gives None at whatever it is not sure of, and says nothing of why. Its caller then has
//! serde_json read the text, so what is accepted, and every message, stay serde_json's.

use wide::u8x16;

/// Deeper values are left to serde_json, whose own limit is 128.
const DEEPEST: u8 = 32;

/// Each is exact as a double.
const POWERS_OF_TEN: [u64; 16] = {
    let (mut powers, mut at) = ([1; 16], 1);
    while at < 16 {
        powers[at] = powers[at - 1] * 10;
        at += 1;
    }
    powers
};

/// A number, as serde_json shows it to a visitor.
pub(super) enum Number {
    Unsigned(u64),
    Negative(i64),
    Float(f64),
}

/// A place in JSON text.
#[derive(Clone, Copy)]
pub struct Scanner<'a> {
    text: &'a str,
    pub(super) at: usize,
    /// How many objects and arrays are open.
    pub(super) depth: u8,
}

impl<'a> Scanner<'a> {
    /// At the start of `text`.
    #[inline]
    pub fn new(text: &'a str) -> Self {
        Self { text, at: 0, depth: 0 }
    }

    pub(super) fn rest(&self) -> &'a str {
        &self.text[self.at..]
    }

    /// The byte at `at`, or 0 past the end, which no token begins with.
    #[inline(always)]
    fn byte(&self, at: usize) -> u8 {
        self.text.as_bytes().get(at).copied().unwrap_or(0)
    }

    /// Passes over spaces, and gives the first byte of the next token.
    #[inline(always)]
    pub fn peek(&mut self) -> u8 {
        loop {
            let byte = self.byte(self.at);
            if byte > b' ' || !matches!(byte, b' ' | b'\t' | b'\n' | b'\r') {
                return byte;
            }
            self.at += 1;
        }
    }

    /// Whether only spaces are left.
    #[inline]
    pub fn is_at_end(&mut self) -> bool {
        self.peek();
        self.at == self.text.len()
    }

    /// Takes the next token if it is this mark.
    #[inline(always)]
    pub(super) fn punctuation(&mut self, mark: u8) -> Option<()> {
        (self.peek() == mark).then(|| self.at += 1)
    }

    /// Takes the next token if it is this word.
    #[inline(always)]
    pub(super) fn word(&mut self, word: &str) -> Option<()> {
        self.peek();
        let rest = self.text.as_bytes().get(self.at..)?;
        rest.starts_with(word.as_bytes()).then(|| self.at += word.len())
    }

    #[inline(always)]
    pub(super) fn open(&mut self, bracket: u8) -> Option<()> {
        (self.depth < DEEPEST).then(|| self.punctuation(bracket))?.map(|()| self.depth += 1)
    }

    #[inline(always)]
    pub(super) fn close(&mut self, bracket: u8) -> Option<()> {
        self.punctuation(bracket).map(|()| self.depth -= 1)
    }

    /// Whether one more item comes before the closing bracket. It takes the comma between two.
    #[inline(always)]
    pub(super) fn has_item(&mut self, closing: u8, is_first: bool) -> Option<bool> {
        match self.peek() {
            b',' if !is_first => self.at += 1,
            byte if byte == closing => return Some(false),
            _ if is_first => {}
            _ => return None,
        }
        Some(true)
    }

    /// The place of the first quote, backslash or control character from `at` on, or the end.
    #[inline(always)]
    fn end_of_plain_text(&self, mut at: usize) -> usize {
        let bytes = self.text.as_bytes();
        // Every 64-bit processor has vectors of 16 bytes, and most strings end within one.
        let stops = |chunk: &[u8; 16]| {
            let chunk = u8x16::from_array(*chunk);
            let is_control = chunk.min(u8x16::splat(0x1F)).simd_eq(chunk);
            let is_mark = chunk.simd_eq(u8x16::splat(b'"')) | chunk.simd_eq(u8x16::splat(b'\\'));
            (is_control | is_mark).to_bitmask()
        };
        while let Some(chunk) = bytes.get(at..).and_then(<[u8]>::first_chunk) {
            match stops(chunk) {
                0 => at += 16,
                found => return at + found.trailing_zeros() as usize,
            }
        }
        match bytes.last_chunk() {
            Some(last) => {
                let found = (stops(last) | 1 << 16) >> (at + 16 - bytes.len());
                at + found.trailing_zeros() as usize
            }
            None => {
                let is_plain = |byte: &&u8| **byte >= b' ' && !b"\"\\".contains(byte);
                at + bytes[at..].iter().take_while(is_plain).count()
            }
        }
    }

    /// Takes the next token if it is a string without escapes.
    #[inline(always)]
    pub(super) fn plain_string(&mut self) -> Option<&'a str> {
        let start = (self.peek() == b'"').then_some(self.at + 1)?;
        let end = self.end_of_plain_text(start);
        (self.byte(end) == b'"').then(|| self.at = end + 1)?;
        self.text.get(start..end)
    }

    /// Takes the next token if it is this string, with no escapes.
    ///
    /// The place after it does not depend on the text, so the processor can go on without waiting.
    #[inline(always)]
    pub(super) fn expected_string(&mut self, expected: &str) -> Option<()> {
        let start = (self.peek() == b'"').then_some(self.at + 1)?;
        let end = start + expected.len();
        let (b'"', found) = self.text.as_bytes().get(start..=end)?.split_last()? else {
            return None;
        };
        let is_same = std::iter::zip(found, expected.as_bytes()).all(|(a, b)| a == b);
        (is_same && self.end_of_plain_text(start) >= end).then(|| self.at = end + 1)
    }

    /// Up to eight digits at `at`: their value, and how many they are.
    ///
    /// A loop over them would be mispredicted whenever their number varies.
    #[inline(always)]
    fn eight_digits(&self, at: usize) -> (u64, usize) {
        const EACH: u64 = 0x0101_0101_0101_0101;
        let word = match self.text.as_bytes().get(at..).and_then(<[u8]>::first_chunk) {
            Some(chunk) => u64::from_le_bytes(*chunk),
            None => u64::from_le_bytes(std::array::from_fn(|nth| self.byte(at + nth))),
        };
        let digits = word ^ (EACH * u64::from(b'0'));
        // A carry spoils only the bytes after the first that is no digit.
        let others = (digits.wrapping_add(EACH * 0x76) | digits) & (EACH * 0x80);
        let count = others.trailing_zeros() / 8;
        let digits = digits.checked_shl(64 - 8 * count).unwrap_or(0);
        let pairs = (digits.wrapping_mul(1 + (10 << 8)) >> 8) & 0x00FF_00FF_00FF_00FF;
        let fours = (pairs.wrapping_mul(1 + (100 << 16)) >> 16) & 0x0000_FFFF_0000_FFFF;
        (fours.wrapping_mul(1 + (10_000 << 32)) >> 32, count as usize)
    }

    /// The same for one to fifteen.
    #[inline(always)]
    fn digits(&self, at: usize) -> Option<(u64, usize)> {
        match self.eight_digits(at) {
            (_, 0) => None,
            (high, 8) => {
                let (low, more) = self.eight_digits(at + 8);
                (more < 8).then(|| (high * POWERS_OF_TEN[more] + low, 8 + more))
            }
            short => Some(short),
        }
    }

    /// Takes the next token if it is a number of up to fifteen digits, with no exponent.
    #[inline(always)]
    pub(super) fn number(&mut self) -> Option<Number> {
        let is_negative = self.peek() == b'-';
        let start = self.at + usize::from(is_negative);
        let (whole, count) = self.digits(start)?;
        let mut end = start + count;
        let number = match self.byte(end) {
            _ if self.byte(start) == b'0' && count > 1 => return None,
            b'.' => {
                let (fraction, places) = self.digits(end + 1).filter(|it| count + it.1 <= 15)?;
                end += 1 + places;
                // Both are exact, so their quotient is the nearest double.
                let scale = POWERS_OF_TEN[places];
                let size = (whole * scale + fraction) as f64 / scale as f64;
                Number::Float(if is_negative { -size } else { size })
            }
            _ if !is_negative => Number::Unsigned(whole),
            _ if whole == 0 => Number::Float(-0.0),
            _ => Number::Negative(-(whole as i64)),
        };
        (self.byte(end) | 0x20 != b'e').then(|| self.at = end)?;
        Some(number)
    }

    /// Takes an object. `each` gets the name of a member, and takes its value.
    #[inline(always)]
    pub fn members(
        &mut self,
        mut each: impl FnMut(&'a str, &mut Self) -> Option<()>,
    ) -> Option<()> {
        self.open(b'{')?;
        let mut is_first = true;
        while self.has_item(b'}', std::mem::take(&mut is_first))? {
            let name = self.plain_string()?;
            self.punctuation(b':')?;
            each(name, self)?;
        }
        self.close(b'}')
    }

    /// Takes any value, and gives its text.
    #[inline]
    pub fn value(&mut self) -> Option<&'a str> {
        self.peek();
        let start = self.at;
        self.skip_value()?;
        self.text.get(start..self.at)
    }

    /// Takes any value.
    #[inline(always)]
    pub fn skip_value(&mut self) -> Option<()> {
        match self.peek() {
            b'"' => self.skip_string(),
            b'n' => self.word("null"),
            b't' => self.word("true"),
            b'f' => self.word("false"),
            b'{' | b'[' => self.skip_nested(),
            _ => self.skip_number(),
        }
    }

    #[inline(never)]
    fn skip_nested(&mut self) -> Option<()> {
        if self.peek() == b'{' {
            return self.members(|_, scanner| scanner.skip_value());
        }
        self.open(b'[')?;
        let mut is_first = true;
        while self.has_item(b']', std::mem::take(&mut is_first))? {
            self.skip_value()?;
        }
        self.close(b']')
    }

    #[inline(always)]
    fn skip_string(&mut self) -> Option<()> {
        let mut at = self.at + 1;
        loop {
            at = self.end_of_plain_text(at);
            let is_hex = |nth| self.byte(at + nth).is_ascii_hexdigit();
            at += match (self.byte(at), self.byte(at + 1)) {
                (b'"', _) => break,
                (b'\\', b'"' | b'\\' | b'/' | b'b' | b'f' | b'n' | b'r' | b't') => 2,
                (b'\\', b'u') if (2..6).all(is_hex) => 6,
                _ => return None,
            };
        }
        self.at = at + 1;
        Some(())
    }

    #[inline(always)]
    fn skip_number(&mut self) -> Option<()> {
        let after_digits = |start: usize| {
            let mut end = start;
            while self.byte(end).is_ascii_digit() {
                end += 1;
            }
            (end > start).then_some(end)
        };
        let mut at = self.at + usize::from(self.byte(self.at) == b'-');
        at = if self.byte(at) == b'0' { at + 1 } else { after_digits(at)? };
        if self.byte(at) == b'.' {
            at = after_digits(at + 1)?;
        }
        if self.byte(at) | 0x20 == b'e' {
            at = after_digits(at + 1 + usize::from(matches!(self.byte(at + 1), b'+' | b'-')))?;
        }
        self.at = at;
        Some(())
    }
}
