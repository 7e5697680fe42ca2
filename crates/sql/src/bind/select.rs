//! One `SELECT`, from `FROM` to `DISTINCT`.

use sqlparser::ast::{
    self, Distinct, GroupByExpr, NamedWindowDefinition, SelectItem, SelectItemQualifiedWildcardKind,
};

use super::Binder;
use super::aggregates::AggregateCall;
use super::expr::{Clause, Exprs, text};
use super::grouping::Grouping;
use super::over::OverWindow;
use super::relation::{Attribute, Relation, Scope};
use crate::Result;
use crate::data::{Field, Type};
use crate::error::Place;
use crate::functions::{FIELD, Typed};

/// What the expressions of a `SELECT` need computed before them.
#[derive(Default)]
pub(super) struct Collected {
    pub grouping: Grouping,
    pub aggregates: Vec<(AggregateCall, Field)>,
    pub named_windows: Vec<NamedWindowDefinition>,
    pub windows: Vec<OverWindow>,
    /// How many calls with `OVER` have been bound.
    pub over_calls: usize,
}

fn refuse_other_dialects(select: &ast::Select, place: &Place) -> Result {
    let clauses = [
        ("DISTINCT ON", matches!(select.distinct, Some(Distinct::On(_)))),
        ("SELECT INTO", select.into.is_some()),
        ("LATERAL VIEW", !select.lateral_views.is_empty()),
        ("CONNECT BY", !select.connect_by.is_empty()),
        ("GROUP BY ALL", matches!(select.group_by, GroupByExpr::All(_))),
    ];
    clauses
        .iter()
        .find(|(_, is_there)| *is_there)
        .map_or(Ok(()), |(name, _)| Err(place.unsupported(name)))
}

impl Binder<'_> {
    /// The relation has one more attribute for each key of the `order`.
    pub(super) fn select(
        &mut self,
        select: &ast::Select,
        order: &[ast::OrderByExpr],
        outer: Option<&Scope<'_>>,
    ) -> Result<Relation> {
        let place = &self.place_of(select);
        refuse_other_dialects(select, place)?;
        let joins = self.origins.joins.len();
        let mut relation = self.from(&select.from, outer, place)?;
        let has_join = select.from.len() > 1 || select.from.iter().any(|it| !it.joins.is_empty());
        let joins = if has_join { joins } else { self.origins.joins.len() };
        if let Some(condition) = &select.selection {
            let condition =
                self.exprs(relation.scope(outer), Clause::Plain("WHERE")).filter(condition)?;
            relation = relation.filter(condition)?;
        }
        if self.origins.joins.len() > joins {
            relation = relation.sealed(false, place)?;
        }

        let keys =
            if let GroupByExpr::Expressions(keys, _) = &select.group_by { &keys[..] } else { &[] };
        let grouping = self.group_by(&mut relation, keys, outer)?;
        let mut collected = Collected {
            grouping,
            named_windows: select.named_window.clone(),
            ..Collected::default()
        };
        let mut exprs = self.exprs(relation.scope(outer), Clause::Select(&mut collected));
        let mut having =
            select.having.as_ref().map(|it| exprs.filter(it).map(Typed::boolean)).transpose()?;
        let items = exprs.items(&select.projection)?;
        let mut exprs = Exprs { aliases: &items, ..exprs };
        let sort_keys =
            order.iter().map(|key| exprs.sort_key(&key.expr)).collect::<Result<Vec<_>>>()?;
        // In `QUALIFY`, a column hides an alias.
        let aliases = Vec::from_iter(
            items
                .iter()
                .filter(|it| relation.columns.iter().all(|column| column.name != it.name))
                .cloned(),
        );
        let mut exprs = Exprs { aliases: &aliases, ..exprs };
        let mut qualify = select.qualify.as_ref().map(|it| exprs.condition(it)).transpose()?;
        let (mentions, width) = (exprs.mentions, items.len());
        let mut items = Vec::from_iter(
            items.into_iter().chain(sort_keys.into_iter().map(|key| Attribute::new("", key))),
        );

        if !keys.is_empty() || !collected.aggregates.is_empty() || having.is_some() {
            let at = keys.first().map_or(place.clone(), |key| self.place_of(key));
            let grouped;
            (relation, grouped) =
                self.aggregate(relation, &collected.grouping, &collected.aggregates, &at)?;
            let values =
                items.iter_mut().map(|item| &mut item.value).chain(&mut having).chain(&mut qualify);
            let mut values =
                values.chain(collected.windows.iter_mut().flat_map(OverWindow::values));
            values.try_for_each(|value| grouped.restate(value, &mentions, place))?;
        }
        relation =
            having.into_iter().try_fold(relation, |relation, it| relation.filter(it.expr))?;
        relation = collected
            .windows
            .into_iter()
            .try_fold(relation, |relation, window| self.add_over(relation, window))?;
        relation =
            qualify.into_iter().try_fold(relation, |relation, it| relation.filter(it.expr))?;
        if select.distinct != Some(Distinct::Distinct) {
            return self.project(relation.plan, items, place);
        }
        let selected =
            |key: Attribute| items[..width].iter().position(|item| item.value == key.value);
        let sorted_by = items[width..].iter().cloned().map(selected).collect::<Option<Vec<_>>>();
        let sorted_by = sorted_by
            .ok_or_else(|| place.error("with DISTINCT, ORDER BY takes only what is selected"))?;
        let relation = self.project(relation.plan, items[..width].to_vec(), place)?;
        let mut relation = self.distinct(relation, &[], place)?;
        relation.columns.extend(Vec::from_iter(
            sorted_by.into_iter().map(|index| relation.columns[index].clone()),
        ));
        Ok(relation)
    }
}

