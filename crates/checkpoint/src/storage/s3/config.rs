//! The way to S3, from the `AWS_` variables.

use std::collections::BTreeMap;
use std::time::Duration;

use object_store::aws::{AmazonS3, AmazonS3Builder, AmazonS3ConfigKey};
use object_store::{ClientOptions, RetryConfig};

use crate::Error;

const KEY_ID: &str = "AWS_ACCESS_KEY_ID";
const SECRET_KEY: &str = "AWS_SECRET_ACCESS_KEY";
const TOKEN: &str = "AWS_SESSION_TOKEN";
const ALLOW_HTTP: &str = "AWS_ALLOW_HTTP";

/// In order of precedence.
const ENDPOINTS: [&str; 3] = ["AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL", "AWS_ENDPOINT"];

/// The variables that hold secrets.
const SECRETS: [&str; 5] = [KEY_ID, SECRET_KEY, TOKEN, "AWS_TOKEN", "AWS_SSE_CUSTOMER_KEY_BASE64"];

/// How S3 is reached. It holds secrets, so it is not `Debug`.
#[derive(Clone)]
pub struct S3 {
    variables: BTreeMap<String, String>,
    /// For how long a failing request is tried again, if nothing can interrupt the wait.
    pub(super) patience: Duration,
}

impl S3 {
    /// From the process's environment.
    pub fn from_env() -> Result<Self, Error> {
        let variables = std::env::vars_os();
        Self::new(variables.filter_map(|(k, v)| k.into_string().ok().zip(v.into_string().ok())))
    }

    /// From environment variables. One that is empty counts as not set.
    pub fn new(variables: impl IntoIterator<Item = (String, String)>) -> Result<Self, Error> {
        // A secret that comes from a file often ends in a line break.
        let variables = variables.into_iter().map(|(name, value)| (name, value.trim().to_owned()));
        let variables =
            variables.filter(|(name, value)| name.starts_with("AWS_") && !value.is_empty());
        let s3 = Self { variables: variables.collect(), patience: Duration::from_secs(10) };
        s3.check_keys().and_then(|()| s3.check_endpoint()).map_err(Error::S3Setup)?;
        Ok(s3)
    }

    /// The same, which gives up on a failing request after another time.
    pub fn with_patience(self, patience: Duration) -> Self {
        Self { patience, ..self }
    }

    fn get(&self, name: &str) -> Option<&str> {
        self.variables.get(name).map(String::as_str)
    }

    fn endpoint(&self) -> Option<(&'static str, &str)> {
        ENDPOINTS.into_iter().find_map(|name| Some((name, self.get(name)?)))
    }

    fn check_keys(&self) -> Result<(), String> {
        for (given, needed) in [(KEY_ID, SECRET_KEY), (SECRET_KEY, KEY_ID), (TOKEN, KEY_ID)] {
            if self.get(given).is_some() && self.get(needed).is_none() {
                return Err(format!("{given} is set, but {needed} is not"));
            }
        }
        let is_unfit = |value: &str| !value.bytes().all(|byte| byte.is_ascii_graphic());
        let in_headers = [KEY_ID, TOKEN, "AWS_REGION", "AWS_DEFAULT_REGION"];
        match in_headers.into_iter().find(|name| self.get(name).is_some_and(is_unfit)) {
            Some(name) => Err(format!("{name} has a space, or a character that is not ASCII")),
            None => Ok(()),
        }
    }

    /// No message quotes the endpoint, which may hold a password.
    fn check_endpoint(&self) -> Result<(), String> {
        let Some((name, endpoint)) = self.endpoint() else { return Ok(()) };
        if endpoint.contains(['@', '?', '#']) {
            return Err(format!(
                "{name} has a login or a query; keys go in {KEY_ID} and {SECRET_KEY}"
            ));
        }
        let allows_http = self.get(ALLOW_HTTP).is_some_and(|value| {
            matches!(&*value.to_ascii_lowercase(), "true" | "1" | "on" | "yes" | "y")
        });
        match reqwest::Url::parse(endpoint).as_ref().map(reqwest::Url::scheme) {
            Ok("https") => Ok(()),
            Ok("http") if allows_http => Ok(()),
            Ok("http") => {
                Err(format!("{name} is not encrypted; to allow that, set {ALLOW_HTTP}=true"))
            }
            _ => Err(format!("{name} is not a URL such as https://s3.example.com")),
        }
    }

    /// Without keys, the client asks for those of the machine's or the container's role.
    pub(super) fn has_keys(&self) -> bool {
        self.get(KEY_ID).is_some()
    }

    /// `text`, without any secret that is in the environment.
    pub(super) fn redact(&self, text: String) -> String {
        let mut secrets = Vec::from_iter(SECRETS.into_iter().filter_map(|name| self.get(name)));
        // One may contain another.
        secrets.sort_by_key(|secret| std::cmp::Reverse(secret.len()));
        secrets.into_iter().fold(text, |text, secret| text.replace(secret, "******"))
    }

    /// A bare container has no certificates, and loading none is an error.
    fn needs_no_certificates(&self) -> bool {
        self.endpoint().is_some_and(|(_, url)| url.starts_with("http://")) && self.has_keys()
    }

    /// For a request that `object_store` has no method for. It is made after a [`client`](Self::client).
    pub(super) fn http_client(&self) -> Result<reqwest::Client, Error> {
        let builder = reqwest::Client::builder();
        let builder =
            if self.needs_no_certificates() { builder.tls_certs_only([]) } else { builder };
        builder.build().map_err(|cause| Error::S3Setup(cause.to_string()))
    }

    pub(super) fn client(&self, bucket: &str) -> Result<AmazonS3, Error> {
        // It fails if the program has chosen a provider already, which then serves as well.
        #[allow(
            deprecated,
            reason = "the other provider adds minutes of compiling C to an install"
        )]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let options = ClientOptions::new()
            .with_timeout_disabled()
            .with_no_system_certificates(self.needs_no_certificates());
        let mut builder = AmazonS3Builder::new().with_client_options(options);
        for (name, value) in &self.variables {
            if let Ok(key) = name.to_ascii_lowercase().parse::<AmazonS3ConfigKey>() {
                builder = builder.with_config(key, value);
            }
        }
        // `Bucket` has its own timeouts and retries, which cover every kind of request alike.
        let no_retries = RetryConfig { max_retries: 0, ..RetryConfig::default() };
        let builder = builder.with_bucket_name(bucket).with_retry(no_retries);
        let built = builder.with_disable_bulk_delete(true).build();
        built.map_err(|cause| Error::S3Setup(self.redact(cause.to_string())))
    }
}
