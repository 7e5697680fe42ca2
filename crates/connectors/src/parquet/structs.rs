//! From batches to a user's type.

use std::marker::PhantomData;
use std::ops::Range;

use arrow_array::RecordBatch;
use arrow_schema::Schema;
use chainring_chain::Data;

use super::cells::{Cell, Cells};
use super::scan::Convert;
use crate::cell::Shape;
use crate::hive::FolderFields;
use crate::message::{Excerpt, no_such, simplify};
use crate::read::blocks::Emitter;
use crate::value::{Row, Value, ValueError};

pub struct Structs<T> {
    /// What the type calls each column that is read.
    names: Vec<String>,
    columns: Vec<Cells>,
    folders: FolderFields,
    record: PhantomData<fn() -> T>,
}

/// For each column, the field that it goes to: the one of its name, or else the one that differs in
/// case and punctuation only.
pub(super) fn match_names<'a>(
    columns: &[String],
    fields: &[&'a str],
) -> Result<Vec<Option<&'a str>>, String> {
    let exact = |column: &String| fields.iter().copied().find(|field| field == column);
    let (mut matched, simple) = (
        Vec::from_iter(columns.iter().map(exact)),
        Vec::from_iter(columns.iter().map(|it| simplify(it))),
    );
    for &field in fields.iter().filter(|field| !columns.iter().any(|column| column == *field)) {
        let wanted = simplify(field);
        match Vec::from_iter(
            (0..columns.len()).filter(|at| matched[*at].is_none() && simple[*at] == wanted),
        )[..]
        {
            [] => {}
            [at] => matched[at] = Some(field),
            [first, second, ..] => {
                let [first, second, field] =
                    [&*columns[first], &columns[second], field].map(Excerpt);
                return Err(format!("the columns {first} and {second} could both be {field}"));
            }
        }
    }
    Ok(matched)
}

impl<T: Data> Structs<T> {
    #[inline]
    pub(super) fn record(&self, row: usize) -> Result<T, ValueError> {
        match self.folders.is_empty() {
            true => T::deserialize(Row::of(self.fields(row))),
            false => self.folders.record(self.fields(row), |_| false),
        }
    }

    #[inline]
    fn fields(&self, row: usize) -> impl Iterator<Item = (&str, Cell<'_>)> + Clone {
        self.names.iter().zip(&self.columns).map(move |(name, cells)| (&**name, Cell(cells, row)))
    }
}

impl<T: Data> Convert for Structs<T> {
    type Record = T;
    type Options = ();

    fn new((): &(), file: &Schema, folders: FolderFields) -> Result<(Self, Vec<usize>), String> {
        let (shape, all) =
            (Shape::of::<T>(), Vec::from_iter(file.fields().iter().map(|it| it.name().clone())));
        let names = match shape {
            Shape::Struct(fields) => match_names(&all, fields)?,
            Shape::Map | Shape::Positional => all.iter().map(|name| Some(&**name)).collect(),
        };
        let folders = folders.taken_by::<T>().without(|name| names.contains(&Some(name)));
        let wanted =
            names.iter().enumerate().filter_map(|(at, name)| Some((at, (*name)?.to_owned())));
        let (roots, names): (Vec<_>, Vec<_>) = wanted.unzip();
        if let (Shape::Struct([first, ..]), true) = (shape, roots.is_empty() && folders.is_empty())
        {
            return Err(no_such("column", first, &all));
        }
        Ok((Self { names, columns: Vec::new(), folders, record: PhantomData }, roots))
    }

    fn load(&mut self, batch: RecordBatch) -> Result<(), String> {
        let cells = |(name, array)| {
            Cells::of(array).map_err(|why| format!("column {}: {why}", Excerpt(name)))
        };
        self.columns = self
            .names
            .iter()
            .map(String::as_str)
            .zip(batch.columns())
            .map(cells)
            .collect::<Result<_, _>>()?;
        Ok(())
    }

    fn give(&mut self, rows: Range<usize>, above: u64, to: &mut Emitter<T>) -> usize {
        let count = rows.len().min(to.room());
        for row in rows.take(count) {
            match self.record(row) {
                Ok(record) => to.emit(record),
                Err(error) => {
                    let text = Value::Record(
                        self.fields(row).map(|(name, it)| (name, it.value())).collect(),
                    )
                    .render();
                    to.reject(&format!(", row {}", above + row as u64 + 1), error, text);
                }
            }
        }
        count
    }
}
