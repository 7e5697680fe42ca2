//! The most frequent keys of an edge, from one sampled record a batch.

use std::collections::HashMap;

/// Enough to make a key's share at most 0.4 points too low.
const COUNTERS: usize = 256;

/// After this many samples all counts are halved, so that the past fades.
const MEMORY: u64 = 8192;

/// A key of a sampled record.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct SampledKey {
    /// As JSON.
    pub key: String,
    /// The subtask that owns it.
    pub subtask: usize,
}

/// A Misra-Gries sketch. Its counts are never too high.
#[derive(Clone, Debug, Default)]
pub struct HotKeys {
    /// Keys, each with a count that is at most `samples / COUNTERS` too low.
    pub counts: HashMap<SampledKey, u64>,
    /// How many samples the counts are out of.
    pub samples: u64,
}

impl HotKeys {
    pub(crate) fn sample(&mut self, key: SampledKey) {
        self.samples += 1;
        if let Some(count) = self.counts.get_mut(&key) {
            *count += 1;
        } else if self.counts.len() < COUNTERS {
            self.counts.insert(key, 1);
        } else {
            self.lower_all(|count| count - 1);
        }
        if self.samples >= MEMORY {
            self.samples /= 2;
            self.lower_all(|count| count / 2);
        }
    }

    fn lower_all(&mut self, lower: fn(u64) -> u64) {
        self.counts.retain(|_, count| {
            *count = lower(*count);
            *count > 0
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn share(sketch: &HotKeys, key: &str) -> f64 {
        let count = sketch.counts.get(&SampledKey { key: key.to_owned(), subtask: 0 });
        count.map_or(0.0, |count| *count as f64 / sketch.samples as f64)
    }

    #[test]
    fn estimates_hot_keys_among_many_within_a_point_and_forgets_them() {
        let (mut sketch, mut random) = (HotKeys::default(), fastrand::Rng::with_seed(1));
        for _ in 0..20_000 {
            let key = match random.u8(..20) {
                0 | 1 => "tenth".to_owned(),
                2 => "twentieth".to_owned(),
                _ => random.u32(..5000).to_string(),
            };
            sketch.sample(SampledKey { key, subtask: 0 });
        }
        let shares = (share(&sketch, "tenth"), share(&sketch, "twentieth"));
        assert!((shares.0 - 0.1).abs() < 0.01 && (shares.1 - 0.05).abs() < 0.01, "{shares:?}");

        (0..20_000).for_each(|n| sketch.sample(SampledKey { key: n.to_string(), subtask: 0 }));
        assert!(share(&sketch, "tenth") < 0.01);
    }
}
