//! Checking the splits of a checkpoint against the inputs that the job has now.

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;

use chainring_chain::Fallible;

use super::fault::Fault;
use super::known::KnownFile;
use super::listing::{canonical, list, root, tails};
use super::objects::bucket;
use super::split::{FileSplit, Place};
use crate::message::permanent;
use crate::store::is_on_s3;

/// The files that a source's inputs stand for.
#[derive(Default)]
pub(super) struct Listed {
    canonical: HashSet<PathBuf>,
    /// By the part of the path that stays the same under another mount point.
    by_tail: HashMap<PathBuf, Vec<PathBuf>>,
    by_length: HashMap<u64, Vec<PathBuf>>,
}

impl Listed {
    pub fn new(inputs: &[PathBuf]) -> Fallible<Self> {
        let mut listed = Self::default();
        for input in inputs {
            let root = root(input);
            for path in list(input)? {
                let (real, tail) = (canonical(&path), path.strip_prefix(&root).unwrap_or(&path));
                listed.by_tail.entry(tail.to_owned()).or_default().push(real.clone());
                let length = path.metadata().map_or(0, |metadata| metadata.len());
                listed.by_length.entry(length).or_default().push(real.clone());
                listed.canonical.insert(real);
            }
        }
        Ok(listed)
    }

    /// Where a file is that has been renamed, or is under another mount point.
    pub fn relocate(&self, file: &KnownFile) -> Option<KnownFile> {
        let namesakes = tails(&file.path).filter_map(|tail| self.by_tail.get(&tail));
        let paths = namesakes.chain(self.by_length.get(&file.length)).flatten();
        let mut candidates = paths.map(|path| KnownFile { path: path.clone(), ..file.clone() });
        candidates.find(|moved| moved.path != file.path && moved.open(0).is_ok())
    }

    /// Refuses a split that looks like the result of a mistake. A file that has simply gone is
    /// left for its split to report, so that a job that skips bad input can go on without it.
    pub fn check(&self, split: &FileSplit) -> Fallible {
        let name = &split.name;
        let file = match &split.place {
            Place::File(file) => file,
            Place::Pipe(Some(path)) if self.canonical.contains(&canonical(path)) => return Ok(()),
            Place::Pipe(_) => return Err(no_input(name)),
        };
        let has_bytes = file.path.metadata().is_ok_and(|metadata| metadata.len() > 0);
        let remedy = match file.open(split.position.offset).map_err(Fault::from) {
            Ok(_) if self.canonical.contains(&canonical(&file.path)) => return Ok(()),
            Ok(_) => return Err(no_input(name)),
            Err(Fault::Unavailable(_)) if self.relocate(file).is_some() => return Ok(()),
            Err(Fault::Unavailable(change)) if has_bytes => {
                format!("{change}; put the file back, or remove it")
            }
            Err(Fault::Unavailable(_)) if self.canonical.is_empty() => {
                "the inputs have no file at all; put it back, or leave an empty file in its place"
                    .to_owned()
            }
            Err(Fault::Unavailable(_)) => return Ok(()),
            Err(fault) => return Err(fault.at(name)),
        };
        Err(permanent(format!(
            "cannot go on reading {name}: {remedy} and go on without it with `skip_errors`"
        )))
    }
}

/// Like [`Listed::check`], if the split or the inputs are on S3. It asks the server nothing.
pub(super) fn check_object(split: &FileSplit, inputs: &[PathBuf]) -> Option<Fallible> {
    let object = split.file().filter(|file| file.is_on_s3());
    let is_input =
        |file: &KnownFile| inputs.iter().any(|input| bucket::may_hold(input, &file.path));
    let is_about_s3 = object.is_some() || inputs.iter().any(|input| is_on_s3(input));
    is_about_s3
        .then(|| if object.is_some_and(is_input) { Ok(()) } else { Err(no_input(&split.name)) })
}

pub(super) fn no_input(name: &str) -> chainring_chain::BoxError {
    permanent(format!(
        "the job was reading {name}, which is not among its inputs now; give the same inputs, or \
         start the job afresh"
    ))
}
