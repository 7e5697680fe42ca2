//! Reads and writes Arrow batches as they are.

use std::collections::BTreeMap;
use std::ops::{Deref, Range};

use arrow_array::{ArrayRef, RecordBatch, RecordBatchOptions, UInt32Array};
use arrow_ipc::reader::StreamReader;
use arrow_schema::{DataType, Field, FieldRef, Schema, SchemaRef};
use chainring_chain::Fallible;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de, ser};

use super::cells::Cells;
use super::column::Column;
use super::scan::Convert;
use super::segments;
use super::structs::match_names;
use crate::Compression;
use crate::hive::{FolderFields, append_folder};
use crate::message::{Excerpt, no_such, permanent, simplify};
use crate::read::blocks::Emitter;
use crate::value::Value;
use crate::write::staged::{Buffer, Packing, Segment};
use crate::write::{Format, Output};

/// An Arrow batch as one record of a stream. It is stored and sent in Arrow's stream format.
#[derive(Clone, Debug, PartialEq)]
pub struct ArrowBatch(pub RecordBatch);

impl Deref for ArrowBatch {
    type Target = RecordBatch;

    fn deref(&self) -> &RecordBatch {
        &self.0
    }
}

impl Serialize for ArrowBatch {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_bytes(
            &segments::to_stream(std::slice::from_ref(self)).map_err(ser::Error::custom)?,
        )
    }
}

impl<'de> Deserialize<'de> for ArrowBatch {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let bytes = serde_bytes::ByteBuf::deserialize(deserializer)?;
        let batch =
            StreamReader::try_new(&bytes[..], None).and_then(|mut it| it.next().transpose());
        batch
            .map_err(de::Error::custom)?
            .map(Self)
            .ok_or_else(|| de::Error::custom("it holds no batch"))
    }
}

/// Gives the batches of a file the schema that is wanted.
pub struct Batches {
    schema: SchemaRef,
    /// For each of its fields, the place among the columns that are read.
    places: Vec<Option<usize>>,
    folders: FolderFields,
    batch: Option<RecordBatch>,
}

impl Convert for Batches {
    type Record = ArrowBatch;
    type Options = Option<SchemaRef>;

    fn new(
        wanted: &Option<SchemaRef>,
        file: &Schema,
        folders: FolderFields,
    ) -> Result<(Self, Vec<usize>), String> {
        let all = Vec::from_iter(file.fields().iter().map(|it| it.name().clone()));
        let wanted_names = wanted
            .as_ref()
            .map(|it| Vec::from_iter(it.fields().iter().map(|field| &**field.name())));
        let folders = match &wanted_names {
            Some(names) => folders.named(names),
            None => folders.below_root(),
        };
        let folders = folders.without(|name| all.iter().any(|it| simplify(it) == simplify(name)));
        let schema = wanted.clone().unwrap_or_else(|| {
            let of_folders =
                folders.texts().map(|(name, _)| Field::new(name, DataType::Utf8, true).into());
            Schema::new(Vec::from_iter(file.fields().iter().cloned().chain(of_folders))).into()
        });
        let names = Vec::from_iter(schema.fields().iter().map(|it| &**it.name()));
        let matched = match_names(&all, &names)?;
        let roots = Vec::from_iter((0..all.len()).filter(|at| matched[*at].is_some()));
        if let Some(at) = roots.iter().find(|at| has_interval(file.field(**at).data_type())) {
            return Err(format!(
                "column {} has an INTERVAL, whose months would be lost",
                Excerpt(&all[*at])
            ));
        }
        let places = Vec::from_iter(
            names.iter().map(|name| roots.iter().position(|at| matched[*at] == Some(name))),
        );
        let is_found =
            |at: &usize| places[*at].is_some() || folders.texts().any(|it| it.0 == names[*at]);
        let has_any = (0..names.len()).any(|at| is_found(&at));
        let may_be_absent = |at: &usize| has_any && schema.field(*at).is_nullable();
        if let Some(at) = (0..names.len()).find(|at| !is_found(at) && !may_be_absent(at)) {
            return Err(no_such("column", names[at], &all));
        }
        Ok((Self { schema, places, folders, batch: None }, roots))
    }

    fn load(&mut self, batch: RecordBatch) -> Result<(), String> {
        let rows = batch.num_rows();
        let column =
            |(field, place): (&FieldRef, &Option<usize>)| match place.map(|at| batch.column(at)) {
                Some(array) if array.data_type() == field.data_type() => Ok(array.clone()),
                Some(array) => Cells::of(array)
                    .and_then(|cells| build(field, (0..rows).map(|row| cells.get(row)))),
                None => match self.folders.values().find(|it| it.0 == field.name()) {
                    Some((_, value)) => build(field, std::iter::repeat_n(value, rows)),
                    None => Ok(arrow_array::new_null_array(field.data_type(), rows)),
                },
            };
        let columns =
            self.schema.fields().iter().zip(&self.places).map(column).collect::<Result<_, _>>()?;
        let options = RecordBatchOptions::new().with_row_count(Some(rows));
        let batch = RecordBatch::try_new_with_options(self.schema.clone(), columns, &options);
        self.batch = Some(batch.map_err(|error| error.to_string())?);
        Ok(())
    }

