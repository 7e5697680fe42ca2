//! What can stand in `FROM`.

use sqlparser::ast::{
    self, FunctionArg, FunctionArgExpr, FunctionArguments, JoinConstraint, JoinOperator,
    TableAlias, TableFactor,
};

use super::Binder;
use super::calls::name_of;
use super::expr::Clause;
use super::relation::{Attribute, Relation, Scope};
use crate::Result;
use crate::catalog::UserFunction;
use crate::data::{Field, Type};
use crate::error::Place;
use crate::functions::Typed;
use crate::logical::Op;
use crate::syntax::QUERY_AS_TABLE;

/// A table function, however it is spelt.
pub(super) struct TableCall<'a> {
    pub name: String,
    pub args: &'a [FunctionArg],
    has_position: bool,
    pub alias: Option<&'a TableAlias>,
}

impl<'a> TableCall<'a> {
    pub fn of(factor: &'a TableFactor) -> Option<Self> {
        let within = |expr: &'a ast::Expr| match expr {
            ast::Expr::Function(ast::Function {
                name,
                args: FunctionArguments::List(list),
                ..
            }) => Some((name_of(name), &list.args[..])),
            _ => None,
        };
        let ((name, args), has_position, alias) = match factor {
            TableFactor::Table { name, args: Some(args), with_ordinality, alias, .. } => {
                ((name_of(name), &args.args[..]), *with_ordinality, alias)
            }
            TableFactor::TableFunction { expr, alias } => (within(expr)?, false, alias),
            TableFactor::Function { name, args, with_ordinality, alias, .. } => match &args[..] {
                [FunctionArg::Unnamed(FunctionArgExpr::Expr(call))] if name_of(name) == "TABLE" => {
                    (within(call)?, *with_ordinality, alias)
                }
                _ => ((name_of(name), &args[..]), *with_ordinality, alias),
            },
            _ => return None,
        };
        Some(Self { name, args, has_position, alias: alias.as_ref() })
    }

    /// Whether it takes the columns to its left, as opposed to a table.
    pub fn is_lateral(&self) -> bool {
        !["TUMBLE", "HOP", "CUMULATE", "SESSION", QUERY_AS_TABLE].contains(&&*self.name)
    }

    fn exprs(&self) -> Option<Vec<&'a ast::Expr>> {
        let expr = |arg: &'a _| {
            if let FunctionArg::Unnamed(FunctionArgExpr::Expr(expr)) = arg {
                Some(expr)
            } else {
                None
            }
        };
        self.args.iter().map(expr).collect()
    }
}

impl Binder<'_> {
    pub(super) fn from(
        &mut self,
        from: &[ast::TableWithJoins],
        outer: Option<&Scope<'_>>,
        place: &Place,
    ) -> Result<Relation> {
        let Some(first) = from.first() else { return Relation::one_row(place) };
        let (mut relation, depth) = (self.factor(&first.relation, outer)?, self.depth);
        let comma = JoinOperator::CrossJoin(JoinConstraint::None);
        for (index, item) in from.iter().enumerate() {
            let joins = item.joins.iter().map(|join| (&join.relation, &join.join_operator));
            for (factor, operator) in
                (index > 0).then_some((&item.relation, &comma)).into_iter().chain(joins)
            {
                self.deeper(|binder| binder.place_of(factor))?;
                relation = self.join(relation, factor, operator, outer)?;
            }
        }
        self.depth = depth;
        Ok(relation)
    }

    pub(super) fn factor(
        &mut self,
        factor: &TableFactor,
        outer: Option<&Scope<'_>>,
    ) -> Result<Relation> {
        let place = &self.place_of(factor);
        let (relation, alias) = match factor {
            _ if let Some(call) = TableCall::of(factor) => {
                match (&*call.name, call.exprs().as_deref()) {
                    (QUERY_AS_TABLE, Some([ast::Expr::Subquery(query)])) => {
                        (self.query(query, None)?, None)
                    }
                    _ if call.is_lateral() => {
                        return self.correlate(
                            Relation::one_row(place)?,
                            &call,
                            false,
                            outer,
                            place,
                        );
                    }
                    _ => (self.window_function(&call, place)?, call.alias),
                }
            }
            TableFactor::Table { version: Some(_), .. } => {
                return Err(
                    place.error("FOR SYSTEM_TIME AS OF belongs on the right side of a JOIN")
                );
            }
            TableFactor::Table { name, alias, sample: None, with_hints, .. }
                if with_hints.is_empty() =>
            {
                (self.named_relation(&self.object_name(name)?)?, alias.as_ref())
            }
            TableFactor::Derived { lateral: true, .. } => {
                return Err(place.unsupported("a LATERAL subquery"));
            }
            TableFactor::Derived { subquery, alias, sample: None, .. } => {
                (self.query(subquery, outer)?, alias.as_ref())
            }
            TableFactor::NestedJoin { table_with_joins, alias } => {
                (self.from(std::slice::from_ref(table_with_joins), outer, place)?, alias.as_ref())
            }
            TableFactor::MatchRecognize { alias, .. } => {
                (self.match_recognize(factor, place)?, alias.as_ref())
            }
            _ => return Err(place.unsupported("this kind of table")),
        };
        self.aliased(relation, alias)
    }

    /// Joins each row with the items of `UNNEST`, or the rows of a user's function.
    pub(super) fn correlate(
        &mut self,
        mut left: Relation,
        call: &TableCall<'_>,
        is_outer: bool,
        outer: Option<&Scope<'_>>,
        place: &Place,
    ) -> Result<Relation> {
        let args = call
            .exprs()
            .ok_or_else(|| place.error(format_args!("{} takes only plain arguments", call.name)));
        let catalog = self.catalog;
        let mut bind = |args: Result<Vec<_>>| {
            self.exprs(left.scope(outer), Clause::Plain("a table function")).all(args?)
        };
        let collection = match (&*call.name, catalog.functions.get(&call.name)) {
            ("UNNEST", _) => match <[Typed; 1]>::try_from(bind(args)?) {
                Ok([collection]) if collection.ty.item().is_some() => collection,
                _ => return Err(place.error("UNNEST takes one ARRAY, MAP or MULTISET")),
            },
            (name, Some(UserFunction::Table(parameters, result, body))) => {
                let args = bind(args)?;
                self.user_call(name, args, (parameters, result), body, place)?
            }
            (name, _) => return Err(place.unsupported(format_args!("the table function {name}"))),
        };
        let item = match &collection.ty {
            Type::Multiset(element) => Type::clone(element),
            other => other.item().unwrap_or(Type::Null),
        };
        let spreads_fields = matches!(item, Type::Row(_));
        let mut fields = if let Type::Row(fields) = &item {
            fields.to_vec()
        } else {
            vec![Field::new("EXPR$0", item)]
        };
        fields.extend(call.has_position.then(|| Field::new("ordinality", Type::Int)));
        let added = Vec::from_iter(
            fields.iter().map(|field| self.fresh(&field.name, field.ty.clone(), place)),
        );
        let columns = fields
            .iter()
            .zip(&added)
            .map(|(field, column)| Attribute::new(&field.name, Typed::of(column)))
            .collect();
        let collection = self.compute(&mut left, &[collection], place)?.remove(0);
        let left = left.then(
            Op::Unnest { collection, is_outer, spreads_fields, has_position: call.has_position },
            added,
            place,
        )?;
        let right = self.aliased(Relation { plan: left.plan, columns }, call.alias)?;
        Ok(Relation { plan: right.plan, columns: [left.columns, right.columns].concat() })
    }
}
