//! Receives what a client reports in the background: errors, log lines and failed deliveries.

use std::collections::HashMap;
use std::fmt::Display;
use std::time::{Duration, Instant};

use chainring_chain::{BoxError, Permanent, notice};
use parking_lot::Mutex;
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::consumer::ConsumerContext;
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use rdkafka::producer::{DeliveryResult, ProducerContext};
use rdkafka::{ClientContext, Message};

use super::log_text;
use crate::message::{no_such, permanent, printable};

/// For how long a background error is given as the reason for a failed request.
const ERROR_EXPLAINS_FOR: Duration = Duration::from_secs(30);

pub(super) struct Listener {
    brokers: String,
    /// Whether the user has asked for the client's debug lines.
    shows_debug: bool,
    has_group: bool,
    reports: Mutex<Reports>,
    listening: Mutex<()>,
}

#[derive(Default)]
struct Reports {
    /// The last background error. It often explains a request that has only timed out.
    last_error: Option<LastError>,
    #[cfg(test)]
    has_warned: bool,
    /// Whether a log line has come since this was last cleared.
    logged: bool,
    /// The first delivery failure, and its partition.
    undelivered: Option<(KafkaError, i32)>,
    topic_ids: HashMap<String, String>,
}

struct LastError {
    when: Instant,
    reason: String,
    is_refused_login: bool,
}

impl Listener {
    pub fn new(brokers: String, shows_debug: bool, has_group: bool) -> Self {
        let (reports, listening) = Default::default();
        Self { brokers, shows_debug, has_group, reports, listening }
    }

    /// Calls `poll` until the client's queue of events is empty.
    pub fn listen(&self, poll: impl Fn()) {
        let _alone = self.listening.lock();
        // A poll returns nothing even when it has served an event, so it cannot show that the queue
        // is empty. Log lines are served before errors, so go on for as long as they keep coming.
        loop {
            (0..64).for_each(|_| poll());
            if !std::mem::take(&mut self.reports.lock().logged) {
                return;
            }
        }
    }

    /// The error for a request that has failed. It ends the job if a login has just been refused.
    pub fn cannot(&self, action: impl Display, error: impl Display) -> BoxError {
        let last_error =
            self.reports.lock().last_error.take_if(|it| it.when.elapsed() < ERROR_EXPLAINS_FOR);
        let reason = last_error.as_ref().map(|it| format!("; {}", it.reason)).unwrap_or_default();
        let text =
            printable(format!("Kafka at {}: cannot {action}: {error}{reason}", self.brokers));
        if last_error.is_some_and(|it| it.is_refused_login) { permanent(text) } else { text.into() }
    }

    /// The error for a topic that is not among the cluster's `topics`.
    pub fn no_topic(&self, action: &str, topic: &str, topics: &[String]) -> BoxError {
        let error = self.cannot(action, no_such("topic", topic, topics));
        // A broker that has only just started may know no topics yet.
        if topics.is_empty() { error } else { Permanent::new(error).into() }
    }

    pub fn warn(&self, last_error: impl Display) {
        #[cfg(test)]
        {
            self.reports.lock().has_warned = true;
        }
        notice::warn_recurring(format_args!("Kafka at {}: {last_error}", self.brokers));
    }

    /// The id that a source's consumer last saw a topic have. Brokers before Kafka 2.8 give none.
    pub fn topic_id(&self, topic: &str) -> Option<String> {
        self.reports.lock().topic_ids.get(topic).cloned()
    }

    pub fn undelivered(&self) -> Option<(KafkaError, i32)> {
        self.reports.lock().undelivered.clone()
    }
}

impl ClientContext for Listener {
    fn log(&self, level: RDKafkaLogLevel, facility: &str, line: &str) {
        let mut reports = self.reports.lock();
        reports.logged = true;
        reports.topic_ids.extend(log_text::topic_id(line));
        drop(reports);
        match (level, facility) {
            // `FAIL` is also reported as an error. `CONFWARN` is about producer properties on a
            // consumer, or the reverse.
            (_, "FAIL" | "CONFWARN") => {}
            (RDKafkaLogLevel::Debug | RDKafkaLogLevel::Info | RDKafkaLogLevel::Notice, _) => {
                if self.shows_debug {
                    notice::info(format_args!("librdkafka: {facility} {line}"));
                }
            }
            _ => notice::warn_recurring(format_args!("Kafka at {}: {line}", self.brokers)),
        }
    }

    fn error(&self, error: KafkaError, reason: &str) {
        log_text::note_reason(reason);
        match error.rdkafka_error_code() {
            // None of these says anything new.
            Some(Code::PartitionEOF | Code::AllBrokersDown | Code::AutoOffsetReset) => {}
            // The client looks for its group's coordinator even if it has no use for one.
            Some(Code::GroupAuthorizationFailed) if !self.has_group => {}
            code => {
                self.warn(reason);
                let is_refused_login =
                    code == Some(Code::Authentication) && log_text::is_refused_login(reason);
                let (when, reason) = (Instant::now(), reason.to_owned());
                self.reports.lock().last_error = Some(LastError { when, reason, is_refused_login });
            }
        }
    }
}

impl ConsumerContext for Listener {}

impl ProducerContext for Listener {
    type DeliveryOpaque = ();

    fn delivery(&self, result: &DeliveryResult<'_>, (): ()) {
        if let Err((error, record)) = result {
            self.reports
                .lock()
                .undelivered
                .get_or_insert_with(|| (error.clone(), record.partition()));
        }
    }
}

#[cfg(test)]
mod tests {
    use rdkafka::consumer::Consumer as _;
    use rdkafka::mocking::MockCluster;
    use rdkafka::types::{RDKafkaApiKey, RDKafkaRespErr};

    use super::*;
    use crate::Kafka;
    use crate::delivery::CANCEL_POLL_INTERVAL;

    #[test]
    fn a_refused_group_is_a_warning_only_if_the_user_has_named_it() {
        let cluster = MockCluster::new(1).unwrap();
        let refusal = RDKafkaRespErr::RD_KAFKA_RESP_ERR_GROUP_AUTHORIZATION_FAILED;
        cluster.request_errors(RDKafkaApiKey::FindCoordinator, &[refusal; 1000]);
        let warns = |kafka: Kafka| {
            let consumer = kafka.source_consumer(1 << 20).unwrap();
            let code = Some(Code::GroupAuthorizationFailed);
            let is_refusal = |error: KafkaError| error.rdkafka_error_code() == code;
            while !consumer.poll(CANCEL_POLL_INTERVAL).and_then(Result::err).is_some_and(is_refusal)
            {
            }
            consumer.context().reports.lock().has_warned
        };
        let kafka = Kafka::new(cluster.bootstrap_servers());
        assert!(!warns(kafka.clone()));
        assert!(warns(kafka.set("group.id", "mine")));
    }
}
