//! A REST address as a user types it, and an HTTP client that is set up for it.
//!
//! Internal to chainring, with no stable interface. Depend on the `chainring` crate.

use std::fmt;
use std::net::IpAddr;
use std::str::FromStr;
use std::sync::Arc;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use percent_encoding::percent_decode_str;
use ureq::config::ConfigBuilder;
use ureq::http::header::AUTHORIZATION;
use ureq::http::{HeaderValue, Request, Uri};
use ureq::middleware::MiddlewareNext;
use ureq::tls::{RootCerts, TlsConfig};
use ureq::typestate::AgentScope;
use ureq::{Agent, Proxy, SendBody};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// A connection is used again within this time, which is less than servers wait before they close it.
const KEEP_ALIVE: Duration = Duration::from_secs(2);

/// The address of a job or of a Flink cluster.
#[derive(Clone)]
pub struct Address {
    /// Without the user and the password, so that no message can show them.
    url: String,
    login: Option<HeaderValue>,
    is_local: bool,
}

/// Text that is no [`Address`], without what may be a password.
#[derive(Debug, thiserror::Error)]
pub enum NoAddress {
    /// It holds what follows the login.
    #[error("`{0}` is not an address such as http://127.0.0.1:8081")]
    Malformed(String),
    /// Any part of it may be a password.
    #[error(
        "address has an `@` after a `/`, `?` or `#`, so its host is unclear; percent-encode \
         these in a login (%2F, %3F, %23), and an `@` in a path (%40)"
    )]
    Ambiguous,
}

/// It may lack a scheme, and may end in a slash or a page's `#route`.
impl FromStr for Address {
    type Err = NoAddress;

    fn from_str(typed: &str) -> Result<Self, NoAddress> {
        let after_scheme = match typed.split_once("://") {
            Some((scheme, rest)) if !scheme.contains(['/', '?', '#']) => rest,
            _ => typed,
        };
        if after_scheme.split_once(['/', '?', '#']).is_some_and(|(_, rest)| rest.contains('@')) {
            return Err(NoAddress::Ambiguous);
        }
        let text = typed.trim().split(['#', '?']).next().unwrap_or_default().trim_end_matches('/');
        let url = if text.contains("://") { text.to_owned() } else { format!("http://{text}") };
        Self::of(&url).ok_or_else(|| NoAddress::Malformed(after_login(typed).to_owned()))
    }
}

impl Address {
    fn of(url: &str) -> Option<Self> {
        let uri: Uri = url.parse().ok()?;
        let scheme = uri.scheme_str().filter(|it| matches!(*it, "http" | "https"))?;
        let host = uri.host().filter(|it| !it.bytes().all(|byte| byte.is_ascii_digit()))?;
        let authority = uri.authority()?.as_str();
        let place = after_login(authority);
        // What follows a colon and is no port may be the start of a password.
        if place != host && uri.port().is_none() {
            return None;
        }
        let ip = host.trim_matches(['[', ']']).parse::<IpAddr>();
        Some(Self {
            url: format!("{scheme}://{place}{}", uri.path().trim_end_matches('/')),
            is_local: host == "localhost" || ip.is_ok_and(|it| it.is_loopback()),
            login: authority.rsplit_once('@').and_then(|(login, _)| basic(login)),
        })
    }

    /// The URL of a path, for a request.
    pub fn url_of(&self, path: &str) -> String {
        format!("{}{path}", self.url)
    }

    /// What to tell the user when the server answers 401.
    pub fn explain_unauthorized(&self) -> String {
        match self.login {
            Some(_) => format!("{self} refused the login"),
            None => {
                format!("{self} needs a login, which goes into the address as USER:PASSWORD@HOST")
            }
        }
    }

    /// A client that logs in, trusts the system's certificates, and takes no status for an error.
    pub fn agent(&self) -> ConfigBuilder<AgentScope> {
        #[allow(
            deprecated,
            reason = "the other provider adds minutes of compiling C to an install"
        )]
        let tls = TlsConfig::builder()
            .root_certs(RootCerts::PlatformVerifier)
            .unversioned_rustls_crypto_provider(Arc::new(rustls::crypto::ring::default_provider()));
        let login = self.login.clone();
        let log_in = move |mut request: Request<SendBody>, next: MiddlewareNext| {
            if let Some(login) = &login {
                request.headers_mut().entry(AUTHORIZATION).or_insert(login.clone());
            }
            next.handle(request)
        };
        Agent::config_builder()
            .middleware(log_in)
            .max_idle_age(KEEP_ALIVE)
            .http_status_as_error(false)
            .timeout_connect(Some(CONNECT_TIMEOUT))
            .proxy(Proxy::try_from_env().filter(|_| !self.is_local))
            .tls_config(tls.build())
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.url)
    }
}

/// Why a request had no answer.
pub fn explain(error: ureq::Error) -> String {
    let ureq::Error::Io(error) = error else { return error.to_string() };
    match error.get_ref().and_then(|inner| inner.downcast_ref()) {
        Some(rustls::Error::InvalidCertificate(_)) => {
            format!(
                "{error}; to trust an authority of your own, name its certificate in SSL_CERT_FILE"
            )
        }
        _ => error.to_string(),
    }
}

/// The header for `USER:PASSWORD`, as a URL spells that.
fn basic(login: &str) -> Option<HeaderValue> {
    let mut login: Vec<u8> = percent_decode_str(login).collect();
    login.extend((!login.contains(&b':')).then_some(b':'));
    let mut header =
        HeaderValue::try_from(format!("Basic {}", BASE64_STANDARD.encode(login))).ok()?;
    header.set_sensitive(true);
    Some(header)
}

fn after_login(text: &str) -> &str {
    text.rsplit('@').next().unwrap_or(text)
}

#[cfg(test)]
mod tests {
    use super::Address;

    fn shown(typed: &str) -> String {
        typed.parse::<Address>().map_or_else(|error| error.to_string(), |it| it.to_string())
    }

    #[test]
    fn addresses_are_taken_as_people_paste_them() {
        for typed in ["http://flink:8081", " flink:8081/ ", "http://flink:8081/#/overview"] {
            assert_eq!(shown(typed), "http://flink:8081");
        }
        assert_eq!(shown("https://[::1]/user/a%40b/"), "https://[::1]/user/a%40b");
    }

    #[test]
    fn what_is_no_address_is_named() {
        for typed in ["", "8081", ":8081", "ftp://localhost", "two words", "./checkpoints/a b"] {
            assert!(shown(typed).starts_with(&format!("`{typed}` is not an address")), "{typed}");
        }
    }

    #[test]
    fn a_password_is_never_shown() {
        let address: Address = "me:hunter2@flink:8081".parse().unwrap();
        assert_eq!(address.url_of("/jobs"), "http://flink:8081/jobs");
        assert_eq!(address.to_string(), "http://flink:8081");
        for password in ["hunter2#x", "hunter2/x", "hunter2 x", "x@hunter2"] {
            let shown = shown(&format!("https://me:{password}@flink"));
            assert!(!shown.contains("hunter2"), "{shown}");
        }
    }

    #[test]
    fn a_password_is_not_taken_for_a_port_or_a_host() {
        for login in ["me:7/Xy9q", "me:2024#x", "me:7?x://", "me:a@Xy9q/b", "me:/Xy9q", "Xy9q/b"] {
            for scheme in ["https://", ""] {
                let shown = shown(&format!("{scheme}{login}@flink"));
                assert_eq!(shown, super::NoAddress::Ambiguous.to_string());
            }
        }
        assert_eq!(shown("https://me:7%2FXy9q@flink"), "https://flink");
    }
}
