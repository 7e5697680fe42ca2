//! `CAST` and `TRY_CAST`.

use arrow::compute::{CastOptions, cast_with_options};
use datafusion_expr::ColumnarValue;

use super::{Call, Context, Overflow, Typed};
use crate::Result;
use crate::data::decimal::{Decimal, Rounding};
use crate::data::time::{self, Zone};
use crate::data::{Fault, Type, Value, text};
use crate::error::Place;

/// Turns a value that is not `NULL` into one of another type.
pub type Converter = Box<dyn for<'a> Fn(&'a Value<'a>) -> Result<Value<'a>, Fault> + Send + Sync>;

/// Who has asked for a cast.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cast {
    /// The rules of an operator. Text is then neither padded nor cut.
    Implicit,
    /// `CAST`.
    Explicit,
    /// `TRY_CAST`, which gives `NULL` for a failure.
    Try,
}

impl Cast {
    pub fn bind(self, value: Typed, to: &Type, context: &Context, place: &Place) -> Result<Typed> {
        let from = value.ty.clone();
        if from == Type::Null {
            return Ok(Typed::literal(Value::Null, to.clone()));
        }
        let is_string = from.is_text() || from.is_binary();
        let keeps_values = match (&from, to) {
            (_, Type::Varchar(Type::LONGEST) | Type::Varbinary(Type::LONGEST)) => true,
            _ if from.is_temporal() => time::precision(to) >= time::precision(&from),
            _ => is_string && self == Self::Implicit,
        };
        // As in Flink, a `CAST` makes an ordinary column of a time attribute.
        let must_show = self != Self::Implicit && to.is_timestamp();
        if !must_show && (from == *to || keeps_values && from.arrow() == to.arrow()) {
            return Ok(Typed { ty: to.clone(), ..value });
        }
        let name = if self == Self::Try { "TRY_CAST" } else { "CAST" };
        let mut call = Call::new(name, vec![value], context, place);
        let zone = if has_instant(&from) != has_instant(to) { call.zone() } else { Zone::utc() };
        let convert = converter(&from, to, &Context { zone, ..*context });
        let convert = convert.ok_or_else(|| refusal(&from, to, place))?;
        let mut kernel = call.kernel(to.clone(), move |args| match convert(&args[0]) {
            Err(_) if self == Self::Try => Ok(Value::Null),
            converted => converted,
        });
        if from == *to
            || from.is_integer() && to.is_numeric()
            || from.is_approximate() && to.is_approximate()
        {
            kernel = kernel.vectorised(|call| {
                let ColumnarValue::Array(array) = &call.args[0] else { return None };
                let options = CastOptions { safe: false, ..CastOptions::default() };
                cast_with_options(array, call.return_type(), &options).ok()
            });
        }
        call.finish(kernel.strict())
    }
}

fn has_instant(ty: &Type) -> bool {
    match ty {
        Type::Row(fields) => fields.iter().any(|field| has_instant(&field.ty)),
        _ => {
            matches!(ty, Type::TimestampLtz(_)) || ty.item().is_some_and(|item| has_instant(&item))
        }
    }
}

fn refusal(from: &Type, to: &Type, place: &Place) -> crate::Error {
    let error = place.error(format_args!("{from} cannot be cast to {to}"));
    match () {
        () if from.is_numeric() && to.is_timestamp() => {
            error.help("write TO_TIMESTAMP_LTZ(seconds, 0) or TO_TIMESTAMP_LTZ(milliseconds, 3)")
        }
        () if from.is_timestamp() && to.is_numeric() => {
            error.help("write UNIX_TIMESTAMP(CAST(time AS STRING)) for the seconds since 1970")
        }
        () => error,
    }
}

/// Whether `INSERT` puts such a value into such a column without a `CAST`.
pub fn assignable(from: &Type, to: &Type) -> bool {
    match (from, to) {
        (Type::Null, _) => true,
        (Type::Row(from), Type::Row(to)) => {
            from.len() == to.len() && from.iter().zip(&**to).all(|(a, b)| assignable(&a.ty, &b.ty))
        }
        (Type::Array(from), Type::Array(to)) => assignable(from, to),
        _ if let Some((from, to)) = from.entry().zip(to.entry()) => {
            assignable(from.0, to.0) && assignable(from.1, to.1)
        }
        _ if to.is_integer() => from.is_integer() && from.bits() <= to.bits(),
        (_, Type::Decimal(..) | Type::Double) => from.is_numeric(),
        (_, Type::Float) => from.is_numeric() && *from != Type::Double,
        _ if to.is_text() => from.is_text(),
        _ if to.is_binary() => from.is_binary(),
        _ if to.is_timestamp() => from.is_timestamp(),
        _ => std::mem::discriminant(from) == std::mem::discriminant(to),
    }
}

fn boxed(
    convert: impl for<'a> Fn(&'a Value<'a>) -> Result<Value<'a>, Fault> + Send + Sync + 'static,
) -> Option<Converter> {
    Some(Box::new(convert))
}

