//! Reads JSON as Flink does, which takes `"3"` for an `INT` and an object for a `STRING`.

use std::borrow::Cow;
use std::fmt;

use chainring_connectors::text_files::Scanner;
use serde::de::{DeserializeSeed, IgnoredAny, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;
use smallvec::SmallVec;

use super::scalar;
use crate::data::{Fault, Field, RowKind, Type, Value, pack};
use crate::error::shortened;
use crate::functions::Context;

/// Reads some fields of objects.
#[derive(Clone)]
pub struct JsonReader {
    pub fields: Vec<Field>,
    pub context: Context,
    pub ignores_errors: bool,
    pub needs_fields: bool,
    /// Whether the types were guessed.
    pub is_inferred: bool,
}

/// The text of each field of an object, as far as it has them.
type Picked<'a> = SmallVec<[Option<&'a str>; 16]>;

#[derive(Clone, Copy)]
struct Pick<'f>(&'f [Field]);

impl Pick<'_> {
    /// Members mostly come in the order of the columns, so the search begins at the `expected` one.
    #[inline]
    fn position(self, name: &str, expected: &mut usize) -> Option<usize> {
        let mut order = (*expected..self.0.len()).chain(0..*expected);
        order.find(|index| self.0[*index].name == name).inspect(|index| *expected = index + 1)
    }

    #[inline]
    fn read(self, object: &str) -> serde_json::Result<Picked<'_>> {
        let (mut picked, mut expected) = (Picked::from_elem(None, self.0.len()), 0);
        let mut scanner = Scanner::new(object);
        let scanned = scanner.members(|name, scanner| match self.position(name, &mut expected) {
            Some(index) => scanner.value().map(|text| picked[index] = Some(text)),
            None => scanner.skip_value(),
        });
        if scanned.is_some() && scanner.is_at_end() {
            return Ok(picked);
        }
        let mut input = serde_json::Deserializer::from_str(object);
        self.deserialize(&mut input).and_then(|picked| input.end().map(|()| picked))
    }
}

#[derive(Deserialize)]
struct Name<'a>(#[serde(borrow)] Cow<'a, str>);

impl<'de> DeserializeSeed<'de> for Pick<'_> {
    type Value = Picked<'de>;

    fn deserialize<D: Deserializer<'de>>(self, input: D) -> Result<Picked<'de>, D::Error> {
        input.deserialize_map(self)
    }
}

impl<'de> Visitor<'de> for Pick<'_> {
    type Value = Picked<'de>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut members: A) -> Result<Picked<'de>, A::Error> {
        let (mut picked, mut expected) = (Picked::from_elem(None, self.0.len()), 0);
        while let Some(Name(name)) = members.next_key()? {
            match self.position(&name, &mut expected) {
                Some(index) => picked[index] = Some(members.next_value::<&RawValue>()?.get()),
                None => _ = members.next_value::<IgnoredAny>()?,
            }
        }
        Ok(picked)
    }
}

/// An object's members, in order.
pub fn members(json: &str) -> Option<indexmap::IndexMap<String, &RawValue>> {
    serde_json::from_str(json).ok()
}

pub(super) fn not_json(error: &serde_json::Error) -> String {
    let message = error.to_string();
    format!(
        "not a JSON object: {} at column {}",
        message.split(" at line ").next().unwrap_or_default(),
        error.column()
    )
}

/// JSON without the spaces between its tokens.
fn compact(json: &str) -> String {
    let (mut is_quoted, mut is_escaped) = (false, false);
    let is_kept = |mark: &char| {
        is_quoted ^= *mark == '"' && !is_escaped;
        is_escaped = *mark == '\\' && !is_escaped;
        is_quoted || !mark.is_ascii_whitespace()
    };
    json.chars().filter(is_kept).collect()
}

