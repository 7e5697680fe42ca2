//! Makes up values of a type that together show all of it: every `Option` set, one item in every
//! list, and every variant of every enum.
//!
//! A type that parses text, as a date or a UUID does, is offered one of [`TEXTS`] after another.

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};

use serde::Serialize;
use serde::de::value::{MapAccessDeserializer, MapDeserializer, SeqDeserializer};
use serde::de::{DeserializeOwned, Deserializer, IntoDeserializer, Visitor};

use super::ser::Maker;
use super::{Value, ValueError};

type Result<T> = std::result::Result<T, ValueError>;

pub(super) const INSTANT: &str = "2001-02-03T04:05:06.123456789Z";
pub(super) const LOCAL_TIME: &str = "2001-02-03T04:05:06.123456789";
pub(super) const DATE: &str = "2001-02-03";
/// A float would drop the zero.
pub(super) const DECIMAL: &str = "1.50";

const TEXTS: [&str; 14] = [
    "x",
    INSTANT,
    LOCAL_TIME,
    DATE,
    DECIMAL,
    "1",
    "04:05:06",
    "01020304-0506-4708-890a-0b0c0d0e0f10",
    "192.0.2.1",
    "192.0.2.1:80",
    "2001:db8::1",
    "https://example.com/",
    "x@example.com",
    "PT1S",
];

/// It ends the search in a type that holds itself.
const DEPTH: usize = 32;

/// The positions that lead to a part of a value.
type Path = Vec<usize>;

#[derive(Default)]
struct Search {
    /// Which of `TEXTS` each part is offered.
    texts: HashMap<Path, usize>,
    /// The part that was given text last, and so is to blame for an error.
    last_text: Option<Path>,
    /// The variant that each enum has in the sample at hand, if not its first.
    variants: HashMap<Path, usize>,
    enums: HashSet<Path>,
    /// The values of `variants` that are still to be tried.
    untried: Vec<HashMap<Path, usize>>,
}

pub(super) fn samples<T: Serialize + DeserializeOwned>() -> Result<Vec<Value<'static>>> {
    let (search, mut samples) = (RefCell::new(Search::default()), Vec::new());
    loop {
        let made = T::deserialize(Sample { path: Path::new(), search: &search });
        let search = &mut *search.borrow_mut();
        match (made, search.last_text.take()) {
            (Ok(sample), _) => {
                samples.push(Maker::Sample.make(&sample)?);
                let Some(variants) = search.untried.pop() else { return Ok(samples) };
                search.variants = variants;
            }
            (Err(_), Some(path)) if search.texts[&path] + 1 < TEXTS.len() => {
                search.texts.entry(path).and_modify(|text| *text += 1);
            }
            (Err(error), _) => return Err(error),
        }
    }
}

struct Sample<'a> {
    path: Path,
    search: &'a RefCell<Search>,
}

impl Sample<'_> {
    fn part(&self, at: usize) -> Result<Self> {
        self.search.borrow_mut().last_text = None;
        if self.path.len() >= DEPTH {
            return Err(ValueError::new("it holds itself"));
        }
        Ok(Self { path: [&self.path[..], &[at]].concat(), search: self.search })
    }

    fn list<'de, V: Visitor<'de>>(self, length: usize, visitor: V) -> Result<V::Value> {
        let parts: Result<Vec<_>> = (0..length).map(|at| self.part(at)).collect();
        visitor.visit_seq(SeqDeserializer::new(parts?.into_iter()))
    }
}

impl IntoDeserializer<'_, ValueError> for Sample<'_> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

macro_rules! give {
    ($($($method:ident)* => $visit:ident $arguments:tt;)*) => {$($(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
            visitor.$visit $arguments
        }
    )*)*};
}

impl<'de> Deserializer<'de> for Sample<'_> {
    type Error = ValueError;

    serde::forward_to_deserialize_any!(char str string identifier ignored_any);

    give! {
        deserialize_bool => visit_bool(true);
        deserialize_i8 deserialize_i16 deserialize_i32 deserialize_i64 deserialize_i128 => visit_i64(1);
        deserialize_u8 deserialize_u16 deserialize_u32 deserialize_u64 deserialize_u128 => visit_u64(1);
        deserialize_f32 deserialize_f64 => visit_f64(1.0);
        deserialize_bytes deserialize_byte_buf => visit_bytes(&[0; 16]);
        deserialize_unit => visit_unit();
    }

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        let search = &mut *self.search.borrow_mut();
        let text = TEXTS[*search.texts.entry(self.path.clone()).or_default()];
        search.last_text = Some(self.path);
        visitor.visit_str(text)
    }

    fn deserialize_unit_struct<V: Visitor<'de>>(self, _: &str, visitor: V) -> Result<V::Value> {
        visitor.visit_unit()
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        visitor.visit_some(self.part(0)?)
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, _: &str, visitor: V) -> Result<V::Value> {
        visitor.visit_newtype_struct(self.part(0)?)
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        self.list(1, visitor)
    }

    fn deserialize_tuple<V: Visitor<'de>>(self, length: usize, visitor: V) -> Result<V::Value> {
        self.list(length, visitor)
    }

    fn deserialize_tuple_struct<V: Visitor<'de>>(
        self,
        _: &str,
        length: usize,
        visitor: V,
    ) -> Result<V::Value> {
        self.list(length, visitor)
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &str,
        fields: &[&str],
        visitor: V,
    ) -> Result<V::Value> {
        self.list(fields.len(), visitor)
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        visitor.visit_map(MapDeserializer::new([(self.part(0)?, self.part(1)?)].into_iter()))
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &str,
        names: &[&str],
        visitor: V,
    ) -> Result<V::Value> {
        let chosen = {
            let Search { variants, enums, untried, .. } = &mut *self.search.borrow_mut();
            if enums.insert(self.path.clone()) {
                untried.extend((1..names.len()).rev().map(|other| {
                    variants.clone().into_iter().chain([(self.path.clone(), other)]).collect()
                }));
            }
            variants.get(&self.path).copied().unwrap_or(0)
        };
        let variant = names.get(chosen).copied().zip(Some(self.part(chosen)?));
        visitor.visit_enum(MapAccessDeserializer::new(MapDeserializer::new(variant.into_iter())))
    }
}
