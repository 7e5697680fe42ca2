//! Picks fields out of a line by name, without building the rest of it.

use std::borrow::Cow;
use std::fmt;

use chainring_chain::Data;
use serde::de::{self, DeserializeSeed, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;
use serde_json::{Deserializer as Json, Value};
use smallvec::{SmallVec, smallvec};

use super::decoder::{explain, layout_hint};
use super::{Scanner, non_finite};
use crate::cell::{Cell, Column, Columns, Syntax};
use crate::encoding::NOT_UTF8;
use crate::hive::FolderFields;
use crate::message::no_such;

#[derive(Clone)]
pub(super) struct Selection {
    root: Node,
    columns: Columns,
    /// The fields that no line has had yet, with their places among the selected.
    unseen: Vec<(usize, String)>,
    /// The fields of the first line that lacked one, to list in a message.
    existing: Option<Vec<String>>,
    /// What stands in for a field that a line lacks.
    folders: FolderFields,
}

impl Selection {
    pub fn new(fields: &[String]) -> Self {
        let mut root = Node::default();
        fields.iter().enumerate().for_each(|(place, field)| root.insert(field, place));
        let list =
            fields.iter().enumerate().map(|(place, name)| Column::new(place, name)).collect();
        let unseen = fields.iter().cloned().enumerate().collect();
        let columns = Columns { list, by_position: true };
        Self { root, columns, unseen, existing: None, folders: FolderFields::default() }
    }

    /// Begins a file that is in these folders.
    pub fn enter(&mut self, folders: FolderFields) {
        self.folders =
            folders.named(&Vec::from_iter(self.columns.list.iter().map(|column| &column.name)));
    }

    #[inline]
    pub fn read<T: Data>(&mut self, line: &str) -> Result<T, String> {
        self.read_without(line, None)
    }

    /// Fails if a selected field has `flaw` in its JSON text.
    pub fn read_without<T: Data>(&mut self, line: &str, flaw: Option<&str>) -> Result<T, String> {
        let mut found: SmallVec<[_; 8]> = smallvec![None; self.columns.list.len()];
        if let Err(error) = self.root.pick(line, &mut found) {
            return match non_finite::respelt(line, non_finite::as_string) {
                Some(line) => self.read_without(&line, flaw),
                None => Err(explain::<Value>(line, &error)),
            };
        }
        if found.iter().all(Option::is_none) && !line.trim_start().starts_with('{') {
            return Err(format!("the line is not a JSON object{}", layout_hint(line)));
        }

        self.unseen.retain(|(place, name)| {
            found[*place].is_none() && self.folders.position(name).is_none()
        });
        if !self.unseen.is_empty() && self.existing.is_none() {
            let value = serde_json::from_str(line).unwrap_or_default();
            list_fields("", &value, self.existing.insert(Vec::new()));
        }
        if flaw.is_some_and(|flaw| found.iter().flatten().any(|json| json.contains(flaw))) {
            return Err(NOT_UTF8.to_owned());
        }
        let cell_at = |place: usize| match found[place] {
            None if let Some(at) = self.folders.position(&self.columns.list[place].name) => {
                self.folders.cell(at)
            }
            json => cell(json),
        };
        self.columns.read(cell_at).map_err(|error| error.to_string())
    }

    pub fn has_seen_all(&self) -> bool {
        self.unseen.is_empty()
    }

    pub fn unseen(&self) -> Option<String> {
        Some(no_such("field", &self.unseen.first()?.1, self.existing.as_ref()?))
    }
}

fn cell(json: Option<&str>) -> Cell<'_> {
    let json = json.filter(|&json| json != "null").unwrap_or_default();
    let text = match json.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')) {
        None => return Cell { text: json.into(), syntax: Syntax::Json },
        Some(text) if !text.contains('\\') => text.into(),
        // Half a surrogate pair is valid JSON but no `str`; it stays as it was written.
        Some(text) => serde_json::from_str(json).map_or(text.into(), Cow::Owned),
    };
    Cell { text, syntax: Syntax::JsonString }
}

fn list_fields(prefix: &str, value: &Value, fields: &mut Vec<String>) {
    for (key, value) in value.as_object().into_iter().flatten() {
        match value {
            Value::Object(_) => list_fields(&format!("{prefix}{key}."), value, fields),
            _ => fields.push(format!("{prefix}{key}")),
        }
    }
}

/// A value that is selected, or holds one that is.
#[derive(Clone, Default)]
struct Node {
    places: Vec<usize>,
    children: Vec<(String, Node)>,
}

