//! A filter on `ROW_NUMBER`, and `ORDER BY` with `LIMIT`.

use std::ops::Range;

use chainring_operators::keyed::Clock;
use datafusion_expr::{Expr, Filter, LogicalPlan, Operator, lit};

use super::graph::Stateful;
use super::stream::{ColumnInfo, Stream, UpsertKey, at};
use super::window::time_column;
use super::{Planner, position};
use crate::Result;
use crate::data::{SortOrder, Type};
use crate::error::Place;
use crate::functions::constant;
use crate::logical::{Frame, Node, Op, SortKey};
use crate::operators::aggregate::Function;
use crate::operators::window::{Slices, Slicing};
use crate::operators::{KeepFirst, Limit, Rank, Sort, Ties};

/// Which rows of each partition are wanted.
pub(super) struct Ranked {
    pub partition: Vec<usize>,
    pub order: Vec<(usize, SortOrder)>,
    /// Counted from 0.
    pub wanted: Range<usize>,
    pub is_numbered: bool,
}

/// The column of the `ROW_NUMBER` that a filter is on top of.
fn row_number(filter: &Filter) -> Option<&String> {
    let mut plan = &*filter.input;
    while let LogicalPlan::Projection(projection) = plan {
        plan = &projection.input;
    }
    match Node::of(plan)? {
        Node { op: Op::Over { calls, .. }, added, .. }
            if calls.len() == 1 && calls[0].aggregate.function == Function::RowNumber =>
        {
            Some(&added[0].name)
        }
        _ => None,
    }
}

/// The rows that a comparison of the number with a literal keeps.
fn kept_by(condition: &Expr, number: &str) -> Option<Range<usize>> {
    let Expr::BinaryExpr(it) = condition else { return None };
    let is_number = |side: &Expr| side.try_as_col().is_some_and(|column| column.name == number);
    let (op, bound) = if is_number(&it.left) {
        (it.op, &it.right)
    } else {
        (it.op.swap().filter(|_| is_number(&it.right))?, &it.left)
    };
    let bound = constant(bound).filter(|it| !it.is_null())?.int().max(0) as usize;
    match op {
        Operator::Eq => Some(bound.saturating_sub(1)..bound),
        Operator::Lt => Some(0..bound.saturating_sub(1)),
        Operator::LtEq => Some(0..bound),
        Operator::Gt => Some(bound..usize::MAX),
        Operator::GtEq => Some(bound.saturating_sub(1)..usize::MAX),
        _ => None,
    }
}

/// The order as SQL, with `name` for each column. It is part of ids.
pub(super) fn order_text(order: &[(usize, SortOrder)], name: impl Fn(usize) -> String) -> String {
    let key = |(column, order): &(usize, SortOrder)| {
        let nulls = [" NULLS LAST", " NULLS FIRST"][usize::from(order.nulls_first)];
        format!(
            "{}{}{}",
            name(*column),
            if order.descending { " DESC" } else { "" },
            if order.nulls_first == order.descending { nulls } else { "" }
        )
    };
    Vec::from_iter(order.iter().map(key)).join(", ")
}

/// The same order, for columns that lie one after another from `first`.
pub(super) fn order_from(first: usize, order: &[(usize, SortOrder)]) -> Vec<(usize, SortOrder)> {
    (first..).zip(order.iter().map(|(_, order)| *order)).collect()
}

pub(super) fn order_of(keys: &[SortKey], input: &LogicalPlan) -> Vec<(usize, SortOrder)> {
    keys.iter().map(|key| (position(input, &key.column), key.order)).collect()
}

