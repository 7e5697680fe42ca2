//! One JSON value a line.

mod decoder;
mod encoder;
mod fast;
mod folders;
mod non_finite;
mod not_utf8;
mod select;

use chainring_chain::{Data, Fallible, Subtask};
use chainring_operators::sink::Sink;
use serde::Serialize;

use crate::encoding::{Recoder, encoding_option};
use crate::endpoint::{
    Endpoint, cut_options, field_options, file_options, select_option, text_options, text_source,
    time_options,
};
use crate::read::FileSourceShared;
use crate::write::{ByFields, FileWriter, RowFormat};
pub(crate) use decoder::JsonDecoder;
pub(crate) use encoder::JsonEncoder;
#[cfg(feature = "kafka")]
pub(crate) use encoder::to_json;
#[cfg(feature = "postgres")]
pub(crate) use encoder::to_value;
pub use fast::Scanner;

/// Reads one record from JSON text, as [`JsonLines`] reads a line.
///
/// It takes what `serde_json::from_str` takes, and is quicker. Its error names the field at fault.
#[inline(always)]
pub fn from_json<T: Data>(text: &str) -> Fallible<T> {
    decoder::parse(text)
}

/// JSON Lines files: a source when a job reads them, a sink when it writes them.
///
/// Reading passes over blank lines, and rejects a line that is no `T` with its file, line and
/// field. Several files are read in parallel, and so is one big one.
///
/// Writing fails for a value that JSON cannot hold: NaN, an infinity or `Some(None)`.
#[must_use = "a source or sink does nothing until a job uses it"]
pub struct JsonLines<T> {
    endpoint: Endpoint<FileSourceShared<Recoder<JsonDecoder<T>>>>,
    format: JsonOptions,
}

#[derive(Debug, Default)]
struct JsonOptions {
    encoding: Option<String>,
    selected: Option<Vec<String>>,
}

file_options!(JsonLines<T>);
text_options!(JsonLines<T>);
text_source!(JsonLines<T>, "json", Recoder<JsonDecoder<T>>, T);
encoding_option!(JsonLines<T>);
field_options!(JsonLines<T>);
select_option!(JsonLines<T>);
time_options!(JsonLines<T>);
cut_options!(JsonLines<T>);

impl<T: Data> JsonLines<T> {
    fn decoder(&self) -> Fallible<Recoder<JsonDecoder<T>>> {
        let JsonOptions { encoding, selected } = &self.format;
        let decoder = JsonDecoder::new(selected.as_deref(), self.endpoint.folder_roots());
        Recoder::new(decoder, encoding.as_deref())
    }
}

impl<T: Serialize + 'static> Sink<T> for JsonLines<T> {
    type Writer = FileWriter<RowFormat<ByFields<JsonEncoder>>>;

    fn writer(&self, subtask: &Subtask) -> Fallible<Self::Writer> {
        let encoder = ByFields::new(JsonEncoder, &self.endpoint.write_options().fields);
        self.endpoint.writer::<T, _>(self.endpoint.text(encoder)?, subtask)
    }

    fn name(&self) -> &'static str {
        "write-json"
    }
}
