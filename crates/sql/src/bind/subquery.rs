//! Subqueries in expressions. The optimiser turns them into joins.

use datafusion_common::tree_node::{Transformed, TreeNode};
use datafusion_expr::expr::Exists;
use datafusion_expr::{Expr, LogicalPlan, Subquery};
use sqlparser::ast::{self, BinaryOperator, UnaryOperator};

use super::aggregates::AggregateCall;
use super::expr::{Exprs, null, operands};
use super::grouping::Grouping;
use super::relation::{Attribute, Relation};
use crate::Result;
use crate::data::{Field, Type};
use crate::error::Place;
use crate::functions::Typed;
use crate::logical::Node;
use crate::operators::aggregate::{Aggregate, Function};

fn subquery(relation: Relation) -> Subquery {
    Subquery {
        outer_ref_columns: relation.plan.all_out_ref_exprs(),
        subquery: relation.plan.into(),
        spans: Default::default(),
    }
}

fn exists(relation: Relation) -> Typed {
    Typed::boolean(Expr::Exists(Exists::new(subquery(relation), false)))
}

/// Whether a plan is an aggregate without keys, and so has one row at most.
fn is_single(plan: &LogicalPlan) -> bool {
    match plan {
        LogicalPlan::Aggregate(aggregate) => aggregate.group_expr.is_empty(),
        LogicalPlan::Projection(_) | LogicalPlan::Filter(_) => is_single(plan.inputs()[0]),
        _ => Node::of(plan).is_some_and(|node| {
            matches!(node.op, crate::logical::Op::Barrier { .. }) && is_single(&node.inputs[0])
        }),
    }
}

/// The two questions that decide `values IN (query)`.
struct Membership {
    /// Whether a row equals them.
    is_equal: Typed,
    /// Each is a reason why it is unknown, if none does.
    doubts: Vec<Typed>,
}

impl Exprs<'_, '_> {
    fn inner_query(&mut self, query: &ast::Query, place: &Place) -> Result<Relation> {
        let first = self.binder.origins.columns.len();
        let relation = self.binder.query(query, Some(&self.scope))?;
        self.binder.note_join(first, place);
        Ok(relation)
    }

    pub(super) fn exists(&mut self, query: &ast::Query, place: &Place) -> Result<Typed> {
        self.inner_query(query, place).map(exists)
    }

    pub(super) fn scalar_subquery(&mut self, query: &ast::Query, place: &Place) -> Result<Typed> {
        let first = self.binder.origins.columns.len();
        let mut relation = self.inner_query(query, place)?;
        let [Attribute { value, .. }] = &relation.columns[..] else {
            return Err(place.error(format_args!(
                "a subquery that stands for a value has one column, not {}",
                relation.columns.len()
            )));
        };
        let (value, ty) = (value.clone(), value.ty.clone());
        if !is_single(&relation.plan) {
            let aggregate = Aggregate {
                function: Function::SingleValue,
                args: vec![ty.clone()],
                result: ty.clone(),
                is_distinct: false,
                is_filtered: false,
                overflow: self.binder.context.overflow,
                place: place.clone(),
            };
            let call = [(
                AggregateCall { aggregate, args: vec![value] },
                self.binder.fresh("", ty.clone(), place),
            )];
            let (single, _) =
                self.binder.aggregate(relation, &Grouping::default(), &call, place)?;
            relation = self.binder.project(
                single.plan,
                vec![Attribute::new("", Typed::of(&call[0].1))],
                place,
            )?;
            self.binder.note_join(first, place);
        }
        Ok(Typed { expr: Expr::ScalarSubquery(subquery(relation)), ty })
    }

    /// The value as a subquery sees it.
    fn as_outer(&self, value: Typed, place: &Place) -> Result<Typed> {
        let mut is_too_deep = value.expr.contains_outer();
        let expr = value.expr.transform_down(|expr| {
            is_too_deep |= matches!(expr, Expr::ScalarSubquery(_) | Expr::Exists(_));
            let Expr::Column(column) = &expr else { return Ok(Transformed::no(expr)) };
            let ty = self.binder.origins.type_of(&column.name).cloned().unwrap_or(Type::Null);
            Ok(Transformed::yes(Expr::OuterReferenceColumn(
                Field::new(&column.name, ty).arrow().into(),
                column.clone(),
            )))
        })?;
        if is_too_deep {
            Err(place.unsupported("IN with an outer column or a subquery on its left"))
        } else {
            Ok(Typed { expr: expr.data, ..value })
        }
    }

