//! The join of each row with what a table outside the job holds for its key just then.

use std::rc::Rc;
use std::time::Duration;

use chainring_chain::{Fallible, Host};
use chainring_operators::join::{CachePolicy, LookupCache};

use super::Join;
use crate::data::{Column, Packed, Value};
use crate::operators::Expansion;

/// A table in which rows can be found by key, as one subtask has it open.
pub trait Lookup {
    /// For each of the keys, which differ and hold no `NULL`, the rows that have it.
    fn find(&mut self, keys: &[Packed]) -> Fallible<Vec<Vec<Packed>>>;
}

/// Flink's `lookup.partial-cache`.
#[derive(Clone, Copy, Debug)]
pub struct Cache {
    /// Its capacity is in rows. A miss counts as one.
    pub policy: CachePolicy,
    pub keeps_misses: bool,
}

/// It asks for all keys of a batch at once, and for each only once.
pub struct LookupJoin {
    join: Join,
    table: Box<dyn Lookup>,
    /// How many columns the table has.
    width: usize,
    cache: Option<LookupCache<Packed, Rc<[Packed]>>>,
    keeps_misses: bool,
    host: Rc<dyn Host>,
    /// For each row of the batch.
    found: Vec<Option<Rc<[Packed]>>>,
}

impl LookupJoin {
    pub fn new(
        join: Join,
        table: Box<dyn Lookup>,
        width: usize,
        cache: Option<Cache>,
        host: Rc<dyn Host>,
    ) -> Self {
        let (cache, keeps_misses) =
            (cache.map(|it| LookupCache::new(it.policy)), cache.is_some_and(|it| it.keeps_misses));
        Self { join, table, width, cache, keeps_misses, host, found: Vec::new() }
    }

    fn cached(&mut self, key: &Packed, now: Duration) -> Option<Rc<[Packed]>> {
        self.cache.as_mut()?.get(key, now).cloned()
    }

    fn remember(&mut self, key: Packed, rows: Rc<[Packed]>, now: Duration) {
        if let Some(cache) = self.cache.as_mut().filter(|_| self.keeps_misses || !rows.is_empty()) {
            let weight = rows.len().max(1);
            cache.put(key, rows, weight, now);
        }
    }
}

impl Expansion for LookupJoin {
    fn prepare(&mut self, columns: &[Column], rows: usize) -> Fallible {
        let (keys, now) = (&columns[..self.join.payloads[0].start], self.host.uptime());
        let mut missing = indexmap::IndexSet::<Packed, foldhash::fast::RandomState>::default();
        let (mut waiting, mut bytes) = (Vec::new(), Vec::new());
        self.found = vec![None; rows];
        for row in (0..rows).filter(|row| !keys.iter().any(|key| key.is_null(*row))) {
            bytes.clear();
            keys.iter().for_each(|key| key.pack(row, &mut bytes));
            let key = Packed::from(&bytes[..]);
            match self.cached(&key, now) {
                Some(found) => self.found[row] = Some(found),
                None => waiting.push((row, missing.insert_full(key).0)),
            }
        }
        if !missing.is_empty() {
            let keys = Vec::from_iter(missing);
            let found =
                Vec::from_iter(self.table.find(&keys)?.into_iter().map(Rc::<[Packed]>::from));
            waiting.into_iter().for_each(|(row, key)| self.found[row] = Some(found[key].clone()));
            keys.into_iter().zip(found).for_each(|(key, rows)| self.remember(key, rows, now));
        }
        Ok(())
    }

    fn expand(
        &mut self,
        columns: &[Column],
        row: usize,
        add: &mut dyn FnMut(&[Value<'_>]),
    ) -> Fallible {
        let (candidates, mut has_partner) = (self.found[row].as_deref().unwrap_or_default(), false);
        let mut pair = |right: &Packed| {
            has_partner = true;
            add(&smallvec::SmallVec::<[_; 4]>::from_iter(right.values()));
        };
        if self.join.condition.is_none() {
            candidates.iter().for_each(pair);
        } else {
            let left =
                Packed::of(columns[self.join.payloads[0].clone()].iter().map(|it| it.get(row)));
            let candidates = candidates.iter().map(|right| (right.clone(), ()));
            self.join.partners(0, &left, candidates, |right, ()| pair(&right))?;
        }
        if !has_partner && self.join.kind.tracks(0) {
            add(&vec![Value::Null; self.width]);
        }
        Ok(())
    }
}
