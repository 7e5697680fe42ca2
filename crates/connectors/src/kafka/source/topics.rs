//! Which topics a source reads.

use std::fmt;

use chainring_chain::Fallible;
use regex_lite::Regex;

use crate::message::Excerpt;

#[derive(Clone, Debug)]
pub(in crate::kafka) enum Topics {
    Named(Vec<String>),
    Matching(String),
}

impl Topics {
    pub(super) fn includes(&self, topic: &str) -> Fallible<bool> {
        match self {
            Self::Named(names) => Ok(names.iter().any(|name| name == topic)),
            Self::Matching(pattern) => Ok(matcher(pattern)?(topic)),
        }
    }

    pub(super) fn is_pattern(&self) -> bool {
        matches!(self, Self::Matching(_))
    }
}

pub(super) fn matcher(pattern: &str) -> Fallible<impl Fn(&str) -> bool> {
    let whole = Regex::new(&format!("^(?:{pattern})$"))
        .map_err(|error| format!("{} is no regular expression: {error}", Excerpt(pattern)))?;
    Ok(move |name: &str| !name.starts_with("__") && whole.is_match(name))
}

impl fmt::Display for Topics {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Named(names) => write!(f, "among {names:?}"),
            Self::Matching(pattern) => write!(f, "matched by {}", Excerpt(pattern)),
        }
    }
}
