//! Compiles and starts the Java side, against the distribution in `FLINK_HOME`.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;

const SOURCES: [(&str, &str); 4] = [
    ("FlinkBench.java", include_str!("../../flink/FlinkBench.java")),
    ("FlinkCluster.java", include_str!("../../flink/FlinkCluster.java")),
    ("FlinkLatency.java", include_str!("../../flink/FlinkLatency.java")),
    ("FlinkStateBench.java", include_str!("../../flink/FlinkStateBench.java")),
];

pub struct Flink {
    classes: TempDir,
    jars: PathBuf,
}

impl Flink {
    pub fn compile() -> Result<Self> {
        let home =
            std::env::var_os("FLINK_HOME").context("set FLINK_HOME to a Flink 2 distribution")?;
        let flink = Self { classes: tempfile::tempdir()?, jars: PathBuf::from(home).join("lib/*") };
        let mut javac = Command::new("javac");
        javac.args(["-nowarn", "-proc:none", "-cp"]).arg(&flink.jars);
        for (name, source) in SOURCES {
            let path = flink.classes.path().join(name);
            std::fs::write(&path, source)?;
            javac.arg(path);
        }
        let compiled = javac.output().context("cannot run javac")?;
        ensure!(compiled.status.success(), "{}", String::from_utf8_lossy(&compiled.stderr));
        Ok(flink)
    }

    pub fn classes(&self) -> &Path {
        self.classes.path()
    }

    /// To be followed by the class and its arguments.
    pub fn java(&self) -> Result<Command> {
        self.java_with_heap("2g")
    }

    /// The same with a heap of this size, which is in huge pages before the clock starts.
    pub fn java_with_heap(&self, size: &str) -> Result<Command> {
        let pages = ["-XX:+UseTransparentHugePages", "-XX:+AlwaysPreTouch"].map(String::from);
        self.java_with([format!("-Xms{size}"), format!("-Xmx{size}")].into_iter().chain(pages))
    }

    /// The same for a job on RocksDB, whose state is not on the heap.
    pub fn java_for_rocksdb(&self) -> Result<Command> {
        let opened = ["java.lang", "java.nio", "java.util", "sun.nio.ch"]
            .map(|package| format!("--add-opens=java.base/{package}=ALL-UNNAMED"));
        self.java_with(["-Xms1g", "-Xmx1g"].map(String::from).into_iter().chain(opened))
    }

    fn java_with(&self, options: impl IntoIterator<Item = String>) -> Result<Command> {
        let mut java = Command::new("java");
        java.args(options).args(["-XX:+UseParallelGC", "-Duser.language=en", "-cp"]);
        java.arg(std::env::join_paths([self.classes.path(), &self.jars])?);
        Ok(java)
    }
}
