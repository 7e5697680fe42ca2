//! A hash of a whole value, and of each field for saying where two values differ.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::{self, Display};

use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::Show;
use super::fold::{Fold, Owner, Step};
use super::variant::is_discriminant;
use crate::Error;

/// Where the order of elements counts.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Order {
    /// Only in lists. Serde writes sets and heaps as lists too, so the type's name decides.
    OfLists,
    Ignored,
}

pub(crate) struct Digest {
    order: Order,
    fields: Option<Fields>,
    structs: Option<Structs>,
    counts_discriminants: bool,
}

/// How a struct or a struct variant was written.
#[derive(Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Struct {
    /// What serde calls it, or its enum.
    pub name: &'static str,
    pub written: Vec<&'static str>,
    /// What `skip_serializing_if` left out.
    pub skipped: Vec<&'static str>,
    /// The tag of an internally tagged enum comes first, and is a `str`.
    pub starts_with_str: bool,
}

#[derive(Default)]
struct Structs {
    open: Vec<Struct>,
    ended: BTreeSet<Struct>,
}

/// The fields in a value, each once however often it occurs.
#[derive(Default)]
pub(super) struct Fields(BTreeMap<FieldName, Field>);

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct FieldName {
    /// The type's path, without its parameters.
    owner: &'static str,
    /// Empty for the owner as a whole.
    field: String,
}

struct Field {
    /// The order in which fields were first seen. Inner fields come before those that contain them.
    rank: usize,
    /// Whether its owner is written by way of another type, as with `#[serde(into)]`.
    is_converted: bool,
    rust_type: &'static str,
    sum: u64,
}

impl Digest {
    pub fn new(order: Order) -> Self {
        Self { order, fields: None, structs: None, counts_discriminants: false }
    }

    pub(super) fn counting_discriminants(&mut self, counts: bool) -> &mut Self {
        self.counts_discriminants = counts;
        self
    }

    pub(super) fn fields_of(value: Show, order: Order) -> Result<Fields, Error> {
        let mut digest = Self { fields: Some(Fields::default()), ..Self::new(order) };
        value(&mut digest)?;
        Ok(digest.fields.unwrap_or_default())
    }

    pub(super) fn structs_of(value: Show) -> Result<BTreeSet<Struct>, Error> {
        let mut digest = Self { structs: Some(Structs::default()), ..Self::new(Order::Ignored) };
        value(&mut digest)?;
        Ok(digest.structs.unwrap_or_default().ended)
    }
}

impl Fields {
    /// The innermost field that differs.
    pub fn first_difference<'a>(&'a self, other: &'a Self) -> Option<&'a FieldName> {
        let differs = |place: &FieldName, field: &Field| {
            other.0.get(place).is_none_or(|theirs| theirs.sum != field.sum)
        };
        self.first(differs).or_else(|| other.first(|place, _| !self.0.contains_key(place)))
    }

    pub fn first_of_type(&self, part_of_name: &str) -> Option<&FieldName> {
        self.first(|_, field| field.rust_type.contains(part_of_name))
    }

    fn first(&self, wanted: impl Fn(&FieldName, &Field) -> bool) -> Option<&FieldName> {
        let found = self.0.iter().filter(|(place, field)| wanted(place, field));
        found.min_by_key(|(_, field)| field.rank).map(|(place, _)| place)
    }

    /// The fields that both have and that differ, the innermost first.
    pub fn differences(&self, other: &Self) -> Vec<&FieldName> {
        let differs = |place, field: &Field| other.sum(place).is_some_and(|it| it != field.sum);
        let mut found = Vec::from_iter(self.0.iter().filter(|(place, it)| differs(*place, it)));
        found.sort_by_key(|(_, field)| field.rank);
        found.into_iter().map(|(place, _)| place).collect()
    }

    pub fn sum(&self, place: &FieldName) -> Option<u64> {
        self.0.get(place).map(|field| field.sum)
    }

    pub fn is_converted(&self, place: &FieldName) -> bool {
        self.0.get(place).is_some_and(|field| field.is_converted)
    }
}

impl Display for FieldName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.field.as_str() {
            "" => write!(f, "a value of `{}`", self.owner),
            field => write!(f, "the field `{}` of `{}`", field.escape_debug(), self.owner),
        }
    }
}

fn path_of(rust_type: &'static str) -> &'static str {
    let named = rust_type.trim_start_matches('&');
    named.split_once('<').map_or(named, |(path, _)| path)
}

impl Fold for Digest {
    const HUMAN_READABLE: bool = true;

    fn mix(hash: u64, part: u64) -> u64 {
        xxh3_64_with_seed(&part.to_le_bytes(), hash)
    }

    fn name(name: &'static str) -> u64 {
        xxh3_64(name.as_bytes())
    }

    fn integer(is_negative: bool, magnitude: u128) -> u64 {
        xxh3_64_with_seed(&magnitude.to_le_bytes(), is_negative.into())
    }

    fn float(value: f64) -> u64 {
        if value.is_nan() { f64::NAN } else { value }.to_bits()
    }

    fn text(bytes: &[u8]) -> u64 {
        xxh3_64(bytes)
    }

    fn display(value: &(impl Display + ?Sized)) -> u64 {
        xxh3_64(value.to_string().as_bytes())
    }

    fn member(&mut self, collection: &'static str, earlier: Option<u64>, member: u64) -> u64 {
        let (earlier, collection) = (earlier.unwrap_or(0), collection.trim_start_matches('&'));
        let lists = ["alloc::vec::Vec<", "alloc::collections::vec_deque::VecDeque<", "["];
        if self.order == Order::OfLists && lists.iter().any(|list| collection.starts_with(list)) {
            Self::mix(earlier, member)
        } else {
            earlier.wrapping_add(Self::mix(1, member))
        }
    }

    fn counts_discriminants(&self) -> bool {
        self.counts_discriminants
    }

    fn notes_fields(&self) -> bool {
        self.fields.is_some()
    }

    fn note_field(&mut self, owner: Owner, name: &str, content: Option<(&'static str, u64)>) {
        let Some(Fields(fields)) = &mut self.fields else { return };
        let (rank, place) =
            (fields.len(), FieldName { owner: path_of(owner.rust_type), field: name.to_owned() });
        let is_converted = !is_discriminant(owner.name) && !owner.rust_type.contains(owner.name);
        let field =
            fields.entry(place).or_insert(Field { rank, is_converted, rust_type: "", sum: 0 });
        if let Some((rust_type, hash)) = content {
            field.rust_type = rust_type;
            field.sum = field.sum.wrapping_add(Self::mix(1, hash));
        }
    }

    fn note_struct(&mut self, step: Step) {
        let Some(Structs { open, ended }) = &mut self.structs else { return };
        match (step, open.last_mut()) {
            (Step::Start(name), _) => open.push(Struct { name, ..Struct::default() }),
            (Step::Written { name, rust_type }, Some(it)) => {
                it.starts_with_str |= it.written.is_empty() && rust_type == "str";
                it.written.push(name);
            }
            (Step::Skipped(name), Some(it)) => it.skipped.push(name),
            _ => ended.extend(open.pop()),
        }
    }
}
