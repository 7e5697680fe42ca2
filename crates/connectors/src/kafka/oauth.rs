//! Tokens for SASL OAUTHBEARER, from a function of the user's.
//!
//! `rdkafka` asks for a token only while a client is polled, which many of ours seldom are, and it
//! has no place for extensions. So a thread for each client hands tokens to librdkafka directly.

use std::ffi::{CString, c_char};
use std::fmt;
use std::sync::{Arc, Weak};
use std::thread;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use chainring_chain::{Fallible, catch_panic, notice};
use parking_lot::Mutex;
use rdkafka::client::Client;
use rdkafka_sys::{RDKafkaRespErr, rd_kafka_oauthbearer_set_token};

use super::client::{HasClient, spawn};
use super::listener::Listener;
use crate::message::{permanent, printable};

/// How often a client's thread looks for a newer token.
const LOOK_INTERVAL: Duration = Duration::from_millis(250);

/// After a failure, the function is called again this soon.
const RETRY_AFTER: Duration = Duration::from_secs(2);

/// A token with which to log in to Kafka. See [`Kafka::oauth_bearer`](super::Kafka::oauth_bearer).
#[derive(Clone)]
pub struct OAuthToken {
    value: String,
    expires: SystemTime,
    extensions: Vec<String>,
}

impl OAuthToken {
    /// A token, such as a JWT, and when it expires.
    pub fn new(value: impl Into<String>, expires: SystemTime) -> Self {
        Self { value: value.into(), expires, extensions: Vec::new() }
    }

    /// Adds a SASL extension, such as Confluent Cloud's `logicalCluster`.
    #[must_use]
    pub fn with_extension(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.extensions.extend([name.into(), value.into()]);
        self
    }

    fn give_to(&self, client: &Client<Listener>) -> Fallible {
        let text =
            |text: &str| CString::new(text).map_err(|_| permanent("a Kafka token has a NUL"));
        // One that comes from a file often ends in a line break.
        let value = text(self.value.trim())?;
        let extensions = self.extensions.iter().map(|it| text(it)).collect::<Fallible<Vec<_>>>()?;
        let mut pointers = Vec::from_iter(extensions.iter().map(|it| it.as_ptr()));
        let expires = self.expires.duration_since(UNIX_EPOCH).unwrap_or_default().as_millis();
        // librdkafka counts it in microseconds.
        let expires = expires.min(i64::MAX as u128 / 2000) as i64;
        let mut reason = [0_u8; 512];
        #[allow(unsafe_code)]
        // SAFETY: the client is alive, every string ends in a NUL, and the lengths are those of the
        // buffers. librdkafka copies what it keeps, under its own lock.
        let code = unsafe {
            rd_kafka_oauthbearer_set_token(
                client.native_ptr(),
                value.as_ptr(),
                expires,
                c"chainring".as_ptr(),
                pointers.as_mut_ptr(),
                pointers.len(),
                reason.as_mut_ptr().cast::<c_char>(),
                reason.len(),
            )
        };
        if code == RDKafkaRespErr::RD_KAFKA_RESP_ERR_NO_ERROR {
            return Ok(());
        }
        // librdkafka's reason quotes the token.
        Err(match self.expires <= SystemTime::now() {
            true => "the Kafka token has expired",
            false => {
                "the Kafka token or one of its extensions has a character that SASL does not allow"
            }
        }
        .into())
    }
}

impl fmt::Debug for OAuthToken {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("OAuthToken").field("expires", &self.expires).finish_non_exhaustive()
    }
}

/// One token serves all clients of a cluster in the process.
pub(super) struct Tokens {
    fetch: Box<dyn Fn() -> Fallible<OAuthToken> + Send + Sync>,
    /// With the time at which to fetch the next.
    current: Mutex<Option<(Arc<OAuthToken>, SystemTime)>>,
}

impl Tokens {
    pub fn new(fetch: impl Fn() -> Fallible<OAuthToken> + Send + Sync + 'static) -> Self {
        Self { fetch: Box::new(fetch), current: Mutex::default() }
    }

    /// Gives a client a token now, and newer ones for as long as it lives.
    pub fn serve<C: HasClient>(self: &Arc<Self>, client: &Arc<C>) -> Fallible {
        let (tokens, mut given) = (self.clone(), self.get()?);
        given.give_to(client.native())?;
        let client = Arc::downgrade(client);
        spawn(move || {
            while Weak::strong_count(&client) > 0 {
                thread::sleep(LOOK_INTERVAL);
                let newer = tokens.get().ok().filter(|token| !Arc::ptr_eq(token, &given));
                if let Some((token, client)) = newer.zip(client.upgrade()) {
                    token
                        .give_to(client.native())
                        .unwrap_or_else(|why| notice::warn(format_args!("{why}")));
                    given = token;
                }
            }
        })
    }

    fn get(&self) -> Fallible<Arc<OAuthToken>> {
        let (current, now) = (&mut *self.current.lock(), SystemTime::now());
        if let Some((token, _)) = current.as_ref().filter(|(_, due)| now < *due) {
            return Ok(token.clone());
        }
        match (catch_panic(&self.fetch).flatten(), current.as_mut()) {
            (Ok(token), _) => {
                // As Kafka's own clients do. A function may give the same token until that has expired.
                let left = token.expires.duration_since(now).unwrap_or_default();
                let due = now + (left.min(Duration::from_secs(86_400)) * 4 / 5).max(LOOK_INTERVAL);
                Ok(current.insert((Arc::new(token), due)).0.clone())
            }
            (Err(why), None) => {
                Err(format!("cannot get a token for Kafka: {}", printable(why)).into())
            }
            (Err(why), Some((token, due))) => {
                notice::warn(format_args!("cannot get a new token for Kafka: {}", printable(why)));
                *due = now + RETRY_AFTER;
                Ok(token.clone())
            }
        }
    }
}
