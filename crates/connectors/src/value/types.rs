//! The schema of a user's type, from which Parquet and Avro make their own.

use chainring_chain::Fallible;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::sample::{self, samples};
use super::{Unit, Value, Wrapper};
use crate::message::{Excerpt, no_such, permanent};

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Type {
    Bool,
    /// With its width in bits.
    Signed(u8),
    Unsigned(u8),
    Float,
    Double,
    Text,
    Bytes,
    Decimal {
        precision: u8,
        scale: u8,
    },
    Time {
        unit: Unit,
        is_utc: bool,
    },
    Date,
    Optional(Box<Self>),
    /// A field that serde skips if it is zero, `false` or empty.
    BlankIfAbsent(Box<Self>),
    List(Box<Self>),
    Map(Box<Self>, Box<Self>),
    Record(Vec<(String, Self)>),
}

/// What the user has said of a field, whose path has dots between the names of nested ones.
#[derive(Clone, Debug)]
pub(crate) enum Choice {
    Decimal { path: String, precision: u8, scale: u8 },
    TimeUnit { path: String, unit: Unit },
}

impl Type {
    /// The columns of `T`, but for those that go into the names of `folders`.
    pub fn columns_of<T: Serialize + DeserializeOwned>(
        choices: &[Choice],
        folders: &[String],
    ) -> Fallible<Vec<(String, Self)>> {
        let refuse = |why: &dyn std::fmt::Display| {
            permanent(format!(
                "the columns of `{}` cannot be told from its type ({why}). It must be a struct or \
                 a tuple with no flattened, untagged or recursive part; or give the sink a `schema`",
                std::any::type_name::<T>()
            ))
        };
        let samples = samples::<T>().map_err(|error| refuse(&error))?;
        if let Some(name) = untyped_field(&samples[0]) {
            return Err(refuse(&format_args!("the field {} shows no value", Excerpt(name))));
        }
        let Self::Record(mut columns) = Self::of(&Vec::from_iter(&samples)) else {
            return Err(refuse(&format_args!("it is {}", samples[0].kind())));
        };
        choices.iter().try_for_each(|choice| choice.apply(&mut columns))?;
        if let Some(name) = folders.iter().find(|name| columns.iter().all(|it| it.0 != **name)) {
            return Err(permanent(format!("`folders_by_fields`: {}", no_field(name, &columns))));
        }
        columns.retain(|(name, _)| !folders.contains(name));
        if columns.is_empty() {
            return Err(permanent("a record needs a field that is not in a folder's name"));
        }
        Ok(columns)
    }

    /// The type that samples of one part of a record have in common.
    fn of(samples: &[&Value]) -> Self {
        let of_part = |part: &dyn for<'v, 'a> Fn(&'v Value<'a>) -> Option<&'v Value<'a>>| {
            Self::of(&Vec::from_iter(samples.iter().filter_map(|sample| part(sample))))
        };
        match samples.first().copied().unwrap_or(&Value::Null) {
            Value::Null | Value::Skipped => Self::Optional(Box::new(Self::Bool)),
            Value::Bool(_) => Self::Bool,
            Value::Signed(_, bits) => Self::Signed(*bits),
            Value::Unsigned(_, bits) => Self::Unsigned(*bits),
            Value::Float(_) => Self::Float,
            Value::Double(_) => Self::Double,
            Value::Bytes(_) => Self::Bytes,
            Value::Decimal(_) => Self::Decimal { precision: 38, scale: 0 },
            Value::Time(time) => Self::Time { unit: time.unit, is_utc: time.is_utc },
            Value::Text(text) => Self::of_text(text),
            Value::Date(_)
            | Value::TimeOfDay(_)
            | Value::Untyped(_)
            | Value::Unreadable(_)
            | Value::Json(_) => Self::Text,
            Value::List(_) => match of_part(&|list| part_at(list, 0)) {
                Self::Unsigned(8) => Self::Bytes,
                item => Self::List(Box::new(item)),
            },
            Value::Map(_) => {
                let [key, value] = [0, 1].map(|at| Box::new(of_part(&|map| part_at(map, at))));
                Self::Map(key, value)
            }
            Value::Record(fields) => {
                let field = |(at, (name, full)): (usize, &(&str, Value))| {
                    let of = of_part(&|record| part_at(record, at));
                    let is_skipped =
                        samples.iter().any(|it| part_at(it, at) == Some(&Value::Skipped));
                    // An enum is text too, but its blank is not empty.
                    let is_plain = !matches!(full, Value::Wrapped(..));
                    (
                        (*name).to_owned(),
                        if is_skipped && is_plain { of.blank_if_absent() } else { of },
                    )
                };
                Self::Record(fields.iter().enumerate().map(field).collect())
            }
            Value::Wrapped(Wrapper::Some, _) => of_part(&|some| part_at(some, 0)).optional(),
            // Flink names the fields of its tuples so.
            Value::Wrapped(Wrapper::Tuple, items) => {
                let places = (0..).take_while(|at| part_at(items, *at).is_some());
                let field = |at| (format!("f{at}"), of_part(&|it| part_at(part_at(it, 0)?, at)));
                Self::Record(places.map(field).collect())
            }
            Value::Wrapped(Wrapper::Variant(_), _) => Self::of_enum(samples),
        }
    }

