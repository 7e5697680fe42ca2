//! The order in which files are read, on a disk and on S3. A changelog's result depends on it.
//!
//! Names are compared word by word. Numbers go by their value, so `2.json` comes before `10.json`.
//! A word that has one width in all names goes by its bytes, which is right in any base: `0A`
//! comes after `09`.

use std::ffi::OsStr;
use std::path::Path;

pub(super) fn sort_for_reading<T>(files: &mut [T], path_of: impl Fn(&T) -> &Path) {
    let widths = common_widths(files.iter().map(&path_of));
    files.sort_by_cached_key(|file| {
        let names = path_of(file).iter().zip(&widths);
        Vec::from_iter(names.map(|(name, widths)| sort_key(name, widths)))
    });
}

/// Runs of letters and digits, and the runs between them.
fn words(name: &OsStr) -> impl Iterator<Item = &[u8]> {
    name.as_encoded_bytes().chunk_by(|a, b| a.is_ascii_alphanumeric() == b.is_ascii_alphanumeric())
}

/// For each level of the paths and each word of its names, the width if all have the same.
fn common_widths<'a>(paths: impl Iterator<Item = &'a Path>) -> Vec<Vec<Option<usize>>> {
    let mut levels = Vec::<Vec<_>>::new();
    for (level, name) in paths.flat_map(|path| path.iter().enumerate()) {
        levels.resize_with(levels.len().max(level + 1), Vec::new);
        for (index, word) in words(name).enumerate() {
            match levels[level].get_mut(index) {
                Some(width) if *width != Some(word.len()) => *width = None,
                Some(_) => {}
                None => levels[level].push(Some(word.len())),
            }
        }
    }
    levels
}

fn sort_key(name: &OsStr, widths: &[Option<usize>]) -> Vec<u8> {
    let mut key = Vec::new();
    for (word, width) in words(name).zip(widths) {
        if width.is_some() {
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
            "01JGFJJZ009 01JGFJJZ00A 01JGFJJZ010 01JGFJJZ0A0",
            "apple.csv fig.csv grape.csv",
        ] {
            let mut files = Vec::from_iter(series.split(' ').rev());
            sort_for_reading(&mut files, |name| name.as_ref());
            assert_eq!(files.join(" "), series);
        }
    }
}
