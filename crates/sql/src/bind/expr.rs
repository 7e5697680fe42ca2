//! Expressions other than calls and subqueries.

use std::collections::HashMap;

use datafusion_common::Column;
use datafusion_expr::Expr;
use sqlparser::ast::{self, AccessExpr, BinaryOperator, Ident, Subscript, UnaryOperator};

use super::matching::Navigations;
use super::relation::{Attribute, Scope};
use super::select::Collected;
use super::{Binder, literal};
use crate::Result;
use crate::data::{Field, Type, Value};
use crate::error::Place;
use crate::functions::{self, Call, FIELD, Typed};
use crate::syntax::FORM;

/// Which calls an expression may have beside scalar ones.
pub(super) enum Clause<'a> {
    /// None. It is named for messages.
    Plain(&'static str),
    /// Aggregates and `OVER`, which are collected and replaced with their columns.
    Select(&'a mut Collected),
    /// Those of `DEFINE` and `MEASURES`.
    Match(&'a mut Navigations),
}

/// Binds the expressions of one clause.
pub(super) struct Exprs<'a, 'b> {
    pub binder: &'a mut Binder<'b>,
    pub scope: Scope<'a>,
    pub clause: Clause<'a>,
    /// The `SELECT` list, for `ORDER BY` and `QUALIFY`.
    pub aliases: &'a [Attribute],
    /// Where each column was first named.
    pub mentions: HashMap<String, Place>,
}

impl<'b> Binder<'b> {
    pub(super) fn exprs<'a>(&'a mut self, scope: Scope<'a>, clause: Clause<'a>) -> Exprs<'a, 'b> {
        Exprs { binder: self, scope, clause, aliases: &[], mentions: HashMap::new() }
    }

    /// Calls a built-in function.
    pub(super) fn call(
        &self,
        name: &str,
        args: impl Into<Vec<Typed>>,
        place: &Place,
    ) -> Result<Typed> {
        Call::new(name, Vec::new(), self.context, place).other(name, args)
    }

    pub(super) fn cast(&self, value: Typed, ty: &Type, place: &Place) -> Result<Typed> {
        Call::new("", Vec::new(), self.context, place).cast(value, ty)
    }

    pub(super) fn case(
        &self,
        branches: Vec<(Typed, Typed)>,
        otherwise: Typed,
        place: &Place,
    ) -> Result<Typed> {
        functions::case(
            &Call::new("CASE", Vec::new(), self.context, place),
            None,
            branches,
            otherwise,
        )
    }
}

pub(super) fn null() -> Typed {
    Typed::literal(Value::Null, Type::Null)
}

pub(super) fn text(text: &str) -> Typed {
    Typed::literal(text, Type::STRING)
}

/// The arguments of a form of syntax with this name.
pub(super) fn form<'e>(expr: &'e ast::Expr, name: &str) -> Option<Vec<&'e ast::Expr>> {
    let ast::Expr::Function(function) = expr else { return None };
    let ident = function.name.0.first()?.as_ident()?;
    (ident.quote_style == Some(FORM) && ident.value == name)
        .then(|| super::calls::positional(&function.args))?
}

/// The operands of a chain such as `a AND b AND c`.
pub(super) fn operands<'e>(expr: &'e ast::Expr, wanted: &BinaryOperator) -> Vec<&'e ast::Expr> {
    let (mut pending, mut found) = (vec![expr], Vec::new());
    while let Some(expr) = pending.pop() {
        match expr {
            ast::Expr::BinaryOp { left, op, right } if op == wanted => {
                pending.extend([&**right, &**left])
            }
            ast::Expr::Nested(inner) => pending.push(inner),
            _ => found.push(expr),
        }
    }
    found
}

impl Exprs<'_, '_> {
    pub fn bind(&mut self, expr: &ast::Expr) -> Result<Typed> {
        self.binder.deeper(|binder| binder.place_of(expr))?;
        let place = self.binder.place_of(expr);
        let bound = self.bind_at(expr, &place).map_err(|error| error.at(&place))?;
        self.binder.depth -= 1;
        self.binder.weigh(&bound.expr, &place).map(|_| bound)
    }

