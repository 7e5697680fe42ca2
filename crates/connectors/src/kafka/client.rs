//! What all of librdkafka's clients need: properties, an ear for trouble, and waits that end.

use std::collections::HashMap;
use std::fmt::Display;
use std::ops::Deref;
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use chainring_chain::{BoxError, Fallible, Subtask, notice};
use parking_lot::Mutex;
use rdkafka::config::{FromClientConfigAndContext, RDKafkaLogLevel};
use rdkafka::consumer::{BaseConsumer, Consumer as _, ConsumerContext};
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode as Code};
use rdkafka::producer::{DeliveryResult, ProducerContext};
use rdkafka::{ClientConfig, ClientContext, Message};

use super::{Kafka, remarks};
use crate::delivery::{GLANCE, unless_cancelled};
use crate::message::printable;

/// How long the cluster has to answer a question.
pub(super) const ANSWER_TIME: Duration = Duration::from_secs(8);

/// A client warns no more often than this.
const QUIET_TIME: Duration = Duration::from_secs(30);

/// The client will not assign partitions without a group. Nothing is read from this or committed.
const NO_GROUP: &str = "chainring-no-group";

/// The properties that a user cannot set, and why.
const RESERVED: [(&str, &str); 5] = [
    ("enable.auto.commit", "offsets are committed after each checkpoint"),
    ("enable.partition.eof", "the source needs it to tell an idle partition from a slow one"),
    ("isolation.level", "only committed records are read"),
    ("transactional.id", "each writer has its own; set the sink's `transactional_prefix`"),
    ("delivery.report.only.error", "the sink waits for every report"),
];

impl Kafka {
    /// Makes a client. The user's properties beat `defaults`, and `fixed` beats both.
    pub(super) fn client<C: FromClientConfigAndContext<Listener>>(
        &self,
        defaults: &[(&str, &str)],
        fixed: &[(&str, &str)],
    ) -> Fallible<C> {
        if self.brokers.contains('@') || self.brokers.trim().is_empty() {
            return Err("give Kafka's brokers as HOST:PORT, and credentials as the properties \
                        `sasl.username` and `sasl.password`"
                .into());
        }
        if let Some((name, why)) = RESERVED.iter().find(|it| self.properties.contains_key(it.0)) {
            return Err(format!("the Kafka property `{name}` cannot be set: {why}").into());
        }
        // Or OpenSSL would free its state at the process's exit, under the client's threads.
        openssl_sys::init();
        let mut config = ClientConfig::new();
        let own = self.properties.iter().map(|(name, value)| (&**name, &**value));
        let base = [("bootstrap.servers", &*self.brokers), ("client.id", "chainring")];
        for (name, value) in base.iter().chain(defaults).copied().chain(own).chain(fixed.to_vec()) {
            config.set(name, value);
        }
        config.set_log_level(match config.get("debug") {
            Some(_) => RDKafkaLogLevel::Debug,
            None => RDKafkaLogLevel::Warning,
        });
        let listener = Listener {
            brokers: self.brokers.clone(),
            shows_debug: self.properties.contains_key("debug"),
            has_group: config.get("group.id").is_some_and(|group| group != NO_GROUP),
            heard: Mutex::default(),
            listening: Mutex::default(),
        };
        config.create_with_context(listener).map_err(|error| match error {
            // Its own text would quote the value, which may be a password under a misspelt name.
            KafkaError::ClientConfig(_, why, name, _) => {
                format!("the Kafka property `{name}` is refused: {why}").into()
            }
            other => format!("cannot make a Kafka client: {other}").into(),
        })
    }

    /// A consumer that joins no group. Only `group` names one whose offsets it reads or commits.
    pub(super) fn consumer(&self, group: Option<&str>) -> Fallible<Consumer> {
        self.consumer_with(&[], group.map(|group| ("group.id", group)).as_slice())
    }

    /// A source's consumer, which can fetch partitions and learns the ids of their topics.
    pub(super) fn source_consumer(&self) -> Fallible<Consumer> {
        let debug = match self.properties.get("debug") {
            Some(own) => format!("{own},{}", remarks::TOPIC_ID_CONTEXT),
            None => remarks::TOPIC_ID_CONTEXT.to_owned(),
        };
        // The source resets offsets itself, as it also knows of breaks that the client does not.
        let fixed = [("auto.offset.reset", "error"), ("debug", &debug)];
        self.consumer_with(&[("group.id", NO_GROUP)], &fixed)
    }

