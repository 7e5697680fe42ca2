//! Reads a line together with the fields that the folders of its file give.

use std::fmt;

use chainring_chain::Data;
use serde::de::{DeserializeSeed, Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

use super::decoder::parse;
use super::non_finite;
use crate::cell::Shape;
use crate::hive::FolderFields;
use crate::value::{Field, Row, Value, ValueError};

/// A field that the line has itself counts before a folder's.
pub(super) fn parse_in_folders<T: Data>(line: &str, folders: &FolderFields) -> Result<T, String> {
    let mut json = serde_json::Deserializer::from_str(line);
    let Ok(own) = json.deserialize_map(Entries).and_then(|own| json.end().map(|()| own)) else {
        return match non_finite::respelt(line, non_finite::as_unreadable) {
            Some(line) => parse_in_folders(&line, folders),
            None => parse(line),
        };
    };
    let others = folders.values().filter(|(name, _)| own.iter().all(|it| it.0 != *name));
    let own = own.iter().map(|(name, json)| (&**name, Either::Json(json)));
    let row = Row::of(own.chain(others.map(|(name, value)| (name, Either::Folder(value)))));
    T::deserialize(row).or_else(|error| match Shape::of::<T>() {
        // A type that takes any names may yet refuse these, as a map of numbers does.
        Shape::Map => parse(line).map_err(|_| error.to_string()),
        _ => Err(error.to_string()),
    })
}

struct Entries;

impl<'de> Visitor<'de> for Entries {
    type Value = Vec<(String, &'de RawValue)>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut object: A) -> Result<Self::Value, A::Error> {
        std::iter::from_fn(|| object.next_entry().transpose()).collect()
    }
}

enum Either<'a, 'de> {
    Json(&'de RawValue),
    Folder(Value<'a>),
}

impl<'de> Field<'de> for Either<'_, 'de> {
    fn is_null(&self) -> bool {
        matches!(self, Self::Json(json) if json.get() == "null")
    }

    fn read<S: DeserializeSeed<'de>>(self, seed: S) -> Result<S::Value, ValueError> {
        match self {
            Self::Json(json) => seed.deserialize(json).map_err(|error| {
                let message = error.to_string();
                ValueError::new(message.rsplit_once(" at line ").map_or(&*message, |it| it.0))
            }),
            Self::Folder(value) => seed.deserialize(value),
        }
    }
}