impl JsonReader {
    /// Reads an object, or an array of them. Blank text has no row.
    pub fn read(&self, bytes: &[u8], each: &mut dyn FnMut(RowKind, &[u8])) -> Result<(), String> {
        let (text, mut row) = (
            str::from_utf8(bytes).map_err(|_| "it is not UTF-8")?.trim(),
            Vec::with_capacity(bytes.len()),
        );
        let mut read = |object: &str| {
            row.clear();
            self.pack_row(object, &mut row).map(|()| each(RowKind::Insert, &row))
        };
        match text.as_bytes().first() {
            None => Ok(()),
            Some(b'[') => {
                let objects: Vec<&RawValue> = serde_json::from_str(text)
                    .map_err(|error| not_json(&error) + "; a file needs a record a line")?;
                objects.into_iter().try_for_each(|object| read(object.get()))
            }
            Some(_) => read(text),
        }
    }

    /// Appends the fields of an object.
    pub fn pack_row(&self, object: &str, out: &mut Vec<u8>) -> Result<(), String> {
        self.each_field(object, &self.fields, |value| pack(&value, out))
    }

    fn each_field<'a>(
        &self,
        object: &'a str,
        fields: &[Field],
        mut each: impl FnMut(Value<'a>),
    ) -> Result<(), String> {
        let picked = Pick(fields).read(object).map_err(|error| not_json(&error))?;
        for (Field { name, ty }, json) in fields.iter().zip(picked) {
            each(match json.map(|json| self.value(json, ty)) {
                Some(Ok(value)) => value,
                Some(Err(why)) if !self.ignores_errors => {
                    return Err(format!("field `{name}`: {why}"));
                }
                None if self.needs_fields => return Err(format!("field `{name}` is missing")),
                _ => Value::Null,
            });
        }
        Ok(())
    }

    fn scalar<'a>(&self, text: &'a str, ty: &Type) -> Result<Value<'a>, Fault> {
        if self.is_inferred {
            crate::connectors::infer::check_kept(text, ty)?;
        }
        scalar(text, ty, &self.context)
    }

    fn value<'a>(&self, json: &'a str, ty: &Type) -> Result<Value<'a>, String> {
        let refuse = |fault: Fault| format!("{} is refused, as {fault}", shortened(json, 40));
        let unfit = || refuse(Fault::new(format_args!("it is not a valid {ty}")));
        let item = |json: &'a RawValue, ty: &Type| {
            self.value(json.get(), ty)
                .or_else(|why| if self.ignores_errors { Ok(Value::Null) } else { Err(why) })
        };
        match (json.as_bytes()[0], ty) {
            (b'n', _) => Ok(Value::Null),
            (b'"', _) if !json.contains('\\') => {
                self.scalar(&json[1..json.len() - 1], ty).map_err(refuse)
            }
            (b'"', _) => {
                let text: String = serde_json::from_str(json).map_err(|_| unfit())?;
                self.scalar(&text, ty).map(Value::into_owned).map_err(refuse)
            }
            (b'{' | b'[', _) if ty.is_text() => Ok(compact(json).into()),
            (b'[', Type::Array(element)) => serde_json::from_str::<Vec<_>>(json)
                .map_err(|_| unfit())?
                .into_iter()
                .map(|json| item(json, element))
                .collect(),
            (b'{', Type::Row(fields)) => {
                let mut values = Vec::with_capacity(fields.len());
                self.each_field(json, fields, |value| values.push(value)).map(|()| values.into())
            }
            (b'{', _) if let Some((key, value)) = ty.entry() => {
                let entry = |(name, json): (String, _)| {
                    Ok(vec![
                        self.scalar(&name, key).map_err(refuse)?.into_owned(),
                        item(json, value)?,
                    ])
                };
                members(json).ok_or_else(unfit)?.into_iter().map(entry).collect()
            }
            (b'{' | b'[', _) => Err(unfit()),
            (_, _) if ty.is_temporal() => {
                Err(unfit() + "; declare it as BIGINT, and add a column with TO_TIMESTAMP_LTZ")
            }
            _ => self.scalar(json, ty).map_err(refuse),
        }
    }
}
