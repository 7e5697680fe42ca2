//! From the folders above a file to fields of its records.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use percent_encoding::percent_decode_str;
use serde::de::{DeserializeOwned, DeserializeSeed};

use super::NULL;
use crate::cell::{Cell, Shape};
use crate::message::simplify;
use crate::read::{ReadOptions, has_wildcard};
use crate::store::is_on_s3;
use crate::value::{Field, Row, Value, ValueError};

/// Each field that may be text or not doubles the ways to offer a record.
const MOST_GUESSES: usize = 6;

/// The folders that a source's inputs name. `None` if the user wants no fields from folders.
#[derive(Clone, Debug, Default)]
pub struct FolderRoots(Option<Arc<[PathBuf]>>);

impl FolderRoots {
    pub(crate) fn new(inputs: &[PathBuf], options: &ReadOptions) -> Self {
        let root = |input: &PathBuf| {
            let exists = input.exists();
            let is_literal = |name: &&OsStr| exists || !has_wildcard(name);
            let root = PathBuf::from_iter(input.iter().take_while(is_literal));
            if is_on_s3(input) {
                root
            } else {
                std::path::absolute(Path::new(".").join(&root)).unwrap_or(root)
            }
        };
        Self(options.has_folder_fields.then(|| inputs.iter().map(root).collect()))
    }

    /// Every folder is above the input.
    pub(super) fn none() -> Self {
        Self(Some(Arc::default()))
    }

    /// Of two folders for one field, the deeper counts.
    pub(crate) fn fields_of(&self, file: &Path) -> FolderFields {
        let Some(roots) = &self.0 else { return FolderFields::default() };
        let root = roots
            .iter()
            .filter(|root| file.starts_with(root))
            .map(|root| root.iter().count())
            .min();
        let decode = |text| percent_decode_str(text).decode_utf8().unwrap_or(text.into()).into();
        let mut fields: Vec<FolderField> = Vec::new();
        for (depth, folder) in file.parent().into_iter().flatten().enumerate() {
            let pair = folder.to_str().and_then(|folder| folder.split_once('='));
            if let Some((name, value)) = pair.filter(|it| !it.0.is_empty()) {
                let (name, text): (String, _) =
                    (decode(name), (value != NULL).then(|| decode(value)));
                fields.retain(|earlier| earlier.name != name);
                fields.push(FolderField {
                    name,
                    text,
                    aliases: Vec::new(),
                    guess: None,
                    is_below_root: root.is_some_and(|root| depth >= root),
                });
            }
        }
        FolderFields(fields)
    }
}

/// The fields that the folders above a file give to each of its records.
#[derive(Clone, Debug, Default)]
pub struct FolderFields(Vec<FolderField>);

#[derive(Clone, Debug)]
struct FolderField {
    name: String,
    /// `None` is null.
    text: Option<String>,
    is_below_root: bool,
    /// All names that the record's type has for it.
    aliases: Vec<&'static str>,
    /// The number or the bool that it looks like, for a type that does not say what it wants.
    guess: Option<Value<'static>>,
}

impl FolderField {
    fn is_among(&self, is_there: impl Fn(&str) -> bool) -> bool {
        is_there(&self.name) || self.aliases.iter().any(|alias| is_there(alias))
    }

    #[inline]
    fn value(&self) -> Value<'_> {
        self.text.as_deref().map_or(Value::Null, Value::Untyped)
    }
}

/// Only what a sink spells so, which `007` is not.
fn guess(text: &str) -> Option<Value<'static>> {
    let json: serde_json::Value = text.parse().ok()?;
    match Value::of_json(&json) {
        Value::Bool(truth) => Some(Value::Bool(truth)),
        Value::Signed(number, bits) => Some(Value::Signed(number, bits)),
        Value::Unsigned(number, bits) => Some(Value::Unsigned(number, bits)),
        Value::Double(number) if number.to_string() == text => Some(Value::Double(number)),
        _ => None,
    }
}

/// A field of a record, from its file or from a folder.
enum Either<'a, F> {
    Own(F),
    Text(&'a FolderField),
    Guess(&'a Value<'static>),
}

impl<'de, F: Field<'de>> Field<'de> for Either<'_, F> {
    fn is_null(&self) -> bool {
        match self {
            Self::Own(field) => field.is_null(),
            Self::Text(field) => field.text.is_none(),
            Self::Guess(_) => false,
        }
    }