impl Exprs<'_, '_> {
    fn items(&mut self, items: &[SelectItem]) -> Result<Vec<Attribute>> {
        let mut bound = Vec::new();
        for item in items {
            let place = self.binder.place_of(item);
            match item {
                SelectItem::UnnamedExpr(expr) => {
                    let name =
                        last_name(expr).map_or(format!("EXPR${}", bound.len()), str::to_owned);
                    bound.push(Attribute::new(name, self.bind(expr)?));
                }
                SelectItem::ExprWithAlias { expr, alias } => {
                    bound.push(Attribute::new(self.binder.declared(alias)?, self.bind(expr)?))
                }
                SelectItem::Wildcard(_) if self.scope.columns.is_empty() => {
                    return Err(place.error("`*` needs a FROM"));
                }
                SelectItem::Wildcard(_) => {
                    bound.extend(self.star(|column| !column.is_shadowed, &place))
                }
                SelectItem::QualifiedWildcard(
                    SelectItemQualifiedWildcardKind::ObjectName(name),
                    _,
                ) => {
                    let path =
                        Vec::from_iter(name.0.iter().filter_map(|part| part.as_ident().cloned()));
                    let columns = self.star(
                        |column| path.len() == 1 && column.table.as_ref() == Some(&path[0].value),
                        &place,
                    );
                    bound.extend(if columns.is_empty() {
                        self.fields_of(path, &place)?
                    } else {
                        columns
                    });
                }
                _ => return Err(place.unsupported("this kind of item")),
            }
        }
        Ok(bound)
    }

    fn star(&mut self, is_wanted: impl Fn(&Attribute) -> bool, place: &Place) -> Vec<Attribute> {
        let columns = self.scope.columns.iter().filter(|column| is_wanted(column));
        let names = columns.clone().filter_map(|column| column.value.column_name());
        names.for_each(|name| {
            _ = self.mentions.entry(name.to_owned()).or_insert_with(|| place.clone())
        });
        columns.map(|column| Attribute::new(&column.name, column.value.clone())).collect()
    }

    /// `row.*`.
    fn fields_of(&mut self, path: Vec<ast::Ident>, place: &Place) -> Result<Vec<Attribute>> {
        let row = self.bind(&ast::Expr::CompoundIdentifier(path))?;
        let Type::Row(fields) = &row.ty else {
            return Err(place.error(format_args!("{} has no fields", row.ty)));
        };
        let field = |field: &Field| {
            Ok(Attribute::new(
                &field.name,
                self.binder.call(FIELD, [row.clone(), text(&field.name)], place)?,
            ))
        };
        fields.iter().map(field).collect()
    }

    /// A number stands for a selected column.
    pub(super) fn sort_key(&mut self, key: &ast::Expr) -> Result<Typed> {
        let ast::Expr::Value(ast::ValueWithSpan { value: ast::Value::Number(digits, _), .. }) = key
        else {
            return self.bind(key);
        };
        let item = digits
            .parse::<usize>()
            .ok()
            .and_then(|number| self.aliases.get(number.checked_sub(1)?));
        let missing = || {
            self.binder
                .place_of(key)
                .error(format_args!("the query has {} columns", self.aliases.len()))
        };
        item.map(|item| item.value.clone()).ok_or_else(missing)
    }
}

/// The name that a column or a field gives to an item without an alias.
fn last_name(expr: &ast::Expr) -> Option<&str> {
    match expr {
        ast::Expr::Identifier(name) => Some(&name.value),
        ast::Expr::CompoundIdentifier(path) => Some(&path.last()?.value),
        ast::Expr::Nested(inner) => last_name(inner),
        ast::Expr::Function(function) if function.args == ast::FunctionArguments::None => {
            Some(&function.name.0.last()?.as_ident()?.value)
        }
        _ => None,
    }
}
