//! Rows to records.

use std::marker::PhantomData;

use chainring_chain::Data;

use super::CsvOptions;
use super::encoder::NO_HEADER;
use super::header::{Header, Top};
use super::layout::{FIRST_FOLDER, Layout};
use super::row::{self, RowSyntaxError, Span};
use crate::cell::{Cell, RowError, Shape};
use crate::encoding::NOT_UTF8;
use crate::hive::{FolderFields, FolderRoots};
use crate::message::{Excerpt, no_such};
use crate::read::{Decoder, Fault, KnownFile, Outcome, Rest, Step};

/// Reads the header, and then makes a `T` of each row.
#[derive(Clone)]
pub struct CsvDecoder<T> {
    options: CsvOptions,
    /// Known once the header is passed.
    layout: Option<Layout>,
    cells: Vec<Span>,
    roots: FolderRoots,
    folders: FolderFields,
    record: PhantomData<fn() -> T>,
}

impl<T: Data> CsvDecoder<T> {
    pub(super) fn new(options: CsvOptions, roots: FolderRoots) -> Self {
        let folders = FolderFields::default();
        Self { options, layout: None, cells: Vec::new(), roots, folders, record: PhantomData }
    }

    fn pass_header(&mut self, text: &[u8], rest: Rest) -> Result<Option<Step<T>>, String> {
        let shape = Shape::of::<T>();
        let Some(header) = self.find_header(text, rest, shape).transpose()? else {
            return Ok(None);
        };
        let step = Step { bytes: header.bytes, lines: header.lines, outcome: Outcome::Nothing };
        self.layout = Some(Layout::new(header, shape, &self.options, self.folders.clone())?);
        Ok(Some(step))
    }

    fn find_header(&self, text: &[u8], rest: Rest, shape: Shape) -> Option<Result<Header, String>> {
        let top = Top::new(text, rest, &self.options)?;
        match (&self.options.selected, shape) {
            _ if self.options.headerless => top.first_row(),
            (Some(names), _) => top.header(&names.iter().map(String::as_str).collect::<Vec<_>>()),
            (None, Shape::Struct(fields)) => top.header(fields),
            (None, _) => top.header(&[]),
        }
    }
}

impl<T: Data> Decoder for CsvDecoder<T> {
    type Record = T;

    // A line end may be inside quotes, which only reading from the top can tell.
    const CAN_CUT: bool = false;

    #[inline]
    fn decode(&mut self, text: &[u8], rest: Rest) -> Result<Option<Step<T>>, String> {
        let Some(layout) = &self.layout else { return self.pass_header(text, rest) };
        let Some(found) = row::split(text, rest, layout.dialect, &mut self.cells) else {
            return Ok(None);
        };
        let row = &text[..found.bytes];
        let may_be_stray = found.lines > 1 && self.options.quoting.is_none();
        let outcome = match found.flaw {
            Some(flaw) => Outcome::Bad(flaw.to_string()),
            None if may_be_stray && layout.swallows_rows(row, &self.cells) => {
                let outcome = Outcome::Bad(RowSyntaxError::Stray.to_string());
                return Ok(row::line_length(text, rest).map(|bytes| Step {
                    bytes,
                    lines: 1,
                    outcome,
                }));
            }
            None => read(layout, row, &self.cells)?,
        };
        Ok(Some(Step { bytes: found.bytes, lines: found.lines, outcome }))
    }

    fn begin_file(&mut self, file: &KnownFile) -> Result<(), Fault> {
        self.options.headerless |= file.name().contains(NO_HEADER);
        let folders = self.roots.fields_of(&file.path);
        self.folders = match &self.options.selected {
            Some(selected) => folders.named(selected),
            None => folders.taken_by::<T>(),
        };
        Ok(())
    }

    fn line_length(text: &[u8], rest: Rest) -> Option<usize> {
        row::line_length(text, rest)
    }

    #[inline]
    fn wants_header(&self) -> bool {
        self.layout.is_none()
    }
}

#[inline]
fn read<T: Data>(layout: &Layout, row: &[u8], cells: &[Span]) -> Result<Outcome<T>, String> {
    if layout.is_blank(row, cells) || layout.is_header_again(row, cells) {
        return Ok(Outcome::Nothing);
    }
    if let Some(reason) = layout.misfit(cells) {
        return Ok(Outcome::Bad(reason));
    }
    let mended;
    let row = match str::from_utf8(row) {
        Ok(row) => row,
        Err(_) => match without_unused_flaws(layout, row, cells) {
            Ok(text) => {
                mended = text;
                &mended
            }
            Err(reason) => return Ok(Outcome::Bad(reason)),
        },
    };
    let has_no_values = row::spells_no_values(cells);
    // A call for each cell would hand it over through memory, which shows in the benchmark.
    let record = layout.columns.read(
        #[inline(always)]
        |index: usize| {
            let span = match cells.get(index) {
                Some(span) => *span,
                None if index >= FIRST_FOLDER => return layout.folders.cell(index - FIRST_FOLDER),
                None => Span::default(),
            };
            Cell { text: span.text(row), syntax: layout.syntax(span.quoted && !has_no_values) }
        },
    );
    match record {
        Ok(record) => Ok(Outcome::Record(record)),
        Err(RowError::MissingField(name)) => Err(no_such("column", name, &layout.names)),
        Err(error) => Ok(Outcome::Bad(error.to_string())),
    }
}

/// The row with `?` for each byte that is not UTF-8, if those are all in columns that nobody reads.
#[cold]
fn without_unused_flaws(layout: &Layout, row: &[u8], cells: &[Span]) -> Result<String, String> {
    let is_flawed = |cell: &Span| str::from_utf8(&row[cell.start..cell.end]).is_err();
    if let Some(&index) = layout.used.iter().find(|&&at| cells.get(at).is_some_and(is_flawed)) {
        return Err(format!("field {}: {NOT_UTF8}", Excerpt(&layout.names[index])));
    }
    let mut text = String::with_capacity(row.len());
    for chunk in row.utf8_chunks() {
        text.push_str(chunk.valid());
        text.extend(chunk.invalid().iter().map(|_| '?'));
    }
    Ok(text)
}
