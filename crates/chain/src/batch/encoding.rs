//! A batch as bytes, for a host whose subtasks do not share memory. Snapshots store records in
//! the same way, but not the times and signals.
//!
//! Every job compiles the generic part for each of its record types, so that is only the loops
//! over the records, and their check.

use std::any::type_name;

use chainring_codec::{OwnedVariant, RoundTrips, Variant, check_copies, check_nothing_skipped};

use super::{AnyBatch, PlacedSignal, Signal};
use crate::data::short_name;
use crate::state::{CHECKED_BYTES, Loader, does_not_load};
use crate::{Data, Fallible, Permanent};

/// How records are written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Encoding {
    /// As state is, with the names of fields. It carries any serde type.
    SelfDescribing,
    /// Values only. It cannot carry a type whose shape depends on its value.
    Compact,
}

/// Writes the records of one edge, and refuses those that would arrive changed.
pub struct Encoder {
    encoding: Encoding,
    checks: RoundTrips,
    refuses_skipped_fields: bool,
}

impl Encoder {
    /// It checks its first records, each new shape of record, and samples.
    pub fn new(encoding: Encoding) -> Self {
        let mut checks = RoundTrips::default();
        checks.check_next(CHECKED_BYTES);
        Self { encoding, checks, refuses_skipped_fields: false }
    }

    /// A user chooses what is state, but not which records a snapshot catches. So a field with
    /// `#[serde(skip)]` is not known to be dispensable.
    pub(crate) fn for_snapshot(refuses_skipped_fields: bool) -> Self {
        Self { refuses_skipped_fields, ..Self::new(Encoding::SelfDescribing) }
    }

    #[inline]
    pub(super) fn write<T: Data>(&mut self, record: &T, out: &mut Vec<u8>) -> Fallible {
        let start = out.len();
        let checked = match self.encoding {
            Encoding::SelfDescribing => {
                chainring_codec::encode(record, out).map_err(Permanent::new)?;
                match self.checks.check::<OwnedVariant<T>>(&Variant(record), &out[start..]) {
                    Ok(Some(_)) if self.refuses_skipped_fields => check_nothing_skipped(record),
                    checked => checked.map(drop),
                }
            }
            Encoding::Compact => {
                write_compact(record, out)?;
                let is_due = self.checks.is_due(&Variant(record), out.len() - start);
                if is_due { check_compact(record, &out[start..]) } else { Ok(()) }
            }
        };
        checked.map_err(|fault| changed(type_name::<T>(), &fault))
    }
}

/// Reads records.
pub struct Decoder {
    encoding: Encoding,
    /// Present for stored records, whose type may have changed since.
    pub(crate) loader: Option<Loader>,
}

impl Decoder {
    pub(crate) fn for_snapshot() -> Self {
        Self { encoding: Encoding::SelfDescribing, loader: Some(Loader::default()) }
    }

    #[inline]
    pub(super) fn read<T: Data>(&mut self, bytes: &mut &[u8]) -> Fallible<T> {
        match (self.encoding, &mut self.loader) {
            (Encoding::Compact, _) => read_compact(bytes),
            (_, Some(loader)) => loader.next(bytes).map_err(does_not_load),
            (_, None) => Ok(chainring_codec::decode(bytes).map_err(Permanent::new)?),
        }
    }
}

#[inline(never)]
fn check_compact<T: Data>(record: &T, bytes: &[u8]) -> Result<(), chainring_codec::Error> {
    check_copies(record, || {
        let mut rest = bytes;
        let copy = read_compact(&mut rest).and_then(|copy| all_read(rest).map(|()| copy));
        copy.map_err(|error| error.to_string())
    })
}

#[cold]
fn changed(record: &str, fault: &chainring_codec::Error) -> crate::BoxError {
    Permanent::new(format!(
        "a `{}` would not come back from the network or a snapshot as it is: {fault}. Records must \
         read back as they are written, so map them to a type without one-way serde attributes or \
         ambiguous untagged variants",
        short_name(record)
    ))
    .into()
}

fn all_read(rest: &[u8]) -> Fallible {
    if rest.is_empty() { Ok(()) } else { Err(not_compact(&"bytes are left over")) }
}

impl dyn AnyBatch {
    /// Appends everything to `out`, as bytes.
    pub fn encode(&mut self, encoder: &mut Encoder, out: &mut Vec<u8>) -> Fallible {
        let mut last = 0;
        let step = |time: &i64| time.wrapping_sub(std::mem::replace(&mut last, *time));
        let steps = self.times().iter().map(step).collect();
        let frame: Frame = (steps, self.signals().iter().map(|it| (it.at, it.signal)).collect());
        write_compact(&frame, out)?;
        self.encode_records(encoder, out)
    }

