//! `LIKE`, `SIMILAR TO`, and regular expressions in Java's syntax.

use std::sync::Arc;

use arrow::array::ArrayRef;
use datafusion_expr::ColumnarValue;
use fancy_regex::{NoExpand, Regex};
use parking_lot::Mutex;
use thread_local::ThreadLocal;

use super::{Call, Function, Typed, function};
use crate::Result;
use crate::data::{Fault, Type, Value};

const STRING: Type = Type::STRING;

pub const FUNCTIONS: &[Function] = &[
    function("$LIKE(s STRING, pattern STRING[, escape STRING])", like),
    function("$SIMILAR TO(s STRING, pattern STRING[, escape STRING])", |call| {
        let escape = escape_of(&call)?;
        let pattern =
            Prepared::new(&call, 1, move |pattern| compile(&wildcards(pattern, escape, true)?))?;
        call.strict(Type::Boolean, move |args| {
            Ok(pattern.of(args)?.is_match(args[0].text()).map_err(failed)?.into())
        })
    }),
    function("REGEXP(s STRING, regex STRING)", |call| {
        matching(call, Type::Boolean, |regex, args| Ok(regex.is_match(args[0].text())?.into()))
    }),
    function("REGEXP_COUNT(s STRING, regex STRING)", |call| {
        matching(call, Type::Int, |regex, args| {
            Ok(regex
                .find_iter(args[0].text())
                .try_fold(0, |count, found| found.map(|_| count + 1))?
                .into())
        })
    }),
    function("REGEXP_EXTRACT(s STRING, regex STRING[, group INTEGER])", |call| {
        matching(call, STRING, |regex, args| {
            let group = args.get(2).map_or(0, Value::int) as usize;
            Ok(regex.captures(args[0].text())?.and_then(|it| Some(it.get(group)?.as_str())).into())
        })
    }),
    function("REGEXP_EXTRACT_ALL(s STRING, regex STRING[, group INTEGER])", |call| {
        matching(call, STRING.array(), |regex, args| {
            match args.get(2).map_or(1, Value::int) as usize {
                group if group >= regex.captures_len() => Ok(Value::Null),
                group => regex
                    .captures_iter(args[0].text())
                    .map(|it| Ok(it?.get(group).map(|it| it.as_str())))
                    .collect(),
            }
        })
    }),
    function("REGEXP_INSTR(s STRING, regex STRING)", |call| {
        matching(call, Type::Int, |regex, args| {
            let before = regex.find(args[0].text())?.map(|found| &args[0].text()[..found.start()]);
            Ok(before.map_or(0, |before| before.encode_utf16().count() as i64 + 1).into())
        })
    }),
    function("REGEXP_SUBSTR(s STRING, regex STRING)", |call| {
        matching(call, STRING, |regex, args| {
            Ok(regex.find(args[0].text())?.map(|it| it.as_str()).into())
        })
    }),
    function("REGEXP_REPLACE(s STRING, regex STRING, replacement STRING)", |call| {
        matching(call, STRING, |regex, args| {
            Ok(replace_all(regex, args[0].text(), args[2].text())?.into())
        })
    }),
    function("STR_TO_MAP(s STRING[, between_pairs STRING, within_pair STRING])", |mut call| {
        let defaults = [",", "="].map(|separator| Typed::literal(separator, STRING));
        call.args.extend(defaults.into_iter().skip(call.args.len() - 1));
        let (between, within) = (Prepared::new(&call, 1, java)?, Prepared::new(&call, 2, java)?);
        call.strict(Type::Map(STRING.into(), STRING.into()), move |args| {
            str_to_map(args[0].text(), &*between.of(args)?, &*within.of(args)?).map_err(failed)
        })
    }),
];

/// What is made of an argument such as a pattern: once if it is a literal, and else when it changes.
pub(super) enum Prepared<T: Send> {
    /// Each thread makes its own, as a regular expression that is shared has counters to fight over.
    Literal {
        text: String,
        make: Box<Make<T>>,
        made: Box<ThreadLocal<T>>,
    },
    Varying {
        index: usize,
        make: Box<Make<T>>,
        last: Mutex<Option<(String, Arc<T>)>>,
    },
}

