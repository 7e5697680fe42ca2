//! Finds the rows in a file of text.

use std::sync::Arc;

use chainring_connectors::text_files::{
    self, CsvDecoder, Decoder, KnownFile, Outcome, Rest, Step, decode_line, folder_texts,
};

use crate::connectors::formats::{Csv, CsvReader, Decoded, Metadata, ReadRows, Splitter, scalar};
use crate::data::{Fault, Field, RowKind, Type, Value, pack};
use crate::error::shortened;
use crate::functions::Context;

type Decoding = Result<Option<Step<Decoded>>, String>;

/// The columns that all rows of a file share: those of its folders, and then its metadata.
#[derive(Clone)]
pub(super) struct FileColumns {
    folders: Arc<[Field]>,
    metadata: Arc<[Metadata]>,
    context: Context,
    /// Their values, or why the file has none.
    packed: Result<Vec<u8>, String>,
}

impl FileColumns {
    pub fn new(folders: Vec<Field>, metadata: Vec<Metadata>, context: &Context) -> Self {
        Self {
            folders: folders.into(),
            metadata: metadata.into(),
            context: context.clone(),
            packed: Ok(Vec::new()),
        }
    }

    fn enter(&mut self, file: &KnownFile) {
        let (texts, mut packed) = (folder_texts(&file.path), Vec::new());
        let mut folder = |Field { name, ty }: &Field| {
            let (_, text) = texts
                .iter()
                .find(|it| it.0 == *name)
                .ok_or_else(|| format!("it is in no folder `{name}=…`"))?;
            let value =
                text.as_deref().map_or(Ok(Value::Null), |text| scalar(text, ty, &self.context));
            value
                .map(|value| pack(&value, &mut packed))
                .map_err(|fault| format!("its folder `{name}` is refused, as {fault}"))
        };
        let [path, name] = [
            file.path.to_string_lossy(),
            file.path.file_name().unwrap_or_default().to_string_lossy(),
        ]
        .map(Value::from);
        let offered = [path, name, (file.length as i64).into()];
        let filled = self.folders.iter().try_for_each(&mut folder);
        let filled = filled.and_then(|()| {
            self.metadata
                .iter()
                .try_for_each(|column| column.pack(&offered[column.which], &mut packed))
        });
        self.packed = filled.map(|()| packed);
    }

    /// The outcome for the rows that `read` gives to its argument.
    fn outcome(
        &self,
        read: impl FnOnce(&mut dyn FnMut(RowKind, &[u8])) -> Result<(), String>,
    ) -> Outcome<Decoded> {
        let mut rows = Decoded::default();
        let read = self.packed.as_ref().map_err(String::clone).and_then(|shared| {
            read(&mut |kind, row| {
                rows.0.push((
                    kind,
                    if shared.is_empty() { row.into() } else { [row, shared].concat()[..].into() },
                ))
            })
        });
        match read {
            Ok(()) if rows.0.is_empty() => Outcome::Nothing,
            Ok(()) => Outcome::Record(rows),
            Err(why) => Outcome::Bad(why),
        }
    }
}

/// For a format with a record on each line.
#[derive(Clone)]
pub(super) struct Lines {
    pub read_rows: ReadRows,
    pub file: FileColumns,
}

impl Decoder for Lines {
    type Record = Decoded;
    const CAN_CUT: bool = true;

    fn decode(&mut self, text: &[u8], rest: Rest) -> Decoding {
        Ok(decode_line(text, rest, |line| self.file.outcome(|each| (self.read_rows)(line, each))))
    }

    fn begin_file(&mut self, file: &KnownFile) -> Result<(), text_files::Fault> {
        self.file.enter(file);
        Ok(())
    }
}

/// For Flink's CSV. A first row that names the columns is passed over.
pub(super) struct ByPosition {
    dialect: Csv,
    reader: Arc<CsvReader>,
    splitter: Splitter,
    file: FileColumns,
    is_at_top: bool,
}

impl ByPosition {
    pub fn new(dialect: Csv, reader: CsvReader, file: FileColumns) -> Self {
        Self { splitter: dialect.splitter(), dialect, reader: reader.into(), file, is_at_top: true }
    }
}

impl Clone for ByPosition {
    fn clone(&self) -> Self {
        let Self { dialect, reader, file, is_at_top, .. } = self;
        Self {
            splitter: dialect.splitter(),
            dialect: dialect.clone(),
            reader: reader.clone(),
            file: file.clone(),
            is_at_top: *is_at_top,
        }
    }
}

impl Decoder for ByPosition {
    type Record = Decoded;
    const CAN_CUT: bool = false;

