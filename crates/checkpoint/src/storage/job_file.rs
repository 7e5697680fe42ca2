use std::fs::{self, File};
use std::io::{ErrorKind, Write};
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::disk;
use crate::Error;

pub(super) const JOB_FILE: &str = "chainring-job.json";

/// A checkpoint directory's job id and id counter, stored beside its checkpoints.
#[derive(Serialize, Deserialize)]
pub(super) struct JobFile {
    pub job_id: String,
    /// No id above this one has been given out.
    pub ids_reserved: u64,
}

impl JobFile {
    pub fn read(directory: &Path) -> Result<Option<Self>, Error> {
        let file = directory.join(JOB_FILE);
        let json = match fs::read(&file) {
            Err(cause) if cause.kind() == ErrorKind::NotFound => return Ok(None),
            read => read.map_err(Error::io("read", &file))?,
        };
        let reason = match serde_json::from_slice::<Self>(&json) {
            Ok(job) if is_job_id(&job.job_id) => return Ok(Some(job)),
            Ok(_) => "the job id is not made of letters and digits".to_owned(),
            Err(cause) => cause.to_string(),
        };
        let advice = "If you delete it, it is made again from the newest checkpoint.".to_owned();
        Err(Error::Damaged { file, reason, advice: Some(advice) })
    }

    /// Replaces the file atomically. The temporary name is fixed, so crashes leave at most one
    /// stray file; the directory's lock makes that safe.
    pub fn write(&self, directory: &Path) -> Result<(), Error> {
        let temporary = directory.join(format!(".{JOB_FILE}.new"));
        disk::WRITE_JOB.run(&temporary, |path| {
            let mut file = File::create(path)?;
            file.write_all(&serde_json::to_vec(self)?)?;
            file.sync_all()
        })?;
        disk::RENAME_JOB.run(&directory.join(JOB_FILE), |path| fs::rename(&temporary, path))?;
        disk::SYNC_JOB.run(directory, disk::sync_folder)
    }
}

/// Sinks put the job id into the names of files and transactions.
pub(super) fn is_job_id(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_alphanumeric())
}
