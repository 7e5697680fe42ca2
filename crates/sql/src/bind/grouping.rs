//! `GROUP BY`, with grouping sets.

use std::collections::{BTreeSet, HashMap};

use datafusion_common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion_expr::{Expr, LogicalPlan};
use sqlparser::ast;

use super::aggregates::AggregateCall;
use super::expr::{Clause, Exprs, null};
use super::relation::{Relation, Scope};
use super::window::GroupWindow;
use super::{Binder, column};
use crate::Result;
use crate::data::{Field, Type, Value};
use crate::error::Place;
use crate::functions::Typed;
use crate::logical::{AggregateKernel, Op, display_name};

/// The most grouping sets of one query.
const MAX_SETS: usize = 4096;

/// The keys that a set has.
type Set = BTreeSet<usize>;

/// What a query groups by.
#[derive(Default)]
pub(super) struct Grouping {
    pub keys: Vec<Typed>,
    /// Empty if there is only the one with all keys.
    sets: Vec<Set>,
    /// The column that says which set a row is for.
    set_column: Option<Field>,
    pub window: Option<GroupWindow>,
}

/// Restates expressions over the input of an aggregate as ones over its output.
pub(super) struct Grouped {
    /// Each key, and its column.
    keys: Vec<(Expr, Expr)>,
    input: Vec<String>,
}

impl Grouped {
    pub fn restate(
        &self,
        value: &mut Typed,
        mentions: &HashMap<String, Place>,
        place: &Place,
    ) -> Result {
        let mut stray = None;
        let restated = value.expr.clone().transform_down(|expr| {
            if let Some((_, key)) = self.keys.iter().find(|(key, _)| *key == expr) {
                return Ok(Transformed::new(key.clone(), true, TreeNodeRecursion::Jump));
            }
            if let Expr::Column(column) = &expr {
                stray = stray.take().or(self.input.iter().find(|name| **name == column.name));
            }
            Ok(Transformed::no(expr))
        })?;
        value.expr = restated.data;
        stray.map_or(Ok(()), |name| {
            let error = mentions
                .get(name)
                .unwrap_or(place)
                .error(format_args!("`{}` is not grouped", display_name(name)));
            Err(error.help("add it to GROUP BY, or put it in an aggregate such as MAX"))
        })
    }
}

fn whole(number: usize) -> Typed {
    Typed::literal(number as i64, Type::Int)
}

impl Binder<'_> {
    /// A window among the keys is added to the relation.
    pub(super) fn group_by(
        &mut self,
        relation: &mut Relation,
        items: &[ast::Expr],
        outer: Option<&Scope<'_>>,
    ) -> Result<Grouping> {
        let (mut grouping, mut sets, mut window) = (Grouping::default(), vec![Set::new()], None);
        for item in items {
            let place = self.place_of(item);
            let mut exprs = self.exprs(relation.scope(outer), Clause::Plain("GROUP BY"));
            if let Some(call) = exprs.group_window(item, &place)? {
                if window.replace(call).is_some() {
                    return Err(place.error("a query has one group window at most"));
                }
                continue;
            }
            let choices = exprs.sets_of(item, &mut grouping.keys, &place)?;
            if sets.len() * choices.len() > MAX_SETS {
                return Err(too_many_sets(&place));
            }
            sets = sets
                .iter()
                .flat_map(|set| choices.iter().map(move |choice| set | choice))
                .collect();
        }
        if let Some(call) = window {
            let window = self.add_group_window(relation, call, &grouping.keys)?;
            sets.iter_mut().for_each(|set| {
                set.extend(grouping.keys.len()..grouping.keys.len() + window.columns.len())
            });
            grouping.keys.extend(window.columns.iter().map(Typed::of));
            grouping.window = Some(window);
        }
        if sets.len() > 1 {
            (grouping.sets, grouping.set_column) =
                (sets, Some(self.fresh("set", Type::Int, &self.statement.clone())));
        }
        Ok(grouping)
    }

    /// Repeats each row for each set, with `NULL` for the keys that the set lacks.
    fn expand(
        &mut self,
        mut relation: Relation,
        grouping: &Grouping,
        place: &Place,
    ) -> Result<(Relation, Vec<Typed>)> {
        let Some(set_column) = &grouping.set_column else {
            return Ok((relation, grouping.keys.clone()));
        };
        let numbers =
            Typed::literal(Value::from_iter(0..grouping.sets.len() as i64), Type::Int.array());
        let collection = self.compute(&mut relation, &[numbers], place)?.remove(0);
        let unnest =
            Op::Unnest { collection, is_outer: false, spreads_fields: false, has_position: false };
        let key = |(index, key): (usize, &Typed)| match self.is_in_set(grouping, index, place)? {
            Some(is_there) => self.case(vec![(is_there, key.clone())], null(), place),
            None => Ok(key.clone()),
        };
        let keys = grouping
            .keys
            .iter()
            .enumerate()
            .map(key)
            .chain([Ok(Typed::of(set_column))])
            .collect::<Result<_>>()?;
        Ok((relation.then(unnest, vec![set_column.clone()], place)?, keys))
    }

    /// Whether a row's set has this key, unless all have it.
    fn is_in_set(&self, grouping: &Grouping, key: usize, place: &Place) -> Result<Option<Typed>> {
        let sets = Vec::from_iter(
            (0..grouping.sets.len()).filter(|set| grouping.sets[*set].contains(&key)).map(whole),
        );
        let column = grouping.set_column.as_ref().filter(|_| sets.len() < grouping.sets.len());
        column
            .map(|column| self.call("$IN", [vec![Typed::of(column)], sets].concat(), place))
            .transpose()
    }

    /// The relation's attributes are meaningless afterwards.
    pub(super) fn aggregate(
        &mut self,
        relation: Relation,
        grouping: &Grouping,
        calls: &[(AggregateCall, Field)],
        place: &Place,
    ) -> Result<(Relation, Grouped)> {
        let input = Vec::from_iter(
            relation.plan.schema().fields().iter().map(|field| field.name().clone()),
        );
        let (mut relation, keys) = self.expand(relation, grouping, place)?;
        let args = calls.iter().flat_map(|(call, _)| call.args.clone());
        let columns =
            self.compute(&mut relation, &Vec::from_iter(keys.iter().cloned().chain(args)), place)?;
        let mut columns = columns.iter().map(|name| column(name));
        let keys = Vec::from_iter(columns.by_ref().take(keys.len()));
        let calls = calls.iter().map(|(call, field)| {
            AggregateKernel::call(
                call.aggregate.clone(),
                columns.by_ref().take(call.args.len()).collect(),
            )
            .alias(&field.name)
        });
        let plan = datafusion_expr::Aggregate::try_new(
            relation.plan.into(),
            keys.clone(),
            calls.collect(),
        )?;
        let relation = Relation { plan: LogicalPlan::Aggregate(plan), columns: relation.columns }
            .sealed(true, place)?;
        Ok((
            relation,
            Grouped {
                keys: grouping.keys.iter().map(|key| key.expr.clone()).zip(keys).collect(),
                input,
            },
        ))
    }

    /// Groups by all attributes, and adds these aggregates.
    pub(super) fn distinct(
        &mut self,
        relation: Relation,
        calls: &[(AggregateCall, Field)],
        place: &Place,
    ) -> Result<Relation> {
        let keys = relation.columns.iter().map(|column| column.value.clone()).collect();
        Ok(self.aggregate(relation, &Grouping { keys, ..Grouping::default() }, calls, place)?.0)
    }
}

