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
#[error(
    "its state cannot be stored: {fault} (in `{state}`). State must read back as it is written, so \
     keep it in a type without one-way serde attributes or ambiguous untagged variants"
)]
pub struct Unfit {
    state: String,
    fault: String,
}

impl Unfit {
    #[cold]
    pub(crate) fn new<T>(fault: impl Display) -> Self {
        Self { state: short_name(type_name::<T>()), fault: fault.to_string() }
    }
}

/// Whether `T` is made of the standard library's types and the engine's alone. Those come back as
/// they are, and reading ten million of them back would hold a stop up for seconds.
pub(super) fn needs_no_check<T>() -> bool {
    const CRATES: [&str; 5] = ["core", "alloc", "std", "chainring_chain", "chainring_operators"];
    let paths = type_name::<T>().split(|it: char| !(it.is_alphanumeric() || "_:".contains(it)));
    paths.filter_map(|path| path.split_once("::")).all(|(root, _)| CRATES.contains(&root))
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
    fn any_type_from_another_crate_is_checked() {
        assert!(needs_no_check::<(u64, BTreeMap<String, ListState<[f64; 2]>>)>());
        assert!(!needs_no_check::<(u64, BTreeMap<String, ListState<[serde_json::Value; 2]>>)>());
    }
}
