//! Comparisons and logic. They are DataFusion's own, so that its optimiser can see into them.

use std::cmp::Ordering;

use datafusion_expr::{Expr, Operator, binary_expr};

use super::{Call, Function, Typed, common_type, function};
use crate::Result;
use crate::data::decimal::Decimal;
use crate::data::{Type, Value};

pub const FUNCTIONS: &[Function] = &[
    function("=(a ANY, b ANY)", |call| compare(call, Operator::Eq, Ordering::is_eq)),
    function("<>(a ANY, b ANY)", |call| compare(call, Operator::NotEq, Ordering::is_ne)),
    function("<(a ANY, b ANY)", |call| compare(call, Operator::Lt, Ordering::is_lt)),
    function("<=(a ANY, b ANY)", |call| compare(call, Operator::LtEq, Ordering::is_le)),
    function(">(a ANY, b ANY)", |call| compare(call, Operator::Gt, Ordering::is_gt)),
    function(">=(a ANY, b ANY)", |call| compare(call, Operator::GtEq, Ordering::is_ge)),
    function("$IS NOT DISTINCT FROM(a ANY, b ANY)", |call| {
        compare(call, Operator::IsNotDistinctFrom, Ordering::is_eq)
    }),
    function("$IN(value ANY, candidates ANY...)", is_in),
    function("$AND(conditions BOOLEAN...)", |call| Ok(balanced(call.args, Operator::And))),
    function("$OR(conditions BOOLEAN...)", |call| Ok(balanced(call.args, Operator::Or))),
    function("$NOT(a BOOLEAN)", |call| unary(call, |expr| !expr)),
    function("$IS NULL(a ANY)", |call| unary(call, Expr::is_null)),
    function("$IS TRUE(a BOOLEAN)", |call| unary(call, Expr::is_true)),
    function("$IS FALSE(a BOOLEAN)", |call| unary(call, Expr::is_false)),
    function("GREATEST(values ANY...)", |call| extreme(call, Ordering::Greater)),
    function("LEAST(values ANY...)", |call| extreme(call, Ordering::Less)),
];

fn unary(mut call: Call<'_>, make: fn(Expr) -> Expr) -> Result<Typed> {
    Ok(Typed::boolean(make(call.args.remove(0).expr)))
}

/// A tree of the least depth, however many conditions there are.
fn balanced(mut conditions: Vec<Typed>, op: Operator) -> Typed {
    if conditions.len() == 1 {
        return conditions.remove(0);
    }
    let right = conditions.split_off(conditions.len().div_ceil(2));
    Typed::boolean(binary_expr(balanced(conditions, op).expr, op, balanced(right, op).expr))
}

/// The type in which two values are compared. Text is read as the other side's time or boolean.
fn comparison_type(a: &Type, b: &Type) -> Option<Type> {
    let reads = |text: &Type, other: &Type| {
        text.is_text() && (other.is_temporal() || *other == Type::Boolean)
    };
    match (a, b) {
        _ if reads(a, b) => Some(b.clone()),
        _ if reads(b, a) => Some(a.clone()),
        (Type::Null, Type::Null) => Some(Type::Boolean),
        _ => common_type([a, b]),
    }
}

fn compare(mut call: Call<'_>, op: Operator, holds: fn(Ordering) -> bool) -> Result<Typed> {
    let Some(ty) = comparison_type(call.ty(0), call.ty(1)) else {
        return Err(call.mismatch().help("CAST one side to the type of the other"));
    };
    let scales = [0, 1].map(|side| call.ty(side).scale());
    if matches!(ty, Type::Decimal(_, scale) if scale < scales[0].max(scales[1])) {
        // No decimal holds both.
        return call.lenient(Type::Boolean, move |args| {
            let [a, b] = [0, 1].map(|side| Decimal::new(args[side].exact(), scales[side]));
            Ok(match (&args[0], &args[1]) {
                (Value::Null, other) | (other, Value::Null) => {
                    (op == Operator::IsNotDistinctFrom).then(|| other.is_null()).into()
                }
                _ => holds(a.compare(b)).into(),
            })
        });
    }
    (0..2).try_for_each(|side| call.coerce(side, &ty))?;
    let (right, left) = (call.args.remove(1), call.args.remove(0));
    Ok(Typed::boolean(binary_expr(left.expr, op, right.expr)))
}

fn is_in(mut call: Call<'_>) -> Result<Typed> {
    let types = || call.args.iter().map(|arg| &arg.ty);
    let is_exact = |ty: &Type| {
        !ty.is_approximate()
            && !ty.is_nested()
            && *ty != Type::Null
            && types().all(|it| it.scale() <= ty.scale())
    };
    if common_type(types()).is_some_and(|ty| is_exact(&ty)) {
        call.unify(0)?;
        let candidates = call.args.drain(1..).map(|candidate| candidate.expr).collect();
        return Ok(Typed::boolean(call.args.remove(0).expr.in_list(candidates, false)));
    }
    let equals = |candidate: &Typed| call.other("=", [call.args[0].clone(), candidate.clone()]);
    Ok(balanced(call.args[1..].iter().map(equals).collect::<Result<_>>()?, Operator::Or))
}

fn extreme(mut call: Call<'_>, wanted: Ordering) -> Result<Typed> {
    let ty = call.unify(0)?;
    call.strict(ty, move |args| {
        let best =
            args.iter().reduce(|best, next| if next.compare(best) == wanted { next } else { best });
        Ok(best.cloned().into())
    })
}
