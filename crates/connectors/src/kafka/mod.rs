//! Apache Kafka, through librdkafka.

mod client;
mod delay;
mod heap;
mod listener;
mod log_text;
mod oauth;
mod openssl;
mod record;
#[cfg(feature = "avro")]
mod registry;
mod sink;
mod source;

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use chainring_chain::{Data, Fallible};
pub use oauth::OAuthToken;
use oauth::Tokens;
pub use record::{KafkaMessage, KafkaRecord};
#[cfg(feature = "avro")]
pub use registry::{ConfluentAvro, SchemaRegistry};
pub use sink::KafkaSink;
use source::Topics;
pub use source::{KafkaSource, KafkaStart};

/// A Kafka cluster and how to connect to it. It makes sources and sinks.
///
/// ```no_run
/// # use chainring_connectors::Kafka;
/// let kafka = Kafka::new("kafka-1:9093,kafka-2:9093")
///     .set("security.protocol", "SASL_SSL")
///     .set("sasl.mechanism", "SCRAM-SHA-512")
///     .set("sasl.username", "orders")
///     .set("sasl.password", std::env::var("KAFKA_PASSWORD")?);
/// let orders = kafka.source(["orders"]).json::<serde_json::Value>();
/// # Ok::<(), std::env::VarError>(())
/// ```
#[derive(Clone)]
#[must_use = "a cluster does nothing until a job reads or writes it"]
pub struct Kafka {
    brokers: String,
    properties: BTreeMap<String, String>,
    tokens: Option<Arc<Tokens>>,
}

impl Kafka {
    /// The cluster that has these brokers, as `HOST:PORT` with commas between.
    pub fn new(brokers: impl Into<String>) -> Self {
        Self { brokers: brokers.into(), properties: BTreeMap::new(), tokens: None }
    }

    /// Sets one of librdkafka's client properties. Passwords and keys are never shown.
    ///
    /// An unknown one fails the job at its start, as does one that the guarantees rest on.
    pub fn set(mut self, property: impl Into<String>, value: impl ToString) -> Self {
        self.properties.insert(property.into(), value.to_string());
        self
    }

    /// Logs in with SASL OAUTHBEARER, over TLS unless `security.protocol` says otherwise.
    ///
    /// `fetch` is called for the first token, and again on another thread when four fifths of a
    /// token's life have passed. If it fails then, the old token stays while it is tried again.
    pub fn oauth_bearer(
        mut self,
        fetch: impl Fn() -> Fallible<OAuthToken> + Send + Sync + 'static,
    ) -> Self {
        self.tokens = Some(Arc::new(Tokens::new(fetch)));
        self
    }

    /// Reads these topics. The job fails at its start if one is missing.
    pub fn source(&self, topics: impl IntoIterator<Item: Into<String>>) -> KafkaSource {
        KafkaSource::new(self, Topics::Named(topics.into_iter().map(Into::into).collect()))
    }

    /// Reads the topics whose whole names match a regular expression, also those made later,
    /// each until it is deleted. Kafka's own, whose names start with `__`, never match.
    pub fn source_matching(&self, pattern: impl Into<String>) -> KafkaSource {
        KafkaSource::new(self, Topics::Matching(pattern.into()))
    }

    /// Writes to a topic: as JSON with no key, unless the sink is told otherwise.
    pub fn sink<T: Data>(&self, topic: impl Into<String>) -> KafkaSink<T> {
        KafkaSink::new(self, topic.into())
    }
}

impl fmt::Debug for Kafka {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Kafka")
            .field("brokers", &self.brokers.rsplit('@').next().unwrap_or_default())
            .field("properties", &self.properties.keys())
            .finish()
    }
}
