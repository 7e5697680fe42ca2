//! The HTTP server of a job: its web page, its own routes, Flink's routes and Prometheus metrics.
//!
//! One thread answers requests from the latest picture, and another takes a sample once a second. So no request
//! that only reads ever reaches the job.

mod carry;
mod connections;
mod flink_api;
mod guard;
mod metrics;
mod monitor;
mod own_api;
mod page;
mod probes;
mod prometheus;
mod redact;
mod refusal;
mod sampler;
mod savepoint_dir;
mod tls;

use std::io;
use std::net::{IpAddr, Ipv4Addr, SocketAddr, TcpListener, ToSocketAddrs};
use std::path::PathBuf;
use std::sync::{Arc, mpsc};
use std::thread::{self, JoinHandle};

use axum::Router;
use axum::http::StatusCode;
use axum::routing::get;
use tokio::sync::oneshot;

use self::guard::{Guard, Role};
use self::monitor::Monitor;
use self::refusal::Refusal;
use self::sampler::Sampler;
use self::savepoint_dir::SavepointDir;
use self::tls::Tls;
pub use self::tls::TlsFiles;
use crate::picture::Access;
use crate::{Job, requests};

/// Where to listen, and what to allow.
#[derive(Clone)]
pub struct Options {
    /// `HOST:PORT`. Port 0 picks a free one.
    pub address: String,
    /// The secret that allows everything. Any address but loopback needs this or the next.
    pub token: Option<String>,
    /// The secret that only reads. With either, no request but a probe passes without one of them.
    pub read_token: Option<String>,
    /// With these it speaks HTTPS.
    pub tls: Option<TlsFiles>,
    /// The only directory under which a request may have a savepoint written.
    pub savepoint_dir: Option<PathBuf>,
    /// Whether records can be sampled from edges: the setting `chainring.ui.tap`.
    pub tap: bool,
    /// Whether hot keys come with their values: the setting `chainring.ui.key-values`. By default they do on loopback only.
    pub key_values: Option<bool>,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            address: "127.0.0.1:8081".into(),
            token: None,
            read_token: None,
            tls: None,
            savepoint_dir: None,
            tap: false,
            key_values: None,
        }
    }
}

/// Why a server could not start.
#[derive(Debug, thiserror::Error)]
pub enum ServeError {
    /// The address is malformed, taken or not this machine's.
    #[error("cannot serve on {address}: {cause}{}", listen_advice(cause))]
    Listen {
        /// The address as given.
        address: String,
        /// What the system said.
        cause: io::Error,
    },
    /// Other machines could reach the address, and there is no token.
    #[error("{0} is not a loopback address, so it needs a token: {TOKEN_ADVICE}")]
    TokenNeeded(String),
    /// The token could not be sent in a header.
    #[error("the token must be printable ASCII without spaces, and not empty")]
    BadToken,
    /// Whoever may read could then do everything.
    #[error("the token that only reads must differ from the other")]
    SameTokens,
    /// The certificate or its key cannot be used.
    #[error("cannot serve HTTPS: {0}")]
    Tls(String),
    /// The system refused a thread or another resource.
    #[error("cannot start the server: {0}")]
    Start(#[from] io::Error),
}

const TOKEN_ADVICE: &str = "set CHAINRING_TOKEN in the job's environment";

impl ServeError {
    /// Whether another try would only meet it again. A port may come free.
    pub fn is_permanent(&self) -> bool {
        match self {
            Self::Listen { cause, .. } => {
                matches!(
                    cause.kind(),
                    io::ErrorKind::InvalidInput | io::ErrorKind::PermissionDenied
                )
            }
            Self::Start(_) => false,
            Self::TokenNeeded(_) | Self::BadToken | Self::SameTokens | Self::Tls(_) => true,
        }
    }
}

fn listen_advice(cause: &io::Error) -> &'static str {
    match cause.kind() {
        io::ErrorKind::AddrInUse => "; --ui=127.0.0.1:0 picks a free port",
        io::ErrorKind::InvalidInput => "; write it as HOST:PORT",
        _ => "",
    }
}

/// A running server. Dropping it ends it, once the clients that wait for a stop have had their answer.
pub struct Server {
    address: SocketAddr,
    scheme: &'static str,
    sampler: Arc<Sampler>,
    /// Both threads end when their sender is dropped.
    keep_running: Option<(mpsc::Sender<()>, oneshot::Sender<()>)>,
    threads: Vec<JoinHandle<()>>,
}

