//! Lists the settings in effect, and warns of those that have no effect.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::{Entry, Origin, Settings, keys, operator, unknown};
use crate::printable;

const HIDDEN: &str = "******";

/// What marks a key as holding a secret, once case and separators are gone.
const SECRET_WORDS: [&str; 14] = [
    "password",
    "passwd",
    "passphrase",
    "secret",
    "token",
    "credential",
    "apikey",
    "accesskey",
    "accountkey",
    "privatekey",
    "servicekey",
    "auth",
    "jaas",
    "headers",
];

/// A setting in effect, fit to be shown.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct EffectiveSetting {
    /// The key's current name.
    pub key: String,
    /// Empty if unset, and `******` if it looks like a secret.
    pub value: String,
    /// A line of code, a config file, a flag, or `default`.
    pub origin: String,
    /// What the key does; `None` if it does not apply.
    pub description: Option<String>,
}

/// Something to tell the user about settings that were accepted.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Notice {
    /// These keys have no meaning here.
    NotApplicable(Vec<String>),
    /// A setting will not do what was probably meant.
    Warning(String),
}

impl fmt::Display for Notice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NotApplicable(keys) => {
                write!(f, "note: these settings do not apply here: {}", printable(&keys.join(", ")))
            }
            Self::Warning(message) => write!(f, "warning: {}", printable(message)),
        }
    }
}

impl Settings {
    /// A warning for each likely mistake, then at most one notice of all keys that do not apply.
    pub fn notices(&self) -> Vec<Notice> {
        let mut notices = Vec::new();
        let mut not_applicable = Vec::new();
        for (key, Entry { origin, .. }) in &self.entries {
            if description(key).is_some() {
                continue;
            }
            // A config file may serve plug-ins too, so there only a near miss is suspect.
            let suspect = || !matches!(origin, Origin::File(_)) || unknown::intended(key).is_some();
            if !unknown::is_flinks(key) && suspect() {
                notices.push(Notice::Warning(unknown::complaint(key, origin)));
            } else {
                not_applicable.push(key.clone());
            }
        }
        if !not_applicable.is_empty() {
            notices.push(Notice::NotApplicable(not_applicable));
        }
        notices
    }

    /// Every key that is known or was set, in alphabetical order, with secrets hidden.
    pub fn effective(&self) -> Vec<EffectiveSetting> {
        let defaults = keys::ALL
            .iter()
            .filter(|key| !self.entries.contains_key(key.name()))
            .map(|key| shown(key.name(), key.default(), &Origin::Default));
        let mut all: Vec<_> = self.given().chain(defaults).collect();
        all.sort_by(|a, b| a.key.cmp(&b.key));
        all
    }

    fn given(&self) -> impl Iterator<Item = EffectiveSetting> {
        self.entries.iter().map(|(key, entry)| shown(key, &entry.value, &entry.origin))
    }
}

/// Hides secrets, as the listing does.
impl fmt::Debug for Settings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_map().entries(self.given().map(|setting| (setting.key, setting.value))).finish()
    }
}

fn description(key: &str) -> Option<&'static str> {
    let known = keys::find(key).or_else(|| Some(operator::split(key)?.1));
    known.map(|known| known.description())
}

fn shown(key: &str, value: &str, origin: &Origin) -> EffectiveSetting {
    let description = description(key);
    // No key of ours is a secret, though an operator may well be called `tokenize`. The value of a
    // foreign key may itself hold settings, as JVM options do.
    let foreign_secret = description.is_none()
        && (names_secret(key) || (value.contains('=') && names_secret(value)));
    let secret = foreign_secret || has_login(value);
    EffectiveSetting {
        key: key.to_owned(),
        value: if secret { HIDDEN } else { value }.to_owned(),
        origin: origin.to_string(),
        description: description.map(str::to_owned),
    }
}

fn names_secret(text: &str) -> bool {
    let text = text.to_lowercase();
    let squeezed = text.replace(['.', '-', '_'], "");
    text.ends_with(".key") || SECRET_WORDS.iter().any(|word| squeezed.contains(word))
}

/// Whether the value is like `scheme://user:password@host`.
fn has_login(value: &str) -> bool {
    let login = value.split_once("://").and_then(|(_, rest)| rest.split_once('@'));
    login.is_some_and(|(login, _)| login.contains(':'))
}
