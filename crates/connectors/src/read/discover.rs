//! From the paths that a user gave to splits.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use chainring_chain::{Fallible, notice};
use chainring_operators::source::{Discovery, Found};
use serde::{Deserialize, Serialize};

use super::catalog::{Catalog, DiscoveryRound, Inputs, has_record, nanos, opening};
use super::known::KnownFile;
use super::listing::require;
use super::objects::{Objects, Plan, Round};
use super::scan::{Scan, ends_line};
use super::split::{FileSplit, Place};
use super::{Decoder, FileSourceShared, ReadOptions, is_plain_text};
use crate::message::{permanent, printable};
use crate::store::is_on_s3;

/// How much input is searched for a selected field before its name is taken for a mistake.
const FIELD_SAMPLE: u64 = 64 << 20;

/// The enumerator's state: the files that it has made splits for.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct SeenFiles {
    /// The only state of release 5b73a32, which kept it under `follow`. It is migrated to the
    /// catalog.
    paths: BTreeSet<PathBuf>,
    /// Only the first files are searched for the selected fields, since later ones may lack some.
    #[serde(default)]
    any_found: bool,
    #[serde(default)]
    pub(super) catalog: Option<Catalog>,
    /// Whether the user has been told that a followed input is missing.
    #[serde(default)]
    is_missed: bool,
    /// It stands in for the catalog if the files are on S3, or are not text.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) objects: Option<Objects>,
}

/// Finds the splits of `inputs`, or of standard input if that is `None`.
pub fn discover<D: Decoder>(
    inputs: Option<&[PathBuf]>,
    options: &ReadOptions,
    decoder: D,
    shared: &FileSourceShared<D>,
    seen: &mut SeenFiles,
    found: &mut Discovery<FileSplit>,
) -> Fallible<Found> {
    let Some(inputs) = inputs else {
        found.add(FileSplit::new("standard input".as_ref(), Place::Pipe(None), 0, None));
        return Ok(Found::All);
    };
    if inputs.iter().any(|input| is_on_s3(input)) {
        seen.find_objects(inputs, options, decoder, found)?;
    } else {
        seen.check_kind(false)?;
        seen.run_round(inputs, options, decoder, shared, found)?;
    }
    Ok(options.follow.map_or(Found::All, Found::SoFar))
}

impl SeenFiles {
    /// Neither way of remembering files knows what the other has read.
    pub(super) fn check_kind(&self, as_objects: bool) -> Fallible {
        let of_other_kind = if as_objects {
            self.catalog.is_some() || !self.paths.is_empty()
        } else {
            self.objects.is_some()
        };
        if of_other_kind {
            return Err(permanent(
                "the source has been moved between a local disk and S3, or between text and another \
                 format, so it cannot tell which files it has read; give it another `uid`",
            ));
        }
        Ok(())
    }

    fn find_objects<D: Decoder>(
        &mut self,
        inputs: &[PathBuf],
        options: &ReadOptions,
        decoder: D,
        found: &mut Discovery<FileSplit>,
    ) -> Fallible {
        self.check_kind(true)?;
        let plan = |file: &mut KnownFile, _| {
            Ok(plan_text(file, D::CAN_CUT.then_some(options.split_size))?)
        };
        let round = Round { inputs, options, now: wall_clock(), can_grow: false, plan: &plan };
        let new = self.objects.get_or_insert_default().run_round(&round, found)?;
        if !self.any_found && !new.is_empty() {
            let files = new.iter().map(|file| (file.path.as_path(), file));
            check_fields(files, false, decoder, options.max_record_size)?;
            self.any_found = true;
        }
        Ok(())
    }

