//! `VALUES`, `UNION`, `INTERSECT` and `EXCEPT`.

use datafusion_expr::{LogicalPlan, Projection, Union};
use sqlparser::ast::{self, SetExpr, SetOperator, SetQuantifier};

use super::Binder;
use super::aggregates::AggregateCall;
use super::calls::{name_of, positional};
use super::expr::Clause;
use super::relation::{Attribute, Relation, Scope};
use crate::Result;
use crate::data::{Field, Type, Value};
use crate::error::Place;
use crate::functions::{Call, Typed, common_type};
use crate::logical::{Node, Op};
use crate::operators::aggregate::{Aggregate, Function};

impl Binder<'_> {
    /// New columns that hold all these rows.
    fn common_fields(
        &mut self,
        names: &[String],
        rows: &[(Vec<Typed>, Place)],
    ) -> Result<Vec<Field>> {
        if let Some((row, place)) = rows.iter().find(|(row, _)| row.len() != names.len()) {
            return Err(place.error(format_args!(
                "this has {} columns, and the first has {}",
                row.len(),
                names.len()
            )));
        }
        let field = |(index, name): (usize, &String)| {
            let mut common = Type::Null;
            for (row, place) in rows {
                let mismatch = || {
                    place.error(format_args!(
                        "column {} is {} here, and {common} before",
                        index + 1,
                        row[index].ty
                    ))
                };
                common = common_type([&common, &row[index].ty])
                    .ok_or_else(|| mismatch().help("CAST them to one type"))?;
            }
            Ok(self.fresh(name, common, &rows[0].1))
        };
        names.iter().enumerate().map(field).collect()
    }

    fn relation_of(plan: LogicalPlan, names: Vec<String>, fields: &[Field]) -> Relation {
        Relation {
            plan,
            columns: names
                .into_iter()
                .zip(fields)
                .map(|(name, field)| Attribute::new(name, Typed::of(field)))
                .collect(),
        }
    }

    pub(super) fn values(&mut self, values: &ast::Values, place: &Place) -> Result<Relation> {
        let mut rows = Vec::new();
        for row in &values.rows {
            let exprs = match &row[..] {
                [ast::Expr::Function(call)]
                    if name_of(&call.name) == "ROW" && values.rows.len() > 1 =>
                {
                    positional(&call.args)
                }
                _ => None,
            };
            let exprs = exprs.unwrap_or_else(|| row.iter().collect());
            let at = self.place(ast::Spanned::span(row));
            rows.push((
                self.exprs(Scope { columns: &[], outer: None }, Clause::Plain("VALUES"))
                    .all(exprs)?,
                at,
            ));
        }
        let names = Vec::from_iter((0..rows[0].0.len()).map(|index| format!("EXPR${index}")));
        let fields = self.common_fields(&names, &rows)?;
        let cast = |(row, place): (Vec<Typed>, Place)| {
            row.into_iter()
                .zip(&fields)
                .map(|(it, field)| Ok(self.cast(it, &field.ty, &place)?.expr))
                .collect()
        };
        let op = Op::Values(rows.into_iter().map(cast).collect::<Result<_>>()?);
        Ok(Self::relation_of(Node::plan(op, Vec::new(), fields.clone(), place)?, names, &fields))
    }

    fn union(&mut self, inputs: Vec<(Relation, Place)>) -> Result<Relation> {
        let names = Vec::from_iter(inputs[0].0.columns.iter().map(|column| column.name.clone()));
        let values = |(input, place): &(Relation, Place)| {
            (input.columns.iter().map(|it| it.value.clone()).collect(), place.clone())
        };
        let rows: Vec<(Vec<_>, _)> = inputs.iter().map(values).collect();
        let fields = self.common_fields(&names, &rows)?;
        for (index, field) in fields.iter().enumerate() {
            if rows.iter().all(|(row, _)| self.is_proctime(&row[index])) {
                self.proctimes.insert(field.name.clone());
            }
        }
        let project = |((input, _), (row, place)): ((Relation, _), (Vec<Typed>, Place))| {
            let exprs = row
                .into_iter()
                .zip(&fields)
                .map(|(it, field)| Ok(self.cast(it, &field.ty, &place)?.expr.alias(&field.name)));
            Ok(LogicalPlan::Projection(Projection::try_new(
                exprs.collect::<Result<_>>()?,
                input.plan.into(),
            )?)
            .into())
        };
        let union = Union::try_new_with_loose_types(
            inputs.into_iter().zip(rows).map(project).collect::<Result<_>>()?,
        )?;
        Ok(Self::relation_of(LogicalPlan::Union(union), names, &fields))
    }

    pub(super) fn set_operation(
        &mut self,
        body: &SetExpr,
        outer: Option<&Scope<'_>>,
        place: &Place,
    ) -> Result<Relation> {
        let SetExpr::SetOperation { op, set_quantifier, left, right } = body else {
            unreachable!("the caller has checked")
        };
        let is_all = match set_quantifier {
            SetQuantifier::All => true,
            SetQuantifier::Distinct | SetQuantifier::None => false,
            _ => return Err(place.unsupported(format_args!("{op} {set_quantifier}"))),
        };
        // A long chain of unions is one union, and no deep tree.
        let (mut first, mut operands) = (&**left, vec![&**right]);
        while let SetExpr::SetOperation {
            op: SetOperator::Union,
            set_quantifier: inner,
            left,
            right,
        } = first
            && (*op, inner) == (SetOperator::Union, set_quantifier)
        {
            operands.push(right);
            first = left;
        }
        self.deeper(|_| place.clone())?;
        let bind = |operand: &SetExpr| {
            self.count_relation(place)
                .and_then(|()| Ok((self.body(operand, outer)?, self.place_of(operand))))
        };
        let inputs = [first]
            .into_iter()
            .chain(operands.into_iter().rev())
            .map(bind)
            .collect::<Result<Vec<_>>>()?;
        self.depth -= 1;
        match op {
            SetOperator::Union if is_all => self.union(inputs),
            SetOperator::Union => self.union(inputs).and_then(|all| self.distinct(all, &[], place)),
            _ => self.by_counts(inputs, *op == SetOperator::Intersect, is_all, place),
        }
    }

    /// Counts each row on both sides, and works out how often the result has it.
    fn by_counts(
        &mut self,
        mut inputs: Vec<(Relation, Place)>,
        intersects: bool,
        is_all: bool,
        place: &Place,
    ) -> Result<Relation> {
        for (side, (input, _)) in inputs.iter_mut().enumerate() {
            input.columns.push(Attribute::new("", Typed::literal(side == 0, Type::Boolean)));
        }
        let mut both = self.union(inputs)?;
        let is_left = both.columns.pop().expect("it was added").value;
        let counts = [is_left.clone(), Typed::boolean(!is_left.expr)].map(|filter| {
            let aggregate = Aggregate {
                function: Function::Count,
                args: Vec::new(),
                result: Type::BigInt,
                is_distinct: false,
                is_filtered: true,
                overflow: self.context.overflow,
                place: place.clone(),
            };
            (AggregateCall { aggregate, args: vec![filter] }, self.fresh("", Type::BigInt, place))
        });
        let mut counted = self.distinct(both, &counts, place)?;
        let ([left, right], zero) =
            (counts.map(|(_, field)| Typed::of(&field)), Typed::literal(0, Type::BigInt));
        let copies =
            self.call(if intersects { "LEAST" } else { "-" }, [left, right.clone()], place)?;
        counted = match (is_all, intersects) {
            (false, false) => counted.filter(self.call("=", [right, zero], place)?.expr)?,
            (false, true) => counted.filter(self.call(">", [copies, zero], place)?.expr)?,
            (true, _) => {
                let call = Call::new("REPLICATE", vec![copies], self.context, place);
                let list = call.strict(Type::Null.array(), |args| {
                    Ok(vec![Value::Null; args[0].int().max(0) as usize].into())
                })?;
                let collection = self.compute(&mut counted, &[list], place)?.remove(0);
                let op = Op::Unnest {
                    collection,
                    is_outer: false,
                    spreads_fields: false,
                    has_position: false,
                };
                counted.then(op, vec![self.fresh("", Type::Null, place)], place)?
            }
        };
        self.project(counted.plan, counted.columns, place)
    }
}
