//! `new`.

mod deploy;
mod library;

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use library::Library;

const MANIFEST: &str = include_str!("../../template/Cargo.toml.in");
const MAIN: &str = include_str!("../../template/main.rs");

/// The job's own dependencies, and the folders that Cargo keeps beside a binary.
const TAKEN: [&str; 6] = ["chainring", "serde", "build", "deps", "examples", "incremental"];

/// Make a Cargo project with a small job and its test
#[derive(clap::Args)]
pub struct New {
    /// The folder to make, which also names the job
    name: PathBuf,
    /// Take the library from this git repository [default: where this command came from]
    #[arg(long, value_name = "URL")]
    git: Option<String>,
    /// Add a Dockerfile, a systemd unit and a Kubernetes manifest, with checkpoints on S3
    #[arg(long)]
    deploy: bool,
}

impl New {
    pub fn run(self) -> Result<()> {
        let (folder, name) = (&self.name, package_name(&self.name)?);
        let library = match self.git {
            Some(url) => Library::git(url)?,
            None => Library::of_this_command(),
        };
        let dependency = library.to_toml(if self.deploy { &["s3"] } else { &[] });
        let manifest = MANIFEST.replace("{name}", name).replace("{chainring}", &dependency);
        let mut files = vec![
            (PathBuf::from("Cargo.toml"), manifest),
            ("src/main.rs".into(), MAIN.to_owned()),
            (".gitignore".into(), "/target\n".to_owned()),
        ];
        if self.deploy {
            files.extend(deploy::files(name, &library));
        }

        let is_free = fs::read_dir(folder).map_or(!folder.exists(), |mut it| it.next().is_none());
        ensure!(is_free, "{} exists already; choose another name", folder.display());
        for (file, text) in files {
            let path = folder.join(file);
            let parent = path.parent().unwrap_or(folder);
            fs::create_dir_all(parent)
                .with_context(|| format!("cannot make {}", parent.display()))?;
            fs::write(&path, text).with_context(|| format!("cannot write {}", path.display()))?;
        }

        eprintln!("Made {}, with chainring from {library}. In that folder:\n", folder.display());
        eprintln!("  cargo run                 # runs the job");
        eprintln!("  cargo run -- --explain    # shows its chains");
        eprintln!("  cargo test");
        if self.deploy {
            eprintln!("\nThe Dockerfile and the files in deploy/ begin with what to fill in.");
            if library.is_local() {
                eprintln!("\nwarning: {}", deploy::LOCAL_LIBRARY);
            }
        }
        Ok(())
    }
}

fn package_name(folder: &Path) -> Result<&str> {
    let name = folder.file_name().and_then(|name| name.to_str()).unwrap_or_default();
    ensure!(
        name.starts_with(|first: char| first.is_ascii_alphabetic())
            && name.chars().all(|it| it.is_ascii_alphanumeric() || matches!(it, '-' | '_')),
        "`{}` cannot name a job: start with a letter, and use only letters, digits, `-` and `_`",
        folder.display()
    );
    ensure!(!TAKEN.contains(&name), "`{name}` cannot name a job: its build uses that name");
    Ok(name)
}
