//! Finds operators that are known only by their position and have swapped places.
//!
//! Any mark may change by itself, as when a type is renamed. Only one that turns up on another
//! operator tells of a swap.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

type Hashes = BTreeMap<String, String>;

/// Hashes of things about an operator, such as its types, each under a name.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Marks {
    /// One of these tells of a swap if it leaves one operator and arrives at another.
    firm: Hashes,
    /// Ordinary edits shift these along, as with line numbers, so only a full trade counts.
    loose: Hashes,
}

impl Marks {
    /// From the name and the text of each mark.
    pub fn new(firm: &[(&str, String)], loose: &[(&str, String)]) -> Self {
        let hash = |(name, text): &(&str, String)| {
            ((*name).to_owned(), format!("{:016x}", xxh3_64(text.as_bytes())))
        };
        Self { firm: firm.iter().map(hash).collect(), loose: loose.iter().map(hash).collect() }
    }

    /// Whether operators have swapped, given the old and the new marks at each position.
    pub fn show_a_swap(pairs: &[(&Self, &Self)]) -> bool {
        changes(pairs, |marks| &marks.firm).any(|it| it.iter().any(|(_, new)| was_left(&it, new)))
            || changes(pairs, |marks| &marks.loose).any(has_cycle)
    }

    /// Whether both have the same firm mark of this name.
    pub(crate) fn agree(&self, other: &Self, name: &str) -> bool {
        self.firm.get(name) == other.firm.get(name)
    }

    pub(crate) fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}

/// An old and a new value that differ.
type Change<'a> = (&'a String, &'a String);

/// The changes of each mark.
fn changes<'a>(
    pairs: &[(&'a Marks, &'a Marks)],
    of: fn(&Marks) -> &Hashes,
) -> impl Iterator<Item = Vec<Change<'a>>> {
    let names: BTreeSet<_> = pairs.iter().flat_map(|(old, _)| of(old).keys()).collect();
    names.into_iter().map(move |name| {
        let both = pairs.iter().filter_map(|(old, new)| of(old).get(name).zip(of(new).get(name)));
        both.filter(|(old, new)| old != new).collect()
    })
}

fn was_left(changes: &[Change<'_>], value: &String) -> bool {
    changes.iter().any(|(old, _)| *old == value)
}

/// Whether some of these old and new values have been traded among themselves.
pub(crate) fn has_cycle(mut changes: Vec<Change<'_>>) -> bool {
    changes.retain(|(old, new)| old != new);
    while let Some(end) = changes.iter().position(|(_, new)| !was_left(&changes, new)) {
        changes.swap_remove(end);
    }
    !changes.is_empty()
}
