//! Streams of the program's own records, as tables and from tables.

use std::marker::PhantomData;
use std::sync::Arc;

use arrow::array::RecordBatch;
use chainring_chain::{
    AnyBatch, Batch, Data, Downstream, Fallible, Flow, NO_TIME, Operator, OperatorCode,
    PendingEdge, Permanent, Result,
};
use chainring_connectors::Conversion;
use chainring_plan::Category;

use super::foreign::{adopt, convert, usual_schema};
use super::{Changelog, Connector, Scan, SourceCode, TableSource};
use crate::catalog::Table;
use crate::data::{Chunk, Column, Field, RowKind, TableBatch, Type, array_of};

/// The columns that records of this type have.
pub fn record_fields<T: Data>() -> crate::Result<Vec<Field>> {
    let schema = Conversion::of::<T>().map_err(crate::Error::new)?.schema();
    let field = |field: &arrow::datatypes::FieldRef| {
        let unfit =
            || crate::Error::new(format_args!("SQL has no type for the field `{}`", field.name()));
        Ok(Field::new(field.name(), Type::of_arrow(field.data_type()).ok_or_else(unfit)?))
    };
    schema.fields().iter().map(field).collect()
}

/// The connector of a table whose rows are a stream's records.
pub struct RecordsIn<T> {
    /// The edges that carry them.
    pub links: Vec<PendingEdge>,
    /// The number of the record's fields. One more column is its event time.
    pub fields: usize,
    /// Their type.
    pub record: PhantomData<fn(T)>,
}

impl<T: Data> Connector for RecordsIn<T> {
    fn check(&self, table: &Table) -> crate::Result {
        table.options.allow(&[])
    }

    fn source(&self, Scan { table, columns, .. }: &Scan<'_>) -> crate::Result<TableSource> {
        let columns = Vec::from_iter(columns.iter().map(|index| {
            (Some(*index).filter(|it| *it < self.fields), table.columns[*index].field.ty.clone())
        }));
        let open = move |_| {
            Ok(Box::new(ToRows::<T> {
                conversion: Conversion::of::<T>()?,
                columns: columns.clone(),
                record: PhantomData,
            }) as _)
        };
        let code = SourceCode {
            category: Category::Transform,
            code: OperatorCode::Operator(Arc::new(open)),
            input: Some(self.links.clone()),
        };
        Ok(TableSource {
            kind: "stream",
            changelog: Changelog::Append,
            is_bounded: false,
            is_parallel: true,
            skips_errors: false,
            build: Box::new(|_| code),
        })
    }
}

struct ToRows<T> {
    conversion: Conversion,
    /// The field that each is, or else the event time, and its type.
    columns: Vec<(Option<usize>, Type)>,
    record: PhantomData<fn(T)>,
}

impl<T: Data> ToRows<T> {
    fn chunk(&self, batch: &Batch<T>) -> Fallible<Chunk> {
        let fields = self.conversion.batch_of(&batch.records)?;
        let column = |(field, ty): &(Option<usize>, Type)| match field {
            Some(field) => Ok(adopt(fields.column(*field), ty)?),
            None if batch.times.contains(&NO_TIME) => {
                Err("a record has no event time; give its source one with `event_time`".into())
            }
            None => Ok(array_of(&ty.arrow(), batch.times.iter().map(|time| (*time).into()))),
        };
        Ok(Chunk::new(
            self.columns.iter().map(column).collect::<Fallible<_>>()?,
            batch.records.len(),
        ))
    }
}

impl<T: Data> Operator for ToRows<T> {
    fn process(
        &mut self,
        _: usize,
        batch: &mut dyn AnyBatch,
        out: &mut dyn Downstream,
    ) -> Result<Flow> {
        let chunk = self
            .chunk(batch.typed())
            .map_err(|error| Box::new(Permanent::new(error)) as chainring_chain::BoxError)?;
        let mut table = TableBatch::new(chunk, std::mem::take(batch.signals()));
        batch.clear();
        out.emit_last(0, &mut table).map(|()| Flow::Done)
    }
}

/// The operator that turns rows with these fields into records, with the event time of a column.
pub fn records_of<T: Data, U: Data>(
    fields: &[Field],
    time: Option<usize>,
    wrap: fn(RowKind, T) -> U,
) -> impl Operator + use<T, U> {
    ToRecords { schema: usual_schema(fields), time, wrap }
}

struct ToRecords<T, U> {
    schema: arrow::datatypes::SchemaRef,
    time: Option<usize>,
    wrap: fn(RowKind, T) -> U,
}

impl<T: Data, U: Data> ToRecords<T, U> {
    fn fill(&self, chunk: &Chunk, batch: &mut Batch<U>) -> Fallible {
        let columns = chunk
            .columns
            .iter()
            .zip(self.schema.fields())
            .map(|(column, field)| convert(column, field.data_type()));
        let records = Conversion::records_of(RecordBatch::try_new(
            self.schema.clone(),
            columns.collect::<Result<_, _>>()?,
        )?)?;
        let times = self.time.map(|column| Column::new(&chunk.columns[column]));
        for (row, record) in records.into_iter().enumerate() {
            batch.push(
                (self.wrap)(chunk.kind(row), record),
                times.as_ref().and_then(|it| it.int(row)).unwrap_or(NO_TIME),
            );
        }
        Ok(())
    }
}

impl<T: Data, U: Data> Operator for ToRecords<T, U> {
    fn process(
        &mut self,
        _: usize,
        batch: &mut dyn AnyBatch,
        out: &mut dyn Downstream,
    ) -> Result<Flow> {
        let (chunk, signals) = TableBatch::of(batch).take();
        let mut records = Batch { signals, ..Batch::default() };
        let filled = chunk.map_or(Ok(()), |chunk| self.fill(&chunk, &mut records));
        filled.map_err(|error| {
            Box::new(Permanent::new(format!("a row does not fit its Rust type: {error}")))
                as chainring_chain::BoxError
        })?;
        out.emit_last(0, &mut records).map(|()| Flow::Done)
    }
}
