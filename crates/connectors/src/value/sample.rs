//! Makes up values of a type that together show all of it: every `Option` set, one item in every
//! list, and every variant of every enum. Two more of each are blank, to show what serde skips then.
//!
//! A type that parses text, as a date or a UUID does, is offered one of [`TEXTS`] after another.

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};

use serde::Serialize;
use serde::de::value::{MapDeserializer, SeqDeserializer, StrDeserializer};
use serde::de::{
    DeserializeOwned, DeserializeSeed, Deserializer, EnumAccess, IntoDeserializer, VariantAccess,
    Visitor,
};

use super::ser::Maker;
use super::{Value, ValueError};

type Result<T> = std::result::Result<T, ValueError>;

/// A type that gives this back as it is keeps its offset, which only text can hold.
const WITH_OFFSET: &str = "2001-02-03T06:05:06.123456789+02:00";
pub(super) const INSTANT: &str = "2001-02-03T04:05:06.123456789Z";
pub(super) const LOCAL_TIME: &str = "2001-02-03T06:05:06.123456789";
pub(super) const DATE: &str = "2001-02-03";
/// A float would drop the zero.
pub(super) const DECIMAL: &str = "1.50";

const TEXTS: [&str; 18] = [
    "anything",
    "X",
    "XX",
    "XXX",
    WITH_OFFSET,
    LOCAL_TIME,
    DATE,
    DECIMAL,
    "1",
    "04:05:06",
    "2001-02-03T04:05:06+00:00[UTC]",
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

#[derive(Clone, Copy, Default, PartialEq)]
enum Fill {
    #[default]
    Full,
    /// Zeros, `false`, and empty text and bytes.
    BlankValues,
    EmptyLists,
}

#[derive(Default)]
struct Search {
    fill: Fill,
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

/// Of any part, the first sample that has it is a full one.
pub(super) fn samples<T: Serialize + DeserializeOwned>() -> Result<Vec<Value<'static>>> {
    let (search, mut samples) = (RefCell::new(Search::default()), Vec::new());
    let make = |fill| {
        search.borrow_mut().fill = fill;
        Maker::Sample.make(&T::deserialize(Sample { path: Path::new(), search: &search })?)
    };
    loop {
        let (made, blamed) = (make(Fill::Full), search.borrow_mut().last_text.take());
        match (made, blamed) {
            (Ok(sample), _) => {
                samples.push(sample);
                samples.extend([Fill::BlankValues, Fill::EmptyLists].into_iter().flat_map(make));
                let search = &mut *search.borrow_mut();
                let Some(variants) = search.untried.pop() else { return Ok(samples) };
                search.variants = variants;
            }
            (Err(_), Some(path)) if search.borrow().texts[&path] + 1 < TEXTS.len() => {
                search.borrow_mut().texts.entry(path).and_modify(|text| *text += 1);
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

    /// 0 in a sample that has this fill, and otherwise 1.
    fn unless(&self, fill: Fill) -> u8 {
        (self.search.borrow().fill != fill).into()
    }

    /// The place in `TEXTS` of what this part is offered.
    fn text(&self) -> usize {
        let search = &mut *self.search.borrow_mut();
        search.last_text = Some(self.path.clone());
        *search.texts.entry(self.path.clone()).or_default()
    }
}

impl IntoDeserializer<'_, ValueError> for Sample<'_> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

macro_rules! give {
    ($($($method:ident)* => $visit:ident $of_one:expr;)*) => {$($(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
            visitor.$visit($of_one(self.unless(Fill::BlankValues)))
        }
    )*)*};
}

macro_rules! lists {
    ($($method:ident($($name:ident: $type:ty),*) => $length:expr;)*) => {$(
        fn $method<V: Visitor<'de>>(self, $($name: $type,)* visitor: V) -> Result<V::Value> {
            self.list($length, visitor)
        }
    )*};
}

impl<'de> Deserializer<'de> for Sample<'_> {
    type Error = ValueError;

    serde::forward_to_deserialize_any!(ignored_any);

    give! {
        deserialize_bool => visit_bool |one| one == 1;
        deserialize_i8 deserialize_i16 deserialize_i32 deserialize_i64 deserialize_i128 => visit_i64 i64::from;
        deserialize_u8 deserialize_u16 deserialize_u32 deserialize_u64 deserialize_u128 => visit_u64 u64::from;
        deserialize_f32 deserialize_f64 => visit_f64 f64::from;
        deserialize_bytes deserialize_byte_buf => visit_byte_buf |one| vec![0; 16 * usize::from(one)];
    }

    lists! {
        deserialize_tuple(length: usize) => length;
        deserialize_tuple_struct(_name: &str, length: usize) => length;
        deserialize_struct(_name: &str, fields: &[&str]) => fields.len();
    }

    /// A type that takes any word here, as `serde_json::Value` does, may be other things than text.
    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        let text = self.text();
        let value = visitor.visit_str::<ValueError>(TEXTS[text])?;
        if text == 0 {
            self.search.borrow_mut().last_text = None;
            return Err(ValueError::new("a part of it can be anything"));
        }
        Ok(value)
    }

    fn deserialize_str<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        match self.text() {
            0 if self.unless(Fill::BlankValues) == 0 => visitor.visit_str(""),
            text => visitor.visit_str(TEXTS[text]),
        }
    }

    fn deserialize_string<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        self.deserialize_str(visitor)
    }

    fn deserialize_char<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        self.deserialize_str(visitor)
    }

    fn deserialize_identifier<V: Visitor<'de>>(self, _: V) -> Result<V::Value> {
        Err(ValueError::new("a part of it is flattened"))
    }

    fn deserialize_unit<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        visitor.visit_unit()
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
        let length = self.unless(Fill::EmptyLists);
        self.list(length.into(), visitor)
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        let entry = (self.part(0)?, self.part(1)?);
        visitor.visit_map(MapDeserializer::new(
            [entry].into_iter().take(self.unless(Fill::EmptyLists).into()),
        ))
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
        let name =
            names.get(chosen).ok_or_else(|| ValueError::new("an enum in it has no variant"))?;
        visitor.visit_enum(Variant { name, data: self.part(chosen)? })
    }
}

struct Variant<'a> {
    name: &'a str,
    data: Sample<'a>,
}

impl<'de, 'a> EnumAccess<'de> for Variant<'a> {
    type Error = ValueError;
    type Variant = Sample<'a>;

    fn variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Result<(S::Value, Sample<'a>)> {
        Ok((seed.deserialize(StrDeserializer::<ValueError>::new(self.name))?, self.data))
    }
}

impl<'de> VariantAccess<'de> for Sample<'_> {
    type Error = ValueError;

    fn unit_variant(self) -> Result<()> {
        Ok(())
    }

    fn newtype_variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Result<S::Value> {
        seed.deserialize(self)
    }

    fn tuple_variant<V: Visitor<'de>>(self, length: usize, visitor: V) -> Result<V::Value> {
        self.list(length, visitor)
    }

    fn struct_variant<V: Visitor<'de>>(self, fields: &[&str], visitor: V) -> Result<V::Value> {
        self.list(fields.len(), visitor)
    }
}
