//! An expression as SQL again.

use datafusion_common::Column;
use datafusion_expr::{Expr, Operator, ScalarUDFImpl};

use crate::data::time::Zone;
use crate::data::{self, Type, Value, text};
use crate::functions::{FIELD, Kernel};

/// The name that the script has for a column.
pub fn display_name(column: &str) -> &str {
    column.rsplit_once('#').map_or(column, |(name, _)| name)
}

/// Spells an expression, with `column` for its columns.
///
/// With `is_exact` it adds all else that the result depends on. The ids of operators are made from
/// that text, so it must never change.
pub fn render(expr: &Expr, column: &dyn Fn(&Column) -> String, is_exact: bool) -> String {
    let plain = |expr: &Expr| render(expr, column, is_exact);
    let list = |exprs: &[Expr]| Vec::from_iter(exprs.iter().map(plain)).join(", ");
    let operand = |expr: &Expr| match expr {
        Expr::Column(_) | Expr::Literal(..) | Expr::Case(_) => plain(expr),
        _ if Kernel::of(expr).is_some_and(|(kernel, _)| !is_operator(kernel.name())) => plain(expr),
        _ => format!("({})", plain(expr)),
    };
    let postfix = |expr: &Expr, words: &str| format!("{} {words}", operand(expr));
    match expr {
        Expr::Alias(alias) => plain(&alias.expr),
        Expr::Column(name) => column(name),
        Expr::Literal(scalar, _) => {
            scalar.to_array().map(|it| literal(&it, is_exact)).unwrap_or_default()
        }
        Expr::BinaryExpr(it) if matches!(it.op, Operator::And) && !is_exact => {
            let side = |expr: &Expr| if is_or(expr) { operand(expr) } else { plain(expr) };
            format!("{} AND {}", side(&it.left), side(&it.right))
        }
        Expr::BinaryExpr(it) => format!("{} {} {}", operand(&it.left), it.op, operand(&it.right)),
        Expr::Not(inner) => format!("NOT {}", operand(inner)),
        Expr::IsNull(inner) | Expr::IsUnknown(inner) => postfix(inner, "IS NULL"),
        Expr::IsNotNull(inner) | Expr::IsNotUnknown(inner) => postfix(inner, "IS NOT NULL"),
        Expr::IsTrue(inner) => postfix(inner, "IS TRUE"),
        Expr::IsNotTrue(inner) => postfix(inner, "IS NOT TRUE"),
        Expr::IsFalse(inner) => postfix(inner, "IS FALSE"),
        Expr::IsNotFalse(inner) => postfix(inner, "IS NOT FALSE"),
        Expr::InList(it) => postfix(
            &it.expr,
            &format!("{}IN ({})", if it.negated { "NOT " } else { "" }, list(&it.list)),
        ),
        Expr::Case(case) => {
            let branches = case
                .when_then_expr
                .iter()
                .map(|(when, then)| format!("WHEN {} THEN {}", plain(when), plain(then)));
            let otherwise = case.else_expr.iter().map(|it| format!("ELSE {}", plain(it)));
            let parts = case.expr.iter().map(|it| plain(it)).chain(branches).chain(otherwise);
            format!("CASE {} END", Vec::from_iter(parts).join(" "))
        }
        _ if let Some((kernel, args)) = Kernel::of(expr) => match (kernel.name(), args) {
            (name, _) if is_exact => format!(
                "{name}({}) {} {}",
                list(args),
                kernel.result(),
                kernel.zone().unwrap_or("")
            ),
            (name, [a, b]) if is_operator(name) => format!("{} {name} {}", operand(a), operand(b)),
            (name @ ("CAST" | "TRY_CAST"), [value]) => {
                format!("{name}({} AS {})", plain(value), kernel.result())
            }
            (FIELD, [row, name]) => format!("{}.{}", operand(row), plain(name).trim_matches('\'')),
            (name, _) => format!("{}({})", name.trim_start_matches('$'), list(args)),
        },
        other => other.to_string(),
    }
}

fn is_or(expr: &Expr) -> bool {
    matches!(expr, Expr::BinaryExpr(it) if it.op == Operator::Or)
}

fn is_operator(name: &str) -> bool {
    ["+", "-", "*", "/", "%", "||"].contains(&name)
}

fn literal(array: &dyn arrow::array::Array, is_exact: bool) -> String {
    let (column, mut printed) = (data::Column::new(array), String::new());
    let (value, ty) = (column.get(0), Type::of_arrow(array.data_type()));
    let ty = ty.unwrap_or(match array.data_type() {
        arrow::datatypes::DataType::Interval(_) => Type::IntervalYearMonth,
        _ => Type::IntervalDayTime,
    });
    if is_exact {
        return format!("{}:{ty}", hex::encode(&data::Packed::of([&value])[..]));
    }
    text::print(&value, &ty, &Zone::utc(), &mut printed);
    match value {
        Value::Int(_) if ty.is_interval() => format!("INTERVAL '{printed}'"),
        _ if !value.is_null() && (ty.is_text() || ty.is_temporal()) => {
            format!("'{}'", printed.replace('\'', "''"))
        }
        _ => printed,
    }
}
