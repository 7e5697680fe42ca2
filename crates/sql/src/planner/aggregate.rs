//! `GROUP BY`: with a window where the keys have one, and else as an updating table.

use chainring_operators::keyed::Clock;
use datafusion_expr::{Expr, LogicalPlan};

use super::Planner;
use super::graph::Stateful;
use super::stream::{ColumnInfo, Stream, UpsertKey, as_index};
use super::window::{time_column, window_columns};
use crate::Result;
use crate::error::Place;
use crate::logical::{AggregateKernel, Node, Op};
use crate::operators::aggregate::{Aggregate, Aggregation, GroupAggregate};
use crate::operators::window::{Sessions, Slices, Slicing, Windows};

/// The aggregate calls of one operator, in an order that does not depend on the query's.
pub(super) struct Calls {
    /// Each with the columns of its arguments.
    calls: Vec<(Aggregate, Vec<usize>)>,
    /// For each call in the query's order, its place among those.
    pub places: Vec<usize>,
    pub output: Vec<ColumnInfo>,
    /// What they mean.
    pub parameters: String,
}

impl Calls {
    pub fn new(given: Vec<(Aggregate, Vec<usize>)>, input: &Stream) -> Self {
        let text = |(aggregate, args): &(Aggregate, Vec<usize>), of: fn(&ColumnInfo) -> String| {
            aggregate.render(&Vec::from_iter(args.iter().map(|arg| of(&input.columns[*arg]))))
        };
        let meaning = |call: &(Aggregate, Vec<usize>)| {
            format!("{} {}; ", text(call, |it| format!("{:x}", it.meaning)), call.0.result)
        };
        let mut order = Vec::from_iter(0..given.len());
        order.sort_by_cached_key(|index| meaning(&given[*index]));
        let calls = Vec::from_iter(order.iter().map(|index| given[*index].clone()));
        Self {
            places: (0..given.len())
                .filter_map(|index| order.iter().position(|it| *it == index))
                .collect(),
            output: calls
                .iter()
                .map(|call| {
                    ColumnInfo::new(text(call, |it| it.label.clone()), call.0.result.arrow())
                })
                .collect(),
            parameters: calls.iter().map(meaning).collect(),
            calls,
        }
    }

    pub fn sql(&self) -> String {
        Vec::from_iter(self.places.iter().map(|place| &*self.output[*place].label)).join(", ")
    }

    /// For an input with these `columns`, to which it adds the arguments that are missing.
    pub fn aggregation(&self, columns: &mut Vec<usize>, retracts: bool) -> Aggregation {
        let mut place = |arg: &usize| {
            columns.iter().position(|column| column == arg).unwrap_or_else(|| {
                columns.push(*arg);
                columns.len() - 1
            })
        };
        Aggregation::new(
            self.calls.iter().map(|(it, args)| (it.clone(), args.iter().map(&mut place).collect())),
            retracts,
        )
    }
}

/// The window below an aggregate, if nothing but the aggregate's keys uses its columns. Rows then
/// need not be repeated for each window.
fn own_window(aggregate: &datafusion_expr::Aggregate) -> Option<(&Node, &Windows)> {
    let (mut plan, mut used) = (&*aggregate.input, Vec::from_iter(&aggregate.aggr_expr));
    let (node, windows, partition) = loop {
        match (plan, Node::of(plan)) {
            (LogicalPlan::Projection(it), _) => {
                used.extend(it.expr.iter().filter(|expr| expr.try_as_col().is_none()))
            }
            (LogicalPlan::Filter(it), _) => used.push(&it.predicate),
            (_, Some(Node { op: Op::Unnest { .. }, .. })) => {}
            (_, Some(node @ Node { op: Op::Window { windows, partition, .. }, .. })) => {
                break (node, windows, partition);
            }
            _ => return None,
        }
        plan = plan.inputs()[0];
    };
    let is_added = |name: &String| node.added.iter().any(|field| field.name == *name);
    let keys = Vec::from_iter(
        aggregate.group_expr.iter().filter_map(Expr::try_as_col).map(|column| &column.name),
    );
    let has = |index: usize| keys.contains(&&node.added[index].name);
    let has_partition = partition.iter().all(|it| keys.contains(&it))
        && keys.iter().all(|it| is_added(it) || partition.contains(it));
    let is_used =
        used.iter().flat_map(|expr| expr.column_refs()).any(|column| is_added(&column.name));
    (has(0) && (has(1) || has(2)) && !is_used && (has_partition || !windows.are_sessions()))
        .then_some((node, windows))
}

