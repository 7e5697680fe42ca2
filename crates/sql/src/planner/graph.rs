//! The operators of a job, as the planner adds them.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use chainring_chain::{EdgeCode, Fallible, Operator, OperatorCode, PendingEdge, Setup};
use chainring_operators::keyed::Clock;
use chainring_plan::{
    self as plan, Category, Expiry, Partitioning, Scaling, Site, Stated, TimeUse,
};

use super::Planner;
use super::calc::Branch;
use super::stream::{ColumnInfo, Stream, UpsertKey, digest};
use crate::Result;
use crate::catalog::Table;
use crate::data::TableBatch;
use crate::error::{Place, shortened};
use crate::operators::{ColumnRouter, Correlate, Expansion, Layout, TableLogic, open_keyed};
use crate::settings::SqlSettings;

/// Operators to add to a job, and what the planner remembers of those that it has added before.
#[derive(Clone, Default)]
pub struct Graph {
    /// The index in the job that the first of them gets.
    pub first_index: usize,
    /// The new operators, each after those that it reads.
    pub vertices: Vec<Vertex>,
    /// The index of each operator, by id.
    known: HashMap<String, usize>,
    /// A digest of how each table that is read was declared, by its identity.
    definitions: HashMap<String, u64>,
}

/// One operator.
#[derive(Clone)]
pub struct Vertex {
    /// All that is known about it.
    pub declared: plan::Operator,
    /// What runs.
    pub code: OperatorCode,
    /// For each input, the edges into it.
    pub inputs: Vec<Vec<PendingEdge>>,
}

/// An operator, as those that read it see it.
#[derive(Clone)]
pub(super) struct Producer {
    pub index: usize,
    /// A digest of its output, with the order of the columns.
    pub output: u64,
    /// If it has retractions, the columns by which its rows keep their order when they are spread.
    pub route: Option<Vec<usize>>,
    pub place: Place,
}

impl Producer {
    /// With a `key`, the edge is partitioned by so many of the first columns.
    pub fn link(&self, key: Option<(usize, Site)>) -> PendingEdge {
        let columns = key.map(|(length, _)| (0..length).collect()).or(self.route.clone());
        PendingEdge {
            from: self.index,
            side_output: None,
            partitioning: key.map(|(_, at)| Stated { value: Partitioning::Hash, at }),
            is_changelog: self.route.is_some(),
            code: EdgeCode {
                new_batch: TableBatch::boxed,
                router: columns.map(|it| Arc::new(ColumnRouter(it)) as _),
            },
        }
    }
}

pub(super) struct Stateless {
    pub kind: &'static str,
    pub place: Place,
    pub sql: String,
    /// A digest of what it does to its input.
    pub meaning: u64,
}

/// A keyed operator. Its inputs start with their keys.
pub(super) struct Stateful {
    /// Flink's name for it. It is also the kind of its state, so it must never change.
    pub kind: &'static str,
    pub place: Place,
    pub sql: String,
    /// All that its state depends on beside its inputs.
    pub parameters: String,
    pub inputs: Vec<Stream>,
    pub keys: usize,
    /// The columns of both parts of its output.
    pub output: [Vec<ColumnInfo>; 2],
    pub updates: bool,
    pub upsert_key: Option<UpsertKey>,
    /// The clock that it waits for.
    pub clock: Option<Clock>,
    /// Whether time clears its state. If not, the time-to-live applies.
    pub is_windowed: bool,
    pub watermark_delay: i64,
}

impl Stateful {
    /// One that emits only inserts, waits for nothing and keeps its state.
    pub fn new(
        kind: &'static str,
        place: &Place,
        inputs: Vec<Stream>,
        keys: usize,
        output: [Vec<ColumnInfo>; 2],
    ) -> Self {
        Self {
            kind,
            place: place.clone(),
            sql: place.excerpt(),
            parameters: String::new(),
            inputs,
            keys,
            output,
            updates: false,
            upsert_key: None,
            clock: None,
            is_windowed: false,
            watermark_delay: 0,
        }
    }

