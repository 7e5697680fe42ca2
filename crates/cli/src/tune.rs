//! `tune`.

use std::io::Write;
use std::num::NonZero;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::{Result, anyhow};
use chainring_monitor::Picture;
use chainring_monitor::facts::JobState;
use chainring_monitor::requests::ReplanRequest;
use chainring_monitor::tuner::{self, Consent, Limits, Measurement, Settings, TunableJob};
use chainring_plan::Explanation;
use signal_hook::consts::TERM_SIGNALS;
use signal_hook::flag;

use crate::client::{Client, Target};
use crate::jobs::NO_HISTORY;
use crate::text::write_json;

const POLL: Duration = Duration::from_millis(250);

/// Find a running job's best chaining and parallelism: predict, try the few best plans, and keep a clear winner
#[derive(clap::Args)]
pub struct Tune {
    #[command(flatten)]
    target: Target,
    /// Only say what would be tried
    #[arg(long)]
    dry_run: bool,
    /// Consent to `reordering` of records, to more `copies` of operators that own resources, or to both
    #[arg(long, value_name = "reordering,copies")]
    allow: Option<Consent>,
    /// The highest parallelism to raise a task to [default: 16, or the number of cores if that is more]
    #[arg(long, value_name = "N")]
    max_parallelism: Option<NonZero<usize>>,
    /// How long to measure each plan
    #[arg(long, value_name = "N", default_value_t = 4, value_parser = clap::value_parser!(u8).range(2..=240))]
    seconds: u8,
    /// Print the report as JSON
    #[arg(long)]
    json: bool,
}

impl Tune {
    pub fn run(self, out: &mut dyn Write) -> Result<()> {
        let limits = Limits {
            consent: self.allow.unwrap_or_default(),
            max_parallelism: self.max_parallelism.map(NonZero::get),
        };
        let (client, seconds) = (self.target.client()?, self.seconds.into());
        let mut job = LiveJob { client, seconds, since: 0, interrupted: catch_signals()? };
        let search = if self.dry_run { tuner::dry_run } else { tuner::tune };
        let report = search(&mut job, &limits).map_err(|message| anyhow!(message))?;
        if self.json {
            write_json(&report, out)?;
        } else {
            write!(out, "{report}")?;
        }
        if let Some(words) = report.missing_consent() {
            eprintln!("To try the plan that needs consent, add --allow {words}");
        }
        if self.dry_run {
            eprintln!("Dry run: the job is unchanged.");
        }
        report.ending.failure().map_or(Ok(()), |message| Err(anyhow!(message)))
    }
}

/// The first signal only raises the flag, so that the old plan can be put back. A second one exits.
fn catch_signals() -> Result<Arc<AtomicBool>> {
    let interrupted = Arc::<AtomicBool>::default();
    for &signal in TERM_SIGNALS {
        flag::register_conditional_default(signal, interrupted.clone())?;
        flag::register(signal, interrupted.clone())?;
    }
    // A terminal that closes may send this one twice.
    #[cfg(unix)]
    flag::register(signal_hook::consts::SIGHUP, interrupted.clone())?;
    Ok(interrupted)
}

struct LiveJob {
    client: Client,
    seconds: usize,
    /// When the plan that runs began to, by the job's clock.
    since: i64,
    interrupted: Arc<AtomicBool>,
}

impl LiveJob {
    fn picture(&self, since: i64) -> Result<Picture, String> {
        self.client
            .get_own(&format!("/picture?since={since}"))
            .map_err(|error| format!("{error:#}"))
    }
}

impl TunableJob for LiveJob {
    fn replan(&mut self, settings: &Settings, dry_run: bool) -> Result<Explanation, String> {
        let request = ReplanRequest { settings: settings.clone(), dry_run };
        let plan =
            self.client.post_own("/replan", &request).map_err(|error| format!("{error:#}"))?;
        if !dry_run {
            self.since = self.picture(NO_HISTORY)?.time_ms;
        }
        Ok(plan)
    }

    fn measure(&mut self) -> Result<Measurement, String> {
        while !self.interrupted.load(Ordering::Relaxed) {
            let picture = self.picture(self.since)?;
            match picture.job.state {
                _ if picture.job.id.is_empty() => {
                    return Err(format!("{} is not a chainring job", self.client.url()));
                }
                JobState::Initializing => self.since = picture.time_ms,
                JobState::Running => {}
                state => return Err(format!("the job is {}", state.as_str())),
            }
            if let Some(measurement) = Measurement::of_history(&picture, self.since, self.seconds) {
                return Ok(measurement);
            }
            std::thread::sleep(POLL);
        }
        Err("interrupted".into())
    }

    fn announce(&mut self, step: &str) {
        // `eprintln!` would panic if the terminal has gone, and leave a trial running.
        let _ = writeln!(std::io::stderr(), "{step}");
    }
}
