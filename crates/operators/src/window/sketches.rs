//! Aggregates that estimate in bounded memory, from Apache DataSketches.
//!
//! Both sketches give the same result for the same records, however those were ordered, merged or
//! stored. So they keep the promise that results do not depend on where state lies.

use chainring_chain::{Permanent, raise};
use chainring_codec::KeyHasher;
use datasketches::hll::{HllSketch, HllType, HllUnion};
use datasketches::uddsketch::UddSketch;
use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_bytes::ByteBuf;

use super::Aggregate;

/// 4096 registers, for a standard error of 1.6%.
const REGISTER_BITS: u8 = 12;

/// With so many buckets, the error grows only for values that differ by a factor of over 10^17.
const QUANTILE_SKETCH: (u32, f64) = (2048, 0.01);

/// About how many different values a function gives for the records.
///
/// It is a HyperLogLog sketch of at most 4 KiB. The standard error is 1.6%, and there is next to none
/// below 300 values. A value is what a key can be: no float, and no map.
#[derive(Clone, Copy, Debug)]
pub struct ApproxDistinct<F>(pub F);

/// What [`ApproxDistinct`] keeps.
#[derive(Clone, Debug)]
pub struct DistinctSketch(HllUnion);

impl DistinctSketch {
    fn new() -> Self {
        Self(HllUnion::new(REGISTER_BITS).expect("the size is allowed"))
    }
}

impl<T, V: Serialize, F: Fn(&T) -> V + Send + Sync + 'static> Aggregate<T> for ApproxDistinct<F> {
    type Acc = DistinctSketch;
    type Out = u64;

    fn create(&self) -> DistinctSketch {
        DistinctSketch::new()
    }

    fn add(&self, sketch: &mut DistinctSketch, record: &T) {
        // `Hash` may differ between releases of Rust, and a restored sketch would then count twice.
        let hash = KeyHasher::default().hash(&self.0(record));
        sketch.0.update_value(hash.unwrap_or_else(|error| raise(Permanent::new(error))).to_le());
    }

    fn merge(&self, sketch: &mut DistinctSketch, other: &DistinctSketch) {
        sketch.0.update(&other.0.to_sketch(HllType::Hll8));
    }

    fn result(&self, sketch: &DistinctSketch) -> u64 {
        // The other estimator depends on the order of values.
        sketch.0.composite_estimate().round() as u64
    }
}

impl Serialize for DistinctSketch {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        out.serialize_bytes(&self.0.serialize(HllType::Hll8))
    }
}

impl<'de> Deserialize<'de> for DistinctSketch {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        let stored =
            HllSketch::deserialize(&ByteBuf::deserialize(input)?).map_err(Error::custom)?;
        let mut sketch = Self::new();
        sketch.0.update(&stored);
        Ok(sketch)
    }
}

/// The distribution of the numbers that a function gives for the records, as [`Quantiles`].
///
/// NaN and infinities are left out.
#[derive(Clone, Copy, Debug)]
pub struct ApproxQuantiles<F>(pub F);

/// A distribution of numbers, in a UDDSketch of at most 2048 buckets.
#[derive(Clone, Debug)]
pub struct Quantiles(UddSketch);

impl Quantiles {
    /// The number that this share of all are below, to within 1% of its value: 0.5 is the median, and
    /// 0 and 1 are the exact extremes. It is NaN if there are no numbers.
    ///
    /// # Panics
    ///
    /// If `share` is not from 0 to 1.
    pub fn quantile(&self, share: f64) -> f64 {
        let value = self.0.quantile(share);
        value
            .unwrap_or_else(|_| panic!("a quantile is from 0 to 1, and not {share}"))
            .unwrap_or(f64::NAN)
    }

    /// How many numbers there are.
    pub fn count(&self) -> u64 {
        self.0.total_weight()
    }
}

impl<T, F: Fn(&T) -> f64 + Send + Sync + 'static> Aggregate<T> for ApproxQuantiles<F> {
    type Acc = Quantiles;
    type Out = Quantiles;

    fn create(&self) -> Quantiles {
        let (buckets, error) = QUANTILE_SKETCH;
        Quantiles(UddSketch::new(buckets, error).expect("the size is allowed"))
    }

    fn add(&self, sketch: &mut Quantiles, record: &T) {
        sketch.0.update(self.0(record));
    }

    fn merge(&self, sketch: &mut Quantiles, other: &Quantiles) {
        sketch.0.merge(&other.0).unwrap_or_else(|error| raise(Permanent::new(error)));
    }

    fn result(&self, sketch: &Quantiles) -> Quantiles {
        sketch.clone()
    }
}

impl Serialize for Quantiles {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        out.serialize_bytes(&self.0.serialize())
    }
}

impl<'de> Deserialize<'de> for Quantiles {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        UddSketch::deserialize(&ByteBuf::deserialize(input)?).map(Self).map_err(Error::custom)
    }
}
