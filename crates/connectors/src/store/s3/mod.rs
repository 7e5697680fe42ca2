//! S3, through the client that checkpoints use.

mod input;
mod output;

use std::collections::BTreeMap;

use chainring_chain::{Fallible, Permanent};
use chainring_checkpoint::{Bucket, S3, S3Url};
pub use input::{list, read, read_for, stream};
pub use output::open;
use parking_lot::Mutex;

/// A split has only the URL of its object, so clients are kept here and share their connections.
fn bucket(url: &S3Url) -> Fallible<Bucket> {
    static BUCKETS: Mutex<BTreeMap<String, Bucket>> = Mutex::new(BTreeMap::new());
    let mut buckets = BUCKETS.lock();
    if !buckets.contains_key(url.bucket()) {
        let bucket = S3::from_env().and_then(|s3| Bucket::new(&s3, url)).map_err(Permanent::new)?;
        buckets.insert(url.bucket().to_owned(), bucket);
    }
    Ok(buckets[url.bucket()].clone())
}
