//! A writer id in Kafka: a transactional id, and a consumer group of the same name for its commit
//! mark.

use std::thread;
use std::time::{Duration, Instant};

use chainring_chain::{Fallible, Subtask};
use rdkafka::consumer::Consumer as _;
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode as Code};
use rdkafka::producer::{BaseProducer, Producer as _};

use super::Options;
use super::limits::TopicLimits;
use super::producer::Producer;
use super::progress::{Progress, none_if};
use super::sizer::TransactionSizer;
use crate::delivery::{BatchId, CANCEL_POLL_INTERVAL, fail_point, fenced, pause, unless_cancelled};
use crate::kafka::client::{Consumer, REQUEST_TIMEOUT, is_transient};
use crate::kafka::listener::Listener;
use crate::kafka::{Kafka, KafkaRecord};
use crate::message::Excerpt;

/// librdkafka's default for `transaction.timeout.ms`.
const TRANSACTION_TIMEOUT_MS: u64 = 60_000;

/// The timeout of a transaction, which is also how long a call is retried.
fn timeout(kafka: &Kafka) -> Duration {
    let millis = kafka.properties.get("transaction.timeout.ms").and_then(|it| it.parse().ok());
    Duration::from_millis(millis.unwrap_or(TRANSACTION_TIMEOUT_MS))
}

fn id_of(options: &Options, writer_id: &str) -> String {
    format!("{}-{writer_id}", options.prefix)
}

pub(super) struct Transactions {
    calls: TransactionalClient,
    group: Consumer,
    /// What the writer id's last owner left.
    inherited: Option<Progress>,
    sizer: TransactionSizer,
}

impl Transactions {
    pub fn claim(
        options: &Options,
        limits: &TopicLimits,
        writer_id: &str,
        subtask: &Subtask,
    ) -> Fallible<Self> {
        let id = id_of(options, writer_id);
        let producer = Producer::new(options, limits, Some(&id), subtask)?;
        let group = options.kafka.consumer(Some(&id))?;
        let calls = TransactionalClient { id, producer, timeout: timeout(&options.kafka) };
        // Use short calls, each of which resumes the last. A long call that was abandoned at a
        // cancel could complete later, and fence the next attempt.
        let init = || Ok(calls.producer.client.init_transactions(4 * CANCEL_POLL_INTERVAL));
        calls.retry("start transactions", init)?;
        Ok(Self { calls, group, inherited: None, sizer: TransactionSizer::default() })
    }

    pub fn listen(&self) {
        self.calls.producer.listen();
        self.group.listen();
    }

    pub fn last_committed(&mut self) -> Fallible<Option<BatchId>> {
        let Producer { topic, subtask, .. } = &self.calls.producer;
        let read = || Progress::read(&self.group, topic, subtask);
        self.inherited = self.calls.retry("read the mark", read)?;
        Ok(self.inherited.clone().map(|progress| progress.batch_id))
    }

    /// A failure leaves the rest of the batch to the restart, which finds it in the checkpoint.
    pub fn deliver(&mut self, records: &[KafkaRecord], batch_id: &BatchId) -> Fallible {
        let mut start = self.inherited.take().map_or(0, |progress| progress.records_of(batch_id));
        loop {
            let (end, began) = (start + self.sizer.count(&records[start..]), Instant::now());
            self.transact(&records[start..end], &Progress::within(batch_id, end, records.len()))?;
            self.sizer.adapt(end < records.len(), began.elapsed(), self.calls.timeout);
            if end == records.len() {
                return Ok(());
            }
            start = end;
        }
    }

    fn transact(&self, records: &[KafkaRecord], progress: &Progress) -> Fallible {
        let began = Instant::now();
        let Err(error) = self.write(records, progress) else { return Ok(()) };
        // An open transaction holds up the topic's consumers. If this fails, the next claim or the
        // timeout ends it.
        let TransactionalClient { id, producer: Producer { client, subtask, .. }, timeout } =
            &self.calls;
        let _aborted = client.call(subtask, abort);
        let is_fenced = matches!(
            client.client().fatal_error(),
            Some((Code::Fenced | Code::ProducerFenced | Code::InvalidProducerEpoch, _))
        );
        // A broker also reports a transaction that has timed out as fenced.
        Err(if is_fenced && began.elapsed() < *timeout { fenced(id) } else { error })
    }

