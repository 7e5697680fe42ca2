//! The JSON functions. The parser hands their clauses over as literal arguments.

use std::collections::BTreeMap;

use datafusion_expr::{Expr, ScalarUDFImpl};
use serde_json::value::RawValue;

use super::json_path::{Found, JsonPath, write_array, write_compact};
use super::regexp::Prepared;
use super::{Call, Function, Kernel, Typed, function};
use crate::Result;
use crate::data::text::json::{self, Style};
use crate::data::time::Zone;
use crate::data::{Fault, Type, Value, text};

const STRING: Type = Type::STRING;

pub const FUNCTIONS: &[Function] = &[
    function("$IS JSON(s ANY, kind STRING)", |call| {
        call.lenient(Type::Boolean, |args| {
            let first = serde_json::from_str::<&RawValue>(args[0].text())
                .ok()
                .map(|it| it.get().as_bytes()[0]);
            Ok(match args[1].text() {
                "OBJECT" => first == Some(b'{'),
                "ARRAY" => first == Some(b'['),
                "SCALAR" => first.is_some_and(|it| !b"{[".contains(&it)),
                _ => first.is_some(),
            }
            .into())
        })
    }),
    function("$JSON_EXISTS(json STRING, path STRING, on_error STRING)", |call| {
        let path = Prepared::new(&call, 1, JsonPath::new)?;
        call.strict(Type::Boolean, move |args| {
            match (path.of(args)?.find(args[0].text()), args[2].text()) {
                (Found::One(_) | Found::Many(_), _) | (Found::Error, "TRUE") => Ok(true.into()),
                (Found::Error, "UNKNOWN") => Ok(Value::Null),
                (Found::Error, "ERROR") => Err(not_found()),
                _ => Ok(false.into()),
            }
        })
    }),
    function(
        "$JSON_VALUE(json STRING, path STRING, type ANY, on_empty STRING, default ANY, on_error STRING, default ANY)",
        json_value,
    ),
    function(
        "$JSON_QUERY(json STRING, path STRING, type ANY, wrapper STRING, on_empty STRING, on_error STRING)",
        json_query,
    ),
    function("$JSON_OBJECT(on_null STRING[, key STRING, value ANY...])", json_object),
    function("$JSON_ARRAY(on_null STRING[, values ANY...])", |call| {
        let (skips_nulls, write) = (call.literal(0)?.text() == "ABSENT", writer(&call));
        call.lenient(STRING, move |args| {
            let present = (1..args.len()).filter(|index| !(skips_nulls && args[*index].is_null()));
            Ok(format!("[{}]", Vec::from_iter(present.map(|index| write(args, index))).join(","))
                .into())
        })
    }),
    function("JSON(s STRING)", |call| {
        call.strict(STRING, |args| match serde_json::from_str(args[0].text()) {
            _ if args[0].text().trim().is_empty() => Ok(Value::Null),
            Ok(json) => compact(json).map(Value::from),
            Err(_) => Err(Fault::new("it is not JSON")),
        })
    }),
    function("JSON_STRING(value ANY)", |call| {
        let write = writer(&call);
        call.strict(STRING, move |args| Ok(write(args, 0).into()))
    }),
    function("JSON_QUOTE(s STRING)", |call| {
        call.strict(STRING, |args| {
            let escape = |unit: u16| match u8::try_from(unit) {
                Ok(b'/') => "\\/".to_owned(),
                Ok(ascii @ ..0x80) => char::from(ascii).to_string(),
                _ => format!("\\u{unit:04x}"),
            };
            Ok(String::from_iter(
                serde_json::Value::from(args[0].text()).to_string().encode_utf16().map(escape),
            )
            .into())
        })
    }),
    function("JSON_UNQUOTE(s STRING)", |call| {
        call.strict(STRING, |args| {
            Ok(serde_json::from_str::<String>(args[0].text()).map_or(args[0].clone(), Value::from))
        })
    }),
];

fn not_found() -> Fault {
    Fault::new("the path leads to no such value")
}

fn compact(json: &RawValue) -> Result<String, Fault> {
    let mut out = String::new();
    write_compact(&mut out, json, 0).map(|()| out)
}

/// Whether an expression makes JSON, which then goes into other JSON as it is and not as a string.
pub fn is_json_constructor(expr: &Expr) -> bool {
    Kernel::of(expr)
        .is_some_and(|(kernel, _)| ["$JSON_OBJECT", "$JSON_ARRAY", "JSON"].contains(&kernel.name()))
}

