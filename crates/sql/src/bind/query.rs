//! A whole query: `WITH`, its body, and its order and limit.

use sqlparser::ast::{self, LimitClause, OrderByKind, SetExpr};

use super::expr::{Clause, Exprs};
use super::over::sort_order;
use super::relation::{Attribute, Relation, Scope};
use super::{Binder, MAX_RELATIONS};
use crate::Result;
use crate::error::Place;
use crate::logical::{Op, SortKey};

impl Binder<'_> {
    /// A statement's own query, whose `ORDER BY` counts even without a limit.
    pub fn statement(&mut self, query: &ast::Query) -> Result<Relation> {
        self.ordered_query(query, None, true)
    }

    pub(super) fn query(
        &mut self,
        query: &ast::Query,
        outer: Option<&Scope<'_>>,
    ) -> Result<Relation> {
        self.ordered_query(query, outer, false)
    }

    /// Counts one more table or query of the statement.
    pub(super) fn count_relation(&mut self, place: &Place) -> Result {
        self.relations += 1;
        match self.relations {
            ..=MAX_RELATIONS => Ok(()),
            _ => Err(place.error(format_args!(
                "with its views, a statement may have {MAX_RELATIONS} tables and subqueries"
            ))),
        }
    }

    fn ordered_query(
        &mut self,
        query: &ast::Query,
        outer: Option<&Scope<'_>>,
        keeps_order: bool,
    ) -> Result<Relation> {
        let (place, in_scope) = (&self.place_of(query), self.with.len());
        self.deeper(|_| place.clone()).and_then(|()| self.count_relation(place))?;
        if !query.locks.is_empty() || query.for_clause.is_some() {
            return Err(place.unsupported("FOR after a query"));
        } else if query.with.as_ref().is_some_and(|with| with.recursive) {
            return Err(place.unsupported("WITH RECURSIVE"));
        }
        self.with.extend(
            query.with.iter().flat_map(|with| &with.cte_tables).map(|cte| cte.clone().into()),
        );
        let (offset, limit) = self.bounds(query, place)?;
        let is_cut = offset > 0 || limit.is_some();
        let order = match query.order_by.as_ref().map(|order| &order.kind) {
            Some(OrderByKind::Expressions(keys)) if keeps_order || is_cut => &keys[..],
            _ => &[],
        };
        let mut relation = match &*query.body {
            SetExpr::Select(select) => self.select(select, order, outer)?,
            SetExpr::Query(inner) if order.is_empty() => {
                self.ordered_query(inner, outer, keeps_order)?
            }
            body => {
                let relation = self.body(body, outer)?;
                let mut exprs = Exprs {
                    aliases: &relation.columns,
                    ..self.exprs(relation.scope(None), Clause::Plain("ORDER BY"))
                };
                let keys = order
                    .iter()
                    .map(|key| Ok(Attribute::new("", exprs.sort_key(&key.expr)?)))
                    .collect::<Result<_>>()?;
                self.project(relation.plan, [relation.columns, keys].concat(), place)?
            }
        };
        let keys = relation.columns.split_off(relation.columns.len() - order.len());
        if is_cut || !order.is_empty() {
            let key = |(key, syntax): (&Attribute, _)| SortKey {
                column: key.value.column_name().unwrap_or_default().to_owned(),
                order: sort_order(syntax),
            };
            let at = order.first().map_or(place.clone(), |key| self.place_of(key));
            relation = relation.then(
                Op::Sort { order: keys.iter().zip(order).map(key).collect(), offset, limit },
                Vec::new(),
                &at,
            )?;
            relation = self.project(relation.plan, relation.columns, place)?;
        }
        self.with.truncate(in_scope);
        self.depth -= 1;
        Ok(relation.with_distinct_names())
    }

    /// `OFFSET`, and `LIMIT` or `FETCH`.
    fn bounds(&mut self, query: &ast::Query, place: &Place) -> Result<(u64, Option<u64>)> {
        let (limit, offset) = match &query.limit_clause {
            Some(LimitClause::LimitOffset { limit, offset, .. }) => {
                (limit.as_ref(), offset.as_ref().map(|it| &it.value))
            }
            _ => (None, None),
        };
        let count = |expr: &ast::Expr| {
            let count = expr.to_string().parse::<u32>().map(u64::from);
            count.map_err(|_| self.place_of(expr).error("this must be a count of rows"))
        };
        let limit = match &query.fetch {
            Some(fetch) if fetch.with_ties || fetch.percent => {
                return Err(place.unsupported("FETCH with TIES or PERCENT"));
            }
            Some(fetch) => Some(fetch.quantity.as_ref().map_or(Ok(1), count)?),
            None => limit.map(count).transpose()?,
        };
        Ok((offset.map_or(Ok(0), count)?, limit))
    }

    pub(super) fn body(&mut self, body: &SetExpr, outer: Option<&Scope<'_>>) -> Result<Relation> {
        let place = &self.place_of(body);
        match body {
            SetExpr::Select(select) => Ok(self.select(select, &[], outer)?.with_distinct_names()),
            SetExpr::Query(query) => self.query(query, outer),
            SetExpr::Values(values) => self.values(values, place),
            SetExpr::SetOperation { .. } => self.set_operation(body, outer, place),
            SetExpr::Table(table)
                if let (Some(name), None) = (&table.table_name, &table.schema_name) =>
            {
                self.named_relation(&ast::Ident::new(name))
            }
            _ => Err(place.unsupported("this kind of query")),
        }
    }
}
