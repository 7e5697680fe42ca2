//! Encodes users' values for a snapshot, and refuses those that would not come back as they are.

use std::any::type_name;
use std::fmt::Display;

use chainring_codec::{self as codec, OwnedVariant, RoundTrips, Variant};

use crate::Data;
use crate::data::short_name;
use crate::error::catch_panic;

/// How much of an operator's state each snapshot checks in full. The rest is checked for each new
/// shape of value, and by samples.
pub const CHECKED_BYTES: usize = 64 << 10;

/// State that would not come back from a snapshot as it is. The operator still has it.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub struct Unfit(String);

impl Unfit {
    #[cold]
    pub(crate) fn new<T>(fault: impl Display) -> Self {
        Self(format!(
            "its state cannot be stored: {fault} (in `{}`). State must read back as it is written, \
             so keep it in a type without one-way serde attributes or ambiguous untagged variants",
            short_name(type_name::<T>())
        ))
    }

    /// For state that a snapshot takes, and that must not be spilled.
    #[cold]
    pub(crate) fn because(why: String) -> Self {
        Self(why)
    }
}

/// Whether `T` is made of primitives, plain collections and the engine's own types alone. Those come
/// back as they are, and reading ten million of them back would hold a stop up for seconds.
pub(super) fn needs_no_check<T>() -> bool {
    // Not all of the standard library's types do: a `Weak` comes back empty.
    const PLAIN: [&str; 10] = [
        "String", "Option", "Box", "Arc", "Vec", "VecDeque", "BTreeMap", "BTreeSet", "HashMap",
        "HashSet",
    ];
    let paths = type_name::<T>().split(|it: char| !(it.is_alphanumeric() || "_:".contains(it)));
    paths.filter_map(|path| path.split_once("::")).all(|(root, rest)| match root {
        "chainring_chain" | "chainring_operators" => true,
        "core" | "alloc" | "std" => rest.rsplit("::").next().is_some_and(|it| PLAIN.contains(&it)),
        _ => false,
    })
}

/// A value's bytes, or why it has none.
pub type Encoded = Result<Vec<u8>, Unfit>;

/// Encodes a value that is stored by itself.
pub fn encode_checked<T: Data>(value: &T, checks: &mut RoundTrips) -> Encoded {
    let encoded = catch_panic(|| {
        let bytes = codec::to_vec(value)?;
        checks.check::<OwnedVariant<T>>(&Variant(value), &bytes)?;
        Ok::<_, codec::Error>(bytes)
    });
    encoded.map_err(Unfit::new::<T>)?.map_err(Unfit::new::<T>)
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;
    use crate::state::ListState;

    #[test]
    fn any_type_that_is_not_known_to_be_plain_is_checked() {
        assert!(!needs_no_check::<(u64, std::sync::Weak<String>)>());
        assert!(needs_no_check::<(u64, BTreeMap<String, ListState<[f64; 2]>>)>());
        assert!(!needs_no_check::<(u64, BTreeMap<String, ListState<[serde_json::Value; 2]>>)>());
    }
}