    /// A type that gives back the time or the decimal that it was offered is one.
    fn of_text(text: &str) -> Self {
        match text {
            sample::INSTANT => Self::Time { unit: Unit::Nanos, is_utc: true },
            sample::LOCAL_TIME => Self::Time { unit: Unit::Nanos, is_utc: false },
            sample::DATE => Self::Date,
            sample::DECIMAL => Self::Decimal { precision: 38, scale: 18 },
            _ => Self::Text,
        }
    }

    /// The variant's name if none has data, and otherwise a field for each, of which one is set.
    fn of_enum(samples: &[&Value]) -> Self {
        let mut variants: Vec<(&str, Vec<&Value>)> = Vec::new();
        for sample in samples {
            let Value::Wrapped(Wrapper::Variant(name), data) = sample else { continue };
            match variants.iter_mut().find(|(known, _)| known == name) {
                Some((_, samples)) => samples.push(data),
                None => variants.push((name, vec![data])),
            }
        }
        if variants.iter().all(|(_, data)| *data[0] == Value::Null) {
            return Self::Text;
        }
        let field = |(name, data): (&str, Vec<_>)| (name.to_owned(), Self::of(&data).optional());
        Self::Record(variants.into_iter().map(field).collect())
    }

    fn blank_if_absent(self) -> Self {
        use Type::*;
        match self {
            Bool | Signed(_) | Unsigned(_) | Float | Double | Text | Bytes => {
                BlankIfAbsent(Box::new(self))
            }
            other => other,
        }
    }

    fn optional(self) -> Self {
        if matches!(self, Self::Optional(_)) { self } else { Self::Optional(Box::new(self)) }
    }

    /// The type inside any options, lists and maps.
    fn innermost(&mut self) -> &mut Self {
        match self {
            Self::Optional(inner)
            | Self::BlankIfAbsent(inner)
            | Self::List(inner)
            | Self::Map(_, inner) => inner.innermost(),
            other => other,
        }
    }
}

fn part_at<'v, 'a>(value: &'v Value<'a>, at: usize) -> Option<&'v Value<'a>> {
    match value {
        Value::List(items) => items.get(at),
        Value::Record(fields) => fields.get(at).map(|(_, value)| value),
        Value::Map(entries) => entries.first().map(|(key, value)| [key, value][at.min(1)]),
        Value::Wrapped(_, inner) => Some(inner),
        _ => None,
    }
}

fn find<'a>(fields: &'a mut [(String, Type)], path: &str) -> Fallible<&'a mut Type> {
    let (first, rest) = match path.split_once('.') {
        Some((first, rest)) if fields.iter().all(|(name, _)| name != path) => (first, Some(rest)),
        _ => (path, None),
    };
    let Some(at) = fields.iter().position(|(name, _)| name == first) else {
        return Err(permanent(no_field(first, fields)));
    };
    match (fields[at].1.innermost(), rest) {
        (Type::Record(fields), Some(rest)) => find(fields, rest),
        (_, Some(_)) => Err(permanent(format!("{} has no fields", Excerpt(first)))),
        (field, None) => Ok(field),
    }
}

fn no_field(name: &str, fields: &[(String, Type)]) -> String {
    no_such("field", name, &Vec::from_iter(fields.iter().map(|(name, _)| name.clone())))
}

impl Choice {
    fn apply(&self, columns: &mut [(String, Type)]) -> Fallible {
        match *self {
            Self::Decimal { ref path, precision, scale } => {
                if !(1..=38).contains(&precision) || scale > precision {
                    return Err(permanent(
                        "a `decimal` has 1 to 38 digits, and no more after its point",
                    ));
                }
                *find(columns, path)? = Type::Decimal { precision, scale };
            }
            Self::TimeUnit { ref path, unit } => match find(columns, path)? {
                Type::Time { unit: own, .. } => *own = unit,
                _ => return Err(permanent(format!("`time_unit`: {} is no time", Excerpt(path)))),
            },
        }
        Ok(())
    }
}

/// The name of a field that has nothing in a full sample, as one that serde never reads.
fn untyped_field<'a>(value: &Value<'a>) -> Option<&'a str> {
    match value {
        Value::Record(fields) => fields.iter().find_map(|(name, value)| match value {
            Value::Null | Value::Skipped => Some(*name),
            _ => untyped_field(value),
        }),
        Value::List(items) => items.iter().find_map(untyped_field),
        Value::Map(entries) => entries.iter().find_map(|(_, value)| untyped_field(value)),
        Value::Wrapped(_, inner) => untyped_field(inner),
        _ => None,
    }
}
