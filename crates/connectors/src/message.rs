//! Pieces of error messages.

use std::path::Path;
use std::{fmt, io};

use chainring_chain::{BoxError, Fallible, Permanent};

/// Displays text in quotes, cut short, with control characters escaped for the terminal's sake.
pub(crate) struct Excerpt<'a>(pub &'a str);

impl fmt::Display for Excerpt<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0.char_indices().nth(60) {
            Some((end, _)) => write!(f, "{:?}...", &self.0[..end]),
            None => write!(f, "{:?}", self.0),
        }
    }
}

/// Text that may hold pieces of input, cut short and safe to print.
pub(crate) fn printable(text: impl fmt::Display) -> String {
    const MOST: usize = 1000;
    let text = text.to_string();
    match text.char_indices().nth(MOST) {
        Some((end, _)) => format!("{}...", chainring_plan::printable(&text[..end])),
        None => chainring_plan::printable(&text).into_owned(),
    }
}

/// An error caused by the data itself. The job does not restart, as it would fail again.
pub(crate) fn permanent(message: impl Into<String>) -> BoxError {
    Permanent::new(message.into()).into()
}

/// Adds the action and the path to an I/O error.
pub(crate) trait Cannot<T> {
    fn cannot(self, action: &str, path: &Path) -> Fallible<T>;
}

impl<T> Cannot<T> for io::Result<T> {
    fn cannot(self, action: &str, path: &Path) -> Fallible<T> {
        self.map_err(|error| {
            let message = format!("cannot {action} {}: {error}", printable(path.display()));
            match error.raw_os_error() {
                Some(_) => io::Error::new(error.kind(), message).into(),
                // Not an OS error, so a restart would not help: a file has changed, or cannot be
                // decompressed.
                None => permanent(message),
            }
        })
    }
}

/// A name without what differs between `Pickup Zone`, `pickup_zone` and `pickupZone`.
pub(crate) fn simplify(name: &str) -> String {
    let simple: String = name.to_lowercase().chars().filter(|c| c.is_alphanumeric()).collect();
    if simple.is_empty() { name.to_owned() } else { simple }
}

/// Says that there is no `noun` named `wanted`, what was probably meant, and what there is.
pub(crate) fn no_such(noun: &str, wanted: &str, existing: &[String]) -> String {
    const LISTED: usize = 50;
    let lower = wanted.to_lowercase();
    let likeness = |name: &str| {
        let name = name.to_lowercase();
        let nested = name.rsplit('.').next() == Some(&lower);
        if nested { 0.99 } else { strsim::normalized_damerau_levenshtein(&lower, &name) }
    };
    let best = existing
        .iter()
        .filter(|name| name.len() <= 4 * wanted.len() + 64)
        .map(|name| (likeness(name), name))
        .filter(|(likeness, _)| *likeness >= 0.5)
        .min_by(|a, b| b.0.total_cmp(&a.0));
    let guess = best.map(|(_, name)| format!(" Did you mean {}?", Excerpt(name)));

    let mut names: Vec<_> = existing.iter().take(LISTED).map(|n| Excerpt(n).to_string()).collect();
    if existing.len() > LISTED {
        names.push(format!("and {} more", existing.len() - LISTED));
    }
    let (wanted, guess, names) = (Excerpt(wanted), guess.unwrap_or_default(), names.join(", "));
    let advice = match names.contains(char::REPLACEMENT_CHARACTER) {
        true => ". Some are not valid text; set the reader's `encoding`",
        false => "",
    };
    format!("there is no {noun} {wanted}.{guess} The {noun}s are {names}{advice}")
}
