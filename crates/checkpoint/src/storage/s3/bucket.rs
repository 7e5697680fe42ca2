//! The requests that we make of a bucket, each with a timeout and retries.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind};
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::{Duration, Instant};

use bytes::Bytes;
use object_store::aws::AmazonS3;
use object_store::list::{PaginatedListOptions, PaginatedListStore};
use object_store::multipart::{MultipartStore, PartId};
use object_store::path::Path;
use object_store::signer::{Method, SignedUrlOptions, Signer};
use object_store::{GetOptions, ObjectStore, ObjectStoreExt, PutMode, UpdateVersion};
use tokio::runtime::Handle;

use super::failure::Failure;
use super::request::{self, Request};
use super::{S3, S3Url};
use crate::Error;

/// One attempt may take this long, and a second more for each [`SLOWEST_BYTES_PER_SECOND`].
const TIMEOUT: Duration = Duration::from_secs(20);
const SLOWEST_BYTES_PER_SECOND: u64 = 64 << 10;

/// The pause between attempts doubles from the first of these to the second.
const BACKOFF: Range<Duration> = Duration::from_millis(20)..Duration::from_secs(2);

/// A wait that can be abandoned holds up no cancel, so it lasts this many times as long.
const PATIENCE_IF_ABANDONABLE: u32 = 12;

const TIMEOUT_OF_CLEAN_UP: Duration = Duration::from_secs(2);

/// The names and sizes of objects.
pub type Listing = BTreeMap<String, u64>;

/// The ETag of an object's contents.
pub type Version = String;

/// An object as a listing shows it.
pub struct ListedObject {
    /// What follows the folder that was listed.
    pub name: String,
    /// In bytes.
    pub size: u64,
    /// Its ETag.
    pub version: Option<Version>,
}

/// Clones share their connections.
#[derive(Clone)]
pub struct Bucket {
    pub(super) s3: Arc<S3>,
    client: AmazonS3,
    runtime: Handle,
    manner: Manner,
}

/// How hard a request is tried.
#[derive(Clone)]
enum Manner {
    Plain,
    Abandonable(Arc<AtomicBool>),
    CleanUp,
}

impl Bucket {
    /// The bucket of `url`. This sends nothing.
    pub fn new(s3: &S3, url: &S3Url) -> Result<Self, Error> {
        let (client, runtime) = (s3.client(&url.bucket)?, request::runtime()?);
        Ok(Self { s3: Arc::new(s3.clone()), client, runtime, manner: Manner::Plain })
    }

    /// The same, which sits out a longer outage, but gives up once `flag` is set.
    pub fn abandoned_at(&self, flag: Arc<AtomicBool>) -> Self {
        Self { manner: Manner::Abandonable(flag), ..self.clone() }
    }

    /// The same, which tries once and briefly.
    pub fn for_clean_up(&self) -> Self {
        Self { manner: Manner::CleanUp, ..self.clone() }
    }

    /// The size of an object.
    pub fn size(&self, url: &S3Url) -> Request<u64> {
        self.send("read", url, 0, |client, key| async move { Ok(client.head(&key).await?.size) })
    }

    /// All of a small object.
    pub fn get(&self, url: &S3Url) -> Request<(Bytes, Option<Version>)> {
        self.send("read", url, 0, |client, key| async move {
            let found = client.get(&key).await?;
            let version = found.meta.e_tag.clone();
            Ok((found.bytes().await?, version))
        })
    }

    /// A part of an object, whichever version it has.
    pub fn get_range(&self, url: &S3Url, range: Range<u64>) -> Request<Bytes> {
        self.get_range_of(url, "", range)
    }

    /// A part of an object. If it no longer has this `version`, that fails as `AlreadyExists`.
    pub fn get_range_of(&self, url: &S3Url, version: &str, range: Range<u64>) -> Request<Bytes> {
        let bytes = range.end - range.start;
        let version = Some(version).filter(|version| !version.is_empty());
        let options = GetOptions::new().with_range(Some(range)).with_if_match(version);
        self.send("read", url, bytes, move |client, key| {
            let options = options.clone();
            async move { client.get_opts(&key, options).await?.bytes().await }
        })
    }

    /// Writes an object in one request.
    pub fn put(&self, url: &S3Url, bytes: Bytes) -> Request<()> {
        self.send("write", url, bytes.len() as u64, move |client, key| {
            let payload = bytes.clone().into();
            async move { client.put(&key, payload).await.map(drop) }
        })
    }

    /// Writes an object if it has the `expected` version, or for None if it does not exist. It gives
    /// the new version, or None if the condition is not met. An earlier attempt of this same call
    /// may be the reason for that.
    pub fn put_if(
        &self,
        url: &S3Url,
        bytes: Bytes,
        expected: Option<&str>,
    ) -> Result<Option<Version>, Error> {
        let mode = expected.map_or(PutMode::Create, |version| {
            PutMode::Update(UpdateVersion { e_tag: Some(version.into()), version: None })
        });
        let put = self.send("write", url, 0, move |client, key| {
            let (payload, options) = (bytes.clone().into(), mode.clone().into());
            async move { client.put_opts(&key, payload, options).await }
        });
        match put.wait_if_found() {
            Err(Error::Io { cause, .. }) if cause.kind() == ErrorKind::AlreadyExists => Ok(None),
            put => Ok(put?.and_then(|put| put.e_tag)),
        }
    }

    /// Removes an object, if it is there.
    pub fn delete(&self, url: &S3Url) -> Request<()> {
        self.send("remove", url, 0, |client, key| async move { client.delete(&key).await })
    }