impl Server {
    /// The address that it is bound to.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Where a browser on this machine finds it.
    pub fn url(&self) -> String {
        let mut address = self.address;
        if address.ip().is_unspecified() {
            address.set_ip(IpAddr::V4(Ipv4Addr::LOCALHOST));
        }
        format!("{}://{address}", self.scheme)
    }

    /// Samples the job at once, for a change that the next request must see.
    pub fn refresh(&self) {
        self.sampler.refresh();
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.keep_running = None;
        for thread in self.threads.drain(..) {
            // A panic there has been printed, and is no reason to fail the job.
            let _ = thread.join();
        }
    }
}

/// Binds the address, samples the job a first time, and serves it until the result is dropped.
pub fn serve(job: Arc<dyn Job>, options: Options) -> Result<Server, ServeError> {
    let (tokens, tls) = (tokens(&options)?, options.tls.clone().map(Tls::load).transpose()?);
    let scheme = if tls.is_some() { "https" } else { "http" };
    let listener = bind(&options.address, !tokens.is_empty())?;
    let address = listener.local_addr()?;

    let savepoint_dir = SavepointDir::new(options.savepoint_dir.as_deref());
    let access = Access {
        control: true,
        tap: options.tap,
        key_values: options.key_values.unwrap_or(is_loopback(address.ip())),
        savepoint_dir: savepoint_dir.display(),
    };
    let sampler = Arc::new(Sampler::new(job, access, options.read_token.is_some()));
    let controllers = Arc::new(Monitor::new(sampler.clone(), Role::Controller, savepoint_dir));
    let readers = Arc::new(Monitor::new(sampler.clone(), Role::Reader, SavepointDir::new(None)));
    let guard =
        Guard { tokens, for_controllers: routes(&controllers), for_readers: routes(&readers) };
    let guarded = Router::new().fallback(guard::protect).with_state(Arc::new(guard));
    let routes = probes::routes(sampler.clone()).fallback_service(guarded);

    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .thread_name("chainring-request")
        .build()?;
    listener.set_nonblocking(true)?;
    let listener = {
        let _context = runtime.enter();
        tokio::net::TcpListener::from_std(listener)?
    };

    let (keep_sampling, sampling_ended) = mpsc::channel();
    let (keep_serving, serving_ended) = oneshot::channel();
    let sampling = thread::Builder::new().name("chainring-sampler".into()).spawn({
        let sampler = sampler.clone();
        move || sampler.run(&sampling_ended)
    })?;
    let serving = thread::Builder::new().name("chainring-server".into()).spawn(move || {
        runtime.block_on(connections::serve(listener, tls, routes, async {
            let _ = serving_ended.await;
            tokio::join!(controllers.linger(), readers.linger());
        }));
        runtime.shutdown_background();
    })?;
    Ok(Server {
        address,
        scheme,
        sampler,
        keep_running: Some((keep_sampling, keep_serving)),
        threads: vec![sampling, serving],
    })
}

fn tokens(Options { token, read_token, .. }: &Options) -> Result<Vec<(Role, String)>, ServeError> {
    let given = [(Role::Controller, token), (Role::Reader, read_token)].into_iter();
    let tokens = Vec::from_iter(given.filter_map(|(role, token)| Some((role, token.clone()?))));
    let is_bad = |token: &str| token.is_empty() || !token.bytes().all(|it| it.is_ascii_graphic());
    match &tokens[..] {
        _ if tokens.iter().any(|(_, token)| is_bad(token)) => Err(ServeError::BadToken),
        [(_, one), (_, other)] if one == other => Err(ServeError::SameTokens),
        _ => Ok(tokens),
    }
}

fn bind(address: &str, has_token: bool) -> Result<TcpListener, ServeError> {
    let failed = |cause| ServeError::Listen { address: address.to_owned(), cause };
    let addresses: Vec<_> = address.to_socket_addrs().map_err(failed)?.collect();
    if !has_token && !addresses.iter().all(|it| is_loopback(it.ip())) {
        return Err(ServeError::TokenNeeded(address.to_owned()));
    }
    TcpListener::bind(&addresses[..]).map_err(failed)
}

fn is_loopback(address: IpAddr) -> bool {
    address.to_canonical().is_loopback()
}

fn routes(monitor: &Arc<Monitor>) -> Router {
    Router::new()
        .merge(page::routes())
        .nest(requests::PREFIX, own_api::routes())
        .merge(flink_api::routes())
        .nest("/v1", flink_api::routes())
        .route("/metrics", get(prometheus::scrape))
        .fallback(async || Refusal::not_found("there is no such route"))
        .method_not_allowed_fallback(async || {
            Refusal::new(StatusCode::METHOD_NOT_ALLOWED, "this route takes another method")
        })
        .with_state(monitor.clone())
}
