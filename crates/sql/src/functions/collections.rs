//! Arrays, maps and rows.

use std::collections::HashSet;

use arrow::array::{Array, AsArray};
use arrow::compute::{is_null, nullif};
use datafusion_expr::ColumnarValue;

use super::{Call, Function, Typed, common_type, function};
use crate::Result;
use crate::data::{Fault, Field, Packed, Type, Value};

/// The function that takes a field out of a row, by name.
pub const FIELD: &str = "$FIELD";

pub const FUNCTIONS: &[Function] = &[
    function("$FIELD(row ANY, name STRING)", field),
    function("$ITEM(collection ANY, index ANY)", item),
    function("ROW(fields ANY...)", |call| {
        let fields = call
            .args
            .iter()
            .enumerate()
            .map(|(at, arg)| Field::new(format!("EXPR${at}"), arg.ty.clone()));
        let ty = Type::Row(fields.collect());
        call.lenient(ty, |args| Ok(args.to_vec().into()))
    }),
    function("$ARRAY(elements ANY...)", |mut call| {
        let ty = call.unify(0)?.array();
        call.lenient(ty, |args| Ok(args.to_vec().into()))
    }),
    function("$MAP(key ANY, value ANY...)", |mut call| {
        let common =
            |first| common_type(call.args.iter().skip(first).step_by(2).map(|arg| &arg.ty));
        let types = common(0).zip(common(1)).filter(|_| call.args.len() % 2 == 0);
        let types: [Type; 2] =
            types.ok_or_else(|| call.mismatch().help("write MAP[key, value, key, value]"))?.into();
        (0..call.args.len()).try_for_each(|index| call.coerce(index, &types[index % 2]))?;
        let [key, value] = types.map(Into::into);
        call.lenient(Type::Map(key, value), |args| {
            Ok(Value::map(args.chunks(2).map(|it| (it[0].clone(), it[1].clone()))))
        })
    }),
    function("CARDINALITY(collection ANY)", |call| match call.ty(0).item() {
        Some(_) => call.strict(Type::Int, |args| Ok((args[0].items().len() as i64).into())),
        None => Err(call.mismatch()),
    }),
    function("ELEMENT(array ARRAY)", |call| {
        let ty = element(&call);
        call.strict(ty, |args| match args[0].items() {
            [_, _, ..] => Err(Fault::new("the array has more than one element")),
            items => Ok(items.first().cloned().into()),
        })
    }),
    function("ARRAY_APPEND(array ARRAY, element ANY)", |call| {
        with_element(call, None, |items, element| items.iter().chain([element]).cloned().collect())
    }),
    function("ARRAY_PREPEND(array ARRAY, element ANY)", |call| {
        with_element(call, None, |items, element| {
            [element].into_iter().chain(items).cloned().collect()
        })
    }),
    function("ARRAY_REMOVE(array ARRAY, element ANY)", |call| {
        with_element(call, None, |items, element| {
            items.iter().filter(|it| *it != element).cloned().collect()
        })
    }),
    function("ARRAY_CONTAINS(array ARRAY, element ANY)", |call| {
        with_element(call, Some(Type::Boolean), |items, element| items.contains(element).into())
    }),
    function("ARRAY_POSITION(array ARRAY, element ANY)", |call| {
        with_element(call, Some(Type::Int), |items, element| {
            let position = items.iter().position(|it| it == element).map_or(0, |at| at as i64 + 1);
            (!element.is_null()).then_some(position).into()
        })
    }),
    function("ARRAY_DISTINCT(array ARRAY)", |call| {
        of_arrays(call, |args| distinct(args[0].items().iter()))
    }),
    function("ARRAY_REVERSE(array ARRAY)", |call| {
        of_arrays(call, |args| args[0].items().iter().rev().cloned().collect())
    }),
    function("ARRAY_CONCAT(arrays ARRAY...)", |call| {
        of_arrays(call, |args| args.iter().flat_map(Value::items).cloned().collect())
    }),
    function("ARRAY_UNION(a ARRAY, b ARRAY)", |call| {
        of_arrays(call, |args| distinct(args.iter().flat_map(Value::items)))
    }),
    function("ARRAY_EXCEPT(a ARRAY, b ARRAY)", |call| of_arrays(call, |args| matched(args, false))),
    function("ARRAY_INTERSECT(a ARRAY, b ARRAY)", |call| {
        of_arrays(call, |args| matched(args, true))
    }),
    function("ARRAY_SLICE(array ARRAY, first INTEGER[, last INTEGER])", |call| {
        let ty = call.ty(0).clone();
        call.strict(ty, |args| {
            let items = args[0].items();
            let position = |given: i64| {
                (if given < 0 { (given + items.len() as i64 + 1).max(0) } else { given.max(1) })
                    as usize
            };
            let (first, last) =
                (position(args[1].int()), args.get(2).map_or(usize::MAX, |it| position(it.int())));
            Ok(items.iter().take(last).skip(first.max(1) - 1).cloned().collect())
        })
    }),
    function("ARRAY_SORT(array ARRAY[, ascending BOOLEAN[, nulls_first BOOLEAN]])", |call| {
        let ty = call.ty(0).clone();
        call.strict(ty, |args| {
            let ascending = args.get(1).is_none_or(Value::is_true);
            let nulls_first = args.get(2).map_or(ascending, Value::is_true);
            let mut items = args[0].items().to_vec();
            items.sort_by(|a, b| if ascending { a.compare(b) } else { b.compare(a) });
            items.sort_by_key(|item| item.is_null() != nulls_first);
            Ok(items.into())
        })
    }),
    function("ARRAY_MAX(array ARRAY)", |call| {
        let ty = element(&call);
        call.strict(ty, |args| Ok(present(&args[0]).max_by(|a, b| a.compare(b)).cloned().into()))
    }),
    function("ARRAY_MIN(array ARRAY)", |call| {
        let ty = element(&call);
        call.strict(ty, |args| Ok(present(&args[0]).min_by(|a, b| a.compare(b)).cloned().into()))
    }),
    function("ARRAY_JOIN(array ARRAY, separator STRING[, for_null STRING])", |call| {
        if !element(&call).is_text() {
            return Err(call.mismatch().help("CAST the array to ARRAY<STRING>"));
        }
        call.strict(Type::STRING, |args| {
            let texts = args[0]
                .items()
                .iter()
                .filter_map(|it| if it.is_null() { args.get(2) } else { Some(it) });
            Ok(Vec::from_iter(texts.map(Value::text)).join(args[1].text()).into())
        })
    }),
    function("MAP_KEYS(map MAP)", |call| column_of_map(call, 0)),
    function("MAP_VALUES(map MAP)", |call| column_of_map(call, 1)),
    function("MAP_ENTRIES(map MAP)", |mut call| {
        Ok(Typed { ty: element(&call).array(), ..call.args.remove(0) })
    }),
    function("MAP_UNION(maps MAP...)", |call| {
        of_arrays(call, |args| {
            Value::map(
                args.iter().flat_map(Value::entries).map(|(key, it)| (key.clone(), it.clone())),
            )
        })
    }),
    function("MAP_FROM_ARRAYS(keys ARRAY, values ARRAY)", |call| {
        let [key, value] = [0, 1].map(|index| call.ty(index).item().unwrap_or(Type::Null).into());
        call.strict(Type::Map(key, value), |args| match (args[0].items(), args[1].items()) {
            (keys, values) if keys.len() != values.len() => {
                Err(Fault::new("the arrays differ in length"))
            }
            (keys, values) => Ok(Value::map(keys.iter().cloned().zip(values.iter().cloned()))),
        })
    }),
];

