//! Removes the objects that no complete checkpoint needs.

use std::collections::{BTreeMap, BTreeSet};

use super::S3Url;
use super::bucket::{Bucket, Listing};
use super::layout::Name;
use super::request::Request;
use crate::Error;

const REQUESTS_AT_ONCE: usize = 16;

/// The complete checkpoints, each with the names of its shared files.
pub type Needed = BTreeMap<u64, BTreeSet<String>>;

/// Sweeps what checkpoints up to `newest` wrote. A later one, of this owner or another, can name
/// only what is `needed` now and what was written after `newest`. So this is safe even if the
/// process has been fenced meanwhile.
pub fn sweep(
    bucket: &Bucket,
    prefix: &S3Url,
    listing: &Listing,
    (needed, newest): (&Needed, u64),
) -> Result<(), Error> {
    let (mut markers, mut manifests, mut shared) = (Vec::new(), Vec::new(), Vec::new());
    for name in listing.keys() {
        let Some(parsed) = Name::parse(name).filter(|it| it.writer <= newest) else { continue };
        match parsed {
            Name { marks: Some(object), .. } => {
                // The marker may be all that leads to the upload, so it goes last.
                if !listing.contains_key(object) {
                    abort(bucket, &prefix.child(object), &prefix.child(name))?;
                }
                markers.push(name);
            }
            Name { shared: None, writer, .. } if !needed.contains_key(&writer) => {
                manifests.push(name)
            }
            Name { shared: Some(file), .. } if !needed.values().any(|it| it.contains(file)) => {
                shared.push(name);
            }
            _ => {}
        }
    }
    // Manifests go first, so that none is left without its files.
    [manifests, shared, markers].into_iter().try_for_each(|names| {
        delete(bucket, &Vec::from_iter(names.iter().map(|it| prefix.child(it))))
    })
}

pub fn delete(bucket: &Bucket, objects: &[S3Url]) -> Result<(), Error> {
    objects.chunks(REQUESTS_AT_ONCE).try_for_each(|objects| {
        let requests = Vec::from_iter(objects.iter().map(|url| bucket.delete(url)));
        requests.into_iter().map(Request::wait_if_found).try_for_each(|done| done.map(drop))
    })
}

fn abort(bucket: &Bucket, object: &S3Url, marker: &S3Url) -> Result<(), Error> {
    let Some((id, _)) = bucket.get(marker).wait_if_found()? else { return Ok(()) };
    bucket.abort_upload(object, &String::from_utf8_lossy(&id)).wait_if_found().map(drop)
}
