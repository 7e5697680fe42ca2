//! A statement that runs, on its way to operators.

use std::sync::Arc;

use chainring_chain::PendingEdge;
use chainring_plan::{Category, Settings};
use indexmap::IndexMap;

use super::{RowText, with_stack};
use crate::Result;
use crate::bind::Binder;
use crate::catalog::Catalog;
use crate::connectors::{ChunkHandler, TableSink};
use crate::data::Field;
use crate::error::Place;
use crate::logical::optimize;
use crate::planner::{Ending, Graph, Planner};
use crate::settings::SqlSettings;
use crate::syntax;

/// A query, an `INSERT` or a statement set, with all that was declared and set before it.
#[derive(Clone)]
pub struct Job {
    syntax: Arc<syntax::Job>,
    place: Place,
    catalog: Catalog,
    /// Those of the job, with those of `SET` among them.
    pub settings: Settings,
}

/// The result of a query, as operators give it.
pub struct Query {
    /// Its columns, and how to spell their values.
    pub text: RowText,
    /// Whether it has retractions.
    pub updates: bool,
    /// Whether it ends.
    pub is_bounded: bool,
    /// The edges that carry it.
    pub links: Vec<PendingEdge>,
    /// Its time attribute.
    pub time: Option<usize>,
}

impl Query {
    /// Its columns.
    pub fn fields(&self) -> &[Field] {
        self.text.fields()
    }
}

impl Job {
    pub(super) fn new(
        syntax: syntax::Job,
        place: &Place,
        catalog: Catalog,
        settings: Settings,
    ) -> Self {
        Self { syntax: syntax.into(), place: place.clone(), catalog, settings }
    }

    /// Whether its rows go to the program, and not into tables.
    pub fn is_query(&self) -> bool {
        matches!(*self.syntax, syntax::Job::Query(_))
    }

    /// Adds the operators of its `INSERT`s, and says whether their inputs end.
    ///
    /// A graph that other statements will add to must have its tables read in all their columns.
    pub fn plan_inserts(&self, graph: &mut Graph, is_alone: bool) -> Result<bool> {
        let syntax::Job::Inserts(inserts) = &*self.syntax else {
            return Err(self.place.error("a query is not expected here"));
        };
        self.plan(graph, |binder, graph, settings| {
            let mut plans = IndexMap::<String, (_, _, Vec<_>)>::new();
            for insert in inserts {
                let (table, place) = (
                    binder.hinted_table(&insert.table)?,
                    self.place.script().place(insert.table.span),
                );
                let plan = optimize(binder.insert(insert, &table)?.plan)?;
                plans
                    .entry(table.identity.clone())
                    .or_insert((table, place, Vec::new()))
                    .2
                    .push(plan);
            }
            let (mut planner, mut is_bounded) =
                (Planner::new(graph, settings, &binder.origins, &self.place), true);
            planner.read_only_what_is_used(
                plans.values().flat_map(|(.., plans)| plans).filter(|_| is_alone),
            );
            for (table, place, plans) in plans.values() {
                let streams = plans
                    .iter()
                    .map(|plan| planner.query(plan, place))
                    .collect::<Result<Vec<_>>>()?;
                is_bounded &= streams.iter().all(|stream| stream.is_bounded);
                planner.insert(streams, table, place)?;
            }
            Ok(is_bounded)
        })
    }

    /// Adds the operators of its query. Their output goes to the handler that `end` may give.
    pub fn plan_query(
        &self,
        graph: &mut Graph,
        (ending, is_alone): (Ending, bool),
        end: impl FnOnce(&Query) -> Option<ChunkHandler> + Send,
    ) -> Result<Query> {
        let syntax::Job::Query(query) = &*self.syntax else {
            return Err(self.place.error("a query is expected here"));
        };
        self.plan(graph, |binder, graph, settings| {
            let relation = binder.statement(query)?;
            let text = RowText::new(relation.fields(), settings.context.zone.clone());
            let (plan, mut planner) = (
                optimize(relation.plan)?,
                Planner::new(graph, settings, &binder.origins, &self.place),
            );
            planner.read_only_what_is_used([&plan].into_iter().filter(|_| is_alone));
            let stream = planner.result(&plan, ending, &self.place)?;
            let (links, time) = planner.links(&stream)?;
            let query =
                Query { text, updates: stream.updates, is_bounded: stream.is_bounded, links, time };
            if let Some(handler) = end(&query) {
                let sink = TableSink {
                    category: Category::InProcessSink,
                    ..TableSink::of_chunks("result", handler)
                };
                planner.output(&stream, sink, &self.place)?;
            }
            Ok(query)
        })
    }

    /// After an error the graph is as it was.
    fn plan<R: Send>(
        &self,
        graph: &mut Graph,
        plan: impl FnOnce(&mut Binder<'_>, &mut Graph, &SqlSettings) -> Result<R> + Send,
    ) -> Result<R> {
        let mut extended = graph.clone();
        let planned = with_stack(|| {
            let settings = SqlSettings::of(&self.settings)?;
            plan(
                &mut Binder::new(&self.catalog, &settings.context, &self.place),
                &mut extended,
                &settings,
            )
        });
        *graph = if planned.is_ok() {
            extended
        } else {
            return planned.map_err(|error| error.at(&self.place));
        };
        planned
    }
}
