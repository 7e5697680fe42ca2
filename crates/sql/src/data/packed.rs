//! Values as bytes, which is how keys and rows lie in state. The format is fixed for ever.
//!
//! Each value starts with a tag, so it can be read without its type. Two values of one type compare
//! as their bytes do, and so do two rows. Arrow's row format would do the same, but may change with
//! any release.
//!
//! `docs/checkpoint-format.md` lists the tags.

use std::borrow::{Borrow, Cow};
use std::cmp::Ordering;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::ops::Deref;
use std::sync::Arc;

use serde::de::{self, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::Value;
use super::search::positions;

const END: u8 = 0;
const NULL: u8 = 1;
const FALSE: u8 = 2;
const TRUE: u8 = 3;
const INT: u8 = 0x20;
const DECIMAL: u8 = 0x50;
const FLOAT: u8 = 0x70;
const TEXT: u8 = 0x71;
const BYTES: u8 = 0x72;
const LIST: u8 = 0x73;
const ESCAPE: u8 = 0xFF;

/// The most bytes that lie in a [`Packed`] itself.
const INLINE: usize = 22;

/// Some values, packed one after another. A clone copies no long one.
#[derive(Clone)]
pub struct Packed(Bytes);

#[derive(Clone)]
enum Bytes {
    Inline(u8, [u8; INLINE]),
    Shared(Arc<[u8]>),
}

impl Packed {
    /// Packs these values.
    pub fn of<'a>(values: impl IntoIterator<Item: Borrow<Value<'a>>>) -> Self {
        let mut bytes = Vec::with_capacity(INLINE);
        values.into_iter().for_each(|value| pack(value.borrow(), &mut bytes));
        Self::from(&bytes[..])
    }

    /// Packs one integer.
    #[inline]
    pub fn of_int(number: i64) -> Self {
        let (mut inline, (bytes, len)) = ([0; INLINE], int_bytes(number));
        inline[..bytes.len()].copy_from_slice(&bytes);
        Self(Bytes::Inline(len as u8, inline))
    }

    /// The values again.
    pub fn values(&self) -> impl Iterator<Item = Value<'_>> {
        let mut rest = &self[..];
        std::iter::from_fn(move || (!rest.is_empty()).then(|| unpack(&mut rest)))
    }

    /// The value at `index`, or `NULL` if there are fewer.
    pub fn value(&self, index: usize) -> Value<'_> {
        self.values().nth(index).unwrap_or_default()
    }
}

impl From<&[u8]> for Packed {
    #[inline]
    fn from(bytes: &[u8]) -> Self {
        let mut inline = [0; INLINE];
        match inline.get_mut(..bytes.len()) {
            Some(front) => front.copy_from_slice(bytes),
            None => return Self(Bytes::Shared(bytes.into())),
        }
        Self(Bytes::Inline(bytes.len() as u8, inline))
    }
}

impl Default for Packed {
    fn default() -> Self {
        Self(Bytes::Inline(0, [0; INLINE]))
    }
}

impl Deref for Packed {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        match &self.0 {
            Bytes::Inline(len, bytes) => &bytes[..*len as usize],
            Bytes::Shared(bytes) => bytes,
        }
    }
}

impl PartialEq for Packed {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        match (&self.0, &other.0) {
            // The unused bytes are zero, and a fixed length compares without a call.
            (Bytes::Inline(m, a), Bytes::Inline(n, b)) => m == n && a == b,
            _ => self[..] == other[..],
        }
    }
}

impl Eq for Packed {}

impl Ord for Packed {
    #[inline]
    fn cmp(&self, other: &Self) -> Ordering {
        let (Bytes::Inline(m, a), Bytes::Inline(n, b)) = (&self.0, &other.0) else {
            return self[..].cmp(other);
        };
        // The unused bytes are zero, so whole words compare as the bytes do.
        let word = |bytes: &[u8; INLINE], at: usize| {
            bytes[at..].first_chunk().map_or(0, |it| u64::from_be_bytes(*it))
        };
        let by = |at| word(a, at).cmp(&word(b, at));
        by(0).then_with(|| by(8)).then_with(|| by(INLINE - 8)).then(m.cmp(n))
    }
}

