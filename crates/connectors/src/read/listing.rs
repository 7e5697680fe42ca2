//! From the paths that a user gave to the files that they stand for.

use std::ffi::OsStr;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use chainring_chain::{BoxError, Fallible};
use glob::{MatchOptions, Pattern};
use walkdir::WalkDir;

use super::fault::unreadable;
use super::order::sort_for_reading;
use crate::message::{Cannot, printable};

/// Whether `path` is a pipe or a device, which can be read only once.
pub fn is_pipe(path: &Path) -> bool {
    path.metadata().is_ok_and(|metadata| !metadata.is_file() && !metadata.is_dir())
}

/// The same for every way to name a file. An anonymous pipe has no canonical path.
pub(super) fn canonical(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| path.to_owned())
}

/// Fails if `input` is neither there nor a pattern.
pub(super) fn require(input: &Path) -> Fallible {
    if pattern(input).is_none() {
        input.metadata().cannot("read", input)?;
    }
    Ok(())
}

/// The files that `input` stands for, which are none if it is missing.
pub(super) fn list(input: &Path) -> Fallible<Vec<PathBuf>> {
    let mut files = Vec::new();
    for path in matches(input)? {
        match path.metadata() {
            Ok(metadata) if metadata.is_dir() => walk(&path, &mut files)?,
            Ok(_) => files.push(path),
            Err(error) => pass_over(error, &path)?,
        }
    }
    if let Some(path) = files.iter().find(|path| path.to_str().is_none()) {
        return Err(io::Error::other("its name is not UTF-8")).cannot("read", path);
    }
    sort_for_reading(&mut files, PathBuf::as_path);
    Ok(files)
}

/// The error for an input that stands for no file.
pub(super) fn nothing_in(input: &Path) -> BoxError {
    let what =
        if pattern(input).is_none() { "there is no file to read in" } else { "no file matches" };
    format!("{what} {}", printable(input.display())).into()
}

/// The directory under which all files of `input` lie.
pub(super) fn root(input: &Path) -> PathBuf {
    match pattern(input) {
        Some(_) => input.iter().take_while(|part| !has_wildcard(part)).collect(),
        None if input.is_dir() => input.to_owned(),
        None => input.parent().unwrap_or(input).to_owned(),
    }
}

/// The suffixes of `path`, by whole components, longest first.
pub(super) fn tails(path: &Path) -> impl Iterator<Item = PathBuf> {
    (1..path.iter().count()).map(|skipped| path.iter().skip(skipped).collect())
}

pub fn has_wildcard(text: &OsStr) -> bool {
    text.as_encoded_bytes().iter().any(|byte| b"*?[".contains(byte))
}

/// A path that exists is never a pattern, even if its name has wildcards.
fn pattern(input: &Path) -> Option<&str> {
    input.to_str().filter(|_| has_wildcard(input.as_os_str()) && !input.exists())
}

/// Writers keep unfinished files under such names.
pub(super) fn is_hidden(name: &OsStr) -> bool {
    matches!(name.as_encoded_bytes(), [b'.' | b'_', ..])
}

/// Expands a pattern. A hidden name matches only a component that also starts with `.` or `_`.
fn matches(input: &Path) -> Fallible<Vec<PathBuf>> {
    let Some(pattern) = pattern(input) else { return Ok(vec![input.to_owned()]) };
    let as_in_a_shell = MatchOptions { require_literal_leading_dot: true, ..MatchOptions::new() };
    let paths = glob::glob_with(pattern, as_in_a_shell)
        .map_err(|error| format!("{pattern:?} is neither a file nor a pattern: {}", error.msg))?;
    let hidden_parts = input.iter().filter(|part| is_hidden(part)).filter_map(OsStr::to_str);
    let asked_for: Vec<_> = hidden_parts.filter_map(|part| Pattern::new(part).ok()).collect();
    let is_shown = |name: &OsStr| {
        !is_hidden(name) || asked_for.iter().any(|part| part.matches_path(name.as_ref()))
    };
    let mut shown = Vec::new();
    for found in paths {
        let path = found.as_deref().unwrap_or_else(|error| error.path()).to_owned();
        match found {
            _ if !path.iter().all(is_shown) => {}
            Ok(_) => shown.push(path),
            Err(error) => pass_over(error.into(), &path)?,
        }
    }
    Ok(shown)
}

fn walk(directory: &Path, files: &mut Vec<PathBuf>) -> Fallible {
    let entries = WalkDir::new(directory).follow_links(true).sort_by_file_name().min_depth(1);
    for entry in entries.into_iter().filter_entry(|entry| !is_hidden(entry.file_name())) {
        match entry {
            Ok(entry) if entry.file_type().is_file() => files.push(entry.into_path()),
            Ok(_) => {}
            Err(error) => {
                let path = error.path().unwrap_or(directory).to_owned();
                // The only other error is a link to an ancestor, whose files are listed anyway.
                if let Some(error) = error.into_io_error() {
                    pass_over(error, &path)?;
                }
            }
        }
    }
    Ok(())
}

/// Fails unless `path`, which cannot be read, is known to hold no input.
fn pass_over(error: io::Error, path: &Path) -> Fallible {
    let holds_nothing = match error.kind() {
        ErrorKind::NotFound => true,
        // A file system has this at its top, for root alone.
        ErrorKind::PermissionDenied => path.ends_with("lost+found"),
        _ => path.read_link().is_ok_and(|target| path.with_file_name(target) == path),
    };
    if holds_nothing { Ok(()) } else { Err(unreadable(error, path)) }
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;

    #[test]
    fn links_that_lead_in_a_circle_are_passed_over() {
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("a"), "").unwrap();
        for (link, target) in [("latest", "."), ("itself", "itself")] {
            std::os::unix::fs::symlink(target, folder.path().join(link)).unwrap();
        }
        assert_eq!(list(folder.path()).unwrap(), [folder.path().join("a")]);
    }

    #[test]
    fn denied_access_ends_the_job_unless_it_is_to_lost_and_found() {
        let denied = |path: &str| pass_over(io::Error::from_raw_os_error(13), path.as_ref());
        denied("in/lost+found").unwrap();
        let error = denied("in/day").unwrap_err();
        assert!(error.is::<chainring_chain::Permanent>() && error.to_string().contains("in/day"));
    }
}
