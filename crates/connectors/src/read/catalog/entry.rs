//! What the catalog remembers of one file, and the status that its splits get. Times are in
//! nanoseconds.

use std::path::{Path, PathBuf};

use chainring_operators::source::SplitId;
use serde::{Deserialize, Serialize};

use super::DiscoveryRound;
use super::names::{differ_in_numbers, ends_upload};
use super::stat::{FileStat, FoundBy, Identity};
use crate::read::known::KnownFile;
use crate::read::split::{Activity, Contents, Status};

pub(super) const SECOND: u64 = 1_000_000_000;

/// How long a writer that is in the middle of something is expected to pause at most.
pub(in crate::read) const SHORT_PAUSE: u64 = 10 * SECOND;

/// The same for one that is known to write slowly.
pub(in crate::read) const LONG_PAUSE: u64 = 60 * SECOND;

/// A compressed file is decoded from the top each time it grows. So after a growth, rounds ignore
/// it for this many nanoseconds per byte.
const UNPACKING_PAUSE: u64 = 100;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Entry {
    pub file: KnownFile,
    pub identity: Identity,
    pub modified: u64,
    /// The index of the input that it was found under.
    pub input: usize,
    pub reach: FoundBy,
    pub standing: Originality,
    pub writing: WriteStatus,
    /// The time of the last round that found it new, longer or renamed.
    pub changed: u64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub gone: Option<Disappearance>,
    /// In the order of the file. Only the last has no end.
    pub splits: Vec<usize>,
    /// The status last sent to its splits. `None` if the file has changed since.
    pub told: Option<Status>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub closed: Option<CloseReason>,
    /// Set if the file has grown after being closed, until it has a new split: the file as it was
    /// closed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub outgrown: Option<KnownFile>,
    /// Its former path, if it may have been renamed to make way for a new version of itself.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub renamed_from: Option<PathBuf>,
    /// The last path at which an input matched it, if none does now.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub last_listed: Option<PathBuf>,
    /// Whether offsets leave out its byte order mark, since it was compressed when first read.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub skips_mark: bool,
}

/// Whether a file has records of its own or is a copy. An `opening` is the hash of its first
/// record, and `found` is the time of the round that first saw it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Originality {
    /// It has no whole record yet, so it cannot be compared, and nothing can be read twice.
    Blank { found: u64 },
    /// It may be a copy that is still being made.
    Suspect { found: u64 },
    /// At this `length` it was found to be a copy. It takes over if the original goes.
    Copy { opening: u64, length: u64 },
    /// Its records are read.
    Original { opening: Option<u64> },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum WriteStatus {
    Unknown,
    /// It was moved into place after it was written, but may be a snapshot of a growing file.
    Placed,
    /// It was seen under the name of an upload, and has been given its own.
    Finished,
    /// It has been seen to grow, and has not been rotated away since.
    Log,
    /// It was a log, and has been rotated away.
    Retired,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct Disappearance {
    /// The time of the round that found it missing.
    pub at: u64,
    /// How many files had arrived until then.
    pub arrivals: u64,
    /// Whether its inode has stayed, with other contents.
    pub is_overwritten: bool,
    /// Whether it may have gained records that no round saw, and that loss is not yet reported.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub may_have_more: bool,
}

/// Why a file has no split that would take its growth.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum CloseReason {
    /// It stopped growing, and its last line was emitted as it was.
    Quiet,
    /// It was read without `follow`, up to the end of the line that its length fell in.
    Backfill,
    /// The same, but it then grew, and it is not known whether its split was still there.
    Unsure,
}

impl Entry {
    pub fn new(stat: &FileStat, file: KnownFile, now: u64) -> Self {
        Self {
            file,
            identity: stat.identity,
            modified: stat.modified,
            input: stat.input,
            reach: stat.reach,
            standing: Originality::Blank { found: now },
            writing: if stat.is_placed() { WriteStatus::Placed } else { WriteStatus::Unknown },
            changed: now,
            gone: None,
            splits: Vec::new(),
            told: None,
            closed: None,
            outgrown: None,
            renamed_from: None,
            last_listed: None,
            skips_mark: false,
        }
    }

