//! What a job does when it has the process to itself: progress, signals and a summary.

use std::io::{self, IsTerminal, Write};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::thread;
use std::time::Duration;

use chainring_chain::notice;
use chainring_plan::{Settings, keys, printable};
use indicatif::{HumanCount, ProgressBar, ProgressFinish, ProgressStyle};
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::flag;
use signal_hook::iterator::Signals;

use super::serving::Upcoming;
use crate::{Job, Outcome, Report, Result};

const REFRESH: Duration = Duration::from_millis(250);

/// Waits for the job.
pub(super) fn wait_for_job(job: Job, owns_process: bool) -> Result<Report> {
    let settings = job.handle().plan().settings.clone();
    if let Some(progress) = Progress::start(&settings, owns_process) {
        show_progress(&job, progress);
    }
    let report = job.wait()?;
    summarise(&report, &settings, owns_process);
    Ok(report)
}

pub(super) fn summarise(report: &Report, settings: &Settings, owns_process: bool) {
    let is_quiet = report.outcome == Some(Outcome::OutputClosed);
    if settings.get(&keys::SUMMARY).unwrap_or(owns_process && !is_quiet) {
        remark(&report.to_string());
    }
}

pub(crate) fn remark(lines: &str) {
    match notice::is_json() {
        true => notice::info(format_args!("{}", lines.trim_end())),
        // A closed standard error is no reason to fail a job.
        false => _ = io::stderr().write_all(lines.as_bytes()),
    }
}

pub(super) fn print_and_exit(text: &str) -> ! {
    print_and_exit_with(text, 0)
}

pub(super) fn print_and_exit_with(text: &str, code: u8) -> ! {
    let written = writeln!(io::stdout(), "{}", text.trim_end());
    std::process::exit(match written {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => 1,
        _ => code.into(),
    })
}

fn show_progress(job: &Job, mut progress: Progress) {
    while !job.handle().wait_for_end(REFRESH) {
        let now = job.report();
        // Results that are printed to the same terminal would garble the progress line.
        if io::stdout().is_terminal() && now.records_written() > 0 {
            break;
        }
        progress.show(&now);
    }
}

/// One line on a terminal, which is cleared when this is dropped.
pub(super) struct Progress {
    line: ProgressBar,
    /// The time and the records read at the last report.
    before: (Duration, u64),
}

impl Progress {
    /// None if it is not wanted, or if there is no terminal.
    pub fn start(settings: &Settings, owns_process: bool) -> Option<Self> {
        let is_wanted = settings.get(&keys::PROGRESS).unwrap_or(owns_process);
        (is_wanted && !notice::is_json() && io::stderr().is_terminal()).then(|| {
            let style = ProgressStyle::with_template("{spinner} {elapsed} {wide_msg}");
            let line = ProgressBar::new_spinner().with_style(style.expect("the template is valid"));
            Self { line: line.with_finish(ProgressFinish::AndClear), before: (Duration::ZERO, 0) }
        })
    }

    pub fn show(&mut self, now: &Report) {
        let (then, read) = std::mem::replace(&mut self.before, (now.elapsed, now.records_read()));
        let seconds = now.elapsed.saturating_sub(then).as_secs_f64();
        if seconds == 0.0 {
            // Flink repeats an answer for a few seconds.
            return self.line.tick();
        }
        let busiest = now.operators.iter().max_by_key(|operator| operator.time);
        self.line.set_message(format!(
            "read {} ({}/s), wrote {}; most time in {}",
            HumanCount(now.records_read()),
            HumanCount((now.records_read().saturating_sub(read) as f64 / seconds) as u64),
            HumanCount(now.records_written()),
            printable(busiest.map_or("", |operator| &operator.name)),
        ));
        self.line.tick();
    }
}

/// Stops the job at the first SIGTERM or SIGINT.
pub(super) struct StopOnSignal {
    signals: signal_hook::iterator::Handle,
    fatal: Arc<AtomicBool>,
}

impl StopOnSignal {
    pub fn listen(job: Arc<Upcoming>) -> io::Result<Self> {
        /// While it is set, a signal has its default effect and ends the process. Handlers cannot
        /// be removed, so it is also set while no job is running.
        static FATAL: OnceLock<Arc<AtomicBool>> = OnceLock::new();
        // Catches a signal that comes while the handlers below are being added.
        let mut early = Signals::new([SIGTERM, SIGINT])?;
        let is_first = FATAL.get().is_none();
        let fatal = FATAL.get_or_init(Arc::default).clone();
        fatal.store(false, Ordering::SeqCst);
        for signal in [SIGTERM, SIGINT].into_iter().filter(|_| is_first) {
            flag::register_conditional_default(signal, fatal.clone())?;
            flag::register(signal, fatal.clone())?;
        }
        // Handlers run in the order in which they were added. This one is last, so that the next
        // signal is already fatal when the job says that it is.
        let mut signals = Signals::new([SIGTERM, SIGINT])?;
        let has_come = early.pending().next().is_some();
        fatal.fetch_or(has_come, Ordering::SeqCst);
        let listening = Self { signals: signals.handle(), fatal };
        thread::Builder::new().name("chainring-signals".into()).spawn(move || {
            if has_come || signals.forever().next().is_some() {
                let Some(job) = job.handle.get() else {
                    notice::info(format_args!("stopped before the job has started"));
                    std::process::exit(0);
                };
                notice::info(format_args!("stopping; a second signal exits at once"));
                // If it fails, the job says why.
                let _ = job.stop(None, false);
            }
        })?;
        Ok(listening)
    }
}

impl Drop for StopOnSignal {
    fn drop(&mut self) {
        self.fatal.store(true, Ordering::SeqCst);
        self.signals.close();
    }
}