    /// A consumer to which a partition's end includes its open transactions. It must fetch nothing.
    pub(super) fn offset_consumer(&self) -> Fallible<Consumer> {
        self.consumer_with(&[], &[("isolation.level", "read_uncommitted")])
    }

    fn consumer_with(
        &self,
        defaults: &[(&str, &str)],
        fixed: &[(&str, &str)],
    ) -> Fallible<Consumer> {
        let usual_defaults = [
            // Each partition has a queue of its own, so these count per partition.
            ("queued.max.messages.kbytes", "4096"),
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
        Ok(Shared::new(self.client(&defaults, &fixed)?))
    }
}

pub(super) type Consumer = Shared<BaseConsumer<Listener>>;

impl Consumer {
    /// Hands what the client has to say to its listener. All that it said before is heard by then.
    pub fn listen(&self) {
        let _alone = self.context().listening.lock();
        // A poll gives nothing also when it has served an event, so one is not enough. And log
        // lines go before errors, with a line for each attempt to connect.
        loop {
            for _ in 0..64 {
                self.poll(Duration::ZERO);
            }
            if !std::mem::take(&mut self.context().heard.lock().logged) {
                return;
            }
        }
    }

    /// The error for a request that has failed, with what the client knows of the cause.
    pub fn cannot(&self, action: impl Display, error: impl Display) -> BoxError {
        self.listen();
        self.context().cannot(action, error)
    }
}

/// A client that is closed on another thread, since closing waits for brokers and name servers.
pub(super) struct Shared<C: Send + Sync + 'static>(Option<Arc<C>>);

impl<C: Send + Sync> Shared<C> {
    pub fn new(client: C) -> Self {
        Self(Some(Arc::new(client)))
    }

    /// Makes a call that may block for long. A cancel leaves it to end by itself.
    pub fn call<R: Send + 'static>(
        &self,
        subtask: &Subtask,
        call: impl FnOnce(&C) -> KafkaResult<R> + Send + 'static,
    ) -> Fallible<KafkaResult<R>> {
        self.call_within(subtask, Duration::MAX, call)
    }

    /// The same, but it also leaves the call behind after `limit`.
    pub fn call_within<R: Send + 'static>(
        &self,
        subtask: &Subtask,
        limit: Duration,
        call: impl FnOnce(&C) -> KafkaResult<R> + Send + 'static,
    ) -> Fallible<KafkaResult<R>> {
        let (client, (answer, answered), began) = (self.clone(), mpsc::channel(), Instant::now());
        spawn(move || drop(answer.send(call(&client))))?;
        loop {
            match answered.recv_timeout(GLANCE) {
                Err(mpsc::RecvTimeoutError::Timeout) if began.elapsed() >= limit => {
                    return Err(format!("no answer within {limit:?}").into());
                }
                Err(mpsc::RecvTimeoutError::Timeout) => unless_cancelled(subtask)?,
                answer => return Ok(answer?),
            }
        }
    }
}

impl<C: Send + Sync> Clone for Shared<C> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<C: Send + Sync> Deref for Shared<C> {
    type Target = Arc<C>;

    fn deref(&self) -> &Arc<C> {
        self.0.as_ref().expect("it is taken only when dropped")
    }
}

impl<C: Send + Sync> Drop for Shared<C> {
    fn drop(&mut self) {
        if let Some(client) = self.0.take().and_then(Arc::into_inner) {
            // If no thread can be had, the client is closed here.
            let _ = spawn(move || drop(client));
        }
    }
}

pub(super) fn spawn(work: impl FnOnce() + Send + 'static) -> Fallible {
    thread::Builder::new().name("chainring-kafka".into()).spawn(work)?;
    Ok(())
}

