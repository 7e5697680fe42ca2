//! From records to rows in the text format of `COPY`.
//!
//! What a record does to the table depends on that record alone. A column that it does not name is
//! left to the server: a new row gets the default, and an upsert keeps the old value.

use std::io::Write;
use std::ops::Range;

use chainring_chain::{BoxError, Fallible};
use serde::{Deserialize, Serialize};

use super::cell::{self, EncodeError, NULL};
use super::key;
use super::record::{TakeField, take_apart};
use super::runs::{DELETE, Run, Runs};
use super::table::Column;
use crate::message::{Excerpt, no_such, permanent};

#[derive(Clone, Serialize, Deserialize)]
pub struct Batch {
    pub(super) table: String,
    /// The columns that an upsert goes by. Each of its rows ends in a rising number.
    pub(super) key: Option<Vec<String>>,
    pub(super) runs: Vec<Run>,
}

/// Fills a batch.
pub(super) struct Rows {
    table: String,
    key: Option<Vec<String>>,
    runs: Runs,
    columns: Vec<Column>,
    /// The columns that records have had, by their place in the table, in the order they came.
    used: Vec<usize>,
    /// The cells of the record at hand, and where that of each column is.
    text: Vec<u8>,
    cells: Vec<Option<Range<usize>>>,
    /// The columns of its row.
    shape: Vec<usize>,
    /// Where in `used` the next field is likely to be.
    expected: usize,
    count: u64,
    may_delete: bool,
}

impl Rows {
    pub fn new(table: &str, mut columns: Vec<Column>, key: Option<Vec<String>>) -> Fallible<Self> {
        if key.as_ref().is_some_and(Vec::is_empty) {
            return Err("`upsert` needs at least one column".into());
        }
        let mut used = Vec::new();
        for name in key.iter().flatten() {
            let place = find(&columns, name).map_err(|misfit| misfit.in_table(table))?;
            // Null equals nothing, so such a row could never be replaced.
            (columns[place].not_null, columns[place].has_default) = (true, false);
            used.push(place);
        }
        let required = |place: &usize| columns[*place].not_null && !columns[*place].has_default;
        used.extend((0..columns.len()).filter(required));
        used.sort_unstable();
        used.dedup();
        Ok(Self {
            table: table.to_owned(),
            key,
            runs: Runs::default(),
            shape: Vec::new(),
            cells: vec![None; columns.len()],
            columns,
            used,
            text: Vec::new(),
            expected: 0,
            count: 0,
            may_delete: false,
        })
    }

    /// Goes on with the same batch for a table whose columns have changed.
    pub fn refit(&mut self, columns: Vec<Column>) -> Fallible {
        let fresh = Self::new(&self.table, columns, self.key.clone())?;
        *self = Self { runs: std::mem::take(&mut self.runs).closed(), count: self.count, ..fresh };
        Ok(())
    }

    /// Checks the fields of a made-up record, whose values mean nothing.
    pub fn check_types(&mut self, sample: &impl Serialize) -> Fallible {
        self.fill(sample, true).map_err(|misfit| misfit.in_table(&self.table))
    }

    /// Adds a row, and gives its length.
    pub fn push(&mut self, record: &impl Serialize) -> Fallible<usize> {
        self.fill(record, false).map_err(|misfit| misfit.in_table(&self.table))?;
        Ok(self.append())
    }

    /// Checks the key of a made-up old row, and has the right to delete checked with the others.
    pub fn allow_deletes(&mut self, sample: Option<&impl Serialize>) -> Fallible {
        self.may_delete = true;
        sample
            .map_or(Ok(()), |it| self.fill_key(it, true))
            .map_err(|misfit| misfit.in_table(&self.table))
    }

    /// Adds the removal of the row that has this record's key, and gives its length.
    pub fn push_delete(&mut self, record: &impl Serialize) -> Fallible<usize> {
        self.fill_key(record, false).map_err(|misfit| misfit.in_table(&self.table))?;
        Ok(self.append())
    }

    pub fn take(&mut self) -> Batch {
        let runs = std::mem::take(&mut self.runs).into_vec();
        self.batch(runs)
    }

    /// A batch with no rows, for the columns that are known so far.
    pub fn empty_batch(&self) -> Batch {
        let run = |columns, deletes| Run { columns, rows: Vec::new(), deletes };
        let writes = (!self.used.is_empty()).then(|| run(names(&self.columns, &self.used), false));
        let deletes = self.key.clone().filter(|_| self.may_delete).map(|key| run(key, true));
        self.batch(writes.into_iter().chain(deletes).collect())
    }

    fn batch(&self, runs: Vec<Run>) -> Batch {
        Batch { table: self.table.clone(), key: self.key.clone(), runs }
    }