fn element(call: &Call<'_>) -> Type {
    call.ty(0).item().unwrap_or(Type::Null)
}

fn present<'a>(array: &'a Value<'a>) -> impl Iterator<Item = &'a Value<'a>> {
    array.items().iter().filter(|item| !item.is_null())
}

fn field(call: Call<'_>) -> Result<Typed> {
    let name = call.literal(1)?;
    let name = name.text();
    let Type::Row(fields) = call.ty(0).clone() else {
        return Err(call
            .place
            .error(format_args!("`{name}` is no field, as {} is no ROW", call.ty(0))));
    };
    let Some(index) = fields.iter().position(|field| field.name == name) else {
        let error = call.place.error(format_args!("the row has no field `{name}`"));
        return Err(error.suggest(name, fields.iter().map(|field| &*field.name)));
    };
    let kernel =
        call.kernel(fields[index].ty.clone(), move |args| Ok(args[0].items()[index].clone()));
    call.finish(kernel.strict().vectorised(move |call| {
        let ColumnarValue::Array(rows) = &call.args[0] else { return None };
        let field = rows.as_struct_opt()?.column(index);
        match (rows.nulls(), field.nulls()) {
            (None, _) => Some(field.clone()),
            (Some(outer), Some(inner)) if inner.contains(outer) => Some(field.clone()),
            _ => nullif(field, &is_null(rows).ok()?).ok(),
        }
    }))
}

