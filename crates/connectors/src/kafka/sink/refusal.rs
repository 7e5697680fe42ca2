//! The errors that a broker would repeat after a restart, and the remedy for each.

use chainring_chain::BoxError;
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};

/// It ends the job, unless the topic's settings have changed since they were read.
#[derive(Debug, thiserror::Error)]
#[error("{cause}; {remedy}, and start the job again: its state is kept")]
pub(super) struct PermanentRefusal {
    cause: BoxError,
    remedy: &'static str,
}

impl PermanentRefusal {
    /// Wraps `cause` as a refusal if `error` is one of those.
    pub fn if_permanent(cause: BoxError, error: &KafkaError) -> BoxError {
        match error.rdkafka_error_code().and_then(remedy) {
            Some(remedy) => Self { cause, remedy }.into(),
            None => cause,
        }
    }
}

fn remedy(code: Code) -> Option<&'static str> {
    Some(match code {
        Code::MessageSizeTooLarge | Code::MessageBatchTooLarge => {
            "raise the topic's `max.message.bytes`, or set the Kafka property \
             `message.max.bytes` to it"
        }
        Code::InvalidRecord | Code::InvalidTimestamp => {
            "change the settings of the topic so that it takes these records, or give the sink \
             another topic"
        }
        Code::TopicAuthorizationFailed => "grant Write and Read on the topic",
        Code::GroupAuthorizationFailed => {
            "grant Read on the groups that start with the sink's `transactional_prefix`"
        }
        Code::TransactionalIdAuthorizationFailed => {
            "grant Write on the transactional ids that start with the sink's \
             `transactional_prefix`"
        }
        Code::ClusterAuthorizationFailed => "grant IdempotentWrite on the cluster",
        Code::InvalidTransactionTimeout => {
            "set the Kafka property `transaction.timeout.ms` within the broker's \
             `transaction.max.timeout.ms`"
        }
        _ => return None,
    })
}
