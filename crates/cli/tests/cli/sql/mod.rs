//! `chainring sql`, on scripts and files.

mod batches;
mod files;
mod restores;
#[cfg(feature = "s3")]
mod s3;
mod scripts;
#[cfg(unix)]
mod shell;

use std::fs;
use std::process::{Command, Output};

use tempfile::TempDir;

/// The working directory of the command.
struct Folder(TempDir);

impl Folder {
    fn with(files: &[(&str, &str)]) -> Self {
        let folder = Self(TempDir::new().unwrap());
        files.iter().for_each(|(name, text)| folder.write(name, text));
        folder
    }

    fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        fs::write(self.0.path().join(name), bytes).unwrap();
    }

    fn command(&self, arguments: &[&str]) -> Command {
        let mut command = crate::run::command(&["sql", "-Dtable.local-time-zone=UTC"]);
        command.args(arguments).current_dir(&self.0);
        command
    }

    #[track_caller]
    fn succeeds(&self, arguments: &[&str]) -> String {
        let Output { status, stdout, stderr } = self.command(arguments).output().unwrap();
        assert!(status.success(), "{}", String::from_utf8_lossy(&stderr));
        String::from_utf8(stdout).unwrap()
    }

    /// For good, so that a supervisor would not try again.
    #[track_caller]
    fn fails(&self, arguments: &[&str], words: &str) {
        self.exits_with(2, arguments, words);
    }

    #[track_caller]
    fn exits_with(&self, code: i32, arguments: &[&str], words: &str) {
        let output = self.command(arguments).output().unwrap();
        let message = String::from_utf8(output.stderr).unwrap();
        assert!(output.status.code() == Some(code) && message.contains(words), "{message}");
    }

    /// The rows of the last statement as CSV, sorted, without the header.
    #[track_caller]
    fn rows(&self, statements: &str) -> Vec<String> {
        let mut rows = Vec::from_iter(
            self.succeeds(&["--format=csv", "-e", statements]).lines().skip(1).map(str::to_owned),
        );
        rows.sort();
        rows
    }
}

fn table(name: &str, columns: &str, path: &str, format: &str) -> String {
    format!(
        "CREATE TABLE {name} {columns} WITH ('connector' = 'filesystem', 'path' = '{path}', 'format' = '{format}');\n"
    )
}
