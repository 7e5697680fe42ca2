//! Functions of numbers.

use std::f64::consts;

use datafusion_functions::math;

use super::{Call, Function, Typed, function, temporal};
use crate::Result;
use crate::data::decimal::{Decimal, MAX_PRECISION, Rounding};
use crate::data::{Fault, Type, Value};

const DOUBLE: Type = Type::Double;

pub const FUNCTIONS: &[Function] = &[
    function("ABS(n ANY)", |call| {
        let (ty, overflow) = (call.ty(0).clone(), call.context.overflow);
        match ty {
            _ if ty.is_approximate() => call.delegate(ty, math::abs()),
            _ if ty.is_numeric() || ty.is_interval() => call
                .strict(ty.clone(), move |args| overflow.exact(Some(args[0].exact().abs()), &ty)),
            _ => Err(call.mismatch()),
        }
    }),
    function("SIGN(n NUMBER)", |call| {
        let (ty, overflow) = (call.ty(0).clone(), call.context.overflow);
        call.strict(ty.clone(), move |args| match &args[0] {
            Value::Float(number) => {
                Ok(if *number == 0.0 { *number } else { number.signum() }.into())
            }
            exact => {
                overflow.exact(Some(exact.exact().signum() * 10_i128.pow(ty.scale().into())), &ty)
            }
        })
    }),
    function("FLOOR(n ANY)", |call| to_whole(call, Rounding::Floor, f64::floor)),
    function("CEIL(n ANY)", |call| to_whole(call, Rounding::Ceiling, f64::ceil)),
    function("CEILING(n ANY)", |call| call.other("CEIL", call.args.clone())),
    function("$FLOOR(time TEMPORAL, unit STRING)", |call| temporal::round(call, Rounding::Floor)),
    function("$CEIL(time TEMPORAL, unit STRING)", |call| temporal::round(call, Rounding::Ceiling)),
    function("ROUND(n NUMBER[, places INTEGER])", |call| to_places(call, Rounding::HalfUp)),
    function("TRUNCATE(n NUMBER[, places INTEGER])", |call| to_places(call, Rounding::Down)),
    // DataFusion's own fail or give NULL where Java gives NaN or an infinity.
    function("POWER(base DOUBLE, exponent DOUBLE)", |call| {
        call.strict(DOUBLE, |args| Ok(args[0].float().powf(args[1].float()).into()))
    }),
    function("SQRT(n DOUBLE)", |call| {
        call.strict(DOUBLE, |args| Ok(args[0].float().sqrt().into()))
    }),
    function("LN(n DOUBLE)", |call| call.strict(DOUBLE, |args| Ok(args[0].float().ln().into()))),
    function("LOG([base DOUBLE, ]n DOUBLE)", |call| match call.args.len() {
        0 => Err(call.mismatch()),
        1 => call.other("LN", call.args.clone()),
        _ => call.strict(DOUBLE, |args| Ok(args[1].float().log(args[0].float()).into())),
    }),
    function("LOG2(n DOUBLE)", |call| call.delegate(DOUBLE, math::log2())),
    function("LOG10(n DOUBLE)", |call| call.delegate(DOUBLE, math::log10())),
    function("EXP(n DOUBLE)", |call| call.delegate(DOUBLE, math::exp())),
    function("SIN(n DOUBLE)", |call| call.delegate(DOUBLE, math::sin())),
    function("COS(n DOUBLE)", |call| call.delegate(DOUBLE, math::cos())),
    function("TAN(n DOUBLE)", |call| call.delegate(DOUBLE, math::tan())),
    function("COT(n DOUBLE)", |call| call.delegate(DOUBLE, math::cot())),
    function("ASIN(n DOUBLE)", |call| call.delegate(DOUBLE, math::asin())),
    function("ACOS(n DOUBLE)", |call| call.delegate(DOUBLE, math::acos())),
    function("ATAN(n DOUBLE)", |call| call.delegate(DOUBLE, math::atan())),
    function("ATAN2(y DOUBLE, x DOUBLE)", |call| call.delegate(DOUBLE, math::atan2())),
    function("SINH(n DOUBLE)", |call| call.delegate(DOUBLE, math::sinh())),
    function("COSH(n DOUBLE)", |call| call.delegate(DOUBLE, math::cosh())),
    function("TANH(n DOUBLE)", |call| call.delegate(DOUBLE, math::tanh())),
    function("DEGREES(n DOUBLE)", |call| call.delegate(DOUBLE, math::degrees())),
    function("RADIANS(n DOUBLE)", |call| call.delegate(DOUBLE, math::radians())),
    function("PI()", |_| Ok(Typed::literal(consts::PI, DOUBLE))),
    function("E()", |_| Ok(Typed::literal(consts::E, DOUBLE))),
    function("RAND()", |call| call.volatile(DOUBLE, |_| Ok(fastrand::f64().into()))),
    function("RAND_INTEGER(bound INTEGER)", |call| {
        call.volatile(Type::Int, |args| match args[0].int() {
            bound @ 1..=0x7FFF_FFFF => Ok(fastrand::i64(0..bound).into()),
            _ => Err(Fault::new("the bound must be a positive INT")),
        })
    }),
    function("BIN(n INTEGER)", |call| {
        call.strict(Type::STRING, |args| Ok(format!("{:b}", args[0].int()).into()))
    }),
];

/// The type of `AVG`.
pub fn mean_type(ty: &Type) -> Type {
    match ty {
        Type::Decimal(_, scale) => Type::Decimal(MAX_PRECISION, 6.max(*scale)),
        other => other.clone(),
    }
}

fn to_whole(mut call: Call<'_>, rounding: Rounding, of_float: fn(f64) -> f64) -> Result<Typed> {
    match call.ty(0).clone() {
        Type::Decimal(precision, scale) => call.strict(Type::Decimal(precision, 0), move |args| {
            Ok(Decimal::new(args[0].exact(), scale).rescale(0, rounding).map(Value::Decimal).into())
        }),
        ty if ty.is_approximate() => {
            call.strict(ty, move |args| Ok(of_float(args[0].float()).into()))
        }
        ty if ty.is_integer() => Ok(call.args.remove(0)),
        _ => {
            Err(call.mismatch().help(format_args!("for a time, write {}(time TO DAY)", call.name)))
        }
    }
}

fn to_places(call: Call<'_>, rounding: Rounding) -> Result<Typed> {
    let (from, overflow) = (call.ty(0).clone(), call.context.overflow);
    let places = call.args.get(1).map_or(Some(0), |places| places.constant().map(|it| it.int()));
    let ty = match (&from, places) {
        (Type::Decimal(precision, scale), Some(places)) if places < i64::from(*scale) => {
            let kept = places.max(0) as u8;
            Type::Decimal(MAX_PRECISION.min(precision - scale + 1 + kept), kept)
        }
        _ => from.clone(),
    };
    call.strict(ty.clone(), move |args| {
        let places = args.get(1).map_or(0, Value::int).clamp(-1000, 1000) as i32;
        let rounded = |number: Decimal| {
            let scale = places.min(number.scale);
            number.rescale(scale, rounding).map(|digits| Decimal::new(digits, scale))
        };
        match &args[0] {
            Value::Float(number) => Ok(Decimal::of_f64(*number)
                .and_then(rounded)
                .map_or(*number, Decimal::to_f64)
                .into()),
            exact => {
                let number = rounded(Decimal::new(exact.exact(), from.scale()));
                overflow.exact(number.and_then(|it| it.rescale(ty.scale().into(), rounding)), &ty)
            }
        }
    })
}
