//! What the job uses at one moment, seen from outside it.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::{fs, thread};

use serde::Serialize;
use serde_json::Value;

const MIB: f64 = (1 << 20) as f64;

/// Sizes are in MiB.
#[derive(Clone, Serialize)]
pub struct Sample {
    pub second: u64,
    pub process: u32,
    /// How often this process has restarted the job, and re-planned it.
    pub restarts: u64,
    pub replans: u64,
    pub resident: f64,
    pub open_files: f64,
    pub threads: f64,
    pub local_disk: f64,
    pub checkpoint_storage: f64,
    /// The Parquet sink's hidden objects, and unfinished uploads.
    pub staged: f64,
    /// The full size of the newest checkpoint.
    pub state: f64,
    pub checkpoint_ms: f64,
    /// The machine's load average, for each core.
    pub load: f64,
}

/// The folders that should not grow.
pub struct Folders {
    pub temporary: PathBuf,
    pub objects: PathBuf,
    pub uploads: PathBuf,
}

impl Sample {
    /// `None` if the process has ended, or has yet to complete a checkpoint.
    pub fn take(second: u64, process: u32, picture: &Value, folders: &Folders) -> Option<Self> {
        let checkpoints = picture["checkpoints"]["recent"].as_array()?;
        let checkpoint = checkpoints.iter().find(|it| it["status"] == "COMPLETED")?;
        let status = fs::read_to_string(format!("/proc/{process}/status")).ok()?;
        let field = |name| first_number(status.lines().find_map(|line| line.strip_prefix(name))?);
        let cores = thread::available_parallelism().ok()?.get() as f64;
        let open_files = entries(Path::new(&format!("/proc/{process}/fd")));
        let hidden = entries(&folders.objects.join("lake")).into_iter().filter(|path| {
            path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."))
        });
        Some(Self {
            second,
            process,
            restarts: picture["job"]["restarts"].as_u64()?,
            replans: picture["job"]["replans"].as_u64()?,
            resident: field("VmRSS:")? / 1024.0,
            open_files: open_files.len() as f64,
            threads: field("Threads:")?,
            local_disk: size(&folders.temporary) + size_of_deleted(&open_files),
            checkpoint_storage: size(&folders.objects.join("checkpoints")),
            staged: hidden.map(|path| size(&path)).sum::<f64>() + size(&folders.uploads),
            state: checkpoint["bytes"].as_f64()? / MIB,
            checkpoint_ms: checkpoint["duration_ms"].as_f64()?,
            load: first_number(&fs::read_to_string("/proc/loadavg").ok()?)? / cores,
        })
    }
}

fn first_number(text: &str) -> Option<f64> {
    text.split_whitespace().next()?.parse().ok()
}

/// Files come and go while they are counted, so one that cannot be read counts as gone.
fn entries(folder: &Path) -> Vec<PathBuf> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path()).collect()
}

fn size(path: &Path) -> f64 {
    match fs::metadata(path) {
        Ok(found) if found.is_dir() => entries(path).iter().map(|path| size(path)).sum(),
        Ok(found) => found.len() as f64 / MIB,
        Err(_) => 0.0,
    }
}

/// A deleted file is in no folder, and takes its space for as long as it is open.
fn size_of_deleted(descriptors: &[PathBuf]) -> f64 {
    let files = descriptors.iter().filter_map(|path| fs::metadata(path).ok());
    files.filter(|it| it.is_file() && it.nlink() == 0).map(|it| it.len() as f64 / MIB).sum()
}
