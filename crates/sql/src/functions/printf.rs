//! `PRINTF`, with the formats of Java's `String.format`.

use std::sync::LazyLock;

use regex::{Captures, Regex};

use super::strings::check_size;
use super::{Call, Typed};
use crate::Result;
use crate::data::decimal::{Decimal, Rounding};
use crate::data::time::Zone;
use crate::data::{Fault, Type, Value, text};

/// Its groups are the argument's number, the flags, the width, the precision and the conversion.
static SPECIFIER: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?s)%(?:([0-9]+)\$)?([-+ 0,(#]*)([0-9]+)?(?:\.([0-9]+))?(.?)")
        .expect("it is valid")
});

pub fn bind(call: Call<'_>) -> Result<Typed> {
    let types = Vec::from_iter(call.args.iter().map(|arg| arg.ty.clone()));
    call.lenient(Type::STRING, move |args| {
        if args[0].is_null() {
            return Ok(Value::Null);
        }
        let (format, mut out, mut copied, mut next) = (args[0].text(), String::new(), 0, 1..);
        for specifier in SPECIFIER.captures_iter(format) {
            out.push_str(&format[copied..specifier.get_match().start()]);
            copied = specifier.get_match().end();
            let piece = match &specifier[5] {
                "%" => Some("%".to_owned()),
                "n" => Some("\n".to_owned()),
                _ => {
                    let index = number(&specifier, 1).or_else(|| next.next()).filter(|it| *it > 0);
                    let arg = index.and_then(|index| args.get(index).zip(types.get(index)));
                    arg.map_or(Ok(None), |(value, ty)| convert(&specifier, value, ty))?
                }
            };
            // As in Flink, a format that does not fit its arguments gives NULL.
            let Some(piece) = piece else { return Ok(Value::Null) };
            out.push_str(&piece);
        }
        Ok((out + &format[copied..]).into())
    })
}

fn number(specifier: &Captures<'_>, group: usize) -> Option<usize> {
    specifier.get(group).map(|digits| digits.as_str().parse().unwrap_or(usize::MAX))
}

fn convert(
    specifier: &Captures<'_>,
    value: &Value<'_>,
    ty: &Type,
) -> Result<Option<String>, Fault> {
    let (flags, conversion) = (&specifier[2], &specifier[5]);
    let (width, precision) = (number(specifier, 3).unwrap_or(0), number(specifier, 4));
    check_size(width.max(precision.unwrap_or(0)))?;
    let unsigned = || value.int() as u64 & u64::MAX >> (64 - ty.bits().unwrap_or(64));
    let mut piece = match (&*conversion.to_ascii_lowercase(), value) {
        ("b", Value::Null | Value::Bool(_)) | ("s", Value::Bool(_)) => value.is_true().to_string(),
        ("b", _) => "true".to_owned(),
        ("s" | "d" | "x" | "o" | "f" | "e" | "c", Value::Null) => "null".to_owned(),
        ("s", _) => {
            let mut printed = String::new();
            text::print(value, ty, &Zone::utc(), &mut printed);
            printed.chars().take(precision.unwrap_or(usize::MAX)).collect()
        }
        ("d", Value::Int(whole)) => signed(whole.to_string(), flags, width),
        ("x", Value::Int(_)) => signed(format!("{:x}", unsigned()), flags, width),
        ("o", Value::Int(_)) => signed(format!("{:o}", unsigned()), flags, width),
        ("c", Value::Int(code)) => String::from_iter(char::from_u32(*code as u32)),
        ("f", Value::Float(number)) => {
            let places = precision.unwrap_or(6).min(400);
            // Java rounds the shortest decimal half up, and Rust the exact binary value.
            let digits =
                Decimal::of_f64(*number).and_then(|it| it.rescale(places as i32, Rounding::HalfUp));
            let rounded = digits.map(|digits| Decimal::new(digits, places as i32).to_string());
            signed(
                rounded.unwrap_or_else(|| format!("{number:.places$}").replace("inf", "Infinity")),
                flags,
                width,
            )
        }
        ("e", Value::Float(number)) => {
            let printed = format!("{number:.*e}", precision.unwrap_or(6).min(400));
            let in_java = printed.split_once('e').and_then(|(digits, power)| {
                Some(format!("{digits}e{:+03}", power.parse::<i32>().ok()?))
            });
            signed(in_java.unwrap_or_else(|| printed.replace("inf", "Infinity")), flags, width)
        }
        ("d" | "x" | "o" | "f" | "e" | "c" | "", _) => return Ok(None),
        ("a" | "g" | "h" | "t", _) => {
            return Err(Fault::new(format_args!("the conversion %{conversion} is not supported")));
        }
        _ => return Ok(None),
    };
    if conversion.starts_with(char::is_uppercase) {
        piece = piece.to_uppercase();
    }
    let spaces = " ".repeat(width.saturating_sub(piece.chars().count()));
    Ok(Some(if flags.contains('-') { piece + &spaces } else { spaces + &piece }))
}

/// Applies the flags for signs, groups of thousands and leading zeros.
fn signed(number: String, flags: &str, width: usize) -> String {
    let (sign, end) = match number.starts_with('-') {
        true if flags.contains('(') => ("(", ")"),
        true => ("-", ""),
        false => (["+", " "].into_iter().find(|sign| flags.contains(sign)).unwrap_or(""), ""),
    };
    let mut digits = number.trim_start_matches('-').to_owned();
    if flags.contains(',') {
        let whole = digits.find('.').unwrap_or(digits.len());
        (1..whole)
            .rev()
            .filter(|at| (whole - at).is_multiple_of(3))
            .for_each(|at| digits.insert(at, ','));
    }
    let zeros = if flags.contains('0') {
        width.saturating_sub(sign.len() + digits.len() + end.len())
    } else {
        0
    };
    [sign, &"0".repeat(zeros), &digits, end].concat()
}