    pub fn all<'e>(
        &mut self,
        exprs: impl IntoIterator<Item = &'e ast::Expr>,
    ) -> Result<Vec<Typed>> {
        exprs.into_iter().map(|expr| self.bind(expr)).collect()
    }

    pub fn condition(&mut self, expr: &ast::Expr) -> Result<Typed> {
        let (bound, place) = (self.bind(expr)?, self.binder.place_of(expr));
        match bound.ty {
            Type::Boolean | Type::Null => self.binder.cast(bound, &Type::Boolean, &place),
            ty => Err(place.error(format_args!("a condition must be BOOLEAN, and this is {ty}"))),
        }
    }

    fn apply<'e>(
        &mut self,
        name: &str,
        args: impl IntoIterator<Item = &'e ast::Expr>,
        place: &Place,
    ) -> Result<Typed> {
        let args = self.all(args)?;
        self.binder.call(name, args, place)
    }

    fn bind_at(&mut self, expr: &ast::Expr, place: &Place) -> Result<Typed> {
        use ast::Expr as E;
        let negated_if = |negated: bool, bound: Typed| {
            Ok(if negated { Typed::boolean(!bound.expr) } else { bound })
        };
        match expr {
            E::Identifier(name) => self.path(std::slice::from_ref(name), place),
            E::CompoundIdentifier(path) => self.path(path, place),
            E::CompoundFieldAccess { root, access_chain } => self.access(root, access_chain, place),
            E::Nested(inner) => self.bind(inner),
            E::Value(value) => literal::value(&value.value),
            E::TypedString(typed) => literal::typed_string(
                &typed.data_type,
                &typed.value.value.clone().into_string().unwrap_or_default(),
                &self.binder.context.zone,
            ),
            E::Interval(interval) => match &*interval.value {
                E::Value(ast::ValueWithSpan {
                    value: ast::Value::SingleQuotedString(count) | ast::Value::Number(count, _),
                    ..
                }) => literal::interval(interval, count),
                _ => Err(place
                    .error("an interval is a literal")
                    .help("write count * INTERVAL '1' SECOND")),
            },
            E::UnaryOp { op, expr } => self.unary(*op, expr, place),
            E::BinaryOp { left, op, right } => self.binary(expr, [left, right], op, place),
            E::IsNull(it) | E::IsNotNull(it) | E::IsUnknown(it) | E::IsNotUnknown(it) => {
                negated_if(
                    matches!(expr, E::IsNotNull(_) | E::IsNotUnknown(_)),
                    self.apply("$IS NULL", [&**it], place)?,
                )
            }
            E::IsTrue(it) | E::IsNotTrue(it) => {
                negated_if(matches!(expr, E::IsNotTrue(_)), self.apply("$IS TRUE", [&**it], place)?)
            }
            E::IsFalse(it) | E::IsNotFalse(it) => negated_if(
                matches!(expr, E::IsNotFalse(_)),
                self.apply("$IS FALSE", [&**it], place)?,
            ),
            E::IsDistinctFrom(a, b) | E::IsNotDistinctFrom(a, b) => negated_if(
                matches!(expr, E::IsDistinctFrom(..)),
                self.apply("$IS NOT DISTINCT FROM", [&**a, b], place)?,
            ),
            E::IsJson { expr, kind, unique_keys: None, negated } => {
                let args =
                    [self.bind(expr)?, text(&kind.map_or(String::new(), |kind| kind.to_string()))];
                negated_if(*negated, self.binder.call("$IS JSON", args, place)?)
            }
            E::Between { expr, negated, low, high } => {
                let bounds = [
                    self.apply(">=", [&**expr, low], place)?,
                    self.apply("<=", [&**expr, high], place)?,
                ];
                negated_if(*negated, self.binder.call("$AND", bounds, place)?)
            }
            E::InList { expr, list, negated } if matches!(**expr, E::Tuple(_)) => {
                let equal = list
                    .iter()
                    .map(|row| self.compare_rows([expr, row], &BinaryOperator::Eq, place));
                let equal = equal.collect::<Result<Vec<_>>>()?;
                negated_if(*negated, self.binder.call("$OR", equal, place)?)
            }
            E::InList { expr, list, negated } => {
                negated_if(*negated, self.apply("$IN", [&**expr].into_iter().chain(list), place)?)
            }
            E::Like { negated, any: false, expr, pattern, escape_char } => negated_if(
                *negated,
                self.apply(
                    "$LIKE",
                    [&**expr, pattern].into_iter().chain(escape_char.as_deref()),
                    place,
                )?,
            ),
            E::SimilarTo { negated, expr, pattern, escape_char } => negated_if(
                *negated,
                self.apply(
                    "$SIMILAR TO",
                    [&**expr, pattern].into_iter().chain(escape_char.as_deref()),
                    place,
                )?,
            ),
            E::Substring { expr, substring_from, substring_for, .. } => {
                let start = substring_from
                    .as_deref()
                    .ok_or_else(|| place.error("SUBSTRING needs a start"))?;
                self.apply(
                    "SUBSTRING",
                    [&**expr, start].into_iter().chain(substring_for.as_deref()),
                    place,
                )
            }
            E::Overlay { expr, overlay_what, overlay_from, overlay_for } => self.apply(
                "$OVERLAY",
                [&**expr, overlay_what, overlay_from].into_iter().chain(overlay_for.as_deref()),
                place,
            ),
            E::Tuple(fields) => self.apply("ROW", fields, place),
            E::Case { operand, conditions, else_result, .. } => {
                self.case(operand.as_deref(), conditions, else_result.as_deref(), place)
            }
            E::Function(function) => self.function(function, place),
            E::Exists { subquery, negated } => negated_if(*negated, self.exists(subquery, place)?),
            E::InSubquery { expr, subquery, negated } => {
                negated_if(*negated, self.holds_for_any((expr, "="), subquery, place)?)
            }
            E::Subquery(query) => self.scalar_subquery(query, place),
            E::ILike { .. } => {
                Err(place.unsupported("ILIKE").help("write LOWER(text) LIKE pattern"))
            }
            E::AnyOp { left, compare_op, right, .. } => {
                self.quantified((left, compare_op), false, right, place)
            }
            E::AllOp { left, compare_op, right } => {
                self.quantified((left, compare_op), true, right, place)
            }
            _ => Err(place.unsupported("this kind of expression")),
        }
    }

    fn unary(&mut self, op: UnaryOperator, operand: &ast::Expr, place: &Place) -> Result<Typed> {
        match (op, operand) {
            (
                UnaryOperator::Minus,
                ast::Expr::Value(ast::ValueWithSpan {
                    value: ast::Value::Number(digits, false),
                    ..
                }),
            ) => literal::number(&format!("-{digits}")),
            (UnaryOperator::Minus, _) => self.apply("$NEGATIVE", [operand], place),
            (UnaryOperator::Not, _) => self.apply("$NOT", [operand], place),
            (UnaryOperator::Plus, _) => {
                self.apply("$NEGATIVE", [operand], place).and_then(|_| self.bind(operand))
            }
            _ => Err(place.unsupported(format_args!("the operator {op}"))),
        }
    }

    fn binary(
        &mut self,
        whole: &ast::Expr,
        sides: [&ast::Expr; 2],
        op: &BinaryOperator,
        place: &Place,
    ) -> Result<Typed> {
        use BinaryOperator as B;
        match op {
            B::And | B::Or => {
                let conditions = operands(whole, op).into_iter().map(|it| self.condition(it));
                let conditions = conditions.collect::<Result<Vec<_>>>()?;
                self.binder.call(&format!("${op}"), conditions, place)
            }
            B::StringConcat => self.apply("||", operands(whole, op), place),
            B::Overlaps => self.overlaps(sides, place),
            B::Eq | B::NotEq if matches!(sides[0], ast::Expr::Tuple(_)) => {
                self.compare_rows(sides, op, place)
            }
            B::Plus
            | B::Minus
            | B::Multiply
            | B::Divide
            | B::Modulo
            | B::Eq
            | B::NotEq
            | B::Lt
            | B::LtEq
            | B::Gt
            | B::GtEq => self.apply(&op.to_string(), sides, place),
            _ => Err(place.unsupported(format_args!("the operator {op}"))),
        }
    }

    fn compare_rows(
        &mut self,
        sides: [&ast::Expr; 2],
        op: &BinaryOperator,
        place: &Place,
    ) -> Result<Typed> {
        let ([ast::Expr::Tuple(left), ast::Expr::Tuple(right)], is_equal) =
            (sides, *op == BinaryOperator::Eq)
        else {
            return self.apply(&op.to_string(), sides, place);
        };
        if left.len() != right.len() {
            return Err(place.error("the rows differ in length"));
        }
        let fields =
            left.iter().zip(right).map(|(a, b)| self.apply(&op.to_string(), [a, b], place));
        let fields = fields.collect::<Result<Vec<_>>>()?;
        self.binder.call(if is_equal { "$AND" } else { "$OR" }, fields, place)
    }

    fn overlaps(&mut self, sides: [&ast::Expr; 2], place: &Place) -> Result<Typed> {
        let mut period = |side: &ast::Expr| {
            let ends = if let ast::Expr::Tuple(ends) = side { self.all(ends)? } else { Vec::new() };
            let [start, mut end] = ends
                .try_into()
                .map_err(|_| place.error("a period is (start, end) or (start, interval)"))?;
            if end.ty.is_interval() {
                end = self.binder.call("+", [start.clone(), end], place)?;
            }
            let extreme = |name| self.binder.call(name, [start.clone(), end.clone()], place);
            Ok::<_, crate::Error>((extreme("LEAST")?, extreme("GREATEST")?))
        };
        let ((a_start, a_end), (b_start, b_end)) = (period(sides[0])?, period(sides[1])?);
        let both = [
            self.binder.call(">=", [a_end, b_start], place)?,
            self.binder.call(">=", [b_end, a_start], place)?,
        ];
        self.binder.call("$AND", both, place)
    }

    fn case(
        &mut self,
        operand: Option<&ast::Expr>,
        whens: &[ast::CaseWhen],
        otherwise: Option<&ast::Expr>,
        place: &Place,
    ) -> Result<Typed> {
        let (operand, mut branches) = (operand.map(|it| self.bind(it)).transpose()?, Vec::new());
        for ast::CaseWhen { condition, result } in whens {
            let result = self.bind(result)?;
            for value in form(condition, "WHEN").unwrap_or(vec![condition]) {
                branches.push((
                    if operand.is_some() { self.bind(value)? } else { self.condition(value)? },
                    result.clone(),
                ));
            }
        }
        let otherwise = otherwise.map_or(Ok(null()), |it| self.bind(it))?;
        functions::case(
            &Call::new("CASE", Vec::new(), self.binder.context, place),
            operand,
            branches,
            otherwise,
        )
    }

    fn access(
        &mut self,
        root: &ast::Expr,
        mut chain: &[AccessExpr],
        place: &Place,
    ) -> Result<Typed> {
        let mut value = if let ast::Expr::Identifier(first) = root {
            let mut path = vec![first.clone()];
            while let [AccessExpr::Dot(ast::Expr::Identifier(name)), rest @ ..] = chain {
                path.push(name.clone());
                chain = rest;
            }
            self.path(&path, place)?
        } else {
            self.bind(root)?
        };
        for step in chain {
            let (name, index) = match step {
                AccessExpr::Dot(ast::Expr::Identifier(name)) => (FIELD, text(&name.value)),
                AccessExpr::Subscript(Subscript::Index { index }) => ("$ITEM", self.bind(index)?),
                _ => return Err(place.unsupported("this kind of access")),
            };
            value = self.binder.call(name, [value, index], place)?;
        }
        Ok(value)
    }

    /// A column, perhaps after its table, and perhaps before fields of its row.
    fn path(&mut self, path: &[Ident], place: &Place) -> Result<Typed> {
        if let Some(read) = self.pattern_column(path, place) {
            return read;
        }
        let (mut value, fields) = self.resolve(path, place)?;
        for field in fields {
            value = self.binder.call(FIELD, [value, text(&field.value)], place)?;
        }
        Ok(value)
    }

    fn resolve<'p>(&mut self, path: &'p [Ident], place: &Place) -> Result<(Typed, &'p [Ident])> {
        let alias =
            self.aliases.iter().find(|alias| path.len() == 1 && alias.name == path[0].value);
        if let Some(alias) = alias {
            return Ok((alias.value.clone(), &[]));
        }
        let mut scopes = std::iter::successors(Some(&self.scope), |scope| scope.outer).enumerate();
        let found = scopes.find_map(|(level, scope)| {
            Some((level, find(scope.columns, path, place).transpose()?))
        });
        let (level, (column, fields)) = match found {
            Some((level, found)) => (level, found?),
            None => return Err(self.unknown(path, place)),
        };
        let Some(name) = column.value.column_name().filter(|_| level > 0) else {
            let name = column.value.column_name().unwrap_or_default();
            self.mentions.entry(name.to_owned()).or_insert_with(|| place.clone());
            return Ok((column.value.clone(), fields));
        };
        if level > 1 {
            return Err(place.unsupported("a reference across two levels of subqueries"));
        }
        let ty = column.value.ty.clone();
        let expr = Expr::OuterReferenceColumn(
            Field::new(name, ty.clone()).arrow().into(),
            Column::from_name(name),
        );
        Ok((Typed { expr, ty }, fields))
    }

    fn unknown(&self, path: &[Ident], place: &Place) -> crate::Error {
        let scopes = || {
            std::iter::successors(Some(&self.scope), |scope| scope.outer)
                .flat_map(|scope| scope.columns)
        };
        let name = &path[0].value;
        if path.len() > 1 {
            let error = self
                .binder
                .place(path[0].span)
                .error(format_args!("there is no table or row `{name}` here"));
            let tables = std::collections::BTreeSet::from_iter(
                scopes().filter_map(|column| column.table.as_deref()),
            );
            return error.suggest(name, tables);
        }
        place
            .error(format_args!("there is no column `{name}` here"))
            .suggest(name, scopes().map(|column| &*column.name))
    }
}

