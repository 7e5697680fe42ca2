//! What a file's name says about where it has come from.

use std::path::{Path, PathBuf};

pub(super) fn name_of(path: &Path) -> &str {
    path.file_name().and_then(|name| name.to_str()).unwrap_or_default()
}

/// The name that a file had before it was compressed.
pub(super) fn unpacked_name(name: &str) -> &str {
    [".gz", ".zst"].iter().find_map(|end| name.strip_suffix(end)).unwrap_or(name)
}

/// The same for a file and its compressed copy beside it.
pub(super) fn unpacked_path(path: &Path) -> PathBuf {
    path.with_file_name(unpacked_name(name_of(path)))
}

/// The names of the logs that rotation would give this name: `app.log` for `app.log.1`,
/// `app.1.log` or `app-2024-05-17.log.gz`.
pub(super) fn rotated_from(name: &str) -> impl Iterator<Item = String> {
    let name = unpacked_name(name);
    let ends = [Some(name.len()), name.rfind('.')].into_iter().flatten();
    ends.flat_map(move |end| {
        let (stem, extension) = name.split_at(end);
        let starts = stem.match_indices(['.', '-', '_']).map(|(at, _)| at);
        let stamped = starts.filter(move |&at| at > 0 && is_stamp(&stem[at..]));
        stamped.map(move |at| format!("{}{extension}", &stem[..at]))
    })
}

/// A generation such as `.1`, or a date. `-1` is not one: it numbers files of a series.
fn is_stamp(text: &str) -> bool {
    let digits = text.bytes().filter(u8::is_ascii_digit).count();
    let is_generation = text.starts_with('.') && digits > 0 && digits + 1 == text.len();
    let is_in_date = |byte: u8| byte.is_ascii_digit() || b".-_:TZ".contains(&byte);
    is_generation || digits >= 6 && text.bytes().all(is_in_date)
}

/// Whether two names differ in their numbers alone, as those of a log's generations do.
pub(super) fn differ_in_numbers(one: &str, other: &str) -> bool {
    let words =
        |name: &str| name.replace(|it: char| it.is_ascii_digit() || ".-_:".contains(it), "");
    one != other && words(one) == words(other)
}

/// The letters that a name begins with, which any scheme of rotation keeps.
pub(super) fn stem(name: &str) -> &str {
    name.split(|it: char| !it.is_alphabetic()).next().unwrap_or_default()
}

/// Whether it is the name of a file that is compressed in a way that cannot be read.
pub(super) fn is_foreign_archive(name: &str) -> bool {
    [".xz", ".bz2", ".lz4", ".lzma", ".lz", ".lzo", ".br", ".zip", ".7z", ".Z"]
        .iter()
        .any(|end| name.ends_with(end))
}

/// Whether a rename is of the kind that ends an upload.
pub(super) fn ends_upload(from: &str, to: &str) -> bool {
    let is_longer = from.len() > to.len() && from.starts_with(to);
    is_longer || [".tmp", ".part"].iter().any(|end| from.ends_with(end))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rotation_is_told_from_a_series() {
        let is_rotated = |name| rotated_from(name).any(|original| original == "app.log");
        for name in ["app.log.1", "app.log.12.gz", "app.3.log", "app-2024-05-17.log.zst"] {
            assert!(is_rotated(name), "{name}");
        }
        for name in ["app.log", "app.log.gz", "app-2.log", "app.log.pos", "app2.log", "é.é"] {
            assert!(!is_rotated(name), "{name}");
        }
    }
}
