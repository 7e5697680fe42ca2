//! `CASE`, and the functions that are short for one. A branch is evaluated only for its own rows.

use datafusion_expr::{Case, Expr};

use super::{Call, Function, Typed, common_type, function};
use crate::Result;
use crate::data::{Type, Value};

pub const FUNCTIONS: &[Function] = &[
    function("COALESCE(values ANY...)", coalesce),
    function("IFNULL(value ANY, otherwise ANY)", coalesce),
    function("NULLIF(value ANY, unwanted ANY)", |call| {
        let (is_unwanted, null) =
            (call.other("=", call.args.clone())?, Typed::literal(Value::Null, Type::Null));
        case(&call, None, vec![(is_unwanted, null)], call.args[0].clone())
    }),
    function("IF(condition BOOLEAN, then ANY, otherwise ANY)", |call| {
        let [condition, then, otherwise] = [0, 1, 2].map(|index| call.args[index].clone());
        case(&call, None, vec![(condition, then)], otherwise)
    }),
    function("TYPEOF(value ANY)", |call| Ok(Typed::literal(call.ty(0).to_string(), Type::STRING))),
    function("IS_ALPHA(value ANY)", |call| {
        call.lenient(Type::Boolean, |args| Ok(consists_of(&args[0], char::is_alphabetic).into()))
    }),
    function("IS_DIGIT(value ANY)", |call| {
        let is_integer = call.ty(0).is_integer();
        call.lenient(Type::Boolean, move |args| {
            Ok((is_integer && !args[0].is_null() || consists_of(&args[0], char::is_numeric)).into())
        })
    }),
    function("IS_DECIMAL(value ANY)", |call| {
        let (is_numeric, zone) = (call.ty(0).is_numeric(), call.context.zone.clone());
        call.lenient(Type::Boolean, move |args| {
            let reads = crate::data::text::parse(args[0].text(), &Type::Double, &zone).is_ok();
            Ok((is_numeric && !args[0].is_null() || reads).into())
        })
    }),
];

fn consists_of(value: &Value<'_>, is_allowed: fn(char) -> bool) -> bool {
    !value.text().is_empty() && value.text().chars().all(is_allowed)
}

fn coalesce(mut call: Call<'_>) -> Result<Typed> {
    call.unify(0)?;
    let last = call.args.remove(call.args.len() - 1);
    let branch = |value: &Typed| (Typed::boolean(value.expr.clone().is_not_null()), value.clone());
    case(&call, None, call.args.iter().map(branch).collect(), last)
}

/// With an `operand`, each branch has a value for it, and else a condition.
pub fn case(
    call: &Call<'_>,
    operand: Option<Typed>,
    mut branches: Vec<(Typed, Typed)>,
    otherwise: Typed,
) -> Result<Typed> {
    let results = || branches.iter().map(|(_, result)| &result.ty).chain([&otherwise.ty]);
    let Some(ty) = common_type(results()) else {
        let types = Vec::from_iter(results().filter(|ty| **ty != Type::Null).map(Type::to_string));
        let error =
            call.place.error(format_args!("the results have no common type: {}", types.join(", ")));
        return Err(error.help("CAST them to one type"));
    };
    if branches.is_empty() || ty == Type::Null {
        return call.cast(otherwise, &ty);
    }
    // DataFusion evaluates an operand once, but compares only some types as Flink does.
    let compared = operand.iter().chain(branches.iter().map(|(when, _)| when)).map(|it| &it.ty);
    let (operand, compared) = match (operand.clone(), common_type(compared)) {
        (Some(operand), Some(ty)) if ty.is_integer() || ty.is_text() => (Some(operand), ty),
        (Some(operand), _) => {
            for (when, _) in &mut branches {
                *when = call.other("=", [operand.clone(), when.clone()])?;
            }
            (None, Type::Boolean)
        }
        (None, _) => (None, Type::Boolean),
    };
    let cast = |value, ty| call.cast(value, ty).map(|cast| Box::new(cast.expr));
    let branches =
        branches.into_iter().map(|(when, then)| Ok((cast(when, &compared)?, cast(then, &ty)?)));
    let operand = operand.map(|operand| cast(operand, &compared)).transpose()?;
    let case = Case::new(operand, branches.collect::<Result<_>>()?, Some(cast(otherwise, &ty)?));
    Ok(Typed { expr: Expr::Case(case), ty })
}
