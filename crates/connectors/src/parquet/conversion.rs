//! The conversion between records and batches by itself, so that the benchmark can give it to the
//! `parquet` crate's own reader and writer.

use arrow_array::RecordBatch;
use arrow_array::cast::AsArray;
use arrow_schema::SchemaRef;
use chainring_chain::{Data, Fallible};

use super::column::{Column, record_of, schema_of};
use super::scan::Convert;
use super::structs::Structs;
use crate::hive::FolderFields;

#[doc(hidden)]
pub struct Conversion(SchemaRef);

impl Conversion {
    pub fn of<T: Data>() -> Fallible<Self> {
        schema_of::<T>(&[], &[]).map(Self)
    }

    pub fn schema(&self) -> SchemaRef {
        self.0.clone()
    }

    pub fn batch_of<T: Data>(&self, records: &[T]) -> Fallible<RecordBatch> {
        let mut columns = Column::new(&record_of(&self.0))?;
        for record in records {
            columns.push_record(&crate::value::to_value(record)?, &[])?;
        }
        Ok(columns.finish()?.as_struct().into())
    }

    pub fn records_of<T: Data>(batch: RecordBatch) -> Fallible<Vec<T>> {
        let (mut structs, columns) =
            Structs::<T>::new(&(), batch.schema_ref(), FolderFields::default())?;
        structs.load(batch.project(&columns)?)?;
        let mut records = Vec::with_capacity(batch.num_rows());
        for row in 0..batch.num_rows() {
            records.push(structs.record(row)?);
        }
        Ok(records)
    }
}
