//! What flows over each edge, and its hottest keys.

use std::collections::BTreeMap;

use super::span::{Span, ratio};
use crate::Picture;
use crate::picture::HotKey;
use crate::sample::ProducerSample;

const HOT_KEYS: usize = 10;
/// No key with a smaller share is hot, however many keys there are.
const LEAST_SHARE: f64 = 0.01;
/// A key is hot from this many times the share that it would have if all keys were equally frequent.
const HOT: f64 = 2.0;
/// A key that a sketch has no count for has at most this share.
const UNCOUNTED_SHARE: f64 = 0.004;
/// How many standard errors of the sampling a share must be above its limit.
const CERTAINTY: f64 = 3.0;

pub(super) fn measure(picture: &mut Picture, span: &Span) {
    for (index, edge) in picture.edges.iter_mut().enumerate() {
        let producers = span.subtasks(|sample| sample.edges.get(index));
        edge.records = Some(producers.total(|it| it.records));
        edge.records_per_s = Some(producers.rate(|it| it.records));
        edge.backpressured = Some(producers.fraction(|it| it.blocked_nanos));
        edge.exchange_cost = Some(producers.fraction(|it| it.partition_nanos));
        edge.hot_keys = hot_keys(producers.after, picture.tasks[edge.to_task].parallelism);
    }
}

/// The keys that surely stand out from the others, or bring more than one consumer's even part.
fn hot_keys(producers: &[ProducerSample], consumers: usize) -> Vec<HotKey> {
    let Merged { shares, samples } = merge(producers);
    let uncounted = (1.0 - shares.values().sum::<f64>()).max(0.0);
    let fewest_keys = shares.len() as f64 + uncounted / UNCOUNTED_SHARE;
    let limit = (HOT / fewest_keys).min(1.0 / consumers.max(2) as f64).max(LEAST_SHARE);

    let mut keys: Vec<_> = shares
        .into_iter()
        .filter(|(_, share)| share - CERTAINTY * (share / samples).sqrt() >= limit)
        .map(|((key, subtask), share)| HotKey {
            key: Some(key.to_owned()),
            share: share.min(1.0),
            subtask,
        })
        .collect();
    keys.sort_by(|a, b| b.share.total_cmp(&a.share));
    keys.truncate(HOT_KEYS);
    keys
}

/// The sketches of all producers as one.
struct Merged<'a> {
    /// By key and the subtask that owns it.
    shares: BTreeMap<(&'a str, usize), f64>,
    /// How many samples of equal weight would be as accurate.
    samples: f64,
}

/// Weights each producer by its records, as their sampling rates may differ.
fn merge(producers: &[ProducerSample]) -> Merged<'_> {
    let sampled = || producers.iter().filter(|it| it.keys_sampled > 0);
    let records: u64 = sampled().map(|it| it.records).sum();
    let (mut shares, mut variance) = (BTreeMap::new(), 0.0);
    for producer in sampled() {
        let weight = ratio(producer.records as f64, records as f64);
        let samples = producer.keys_sampled as f64;
        variance += weight * weight / samples;
        for hot in &producer.hot_keys {
            *shares.entry((hot.key.as_str(), hot.subtask)).or_default() +=
                weight * hot.count as f64 / samples;
        }
    }
    Merged { shares, samples: ratio(1.0, variance) }
}
