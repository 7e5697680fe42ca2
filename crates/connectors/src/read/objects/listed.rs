//! A file as a listing of a disk or of a bucket shows it.

use std::collections::HashSet;
use std::fs::File;
use std::path::{Path, PathBuf};

use chainring_chain::Fallible;

use super::bucket;
use crate::message::{permanent, printable};
use crate::read::catalog::{Identity, Inputs};
use crate::read::{Fault, KnownFile, Utf16};
use crate::store::is_on_s3;

pub(in crate::read) struct ListedFile {
    pub path: PathBuf,
    /// As the user would name it.
    pub name: PathBuf,
    /// The part of its path that stays the same if the input is moved.
    pub below_root: PathBuf,
    pub input: usize,
    pub length: u64,
    /// It changes whenever the file does: its ETag, or the time of its last write.
    pub stamp: String,
    /// `None` on S3.
    pub identity: Option<Identity>,
}

impl ListedFile {
    /// A file that has several names comes once.
    pub fn all(inputs: &[PathBuf]) -> Fallible<Vec<Self>> {
        if inputs.iter().any(|input| is_on_s3(input)) {
            Self::on_s3(inputs)
        } else {
            Self::local(inputs)
        }
    }

    fn local(inputs: &[PathBuf]) -> Fallible<Vec<Self>> {
        let inputs = Inputs::new(inputs)?;
        let listing = inputs.files()?;
        if let Some(pipe) = listing.pipes.first() {
            let pipe = printable(pipe.display());
            return Err(permanent(format!("{pipe} is a pipe, but this format is read from files")));
        }
        let listed = listing.files.into_iter().map(|file| Self {
            name: inputs.name_of(&file.path, file.input).to_owned(),
            below_root: inputs.below_root(&file.path, file.input).to_owned(),
            path: file.path,
            input: file.input,
            length: file.length,
            stamp: file.modified.to_string(),
            identity: Some(file.identity),
        });
        Ok(listed.collect())
    }

    fn on_s3(inputs: &[PathBuf]) -> Fallible<Vec<Self>> {
        let (mut listed, mut seen) = (Vec::new(), HashSet::new());
        for (index, input) in inputs.iter().enumerate() {
            let objects = bucket::list(input)?.into_iter();
            listed.extend(objects.filter(|(url, _)| seen.insert(url.clone())).map(
                |(url, object)| Self {
                    name: url.clone(),
                    below_root: url.strip_prefix(input).map_or(object.name.into(), Path::to_owned),
                    path: url,
                    input: index,
                    length: object.size,
                    stamp: object.version,
                    identity: None,
                },
            ));
        }
        Ok(listed)
    }

    pub fn examine(&self, utf16: Option<Utf16>) -> Result<KnownFile, Fault> {
        if self.identity.is_none() {
            return Ok(KnownFile::on_s3(self.path.clone(), self.length, self.stamp.clone(), utf16));
        }
        let file = KnownFile::examine(&mut File::open(&self.path)?, &self.path, self.length, None)?;
        Ok(KnownFile { seekable: false, ..file })
    }
}
