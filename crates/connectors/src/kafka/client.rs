//! What all librdkafka clients need: their properties, and blocking calls that can be cancelled.

use std::fmt::Display;
use std::ops::Deref;
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use chainring_chain::{BoxError, Fallible, Subtask};
use rdkafka::ClientConfig;
use rdkafka::admin::AdminClient;
use rdkafka::client::Client;
use rdkafka::config::{FromClientConfigAndContext, RDKafkaLogLevel};
use rdkafka::consumer::{BaseConsumer, Consumer as _};
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode as Code};
use rdkafka::producer::{BaseProducer, Producer as _};

use super::listener::Listener;
use super::{Kafka, log_text};
use crate::delivery::{CANCEL_POLL_INTERVAL, unless_cancelled};

/// How long the cluster has to answer a request.
pub(super) const REQUEST_TIMEOUT: Duration = Duration::from_secs(8);

/// A placeholder, as the client will not assign partitions without a group. Nothing is committed to
/// it.
const NO_GROUP: &str = "chainring-no-group";

/// The properties that a user cannot set, and why.
const RESERVED: [(&str, &str); 5] = [
    ("enable.auto.commit", "offsets are committed after each checkpoint"),
    ("enable.partition.eof", "the source needs it to tell an idle partition from a slow one"),
    ("isolation.level", "only committed records are read"),
    ("transactional.id", "each writer has its own; set the sink's `transactional_prefix`"),
    ("delivery.report.only.error", "the sink waits for every report"),
];

const OAUTH_BEARER: [(&str, &str); 2] =
    [("security.protocol", "SASL_SSL"), ("sasl.mechanism", "OAUTHBEARER")];

/// Limits the queue of each partition that is fetched.
const QUEUE_KBYTES: &str = "queued.max.messages.kbytes";
const LEAST_QUEUE_BYTES: usize = 64 << 10;
pub(super) const MOST_QUEUE_BYTES: usize = 4 << 20;

/// How many queues a reader's share is divided into. Its client is made before it has partitions.
const USUAL_PARTITIONS: usize = 8;

/// librdkafka's default for `max.partition.fetch.bytes`.
const FETCH_BYTES: usize = 1 << 20;

impl Kafka {
    /// Makes a client. The user's properties beat `defaults`, and `fixed` beats both.
    pub(super) fn client<C: FromClientConfigAndContext<Listener> + HasClient>(
        &self,
        defaults: &[(&str, &str)],
        fixed: &[(&str, &str)],
    ) -> Fallible<SharedClient<C>> {
        if self.brokers.contains('@') || self.brokers.trim().is_empty() {
            return Err("give Kafka's brokers as HOST:PORT, and credentials as the properties \
                        `sasl.username` and `sasl.password`"
                .into());
        }
        if let Some((name, why)) = RESERVED.iter().find(|it| self.properties.contains_key(it.0)) {
            return Err(format!("the Kafka property `{name}` cannot be set: {why}").into());
        }
        let mut config = ClientConfig::new();
        let own = self.properties.iter().map(|(name, value)| (&**name, &**value));
        let base = [("bootstrap.servers", &*self.brokers), ("client.id", "chainring")];
        let login = self.tokens.iter().flat_map(|_| &OAUTH_BEARER);
        for (name, value) in
            base.iter().chain(login).chain(defaults).copied().chain(own).chain(fixed.to_vec())
        {
            config.set(name, value);
        }
        config.set_log_level(match config.get("debug") {
            Some(_) => RDKafkaLogLevel::Debug,
            None => RDKafkaLogLevel::Warning,
        });
        let has_group = config.get("group.id").is_some_and(|group| group != NO_GROUP);
        let shows_debug = self.properties.contains_key("debug");
        let listener = Listener::new(self.brokers.clone(), shows_debug, has_group);
        let client: Fallible<C> =
            config.create_with_context(listener).map_err(|error| match error {
                // Its own text would quote the value, which may be a password under a misspelt name.
                KafkaError::ClientConfig(_, why, name, _) => {
                    format!("the Kafka property `{name}` is refused: {why}").into()
                }
                other => format!("cannot make a Kafka client: {other}").into(),
            });
        let client = SharedClient::new(client?);
        self.tokens.iter().try_for_each(|tokens| tokens.serve(&client))?;
        Ok(client)
    }

