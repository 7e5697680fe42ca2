//! Lines to records.

use std::marker::PhantomData;

use chainring_chain::Data;
use serde::de::IgnoredAny;
use serde_json::error::Category;

use super::folders::parse_in_folders;
use super::select::Selection;
use super::{fast, non_finite, not_utf8};
use crate::encoding::NOT_UTF8;
use crate::hive::{FolderFields, FolderRoots};
use crate::lines::decode_line;
use crate::message::Excerpt;
use crate::read::{Decoder, Fault, KnownFile, Outcome, Rest, Step};

#[derive(Clone)]
pub struct JsonDecoder<T> {
    selection: Option<Selection>,
    roots: FolderRoots,
    /// Those that `T` takes.
    folders: FolderFields,
    record: PhantomData<fn() -> T>,
}

impl<T> JsonDecoder<T> {
    pub(crate) fn new(selected: Option<&[String]>, roots: FolderRoots) -> Self {
        let folders = FolderFields::default();
        Self { selection: selected.map(Selection::new), roots, folders, record: PhantomData }
    }
}

impl<T: Data> JsonDecoder<T> {
    #[inline]
    fn parse(&self, line: &str) -> Result<T, String> {
        if self.folders.is_empty() { parse(line) } else { parse_in_folders(line, &self.folders) }
    }

    #[cold]
    fn read_despite_flaws(&mut self, line: &[u8]) -> Outcome<T> {
        let line = not_utf8::respelt(line);
        let record = match &mut self.selection {
            Some(selection) => selection.read_without(&line, Some(not_utf8::UNREADABLE)),
            None => self.parse(&line),
        };
        record.map_or_else(|_| Outcome::Bad(NOT_UTF8.to_owned()), Outcome::Record)
    }

    /// Reads a whole text, which may have many lines. A blank one is no record.
    #[cfg(feature = "kafka")]
    pub(crate) fn document(&mut self, bytes: &[u8]) -> Result<Option<T>, String> {
        let text = str::from_utf8(bytes).map_err(|error| format!("not valid JSON: {error}"))?;
        let text = text.trim_start_matches('\u{feff}').trim_ascii_start();
        match &mut self.selection {
            _ if text.is_empty() => Ok(None),
            Some(selection) => selection.read(text).map(Some),
            None => parse(text).map(Some),
        }
    }
}

impl<T: Data> Decoder for JsonDecoder<T> {
    type Record = T;

    const CAN_CUT: bool = true;

    #[inline]
    fn decode(&mut self, text: &[u8], rest: Rest) -> Result<Option<Step<T>>, String> {
        Ok(decode_line(text, rest, |line| {
            let Ok(line) = str::from_utf8(line) else { return self.read_despite_flaws(line) };
            let record = match &mut self.selection {
                _ if line.trim_ascii_start().is_empty() => return Outcome::Nothing,
                Some(selection) => selection.read(line),
                None => self.parse(line),
            };
            record.map_or_else(Outcome::Bad, Outcome::Record)
        }))
    }

    fn begin_file(&mut self, file: &KnownFile) -> Result<(), Fault> {
        let folders = self.roots.fields_of(&file.path);
        match &mut self.selection {
            Some(selection) => selection.enter(folders),
            None => self.folders = folders.taken_by::<T>(),
        }
        Ok(())
    }

    /// A number could go on, but nothing else that is valid.
    fn is_whole(line: &[u8]) -> bool {
        !line.last().is_some_and(u8::is_ascii_digit)
            && serde_json::from_slice::<IgnoredAny>(line).is_ok()
    }

    fn has_seen_all_fields(&self) -> bool {
        self.selection.as_ref().is_none_or(Selection::has_seen_all)
    }

    fn unseen_field(&self) -> Option<String> {
        self.selection.as_ref()?.unseen()
    }
}

#[inline(always)]
pub(super) fn parse<T: Data, E: From<String>>(line: &str) -> Result<T, E> {
    fast::read_or_else(line, |line| Ok(parse_in_full(line)?))
}

/// A `NaN` in a field that `T` does not have is no reason to lose the record.
#[cold]
fn parse_in_full<T: Data>(line: &str) -> Result<T, String> {
    serde_json::from_str(line).or_else(|error| {
        let Some(line) = non_finite::respelt(line, non_finite::as_unreadable) else {
            return Err(explain::<T>(line, &error));
        };
        serde_json::from_str(&line).map_err(|error| explain::<T>(&line, &error))
    })
}

/// Reads a bad line again to learn which field is at fault, so that good lines pay nothing for it.
pub(super) fn explain<T: Data>(line: &str, error: &serde_json::Error) -> String {
    let message = error.to_string();
    let message = message.rsplit_once(" at line ").map_or(&*message, |(message, _)| message);
    let message = match error.classify() {
        Category::Data => message.to_owned(),
        _ if non_finite::is_at(line, error.column()) => {
            "not valid JSON, which has no NaN or Infinity; write `null`".to_owned()
        }
        _ => format!("not valid JSON: {message} at column {}", error.column()),
    };
    let again = serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_str(line));
    match again.map(|_: T| ()).map_err(|error| error.path().to_string()) {
        Err(path) if !matches!(&*path, "." | "?") => format!("field {}: {message}", Excerpt(&path)),
        _ => message + layout_hint(line),
    }
}

/// Names the ways in which a whole file is commonly not JSON Lines.
pub(super) fn layout_hint(line: &str) -> &'static str {
    let is_json = |text| serde_json::from_str::<IgnoredAny>(text).is_ok();
    let line = line.trim();
    if line == "[" || line.strip_prefix('[').is_some_and(|rest| rest.trim_start().starts_with('{'))
    {
        "; this looks like one JSON array, but JSON Lines has a record a line (`jq -c '.[]'` converts)"
    } else if line == "{" {
        "; this looks like indented JSON, but JSON Lines has a record a line (`jq -c .` converts)"
    } else if line.split_once('\r').is_some_and(|(first, _)| is_json(first)) {
        "; its lines end in CR alone, but JSON Lines needs LF or CRLF"
    } else if line.strip_suffix(',').is_some_and(is_json) {
        "; JSON Lines has no comma between records"
    } else if has_second_record(line) {
        "; its records have no line ends between them, but JSON Lines has a record a line \
         (`jq -c .` converts)"
    } else if line.starts_with("{\0") || line.starts_with("\0{") {
        "; this looks like UTF-16 without a byte order mark, so set the reader's `encoding`"
    } else if line.starts_with(['#', '/', '`']) {
        "; JSON Lines has no comments or other text between records"
    } else {
        ""
    }
}

fn has_second_record(line: &str) -> bool {
    let mut values = serde_json::Deserializer::from_str(line).into_iter::<IgnoredAny>();
    matches!(values.next(), Some(Ok(_)))
        && line[values.byte_offset()..].trim_start().starts_with('{')
}
