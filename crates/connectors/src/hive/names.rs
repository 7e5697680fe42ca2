//! From fields of a record to the names of its folders.

use std::borrow::Cow;
use std::fmt::Write;

use chainring_chain::Fallible;
use serde::Serialize;

use super::NULL;
use crate::message::{Excerpt, no_such, permanent};
use crate::value::{Value, ValueError, to_value};

/// What file systems allow for one name.
const LONGEST_NAME: usize = 255;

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
