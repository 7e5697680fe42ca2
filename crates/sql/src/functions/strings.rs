//! Functions of text. Positions count characters from 1.

use std::borrow::Cow;
use std::sync::Arc;

use arrow::array::{AsArray, StringViewBuilder};
use datafusion_expr::ColumnarValue;
use datafusion_functions::{string, unicode};
use memchr::memmem;

use super::{Call, Function, Typed, function, printf};
use crate::Result;
use crate::data::search::positions;
use crate::data::{Fault, Type, Value};

const STRING: Type = Type::STRING;

/// The most bytes that a function makes by repeating text.
const LONGEST_RESULT: usize = 1 << 28;

pub const FUNCTIONS: &[Function] = &[
    function("||(parts BYTES...)", concat),
    function("CONCAT(parts BYTES...)", concat),
    function("CONCAT_WS(separator STRING, parts STRING...)", |call| {
        call.delegate(STRING, string::concat_ws())
    }),
    function("CHAR_LENGTH(s STRING)", |call| call.delegate(Type::Int, unicode::character_length())),
    function("CHARACTER_LENGTH(s STRING)", |call| call.other("CHAR_LENGTH", call.args.clone())),
    function("UPPER(s STRING)", |call| call.delegate(STRING, string::upper())),
    function("LOWER(s STRING)", |call| call.delegate(STRING, string::lower())),
    function("INITCAP(s STRING)", |call| {
        call.strict(STRING, |args| Ok(initcap(args[0].text()).into()))
    }),
    function("REVERSE(s STRING)", |call| call.delegate(STRING, unicode::reverse())),
    function("BTRIM(s STRING[, characters STRING])", |call| call.delegate(STRING, string::btrim())),
    function("LTRIM(s STRING[, characters STRING])", |call| call.delegate(STRING, string::ltrim())),
    function("RTRIM(s STRING[, characters STRING])", |call| call.delegate(STRING, string::rtrim())),
    function("STARTSWITH(s BYTES, prefix BYTES)", |call| {
        call.strict(Type::Boolean, |args| Ok(args[0].bytes().starts_with(args[1].bytes()).into()))
    }),
    function("ENDSWITH(s BYTES, suffix BYTES)", |call| {
        call.strict(Type::Boolean, |args| Ok(args[0].bytes().ends_with(args[1].bytes()).into()))
    }),
    function("SUBSTRING(s STRING, start INTEGER[, length INTEGER])", |call| {
        call.strict(STRING, |args| Ok(substring(args[0].text(), args[1].int(), args.get(2)).into()))
    }),
    function("SUBSTR(s STRING, start INTEGER[, length INTEGER])", |call| {
        call.other("SUBSTRING", call.args.clone())
    }),
    function("LEFT(s STRING, length INTEGER)", |call| {
        call.strict(STRING, |args| Ok(split_at(args[0].text(), args[1].int()).0.into()))
    }),
    function("RIGHT(s STRING, length INTEGER)", |call| {
        call.strict(STRING, |args| {
            let text = args[0].text();
            Ok(split_at(text, length(text).saturating_sub(args[1].int())).1.into())
        })
    }),
    function("LOCATE(part STRING, s STRING[, start INTEGER])", |call| {
        call.strict(Type::Int, |args| {
            Ok(locate(args[0].text(), args[1].text(), args.get(2).map_or(1, Value::int)).into())
        })
    }),
    function("INSTR(s STRING, part STRING[, start INTEGER[, occurrence INTEGER]])", |call| {
        call.strict(Type::Int, |args| {
            let [start, occurrence] = [2, 3].map(|index| args.get(index).map_or(1, Value::int));
            instr(args[0].text(), args[1].text(), start, occurrence).map(Value::from)
        })
    }),
    function("$OVERLAY(s STRING, part STRING, start INTEGER[, length INTEGER])", |call| {
        call.strict(STRING, |args| {
            let (text, part, start) = (args[0].text(), args[1].text(), args[2].int());
            let replaced = args.get(3).map_or(length(part), Value::int);
            let (before, rest) = split_at(text, start.saturating_sub(1));
            Ok(match start {
                _ if start <= 0 || rest.is_empty() => text.into(),
                _ if replaced <= 0 => [before, part].concat().into(),
                _ => [before, part, split_at(rest, replaced).1].concat().into(),
            })
        })
    }),
    function("LPAD(s STRING, length INTEGER, padding STRING)", |call| {
        call.strict(STRING, |args| pad(args, true))
    }),
    function("RPAD(s STRING, length INTEGER, padding STRING)", |call| {
        call.strict(STRING, |args| pad(args, false))
    }),
    function("REPEAT(s STRING, times INTEGER)", |call| {
        call.strict(STRING, |args| {
            let (text, times) = (args[0].text(), args[1].int().max(0) as usize);
            check_size(text.len().saturating_mul(times)).map(|()| text.repeat(times).into())
        })
    }),
    function("REPLACE(s STRING, old STRING, new STRING)", |call| {
        let is_plain = call.args[1].constant().is_some_and(|old| !old.text().is_empty());
        let kernel = call.kernel(STRING, |args| {
            Ok(args[0].text().replace(args[1].text(), args[2].text()).into())
        });
        // Only Java finds the empty string between any two characters.
        call.finish(if is_plain { kernel.delegating(string::replace()) } else { kernel }.strict())
    }),
    function("TRANSLATE(s STRING, from STRING, to STRING)", |call| {
        call.lenient(STRING, |args| {
            let (from, to) = (args[1].text(), args[2].text());
            let translate = |mark| {
                from.chars().position(|it| it == mark).map_or(Some(mark), |at| to.chars().nth(at))
            };
            Ok((!args[0].is_null())
                .then(|| String::from_iter(args[0].text().chars().filter_map(translate)))
                .into())
        })
    }),
    function("SPLIT(s STRING, separator STRING)", |call| {
        call.strict(STRING.array(), |args| {
            Ok(match (args[0].text(), args[1].text()) {
                ("", _) => Value::List(Vec::new()),
                (text, "") => text.split_inclusive(|_| true).collect(),
                (text, separator) => text.split(separator).collect(),
            })
        })
    }),
    function("SPLIT_INDEX(s STRING, separator ANY, index INTEGER)", split_index),
    function("ASCII(s STRING)", |call| {
        call.strict(Type::Int, |args| {
            Ok(args[0].bytes().first().map_or(0, |it| i64::from(*it as i8)).into())
        })
    }),
    function("CHR(code INTEGER)", |call| {
        call.strict(STRING, |args| {
            let code = Some(args[0].int()).filter(|code| *code >= 0);
            Ok(String::from_iter(code.map(|code| char::from(code as u8))).into())
        })
    }),
    function("ELT(index INTEGER, values BYTES...)", |mut call| {
        let ty = call.unify(1)?;
        call.lenient(ty, |args| {
            Ok(args.get(args[0].int() as usize).filter(|_| args[0].int() > 0).cloned().into())
        })
    }),
    function("PRINTF(format STRING[, values ANY...])", printf::bind),
    function("UUID()", |call| {
        call.volatile(Type::Char(36), |_| Ok(uuid::Uuid::new_v4().to_string().into()))
    }),
];

