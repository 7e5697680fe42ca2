//! A batch as bytes, for a host whose subtasks do not share memory. Snapshots store records in
//! the same way, but not the times and signals.
//!
//! Every job compiles the generic part for each of its record types, so that is only the loops
//! over the records, and their check.

use std::any::type_name;

use chainring_codec::{OwnedVariant, RoundTrips, Variant, check_nothing_skipped, compact};

use super::typed::are_timeless;
use super::{AnyBatch, PlacedSignal, Signal};
use crate::data::short_name;
use crate::state::{CHECKED_BYTES, Loader, does_not_load};
use crate::{Data, Fallible, NO_TIME, Permanent};

/// Writes the records of one edge, and refuses those that would arrive changed.
///
/// It leaves out the names of fields until it meets a record that needs them.
pub struct Encoder {
    compact: Option<compact::Writer>,
    checks: RoundTrips,
    refuses_skipped_fields: bool,
}

impl Encoder {
    /// It checks its first records, each new shape of record, and samples.
    pub fn new(may_be_compact: bool) -> Self {
        let mut checks = RoundTrips::default();
        checks.check_next(CHECKED_BYTES);
        let compact = may_be_compact.then(|| compact::Writer::new(CHECKED_BYTES));
        Self { compact, checks, refuses_skipped_fields: false }
    }

    /// A user chooses what is state, but not which records a snapshot catches. So a field with
    /// `#[serde(skip)]` is not known to be dispensable.
    pub(crate) fn for_snapshot(refuses_skipped_fields: bool) -> Self {
        Self { refuses_skipped_fields, ..Self::new(false) }
    }

    pub(super) fn write<T: Data>(&mut self, records: &[T], out: &mut Vec<u8>) -> Fallible {
        match &mut self.compact {
            Some(compact) => Ok(compact.write(records, out)?),
            None => records.iter().try_for_each(|record| self.write_with_names(record, out)),
        }
    }

    #[inline]
    fn write_with_names<T: Data>(&mut self, record: &T, out: &mut Vec<u8>) -> Fallible {
        let start = out.len();
        chainring_codec::encode(record, out).map_err(Permanent::new)?;
        let checked = match self.checks.check::<OwnedVariant<T>>(&Variant(record), &out[start..]) {
            Ok(Some(_)) if self.refuses_skipped_fields => check_nothing_skipped(record),
            checked => checked.map(drop),
        };
        checked.map_err(|fault| changed(type_name::<T>(), &fault))
    }
}

/// Reads records.
pub struct Decoder {
    is_compact: bool,
    /// Present for stored records, whose type may have changed since.
    pub(crate) loader: Option<Loader>,
}

impl Decoder {
    pub(crate) fn for_snapshot() -> Self {
        Self { is_compact: false, loader: Some(Loader::default()) }
    }

    /// Adds to `records` until there are `count`.
    pub(super) fn read<T: Data>(
        &mut self,
        bytes: &mut &[u8],
        count: usize,
        records: &mut Vec<T>,
    ) -> Fallible {
        if self.is_compact {
            return Ok(compact::decode_into(bytes, count, records).map_err(unreadable)?);
        }
        while records.len() < count {
            records.push(match &mut self.loader {
                Some(loader) => loader.next(bytes).map_err(does_not_load)?,
                None => chainring_codec::decode(bytes).map_err(Permanent::new)?,
            });
        }
        Ok(())
    }
}