impl Node {
    /// `a.b` is `b` inside `a`, and also a key with a dot in it.
    fn insert(&mut self, path: &str, place: usize) {
        self.child_mut(path).places.push(place);
        if let Some((first, rest)) = path.split_once('.') {
            self.child_mut(first).insert(rest, place);
        }
    }

    fn child_mut(&mut self, key: &str) -> &mut Self {
        let index = self.children.iter().position(|child| child.0 == key).unwrap_or_else(|| {
            self.children.push((key.to_owned(), Self::default()));
            self.children.len() - 1
        });
        &mut self.children[index].1
    }

    /// Notes the JSON text of what it selects in a whole line.
    #[inline]
    fn pick<'a>(&self, line: &'a str, found: &mut [Option<&'a str>]) -> serde_json::Result<()> {
        let mut scanner = Scanner::new(line);
        if self.scan(&mut scanner, found).is_some() && scanner.is_at_end() {
            return Ok(());
        }
        found.fill(None);
        let mut json = Json::from_str(line);
        Pick { node: self, found }.deserialize(&mut json).and_then(|()| json.end())
    }

    /// Does what [`Pick`] does, for objects within objects.
    fn scan<'a>(&self, scanner: &mut Scanner<'a>, found: &mut [Option<&'a str>]) -> Option<()> {
        match (&self.places[..], &self.children[..]) {
            ([], _) => scanner.members(|name, scanner| match self.child(|key| key == name) {
                Some(child) => child.scan(scanner, found),
                None => scanner.skip_value(),
            }),
            (places, []) => {
                let text = scanner.value()?;
                places.iter().for_each(|place| found[*place] = Some(text));
                Some(())
            }
            _ => None,
        }
    }

    fn child(&self, is_key: impl Fn(&str) -> bool) -> Option<&Self> {
        self.children.iter().find(|child| is_key(&child.0)).map(|child| &child.1)
    }
}

/// Reads a value, and notes the JSON text of what `node` selects in it.
struct Pick<'a, 'de> {
    node: &'a Node,
    found: &'a mut [Option<&'de str>],
}

impl<'de> DeserializeSeed<'de> for Pick<'_, 'de> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, json: D) -> Result<(), D::Error> {
        if self.node.places.is_empty() {
            return json.deserialize_any(self);
        }
        let text = <&RawValue>::deserialize(json)?.get();
        self.node.places.iter().for_each(|&place| self.found[place] = Some(text));
        if self.node.children.is_empty() {
            return Ok(());
        }
        Json::from_str(text).deserialize_any(self).map_err(de::Error::custom)
    }
}

/// A plain value where an object was hoped for has none of its fields.
macro_rules! nothing_inside {
    ($($method:ident($($type:ty)?))*) => {$(
        fn $method<E>(self $(, _: $type)?) -> Result<(), E> {
            Ok(())
        }
    )*};
}

impl<'de> Visitor<'de> for Pick<'_, 'de> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("any value")
    }

    nothing_inside! {
        visit_unit() visit_bool(bool) visit_i64(i64) visit_u64(u64) visit_f64(f64) visit_str(&str)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut object: A) -> Result<(), A::Error> {
        while let Some(child) = object.next_key_seed(Key(self.node))? {
            match child {
                Some(node) => object.next_value_seed(Pick { node, found: self.found })?,
                None => object.next_value().map(|IgnoredAny| ())?,
            }
        }
        Ok(())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut array: A) -> Result<(), A::Error> {
        for index in 0_usize.. {
            let element = match self.node.child(|key| key.parse() == Ok(index)) {
                Some(node) => array.next_element_seed(Pick { node, found: self.found })?,
                None => array.next_element()?.map(|IgnoredAny| ()),
            };
            if element.is_none() {
                break;
            }
        }
        Ok(())
    }
}

/// Reads a key as the child that it leads to.
struct Key<'a>(&'a Node);

impl<'de, 'a> DeserializeSeed<'de> for Key<'a> {
    type Value = Option<&'a Node>;

    fn deserialize<D: Deserializer<'de>>(self, json: D) -> Result<Self::Value, D::Error> {
        json.deserialize_str(self)
    }
}

impl<'a> Visitor<'_> for Key<'a> {
    type Value = Option<&'a Node>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a key")
    }

    fn visit_str<E>(self, key: &str) -> Result<Self::Value, E> {
        Ok(self.0.child(|name| name == key))
    }
}
