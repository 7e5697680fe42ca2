//! The job's server, which answers probes already while the job waits for its checkpoint directory.

use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use chainring_local::{Handle, wall_millis};
use chainring_monitor::facts::{Activity, JobInfo};
use chainring_monitor::{Job, Options, Sample, Server, TlsFiles, read_token};
use chainring_plan::{Explanation, Plan, Settings, keys};

use crate::{BoxError, Error, Result};

/// A job that may not have its checkpoint directory yet.
#[derive(Default)]
pub(super) struct Upcoming {
    pub handle: OnceLock<Handle>,
    /// What a server shows of it until then.
    meanwhile: Sample,
}

impl Upcoming {
    pub fn served(plan: &Plan, is_standby: bool) -> Self {
        let job = JobInfo {
            // The id is kept in the checkpoint directory.
            id: "0".repeat(32),
            name: plan.name.clone(),
            start_time_ms: wall_millis(),
            activity: is_standby.then_some(Activity::StandingBy),
            ..JobInfo::default()
        };
        let (settings, plan) = (plan.settings.effective(), Some(Arc::new(plan.explain())));
        Self {
            handle: OnceLock::new(),
            meanwhile: Sample { job, plan, settings, ..Sample::default() },
        }
    }

    fn job(&self) -> Result<&dyn Job, String> {
        let handle = self.handle.get();
        Ok(handle.ok_or("the job waits for its checkpoint directory; SIGTERM ends the process")?)
    }
}

#[deny(clippy::missing_trait_methods)]
impl Job for Upcoming {
    fn sample(&self) -> Sample {
        let meanwhile = || Sample { time_ms: wall_millis(), ..self.meanwhile.clone() };
        self.job().map_or_else(|_| meanwhile(), Job::sample)
    }

    fn take_generations_before(&self, generation: u64) -> Vec<Sample> {
        self.job().map(|job| job.take_generations_before(generation)).unwrap_or_default()
    }

    fn savepoint(&self, dir: &Path) -> Result<PathBuf, String> {
        self.job()?.savepoint(dir)
    }

    fn stop(&self, dir: Option<&Path>, drain: bool) -> Result<Option<PathBuf>, String> {
        self.job()?.stop(dir, drain)
    }

    fn checkpoint(&self) -> Result<u64, String> {
        self.job()?.checkpoint()
    }

    fn cancel(&self) {
        self.job().into_iter().for_each(Job::cancel);
    }

    fn tap(
        &self,
        edge: usize,
        records: usize,
        timeout: Duration,
    ) -> Result<Vec<serde_json::Value>, String> {
        self.job()?.tap(edge, records, timeout)
    }

    fn replan(
        &self,
        settings: Vec<(String, String)>,
        dry_run: bool,
    ) -> Result<Explanation, String> {
        self.job()?.replan(settings, dry_run)
    }
}

pub(super) fn serve(job: Arc<Upcoming>, settings: &Settings, address: String) -> Result<Server> {
    let savepoint_dir = settings.get(&keys::SAVEPOINT_DIR).map(chainring_checkpoint::absolute);
    let options = Options {
        address,
        token: token("CHAINRING_TOKEN")?,
        read_token: token("CHAINRING_READ_TOKEN")?,
        tls: tls(settings)?,
        savepoint_dir: savepoint_dir.transpose().map_err(Error::host)?,
        tap: settings.get(&keys::UI_TAP),
        key_values: settings.get(&keys::UI_KEY_VALUES),
    };
    chainring_monitor::serve(job, options).map_err(|error| match error.is_permanent() {
        true => Error::usage(error),
        false => BoxError::from(error).into(),
    })
}

/// From the variable, or from the file that the variable with `_FILE` names.
fn token(variable: &str) -> Result<Option<String>> {
    let file_variable = format!("{variable}_FILE");
    match (std::env::var_os(variable), std::env::var_os(&file_variable)) {
        (Some(_), Some(_)) => {
            Err(Error::usage(format!("set {variable} or {file_variable}, not both")))
        }
        (None, Some(file)) => read_token(file.as_ref()).map(Some).map_err(|error| {
            Error::usage(format!("cannot read {file_variable} {file:?}: {error}"))
        }),
        (token, None) => Ok(token.map(|token| token.to_string_lossy().into())),
    }
}

fn tls(settings: &Settings) -> Result<Option<TlsFiles>> {
    let (certificate, key) = (&keys::UI_TLS_CERTIFICATE, &keys::UI_TLS_KEY);
    match (settings.get(certificate), settings.get(key)) {
        (Some(certificate), Some(key)) => {
            Ok(Some(TlsFiles { certificate: certificate.into(), key: key.into() }))
        }
        (None, None) => Ok(None),
        _ => Err(Error::usage(format!("HTTPS needs both {} and {}", certificate.name, key.name))),
    }
}
