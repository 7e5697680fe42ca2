//! Packages a job: the Java side, the binary, the description, and any state to start from.

use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};

use chainring_chain::Fallible;
use chainring_checkpoint::OperatorState;
use chainring_plan::Plan;
use tempfile::TempDir;

use super::toolchain::{Toolchain, run_jdk_tool};
use super::{Start, config};
use crate::description::{self, Description};
use crate::{Error, Result, state};

macro_rules! sources {
    ($($class:literal),*) => {
        [$((concat!($class, ".java"), include_str!(concat!("../../java/chainring/", $class, ".java")))),*]
    };
}

const SOURCES: [(&str, &str); 30] = sources![
    "Binary",
    "Defaults",
    "FromWorker",
    "InputForwarder",
    "Job",
    "JobClock",
    "KeyedBlocks",
    "KeyedFiles",
    "KeyedUpload",
    "Lineage",
    "Main",
    "Network",
    "Resumption",
    "Room",
    "SharedFiles",
    "Snapshots",
    "SpillFolders",
    "StartupFailurePolicy",
    "Submission",
    "SubmissionTracker",
    "ToWorker",
    "Worker",
    "WorkerEnumerator",
    "WorkerMetrics",
    "WorkerOperator",
    "WorkerOperatorState",
    "WorkerProcess",
    "WorkerReader",
    "WorkerSource",
    "WorkerStateBackend"
];

/// A packaged job, in a temporary directory.
pub struct Jar {
    folder: TempDir,
}

impl Jar {
    /// `arguments` are the program's own.
    pub fn package(
        toolchain: &Toolchain,
        plan: &Plan,
        arguments: &[OsString],
        start: Start,
    ) -> Result<Self> {
        let description = describe(toolchain, plan, arguments, &start)?;
        let mut folder = tempfile::Builder::new();
        // The arguments and settings may hold passwords.
        #[cfg(unix)]
        folder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700));
        let folder = folder.prefix("chainring-jar-").tempdir();
        let jar = Self { folder: folder.map_err(Error::cannot("create a temporary directory"))? };
        let root = jar.folder.path().join("contents");
        jar.compile(toolchain, &root)?;
        let add = |package: &Path| -> Fallible {
            fs::write(package.join("job.json"), serde_json::to_vec(&description)?)?;
            fs::copy(&toolchain.binary, package.join("worker"))?;
            let states = start.states.as_deref();
            states.map_or(Ok(()), |states| write_states(plan, states, &package.join("state")))
        };
        add(&root.join("chainring")).map_err(Error::cannot("package the job"))?;

        let file = jar.path();
        let options = ["--create", "--no-compress", "--main-class=chainring.Main", "--file"];
        let paths = [file.as_os_str(), "-C".as_ref(), root.as_os_str(), ".".as_ref()];
        run_jdk_tool("jar", options.map(OsStr::new).into_iter().chain(paths))?;
        Ok(jar)
    }

    /// Copies it to where the user wants it.
    pub fn save(&self, path: &Path) -> Result {
        let copied = fs::copy(self.path(), path).map(drop);
        copied.map_err(Error::cannot(format_args!("write {}", path.display())))
    }

    pub(super) fn path(&self) -> PathBuf {
        self.folder.path().join("job.jar")
    }

    fn compile(&self, toolchain: &Toolchain, into: &Path) -> Result {
        let files = SOURCES.map(|(name, _)| self.folder.path().join(name));
        for (file, (_, source)) in files.iter().zip(SOURCES) {
            fs::write(file, source).map_err(Error::cannot("package the job"))?;
        }
        let options = ["--release", "17", "-proc:none", "-nowarn", "-d"].map(OsStr::new);
        let paths = [into.as_os_str(), "--class-path".as_ref(), toolchain.flink.as_os_str()];
        let files = files.iter().map(|file| file.as_os_str());
        run_jdk_tool("javac", options.into_iter().chain(paths).chain(files))
    }
}

fn describe(
    toolchain: &Toolchain,
    plan: &Plan,
    arguments: &[OsString],
    start: &Start,
) -> Result<Description> {
    let text = |argument: &OsString| {
        let text = argument.to_str().map(str::to_owned);
        text.ok_or_else(|| Error(format!("the argument {argument:?} is not valid UTF-8")))
    };
    Ok(Description {
        name: plan.name.clone(),
        flink_version: toolchain.flink_version.clone(),
        architecture: toolchain.architecture.to_owned(),
        directory: std::env::current_dir().unwrap_or_default().display().to_string(),
        arguments: arguments.iter().map(text).collect::<Result<_>>()?,
        settings: config::owned(plan.settings.stated()),
        flink_config: config::overrides(&plan.settings),
        savepoint: start.savepoint.clone(),
        origin: start.origin.clone(),
        origin_identity: start.origin_identity.clone(),
        has_state: start.states.is_some(),
        operators: description::operators(plan),
    })
}

/// Writes restored state for the jar: a source's enumerator to the file `OPERATOR`, and each
/// subtask to `OPERATOR-SUBTASK`, both by index.
fn write_states(plan: &Plan, states: &[OperatorState], folder: &Path) -> Fallible {
    fs::create_dir(folder)?;
    for operator in plan.operators().filter(|operator| states[operator.index].restored) {
        let (index, OperatorState { enumerator, subtasks, .. }) =
            (operator.index, &states[operator.index]);
        if let Some(enumerator) = enumerator {
            fs::write(folder.join(index.to_string()), enumerator)?;
        }
        for (subtask, state) in subtasks.iter().enumerate() {
            let mut file = BufWriter::new(File::create(folder.join(format!("{index}-{subtask}")))?);
            state::package(operator, state, &mut file)?;
            file.flush()?;
        }
    }
    Ok(())
}
