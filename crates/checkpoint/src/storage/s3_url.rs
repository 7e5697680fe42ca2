//! Locations of the form `s3://BUCKET/PREFIX`. They are recognised without the feature `s3` too.

use std::fmt;
use std::path::{Path, PathBuf};

use crate::Error;

/// A bucket, and a key or a prefix in it. As with the AWS command line, the text is the key as it
/// stands: nothing is percent-decoded.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct S3Url {
    pub(super) bucket: String,
    /// It has no empty segment, so no slash at either end.
    pub(super) key: String,
}

impl S3Url {
    /// None if `location` has another scheme, or none. Flink's `s3a` and `s3p` count as `s3`.
    pub fn parse(location: impl AsRef<Path>) -> Result<Option<Self>, Error> {
        let is_s3 = |scheme: &str| matches!(&*scheme.to_ascii_lowercase(), "s3" | "s3a" | "s3p");
        let parts = location.as_ref().to_str().and_then(|text| text.split_once("://"));
        let Some((_, rest)) = parts.filter(|(scheme, _)| is_s3(scheme)) else { return Ok(None) };
        let (bucket, key) = rest.split_once('/').unwrap_or((rest, ""));
        let is_allowed = |c: char| c.is_ascii_alphanumeric() || "-._".contains(c);
        if !bucket.starts_with(char::is_alphanumeric) || !bucket.chars().all(is_allowed) {
            // It is not quoted, as it may be a login.
            return Err(Error::S3Setup(
                "a location must be s3://BUCKET/PREFIX, with a bucket name of letters, digits, \
                 dots and dashes; keys go in AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"
                    .into(),
            ));
        }
        Self { bucket: bucket.into(), key: String::new() }.join(key).map(Some)
    }

    /// The location at a `relative` path under this one.
    pub fn join(&self, relative: &str) -> Result<Self, Error> {
        let mut segments = relative.split('/').filter(|segment| !segment.is_empty());
        segments.try_fold(self.clone(), |parent, segment| {
            if matches!(segment, "." | "..") || segment.contains(char::is_control) {
                return Err(Error::S3Setup(format!("a prefix cannot have the part {segment:?}")));
            }
            Ok(parent.child(segment))
        })
    }

    /// The name of its bucket.
    pub fn bucket(&self) -> &str {
        &self.bucket
    }

    /// Whether this is `other`, or lies under it.
    pub fn starts_with(&self, other: &Self) -> bool {
        self == other || self.bucket == other.bucket && self.key.starts_with(&other.folder())
    }

    /// The form in which locations are passed around and shown.
    pub fn to_path(&self) -> PathBuf {
        self.to_string().into()
    }

    /// For a name of our own, which needs no checking.
    pub(super) fn child(&self, name: &str) -> Self {
        Self { bucket: self.bucket.clone(), key: self.folder() + name }
    }

    /// What the keys under it start with.
    pub(super) fn folder(&self) -> String {
        if self.key.is_empty() { String::new() } else { format!("{}/", self.key) }
    }
}

impl fmt::Display for S3Url {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let slash = if self.key.is_empty() { "" } else { "/" };
        write!(f, "s3://{}{slash}{}", self.bucket, self.key)
    }
}
