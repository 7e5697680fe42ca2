//! Detects key types whose equal values can serialize differently, such as a case-insensitive
//! string.
//!
//! A key's group comes from its serialized form, but its state is looked up by `Eq`. So two such
//! forms of one key would go to two subtasks, each with a part of its state. The only way to find
//! out in advance is to try: change a key's bytes a little, decode them, and compare with `Eq`.

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::value::{Token, Tokens};
use crate::{Error, KeyHasher, from_slice, to_vec};

/// Only so many tokens at the start of a key are changed, as each costs a copy of the key.
const TOKENS_CHANGED: usize = 64;

/// A key that equals `key` and has another hash, if a small change gives one.
pub fn other_spelling<K: Serialize + DeserializeOwned + Eq>(key: &K) -> Option<K> {
    let mut hasher = KeyHasher::default();
    let hash = hasher.hash(key).ok()?;
    let changed = small_changes(&to_vec(key).ok()?).ok()?;
    let mut others = changed.iter().filter_map(|bytes| from_slice::<K>(bytes).ok());
    others.find(|other| other == key && hasher.hash(other).is_ok_and(|it| it != hash))
}

/// Variations of `bytes` that a custom `Eq` often ignores: case, trailing space, order, and the
/// value of a flag or a number.
fn small_changes(bytes: &[u8]) -> Result<Vec<Vec<u8>>, Error> {
    let (mut tokens, mut changed) = (Tokens(bytes), Vec::new());
    for _ in 0..TOKENS_CHANGED {
        let before = &bytes[..bytes.len() - tokens.0.len()];
        let Ok(token) = tokens.read() else { break };
        let replacements = match token {
            Token::Bool(value) => vec![to_vec(&!value)?],
            Token::Unsigned(value) => vec![to_vec(&(value ^ 1))?],
            Token::Signed(value) => vec![to_vec(&(value ^ 1))?],
            Token::Str(text) => {
                let others = [text.to_lowercase(), text.to_uppercase(), format!("{text} ")];
                others.iter().map(to_vec).collect::<Result<_, _>>()?
            }
            Token::Array(2..) | Token::Map(2..) => {
                changed.push(with_first_two_swapped(bytes, tokens, token)?);
                continue;
            }
            _ => continue,
        };
        changed.extend(replacements.iter().map(|new| [before, new, tokens.0].concat()));
    }
    Ok(changed)
}

/// Swaps two elements, or the values of two fields. `rest` is at the container's contents.
fn with_first_two_swapped(
    bytes: &[u8],
    mut rest: Tokens<'_>,
    container: Token<'_>,
) -> Result<Vec<u8>, Error> {
    let before = &bytes[..bytes.len() - rest.0.len()];
    let mut next = || {
        let name = if matches!(container, Token::Map(_)) { rest.value()? } else { &[] };
        Ok::<_, Error>((name, rest.value()?))
    };
    let ((first_name, first), (second_name, second)) = (next()?, next()?);
    Ok([before, first_name, second, second_name, first, rest.0].concat())
}