impl PartialOrd for Packed {
    #[inline]
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Hash for Packed {
    #[inline]
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        hasher.write(self);
    }
}

impl fmt::Debug for Packed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Packed({:02x?})", &self[..])
    }
}

impl Serialize for Packed {
    #[inline]
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        out.serialize_bytes(self)
    }
}

impl<'de> Deserialize<'de> for Packed {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        struct Expected;

        impl Visitor<'_> for Expected {
            type Value = Packed;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a packed row")
            }

            fn visit_bytes<E: de::Error>(self, bytes: &[u8]) -> Result<Packed, E> {
                Ok(bytes.into())
            }
        }
        input.deserialize_bytes(Expected)
    }
}

/// How many bytes a number has beyond those that only repeat its sign, and its tag around `zero`.
#[inline]
fn size_and_tag(number: i128, zero: u8) -> (usize, u8) {
    let size = |magnitude: i128| 16 - magnitude.leading_zeros() as u8 / 8;
    match number {
        0.. => (size(number).into(), zero + size(number)),
        _ => (size(!number).max(1).into(), zero - size(!number).max(1)),
    }
}

/// A packed integer with zeros after it, and its length.
#[inline(always)]
fn int_bytes(number: i64) -> ([u8; 9], usize) {
    let magnitude = (number ^ number >> 63) as u64 | u64::from(number < 0);
    let size = 8 - magnitude.leading_zeros() / 8;
    let mut bytes = [if number < 0 { INT - size as u8 } else { INT + size as u8 }; 9];
    bytes[1..].copy_from_slice(&number.wrapping_shl(64 - 8 * size).to_be_bytes());
    (bytes, 1 + size as usize)
}

#[inline(always)]
pub(crate) fn pack_int(number: i64, out: &mut Vec<u8>) {
    // Writing a fixed length and then cutting it is quicker than a copy of unknown length.
    let (bytes, len) = int_bytes(number);
    let end = out.len() + len;
    out.extend_from_slice(&bytes);
    out.truncate(end);
}

#[inline]
pub(super) fn pack_text(text: &str, out: &mut Vec<u8>) {
    pack_string(TEXT, text.as_bytes(), out);
}

#[inline]
fn pack_string(tag: u8, mut bytes: &[u8], out: &mut Vec<u8>) {
    out.push(tag);
    while let Some(zero) = positions(END, bytes).next() {
        out.extend_from_slice(&bytes[..=zero]);
        out.push(ESCAPE);
        bytes = &bytes[zero + 1..];
    }
    out.extend_from_slice(bytes);
    out.push(END);
}

/// Appends a value.
#[inline]
pub fn pack(value: &Value<'_>, out: &mut Vec<u8>) {
    match value {
        Value::Null => out.push(NULL),
        Value::Bool(truth) => out.push(if *truth { TRUE } else { FALSE }),
        Value::Int(number) => pack_int(*number, out),
        Value::Decimal(digits) => {
            let (size, tag) = size_and_tag(*digits, DECIMAL);
            out.push(tag);
            out.extend_from_slice(&digits.to_be_bytes()[16 - size..]);
        }
        Value::Float(number) => {
            let bits = if number.is_nan() { 0x7FF8 << 48 } else { number.to_bits() };
            out.push(FLOAT);
            out.extend((if bits >> 63 == 1 { !bits } else { bits | 1 << 63 }).to_be_bytes());
        }
        Value::Text(text) => pack_text(text, out),
        Value::Bytes(bytes) => pack_string(BYTES, bytes, out),
        Value::List(items) => {
            out.push(LIST);
            items.iter().for_each(|item| pack(item, out));
            out.push(END);
        }
    }
}

/// The direction of one column of an `ORDER BY`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd)]
pub struct SortOrder {
    /// Whether the highest comes first.
    pub descending: bool,
    /// Whether `NULL` comes before all others.
    pub nulls_first: bool,
}

