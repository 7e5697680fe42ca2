//! Keys with no meaning here: Flink's other keys, and mistakes.

use super::{Origin, SettingsError, keys, operator};
use crate::closest;

/// Refuses an unknown key where it can only be a mistake.
pub(super) fn admit(key: &str, origin: &Origin) -> Result<(), SettingsError> {
    if key.starts_with("chainring.") || (origin.is_command() && !is_flinks(key)) {
        Err(SettingsError(complaint(key, origin)))
    } else {
        Ok(())
    }
}

/// Says that `key` is unknown, and what may have been meant.
pub(super) fn complaint(key: &str, origin: &Origin) -> String {
    let advice = match intended(key) {
        Some(meant) => format!("; did you mean `{meant}`?"),
        None if key.starts_with(operator::PREFIX) => {
            let properties = operator::PROPERTIES.map(|property| property.name()).join(", ");
            format!("; expected {}NAME. and one of {properties}", operator::PREFIX)
        }
        None => String::new(),
    };
    format!("unknown setting `{key}` ({origin}){advice}")
}

/// Whether Flink has this key.
pub(super) fn is_flinks(key: &str) -> bool {
    // One of ours with a slip in it is a mistake, even within a family of Flink's.
    let is_slip = |ours: &&dyn keys::AnyKey| {
        ours.name().starts_with("table.")
            && (1..=2).contains(&strsim::levenshtein(key, ours.name()))
    };
    !keys::ALL.iter().any(is_slip)
        && flink_keys().any(|known| match known.strip_suffix('*') {
            Some(family) => key.starts_with(family) || family.strip_suffix('.') == Some(key),
            None => key == known,
        })
}

fn flink_keys() -> impl Iterator<Item = &'static str> {
    include_str!("flink_keys.txt").lines().filter(|line| !line.starts_with('#'))
}

/// The key, ours or Flink's, that `key` most likely stands for.
pub(super) fn intended(key: &str) -> Option<String> {
    let names = || keys::ALL.iter().flat_map(|key| [&[key.name()], key.aliases()].concat());
    // Failing a near miss, the key may lack its start or its end, as `parallelism` does.
    let (start, end) = (format!("{key}."), format!(".{key}"));
    closest(key, names().chain(flink_keys().filter(|known| !known.ends_with('*'))))
        .or_else(|| names().find(|name| name.starts_with(&start) || name.ends_with(&end)))
        .map(str::to_owned)
        .or_else(|| intended_for_operator(key))
}

fn intended_for_operator(key: &str) -> Option<String> {
    let (second_dot, _) = key.match_indices('.').nth(1)?;
    let (prefix, rest) = key.split_at(second_dot + 1);
    let (name, property) = rest.rsplit_once('.')?;
    let prefix = closest(prefix, [operator::PREFIX])?;
    let property = closest(property, operator::PROPERTIES.map(|property| property.name()))?;
    Some(format!("{prefix}{name}.{property}"))
}
