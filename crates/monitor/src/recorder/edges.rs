//! What flows over each edge, and its hottest keys.

use std::collections::BTreeMap;

use super::span::{Span, ratio};
use crate::Picture;
use crate::picture::HotKey;
use crate::sample::ProducerSample;

const HOT_KEYS: usize = 10;

pub(super) fn measure(picture: &mut Picture, span: &Span) {
    for (index, edge) in picture.edges.iter_mut().enumerate() {
        let producers = span.subtasks(|sample| sample.edges.get(index));
        edge.records = Some(producers.total(|it| it.records));
        edge.records_per_s = Some(producers.rate(|it| it.records));
        edge.backpressured = Some(producers.fraction(|it| it.blocked_nanos));
        edge.exchange_cost = Some(producers.fraction(|it| it.partition_nanos));
        edge.hot_keys = hot_keys(producers.after);
    }
}

/// Merges the producers' sketches, weighted by their records, as their sampling rates may differ.
fn hot_keys(producers: &[ProducerSample]) -> Vec<HotKey> {
    let records: u64 = producers.iter().filter(|it| it.keys_sampled > 0).map(|it| it.records).sum();
    let mut shares = BTreeMap::<_, f64>::new();
    for producer in producers {
        let weight = ratio(producer.records as f64, records as f64);
        for hot in &producer.hot_keys {
            *shares.entry((&hot.key, hot.subtask)).or_default() +=
                weight * ratio(hot.count as f64, producer.keys_sampled as f64);
        }
    }
    let mut keys: Vec<_> = shares
        .into_iter()
        .map(|((key, subtask), share)| HotKey {
            key: Some(key.clone()),
            share: share.min(1.0),
            subtask,
        })
        .collect();
    keys.sort_by(|a, b| b.share.total_cmp(&a.share));
    keys.truncate(HOT_KEYS);
    keys
}
