//! A quicker way through the JSON that most records are. serde_json judges all the rest.

mod deserializer;
mod scanner;
#[cfg(test)]
mod tests;

pub use scanner::Scanner;
use serde::Deserialize;

use deserializer::Deserializer;

/// What `serde_json::from_str` gives.
#[inline(always)]
pub(crate) fn from_str<'de, T: Deserialize<'de>>(text: &'de str) -> serde_json::Result<T> {
    let mut record = attempt(text);
    if record.is_err() {
        record = in_full(text);
    }
    record
}

/// Its error says nothing. The result is changed in place, as each move of a record that has just
/// been put together stalls the processor.
#[inline(always)]
fn attempt<'de, T: Deserialize<'de>>(text: &'de str) -> serde_json::Result<T> {
    let mut json = Deserializer::new(text);
    let mut record = T::deserialize(&mut json);
    if !json.has_succeeded() {
        record = Err(json.give_up());
    }
    record
}

#[cold]
fn in_full<'de, T: Deserialize<'de>>(text: &'de str) -> serde_json::Result<T> {
    serde_json::from_str(text)
}