    fn meaning(&self) -> u64 {
        let input = |input: &Stream| {
            let columns = String::from_iter(
                input.columns.iter().map(|column| format!(" {:x}", column.meaning)),
            );
            format!(" ({:x} {}{columns})", input.rows, input.updates)
        };
        digest(format!(
            "{} {} {}{}",
            self.kind,
            self.parameters,
            self.keys,
            String::from_iter(self.inputs.iter().map(input))
        ))
    }
}

pub(super) fn declare(
    kind: &'static str,
    category: Category,
    place: &Place,
    sql: &str,
) -> plan::Operator {
    plan::Operator {
        sql: Some(shortened(sql, 400)),
        ..plan::Operator::new(kind, category, place.site())
    }
}

pub(super) fn id_of(kind: &str, meaning: u64) -> String {
    format!("{kind}-{meaning:016x}")
}

impl Graph {
    /// Adds an operator unless one has this id, and gives its index.
    pub(super) fn add(&mut self, id: String, mut vertex: Vertex) -> usize {
        *self.known.entry(id).or_insert_with_key(|id| {
            vertex.declared.uid = Some(Stated { value: id.clone(), at: vertex.declared.at });
            self.vertices.push(vertex);
            self.first_index + self.vertices.len() - 1
        })
    }

    /// Operators go by a table's name, so within a job that must always mean the same table.
    pub(super) fn note_reading(&mut self, table: &Table, settings: &SqlSettings) -> Result {
        let (zone, idle_timeout) = (settings.context.zone.name(), settings.idle_timeout);
        let definition = digest(format!("{} {zone} {idle_timeout:?}", table.definition()));
        if *self.definitions.entry(table.identity.clone()).or_insert(definition) == definition {
            return Ok(());
        }
        let error = table.place.error(format_args!(
            "the job reads `{}` already, as another table or under other settings",
            table.name
        ));
        Err(error.help("give this table another name"))
    }

    /// How many operators it has been given so far.
    pub(super) fn size(&self) -> usize {
        self.known.len()
    }

    pub(super) fn has(&self, id: &str) -> bool {
        self.known.contains_key(id)
    }
}