pub(super) fn check_size(bytes: usize) -> Result<(), Fault> {
    match bytes {
        ..=LONGEST_RESULT => Ok(()),
        _ => Err(Fault::new("the result would be longer than 256 MiB")),
    }
}

fn length(text: &str) -> i64 {
    text.chars().count() as i64
}

/// The first so many characters, and the rest.
fn split_at(text: &str, characters: i64) -> (&str, &str) {
    let at = text.char_indices().nth(characters.max(0) as usize);
    text.split_at(at.map_or(text.len(), |(at, _)| at))
}

fn concat(call: Call<'_>) -> Result<Typed> {
    match call.args.iter().any(|arg| arg.ty.is_text()) {
        true => call.strict(STRING, |args| {
            Ok(String::from_iter(args.iter().map(|arg| match arg {
                Value::Bytes(bytes) => String::from_utf8_lossy(bytes),
                text => Cow::Borrowed(text.text()),
            }))
            .into())
        }),
        false => call.strict(Type::BYTES, |args| {
            Ok(Vec::from_iter(args.iter().flat_map(Value::bytes).copied()).into())
        }),
    }
}

/// Only ASCII letters and digits make words.
fn initcap(text: &str) -> String {
    let mut is_in_word = false;
    let recase = |mark: char| match std::mem::replace(&mut is_in_word, mark.is_ascii_alphanumeric())
    {
        true => mark.to_ascii_lowercase(),
        false => mark.to_ascii_uppercase(),
    };
    text.chars().map(recase).collect()
}