    /// Replaces the contents with those of an encoded batch.
    pub fn decode(&mut self, encoding: Encoding, mut bytes: &[u8]) -> Fallible {
        let (steps, signals): Frame = read_compact(&mut bytes)?;
        self.clear();
        self.times().extend(steps.into_iter().scan(0i64, |time, step| {
            *time = time.wrapping_add(step);
            Some(*time)
        }));
        self.signals().extend(signals.into_iter().map(|(at, signal)| PlacedSignal { at, signal }));
        self.decode_records(&mut Decoder { encoding, loader: None }, &mut bytes)?;
        all_read(bytes)
    }
}

/// Times are written as differences, which mostly take one byte.
type Frame = (Vec<i64>, Vec<(usize, Signal)>);

/// Appends to a vector that the caller keeps.
struct Append<'a>(&'a mut Vec<u8>);

impl postcard::ser_flavors::Flavor for Append<'_> {
    type Output = ();

    #[inline]
    fn try_push(&mut self, byte: u8) -> postcard::Result<()> {
        self.0.push(byte);
        Ok(())
    }

    #[inline]
    fn try_extend(&mut self, bytes: &[u8]) -> postcard::Result<()> {
        self.0.extend_from_slice(bytes);
        Ok(())
    }

    fn finalize(self) -> postcard::Result<()> {
        Ok(())
    }
}

#[inline]
fn write_compact<T: Data>(value: &T, out: &mut Vec<u8>) -> Fallible {
    postcard::serialize_with_flavor(value, Append(out)).map_err(|error| not_compact(&error))
}

#[inline]
fn read_compact<T: Data>(bytes: &mut &[u8]) -> Fallible<T> {
    let (value, rest) = postcard::take_from_bytes(bytes).map_err(|error| not_compact(&error))?;
    *bytes = rest;
    Ok(value)
}

#[cold]
fn not_compact(cause: &dyn std::fmt::Display) -> crate::BoxError {
    Permanent::new(format!(
        "the compact codec cannot carry these records ({cause}); it takes no flatten, \
         skip_serializing_if, untagged or internally tagged enums, or serde_json::Value"
    ))
    .into()
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::{Batch, END_OF_TIME, Element, NO_TIME};

    fn carried<T: Data>(mut batch: Batch<T>, encoding: Encoding) -> Fallible<[Vec<Element<T>>; 2]> {
        let (mut bytes, mut copy) = (Vec::new(), Batch::default());
        (&mut batch as &mut dyn AnyBatch).encode(&mut Encoder::new(encoding), &mut bytes)?;
        (&mut copy as &mut dyn AnyBatch).decode(encoding, &bytes)?;
        Ok([batch.drain().collect(), copy.drain().collect()])
    }

    #[test]
    fn times_and_signals_keep_their_places() {
        for encoding in [Encoding::SelfDescribing, Encoding::Compact] {
            let mut batch = Batch::default();
            batch.signal(Signal::Active);
            for time in [NO_TIME, END_OF_TIME, -1, 7] {
                batch.push((time.to_string(), Some(None::<u8>)), time);
                batch.signal(Signal::Watermark {
                    time,
                    exact: time == 7,
                    origin: Default::default(),
                });
            }
            let [sent, received] = carried(batch, encoding).unwrap();
            assert_eq!((received.len(), &received), (9, &sent));
        }
    }

    #[test]
    fn a_record_that_would_arrive_changed_is_refused_after_any_number_of_sound_ones() {
        #[derive(Clone, serde::Serialize, serde::Deserialize)]
        struct Order {
            #[serde(deserialize_with = "doubled")]
            tip: Option<u32>,
        }
        fn doubled<'de, D: serde::Deserializer<'de>>(from: D) -> Result<Option<u32>, D::Error> {
            serde::Deserialize::deserialize(from).map(|tip: Option<u32>| tip.map(|it| it * 2))
        }
        for encoding in [Encoding::SelfDescribing, Encoding::Compact] {
            let mut batch = Batch::default();
            (0..2 * CHECKED_BYTES).for_each(|_| batch.push(Order { tip: None }, 0));
            assert!(carried(batch.clone(), encoding).is_ok());
            batch.push(Order { tip: Some(5) }, 0);
            let Err(refusal) = carried(batch, encoding) else { panic!("the tip was doubled") };
            assert!(refusal.is::<Permanent>());
            assert!(refusal.to_string().contains("the field `tip` of `"), "{refusal}");
        }
    }

    #[test]
    fn only_the_default_carries_any_shape() {
        let mut batch = Batch::<Value>::default();
        batch.push(json!({"a": [1, null, "b"]}), 0);
        let [sent, received] = carried(batch.clone(), Encoding::SelfDescribing).unwrap();
        assert_eq!(received, sent);
        let refusal = carried(batch, Encoding::Compact).unwrap_err();
        assert!(refusal.is::<Permanent>());
        assert!(refusal.to_string().contains("compact codec cannot carry"), "{refusal}");
    }
}
