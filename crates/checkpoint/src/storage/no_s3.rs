//! Stands in for the module `s3` in a build without that feature.

use std::sync::Arc;

use super::{Draft, S3Url, Storage};
use crate::{Error, Snapshot};

pub enum S3 {}

impl S3 {
    pub fn from_env() -> Result<Self, Error> {
        Err(Error::S3Setup(
            "this program is built without it; add the feature \"s3\" to chainring in Cargo.toml"
                .into(),
        ))
    }

    pub fn open_storage(&self, _: &S3Url, _: usize) -> Result<Arc<dyn Storage>, Error> {
        match *self {}
    }

    pub fn await_storage(
        &self,
        _: &S3Url,
        _: usize,
        _: &mut dyn FnMut(Option<&Error>),
    ) -> Result<Arc<dyn Storage>, Error> {
        match *self {}
    }

    pub fn open(&self, _: &S3Url) -> Result<Snapshot, Error> {
        match *self {}
    }

    pub fn savepoint_draft(&self, _: &S3Url) -> Result<Box<dyn Draft>, Error> {
        match *self {}
    }
}
