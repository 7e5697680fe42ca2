//! libpq's TLS parameters, which the client leaves to us.

use std::path::{Path, PathBuf};
use std::{env, fs};

use chainring_chain::Fallible;
use native_tls::{Certificate, Identity, Protocol, TlsConnector};
use postgres_native_tls::MakeTlsConnector;
use tokio_postgres::config::SslMode;

use super::parameters::Parameters;
use crate::message::Cannot;

/// Takes its parameters out. The modes mean what they do in libpq.
pub(super) fn configure(parameters: &mut Parameters) -> Fallible<(SslMode, MakeTlsConnector)> {
    let [mode, roots, chain, key] =
        ["sslmode", "sslrootcert", "sslcert", "sslkey"].map(|name| parameters.take(name));
    let trusts_system = roots.as_deref() == Some("system");
    let mode = mode.as_deref().unwrap_or(if trusts_system { "verify-full" } else { "prefer" });
    let ssl_mode = match mode {
        "disable" => return Ok((SslMode::Disable, MakeTlsConnector::new(TlsConnector::new()?))),
        "allow" | "prefer" => SslMode::Prefer,
        "require" | "verify-ca" | "verify-full" => SslMode::Require,
        _ => return Err("`sslmode` is disable, prefer, require, verify-ca or verify-full".into()),
    };
    let roots = match roots {
        Some(path) => (!trusts_system).then(|| PathBuf::from(path)),
        None => default_roots().filter(|_| ssl_mode == SslMode::Require),
    };
    if mode == "verify-ca" && roots.is_none() {
        return Err("`sslmode=verify-ca` needs a file as `sslrootcert`, since anyone can get a \
                    certificate from a public authority; or use `verify-full`"
            .into());
    }
    let read = |path: &Path| fs::read(path).cannot("read", path);
    let checks_name = mode == "verify-full" || trusts_system;
    let mut builder = TlsConnector::builder();
    builder.min_protocol_version(Some(Protocol::Tlsv12));
    builder.danger_accept_invalid_certs(!checks_name && roots.is_none());
    builder.danger_accept_invalid_hostnames(!checks_name);
    if let Some(path) = roots {
        builder.disable_built_in_roots(true);
        for certificate in Certificate::stack_from_pem(&read(&path)?)? {
            builder.add_root_certificate(certificate);
        }
    }
    match (chain, key) {
        (Some(chain), Some(key)) => {
            builder.identity(Identity::from_pkcs8(&read(chain.as_ref())?, &read(key.as_ref())?)?);
        }
        (None, None) => {}
        _ => return Err("`sslcert` and `sslkey` go together".into()),
    }
    Ok((ssl_mode, MakeTlsConnector::new(builder.build()?)))
}

fn default_roots() -> Option<PathBuf> {
    Some(env::home_dir()?.join(".postgresql/root.crt")).filter(|path| path.exists())
}