/// The column that a path starts with, and the rest of the path.
fn find<'c, 'p>(
    columns: &'c [Attribute],
    path: &'p [Ident],
    place: &Place,
) -> Result<Option<(&'c Attribute, &'p [Ident])>> {
    let in_table = || columns.iter().filter(|column| column.table.as_ref() == Some(&path[0].value));
    if let [table, name, fields @ ..] = path
        && in_table().next().is_some()
    {
        let missing = || {
            let error =
                place.error(format_args!("`{}` has no column `{}`", table.value, name.value));
            error.suggest(&name.value, in_table().map(|column| &*column.name))
        };
        return Ok(Some((
            in_table().find(|column| column.name == name.value).ok_or_else(missing)?,
            fields,
        )));
    }
    let name = &path[0].value;
    match &Vec::from_iter(
        columns.iter().filter(|column| column.name == *name && !column.is_shadowed),
    )[..]
    {
        [] => Ok(None),
        [only] => Ok(Some((only, &path[1..]))),
        several => {
            let spellings = Vec::from_iter(
                several.iter().filter_map(|it| Some(format!("{}.{name}", it.table.as_ref()?))),
            );
            let error = place.error(format_args!("more than one table has a column `{name}`"));
            Err(if spellings.is_empty() {
                error
            } else {
                error.help(format_args!("write {}", spellings.join(" or ")))
            })
        }
    }
}
