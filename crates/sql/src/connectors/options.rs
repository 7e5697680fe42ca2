//! The options after `WITH`.

use std::str::FromStr;
use std::time::Duration;

use chainring_plan::{parse_duration, parse_size};

use crate::error::Place;
use crate::{Error, Result, secrets};

/// A table's options. Messages point at a value in the script, and never repeat it.
#[derive(Clone, Default)]
pub struct Options(Vec<(String, String, Place)>);

/// An option as the reference shows it: its key, its default, and what it does.
///
/// In the key, `#` stands for a column and `*` for anything.
pub type OptionSpec = (&'static str, &'static str, &'static str);

fn fits(key: &str, pattern: &str) -> bool {
    match pattern.split_once(['#', '*']) {
        Some((start, end)) => key
            .strip_prefix(start)
            .is_some_and(|rest| rest.len() > end.len() && rest.ends_with(end)),
        None => key == pattern,
    }
}

impl Options {
    pub(crate) fn set(&mut self, key: &str, value: &str, place: Place) {
        self.0.retain(|(other, ..)| other != key);
        self.0.push((key.to_owned(), value.to_owned(), place));
    }

    pub(crate) fn has(&self, key: &str) -> bool {
        self.keys().any(|other| other == key)
    }

    pub(crate) fn keys(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(|(key, ..)| &**key)
    }

    /// Gives an error the place of an option.
    pub(crate) fn locate(&self, key: &str, error: Error) -> Error {
        self.0.iter().filter(|it| it.0 == key).fold(error, |error, it| error.at(&it.2))
    }

    /// Refuses any key that is not among the specs, each of which goes with a prefix.
    pub fn allow(&self, specs: &[(&str, &[OptionSpec])]) -> Result {
        let known = specs.iter().flat_map(|(prefix, specs)| {
            specs.iter().map(move |spec| format!("{prefix}{}", spec.0))
        });
        let known = Vec::from_iter(known.chain(["connector".to_owned()]));
        let Some(key) = self.keys().find(|key| !known.iter().any(|pattern| fits(key, pattern)))
        else {
            return Ok(());
        };
        let error = match super::specs::LACKING.iter().any(|pattern| fits(key, pattern)) {
            true => Error::new(format_args!("Flink's option '{key}' is not supported")),
            false => Error::new(format_args!("this connector has no option '{key}'"))
                .suggest(key, known.iter().map(String::as_str)),
        };
        Err(self.locate(key, error))
    }

    /// All keys and values, as they are written.
    pub(crate) fn stated(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(key, value, _)| (&**key, &**value))
    }

    /// The value, with variables of the environment filled in.
    pub fn get(&self, key: &str) -> Result<Option<String>> {
        let value = self.0.iter().find(|it| it.0 == key);
        value
            .map(|(_, value, place)| secrets::expand(value).map_err(|error| error.at(place)))
            .transpose()
    }

    /// The same for one that must be there.
    pub fn required(&self, key: &str) -> Result<String> {
        self.get(key)?.ok_or_else(|| Error::new(format_args!("the table needs the option '{key}'")))
    }

    pub(crate) fn read<T>(
        &self,
        key: &str,
        expected: &str,
        parse: impl FnOnce(&str) -> Option<T>,
    ) -> Result<Option<T>> {
        let invalid = || self.locate(key, Error::new(format_args!("'{key}' must be {expected}")));
        self.get(key)?.map(|value| parse(&value).ok_or_else(invalid)).transpose()
    }

    /// A number.
    pub fn parsed<T: FromStr>(&self, key: &str) -> Result<Option<T>> {
        self.read(key, "a number in its range", |value| value.trim().parse().ok())
    }

    pub(crate) fn flag(&self, key: &str) -> Result<Option<bool>> {
        self.read(key, "true or false", |value| value.to_lowercase().parse().ok())
    }

    pub(crate) fn is_set(&self, key: &str) -> Result<bool> {
        Ok(self.flag(key)? == Some(true))
    }

    pub(crate) fn duration(&self, key: &str) -> Result<Option<Duration>> {
        self.read(key, "a length of time, such as '10 s'", |value| parse_duration(value).ok())
    }

    pub(crate) fn size(&self, key: &str) -> Result<Option<u64>> {
        self.read(key, "a size, such as '128 MB'", |value| {
            parse_size(value).map(|bytes| bytes as u64)
        })
    }

    /// Case does not matter.
    pub(crate) fn choice(
        &self,
        key: &str,
        choices: &[&'static str],
    ) -> Result<Option<&'static str>> {
        let expected = format!("one of '{}'", choices.join("', '"));
        self.read(key, &expected, |value| {
            choices.iter().copied().find(|choice| choice.eq_ignore_ascii_case(value))
        })
    }

    /// One ASCII character, which may be spelt `\t`.
    pub(crate) fn mark(&self, key: &str) -> Result<Option<u8>> {
        self.read(key, "one ASCII character", |value| match value.as_bytes() {
            br"\t" => Some(b'\t'),
            [mark] => Some(*mark),
            _ => u8::from_str_radix(value.strip_prefix(r"\u00")?, 16).ok().filter(u8::is_ascii),
        })
    }
}
