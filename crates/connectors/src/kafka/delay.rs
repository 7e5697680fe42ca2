//! The errors of a decoder that are not the message's fault, and so do not reject it.
#![cfg_attr(not(feature = "avro"), allow(dead_code))]

use std::fmt;
use std::task::Waker;

use chainring_chain::BoxError;

/// The message cannot be read yet. Its partition waits, and then gives it again.
#[derive(thiserror::Error)]
#[error("the message waits for its schema")]
pub(super) struct Delay(Box<dyn Fn(&Waker) -> bool + Send + Sync>);

impl Delay {
    /// `is_over` arranges for its waker to be woken, if it answers no.
    pub fn new(is_over: impl Fn(&Waker) -> bool + Send + Sync + 'static) -> Self {
        Self(Box::new(is_over))
    }

    pub fn is_over(&self, waker: &Waker) -> bool {
        (self.0)(waker)
    }
}

impl fmt::Debug for Delay {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Delay")
    }
}

/// No message can be read. The job fails, even if it skips bad records.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(super) struct Fatal(pub BoxError);
