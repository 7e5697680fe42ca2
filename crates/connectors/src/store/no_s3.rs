//! Stands in for the module `s3` in a build without that feature.

use std::io::{self, Read};
use std::ops::Range;
use std::path::Path;

use chainring_chain::{Fallible, Subtask};
use chainring_checkpoint::S3Url;

use super::{Object, Store, Unreachable};
use crate::message::permanent;

const MISSING: &str =
    "this program is built without S3; add the feature \"s3\" to chainring in Cargo.toml";

pub fn open(_: S3Url, _: &Subtask) -> Fallible<Box<dyn Store>> {
    Err(permanent(MISSING))
}

pub fn list(_: &S3Url, _: &str) -> Fallible<Vec<Object>> {
    Err(permanent(MISSING))
}

pub fn stream(_: &Path, _: &str, _: Range<u64>) -> io::Result<Box<dyn Read + Send>> {
    Err(io::Error::other(Unreachable(MISSING.to_owned())))
}

pub fn read(_: &Path, _: &str, _: Range<u64>) -> io::Result<Vec<u8>> {
    Err(io::Error::other(Unreachable(MISSING.to_owned())))
}

pub fn read_for(_: &Subtask) {}
