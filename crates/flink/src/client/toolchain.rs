//! What packaging needs on this machine: a Flink distribution, a JDK, and a binary for Linux.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use chainring_plan::{Plan, keys};

use super::minor_version;
use crate::{Error, Result};

/// The tools and the binary that a jar is made from.
pub struct Toolchain {
    /// The jar with Flink's classes.
    pub(super) flink: PathBuf,
    pub(super) flink_version: String,
    pub(super) binary: PathBuf,
    pub(super) architecture: &'static str,
}

impl Toolchain {
    /// Finds them through `FLINK_HOME` and the settings.
    pub fn find(plan: &Plan) -> Result<Self> {
        let binary = match plan.settings.get(&keys::FLINK_BINARY) {
            Some(path) => path.into(),
            None => std::env::current_exe().map_err(Error::cannot("find this program's file"))?,
        };
        let architecture = architecture_of(&binary)?;
        let (flink, version) = find_flink()?;
        let flink_version = minor_version(&version, "FLINK_HOME", plan)?;
        Ok(Self { flink, flink_version, binary, architecture })
    }
}

fn find_flink() -> Result<(PathBuf, String)> {
    let home = std::env::var_os("FLINK_HOME").filter(|home| !home.is_empty()).ok_or_else(|| {
        Error("FLINK_HOME is not set; set it to an unpacked Flink of the cluster's version".into())
    })?;
    let lib = Path::new(&home).join("lib");
    let found = fs::read_dir(&lib).into_iter().flatten().flatten().find_map(|entry| {
        let name = entry.file_name().into_string().ok()?;
        let (_, version) =
            name.strip_prefix("flink-dist")?.strip_suffix(".jar")?.split_once('-')?;
        Some((entry.path(), version.to_owned()))
    });
    found.ok_or_else(|| {
        Error(format!(
            "FLINK_HOME is not a Flink distribution: {} has no flink-dist jar",
            lib.display()
        ))
    })
}

/// Java's name for the processor that an ELF executable is for.
fn architecture_of(binary: &Path) -> Result<&'static str> {
    let mut header = Vec::new();
    File::open(binary)
        .and_then(|file| file.take(20).read_to_end(&mut header))
        .map_err(Error::cannot(format_args!("read the job's binary {}", binary.display())))?;
    match header.strip_prefix(b"\x7fELF").and_then(|rest| rest.get(14..)) {
        Some([62, 0]) => Ok("amd64"),
        Some([183, 0]) => Ok("aarch64"),
        _ => Err(Error(format!(
            "{} is not a binary for Linux on x86-64 or ARM64, where workers run; build the job for \
             the cluster's platform, and add -D {}=FILE",
            binary.display(),
            keys::FLINK_BINARY.name,
        ))),
    }
}

/// Runs `javac` or `jar`, from `JAVA_HOME` or else the path.
pub(super) fn run_jdk_tool<'a>(
    tool: &str,
    arguments: impl IntoIterator<Item = &'a OsStr>,
) -> Result {
    let program = match std::env::var_os("JAVA_HOME").filter(|home| !home.is_empty()) {
        Some(home) => Path::new(&home).join("bin").join(tool),
        None => tool.into(),
    };
    // These halve the time of so short a run.
    let quick_start = ["-J-XX:TieredStopAtLevel=1", "-J-XX:+UseSerialGC"];
    let ran =
        Command::new(&program).args(quick_start).args(arguments).stdin(Stdio::null()).output();
    let program = program.display();
    match ran {
        Ok(output) if output.status.success() => Ok(()),
        Ok(output) => Err(Error(format!(
            "`{program}` failed ({}); packaging needs JDK 17 or later:\n{}",
            output.status,
            String::from_utf8_lossy(&output.stderr).trim_end(),
        ))),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Err(Error(format!(
            "packaging a job for Flink needs a JDK, and `{program}` was not found; install JDK 17 or \
             later, or set JAVA_HOME"
        ))),
        Err(error) => Err(Error(format!("cannot run `{program}`: {error}"))),
    }
}