    /// A consumer that joins no group. Only `group` names one whose offsets it reads or commits.
    pub(super) fn consumer(&self, group: Option<&str>) -> Fallible<Consumer> {
        self.consumer_with(&[], group.map(|group| ("group.id", group)).as_slice())
    }

    /// A source's consumer, which can fetch partitions and learns the ids of their topics.
    pub(super) fn source_consumer(&self, queue_bytes: usize) -> Fallible<Consumer> {
        let debug = match self.properties.get("debug") {
            Some(own) => format!("{own},{}", log_text::TOPIC_ID_CONTEXT),
            None => log_text::TOPIC_ID_CONTEXT.to_owned(),
        };
        // The source resets offsets itself, as it detects discontinuities that the client does not.
        let fixed = [("auto.offset.reset", "error"), ("debug", &debug)];
        let (kbytes, fetch_bytes) = ((queue_bytes >> 10).to_string(), queue_bytes.to_string());
        let mut defaults = vec![("group.id", NO_GROUP), (QUEUE_KBYTES, &kbytes)];
        // One fetch may overshoot the queue. The property has two names, and the user's must win.
        if queue_bytes < FETCH_BYTES && !self.properties.contains_key("fetch.message.max.bytes") {
            defaults.push(("max.partition.fetch.bytes", &fetch_bytes));
        }
        self.consumer_with(&defaults, &fixed)
    }

    /// The size of each partition's queue, for a reader with this share of the memory budget.
    pub(super) fn queue_bytes(&self, share: usize) -> usize {
        let own = self.properties.get(QUEUE_KBYTES).and_then(|it| it.parse::<usize>().ok());
        let derived = (share / USUAL_PARTITIONS).clamp(LEAST_QUEUE_BYTES, MOST_QUEUE_BYTES);
        own.map_or(derived, |kbytes| kbytes.saturating_mul(1024))
    }

    /// A consumer for looking up end offsets that include open transactions. It must fetch nothing.
    pub(super) fn offset_consumer(&self) -> Fallible<Consumer> {
        self.consumer_with(&[], &[("isolation.level", "read_uncommitted")])
    }

    fn consumer_with(
        &self,
        defaults: &[(&str, &str)],
        fixed: &[(&str, &str)],
    ) -> Fallible<Consumer> {
        let usual_defaults = [
            // Each partition has a queue of its own, so this counts per partition.
            ("queued.min.messages", "50000"),
            // A short queue must be filled again soon, even while a fetch waits on quiet partitions.
            ("fetch.queue.backoff.ms", "5"),
            ("fetch.wait.max.ms", "100"),
        ];
        let always = [
            ("enable.auto.commit", "false"),
            ("enable.partition.eof", "true"),
            ("isolation.level", "read_committed"),
        ];
        let (defaults, fixed) = ([&usual_defaults, defaults].concat(), [&always, fixed].concat());
        self.client(&defaults, &fixed)
    }
}

/// A consumer, a producer or an admin client.
pub(super) trait HasClient: Send + Sync + 'static {
    fn native(&self) -> &Client<Listener>;
}

impl HasClient for BaseConsumer<Listener> {
    fn native(&self) -> &Client<Listener> {
        self.client()
    }
}

impl HasClient for BaseProducer<Listener> {
    fn native(&self) -> &Client<Listener> {
        self.client()
    }
}

impl HasClient for AdminClient<Listener> {
    fn native(&self) -> &Client<Listener> {
        self.inner()
    }
}

pub(super) type Consumer = SharedClient<BaseConsumer<Listener>>;

impl Consumer {
    /// Passes all of the client's queued errors and log lines to its listener.
    pub fn listen(&self) {
        self.context().listen(|| drop(self.poll(Duration::ZERO)));
    }

    /// The error for a request that has failed, with what the client knows of the cause.
    pub fn cannot(&self, action: impl Display, error: impl Display) -> BoxError {
        self.listen();
        self.context().cannot(action, error)
    }
}

