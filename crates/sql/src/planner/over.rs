//! `OVER` windows.

use super::aggregate::Calls;
use super::graph::Stateful;
use super::rank::{Ranked, order_from, order_of, order_text};
use super::stream::{ColumnInfo, Stream};
use super::window::time_column;
use super::{Planner, position};
use crate::Result;
use crate::data::SortOrder;
use crate::error::Place;
use crate::logical::{Frame, Node, OverCall, SortKey};
use crate::operators::aggregate::{Aggregate, Function};
use crate::operators::over::{Over, TimeOrder};
use crate::operators::sorted_over::SortedOver;

/// The columns of a partition, and the order within it.
pub(super) type Partitioned<'a> = (&'a [usize], &'a [(usize, SortOrder)]);

impl Stream {
    fn window_text(&self, (partition, order): Partitioned<'_>) -> String {
        let order = order_text(order, |column| self.columns[column].label.clone());
        match partition {
            [] => format!("ORDER BY {order}"),
            _ => format!("PARTITION BY {} ORDER BY {order}", self.labels(partition)),
        }
    }

    /// An operator's output as its input's columns, and then its results in the order of the calls.
    fn with_results(self, payload: &[usize], places: &[usize]) -> Self {
        let results = places.iter().map(|place| payload.len() + place);
        self.restore_order(payload).select(&Vec::from_iter((0..payload.len()).chain(results)))
    }

    /// Its keys, its order and then the payload, as an operator that sorts by time takes them.
    pub(super) fn for_time_order(
        self,
        (keys, order): Partitioned<'_>,
        payload: &[usize],
        needed_by: &str,
    ) -> Result<(Self, TimeOrder)> {
        let Some((time, direction)) = order.first() else {
            return Err(crate::Error::new(format_args!(
                "{needed_by} needs ORDER BY a time attribute"
            )));
        };
        let clock = self.clock_of(*time, needed_by)?;
        if direction.descending {
            return Err(crate::Error::new(format_args!(
                "{needed_by} takes its time only in ascending order"
            )));
        } else if self.updates {
            return Err(crate::Error::new(format_args!(
                "{needed_by} cannot take an input whose rows are updated"
            )));
        }
        let columns = Vec::from_iter(
            keys.iter().chain(order.iter().map(|(column, _)| column)).chain(payload).copied(),
        );
        let then_by = order_from(keys.len() + 1, &order[1..]);
        Ok((
            self.select(&columns),
            TimeOrder {
                time: time_column(clock, keys.len()),
                then_by,
                payload: keys.len() + order.len()..columns.len(),
            },
        ))
    }
}

impl Planner<'_> {
    pub(super) fn over(
        &mut self,
        node: &Node,
        partition: &[String],
        order: &[SortKey],
        frame: Frame,
        calls: &[OverCall],
    ) -> Result<Stream> {
        let (plan, name) = (&node.inputs[0], &node.added[0].name);
        let (input, order) = (self.plan(plan)?, order_of(order, plan));
        let partition = Vec::from_iter(partition.iter().map(|name| position(plan, name)));
        if let Some(wanted) = self.requests.ranks.remove(name) {
            let is_numbered = !self.requests.unused_numbers.contains(name);
            return self.rank(input, Ranked { partition, order, wanted, is_numbered }, &node.place);
        }
        if calls[0].aggregate.function == Function::RowNumber
            && order.first().is_some_and(|it| input.columns[it.0].clock.is_none())
        {
            let error = node.place.error("ROW_NUMBER in an order other than of time needs a limit");
            return Err(error.help("keep the first rows, as in QUALIFY ROW_NUMBER() OVER (…) <= 3"));
        }
        let calls = calls.iter().map(|call| {
            (call.aggregate.clone(), call.args.iter().map(|arg| position(plan, arg)).collect())
        });
        let is_in_time = order.first().is_none_or(|it| input.columns[it.0].clock.is_some());
        if is_in_time || frame.is_bounded() {
            return self.in_order_of_time(
                input,
                (&partition, &order),
                frame,
                calls.collect(),
                &node.place,
            );
        }
        self.in_any_order(input, (&partition, &order), frame, calls.collect(), &node.place)
    }

    /// The rows and then a column for each call, which are updated as earlier rows come and go.
    fn in_any_order(
        &mut self,
        input: Stream,
        (partition, order): Partitioned<'_>,
        frame: Frame,
        calls: Vec<(Aggregate, Vec<usize>)>,
        place: &Place,
    ) -> Result<Stream> {
        let (keys, mut payload) = (input.canonical(partition.iter().copied()), input.payload());
        let (calls, includes_peers) = (Calls::new(calls, &input), frame == Frame::Range(None));
        let aggregation = calls.aggregation(&mut payload, false);
        let sql = format!("{} OVER ({})", calls.sql(), input.window_text((partition, order)));
        let directions = order_text(&order_from(0, order), |it| it.to_string());
        let parameters = format!("{directions} {includes_peers} {}", calls.parameters);
        let sorted_by = order.iter().map(|(column, _)| column);
        let input =
            input.select(&Vec::from_iter(keys.iter().chain(sorted_by).chain(&payload).copied()));
        let kept = keys.len() + order.len()..input.columns.len();
        let timeless = input.columns[kept.clone()].iter().map(ColumnInfo::untimed);
        let output = [timeless.collect(), calls.output];
        let operator = Stateful {
            sql,
            parameters,
            updates: true,
            ..Stateful::new("SortedOverAggregate", place, vec![input], keys.len(), output)
        };
        let logic = SortedOver {
            order: order_from(keys.len(), order),
            payload: kept,
            includes_peers,
            aggregation,
        };
        Ok(self.add_stateful(operator, logic)?.with_results(&payload, &calls.places))
    }

    /// The rows in order of time, and then a column for each call.
    pub(super) fn in_order_of_time(
        &mut self,
        input: Stream,
        (partition, order): Partitioned<'_>,
        frame: Frame,
        calls: Vec<(Aggregate, Vec<usize>)>,
        place: &Place,
    ) -> Result<Stream> {
        let (keys, mut payload, calls) = (
            input.canonical(partition.iter().copied()),
            input.payload(),
            Calls::new(calls, &input),
        );
        let aggregation = calls.aggregation(&mut payload, frame.is_bounded());
        let reach = match frame {
            Frame::Rows(None) | Frame::Range(None) => String::new(),
            Frame::Rows(Some(rows)) => format!(" ROWS {rows} PRECEDING"),
            Frame::Range(Some(millis)) => format!(" RANGE {millis} ms PRECEDING"),
        };
        let window = input.window_text((partition, order)) + &reach;
        let (kind, sql) = if calls.output.is_empty() {
            ("TemporalSort", window)
        } else {
            ("OverAggregate", format!("{} OVER ({window})", calls.sql()))
        };
        let parameters = format!(
            "{} {}{reach} {}",
            order_text(&order_from(0, order), |it| it.to_string()),
            matches!(frame, Frame::Rows(_)),
            calls.parameters
        );
        let (input, order) = input.for_time_order((&keys, order), &payload, "OVER")?;
        let output = [input.columns[order.payload.clone()].to_vec(), calls.output];
        let operator = Stateful {
            sql,
            parameters,
            clock: Some(order.time.clock()),
            is_windowed: calls.places.is_empty() || matches!(frame, Frame::Range(Some(_))),
            ..Stateful::new(kind, place, vec![input], keys.len(), output)
        };
        let stream = self.add_stateful(operator, Over { order, frame, aggregation })?;
        Ok(stream.with_results(&payload, &calls.places))
    }
}
