//! `+`, `-`, `*`, `/` and `%`.

use arrow::array::{ArrayRef, Datum};
use arrow::compute::kernels::numeric;
use arrow::error::ArrowError;
use datafusion_expr::{ColumnarValue, ScalarFunctionArgs};

use super::{Call, Function, Overflow, Typed, function, temporal};
use crate::Result;
use crate::data::decimal::{Decimal, MAX_PRECISION};
use crate::data::{Fault, Type};

pub const FUNCTIONS: &[Function] = &[
    function("+(a ANY, b ANY)", |call| binary(call, Op::Add)),
    function("-(a ANY, b ANY)", |call| binary(call, Op::Subtract)),
    function("*(a ANY, b ANY)", |call| binary(call, Op::Multiply)),
    function("/(a ANY, b ANY)", |call| binary(call, Op::Divide)),
    function("%(a NUMBER, b NUMBER)", |call| binary(call, Op::Remainder)),
    function("MOD(a NUMBER, b NUMBER)", |call| call.other("%", call.args.clone())),
    function("$NEGATIVE(a ANY)", |call| {
        let (ty, overflow) = (call.ty(0).clone(), call.context.overflow);
        match ty {
            _ if ty.is_approximate() => call.strict(ty, |args| Ok((-args[0].float()).into())),
            _ if ty.is_numeric() || ty.is_interval() => {
                call.strict(ty.clone(), move |args| overflow.exact(Some(-args[0].exact()), &ty))
            }
            _ => Err(call.mismatch()),
        }
    }),
];

#[derive(Clone, Copy, PartialEq, Eq)]
enum Op {
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
}

fn binary(mut call: Call<'_>, op: Op) -> Result<Typed> {
    if call.args.iter().any(|arg| arg.ty == Type::Null) {
        call.unify(0)?;
    }
    let (left, right) = (call.ty(0).clone(), call.ty(1).clone());
    match op {
        _ if left.is_integer() && right.is_integer() => integers(call, op),
        _ if let Some((a, b)) = left.digits().zip(right.digits()) => decimals(call, op, a, b),
        _ if left.is_numeric() && right.is_numeric() => floats(call, op),
        Op::Add | Op::Subtract if left.is_interval() && left == right => integers(call, op),
        Op::Add | Op::Subtract if left.is_temporal() && right.is_interval() => {
            temporal::add_interval(call, if op == Op::Add { 1 } else { -1 })
        }
        Op::Multiply | Op::Divide if left.is_interval() && right.is_numeric() => {
            call.coerce(1, &Type::Double)?;
            let (overflow, bits) =
                (call.context.overflow, left.arrow().primitive_width().unwrap_or(8) * 8);
            call.strict(left, move |args| {
                let (interval, factor) = (args[0].int() as f64, args[1].float());
                let scaled = if op == Op::Multiply { interval * factor } else { interval / factor };
                overflow.integer(scaled as i128, bits as u32)
            })
        }
        Op::Add if left.is_interval() && right.is_temporal() => commuted(call, op),
        Op::Multiply if left.is_numeric() && right.is_interval() => commuted(call, op),
        Op::Subtract if left.is_temporal() && right.is_temporal() => {
            Err(call.mismatch().help("write TIMESTAMPDIFF(SECOND, earlier, later)"))
        }
        Op::Add if left.is_text() && right.is_text() => {
            Err(call.mismatch().help("join text with ||"))
        }
        _ => Err(call.mismatch()),
    }
}

fn commuted(mut call: Call<'_>, op: Op) -> Result<Typed> {
    call.args.swap(0, 1);
    binary(call, op)
}

type ArrowKernel = fn(&dyn Datum, &dyn Datum) -> Result<ArrayRef, ArrowError>;

fn on_columns(kernel: ArrowKernel) -> impl Fn(&ScalarFunctionArgs) -> Option<ArrayRef> {
    move |call| {
        let datum = |arg: &ColumnarValue| -> Option<Box<dyn Datum>> {
            Some(match arg {
                ColumnarValue::Array(array) => Box::new(array.clone()),
                ColumnarValue::Scalar(scalar) => Box::new(scalar.to_scalar().ok()?),
            })
        };
        kernel(&*datum(&call.args[0])?, &*datum(&call.args[1])?).ok()
    }
}

