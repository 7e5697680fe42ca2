//! Parses the hosts of a URL, and connects to the first that accepts.

use std::net::IpAddr;
use std::time::Duration;
use std::{env, fmt};

use chainring_chain::Fallible;
use postgres_native_tls::MakeTlsConnector;
use tokio::net::lookup_host;
use tokio::time::timeout;
use tokio_postgres::config::{LoadBalanceHosts, SslMode};
use tokio_postgres::{Client, Config};

use super::parameters::Parameters;
use super::server_error::{Recovery, ServerError};
use super::tls;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(8);
const DEFAULT_PORT: u16 = 5432;

/// A server that has vanished is noticed after about this long, and not after TCP's two hours.
const SILENCE: Duration = Duration::from_secs(30);

pub(super) struct Address {
    hosts: Vec<Host>,
    /// It has no host. Given several, the client would wait for ever on one that does not answer.
    config: Config,
    tls: MakeTlsConnector,
}

struct Host {
    /// A name, a number, or the directory of a Unix socket.
    name: String,
    /// Its `hostaddr`.
    number: Option<IpAddr>,
    port: u16,
}

impl Address {
    pub fn parse(url: &str) -> Fallible<Self> {
        let mut parameters = Parameters::new(url, |name| env::var(name).ok())?;
        let hosts = hosts(&mut parameters)?;
        let (ssl_mode, tls) = tls::configure(&mut parameters)?;
        let [has_keepalives, has_user_timeout] =
            ["keepalives", "tcp_user_timeout"].map(|name| parameters.has_any(name));
        let mut config = parameters.into_config()?;
        config.ssl_mode(ssl_mode);
        if config.get_application_name().is_none() {
            config.application_name("chainring");
        }
        if !has_keepalives {
            config
                .keepalives_idle(SILENCE / 2)
                .keepalives_interval(SILENCE / 6)
                .keepalives_retries(3);
        }
        // Keepalives are not sent while data waits to be acknowledged, as in the middle of a `COPY`.
        if !has_user_timeout {
            config.tcp_user_timeout(SILENCE);
        }
        Ok(Self { hosts, config, tls })
    }

    /// As in libpq, each address of each host has the whole timeout, and a refused login is final.
    pub async fn connect(&self) -> Result<Client, ServerError> {
        let mut hosts = Vec::from_iter(&self.hosts);
        if self.config.get_load_balance_hosts() == LoadBalanceHosts::Random {
            fastrand::shuffle(&mut hosts);
        }
        let mut failures = Vec::new();
        for host in hosts {
            let mut note = |failure: ServerError| match self.hosts.len() {
                1 => failures.push(failure.why),
                _ => failures.push(format!("{host}: {}", failure.why)),
            };
            let configs = self.in_time(self.configs(host)).await.map_err(&mut note);
            for config in configs.unwrap_or_default() {
                match self
                    .in_time(async {
                        config.connect(self.tls.clone()).await.map_err(ServerError::at_connect)
                    })
                    .await
                {
                    Ok((client, connection)) => {
                        tokio::spawn(connection);
                        return Ok(client);
                    }
                    Err(failure) if failure.recovery == Recovery::Fatal => return Err(failure),
                    Err(failure) => note(failure),
                }
            }
        }
        failures.dedup();
        Err(ServerError::transient(failures.join("; ")))
    }

    /// One for each address of a host.
    async fn configs(&self, host: &Host) -> Result<Vec<Config>, ServerError> {
        let mut config = self.config.clone();
        config.host(&host.name).port(host.port);
        let numbers = match host.number {
            Some(number) => vec![number],
            None if host.name.starts_with('/') => {
                return Ok(vec![config.ssl_mode(SslMode::Disable).clone()]);
            }
            None => match lookup_host((&*host.name, host.port)).await {
                Ok(found) => found.map(|address| address.ip()).collect(),
                Err(error) => return Err(ServerError::transient(error.to_string())),
            },
        };
        Ok(numbers.into_iter().map(|number| config.clone().hostaddr(number).clone()).collect())
    }

    async fn in_time<R>(
        &self,
        step: impl Future<Output = Result<R, ServerError>>,
    ) -> Result<R, ServerError> {
        let limit = *self.config.get_connect_timeout().unwrap_or(&CONNECT_TIMEOUT);
        let late = |_| ServerError::transient(format!("no answer within {limit:?}"));
        timeout(limit, step).await.map_err(late)?
    }
}

/// Takes out the lists `host`, `hostaddr` and `port`. One port may serve for all.
fn hosts(parameters: &mut Parameters) -> Fallible<Vec<Host>> {
    let lists = ["host", "hostaddr", "port"].map(|name| parameters.take(name));
    let [names, numbers, ports] =
        lists.each_ref().map(|list| Vec::from_iter(list.iter().flat_map(|it| it.split(','))));
    let count = names.len().max(numbers.len());
    let ports = if ports.len() == 1 { ports.repeat(count) } else { ports };
    if [&names, &numbers, &ports].iter().any(|list| ![0, count].contains(&list.len())) {
        return Err("PostgreSQL's `host`, `hostaddr` and `port` differ in their lengths".into());
    }
    let host = |index: usize| -> Fallible<Host> {
        let [name, number, port] =
            [&names, &numbers, &ports].map(|list| list.get(index).filter(|it| !it.is_empty()));
        let name = name.or(number).ok_or("PostgreSQL's URL names no host")?;
        let number = number.map(|it| it.parse()).transpose();
        let port = port.map_or(Ok(DEFAULT_PORT), |it| it.parse());
        Ok(Host {
            name: (*name).to_owned(),
            number: number.map_err(|_| "PostgreSQL's `hostaddr` is not an IP address")?,
            port: port.map_err(|_| "PostgreSQL's port is not a number up to 65535")?,
        })
    };
    (0..count.max(1)).map(host).collect()
}

impl fmt::Display for Host {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.name, self.port)
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let hosts = Vec::from_iter(self.hosts.iter().map(Host::to_string));
        write!(f, "PostgreSQL at {}", hosts.join(","))
    }
}