    fn write(&self, records: &[KafkaRecord], progress: &Progress) -> Fallible {
        let (calls, producer) = (&self.calls, &self.calls.producer);
        let Producer { client, subtask, topic, .. } = producer;
        calls.retry("begin a transaction", || Ok(client.begin_transaction()))?;
        let sent = producer.send(records).and_then(|()| producer.drain());
        unless_cancelled(subtask)?;
        fail_point("delivery-before-mark")?;
        // Also if sending has failed: the client reports the records of a failed transaction only
        // as dropped, and gives the cause to the next call.
        calls.retry(if sent.is_ok() { "add the mark" } else { "write" }, || {
            let offset = progress.as_offset(topic)?;
            let group = self.group.group_metadata().ok_or("the consumer has no group")?;
            // After a broker's restart the client can overrun its own limit, and never return.
            let added = client.call_within(subtask, 2 * REQUEST_TIMEOUT, move |it| {
                it.send_offsets_to_transaction(&offset, &group, REQUEST_TIMEOUT)
            });
            added.map_err(|error| client.context().cannot("add the mark", error))
        })?;
        sent?;
        fail_point("delivery-before-commit")?;
        // Without a limit the client may retry for ever. After a restart, the commit mark shows the
        // outcome.
        let limit = calls.timeout;
        calls.retry("commit", || client.call(subtask, move |it| it.commit_transaction(limit)))
    }
}

/// The commit mark of a writer id for another topic, which may be deleted or forbidden. This fences
/// nobody.
pub(super) fn last_committed_elsewhere(
    options: &Options,
    producer: Producer,
    writer_id: &str,
    topic: &str,
) -> Fallible<Option<BatchId>> {
    const OUT_OF_REACH: [Code; 3] = [
        Code::UnknownTopicOrPartition,
        Code::TopicAuthorizationFailed,
        Code::GroupAuthorizationFailed,
    ];
    // A transaction that its owner has left open hides the mark until it times out.
    let calls = TransactionalClient {
        id: id_of(options, writer_id),
        producer,
        timeout: 2 * timeout(&options.kafka),
    };
    let group = options.kafka.consumer(Some(&calls.id))?;
    let read =
        || Ok(none_if(Progress::read(&group, topic, &calls.producer.subtask)?, &OUT_OF_REACH));
    Ok(calls.retry("read the mark", read)?.map(|progress| progress.batch_id))
}

/// Makes calls in the name of a writer id.
struct TransactionalClient {
    id: String,
    producer: Producer,
    timeout: Duration,
}

impl TransactionalClient {
    /// Repeats a call for as long as the client says that it may be.
    fn retry<R>(&self, action: &str, call: impl Fn() -> Fallible<KafkaResult<R>>) -> Fallible<R> {
        let began = Instant::now();
        loop {
            let error = match call()? {
                Ok(answer) => return Ok(answer),
                Err(error) => error,
            };
            let is_retriable = match &error {
                KafkaError::Transaction(error) => error.is_retriable(),
                other => other.rdkafka_error_code().is_some_and(is_transient),
            };
            if !is_retriable || began.elapsed() >= self.timeout {
                let (id, topic) = (&self.id, Excerpt(&self.producer.topic));
                let action = format_args!("{action} as `{id}` for topic {topic}");
                return Err(self.producer.cannot(action, error));
            }
            self.producer.listen();
            pause(&self.producer.subtask, CANCEL_POLL_INTERVAL)?;
        }
    }
}

/// Aborts the transaction. The client does so only while another thread polls the delivery reports
/// of the dropped records.
fn abort(producer: &BaseProducer<Listener>) -> KafkaResult<()> {
    thread::scope(|scope| {
        let aborting = scope.spawn(|| producer.abort_transaction(REQUEST_TIMEOUT));
        while !aborting.is_finished() {
            producer.poll(CANCEL_POLL_INTERVAL);
        }
        aborting.join().expect("the client does not panic")
    })
}
