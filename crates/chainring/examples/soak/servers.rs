//! The servers that `.ci/soak` has started: where things are on them, and how to take one away.

use std::env;
use std::path::PathBuf;
use std::process::Command;

use chainring::Fallible;

const SERVERS_SCRIPT: &str = "crates/chainring/tests/ends/servers";
const MINIO_SCRIPT: &str = "crates/checkpoint/tests/checkpoint/s3/minio";
const BUCKET: &str = "tests";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Server {
    Broker,
    Postgres,
    Minio,
}

impl Server {
    /// `action` is `stop`, `start`, `freeze` or `thaw`.
    pub fn tell(self, action: &str) -> Fallible {
        let (script, argument) = match self {
            Self::Broker => (SERVERS_SCRIPT, format!("{action}-kafka")),
            Self::Postgres => (SERVERS_SCRIPT, format!("{action}-postgres")),
            Self::Minio => (MINIO_SCRIPT, format!("--{action}")),
        };
        output_of(Command::new(script).arg(argument)).map(drop)
    }
}

pub fn broker() -> Fallible<String> {
    variable("CHAINRING_KAFKA")
}

pub fn database() -> Fallible<String> {
    variable("CHAINRING_POSTGRES")
}

pub fn topics(run: &str) -> [String; 2] {
    ["orders", "payments"].map(|topic| format!("{run}-{topic}"))
}

pub fn lake(run: &str) -> String {
    format!("s3://{BUCKET}/{run}/lake")
}

pub fn checkpoints(run: &str) -> String {
    format!("s3://{BUCKET}/{run}/checkpoints")
}

/// Where MinIO keeps a run's objects, and where the parts of all unfinished uploads.
pub fn minio_folders(run: &str) -> Fallible<[PathBuf; 2]> {
    let objects = PathBuf::from(variable("CHAINRING_S3_DATA")?).join("objects");
    Ok([objects.join(BUCKET).join(run), objects.join(".minio.sys/multipart")])
}

/// The answer, with a line for each row.
pub fn sql(statement: &str) -> Fallible<String> {
    output_of(Command::new("psql").args(["-XAtq", "-c", statement, &database()?]))
}

pub fn output_of(command: &mut Command) -> Fallible<String> {
    let output = command.output()?;
    if !output.status.success() {
        let error = String::from_utf8_lossy(&output.stderr);
        return Err(format!("{} failed: {error}", command.get_program().display()).into());
    }
    Ok(String::from_utf8(output.stdout)?)
}

fn variable(name: &str) -> Fallible<String> {
    Ok(env::var(name).map_err(|_| format!("{name} is not set: start the soak with .ci/soak"))?)
}
