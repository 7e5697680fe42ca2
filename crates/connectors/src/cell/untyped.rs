//! Cells for a type that calls `deserialize_any`, such as a field under `#[serde(flatten)]`.
//!
//! Such a cell is offered as what it looks like: `12` as a number, `"12"` as text. Under `flatten`,
//! serde buffers all cells before the fields see them. So a wrong guess fails only at the end of
//! the row, with an error that names the value but not the column.
//!
//! To find the column, each suspect in turn offers a *marked* value: a different one of the same
//! type. When the error shows that value, the column is found. It is offered the other way from
//! then on.

use std::collections::HashMap;

use serde::de::Unexpected;

use super::{Column, RowError};

/// What a cell was offered as.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum OfferedAs {
    Nothing,
    Bool(bool),
    Integer(i64),
    Float(f64),
    Text,
    MarkedText,
}

pub(super) const MARKED_TEXT: &str = "\0?";

impl OfferedAs {
    pub(super) fn of(refused: Unexpected<'_>) -> Option<Self> {
        match refused {
            Unexpected::Unit => Some(Self::Nothing),
            Unexpected::Bool(truth) => Some(Self::Bool(truth)),
            Unexpected::Signed(number) => Some(Self::Integer(number)),
            Unexpected::Float(number) => Some(Self::Float(number)),
            Unexpected::Str(MARKED_TEXT) => Some(Self::MarkedText),
            Unexpected::Str(_) => Some(Self::Text),
            _ => None,
        }
    }

    /// Another value of the same type.
    pub(super) fn marked(self) -> Self {
        match self {
            Self::Nothing => Self::Nothing,
            Self::Bool(truth) => Self::Bool(!truth),
            Self::Integer(number) => Self::Integer(!number),
            Self::Float(number) => Self::Float(if number == 0.5 { 1.5 } else { 0.5 }),
            Self::Text | Self::MarkedText => Self::MarkedText,
        }
    }
}

/// Whether a cell would be taken for something other than text, if it had no quotes.
pub(crate) fn looks_typed(text: &str) -> bool {
    looks_numeric(text) || text.parse::<bool>().is_ok()
}

/// `007` and `+49 30` are identifiers.
#[inline]
pub(super) fn looks_numeric(text: &str) -> bool {
    let text = text.strip_prefix('-').unwrap_or(text).as_bytes();
    matches!(text, [b'0'] | [b'0', b'.' | b',', ..] | [b'1'..=b'9', ..])
        && text.iter().all(|byte| matches!(byte, b'0'..=b'9' | b'.' | b','))
}

/// Changes how `columns` offer their cells until `read` finds none of the wrong type.
#[cold]
pub(super) fn adjust<T>(
    columns: &[Column],
    read: &dyn Fn() -> Result<T, RowError>,
) -> Result<T, RowError> {
    // The columns changed so far, each with its earlier setting and the error that this gave.
    let mut changed: HashMap<usize, (Option<bool>, RowError)> = HashMap::new();
    loop {
        let (refused, error) = match read() {
            Err(error @ RowError::WrongType { refused, .. }) => (refused, error),
            result => return result,
        };
        let is_at_fault = |column: &Column| {
            column.is_marked.set(true);
            let result = read();
            column.is_marked.set(false);
            matches!(result, Err(RowError::WrongType { refused: it, .. }) if it == refused.marked())
        };
        let mut suspects =
            (0..columns.len()).filter(|&at| columns[at].offer.get() == Some(refused));
        let Some(at) = suspects.find(|&at| is_at_fault(&columns[at])) else { return Err(error) };
        let column = &columns[at];
        if let Some((before, error)) = changed.remove(&at) {
            column.as_text.set(before);
            return Err(column.blame(&error));
        }
        changed.insert(at, (column.as_text.replace(Some(refused != OfferedAs::Text)), error));
    }
}
