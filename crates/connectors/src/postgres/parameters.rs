//! libpq's connection parameters, from a URL and the environment. No message here quotes the URL.

use std::collections::BTreeMap;

use chainring_chain::Fallible;
use percent_encoding::{NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use tokio_postgres::Config;

use super::server_error::explain;

/// The variable that gives each parameter which the URL leaves out.
const VARIABLES: [(&str, &str); 17] = [
    ("PGHOST", "host"),
    ("PGHOSTADDR", "hostaddr"),
    ("PGPORT", "port"),
    ("PGDATABASE", "dbname"),
    ("PGUSER", "user"),
    ("PGPASSWORD", "password"),
    ("PGOPTIONS", "options"),
    ("PGAPPNAME", "application_name"),
    ("PGCONNECT_TIMEOUT", "connect_timeout"),
    ("PGTARGETSESSIONATTRS", "target_session_attrs"),
    ("PGLOADBALANCEHOSTS", "load_balance_hosts"),
    ("PGCHANNELBINDING", "channel_binding"),
    ("PGSSLNEGOTIATION", "sslnegotiation"),
    ("PGSSLMODE", "sslmode"),
    ("PGSSLROOTCERT", "sslrootcert"),
    ("PGSSLCERT", "sslcert"),
    ("PGSSLKEY", "sslkey"),
];

/// Variables that ask for a protection which the client lacks, with the values that do not.
const UNSUPPORTED: [(&str, &[&str]); 7] = [
    ("PGSERVICE", &[]),
    ("PGSSLCRL", &[]),
    ("PGSSLCRLDIR", &[]),
    ("PGREQUIREAUTH", &[]),
    ("PGREQUIREPEER", &[]),
    ("PGGSSENCMODE", &["disable", "prefer"]),
    ("PGSSLMINPROTOCOLVERSION", &["TLSv1", "TLSv1.1", "TLSv1.2"]),
];

/// None of the values is empty.
pub(super) struct Parameters(BTreeMap<String, String>);

impl Parameters {
    /// `variable` looks into the environment.
    pub fn new(url: &str, variable: impl Fn(&str) -> Option<String>) -> Fallible<Self> {
        let variable = |name: &str| variable(name).filter(|value| !value.is_empty());
        for (name, harmless) in UNSUPPORTED {
            if variable(name).is_some_and(|value| !harmless.contains(&&*value)) {
                return Err(format!(
                    "the PostgreSQL sink cannot do what the variable {name} asks for; to connect \
                     without that, unset it"
                )
                .into());
            }
        }
        let mut parameters = Self::of_url(url.trim())?;
        let values = VARIABLES.iter().filter_map(|(name, it)| Some((*it, variable(name)?)));
        let requires_tls = variable("PGREQUIRESSL").filter(|it| it.starts_with('1'));
        for (name, value) in values.chain(requires_tls.map(|_| ("sslmode", "require".into()))) {
            parameters.0.entry(name.to_owned()).or_insert(value);
        }
        Ok(parameters)
    }

    fn of_url(url: &str) -> Fallible<Self> {
        let rest = url.strip_prefix("postgres://").or_else(|| url.strip_prefix("postgresql://"));
        let rest = rest.ok_or("PostgreSQL's URL must start with postgres:// or postgresql://")?;
        let (credentials, rest) = rest.split_once('@').unwrap_or(("", rest));
        // Otherwise a part of the password could be taken for the host, and be shown as that.
        if credentials.contains('?') || rest.contains('@') {
            return Err(
                "in a name or password in PostgreSQL's URL, write @ as %40 and ? as %3F".into()
            );
        }
        let (user, password) = split(credentials, ':');
        let (rest, query) = split(rest, '?');
        let (places, database) = split(rest, '/');
        let (hosts, ports): (Vec<_>, Vec<_>) = places.split(',').map(host_and_port).unzip();
        let (hosts, ports) = (hosts.join(","), ports.join(","));
        let parts = [
            ("user", user),
            ("password", password),
            ("host", &*hosts),
            ("port", &*ports),
            ("dbname", database),
        ];
        let mut values = BTreeMap::new();
        let query = query.split('&').filter(|it| !it.is_empty()).map(|it| it.split_once('='));
        for pair in parts.map(Some).into_iter().chain(query) {
            let (name, value) = pair.ok_or("a parameter in PostgreSQL's URL lacks its `=`")?;
            if !value.is_empty() {
                values.insert(name.to_owned(), percent_decode_str(value).decode_utf8()?.into());
            }
        }
        Ok(Self(values))
    }

    /// Removes one that the client is not to see.
    pub fn take(&mut self, name: &str) -> Option<String> {
        self.0.remove(name)
    }

    pub fn has_any(&self, prefix: &str) -> bool {
        self.0.keys().any(|name| name.starts_with(prefix))
    }

    /// Hands the rest to the client, which refuses those that it does not know.
    pub fn into_config(mut self) -> Fallible<Config> {
        let retries = self.take("keepalives_count").map(|it| ("keepalives_retries".into(), it));
        let pair = |(name, value): (String, String)| {
            format!("{name}={}", utf8_percent_encode(&value, NON_ALPHANUMERIC))
        };
        let query = Vec::from_iter(self.0.into_iter().chain(retries).map(pair)).join("&");
        let config = format!("postgres://?{query}").parse();
        Ok(config
            .map_err(|error| format!("PostgreSQL's URL cannot be read: {}", explain(&error)))?)
    }
}

fn split(text: &str, at: char) -> (&str, &str) {
    text.split_once(at).unwrap_or((text, ""))
}

fn host_and_port(place: &str) -> (&str, &str) {
    match place.strip_prefix('[').and_then(|it| it.split_once(']')) {
        Some((ipv6, port)) => (ipv6, port.strip_prefix(':').unwrap_or(port)),
        None => split(place, ':'),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shown(url: &str, variables: &[(&str, &str)]) -> String {
        let variable = |name: &str| variables.iter().find(|it| it.0 == name).map(|it| it.1.into());
        match Parameters::new(url, variable) {
            Ok(it) => Vec::from_iter(it.0.iter().map(|(k, v)| format!("{k}={v}"))).join(" "),
            Err(error) => error.to_string(),
        }
    }

    #[test]
    fn the_url_beats_a_variable_and_a_variable_fills_its_gaps() {
        let variables =
            [("PGPORT", "6"), ("PGSSLMODE", "verify-full"), ("PGUSER", "u"), ("PGHOST", "")];
        for (url, expected) in [
            ("postgres://", "port=6 sslmode=verify-full user=u"),
            ("postgres://a:1/db?sslmode=disable", "dbname=db host=a port=1 sslmode=disable user=u"),
            (
                "postgres://me:x%40/y@[::1]:2,b",
                "host=::1,b password=x@/y port=2, sslmode=verify-full user=me",
            ),
        ] {
            assert_eq!(shown(url, &variables), expected);
        }
        assert_eq!(shown("postgres://", &[("PGREQUIRESSL", "1")]), "sslmode=require");
    }

    #[test]
    fn a_variable_that_asks_for_a_check_which_cannot_be_made_is_refused() {
        assert!(shown("postgres://a", &[("PGSSLCRL", "revoked.pem")]).contains("PGSSLCRL"));
        assert_eq!(shown("postgres://a", &[("PGGSSENCMODE", "disable")]), "host=a");
    }
}
