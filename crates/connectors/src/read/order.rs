//! The order in which files are read, on a disk and on S3. A changelog's result depends on it.
//!
//! Names are compared word by word. Numbers go by their value, so `2.json` comes before `10.json`.
//! Ids that have one width in their folder go by their bytes, which is right in any base: `0A`
//! comes after `09`.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

/// For a folder and a place among the words of its names, the width that all ids there have.
type Widths<'a> = HashMap<(&'a Path, usize), Option<usize>>;

pub(super) fn sort_for_reading<T>(files: &mut [T], path_of: impl Fn(&T) -> &Path) {
    let paths = Vec::from_iter(files.iter().map(|file| path_of(file).to_owned()));
    let widths = common_widths(&paths);
    files.sort_by_cached_key(|file| {
        let keys = names(path_of(file)).map(|(folder, name)| sort_key(folder, name, &widths));
        Vec::from_iter(keys)
    });
}

/// The names in a path from the top down, each with its folder.
fn names(path: &Path) -> impl Iterator<Item = (&Path, &OsStr)> {
    let folders = Vec::from_iter(path.ancestors().skip(1));
    let above_root = path.has_root().then_some(Path::new(""));
    above_root.into_iter().chain(folders.into_iter().rev()).zip(path)
}

/// Runs of letters and digits, and the runs between them.
fn words(name: &OsStr) -> impl Iterator<Item = &[u8]> {
    name.as_encoded_bytes().chunk_by(|a, b| a.is_ascii_alphanumeric() == b.is_ascii_alphanumeric())
}

/// Hexadecimal, or as long as a ULID and its like. A word with no digit sorts alike either way.
fn may_be_id(word: &[u8]) -> bool {
    word.iter().any(u8::is_ascii_digit)
        && (word.len() >= 20 || word.iter().all(u8::is_ascii_hexdigit))
}

fn common_widths(paths: &[PathBuf]) -> Widths<'_> {
    let mut widths = Widths::new();
    for (folder, name) in paths.iter().flat_map(|path| names(path)) {
        for (place, word) in words(name).enumerate().filter(|(_, word)| may_be_id(word)) {
            let width = widths.entry((folder, place)).or_insert(Some(word.len()));
            width.take_if(|width| *width != word.len());
        }
    }
    widths
}

fn sort_key(folder: &Path, name: &OsStr, widths: &Widths<'_>) -> Vec<u8> {
    let mut key = Vec::new();
    for (place, word) in words(name).enumerate() {
        if may_be_id(word) && widths[&(folder, place)].is_some() {
            key.extend(word);
            continue;
        }
        for run in word.chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit()) {
            let zeros = run.iter().take_while(|byte| **byte == b'0').count();
            // A number is preceded by its length.
            if run[0].is_ascii_digit() {
                key.extend([b'0', (run.len() - zeros) as u8]);
            }
            key.extend(&run[zeros..]);
        }
    }
    key
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_series_is_read_in_the_order_in_which_it_counts() {
        for series in [
            "1.json 2.json 10.json 011.json",
            "part2.csv part10.csv rest.csv",
            "2024-9-30.csv 2024-10-1.csv",
            "month=2/b.csv month=10/a.csv",
            "00000009.json 0000000A.json 00000019.json 0000001A.json",
            "lsn-9F-2.json lsn-9F-10.json lsn-A0-1.json",
            "01JGFJJZ000000000000000009 01JGFJJZ00000000000000000Z 01JGFJJZ000000000000000010",
            "00000009.json 0000000A.json done init1.json",
            "/a/00000009.json /a/0000000A.json /b/2.json /b/10.json",
            "./09/x.json ./0A/x.json",
            "d9h23.json d10h0.json",
            "apple.csv fig.csv grape.csv",
        ] {
            let mut files = Vec::from_iter(series.split(' ').rev());
            sort_for_reading(&mut files, |name| name.as_ref());
            assert_eq!(files.join(" "), series);
        }
    }
}