/// Gives the JSON of the argument with an index.
fn writer(call: &Call<'_>) -> impl Fn(&[Value<'_>], usize) -> String + use<> {
    let types = Vec::from_iter(
        call.args.iter().map(|arg| (arg.ty.clone(), is_json_constructor(&arg.expr))),
    );
    move |args, index| {
        let mut out = String::new();
        match (&args[index], &types[index]) {
            (Value::Text(json), (_, true)) => out.push_str(json),
            (value, (ty, _)) => json::write(
                &mut out,
                value,
                ty,
                Style { iso_timestamps: true, sorts_keys: true, ..Style::default() },
            ),
        }
        out
    }
}

fn json_object(call: Call<'_>) -> Result<Typed> {
    if call.args.iter().skip(1).step_by(2).any(|key| !key.ty.is_text()) {
        return Err(call.place.error("the keys of JSON_OBJECT must be text"));
    }
    let (skips_nulls, write) = (call.literal(0)?.text() == "ABSENT", writer(&call));
    call.lenient(STRING, move |args| {
        let present =
            (2..args.len()).step_by(2).filter(|index| !(skips_nulls && args[*index].is_null()));
        let members = BTreeMap::from_iter(present.map(|index| (args[index - 1].text(), index)));
        let members = members
            .into_values()
            .map(|index| format!("{}:{}", write(args, index - 1), write(args, index)));
        Ok(format!("{{{}}}", Vec::from_iter(members).join(",")).into())
    })
}

fn json_value(mut call: Call<'_>) -> Result<Typed> {
    let (path, ty) = (Prepared::new(&call, 1, JsonPath::new)?, call.ty(2).clone());
    if !matches!(ty, Type::Varchar(_) | Type::Char(_) | Type::Boolean | Type::Int | Type::Double) {
        return Err(call.place.error("JSON_VALUE returns only STRING, BOOLEAN, INTEGER or DOUBLE"));
    }
    [4, 6].into_iter().try_for_each(|default| call.coerce(default, &ty))?;
    call.lenient(ty.clone(), move |args| {
        let instead = |clause: usize| match args[clause].text() {
            "ERROR" => Err(not_found()),
            _ => Ok(args[clause + 1].clone()),
        };
        let path = path.of(args)?;
        let scalar = match path.find(args[0].text()) {
            _ if args[0].is_null() => return Ok(Value::Null),
            Found::One(json) if !json.get().starts_with(['{', '[']) => json.get(),
            Found::One(_) | Found::Many(_) | Found::Empty if !path.is_strict() => {
                return instead(3);
            }
            _ => return instead(5),
        };
        match serde_json::from_str::<String>(scalar) {
            Ok(text) if ty.is_text() => Ok(text.into()),
            Err(_) if ty.is_text() => Ok(scalar.into()),
            _ => text::parse(scalar, &ty, &Zone::utc()),
        }
    })
}

fn json_query(call: Call<'_>) -> Result<Typed> {
    let (path, ty) = (Prepared::new(&call, 1, JsonPath::new)?, call.ty(2).clone());
    if ty != STRING && ty != STRING.array() {
        return Err(call.place.error("JSON_QUERY returns only STRING or ARRAY<STRING>"));
    }
    call.lenient(ty.clone(), move |args| {
        let (path, wrapper) = (path.of(args)?, args[3].text());
        let (mut json, mut clause) =
            (String::new(), args[if path.is_strict() { 5 } else { 4 }].text());
        match path.find(args[0].text()) {
            _ if args[0].is_null() => return Ok(Value::Null),
            Found::One(one) => json = compact(one)?,
            Found::Many(all) => write_array(&mut json, &all, 0)?,
            Found::Empty | Found::Error => {}
        }
        if !json.is_empty()
            && (wrapper == "UNCONDITIONAL" || wrapper == "CONDITIONAL" && !json.starts_with('['))
        {
            json = format!("[{json}]");
        }
        if json.starts_with(['{', '[']) {
            clause = &json;
        }
        match clause {
            "NULL" => Ok(Value::Null),
            "ERROR" => Err(not_found()),
            json if ty == STRING => Ok(json.to_owned().into()),
            json => {
                let text = |it: &RawValue| {
                    serde_json::from_str::<Option<String>>(it.get())
                        .unwrap_or(Some(it.get().into()))
                };
                let elements = serde_json::from_str::<Vec<&RawValue>>(json).ok();
                Ok(elements.map(|all| Value::from_iter(all.into_iter().map(text))).into())
            }
        }
    })
}