    fn run_round<D: Decoder>(
        &mut self,
        inputs: &[PathBuf],
        options: &ReadOptions,
        decoder: D,
        shared: &FileSourceShared<D>,
        found: &mut Discovery<FileSplit>,
    ) -> Fallible {
        let (limit, now) = (options.max_record_size, wall_clock());
        self.catalog.iter_mut().for_each(|catalog| catalog.keep_before(now));
        let round = DiscoveryRound {
            inputs: Inputs::new(inputs)?,
            now,
            is_last: options.follow.is_none(),
            split_size: D::CAN_CUT.then_some(options.split_size),
            opening: &|file, contents| opening(file, contents, decoder.clone(), limit),
            has_record: &|file, hash| has_record(file, hash, decoder.clone(), limit),
            ends_line: ends_line::<D>,
            utf16: options.utf16,
            dormant: &shared.dormant,
            unfinished: &shared.unfinished,
            restored_from: found.restored_from().and_then(|time| nanos(Ok(time))),
        };
        self.update_catalog(&round, found)?;
        if let Some(catalog) = &mut self.catalog {
            catalog.clock = round.now;
            if !self.any_found && !catalog.has_pipes() {
                check_fields(catalog.originals(&round), !round.is_last, decoder.clone(), limit)?;
            }
            self.any_found |= catalog.originals(&round).next().is_some();
        }
        Ok(())
    }

    fn update_catalog(
        &mut self,
        round: &DiscoveryRound,
        found: &mut Discovery<FileSplit>,
    ) -> Fallible {
        if round.inputs.given.is_empty() {
            return Err("no input path was given".into());
        }
        let is_first = self.catalog.is_none() && found.next_id().0 == 0;
        match round.inputs.given.iter().try_for_each(|input| require(input)) {
            Err(error) if is_first => return Err(error),
            Err(error) if !self.is_missed && !round.is_last => {
                notice::warn(format_args!("{error}; the job waits for it"));
                self.is_missed = true;
            }
            outcome => self.is_missed &= outcome.is_err(),
        }
        let catalog = match &mut self.catalog {
            Some(catalog) if round.is_last && !catalog.is_followed => {
                return catalog.extend_backfill(round, found);
            }
            Some(catalog) => catalog,
            None if is_first && round.is_last => {
                return self.catalog.insert(Catalog::default()).backfill(round, found);
            }
            // The other cases are state of release 5b73a32, and the first round under `follow`.
            None if found.was_complete() && round.is_last => return Ok(()),
            unset => {
                let mut catalog = Catalog::default();
                if found.was_complete() {
                    catalog.adopt_backfill(found.next_id().0, round)?;
                } else if !self.paths.is_empty() && !catalog.adopt_paths(&self.paths, round)? {
                    return Ok(());
                }
                self.paths.clear();
                unset.insert(catalog)
            }
        };
        catalog.follow(round, found)
    }
}

/// An object on S3 is looked into only if it is large. A small one is read from its top every time.
fn plan_text(file: &mut KnownFile, split_size: Option<u64>) -> std::io::Result<Plan> {
    if file.length > split_size.unwrap_or(u64::MAX).min(1 << 20) {
        file.seekable = file.utf16.is_none() && is_plain_text(&file.read(0..file.length.min(4))?);
    }
    let splits = FileSplit::cut(&file.path, file, split_size).into_iter();
    Ok(Plan {
        pieces: splits.map(|split| (split.start, split.end)).collect(),
        whole_until: file.length,
    })
}

pub(super) fn wall_clock() -> u64 {
    #[cfg(all(test, unix))]
    if let Some(now) = super::catalog::tests::CLOCK.get() {
        return now;
    }
    nanos(Ok(SystemTime::now())).unwrap_or(0)
}

/// Refuses a selected field that no record has. It samples many records, as some may lack a field.
fn check_fields<'a, D: Decoder>(
    files: impl Iterator<Item = (&'a Path, &'a KnownFile)>,
    may_grow: bool,
    mut decoder: D,
    limit: usize,
) -> Fallible {
    let (mut budget, mut first) = (FIELD_SAMPLE, None);
    for (name, file) in files {
        if decoder.has_seen_all_fields() || budget == 0 {
            break;
        }
        let name = printable(name.display());
        // If it cannot be opened, its split will report that.
        let Ok(mut scan) = Scan::from_top(file, may_grow, decoder.clone(), limit) else { continue };
        let is_enough =
            |scan: &Scan<D>| scan.decoder.has_seen_all_fields() || scan.position.offset >= budget;
        scan.skim(is_enough).map_err(|fault| fault.at(&name))?;
        budget = budget.saturating_sub(scan.position.offset);
        decoder = scan.decoder;
        first.get_or_insert(name);
    }
    match (decoder.unseen_field(), first) {
        (Some(reason), Some(name)) => Err(permanent(format!("{name}: {reason}"))),
        _ => Ok(()),
    }
}
