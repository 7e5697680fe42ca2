//! From optimised logical plans to a graph of operators.
//!
//! Going up a plan, it works out for each [`Stream`] whether it has retractions, which columns are
//! time attributes, bounds of windows or an upsert key, and what its rows *mean*. From those it
//! chooses each operator.
//!
//! An operator's id is a digest of what its state means: its kind and parameters, and the tables,
//! filters and expressions that feed it. Names, the order of columns, and all that is downstream
//! play no part. So an edit either leaves the id alone or has the restore refused, and equal parts of
//! a job become one operator.

mod aggregate;
mod calc;
mod common_calls;
mod graph;
mod join;
mod matching;
mod over;
mod rank;
mod scan;
mod sink;
mod stream;
mod temporal_join;
mod window;

use std::collections::HashMap;
use std::ops::Range;

use datafusion_expr::utils::split_conjunction;
use datafusion_expr::{Expr, LogicalPlan};
pub use graph::{Graph, Vertex};
pub use sink::Ending;
pub use stream::Stream;

use crate::Result;
use crate::bind::Origins;
use crate::error::Place;
use crate::logical::{Node, Op, display_name};
use crate::settings::SqlSettings;

/// Plans the queries of one job.
pub struct Planner<'a> {
    graph: &'a mut Graph,
    settings: &'a SqlSettings,
    origins: &'a Origins,
    /// Of the statement at hand.
    statement: Place,
    /// By table, the columns that the job reads. One that is not here is read whole.
    read: HashMap<String, Vec<usize>>,
    /// What an operator that is being planned asks of the nodes below it.
    requests: Requests,
}

#[derive(Default)]
struct Requests {
    /// By the name of a `ROW_NUMBER`'s column, the rows that a filter keeps, counted from 0.
    ranks: HashMap<String, Range<usize>>,
    /// The columns of that kind which nothing else uses.
    unused_numbers: Vec<String>,
    /// The `window_start` of each window that its aggregate assigns by itself.
    unassigned: Vec<String>,
    /// Whether a temporal join wants all versions of a table, and not just the latest.
    versions: bool,
}

impl<'a> Planner<'a> {
    pub fn new(
        graph: &'a mut Graph,
        settings: &'a SqlSettings,
        origins: &'a Origins,
        statement: &Place,
    ) -> Self {
        Self {
            graph,
            settings,
            origins,
            statement: statement.clone(),
            read: HashMap::new(),
            requests: Requests::default(),
        }
    }

    /// The stream of a statement's query.
    pub fn query(&mut self, plan: &LogicalPlan, statement: &Place) -> Result<Stream> {
        self.statement = statement.clone();
        self.plan(plan).map_err(|error| error.at(statement))
    }

    fn plan(&mut self, plan: &LogicalPlan) -> Result<Stream> {
        match plan {
            LogicalPlan::TableScan(scan) => self.scan(scan),
            LogicalPlan::Projection(projection) => {
                if let LogicalPlan::Filter(filter) = &*projection.input {
                    self.note_unused_number(filter, &projection.expr);
                }
                let input = self.plan(&projection.input)?;
                let exprs = projection
                    .expr
                    .iter()
                    .map(|expr| self.positional(expr, projection.input.schema()));
                let labels = plan.schema().fields().iter().map(|field| display_name(field.name()));
                Ok(input.project(exprs.collect::<Result<_>>()?)?.labelled(labels))
            }
            LogicalPlan::Filter(filter) => {
                let conditions =
                    self.take_rank_bounds(filter, split_conjunction(&filter.predicate));
                let input = self.plan(&filter.input)?;
                if self.requests.versions && input.key.is_some() && !conditions.is_empty() {
                    // An older version would show where a newer one is left out.
                    return Err(crate::Error::new("a versioned table cannot be filtered")
                        .help("put the condition in ON"));
                }
                conditions.into_iter().try_fold(input, |stream, it| {
                    Ok(stream.filter(self.positional(it, filter.input.schema())?))
                })
            }
            LogicalPlan::SubqueryAlias(alias) => self.plan(&alias.input),
            LogicalPlan::Aggregate(aggregate) => self.aggregate(aggregate),
            LogicalPlan::Join(join) => self.join(join),
            LogicalPlan::Union(union) => Ok(Stream::union(
                union.inputs.iter().map(|it| self.plan(it)).collect::<Result<_>>()?,
            )),
            _ if let Some(node) = Node::of(plan) => {
                self.node(node).map_err(|error| error.at(&node.place))
            }
            _ => Err(self.statement.unsupported("this form of query")),
        }
    }

    fn node(&mut self, node: &Node) -> Result<Stream> {
        match &node.op {
            Op::Barrier { .. } => self.plan(&node.inputs[0]),
            Op::Values(rows) => self.values(node, rows),
            Op::Window { windows, time, partition } => self.window(node, windows, time, partition),
            Op::Over { partition, order, frame, calls } => {
                self.over(node, partition, order, *frame, calls)
            }
            Op::Sort { order, offset, limit } => self.sort(node, order, *offset, *limit),
            Op::Unnest { collection, is_outer, spreads_fields, has_position } => {
                self.unnest(node, collection, [*is_outer, *spreads_fields, *has_position])
            }
            Op::TemporalJoin { time, join } => self.temporal_join(node, time, join),
            Op::Lookup { table, join } => self.lookup_join(node, &table.0, join),
            Op::Match(clause) => self.match_recognize(node, clause),
        }
    }

    /// Where a column of the script is defined.
    fn place_of(&self, expr: &Expr) -> Option<&Place> {
        match expr {
            Expr::Alias(alias) => self.origins.column(&alias.name),
            other => other
                .column_refs()
                .into_iter()
                .map(|it| &it.name)
                .max()
                .and_then(|it| self.origins.column(it)),
        }
    }
}

/// Where a column is among those of a plan.
fn position(plan: &LogicalPlan, name: &str) -> usize {
    plan.schema()
        .index_of_column_by_name(None, name)
        .expect("the optimiser keeps the columns that are used")
}