type Make<T> = dyn Fn(&str) -> Result<T, Fault> + Send + Sync;

/// A `T` that is borrowed or shared.
pub(super) enum Made<'a, T> {
    Borrowed(&'a T),
    Shared(Arc<T>),
}

impl<T> std::ops::Deref for Made<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        match self {
            Self::Borrowed(made) => made,
            Self::Shared(made) => made,
        }
    }
}

impl<T: Send> Prepared<T> {
    pub fn new(
        call: &Call<'_>,
        index: usize,
        make: impl Fn(&str) -> Result<T, Fault> + Send + Sync + 'static,
    ) -> Result<Self> {
        match call.args[index].constant() {
            Some(Value::Text(text)) => {
                make(&text).map_err(|it| call.place.error(it))?;
                Ok(Self::Literal { text: text.into(), make: Box::new(make), made: Box::default() })
            }
            _ => Ok(Self::Varying { index, make: Box::new(make), last: Mutex::default() }),
        }
    }

    #[inline]
    pub fn of(&self, args: &[Value<'_>]) -> Result<Made<'_, T>, Fault> {
        let (text, make, mut last) = match self {
            Self::Literal { text, make, made } => {
                return made.get_or_try(|| make(text)).map(Made::Borrowed);
            }
            Self::Varying { index, make, last } => (args[*index].text(), make, last.lock()),
        };
        Ok(Made::Shared(match &*last {
            Some((known, made)) if known == text => made.clone(),
            _ => last.insert((text.to_owned(), Arc::new(make(text)?))).1.clone(),
        }))
    }
}

fn failed(error: fancy_regex::Error) -> Fault {
    Fault::new(format_args!("the regular expression cannot be used: {error}"))
}

fn compile(pattern: &str) -> Result<Regex, Fault> {
    Regex::new(pattern).map_err(failed)
}

fn matching(
    call: Call<'_>,
    ty: Type,
    row: for<'a> fn(&Regex, &'a [Value<'a>]) -> fancy_regex::Result<Value<'a>>,
) -> Result<Typed> {
    let regex = Prepared::new(&call, 1, java)?;
    let kernel = call.kernel(ty, move |args| row(&*regex.of(args)?, args).map_err(failed));
    call.finish(kernel.strict().costly())
}

/// Compiles a pattern of Java's, whose classes such as `\w` are ASCII only.
fn java(pattern: &str) -> Result<Regex, Fault> {
    const POSIX: [&str; 13] = [
        "Lower", "Upper", "ASCII", "Alpha", "Digit", "Alnum", "Punct", "Graph", "Print", "Blank",
        "Cntrl", "XDigit", "Space",
    ];
    let (mut out, mut rest) = (String::new(), pattern);
    while let Some((before, escape)) = rest.split_once('\\') {
        out.push_str(before);
        let mut marks = escape.chars();
        let mark =
            marks.next().ok_or_else(|| Fault::new("the regular expression ends in a backslash"))?;
        rest = marks.as_str();
        let class =
            |name: &str| format!("[{}[:{name}:]]", if mark.is_uppercase() { "^" } else { "" });
        let braced = rest.strip_prefix('{').and_then(|it| it.split_once('}'));
        out.push_str(&match mark {
            'w' | 'W' => class("word"),
            'd' | 'D' => class("digit"),
            's' | 'S' => class("space"),
            'h' | 'H' => class("blank"),
            'p' | 'P' if let Some((name, after)) = braced.filter(|it| POSIX.contains(&it.0)) => {
                rest = after;
                class(&name.to_lowercase())
            }
            'Q' => {
                let literal;
                (literal, rest) = rest.split_once(r"\E").unwrap_or((rest, ""));
                regex::escape(literal)
            }
            _ if mark.is_ascii_alphanumeric() => format!("\\{mark}"),
            _ => regex::escape(&mark.to_string()),
        });
    }
    compile(&(out + rest))
}

/// Unlike Rust, Java also finds an empty match right after another match.
fn replace_all(regex: &Regex, text: &str, replacement: &str) -> fancy_regex::Result<String> {
    if !regex.is_match("")? {
        return Ok(regex.try_replacen(text, 0, NoExpand(replacement))?.into_owned());
    }
    let (mut out, mut copied, mut next) = (String::new(), 0, Some(0));
    while let Some(found) = next.map(|from| regex.find_from_pos(text, from)).transpose()?.flatten()
    {
        out.extend([&text[copied..found.start()], replacement]);
        copied = found.end();
        let following = text[copied..].chars().next().map(|it| copied + it.len_utf8());
        next = if found.range().is_empty() { following } else { Some(copied) };
    }
    Ok(out + &text[copied..])
}

fn str_to_map<'a>(
    text: &'a str,
    between: &Regex,
    within: &Regex,
) -> fancy_regex::Result<Value<'a>> {
    let mut pairs = between.split(text).collect::<Result<Vec<_>, _>>()?;
    while pairs.pop_if(|pair| pair.is_empty()).is_some() {}
    let entry = |pair: &'a str| {
        Ok(match within.find(pair)? {
            Some(found) => (pair[..found.start()].into(), pair[found.end()..].into()),
            None => (pair.into(), Value::Null),
        })
    };
    pairs.into_iter().map(entry).collect::<Result<Vec<_>, _>>().map(Value::map)
}

