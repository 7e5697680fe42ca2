//! What records, keys, times and users' errors are.

use std::fmt;
use std::hash::Hash;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

/// A record or a piece of state. Implemented for every type that qualifies.
///
/// The bounds let any edge be cut, sampled or sent over a network without a change to the job.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be a record or state",
    note = "add `#[derive(Clone, Serialize, Deserialize)]`, with the feature `derive` of `serde`",
    note = "it must own its data and be `Send + Sync`: `String` and `Arc`, not `&str` and `Rc`"
)]
pub trait Data: Clone + Send + Sync + Serialize + DeserializeOwned + 'static {}

// One error with the notes above, in place of one for each missing derive.
#[diagnostic::do_not_recommend]
impl<T: Clone + Send + Sync + Serialize + DeserializeOwned + 'static> Data for T {}

/// What a stream can be keyed by. Implemented for every type that qualifies.
///
/// Floats and maps are not keys, since equal ones can be written differently.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be a key",
    note = "add `#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]`; floats are not keys",
    note = "for a key that is borrowed from the record, use `key_by_ref`"
)]
pub trait Key: Data + Hash + Eq {}

#[diagnostic::do_not_recommend]
impl<K: Data + Hash + Eq> Key for K {}

/// Any error from a function, source or sink. `?` converts to it, and so does `"text".into()`.
pub type BoxError = Box<dyn std::error::Error + Send + Sync>;

/// The result of a function, source or sink.
pub type Fallible<T = ()> = Result<T, BoxError>;

/// The event time of a record that has none, and the watermark before the first.
pub const NO_TIME: i64 = i64::MIN;

/// The last watermark: no more records will come.
pub const END_OF_TIME: i64 = i64::MAX;

/// A record that a source could not read, or that a fallible function refused.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Rejected {
    /// What is wrong with it.
    pub reason: String,
    /// The record: its text in the input, or its JSON if it had been read already.
    pub record: String,
    /// Where a source found it, such as `trips.csv:17`.
    pub origin: Option<String>,
}

impl Rejected {
    /// Rejects `record` for `reason`.
    pub fn new(reason: impl Into<String>, record: impl Into<String>) -> Self {
        Self { reason: reason.into(), record: record.into(), origin: None }
    }

    /// Says where the record was found.
    #[must_use]
    pub fn at(mut self, origin: impl Into<String>) -> Self {
        self.origin = Some(origin.into());
        self
    }
}

impl fmt::Display for Rejected {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.origin {
            Some(origin) => write!(f, "{origin}: {}", self.reason),
            None => f.write_str(&self.reason),
        }
    }
}

impl std::error::Error for Rejected {}

/// A value as JSON, for people to look at. What JSON cannot hold gives a string that says so.
pub fn render<T: Serialize + ?Sized>(value: &T) -> String {
    serde_json::to_string(value).unwrap_or_else(|error| {
        serde_json::Value::String(format!("<not JSON: {error}>")).to_string()
    })
}

/// A record of one of two connected streams.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Either<A, B> {
    /// From the stream that `connect` was called on.
    Left(A),
    /// From the other.
    Right(B),
}

/// A length of time in milliseconds, the unit of event time. Too long a one saturates.
pub fn millis_of(duration: std::time::Duration) -> i64 {
    i64::try_from(duration.as_millis()).unwrap_or(i64::MAX)
}

/// A type's name without module paths.
pub(crate) fn short_name(name: &str) -> String {
    let words = name.split_inclusive(|it: char| !(it.is_alphanumeric() || it == '_' || it == ':'));
    words.map(|word| word.rsplit("::").next().unwrap_or(word)).collect()
}