/// `None` if Flink has no such cast.
pub fn converter(from: &Type, to: &Type, context: &Context) -> Option<Converter> {
    let (Context { zone, overflow }, source, target) = (context.clone(), from.clone(), to.clone());
    match (from, to) {
        _ if from == to || *from == Type::Null => boxed(|value| Ok(value.clone())),
        (_, Type::Char(length) | Type::Varchar(length)) => {
            let (length, pads) = (*length as usize, matches!(to, Type::Char(_)));
            boxed(move |value| {
                let mut printed = String::new();
                text::print(value, &source, &zone, &mut printed);
                if printed.len() > length {
                    printed = printed.chars().take(length).collect();
                }
                let missing = if pads { length - printed.chars().count() } else { 0 };
                Ok((printed + &" ".repeat(missing)).into())
            })
        }
        (_, Type::Binary(length) | Type::Varbinary(length))
            if from.is_text() || from.is_binary() =>
        {
            let (length, pads) = (*length as usize, matches!(to, Type::Binary(_)));
            boxed(move |value| {
                let mut bytes = value.bytes().to_vec();
                bytes.resize(if pads { length } else { length.min(bytes.len()) }, 0);
                Ok(bytes.into())
            })
        }
        _ if from.is_text() && (to.is_numeric() || to.is_temporal() || *to == Type::Boolean) => {
            boxed(move |value| match text::parse(value.text(), &target, &zone) {
                Err(Fault::Overflow) => overflow.decimal(None, 0),
                parsed => parsed,
            })
        }
        (Type::Boolean, _) if to.is_numeric() => {
            boxed(move |value| number(&i64::from(value.is_true()).into(), 0, &target, overflow))
        }
        (_, Type::Boolean) if from.is_numeric() => {
            boxed(|value| Ok((value.exact() != 0 || value.float() != 0.0).into()))
        }
        _ if from.is_numeric() && to.is_numeric() => {
            boxed(move |value| number(value, source.scale(), &target, overflow))
        }
        (Type::Date, Type::Time(_)) | (Type::Time(_), Type::Date) => None,
        (Type::TimestampLtz(_), Type::TimestampLtz(_)) => boxed(move |value| {
            time::value_of(i128::from(value.int()) * time::tick(&source), &target)
        }),
        _ if from.is_temporal() && to.is_temporal() => {
            boxed(move |value| zone.value(zone.reading(value, &source), &target))
        }
        (Type::Int, Type::IntervalYearMonth)
        | (Type::IntervalYearMonth, Type::Int)
        | (Type::BigInt, Type::IntervalDayTime)
        | (Type::IntervalDayTime, Type::BigInt) => boxed(|value| Ok(value.clone())),
        (Type::Row(from), Type::Row(to)) if from.len() == to.len() => {
            let fields =
                from.iter().zip(&**to).map(|(from, to)| converter(&from.ty, &to.ty, context));
            let fields: Vec<_> = fields.collect::<Option<_>>()?;
            boxed(move |row| {
                row.items().iter().zip(&fields).map(|(it, field)| nullable(field, it)).collect()
            })
        }
        _ if matches!(from, Type::Array(_)) == matches!(to, Type::Array(_)) => {
            let item = converter(&from.item()?, &to.item()?, context)?;
            boxed(move |list| list.items().iter().map(|it| nullable(&item, it)).collect())
        }
        _ => None,
    }
}

fn nullable<'a>(convert: &Converter, value: &'a Value<'a>) -> Result<Value<'a>, Fault> {
    if value.is_null() { Ok(Value::Null) } else { convert(value) }
}

fn number(
    value: &Value<'_>,
    scale: u8,
    to: &Type,
    overflow: Overflow,
) -> Result<Value<'static>, Fault> {
    let exact = Decimal::new(value.exact(), scale);
    match (value, to) {
        (Value::Float(number), Type::Decimal(precision, scale)) => {
            let number =
                Decimal::of_f64(*number).ok_or_else(|| Fault::new("a decimal is finite"))?;
            overflow.decimal(number.rescale((*scale).into(), Rounding::HalfUp), *precision)
        }
        (Value::Float(number), _) if let Some(bits) = to.bits() => match overflow {
            // Java saturates at an `int` or a `long`, and only then wraps.
            Overflow::Flink if bits == 64 => Ok((*number as i64).into()),
            Overflow::Flink => overflow.integer((*number as i32).into(), bits),
            Overflow::Error if number.is_nan() => Err(Fault::Overflow),
            Overflow::Error => overflow.integer(*number as i128, bits),
        },
        (Value::Float(number), Type::Float) => Ok(f64::from(*number as f32).into()),
        (Value::Float(number), _) => Ok((*number).into()),
        (_, Type::Float) => Ok(f64::from(exact.to_f64() as f32).into()),
        (_, Type::Double) => Ok(exact.to_f64().into()),
        (_, Type::Decimal(_, scale)) => {
            overflow.exact(exact.rescale((*scale).into(), Rounding::HalfUp), to)
        }
        _ => overflow.exact(exact.rescale(0, Rounding::Down), to),
    }
}