impl Planner<'_> {
    /// The operators whose outputs together are the stream.
    pub(super) fn producers(&mut self, stream: &Stream) -> Result<Vec<Producer>> {
        let key = stream.key.as_ref().map(|key| &key.columns);
        stream.branches.iter().map(|branch| self.calc(branch, &stream.columns, key)).collect()
    }

    /// It runs where its input does.
    pub(super) fn add_stateless(
        &mut self,
        Stateless { kind, place, sql, meaning }: Stateless,
        inputs: Vec<Producer>,
        route: Vec<usize>,
        open: impl Fn(Setup) -> Fallible<Box<dyn Operator>> + Send + Sync + 'static,
    ) -> Producer {
        let output = digest(format!(
            "{meaning:x} {:x?}",
            Vec::from_iter(inputs.iter().map(|input| input.output))
        ));
        let declared = plan::Operator {
            scaling: Scaling::Inherited,
            ..declare(kind, Category::Transform, &place, &sql)
        };
        let links = inputs.iter().map(|input| input.link(None)).collect();
        let index = self.graph.add(
            id_of(kind, output),
            Vertex { declared, code: OperatorCode::Operator(Arc::new(open)), inputs: vec![links] },
        );
        Producer {
            index,
            output,
            route: inputs.iter().any(|input| input.route.is_some()).then_some(route),
            place,
        }
    }

    /// Adds columns to each row, and perhaps repeats it. The input's `first_kept` columns only serve for that.
    pub(super) fn correlate<E: Expansion>(
        &mut self,
        operator: Stateless,
        (input, first_kept): (Stream, usize),
        mut added: Vec<ColumnInfo>,
        key: Option<UpsertKey>,
        open: impl Fn(&Setup) -> Fallible<E> + Send + Sync + 'static,
    ) -> Result<Stream> {
        let arguments =
            Vec::from_iter(input.columns[..first_kept].iter().map(|column| column.meaning));
        let meaning = digest(format!("{:x} {:x} {arguments:x?}", operator.meaning, input.rows));
        added
            .iter_mut()
            .enumerate()
            .for_each(|(index, column)| column.meaning = digest(format!("{meaning:x} {index}")));
        let (types, columns) = (
            Vec::from_iter(added.iter().map(|it| it.ty.clone())),
            [&input.columns[first_kept..], &added].concat(),
        );
        let (producers, route) = (
            self.producers(&input)?,
            key.as_ref().map_or((0..columns.len()).collect(), |it| it.columns.clone()),
        );
        let producer = self.add_stateless(operator, producers, route, move |setup| {
            Ok(Box::new(Correlate { expansion: open(&setup)?, first_kept, added: types.clone() }))
        });
        Ok(Stream {
            branches: vec![Branch::new(producer)],
            columns,
            rows: input.rows.wrapping_add(meaning),
            key,
            ..input
        })
    }

    pub(super) fn add_stateful<L: TableLogic>(
        &mut self,
        operator: Stateful,
        logic: L,
    ) -> Result<Stream> {
        let (meaning, Stateful { kind, place, inputs, keys, .. }) = (operator.meaning(), &operator);
        let mut links = Vec::new();
        for input in inputs {
            let mut doubts = input
                .columns
                .iter()
                .map(|column| &column.unrepeatable)
                .chain([&input.unrepeatable])
                .flatten();
            if let Some(doubt) = doubts.next() {
                let error = doubt.error(format_args!("this can give an update another result than the row that it retracts, so {kind} would keep wrong rows"));
                return Err(
                    error.help("compute it before the rows can be updated, or in the last SELECT")
                );
            }
            links.push(
                self.producers(input)?
                    .iter()
                    .map(|it| it.link(Some((*keys, place.site()))))
                    .collect(),
            );
        }
        let time_to_live: Option<Duration> =
            self.settings.state_ttl.filter(|_| !operator.is_windowed);
        let declared = plan::Operator {
            state: Some(kind),
            scaling: if *keys == 0 { Scaling::NonParallel } else { Scaling::Default },
            time: if operator.clock == Some(Clock::Event) {
                TimeUse::EventTime
            } else {
                TimeUse::None
            },
            expiry: if operator.is_windowed {
                Expiry::Window
            } else {
                time_to_live.map_or(Expiry::Never, |_| Expiry::TimeToLive)
            },
            ..declare(kind, Category::Transform, place, &operator.sql)
        };
        let output = operator
            .output
            .each_ref()
            .map(|part| part.iter().map(|column| column.ty.clone()).collect());
        let has_time_attribute = operator.clock.is_some()
            || operator.output.iter().flatten().any(|it| it.clock.is_some() || it.window.is_some());
        let (logic, layout) = (
            Arc::new(logic),
            Layout {
                keys: *keys,
                output,
                watermark_delay: operator.watermark_delay,
                has_time_attribute,
                time_to_live,
            },
        );
        let code = OperatorCode::Operator(Arc::new(move |setup| {
            open_keyed(setup, logic.clone(), layout.clone())
        }));
        let index = self.graph.add(id_of(kind, meaning), Vertex { declared, code, inputs: links });

        let mut columns = operator.output.concat();
        columns
            .iter_mut()
            .enumerate()
            .for_each(|(index, column)| column.meaning = digest(format!("{meaning:x} {index}")));
        let route = operator
            .upsert_key
            .as_ref()
            .map_or((0..columns.len()).collect(), |key| key.columns.clone());
        Ok(Stream {
            branches: vec![Branch::new(Producer {
                index,
                output: meaning,
                route: operator.updates.then_some(route),
                place: place.clone(),
            })],
            columns,
            rows: meaning,
            updates: operator.updates,
            is_bounded: inputs.iter().all(|input| input.is_bounded),
            key: operator.upsert_key,
            unrepeatable: None,
        })
    }
}