    /// A new entry that marks this file as a copy, for when this entry moves on to another file.
    pub fn left_behind(&self, opening: u64, now: u64) -> Self {
        Self {
            standing: Originality::Copy { opening, length: self.file.length },
            changed: now,
            splits: Vec::new(),
            told: None,
            closed: None,
            outgrown: None,
            ..self.clone()
        }
    }

    /// The path that ties it to the inputs. Rotation may take a linked log far from them.
    pub fn home(&self) -> &Path {
        self.last_listed.as_ref().unwrap_or(&self.file.path)
    }

    /// Moves its recorded times back by `step`.
    pub fn rewind(&mut self, step: u64) {
        let found = match &mut self.standing {
            Originality::Blank { found } | Originality::Suspect { found } => Some(found),
            _ => None,
        };
        let gone = self.gone.as_mut().map(|gone| &mut gone.at);
        for time in [Some(&mut self.changed), found, gone].into_iter().flatten() {
            *time = time.saturating_sub(step);
        }
    }

    pub fn ids(&self) -> impl DoubleEndedIterator<Item = SplitId> {
        self.splits.iter().copied().map(SplitId)
    }

    pub fn is_original(&self) -> bool {
        matches!(self.standing, Originality::Original { .. })
    }

    pub fn opening(&self) -> Option<u64> {
        match self.standing {
            Originality::Original { opening } => opening,
            _ => None,
        }
    }

    /// When it was first seen, while it is not known whether it is a copy.
    pub fn found(&self) -> Option<u64> {
        match self.standing {
            Originality::Blank { found } | Originality::Suspect { found } => Some(found),
            _ => None,
        }
    }

    pub fn is_live_log(&self, now: u64) -> bool {
        self.writing == WriteStatus::Log && now - self.changed < LONG_PAUSE
    }

    /// For a file with the same identity: whether it is likely this file, and not a reuse of its
    /// inode.
    pub fn may_be(&self, stat: &FileStat) -> bool {
        self.identity.born.is_some()
            || self.gone.is_none() && self.file.path == stat.path
            || self.modified == stat.modified
            || self.file.length < stat.length
    }

    /// Whether it is unchanged, or its growth can wait for a later round.
    pub fn can_skip(&self, stat: &FileStat, round: &DiscoveryRound) -> bool {
        let pause = self.file.length.saturating_mul(UNPACKING_PAUSE).min(LONG_PAUSE / 2);
        let can_wait = (self.writing, self.file.seekable) == (WriteStatus::Log, false)
            && stat.length > self.file.length
            && round.now - self.changed < pause
            && !round.is_last;
        self.gone.is_none()
            && (&self.file.path, self.reach) == (&stat.path, stat.reach)
            && (can_wait || (self.file.length, self.modified) == (stat.length, stat.modified))
    }

