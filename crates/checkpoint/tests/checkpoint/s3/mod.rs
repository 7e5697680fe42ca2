//! Storage on S3. Most of these need a server: see the script `minio`.

mod faults;
mod fencing;
mod proxy;
mod server;
mod setup;
mod storage;

use std::sync::Arc;
use std::time::Duration;

use chainring_checkpoint::*;

use self::proxy::Proxy;
use self::server::Prefix;
use crate::keyed;

/// A prefix, and the proxy through which it is reached.
struct Place {
    prefix: Prefix,
    proxy: Proxy,
    s3: S3,
}

impl Place {
    fn new() -> Self {
        let proxy = Proxy::start();
        Self {
            prefix: Prefix::new(),
            s3: S3::new(server::variables(proxy.address)).unwrap(),
            proxy,
        }
    }

    /// Each request is tried once.
    fn without_retries() -> Self {
        let place = Self::new();
        Self { s3: place.s3.with_patience(Duration::ZERO), ..place }
    }

    fn url(&self, name: &str) -> S3Url {
        S3Url::parse(self.prefix.url(name)).unwrap().unwrap()
    }

    fn storage(&self, retained: usize) -> Arc<dyn Storage> {
        self.s3.open_storage(&self.url(""), retained).unwrap()
    }

    /// The newest checkpoint, as another process reads it.
    fn newest(&self) -> Snapshot {
        self.s3.open(&self.url("")).unwrap()
    }

    /// The checkpoints that have a manifest, and the writers of the shared files.
    fn stored(&self) -> (Vec<u64>, Vec<u64>) {
        let id = |name: &String| name.split_once('/').unwrap().0.parse().unwrap();
        let mut manifests = Vec::from_iter(self.prefix.names("chk-").iter().map(id));
        manifests.sort();
        (manifests, keyed::writers(self.prefix.names("shared/").iter().map(String::as_str)))
    }
}
