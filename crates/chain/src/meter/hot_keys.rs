//! The most frequent keys of an edge, from one sampled record a batch.

const COUNTERS: usize = 32;

/// After this many samples all counts are halved, so that the past fades.
const MEMORY: u64 = 8192;

/// A key of a sampled record.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SampledKey {
    /// As JSON.
    pub key: String,
    /// The subtask that owns it.
    pub subtask: usize,
}

/// A Misra-Gries sketch. Its counts are never too high, so an even load shows no hot key.
#[derive(Clone, Debug, Default)]
pub struct HotKeys {
    /// Keys, each with a count that is at most `samples / 32` too low.
    pub counts: Vec<(SampledKey, u64)>,
    /// How many samples the counts are out of.
    pub samples: u64,
}

impl HotKeys {
    pub(crate) fn sample(&mut self, key: SampledKey) {
        self.samples += 1;
        if let Some((_, count)) = self.counts.iter_mut().find(|(known, _)| *known == key) {
            *count += 1;
        } else if self.counts.len() < COUNTERS {
            self.counts.push((key, 1));
        } else {
            self.lower_all(|count| count - 1);
        }
        if self.samples >= MEMORY {
            self.samples /= 2;
            self.lower_all(|count| count / 2);
        }
    }

    fn lower_all(&mut self, lower: fn(u64) -> u64) {
        self.counts.retain_mut(|(_, count)| {
            *count = lower(*count);
            *count > 0
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn finds_a_hot_key_among_many_and_forgets_it() {
        let share = |sketch: &HotKeys| {
            let hot = sketch.counts.iter().find(|(sampled, _)| sampled.key == "hot");
            hot.map_or(0.0, |(_, count)| *count as f64 / sketch.samples as f64)
        };
        let mut sketch = HotKeys::default();
        for n in 0..20_000 {
            let key = if n % 10 < 3 { "hot".to_owned() } else { n.to_string() };
            sketch.sample(SampledKey { key, subtask: 0 });
        }
        assert!((0.26..=0.31).contains(&share(&sketch)), "{}", share(&sketch));
        (0..20_000).for_each(|n| sketch.sample(SampledKey { key: n.to_string(), subtask: 0 }));
        assert!(share(&sketch) < 0.01);
    }
}
