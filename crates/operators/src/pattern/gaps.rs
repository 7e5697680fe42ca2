//! Where a match has passed over events.

use std::cmp::Ordering;
use std::sync::Arc;

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use smallvec::SmallVec;

/// The position and number of an event that comes after a gap.
type Gap = (u32, u64);

/// The gaps of one match, in order. Each event copies a match, so copies share all but the newest.
#[derive(Clone, Debug, Default)]
pub(super) struct Gaps {
    older: Option<Arc<Vec<Gap>>>,
    newer: SmallVec<[Gap; 2]>,
}

impl Gaps {
    fn older(&self) -> &[Gap] {
        self.older.as_deref().map_or(&[], Vec::as_slice)
    }

    fn iter(&self) -> impl Iterator<Item = &Gap> {
        self.older().iter().chain(&self.newer)
    }

    pub fn len(&self) -> usize {
        self.older().len() + self.newer.len()
    }

    pub fn push(&mut self, gap: Gap) {
        self.newer.push(gap);
        // At the square root, copying the newer ones costs as much as moving them here.
        if self.newer.len() > 8 && self.newer.len().pow(2) > self.older().len() {
            Arc::make_mut(self.older.get_or_insert_default())
                .extend(std::mem::take(&mut self.newer));
        }
    }

    /// The last one up to a position.
    pub fn last_by(&self, position: u32) -> Option<Gap> {
        let within =
            |gaps: &[Gap]| gaps[..gaps.partition_point(|it| it.0 <= position)].last().copied();
        within(&self.newer).or_else(|| within(self.older()))
    }
}

impl Ord for Gaps {
    fn cmp(&self, other: &Self) -> Ordering {
        self.iter().cmp(other.iter())
    }
}

impl PartialOrd for Gaps {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Gaps {
    fn eq(&self, other: &Self) -> bool {
        self.iter().eq(other.iter())
    }
}

impl Eq for Gaps {}

impl Serialize for Gaps {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        out.collect_seq(self.iter())
    }
}

impl<'de> Deserialize<'de> for Gaps {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        let mut gaps = Self::default();
        SmallVec::<[Gap; 2]>::deserialize(input)?.into_iter().for_each(|gap| gaps.push(gap));
        Ok(gaps)
    }
}
