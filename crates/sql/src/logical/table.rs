//! A table, as DataFusion's plans read one.

use std::sync::Arc;

use arrow::datatypes::{Schema, SchemaRef};
use datafusion_expr::{Expr, TableScan, TableSource};

use crate::catalog::Table;

/// It has all columns of the table, under their own names.
///
/// Of the computed ones only the time attribute is ever read from it. The source computes that, so
/// that each split has a watermark of its own.
#[derive(Debug)]
pub struct TableReading {
    pub table: Arc<Table>,
    /// The time attribute, in terms of the other columns.
    pub rowtime: Option<Expr>,
}

impl TableReading {
    pub fn of(scan: &TableScan) -> &Self {
        scan.source.downcast_ref().expect("the binder makes every scan")
    }
}

impl TableSource for TableReading {
    fn schema(&self) -> SchemaRef {
        Arc::new(Schema::new(Vec::from_iter(
            self.table.columns.iter().map(|column| column.field.arrow()),
        )))
    }
}