    /// Moves this entry to `later`, which is the same file or one that has replaced it.
    pub fn continue_as(&mut self, later: Self, now: u64) {
        let is_replaced = later.identity != self.identity;
        let (is_renamed, is_same) =
            (later.file.path != self.file.path, later.file.has_same_bytes(&self.file));
        if is_replaced {
            self.renamed_from = None;
        }
        if is_renamed {
            let (from, to) = (self.file.name(), later.file.name());
            let is_upload = !is_replaced && ends_upload(from, to);
            let was_log = matches!(self.writing, WriteStatus::Log | WriteStatus::Retired);
            let is_set_aside =
                !(is_replaced || is_upload || was_log && differ_in_numbers(from, to));
            self.renamed_from = is_set_aside.then(|| self.file.path.clone());
            self.writing = if is_upload && (is_same || later.writing == WriteStatus::Placed) {
                WriteStatus::Finished
            } else if was_log && !is_upload {
                WriteStatus::Retired
            } else {
                WriteStatus::Unknown
            };
        } else if !is_same {
            // A file that was seen empty may have been written all at once, so that does not make
            // it a log.
            let is_first = self.file.length == 0 && self.writing != WriteStatus::Log;
            self.writing = if is_first { later.writing } else { WriteStatus::Log };
        }
        if is_renamed || !is_same {
            (self.changed, self.told) = (now, None);
        }
        if !is_same && self.closed.is_some() {
            self.outgrown.get_or_insert_with(|| self.file.clone());
        }
        if later.reach == FoundBy::Listed {
            (self.reach, self.last_listed) = (FoundBy::Listed, None);
        } else if self.reach == FoundBy::Listed {
            (self.reach, self.last_listed) = (FoundBy::Rotated, Some(self.file.path.clone()));
        }
        let seekable = later.file.seekable && !self.skips_mark;
        let counts_mark = (self.file.counts_mark || later.file.counts_mark) && !seekable;
        let unpacked = later.file.unpacked.or(self.file.unpacked.filter(|_| is_same));
        self.file = KnownFile { seekable, counts_mark, unpacked, ..later.file };
        (self.identity, self.modified, self.input) = (later.identity, later.modified, later.input);
        self.gone = None;
    }

    fn is_old(&self, now: u64) -> bool {
        now.saturating_sub(self.modified) >= LONG_PAUSE
    }

    /// Whether it is new, and its writer may only be resting.
    fn may_go_on(&self, now: u64) -> bool {
        self.writing == WriteStatus::Unknown
            && !self.is_old(now)
            && now - self.changed < SHORT_PAUSE
    }

    /// Whether its writer is taken to be done with its last line.
    pub fn contents(&self, now: u64) -> Contents {
        let quiet = now - self.changed;
        let pause = if self.file.seekable { SHORT_PAUSE } else { LONG_PAUSE };
        match self.writing {
            _ if self.closed.is_some() => Contents::Whole,
            WriteStatus::Finished => Contents::Whole,
            WriteStatus::Log if quiet >= LONG_PAUSE => Contents::Paused,
            WriteStatus::Log => Contents::Unfinished,
            WriteStatus::Placed if self.is_old(now) => Contents::Whole,
            // A file server's clock may be behind, so an old date counts only once a second round
            // sees no change.
            _ if quiet > 0 && self.is_old(now) || quiet >= pause => Contents::Whole,
            _ => Contents::Unfinished,
        }
    }

    /// Whether its split can end, which keeps checkpoints small. A split with a backlog must stay,
    /// or a new split for later growth could overtake it.
    pub fn is_due_to_close(&self, round: &DiscoveryRound) -> bool {
        self.is_original()
            && self.gone.is_none()
            && self.writing != WriteStatus::Log
            && round.now - self.changed >= LONG_PAUSE
            && self.ids().next_back().is_some_and(|id| round.dormant.lock().contains(&id))
    }

    pub fn status(&self, now: u64) -> Status {
        let is_suspect = matches!(self.standing, Originality::Suspect { .. });
        let activity = match self.gone {
            _ if self.closed.is_some() => Activity::Closed,
            None if self.changed == now || is_suspect => Activity::Active,
            None if self.is_live_log(now) || self.may_go_on(now) => Activity::Active,
            _ => Activity::Quiet,
        };
        let contents = match (self.standing, self.gone, self.told) {
            (Originality::Suspect { .. } | Originality::Copy { .. }, ..) => Contents::Withheld,
            // An upload that was given up does not become whole by being deleted.
            (_, Some(_), Some(told)) => told.contents,
            _ => self.contents(now),
        };
        let is_gone = self.gone.is_some_and(|gone| now - gone.at >= SHORT_PAUSE);
        Status { activity, contents, is_gone }
    }
}