impl Planner<'_> {
    pub(super) fn aggregate(&mut self, aggregate: &datafusion_expr::Aggregate) -> Result<Stream> {
        let own_window = own_window(aggregate);
        self.requests.unassigned.extend(own_window.map(|(node, _)| node.added[0].name.clone()));
        let mut input = self.plan(&aggregate.input)?;

        // The optimiser may have put expressions where the binder had columns.
        let mut exprs = Vec::from_iter((0..input.columns.len()).map(super::stream::at));
        let mut column = |expr: &Expr| -> Result<usize> {
            let expr = self.positional(expr, aggregate.input.schema())?;
            Ok(as_index(&expr).unwrap_or_else(|| {
                exprs.push(expr);
                exprs.len() - 1
            }))
        };
        let keys = aggregate.group_expr.iter().map(&mut column).collect::<Result<Vec<_>>>()?;
        let kernels = Vec::from_iter(
            aggregate
                .aggr_expr
                .iter()
                .map(|it| AggregateKernel::of(it).expect("the binder makes every call")),
        );
        let calls = kernels.iter().map(|(it, args)| {
            Ok((it.aggregate.clone(), args.iter().map(&mut column).collect::<Result<_>>()?))
        });
        let calls = calls.collect::<Result<_>>()?;
        input = input.project(exprs)?;
        let calls = Calls::new(calls, &input);
        let place = kernels
            .first()
            .map(|(it, _)| &it.aggregate.place)
            .or_else(|| self.place_of(aggregate.group_expr.last()?));
        let place = &place.unwrap_or(&self.statement).clone();

        let Some((node, windows)) = own_window else {
            return self.group(input, &keys, calls, place);
        };
        let window_column = |key: &Expr| {
            node.added
                .iter()
                .position(|field| key.try_as_col().is_some_and(|it| it.name == field.name))
        };
        let keys =
            Vec::from_iter(keys.into_iter().zip(aggregate.group_expr.iter().map(window_column)));
        self.window_group(input, &keys, calls, (node, windows))
    }

    fn group(
        &mut self,
        input: Stream,
        keys: &[usize],
        calls: Calls,
        place: &Place,
    ) -> Result<Stream> {
        let mut columns = input.canonical(keys.iter().copied());
        columns.dedup();
        let (length, window) = (columns.len(), input.window_among(keys));
        let moved = |key: &usize| {
            columns.iter().position(|column| column == key).expect("it is among them")
        };
        let (result, end) = (
            Vec::from_iter(keys.iter().map(moved).chain(calls.places.iter().map(|it| length + it))),
            window.as_ref().map(|it| moved(&it.1)),
        );
        let by = if keys.is_empty() {
            String::new()
        } else {
            format!(" GROUP BY {}", input.labels(keys))
        };
        let (sql, aggregation) = (
            format!("{}{by}", calls.sql()).trim().to_owned(),
            calls.aggregation(&mut columns, input.updates),
        );
        let (input, updates) =
            (input.clone().select(&columns), input.updates || !calls.output.is_empty());
        let key_columns = input.columns[..length].to_vec();
        let stream = if let Some(((_, _, windows), end)) = window.zip(end) {
            let output = [key_columns.iter().map(ColumnInfo::after_window).collect(), calls.output];
            let operator = Stateful {
                sql,
                parameters: calls.parameters,
                clock: Some(Clock::Event),
                is_windowed: true,
                ..Stateful::new("WindowAggregate", place, vec![input], length, output)
            };
            self.add_stateful(operator, Slices::new(aggregation, windows, Slicing::Attached(end)))?
        } else {
            let output = [key_columns.iter().map(ColumnInfo::untimed).collect(), calls.output];
            let operator = Stateful {
                sql,
                parameters: calls.parameters,
                updates,
                upsert_key: Some(UpsertKey { columns: (0..length).collect(), is_paired: true }),
                ..Stateful::new("GroupAggregate", place, vec![input], length, output)
            };
            self.add_stateful(operator, GroupAggregate(aggregation))?
        };
        Ok(stream.select(&result))
    }

    /// Each key comes with its place among the window's columns, if it is one of those. They all
    /// still hold the row's time.
    fn window_group(
        &mut self,
        input: Stream,
        keys: &[(usize, Option<usize>)],
        calls: Calls,
        (node, windows): (&Node, &Windows),
    ) -> Result<Stream> {
        let time = keys
            .iter()
            .find(|(_, window)| window.is_some())
            .expect("the window is among the keys")
            .0;
        let (clock, plain) = (
            input.clock_of(time, "a window")?,
            Vec::from_iter(keys.iter().filter(|it| it.1.is_none()).map(|it| it.0)),
        );
        let mut columns = input.canonical(plain.iter().copied());
        columns.dedup();
        let length = columns.len();
        let moved = |(key, window): &(usize, Option<usize>)| match window {
            Some(index) => length + calls.output.len() + index,
            None => columns.iter().position(|column| column == key).expect("it is among them"),
        };
        let result =
            Vec::from_iter(keys.iter().map(moved).chain(calls.places.iter().map(|it| length + it)));
        let by =
            [input.labels(&plain), windows.to_string()].into_iter().filter(|it| !it.is_empty());
        let sql =
            format!("{} GROUP BY {}", calls.sql(), Vec::from_iter(by).join(", ")).trim().to_owned();
        columns.push(time);
        let aggregation = calls.aggregation(&mut columns, input.updates);
        let input = input.select(&columns);
        let output = [
            input.columns[..length].iter().map(ColumnInfo::untimed).collect(),
            [calls.output, window_columns(node, windows, clock)].concat(),
        ];
        let operator = Stateful {
            sql,
            parameters: format!("{windows} {}", calls.parameters),
            clock: Some(clock),
            is_windowed: true,
            ..Stateful::new("WindowAggregate", &node.place, vec![input], length, output)
        };
        let (windows, time) = (windows.clone(), time_column(clock, length));
        let stream = match windows.are_sessions() {
            true => self.add_stateful(operator, Sessions { content: aggregation, windows, time }),
            false => self
                .add_stateful(operator, Slices::new(aggregation, windows, Slicing::ByTime(time))),
        };
        Ok(stream?.select(&result))
    }
}