impl Planner<'_> {
    /// Asks the `ROW_NUMBER` below a filter to keep only the wanted rows, and gives the other conditions.
    pub(super) fn take_rank_bounds<'e>(
        &mut self,
        filter: &Filter,
        conditions: Vec<&'e Expr>,
    ) -> Vec<&'e Expr> {
        let Some(number) = row_number(filter) else { return conditions };
        let bounds = conditions.iter().filter_map(|condition| kept_by(condition, number));
        let wanted = bounds.fold(0..usize::MAX, |a, b| a.start.max(b.start)..a.end.min(b.end));
        if wanted.end == usize::MAX {
            return conditions;
        }
        let others = Vec::from_iter(
            conditions.into_iter().filter(|condition| kept_by(condition, number).is_none()),
        );
        self.requests
            .unused_numbers
            .retain(|it| it != number || !mentions(others.iter().copied(), number));
        self.requests.ranks.insert(number.clone(), wanted);
        others
    }

    /// `exprs` are all that reads the filter.
    pub(super) fn note_unused_number(&mut self, filter: &Filter, exprs: &[Expr]) {
        self.requests
            .unused_numbers
            .extend(row_number(filter).filter(|number| !mentions(exprs.iter(), number)).cloned());
    }

    /// The wanted rows, and then a column for their numbers.
    pub(super) fn rank(
        &mut self,
        input: Stream,
        mut ranked: Ranked,
        place: &Place,
    ) -> Result<Stream> {
        let (keys, payload, width) = (
            input.canonical(ranked.partition.iter().copied()),
            input.payload(),
            input.columns.len(),
        );
        let window = input.window_among(&keys);
        let clock = if let [(column, _)] = ranked.order[..] {
            input.columns[column].clock.filter(|_| !input.updates)
        } else {
            None
        };
        let (is_latest, is_single) =
            (clock.is_some() && ranked.order[0].1.descending, ranked.wanted.len() == 1);
        let by = if keys.is_empty() {
            String::new()
        } else {
            format!("PARTITION BY {} ", input.labels(&ranked.partition))
        };
        let order = order_text(&ranked.order, |column| input.columns[column].label.clone());
        let sql = format!(
            "rows {} to {} of {by}ORDER BY {order}",
            ranked.wanted.start + 1,
            ranked.wanted.end
        );
        ranked.is_numbered &= !is_single;
        let number = lit(ranked.wanted.end as i64);
        let with_number = |stream: Stream| {
            stream.project(
                (0..width)
                    .map(at)
                    .chain([if ranked.is_numbered { at(width) } else { number }])
                    .collect(),
            )
        };
        let is_deduplication = clock.is_some() && ranked.wanted == (0..1) && window.is_none();
        if self.requests.versions && is_deduplication && is_latest && clock == Some(Clock::Event) {
            return with_number(Stream {
                key: Some(UpsertKey { columns: keys, is_paired: false }),
                ..input
            });
        }

        let sorted = Vec::from_iter(ranked.order.iter().map(|(column, _)| *column));
        let in_payload =
            Vec::from_iter(keys.iter().filter_map(|key| payload.iter().position(|it| it == key)));
        let input = input.select(&[&keys[..], &sorted, &payload].concat());
        let logic = Rank {
            // In processing time the order is that of arrival, which the clock may be too coarse to show.
            order: if clock == Some(Clock::Processing) {
                Vec::new()
            } else {
                order_from(keys.len(), &ranked.order)
            },
            payload: keys.len() + sorted.len()..input.columns.len(),
            wanted: ranked.wanted,
            is_numbered: ranked.is_numbered,
            ties: if input.updates {
                Ties::ByValue
            } else if is_latest {
                Ties::Later
            } else {
                Ties::Earlier
            },
        };
        let kept = if window.is_some() {
            ColumnInfo::after_window
        } else if is_deduplication {
            ColumnInfo::clone
        } else {
            ColumnInfo::untimed
        };
        let numbers = Vec::from_iter(
            ranked.is_numbered.then(|| ColumnInfo::new("ROW_NUMBER()", Type::BigInt.arrow())),
        );
        let output = [input.columns[logic.payload.clone()].iter().map(kept).collect(), numbers];
        let parameters = format!(
            "{} {:?} {}",
            order_text(&order_from(0, &ranked.order), |it| it.to_string()),
            logic.wanted,
            ranked.is_numbered
        );
        let operator = Stateful {
            sql,
            parameters,
            ..Stateful::new("Rank", place, vec![input], keys.len(), output)
        };
        let stream = match (window, clock) {
            (Some((_, end, windows)), _) => {
                let end = keys.iter().position(|key| *key == end).expect("it is among them");
                let operator = Stateful {
                    kind: "WindowRank",
                    clock: Some(Clock::Event),
                    is_windowed: true,
                    ..operator
                };
                self.add_stateful(operator, Slices::new(logic, windows, Slicing::Attached(end)))
            }
            (_, Some(clock)) if is_deduplication && !is_latest => {
                let logic =
                    KeepFirst { time: time_column(clock, keys.len()), payload: logic.payload };
                self.add_stateful(
                    Stateful { kind: "Deduplicate", clock: Some(clock), ..operator },
                    logic,
                )
            }
            _ => {
                let columns =
                    in_payload.into_iter().chain(ranked.is_numbered.then_some(width)).collect();
                let upsert_key = (is_single || ranked.is_numbered)
                    .then_some(UpsertKey { columns, is_paired: true });
                let kind = if is_deduplication { "Deduplicate" } else { "Rank" };
                self.add_stateful(Stateful { kind, updates: true, upsert_key, ..operator }, logic)
            }
        };
        with_number(stream?.restore_order(&payload))
    }

    pub(super) fn sort(
        &mut self,
        node: &Node,
        keys: &[SortKey],
        offset: u64,
        limit: Option<u64>,
    ) -> Result<Stream> {
        let (mut stream, order) = (self.plan(&node.inputs[0])?, order_of(keys, &node.inputs[0]));
        let all = Vec::from_iter(0..stream.columns.len());
        let wanted = offset as usize..limit.map_or(usize::MAX, |limit| (offset + limit) as usize);
        let is_by_time = order
            .first()
            .is_some_and(|(column, it)| stream.columns[*column].clock.is_some() && !it.descending);
        if is_by_time && !stream.updates && limit.is_none() {
            stream = self.in_order_of_time(
                stream,
                (&[], &order),
                Frame::Rows(None),
                Vec::new(),
                &node.place,
            )?;
        } else if limit.is_some() && (stream.updates || !order.is_empty()) {
            let ranked = Ranked { partition: Vec::new(), order, wanted, is_numbered: false };
            return Ok(self.rank(stream, ranked, &node.place)?.select(&all));
        } else if stream.is_bounded && (stream.updates || !order.is_empty()) {
            stream = self.final_table(stream, &order, &node.place)?;
        } else if stream.updates || !order.is_empty() {
            let error = node
                .place
                .error("an endless stream can be sorted only by its time attribute, ascending");
            return Err(error.help("add a LIMIT, or leave out the ORDER BY"));
        }
        if wanted == (0..usize::MAX) {
            return Ok(stream);
        }
        let (payload, logic) =
            (stream.payload(), Limit { payload: 0..all.len(), wanted: wanted.clone() });
        let input = stream.select(&payload);
        let output = [input.columns.clone(), Vec::new()];
        let sql = format!(
            "rows {} to {}",
            wanted.start + 1,
            limit.map_or("the last".to_owned(), |_| wanted.end.to_string())
        );
        let operator = Stateful {
            sql,
            parameters: format!("{wanted:?}"),
            is_windowed: true,
            ..Stateful::new("Limit", &node.place, vec![input], 0, output)
        };
        Ok(self.add_stateful(operator, logic)?.restore_order(&payload))
    }

    /// The rows that a bounded changelog leaves, as inserts at its end. Ties are in order of value.
    pub(super) fn final_table(
        &mut self,
        input: Stream,
        order: &[(usize, SortOrder)],
        place: &Place,
    ) -> Result<Stream> {
        let columns =
            Vec::from_iter(order.iter().map(|(column, _)| *column).chain(0..input.columns.len()));
        let by = order_text(order, |column| input.columns[column].label.clone());
        let sql =
            if order.is_empty() { "the final table".to_owned() } else { format!("ORDER BY {by}") };
        let (input, order) = (input.select(&columns), order_from(0, order));
        let output =
            [input.columns[order.len()..].iter().map(ColumnInfo::untimed).collect(), Vec::new()];
        let parameters = order_text(&order, |column| column.to_string());
        let operator = Stateful {
            sql,
            parameters,
            is_windowed: true,
            ..Stateful::new("Sort", place, vec![input], 0, output)
        };
        self.add_stateful(operator, Sort { payload: order.len()..columns.len(), order })
    }
}

fn mentions<'e>(mut exprs: impl Iterator<Item = &'e Expr>, column: &str) -> bool {
    exprs.any(|expr| expr.column_refs().iter().any(|it| it.name == column))
}
