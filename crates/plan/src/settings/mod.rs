//! Layered settings, each value with its origin.

mod duration;
mod file;
pub mod keys;
mod listing;
mod operator;
mod origin;
mod size;
mod unknown;
mod values;

use std::collections::BTreeMap;
use std::time::Duration;

pub use duration::{ParseDurationError, parse_duration};
pub use keys::Key;
pub use listing::{EffectiveSetting, Notice};
pub(crate) use operator::OperatorKey;
pub use origin::Origin;
pub use size::parse_size;
pub use values::RestartStrategy;

use crate::{Cause, printable};

/// A setting or a config file that cannot be accepted.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{}", printable(.0))]
pub struct SettingsError(String);

/// A job's settings. Values are checked as they come in, so reading them cannot fail.
///
/// Which of two values wins depends on their [`Origin`]s. Only between equals does the later win.
#[derive(Clone, Default)]
pub struct Settings {
    /// The winning value of each key, under the key's current name.
    entries: BTreeMap<String, Entry>,
    /// The values that re-plans have overridden, kept so that those can be undone.
    before_replans: BTreeMap<String, Entry>,
}

#[derive(Clone)]
struct Entry {
    value: String,
    origin: Origin,
    /// The deprecated name that it was given under, if any.
    alias: Option<&'static str>,
}

impl Entry {
    /// Within a layer a key's current name beats a deprecated one, as in Flink.
    fn rank(&self) -> (u8, bool) {
        (self.origin.layer(), self.alias.is_none())
    }
}

impl Settings {
    /// Gives `key` a value, unless it has one from a stronger origin.
    ///
    /// An unknown key is an error under `chainring.` and on the command line. Elsewhere it is
    /// left to [`notices`](Self::notices), as are the keys of Flink that do not apply.
    pub fn set(&mut self, key: &str, value: &str, origin: Origin) -> Result<(), SettingsError> {
        let (key, value) = (key.trim(), value.trim());
        let known = keys::find(key);
        let checked = match (known, operator::split(key)) {
            (Some(known), _) => known.check(value),
            (None, Some((_, property))) => property.check(value),
            (None, None) => {
                unknown::admit(key, &origin)?;
                Ok(())
            }
        };
        checked.map_err(|expected| {
            SettingsError(format!("{key} is `{value}` ({origin}); expected {expected}"))
        })?;

        let name = known.map_or(key, |known| known.name());
        let alias = known.and_then(|known| known.aliases().iter().copied().find(|&a| a == key));
        let entry = Entry { value: value.to_owned(), origin, alias };
        if self.entries.get(name).is_none_or(|held| held.rank() <= entry.rank()) {
            let is_replan = entry.origin == Origin::Replan;
            let beaten = self.entries.insert(name.to_owned(), entry);
            if let Some(beaten) = beaten.filter(|it| is_replan && it.origin != Origin::Replan) {
                self.before_replans.insert(name.to_owned(), beaten);
            }
        }
        Ok(())
    }

    /// Applies a setting of a re-plan. An empty value undoes what re-plans have set for the key,
    /// unless it is a valid value for that key.
    pub fn replan(&mut self, key: &str, value: &str) -> Result<(), SettingsError> {
        let (key, known) = (key.trim(), keys::find(key.trim()));
        let property = known.or_else(|| Some(operator::split(key)?.1));
        if !value.trim().is_empty() || property.is_none_or(|it| it.check("").is_ok()) {
            return self.set(key, value, Origin::Replan);
        }
        let name = known.map_or(key, |known| known.name());
        if self.entries.get(name).is_some_and(|held| held.origin == Origin::Replan) {
            self.entries.remove(name);
            self.entries.extend(self.before_replans.remove_entry(name));
        }
        Ok(())
    }

    /// Applies `key=value`, as `-D` takes it.
    pub fn define(&mut self, definition: &str, origin: Origin) -> Result<(), SettingsError> {
        // An operator's name is more likely to hold `=` than the value of one of its settings is.
        let parts = if definition.starts_with(operator::PREFIX) {
            definition.rsplit_once('=')
        } else {
            definition.split_once('=')
        };
        let (key, value) = parts.ok_or_else(|| {
            SettingsError(format!("`{definition}` ({origin}) has no value; write key=value"))
        })?;
        self.set(key, value, origin)
    }

    /// Applies the text of a `config.yaml` or `flink-conf.yaml`, which messages will call `file`.
    /// After an error the settings are as they were.
    pub fn load(&mut self, text: &str, file: &str) -> Result<(), SettingsError> {
        let pairs = file::parse(text).map_err(|why| SettingsError(format!("{file}: {why}")))?;
        let origin = Origin::File(file.into());
        let mut loaded = self.clone();
        for (key, value) in pairs {
            loaded.set(&key, &value, origin.clone())?;
        }
        *self = loaded;
        Ok(())
    }

    /// The value of `key`, or its default.
    pub fn get<T>(&self, key: &Key<T>) -> T {
        (key.parse)(self.text(key)).expect("values are checked when set, and defaults by a test")
    }

    /// Every key that has been set, under its current name, with its value. Secrets are not hidden.
    pub fn stated(&self) -> impl Iterator<Item = (&str, &str)> {
        self.entries.iter().map(|(key, entry)| (key.as_str(), entry.value.as_str()))
    }

    /// Where the value of `key` came from.
    pub fn origin<T>(&self, key: &Key<T>) -> &Origin {
        self.entries.get(key.name).map_or(&Origin::Default, |entry| &entry.origin)
    }

    /// The longest that a record may wait for its batch to fill; `None` for no limit.
    pub fn buffer_timeout(&self) -> Option<Duration> {
        self.get(&keys::BUFFER_TIMEOUT).filter(|_| self.get(&keys::BUFFER_TIMEOUT_ENABLED))
    }

    /// The setting as the user wrote it, for messages.
    pub(crate) fn cause<T>(&self, key: &Key<T>) -> Cause {
        let alias = self.entries.get(key.name).and_then(|entry| entry.alias);
        Cause::setting(alias.unwrap_or(key.name), self.text(key), self.origin(key))
    }

    fn text<T>(&self, key: &Key<T>) -> &str {
        self.entries.get(key.name).map_or(key.default, |entry| &entry.value)
    }
}