#[cold]
fn unreadable(fault: chainring_codec::Error) -> Permanent {
    Permanent::new(format!(
        "{fault}; if its type cannot do without the names of its fields, set \
         `chainring.flink.compact-codec` to false"
    ))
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

/// What comes before the records: their number, their times, and the signals.
///
/// Times are differences, which mostly take one byte. They are left out if no record has one.
type Frame = (usize, Vec<i64>, Vec<(usize, Signal)>);

impl dyn AnyBatch {
    /// Appends everything to `out`, as bytes.
    pub fn encode(&mut self, encoder: &mut Encoder, out: &mut Vec<u8>) -> Fallible {
        let (mut last, mut steps) = (0, Vec::new());
        if !are_timeless(self.times()) {
            let step = |time: &i64| time.wrapping_sub(std::mem::replace(&mut last, *time));
            steps.extend(self.times().iter().map(step));
        }
        let signals = self.signals().iter().map(|it| (it.at, it.signal)).collect();
        compact::encode::<Frame>(&(self.records(), steps, signals), out)?;
        let start = out.len();
        if encoder.compact.is_some() {
            compact::encode(&true, out)?;
            if self.encode_records(encoder, out).is_ok() {
                return Ok(());
            }
            out.truncate(start);
            encoder.compact = None;
            // The record at fault must not pass unchecked.
            encoder.checks.check_next(usize::MAX);
            compact::encode(&false, out)?;
            let encoded = self.encode_records(encoder, out);
            encoder.checks.check_next(CHECKED_BYTES);
            return encoded;
        }
        compact::encode(&false, out)?;
        self.encode_records(encoder, out)
    }

    /// Replaces the contents with those of an encoded batch.
    pub fn decode(&mut self, mut bytes: &[u8]) -> Fallible {
        let ((records, steps, signals), is_compact): (Frame, bool) =
            compact::decode(&mut bytes).map_err(Permanent::new)?;
        let mut time = 0_i64;
        self.clear();
        self.times().extend(steps.into_iter().map(|step| {
            time = time.wrapping_add(step);
            time
        }));
        self.times().resize(records, NO_TIME);
        self.signals().extend(signals.into_iter().map(|(at, signal)| PlacedSignal { at, signal }));
        self.decode_records(&mut Decoder { is_compact, loader: None }, &mut bytes)?;
        match bytes.len() {
            0 => Ok(()),
            extra => Err(Permanent::new(format!("{extra} bytes follow the last record")).into()),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::{Batch, END_OF_TIME, Element};

    fn carried<T: Data>(mut batch: Batch<T>, is_compact: bool) -> Fallible<[Vec<Element<T>>; 2]> {
        let (mut bytes, mut copy) = (Vec::new(), Batch::default());
        (&mut batch as &mut dyn AnyBatch).encode(&mut Encoder::new(is_compact), &mut bytes)?;
        (&mut copy as &mut dyn AnyBatch).decode(&bytes)?;
        Ok([batch.drain().collect(), copy.drain().collect()])
    }

    #[test]
    fn times_and_signals_keep_their_places() {
        for is_compact in [false, true] {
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
            let [sent, received] = carried(batch, is_compact).unwrap();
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
        for is_compact in [false, true] {
            let mut batch = Batch::default();
            (0..2 * CHECKED_BYTES).for_each(|_| batch.push(Order { tip: None }, 0));
            assert!(carried(batch.clone(), is_compact).is_ok());
            batch.push(Order { tip: Some(5) }, 0);
            let Err(refusal) = carried(batch, is_compact) else { panic!("the tip was doubled") };
            assert!(refusal.is::<Permanent>());
            assert!(refusal.to_string().contains("the field `tip` of `"), "{refusal}");
        }
    }

    #[test]
    fn names_are_left_out_until_a_record_needs_them() {
        #[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
        struct Event {
            details: Option<Value>,
        }
        let mut encoder = Encoder::new(true);
        let details = [None, Some(json!({"a": [1, null, "b"]})), None];
        let have_names = details.map(|details| {
            let (mut batch, mut copy, mut bytes) = (Batch::default(), Batch::default(), Vec::new());
            batch.push(Event { details: None }, NO_TIME);
            batch.push(Event { details }, NO_TIME);
            (&mut batch as &mut dyn AnyBatch).encode(&mut encoder, &mut bytes).unwrap();
            (&mut copy as &mut dyn AnyBatch).decode(&bytes).unwrap();
            assert_eq!(copy.drain().as_slice(), batch.drain().as_slice());
            String::from_utf8_lossy(&bytes).contains("details")
        });
        assert_eq!(have_names, [false, true, true]);
    }
}
