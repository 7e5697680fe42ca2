//! The subscriber of a program that has none of its own. It is never made the global one, so the
//! program can still set that at any time.

use std::backtrace::{Backtrace, BacktraceStatus};
use std::io::{self, IsTerminal, Write};
use std::panic::{self, PanicHookInfo};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{LazyLock, Once};

use chainring_plan::{Settings, keys, printable};
use parking_lot::Mutex;
use tracing::{Dispatch, Event, Level, Metadata, Subscriber};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};

use super::line::{About, Fields, Line, Style};
use super::{LIFECYCLE, Scope, TARGET};

pub(super) static SUBSCRIBER: LazyLock<Dispatch> =
    LazyLock::new(|| Dispatch::new(tracing_subscriber::registry().with(Stderr).with(filter())));

// A process has one standard error, so these are not a job's.
static IS_JSON: AtomicBool = AtomicBool::new(false);
static IS_LONG_RUNNING: AtomicBool = AtomicBool::new(false);
static HAS_HAD_JOB: AtomicBool = AtomicBool::new(false);
static LAST_ERROR: Mutex<String> = Mutex::new(String::new());

/// Takes the format from a job's settings.
pub fn configure(settings: &Settings, is_whole_program: bool) {
    IS_JSON.fetch_or(settings.get(&keys::LOG_FORMAT) == "json", Relaxed);
    if is_whole_program && style() != Style::Terminal {
        static HOOKED: Once = Once::new();
        HOOKED.call_once(log_panics);
    }
}

/// Says that the program is a job which runs for long, so that its start and end are news.
pub fn note_long_running() {
    IS_LONG_RUNNING.store(true, Relaxed);
}

pub(super) fn note_job() {
    HAS_HAD_JOB.store(true, Relaxed);
}

/// Whether standard error must carry nothing but JSON lines.
pub fn is_json() -> bool {
    IS_JSON.load(Relaxed)
}

fn style() -> Style {
    match is_json() {
        true => Style::Json,
        false if io::stderr().is_terminal() => Style::Terminal,
        false => Style::Text,
    }
}

fn filter() -> Targets {
    let default = Targets::new().with_default(Level::INFO);
    let text = std::env::var("RUST_LOG").unwrap_or_default().replace(' ', "");
    match text.trim_matches(',') {
        "" => default,
        text => text.parse().unwrap_or_else(|error| {
            let message = format!("RUST_LOG is ignored: {error}");
            write(style(), (Level::WARN, TARGET), Fields { message, ..Fields::default() });
            default
        }),
    }
}

struct Stderr;

pub(super) fn is_ours(subscriber: &Dispatch) -> bool {
    subscriber.is::<Stderr>()
}

impl<S: Subscriber> Layer<S> for Stderr {
    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        let (metadata, mut fields) = (event.metadata(), Fields::default());
        if is_news(metadata) {
            event.record(&mut fields);
            if metadata.target() == TARGET || metadata.target() == LIFECYCLE {
                // The others repeat the scope, for other subscribers.
                fields.others.retain(|name, _| name == "repeats" && is_json());
            }
            write(style(), (*metadata.level(), metadata.target()), fields);
        }
    }
}

/// Someone at a terminal sees a job start and end, as does a program or a script that runs it.
fn is_news(metadata: &Metadata<'_>) -> bool {
    let is_unattended = IS_LONG_RUNNING.load(Relaxed) && style() == Style::Text || is_json();
    is_unattended || metadata.target() != LIFECYCLE
}

fn write(style: Style, (level, target): (Level, &str), fields: Fields) {
    if level == Level::ERROR {
        *LAST_ERROR.lock() = on_one_line(&fields.message);
    }
    let Scope { job, operator, subtask } = &Scope::current();
    let about =
        About { job: job.name.as_deref(), operator: operator.as_deref(), subtask: *subtask };
    let line = Line { time: jiff::Timestamp::now(), level, target, about, fields };
    // A closed standard error is no reason to fail a job.
    let _ = io::stderr().write_all(line.render(style).as_bytes());
}

/// The same for a message whether or not it has been made printable before.
fn on_one_line(message: &str) -> String {
    message.lines().map(printable).collect()
}

/// Says why the program ends, whatever the filter, unless that is the error last written.
pub fn fatal(message: String) {
    if LAST_ERROR.lock().ends_with(&on_one_line(&message)) {
        return;
    }
    // A mistake in a command is an answer to whoever gave it, and not yet part of a job's log.
    let is_answer = !is_json() && !HAS_HAD_JOB.load(Relaxed);
    let style = if is_answer { Style::Terminal } else { style() };
    write(style, (Level::ERROR, TARGET), Fields { message, ..Fields::default() });
}

/// Rust's own hook writes a panic's message as it is, over any number of lines. A hook that the
/// program has set is kept.
fn log_panics() {
    // Taking a hook leaves Rust's own in its place.
    let (set, default) = (panic::take_hook(), panic::take_hook());
    panic::set_hook(if std::ptr::eq(&*set, &*default) { Box::new(log_panic) } else { set });
}

fn log_panic(panic: &PanicHookInfo<'_>) {
    let place = panic.location().map(|it| format!(" at {it}")).unwrap_or_default();
    let mut message =
        format!("panicked{place}: {}", panic.payload_as_str().unwrap_or("no message"));
    let backtrace = Backtrace::capture();
    if backtrace.status() == BacktraceStatus::Captured {
        message = format!("{message}\n{backtrace}");
    }
    if Scope::is_entered() {
        // The job reports what comes of it, which may be a restart.
        super::warn_recurring(format_args!("{message}"));
    } else {
        write(style(), (Level::ERROR, TARGET), Fields { message, ..Fields::default() });
    }
}
