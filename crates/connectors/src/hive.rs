//! Fields that are in the names of folders, as Hive has them: `country=DE/`.

use std::borrow::Cow;
use std::ffi::OsStr;
use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use chainring_chain::Fallible;
use percent_encoding::percent_decode_str;
use serde::Serialize;

use crate::cell::{Cell, Shape};
use crate::message::{Excerpt, no_such, permanent, simplify};
use crate::read::{ReadOptions, has_wildcard};
use crate::store::is_on_s3;
use crate::value::{Value, ValueError, to_value};

/// What Hive, Spark, pyarrow and DuckDB all take for null.
const NULL: &str = "__HIVE_DEFAULT_PARTITION__";

/// What file systems allow for one name.
const LONGEST_NAME: usize = 255;

/// The folders that a source's inputs name. `None` if the user wants no fields from folders.
#[derive(Clone, Debug, Default)]
pub struct FolderRoots(Option<Arc<[PathBuf]>>);

impl FolderRoots {
    pub(crate) fn new(inputs: &[PathBuf], options: &ReadOptions) -> Self {
        let root = |input: &PathBuf| {
            let is_literal = |name: &&OsStr| input.exists() || !has_wildcard(name);
            let root = PathBuf::from_iter(input.iter().take_while(is_literal));
            if is_on_s3(input) {
                root
            } else {
                std::path::absolute(Path::new(".").join(&root)).unwrap_or(root)
            }
        };
        Self(options.has_folder_fields.then(|| inputs.iter().map(root).collect()))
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
}

impl FolderFields {
    /// Those that a type of this shape takes. One that takes any name gets none from the folders that
    /// the input merely lies in.
    pub(crate) fn taken_by(mut self, shape: Shape) -> Self {
        match shape {
            Shape::Struct(fields) => return self.named(fields),
            Shape::Map => self.0.retain(|field| field.is_below_root),
            Shape::Positional => self.0.clear(),
        }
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
        self.0.retain(|field| !is_in_file(&field.name));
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
        Cell::of_folder(self.0[place].text.as_deref())
    }

    #[inline]
    pub(crate) fn values(&self) -> impl Iterator<Item = (&str, Value<'_>)> {
        self.texts().map(|(name, text)| (name, text.map_or(Value::Null, Value::Untyped)))
    }
}

/// [`append_folders`], for a record that is not needed as a value otherwise.
pub(crate) fn append_folders_of(
    record: &impl Serialize,
    names: &[String],
    path: &mut String,
) -> Fallible {
    if names.is_empty() {
        return Ok(());
    }
    let record =
        to_value(record).map_err(|why| permanent(format!("a record has no folder: {why}")))?;
    append_folders(&record, names, path)
}

/// Appends a folder for each of `names`, with the value that `record` has for it.
pub(crate) fn append_folders(record: &Value, names: &[String], path: &mut String) -> Fallible {
    for name in names {
        let is_it = |key: &Value| matches!(key, Value::Text(key) if key == name);
        let value = match record {
            Value::Record(fields) => match fields.iter().find(|it| it.0 == name) {
                Some((_, value)) => Some(value),
                None => {
                    let fields = Vec::from_iter(fields.iter().map(|it| it.0.to_owned()));
                    let why = no_such("field", name, &fields);
                    return Err(permanent(format!("`folders_by_fields`: {why}")));
                }
            },
            Value::Map(entries) => entries.iter().find(|it| is_it(&it.0)).map(|it| &it.1),
            other => {
                let kind = other.kind();
                return Err(permanent(format!("`folders_by_fields` needs a struct, not {kind}")));
            }
        };
        append_folder(name, value.unwrap_or(&Value::Null), path)?;
    }
    Ok(())
}

/// Appends `NAME=VALUE/`, which is one name whatever they hold.
pub(crate) fn append_folder(name: &str, value: &Value, path: &mut String) -> Fallible {
    let refuse = |why: ValueError| {
        permanent(format!(
            "a record has no folder: {}; change it before the sink",
            why.within(name)
        ))
    };
    let start = path.len();
    // Readers pass over names that start so.
    append_escaped(name, name.starts_with(['.', '_']), path);
    path.push('=');
    match text_of(value).map_err(refuse)? {
        Some(text) => append_escaped(&text, text == NULL, path),
        None => path.push_str(NULL),
    }
    if path.len() - start > LONGEST_NAME {
        let name = Excerpt(&path[start..]);
        return Err(refuse(ValueError::new(format_args!("{name} has over {LONGEST_NAME} bytes"))));
    }
    path.push('/');
    Ok(())
}

fn text_of<'a>(value: &'a Value) -> Result<Option<Cow<'a, str>>, ValueError> {
    Ok(Some(match value {
        Value::Null | Value::Skipped => return Ok(None),
        Value::Text(text) => Cow::Borrowed(text),
        Value::Bool(truth) => truth.to_string().into(),
        Value::Signed(number, _) => number.to_string().into(),
        Value::Unsigned(number, _) => number.to_string().into(),
        Value::Float(number) => number.to_string().into(),
        Value::Double(number) => number.to_string().into(),
        Value::Decimal(_) | Value::Time(_) | Value::Date(_) | Value::TimeOfDay(_) => {
            <String as serde::Deserialize>::deserialize(value.clone())?.into()
        }
        _ => return Err(ValueError::new(format_args!("it is {}", value.kind()))),
    }))
}

/// Letters beyond ASCII stay as they are, since Hive decodes each escape as a character.
fn append_escaped(text: &str, escapes_first: bool, path: &mut String) {
    for (at, letter) in text.char_indices() {
        let is_plain = match letter {
            _ if at == 0 && escapes_first => false,
            '-' | '_' | '.' => true,
            _ => letter.is_ascii_alphanumeric() || !letter.is_ascii() && !letter.is_control(),
        };
        if is_plain {
            path.push(letter);
        } else {
            for byte in letter.encode_utf8(&mut [0; 4]).bytes() {
                write!(path, "%{byte:02X}").expect("a string takes all");
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_value_is_one_folder_and_comes_back() {
        let texts =
            ["DE", "", ".", "..", "../../etc", "a/b\\c", "%2F", "a=b", "\0\n\u{85}", "Åland", NULL];
        for text in texts.map(Some).into_iter().chain([None]) {
            let mut path = String::new();
            append_folder("_id", &text.map_or(Value::Null, |it| Value::Text(it.into())), &mut path)
                .unwrap();
            assert!(path.starts_with("%5Fid=") && path.matches(['/', '\\']).count() == 1, "{path}");
            let fields = FolderRoots::new(&[], &ReadOptions::default())
                .fields_of(&Path::new(&path).join("part"));
            assert_eq!(Vec::from_iter(fields.texts()), [("_id", text)]);
        }
    }
}