    fn give(&mut self, rows: Range<usize>, _: u64, to: &mut Emitter<ArrowBatch>) -> usize {
        to.emit(ArrowBatch(self.batch.take().expect("a batch is given once")));
        rows.len()
    }
}

fn has_interval(data_type: &DataType) -> bool {
    match data_type {
        DataType::List(inner) | DataType::Map(inner, _) => has_interval(inner.data_type()),
        DataType::Struct(fields) => fields.iter().any(|field| has_interval(field.data_type())),
        other => matches!(other, DataType::Interval(_)),
    }
}

fn build<'a>(
    field: &FieldRef,
    mut values: impl Iterator<Item = Value<'a>>,
) -> Result<ArrayRef, String> {
    let mut column = Column::new(field)?;
    values
        .try_for_each(|value| column.push(&value).map(drop))
        .map_err(|it| it.within(field.name()).to_string())?;
    column.finish().map_err(|error| error.to_string())
}

pub struct BatchFormat {
    compression: Compression,
    by_fields: Vec<String>,
    /// That of all batches, from the first on.
    schema: Option<SchemaRef>,
    is_checked: bool,
}

impl BatchFormat {
    pub(super) fn new(
        schema: Option<SchemaRef>,
        compression: Compression,
        by_fields: &[String],
    ) -> Self {
        Self { compression, by_fields: by_fields.to_vec(), schema, is_checked: false }
    }

    /// The columns that name its folders, and a batch of the others.
    fn take_apart(&mut self, batch: RecordBatch) -> Result<(Vec<Cells>, RecordBatch), String> {
        let schema = self.schema.get_or_insert_with(|| batch.schema()).clone();
        if schema.fields() != batch.schema().fields() {
            return Err(format!(
                "it has the columns {}, and the sink's are {schema}",
                batch.schema()
            ));
        }
        let names = || Vec::from_iter(schema.fields().iter().map(|it| it.name().clone()));
        let cells = |name: &String| {
            Cells::of(batch.column_by_name(name).ok_or_else(|| no_such("column", name, &names()))?)
        };
        let by_fields = self.by_fields.iter().map(cells).collect::<Result<_, _>>()?;
        let others = Vec::from_iter(
            (0..batch.num_columns())
                .filter(|at| !self.by_fields.contains(schema.field(*at).name())),
        );
        if others.is_empty() {
            return Err("it needs a column that is not in a folder's name".to_owned());
        }
        let batch = batch.project(&others).map_err(|error| error.to_string())?;
        // An error at a commit would come again at every restore.
        if !self.is_checked {
            let trial =
                || segments::writer(batch.schema(), self.compression)?.write(&batch.slice(0, 1));
            super::file::guarded(trial).map_err(|_| {
                format!("Parquet has no type for one of {}", Excerpt(&schema.to_string()))
            })?;
            self.is_checked = true;
        }
        Ok((by_fields, batch))
    }
}

impl Format<ArrowBatch> for BatchFormat {
    type Buffer = HeldBatches;

    fn packing(&self) -> Packing {
        Packing::Parquet(self.compression)
    }

    fn write(
        &mut self,
        ArrowBatch(batch): ArrowBatch,
        time: Option<i64>,
        to: &mut Output<HeldBatches>,
    ) -> Fallible {
        if batch.num_rows() == 0 {
            return Ok(());
        }
        let refuse = |why| permanent(format!("a batch cannot be written as Parquet: {why}"));
        let (by_fields, batch) = self.take_apart(batch).map_err(refuse)?;
        let mut append = |folders: &str, batch: RecordBatch| {
            to.staged().append(folders, time, |held| {
                held.size += batch.get_array_memory_size();
                held.batches.push(batch);
                Ok(())
            })
        };
        if by_fields.is_empty() {
            return append("", batch);
        }
        let mut rows_by_folder = BTreeMap::<_, Vec<u32>>::new();
        for row in 0..batch.num_rows() {
            let mut folders = String::new();
            for (name, cells) in self.by_fields.iter().zip(&by_fields) {
                append_folder(name, &cells.get(row), &mut folders)?;
            }
            rows_by_folder.entry(folders).or_default().push(row as u32);
        }
        rows_by_folder.into_iter().try_for_each(|(folders, rows)| {
            append(
                &folders,
                arrow_select::take::take_record_batch(&batch, &UInt32Array::from(rows))?,
            )
        })
    }
}

#[derive(Default)]
pub struct HeldBatches {
    batches: Vec<RecordBatch>,
    size: usize,
}

impl Buffer for HeldBatches {
    const FULL: Option<usize> = None;

    fn size(&self) -> usize {
        self.size
    }

    fn seal(self, packing: Packing) -> Fallible<Segment> {
        segments::seal(&self.batches, self.size, packing.compression())
    }
}
