//! HTTPS, from a certificate and a key in PEM files.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use encoding_rs_io::DecodeReaderBytes;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::ServerConfig;
use tokio_rustls::rustls::crypto::ring;
use tokio_rustls::rustls::pki_types::pem::{self, PemObject};
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};

use super::ServeError;

/// Where the server's certificate and its key are.
#[derive(Clone)]
pub struct TlsFiles {
    /// The certificate, and then its chain.
    pub certificate: PathBuf,
    /// The private key, unencrypted.
    pub key: PathBuf,
}

/// A job outlives its certificate, so the files are read again when they have changed.
pub(super) struct Tls {
    files: TlsFiles,
    modified: [Option<SystemTime>; 2],
    acceptor: TlsAcceptor,
}

impl Tls {
    pub fn load(files: TlsFiles) -> Result<Self, ServeError> {
        Ok(Self { modified: files.modified(), acceptor: files.read()?, files })
    }

    pub fn acceptor(&mut self) -> TlsAcceptor {
        let modified = self.files.modified();
        // Between the renewal of one file and the other they do not match, and the old pair serves.
        if modified != self.modified
            && let Ok(acceptor) = self.files.read()
        {
            (self.modified, self.acceptor) = (modified, acceptor);
        }
        self.acceptor.clone()
    }
}

impl TlsFiles {
    fn modified(&self) -> [Option<SystemTime>; 2] {
        [&self.certificate, &self.key].map(|file| file.metadata().and_then(|it| it.modified()).ok())
    }

    fn read(&self) -> Result<TlsAcceptor, ServeError> {
        let chain = CertificateDer::pem_reader_iter(open(&self.certificate)?)
            .collect::<Result<Vec<_>, _>>()
            .and_then(|all| if all.is_empty() { Err(pem::Error::NoItemsFound) } else { Ok(all) })
            .map_err(unreadable("certificate", &self.certificate))?;
        let key = PrivateKeyDer::from_pem_reader(open(&self.key)?)
            .map_err(unreadable("private key", &self.key))?;
        #[allow(deprecated, reason = "the other provider adds minutes of compiling C to a build")]
        let config = ServerConfig::builder_with_provider(Arc::new(ring::default_provider()))
            .with_safe_default_protocol_versions()
            .map_err(io::Error::other)?
            .with_no_client_auth()
            .with_single_cert(chain, key);
        let Self { certificate, key } = self;
        let config = config.map_err(|cause| {
            ServeError::Tls(format!("the key {key:?} does not go with {certificate:?}: {cause}"))
        })?;
        Ok(Arc::new(config).into())
    }
}

fn open(file: &Path) -> Result<impl Read, ServeError> {
    let opened = File::open(file).map_err(|cause| unreadable("", file)(pem::Error::Io(cause)));
    opened.map(DecodeReaderBytes::new)
}

/// The parser's own message may quote a line of the key.
fn unreadable(what: &str, file: &Path) -> impl FnOnce(pem::Error) -> ServeError {
    move |error| match error {
        pem::Error::Io(cause) => ServeError::Tls(format!("cannot read {file:?}: {cause}")),
        _ => ServeError::Tls(format!("{file:?} holds no unencrypted {what} in PEM")),
    }
}
