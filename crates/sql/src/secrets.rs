//! Keeps passwords out of scripts, and out of all that quotes a script.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::{Captures, Regex};

use crate::{Error, Result};

/// As Flink's list, with what a URL's parameters and a registry's login are called.
const SECRET_KEY: &str =
    r"password|secret|token|jaas\.config|api-?key|user-info|credential|service-key";

/// The group that is not the whole match is the secret.
static SECRETS: LazyLock<Regex> = LazyLock::new(|| {
    // A mistake in the quotes is just what gets a line quoted.
    let value = r#"'((?:[^']|'')*)|"([^"\n]*)|`([^`\n]*)"#;
    let option = format!(
        r#"(?:{SECRET_KEY})[\w.-]*(?:['"`]?\s*[=:]\s*(?:{value}|([^\s,)&;']+))|'\s*'((?:[^']|'')*))"#
    );
    let in_url = r"[?&;]\w*password=([^&;'\s]*)|://[^/:@'\s]*:([^/'\s]*)@";
    Regex::new(&format!("(?i){option}|{in_url}")).expect("the pattern is valid")
});

/// The text with a `*` for each byte of a secret, so that offsets into it still hold.
pub fn masked(text: &str) -> Cow<'_, str> {
    SECRETS.replace_all(text, |found: &Captures<'_>| {
        let whole = found.get_match();
        let mut masked = whole.as_str().to_owned();
        for secret in found.iter().skip(1).flatten() {
            let stars = secret.as_str().bytes().map(|it| if it == b'\n' { '\n' } else { '*' });
            let range = secret.start() - whole.start()..secret.end() - whole.start();
            masked.replace_range(range, &String::from_iter(stars));
        }
        masked
    })
}

/// Replaces each `${env:NAME}` in an option's value with that variable.
pub fn expand(value: &str) -> Result<String> {
    let (mut expanded, mut rest) = (String::new(), value);
    while let Some((before, reference)) = rest.split_once("${env:") {
        let (name, after) =
            reference.split_once('}').ok_or_else(|| Error::new("`${env:` has no `}`"))?;
        let unset = |_| Error::new(format_args!("the environment variable {name} is not set"));
        expanded.extend([before, &std::env::var(name).map_err(unset)?]);
        rest = after;
    }
    Ok(expanded + rest)
}

/// Whether a script spells out a password or a key.
pub fn has_secret(text: &str) -> bool {
    let references = |found: Captures<'_>| {
        found.iter().skip(1).flatten().all(|it| it.as_str().starts_with("${env:"))
    };
    !SECRETS.captures_iter(text).all(references)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn secrets_are_hidden_wherever_an_option_holds_one() {
        let text = "('user' = 'me', 'Password'='it''s é', 'url' = 'x://me:p@ss@host/db?sslpassword=q&a=b', \
                    'properties.sasl.jaas.config' = 'open";
        let hidden = "('user' = 'me', 'Password'='********', 'url' = 'x://me:****@host/db?sslpassword=*&a=b', \
                      'properties.sasl.jaas.config' = '****";
        assert_eq!(masked(text), hidden);
        for slip in
            ["'password' = \"abc\"", "password = 'abc'", "'password' 'abc'", "'password' = abc)"]
        {
            assert_eq!(masked(slip), slip.replace("abc", "***"));
        }
    }
}