fn arrow_kernel(op: Op) -> ArrowKernel {
    match op {
        Op::Add => numeric::add,
        Op::Subtract => numeric::sub,
        Op::Multiply => numeric::mul,
        Op::Divide => numeric::div,
        Op::Remainder => numeric::rem,
    }
}

fn division_by_zero() -> Fault {
    Fault::new("division by zero; NULLIF(divisor, 0) makes the result NULL instead")
}

fn integers(mut call: Call<'_>, op: Op) -> Result<Typed> {
    let (divisor, overflow) = (call.ty(1).clone(), call.context.overflow);
    let ty = call.unify(0)?;
    let bits = ty.arrow().primitive_width().map_or(64, |bytes| 8 * bytes as u32);
    let kernel = call.kernel(ty, move |args| {
        let (a, b) = (args[0].exact(), args[1].exact());
        let exact = match op {
            Op::Add => a + b,
            Op::Subtract => a - b,
            Op::Multiply => a * b,
            Op::Divide => a.checked_div(b).ok_or_else(division_by_zero)?,
            Op::Remainder => a.checked_rem(b).ok_or_else(division_by_zero)?,
        };
        overflow.integer(exact, bits)
    });
    let (context, place) = (call.context, call.place);
    let result = call.finish(kernel.strict().vectorised(on_columns(arrow_kernel(op))))?;
    // A remainder has the type of its divisor.
    if op == Op::Remainder {
        super::Cast::Implicit.bind(result, &divisor, context, place)
    } else {
        Ok(result)
    }
}

fn floats(mut call: Call<'_>, op: Op) -> Result<Typed> {
    let ty = call.unify(0)?;
    let kernel = call.kernel(ty, |_| Err(Fault::new("its operands differ in type")));
    call.finish(kernel.strict().vectorised(on_columns(arrow_kernel(op))))
}

/// The type for a result that would need so many digits. The scale gives way, down to 6.
fn bounded(precision: u8, scale: u8) -> Type {
    let room = MAX_PRECISION.saturating_sub(precision - scale);
    match precision {
        ..=MAX_PRECISION => Type::Decimal(precision, scale),
        _ => Type::Decimal(MAX_PRECISION, room.max(scale.min(6))),
    }
}

fn decimals(call: Call<'_>, op: Op, (p, s): (u8, u8), (q, t): (u8, u8)) -> Result<Typed> {
    let ty = match op {
        Op::Add | Op::Subtract => bounded((p - s).max(q - t) + s.max(t) + 1, s.max(t)),
        Op::Multiply => bounded(p + q + 1, s + t),
        Op::Divide => bounded(p - s + t + (s + q + 1).max(6), (s + q + 1).max(6)),
        Op::Remainder if s == 0 && t == 0 => call.ty(1).clone(),
        Op::Remainder => bounded((p - s).min(q - t) + s.max(t), s.max(t)),
    };
    let (scale, overflow): (i32, Overflow) = (ty.scale().into(), call.context.overflow);
    // Below the highest precision the type holds every result, and is the one that Arrow gives.
    let has_room = matches!(ty, Type::Decimal(precision, _) if precision < MAX_PRECISION);
    let exact = matches!(op, Op::Add | Op::Subtract | Op::Multiply) && has_room;
    let kernel = call.kernel(ty.clone(), move |args| {
        let (a, b) = (Decimal::new(args[0].exact(), s), Decimal::new(args[1].exact(), t));
        let digits = match op {
            Op::Add => a.add(b, scale),
            Op::Subtract => a.add(Decimal { digits: -b.digits, ..b }, scale),
            Op::Multiply => a.multiply(b, scale),
            Op::Divide | Op::Remainder if b.digits == 0 => return Err(division_by_zero()),
            Op::Divide => a.divide(b, scale),
            Op::Remainder => a.remainder(b, scale),
        };
        overflow.exact(digits, &ty)
    });
    let (types, on_decimals) =
        ([Type::Decimal(p, s).arrow(), Type::Decimal(q, t).arrow()], on_columns(arrow_kernel(op)));
    call.finish(kernel.strict().vectorised(move |call| {
        let widen = |(arg, ty): (&ColumnarValue, _)| exact.then(|| arg.cast_to(ty, None).ok())?;
        let args = call.args.iter().zip(&types).map(widen).collect::<Option<_>>()?;
        on_decimals(&ScalarFunctionArgs { args, ..call.clone() })
            .filter(|it| it.data_type() == call.return_type())
    }))
}
