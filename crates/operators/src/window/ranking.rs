//! The records with the best scores.

use std::cmp::Ordering;

use chainring_chain::Data;

use super::Accumulate;

/// Keeps the `count` records with the greatest scores, the best first.
///
/// Of equals the earlier wins, and any number beats a NaN.
pub struct Ranking<F> {
    /// At least 1.
    pub count: usize,
    /// Gives a record's score.
    pub score: F,
}

/// Whether `score` compares to `other` as `better`. Any number beats a NaN.
#[inline]
pub fn beats<V: PartialOrd>(score: &V, other: &V, better: Ordering) -> bool {
    let is_nan = |value: &V| value.partial_cmp(value).is_none();
    score.partial_cmp(other) == Some(better) || is_nan(other) && !is_nan(score)
}

impl<T: Data, V: PartialOrd, F: Fn(&T) -> V + Send + Sync + 'static> Accumulate<T> for Ranking<F> {
    type Acc = Vec<T>;
    type Out = Vec<T>;

    fn create(&self) -> Vec<T> {
        Vec::new()
    }

    #[inline]
    fn add(&self, best: &mut Vec<T>, record: T) {
        let score = (self.score)(&record);
        let holds_its_place = |other: &T| !beats(&score, &(self.score)(other), Ordering::Greater);
        if !best.get(self.count - 1).is_some_and(holds_its_place) {
            best.truncate(self.count - 1);
            best.insert(best.partition_point(holds_its_place), record);
        }
    }

    fn merge(&self, best: &mut Vec<T>, later: Vec<T>) {
        later.into_iter().for_each(|record| self.add(best, record));
    }

    fn result(&self, best: &Vec<T>) -> Vec<T> {
        best[..best.len().min(self.count)].to_vec()
    }
}