/// Appends bytes that compare in this order. They cannot be unpacked.
#[inline]
pub fn pack_sorted(value: &Value<'_>, order: SortOrder, out: &mut Vec<u8>) {
    if value.is_null() {
        return out.push(if order.nulls_first { NULL } else { !NULL });
    }
    let start = out.len();
    pack(value, out);
    if order.descending {
        out[start..].iter_mut().for_each(|byte| *byte = !*byte);
    }
}

/// Takes an integer that is not negative off the front of `bytes`, if that can be done with one load.
#[inline]
pub(super) fn unpack_natural(bytes: &mut &[u8]) -> Option<i64> {
    let [tag, digits @ ..] = *bytes.first_chunk::<9>()?;
    let size = Some(tag.wrapping_sub(INT)).filter(|size| *size <= 8)?;
    *bytes = &bytes[1 + usize::from(size)..];
    Some(u64::from_be_bytes(digits).checked_shr(64 - 8 * u32::from(size)).unwrap_or(0) as i64)
}

/// Takes a value off the front of `bytes`.
#[inline]
pub fn unpack<'a>(bytes: &mut &'a [u8]) -> Value<'a> {
    let tag = *bytes.split_off_first().expect("a row has a value for each column");
    let mut take =
        |size: u8| bytes.split_off(..size.into()).expect("a packed value is whole").iter();
    match tag {
        NULL => Value::Null,
        FALSE | TRUE => Value::Bool(tag == TRUE),
        0x18..=0x28 => {
            let sign = -i64::from(tag < INT);
            Value::Int(take(tag.abs_diff(INT)).fold(sign, |high, low| high << 8 | i64::from(*low)))
        }
        0x40..=0x60 => {
            let (sign, digits) = (-i128::from(tag < DECIMAL), take(tag.abs_diff(DECIMAL)));
            Value::Decimal(digits.fold(sign, |high, low| high << 8 | i128::from(*low)))
        }
        FLOAT => {
            let bits = take(8).fold(0, |high, low| high << 8 | u64::from(*low));
            Value::Float(f64::from_bits(if bits >> 63 == 1 { bits ^ 1 << 63 } else { !bits }))
        }
        TEXT => Value::Text(match unpack_string(bytes) {
            Cow::Borrowed(text) => str::from_utf8(text).expect("text was packed").into(),
            Cow::Owned(text) => String::from_utf8(text).expect("text was packed").into(),
        }),
        BYTES => Value::Bytes(unpack_string(bytes)),
        LIST => unpack_list(bytes),
        _ => unreachable!("no packed value has the tag {tag}"),
    }
}

/// Takes the bytes of a text off the front, or a `NULL`.
#[inline(always)]
pub(super) fn unpack_text<'a>(bytes: &mut &'a [u8]) -> Option<Cow<'a, [u8]>> {
    if bytes[0] != TEXT {
        return (!unpack(bytes).is_null()).then(Cow::default);
    }
    *bytes = &bytes[1..];
    Some(unpack_string(bytes))
}

/// The rows of so many values that are packed one after another. No bytes are one row of none.
#[inline]
pub fn split_rows(bytes: &[u8], width: usize) -> impl Iterator<Item = &[u8]> {
    let mut rest = Some(bytes);
    std::iter::from_fn(move || {
        let start = rest?;
        let mut after = start;
        for _ in 0..width {
            match after[0] {
                TEXT => drop(unpack_text(&mut after)),
                tag @ 0x18..=0x28 => after = &after[1 + usize::from(tag.abs_diff(INT))..],
                _ => drop(unpack(&mut after)),
            }
        }
        rest = Some(after).filter(|after| !after.is_empty() && width > 0);
        Some(&start[..start.len() - after.len()])
    })
}

#[inline(never)]
fn unpack_list<'a>(bytes: &mut &'a [u8]) -> Value<'a> {
    let mut items = Vec::new();
    while bytes[0] != END {
        items.push(unpack(bytes));
    }
    *bytes = &bytes[1..];
    Value::List(items)
}

