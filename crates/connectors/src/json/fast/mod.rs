//! A quicker way through the JSON that most records are. serde_json judges all the rest.

mod deserializer;
mod scanner;
#[cfg(test)]
mod tests;

pub use scanner::Scanner;
use serde::Deserialize;

use deserializer::Deserializer;

/// What `serde_json::from_str` would give, or else the verdict of `in_full`.
#[inline(always)]
pub(crate) fn read_or_else<'de, T: Deserialize<'de>, E>(
    text: &'de str,
    in_full: impl FnOnce(&'de str) -> Result<T, E>,
) -> Result<T, E> {
    let mut json = Deserializer::new(text);
    match T::deserialize(&mut json) {
        Ok(record) if json.has_succeeded() => Ok(record),
        _ => in_full(text),
    }
}
