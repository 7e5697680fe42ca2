//! Where a new job gets the `chainring` crate.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::{env, fmt, fs};

use anyhow::{Result, ensure};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;

pub enum Library {
    Git { url: String, rev: Option<String> },
    Checkout(PathBuf),
    Registry,
}

impl Library {
    pub fn git(url: String) -> Result<Self> {
        ensure!(
            url.contains("://") && !url.contains(char::is_control),
            "--git takes a URL that starts with https://, ssh:// or file://, and `{url}` does not"
        );
        Ok(Self::Git { url, rev: None })
    }

    /// The source that this command was built from, which is the one that its template fits.
    pub fn of_this_command() -> Self {
        let beside = Path::new(env!("CARGO_MANIFEST_DIR")).with_file_name("chainring");
        match install_record().and_then(|record| Self::installed_from_git(&record)) {
            Some(git) => git,
            None if beside.join("Cargo.toml").exists() => Self::Checkout(beside),
            None => Self::Registry,
        }
    }

    /// Cargo lists each install as `NAME VERSION (git+URL?QUERY#COMMIT)`.
    fn installed_from_git(record: &str) -> Option<Self> {
        #[derive(Deserialize)]
        struct Record {
            installs: BTreeMap<String, IgnoredAny>,
        }

        let prefix = concat!(env!("CARGO_PKG_NAME"), " ", env!("CARGO_PKG_VERSION"), " (git+");
        let Record { installs } = serde_json::from_str(record).ok()?;
        let source = installs.keys().find_map(|install| install.strip_prefix(prefix))?;
        let (url, rev) = source.strip_suffix(')')?.rsplit_once('#')?;
        let url = url.split_once('?').map_or(url, |(url, _)| url);
        Some(Self::Git { url: url.to_owned(), rev: Some(rev.to_owned()) })
    }

    /// Whether it is a folder of this machine, which a build elsewhere cannot reach.
    pub fn is_local(&self) -> bool {
        match self {
            Self::Git { url, .. } => url.starts_with("file://"),
            Self::Checkout(_) => true,
            Self::Registry => false,
        }
    }

    /// The value of the dependency in a manifest.
    pub fn to_toml(&self, features: &[&str]) -> String {
        // JSON's escapes are TOML's too.
        let quoted = |text: &str| Value::from(text);
        let version = quoted(env!("CARGO_PKG_VERSION"));
        let source = match self {
            Self::Git { url, rev: None } => format!("git = {}", quoted(url)),
            Self::Git { url, rev: Some(rev) } => {
                format!("git = {}, rev = {}", quoted(url), quoted(rev))
            }
            Self::Checkout(path) => format!("path = {}", quoted(&path.to_string_lossy())),
            Self::Registry if features.is_empty() => return version.to_string(),
            Self::Registry => format!("version = {version}"),
        };
        match features {
            [] => format!("{{ {source} }}"),
            _ => format!("{{ {source}, features = {} }}", Value::from(features)),
        }
    }
}

impl fmt::Display for Library {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Git { url, .. } => f.write_str(url),
            Self::Checkout(path) => path.display().fmt(f),
            Self::Registry => f.write_str("crates.io"),
        }
    }
}

/// What `cargo install` keeps beside the `bin` folder that it fills.
fn install_record() -> Option<String> {
    let root = env::current_exe().ok()?.parent()?.parent()?.to_owned();
    fs::read_to_string(root.join(".crates2.json")).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn finds_its_own_git_source_among_cargos_installs() {
        let installed = |source: &str| {
            let ours = format!("chainring-cli {} ({source})", env!("CARGO_PKG_VERSION"));
            let other = "other 1.0.0 (git+https://example.org/other#f00)";
            let record = serde_json::json!({ "installs": { other: {}, ours: {} } });
            Library::installed_from_git(&record.to_string()).map(|it| it.to_toml(&[]))
        };
        let pinned = r#"{ git = "https://example.org/c", rev = "abc" }"#;
        assert_eq!(installed("git+https://example.org/c#abc").unwrap(), pinned);
        assert_eq!(installed("git+https://example.org/c?tag=v1#abc").unwrap(), pinned);
        assert_eq!(installed("path+file:///c/crates/cli"), None);
    }

    #[test]
    fn a_version_with_features_becomes_a_table() {
        let version = env!("CARGO_PKG_VERSION");
        assert_eq!(Library::Registry.to_toml(&[]), format!(r#""{version}""#));
        let table = format!(r#"{{ version = "{version}", features = ["s3"] }}"#);
        assert_eq!(Library::Registry.to_toml(&["s3"]), table);
    }
}
