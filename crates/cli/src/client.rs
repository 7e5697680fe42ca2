//! Requests to a REST address, with errors that say what to do.

use std::cell::Cell;
use std::io::ErrorKind;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use chainring_http::Address;
use chainring_monitor::read_token;
use chainring_monitor::requests::{Errors, PREFIX};
use serde::Serialize;
use serde::de::DeserializeOwned;
use ureq::http::header::WWW_AUTHENTICATE;
use ureq::http::{Response, StatusCode};
use ureq::{Agent, Body, RequestBuilder};

/// Only for reading. A savepoint takes as long as it takes, and the job bounds that itself.
const GET_TIMEOUT: Duration = Duration::from_secs(20);
const MAX_ANSWER_BYTES: u64 = 256 << 20;

/// Where a job is, as every command that talks to one takes it.
#[derive(clap::Args)]
pub struct Target {
    /// The job's address, such as http://127.0.0.1:8081
    url: String,
    /// The job's token, if it has one
    #[arg(long, env = "CHAINRING_TOKEN", hide_env_values = true)]
    token: Option<String>,
    /// A file that holds the token
    #[arg(long, env = "CHAINRING_TOKEN_FILE", value_name = "FILE")]
    token_file: Option<PathBuf>,
}

impl Target {
    pub fn client(&self) -> Result<Client> {
        let url: Address = self.url.parse()?;
        let token = match (&self.token, &self.token_file) {
            (None, Some(file)) => {
                Some(read_token(file).with_context(|| format!("cannot read {}", file.display()))?)
            }
            (token, _) => token.clone(),
        };
        let token = token.as_deref().map(str::trim).filter(|token| !token.is_empty());
        ensure!(
            token.is_none_or(|it| it.bytes().all(|byte| byte.is_ascii_graphic())),
            "a token is printable ASCII without spaces"
        );
        let agent = url.agent().build().into();
        Ok(Client { agent, url, token: token.map(Into::into), is_challenged: Cell::new(false) })
    }
}

type Answer = Result<Response<Body>, ureq::Error>;

/// A connection to a REST address, ours or Flink's.
pub struct Client {
    agent: Agent,
    url: Address,
    token: Option<String>,
    /// Whether a chainring job has asked for the token. Nothing else gets it.
    is_challenged: Cell<bool>,
}

impl Client {
    pub fn url(&self) -> &Address {
        &self.url
    }

    /// Reads one of chainring's own routes.
    pub fn get_own<T: DeserializeOwned>(&self, route: &str) -> Result<T> {
        self.get(&format!("{PREFIX}{route}"))?.ok_or_else(|| self.not_ours())
    }

    /// Reads a path with its query. `None` is the answer 404.
    pub fn get<T: DeserializeOwned>(&self, path: &str) -> Result<Option<T>> {
        let send = || {
            let request = self.agent.get(self.url.url_of(path));
            self.authorised(request.config().timeout_global(Some(GET_TIMEOUT)).build()).call()
        };
        // A server may close a kept connection just as it is used again.
        let twice = || send().or_else(|error| if is_closed(&error) { send() } else { Err(error) });
        self.read(self.meeting_challenge(twice))
    }

    /// Calls one of chainring's own routes, and waits for its outcome.
    pub fn post_own<T: DeserializeOwned>(&self, route: &str, body: &impl Serialize) -> Result<T> {
        let (url, body) = (self.url.url_of(&format!("{PREFIX}{route}")), serde_json::to_vec(body)?);
        let send =
            || self.authorised(self.agent.post(&url)).content_type("application/json").send(&body);
        self.read(self.meeting_challenge(send))?.ok_or_else(|| self.not_ours())
    }

    /// Sends a request again, with the token, if a job has refused it for the lack of one.
    fn meeting_challenge(&self, send: impl Fn() -> Answer) -> Answer {
        let response = send()?;
        let challenge = response.headers().get(WWW_AUTHENTICATE).and_then(|it| it.to_str().ok());
        let is_ours = challenge.is_some_and(|it| it.contains("realm=\"chainring\""));
        let is_refused = is_ours && response.status() == StatusCode::UNAUTHORIZED;
        if is_refused && !self.is_challenged.replace(true) && self.token.is_some() {
            return send();
        }
        Ok(response)
    }

    fn authorised<B>(&self, request: RequestBuilder<B>) -> RequestBuilder<B> {
        match self.token.as_ref().filter(|_| self.is_challenged.get()) {
            Some(token) => request.header("authorization", format!("Bearer {token}")),
            None => request,
        }
    }

    fn read<T: DeserializeOwned>(&self, response: Answer) -> Result<Option<T>> {
        let mut response = response.map_err(|error| self.unreachable(error))?;
        let body = response.body_mut().with_config().limit(MAX_ANSWER_BYTES).read_to_vec();
        let body = body.map_err(|error| self.unreachable(error))?;
        match response.status() {
            StatusCode::NOT_FOUND => Ok(None),
            StatusCode::UNAUTHORIZED if !self.is_challenged.get() => {
                bail!(self.url.explain_unauthorized())
            }
            StatusCode::UNAUTHORIZED if self.token.is_some() => {
                bail!("{} refused the token", self.url)
            }
            StatusCode::UNAUTHORIZED => {
                bail!("{} needs a token: pass --token, or set CHAINRING_TOKEN", self.url)
            }
            status if status.is_success() => serde_json::from_slice(&body).with_context(|| {
                format!("{} does not answer as a chainring job or Flink does", self.url)
            }),
            status => match serde_json::from_slice::<Errors>(&body) {
                Ok(refusal) => bail!("{}", refusal.errors.join("\n")),
                Err(_) => bail!("{} answered {status}", self.url),
            },
        }
    }

    fn unreachable(&self, error: ureq::Error) -> anyhow::Error {
        let cause = chainring_http::explain(error);
        anyhow!(
            "no answer from {}: {cause}\nIs the job running, and was it started with --ui?",
            self.url
        )
    }

    fn not_ours(&self) -> anyhow::Error {
        anyhow!(
            "{} is not a chainring job. Only doctor, top and explain work on a Flink cluster",
            self.url
        )
    }
}

fn is_closed(error: &ureq::Error) -> bool {
    use ErrorKind::{BrokenPipe, ConnectionReset, UnexpectedEof};
    matches!(error, ureq::Error::Io(it) if matches!(it.kind(), BrokenPipe | ConnectionReset | UnexpectedEof))
}
