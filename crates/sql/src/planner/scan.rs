//! Where streams start: tables and `VALUES`.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use chainring_chain::OperatorCode;
use chainring_operators::keyed::Clock;
use chainring_operators::time::Watermarks;
use chainring_plan::{self as plan, ExtraOutputs, OnError, Scaling, TimeUse};
use datafusion_common::DFSchema;
use datafusion_common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion_expr::{Expr, LogicalPlan, TableScan};

use super::Planner;
use super::calc::Branch;
use super::graph::{Producer, Stateful, Vertex, declare, id_of};
use super::stream::{ColumnInfo, Stream, UpsertKey, digest, meaning_of};
use crate::Result;
use crate::catalog::{Role, Table};
use crate::connectors::{self, Changelog, Rowtime, Scan, SourceCode, TableSource};
use crate::data::{Chunk, ChunkBuilder, Column, RowKind};
use crate::error::Place;
use crate::functions::Program;
use crate::logical::{Node, TableReading};
use crate::operators::Normalize;

/// The columns that a scan gives.
fn projection(scan: &TableScan) -> Vec<usize> {
    scan.projection.clone().unwrap_or((0..TableReading::of(scan).table.columns.len()).collect())
}

impl Planner<'_> {
    /// Has each table read once for all these plans, and only in the columns that they use.
    pub fn read_only_what_is_used<'p>(&mut self, plans: impl Iterator<Item = &'p LogicalPlan>) {
        for plan in plans {
            _ = plan.apply(|node| {
                if let LogicalPlan::TableScan(scan) = node {
                    self.read
                        .entry(TableReading::of(scan).table.identity.clone())
                        .or_default()
                        .extend(projection(scan));
                }
                Ok(TreeNodeRecursion::Continue)
            });
        }
    }

    /// The columns that its connector must give, in the table's order.
    fn stored_columns(&self, TableReading { table, rowtime }: &TableReading) -> Vec<usize> {
        let used =
            self.read.get(&table.identity).cloned().unwrap_or((0..table.columns.len()).collect());
        let for_time = rowtime
            .iter()
            .flat_map(Expr::column_refs)
            .filter_map(|column| table.position(&column.name));
        let all = BTreeSet::from_iter(
            used.into_iter().chain(for_time).chain(table.primary_key.iter().copied()),
        );
        let stored = Vec::from_iter(
            all.into_iter()
                .filter(|index| !matches!(table.columns[*index].role, Role::Computed(..))),
        );
        // Formats count rows by some column.
        if stored.is_empty() { table.physical().into_iter().take(1).collect() } else { stored }
    }

    pub(super) fn scan(&mut self, scan: &TableScan) -> Result<Stream> {
        let reading = TableReading::of(scan);
        let (table, mut read) = (&*reading.table, self.stored_columns(reading));
        self.graph.note_reading(table, self.settings)?;
        let request = Scan { table, columns: read.clone(), settings: self.settings };
        let source =
            connectors::of(table)?.source(&request).map_err(|error| error.at(&table.place))?;
        let describe = |field: crate::data::Field| ColumnInfo {
            meaning: digest(format!("{}.{} {}", table.identity, field.name, field.ty)),
            ..ColumnInfo::new(&field.name, field.ty.arrow())
        };
        let (mut columns, mut rowtime) =
            (Vec::from_iter(table.fields(&read).into_iter().map(describe)), None);
        if let (Some(index), Some(expr), Some(watermark)) =
            (table.rowtime(), &reading.rowtime, &table.watermark)
        {
            let schema = DFSchema::try_from(arrow::datatypes::Schema::new(Vec::from_iter(
                table.fields(&read).iter().map(|it| it.arrow()),
            )))?;
            let computed =
                (!read.contains(&index)).then(|| Program::compile([expr], &schema)).transpose()?;
            if computed.is_some() {
                let meaning = meaning_of(&self.positional(expr, &schema)?, &columns);
                columns
                    .push(ColumnInfo { meaning, ..describe(table.columns[index].field.clone()) });
                read.push(index);
            }
            let column = read.iter().position(|it| *it == index).expect("it is read or computed");
            columns[column].clock = Some(Clock::Event);
            let mut watermarks = Watermarks::bounded(Duration::from_millis(watermark.delay as u64));
            if let Some(silence) = connectors::idle_timeout(table)?.or(self.settings.idle_timeout) {
                watermarks = watermarks.idle_after(silence);
            }
            rowtime =
                Some(Rowtime { computed, column, name: watermark.column.clone(), watermarks });
        }
        let among_read = |columns: &[usize]| {
            Vec::from_iter(columns.iter().filter_map(|it| read.iter().position(|read| read == it)))
        };
        let (changelog, key) = (source.changelog, among_read(&table.primary_key));
        let mut stream =
            self.add_source((&table.identity, &table.name, &table.place), source, rowtime, columns);
        stream.key = Some(UpsertKey { columns: key, is_paired: false })
            .filter(|key| !key.columns.is_empty());
        let needs_old_rows = changelog == Changelog::Upsert
            || changelog == Changelog::Retract && self.settings.normalizes_changelogs;
        if needs_old_rows && !self.requests.versions {
            stream = self.normalize(stream, table)?;
        }
        Ok(stream.select(&among_read(&projection(scan))))
    }

    fn add_source(
        &mut self,
        (identity, name, place): (&str, &str, &Place),
        source: TableSource,
        rowtime: Option<Rowtime>,
        columns: Vec<ColumnInfo>,
    ) -> Stream {
        let time = rowtime.as_ref().map_or(TimeUse::None, |it| TimeUse::MakesWatermarks {
            max_ahead: it.watermarks.max_ahead_millis(),
        });
        let labels = Vec::from_iter(columns.iter().map(|column| &*column.label)).join(", ");
        let rows = digest(identity);
        let output = digest(format!(
            "{rows:x} {:x?}",
            Vec::from_iter(columns.iter().map(|column| column.meaning))
        ));
        let SourceCode { category, code, input } = (source.build)(rowtime);
        let is_source = matches!(code, OperatorCode::Source { .. });
        let declared = plan::Operator {
            name: Some(name.to_owned()),
            state: is_source.then_some("source"),
            scaling: if !is_source {
                Scaling::Inherited
            } else if source.is_parallel {
                Scaling::Default
            } else {
                Scaling::NonParallel
            },
            time,
            extra_outputs: ExtraOutputs::Errors(if source.skips_errors {
                OnError::Skip
            } else {
                OnError::Fail
            }),
            ..declare(source.kind, category, place, &format!("{labels} FROM {name}"))
        };
        let index = self.graph.add(
            format!("{}-{identity}", source.kind),
            Vertex { declared, code, inputs: Vec::from_iter(input) },
        );
        let updates = source.changelog != Changelog::Append;
        let producer = Producer {
            index,
            output,
            route: updates.then(|| (0..columns.len()).collect()),
            place: place.clone(),
        };
        Stream {
            branches: vec![Branch::new(producer)],
            columns,
            rows,
            updates,
            is_bounded: source.is_bounded,
            key: None,
            unrepeatable: None,
        }
    }

    fn normalize(&mut self, stream: Stream, table: &Table) -> Result<Stream> {
        let key = stream.key.clone().ok_or_else(|| {
            table.place.error(format_args!("`{}` needs a PRIMARY KEY", table.name))
        })?;
        let (keys, payload) = (stream.canonical(key.columns), stream.payload());
        let (sql, input) = (
            format!("PRIMARY KEY ({})", stream.labels(&keys)),
            stream.select(&[&keys[..], &payload].concat()),
        );
        let (logic, output) =
            (Normalize(keys.len()..input.columns.len()), input.columns[keys.len()..].to_vec());
        let columns =
            keys.iter().filter_map(|key| payload.iter().position(|it| it == key)).collect();
        let operator = Stateful {
            sql,
            updates: true,
            upsert_key: Some(UpsertKey { columns, is_paired: true }),
            ..Stateful::new(
                "ChangelogNormalize",
                &table.place,
                vec![input],
                keys.len(),
                [output, Vec::new()],
            )
        };
        Ok(self.add_stateful(operator, logic)?.restore_order(&payload))
    }

    pub(super) fn values(&mut self, node: &Node, rows: &[Vec<Expr>]) -> Result<Stream> {
        let mut columns = Vec::from_iter(node.added.iter().map(ColumnInfo::of));
        let mut chunk =
            ChunkBuilder::new(&Vec::from_iter(columns.iter().map(|it| it.ty.clone())), rows.len());
        for row in rows {
            let row = row
                .iter()
                .map(|expr| self.positional(expr, &DFSchema::empty()))
                .collect::<Result<Vec<_>>>()?;
            let values = Program::compile(&row, &DFSchema::empty())?
                .evaluate(&Chunk::new(Vec::new(), 1))
                .map_err(crate::Error::new)?;
            chunk.push(RowKind::Insert, Column::all(&values).iter().map(|column| column.get(0)));
        }
        let meanings = Vec::from_iter(rows.iter().flatten().map(|expr| meaning_of(expr, &[])));
        let meaning = digest(format!("{} {meanings:x?}", rows.len()));
        columns
            .iter_mut()
            .enumerate()
            .for_each(|(index, column)| column.meaning = digest(format!("{meaning:x} {index}")));
        let source = connectors::values(Arc::new(chunk.finish()));
        Ok(self.add_source((&id_of("rows", meaning), "Values", &node.place), source, None, columns))
    }
}