    /// Writes a record's cells, and settles its shape.
    fn fill(&mut self, record: &impl Serialize, is_sample: bool) -> Result<(), EncodeError> {
        self.text.clear();
        self.cells.fill(None);
        take_apart(record, &mut Cells { rows: self, is_sample, is_key_only: false })?;
        self.shape.clear();
        for &place in &self.used {
            let column = &self.columns[place];
            match self.cells[place] {
                Some(_) => self.shape.push(place),
                None if column.has_default => {}
                None if column.not_null => return Err(EncodeError::absent(column)),
                // For an insert, null is the same as no value, and writing it avoids starting
                // another run.
                None if self.key.is_none() => self.shape.push(place),
                None => {}
            }
        }
        if self.shape.is_empty() {
            // `COPY` needs a column, and any will do that would be null anyway.
            let spare = self.columns.iter().position(|column| !column.has_default);
            self.shape
                .push(spare.ok_or_else(|| EncodeError::Type("a record has no fields".into()))?);
        }
        Ok(())
    }

    fn fill_key(&mut self, record: &impl Serialize, is_sample: bool) -> Result<(), EncodeError> {
        self.text.clear();
        self.cells.fill(None);
        take_apart(record, &mut Cells { rows: self, is_sample, is_key_only: true })?;
        self.shape.clear();
        for name in self.key.iter().flatten() {
            let place = find(&self.columns, name)?;
            self.cells[place].as_ref().ok_or_else(|| EncodeError::absent(&self.columns[place]))?;
            self.shape.push(place);
        }
        self.shape.push(DELETE);
        Ok(())
    }

    fn append(&mut self) -> usize {
        let Self { key, columns, text, cells, shape, runs, count, .. } = self;
        let places = shape.strip_suffix(&[DELETE]).unwrap_or(shape);
        let cell = |place: usize| cells[place].clone().map_or(NULL, |cell| &text[cell]);
        let add_field = |hash, place: &usize| {
            key::add_field(hash, &columns[*place].name, &String::from_utf8_lossy(cell(*place)))
        };
        let hash = || {
            let key = key.as_ref()?;
            Some(
                places
                    .iter()
                    .filter(|place| key.contains(&columns[**place].name))
                    .fold(0, add_field),
            )
        };
        let rows = runs.rows_for(shape, hash, || names(columns, places));
        let before = rows.len();
        for &place in places {
            rows.extend_from_slice(cell(place));
            rows.push(b'\t');
        }
        *count += 1;
        match key {
            Some(_) => write!(rows, "{count}").expect("a vector takes all"),
            None => _ = rows.pop(),
        }
        rows.push(b'\n');
        rows.len() - before
    }

    /// The place in the table of a field's column.
    #[inline]
    fn place_of(&mut self, name: &str) -> Result<usize, EncodeError> {
        let count = self.used.len();
        let mut from_expected = (self.expected..count).chain(0..self.expected.min(count));
        let known = from_expected.find(|index| self.columns[self.used[*index]].name == name);
        if known.is_none() {
            self.used.push(find(&self.columns, name)?);
        }
        let index = known.unwrap_or(count);
        self.expected = index + 1;
        Ok(self.used[index])
    }
}

fn names(columns: &[Column], places: &[usize]) -> Vec<String> {
    places.iter().map(|place| columns[*place].name.clone()).collect()
}

fn find(columns: &[Column], name: &str) -> Result<usize, EncodeError> {
    columns.iter().position(|column| column.name == name).ok_or_else(|| {
        let names: Vec<_> = columns.iter().map(|column| column.name.clone()).collect();
        EncodeError::Type(no_such("column", name, &names))
    })
}

impl EncodeError {
    fn absent(column: &Column) -> Self {
        Self::Type(format!(
            "column {} needs a value, but no field has its name",
            Excerpt(&column.name)
        ))
    }

    fn in_table(self, table: &str) -> BoxError {
        permanent(format!("table {}: {self}", Excerpt(table)))
    }
}

/// Writes the cells of a record.
struct Cells<'a> {
    rows: &'a mut Rows,
    is_sample: bool,
    is_key_only: bool,
}

impl TakeField for Cells<'_> {
    #[inline]
    fn field(&mut self, name: &str, value: &(impl Serialize + ?Sized)) -> Result<(), EncodeError> {
        if self.is_key_only && !self.rows.key.iter().flatten().any(|column| column == name) {
            return Ok(());
        }
        let place = self.rows.place_of(name)?;
        let Rows { columns, text, cells, .. } = &mut *self.rows;
        let (column, start) = (&columns[place], text.len());
        match cell::write(value, column, text) {
            Ok(()) => {}
            Err(EncodeError::Value(_)) if self.is_sample => {}
            Err(why) => {
                let (name, type_name) = (Excerpt(name), &column.type_name);
                return Err(EncodeError::Type(format!("column {name} is {type_name}, but {why}")));
            }
        }
        cells[place] = Some(start..text.len());
        Ok(())
    }
}