fn substring<'a>(text: &'a str, start: i64, wanted: Option<&Value<'_>>) -> Option<&'a str> {
    let wanted = Some(wanted.map_or(i64::MAX, Value::int)).filter(|wanted| *wanted >= 0)?;
    let skipped = if start < 0 { length(text) + start } else { (start - 1).max(0) };
    Some(if skipped < 0 { "" } else { split_at(split_at(text, skipped).1, wanted).0 })
}

fn locate(part: &str, text: &str, start: i64) -> i64 {
    let (before, rest) = split_at(text, start.saturating_sub(1));
    match rest.find(part) {
        _ if part.is_empty() => 1,
        Some(at) => length(&text[..before.len() + at]) + 1,
        None => 0,
    }
}

/// A negative start counts from the end, and searches backwards.
fn instr(text: &str, part: &str, start: i64, occurrence: i64) -> Result<i64, Fault> {
    if occurrence <= 0 {
        return Err(Fault::new("the occurrence must be positive"));
    }
    let (all, nth) = (length(text), occurrence as usize - 1);
    let found =
        text.char_indices().zip(1..=all).filter(|((at, _), _)| text[*at..].starts_with(part));
    let positions = Vec::from_iter(found.map(|(_, position)| position));
    let position = match start {
        0 => None,
        _ if part.is_empty() => Some(if start > 0 { 1 } else { all + 1 }),
        1.. => positions.into_iter().filter(|it| *it >= start).nth(nth),
        _ => positions.into_iter().rev().filter(|it| it + length(part) <= all + start + 2).nth(nth),
    };
    Ok(position.unwrap_or(0))
}

/// Lengths are in UTF-16 units, as Java has them.
fn pad<'a>(args: &'a [Value<'a>], on_left: bool) -> Result<Value<'a>, Fault> {
    let (text, padding) = (args[0].text(), args[2].text());
    let Some(wanted) = usize::try_from(args[1].int()).ok().filter(|_| !padding.is_empty()) else {
        return Ok(Value::Null);
    };
    check_size(wanted)?;
    let kept = Vec::from_iter(text.encode_utf16().take(wanted));
    let added = Vec::from_iter(padding.encode_utf16().cycle().take(wanted - kept.len()));
    let units = if on_left { [added, kept] } else { [kept, added] }.concat();
    Ok(String::from_iter(char::decode_utf16(units).map(|it| it.unwrap_or('?'))).into())
}

/// The separator is text, or the code of a character.
fn split_index(mut call: Call<'_>) -> Result<Typed> {
    if call.ty(1).is_integer() {
        call.args[1] = call.other("CHR", [call.args[1].clone()])?;
    } else if !call.ty(1).is_text() {
        return Err(call.mismatch());
    }
    let constants = [1, 2].map(|index| call.args[index].constant().filter(|it| !it.is_null()));
    let kernel = call.kernel(STRING, |args| {
        let Ok(index) = usize::try_from(args[2].int()) else { return Ok(Value::Null) };
        Ok(match (args[0].text(), args[1].text()) {
            ("", _) => None,
            (text, "") => text.split(char::is_whitespace).nth(index),
            (text, separator) if let [mark] = separator.as_bytes() => {
                field(text, positions(*mark, text.as_bytes()), 1, index)
            }
            (text, separator) => {
                field(text, memmem::find_iter(text.as_bytes(), separator), separator.len(), index)
            }
        }
        .into())
    });
    let kernel = kernel.vectorised(move |call| {
        let ([Some(separator), Some(index)], ColumnarValue::Array(texts)) =
            (&constants, &call.args[0])
        else {
            return None;
        };
        let (&[mark], Ok(index)) = (separator.bytes(), usize::try_from(index.int())) else {
            return None;
        };
        let mut pieces = StringViewBuilder::with_capacity(texts.len());
        for text in texts.as_string_view_opt()? {
            let text = text.filter(|text| !text.is_empty());
            pieces.append_option(
                text.and_then(|it| field(it, positions(mark, it.as_bytes()), 1, index)),
            );
        }
        Some(Arc::new(pieces.finish()))
    });
    call.finish(kernel.strict())
}

/// The piece with this index between separators of this length at these offsets.
#[inline(always)]
fn field(
    text: &str,
    mut separators: impl Iterator<Item = usize>,
    length: usize,
    index: usize,
) -> Option<&str> {
    let start = if index == 0 { 0 } else { separators.nth(index - 1)? + length };
    Some(&text[start..separators.next().unwrap_or(text.len())])
}
