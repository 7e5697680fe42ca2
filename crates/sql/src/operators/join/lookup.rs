//! The join of each row with what a table outside the job holds for its key just then.

use std::rc::Rc;
use std::time::Duration;

use arrow::array::ArrayRef;
use arrow::datatypes::DataType;
use chainring_chain::{Fallible, Host};
use chainring_operators::join::{CachePolicy, LookupCache};

use super::Join;
use crate::data::{Column, Packed, PackedRows, RowGroups};
use crate::operators::{Added, Expansion};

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
    cache: Option<LookupCache<Packed, Rc<[Packed]>>>,
    keeps_misses: bool,
    host: Rc<dyn Host>,
    /// For each row of the batch, which of its keys it has.
    keys: Vec<u32>,
    /// For each of those, its rows, and the place of the first among all that were found.
    found: Vec<(Rc<[Packed]>, u32)>,
}

impl LookupJoin {
    pub fn new(
        join: Join,
        table: Box<dyn Lookup>,
        cache: Option<Cache>,
        host: Rc<dyn Host>,
    ) -> Self {
        let (cache, keeps_misses) =
            (cache.map(|it| LookupCache::new(it.policy)), cache.is_some_and(|it| it.keeps_misses));
        Self { join, table, cache, keeps_misses, host, keys: Vec::new(), found: Vec::new() }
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

/// The place of the row of `NULL`s among those that were found.
const PADDING: u32 = 0;

impl Expansion for LookupJoin {
    fn prepare(
        &mut self,
        columns: &[Column],
        rows: usize,
        types: &[DataType],
    ) -> Fallible<Option<Vec<ArrayRef>>> {
        let (columns, now) = (&columns[..self.join.payloads[0].start], self.host.uptime());
        let grouped = RowGroups::of(columns, rows);
        let (mut missing, mut places, none) = (Vec::new(), Vec::new(), Rc::<[Packed]>::default());
        self.found = vec![(none, PADDING); grouped.firsts.len()];
        for (place, key) in grouped.packed(columns).iter().map(Packed::from).enumerate() {
            if columns.iter().any(|column| column.is_null(grouped.firsts[place] as usize)) {
                continue;
            } else if let Some(rows) = self.cached(&key, now) {
                self.found[place].0 = rows;
            } else {
                missing.push(key);
                places.push(place);
            }
        }
        if !missing.is_empty() {
            let found = self.table.find(&missing)?.into_iter().map(Rc::<[Packed]>::from);
            for ((key, place), rows) in missing.into_iter().zip(places).zip(found) {
                self.found[place].0 = rows.clone();
                self.remember(key, rows, now);
            }
        }
        let mut table = PackedRows::from_iter([&[][..]]);
        for (rows, first) in &mut self.found {
            *first = table.len() as u32;
            rows.iter().for_each(|row| table.push(row));
        }
        self.keys = grouped.groups;
        Ok(Some(table.columns(types)))
    }

    #[inline]
    fn expand(&mut self, columns: &[Column], row: usize, added: &mut Added) -> Fallible {
        let ((candidates, first), mut has_partner) = (&self.found[self.keys[row] as usize], false);
        let mut pair = |place| {
            has_partner = true;
            added.pick(place);
        };
        if self.join.condition.is_none() {
            (*first..*first + candidates.len() as u32).for_each(pair);
        } else {
            let left =
                Packed::of(columns[self.join.payloads[0].clone()].iter().map(|it| it.get(row)));
            let candidates = candidates.iter().cloned().zip(*first..);
            self.join.partners(0, &left, candidates, |_, place| pair(place))?;
        }
        if !has_partner && self.join.kind.tracks(0) {
            added.pick(PADDING);
        }
        Ok(())
    }
}