    fn membership(
        &mut self,
        (left, comparison): (&ast::Expr, &str),
        query: &ast::Query,
        has_doubts: bool,
        place: &Place,
    ) -> Result<Membership> {
        let values = self.all(if let ast::Expr::Tuple(values) = left {
            &values[..]
        } else {
            std::slice::from_ref(left)
        })?;
        let values = values
            .into_iter()
            .map(|value| self.as_outer(value, place))
            .collect::<Result<Vec<_>>>()?;
        let mut any_row = |holds: &dyn Fn(Expr, &Relation) -> Expr| {
            let rows = self.inner_query(query, place)?;
            if rows.columns.len() != values.len() {
                return Err(place.error(format_args!(
                    "IN compares {} values with {} columns",
                    values.len(),
                    rows.columns.len()
                )));
            }
            let equal = values
                .iter()
                .zip(&rows.columns)
                .map(|(a, b)| self.binder.call(comparison, [a.clone(), b.value.clone()], place));
            let condition = holds(
                self.binder.call("$AND", equal.collect::<Result<Vec<_>>>()?, place)?.expr,
                &rows,
            );
            rows.filter(condition).map(exists)
        };
        let is_equal = any_row(&|equal, _| equal)?;
        // Apart, the two cases of a single value need no comparison of each row with each other.
        let doubts = match &values[..] {
            _ if !has_doubts => Vec::new(),
            [only] => vec![
                any_row(&|_, rows| rows.columns[0].value.expr.clone().is_null())?,
                any_row(&|_, _| only.expr.clone().is_null())?,
            ],
            _ => vec![any_row(&|equal, _| equal.is_null())?],
        };
        Ok(Membership { is_equal, doubts })
    }

    /// `left op ANY (query)`, or else `ALL`, which is the negation of `ANY` with the opposite of `op`.
    pub(super) fn quantified(
        &mut self,
        (left, op): (&ast::Expr, &BinaryOperator),
        is_all: bool,
        right: &ast::Expr,
        place: &Place,
    ) -> Result<Typed> {
        const OPPOSITES: [[&str; 2]; 6] =
            [["=", "<>"], ["<>", "="], ["<", ">="], [">=", "<"], [">", "<="], ["<=", ">"]];
        let pair = OPPOSITES.iter().find(|pair| pair[0] == op.to_string());
        let (Some(pair), ast::Expr::Subquery(query), false) =
            (pair, right, matches!(left, ast::Expr::Tuple(_)))
        else {
            return Err(place.error("ANY, SOME and ALL compare one value with a subquery"));
        };
        let any = self.holds_for_any((left, pair[usize::from(is_all)]), query, place)?;
        Ok(if is_all { Typed::boolean(!any.expr) } else { any })
    }

    pub(super) fn holds_for_any(
        &mut self,
        left: (&ast::Expr, &str),
        query: &ast::Query,
        place: &Place,
    ) -> Result<Typed> {
        let Membership { is_equal, doubts } = self.membership(left, query, true, place)?;
        let branches = vec![
            (is_equal, Typed::literal(true, Type::Boolean)),
            (self.binder.call("$OR", doubts, place)?, null()),
        ];
        self.binder.case(branches, Typed::literal(false, Type::Boolean), place)
    }

    /// The condition of a `WHERE` or `HAVING`. There unknown is as good as false, so `IN` and
    /// `NOT IN` can be semi and anti joins.
    pub(super) fn filter(&mut self, condition: &ast::Expr) -> Result<Expr> {
        let mut conjuncts = Vec::new();
        for conjunct in operands(condition, &BinaryOperator::And) {
            let (inner, is_inverted) = match conjunct {
                ast::Expr::UnaryOp { op: UnaryOperator::Not, expr }
                    if let [only] = operands(expr, &BinaryOperator::And)[..] =>
                {
                    (only, true)
                }
                _ => (conjunct, false),
            };
            let ast::Expr::InSubquery { expr, subquery, negated } = inner else {
                conjuncts.push(self.condition(conjunct)?);
                continue;
            };
            let is_negated = *negated != is_inverted;
            let Membership { is_equal, doubts } =
                self.membership((expr, "="), subquery, is_negated, &self.binder.place_of(inner))?;
            let tests = [is_equal].into_iter().chain(doubts);
            conjuncts.extend(
                tests.map(|test| if is_negated { Typed::boolean(!test.expr) } else { test }),
            );
        }
        Ok(self.binder.call("$AND", conjuncts, &self.binder.place_of(condition))?.expr)
    }
}
