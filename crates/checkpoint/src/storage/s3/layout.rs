//! The names of a job's objects under its prefix.

use super::S3Url;
use super::bucket::{Bucket, Listing};
use crate::format::writer_of;
use crate::storage::shared::SHARED_FOLDER;
use crate::{Error, SNAPSHOT_FILE};

/// Follows an object's name in that of its *marker*, which holds the id of its multipart upload
/// while that is unfinished.
const MARKER_SUFFIX: &str = ".upload";

/// What an object's name says.
pub struct Name<'a> {
    /// The checkpoint that wrote it.
    pub writer: u64,
    /// The name of the shared file, or None for the checkpoint's own.
    pub shared: Option<&'a str>,
    /// For a marker, the name of the object that was being uploaded.
    pub marks: Option<&'a str>,
}

impl<'a> Name<'a> {
    /// None if the object is not ours.
    pub fn parse(name: &'a str) -> Option<Self> {
        let marks = name.strip_suffix(MARKER_SUFFIX);
        match marks.unwrap_or(name).split_once('/')? {
            (SHARED_FOLDER, file) => {
                Some(Self { writer: writer_of(file)?, shared: Some(file), marks })
            }
            (folder, SNAPSHOT_FILE) => {
                let digits = folder.strip_prefix("chk-")?;
                let writer = digits.parse().ok().filter(|id: &u64| id.to_string() == digits)?;
                Some(Self { writer, shared: None, marks })
            }
            _ => None,
        }
    }
}

pub fn manifest(prefix: &S3Url, checkpoint: u64) -> S3Url {
    prefix.child(&format!("chk-{checkpoint}")).child(SNAPSHOT_FILE)
}

pub fn shared_name(file: &str) -> String {
    format!("{SHARED_FOLDER}/{file}")
}

pub fn marker(object: &S3Url) -> S3Url {
    S3Url { key: format!("{}{MARKER_SUFFIX}", object.key), ..object.clone() }
}

pub fn list_shared(bucket: &Bucket, prefix: &S3Url) -> Result<Listing, Error> {
    bucket.list(prefix, &shared_name(""))
}

/// The objects that may be checkpoints' or shared. The rest of the prefix is not looked at.
pub fn list(bucket: &Bucket, prefix: &S3Url) -> Result<Listing, Error> {
    let mut listing = bucket.list(prefix, "chk-")?;
    listing.append(&mut list_shared(bucket, prefix)?);
    Ok(listing)
}

/// The checkpoints whose manifests are there, oldest first.
pub fn manifests_in(listing: &Listing) -> Vec<u64> {
    let names = listing.keys().filter_map(|name| Name::parse(name));
    let manifests = names.filter(|name| name.shared.is_none() && name.marks.is_none());
    let mut ids = Vec::from_iter(manifests.map(|name| name.writer));
    ids.sort_unstable();
    ids
}
