//! A part of an input and how far it has been read, as a checkpoint stores it.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::known::KnownFile;
use crate::message::printable;
use crate::notation::Notation;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FileSplit {
    /// The input as the user named it.
    pub(super) name: String,
    pub(super) place: Place,
    /// The split has the records that begin at or after this byte.
    pub(super) start: u64,
    /// And before this one, if there is a bound.
    pub(super) end: Option<u64>,
    pub(super) position: Position,
    pub(super) notation: Notation,
    /// If set, no byte is read beyond the length that the last discovery round saw.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) tail: Option<Tail>,
    /// Whether the split only exists to report that its file has replaced one that was read.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(super) is_replacement: bool,
}

impl FileSplit {
    pub(super) fn new(name: &Path, place: Place, start: u64, end: Option<u64>) -> Self {
        Self {
            name: printable(name.display()),
            place,
            start,
            end,
            position: Position::before(start),
            notation: Notation::default(),
            tail: None,
            is_replacement: false,
        }
    }

    /// Cuts a file into splits of about `size` bytes, if that is given and the file allows it.
    pub(super) fn cut(name: &Path, file: &KnownFile, size: Option<u64>) -> Vec<Self> {
        let size = size.filter(|_| file.seekable).unwrap_or(u64::MAX);
        let count = file.length.div_ceil(size).max(1);
        let piece = |index| {
            let end = (index + 1 < count).then(|| (index + 1) * size);
            Self::new(name, Place::File(file.clone()), index * size, end)
        };
        (0..count).map(piece).collect()
    }

    /// What metrics call it.
    pub(super) fn describe(&self) -> String {
        let Self { name, start, .. } = self;
        if *start == 0 { name.clone() } else { format!("{name}@{start}") }
    }

    pub(super) fn file(&self) -> Option<&KnownFile> {
        match &self.place {
            Place::File(file) => Some(file),
            Place::Pipe(_) => None,
        }
    }

    /// Whether there is text beyond the position that is for another split.
    pub(super) fn ends_before_its_file(&self) -> bool {
        self.end.zip(self.file()).is_some_and(|(end, file)| end < file.length)
    }

    pub(super) fn is_past_end(&self) -> bool {
        self.end.is_some_and(|end| self.position.offset >= end)
    }

    /// Whether there is no need to open the file, which may well be gone by now.
    pub(super) fn has_nothing_to_read(&self) -> bool {
        let is_at_length =
            |file: &KnownFile| file.text_length().is_some_and(|end| self.position.offset >= end);
        self.is_past_end()
            || self.tail.is_some_and(|tail| {
                tail.progress != Progress::Reading
                    || tail.status.contents == Contents::Withheld
                    || self.file().is_some_and(is_at_length)
            })
    }

    /// How to treat the file's last line. `None` if the file can gain nothing more.
    pub(super) fn contents(&self) -> Option<Contents> {
        self.tail.filter(|tail| !tail.status.is_gone).map(|tail| tail.status.contents)
    }

    pub(super) fn set_progress(&mut self, progress: Progress) {
        if let Some(tail) = &mut self.tail {
            tail.progress = progress;
        }
    }

    /// Applies what discovery has found out about the file, and keeps the position.
    pub(super) fn revise(&mut self, revision: Self) {
        let tail = revision.tail.map(|told| {
            let mut tail =
                Tail { status: told.status, family: told.family, ..self.tail.unwrap_or(told) };
            if let (Some(old), Some(new)) = (self.file(), revision.file())
                && !old.has_same_bytes(new)
            {
                tail.progress = Progress::Reading;
                if let Some((before, now)) = old.text_length().zip(new.text_length()) {
                    let end = self.end.unwrap_or(u64::MAX).min(before);
                    tail.missed += end.saturating_sub(self.position.offset.max(now));
                }
            }
            if tail.progress == Progress::Lost && !tail.status.is_gone {
                tail.progress = Progress::Reading;
            }
            tail
        });
        self.tail = tail.or(self.tail);
        self.end = revision.end.or(self.end);
        (self.name, self.place) = (revision.name, revision.place);
    }
}

/// How a split deals with the end of its file.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Tail {
    pub status: Status,
    /// The same for all splits of one file, whatever becomes of its name and length.
    pub family: u64,
    pub progress: Progress,
    /// Unread bytes that a log had when it was truncated, and that its copy lacks.
    pub missed: u64,
    /// Whether the split only exists to report that its log was rotated to an unknown place.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_untraced: bool,
}

/// The state of a file, as the last discovery round judged it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Status {
    pub activity: Activity,
    pub contents: Contents,
    /// Whether it has been missing for so long that what is unread of it counts as lost.
    pub is_gone: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Activity {
    /// More is expected, so the split holds the watermark.
    Active,
    /// More may come, but nothing waits for it.
    Quiet,
    /// The split ends with what the file has now.
    #[default]
    Closed,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Contents {
    /// Nothing is to be read, since it may be a copy of another file.
    Withheld,
    /// A last line without a line end may be half a record.
    Unfinished,
    /// Such a line is a record if it can be read as one. A log that is written in blocks may rest
    /// in the middle of a record for hours.
    Paused,
    /// Such a line is a record, good or bad.
    #[default]
    Whole,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Progress {
    #[default]
    Reading,
    /// Nothing is left until the file changes.
    CaughtUp,
    /// The rest has been reported as lost. It is read after all if the file comes back.
    Lost,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Place {
    File(KnownFile),
    /// Read once, so it has no position worth storing. `None` is standard input.
    Pipe(Option<PathBuf>),
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Position {
    /// In the text as UTF-8, which for most files is the place in the file.
    pub offset: u64,
    /// Lines passed since the split's first position.
    pub lines: u64,
    /// Whether the rest of this line is to be passed over.
    pub mid_line: bool,
    /// Whether this line has been given as a record, so that only its line end may follow.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub given: bool,
}

impl Position {
    /// The position for a split that starts at `start`. It is one byte earlier and in mid-line,
    /// since only that byte shows whether a line begins at `start`.
    pub fn before(start: u64) -> Self {
        Self { offset: start.saturating_sub(1), mid_line: start > 0, ..Self::default() }
    }
}
