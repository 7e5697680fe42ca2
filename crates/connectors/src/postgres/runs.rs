//! Groups rows into *runs* that have the same columns, as one `COPY` requires.
//!
//! Runs are written in order. A row joins the first run with its columns that does not precede an
//! earlier row with its key. So records with alternating fields make few runs, and the last row for
//! a key still wins.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Run {
    pub columns: Vec<String>,
    #[serde(with = "serde_bytes")]
    pub rows: Vec<u8>,
    /// Whether its rows are the keys of rows to remove.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub deletes: bool,
}

/// It ends the shape of a delete, which so differs from that of a row with only a key.
pub(super) const DELETE: usize = usize::MAX;

#[derive(Default)]
pub(super) struct Runs {
    runs: Vec<Run>,
    /// The runs of each shape, which is a list of places in the table.
    by_shape: HashMap<Vec<usize>, Vec<usize>>,
    /// The shape of the first run, for as long as there is no other.
    only_shape: Option<Vec<usize>>,
    /// The last run that has each key. Keys that are only in the first are left out.
    by_key: HashMap<u64, usize>,
    /// No new row goes before this run, as it may need a unique value that a delete sets free.
    last_delete: usize,
}

impl Runs {
    /// Where a row goes. `key` hashes its key, if it has one, and `columns` names its shape.
    #[inline]
    pub fn rows_for(
        &mut self,
        shape: &[usize],
        key: impl FnOnce() -> Option<u64>,
        columns: impl FnOnce() -> Vec<String>,
    ) -> &mut Vec<u8> {
        if self.only_shape.as_deref() == Some(shape) {
            return &mut self.runs[0].rows;
        }
        let last_of_key = key().map(|key| self.by_key.entry(key).or_insert(0));
        let deletes = shape.last() == Some(&DELETE);
        let floor = if deletes { 0 } else { self.last_delete };
        let earliest = last_of_key.as_deref().copied().unwrap_or(0).max(floor);
        let alike = self.by_shape.entry(shape.to_vec()).or_default();
        let place = alike.partition_point(|run| *run < earliest);
        if place == alike.len() {
            self.only_shape = self.runs.is_empty().then(|| shape.to_vec());
            alike.push(self.runs.len());
            self.runs.push(Run { columns: columns(), rows: Vec::new(), deletes });
        }
        if deletes {
            self.last_delete = self.last_delete.max(alike[place]);
        }
        if let Some(last) = last_of_key {
            *last = alike[place];
        }
        &mut self.runs[alike[place]].rows
    }

    /// The same runs, closed to further rows because the table's columns have moved.
    pub fn closed(self) -> Self {
        Self { runs: self.runs, ..Self::default() }
    }

    pub fn into_vec(self) -> Vec<Run> {
        self.runs
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rows_that_take_turns_in_their_shapes_make_few_runs_and_keep_the_order_of_each_key() {
        let (mut runs, mut random) = (Runs::default(), fastrand::Rng::with_seed(1));
        for round in 0..4 {
            for key in 0..250 {
                let shape = [random.usize(..3)];
                runs.rows_for(&shape, || Some(key.into()), Vec::new).extend([key, round]);
            }
        }
        let runs = runs.into_vec();
        assert!(runs.len() <= 12, "{}", runs.len());
        let mut rows = Vec::from_iter(runs.iter().flat_map(|run| run.rows.chunks(2)));
        rows.sort_by_key(|row| row[0]);
        assert!(rows.iter().map(|row| row[1]).eq((0..4).cycle().take(1000)));
    }
}
