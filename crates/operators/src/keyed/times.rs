//! One key's pending timers on one clock.

use chainring_chain::state::paged::{FirstKey, Paged};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

type Many = Paged<i64, FirstKey<i64>>;

/// A set of times that allocates nothing for the first, as most keys have no second. It is stored as
/// a rising sequence.
#[derive(Clone, Default)]
pub(crate) enum Times {
    #[default]
    None,
    One(i64),
    /// At least one.
    Many(Box<Many>),
}

impl Times {
    #[inline]
    pub fn earliest(&self) -> Option<i64> {
        match self {
            Self::None => None,
            Self::One(time) => Some(*time),
            Self::Many(times) => times.first_key().copied(),
        }
    }

    pub fn len(&self) -> usize {
        match self {
            Self::None => 0,
            Self::One(_) => 1,
            Self::Many(times) => times.len(),
        }
    }

    pub fn insert(&mut self, time: i64) {
        match self {
            Self::None => *self = Self::One(time),
            Self::One(only) if *only == time => {}
            Self::One(only) => {
                let mut times = Many::default();
                [time.min(*only), time.max(*only)].into_iter().for_each(|time| times.push(time));
                *self = Self::Many(Box::new(times));
            }
            Self::Many(times) => {
                let part = times.last_part_where(|first| *first <= time);
                if let Err(at) = times.part(part).binary_search(&time) {
                    times.change(part, |times| times.insert(at, time));
                }
            }
        }
    }

    pub fn remove(&mut self, time: i64) {
        match self {
            Self::Many(times) if times.len() > 1 => {
                let part = times.last_part_where(|first| *first <= time);
                if let Ok(at) = times.part(part).binary_search(&time) {
                    times.change(part, |times| times.remove(at));
                }
            }
            _ if self.earliest() == Some(time) => *self = Self::None,
            _ => {}
        }
    }
}

impl Serialize for Times {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Many(times) => times.serialize(out),
            _ => out.collect_seq(self.earliest()),
        }
    }
}

impl<'de> Deserialize<'de> for Times {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        let times = Many::deserialize(input)?;
        Ok(match times.first_key() {
            None => Self::None,
            Some(only) if times.len() == 1 => Self::One(*only),
            Some(_) => Self::Many(Box::new(times)),
        })
    }
}