fn item(mut call: Call<'_>) -> Result<Typed> {
    match call.ty(0).clone() {
        Type::Array(element) if call.ty(1).is_integer() => {
            if call.args[1].constant().is_some_and(|index| !index.is_null() && index.int() < 1) {
                return Err(call.place.error("an array's index starts at 1"));
            }
            call.strict(Type::clone(&element), |args| {
                Ok(args[0].items().get((args[1].int() as usize).wrapping_sub(1)).cloned().into())
            })
        }
        Type::Row(_) if call.ty(1).is_text() => call.other(FIELD, call.args.clone()),
        ref ty
            if let Some((key, value)) =
                ty.entry().filter(|it| common_type([it.0, call.ty(1)]).is_some()) =>
        {
            call.coerce(1, key)?;
            call.strict(value.clone(), |args| {
                Ok(args[0].entries().find(|it| *it.0 == args[1]).map(|it| it.1.clone()).into())
            })
        }
        _ => Err(call.place.error(format_args!(
            "{} cannot be indexed by {}",
            call.ty(0),
            call.ty(1)
        ))),
    }
}

/// A function of collections of one type, which gives another.
fn of_arrays(mut call: Call<'_>, make: for<'a> fn(&'a [Value<'a>]) -> Value<'a>) -> Result<Typed> {
    let ty = call.unify(0)?;
    call.strict(ty, move |args| Ok(make(args)))
}

/// A function of an array and an element that may be `NULL`. With no type of its own, it gives an array.
fn with_element(
    mut call: Call<'_>,
    ty: Option<Type>,
    make: for<'a> fn(&'a [Value<'a>], &'a Value<'a>) -> Value<'a>,
) -> Result<Typed> {
    let common = common_type([&element(&call), call.ty(1)]).ok_or_else(|| call.mismatch())?;
    call.coerce(1, &common)?;
    call.coerce(0, &common.clone().array())?;
    call.lenient(ty.unwrap_or(common.array()), move |args| {
        Ok((!args[0].is_null()).then(|| make(args[0].items(), &args[1])).into())
    })
}

fn column_of_map(call: Call<'_>, index: usize) -> Result<Typed> {
    let ty = call.ty(0).entry().map_or(Type::Null, |(key, value)| [key, value][index].clone());
    call.strict(ty.array(), move |args| {
        Ok(args[0].items().iter().map(|pair| pair.items()[index].clone()).collect())
    })
}

fn distinct<'a>(items: impl Iterator<Item = &'a Value<'a>>) -> Value<'a> {
    let mut seen = HashSet::new();
    items.filter(|item| seen.insert(Packed::of([*item]))).cloned().collect()
}

/// The distinct elements of the first array that are or are not in the second.
fn matched<'a>(args: &'a [Value<'a>], wanted: bool) -> Value<'a> {
    let others = HashSet::<_>::from_iter(args[1].items().iter().map(|item| Packed::of([item])));
    distinct(args[0].items().iter().filter(|item| others.contains(&Packed::of([*item])) == wanted))
}
