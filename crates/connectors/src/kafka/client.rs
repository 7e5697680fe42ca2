//! What all of librdkafka's clients need: properties, an ear for trouble, and waits that end.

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

use super::Kafka;
use crate::delivery::{GLANCE, unless_cancelled};
use crate::message::printable;

/// How long the cluster has to answer a question.
pub(super) const ANSWER_TIME: Duration = Duration::from_secs(8);

/// A client warns no more often than this.
const QUIET_TIME: Duration = Duration::from_secs(30);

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
        let mut config = ClientConfig::new();
        let own = self.properties.iter().map(|(name, value)| (&**name, &**value));
        let base = [("bootstrap.servers", &*self.brokers), ("client.id", "chainring")];
        for (name, value) in base.iter().chain(defaults).copied().chain(own).chain(fixed.to_vec()) {
            config.set(name, value);
        }
        let debugs = self.properties.contains_key("debug");
        config.set_log_level(if debugs {
            RDKafkaLogLevel::Debug
        } else {
            RDKafkaLogLevel::Warning
        });
        let listener = Listener { brokers: self.brokers.clone(), heard: Mutex::default() };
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
        let defaults = [
            // The client will not assign partitions without one.
            ("group.id", "chainring"),
            ("auto.offset.reset", "error"),
            // Each partition has a queue of its own, so these count per partition.
            ("queued.max.messages.kbytes", "4096"),
            ("queued.min.messages", "50000"),
            // A short queue must be filled again soon, even while a fetch waits on quiet partitions.
            ("fetch.queue.backoff.ms", "5"),
            ("fetch.wait.max.ms", "100"),
        ];
        let mut fixed = vec![
            ("enable.auto.commit", "false"),
            ("enable.partition.eof", "true"),
            ("isolation.level", "read_committed"),
        ];
        fixed.extend(group.map(|group| ("group.id", group)));
        Ok(Shared::new(self.client(&defaults, &fixed)?))
    }
}

pub(super) type Consumer = Shared<BaseConsumer<Listener>>;

impl Consumer {
    /// Hands what the client has to say to its listener.
    pub fn listen(&self) {
        // A poll gives nothing also when it has served an event, so one is not enough. And log
        // lines go before errors, with a line for each attempt to connect.
        for _round in 0..64 {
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
    heard: Mutex<Heard>,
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

    pub fn undelivered(&self) -> Option<(KafkaError, i32)> {
        self.heard.lock().undelivered.clone()
    }
}

impl ClientContext for Listener {
    fn log(&self, level: RDKafkaLogLevel, facility: &str, line: &str) {
        self.heard.lock().logged = true;
        match (level, facility) {
            // The first comes again as an error. The second is about properties for the other end.
            (_, "FAIL" | "CONFWARN") => {}
            (RDKafkaLogLevel::Debug | RDKafkaLogLevel::Info | RDKafkaLogLevel::Notice, _) => {
                notice::info(format_args!("librdkafka: {facility} {line}"));
            }
            _ => notice::warn(format_args!("Kafka at {}: {line}", self.brokers)),
        }
    }

    fn error(&self, error: KafkaError, reason: &str) {
        // Neither says anything new.
        if !matches!(error.rdkafka_error_code(), Some(Code::PartitionEOF | Code::AllBrokersDown)) {
            self.warn(reason);
            self.heard.lock().trouble = Some((Instant::now(), reason.to_owned()));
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