/// A client that is closed on another thread, since closing waits for brokers and name servers.
pub(super) struct SharedClient<C: Send + Sync + 'static>(Option<Arc<C>>);

impl<C: Send + Sync> SharedClient<C> {
    pub fn new(client: C) -> Self {
        Self(Some(Arc::new(client)))
    }

    /// Makes a blocking call on another thread. If the job is cancelled, the call is abandoned.
    pub fn call<R: Send + 'static>(
        &self,
        subtask: &Subtask,
        call: impl FnOnce(&C) -> KafkaResult<R> + Send + 'static,
    ) -> Fallible<KafkaResult<R>> {
        self.call_within(subtask, Duration::MAX, call)
    }

    /// Like [`call`](Self::call), but also abandons the call after `limit`.
    pub fn call_within<R: Send + 'static>(
        &self,
        subtask: &Subtask,
        limit: Duration,
        call: impl FnOnce(&C) -> KafkaResult<R> + Send + 'static,
    ) -> Fallible<KafkaResult<R>> {
        let (client, (answer, answered), began) = (self.clone(), mpsc::channel(), Instant::now());
        spawn(move || drop(answer.send(call(&client))))?;
        loop {
            match answered.recv_timeout(CANCEL_POLL_INTERVAL) {
                Err(mpsc::RecvTimeoutError::Timeout) if began.elapsed() >= limit => {
                    return Err(format!("no answer within {limit:?}").into());
                }
                Err(mpsc::RecvTimeoutError::Timeout) => unless_cancelled(subtask)?,
                answer => return Ok(answer?),
            }
        }
    }
}

impl<C: Send + Sync> Clone for SharedClient<C> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<C: Send + Sync> Deref for SharedClient<C> {
    type Target = Arc<C>;

    fn deref(&self) -> &Arc<C> {
        self.0.as_ref().expect("it is taken only when dropped")
    }
}

impl<C: Send + Sync> Drop for SharedClient<C> {
    fn drop(&mut self) {
        if let Some(client) = self.0.take().and_then(Arc::into_inner) {
            // If no thread can be started, the client is closed here.
            let _ = spawn(move || {
                drop(client);
                super::heap::release_freed_memory();
            });
        }
    }
}

pub(super) fn spawn(work: impl FnOnce() + Send + 'static) -> Fallible {
    let work = chainring_chain::notice::Scope::hand_on(work);
    thread::Builder::new().name("chainring-kafka".into()).spawn(work)?;
    Ok(())
}

/// Whether an error may pass by itself, as when a broker restarts or a leader moves.
pub(super) fn is_transient(code: Code) -> bool {
    matches!(
        code,
        Code::AllBrokersDown
            | Code::BrokerNotAvailable
            | Code::BrokerTransportFailure
            | Code::CoordinatorLoadInProgress
            | Code::CoordinatorNotAvailable
            | Code::DestroyBroker
            | Code::FencedLeaderEpoch
            | Code::KafkaStorageError
            | Code::LeaderNotAvailable
            | Code::NetworkException
            | Code::NotCoordinator
            | Code::NotLeaderForPartition
            | Code::OffsetNotAvailable
            | Code::OperationTimedOut
            | Code::ReplicaNotAvailable
            | Code::RequestTimedOut
            | Code::Resolve
            | Code::TimedOutQueue
            | Code::UnknownLeaderEpoch
            | Code::UnknownPartition
            | Code::UnknownTopicId
            | Code::UnknownTopicOrPartition
            | Code::UnstableOffsetCommit
            | Code::WaitingForCoordinator
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fetch_queues_follow_the_budget_unless_the_user_sizes_them() {
        let kafka = Kafka::new("broker");
        let sizes = [0, 1 << 20, usize::MAX].map(|share| kafka.queue_bytes(share));
        assert_eq!(sizes, [64 << 10, 128 << 10, 4 << 20]);
        assert_eq!(kafka.set(QUEUE_KBYTES, "9000").queue_bytes(0), 9000 << 10);
    }
}
