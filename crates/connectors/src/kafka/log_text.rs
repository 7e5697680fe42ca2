//! Facts that the `rdkafka` crate gives only inside librdkafka's text. The workspace pins that
//! library's version, and the source's tests fail if its wording changes.

use std::cell::RefCell;

/// The `debug` context in which the client logs topic ids.
pub(super) const TOPIC_ID_CONTEXT: &str = "metadata";

/// The id of a topic on a broker that has none, in base 64.
const NO_ID: &str = "AAAAAAAAAAAAAAAAAAAAAA";

thread_local! {
    /// A poll tells the listener an error's reason, on the polling thread, and returns only its code.
    static REASON: RefCell<String> = const { RefCell::new(String::new()) };
}

pub(super) fn note_reason(reason: &str) {
    REASON.with_borrow_mut(|last| reason.clone_into(last));
}

/// The reason for the error that this thread has just polled.
pub(super) fn last_reason() -> String {
    REASON.with_borrow(String::clone)
}

/// The offset of the end of partition that this thread has just polled.
pub(super) fn last_end_of_partition() -> Option<i64> {
    REASON.with_borrow(|reason| {
        let (_, rest) = reason.split_once("reached end of partition at offset ")?;
        rest.split(' ').next()?.parse().ok()
    })
}

/// Whether an error of authentication is a broker's answer, and not a lost connection.
pub(super) fn is_refused_login(reason: &str) -> bool {
    reason.contains("SASL authentication error: ")
}

/// A topic and its id, from the line that the client logs when it first sees the id.
pub(super) fn topic_id(line: &str) -> Option<(String, String)> {
    let (start, ids) = line.split_once(" changed id from ")?;
    let ((_, topic), (_, id)) = (start.rsplit_once("Topic ")?, ids.split_once(" to ")?);
    (id != NO_ID).then(|| (topic.to_owned(), id.to_owned()))
}
