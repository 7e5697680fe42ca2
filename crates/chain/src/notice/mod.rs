//! Tells whoever runs a job what they should know, as events of `tracing`.
//!
//! They go to the program's subscriber, and to standard error if it has none. Each has the fields
//! `job`, `operator` and `subtask` as far as its thread's [`Scope`] knows them.

mod line;
mod repeats;
mod scope;
mod stderr;
mod times;

use std::fmt::Arguments;
use std::sync::{Arc, LazyLock};
use std::time::Instant;

pub use chainring_plan::printable;
pub use repeats::Repeats;
pub use scope::{Entered, Scope};
pub use stderr::{configure, fatal, is_json, note_long_running};
pub use times::{Span, Time};
use tracing::{Level, event};

const TARGET: &str = "chainring";
/// A job's start and end, which only an unattended log needs.
const LIFECYCLE: &str = "chainring::lifecycle";

/// So many messages that differ only in their numbers are shown before the rest are counted.
const RECURRENCES_SHOWN: usize = 5;

static EPOCH: LazyLock<Instant> = LazyLock::new(Instant::now);

#[derive(Clone, Copy)]
enum Severity {
    Debug,
    Milestone,
    Info,
    Warning,
    Failure,
}

struct Message {
    severity: Severity,
    operator: Option<Arc<str>>,
    subtask: Option<usize>,
    time: jiff::Timestamp,
    text: String,
}

/// Routine, which only someone who looks for a fault wants to see.
pub fn debug(message: Arguments<'_>) {
    log(Severity::Debug, message, Folding::None);
}

/// That the job has started or ended.
pub fn milestone(message: Arguments<'_>) {
    log(Severity::Milestone, message, Folding::Alike);
}

/// That it has failed for good.
pub fn failure(message: Arguments<'_>) {
    log(Severity::Failure, message, Folding::None);
}

/// Something that went as intended, but may come as a surprise.
pub fn info(message: Arguments<'_>) {
    log(Severity::Info, message, Folding::None);
}

/// Something that may be a mistake. Repeats of the very same words are counted.
pub fn warn(message: Arguments<'_>) {
    log(Severity::Warning, message, Folding::Same);
}

/// An [`info`] that comes again and again while a fault lasts, with other numbers in it.
pub fn info_recurring(message: Arguments<'_>) {
    log(Severity::Info, message, Folding::Alike);
}

/// A [`warn`]ing of that kind.
pub fn warn_recurring(message: Arguments<'_>) {
    log(Severity::Warning, message, Folding::Alike);
}

/// Says how often the job's messages have been held back, for those whose interval is over.
pub fn report_repeats() {
    let scope = Scope::current();
    let due = scope.job.repeats.lock().take_due(EPOCH.elapsed());
    due.into_iter().for_each(|(count, message)| emit(&scope, message, Some(count)));
}

/// The same for all of them, as the job ends.
pub fn report_last_repeats() {
    let scope = Scope::current();
    let all = scope.job.repeats.lock().take_all();
    all.into_iter().for_each(|(count, message)| emit(&scope, message, Some(count)));
}

/// Which messages count as repeats.
enum Folding {
    None,
    Same,
    Alike,
}

fn log(severity: Severity, text: Arguments<'_>, folding: Folding) {
    let (scope, text) = (Scope::current(), text.to_string());
    let (operator, subtask) = (scope.operator.clone(), scope.subtask);
    let message = Message { severity, operator, subtask, time: jiff::Timestamp::now(), text };
    let (kind, shown) = match folding {
        Folding::None => return emit(&scope, message, None),
        Folding::Same => (message.text.clone(), 1),
        Folding::Alike => {
            (message.text.replace(|c: char| c.is_ascii_digit(), ""), RECURRENCES_SHOWN)
        }
    };
    let kind = format!("{:?} {kind}", message.operator);
    let admitted = scope.job.repeats.lock().admit(kind, shown, message, EPOCH.elapsed());
    admitted.into_iter().for_each(|message| emit(&scope, message, None));
    report_repeats();
}

fn emit(scope: &Scope, message: Message, repeats: Option<u64>) {
    let Message { severity, operator, subtask, time, mut text } = message;
    // It comes out of its order, and must not read as news.
    if let Some(count) = repeats {
        text = format!("{count} more of this, the last at {time:.3}: {text}");
    }
    let scope = Scope { job: scope.job.clone(), operator, subtask };
    let _entered = scope.enter_for_event();
    let (job, operator) = (scope.job.name.as_deref(), scope.operator.as_deref());
    // Another subscriber may write a line break as it is.
    let text = match stderr::is_ours(&scope.subscriber()) {
        true => text.as_str().into(),
        false => printable(&text),
    };
    macro_rules! send {
        ($target:expr, $level:expr) => {
            event!(target: $target, $level, job, operator, subtask, repeats, "{text}")
        };
    }
    match severity {
        Severity::Debug => send!(TARGET, Level::DEBUG),
        Severity::Milestone => send!(LIFECYCLE, Level::INFO),
        Severity::Info => send!(TARGET, Level::INFO),
        Severity::Warning => send!(TARGET, Level::WARN),
        Severity::Failure => send!(LIFECYCLE, Level::ERROR),
    }
}
