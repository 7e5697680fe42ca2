//! From a URL on S3 to the objects that it stands for, by the rules of a local path.

use std::path::{Path, PathBuf};

use chainring_chain::Fallible;
use chainring_checkpoint::S3Url;
use glob::Pattern;

use crate::message::permanent;
use crate::read::listing::{has_wildcard, is_hidden};
use crate::read::order::sort_for_reading;
use crate::store::{Object, s3};

/// An input, cut before its last name, or before the first name that has a wildcard.
struct Input {
    folder: S3Url,
    names: Vec<String>,
}

impl Input {
    fn of(input: &Path) -> Fallible<Self> {
        let url = S3Url::parse(input)?;
        let url = url.ok_or_else(|| permanent("a source reads local files or S3, and not both"))?;
        let (text, bucket) = (url.to_string(), format!("s3://{}", url.bucket()));
        let names = Vec::from_iter(text[bucket.len()..].split('/').skip(1).map(str::to_owned));
        let wild = names.iter().position(|name| has_wildcard(name.as_ref()));
        let (above, names) = names.split_at(wild.unwrap_or(names.len().saturating_sub(1)));
        let folder = S3Url::parse(bucket)?.expect("it is a URL").join(&above.join("/"))?;
        Ok(Self { folder, names: names.to_vec() })
    }
}

pub fn may_hold(input: &Path, object: &Path) -> bool {
    Input::of(input).is_ok_and(|input| object.starts_with(input.folder.to_path()))
}

/// Each object with its URL. Empty ones are left out, as tools make such to stand for folders.
pub(super) fn list(input: &Path) -> Fallible<Vec<(PathBuf, Object)>> {
    let Input { folder, names } = Input::of(input)?;
    let first = names.first().map_or("", |name| name.split(['*', '?', '[']).next().unwrap_or(name));
    let mut objects = s3::list(&folder, first)?;
    let is_named = |object: &Object| {
        let mut own = object.name.split('/');
        names.iter().all(|name| own.next() == Some(name)) && !own.any(|it| is_hidden(it.as_ref()))
    };
    // A path that exists is never a pattern, even if its name has wildcards.
    if objects.iter().any(is_named) || !has_wildcard(input.as_os_str()) {
        objects.retain(is_named);
    } else {
        let patterns: Result<Vec<_>, _> = names.iter().map(|name| Pattern::new(name)).collect();
        let patterns = patterns.map_err(|error| {
            permanent(format!("{input:?} is neither an object nor a pattern: {}", error.msg))
        })?;
        objects.retain(|object| matches(&patterns, &Vec::from_iter(object.name.split('/'))));
    }
    objects.retain(|object| object.size > 0);
    sort_for_reading(&mut objects, |object| object.name.as_ref());
    Ok(objects.into_iter().map(|it| (format!("{folder}/{}", it.name).into(), it)).collect())
}

/// Whether the patterns match these names, or a folder above the last of them.
fn matches(patterns: &[Pattern], names: &[&str]) -> bool {
    let is_shown = |name: &&str| !is_hidden(name.as_ref());
    match (patterns, names) {
        ([], _) => names.iter().all(is_shown),
        (_, []) => false,
        ([pattern, later @ ..], [name, below @ ..]) if pattern.as_str() == "**" => {
            matches(later, names) || is_shown(name) && matches(patterns, below)
        }
        ([pattern, later @ ..], [name, below @ ..]) => {
            (is_shown(name) || is_hidden(pattern.as_str().as_ref()))
                && pattern.matches(name)
                && matches(later, below)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn patterns_match_as_on_a_disk() {
        let is_match = |pattern: &str, name: &str| {
            let patterns = Vec::from_iter(pattern.split('/').map(|it| Pattern::new(it).unwrap()));
            matches(&patterns, &Vec::from_iter(name.split('/')))
        };
        assert!(is_match("day-*/*.csv", "day-1/a.csv") && is_match("day-*", "day-1/x/a.csv"));
        assert!(is_match("**/*.csv", "a.csv") && is_match("**/*.csv", "x/y/a.csv"));
        assert!(is_match("_*.csv", "_a.csv") && !is_match("*.csv", "_a.csv"));
        assert!(!is_match("*.csv", "x/a.csv") && !is_match("**/*.csv", "_temporary/a.csv"));
        assert!(!is_match("day-*", "day-1/_SUCCESS"));
    }
}
