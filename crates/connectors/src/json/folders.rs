//! Reads a line together with the fields that the folders of its file give.

use std::fmt;

use chainring_chain::Data;
use serde::de::{DeserializeSeed, Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

use super::decoder::parse;
use super::non_finite;
use crate::cell::Shape;
use crate::hive::FolderFields;
use crate::value::{Field, ValueError};

/// A field that the line has itself counts before a folder's.
pub(super) fn parse_in_folders<T: Data>(line: &str, folders: &FolderFields) -> Result<T, String> {
    let mut json = serde_json::Deserializer::from_str(line);
    let Ok(own) = json.deserialize_map(Entries).and_then(|own| json.end().map(|()| own)) else {
        return match non_finite::respelt(line, non_finite::as_unreadable) {
            Some(line) => parse_in_folders(&line, folders),
            None => parse(line),
        };
    };
    let fields = own.iter().map(|(name, json)| (&**name, *json));
    folders.record(fields, |name| own.iter().any(|it| it.0 == name)).or_else(|error| {
        // A map may refuse what the folders give, as one of numbers does.
        let is_map = matches!(Shape::of::<T>(), Shape::Map) && !Shape::is_flattened::<T>();
        is_map.then(|| parse::<_, String>(line).ok()).flatten().ok_or_else(|| error.to_string())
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

impl<'de> Field<'de> for &'de RawValue {
    fn is_null(&self) -> bool {
        self.get() == "null"
    }

    fn read<S: DeserializeSeed<'de>>(self, seed: S) -> Result<S::Value, ValueError> {
        seed.deserialize(self).map_err(|error| {
            let message = error.to_string();
            ValueError::new(message.rsplit_once(" at line ").map_or(&*message, |it| it.0))
        })
    }
}
