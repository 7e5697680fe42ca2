//! The settings that a command line gives its job.

use anyhow::{Context, Result};
use chainring::Env;

#[derive(clap::Args)]
pub struct Settings {
    /// A setting
    #[arg(short = 'D', value_name = "KEY=VALUE")]
    definitions: Vec<String>,
}

impl Settings {
    /// Sets them, over what `env` has.
    pub fn apply(&self, env: &Env) -> Result<()> {
        for definition in &self.definitions {
            let (key, value) = definition.split_once('=').context("a setting is key=value")?;
            env.set(key, value);
        }
        Ok(())
    }

    /// The same, for the command line of another process.
    pub fn arguments(&self) -> impl Iterator<Item = &str> {
        self.definitions.iter().flat_map(|definition| ["-D", definition])
    }
}