    #[inline]
    fn read<S: DeserializeSeed<'de>>(self, seed: S) -> Result<S::Value, ValueError> {
        match self {
            Self::Own(field) => field.read(seed),
            Self::Text(field) => seed.deserialize(field.value()),
            Self::Guess(value) => seed.deserialize(value.clone()),
        }
    }
}

impl FolderFields {
    /// Those that a `T` takes.
    pub(crate) fn taken_by<T: DeserializeOwned>(mut self) -> Self {
        match Shape::of::<T>() {
            Shape::Struct(names) => {
                let mut taken = Self::default();
                for mut field in self.named(names).0 {
                    field.aliases = Shape::aliases::<T>(&field.name);
                    taken = taken.without(|name| field.aliases.contains(&name));
                    taken.0.push(field);
                }
                taken
            }
            Shape::Map => {
                self = if Shape::is_flattened::<T>() { self } else { self.below_root() };
                let guesses =
                    self.0.iter_mut().filter_map(|it| Some((guess(it.text.as_ref()?)?, it)));
                guesses.take(MOST_GUESSES).for_each(|(guess, field)| field.guess = Some(guess));
                self
            }
            Shape::Positional => Self::default(),
        }
    }

    /// A record that takes any name gets none from the folders that the input merely lies in.
    pub(crate) fn below_root(mut self) -> Self {
        self.0.retain(|field| field.is_below_root);
        self
    }

    /// Those that have these names, whatever their case and punctuation, and now spelt so.
    pub(crate) fn named(self, names: &[impl AsRef<str>]) -> Self {
        let mut named: Vec<FolderField> = Vec::new();
        for field in self.0 {
            let find = |is_it: &dyn Fn(&str) -> bool| {
                names.iter().map(AsRef::as_ref).find(|name| is_it(name))
            };
            if let Some(name) = find(&|it| it == field.name)
                .or_else(|| find(&|it| simplify(it) == simplify(&field.name)))
            {
                named.retain(|earlier| earlier.name != name);
                named.push(FolderField { name: name.to_owned(), ..field });
            }
        }
        Self(named)
    }

    /// Only those that the file does not have itself.
    pub(crate) fn without(mut self, is_in_file: impl Fn(&str) -> bool) -> Self {
        self.0.retain(|field| !field.is_among(&is_in_file));
        self
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Each name with its text, which is `None` for null.
    pub(crate) fn texts(&self) -> impl Iterator<Item = (&str, Option<&str>)> + Clone {
        self.0.iter().map(|field| (&*field.name, field.text.as_deref()))
    }

    /// The place of the field with this name.
    pub(crate) fn position(&self, name: &str) -> Option<usize> {
        self.0.iter().position(|field| field.name == name)
    }

    pub(crate) fn cell(&self, place: usize) -> Cell<'_> {
        Cell::of_folder(self.0[place].text.as_deref(), self.0[place].guess.is_some())
    }

    #[cfg(any(feature = "avro", feature = "parquet"))]
    pub(crate) fn values(&self) -> impl Iterator<Item = (&str, Value<'_>)> {
        self.0.iter().map(|field| (&*field.name, field.value()))
    }

    /// Makes a record of its `own` fields, and of those that it has not by `is_own`.
    ///
    /// Under `flatten`, serde takes all values before any field says what it wants. So a folder such
    /// as `year=2026` is offered as a number first, and as text if the record fails.
    #[inline]
    pub(crate) fn record<'a, 'de, T: DeserializeOwned, F: Field<'de>>(
        &'a self,
        own: impl Iterator<Item = (&'a str, F)> + Clone,
        is_own: impl Fn(&str) -> bool,
    ) -> Result<T, ValueError> {
        let offer = |as_text: u32| {
            let mut bits = (0..).map(|bit| as_text >> bit & 1);
            let others =
                self.0.iter().filter(|it| !it.is_among(&is_own)).map(|it| match &it.guess {
                    Some(guess) if bits.next() == Some(0) => (&*it.name, Either::Guess(guess)),
                    _ => (&*it.name, Either::Text(it)),
                });
            T::deserialize(Row::of(
                own.clone().map(|(name, it)| (name, Either::Own(it))).chain(others),
            ))
        };
        offer(0).or_else(|error| {
            let guesses = self.0.iter().filter(|field| field.guess.is_some()).count();
            (1..1 << guesses).find_map(|as_text| offer(as_text).ok()).ok_or(error)
        })
    }

    #[cfg(feature = "avro")]
    pub(crate) fn has_guesses(&self) -> bool {
        self.0.iter().any(|field| field.guess.is_some())
    }
}
