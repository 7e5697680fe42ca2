//! The job's settings as Flink gets them.

use chainring_chain::notice;
use chainring_plan::{Settings, keys};

use crate::description::Config;

/// Flink settings that the user cannot change. With other values, a job would lose output or would
/// not run as planned.
const PINNED: [(&str, &str); 11] = [
    // BATCH takes no checkpoints, so nothing would be committed.
    ("execution.runtime-mode", "STREAMING"),
    ("execution.checkpointing.mode", "EXACTLY_ONCE"),
    // A batch in flight is addressed to one subtask, and could not be rescaled.
    ("execution.checkpointing.unaligned.enabled", "false"),
    ("execution.checkpointing.approximate-local-recovery", "false"),
    // The last commit needs a checkpoint.
    ("execution.checkpointing.checkpoints-after-tasks-finish", "true"),
    // Or a job that fails or is cancelled would take its state with it.
    ("execution.checkpointing.externalized-checkpoint-retention", "RETAIN_ON_CANCELLATION"),
    // The next submission looks for the checkpoints in the folder of their job.
    ("execution.checkpointing.create-subdir", "true"),
    // A merged file would be deleted while a later checkpoint refers to a part of it.
    ("execution.checkpointing.file-merging.enabled", "false"),
    // The workers hold the keyed state, and no other backend would leave its handles to them.
    ("state.backend.type", "chainring.WorkerStateBackend"),
    ("state.changelog.enabled", "false"),
    // The plan has already decided where chains start.
    (keys::CHAIN_DIFFERENT_MAX_PARALLELISM.name, "true"),
];

/// The settings that override the cluster's configuration.
pub(super) fn overrides(settings: &Settings) -> Config {
    let for_flink = |(key, value): &(&str, &str)| {
        let is_off = *key == keys::CHECKPOINT_INTERVAL.name && !has_interval(settings);
        let is_ours = key.starts_with("chainring.") || *key == keys::RECOVERY_PATH.name;
        !(value.is_empty() || is_ours || is_off)
    };
    let mut config = owned(settings.stated().filter(for_flink));
    for key in [keys::CHECKPOINT_DIR.name, keys::SAVEPOINT_DIR.name] {
        config.entry(key.to_owned()).and_modify(|location| *location = uri(location));
    }
    config.insert(keys::CHAINING.name.to_owned(), settings.get(&keys::CHAINING).to_string());
    for (key, value) in PINNED {
        let stated = config.insert(key.to_owned(), value.to_owned());
        let is_planned = key == keys::CHAIN_DIFFERENT_MAX_PARALLELISM.name;
        if let Some(stated) = stated.filter(|it| !it.eq_ignore_ascii_case(value) && !is_planned) {
            notice::warn(format_args!("{key} is always {value} on Flink; {stated} is ignored"));
        }
    }
    config
}

pub(super) fn owned<'a>(pairs: impl IntoIterator<Item = (&'a str, &'a str)>) -> Config {
    pairs.into_iter().map(|(key, value)| (key.to_owned(), value.to_owned())).collect()
}

fn has_interval(settings: &Settings) -> bool {
    settings.get(&keys::CHECKPOINT_INTERVAL).is_some()
}

/// An absolute URI for a local path, since Flink needs a scheme and has another working directory.
/// The path is not percent-encoded, as Flink would not decode it.
pub(super) fn uri(location: &str) -> String {
    match chainring_checkpoint::local_path(location) {
        Ok(path) => format!("file://{}", path.display()),
        Err(_) => location.to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use chainring_plan::Origin;

    use super::*;

    fn settings(definitions: &[&str]) -> Settings {
        let mut settings = Settings::default();
        definitions.iter().for_each(|it| settings.define(it, Origin::Flag("-D")).unwrap());
        settings
    }

    #[test]
    fn unsafe_settings_are_pinned_and_the_rest_travel() {
        let config = overrides(&settings(&[
            "execution.checkpointing.unaligned.enabled=true",
            "execution.checkpointing.interval=0",
            "execution.checkpointing.timeout=1 min",
            "state.savepoints.dir=s3://bucket/savepoints",
            "execution.checkpointing.dir=checkpoints",
            "chainring.batch-size=7",
        ]));
        assert_eq!(config["execution.checkpointing.unaligned.enabled"], "false");
        let retention = &config["execution.checkpointing.externalized-checkpoint-retention"];
        assert_eq!(retention, "RETAIN_ON_CANCELLATION");
        assert_eq!(config["execution.checkpointing.timeout"], "1 min");
        assert_eq!(config["execution.checkpointing.savepoint-dir"], "s3://bucket/savepoints");
        let absolute = std::env::current_dir().unwrap().join("checkpoints");
        assert_eq!(config["execution.checkpointing.dir"], format!("file://{}", absolute.display()));
        assert!(!config.contains_key("execution.checkpointing.interval"));
        assert!(!config.contains_key("chainring.batch-size"));
    }
}
