//! Hashes an upsert's key, such that values which the server may consider equal hash alike.

use std::hash::{DefaultHasher, Hash, Hasher};

use serde::Serialize;
use serde_json::Value;

use super::cell::EncodeError;
use super::record::{TakeField, take_apart};

/// Adds one field of a key to a hash. The column's type may not be known. So numbers count by
/// their value, and of other text only letters and digits, without case, as for a `uuid` or `citext`.
pub(super) fn add_field(hash: u64, name: &str, text: &str) -> u64 {
    let mut hasher = DefaultHasher::new();
    name.hash(&mut hasher);
    if let Ok(number) = text.trim().parse::<f64>() {
        // The sum turns a negative zero into zero.
        (number + 0.0).to_bits().hash(&mut hasher);
    } else {
        let letters = text.chars().filter(|it| it.is_alphanumeric()).flat_map(char::to_lowercase);
        letters.for_each(|letter| letter.hash(&mut hasher));
    }
    // The fields of a map come in any order.
    hash.wrapping_add(hasher.finish())
}

pub(super) fn hash_of(record: &impl Serialize, key: &[String]) -> u64 {
    let mut hash = 0;
    let take = |at: usize, text: String| hash = add_field(hash, &key[at], &text);
    // The writer meets the same error, and reports it.
    take_apart(record, &mut KeyFields { key, take }).map_or(0, |()| hash)
}

/// The record's value for each column of the key. Empty if it cannot be taken apart.
pub(super) fn texts_of(record: &impl Serialize, key: &[String]) -> Vec<String> {
    let mut texts = vec![String::new(); key.len()];
    let take = |at: usize, text| texts[at] = text;
    take_apart(record, &mut KeyFields { key, take }).map_or_else(|_| Vec::new(), |()| texts)
}

struct KeyFields<'a, F> {
    key: &'a [String],
    /// It gets a column's place in the key, and its value.
    take: F,
}

impl<F: FnMut(usize, String)> TakeField for KeyFields<'_, F> {
    fn field(&mut self, name: &str, value: &(impl Serialize + ?Sized)) -> Result<(), EncodeError> {
        if let Some(at) = self.key.iter().position(|column| column == name) {
            let text = match serde_json::to_value(value)? {
                Value::String(text) => text,
                other => other.to_string(),
            };
            (self.take)(at, text);
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn keys_that_the_server_may_find_equal_have_one_hash_and_other_fields_do_not_count() {
        let hash =
            |id: Value, other: u8| hash_of(&json!({"id": id, "other": other}), &["id".into()]);
        assert_eq!(hash(json!(1), 1), hash(json!("1.00"), 2));
        assert_eq!(hash(json!("A0EE-BC99 "), 1), hash(json!("{a0eebc99}"), 1));
        assert_ne!(hash(json!("a"), 1), hash(json!("b"), 1));
    }
}