#[inline(always)]
fn unpack_string<'a>(bytes: &mut &'a [u8]) -> Cow<'a, [u8]> {
    let end = positions(END, bytes).next().expect("a packed string ends");
    if bytes.get(end + 1) == Some(&ESCAPE) {
        return unescape(bytes).into();
    }
    let (string, rest) = bytes.split_at(end);
    *bytes = &rest[1..];
    string.into()
}

#[cold]
fn unescape(bytes: &mut &[u8]) -> Vec<u8> {
    let mut string = Vec::new();
    loop {
        let end = positions(END, bytes).next().expect("a packed string ends");
        let is_escaped = usize::from(bytes.get(end + 1) == Some(&ESCAPE));
        string.extend_from_slice(&bytes[..end + is_escaped]);
        *bytes = &bytes[end + 1 + is_escaped..];
        if is_escaped == 0 {
            return string;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rising() -> Vec<Vec<Value<'static>>> {
        let ints = [i64::MIN, -65_537, -65_536, -257, -256, -1, 0, 1, 255, 256, i64::MAX];
        let floats = [f64::NEG_INFINITY, -1.5, -0.0, 0.0, 1e-300, 2.0, f64::INFINITY];
        let texts = ["", "\0", "\0\0", "a", "a\0", "a\0b", "a\u{1}", "ab", "é"];
        let lists: [&[i64]; 4] = [&[], &[0], &[0, 0], &[1]];
        vec![
            vec![Value::Null, false.into(), true.into()],
            ints.map(Value::Int).into(),
            [i128::MIN, -1 << 70, -1, 0, 7, 1 << 70, i128::MAX].map(Value::Decimal).into(),
            floats.map(Value::Float).into(),
            texts.map(Value::from).into(),
            [&[][..], &[0], &[0, 255], &[255]].map(|it: &[u8]| it.to_vec().into()).into(),
            lists.map(|items| items.iter().copied().collect()).into(),
        ]
    }

    #[test]
    fn values_come_back_and_their_bytes_sort_as_they_do() {
        for values in rising() {
            assert_eq!(Vec::from_iter(Packed::of(&values).values()), values);
            assert!(
                values.iter().map(|it| Packed::of([it])).is_sorted_by(|a, b| a < b),
                "{values:?}"
            );
        }
    }

    #[test]
    fn short_ones_compare_as_their_bytes_do() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut sparse = || Vec::from_iter((0..random.usize(..25)).map(|_| random.u8(..12) / 11));
        for _ in 0..5000 {
            let (a, b) = (sparse(), sparse());
            assert_eq!(Packed::from(&a[..]).cmp(&b[..].into()), a.cmp(&b));
        }
        for number in &rising()[1] {
            assert_eq!(Packed::of_int(number.int()), Packed::of([number]));
        }
    }

    #[test]
    fn a_later_sort_column_only_breaks_ties() {
        let order = |descending| SortOrder { descending, nulls_first: !descending };
        for (values, descending) in rising().iter().flat_map(|it| [(it, false), (it, true)]) {
            let key = |value, next: Value, next_descending| {
                let mut bytes = Vec::new();
                pack_sorted(value, order(descending), &mut bytes);
                pack_sorted(&next, order(next_descending), &mut bytes);
                bytes
            };
            for pair in values.windows(2) {
                let (first, second) =
                    (&pair[usize::from(descending)], &pair[usize::from(!descending)]);
                assert!(
                    key(first, Value::Null, true) < key(second, Value::Null, false),
                    "{pair:?}"
                );
            }
        }
    }

    #[test]
    fn the_format_is_fixed() {
        let row =
            [Value::Null, true.into(), 258.into(), (-2).into(), Value::Decimal(5), "a\0".into()];
        let list = Value::List(vec![1.0.into(), vec![7u8].into()]);
        assert_eq!(
            hex::encode(&Packed::of(row.iter().chain([&list]))[..]),
            "01032201021ffe5105716100ff007370bff000000000000072070000"
        );
    }
}
