//! A quicker way through the JSON that most records are. serde_json judges all the rest.

mod deserializer;
mod scanner;
#[cfg(test)]
mod tests;

pub use scanner::Scanner;
use serde::Deserialize;

use deserializer::Deserializer;

/// What `serde_json::from_str` gives.
#[inline]
pub(crate) fn from_str<'de, T: Deserialize<'de>>(text: &'de str) -> serde_json::Result<T> {
    attempt(text).map_or_else(|| in_full(text), Ok)
}

#[inline]
fn attempt<'de, T: Deserialize<'de>>(text: &'de str) -> Option<T> {
    let mut json = Deserializer::new(text);
    T::deserialize(&mut json).ok().filter(|_| json.has_succeeded())
}

#[cold]
fn in_full<'de, T: Deserialize<'de>>(text: &'de str) -> serde_json::Result<T> {
    serde_json::from_str(text)
}
