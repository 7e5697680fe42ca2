//! Values as JSON, spelt as Flink's `json` format spells them.

use std::fmt::Write;

use base64::prelude::{BASE64_STANDARD, Engine};

use super::{Fraction, print, print_time};
use crate::data::decimal::Decimal;
use crate::data::time::{self, Zone};
use crate::data::{Field, Type, Value};

/// The choices in that spelling.
#[derive(Clone, Copy, Debug, Default)]
pub struct Style {
    /// Decimals are strings, so that no reader takes them for doubles.
    pub quotes_decimals: bool,
    /// A `T` stands between the date and the time.
    pub iso_timestamps: bool,
    /// A row's fields are left out if they are `NULL`.
    pub omits_nulls: bool,
    /// The keys of objects are in alphabetical order.
    pub sorts_keys: bool,
}

pub fn write_string(out: &mut String, text: &str) {
    if text.bytes().any(|it| it < b' ' || it == b'"' || it == b'\\') {
        _ = write!(out, "{}", serde_json::Value::from(text));
    } else {
        out.extend(["\"", text, "\""]);
    }
}

/// Appends what a string of a temporal type holds. An instant is in UTC.
pub fn write_time(out: &mut String, value: &Value<'_>, ty: &Type, style: Style) {
    let start = out.len();
    print_time(i128::from(value.int()) * time::tick(ty), ty, Fraction::Trimmed, out);
    if let Some(gap) = out[start..].find(' ').filter(|_| style.iso_timestamps) {
        out.replace_range(start + gap..=start + gap, "T");
    }
    out.push_str(if let Type::TimestampLtz(_) = ty { "Z" } else { "" });
}

pub fn write(out: &mut String, value: &Value<'_>, ty: &Type, style: Style) {
    let quoted = |out: &mut String, write: &dyn Fn(&mut String)| {
        out.push('"');
        write(out);
        out.push('"');
    };
    let plain = |out: &mut String| print(value, ty, &Zone::utc(), out);
    match (value, ty) {
        (Value::Null, _) => out.push_str("null"),
        (Value::Bool(truth), _) => _ = write!(out, "{truth}"),
        (Value::Text(text), _) => write_string(out, text),
        (Value::Bytes(bytes), _) => quoted(out, &|out| BASE64_STANDARD.encode_string(bytes, out)),
        (Value::Float(number), _) if number.is_finite() => plain(out),
        (Value::Decimal(digits), _) if !style.quotes_decimals => {
            _ = write!(out, "{}", Decimal::new(*digits, ty.scale()));
        }
        (Value::Float(_) | Value::Decimal(_), _) => quoted(out, &plain),
        (Value::Int(_), _) if ty.is_temporal() => {
            quoted(out, &|out| write_time(out, value, ty, style))
        }
        (Value::Int(number), _) => _ = write!(out, "{number}"),
        (Value::List(items), Type::Array(element)) => {
            write_array(out, items, std::iter::repeat(&**element), style);
        }
        (Value::List(items), Type::Row(fields)) => write_row(out, items, fields, style),
        (Value::List(_), _) => {
            let (key_type, value_type) = ty.entry().unwrap_or((&Type::Null, &Type::Null));
            let name = |key: &Value<'_>| {
                let mut name = String::from(if key.is_null() { "null" } else { "" });
                if !key.is_null() {
                    print(key, key_type, &Zone::utc(), &mut name);
                }
                name
            };
            write_object(out, value.entries().map(|(key, it)| (name(key), it, value_type)), style);
        }
    }
}

pub fn write_array<'a>(
    out: &mut String,
    items: &[Value<'_>],
    types: impl Iterator<Item = &'a Type>,
    style: Style,
) {
    out.push('[');
    for (index, (item, ty)) in items.iter().zip(types).enumerate() {
        out.push_str(if index > 0 { "," } else { "" });
        write(out, item, ty, style);
    }
    out.push(']');
}

pub fn write_row(out: &mut String, values: &[Value<'_>], fields: &[Field], style: Style) {
    let members = fields.iter().zip(values).map(|(field, value)| (&field.name, value, &field.ty));
    write_object(
        out,
        members.filter(|(_, value, _)| !(style.omits_nulls && value.is_null())),
        style,
    );
}

fn write_object<'a>(
    out: &mut String,
    members: impl Iterator<Item = (impl AsRef<str>, &'a Value<'a>, &'a Type)>,
    style: Style,
) {
    let mut members = Vec::from_iter(members);
    if style.sorts_keys {
        members.sort_by(|a, b| a.0.as_ref().cmp(b.0.as_ref()));
    }
    out.push('{');
    for (index, (name, value, ty)) in members.into_iter().enumerate() {
        out.push_str(if index > 0 { "," } else { "" });
        write_string(out, name.as_ref());
        out.push(':');
        write(out, value, ty, style);
    }
    out.push('}');
}