    fn decode(&mut self, text: &[u8], rest: Rest) -> Decoding {
        let Some(mut bytes) = self.splitter.split(text, rest == Rest::Ended) else {
            return Ok(None);
        };
        bytes += usize::from(text[..bytes].ends_with(b"\r") && text.get(bytes) == Some(&b'\n'));
        let lines = memchr::memchr_iter(b'\n', &text[..bytes]).count() as u64;
        let outcome = if std::mem::take(&mut self.is_at_top) {
            if !self.reader.is_header(&self.splitter)? {
                if let Err(why) = self.reader.pack_row(&self.splitter, &mut Vec::new())
                    && self.splitter.cells().len() > 0
                {
                    return Err(format!(
                        "{why}; if line 1 is a header, name the columns as it does"
                    ));
                }
                return Ok(Some(Step { bytes: 0, lines: 0, outcome: Outcome::Nothing }));
            }
            Outcome::Nothing
        } else if self.splitter.cells().len() == 0 {
            Outcome::Nothing
        } else {
            let mut row = Vec::with_capacity(bytes + 16);
            self.file.outcome(|each| {
                self.reader.pack_row(&self.splitter, &mut row).map(|()| each(RowKind::Insert, &row))
            })
        };
        Ok(Some(Step { bytes, lines, outcome }))
    }

    fn wants_header(&self) -> bool {
        self.is_at_top
    }

    fn begin_file(&mut self, file: &KnownFile) -> Result<(), text_files::Fault> {
        self.file.enter(file);
        Ok(())
    }
}

/// For CSV with a header, as people save it.
#[derive(Clone)]
pub(super) struct ByName {
    pub cells: CsvDecoder<Vec<Option<String>>>,
    pub fields: Arc<[Field]>,
    pub ignores_errors: bool,
    /// Whether the types were guessed.
    pub is_inferred: bool,
    /// It reads arrays and rows.
    pub nested: Arc<CsvReader>,
    pub file: FileColumns,
}

/// A cell of such a file. A number may have a decimal comma, unless that could be one of thousands.
pub fn lenient<'a>(text: &'a str, ty: &Type, context: &Context) -> Result<Value<'a>, Fault> {
    match text.split_once(',') {
        _ if !ty.is_text() && ["", "NA", "N/A", "null", "NULL", "-"].contains(&text) => {
            Ok(Value::Null)
        }
        _ if ty.is_integer() && text.contains('.') => {
            Err(Fault::new(format_args!("it is not a valid {ty}")))
        }
        Some((whole, fraction))
            if ty.is_numeric()
                && !ty.is_integer()
                && (fraction.len() != 3 || whole.trim_start_matches('-') == "0") =>
        {
            scalar(&format!("{whole}.{fraction}"), ty, context).map(Value::into_owned)
        }
        _ => scalar(text, ty, context),
    }
}

impl ByName {
    fn value<'a>(&self, text: &'a str, ty: &Type) -> Result<Value<'a>, Fault> {
        if self.is_inferred {
            crate::connectors::infer::check_kept(text, ty)?;
        }
        if ty.is_nested() {
            self.nested.value(text, ty)
        } else {
            lenient(text, ty, &self.file.context)
        }
    }

    fn pack_row(&self, cells: &[Option<String>], row: &mut Vec<u8>) -> Result<(), String> {
        for (Field { name, ty }, text) in self.fields.iter().zip(cells) {
            match text.as_deref().map_or(Ok(Value::Null), |text| self.value(text, ty)) {
                Ok(value) => pack(&value, row),
                Err(_) if self.ignores_errors => pack(&Value::Null, row),
                Err(fault) => {
                    let text = shortened(text.as_deref().unwrap_or_default(), 40);
                    return Err(format!(
                        "column `{name}`: '{text}' is refused, as {fault}; give the column another type with CREATE TABLE"
                    ));
                }
            }
        }
        Ok(())
    }
}

impl Decoder for ByName {
    type Record = Decoded;
    const CAN_CUT: bool = false;

    fn decode(&mut self, text: &[u8], rest: Rest) -> Decoding {
        let Some(Step { bytes, lines, outcome }) = self.cells.decode(text, rest)? else {
            return Ok(None);
        };
        let outcome = match outcome {
            Outcome::Record(cells) => {
                let mut row = Vec::with_capacity(bytes + 16);
                self.file.outcome(|each| {
                    self.pack_row(&cells, &mut row).map(|()| each(RowKind::Insert, &row))
                })
            }
            Outcome::Nothing => Outcome::Nothing,
            Outcome::Bad(why) => Outcome::Bad(why),
        };
        Ok(Some(Step { bytes, lines, outcome }))
    }

    fn line_length(text: &[u8], rest: Rest) -> Option<usize> {
        CsvDecoder::<Vec<Option<String>>>::line_length(text, rest)
    }

    fn wants_header(&self) -> bool {
        self.cells.wants_header()
    }

    fn begin_file(&mut self, file: &KnownFile) -> Result<(), text_files::Fault> {
        self.file.enter(file);
        self.cells.begin_file(file)
    }
}
