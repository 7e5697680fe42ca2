//! Where streams end: in tables, or in the program.

use std::sync::Arc;

use chainring_chain::{OperatorCode, PendingEdge};
use chainring_plan::{self as plan, Category, Scaling, Stated};
use datafusion_expr::{Expr, LogicalPlan};

use super::Planner;
use super::graph::{Stateful, Vertex, declare};
use super::rank::order_of;
use super::stream::{Stream, UpsertKey, at};
use crate::Result;
use crate::catalog::Table;
use crate::connectors::{self, Accepts, TableSink, Writing};
use crate::data::{Fault, Type};
use crate::error::Place;
use crate::functions::{Call, Typed};
use crate::logical::{Node, Op};
use crate::operators::{ColumnRouter, Materialize};

/// How the program wants the result of a query.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    /// Each change, as it comes.
    Changelog,
    /// If its input is bounded, only the rows that are left at the end.
    FinalTable,
}

impl Planner<'_> {
    /// The stream of a query whose rows go to the program.
    pub fn result(
        &mut self,
        plan: &LogicalPlan,
        ending: Ending,
        statement: &Place,
    ) -> Result<Stream> {
        let (top, below) = match plan {
            LogicalPlan::Projection(projection) => (Some(projection), &*projection.input),
            other => (None, other),
        };
        let mut stream = self.query(below, statement)?;
        if ending == Ending::FinalTable && stream.updates && stream.is_bounded {
            let order = match Node::of(below) {
                Some(Node { op: Op::Sort { order, .. }, .. }) => order_of(order, below),
                _ => Vec::new(),
            };
            stream = self.final_table(stream, &order, statement)?;
        }
        let Some(top) = top else { return Ok(stream) };
        stream.project(
            top.expr
                .iter()
                .map(|expr| self.positional(expr, below.schema()))
                .collect::<Result<_>>()?,
        )
    }

    /// The edges by which an operator of the program reads a stream, and its time attribute.
    pub fn links(&mut self, stream: &Stream) -> Result<(Vec<PendingEdge>, Option<usize>)> {
        let time = stream
            .columns
            .iter()
            .position(|it| it.clock == Some(chainring_operators::keyed::Clock::Event));
        Ok((self.producers(stream)?.iter().map(|producer| producer.link(None)).collect(), time))
    }

    /// Ends a stream in a sink that is no table.
    pub fn output(&mut self, stream: &Stream, sink: TableSink, place: &Place) -> Result {
        if self.graph.has(sink.kind) {
            let error =
                place.error("a query before this one never ends, and only one can be shown");
            return Err(error.help("INSERT one of them into a table"));
        }
        let (links, sql) =
            (self.links(stream)?.0, stream.labels(&Vec::from_iter(0..stream.columns.len())));
        let declared = plan::Operator {
            scaling: Scaling::Inherited,
            ..declare(sink.kind, sink.category, place, &sql)
        };
        self.graph.add(
            sink.kind.to_owned(),
            Vertex { declared, code: OperatorCode::Operator(sink.open), inputs: vec![links] },
        );
        Ok(())
    }

    /// Ends streams, which have the table's written columns, in one sink.
    pub fn insert(&mut self, mut streams: Vec<Stream>, table: &Table, place: &Place) -> Result {
        let mut stream =
            if streams.len() == 1 { streams.remove(0) } else { Stream::union(streams) };
        let (connector, written) = (connectors::of(table)?, table.written());
        let mut key = Vec::from_iter(
            table.primary_key.iter().filter_map(|key| written.iter().position(|it| it == key)),
        );
        for (index, column) in
            written.iter().map(|it| &table.columns[*it]).enumerate().filter(|it| it.1.not_null)
        {
            let condition = self.has_value(
                Typed { expr: at(index), ty: column.field.ty.clone() },
                &column.field.name,
                place,
            )?;
            stream = stream.filter(condition);
        }
        let accepts = connector.accepts(table).map_err(|error| error.at(&table.place))?;
        if stream.updates && accepts == Accepts::Inserts {
            let cause =
                stream.branches.iter().map(|branch| &branch.producer).find(|it| it.route.is_some());
            let error = cause.map_or(place, |it| &it.place).error(format_args!(
                "this updates its rows, and the table `{}` takes only inserts",
                table.name
            ));
            return Err(error.help("group by a window, or write to a table with a PRIMARY KEY in jdbc or upsert-kafka, or in the format debezium-json"));
        } else if accepts == Accepts::Inserts {
            key.clear();
        } else if stream.updates
            && !key.is_empty()
            && table.partition_keys.iter().any(|it| !table.primary_key.contains(it))
        {
            let error = table.place.error(
                "the changes to one key would lie in several partitions, which have no order",
            );
            return Err(error.help("partition it only by columns of its PRIMARY KEY"));
        } else if stream.updates
            && !key.is_empty()
            && stream
                .key
                .as_ref()
                .is_none_or(|it| it.columns.iter().any(|column| !key.contains(column)))
        {
            stream = self.materialize(stream, &key, place)?;
        }
        let is_paired = stream
            .key
            .as_ref()
            .is_some_and(|it| it.is_paired && key.iter().all(|column| it.columns.contains(column)));
        let sink = connector
            .sink(&Writing { table, is_paired, settings: self.settings })
            .map_err(|error| error.at(&table.place))?;
        let (mut links, is_keyed) = (self.links(&stream)?.0, !key.is_empty() && !stream.updates);
        for link in links.iter_mut().filter(|_| is_keyed) {
            link.code.router = Some(Arc::new(ColumnRouter(key.clone())));
        }
        let declared = plan::Operator {
            name: Some(table.name.clone()),
            state: sink.has_state.then_some("sink"),
            scaling: Scaling::Inherited,
            owns_resources: true,
            parallelism: connectors::sink_parallelism(table)?
                .map(|value| Stated { value, at: table.place.site() }),
            ..declare(
                sink.kind,
                if is_keyed { Category::KeyedSink } else { sink.category },
                place,
                &format!("INSERT INTO {}", table.name),
            )
        };
        let id = format!("{}-{}", sink.kind, table.identity);
        if self.graph.has(&id) {
            return Err(place
                .error(format_args!("the job writes to `{}` already", table.name))
                .help("put both INSERTs in one statement set"));
        }
        self.graph.add(
            id,
            Vertex { declared, code: OperatorCode::Operator(sink.open), inputs: vec![links] },
        );
        Ok(())
    }

    /// The condition that enforces `NOT NULL`, by failing or by dropping the row.
    fn has_value(&self, value: Typed, column: &str, place: &Place) -> Result<Expr> {
        if self.settings.drops_nulls {
            return Ok(value.expr.is_not_null());
        }
        let why = format!(
            "the column `{column}` is NOT NULL; set 'table.exec.sink.not-null-enforcer' to 'DROP' to drop such rows"
        );
        let call = Call::new("NOT NULL", vec![value], &self.settings.context, place);
        Ok(call
            .lenient(Type::Boolean, move |args| {
                if args[0].is_null() { Err(Fault::new(&why)) } else { Ok(true.into()) }
            })?
            .expr)
    }

    fn materialize(&mut self, stream: Stream, key: &[usize], place: &Place) -> Result<Stream> {
        let (width, sql) =
            (stream.columns.len(), format!("the latest row by {}", stream.labels(key)));
        let input = stream.select(&Vec::from_iter(key.iter().copied().chain(0..width)));
        let output = [input.columns[key.len()..].to_vec(), Vec::new()];
        let operator = Stateful {
            sql,
            updates: true,
            upsert_key: Some(UpsertKey { columns: key.to_vec(), is_paired: true }),
            ..Stateful::new("SinkMaterializer", place, vec![input], key.len(), output)
        };
        self.add_stateful(operator, Materialize(key.len()..key.len() + width))
    }
}