fn too_many_sets(place: &Place) -> crate::Error {
    place.error(format_args!("a query may have {MAX_SETS} grouping sets"))
}

impl Exprs<'_, '_> {
    /// The sets that one item of `GROUP BY` stands for. New keys are added to `keys`.
    fn sets_of(
        &mut self,
        item: &ast::Expr,
        keys: &mut Vec<Typed>,
        place: &Place,
    ) -> Result<Vec<Set>> {
        let mut set = |exprs: &[ast::Expr]| -> Result<Set> {
            let index = |key: Typed| {
                keys.iter().position(|known| *known == key).unwrap_or_else(|| {
                    keys.push(key);
                    keys.len() - 1
                })
            };
            Ok(self.all(exprs)?.into_iter().map(index).collect())
        };
        let (ast::Expr::GroupingSets(lists) | ast::Expr::Rollup(lists) | ast::Expr::Cube(lists)) =
            item
        else {
            return Ok(vec![set(if let ast::Expr::Tuple(exprs) = item {
                exprs
            } else {
                std::slice::from_ref(item)
            })?]);
        };
        let lists = lists.iter().map(|list| set(list)).collect::<Result<Vec<_>>>()?;
        let union = |is_in: &dyn Fn(usize) -> bool| {
            lists.iter().enumerate().filter(|it| is_in(it.0)).flat_map(|it| it.1).copied().collect()
        };
        match item {
            ast::Expr::Rollup(_) => {
                Ok((0..=lists.len()).rev().map(|length| union(&|list| list < length)).collect())
            }
            ast::Expr::Cube(_) if lists.len() > MAX_SETS.ilog2() as usize => {
                Err(too_many_sets(place))
            }
            ast::Expr::Cube(_) => Ok((0..1 << lists.len())
                .rev()
                .map(|bits: usize| union(&|list| bits >> list & 1 == 1))
                .collect()),
            _ => Ok(lists),
        }
    }

    /// `GROUPING(keys)`, a bit for each key that the row's set lacks; or with no keys `GROUP_ID()`,
    /// which tells equal sets apart.
    pub(super) fn grouping(&mut self, args: &[&ast::Expr], place: &Place) -> Result<Typed> {
        let keys = self.all(args.iter().copied())?;
        let Clause::Select(collected) = &self.clause else {
            return Err(place.error("GROUPING belongs in SELECT or HAVING"));
        };
        let Grouping { keys: known, sets, set_column, .. } = &collected.grouping;
        let keys = keys
            .iter()
            .map(|key| known.iter().position(|it| it == key))
            .collect::<Option<Vec<_>>>();
        let keys = keys
            .filter(|keys| keys.len() < 64)
            .ok_or_else(|| place.error("GROUPING takes only what is in GROUP BY"))?;
        let value = |(number, set): (usize, &Set)| match keys.is_empty() {
            true => sets[..number].iter().filter(|earlier| *earlier == set).count() as i64,
            false => keys.iter().fold(0, |bits, key| bits << 1 | i64::from(!set.contains(key))),
        };
        let Some(set_column) = set_column else { return Ok(Typed::literal(0, Type::BigInt)) };
        let values = Typed::literal(
            Value::from_iter(sets.iter().enumerate().map(value)),
            Type::BigInt.array(),
        );
        self.binder.call(
            "$ITEM",
            [values, self.binder.call("+", [Typed::of(set_column), whole(1)], place)?],
            place,
        )
    }
}
