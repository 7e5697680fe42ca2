//! Keeps the savepoints that requests ask for under the configured directory.

use std::io::ErrorKind;
use std::path::{Component, Path, PathBuf};

use chainring_checkpoint::S3Url;

use super::refusal::Refusal;

const KEY: &str = chainring_plan::keys::SAVEPOINT_DIR.name;
/// Linux allows no longer path, and resolving one takes a step for each of its folders.
const MAX_PATH_BYTES: usize = 4096;

pub(super) struct SavepointDir(Option<PathBuf>);

impl SavepointDir {
    pub fn new(configured: Option<&Path>) -> Self {
        let absolute = |dir: &Path| match S3Url::parse(dir) {
            Ok(Some(url)) => url.to_path(),
            _ => std::path::absolute(dir).unwrap_or_else(|_| dir.into()),
        };
        Self(configured.map(absolute))
    }

    pub fn display(&self) -> Option<String> {
        self.0.as_ref().map(|dir| dir.display().to_string())
    }

    pub fn is_set(&self) -> bool {
        self.0.is_some()
    }

    /// The real path of the directory that a request names: absolute, a URI, or relative to the configured one.
    pub fn resolve(&self, requested: Option<&str>) -> Result<PathBuf, Refusal> {
        let Some(configured) = &self.0 else {
            return Err(Refusal::bad_request(format!(
                "the job has no savepoint directory; start it with -D {KEY}=DIR"
            )));
        };
        let on_s3 = S3Url::parse(configured).ok().flatten();
        let root = if on_s3.is_some() { Ok(configured.clone()) } else { real_path(configured) };
        let root = root.map_err(|cause| {
            Refusal::bad_request(format!("cannot use {} ({KEY}): {cause}", configured.display()))
        })?;
        let Some(requested) = requested else { return Ok(root) };
        if requested.len() > MAX_PATH_BYTES {
            return Err(Refusal::bad_request(format!("a path has at most {MAX_PATH_BYTES} bytes")));
        }

        // One answer for every fault, so that a client learns nothing about the files outside.
        let target = match on_s3 {
            Some(root) => under_prefix(&root, requested),
            None => under_directory(&root, requested),
        };
        target.ok_or_else(|| {
            Refusal::forbidden(format!(
                "{requested} is not a directory under {} ({KEY})",
                configured.display()
            ))
        })
    }
}

fn under_directory(root: &Path, requested: &str) -> Option<PathBuf> {
    real_path(&root.join(local_path(requested)?)).ok().filter(|target| target.starts_with(root))
}

fn under_prefix(root: &S3Url, requested: &str) -> Option<PathBuf> {
    let target = match S3Url::parse(requested).ok()? {
        Some(url) => url,
        None if is_uri(requested) || requested.starts_with('/') => return None,
        None => root.join(requested).ok()?,
    };
    target.starts_with(root).then(|| target.to_path())
}

fn is_uri(text: &str) -> bool {
    text.starts_with("file:") || text.contains("://")
}

/// A relative path stays relative, since it is not the working directory that it starts from.
fn local_path(text: &str) -> Option<PathBuf> {
    if is_uri(text) { chainring_checkpoint::local_path(text).ok() } else { Some(text.into()) }
}

/// Resolves the links and `..` in a path whose last folders may not exist yet.
fn real_path(path: &Path) -> std::io::Result<PathBuf> {
    match path.canonicalize() {
        Err(error) if error.kind() == ErrorKind::NotFound => {
            let mut components = path.components();
            let Some(Component::Normal(name)) = components.next_back() else { return Err(error) };
            let real = real_path(components.as_path())?.join(name);
            // A dangling link is also "not found", but writing there would follow it.
            if real.is_symlink() { Err(error) } else { Ok(real) }
        }
        outcome => outcome,
    }
}