/// Whether an error may pass by itself, as when a broker restarts or a leader moves.
pub(super) fn is_passing(code: Code) -> bool {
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

/// Hears what a client reports in the background.
pub(super) struct Listener {
    brokers: String,
    /// Whether the user has asked for the client's debug lines.
    shows_debug: bool,
    has_group: bool,
    heard: Mutex<Heard>,
    listening: Mutex<()>,
}

#[derive(Default)]
struct Heard {
    /// A request that times out does not say why. This often does.
    trouble: Option<(Instant, String)>,
    warned: Option<Instant>,
    /// Whether a log line has come since this was last cleared.
    logged: bool,
    /// Why the first record that was not delivered was not, and its partition.
    undelivered: Option<(KafkaError, i32)>,
    topic_ids: HashMap<String, String>,
}

impl Listener {
    pub fn cannot(&self, action: impl Display, error: impl Display) -> BoxError {
        let trouble = self.heard.lock().trouble.take_if(|(when, _)| when.elapsed() < QUIET_TIME);
        let trouble = trouble.map(|(_, text)| format!("; {text}")).unwrap_or_default();
        printable(format_args!("Kafka at {}: cannot {action}: {error}{trouble}", self.brokers))
            .into()
    }

    pub fn warn(&self, trouble: impl Display) {
        let mut heard = self.heard.lock();
        if heard.warned.is_none_or(|when| when.elapsed() >= QUIET_TIME) {
            heard.warned = Some(Instant::now());
            notice::warn(format_args!("Kafka at {}: {trouble}", self.brokers));
        }
    }

    /// The id that a source's consumer last saw a topic have. Brokers before Kafka 2.8 give none.
    pub fn topic_id(&self, topic: &str) -> Option<String> {
        self.heard.lock().topic_ids.get(topic).cloned()
    }

    pub fn undelivered(&self) -> Option<(KafkaError, i32)> {
        self.heard.lock().undelivered.clone()
    }
}

impl ClientContext for Listener {
    fn log(&self, level: RDKafkaLogLevel, facility: &str, line: &str) {
        let mut heard = self.heard.lock();
        heard.logged = true;
        heard.topic_ids.extend(remarks::topic_id(line));
        drop(heard);
        match (level, facility) {
            // The first comes again as an error. The second is about properties for the other end.
            (_, "FAIL" | "CONFWARN") => {}
            (RDKafkaLogLevel::Debug | RDKafkaLogLevel::Info | RDKafkaLogLevel::Notice, _) => {
                if self.shows_debug {
                    notice::info(format_args!("librdkafka: {facility} {line}"));
                }
            }
            _ => notice::warn(format_args!("Kafka at {}: {line}", self.brokers)),
        }
    }

    fn error(&self, error: KafkaError, reason: &str) {
        remarks::note_reason(reason);
        match error.rdkafka_error_code() {
            // None of these says anything new.
            Some(Code::PartitionEOF | Code::AllBrokersDown | Code::AutoOffsetReset) => {}
            // The client looks for its group's coordinator even if it has no use for one.
            Some(Code::GroupAuthorizationFailed) if !self.has_group => {}
            _ => {
                self.warn(reason);
                self.heard.lock().trouble = Some((Instant::now(), reason.to_owned()));
            }
        }
    }
}

impl ConsumerContext for Listener {}

impl ProducerContext for Listener {
    type DeliveryOpaque = ();

    fn delivery(&self, result: &DeliveryResult<'_>, (): ()) {
        if let Err((error, record)) = result {
            self.heard
                .lock()
                .undelivered
                .get_or_insert_with(|| (error.clone(), record.partition()));
        }
    }
}

#[cfg(test)]
mod tests {
    use rdkafka::mocking::MockCluster;
    use rdkafka::types::{RDKafkaApiKey, RDKafkaRespErr};

    use super::*;

    #[test]
    fn a_refused_group_is_a_warning_only_if_the_user_has_named_it() {
        let cluster = MockCluster::new(1).unwrap();
        let refusal = RDKafkaRespErr::RD_KAFKA_RESP_ERR_GROUP_AUTHORIZATION_FAILED;
        cluster.request_errors(RDKafkaApiKey::FindCoordinator, &[refusal; 1000]);
        let warns = |kafka: Kafka| {
            let consumer = kafka.source_consumer().unwrap();
            let code = Some(Code::GroupAuthorizationFailed);
            let is_refusal = |error: KafkaError| error.rdkafka_error_code() == code;
            while !consumer.poll(GLANCE).and_then(Result::err).is_some_and(is_refusal) {}
            consumer.context().heard.lock().warned.is_some()
        };
        let kafka = Kafka::new(cluster.bootstrap_servers());
        assert!(!warns(kafka.clone()));
        assert!(warns(kafka.set("group.id", "mine")));
    }
}
