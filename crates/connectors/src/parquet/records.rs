//! Writes a user's type.
//!
//! The records of all folders go into one table of columns, and a folder's buffer lists its rows
//! there. Columns for each of ten thousand folders would take more memory than their rows.

use std::cell::RefCell;
use std::rc::Rc;

use arrow_array::cast::AsArray;
use arrow_array::{RecordBatch, UInt32Array};
use arrow_schema::{FieldRef, Schema};
use chainring_chain::Fallible;
use serde::Serialize;

use super::column::{Column, record_of};
use super::segments;
use crate::Compression;
use crate::hive::append_folders;
use crate::message::permanent;
use crate::value::to_value;
use crate::write::staged::{Buffer, Packing, Segment};
use crate::write::{Format, Output};

pub struct RecordFormat {
    /// A struct of all columns.
    record: FieldRef,
    compression: Compression,
    by_fields: Vec<String>,
    /// Those of them that have no column.
    spare: Vec<String>,
    folders: String,
    table: Rc<RefCell<Table>>,
}

#[derive(Default)]
struct Table {
    /// `None` before its first row, and once a buffer has been sealed.
    open: Option<Column>,
    finished: Option<RecordBatch>,
}

impl RecordFormat {
    pub(super) fn new(
        schema: &Schema,
        compression: Compression,
        by_fields: &[String],
    ) -> Fallible<Self> {
        let record = record_of(schema);
        // An error at a commit would come again at every restore.
        Column::new(&record).map_err(permanent)?;
        segments::writer(schema.clone().into(), compression)
            .map_err(|why| permanent(why.to_string()))?;
        let spare =
            by_fields.iter().filter(|name| schema.index_of(name).is_err()).cloned().collect();
        let (by_fields, folders, table) = (by_fields.to_vec(), String::new(), Rc::default());
        Ok(Self { record, compression, by_fields, spare, folders, table })
    }
}

impl<T: Serialize> Format<T> for RecordFormat {
    type Buffer = TableRows;

    fn packing(&self) -> Packing {
        Packing::Parquet(self.compression)
    }

    #[inline]
    fn write(&mut self, record: T, time: Option<i64>, to: &mut Output<TableRows>) -> Fallible {
        let refuse = |why| permanent(format!("a record cannot be written as Parquet: {why}"));
        let record = to_value(&record).map_err(refuse)?;
        self.folders.clear();
        append_folders(&record, &self.by_fields, &mut self.folders)?;
        to.staged().append(&self.folders, time, |rows| {
            if self.table.borrow().open.is_none() {
                self.table = Rc::new(RefCell::new(Table {
                    open: Some(Column::new(&self.record)?),
                    finished: None,
                }));
            }
            let table = &mut *self.table.borrow_mut();
            let columns = table.open.as_mut().expect("it has just been opened");
            rows.table.get_or_insert_with(|| self.table.clone());
            rows.rows.push(columns.len() as u32);
            rows.size +=
                size_of::<u32>() + columns.push_record(&record, &self.spare).map_err(refuse)?;
            Ok(())
        })
    }
}

#[derive(Default)]
pub struct TableRows {
    table: Option<Rc<RefCell<Table>>>,
    rows: Vec<u32>,
    size: usize,
}

impl Buffer for TableRows {
    const FULL: Option<usize> = None;

    fn size(&self) -> usize {
        self.size
    }

    fn seal(self, packing: Packing) -> Fallible<Segment> {
        let table = self.table.expect("a buffer has a row");
        let table = &mut *table.borrow_mut();
        if let Some(columns) = table.open.take() {
            table.finished = Some(columns.finish()?.as_struct().into());
        }
        let all = table.finished.clone().ok_or("the table of its rows could not be finished")?;
        let own = match self.rows.len() == all.num_rows() {
            true => all,
            false => arrow_select::take::take_record_batch(&all, &UInt32Array::from(self.rows))?,
        };
        segments::seal(&[own], self.size, packing.compression())
    }
}