fn escape_of(call: &Call<'_>) -> Result<Option<char>> {
    let escape = (call.args.len() > 2).then(|| call.literal(2)).transpose()?;
    let invalid = |_| call.place.error("ESCAPE takes one character");
    escape.map(|escape| escape.text().parse().map_err(invalid)).transpose()
}

/// The regular expression for a pattern of `LIKE`, or of `SIMILAR TO`, which has operators too.
fn wildcards(pattern: &str, escape: Option<char>, has_operators: bool) -> Result<String, Fault> {
    let (mut out, mut marks, mut depth) = (String::from("(?s)^(?:"), pattern.chars(), 0);
    while let Some(mark) = marks.next() {
        match mark {
            _ if Some(mark) == escape => {
                let special = |next: &char| has_operators || ['_', '%', mark].contains(next);
                let invalid = || Fault::new("the escape character must come before _, % or itself");
                out.push_str(&regex::escape(
                    &marks.next().filter(special).ok_or_else(invalid)?.to_string(),
                ));
            }
            '[' | ']' if has_operators => {
                depth += if mark == '[' { 1 } else { -1 };
                out.push(mark);
            }
            _ if depth > 0 && mark != '\\' => out.push(mark),
            '_' => out.push('.'),
            '%' => out.push_str(".*"),
            '|' | '*' | '+' | '?' | '{' | '}' | '(' | ')' if has_operators => out.push(mark),
            _ => out.push_str(&regex::escape(&mark.to_string())),
        }
    }
    for class in
        ["ALPHA", "UPPER", "LOWER", "DIGIT", "SPACE", "ALNUM"].iter().filter(|_| has_operators)
    {
        out = out.replace(&format!("[:{class}:]"), &format!("[[:{}:]]", class.to_lowercase()));
    }
    Ok(out.replace("[:WHITESPACE:]", "[[:space:]]") + ")$")
}

fn like(call: Call<'_>) -> Result<Typed> {
    let escape = escape_of(&call)?;
    let pattern =
        Prepared::new(&call, 1, move |pattern| compile(&wildcards(pattern, escape, false)?))?;
    let mut kernel = call.kernel(Type::Boolean, move |args| {
        Ok(pattern.of(args)?.is_match(args[0].text()).map_err(failed)?.into())
    });
    // Arrow has quick paths for prefixes and the like, but takes a backslash for an escape.
    if escape.is_none() && call.args[1].constant().is_some_and(|it| !it.text().contains('\\')) {
        kernel = kernel.vectorised(|call| match &call.args[..] {
            [ColumnarValue::Array(texts), ColumnarValue::Scalar(pattern)] => {
                Some(Arc::new(arrow::compute::like(texts, &pattern.to_scalar().ok()?).ok()?)
                    as ArrayRef)
            }
            _ => None,
        });
    }
    call.finish(kernel.strict())
}
