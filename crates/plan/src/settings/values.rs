//! Parsers for the values of settings.

use std::ops::RangeInclusive;
use std::time::Duration;

use super::duration::{EXPECTED, parse_duration};
use crate::{Chaining, PARALLELISM_LIMIT};

/// A value, or the words that complete "expected ...".
pub(super) type Parsed<T> = Result<T, String>;

/// Flink's counts are Java `int`s, and the largest stands for "no limit".
const LARGEST_COUNT: usize = i32::MAX as usize;

/// What a job does after a failure.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RestartStrategy {
    /// It fails.
    None,
    /// It restarts a set number of times, after the same delay each time.
    FixedDelay,
    /// It restarts after the same delay each time, unless failures come too close together.
    FailureRate,
    /// It restarts after ever longer delays.
    ExponentialDelay,
}

/// The empty text is "unset".
pub(super) fn optional<T>(text: &str, parse: impl Fn(&str) -> Parsed<T>) -> Parsed<Option<T>> {
    (!text.is_empty()).then(|| parse(text)).transpose()
}

/// Flink also writes "unset" as -1 for some keys.
pub(super) fn unless_minus_one<T>(text: &str, parse: fn(&str) -> Parsed<T>) -> Parsed<Option<T>> {
    match text.trim_end_matches("ms").trim_end() {
        "-1" => Ok(None),
        _ => optional(text, parse).map_err(|expected| format!("{expected}, or -1 for none")),
    }
}

pub(super) fn name(text: &str) -> Parsed<String> {
    if text.is_empty() { Err("a name".to_owned()) } else { Ok(text.to_owned()) }
}

pub(super) fn optional_text(text: &str) -> Parsed<Option<String>> {
    optional(text, name)
}

pub(super) fn list(text: &str) -> Parsed<Vec<String>> {
    let items = text.split([',', ';']).map(str::trim).filter(|item| !item.is_empty());
    Ok(items.map(str::to_owned).collect())
}

/// As Flink divides `io.tmp.dirs`.
pub(super) fn directories(text: &str) -> Parsed<Vec<std::path::PathBuf>> {
    if text.contains("://") {
        return Err("directories on this machine, as paths".to_owned());
    }
    let paths = text.split(',').map(str::trim).flat_map(std::env::split_paths);
    Ok(paths.filter(|path| !path.as_os_str().is_empty()).collect())
}

pub(super) fn boolean(text: &str) -> Parsed<bool> {
    text.to_lowercase().parse().map_err(|_| "true or false".to_owned())
}

pub(super) fn whole(text: &str, range: RangeInclusive<usize>) -> Parsed<usize> {
    let number = text.parse().ok().filter(|number| range.contains(number));
    number.ok_or_else(|| format!("a whole number from {} to {}", range.start(), range.end()))
}

pub(super) fn count(text: &str) -> Parsed<usize> {
    whole(text, 0..=LARGEST_COUNT)
}

pub(super) fn positive(text: &str) -> Parsed<usize> {
    whole(text, 1..=LARGEST_COUNT)
}

pub(super) fn parallelism(text: &str) -> Parsed<usize> {
    whole(text, 1..=PARALLELISM_LIMIT)
}

pub(super) fn factor(text: &str, range: RangeInclusive<f64>) -> Parsed<f64> {
    let number = text.parse().ok().filter(|number| range.contains(number));
    number.ok_or_else(|| format!("a number from {} to {}", range.start(), range.end()))
}

pub(super) fn duration(text: &str) -> Parsed<Duration> {
    parse_duration(text).map_err(|_| EXPECTED.to_owned())
}

pub(super) fn positive_duration(text: &str) -> Parsed<Duration> {
    let positive = Some(duration(text)?).filter(|duration| !duration.is_zero());
    positive.ok_or_else(|| "a duration above zero".to_owned())
}

/// A duration for which zero means "off".
pub(super) fn duration_or_off(text: &str) -> Parsed<Option<Duration>> {
    Ok(unless_minus_one(text, duration)?.filter(|duration| !duration.is_zero()))
}

pub(super) fn restart_strategy(text: &str) -> Parsed<RestartStrategy> {
    match squeezed(text).as_str() {
        "none" | "off" | "disable" => Ok(RestartStrategy::None),
        "fixeddelay" => Ok(RestartStrategy::FixedDelay),
        "exponentialdelay" => Ok(RestartStrategy::ExponentialDelay),
        "failurerate" => Ok(RestartStrategy::FailureRate),
        _ => Err("none, fixed-delay, failure-rate or exponential-delay".to_owned()),
    }
}

/// One of two words, in any case.
pub(super) fn either(text: &str, words: [&'static str; 2]) -> Parsed<&'static str> {
    words.into_iter().find(|word| word.eq_ignore_ascii_case(text)).ok_or_else(|| words.join(" or "))
}

pub(super) fn chaining(text: &str) -> Parsed<Chaining> {
    match squeezed(text).as_str() {
        "default" => Ok(Chaining::Default),
        "startnewchain" => Ok(Chaining::StartNewChain),
        "disabled" => Ok(Chaining::Disabled),
        "join" => Ok(Chaining::Join),
        _ => Err("default, start-new-chain, disabled or join".to_owned()),
    }
}

fn squeezed(text: &str) -> String {
    text.to_lowercase().replace(['-', '_'], "")
}