    /// The objects under `folder` whose names there begin with `start`.
    pub fn list(&self, folder: &S3Url, start: &str) -> Result<Listing, Error> {
        Ok(self.list_objects(folder, start)?.into_iter().map(|it| (it.name, it.size)).collect())
    }

    /// The same, with their versions.
    pub fn list_objects(&self, folder: &S3Url, start: &str) -> Result<Vec<ListedObject>, Error> {
        let (parent, mut listing, mut page_token) = (folder.folder(), Vec::new(), None);
        loop {
            let prefix = format!("{parent}{start}");
            let page = self.send("list", folder, 0, move |client, _| {
                let (prefix, page_token) = (prefix.clone(), Option::clone(&page_token));
                let options = PaginatedListOptions { page_token, ..Default::default() };
                async move { client.list_paginated(Some(&prefix), options).await }
            });
            let page = page.wait()?;
            listing.extend(page.result.objects.into_iter().filter_map(|object| {
                let name = object.location.as_ref().strip_prefix(&parent)?.to_owned();
                Some(ListedObject { name, size: object.size, version: object.e_tag })
            }));
            page_token = page.page_token;
            if page_token.is_none() {
                return Ok(listing);
            }
        }
    }

    /// Gives the upload's id.
    pub(super) fn create_upload(&self, url: &S3Url) -> Request<String> {
        self.send("write", url, 0, |client, key| async move { client.create_multipart(&key).await })
    }

    pub(super) fn put_part(
        &self,
        url: &S3Url,
        id: &str,
        index: usize,
        bytes: Bytes,
    ) -> Request<PartId> {
        let id = id.to_owned();
        self.send("write", url, bytes.len() as u64, move |client, key| {
            let (id, payload) = (id.clone(), bytes.clone().into());
            async move { client.put_part(&key, &id, index, payload).await }
        })
    }

    pub(super) fn complete_upload(&self, url: &S3Url, id: &str, parts: Vec<PartId>) -> Request<()> {
        // Joining the parts can take the server minutes.
        let (id, allowance) = (id.to_owned(), parts.len() as u64 * SLOWEST_BYTES_PER_SECOND);
        self.send("write", url, allowance, move |client, key| {
            let (id, parts) = (id.clone(), parts.clone());
            async move { client.complete_multipart(&key, &id, parts).await.map(drop) }
        })
    }

    pub(super) fn abort_upload(&self, url: &S3Url, id: &str) -> Request<()> {
        let id = id.to_owned();
        self.send("abort the upload of", url, 0, move |client, key| {
            let id = id.clone();
            async move { client.abort_multipart(&key, &id).await }
        })
    }

    /// Aborts the unfinished multipart uploads of an object, whoever began them.
    pub fn abort_uploads_of(&self, url: &S3Url) -> Result<(), Error> {
        // `object_store` cannot list uploads, but it can sign that request.
        let query = SignedUrlOptions::new().with_query([("uploads", ""), ("prefix", &url.key)]);
        let http = self.s3.http_client()?;
        let listing = self.send("list the uploads of", url, 0, move |client, _| {
            let (query, http, bucket) = (query.clone(), http.clone(), Path::default());
            async move {
                let signed = client.signed_url_opts(Method::GET, &bucket, TIMEOUT, &query).await?;
                let answer =
                    async { http.get(signed).send().await?.error_for_status()?.text().await };
                // The URL holds the key id.
                answer.await.map_err(|error| object_store::Error::Generic {
                    store: "S3",
                    source: error.without_url().into(),
                })
            }
        });
        let listing = listing.wait()?;
        let mut ids = listing.split("<UploadId>").skip(1).filter_map(|rest| rest.split_once('<'));
        ids.try_for_each(|(id, _)| self.abort_upload(url, id).wait_if_found().map(drop))
    }

    /// Repeats `attempt`, which moves about so many `bytes`, until it works or cannot work.
    fn send<T: Send + 'static, F: Future<Output = object_store::Result<T>> + Send>(
        &self,
        action: &'static str,
        url: &S3Url,
        bytes: u64,
        attempt: impl Fn(AmazonS3, Path) -> F + Send + 'static,
    ) -> Request<T> {
        let (s3, client, key) = (self.s3.clone(), self.client.clone(), Path::parse(&url.key));
        let timeout = TIMEOUT + Duration::from_secs(bytes / SLOWEST_BYTES_PER_SECOND);
        let (timeout, patience, abandoned) = match &self.manner {
            Manner::Plain => (timeout, s3.patience, None),
            Manner::Abandonable(flag) => {
                (timeout, s3.patience * PATIENCE_IF_ABANDONABLE, Some(flag.clone()))
            }
            Manner::CleanUp => (TIMEOUT_OF_CLEAN_UP, Duration::ZERO, None),
        };
        Request::spawn(&self.runtime, (action, url.to_path()), abandoned, async move {
            let (key, began, mut pause) =
                (key.map_err(io::Error::other)?, Instant::now(), BACKOFF.start);
            loop {
                let answer = tokio::time::timeout(timeout, attempt(client.clone(), key.clone()));
                let failure = match answer.await {
                    Ok(Ok(answer)) => return Ok(answer),
                    Ok(Err(error)) => Failure::of(&error),
                    Err(_) => Failure::timed_out(),
                };
                if !failure.is_transient || began.elapsed() >= patience {
                    return Err(reported(failure, &s3));
                }
                tokio::time::sleep(pause).await;
                pause = BACKOFF.end.min(pause * 2);
            }
        })
    }
}

fn reported(Failure { kind, mut message, .. }: Failure, s3: &S3) -> io::Error {
    if !s3.has_keys() {
        message += " (AWS_ACCESS_KEY_ID is not set, so the keys must come from a role)";
    }
    io::Error::new(kind, s3.redact(message))
}
