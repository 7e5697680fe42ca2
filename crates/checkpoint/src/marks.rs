//! Detects that unnamed operators, whose ids are only their positions, have swapped places.
//!
//! A *mark* is a hash of one property of an operator, such as its types. A mark that merely changes
//! proves nothing, since a type may have been renamed. It shows a swap only if its old value turns
//! up on another operator.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

type Hashes = BTreeMap<String, String>;

/// Hashes of things about an operator, such as its types, each under a name.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Marks {
    /// These show a swap as soon as one value moves from one operator to another.
    firm: Hashes,
    /// Ordinary edits shift these from one operator to the next, as with line numbers. So they show
    /// a swap only if the values move in a full cycle.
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

/// For each name of a mark, the values that have changed.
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

/// Whether some values have moved in a cycle, as when two operators exchange theirs.
pub(crate) fn has_cycle(mut changes: Vec<Change<'_>>) -> bool {
    changes.retain(|(old, new)| old != new);
    while let Some(end) = changes.iter().position(|(_, new)| !was_left(&changes, new)) {
        changes.swap_remove(end);
    }
    !changes.is_empty()
}
