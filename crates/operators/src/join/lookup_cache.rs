//! The latest answers of a table outside the job.

use std::hash::Hash;
use std::time::Duration;

use lru::LruCache;

/// How much a cache holds, and for how long.
#[derive(Clone, Copy, Debug)]
pub struct CachePolicy {
    /// The most that its entries may weigh together.
    pub capacity: usize,
    /// How long an entry lasts.
    pub after_write: Option<Duration>,
    /// How long one lasts that is not used.
    pub after_access: Option<Duration>,
}

struct Cached<V> {
    value: V,
    weight: usize,
    written: Duration,
    accessed: Duration,
}

/// Drops the least recently used entries when it is full. Times are those of any one clock.
pub struct LookupCache<K, V> {
    policy: CachePolicy,
    entries: LruCache<K, Cached<V>, foldhash::fast::RandomState>,
    weight: usize,
}

impl<K: Hash + Eq, V> LookupCache<K, V> {
    /// An empty one.
    pub fn new(policy: CachePolicy) -> Self {
        Self { policy, entries: LruCache::unbounded_with_hasher(Default::default()), weight: 0 }
    }

    /// The value for `key`, unless that is too old.
    pub fn get(&mut self, key: &K, now: Duration) -> Option<&V> {
        let entry = self.entries.get_mut(key)?;
        let is_young =
            |since: Duration, life: Option<Duration>| life.is_none_or(|life| now - since < life);
        let is_fresh = is_young(entry.written, self.policy.after_write)
            && is_young(entry.accessed, self.policy.after_access);
        is_fresh.then(|| {
            entry.accessed = now;
            &entry.value
        })
    }

    /// Sets the value for `key`.
    pub fn put(&mut self, key: K, value: V, weight: usize, now: Duration) {
        let entry = Cached { value, weight, written: now, accessed: now };
        self.weight += weight;
        self.weight -= self.entries.put(key, entry).map_or(0, |old| old.weight);
        while self.weight > self.policy.capacity {
            self.weight -= self.entries.pop_lru().map_or(0, |(_, old)| old.weight);
        }
    }
}
