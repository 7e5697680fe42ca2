//! The order in which files are read, on a disk and on S3. A changelog's result depends on it.
//!
//! Names are compared word by word. Numbers go by their value, so `2.json` comes before `10.json`.
//! Ids that have one width in their folder go by their bytes, which is right in any base: `0A`
//! comes after `09`.

use std::collections::{HashMap, HashSet};
use std::ffi::OsStr;
use std::iter::zip;
use std::path::{Path, PathBuf};

/// A folder, and an index among the words of its names.
type Place<'a> = (&'a Path, usize);

pub(super) fn sort_for_reading<T>(files: &mut [T], path_of: impl Fn(&T) -> &Path) {
    let paths = Vec::from_iter(files.iter().map(|file| path_of(file).to_owned()));
    let ids = places_of_ids(&paths);
    files.sort_by_cached_key(|file| {
        let keys = names(path_of(file)).map(|(folder, name)| sort_key(folder, name, &ids));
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

/// Hexadecimal, perhaps after a prefix, or as long as a TSID or a ULID.
///
/// A word with no digit sorts alike either way.
fn may_be_id(word: &[u8]) -> bool {
    let hexadecimal = word.iter().rev().take_while(|byte| byte.is_ascii_hexdigit()).count();
    let long = if word.iter().any(u8::is_ascii_lowercase) { 20 } else { 13 };
    word.iter().any(u8::is_ascii_digit) && (hexadecimal >= word.len().min(8) || word.len() >= long)
}

/// The places whose ids have one width, and letters where others have digits.
///
/// Ids of a single shape, such as dates after a prefix, are in order by their numbers too.
fn places_of_ids(paths: &[PathBuf]) -> HashSet<Place<'_>> {
    let (mut firsts, mut places, mut uneven) = (HashMap::new(), HashSet::new(), HashSet::new());
    for (folder, name) in paths.iter().flat_map(|path| names(path)) {
        for (index, word) in words(name).enumerate().filter(|(_, word)| may_be_id(word)) {
            let first = *firsts.entry((folder, index)).or_insert(word);
            if first.len() != word.len() {
                uneven.insert((folder, index));
            } else if zip(first, word).any(|(a, b)| a.is_ascii_digit() != b.is_ascii_digit()) {
                places.insert((folder, index));
            }
        }
    }
    &places - &uneven
}

fn sort_key(folder: &Path, name: &OsStr, ids: &HashSet<Place<'_>>) -> Vec<u8> {
    let mut key = Vec::new();
    for (index, word) in words(name).enumerate() {
        // An id with a suffix, such as `0Afix`, belongs among the others.
        if (may_be_id(word) || word[0].is_ascii_digit()) && ids.contains(&(folder, index)) {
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
            "20240101.json 20240102.json 20240103T1200.json 20240104.json",
            "2024-01-01.json 2024-01-02T06.json 2024-01-03.json",
            "001.json 002.json 002fix.json 003.json",
            "T10:00:05.123Z.json T10:00:07Z.json T10:00:08.001Z.json",
            "09.json 0A.json 0Afix.json 10.json",
            "0x00000009 0x0000000A 0x00000010",
            "wal00000009 wal0000000A wal00000010",
            "0AWE5HZP3SK09 0AWE5HZP3SK0A 0AWE5HZP3SK10",
            "export20240101.json export20240102v2.json export20240103.json",
            "orders20240101.json orders20240103T1200.json",
            "9orders.json 10orders.json db1.json",
            "apple.csv fig.csv grape.csv",
        ] {
            let mut files = Vec::from_iter(series.split(' ').rev());
            sort_for_reading(&mut files, |name| name.as_ref());
            assert_eq!(files.join(" "), series);
        }
    }
}
